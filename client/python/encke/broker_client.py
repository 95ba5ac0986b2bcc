"""Calls one of the pool's brokers, and reconnects when that broker is lost."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc

from encke import errors
from encke.destination import Destination
from encke.wire import Message, v1

T = TypeVar("T")

_HANDSHAKE_SECONDS = 5.0
_PAUSE_SECONDS = 0.2
# Longer than a change of leader takes.
_LEADER_SECONDS = 8.0
# Longer than a broker may spend reading a source.
_CALL_SECONDS = 150.0


def means_lost(error: grpc.RpcError) -> bool:
    """CANCELLED counts too, since a broker that shuts down cancels its calls."""
    return error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


@dataclass
class Connection:
    channel: grpc.Channel
    metadata: tuple[tuple[str, str], ...]
    # The default host for data path addresses that have none.
    host: str

    def start(self, shape: str, method: str, request: Any, reply: Any, **settings: Any) -> Any:
        """`shape` is gRPC's name for the kind of call, such as unary_stream."""
        call = getattr(self.channel, shape)(
            f"/encke.v1.Broker/{method}",
            request_serializer=lambda sent: (
                sent if isinstance(sent, bytes) else sent.SerializeToString()
            ),
            response_deserializer=reply.FromString,
        )
        return call(request, metadata=self.metadata, **settings)


class BrokerClient:
    def __init__(self, destination: Destination, reconnect_seconds: float) -> None:
        self._destination = destination
        self._reconnect_seconds = reconnect_seconds
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._next_address = 0
        self.buffer_prefix = ""
        self._connection: Connection | None = self._connect(0)

    def connection(self) -> Connection:
        with self._lock:
            if self._connection is None:
                self._connection = self._connect(self._reconnect_seconds)
            return self._connection

    def mark_lost(self, connection: Connection) -> None:
        with self._lock:
            if self._connection is connection:
                self._connection = None
                self._next_address += 1
                connection.channel.close()

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._connection is not None:
                self._connection.channel.close()
            self._connection = None

    def with_retry(
        self, action: Callable[[Connection], T], if_aborted: type[errors.JobError] = errors.JobError
    ) -> T:
        """Calls `action`, and calls it again with the next broker if this one is lost."""
        deadline = None
        while True:
            connection = self.connection()
            try:
                return action(connection)
            except grpc.RpcError as error:
                if not means_lost(error):
                    raise errors.from_status(error.code(), error.details(), if_aborted) from None
                deadline = deadline or time.monotonic() + self._reconnect_seconds
                if time.monotonic() > deadline:
                    raise errors.NoBroker(f"lost the broker: {error.details()}") from None
                # The error may concern only this call, so check the broker before leaving it.
                self._closed.wait(_PAUSE_SECONDS)
                if not self._is_alive(connection):
                    self.mark_lost(connection)
            except ValueError:
                # gRPC raises this for a channel that another thread has closed.
                if connection is self._connection:
                    raise

    def call(self, method: str, request: Message, reply: Any) -> Message:
        return self.with_retry(
            lambda on: on.start("unary_unary", method, request, reply, timeout=_CALL_SECONDS),
            errors.BuildError,
        )

    def _is_alive(self, connection: Connection) -> bool:
        try:
            self._handshake(connection)
        except (grpc.RpcError, ValueError):
            return False
        return True

    def _handshake(self, connection: Connection) -> None:
        self.buffer_prefix = connection.start(
            "unary_unary", "Describe", b"", v1.BrokerDescription, timeout=_HANDSHAKE_SECONDS
        ).buffer_prefix

    def _connect(self, timeout_seconds: float) -> Connection:
        addresses = self._destination.addresses
        began = time.monotonic()
        while not self._closed.is_set():
            failures = []
            for _ in addresses:
                address = addresses[self._next_address % len(addresses)]
                host = "localhost" if address.startswith("unix:") else address.rpartition(":")[0]
                channel = self._destination.open(address)
                connection = Connection(channel, self._destination.metadata, host)
                try:
                    self._handshake(connection)
                    return connection
                except grpc.RpcError as error:
                    channel.close()
                    refusal = errors.from_status(error.code(), error.details())
                    if isinstance(refusal, errors.AccessDenied | errors.LimitExceeded):
                        raise refusal from None
                    if "leader" in error.details():
                        timeout_seconds = max(timeout_seconds, _LEADER_SECONDS)
                    failures.append(f"{address} ({error.details().rpartition(': ')[2]})")
                    self._next_address += 1
            if time.monotonic() >= began + timeout_seconds:
                raise errors.NoBroker(
                    f"no broker answered at {' or '.join(failures)}; start one with `encke up`, "
                    "or name one with connect(ADDRESS) or ENCKE_BROKER"
                )
            self._closed.wait(_PAUSE_SECONDS)
        raise errors.closed()
