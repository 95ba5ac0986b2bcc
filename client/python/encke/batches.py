"""Named groups of detached jobs, which any process of their user can find again."""

import concurrent.futures
import json
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from encke import _core, errors, fields
from encke.connection import Connection
from encke.errors import RequestError
from encke.explanation import Explanation
from encke.job_launch import BrokerWork, JobBuilder, follow
from encke.jobs import Result, Work
from encke.kernels import Launch, as_dict
from encke.layouts import NDArray
from encke.progress import ProgressBar

State = Literal["pending", "running", "succeeded", "failed", "cancelled"]

_STATES = ("pending", "running", "succeeded", "failed", "cancelled")
_POLL_SECONDS = 0.1
_SUBMISSIONS_AT_ONCE = 1024
# How many results, and how many of their bytes, are fetched ahead of the program.
_FETCHES_AT_ONCE = 128
_FETCHED_BYTES = 256 << 20


@dataclass(frozen=True)
class BatchCounts:
    unfinished: int
    succeeded: int
    failed: int
    cancelled: int

    @staticmethod
    def of(batch: _core.Message) -> "BatchCounts":
        return BatchCounts(batch.unfinished, batch.succeeded, batch.failed, batch.cancelled)

    @property
    def total(self) -> int:
        return self.unfinished + self.succeeded + self.failed + self.cancelled


class BatchJob:
    """One job of a batch, in the state that it had when it was listed."""

    def __init__(
        self, connection: Connection, record: _core.Message, result: Result | None = None
    ) -> None:
        self._connection = connection
        self._result = result
        self.id: str = record.id
        self.state: State = record.state
        self.tags = fields.from_fields(record.tags)
        self.device: str = record.device
        # Why it failed or was cancelled.
        self.error = errors.from_job(record) if record.has("failure") else None

    def result(self) -> Result:
        """Waits for the job if need be, and fetches its outputs. Raises its error."""
        if self.error is not None:
            raise self.error
        if self._result is None:
            work = follow(self._connection, self.id)
            work.wait(None)
            self._result = work.result()
        return self._result

    def exception(self) -> errors.JobError | None:
        return self.error

    def explain(self) -> Explanation:
        return Explanation.of(self._connection.client.explain(self.id))

    def __getitem__(self, name: str) -> NDArray:
        """As `result()[name]`."""
        return self.result()[name]

    def __repr__(self) -> str:
        return f"<encke.BatchJob {self.id}: {self.state}, {self.tags}>"


def _queued_id(acknowledgement: Callable[[], Result]) -> str:
    try:
        return acknowledgement().id
    except errors.JobError as error:
        # A job that has failed at once is in the batch like any other.
        if not error.job_id:
            raise
        return error.job_id


class Batch:
    """It exists while the pool has one of its jobs. Until then, most calls raise NotFound."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self.name = name

    def submit(
        self,
        kernel: Launch,
        /,
        *arguments: Any,
        tags: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> str:
        """As `kernel.detach`. The `tags` describe the job, and come back with its result."""
        return _queued_id(self._build(kernel, arguments, named, tags, borrow=True).run)

    def map(
        self, kernel: Launch, inputs: Iterable[Mapping[str, Any]], /, **common: Any
    ) -> list[str]:
        """Submits a job for each mapping of arguments, options and `tags`, many at once. Returns
        their ids once all are durable. If one is refused, only those before it are queued."""
        # For each input so far, its job's id or its refusal.
        outcomes: list[str | errors.EnckeError] = []
        sent: deque[Work] = deque()

        def confirm(left: int) -> bool:
            accepted = True
            while len(sent) > left:
                work = sent.popleft()
                work.wait(None)
                try:
                    outcomes.append(_queued_id(work.result))
                except errors.EnckeError as error:
                    outcomes.append(error)
                    accepted = False
            return accepted

        try:
            for one in inputs:
                try:
                    named = common | as_dict(one)
                    tags = {**(common.get("tags") or {}), **(named.pop("tags", None) or {})}
                    sent.append(self._build(kernel, (), named, tags, borrow=False).submit())
                except errors.EnckeError as error:
                    confirm(0)
                    outcomes.append(error)
                    break
                if not confirm(_SUBMISSIONS_AT_ONCE):
                    break
        finally:
            confirm(0)
        ids = [one for one in outcomes if isinstance(one, str)]
        for position, outcome in enumerate(outcomes):
            if not isinstance(outcome, str):
                self._withdraw(ids[position:])
                context = f"input {position} is refused, and the {position} before it are queued"
                raise errors.annotated(outcome, context)
        return ids

    def counts(self) -> BatchCounts:
        return BatchCounts.of(self._connection.client.get_batch(self.name))

    def jobs(self, *states: State) -> Iterator[BatchJob]:
        """Lists the jobs in these states, or all, a page at a time and without their outputs. One
        that ends meanwhile may be listed twice."""
        if not set(states) <= set(_STATES):
            raise RequestError(f"a job's state is one of {', '.join(_STATES)}")
        self.counts()
        return self._list({"batch": self.name, "states": [one.upper() for one in states]})

    def wait(self, timeout: float | None = None, *, progress: bool | None = None) -> BatchCounts:
        """Waits until no job is unfinished, with a progress bar on a terminal or in a notebook."""
        started = time.monotonic()
        with closing(ProgressBar(progress)) as bar:
            while True:
                counts = self.counts()
                bar.show(counts.total - counts.unfinished, counts.total, counts.failed)
                if not counts.unfinished:
                    return counts
                self._pause(started, timeout)

    def results(
        self, timeout: float | None = None, *, progress: bool = False
    ) -> Iterator[BatchJob]:
        """Gives each job as it ends, with its outputs or its error, until none is unfinished."""
        started, token, given = time.monotonic(), "", 0
        with closing(ProgressBar(progress)) as bar:
            while True:
                batch, records, token, caught_up = self._connection.client.read_batch(
                    self.name, token
                )
                counts = BatchCounts.of(batch)
                for job in self._fetch(records):
                    bar.show(min(given := given + 1, counts.total), counts.total, counts.failed)
                    yield job
                if caught_up and not counts.unfinished:
                    return
                if caught_up:
                    self._pause(started, timeout)

    def cancel(self) -> int:
        """Cancels the unfinished jobs, and returns how many there were."""
        return self._connection.client.change_batch(self.name, "CANCEL")

    def retry(self) -> int:
        """Queues the failed and the cancelled jobs again, and returns how many there were."""
        return self._connection.client.change_batch(self.name, "RETRY")

    def forget(self) -> int:
        """Frees the jobs, fetched or not. None may be unfinished."""
        return self._connection.client.change_batch(self.name, "FORGET")

    def __repr__(self) -> str:
        return f"<encke.Batch {self.name}>"

    def _build(
        self,
        kernel: Launch,
        arguments: tuple[Any, ...],
        named: Mapping[str, Any],
        tags: Mapping[str, Any] | None,
        borrow: bool,
    ) -> JobBuilder:
        if not isinstance(kernel, Launch) or kernel._connection is not self._connection:
            raise RequestError("give first a kernel from the same pool as the batch")
        builder = kernel._detached(arguments, named, borrow)
        builder.request.batch(self.name)
        for name, value in (tags or {}).items():
            builder.request.tag(str(name), json.dumps(fields.to_json(value, f"the tag `{name}`")))
        return builder

    def _list(self, request: dict[str, Any]) -> Iterator[BatchJob]:
        while True:
            page = self._connection.client.list_jobs(json.dumps(request))
            yield from (BatchJob(self._connection, record) for record in page.jobs)
            request["page_token"] = page.next_page_token
            if not page.next_page_token:
                return

    def _withdraw(self, ids: list[str]) -> None:
        followed = [follow(self._connection, one) for one in ids]
        # In reverse, or each job would start as the one before it is stopped.
        for work in reversed(followed):
            work.cancel()
        for work in followed:
            work.wait(None)
        if ids:
            self._connection.client.forget(ids)

    def _fetch(self, records: list[_core.Message]) -> Iterator[BatchJob]:
        ahead: deque[tuple[_core.Message, BrokerWork | None, int]] = deque()
        ahead_bytes = 0
        for position, record in enumerate(records, 1):
            nbytes = sum(output.array.size_bytes for output in record.outputs)
            ahead.append(
                (
                    record,
                    None if record.has("failure") else follow(self._connection, record.id),
                    nbytes,
                )
            )
            ahead_bytes += nbytes
            last = position == len(records)
            while ahead and (last or len(ahead) > _FETCHES_AT_ONCE or ahead_bytes > _FETCHED_BYTES):
                first, work, nbytes = ahead.popleft()
                ahead_bytes -= nbytes
                if work is not None:
                    work.wait(None)
                yield BatchJob(self._connection, first, None if work is None else work.result())

    def _pause(self, started: float, timeout: float | None) -> None:
        if timeout is not None and time.monotonic() - started >= timeout:
            raise concurrent.futures.TimeoutError(
                f"batch {self.name} has unfinished jobs, which go on"
            )
        time.sleep(_POLL_SECONDS)
