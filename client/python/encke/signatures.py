"""What the broker has read of a kernel, in a form that is quick to consult at each launch."""

from typing import Any

import numpy as np

from encke import _core
from encke.dtypes import element_dtype, scalar_dtype
from encke.errors import BuildError


class Parameter:
    def __init__(self, described: _core.Message) -> None:
        self.name: str = described.name
        self.type_name: str = described.type_name
        self.scalar: str = described.scalar
        self.lanes: int = described.lanes
        self.element_bytes: int = described.element_bytes
        self.written: bool = described.written
        self.members: bool = bool(described.members)
        self.is_image: bool = described.kind == "image"
        self.holds_array: bool = self.is_image or described.kind == "buffer"
        # What it is or points to, if that is known.
        self.dtype: np.dtype[Any] | None = None
        if self.is_image and self.scalar:
            self.dtype = scalar_dtype(self.scalar)
        elif self.members or self.scalar:
            self.dtype = element_dtype(described)


class Signature:
    def __init__(self, kernel: _core.Kernel) -> None:
        self.kernel = kernel
        prepared, source = kernel.prepared, kernel.source
        read = prepared.signature
        self.hash: str = prepared.hash
        self.api: str = source.api
        self.name: str = read.name or source.entry
        # Empty for a kernel that the broker could not parse, whose arguments have only positions.
        self.parameters = {
            one.name or str(position): Parameter(one)
            for position, one in enumerate(read.parameters)
        }
        self.symbols = {symbol.name: Parameter(symbol.element) for symbol in read.symbols}
        self.is_known = prepared.has("signature")
        self.diagnostics: str = prepared.diagnostics
        # A context keeps no variables, and takes no second binary. Only jobs are tuned.
        self.fits_context = (
            self.is_known
            and not source.has("binary")
            and not prepared.has("tuning")
            and not any(variable.written for variable in read.variables)
        )

    def check_readable(self) -> None:
        """Call this before refusing an argument for lack of a parameter to match it with."""
        if not self.is_known and self.diagnostics:
            raise BuildError(
                "the kernel's declaration could not be read. Correct the source or, if it is right "
                "for its device, give every argument by position, as a NumPy scalar or array",
                self.diagnostics,
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.kernel.source.serialize(), self.kernel.prepared.serialize())

    def __repr__(self) -> str:
        parameters = (f"{one.type_name} {name}" for name, one in self.parameters.items())
        return f"{self.name}({', '.join(parameters)})"


def _unpickle(source: bytes, prepared: bytes) -> Signature:
    return Signature(_core.Kernel(source, prepared))
