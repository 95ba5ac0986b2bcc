"""A second stream, whose answers the waiting caller reads itself. That spares a small job a tenth
of its time, which the engine's thread would take to wake and hand the answer on."""

import logging
import queue
import threading
from contextlib import suppress
from typing import Any

import grpc

from encke import errors
from encke.broker_connection import Connection, Link
from encke.hints import in_python
from encke.wire import Message, printable, v1


def warn_blocked(job_id: str, reason: str) -> None:
    why = printable(in_python(reason))
    logging.getLogger("encke").warning("job %s waits for a device: %s", job_id, why)


class Line:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._taken = threading.Lock()
        self._connection: Connection | None = None
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._events: Any = None

    def run(self, request: Message) -> Message | None:
        """Gives the job once it has ended. Gives None if the line is busy or lost, or the job is
        refused: the engine then submits it under the same id, and knows what to do."""
        if not self._taken.acquire(blocking=False):
            return None
        try:
            return self._converse(request)
        except (grpc.RpcError, ValueError, StopIteration):
            self.hang_up()
            return None
        except errors.EnckeError:
            raise
        except BaseException:
            self.hang_up()
            with suppress(errors.EnckeError):
                self._link.ask("Cancel", v1.JobName(id=request.submit.id), v1.Job)
            raise
        finally:
            self._taken.release()

    def hang_up(self) -> None:
        self._connection = None
        self._outbox.put(b"")
        if self._events is not None:
            self._events.cancel()

    def _converse(self, request: Message) -> Message | None:
        if (connection := self._link.connection()) is not self._connection:
            self.hang_up()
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
