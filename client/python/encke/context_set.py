"""A connection's contexts, and the choice of one for each launch that takes pool arrays."""

import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from encke import _core
from encke.device_queue import DeviceQueue, Operation
from encke.errors import EnckeError, RequestError
from encke.storage import Storage, Values

if TYPE_CHECKING:
    from encke.connection import Connection

_MAX_CONTEXTS = 8
# A context takes 16,384 arrays and 1,024 kernels.
_MAX_ARRAYS = 16_000
_MAX_KERNELS = 500
# The share of a device's memory that a context's arrays may take before the idlest return.
_MEMORY_SHARE = 0.75
# A context that waits less would give up on a device that is only starting its executor.
_LEAST_DEVICE_TIMEOUT = 5.0
_UNREACHABLE_SECONDS = 600


class Needs(NamedTuple):
    """Launches share a context only if these are equal."""

    api: str
    require: tuple[str, ...] | None
    prefer: tuple[str, ...] | None
    no_port: bool | None
    timeout: float | None
    device_timeout: float | None

    @staticmethod
    def of(api: str, options: Mapping[str, Any]) -> "Needs":
        return Needs(api, *map(options.get, Needs._fields[1:]))


@dataclass
class Group:
    """The contexts for one set of needs, oldest first."""

    needs: Needs
    queues: list[DeviceQueue] = field(default_factory=list)
    # The hashes of the kernels that some device has been found to run in a context.
    kernels: set[str] = field(default_factory=set)
    devices: int = 0
    capacity_bytes: int = 0
    # Until then its launches run as jobs, whose buffers can pass through the broker.
    unreachable_until: float = 0


class ContextSet:
    """The caller holds the connection's lock, unless a method says that it takes it."""

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        # The least recently used comes first.
        self._groups: dict[Needs, Group] = {}
        self._ended: list[DeviceQueue] = []

    def __iter__(self) -> Iterator[DeviceQueue]:
        """Takes the lock."""
        with self._connection.lock:
            return iter([queue for group in self._groups.values() for queue in group.queues])

    def with_futures(self) -> list[DeviceQueue]:
        """Like iterating, but includes the contexts that have ended and still have futures."""
        with self._connection.lock:
            self._ended = [queue for queue in self._ended if queue.jobs]
            return [*self, *self._ended]

    def group(self, needs: Needs) -> Group:
        group = self._groups.pop(needs) if needs in self._groups else Group(needs)
        self._groups[needs] = group
        return group

    def admit(self, group: Group, kernel: str, as_job: _core.Request) -> str:
        """Adds a kernel to the group if the broker has a device for it, other than an FPGA. Returns
        the reason if it has none at all. Takes the lock."""
        client = self._connection.client
        decision = client.dry_run(as_job).decisions[0]
        eligible = [one.device for one in decision.candidates if not one.rejected]
        usable = {device for device in eligible if not re.search(r"/fpga\d+$", device)}
        if not eligible:
            rejections = (f"{one.device}: {one.rejected}" for one in decision.candidates)
            return "; ".join(rejections) or "the pool has no devices"
        if not usable or (group.needs.prefer and eligible[0] not in usable):
            return ""
        memory = max(
            (one.memory_bytes for one in client.list_devices() if one.id in usable), default=0
        )
        if len(group.kernels) >= _MAX_KERNELS:
            for queue in list(group.queues):
                self._close(group, queue)
            group.kernels.clear()
        with self._connection.lock:
            group.kernels.add(kernel)
            group.devices = len(usable)
            group.capacity_bytes = int(memory * _MEMORY_SHARE)
        return ""

    def choose(self, group: Group, storages: Collection[Storage]) -> DeviceQueue:
        """Arrays that are used together gather in the oldest of their contexts. Those that are not
        spread over the devices, once the contexts so far are busy."""
        queues = group.queues
        for queue in list(queues):
            queue.revive()
            if queue.error is not None:
                self._ended.append(queue)
                queues.remove(queue)
        if len(queues) == 1 == group.devices:
            return queues[0]
        for queue in queues:
            if any(queue in one.values.replicas and one.values.only_in_context for one in storages):
                return queue
        for queue in queues:
            queue.settle()
        cached = {
            queue: sum(one.values.nbytes for one in storages if queue in one.values.replicas)
            for queue in queues
        }
        best = min(queues, key=lambda queue: (len(queue.unfinished), -cached[queue]), default=None)
        if best is None or (
            best.unfinished and len(queues) < min(group.devices, _MAX_CONTEXTS // 2)
        ):
            best = self._open(group.needs)
            queues.append(best)
        return best

    def confirm(self, group: Group, queue: DeviceQueue, first: Operation) -> bool:
        """Returns False, with the launch cancelled, if no worker can be reached. Takes the lock."""
        if queue.reaches_worker(first, group.devices):
            return True
        group.unreachable_until = time.monotonic() + _UNREACHABLE_SECONDS
        return False

    def has_room(self, group: Group, queue: DeviceQueue, nbytes: int) -> bool:
        return (
            queue.array_bytes + nbytes <= group.capacity_bytes and queue.array_count < _MAX_ARRAYS
        )

    def make_room(
        self, group: Group, queue: DeviceQueue, nbytes: int, wanted: Collection[Storage]
    ) -> None:
        """Brings the arrays that have been idle for longest back to the client. Takes the lock."""
        with self._connection.lock:
            last = queue.unfinished[-1] if queue.unfinished else None
            idle = set(queue.residents) - {storage.values for storage in wanted}
            by_age = sorted(
                (one for one in idle if queue in one.replicas),
                key=lambda one: one.replicas[queue].last_use,
            )
        if last is not None:
            queue.wait(last)
        for values in by_age:
            # A tenth more is freed, so that this is seldom needed.
            if (
                self.has_room(group, queue, nbytes + group.capacity_bytes // 10)
                and queue.array_count < 0.9 * _MAX_ARRAYS
            ):
                return
            self._evict(values, queue)

    def trim(self) -> None:
        """Closes the least recently used contexts, if there are too many. Takes the lock."""
        with self._connection.lock:
            open_ones = [
                (group, queue) for group in self._groups.values() for queue in group.queues
            ]
        for group, queue in open_ones[:-_MAX_CONTEXTS]:
            if not queue.unfinished:
                self._close(group, queue)

    def _open(self, needs: Needs) -> DeviceQueue:
        wait = (
            None
            if needs.device_timeout is None
            else max(needs.device_timeout, _LEAST_DEVICE_TIMEOUT)
        )
        context = self._connection.client.open_context(
            needs.require or (),
            needs.prefer or (),
            bool(needs.no_port),
            needs.timeout or None,
            wait,
        )
        return DeviceQueue(context, self._connection.lock)

    def _evict(self, values: Values, queue: DeviceQueue) -> None:
        try:
            values.bring_to_client(self._connection)
        except EnckeError:
            # An array that has no values takes no room. Any other failure is not this caller's.
            return
        with self._connection.lock:
            values.drop_spare_replica(queue)

    def _close(self, group: Group, queue: DeviceQueue) -> None:
        with self._connection.lock:
            residents = list(queue.residents)
        for values in residents:
            self._evict(values, queue)
        with self._connection.lock:
            queue.settle()
            left = [one.replicas[queue] for one in queue.residents if queue in one.replicas]
            if (
                queue.unfinished
                or queue.users
                or any(one.error is None for one in left)
                or queue not in group.queues
            ):
                return
            self._ended.append(queue)
            group.queues.remove(queue)
            queue.lose(RequestError("the context was closed to make room for another"))
        queue.context.close()
