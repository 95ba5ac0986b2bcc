"""Arrays that stay in the pool."""

import asyncio
import math
import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from encke.conversions import convert
from encke.errors import RequestError
from encke.host_arrays import from_dlpack
from encke.indexing import contiguous_part
from encke.layouts import BYTES, Layout, NDArray, bytes_of
from encke.storage import Storage, Values

# DLPack's name for the host's memory.
_DLPACK_CPU = (1, 0)


class Array:
    """A C-contiguous array that stays in the pool, and that kernels change in place. Its memory is
    freed with its last reference or view, or when the pool is closed."""

    __slots__ = ("__weakref__", "_layout", "_offset", "_storage")

    def __init__(self, storage: Storage, layout: Layout, offset: int = 0) -> None:
        self._storage = storage
        self._layout = layout
        self._offset = offset

    @property
    def id(self) -> str:
        """Stores the present values as a pool buffer, unless they are one. Gives its id, for
        `encke buffer` and `--arg NAME=buffer:ID`, which lasts until the array changes."""
        return self._store("")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    def read(
        self, start: int | None = None, stop: int | None = None, *, out: NDArray | None = None
    ) -> NDArray:
        """Waits for the launches that write the array. Returns all of it in its shape, or fetches
        only the elements `[start:stop]` of the flattened array. With `out`, it fills that."""
        self._storage.check_usable()
        dtype, shape, _, _ = self._layout
        offset = self._offset
        if start is not None or stop is not None:
            chosen = range(self.size)[start:stop]
            offset, shape = offset + chosen.start * dtype.itemsize, (len(chosen),)
        if out is None:
            out = np.empty(shape, dtype)
        elif not (
            isinstance(out, np.ndarray)
            and (out.dtype, out.shape) == (dtype, shape)
            and out.flags.c_contiguous
            and out.flags.writeable
        ):
            raise RequestError(
                f"out must be a writable, C-contiguous NumPy array of {dtype} and shape {shape}"
            )
        self._storage.values.read(self._storage.connection, offset, bytes_of(np.asarray(out)))
        return out

    async def read_async(self, start: int | None = None, stop: int | None = None) -> NDArray:
        return await asyncio.to_thread(self.read, start, stop)

    def get(self, out: NDArray | None = None) -> NDArray:
        """As `read()`, under the name that PyOpenCL and CuPy use."""
        return self.read(out=out)

    def set(self, values: "ArrayLike | Array") -> None:
        """Replaces the values. They are broadcast, and converted if that at most rounds them."""
        with self._write_lock():
            if not (isinstance(values, Array) and self._copy_in_pool(values)):
                self._write(values)

    def fill(self, value: Any) -> None:
        self.set(value)

    def copy(self) -> "Array":
        """Returns a snapshot that later writes to this array do not change. No bytes move until one
        of the two is written, and then only within a device."""
        storage = self._storage
        storage.check_usable()
        with storage.connection.lock:
            if self._is_whole():
                return Array(storage.snapshot(), self._layout)
            queue = next(iter(storage.values.replicas), None) if self.nbytes else None
            values = (
                Values.zeros(self.nbytes)
                if queue is None
                else Values.in_context(queue.zeros(self.nbytes))
            )
        part = Array(Storage(storage.connection, values, storage.declared), self._layout)
        part.set(self)
        return part

    def reshape(self, *shape: Any) -> "Array":
        """A view of the same elements. One extent may be -1."""
        extents = [
            operator.index(one)
            for one in (shape[0] if len(shape) == 1 and np.iterable(shape[0]) else shape)
        ]
        if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0:
            extents[extents.index(-1)] = self.size // known
        if math.prod(extents) != self.size or min(extents, default=0) < 0:
            raise RequestError(f"an array of the shape {self.shape} cannot be reshaped to {shape}")
        return self._view(0, tuple(extents))

    def ravel(self) -> "Array":
        return self._view(0, (self.size,))

    def __getitem__(self, key: Any) -> Any:
        """A view of contiguous elements, which a kernel can take. One element is read at once."""
        part = contiguous_part(self.shape, key)
        if part is None:
            raise RequestError(
                "a view of a pool array is contiguous, and those elements are not; "
                "index the result of read() instead"
            )
        view = self._view(*part)
        return view if view.shape else view.read()[()]

    def __setitem__(self, key: Any, values: "ArrayLike | Array") -> None:
        part = contiguous_part(self.shape, key)
        if part is not None:
            self._view(*part).set(values)
            return
        with self._write_lock():
            whole = self.read()
            wanted = whole[key].dtype if isinstance(key, str) else self.dtype
            whole[key] = self._converted(values, wanted)
            self.set(whole)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.read()) if self.ndim <= 1 else (self[row] for row in range(len(self)))

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise RequestError("an array in the pool cannot be seen without a copy")
        return self.read() if dtype is None else self.read().astype(dtype)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Exports a copy in the host's memory."""
        if copy is False:
            raise BufferError("an array in the pool cannot be seen without a copy")
        return self.read().__dlpack__(
            **{name: one for name, one in options.items() if one is not None}
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, _: Any) -> "Array":
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise RequestError("a pool array belongs to its process; pickle the result of its read()")

    def __repr__(self) -> str:
        return f"<encke.Array, shape {self.shape}, {self.dtype}>"

    def _is_whole(self) -> bool:
        return self.nbytes == self._storage.values.nbytes

    def _overlaps(self, other: "Array") -> bool:
        first = max(self._offset, other._offset)
        end = min(self._offset + self.nbytes, other._offset + other.nbytes)
        return other._storage is self._storage and first < end

    def _write_lock(self) -> AbstractContextManager[None]:
        self._storage.check_usable(writing=True)
        return self._storage.connection.write_locks.hold([self._storage])

    def _write(self, values: "ArrayLike | Array") -> None:
        given = self._converted(values)
        try:
            broadcast = np.broadcast_to(given, self.shape)
        except ValueError:
            raise RequestError(
                f"values of the shape {given.shape} do not fit {self.shape}"
            ) from None
        pattern = np.ascontiguousarray(given if given.size == 1 else broadcast)
        self._storage.write(self._offset, self.nbytes, bytes_of(pattern))

    def _view(self, first: int, shape: tuple[int, ...]) -> "Array":
        layout = Layout.of(self.dtype, shape)._replace(text=self._layout.text)
        return Array(self._storage, layout, self._offset + first * self.dtype.itemsize)

    def _converted(self, values: Any, dtype: np.dtype[Any] | None = None) -> NDArray:
        if isinstance(values, np.ma.MaskedArray):
            raise RequestError(
                "the values have a mask, which a kernel cannot see: give values.filled(VALUE)"
            )
        given = values.read() if isinstance(values, Array) else from_dlpack(values, "the values")
        return convert(given, self.dtype if dtype is None else dtype, "the assignment")

    def _copy_in_pool(self, source: "Array") -> bool:
        """Returns False if the values have to pass through the client."""
        own, other = self._storage, source._storage
        if other.connection is not own.connection or source._layout[:2] != self._layout[:2]:
            return False
        other.check_usable()
        with own.connection.lock:
            if self._is_whole() and source._is_whole():
                own.replace(other.values)
                return True
        return self.nbytes > 0 and own.copy_from(self._offset, other, source._offset, self.nbytes)

    def _store(self, worker: str) -> str:
        self._storage.check_usable()
        if not self._is_whole():
            raise RequestError("a view has no id of its own; take that of its copy()")
        values, connection = self._storage.values, self._storage.connection
        writes, stored = values.writes, values.buffer
        if stored is None or stored[1] != self._layout:
            data = self.read().reshape(-1).view(BYTES)
            stored = (
                connection.client.put(data, self._layout.text, self.shape, worker),
                self._layout,
            )
            with connection.lock:
                if values.writes == writes:
                    values.buffer = stored
        return stored[0].id
