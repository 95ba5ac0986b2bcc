"""Converts numbers to another type. Rounding is allowed, but any other loss is an error."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from encke.errors import RequestError
from encke.layouts import NDArray

# From here on, a float64 does not hold every whole number.
_MAX_EXACT = 2**53


def _unfit(what: str, name: object, cause: str) -> RequestError:
    return RequestError(f"{what} has values that do not fit {name}: {cause}")


def _to_integers(values: Any, given: NDArray, dtype: np.dtype[Any], what: str) -> NDArray:
    if given.dtype.kind == "f":
        if not np.all(np.isfinite(given) & (given == np.floor(given))):
            raise _unfit(what, dtype, "round them to whole numbers first")
        # NumPy makes floats of a list that mixes kinds of numbers, which rounds the large ones.
        if values is not given and np.abs(given).max(initial=0) >= _MAX_EXACT:
            exact = np.asarray(values, object)
            given = np.array([int(each) for each in exact.flat], object).reshape(exact.shape)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if given.size and not least <= int(given.min()) <= int(given.max()) <= most:
        raise _unfit(what, dtype, f"it holds {least} to {most}")
    return given.astype(dtype)


def _check_range(given: NDArray, rounded: NDArray, name: object, what: str, zero: bool) -> None:
    for before, after in ((given.real, rounded.real), (given.imag, rounded.imag)):
        if np.any(np.isfinite(before) & ~np.isfinite(after)):
            raise _unfit(what, name, "one would become infinite")
        if zero and np.any((before != 0) & (after == 0)):
            raise _unfit(what, name, "one would become zero; convert an array to allow that")


def _numbers(values: Any, name: object, what: str, allow_complex: bool = False) -> NDArray:
    given = np.asarray(values)
    if given.dtype.kind == "c" and not allow_complex:
        raise _unfit(what, name, "complex numbers would lose their imaginary parts")
    if given.dtype.kind not in "biufc":
        raise _unfit(what, name, f"they are {given.dtype}, and not numbers of up to 64 bits")
    return given


def _as_objects(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same record type with object fields, which hold any value unconverted."""
    if dtype.names is None:
        return np.dtype(object) if dtype.kind != "V" else dtype
    fields = [(name, _as_objects(dtype[name].base), dtype[name].shape) for name in dtype.names]
    return np.dtype(fields)


def _to_records(values: Any, dtype: np.dtype[Any], what: str) -> NDArray:
    typed = isinstance(values, np.ndarray) and values.dtype.names and not values.dtype.hasobject
    given = values if typed else np.asarray(values, _as_objects(dtype))
    names = dtype.names or ()
    if given.dtype.names != names:
        raise _unfit(what, dtype, f"they have the fields {given.dtype.names}")
    records = np.zeros(given.shape, dtype)
    for name in names:
        column = given[name].tolist() if given.dtype[name].hasobject else given[name]
        records[name] = convert(column, dtype[name].base, f"the field `{name}` of {what}")
    return records


def convert(values: Any, dtype: np.dtype[Any], what: str) -> NDArray:
    """Like `numpy.asarray`. As for a scalar, a number in a list must not round to zero."""
    if isinstance(values, np.ndarray) and values.dtype == dtype:
        return values
    if dtype.subdtype is not None:
        # NumPy would repeat each number to fill a vector.
        vectors = convert(values, dtype.base, what)
        if vectors.shape[-dtype.ndim :] != dtype.shape:
            raise _unfit(what, dtype, f"their shape {vectors.shape} does not end in {dtype.shape}")
        return vectors
    if dtype.names is not None:
        return _to_records(values, dtype, what)
    if dtype.type is np.void:
        # NumPy would copy the first bytes of each number.
        if np.asarray(values).dtype.kind not in "SV":
            raise _unfit(what, dtype, "it takes bytes; for bfloat16, use encke.to_bfloat16")
        return np.asarray(values, dtype)
    if dtype.kind not in "biufcV":
        raise RequestError(f"{what} must hold numbers, not {dtype}")
    given = _numbers(values, dtype, what, allow_complex=dtype.kind == "c")
    if dtype.kind in "biu":
        return _to_integers(values, given, dtype, what)
    with np.errstate(over="ignore", under="ignore"):
        rounded = given.astype(dtype)
    _check_range(given, rounded, dtype, what, zero=values is not given)
    return rounded


def round_to_bfloat16(values: Any, what: str) -> NDArray:
    given = _numbers(values, "bfloat16", what)
    wide = given.astype(np.float64)
    # Straight to 8 significant bits, since rounding to float32 first would round twice.
    exponent = np.maximum(np.frexp(wide)[1], -125) - 8
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.asarray(np.ldexp(np.rint(np.ldexp(wide, -exponent)), exponent), np.float32)
    _check_range(given, rounded, "bfloat16", what, zero=values is not given)
    return np.asarray(rounded.view(np.uint32) >> 16, np.uint16).view("V2")


def to_bfloat16(values: ArrayLike) -> NDArray:
    """Rounds each to the nearest bfloat16. NumPy has no such type, so the array's is `V2`."""
    return round_to_bfloat16(values, "the array")


def from_bfloat16(values: ArrayLike) -> NDArray:
    """The same numbers as float32. It takes `V2`, the bits as uint16, or ml_dtypes' type."""
    bits = np.asarray(values)
    if bits.dtype.str not in ("|V2", "<V2", "<u2") or bits.dtype.names:
        raise RequestError(f"an array of bfloat16 has the type V2 or uint16, not {bits.dtype}")
    return np.asarray(bits.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
