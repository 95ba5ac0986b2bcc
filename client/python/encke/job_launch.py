"""Runs a call, or a sequence of calls, as a job that the broker places."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from encke import _core, errors
from encke import options as launch_options
from encke.arguments import Same, is_buffer
from encke.arrays import Array
from encke.calls import Call, add_argument
from encke.connection import Connection
from encke.errors import EnckeError, InputError, RequestError
from encke.jobs import Ended, Job, Result, Work
from encke.layouts import BYTES, MAX_INLINE_BYTES, Layout, NDArray, from_native
from encke.storage import Storage, Values


class BrokerWork:
    __slots__ = ("_builder", "_connection", "_native", "_stored", "kept")

    def __init__(
        self,
        connection: Connection,
        native: _core.Job,
        kept: dict[str, Array],
        builder: "JobBuilder | None" = None,
        stored: bool = False,
    ) -> None:
        self._connection = connection
        self._native = native
        self.kept = kept
        # Set if the job takes a pool buffer that the client could replace.
        self._builder = builder
        self._stored = stored

    @property
    def id(self) -> str:
        return self._native.id

    explained_as = id

    def watch(self, job: Job) -> None:
        # The core cancels a job whose handle is dropped, unless it keeps a buffer.
        if not self.kept and not self._stored:
            self._connection.retain(job)
        for array in self.kept.values():
            array._storage.values.producer = weakref.ref(job)
        self._connection.watch_job(job, self._native)

    def wait(self, timeout: float | None) -> bool:
        return self._native.done() if timeout == 0 else self._native.wait(timeout)

    def result(self, may_block: bool = False) -> Result:
        job, arrays, _ = self._native.outcome()
        if job.has("failure"):
            error = errors.from_job(job)
            builder = self._builder
            if (
                isinstance(error, InputError)
                and builder
                and builder.inline_inputs()
                and may_block
                and not self.kept
            ):
                return builder.run()
            raise error
        outputs = {name: from_native(array) for name, array in arrays.items()}
        return Result(self._connection, job, outputs, self.kept, self._stored)

    def cancel(self) -> None:
        self._native.cancel()


def follow(connection: Connection, job_id: str) -> BrokerWork:
    return BrokerWork(connection, connection.client.peek(job_id), {}, stored=True)


class JobBuilder:
    """With `borrow`, the job uses the memory of NumPy arguments, and so must be `run`."""

    def __init__(self, connection: Connection, request: _core.Request, borrow: bool) -> None:
        self._connection = connection
        self.request = request
        self._borrow = borrow
        # By argument: the buffers to keep, and the pool arrays that the job writes.
        self._kept: dict[str, Layout] = {}
        self._written: dict[str, Array] = {}
        self._arrays: dict[str, Array] = {}
        # The inputs that were put in the pool to save sending them again, with the client's copies.
        self._cached: list[tuple[str, Values, NDArray, Layout]] = []

    @staticmethod
    def of_call(connection: Connection, call: Call, keep: bool, borrow: bool) -> "JobBuilder":
        """With `keep`, all that the kernel writes stays in the pool."""
        builder = JobBuilder(connection, call.request(), borrow)
        request = builder.request
        launch_options.write_placement(call.options, request)
        for name, variant in (call.options.get("variants") or {}).items():
            request.variant(name, variant._as_variant())
        if not (keep or call.arrays):
            for name, value in call.values.items():
                add_argument(request, name, value, not borrow)
            return builder
        written = call.written()
        # An array that is given twice has the name under which it is written.
        for name, value in sorted(call.values.items(), key=lambda one: one[0] not in written):
            if type(value) is not Array:
                add_argument(request, name, value, not borrow)
            elif (first := builder._name_of(value)) is not None:
                request.same(name, first)
                if name in written:
                    written[first] = written.pop(name)
            else:
                builder._arrays[name] = value
        builder._add_arrays(written)
        for name in written:
            if name in builder._written:
                continue
            if keep:
                builder._keep(name, call.layout(name))
            if not keep or builder._kept[name].nbytes <= MAX_INLINE_BYTES:
                request.out(name)
        request.only_named_outputs()
        return builder

    @staticmethod
    def of_sequence(
        connection: Connection, calls: Sequence[Call], repeat: int, options: dict[str, Any]
    ) -> "JobBuilder":
        builder = JobBuilder(connection, _core.Request.sequence(), borrow=True)
        builder.request.repeat(repeat)
        launch_options.write_placement(options, builder.request)
        # The job's own name for each NumPy array and each bytes.
        names: dict[int, str] = {}
        written: dict[str, None] = {}
        for call in calls:
            step = call.request()
            for name, value in call.values.items():
                if not is_buffer(value, call.signature.parameters.get(name)):
                    add_argument(step, name, value)
                    continue
                own = builder._name_of(value) if type(value) is Array else names.get(id(value))
                if own is None:
                    own = f"{name}-{len(names) + len(builder._arrays)}"
                    if type(value) is Array:
                        builder._arrays[own] = value
                    else:
                        names[id(value)] = own
                        add_argument(builder.request, own, value, copy=False)
                add_argument(step, name, Same(own))
                if name in call.written():
                    written[own] = None
            builder.request.then(step)
        builder._add_arrays(written)
        builder.request.only_named_outputs()
        return builder

    @property
    def writes_pool_array(self) -> bool:
        return bool(self._written)

    def run(self) -> Result:
        """Waits for the job. If it fails, the pool arrays keep their values."""
        connection = self._connection
        job, arrays, buffers = connection.client.run(self.request, connection.notifier)
        if job.has("failure"):
            error = errors.from_job(job)
            if isinstance(error, InputError) and self.inline_inputs():
                return self.run()
            raise error
        outputs = {name: from_native(array) for name, array in arrays.items()}
        kept = self._take_buffers(buffers) if self._kept else {}
        for name, view in self._written.items():
            if name not in kept:
                view.set(outputs[name])
                kept[name] = view.copy()
        return Result(connection, job, outputs, kept)

    def submit(self, atomic: bool = False) -> Work:
        """With `atomic`, a job that writes a pool array is waited for, as by `run`."""
        connection = self._connection
        if atomic and self._written:
            return Ended(self.run(), {})
        if self._written.keys() - self._kept.keys():
            # Only the client can join a view's new values with the rest of its array.
            try:
                result = self.run()
            except errors.JobError as error:
                return failed(error, self._written, self._kept, connection)
            return Ended(result, result._kept)
        native = connection.client.submit(self.request, connection.notifier)
        kept = (
            self._take_buffers({name: native.kept(name) for name in self._kept})
            if self._kept
            else {}
        )
        return BrokerWork(connection, native, kept, self if self._cached else None)

    def inline_inputs(self) -> bool:
        """For when a cached input was lost: gives the request the client's copies instead."""
        cached, self._cached = self._cached, []
        for name, values, host, layout in cached:
            with self._connection.lock:
                values.buffer = None
            self.request.array(name, host, layout.text, layout.shape, True)
        return bool(cached)

    def _name_of(self, array: Array) -> str | None:
        """The argument that is this same memory, if there is one."""
        for name, other in self._arrays.items():
            if other._storage is array._storage and (other._offset, other.nbytes) == (
                array._offset,
                array.nbytes,
            ):
                return name
        return None

    def _add_arrays(self, written: dict[str, None]) -> None:
        for name, array in self._arrays.items():
            check_owner(self._connection, name, array)
            if name not in written:
                continue
            for other_name, other in self._arrays.items():
                if other_name != name and array._overlaps(other):
                    raise RequestError(
                        "the options or the kernel make this an ordinary job, in which a view that "
                        "is written cannot overlap another; use the same view for both, or leave "
                        "out priority, variants, rdma_only and a sequence's timeout"
                    )
            self._written[name] = array
            if array._is_whole():
                self._keep(name, array._layout)
            else:
                self.request.out(name)
        for name, array in self._arrays.items():
            try:
                self._add_array(name, array, name in written)
            except errors.JobError as error:
                raise errors.without_values(error) from None

    def _add_array(self, name: str, array: Array, written: bool) -> None:
        values, layout = array._storage.values, array._layout
        if not array._is_whole():
            data = np.empty(layout.nbytes, BYTES)
            values.read(self._connection, array._offset, data)
            return self.request.array(name, data, layout.text, layout.shape, True)
        if values.patches == [] and layout.nbytes and layout.text:
            return self.request.zeros(name, layout.text, layout.shape)
        values.job_uses += 1
        stored = values.buffer if values.buffer and values.buffer[1] == layout else None
        if stored is None or (written and values.on_client):
            # The broker keeps what a job is sent, so it can recompute the job's lost buffers.
            values.bring_to_client(self._connection)
            host = values.host
            if host is None:
                values.read(self._connection, 0, host := np.empty(layout.nbytes, BYTES))
            stored = None if written else self._cache(values, host, layout)
            if stored is None:
                return self.request.array(
                    name, host, layout.text, layout.shape if layout.text else (), True
                )
        if values.host is not None:
            self._cached.append((name, values, values.host, layout))
        return self.request.buffer(name, stored[0])

    def _cache(
        self, values: Values, host: NDArray, layout: Layout
    ) -> tuple[_core.Buffer, Layout] | None:
        """A large input that several jobs read is sent once."""
        if values.job_uses < 2 or layout.nbytes <= MAX_INLINE_BYTES or not values.on_client:
            return None
        try:
            values.buffer = self._connection.client.put(host, layout.text, layout.shape, ""), layout
        except EnckeError:
            # There may be no worker yet. The job itself reports any other trouble.
            return None
        values.host = host
        return values.buffer

    def _keep(self, name: str, layout: Layout) -> None:
        self.request.keep(name)
        self._kept[name] = layout

    def _take_buffers(self, buffers: dict[str, _core.Buffer]) -> dict[str, Array]:
        kept = {}
        with self._connection.lock:
            for name, layout in self._kept.items():
                values = Values.in_buffer(buffers[name], layout)
                kept[name] = Array(Storage(self._connection, values), layout)
                if name in self._written:
                    self._written[name]._storage.replace(values)
        return kept


def check_owner(connection: Connection, name: str, array: Array) -> None:
    if array._storage.connection is not connection:
        raise RequestError(f"argument `{name}` belongs to another connection to a pool")


def failed(
    error: EnckeError, written: dict[str, Array], outputs: dict[str, Layout], connection: Connection
) -> Ended:
    """For a submitted launch that has failed already, and so leaves its arrays without values."""
    with connection.lock:
        for array in written.values():
            array._storage.replace(Values.failed(array._storage.values.nbytes, error))
    layouts = outputs | {name: array._layout for name, array in written.items()}
    kept = {
        name: Array(Storage(connection, Values.failed(layout.nbytes, error)), layout)
        for name, layout in layouts.items()
    }
    return Ended(error, kept)
