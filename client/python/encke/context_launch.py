"""Runs a call, or a sequence of calls, in a context, where its pool arrays stay on a device."""

import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from encke import _core, errors
from encke import options as launch_options
from encke.arguments import Like, Zeros, is_buffer
from encke.arrays import Array
from encke.calls import Call, add_argument
from encke.connection import Connection
from encke.context_set import Group, Needs
from encke.device_queue import DeviceQueue, Operation, Replica
from encke.explanation import Times
from encke.job_launch import check_owner
from encke.jobs import Job, Record, Result
from encke.layouts import BYTES, MAX_INLINE_BYTES, Layout, NDArray, bytes_of
from encke.storage import Storage, Values

_ONLY_FOR_JOBS = ("priority", "rdma_only", "variants")
_UNFINISHED_STEPS = 2048

Placed = TypeVar("Placed")


def _own_buffers(call: Call, written: dict[str, None]) -> dict[str, Layout] | None:
    """The arguments, other than pool arrays, that need memory of the context's. None if one has a
    layout that only the broker can tell, or is wrong."""
    buffers = {}
    for name, value in call.values.items():
        if type(value) is str or type(value) is Array:
            continue
        parameter = call.signature.parameters[name]
        fresh = isinstance(value, Zeros | Like)
        if not fresh and not (
            isinstance(value, np.ndarray | bytes) and is_buffer(value, parameter)
        ):
            continue
        layout = call.layout(name)
        if not layout.nbytes or (fresh and not (layout.text and parameter.holds_array)):
            return None
        if fresh or name in written or layout.nbytes > MAX_INLINE_BYTES:
            buffers[name] = layout
    return buffers


def _group_for(connection: Connection, call: Call, options: dict[str, Any]) -> Group | None:
    """None if the call should run as a job."""
    signature = call.signature
    if not signature.fits_context or any(map(options.get, _ONLY_FOR_JOBS)):
        return None
    for name, array in call.arrays.items():
        check_owner(connection, name, array)
        if not array._layout.nbytes:
            return None
    get = options.get
    needs = Needs(
        signature.api,
        get("require"),
        get("prefer"),
        get("no_port"),
        get("timeout"),
        get("device_timeout"),
    )
    with connection.lock:
        group = connection.contexts.group(needs)
    if group.unreachable_until and time.monotonic() < group.unreachable_until:
        return None
    if signature.hash in group.kernels:
        return group
    as_job = call.request()
    launch_options.write_placement(options, as_job)
    for name, value in call.values.items():
        large = type(value) is Array or (
            isinstance(value, np.ndarray | bytes) and call.layout(name).nbytes > MAX_INLINE_BYTES
        )
        if not large:
            add_argument(as_job, name, value)
        elif (layout := call.layout(name)).text:
            as_job.zeros(name, layout.text, layout.shape)
        else:
            as_job.zeros(
                name, "", (layout.nbytes // max(signature.parameters[name].element_bytes, 1),)
            )
    admitted = connection.contexts.admit(group, signature.hash, as_job)
    connection.contexts.trim()
    return group if admitted else None


def _place(
    connection: Connection,
    group: Group,
    storages: dict[Storage, bool],
    more_bytes: int,
    issue: Callable[[DeviceQueue], Placed],
) -> Placed:
    """Chooses a context, brings the arrays within its reach, and calls `issue` under the lock."""
    contexts = connection.contexts
    made_room = False
    while True:
        with connection.lock:
            queue = contexts.choose(group, storages)
            absent = [one.values for one in storages if queue not in one.values.replicas]
            elsewhere = [values for values in absent if not values.on_client]
            nbytes = more_bytes + sum(values.nbytes for values in absent) if absent else more_bytes
            if not elsewhere and (
                not nbytes or made_room or contexts.has_room(group, queue, nbytes)
            ):
                return issue(queue)
        try:
            for values in elsewhere:
                values.bring_to_client(connection)
        except errors.JobError as error:
            raise errors.without_values(error) from None
        if not elsewhere:
            contexts.make_room(group, queue, nbytes, storages)
            made_room = True


def _request(
    call: Call, replicas: dict[Storage, Replica], own: dict[str, tuple[Replica, Layout]]
) -> _core.Request:
    request = call.request()
    for name, value in call.values.items():
        if type(value) is Array:
            _, shape, nbytes, text = value._layout
            request.device_array(
                name, replicas[value._storage].array, value._offset, nbytes, text, shape
            )
        elif name in own:
            replica, (_, shape, nbytes, text) = own[name]
            request.device_array(name, replica.array, 0, nbytes, text, shape)
        else:
            add_argument(request, name, value)
    return request


def _own_replica(queue: DeviceQueue, value: Any, layout: Layout) -> Replica:
    if isinstance(value, bytes):
        return queue.upload(np.frombuffer(value, BYTES))
    return (
        queue.upload(bytes_of(value))
        if isinstance(value, np.ndarray)
        else queue.zeros(layout.nbytes)
    )


class ContextWork:
    """One launch, with the commands that prepare its arrays and read its outputs."""

    __slots__ = (
        "_connection",
        "_launch",
        "_number",
        "_operations",
        "_outputs",
        "_unchanged",
        "_undo",
        "kept",
        "queue",
    )

    def __init__(
        self,
        connection: Connection,
        queue: DeviceQueue,
        call: Call,
        storages: dict[Storage, bool],
        written: dict[str, None],
        buffers: dict[str, Layout],
        keep: bool,
        atomic: bool,
    ) -> None:
        """With `keep`, what the kernel writes stays in the context. With `atomic`, a failure leaves
        the pool arrays as they were, and otherwise without values. The caller holds the lock."""
        self._connection = connection
        self.queue = queue
        self._operations: list[Operation] = []
        self._outputs: dict[str, NDArray] = {}
        self.kept: dict[str, Array] = {}
        # The replicas that a failure must leave as they were.
        self._unchanged: list[Replica] = []
        # For each array that the call has moved: its values before and after.
        self._undo: list[tuple[Storage, Values, Values, int]] = []
        self._number = queue.launches = queue.launches + 1
        operations = self._operations
        own = {
            name: (_own_replica(queue, call.values[name], layout), layout)
            for name, layout in buffers.items()
        }
        outputs = [replica for name, (replica, _) in own.items() if name in written]
        replicas = {}
        for storage, writes in storages.items():
            before = storage.values
            if not writes:
                replica = before.replica_in(queue, operations)
            else:
                replica = storage.writable_replica(queue, operations)
                if storage.values is not before:
                    self._undo.append((storage, before, storage.values, storage.values.writes))
                (self._unchanged if atomic else outputs).append(replica)
            replica.last_use = self._number
            replicas[storage] = replica
        inputs = (
            [*replicas.values(), *(replica for replica, _ in own.values())]
            if own
            else list(replicas.values())
        )
        held_bytes = sum(layout.nbytes for layout in buffers.values()) if own else 0
        launch = Operation(
            _core.Command.launch(_request(call, replicas, own)), inputs, outputs, None, held_bytes
        )
        self._launch = launch
        operations.append(launch)
        queue.add(launch)
        for name in written:
            if (array := call.arrays.get(name)) is not None:
                self.kept[name] = Array(array._storage.snapshot(), array._layout, array._offset)
            elif name in own:
                self._return(name, *own[name], keep)

    def _return(self, name: str, replica: Replica, layout: Layout, keep: bool) -> None:
        if keep:
            self.kept[name] = Array(Storage(self._connection, Values.in_context(replica)), layout)
        if replica.error is None and (not keep or layout.nbytes <= MAX_INLINE_BYTES):
            out = self._outputs[name] = np.empty(layout.shape, layout.dtype)
            read = _core.Command.read(replica.array, 0, bytes_of(out))
            self._operations.append(self.queue.add(Operation(read, [replica], [], out)))

    @property
    def id(self) -> str:
        return f"{self.queue.id}.{self._number}"

    @property
    def explained_as(self) -> str:
        return self.queue.id

    def watch(self, job: Job) -> None:
        self.queue.jobs.append(weakref.ref(job))
        self._connection.watch_contexts()

    def wait(self, timeout: float | None) -> bool:
        # The last may have failed for lack of an input, before the others have ended.
        return all(
            operation.done or self.queue.wait(operation, timeout)
            for operation in reversed(self._operations)
        )

    def result(self) -> Result:
        for operation in self._operations:
            if operation.error is not None:
                self._end_in_failure(operation.error)
                raise _of_launch(operation.error, self.id)
        self._undo = []
        device, attempts, printed, seconds = self._launch.command.report()
        record = Record(
            self.id, device, attempts, printed, Times(0, 0, 0, seconds), "", self.queue.id
        )
        return Result(self._connection, record, self._outputs, self.kept)

    def cancel(self) -> None:
        self.queue.cancel([self._launch])

    def abandon(self) -> None:
        """Keeps the launch from being issued again, without stopping the context for it."""
        self._launch.cancelled = True

    def confirm(self, group: Group) -> bool:
        """Returns False, with the arrays as they were, if the context can reach no worker."""
        if self._connection.contexts.confirm(group, self.queue, self._launch):
            if not self._unchanged:
                self._undo = []
            return True
        self._move_back()
        return False

    def _end_in_failure(self, error: BaseException) -> None:
        if self._launch.error is not None:
            self._move_back()
            return
        # Only a read has failed, so the old values are gone, and the caller could not know that.
        with self._connection.lock:
            for replica in self._unchanged:
                replica.spoil(error)

    def _move_back(self) -> None:
        """The context may be unable to take the arrays, so they return to where they were."""
        undo, self._undo = self._undo, []
        with self._connection.lock:
            for storage, before, after, writes in undo:
                untouched = storage.values is after and after.writes == writes
                if untouched and (before.on_client or before.replicas):
                    storage.replace(before)


def _of_launch(error: BaseException, launch_id: str) -> BaseException:
    return (
        type(error)(error.message, error.log, launch_id)
        if isinstance(error, errors.JobError)
        else error
    )


def start(
    connection: Connection, call: Call, keep: bool, atomic: bool, spread: bool = False
) -> ContextWork | None:
    """Returns None if the call should run as a job. With `spread`, so should any that only reads
    pool arrays, since the broker places each job by itself."""
    written = call.written()
    storages: dict[Storage, bool] = {}
    for name, array in call.arrays.items():
        storages[array._storage] = name in written or storages.get(array._storage, False)
    if not _belongs_in_context(storages, atomic, spread):
        return None
    buffers = _own_buffers(call, written)
    group = None if buffers is None else _group_for(connection, call, call.options)
    if buffers is None or group is None:
        return None
    own_bytes = sum(layout.nbytes for layout in buffers.values()) if buffers else 0
    if own_bytes + sum(storage.values.nbytes for storage in storages) > group.capacity_bytes:
        return None
    work = _place(
        connection,
        group,
        storages,
        own_bytes,
        lambda queue: ContextWork(
            connection, queue, call, storages, written, buffers, keep, atomic
        ),
    )
    try:
        if not work.confirm(group):
            return None
        if not atomic:
            work.queue.throttle()
    except BaseException:
        if atomic:
            work.cancel()
        raise
    return work


def _belongs_in_context(storages: dict[Storage, bool], waits: bool, spread: bool) -> bool:
    wanted = in_buffer = False
    for storage, written in storages.items():
        values = storage.values
        if values.only_in_context and (written or not spread):
            return True
        wanted |= (storage.declared or bool(values.replicas)) and (written or waits)
        in_buffer |= not values.on_client and not values.replicas
    # Taking another job's buffer into a context would wait for that job.
    return wanted and (waits or not in_buffer)


class _SequenceRun:
    """It writes copies of the arrays, which replace those only after the last step."""

    def __init__(
        self,
        connection: Connection,
        queue: DeviceQueue,
        calls: Sequence[Call],
        storages: dict[Storage, bool],
    ) -> None:
        self._connection = connection
        self._queue = queue
        self._unfinished: deque[Operation] = deque()
        self._printed: list[str] = []
        self._record = Record("", "", 0, "", Times(0, 0, 0, 0))
        self._seconds = 0.0
        self._setup: list[Operation] = []
        self._replicas = {
            storage: (storage.values.new_replica if written else storage.values.replica_in)(
                queue, self._setup
            )
            for storage, written in storages.items()
        }
        self._copies = {
            storage: self._replicas[storage] for storage, written in storages.items() if written
        }
        uploads: dict[int, Replica] = {}
        self._requests = []
        for call in calls:
            own = {}
            for name, layout in (_own_buffers(call, {}) or {}).items():
                value = call.values[name]
                if id(value) not in uploads:
                    uploads[id(value)] = _own_replica(queue, value, layout)
                own[name] = uploads[id(value)], layout
            self._requests.append(_request(call, self._replicas, own))
        self._inputs = [*self._replicas.values(), *uploads.values()]
        queue.users += 1

    def run(self, group: Group, repeat: int) -> Result | None:
        """Returns None, with nothing changed, if the context can reach no worker."""
        queue, lock = self._queue, self._connection.lock
        outputs = list(self._copies.values())
        try:
            for _ in range(repeat):
                for request in self._requests:
                    step = Operation(_core.Command.launch(request), self._inputs, outputs)
                    self._unfinished.append(step)
                    with lock:
                        queue.add(step)
                    if not self._connection.contexts.confirm(group, queue, step):
                        return None
                    if len(self._unfinished) > _UNFINISHED_STEPS:
                        self._await(_UNFINISHED_STEPS // 2)
            self._await(len(self._unfinished))
        except BaseException:
            queue.cancel([step for step in self._unfinished if step.command.issued])
            raise
        finally:
            queue.users -= 1
        with lock:
            queue.launches += 1
            for storage, replica in self._copies.items():
                storage.replace(Values.in_context(replica))
        record = self._record._replace(
            id=f"{queue.id}.{queue.launches}",
            printed="".join(self._printed),
            context=queue.id,
            times=Times(0, 0, 0, self._seconds),
        )
        return Result(self._connection, record, {}, {})

    def _await(self, count: int) -> None:
        self._queue.wait(self._unfinished[count - 1])
        for _ in range(count):
            step = self._unfinished[0]
            self._queue.wait(step)
            if step.error is not None:
                raise next((one.error for one in self._setup if one.error is not None), step.error)
            device, attempts, printed, seconds = step.command.report()
            if device != self._record.device or attempts > self._record.attempts:
                self._record = self._record._replace(
                    device=device, attempts=max(attempts, self._record.attempts)
                )
            self._printed += [printed] if printed else []
            self._seconds += seconds
            self._unfinished.popleft()


def run_sequence(
    connection: Connection, calls: Sequence[Call], repeat: int, options: dict[str, Any]
) -> Result | None:
    """Returns None if the sequence should run as a job."""
    storages: dict[Storage, bool] = {}
    for call in calls:
        written = call.written()
        for name, array in call.arrays.items():
            storages[array._storage] = name in written or storages.get(array._storage, False)
    # A context limits the time of each launch, and a job that of all its steps together.
    if options.get("timeout") or not _belongs_in_context(storages, waits=True, spread=False):
        return None
    group = None
    for call in calls:
        found = None if _own_buffers(call, {}) is None else _group_for(connection, call, options)
        if found is None or (group is not None and found is not group):
            return None
        group = found
    copied_bytes = sum(storage.values.nbytes for storage, written in storages.items() if written)
    if (
        group is None
        or copied_bytes + sum(one.values.nbytes for one in storages) > group.capacity_bytes
    ):
        return None
    return _place(
        connection,
        group,
        storages,
        copied_bytes,
        lambda queue: _SequenceRun(connection, queue, calls, storages),
    ).run(group, repeat)
