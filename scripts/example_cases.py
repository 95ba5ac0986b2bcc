"""Inputs for each kernel in examples/, and what NumPy says that it must compute."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"

Array = NDArray[Any]


@dataclass
class Case:
    name: str
    launch: str
    arguments: dict[str, Array | str | int | float]
    output: str
    expected: Array
    # The error allowed, as a part of the largest expected value.
    tolerance: float = 1e-5

    def command(self, folder: Path, source: Path | None = None) -> list[str]:
        """Saves the inputs in `folder`, and gives the words of an `encke run` there."""
        words = ["run", str(source or EXAMPLES / f"{self.name}.cl"), *self.launch.split()]
        for name, value in self.arguments.items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{self.name}-{name}.npy", value)
                value = f"@{self.name}-{name}.npy"
            words += ["--arg", f"{name}={value}"]
        return words

    def check(self, path: Path) -> None:
        """Raises AssertionError unless the file has the expected type, shape and values."""
        actual = np.load(path)
        if (actual.dtype, actual.shape) != (self.expected.dtype, self.expected.shape):
            raise AssertionError(f"{self.name} gave {actual.dtype} of shape {actual.shape}")
        allowed = self.tolerance * float(np.abs(self.expected).max())
        np.testing.assert_allclose(actual, self.expected, rtol=0, atol=allowed, err_msg=self.name)


def uniform(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def saxpy(n: int = 1_000_000) -> Case:
    x, y = uniform(1, n), uniform(2, n)
    return Case("saxpy", f"--global {n}", {"a": 2.5, "x": x, "y": y}, "y", 2.5 * x + y)


def matmul(m: int = 250) -> Case:
    n, k = m * 4 // 5, m * 3 // 5
    a, b = uniform(3, m, k), uniform(4, k, n)
    return Case(
        "matmul",
        f"--global {n + -n % 16},{m + -m % 16} --local 16,16",
        {"m": m, "n": n, "k": k, "a": a, "b": b, "c": f"zeros:{m},{n}"},
        "c",
        (a.astype(np.float64) @ b).astype(np.float32),
    )


def reduce(n: int = 1_000_003) -> Case:
    groups, lanes = 64, 256
    x = uniform(5, n)
    rounds = np.pad(x, (0, -n % (groups * lanes))).reshape(-1, groups, lanes)
    return Case(
        "reduce",
        f"--global {groups * lanes} --local {lanes}",
        {"n": n, "x": x, "sums": f"zeros:{groups}", "scratch": f"local:{4 * lanes}"},
        "sums",
        rounds.sum(axis=(0, 2), dtype=np.float64).astype(np.float32),
    )


def histogram(n: int = 1_000_003) -> Case:
    data = (uniform(6, n) ** 2 * 256).astype(np.uint8)
    return Case(
        "histogram",
        "--global 16384 --local 256",
        {"n": data.size, "data": data, "bins": "zeros:256"},
        "bins",
        np.bincount(data, minlength=256).astype(np.uint32),
        tolerance=0,
    )


def stencil(width: int = 640) -> Case:
    height = width * 3 // 4
    grid = uniform(7, height, width)
    smooth = grid.copy()
    neighbours = grid[1:-1, :-2] + grid[1:-1, 2:] + grid[:-2, 1:-1] + grid[2:, 1:-1]
    smooth[1:-1, 1:-1] = (grid[1:-1, 1:-1] + neighbours) / 5
    return Case(
        "stencil",
        f"--global {width},{height}",
        {"width": width, "height": height, "in": grid, "out": "like:in"},
        "out",
        smooth,
    )


def nbody(n: int = 1024) -> Case:
    softening = 0.05
    bodies = uniform(8, n, 4)
    places = bodies[:, :3].astype(np.float64)
    apart = places[np.newaxis] - places[:, np.newaxis]
    pull = bodies[:, 3] * ((apart**2).sum(axis=2) + softening**2) ** -1.5
    accelerations = np.zeros_like(bodies)
    accelerations[:, :3] = (apart * pull[:, :, np.newaxis]).sum(axis=1)
    return Case(
        "nbody",
        f"--global {n}",
        {"n": n, "softening": softening, "bodies": bodies, "accelerations": "like:bodies"},
        "accelerations",
        accelerations,
        tolerance=1e-4,
    )


CASES: list[Callable[[], Case]] = [saxpy, matmul, reduce, histogram, stencil, nbody]
