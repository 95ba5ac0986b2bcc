"""Tells the broker, in batches and in the background, which buffers and results it may free."""

import atexit
import queue
import threading
from contextlib import suppress

from encke import errors
from encke.broker_client import BrokerClient
from encke.wire import NAMES_PER_CALL, Message, v1

_CLOSE_SECONDS = 5.0


class Releases:
    """Failures are ignored, since the broker then merely keeps things for longer."""

    def __init__(self, broker: BrokerClient) -> None:
        self._broker = broker
        # Buffers' ids and receipts, and None at the end. Safe to add to from a finalizer.
        self._queue: queue.SimpleQueue[str | Message | None] = queue.SimpleQueue()
        self._closed = False
        self._has_receipts = False
        self._thread = threading.Thread(target=self._run, name="encke-releases", daemon=True)
        self._thread.start()

    def drop(self, buffer_id: str) -> None:
        self._queue.put(buffer_id)

    def mark_fetched(self, job: Message, *outputs: str) -> None:
        receipt = v1.Receipt(id=job.id, finished_unix_us=job.finished_unix_us, outputs=outputs)
        if not self._has_receipts:
            self._has_receipts = True
            # A program may end without closing its pool.
            atexit.register(self.close)
        self._queue.put(receipt)

    def close(self) -> None:
        """Waits briefly for the receipts to be sent. Buffers end with their holder anyway."""
        self._closed = True
        self._queue.put(None)
        if self._has_receipts:
            atexit.unregister(self.close)
            self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        while True:
            batch = [self._queue.get()]
            while len(batch) < NAMES_PER_CALL and not self._queue.empty():
                batch.append(self._queue.get())
            ids = [one for one in batch if isinstance(one, str)]
            receipts = [one for one in batch if isinstance(one, v1.Receipt)]
            with suppress(errors.EnckeError):
                if receipts:
                    self._broker.call(
                        "MarkFetched", v1.Receipts(receipts=receipts), v1.MarkFetchedReply
                    )
                if ids and not self._closed:
                    self._broker.call("DropBuffers", v1.BufferNames(ids=ids), v1.BufferList)
            if any(one is None for one in batch):
                return
