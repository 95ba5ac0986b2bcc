"""Solves a sparse linear system by conjugate gradients, on arrays that stay on a device.

Each iteration has six launches, and reads two sums to decide on the next. The program needs no
running pool. With --connect it uses one, and goes on if its worker is killed meanwhile.
"""

import argparse
import time
from pathlib import Path

import encke
import poisson

SOURCE = Path(__file__).with_suffix(".cl")
PARTS = 512


class Solver:
    def __init__(
        self, pool: encke.Pool, matrix: poisson.Matrix, wait_for_each: bool = False
    ) -> None:
        self._n = len(matrix.starts) - 1
        sizes = {"multiply": self._n, "products": PARTS, "axpby": self._n}
        launches = [
            pool.kernel(path=SOURCE, name=name).launch(global_size=size)
            for name, size in sizes.items()
        ]
        # `submit` returns at once, so launches travel together, up to the next read.
        self._multiply, self._products, self._axpby = (
            launch if wait_for_each else launch.submit for launch in launches
        )
        self._pool = pool
        self._matrix = [pool.array(part) for part in matrix]
        self._sums = pool.zeros(PARTS, float)

    def _dot(self, x: encke.Array, y: encke.Array) -> float:
        self._products(self._n, x, y, self._sums)
        return float(self._sums.read().sum())

    def solve(self, b: poisson.Vector, tolerance: float, most: int) -> tuple[poisson.Vector, int]:
        """Returns the solution, and how many iterations it took."""
        x, ap = self._pool.zeros(self._n, float), self._pool.zeros(self._n, float)
        r, p = self._pool.array(b), self._pool.array(b)
        first = squared = self._dot(r, r)
        iterations = 0
        while iterations < most and squared > tolerance**2 * first:
            self._multiply(*self._matrix, p, ap)
            alpha = squared / self._dot(p, ap)
            self._axpby(alpha, p, 1, x)
            self._axpby(-alpha, ap, 1, r)
            before, squared = squared, self._dot(r, r)
            self._axpby(1, r, squared / before, p)
            iterations += 1
        return x.read(), iterations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=512, help="the side of the grid")
    parser.add_argument("--connect", action="store_true", help="use the pool of ENCKE_BROKER")
    options = parser.parse_args()
    matrix, b = poisson.system(options.size)

    with encke.connect() if options.connect else encke.start() as pool:
        start = time.perf_counter()
        x, iterations = Solver(pool, matrix).solve(b, tolerance=1e-8, most=10 * options.size)
        print(f"{b.size} unknowns, {iterations} iterations, {time.perf_counter() - start:.2f} s")
    print(f"The residual is {matrix.relative_residual(x, b):.1e} of the right-hand side.")


if __name__ == "__main__":
    main()
