"""What a pool's kernels, arrays and jobs share: the native client, the contexts, and the thread
that completes futures."""

import atexit
import itertools
import json
import logging
import os
import threading
import time
import uuid
import weakref
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from encke import _core
from encke.context_set import ContextSet
from encke.device_queue import warn_of_wait
from encke.errors import Cancelled, EnckeError
from encke.write_locks import WriteLocks

_IDLE_SECONDS = 3600.0
# While contexts have unfinished commands, and a little longer, the thread looks in this often.
_TICK_SECONDS = 0.005
_IDLE_TICKS = 20
_TICKS_PER_WARNING = 200
# It lets ends gather for this long, since each turn takes the GIL from the program.
_GATHER_SECONDS = 0.001
_RECEIPTS_PER_CALL = 1000
# Posted only to wake the thread.
_NO_JOB = 0


class Watched(Protocol):
    def done(self) -> bool: ...


@dataclass(frozen=True)
class Settings:
    broker: str
    token: str = field(repr=False)
    as_user: str
    insecure: bool
    tcp_only: bool
    no_rdma: bool
    reconnect_timeout: float
    # Tells this connection from others, also in a pickle.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def for_pickle(self) -> "Settings":
        """A pickle may be stored anywhere, so it may name a token's file but has no token."""
        return self if self.token.startswith("@") else replace(self, token="")


_open: dict[str, "Connection"] = {}
_opening = threading.Lock()


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.client = _core.connect(
            settings.broker,
            settings.token,
            settings.as_user,
            settings.insecure,
            settings.tcp_only,
            settings.no_rdma,
            settings.reconnect_timeout,
        )
        self.notifier = _core.Notifier()
        # It guards the contexts, and where each array's values are.
        self.lock = threading.RLock()
        self.write_locks = WriteLocks()
        self.contexts = ContextSet(self)
        self._tokens = itertools.count(_NO_JOB + 1)
        self._jobs: dict[int, weakref.ref[Watched]] = {}
        # The futures that must complete even if the program drops them.
        self._retained: set[Watched] = set()
        self._receipts: list[dict[str, Any]] = []
        self._idle_ticks = _IDLE_TICKS
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._watch, name="encke", daemon=True)
        self._thread.start()
        _open[settings.id] = self

    @staticmethod
    def of(settings: Settings) -> "Connection":
        """For an unpickled kernel: its own connection, another to its broker, or a new one."""
        if _core.is_forked():
            # This raises, and the lock below may be held for ever.
            return Connection(settings)
        with _opening:
            alike = (
                one
                for one in list(_open.values())
                if replace(one.settings.for_pickle(), id=settings.id) == settings
            )
            return _open.get(settings.id) or next(alike, None) or Connection(settings)

    def watch_job(self, job: Watched, native: _core.Job) -> None:
        token = next(self._tokens)
        self._jobs[token] = weakref.ref(job)
        native.notify(self.notifier, token)

    def watch_contexts(self) -> None:
        """Call this after issuing commands that the caller does not wait for."""
        idle, self._idle_ticks = self._idle_ticks >= _IDLE_TICKS, 0
        if idle:
            self.notifier.post(_NO_JOB)

    def retain(self, job: Watched) -> None:
        self._retained.add(job)

    def release(self, job: Watched) -> None:
        self._retained.discard(job)

    def wake(self) -> None:
        self.notifier.post(_NO_JOB)

    def mark_fetched(self, job: _core.Message, output: str) -> None:
        if _core.is_forked():
            return
        self._receipts.append(
            {"id": job.id, "finished_unix_us": job.finished_unix_us, "outputs": [output]}
        )
        if len(self._receipts) == 1:
            self.wake()

    def close(self) -> None:
        if _core.is_forked() or not self._closing.acquire(blocking=False):
            return
        _open.pop(self.settings.id, None)
        self.wake()
        if threading.current_thread() is not self._thread:
            # The thread may be running a callback of the program's, which may never return.
            self._thread.join(5)
        self._send_receipts()
        self.client.close()
        for queue in self.contexts:
            queue.context.close()
        with self.lock:
            for queue in self.contexts:
                queue.lose(Cancelled("the pool was closed before the launch ended"))
        self._poll_contexts()
        self._poll_jobs(list(self._jobs))

    def _watch(self) -> None:
        for turn in itertools.count():
            ticking = self._idle_ticks < _IDLE_TICKS
            tokens, warnings = self.notifier.take(_TICK_SECONDS if ticking else _IDLE_SECONDS)
            if self._closing.locked():
                self._poll_jobs(tokens)
                return
            try:
                for reason in warnings:
                    warn_of_wait(reason)
                self._poll_jobs(tokens)
                self._send_receipts()
                self._tend_contexts(warn=turn % _TICKS_PER_WARNING == 0)
            except Exception:
                logging.getLogger("encke").exception("A future could not be completed")
            if any(tokens):
                time.sleep(_GATHER_SECONDS)

    def _poll_jobs(self, tokens: list[int]) -> None:
        for token in tokens:
            if (watched := self._jobs.pop(token, None)) and (job := watched()):
                job.done()

    def _tend_contexts(self, warn: bool) -> None:
        self._idle_ticks += 1
        for queue in self.contexts:
            if not queue.unfinished:
                continue
            self._idle_ticks = 0
            if self._retained:
                # Something awaits a launch, so its end is worth seeing before the next tick.
                with suppress(IndexError):
                    if queue.wait(queue.unfinished[0], _TICK_SECONDS):
                        self.wake()
            with self.lock:
                queue.settle()
            if warn:
                queue.warn_if_blocked()
        if self._poll_contexts():
            self._idle_ticks = 0

    def _poll_contexts(self) -> bool:
        """Completes the futures of launches. Returns whether any is left."""
        left = False
        for queue in self.contexts.with_futures():
            while queue.jobs and ((job := queue.jobs[0]()) is None or job.done()):
                queue.jobs.popleft()
            left |= bool(queue.jobs)
        return left

    def _send_receipts(self) -> None:
        while self._receipts:
            count = min(len(self._receipts), _RECEIPTS_PER_CALL)
            # Without a receipt the broker merely keeps the result for longer.
            with suppress(EnckeError):
                self.client.mark_fetched(json.dumps({"receipts": self._receipts[:count]}))
            del self._receipts[:count]


def _close_all() -> None:
    for connection in list(_open.values()):
        connection.close()


def _replace_locks() -> None:
    # Another thread may have held one. With new ones, a use raises and does not hang.
    for connection in _open.values():
        connection.lock = threading.RLock()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_replace_locks)
