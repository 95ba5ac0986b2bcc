"""A launch in a context, from its issue to its result."""

import weakref
from typing import Any

import numpy as np

from encke import _core, errors
from encke.arrays import Array
from encke.calls import Call, add_argument
from encke.connection import Connection
from encke.context_set import Group
from encke.device_queue import DeviceQueue, Operation, Replica
from encke.jobs import Job, Record, Result
from encke.layouts import BYTES, MAX_INLINE_BYTES, Layout, NDArray, bytes_of
from encke.storage import Storage, Values


def request_for(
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


def own_replica(queue: DeviceQueue, value: Any, layout: Layout) -> Replica:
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

    def __init__(self, connection: Connection, queue: DeviceQueue) -> None:
        """The caller holds the lock until it has called `issue` or `issue_resident`."""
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

    def issue(
        self,
        call: Call,
        storages: dict[Storage, bool],
        written: dict[str, None],
        buffers: dict[str, Layout],
        keep: bool,
        atomic: bool,
    ) -> "ContextWork":
        """With `keep`, what the kernel writes stays in the context. With `atomic`, a failure leaves
        the pool arrays as they were, and otherwise without values."""
        queue, operations = self.queue, self._operations
        own = {
            name: (own_replica(queue, call.values[name], layout), layout)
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
            _core.Command.launch(request_for(call, replicas, own)),
            inputs,
            outputs,
            None,
            held_bytes,
        )
        self._launch = launch
        operations.append(launch)
        queue.add(launch)
        for name in written:
            if (array := call.arrays.get(name)) is not None:
                self.kept[name] = Array(array._storage.snapshot(), array._layout, array._offset)
            elif name in own:
                self._return(name, *own[name], keep)
        return self

    def issue_resident(
        self,
        request: _core.Request,
        replicas: list[Replica],
        written: dict[str, Array],
        atomic: bool,
    ) -> None:
        """For a launch whose arrays are all here already, and are the only copies if written."""
        outputs = self._unchanged if atomic else []
        for array in written.values():
            values = array._storage.values
            values.writes += 1
            outputs.append(values.replicas[self.queue])
        self._launch = Operation(_core.Command.launch(request), replicas, [] if atomic else outputs)
        self._operations.append(self._launch)
        self.queue.add(self._launch)
        for name, array in written.items():
            self.kept[name] = Array(array._storage.snapshot(), array._layout, array._offset)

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
        for operation in reversed(self._operations):  # noqa: SIM110 (this is quicker)
            if not (operation.done or self.queue.wait(operation, timeout)):
                return False
        return True

    def result(self) -> Result:
        for operation in self._operations:
            if operation.error is not None:
                self._end_in_failure(operation.error)
                raise _of_launch(operation.error, self.id)
        self._undo = []
        device, attempts, printed, seconds = self._launch.command.report()
        record = Record(self.id, device, attempts, printed, (0, 0, 0, seconds), "", self.queue.id)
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
