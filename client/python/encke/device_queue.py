"""A context, with the rule that a failed command fails only the commands that depend on it.

The core fails every command after a failed one, and can then resume with each array as it was. So
this queue keeps its unfinished commands, and issues the innocent ones again.
"""

import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from encke import _core, errors
from encke.errors import Cancelled, EnckeError
from encke.hints import to_python_terms
from encke.layouts import NDArray

_MAX_UNFINISHED = 4096
_MAX_UNFINISHED_BYTES = 1 << 30
_WARNING_INTERVAL_SECONDS = 1.0
_CONNECTION_POLL_SECONDS = 0.002

Made = TypeVar("Made")


def warn_of_wait(reason: str) -> None:
    logging.getLogger("encke").warning(
        "A job waits for a device: %s", errors.printable(to_python_terms(reason))
    )


class Replica:
    """An array's memory in one context."""

    __slots__ = ("_array", "error", "last_use", "nbytes", "queue")

    def __init__(self, queue: "DeviceQueue", array: _core.DeviceArray, nbytes: int) -> None:
        self.queue = queue
        self.nbytes = nbytes
        self._array: _core.DeviceArray | None = array
        # Set once a command that should have written it has failed.
        self.error: BaseException | None = None
        self.last_use = queue.launches
        queue.array_bytes += nbytes
        queue.array_count += 1

    def __del__(self) -> None:
        self.queue.array_bytes -= self.nbytes
        self.queue.array_count -= 1

    @property
    def array(self) -> _core.DeviceArray:
        if self._array is None:
            raise errors.without_values(self.error or EnckeError())
        return self._array

    def spoil(self, error: BaseException) -> None:
        self.error = self.error or error
        self._array = None


class Operation:
    """One command. If it fails, its `outputs` have no values."""

    __slots__ = ("cancelled", "command", "done", "error", "held", "held_bytes", "inputs", "outputs")

    def __init__(
        self,
        command: _core.Command,
        inputs: list[Replica],
        outputs: list[Replica],
        held: NDArray | None = None,
        held_bytes: int = 0,
    ) -> None:
        self.command = command
        # Every replica that it uses.
        self.inputs = inputs
        self.outputs = outputs
        # The memory into which it reads, and how much of the client's memory it takes in all.
        self.held = held
        self.held_bytes = held_bytes
        self.cancelled = False
        self.done = False
        self.error: BaseException | None = None


class DeviceQueue:
    """The caller holds `lock`, except for the methods that wait. Ctrl-C may come between
    any two statements, so each change is made in an order that is safe to stop or to repeat."""

    def __init__(self, context: _core.Context, lock: "threading.RLock") -> None:
        self.context = context
        self.id = context.id
        self.launches = 0
        # How many sequences are issuing their launches, which they do without the lock.
        self.users = 0
        self.array_bytes = 0
        self.array_count = 0
        # The Values that have a replica here, and the futures of launches, oldest first.
        self.residents: weakref.WeakSet[Any] = weakref.WeakSet()
        self.jobs: deque[weakref.ref[Any]] = deque()
        self.unfinished: deque[Operation] = deque()
        # Set once the context has failed for good.
        self.error: BaseException | None = None
        self._lock = lock
        self._held_bytes = 0
        # A command has failed, and the context has yet to be resumed.
        self.stalled = False
        self._blocked = ""
        self.has_connected = False

    def zeros(self, nbytes: int) -> Replica:
        return Replica(self, self._when_running(self.context.zeros, nbytes), nbytes)

    def upload(self, data: NDArray) -> Replica:
        return Replica(self, self._when_running(self.context.upload, data), data.size)

    def add(self, operation: Operation) -> Operation:
        """Raises only if the command is wrong, or the context has failed for good."""
        if self.stalled:
            self.revive()
        if self.error is not None:
            raise self.error
        self.unfinished.append(operation)
        self._held_bytes += operation.held_bytes
        try:
            self._issue(operation)
        except BaseException as error:
            if not getattr(error, "_stops_context", False):
                if not operation.command.issued:
                    self._fail(operation, error, spoil=False)
                raise
            self.stalled = True
            self.revive()
        return operation

    def revive(self) -> None:
        """Resumes the context if a command has failed, and issues the later ones again."""
        while self.stalled and self.error is None:
            self._blame()
            try:
                self.context.resume()
            except EnckeError as error:
                return self.lose(error)
            # An earlier command may have failed just before that.
            if not self._blame():
                self.stalled = not self._issue_again()
        return None

    def settle(self) -> None:
        """Notes which commands have ended, without waiting."""
        while self.unfinished:
            first = self.unfinished[0]
            if not first.done:
                outcome = first.command.outcome()
                if outcome is False and first.command.issued:
                    return
                if outcome is not True:
                    self._recover()
                    continue
            self._pop()

    def lose(self, error: BaseException) -> None:
        """The context is gone, and with it the values that were nowhere else."""
        for values in list(self.residents):
            values.lose_replica(self, error)
        for operation in self.unfinished:
            if not operation.done and operation.command.outcome() is not True:
                self._fail(operation, error)
        self.error = error
        while self.unfinished:
            self._pop()

    def wait(self, operation: Operation, timeout: float | None = None) -> bool:
        """Returns whether the command has ended within the timeout."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not operation.done:
            step = _WARNING_INTERVAL_SECONDS
            if deadline is not None:
                step = min(step, max(deadline - time.monotonic(), 0))
            if operation.command.wait(step):
                with self._lock:
                    self._settle_through(operation)
            elif deadline is not None and time.monotonic() >= deadline:
                return False
            else:
                self.warn_if_blocked()
        return True

    def reaches_worker(self, first: Operation, devices: int) -> bool:
        """Waits until a new context is connected. If it can reach none of the eligible devices, as
        behind a firewall, this cancels the command and returns False."""
        while not self.has_connected and not self.wait(first, _CONNECTION_POLL_SECONDS):
            device, blocked, failed_connections = self.context.state()
            if device:
                self.has_connected = True
            elif failed_connections >= devices or (blocked and failed_connections):
                self.cancel([first])
                return first.error is None
            elif blocked:
                break
        self.has_connected |= first.done and first.error is None
        return True

    def cancel(self, operations: list[Operation]) -> None:
        """Returns once each has ended, in whichever way."""
        with self._lock:
            for operation in operations:
                operation.cancelled = True
        for operation in operations:
            while not operation.done:
                operation.command.cancel()
                self.wait(operation, _WARNING_INTERVAL_SECONDS)

    def throttle(self) -> None:
        """Waits while too much is unfinished."""
        while len(self.unfinished) >= _MAX_UNFINISHED or self._held_bytes > _MAX_UNFINISHED_BYTES:
            with self._lock:
                self.settle()
                if not self.unfinished:
                    return
                # Half at a time, so that commands are still sent in batches.
                middle = self.unfinished[(len(self.unfinished) - 1) // 2]
            self.wait(middle)

    def warn_if_blocked(self) -> None:
        reason = self.context.state()[1] if self.error is None else ""
        if reason and reason != self._blocked:
            warn_of_wait(reason)
        self._blocked = reason

    def _when_running(self, call: Callable[[Any], Made], argument: Any) -> Made:
        while True:
            self.revive()
            if self.error is not None:
                raise self.error
            try:
                return call(argument)
            except EnckeError as error:
                if not error._stops_context:
                    raise
                self.stalled = True

    def _issue(self, operation: Operation) -> None:
        if not self._fail_if_doomed(operation):
            operation.command.issue(self.context)

    def _issue_again(self) -> bool:
        """Returns False if the context has failed once more."""
        for operation in self.unfinished:
            if operation.done or operation.command.issued:
                continue
            try:
                self._issue(operation)
            except EnckeError as error:
                if error._stops_context:
                    return False
                self._fail(operation, error)
        return True

    def _settle_through(self, operation: Operation) -> None:
        if operation.done:
            return
        if operation.command.outcome() is not True:
            self._recover()
            return
        # Commands succeed in order.
        while not operation.done:
            self._pop()

    def _pop(self) -> None:
        first = self.unfinished[0]
        first.done = True
        self.unfinished.popleft()
        self._held_bytes = self._held_bytes - first.held_bytes if self.unfinished else 0
        self._release(first)

    def _recover(self) -> None:
        self.stalled = True
        self._blame()
        # With nothing to issue, the program may first release an array that fits no device.
        if any(not (one.done or one.command.issued) for one in self.unfinished):
            self.revive()

    def _blame(self) -> bool:
        """Fails the first command that the core has failed, and those that depend on it. The other
        later ones become unissued. Returns whether there was such a command."""
        waiting = [one for one in self.unfinished if not one.done]
        for position, culprit in enumerate(waiting):
            error = culprit.command.outcome()
            if isinstance(error, bool):
                continue
            later = waiting[position + 1 :]
            for operation in reversed(later):
                operation.command.reset()
            self._fail(culprit, error)
            for operation in later:
                self._fail_if_doomed(operation)
            # A replica that cannot be placed would fail every later command too.
            for values in list(self.residents):
                values.drop_spare_replica(self)
            return True
        return False

    def _fail_if_doomed(self, operation: Operation) -> bool:
        if operation.cancelled:
            self._fail(operation, Cancelled("cancelled by its program"))
            return True
        for replica in operation.inputs:
            if replica.error is not None:
                self._fail(operation, errors.without_values(replica.error))
                return True
        return False

    def _fail(self, operation: Operation, error: BaseException, spoil: bool = True) -> None:
        for replica in operation.outputs if spoil else ():
            replica.spoil(error)
        operation.error = error
        operation.done = True
        self._release(operation)

    def _release(self, operation: Operation) -> None:
        operation.command.release()
        operation.inputs = operation.outputs = []
