"""Lets one thread at a time write an array.

A job, a sequence and some assignments take the values, compute new ones, and put those in their
place. Whatever another thread wrote in between would be lost.
"""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from encke.storage import Storage

_WAIT_STEP_SECONDS = 1.0


class WriteLocks:
    def __init__(self) -> None:
        self._released = threading.Condition(threading.Lock())

    @contextmanager
    def hold(self, storages: Collection["Storage"]) -> Iterator[None]:
        """Takes all of them together, so that two threads cannot wait for each other. It may be
        nested, and the caller must not hold the connection's lock."""
        thread = threading.get_ident()
        wanted = [storage for storage in storages if storage.writer != thread]
        if not wanted:
            yield
            return
        try:
            with self._released:
                while any(storage.writer for storage in wanted):
                    self._released.wait(_WAIT_STEP_SECONDS)
                for storage in wanted:
                    storage.writer = thread
            yield
        finally:
            with self._released:
                for storage in wanted:
                    if storage.writer == thread:
                        storage.writer = 0
                self._released.notify_all()
