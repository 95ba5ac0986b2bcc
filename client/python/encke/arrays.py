"""Arrays that stay in the pool."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from encke.errors import RequestError
from encke.job_runner import JobRunner
from encke.task import Buffer
from encke.wire import NDArray, empty_like


@dataclass(frozen=True)
class Layout:
    """An array's type and size. `dtype` is None where only the broker knows it."""

    dtype: np.dtype[Any] | None
    shape: tuple[int, ...]
    nbytes: int


class Array:
    """An array that stays on the workers. After a launch writes it, it refers to the new values.
    Its memory is freed with its last reference, or when the pool is closed."""

    def __init__(self, runner: JobRunner, buffer: Buffer, layout: Layout) -> None:
        self._runner = runner
        self._buffer = buffer
        self._layout = layout
        # True while a sequence that writes this array has yet to run.
        self._pending = False

    @property
    def id(self) -> str:
        """The id of the current values, for `encke buffer` and `--arg NAME=buffer:ID`."""
        return self._buffer.id

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._known_layout().dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._known_layout().shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    def read(self, start: int | None = None, stop: int | None = None) -> NDArray:
        """Waits for the jobs that write the array. Returns all of it in its shape, or fetches only
        the elements `[start:stop]` of the flattened array."""
        buffer = self._current_buffer()
        found = self._locate(buffer)
        if start is None and stop is None:
            whole = empty_like(found.buffer.array)
            self._runner.transfers.fetch(found, whole)
            return whole
        first, end, _ = slice(start, stop).indices(self.size)
        part = np.empty(max(end - first, 0), self.dtype)
        self._runner.transfers.fetch(found, part, first * self.dtype.itemsize)
        return part

    async def read_async(self, start: int | None = None, stop: int | None = None) -> NDArray:
        return await asyncio.to_thread(self.read, start, stop)

    def get(self) -> NDArray:
        """As `read()`, under the name that PyOpenCL and CuPy use."""
        return self.read()

    def copy(self) -> "Array":
        """Returns a snapshot that later writes to this array do not change. No bytes move."""
        return Array(self._runner, self._current_buffer(), self._layout)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise RequestError("an array in the pool cannot be seen without a copy")
        return self.read() if dtype is None else self.read().astype(dtype)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __repr__(self) -> str:
        return f"<encke.Array {self.id}, shape {self._layout.shape}, {self._layout.dtype}>"

    def _current_buffer(self) -> Buffer:
        if self._pending:
            raise RequestError("the sequence that writes this array runs only when its block ends")
        return self._buffer

    def _locate(self, buffer: Buffer) -> Any:
        if buffer.producer is not None:
            buffer.producer.ended.result()
        return self._runner.transfers.locate(buffer.id)

    def _known_layout(self) -> Layout:
        if self._layout.dtype is None:
            # The sample costs nothing, since its memory is never touched.
            sample = empty_like(self._locate(self._buffer).buffer.array)
            self._layout = Layout(sample.dtype, sample.shape, sample.nbytes)
        return self._layout
