"""Finds the elements that a NumPy index selects, if they are contiguous."""

import math
import operator
from typing import Any


def _expand(key: Any, dimensions: int) -> list[Any] | None:
    """Returns an index or a slice for each dimension, with None for each new axis."""
    parts = list(key) if isinstance(key, tuple) else [key]
    for position, part in enumerate(parts):
        if part is None or part is Ellipsis or isinstance(part, slice):
            continue
        if (
            isinstance(part, bool)
            or getattr(part, "ndim", 0) != 0
            or not hasattr(part, "__index__")
        ):
            return None
        parts[position] = operator.index(part)
    missing = dimensions - sum(part is not None and part is not Ellipsis for part in parts)
    if missing < 0 or parts.count(Ellipsis) > 1:
        raise IndexError(f"too many indices for an array of {dimensions} dimensions")
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * missing
    return parts


def contiguous_part(shape: tuple[int, ...], key: Any) -> tuple[int, tuple[int, ...]] | None:
    """Returns the first element's flat position and the part's shape, or None if it has gaps."""
    parts = _expand(key, len(shape))
    if parts is None:
        return None
    first = axis = 0
    # The extent of each of the part's axes, and the distance between its elements.
    axes: list[tuple[int, int]] = []
    for part in parts:
        if part is None:
            axes.append((1, 0))
            continue
        extent, stride = shape[axis], math.prod(shape[axis + 1 :])
        if isinstance(part, slice):
            chosen = range(extent)[part]
            axes.append((len(chosen), chosen.step * stride))
            first += chosen.start * stride
        elif -extent <= part < extent:
            first += part % extent * stride
        else:
            raise IndexError(f"index {part} is out of bounds for axis {axis} with size {extent}")
        axis += 1
    selected = tuple(extent for extent, _ in axes)
    if 0 in selected:
        return 0, selected
    for position, (extent, stride) in enumerate(axes):
        if extent > 1 and stride != math.prod(selected[position + 1 :]):
            return None
    return first, selected
