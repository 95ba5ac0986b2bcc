"""Forwards connections to a server on loopback, and can hold back what the server sends."""

import math
import queue
import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """Listens on a free port of loopback, or on the Unix socket `path`."""

    def __init__(self, target, path=None):
        host, _, port = target.rpartition(":")
        self.delay_seconds = 0
        self.delayed_replies = math.inf
        self._target = (host, int(port))
        if path:
            self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
            self.address = f"unix:{path}"
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _next_delay(self):
        self.delayed_replies -= 1
        return self.delay_seconds if self.delayed_replies >= 0 else 0

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            for end in (client, server):
                if end.family == socket.AF_INET:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests, replies = queue.SimpleQueue(), queue.SimpleQueue()
            threads = [
                threading.Thread(target=target, args=arguments, daemon=True)
                for target, *arguments in (
                    (_receive, client, requests, lambda: 0),
                    (_send, server, requests),
                    (_receive, server, replies, self._next_delay),
                    (_send, client, replies),
                )
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()


def _receive(source, held, delay_seconds):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            held.put((time.monotonic() + delay_seconds(), data))
    held.put(None)


def _send(sink, held):
    with suppress(OSError):
        for due, data in iter(held.get, None):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
