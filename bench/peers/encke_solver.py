"""The worked example of conjugate gradients, on the pool that ENCKE_BROKER names."""

import json

import encke
import solver_work
from conjugate_gradients import Solver


def iteration_us(pool: encke.Pool, wait_for_each: bool) -> float:
    solver = Solver(pool, solver_work.MATRIX, wait_for_each)
    return solver_work.iteration_us(lambda b: solver.solve(b, 0, solver_work.ITERATIONS)[0])


with encke.connect(insecure=True) as connected:
    figures = {
        "calls_us": iteration_us(connected, True),
        "submit_us": iteration_us(connected, False),
    }
    print(json.dumps(figures))
