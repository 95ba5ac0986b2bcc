"""Solves a Poisson equation by conjugate gradients, on arrays that stay on a device.

Each iteration has six launches, and reads two sums to decide on the next. The program needs no
running pool. With --connect it uses one, and goes on if its worker is killed meanwhile.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import encke

SOURCE = Path(__file__).with_suffix(".cl")


class Solver:
    def __init__(self, pool: encke.Pool, n: int, wait_for_each: bool = False) -> None:
        def kernel(name: str, size: tuple[int, ...]) -> encke.Launch:
            return pool.kernel(path=SOURCE, name=name).launch(global_size=size)

        apply, axpby = kernel("apply", (n, n)), kernel("axpby", (n * n,))
        products = kernel("row_products", (n,))
        # `submit` returns at once, so launches travel together, up to the next read.
        self._apply, self._axpby, self._products = (
            launch if wait_for_each else launch.submit for launch in (apply, axpby, products)
        )
        self._pool = pool
        self._sums = pool.zeros(n)

    def _dot(self, x: encke.Array, y: encke.Array) -> float:
        self._products(x, y, self._sums)
        return float(self._sums.read().sum(dtype=np.float64))

    def solve(self, b: NDArray[np.float32], tolerance: float, most: int) -> tuple[encke.Array, int]:
        """Returns the solution, and how many iterations it took."""
        x, ap = self._pool.zeros(b.shape), self._pool.zeros(b.shape)
        r, p = self._pool.array(b), self._pool.array(b)
        first = squared = self._dot(r, r)
        iterations = 0
        while iterations < most and squared > tolerance**2 * first:
            self._apply(p, ap)
            alpha = squared / self._dot(p, ap)
            self._axpby(alpha, p, 1, x)
            self._axpby(-alpha, ap, 1, r)
            before, squared = squared, self._dot(r, r)
            self._axpby(1, r, squared / before, p)
            iterations += 1
        return x, iterations


def relative_residual(x: NDArray[np.float32], b: NDArray[np.float32]) -> float:
    padded = np.pad(x.astype(np.float64), 1)
    neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    return float(np.linalg.norm(b - (4.001 * x - neighbours)) / np.linalg.norm(b))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=512, help="the grid's side, a multiple of 8")
    parser.add_argument("--connect", action="store_true", help="use the pool of ENCKE_BROKER")
    options = parser.parse_args()
    if options.size <= 0 or options.size % 8:
        parser.error("--size must be a positive multiple of 8")
    b = np.random.default_rng(1).standard_normal((options.size,) * 2, np.float32)

    with encke.connect() if options.connect else encke.start() as pool:
        solver = Solver(pool, options.size)
        start = time.perf_counter()
        x, iterations = solver.solve(b, tolerance=1e-4, most=5000)
        residual = relative_residual(x.read(), b)
        print(f"{b.size} unknowns, {iterations} iterations, {time.perf_counter() - start:.2f} s")
        print(f"The residual is {residual:.1e} of the right-hand side.")


if __name__ == "__main__":
    main()
