"""An array's type and shape, and how arrays pass to and from the native module as bytes."""

import ast
import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
# The bytes, the type as a .npy header has it, the shape, and whether the order is Fortran's.
NativeArray: TypeAlias = tuple[NDArray, str, list[int], bool]

BYTES = np.dtype(np.uint8)
# A larger array does not travel inside its request.
MAX_INLINE_BYTES = 64 << 10


@functools.lru_cache(1024)
def dtype_text(dtype: np.dtype[Any]) -> str:
    return repr(dtype.descr) if dtype.names else dtype.str


@functools.lru_cache(1024)
def _parse_dtype(text: str) -> np.dtype[Any]:
    # NumPy cannot read back what ml_dtypes calls its float8_e5m2.
    text = "|V1" if text == "<f1" else text.replace("'<f1'", "'|V1'")
    to_dtype: Any = np.lib.format.descr_to_dtype
    parsed: np.dtype[Any] = to_dtype(ast.literal_eval(text) if text[0] == "[" else text)
    return parsed


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int
    # The type for the core to check. It is empty for raw bytes, which fit any parameter.
    text: str

    @staticmethod
    def of(dtype: np.dtype[Any], shape: tuple[int, ...]) -> "Layout":
        return Layout(dtype, shape, math.prod(shape) * dtype.itemsize, dtype_text(dtype))

    @staticmethod
    def of_bytes(nbytes: int) -> "Layout":
        return Layout(BYTES, (nbytes,), nbytes, "")

    def view(self, data: NDArray) -> NDArray:
        """Sees the bytes as an array of this layout."""
        return np.ndarray(self.shape, self.dtype, data)


def bytes_of(array: NDArray) -> NDArray:
    """The bytes of a C-contiguous array, without a copy."""
    return array.ravel().view(BYTES)


def from_native(array: NativeArray) -> NDArray:
    data, text, shape, fortran = array
    if not text:
        return data
    return np.ndarray(shape, _parse_dtype(text), data, 0, None, "F" if fortran else "C")
