"""Runs a sequence of calls in a context."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from encke import _core
from encke.calls import Call
from encke.connection import Connection
from encke.context_launch import belongs_in_context, group_for, own_buffers, place
from encke.context_set import Group
from encke.context_work import own_replica, request_for
from encke.device_queue import DeviceQueue, Operation, Replica
from encke.jobs import Record, Result
from encke.storage import Storage, Values

_UNFINISHED_STEPS = 2048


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
        self._record = Record("", "", 0, "", (0, 0, 0, 0))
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
            for name, layout in (own_buffers(call, {}) or {}).items():
                value = call.values[name]
                if id(value) not in uploads:
                    uploads[id(value)] = own_replica(queue, value, layout)
                own[name] = uploads[id(value)], layout
            self._requests.append(request_for(call, self._replicas, own))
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
            times=(0, 0, 0, self._seconds),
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
    connection: Connection,
    calls: Sequence[Call],
    storages: dict[Storage, bool],
    repeat: int,
    options: dict[str, Any],
) -> Result | None:
    """Returns None if the sequence should run as a job. `storages` tells which it writes."""
    # A context limits the time of each launch, and a job that of all its steps together.
    if options.get("timeout") or not belongs_in_context(storages, waits=True, spread=False):
        return None
    group = None
    for call in calls:
        if own_buffers(call, {}) is None:
            return None
        found = group_for(connection, call, options, calls)
        if found is None or (group is not None and found is not group):
            return None
        group = found
    copied_bytes = sum(storage.values.nbytes for storage, written in storages.items() if written)
    if (
        group is None
        or copied_bytes + sum(one.values.nbytes for one in storages) > group.capacity_bytes
    ):
        return None
    return place(
        connection,
        group,
        storages,
        copied_bytes,
        lambda queue: _SequenceRun(connection, queue, calls, storages),
    ).run(group, repeat)
