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
        self._socket: socket.socket | None = None

    def __enter__(self) -> "StoreWatchdog":
        threading.Thread(target=self._run, name="encke-store-watchdog", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._replace_socket(None)

    def watch(self, sock: socket.socket) -> None:
        # Duplicate the descriptor, since its number is reused once the transfer closes it.
        self._replace_socket(socket.fromfd(sock.fileno(), sock.family, sock.type))

    def _replace_socket(self, sock: socket.socket | None) -> None:
        with self._lock:
            if self._socket is not None:
                self._socket.close()
            self._socket = sock

    def _run(self) -> None:
        while not self._done.wait(_CHECK_SECONDS):
            with suppress(errors.EnckeError, OSError):
                if self._find_store().node != self._node:
                    with self._lock:
                        if self._socket is not None:
                            self._socket.shutdown(socket.SHUT_RDWR)
