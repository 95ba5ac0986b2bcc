"""Ends a transfer with a broker's store once another broker leads, as the first may have hung."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from encke import errors
from encke.wire import Message

_CHECK_SECONDS = 1.0


class StoreWatchdog:
    """`node` is the store in use, and `find_store` asks the pool for its present one."""

    def __init__(self, node: str, find_store: Callable[[], Message]) -> None:
        self._node = node
        self._find_store = find_store
        self._done = threading.Event()
        self._lock = threading.Lock()
        self._link: socket.socket | None = None

    def __enter__(self) -> "StoreWatchdog":
        threading.Thread(target=self._run, name="encke-store-watchdog", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._hold(None)

    def watch(self, link: socket.socket) -> None:
        # A descriptor of its own, since the number of the transfer's is reused once that closes.
        self._hold(socket.fromfd(link.fileno(), link.family, link.type))

    def _hold(self, link: socket.socket | None) -> None:
        with self._lock:
            if self._link is not None:
                self._link.close()
            self._link = link

    def _run(self) -> None:
        while not self._done.wait(_CHECK_SECONDS):
            with suppress(errors.EnckeError, OSError):
                if self._find_store().node != self._node:
                    with self._lock:
                        if self._link is not None:
                            self._link.shutdown(socket.SHUT_RDWR)
