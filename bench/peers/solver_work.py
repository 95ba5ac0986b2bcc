"""The conjugate gradients that Encke and PyOpenCL are both given, and how they are timed."""

import sys
import time
from collections.abc import Callable

import numpy as np

import poisson

MATRIX, RIGHT_SIDE = poisson.system(512)
ITERATIONS = 400
SOLVES = 3 if "--quick" in sys.argv else 5
# What that many iterations leave, by NumPy alone.
RESIDUAL = 0.010514


def iteration_us(solve: Callable[[poisson.Vector], poisson.Vector]) -> float:
    """`solve` makes ITERATIONS iterations. Its time includes moving the vectors in and out."""
    seconds = []
    # The first solve builds the kernels.
    for _ in range(SOLVES + 1):
        start = time.perf_counter()
        x = solve(RIGHT_SIDE)
        seconds.append(time.perf_counter() - start)
        if not np.isclose(MATRIX.relative_residual(x, RIGHT_SIDE), RESIDUAL, rtol=1e-3):
            raise SystemExit("the solver gave a wrong result")
    return 1e6 * float(np.median(seconds[1:])) / ITERATIONS
