"""One launch of a kernel, with its arguments matched to its parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from encke import _core
from encke import options as launch_options
from encke.arguments import (
    Like,
    Local,
    Same,
    Zeros,
    is_buffer,
    layout_of,
    normalise,
    normalise_symbols,
)
from encke.arrays import Array
from encke.errors import RequestError
from encke.layouts import MAX_INLINE_BYTES, Layout, bytes_of, dtype_text
from encke.signatures import Signature
from encke.storage import Storage

_SIZED = frozenset({"global_size", "grid"})


class Call:
    __slots__ = ("arrays", "options", "signature", "values")

    def __init__(
        self,
        signature: Signature,
        options: dict[str, Any],
        arguments: tuple[Any, ...],
        named: Mapping[str, Any],
    ) -> None:
        """`options` are those that were given earlier, and are not changed."""
        self.signature = signature
        self.options = options
        parameters = signature.parameters
        if arguments and type(arguments[0]) is tuple and _SIZED.isdisjoint({*options, *named}):
            arguments = self._take_sizes(arguments)
        names = parameters or [str(position) for position in range(len(arguments))]
        if len(arguments) > len(names):
            raise RequestError(f"{signature!r} has no place for {len(arguments)} arguments")
        values = dict(zip(names, arguments, strict=False))
        for name, value in named.items():
            if name in parameters and name not in values:
                values[name] = value
            elif name in launch_options.NAMES:
                self._set_option(name, value)
            elif name in values:
                raise RequestError(f"argument `{name}` is given twice")
            else:
                signature.check_readable()
                known = ", ".join(sorted(launch_options.NAMES))
                raise RequestError(f"`{name}` is no parameter of {signature!r}, nor one of {known}")
        if self.options.get("symbols"):
            self._set_option("symbols", normalise_symbols(self.options["symbols"], signature))
        # The arguments that are pool arrays.
        self.arrays: dict[str, Array] = {}
        try:
            for name, value in values.items():
                if type(value) is Array:
                    self.arrays[name] = value
                else:
                    values[name] = normalise(value, parameters.get(name), name)
        except RequestError:
            signature.check_readable()
            raise
        self.values: dict[str, Any] = values

    def _set_option(self, name: str, value: Any) -> None:
        self.options = {**self.options, name: launch_options.check(name, value)}

    def _take_sizes(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        """Takes leading sizes, as CuPy and PyOpenCL pass them, as options. Returns the rest."""
        if len(given) == len(self.signature.parameters) + 2 and not isinstance(given[-1], tuple):
            self._set_option("global_size", given[0])
            self._set_option("local_size", given[1])
            return given[2:]
        match given:
            case (grid, tuple() as block, tuple() as arguments):
                self._set_option("grid", grid)
                self._set_option("block", block)
                return arguments
        return given

    def written(self) -> dict[str, None]:
        """The buffers that the kernel may write, by the names under which a result has them."""
        written: dict[str, None] = {}
        for name, value in self.values.items():
            parameter = self.signature.parameters.get(name)
            if (parameter is None or parameter.written) and is_buffer(value, parameter):
                written[
                    value.name if type(value) is Same and value.name in self.values else name
                ] = None
        return written

    def storages(self) -> dict[Storage, bool]:
        """Those of its pool arrays, and whether the kernel may write each."""
        written = self.written()
        storages: dict[Storage, bool] = {}
        for name, array in self.arrays.items():
            storages[array._storage] = name in written or storages.get(array._storage, False)
        return storages

    def written_storages(self) -> list[Storage]:
        return [one for one, written in self.storages().items() if written] if self.arrays else []

    def copy_arrays(self) -> None:
        """For a call that is started later, when the program may have changed its NumPy arrays."""
        for name, value in self.values.items():
            if isinstance(value, np.ndarray):
                self.values[name] = value.copy()

    def layout(self, name: str) -> Layout:
        value = self.values[name]
        # A buffer that is like another takes its type from that one's parameter.
        owner = value.name if isinstance(value, Like | Same) else name
        return layout_of(value, self.signature.parameters.get(owner), self.values)

    def dry_run_request(self, options: Mapping[str, Any]) -> _core.Request:
        """A job that the broker judges like this call, but with zeros for its large arrays."""
        request = self.request()
        launch_options.write_placement(options, request)
        for name, variant in (options.get("variants") or {}).items():
            request.variant(name, variant._as_variant())
        for name, value in self.values.items():
            is_array = isinstance(value, Array | np.ndarray | bytes)
            layout = self.layout(name) if is_array else None
            if layout is None or (type(value) is not Array and layout.nbytes <= MAX_INLINE_BYTES):
                add_argument(request, name, value)
            elif not layout.nbytes:
                add_argument(request, name, np.empty(layout.shape, layout.dtype))
            elif layout.text:
                request.zeros(name, layout.text, layout.shape)
            else:
                parameter = self.signature.parameters.get(name)
                element_bytes = max(parameter.element_bytes, 1) if parameter else 1
                request.zeros(name, "", (layout.nbytes // element_bytes,))
        return request

    def request(self) -> _core.Request:
        """A request with the kernel and the launch, but no arguments yet."""
        request = _core.Request(self.signature.kernel)
        launch_options.write_launch(self.options, request)
        return request


def add_argument(request: _core.Request, name: str, value: Any, copy: bool = True) -> None:
    """Takes any normalised value but a pool array. Without `copy`, its memory is borrowed."""
    if type(value) is str:
        request.text(name, value)
    elif isinstance(value, np.ndarray):
        request.array(name, bytes_of(value), dtype_text(value.dtype), value.shape, copy)
    elif isinstance(value, Like):
        request.like(name, value.name)
    elif isinstance(value, Zeros):
        request.zeros(name, "" if value.dtype is None else dtype_text(value.dtype), value.shape)
    elif isinstance(value, bytes):
        # Plain bytes have no type to check.
        request.array(name, np.frombuffer(value, np.uint8), "", (), copy)
    elif isinstance(value, Same):
        request.same(name, value.name)
    elif isinstance(value, Local):
        request.local_memory(name, value.size_bytes)
    elif value is None:
        request.null(name)
    else:
        request.text(name, value)
