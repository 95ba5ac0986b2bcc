"""A connection to a pool."""

import os
from collections.abc import Mapping
from collections.abc import Sequence as Items
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from encke import jobs
from encke.arguments import Sizes, plain_array, sizes
from encke.arrays import Array, Layout
from encke.broker_client import BrokerClient
from encke.destination import Destination
from encke.errors import RequestError
from encke.explanation import Explanation
from encke.job_runner import JobRunner
from encke.kernels import Kernel
from encke.options import LaunchOptions
from encke.sequence import Sequence
from encke.sources import Sources
from encke.wire import NAMES_PER_CALL, enum_name, v1

AnyPath = str | os.PathLike[str]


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


def _define(name: str, value: object) -> str:
    if value is None:
        return name
    return f"{name}={int(value) if isinstance(value, bool) else value}"


class Pool:
    """Returned by `connect`, and usable from any thread. Closing it cancels its unfinished jobs,
    except the detached ones, and frees its arrays."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner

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
    ) -> Kernel:
        """Reads OpenCL C or CUDA. `name` is needed if the source has several kernels, and `options`
        are the compiler's."""
        if isinstance(include_dirs, str) or isinstance(options, str):
            raise RequestError("include_dirs and options are lists")
        sources = Sources(source, None if path is None else Path(path), api)
        sources.message.entry = name or ""
        sources.message.defines.extend(_define(*one) for one in (defines or {}).items())
        sources.message.build_options.extend(options)
        prepared = sources.prepare(self._runner.broker, [Path(one) for one in include_dirs])
        return Kernel(self._runner, sources.message, prepared, {})

    def array(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, worker: str = ""
    ) -> Array:
        """Copies the values to a worker: by default the one that holds the fewest buffers."""
        self._runner.ensure_running()
        plain = plain_array(values, "the array", dtype)
        buffer = self._runner.buffer(self._runner.transfers.put(plain, self._runner.holder, worker))
        return Array(self._runner, buffer, Layout(plain.dtype, plain.shape, plain.nbytes))

    def zeros(self, shape: Sizes, dtype: DTypeLike = np.float32, *, worker: str = "") -> Array:
        return self.array(np.zeros(sizes(shape, "a shape"), dtype), worker=worker)

    def sequence(self, repeat: int = 1, **options: Unpack[LaunchOptions]) -> Sequence:
        """For a `with` block whose launches are one job, which runs them all `repeat` times."""
        return Sequence(self._runner, repeat, options)

    def job(self, job_id: str) -> jobs.Job:
        """A future for a job that was detached, by this program or another. The pool keeps its
        result until each output has been taken from a Result, or the job is forgotten."""
        job = jobs.Job(self._runner, v1.RunRequest(wait={"id": job_id}), job_id)
        self._runner.submit(job._task)
        return job

    def wait(self, job_id: str, timeout: float | None = None) -> jobs.Result:
        return self.job(job_id).result(timeout)

    def forget(self, *job_ids: str) -> None:
        """Frees finished jobs without fetching them. Ids that the pool lacks are passed over."""
        for start in range(0, len(job_ids), NAMES_PER_CALL):
            names = v1.JobNames(ids=job_ids[start : start + NAMES_PER_CALL])
            self._runner.broker.call("Forget", names, v1.JobNames)

    def explain(self, job_id: str) -> Explanation:
        return jobs.explain(self._runner, job_id)

    def devices(self) -> list[Device]:
        return [
            Device(
                one.id,
                one.worker,
                enum_name(one, "kind"),
                enum_name(one, "state"),
                one.name,
                one.memory_bytes,
                tuple(enum_name(runtime, "api") for runtime in one.runtimes),
                dict(one.labels),
            )
            for one in self._runner.broker.call("ListDevices", b"", v1.DeviceList).devices
        ]

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def connect(
    broker: str | None = None,
    *,
    token: str | None = None,
    insecure: bool = False,
    tcp_only: bool = False,
    reconnect_timeout: float = 30,
) -> Pool:
    """Takes what the flags of the same names do. It defaults to ENCKE_BROKER and ENCKE_TOKEN, or to
    the pool of `encke up`. Jobs survive an outage of up to `reconnect_timeout` seconds."""
    destination = Destination.of(broker, token, insecure)
    return Pool(JobRunner(BrokerClient(destination, reconnect_timeout), tcp_only))
