"""The messages of the package encke.v1, and how arrays and names are written in them."""

import ast
import os
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

Message: TypeAlias = Any
NDArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# The most jobs or buffers that one call to the broker may name.
NAMES_PER_CALL = 1000
# A larger array moves by the data path.
MAX_INLINE_BYTES = 64 << 10


def _load() -> Any:
    # Generated modules would tie the package to the protobuf of its build; descriptors do not.
    described = Path(__file__).with_name("v1.descriptors").read_bytes()
    classes = message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(described).file
    )
    return SimpleNamespace(
        **{name.removeprefix("encke.v1."): each for name, each in classes.items()}
    )


v1 = _load()


def random_id() -> str:
    """An id in the broker's format, so that `encke explain` can complete it from a prefix."""
    return os.urandom(16).translate(b"0123456789abcdefghjkmnpqrstvwxyz" * 8).decode()


def enum_name(message: Message, field: str) -> str:
    """The value of an enumeration, in lower case."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    number = getattr(message, field)
    return str(values[number].name).lower().removeprefix("api_") if number in values else "unknown"


def printable(text: str) -> str:
    """Escapes control characters, since the text may come from any kernel."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def describe(layout: Message, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    """Writes the type as a .npy header has it."""
    layout.dtype = repr(dtype.descr) if dtype.names else dtype.str
    layout.shape.extend(shape)


def empty_like(layout: Message) -> NDArray:
    """Allocates an array for `layout`, which is of bytes if it has no type."""
    if not layout.dtype:
        return np.empty(layout.size_bytes or len(layout.data), np.uint8)
    # NumPy cannot read back what ml_dtypes calls its float8_e5m2.
    text = "|V1" if layout.dtype == "<f1" else layout.dtype.replace("'<f1'", "'|V1'")
    described = ast.literal_eval(text) if text[0] == "[" else text
    to_dtype: Any = np.lib.format.descr_to_dtype
    order: Any = "F" if layout.fortran_order else "C"
    return np.empty(tuple(layout.shape), to_dtype(described), order)


def bytes_of(array: NDArray) -> memoryview:
    """The bytes of a contiguous array, without a copy."""
    return array.reshape(-1, order="A").view(np.uint8).data
