"""Converts Python values to kernel arguments. The broker checks them against the signature."""

import math
import operator
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from encke.arrays import Array, Layout
from encke.conversions import convert, round_to_bfloat16
from encke.dtypes import scalar_dtype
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


# Tuples, since a union is built on each evaluation and these are on every job's path.
_AS_GIVEN = (Array, Local, Zeros, Like, Same, str, bytes, type(None))
_NUMBERS = (int, float, complex, np.number, np.bool_)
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
    """An argument that is this many bytes of OpenCL local memory."""
    return Local(sizes([size_bytes], "local memory")[0])


def zeros(shape: Sizes, dtype: DTypeLike | None = None) -> Zeros:
    """A new buffer of zeros, made on the worker. By default it has its parameter's type."""
    if dtype is None:
        return Zeros(sizes(shape, "a shape"), None)
    element = np.dtype(dtype)
    return Zeros(sizes(shape, "a shape") + element.shape, _sendable(element.base, "zeros"))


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


def _sendable(dtype: np.dtype[Any], what: str) -> np.dtype[Any]:
    """Checks that the type holds numbers, and returns it in the host's byte order."""
    if dtype.hasobject or dtype.kind in "SUMm":
        raise RequestError(f"{what} must hold numbers, not {dtype}")
    if dtype.names is None:
        return dtype if dtype.isnative else dtype.newbyteorder("=")
    try:
        _ = dtype.descr
    except ValueError:
        raise RequestError(
            f"the fields of {what} overlap or are out of order: list them by their offsets, with "
            "one member of each union"
        ) from None
    # `isnative` overlooks the fields that are arrays.
    return dtype.newbyteorder("=")


def plain_array(value: Any, what: str, dtype: DTypeLike | None = None) -> NDArray:
    """Returns the value as a C-contiguous array in the host's byte order."""
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    if isinstance(value, Future):
        raise RequestError(f'{what} is a job: give one of its arrays, as in job["y"]')
    if isinstance(value, np.ma.MaskedArray):
        raise RequestError(f"{what} has a mask, which a kernel cannot see: pass it.filled(VALUE)")
    try:
        array = np.asarray(value) if dtype is None else convert(value, np.dtype(dtype), what)
    except RequestError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise RequestError(f"{what} is not an array: {error}") from None
    native = _sendable(array.dtype, what)
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        raise RequestError(
            f"{what} is in Fortran order: pass numpy.ascontiguousarray(it) for the kernel to see "
            "it row by row, or it.T to pass its bytes as they are"
        )
    return np.asarray(array, native, order="C")


def _from_list(values: Any, parameter: Message | None, what: str) -> NDArray:
    given = plain_array(values, what)
    # The broker checks records, and the numbers for a struct in the type that NumPy gives them.
    if given.dtype.kind == "V" or (parameter is not None and parameter.members):
        return given
    if parameter is None or not parameter.scalar:
        raise RequestError(f"the kernel does not tell the type of {what}: give a NumPy array")
    if parameter.scalar == "bfloat16":
        return round_to_bfloat16(values, what)
    wanted = scalar_dtype(parameter.scalar)
    if wanted.kind == "V":
        raise RequestError(f"no number is converted to {parameter.scalar}: give {what} as an array")
    if given.dtype.kind == "c" and wanted.char in "fd" and parameter.lanes % 2 == 0:
        wanted = np.dtype(f"c{2 * wanted.itemsize}")
    return convert(values, wanted, what)


def _number_text(value: Any) -> str:
    number = value.item() if isinstance(value, np.generic) else value
    # As plain numbers, so that a bool or the member of an enum is not written by its name.
    if isinstance(number, int):
        return repr(int(number))
    return repr(float(number) if isinstance(number, float | np.floating) else number)


def _components_text(values: Sequence[Any], parameter: Message, what: str) -> str:
    if parameter.members:
        raise RequestError(
            f"{what} is a struct: give numpy.array(values, kernel.dtype({parameter.name!r}))"
        )
    components = []
    for value in values:
        if not isinstance(value, complex | np.complexfloating):
            components.append(value)
        elif parameter.lanes == 2 * len(values) and "float" in parameter.scalar:
            components += [value.real, value.imag]
        else:
            raise RequestError(f"{what} is complex, and {parameter.type_name} does not hold that")
    return ",".join(map(_number_text, components))


def _is_plain(array: NDArray) -> bool:
    dtype = array.dtype
    return dtype.kind in "biufc" and dtype.isbuiltin == 1 and array.flags.c_contiguous


def _check_narrow_float(array: NDArray, parameter: Message | None, what: str) -> None:
    """Checks a type from ml_dtypes here, since the broker sees only its size."""
    wanted = parameter.scalar if parameter is not None else ""
    name = array.dtype.name
    added_type = array.dtype.isbuiltin == 2
    if added_type and "float" in wanted and name not in (wanted, wanted + "fn", wanted + "fnu"):
        raise RequestError(f"{what} takes {wanted}, but the data is {name}: convert it with astype")


def normalise(value: Any, parameter: Message | None, name: str) -> Any:
    """Returns text, None, a plain array, an Array or a marker. `parameter` is None if unknown."""
    if isinstance(value, _AS_GIVEN):
        return value
    if type(value) is np.ndarray and _is_plain(value):
        return value
    if type(value) is int or type(value) is float:
        return repr(value)
    what = f"argument `{name}`"
    takes_value = parameter is not None and parameter.kind not in _HOLDS_ARRAYS
    if isinstance(value, _NUMBERS):
        if takes_value:
            return _components_text([value], parameter, what)
        typed = parameter is None and isinstance(value, np.generic)
        return (f"{np.asarray(value).dtype.name}:" if typed else "") + _number_text(value)
    if isinstance(value, tuple | list | range):
        if takes_value:
            return _components_text(value, parameter, what)
        return _from_list(value, parameter, what)
    if isinstance(value, bytearray):
        return bytes(value)
    array = plain_array(value, what)
    _check_narrow_float(array, parameter, what)
    return array


def normalise_symbols(values: Mapping[str, Any], signature: Message) -> dict[str, Any]:
    """Gives numbers and lists the types of their __constant__ variables."""
    elements = {symbol.name: symbol.element for symbol in signature.symbols}
    normalised = dict(values)
    for name, value in values.items():
        what = f"symbol `{name}`"
        if isinstance(value, bytes | bytearray):
            normalised[name] = np.frombuffer(value, "V1")
        elif name in elements and isinstance(value, (*_NUMBERS, tuple, list, range)):
            normalised[name] = _from_list(value, elements[name], what)
        else:
            _check_narrow_float(plain_array(value, what), elements.get(name), what)
    return normalised


def is_buffer(value: Any, parameter: Message | None) -> bool:
    if isinstance(value, _PLAIN):
        return parameter is None or parameter.kind in _HOLDS_ARRAYS
    return isinstance(value, _BUFFERS)


def layout_of(value: Any, parameter: Message | None, values: dict[str, Any]) -> Layout:
    """The layout of a buffer argument. `values` are the launch's other arguments."""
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
        scalar_dtype(parameter.scalar) if parameter is not None and plain else None,
        value.shape,
        math.prod(value.shape) * (parameter.element_bytes if parameter is not None else 1),
    )
