#!/usr/bin/env python3
"""Sweeps the logistic map's growth rate for chaos, while one worker is killed and another joins.

    python3 examples/python/sweep.py

It starts a pool of its own with the `encke` on your PATH. The sweep itself is one call of `map`,
and knows nothing of the workers' comings and goings.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress

import numpy as np

import encke

# Each work-item follows one orbit of x -> rate * x * (1 - x). Its Lyapunov exponent, the mean
# logarithm of the slope, is above 0 where the map is chaotic.
LYAPUNOV = """
__kernel void lyapunov(float rate, int steps, __global float* exponents) {
  float x = (get_global_id(0) + 0.7f) / (get_global_size(0) + 1.0f), sum = 0.0f;
  for (int i = -200; i < steps; ++i) {
    x = rate * x * (1.0f - x);
    if (i >= 0) sum += log(fmax(fabs(rate * (1.0f - 2.0f * x)), 1e-9f));
  }
  exponents[get_global_id(0)] = sum / steps;
}"""
ORBITS = 1024


def until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the pool did not come up in a minute")
        time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=240)
    parser.add_argument("--steps", type=int, default=4000)
    options = parser.parse_args()
    rates = np.linspace(3.4, 3.99, options.points)

    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory())
        address = f"unix:{folder}/broker.sock"

        def start(role: str, name: str, *flags: str) -> subprocess.Popen[bytes]:
            words = ["encke", role, "--broker", address, "--state", f"{folder}/{name}", *flags]
            process = cleanup.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
            cleanup.callback(process.kill)
            return process

        def join(name: str) -> subprocess.Popen[bytes]:
            worker = start("worker", name, "--name", name, "--no-calibration")
            until(lambda: any(device.worker == name for device in pool.devices()))
            print(f"{name} has joined")
            return worker

        os.environ.pop("ENCKE_TOKEN", None)
        start("broker", "broker")
        until(lambda: is_up(address))
        pool = cleanup.enter_context(encke.connect(address))
        workers = {name: join(name) for name in ("first", "second")}

        lyapunov = pool.kernel(LYAPUNOV).launch(global_size=ORBITS)
        points = ({"rate": rate} for rate in rates)
        results = []
        for result in lyapunov.map(points, steps=options.steps, exponents=encke.zeros(ORBITS)):
            results.append(result)
            if len(results) == options.points // 4:
                workers[result.worker].kill()
                print(f"{result.worker} was killed, after {len(results)} points")
                join("third")

        chaotic = np.array([np.median(result["exponents"]) > 0.01 for result in results])
        print(f"All {len(results)} points are done. Chaos begins at {rates[chaotic][0]:.2f}.")
        for worker, count in sorted(Counter(result.worker for result in results).items()):
            print(f"  {worker} ran {count}")
        if moved := [result for result in results if result.attempts > 1]:
            print(f"{len(moved)} had to run again. The first:\n{moved[0].explain()}")


def is_up(address: str) -> bool:
    with suppress(encke.NoBroker), encke.connect(address):
        return True
    return False


if __name__ == "__main__":
    main()
