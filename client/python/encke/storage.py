"""Where a pool array's values are: on the client, in contexts, or in a pool buffer.

All the copies that a Values has are equal. A write keeps one of them, and drops the others.
"""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from encke import _core
from encke.device_queue import DeviceQueue, Operation, Replica
from encke.errors import InputError, RequestError, TransferError
from encke.layouts import BYTES, Layout, NDArray

if TYPE_CHECKING:
    import weakref

    from encke.connection import Connection

# Zeros with more writes than this become an ordinary array on the client.
_MAX_PATCHES = 256

# Within a sequence's block: each storage that its launches take, and whether they write it.
used_by_sequence: "ContextVar[dict[Storage, bool] | None]" = ContextVar("encke_used", default=None)


class Values:
    """The connection's lock guards it."""

    def __init__(self, nbytes: int, host: NDArray | None = None) -> None:
        self.nbytes = nbytes
        self.host = host
        # If set, the values are zeros, but for these bytes at these offsets.
        self.patches: list[tuple[int, NDArray]] | None = None
        self.replicas: dict[DeviceQueue, Replica] = {}
        # A pool buffer, with the layout under which the broker knows it, and the job that makes it.
        self.buffer: tuple[_core.Buffer, Layout] | None = None
        self.producer: weakref.ref[Any] | None = None
        # Set if there are no values, since whatever should have made them has failed.
        self.error: BaseException | None = None
        # The ids of the storages that have these values. Only a sole owner may change them.
        self.owners: set[int] = set()
        self.writes = 0
        self.job_uses = 0

    @staticmethod
    def zeros(nbytes: int) -> "Values":
        values = Values(nbytes)
        values.patches = []
        return values

    @staticmethod
    def in_context(replica: Replica) -> "Values":
        values = Values(replica.nbytes)
        values.add_replica(replica)
        return values

    @staticmethod
    def in_buffer(buffer: _core.Buffer, layout: Layout) -> "Values":
        values = Values(layout.nbytes)
        values.buffer = buffer, layout
        return values

    @staticmethod
    def failed(nbytes: int, error: BaseException) -> "Values":
        values = Values(nbytes)
        values.error = error
        return values

    @property
    def on_client(self) -> bool:
        return self.host is not None or self.patches is not None

    @property
    def only_in_context(self) -> bool:
        return bool(self.replicas) and self.host is None and self.patches is None

    def add_replica(self, replica: Replica) -> None:
        self.replicas[replica.queue] = replica
        replica.queue.residents.add(self)

    def drop_spare_replica(self, queue: DeviceQueue) -> None:
        if self.on_client:
            self.replicas.pop(queue, None)
            queue.residents.discard(self)

    def lose_replica(self, queue: DeviceQueue, error: BaseException) -> None:
        self.drop_spare_replica(queue)
        if queue in self.replicas:
            self.replicas[queue].spoil(error)

    def replica_in(self, queue: DeviceQueue, issued: list[Operation]) -> Replica:
        """The values must be there, or on the client. New commands are added to `issued`."""
        replica = self.replicas.get(queue)
        if replica is None:
            replica = self.new_replica(queue, issued)
            self.add_replica(replica)
        return replica

    def new_replica(self, queue: DeviceQueue, issued: list[Operation]) -> Replica:
        """Like `replica_in`, but the result is the caller's to change."""
        source = self.replicas.get(queue)
        if source is None and self.host is not None:
            return queue.upload(self.host)
        replica = queue.zeros(self.nbytes)
        if self.patches is not None:
            for offset, data in self.patches:
                write = _core.Command.write(replica.array, offset, data)
                issued.append(queue.add(Operation(write, [replica], [replica])))
        elif source is not None:
            copy = _core.Command.copy(source.array, 0, replica.array, 0, self.nbytes)
            issued.append(queue.add(Operation(copy, [source, replica], [replica])))
        return replica

    def read(self, connection: "Connection", offset: int, out: NDArray) -> None:
        """Fills the bytes `out`, once the launches that write them have ended. Takes the lock."""
        with connection.lock:
            operation = self._start_read(offset, out)
            queue = next(iter(self.replicas), None)
            buffer, was_on_client = self.buffer, self.on_client
        if operation is not None and queue is not None:
            queue.wait(operation)
            if operation.error is not None:
                with connection.lock:
                    self._check()
                raise operation.error
        elif out.size and not was_on_client:
            if buffer is None:
                raise InputError("the array's values are gone")
            out[:] = self._fetch(connection, buffer[0], offset, out.size)

    def bring_to_client(self, connection: "Connection") -> None:
        """Takes the lock. It has no effect if another thread writes the values meanwhile."""
        writes = self.writes
        if self.on_client:
            return
        host = np.empty(self.nbytes, BYTES)
        self.read(connection, 0, host)
        with connection.lock:
            if self.writes == writes:
                self.host = host

    def _check(self) -> None:
        error = self.error
        if error is None and self.only_in_context:
            error = next(iter(self.replicas.values())).error
        if error is not None:
            raise error

    def _start_read(self, offset: int, out: NDArray) -> Operation | None:
        self._check()
        end = offset + out.size
        if self.host is not None:
            out[:] = self.host[offset:end]
        elif self.patches is not None:
            out[:] = 0
            for start, data in self.patches:
                first, last = max(start, offset), min(start + data.size, end)
                if first < last:
                    out[first - offset : last - offset] = data[first - start : last - start]
        elif self.replicas and out.size:
            replica = next(iter(self.replicas.values()))
            read = _core.Command.read(replica.array, offset, out)
            return replica.queue.add(Operation(read, [replica], [], held=out))
        return None

    def _fetch(
        self, connection: "Connection", buffer: _core.Buffer, offset: int, nbytes: int
    ) -> NDArray:
        if self.producer is not None and (job := self.producer()) is not None:
            job.result()
        try:
            return connection.client.get(buffer, None if nbytes == self.nbytes else offset, nbytes)[
                0
            ]
        except TransferError as error:
            raise InputError(error.message, error.log) from None


class Storage:
    """What a pool array and its views share. A write needs its write lock, and the
    connection's lock."""

    __slots__ = ("connection", "declared", "values", "writer")

    def __init__(self, connection: "Connection", values: Values, declared: bool = False) -> None:
        self.connection = connection
        self.values = values
        # The program made it to be a pool array, as opposed to taking it from a job.
        self.declared = declared
        # The thread that has its write lock, or 0.
        self.writer = 0
        values.owners.add(id(self))

    def __del__(self) -> None:
        self.values.owners.discard(id(self))

    def snapshot(self) -> "Storage":
        """Shares the values until either storage is written."""
        return Storage(self.connection, self.values, self.declared)

    def check_usable(self, writing: bool = False) -> None:
        self.connection.client.check()
        used = used_by_sequence.get()
        if used and self in used and (writing or used[self]):
            raise RequestError("the sequence that uses this array runs only when its block ends")

    def replace(self, values: Values) -> None:
        values.owners.add(id(self))
        earlier, self.values = self.values, values
        if earlier is not values:
            earlier.owners.discard(id(self))

    def may_write_in_place(self) -> bool:
        """Whether the values are one replica, and this storage's alone."""
        values = self.values
        alone = len(values.owners) == 1 == len(values.replicas)
        return alone and values.host is None and values.patches is None and values.buffer is None

    def writable_replica(self, queue: DeviceQueue, issued: list[Operation]) -> Replica:
        """Returns what is from now on the only copy. The values must be there, or on the client."""
        values = self.values
        replica = values.replicas.get(queue)
        if replica is None or len(values.owners) > 1:
            replica = values.new_replica(queue, issued)
        elif self.may_write_in_place():
            values.writes += 1
            return replica
        else:
            del values.replicas[queue]
        self.replace(Values.in_context(replica))
        return replica

    def write(self, offset: int, nbytes: int, pattern: NDArray) -> None:
        """Repeats the bytes `pattern` over the range, or copies them if they are as long. Takes the
        lock."""
        whole = nbytes == self.values.nbytes
        while nbytes:
            with self.connection.lock:
                values = self.values
                queue = next((at for at, one in values.replicas.items() if one.error is None), None)
                if queue is not None:
                    queue.revive()
                if whole and (
                    queue is None or len(values.owners) > 1 or queue.unfinished or queue.error
                ):
                    # An unfinished launch could yet fail, and spoil the new values with the old.
                    return self.replace(_values_of(nbytes, pattern))
                if queue is not None and queue in values.replicas:
                    self._write_in_context(queue, offset, nbytes, pattern)
                    break
                if values.on_client:
                    return self._write_on_client(offset, _repeated(pattern, nbytes))
            values.bring_to_client(self.connection)
        else:
            return None
        self.connection.watch_contexts()
        return queue.throttle()

    def copy_from(self, offset: int, source: "Storage", source_offset: int, nbytes: int) -> bool:
        """Copies on the device. Returns False if that is not possible. Takes the lock."""
        with self.connection.lock:
            queue = next((at for at in source.values.replicas if at in self.values.replicas), None)
            overlap = source is self and abs(offset - source_offset) < nbytes
            if queue is None or overlap or self.values.replicas[queue].error is not None:
                return False
            origin = source.values.replicas[queue]
            target = self.writable_replica(queue, [])
            copy = _core.Command.copy(origin.array, source_offset, target.array, offset, nbytes)
            queue.add(Operation(copy, [origin, target], [target]))
        self.connection.watch_contexts()
        queue.throttle()
        return True

    def _write_in_context(
        self, queue: DeviceQueue, offset: int, nbytes: int, pattern: NDArray
    ) -> None:
        replica = self.writable_replica(queue, [])
        size = pattern.size
        if size < nbytes and size <= 128 and size & (size - 1) == 0 and offset % size == 0:
            command = _core.Command.fill(replica.array, offset, nbytes, pattern.tobytes())
        else:
            command, size = (
                _core.Command.write(replica.array, offset, _repeated(pattern, nbytes)),
                nbytes,
            )
        queue.add(Operation(command, [replica], [replica], held_bytes=size))

    def _write_on_client(self, offset: int, data: NDArray) -> None:
        values = self.values
        if values.host is None and len(values.patches or ()) < _MAX_PATCHES:
            changed = Values.zeros(values.nbytes)
            changed.patches = [*(values.patches or ()), (offset, data.copy())]
            return self.replace(changed)
        host = values.host
        if host is None or len(values.owners) > 1 or values.job_uses:
            host = np.empty(values.nbytes, BYTES)
            values.read(self.connection, 0, host)
        self.replace(Values(values.nbytes, host))
        host[offset : offset + data.size] = data
        return None


def _repeated(pattern: NDArray, nbytes: int) -> NDArray:
    return pattern if pattern.size == nbytes else np.tile(pattern, nbytes // pattern.size)


def _values_of(nbytes: int, pattern: NDArray) -> Values:
    if pattern.size < nbytes and not pattern.any():
        return Values.zeros(nbytes)
    return Values(nbytes, np.tile(pattern, nbytes // pattern.size))
