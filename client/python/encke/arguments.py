"""Converts Python values to kernel arguments. The core checks them against the signature."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from encke.arrays import Array
from encke.conversions import convert, round_to_bfloat16
from encke.dtypes import scalar_dtype
from encke.errors import RequestError
from encke.host_arrays import Sizes, plain_array, sendable, sizes
from encke.layouts import Layout, NDArray
from encke.signatures import Parameter, Signature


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


def local(size_bytes: SupportsIndex) -> Local:
    """An argument that is this many bytes of OpenCL local memory."""
    return Local(sizes([size_bytes], "local memory")[0])


def zeros(shape: Sizes, dtype: DTypeLike | None = None) -> Zeros:
    """A new buffer of zeros, made on the worker. By default it has its parameter's type."""
    if dtype is None:
        return Zeros(sizes(shape, "a shape"), None)
    element = np.dtype(dtype)
    return Zeros(sizes(shape, "a shape") + element.shape, sendable(element.base, "zeros"))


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


def _from_list(values: Any, parameter: Parameter | None, what: str) -> NDArray:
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


def _components_text(values: Sequence[Any], parameter: Parameter, what: str) -> str:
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


def _check_narrow_float(array: NDArray, parameter: Parameter | None, what: str) -> None:
    """Checks a type from ml_dtypes here, since the broker sees only its size."""
    wanted = parameter.scalar if parameter is not None else ""
    name = array.dtype.name
    added_type = array.dtype.isbuiltin == 2
    if added_type and "float" in wanted and name not in (wanted, wanted + "fn", wanted + "fnu"):
        raise RequestError(f"{what} takes {wanted}, but the data is {name}: convert it with astype")


def normalise(value: Any, parameter: Parameter | None, name: str) -> Any:
    """Returns text, None, a plain array, an Array or a marker. `parameter` is None if unknown."""
    if isinstance(value, _AS_GIVEN):
        return value
    if type(value) is np.ndarray and value.ndim and _is_plain(value):
        return value
    if type(value) is int or type(value) is float:
        return repr(value)
    if isinstance(value, enum.Enum) and not isinstance(value, _NUMBERS):
        return normalise(value.value, parameter, name)
    what = f"argument `{name}`"
    # Set if the parameter takes one value, and no buffer.
    scalar = None if parameter is None or parameter.holds_array else parameter
    if isinstance(value, _NUMBERS):
        if scalar:
            return _components_text([value], scalar, what)
        typed = parameter is None and isinstance(value, np.generic)
        return (f"{np.asarray(value).dtype.name}:" if typed else "") + _number_text(value)
    if isinstance(value, tuple | list | range):
        if scalar:
            return _components_text(value, scalar, what)
        return _from_list(value, parameter, what)
    if isinstance(value, bytearray):
        return bytes(value)
    array = plain_array(value, what)
    if scalar and array.shape == () and array.dtype.kind in "biufc":
        return normalise(array[()], parameter, name)
    _check_narrow_float(array, parameter, what)
    return array


def normalise_symbols(values: Mapping[str, Any], signature: Signature) -> dict[str, Any]:
    """Gives numbers and lists the types of their __constant__ variables."""
    elements = signature.symbols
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


def is_buffer(value: Any, parameter: Parameter | None) -> bool:
    if isinstance(value, _PLAIN):
        return parameter is None or parameter.holds_array
    return isinstance(value, _BUFFERS)


def layout_of(value: Any, parameter: Parameter | None, values: dict[str, Any]) -> Layout:
    """The layout of a buffer argument. `values` are the launch's other arguments."""
    if isinstance(value, Like | Same):
        others = {name: other for name, other in values.items() if other is not value}
        return layout_of(others.get(value.name), parameter, others)
    if isinstance(value, Array):
        return value._layout
    if isinstance(value, np.ndarray):
        return Layout.of(value.dtype, value.shape)
    if not isinstance(value, Zeros):
        return Layout.of_bytes(len(value) if isinstance(value, bytes) else 0)
    if value.dtype is not None:
        return Layout.of(value.dtype, value.shape)
    if parameter is not None and parameter.dtype is not None:
        return Layout.of(parameter.dtype.base, value.shape + parameter.dtype.shape)
    element_bytes = max(parameter.element_bytes, 1) if parameter is not None else 1
    return Layout.of_bytes(math.prod(value.shape) * element_bytes)
