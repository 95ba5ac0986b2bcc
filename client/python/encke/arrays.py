"""Arrays that stay in the pool."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from encke.errors import RequestError
from encke.job_runner import Engine
from encke.pending_job import Buffer
from encke.wire import NDArray, empty_like


@dataclass(frozen=True)
class Layout:
    """As far as the client knows it. `dtype` is None where only the broker does."""

    dtype: np.dtype[Any] | None
    shape: tuple[int, ...]
    nbytes: int


class Array:
    """Stays on the workers, and follows each write: a launch that writes it leaves the new values
    here. Its memory is freed with its last reference, or when the pool is closed.
    """

    def __init__(self, engine: Engine, buffer: Buffer, layout: Layout) -> None:
        self._engine = engine
        self._buffer = buffer
        self._layout = layout
        # A sequence that writes it has yet to run.
        self._pending = False

    @property
    def id(self) -> str:
        """Of its present values, for `encke buffer` and `--arg NAME=buffer:ID`."""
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
        """Waits for the jobs that write it. Gives all of it in its shape, or fetches only the
        elements that `[start:stop]` takes from it flattened."""
        buffer = self._present()
        found = self._locate(buffer)
        if start is None and stop is None:
            whole = empty_like(found.buffer.array)
            self._engine.shipping.fetch(found, whole)
            return whole
        first, end, _ = slice(start, stop).indices(self.size)
        part = np.empty(max(end - first, 0), self.dtype)
        self._engine.shipping.fetch(found, part, first * self.dtype.itemsize)
        return part

    async def read_async(self, start: int | None = None, stop: int | None = None) -> NDArray:
        return await asyncio.to_thread(self.read, start, stop)

    def get(self) -> NDArray:
        """As `read()`, under the name that PyOpenCL and CuPy use."""
        return self.read()

    def copy(self) -> "Array":
        """Keeps the present values, whatever is written to this one later. It moves no bytes."""
        return Array(self._engine, self._present(), self._layout)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise RequestError("an array in the pool cannot be seen without a copy")
        return self.read() if dtype is None else self.read().astype(dtype)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __repr__(self) -> str:
        return f"<encke.Array {self.id}, shape {self._layout.shape}, {self._layout.dtype}>"

    def _present(self) -> Buffer:
        if self._pending:
            raise RequestError("the sequence that writes this array runs only when its block ends")
        return self._buffer

    def _locate(self, buffer: Buffer) -> Any:
        if buffer.maker is not None:
            buffer.maker.ended.result()
        return self._engine.shipping.locate(buffer.id)

    def _known_layout(self) -> Layout:
        if self._layout.dtype is None:
            # Memory that is never touched costs nothing.
            sample = empty_like(self._locate(self._buffer).buffer.array)
            self._layout = Layout(sample.dtype, sample.shape, sample.nbytes)
        return self._layout
