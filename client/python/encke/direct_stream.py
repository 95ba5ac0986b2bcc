"""A second Run stream, whose answers the waiting caller reads itself. That saves a small job a
tenth of its time, which JobRunner's thread would take to wake and pass the answer on."""

import logging
import queue
import threading
from contextlib import suppress
from typing import Any

import grpc

from encke import errors
from encke.broker_client import BrokerClient, Connection
from encke.hints import to_python_terms
from encke.wire import Message, printable, v1


def warn_blocked(job_id: str, reason: str) -> None:
    why = printable(to_python_terms(reason))
    logging.getLogger("encke").warning("job %s waits for a device: %s", job_id, why)


class DirectStream:
    def __init__(self, broker: BrokerClient) -> None:
        self._broker = broker
        self._in_use = threading.Lock()
        self._connection: Connection | None = None
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._events: Any = None

    def run(self, request: Message) -> Message | None:
        """Returns the job once it has ended, or None if the stream is busy or lost or the job is
        refused. JobRunner then submits the job under the same id, and handles those cases."""
        if not self._in_use.acquire(blocking=False):
            return None
        try:
            return self._exchange(request)
        except (grpc.RpcError, ValueError, StopIteration):
            self.close()
            return None
        except errors.EnckeError:
            raise
        except BaseException:
            self.close()
            with suppress(errors.EnckeError):
                self._broker.call("Cancel", v1.JobName(id=request.submit.id), v1.Job)
            raise
        finally:
            self._in_use.release()

    def close(self) -> None:
        self._connection = None
        self._outbox.put(b"")
        if self._events is not None:
            self._events.cancel()

    def _exchange(self, request: Message) -> Message | None:
        if (connection := self._broker.connection()) is not self._connection:
            self.close()
            self._outbox = queue.SimpleQueue()
            requests = iter(self._outbox.get, b"")
            self._events = connection.start("stream_stream", "Run", requests, v1.RunEvents)
            self._connection = connection
        self._outbox.put(v1.RunRequests(requests=[request]).SerializeToString())
        while True:
            for event in next(self._events).events:
                kind = event.WhichOneof("kind")
                if kind == "job":
                    return event.job
                if kind == "refusal":
                    return None
                if kind == "blocked":
                    warn_blocked(request.submit.id, event.blocked)
