"""A submitted job, and its result."""

import asyncio
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from encke import errors
from encke.arrays import Array
from encke.explanation import Explanation, Times
from encke.job_runner import JobRunner
from encke.task import Task
from encke.wire import Message, NDArray, v1

_ARRIVAL_PAUSE_SECONDS = 0.02


def explain(runner: JobRunner, job_id: str) -> Explanation:
    return Explanation.of(runner.broker.call("Explain", v1.JobName(id=job_id), v1.Explanation))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, NDArray]):
    """The buffers that a kernel wrote, by their parameters' names. One that has stayed in the pool
    is fetched when it is first asked for."""

    _runner: JobRunner
    _job: Message
    _outputs: dict[str, NDArray]
    _kept: dict[str, Array]

    @property
    def id(self) -> str:
        return str(self._job.id)

    @property
    def device(self) -> str:
        return str(self._job.device)

    @property
    def worker(self) -> str:
        return str(self._job.worker)

    @property
    def attempts(self) -> int:
        return int(self._job.attempts)

    @property
    def printed(self) -> str:
        """What the kernel wrote with printf."""
        return str(self._job.printed)

    @property
    def times(self) -> Times:
        return Times.of(self._job.times)

    def explain(self) -> Explanation:
        return explain(self._runner, self.id)

    def __getitem__(self, name: str) -> NDArray:
        if name not in self:
            known = ", ".join(self) or "nothing; in a sequence, read the arrays after its end"
            raise KeyError(f"the job gave no `{name}`, only {known}")
        if name not in self._outputs:
            self._outputs[name] = self._kept[name].read()
        elif self._job.staged and not self._job.attached:
            # Sent only now, since merely waiting for a detached job does not fetch it.
            self._runner.releases.mark_fetched(self._job, name)
        return self._outputs[name]

    def __contains__(self, name: object) -> bool:
        return name in self._outputs or name in self._kept

    def __iter__(self) -> Iterator[str]:
        return iter({**self._kept, **self._outputs})

    def __len__(self) -> int:
        return len(self._outputs.keys() | self._kept.keys())

    def __repr__(self) -> str:
        return f"<encke.Result of job {self.id} on {self.device}: {', '.join(self)}>"


class Job(Future[Result]):
    """A future, which may also be awaited. Dropping it does not cancel the job."""

    def __init__(self, runner: JobRunner, request: Message, job_id: str) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self.id = job_id
        self._runner = runner
        self._kept: dict[str, Array] = {}
        self._task = Task(request, job_id, self._succeed, self.set_exception)

    def _succeed(self, job: Message, outputs: dict[str, NDArray]) -> None:
        del job.outputs[:]
        self.set_result(Result(self._runner, job, outputs, self._kept))

    def __getitem__(self, name: str) -> Array:
        """Returns the buffer `name` at once, so another job may take it before it exists."""
        if name not in self._kept:
            raise KeyError(f"the job keeps no `{name}`, only: {', '.join(self._kept) or 'nothing'}")
        return self._kept[name].copy()

    def cancel(self) -> bool:
        """Stops the job, even if it is running. Returns False if it ends in any other way."""
        if not self.done():
            self._runner.cancel(self._task)
        return self.cancelled() or isinstance(self.exception(), errors.Cancelled)

    def cancelled(self) -> bool:
        return self.done() and isinstance(self.exception(), errors.Cancelled)

    def explain(self) -> Explanation:
        """Tells why the job runs where it does, or why it waits."""
        while not self.done():
            # The question may overtake the submission.
            with suppress(errors.NotFound):
                return explain(self._runner, self.id)
            wait([self], _ARRIVAL_PAUSE_SECONDS)
        return explain(self._runner, self.id)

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

    def __repr__(self) -> str:
        error = self.exception() if self.done() else None
        state = type(error).__name__ if error else "succeeded" if self.done() else "unfinished"
        return f"<encke.Job {self.id}: {state}>"
