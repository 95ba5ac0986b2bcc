"""A submitted job, and its result."""

import asyncio
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from concurrent.futures._base import FINISHED, RUNNING
from contextlib import suppress
from dataclasses import astuple
from typing import Any, NamedTuple, Protocol

from encke import _core, errors
from encke.arrays import Array
from encke.connection import Connection
from encke.explanation import Explanation, Times
from encke.layouts import NDArray

_ARRIVAL_PAUSE_SECONDS = 0.02


class Record(NamedTuple):
    """What a result tells of its job."""

    id: str
    device: str
    attempts: int
    printed: str
    # The fields of Times, which take longer to make.
    times: tuple[float, float, float, float]
    variant: str = ""
    # The context that ran it. Empty for a job that the broker placed.
    context: str = ""


class Result(Mapping[str, NDArray]):
    """The buffers that a kernel wrote, by their parameters' names. One that has stayed in the pool
    is fetched when it is first asked for. A pickle has them all, but cannot be explained."""

    def __init__(
        self,
        connection: Connection | None,
        record: Record | _core.Message,
        outputs: dict[str, NDArray],
        kept: dict[str, Array],
        stored: bool = False,
    ) -> None:
        self._connection = connection
        self._job = record
        self._outputs = outputs
        self._kept = kept
        # The outputs that the pool keeps until it hears that they have been taken.
        self._unmarked = set(outputs) if stored else None

    @property
    def _record(self) -> Record:
        job = self._job
        if isinstance(job, Record):
            return job
        return Record(
            job.id,
            job.device,
            job.attempts,
            job.printed,
            astuple(Times.of(job.times)),
            job.implementation.name or job.implementation.tuned.configuration.name,
        )

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def device(self) -> str:
        return self._record.device

    @property
    def worker(self) -> str:
        return self.device.partition("/")[0]

    @property
    def attempts(self) -> int:
        return self._record.attempts

    @property
    def printed(self) -> str:
        """What the kernel wrote with printf."""
        return self._record.printed

    @property
    def times(self) -> Times:
        return Times(*self._record.times)

    @property
    def variant(self) -> str | None:
        """The name of the variant that ran, unless the kernel itself did."""
        return self._record.variant or None

    def explain(self) -> Explanation:
        if self._connection is None:
            raise errors.RequestError(f"this result has no pool; call pool.explain({self.id!r})")
        return Explanation.of(self._connection.client.explain(self._record.context or self.id))

    def __getitem__(self, name: str) -> NDArray:
        if name not in self._outputs:
            if name not in self._kept:
                known = ", ".join(self) or "nothing; in a sequence, read the arrays after its end"
                raise KeyError(f"the job gave no `{name}`, only {known}")
            self._outputs[name] = self._kept[name].read()
        elif self._unmarked and name in self._unmarked:
            # Sent only now, since merely waiting for a detached job does not fetch it.
            self._unmarked.discard(name)
            if self._connection is not None and not isinstance(self._job, Record):
                self._connection.mark_fetched(self._job, name)
        return self._outputs[name]

    def __contains__(self, name: object) -> bool:
        return name in self._outputs or name in self._kept

    def __iter__(self) -> Iterator[str]:
        return iter({**self._kept, **self._outputs})

    def __len__(self) -> int:
        return len(self._outputs.keys() | self._kept.keys())

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (None, self._record, dict(self), {})

    def __repr__(self) -> str:
        return f"<encke.Result of job {self.id} on {self.device}: {', '.join(self)}>"


class Work(Protocol):
    """A job, or a launch in a context, that has been started."""

    # The buffers that it leaves in the pool.
    kept: dict[str, Array]

    @property
    def id(self) -> str: ...

    @property
    def explained_as(self) -> str: ...

    def watch(self, job: "Job") -> None:
        """Has `job.done()` called after the end."""

    def wait(self, timeout: float | None) -> bool:
        """Returns whether it has ended."""

    def result(self) -> Result:
        """Only after the end. Raises its failure."""

    def cancel(self) -> None:
        """Asks it to stop."""


class Ended:
    """Work that has ended before its future was made."""

    def __init__(self, outcome: Result | errors.EnckeError, kept: dict[str, Array]) -> None:
        self.kept = kept
        self._outcome = outcome
        self.id = outcome.id if isinstance(outcome, Result) else getattr(outcome, "job_id", "")
        self.explained_as = (
            outcome._record.context if isinstance(outcome, Result) else ""
        ) or self.id

    def watch(self, job: "Job") -> None:
        job.done()

    def wait(self, timeout: float | None) -> bool:
        return True

    def result(self) -> Result:
        if isinstance(self._outcome, Result):
            return self._outcome
        raise self._outcome

    def cancel(self) -> None:
        pass


class Job(Future[Result]):
    """A future, which may also be awaited. Dropping it does not cancel the job."""

    def __init__(self, connection: Connection, work: Work) -> None:
        super().__init__()
        self._state = RUNNING
        self._connection = connection
        self._work = work
        work.watch(self)

    @property
    def id(self) -> str:
        return self._work.id

    # A thread that waits for the job completes it itself, which saves a change of threads.
    def _complete(self, timeout: float | None) -> bool:
        if self._state == FINISHED:
            return True
        if not self._work.wait(timeout):
            return False
        with suppress(InvalidStateError):
            try:
                result = self._work.result()
            except Exception as error:
                self.set_exception(error)
            else:
                self.set_result(result)
        self._connection.release(self)
        return True

    def done(self) -> bool:
        return self._complete(0)

    def running(self) -> bool:
        return not self.done()

    def result(self, timeout: float | None = None) -> Result:
        self._complete(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._complete(timeout)
        return super().exception(0)

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        # asyncio.wait expects its callback on the loop's thread.
        in_loop = getattr(fn, "__module__", None) == "asyncio.tasks"
        self._connection.retain(self)
        super().add_done_callback(_InLoop(fn) if in_loop else fn)
        if self.done():
            self._connection.release(self)
        else:
            self._connection.wake()

    def remove_done_callback(self, fn: Callable[[Any], object]) -> int:
        """As for a future of asyncio, so that `asyncio.wait` takes jobs."""
        with self._condition:
            callbacks: list[Any] = self._done_callbacks
            self._done_callbacks: list[Any] = [
                one for one in callbacks if getattr(one, "callback", one) != fn
            ]
            return len(callbacks) - len(self._done_callbacks)

    def __getitem__(self, name: str) -> Array:
        """Returns the buffer `name` at once, so another job may take it before it exists."""
        kept = self._work.kept
        if name not in kept:
            raise KeyError(f"the job keeps no `{name}`, only: {', '.join(kept) or 'nothing'}")
        return kept[name].copy()

    def cancel(self) -> bool:
        """Stops the job, even if it is running. Returns False if it ends in any other way."""
        if not self.done():
            self._work.cancel()
        return isinstance(self.exception(), errors.Cancelled)

    def cancelled(self) -> bool:
        return self.done() and isinstance(self.exception(), errors.Cancelled)

    def explain(self) -> Explanation:
        """Tells why the job runs where it does, or why it waits."""
        while True:
            ended = self.done()
            try:
                return Explanation.of(self._connection.client.explain(self._work.explained_as))
            except errors.NotFound:
                # The question may overtake the submission.
                if ended:
                    raise
            self._complete(_ARRIVAL_PAUSE_SECONDS)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._awaited().__await__()

    async def _awaited(self) -> Result:
        waiting = asyncio.wrap_future(self)
        # Retrieve the exception, or asyncio would log it once nobody awaits the job.
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            # Cancelling waits for the broker, and must not block the event loop.
            asyncio.get_running_loop().run_in_executor(None, self.cancel)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        raise errors.RequestError(
            "a job belongs to its process; pickle its result(), or use detach"
        )

    def __repr__(self) -> str:
        error = self.exception() if self.done() else None
        state = type(error).__name__ if error else "succeeded" if self.done() else "unfinished"
        return f"<encke.Job {self.id}: {state}>"


class _InLoop:
    def __init__(self, callback: Callable[[Any], object]) -> None:
        self.callback = callback
        self._loop = asyncio.get_running_loop()

    def __call__(self, job: Future[Result]) -> None:
        # The loop may have been closed since.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.callback, job)
