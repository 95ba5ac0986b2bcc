"""The conjugate gradients that Encke and PyOpenCL are both given, and how they are timed."""

import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

SIDE = 512
ITERATIONS = 400
SOLVES = 3 if "--quick" in sys.argv else 7


def iteration_us(solve: Callable[[Floats], Floats]) -> float:
    """`solve` makes ITERATIONS iterations. Its time includes moving the arrays in and out."""
    b = np.random.default_rng(1).standard_normal((SIDE, SIDE), np.float32)
    seconds = []
    # The first solve builds the kernels.
    for _ in range(SOLVES + 1):
        start = time.perf_counter()
        x = solve(b)
        seconds.append(time.perf_counter() - start)
        padded = np.pad(x.astype(np.float64), 1)
        neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        if not np.linalg.norm(b - (4.001 * x - neighbours)) < 1e-2 * np.linalg.norm(b):
            raise SystemExit("the solver gave a wrong result")
    return 1e6 * float(np.median(seconds[1:])) / ITERATIONS
