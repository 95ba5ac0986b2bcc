"""A sparse linear system for conjugate_gradients.py to solve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


class Matrix(NamedTuple):
    """In compressed rows, as SciPy's `indptr`, `indices` and `data`."""

    starts: NDArray[np.int32]
    columns: NDArray[np.int32]
    entries: Vector

    def relative_residual(self, x: Vector, b: Vector) -> float:
        product = np.add.reduceat(self.entries * x[self.columns], self.starts[:-1])
        return float(np.linalg.norm(b - product) / np.linalg.norm(b))


def system(side: int) -> tuple[Matrix, Vector]:
    """The five-point Laplacian on a square grid whose edges are zero, and a random right side."""
    point = np.arange(side * side)
    row, column = np.divmod(point, side)
    inside = np.stack([row > 0, column > 0, point >= 0, column < side - 1, row < side - 1], axis=1)
    columns = point[:, None] + np.array([-side, -1, 0, 1, side])
    entries = np.broadcast_to([-1.0, -1, 4, -1, -1], columns.shape)
    starts = np.concatenate([[0], np.cumsum(inside.sum(axis=1))]).astype(np.int32)
    matrix = Matrix(starts, columns[inside].astype(np.int32), entries[inside])
    return matrix, np.random.default_rng(1).standard_normal(side * side)
