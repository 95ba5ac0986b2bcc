"""The values of tags and of tuples' fields, to and from the protocol's."""

import enum
import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from encke._core import Message
from encke.errors import RequestError

Value: TypeAlias = bool | int | float | str

_KINDS = ("integer", "real", "text", "flag")


def to_json(value: Any, what: str) -> dict[str, Value]:
    """An encke.v1.Value in protobuf's JSON."""
    plain = value.value if isinstance(value, enum.Enum) else value
    plain = plain.item() if isinstance(plain, np.generic) else plain
    if isinstance(plain, bool):
        return {"flag": plain}
    if isinstance(plain, int) and -(1 << 63) <= plain < 1 << 63:
        return {"integer": str(plain)}
    if isinstance(plain, float) and math.isfinite(plain):
        return {"real": plain}
    if isinstance(plain, str):
        return {"text": plain}
    raise RequestError(
        f"{what} must be text, a bool, a finite float or an integer of 64 bits, not {value!r}"
    )


def from_fields(fields: Iterable[Message]) -> dict[str, Value]:
    values = ((field.name, field.value) for field in fields)
    return {
        name: getattr(value, kind) for name, value in values for kind in _KINDS if value.has(kind)
    }
