"""Moves large arrays to and from the workers, and through the broker's store if they are out of
reach."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from grpc import StatusCode

from encke import datapath, errors
from encke.broker_client import BrokerClient, Connection
from encke.store_watchdog import StoreWatchdog
from encke.wire import Message, NDArray, bytes_of, describe, random_id, v1

T = TypeVar("T")

# If a node dies, a try fails only once the broker knows, so the next try avoids that node.
_MAX_TRIES = 3
_STORE_PAUSE_SECONDS = 0.5


class Transfers:
    def __init__(self, broker: BrokerClient, tcp_only: bool) -> None:
        self._broker = broker
        self._tcp_only = tcp_only

    def open_peer(self, endpoint: Message) -> AbstractContextManager[datapath.Peer]:
        return datapath.open_peer(endpoint, self._broker.connection().host, self._tcp_only)

    def new_name(self) -> str:
        return self._broker.buffer_prefix + random_id()

    def with_store(self, action: Callable[[datapath.Peer], T], tries: int = _MAX_TRIES) -> T:
        """Looks the store up for each try, since a restarted broker has another endpoint."""
        try:
            endpoint = self._find_store()
            host = self._broker.connection().host
            with (
                StoreWatchdog(endpoint.node, self._find_store) as watchdog,
                datapath.open_peer(endpoint, host, self._tcp_only, watchdog.watch) as store,
            ):
                return action(store)
        except errors.TransferError as error:
            if tries > 1:
                time.sleep(_STORE_PAUSE_SECONDS)
                return self.with_store(action, tries - 1)
            if isinstance(error, datapath.Refused) and error.code == StatusCode.RESOURCE_EXHAUSTED:
                raise errors.LimitExceeded(error.message) from None
            raise errors.TransferError(f"cannot use the broker's store: {error}") from None

    def _find_store(self) -> Message:
        return self._broker.call("Describe", b"", v1.BrokerDescription).store

    def stage(self, layout: Message, array: NDArray) -> None:
        """Puts the array in the store, and writes its name and checksum to `layout`."""

        def put(store: datapath.Peer) -> None:
            layout.buffer = self.new_name()
            layout.checksum = store.put(layout.buffer, bytes_of(array))

        self.with_store(put)

    def send_to_worker(self, worker: Message, arrays: dict[str, NDArray]) -> None:
        with self.open_peer(worker) as peer:
            for name, array in arrays.items():
                try:
                    peer.put(name, bytes_of(array))
                except datapath.Refused as refusal:
                    if not refusal.is_harmless:
                        raise

    def put(self, array: NDArray, holder: str, worker: str) -> str:
        """Makes a new buffer in the pool, and returns its id."""
        move = v1.Move(kind=v1.Move.PUT, buffer=random_id(), worker=worker, holder=holder)
        describe(move.array, array.dtype, array.shape)
        move.array.size_bytes = array.nbytes
        move.array.buffer = self.new_name()
        try:
            self._move_buffer(move, array)
        except errors.TransferError:
            move.buffer = random_id()
            self.stage(move.array, array)
            self._move_buffer(move)
        return str(move.buffer)

    def locate(self, buffer_id: str) -> Message:
        """Waits until the buffer exists, and has it recomputed if it was lost."""
        move = v1.Move(kind=v1.Move.LOCATE, buffer=buffer_id)
        return self._move_buffer(move, if_aborted=errors.InputError)

    def fetch(self, found: Message, into: NDArray, offset: int | None = None) -> None:
        """`found` is from `locate`. With an `offset` in bytes, fetches only a part."""

        def get(peer: datapath.Peer) -> None:
            whole = found.whereabouts.array
            peer.get(whole.buffer, bytes_of(into), whole.checksum, offset)

        for tries_left in reversed(range(_MAX_TRIES)):
            for source in found.whereabouts.sources:
                with suppress(errors.TransferError), self.open_peer(source.endpoint) as worker:
                    return get(worker)
            try:
                found = self._move_buffer(v1.Move(kind=v1.Move.EXPORT, buffer=found.buffer.id))
                return self.with_store(get)
            except errors.TransferError:
                if not tries_left:
                    raise
            found = self.locate(found.buffer.id)
        return None

    def _move_buffer(
        self,
        move: Message,
        array: NDArray | None = None,
        if_aborted: type[errors.JobError] = errors.TransferError,
    ) -> Message:
        def follow(connection: Connection) -> Message:
            events = connection.start("unary_stream", "MoveBuffer", move, v1.MoveEvent)
            try:
                for event in events:
                    if event.HasField("outcome"):
                        return event.outcome
                    if array is not None and event.transfer.HasField("to"):
                        self.send_to_worker(event.transfer.to, {move.array.buffer: array})
            finally:
                events.cancel()
            raise errors.TransferError("the broker ended the move without an outcome")

        return self._broker.with_retry(follow, if_aborted)
