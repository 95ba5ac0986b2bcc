"""The NumPy type of a kernel's parameter, from the broker's description of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from encke._core import Message

# NumPy lacks these. As void, their bits cannot be mistaken for integers, or be assigned a number.
_NARROW_FLOATS = {"bfloat16": "V2", "float8_e4m3": "V1", "float8_e5m2": "V1", "float8_e8m0": "V1"}
_BIT_FIELD = "bit-field"


@dataclass
class _Field:
    name: str
    offset: int
    dtype: np.dtype[Any]
    holds_bit_fields: bool = False


def scalar_dtype(scalar: str) -> np.dtype[Any]:
    return np.dtype(_NARROW_FLOATS.get(scalar, scalar))


def element_dtype(parameter: Message) -> np.dtype[Any]:
    """The parameter must have a scalar or members. The broker gives its zeros the same type."""
    if parameter.members:
        return _record_dtype(parameter)
    scalar = scalar_dtype(parameter.scalar)
    lanes = parameter.element_bytes // scalar.itemsize
    return np.dtype((scalar, (lanes,))) if lanes > 1 else scalar


def _member_dtype(member: Message) -> np.dtype[Any]:
    shape = tuple(member.shape)
    if member.members:
        base = _record_dtype(member)
    elif member.scalar in ("", "pointer"):
        base = np.dtype(f"V{member.element_bytes}")
    else:
        base = scalar_dtype(member.scalar)
        # In an array, OpenCL's vector of 3 includes its padding.
        if member.element_bytes > base.itemsize and member.count > shape[-1]:
            shape = (*shape[:-1], member.element_bytes // base.itemsize)
    return np.dtype((base, shape)) if shape else base


def _size_bytes(member: Message) -> int:
    size: int = member.element_bytes
    if member.scalar == _BIT_FIELD:
        return size
    if member.members:
        return int(member.count) * size
    return max(_member_dtype(member).itemsize, size)


def _add_bit_field(offset: int, end: int, fields: list[_Field]) -> None:
    last = fields[-1] if fields else None
    if last and last.holds_bit_fields and last.offset + last.dtype.itemsize >= offset:
        offset = fields.pop().offset
    size = end - offset
    packed = np.dtype(f"u{size}") if size in (1, 2, 4, 8) else np.dtype(("u1", (size,)))
    fields.append(_Field("packed_bits", offset, packed, holds_bit_fields=True))


def _collect_fields(record: Message, base: int, fields: list[_Field]) -> None:
    # A type whose fields overlap cannot be saved or sent.
    members = [max(record.members, key=_size_bytes)] if record.is_union else record.members
    for member in members:
        offset = base + member.offset_bytes
        if member.scalar == _BIT_FIELD:
            _add_bit_field(offset, offset + member.element_bytes, fields)
        elif member.members and not member.name and not member.shape:
            _collect_fields(member, offset, fields)
        else:
            fields.append(_Field(member.name or "elements", offset, _member_dtype(member)))


def _record_dtype(record: Message) -> np.dtype[Any]:
    fields: list[_Field] = []
    _collect_fields(record, 0, fields)
    by_name: dict[str, _Field] = {}
    for field in fields:
        # A class may hide a member of its base.
        while field.name in by_name:
            field.name += "_"
        by_name[field.name] = field
    described: Any = {
        "names": list(by_name),
        "formats": [field.dtype for field in fields],
        "offsets": [field.offset for field in fields],
        "itemsize": record.element_bytes,
    }
    structured: np.dtype[Any] = np.dtype(described)
    return structured
