"""Checks the sizes and the arrays that a program gives, and puts them in a plain form."""

import operator
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from encke.conversions import convert
from encke.errors import EnckeError, RequestError
from encke.layouts import NDArray

Sizes = SupportsIndex | Sequence[SupportsIndex]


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


def from_dlpack(value: Any, what: str) -> Any:
    """Returns a NumPy view of another library's array, and any other value as it is."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    try:
        return np.from_dlpack(value)
    except EnckeError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        # DLPack lacks some types that NumPy has.
        if tuple(value.__dlpack_device__()) == (1, 0) and hasattr(value, "__array__"):
            return value
        raise RequestError(
            f"{what} must be in the host's memory, so copy it there: {error}"
        ) from None


def sendable(dtype: np.dtype[Any], what: str) -> np.dtype[Any]:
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
    value = from_dlpack(value, what)
    try:
        array = np.asarray(value) if dtype is None else convert(value, np.dtype(dtype), what)
    except EnckeError:
        raise
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise RequestError(f"{what} is not an array: {error}") from None
    native = sendable(array.dtype, what)
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        raise RequestError(
            f"{what} is in Fortran order: pass numpy.ascontiguousarray(it) for the kernel to see "
            "it row by row, or it.T to pass its bytes as they are"
        )
    return np.asarray(array, native, order="C")
