"""From Python's values to a kernel's arguments. The broker checks them against its signature."""

import math
import operator
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from encke.arrays import Array, Layout
from encke.errors import RequestError
from encke.wire import Message, NDArray, v1

Sizes = SupportsIndex | Sequence[SupportsIndex]

_HOLDS_ARRAYS = (v1.Parameter.BUFFER, v1.Parameter.IMAGE)


@dataclass(frozen=True)
class Local:
    size_bytes: int


@dataclass(frozen=True)
class Zeros:
    shape: tuple[int, ...]
    dtype: np.dtype[Any] | None


@dataclass(frozen=True)
class Like:
    name: str


@dataclass(frozen=True)
class Same:
    name: str


# A union is built each time that it is written, and these are on every job's path.
_AS_GIVEN = (Array, Local, Zeros, Like, Same, str, bytes, type(None))
_NUMBERS = (int, float, np.number, np.bool_)
_PLAIN = (np.ndarray, bytes)
_BUFFERS = (Array, Zeros, Like, Same)


def sizes(given: Sizes, what: str) -> tuple[int, ...]:
    if type(given) is int and 0 <= given < 1 << 63:
        return (given,)
    try:
        numbers = tuple(map(operator.index, given if np.iterable(given) else [given]))  # type: ignore[arg-type]
    except TypeError:
        raise RequestError(f"{what} is a whole number or a tuple of them, not {given!r}") from None
    if not all(0 <= number < 1 << 63 for number in numbers):
        raise RequestError(f"{what} cannot be {given!r}")
    return numbers


def local(size_bytes: SupportsIndex) -> Local:
    """This much of OpenCL's local memory."""
    return Local(sizes([size_bytes], "local memory")[0])


def zeros(shape: Sizes, dtype: DTypeLike | None = None) -> Zeros:
    """A new buffer of zeros, made on the worker. By default it has its parameter's type."""
    return Zeros(sizes(shape, "a shape"), None if dtype is None else np.dtype(dtype))


def like(model: str | NDArray | Array) -> Like | Zeros:
    """A new buffer of zeros, with the type and shape of an array, or of an argument by name."""
    if isinstance(model, str):
        return Like(model)
    array = model if isinstance(model, Array) else plain_array(model, "like's argument")
    return Zeros(array.shape, array.dtype)


def same(name: str) -> Same:
    """The same memory as the argument of that name."""
    if not isinstance(name, str):
        raise RequestError('encke.same takes the name of another argument, as in same("x")')
    return Same(name)


def plain_array(value: Any, what: str, dtype: DTypeLike | None = None) -> NDArray:
    """Contiguous in C's order, and in the host's byte order."""
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    if isinstance(value, Future):
        raise RequestError(f'{what} is a job: give one of its arrays, as in job["y"]')
    if isinstance(value, np.ma.MaskedArray):
        raise RequestError(f"{what} has a mask, which a kernel cannot see: pass it.filled(VALUE)")
    try:
        array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise RequestError(f"{what} is not an array: {error}") from None
    if array.dtype.hasobject or array.dtype.kind in "SUMm":
        raise RequestError(f"{what} must hold numbers, not {array.dtype}")
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        raise RequestError(
            f"{what} is in Fortran order: pass numpy.ascontiguousarray(it) for the kernel to see "
            "it row by row, or it.T to pass its bytes as they are"
        )
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.asarray(array, native, order="C")


def _from_list(values: Sequence[Any], parameter: Message, what: str) -> NDArray:
    given = plain_array(values, what)
    if not parameter.scalar:
        return given
    converted = given.astype(parameter.scalar)
    if converted.dtype.kind != "f" and not np.array_equal(converted, given):
        raise RequestError(f"{what} has values that do not fit {parameter.scalar}")
    return converted


def _scalar_text(value: Any, typed: bool) -> str:
    number = value.item() if isinstance(value, np.generic) else value
    text = repr(int(number) if isinstance(number, bool) else number)
    return f"{value.dtype.name}:{text}" if typed and isinstance(value, np.generic) else text


def _is_plain(array: NDArray) -> bool:
    return array.dtype.kind in "biufc" and array.dtype.isnative and array.flags.c_contiguous


def normalise(value: Any, parameter: Message | None, name: str) -> Any:
    """Gives text, None, a plain array, an Array or a marker. An unread kernel has no parameters."""
    if isinstance(value, _AS_GIVEN):
        return value
    if type(value) is np.ndarray and _is_plain(value):
        return value
    if isinstance(value, _NUMBERS):
        return _scalar_text(value, typed=parameter is None)
    what = f"argument `{name}`"
    if isinstance(value, tuple | list) and parameter is not None:
        if parameter.kind in _HOLDS_ARRAYS:
            return _from_list(value, parameter, what)
        return ",".join(_scalar_text(each, typed=False) for each in value)
    return plain_array(value, what)


def is_buffer(value: Any, parameter: Message | None) -> bool:
    if isinstance(value, _PLAIN):
        return parameter is None or parameter.kind in _HOLDS_ARRAYS
    return isinstance(value, _BUFFERS)


def layout_of(value: Any, parameter: Message | None, values: dict[str, Any]) -> Layout:
    """For a buffer. `values` are the launch's others."""
    if isinstance(value, Like | Same):
        others = {name: other for name, other in values.items() if other is not value}
        return layout_of(others.get(value.name), parameter, others)
    if isinstance(value, Array):
        return value._layout
    if isinstance(value, np.ndarray):
        return Layout(value.dtype, value.shape, value.nbytes)
    if not isinstance(value, Zeros):
        return Layout(None, (), len(value) if isinstance(value, bytes) else 0)
    if value.dtype is not None:
        return Layout(value.dtype, value.shape, math.prod(value.shape) * value.dtype.itemsize)
    plain = parameter is not None and parameter.scalar and parameter.lanes == 1
    return Layout(
        np.dtype(parameter.scalar) if parameter is not None and plain else None,
        value.shape,
        math.prod(value.shape) * (parameter.element_bytes if parameter is not None else 1),
    )
