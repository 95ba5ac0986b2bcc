"""A job under way, and what it gives."""

import asyncio
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from encke import errors
from encke.arrays import Array
from encke.explanation import Explanation, Times
from encke.job_runner import Engine
from encke.pending_job import Task
from encke.wire import Message, NDArray, v1

_ARRIVAL_PAUSE_SECONDS = 0.02


def explain(engine: Engine, job_id: str) -> Explanation:
    return Explanation.of(engine.link.ask("Explain", v1.JobName(id=job_id), v1.Explanation))


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, NDArray]):
    """The buffers that a kernel wrote, by their parameters' names. One that has stayed in the pool
    is fetched when it is first asked for."""

    _engine: Engine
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
        """By the kernel's printf."""
        return str(self._job.printed)

    @property
    def times(self) -> Times:
        return Times.of(self._job.times)

    def explain(self) -> Explanation:
        return explain(self._engine, self.id)

    def __getitem__(self, name: str) -> NDArray:
        if name not in self:
            known = ", ".join(self) or "nothing; in a sequence, read the arrays after its end"
            raise KeyError(f"the job gave no `{name}`, only {known}")
        if name not in self._outputs:
            self._outputs[name] = self._kept[name].read()
        elif self._job.staged and not self._job.attached:
            # Only now, since merely waiting for a detached job does not fetch it.
            self._engine.releases.mark_fetched(self._job, name)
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
    """A future, which may also be awaited. A job goes on if this is dropped."""

    def __init__(self, engine: Engine, request: Message, job_id: str) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self.id = job_id
        self._engine = engine
        self._kept: dict[str, Array] = {}
        self._task = Task(request, job_id, self._succeed, self.set_exception)

    def _succeed(self, job: Message, outputs: dict[str, NDArray]) -> None:
        del job.outputs[:]
        self.set_result(Result(self._engine, job, outputs, self._kept))

    def __getitem__(self, name: str) -> Array:
        """What the kernel writes there, at once: another job may take it before it exists."""
        if name not in self._kept:
            raise KeyError(f"the job keeps no `{name}`, only: {', '.join(self._kept) or 'nothing'}")
        return self._kept[name].copy()

    def cancel(self) -> bool:
        """Stops it, even if it runs. False if it had ended, or ends first."""
        if not self.done():
            self._engine.cancel(self._task)
        return self.cancelled() or isinstance(self.exception(), errors.Cancelled)

    def cancelled(self) -> bool:
        return self.done() and isinstance(self.exception(), errors.Cancelled)

    def explain(self) -> Explanation:
        """Why it runs where it does, or why it waits."""
        while not self.done():
            # The question may overtake the submission.
            with suppress(errors.NotFound):
                return explain(self._engine, self.id)
            wait([self], _ARRIVAL_PAUSE_SECONDS)
        return explain(self._engine, self.id)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._awaited().__await__()

    async def _awaited(self) -> Result:
        waiting = asyncio.wrap_future(self)
        # Or asyncio would log an error that nobody stayed to hear.
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            # Cancelling waits for the broker, which the loop must not.
            asyncio.get_running_loop().run_in_executor(None, self.cancel)
            raise

    def __repr__(self) -> str:
        error = self.exception() if self.done() else None
        state = type(error).__name__ if error else "succeeded" if self.done() else "unfinished"
        return f"<encke.Job {self.id}: {state}>"
