"""A connection to a pool."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Sequence as Items
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from encke.arrays import Array
from encke.batches import Batch, BatchCounts
from encke.connection import Connection, Settings
from encke.errors import RequestError
from encke.explanation import Explanation
from encke.host_arrays import Sizes, plain_array, sendable, sizes
from encke.job_launch import follow
from encke.jobs import Job, Result
from encke.kernels import Kernel
from encke.layouts import Layout, bytes_of
from encke.options import LaunchOptions
from encke.sequence import Sequence
from encke.signatures import Signature
from encke.storage import Storage, Values
from encke.tuples import TupleSpace

if TYPE_CHECKING:
    from typing import Unpack

AnyPath = str | os.PathLike[str]

_APIS = {".cl": "opencl", ".cu": "cuda"}


@dataclass(frozen=True)
class Device:
    id: str
    worker: str
    # cpu, gpu or fpga.
    kind: str
    # ready, draining or quarantined.
    state: str
    name: str
    memory_bytes: int
    apis: tuple[str, ...]
    labels: dict[str, str]


_MAX_CONFIGURATIONS = 100_000


def _define(name: str, value: object) -> str:
    if value is None:
        return name
    # As a plain number, so that a bool or the member of an enum is not written by its name.
    return f"{name}={int(value) if isinstance(value, int | np.bool_) else value}"


def _tuned_values(name: str, values: Iterable[object]) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise RequestError(f"tune takes a list of values for {name}, not {values!r}")
    # Reading one more than a space may have lets the limit refuse a longer list.
    return [_define("", value)[1:] for value in islice(values, _MAX_CONFIGURATIONS + 1)]


def _language_of(text: str) -> str:
    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL)
    cuda, opencl = "__global__" in code, bool(re.search(r"\b__kernel\b|\bkernel\s+void\b", code))
    if "__kernel" not in code and cuda:
        return "cuda"
    if opencl and not cuda:
        return "opencl"
    raise RequestError('cannot tell the language of the source; give api="opencl" or api="cuda"')


def _api_name(source: str | None, path: AnyPath | None, api: str | None) -> str:
    if api is None and source is not None:
        api = _APIS.get(Path(path or "").suffix.lower()) or _language_of(source)
    if api is not None and api.lower() not in _APIS.values():
        raise RequestError(f'there is no api {api!r}; it is "opencl" or "cuda"')
    return f"API_{(api or 'unspecified').upper()}"


class Pool:
    """Returned by `connect` and `start`, and usable from any thread. Closing it cancels its
    unfinished jobs, except the detached ones, and frees its arrays."""

    def __init__(self, connection: Connection, on_close: Callable[[], None] | None = None) -> None:
        self._connection = connection
        self._on_close = on_close
        self.tuples = TupleSpace(connection)

    @property
    def address(self) -> str:
        """For `encke.connect`, `--broker` and ENCKE_BROKER. Empty for the default socket."""
        return self._connection.settings.broker

    def kernel(
        self,
        source: str | None = None,
        name: str | None = None,
        *,
        path: AnyPath | None = None,
        api: Literal["opencl", "cuda"] | None = None,
        defines: Mapping[str, object] | None = None,
        include_dirs: Items[AnyPath] = (),
        options: Items[str] = (),
        binary: AnyPath | None = None,
        board: str = "",
        tune: Mapping[str, Iterable[object]] | None = None,
        tune_if: str | Iterable[str] = (),
        tune_tolerance: float | None = None,
    ) -> Kernel:
        """Reads OpenCL C or CUDA. `name` is needed if the source has several kernels, and `options`
        are the compiler's. A `binary` runs in place of the source, which tells its parameters.
        `tune` lists values of macros, among which the pool chooses for each kind of device."""
        if isinstance(include_dirs, str) or isinstance(options, str):
            raise RequestError("include_dirs and options are lists")
        if source is None and path is None and binary is None:
            raise RequestError("give the kernel's source, or its path=")
        if source is not None and (
            not isinstance(source, str)
            or re.fullmatch(r"[^\n(]+\.(c[lu]|ptx|cubin|aocx|xclbin)", source, re.I)
        ):
            raise RequestError(f"that looks like the name of a file; give it as path={source!r}")
        loaded = self._connection.client.load(
            path or "",
            source,
            name or "",
            _api_name(source, path, api),
            [_define(*one) for one in (defines or {}).items()],
            list(include_dirs),
            list(options),
            binary or "",
            board,
            [(macro, _tuned_values(macro, values)) for macro, values in (tune or {}).items()],
            [tune_if] if isinstance(tune_if, str) else list(tune_if),
            tune_tolerance,
        )
        return Kernel(self._connection, Signature(loaded), {})

    def array(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, worker: str = ""
    ) -> Array:
        """A pool array with a copy of the values. They go to a device with the first launch that
        takes them. With `worker`, they are also stored there at once, as a pool buffer."""
        self._connection.client.check()
        plain = plain_array(
            values.read() if isinstance(values, Array) else values, "the array", dtype
        )
        return self._declare(
            Values(plain.nbytes, bytes_of(plain).copy()),
            Layout.of(plain.dtype, plain.shape),
            worker,
        )

    def zeros(self, shape: Sizes, dtype: DTypeLike = np.float32, *, worker: str = "") -> Array:
        """A pool array that takes no memory until a launch takes it, and then only the device's."""
        self._connection.client.check()
        element = np.dtype(dtype)
        layout = Layout.of(sendable(element.base, "zeros"), sizes(shape, "a shape") + element.shape)
        if layout.nbytes >= 1 << 62:
            raise RequestError(f"no memory is as large as an array of the shape {layout.shape}")
        return self._declare(Values.zeros(layout.nbytes), layout, worker)

    def _declare(self, values: Values, layout: Layout, worker: str) -> Array:
        array = Array(Storage(self._connection, values, declared=True), layout)
        if worker:
            array._store(worker)
        return array

    def sequence(self, repeat: int = 1, **options: Unpack[LaunchOptions]) -> Sequence:
        """For a `with` block whose launches run together at its end, `repeat` times over."""
        return Sequence(self._connection, repeat, options)

    def batch(self, name: str) -> Batch:
        """The batch of this name, which `submit` creates if it is new."""
        if not isinstance(name, str) or not name:
            raise RequestError("a batch needs a name")
        return Batch(self._connection, name)

    def batches(self) -> dict[str, BatchCounts]:
        return {one.name: BatchCounts.of(one) for one in self._connection.client.list_batches()}

    def job(self, job_id: str) -> Job:
        """A future for a job that was detached, by this program or another. The pool keeps its
        result until each output has been taken from a Result, or the job is forgotten. Here and
        below, four characters of a generated id may do."""
        return Job(
            self._connection, follow(self._connection, self._connection.client.complete_id(job_id))
        )

    def wait(self, job_id: str, timeout: float | None = None) -> Result:
        return self.job(job_id).result(timeout)

    def forget(self, *job_ids: str) -> None:
        """Frees finished jobs without fetching them. Ids that the pool lacks are passed over."""
        client = self._connection.client
        client.forget([one if len(one) < 4 else client.complete_id(one) for one in job_ids])

    def explain(self, job_id: str) -> Explanation:
        client = self._connection.client
        # A launch on pool arrays is explained by its context, whose id comes before the dot.
        launch = re.fullmatch(r"([0-9a-z]{16})\.\d+", job_id)
        return Explanation.of(client.explain(launch[1] if launch else client.complete_id(job_id)))

    def devices(self) -> list[Device]:
        return [
            Device(
                one.id,
                one.worker,
                one.kind,
                one.state,
                one.name,
                one.memory_bytes,
                tuple(runtime.api for runtime in one.runtimes),
                {label.key: label.value for label in one.labels},
            )
            for one in self._connection.client.list_devices()
        ]

    def close(self) -> None:
        try:
            self._connection.close()
        finally:
            if self._on_close is not None:
                self._on_close()

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def connect(
    broker: str | None = None,
    *,
    token: str | None = None,
    as_user: str | None = None,
    insecure: bool = False,
    tcp_only: bool = False,
    no_rdma: bool = False,
    reconnect_timeout: float = 30,
) -> Pool:
    """Takes what the flags of the same names do. It defaults to ENCKE_BROKER and ENCKE_TOKEN, or to
    the pool of `encke up`. Jobs survive an outage of up to `reconnect_timeout` seconds."""
    token = token or os.environ.get("ENCKE_TOKEN", "")
    if token.startswith("@"):
        token = "@" + os.path.abspath(os.path.expanduser(token[1:]))
    address = broker or os.environ.get("ENCKE_BROKER", "")
    settings = Settings(
        address,
        token,
        as_user or "",
        bool(insecure),
        bool(tcp_only),
        bool(no_rdma),
        float(reconnect_timeout),
    )
    return Pool(Connection(settings))
