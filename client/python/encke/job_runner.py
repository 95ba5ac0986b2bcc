"""Carries jobs to the broker on one stream, and again to the next broker if that is lost."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

import grpc

from encke import errors
from encke.broker_connection import Connection, Link, means_lost
from encke.direct_stream import Line, warn_blocked
from encke.pending_job import Buffer, Fate, Task
from encke.releases import Releases
from encke.transfers import Shipping
from encke.wire import Message, NDArray, bytes_of, empty_like, random_id, v1

# Submitting waits while this many jobs are unfinished, or they hold this much of the client's.
_MAX_JOBS = 4096
_MAX_HELD_BYTES = 1 << 30
_MAX_BATCH_BYTES = 1 << 20
_MOVERS = 4
_PAUSE_SECONDS = 0.05
# The broker tells a suspended client from a dead one by whether it fell silent before it went.
_HEARTBEAT_SECONDS = 1.0


def _batches(outbox: "queue.SimpleQueue[bytes]", heartbeat: bytes) -> Iterator[bytes]:
    """Protobuf reads messages in a row as one with all their requests. An empty one is the end."""

    def take() -> bytes:
        try:
            return outbox.get(timeout=_HEARTBEAT_SECONDS)
        except queue.Empty:
            return heartbeat

    while batch := take():
        while len(batch) < _MAX_BATCH_BYTES and not outbox.empty():
            if not (more := outbox.get()):
                return
            batch += more
        yield batch


def _inline_output(layout: Message) -> NDArray:
    array = empty_like(layout)
    bytes_of(array)[:] = layout.data
    return array


def inline_outputs(job: Message) -> dict[str, NDArray] | None:
    """None if any of them must be fetched."""
    if any(output.array.buffer for output in job.outputs):
        return None
    return {one.name: _inline_output(one.array) for one in job.outputs}


class Engine:
    def __init__(self, link: Link, tcp_only: bool) -> None:
        self.link = link
        self.shipping = Shipping(link, tcp_only)
        self.line = Line(link)
        # Buffers under this name last while the stream does.
        self.holder = random_id()
        self._changed = threading.Condition()
        # By tag, in the order of their submission. A task whose answer has come is in neither.
        self._tasks: dict[int, Task] = {}
        self._deferred: dict[int, Task] = {}
        self._unfinished = 0
        self._held_bytes = 0
        self._tags = itertools.count(1)
        self._sends = itertools.count(1)
        self._outbox: queue.SimpleQueue[bytes] | None = None
        self._running = False
        self._closed = False
        self._movers = ThreadPoolExecutor(_MOVERS, "encke-mover")
        self.releases = Releases(link)
        self.stay_connected()

    def buffer(self, buffer_id: str, maker: Fate | None = None) -> Buffer:
        return Buffer(buffer_id, self.releases.drop, maker)

    def stay_connected(self) -> None:
        with self._changed:
            if self._closed:
                raise errors.closed()
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="encke-stream", daemon=True).start()

    def admit(self, task: Task) -> None:
        try:
            with self._changed:
                self._changed.wait_for(self._has_room)
                self.stay_connected()
                self._unfinished += 1
                self._held_bytes += task.size_bytes
                self._enter(task)
        except BaseException:
            # Ctrl-C may come just before or after it is sent, and the caller gets no Job.
            if task.request.HasField("submit") and task.request.tag in self._tasks:
                self._send(task)
                with suppress(errors.EnckeError):
                    self.cancel(task)
            raise

    def cancel(self, task: Task) -> None:
        task.cancelling = True
        # The call may overtake the submission, which is on another stream, so it is repeated until
        # the task has its answer.
        while not task.fate.ended.done():
            with suppress(errors.NotFound):
                self.link.ask("Cancel", v1.JobName(id=task.id), v1.Job)
            wait([task.fate.ended], _PAUSE_SECONDS)

    def withdraw(self, job_id: str) -> bool:
        """Cancels the job if the broker has it. False if the broker could not be asked."""
        try:
            self.link.ask("Cancel", v1.JobName(id=job_id), v1.Job)
        except errors.EnckeError as error:
            return isinstance(error, errors.NotFound)
        return True

    def close(self) -> None:
        with self._changed:
            self._closed = True
        self._fail_all(partial(errors.Cancelled, "the pool was closed before the job ended"))
        self.releases.close()
        self.link.close()
        self.line.hang_up()
        self._movers.shutdown(wait=False)

    def _has_room(self) -> bool:
        return self._closed or (self._unfinished < _MAX_JOBS and self._held_bytes < _MAX_HELD_BYTES)

    def _enter(self, task: Task) -> None:
        """Under a new tag, so that whatever the broker still says of an old one is ignored."""
        with self._changed:
            if self._closed:
                raise errors.Cancelled("the pool was closed before the job ended")
            self.stay_connected()
            task.request.tag = next(self._tags)
            self._tasks[task.request.tag] = task
            self._send(task)

    def _send(self, task: Task) -> None:
        if self._outbox is not None:
            task.sent_before = task.fate.sent_at > 0
            task.fate.sent_at = next(self._sends)
            self._outbox.put(v1.RunRequests(requests=[task.request]).SerializeToString())

    def _run(self) -> None:
        try:
            while True:
                connection = self.link.connection()
                self._converse(connection)
                self.link.lose(connection)
                time.sleep(_PAUSE_SECONDS)
        except Exception as error:
            self._fail_all(partial(type(error), *error.args))

    def _converse(self, connection: Connection) -> None:
        """Returns if the broker is lost."""
        outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        holding = v1.RunRequests(requests=[{"holder": self.holder}]).SerializeToString()
        outbox.put(holding)
        with self._changed:
            self._outbox = outbox
            for task in self._tasks.values():
                self._send(task)
        try:
            requests = _batches(outbox, holding)
            for batch in connection.start("stream_stream", "Run", requests, v1.RunEvents):
                for event in batch.events:
                    self._hear(event)
        except grpc.RpcError as error:
            if not means_lost(error):
                raise errors.from_status(error.code(), error.details()) from None
        except ValueError:
            # gRPC's word for a channel that another thread has closed.
            if connection is self.link.connection():
                raise
        finally:
            with self._changed:
                self._outbox = None
            outbox.put(b"")

    def _hear(self, event: Message) -> None:
        kind = event.WhichOneof("kind")
        with self._changed:
            is_last = kind in ("job", "refusal")
            task = self._tasks.pop(event.tag, None) if is_last else self._tasks.get(event.tag)
        if task is None:
            return
        if kind == "job":
            self._on_job(task, event.job)
        elif kind == "refusal":
            self._on_refusal(task, errors.code_of(event.refusal), event.refusal.message)
        elif kind == "transfer" and task.large_inputs:
            task.supplying = self._move(task, self._supply, event.transfer.to, task.supplying)
        elif kind == "blocked":
            warn_blocked(task.id, event.blocked)

    def _on_job(self, task: Task, job: Message) -> None:
        if task.request.HasField("wait") and job.staged and not job.outputs:
            # Its record is all that there is to fetch.
            self.releases.mark_fetched(job)
        if job.HasField("failure"):
            self._end(task, errors.from_job(job))
        elif (outputs := inline_outputs(job)) is None:
            self._move(task, self._collect, job)
        else:
            self._end(task, (job, outputs))

    def _on_refusal(self, task: Task, code: grpc.StatusCode, message: str) -> None:
        makers = [buffer.maker for buffer in task.taken if buffer.maker is not None]
        causes = [cause for one in makers if one.ended.done() and (cause := one.ended.exception())]
        # The job that makes an input may have been refused too, and may yet be sent again.
        early = any(not one.ended.done() or one.sent_at > task.fate.sent_at for one in makers)
        if code == grpc.StatusCode.NOT_FOUND and task.sources and not task.prepared_again:
            task.prepared_again = True
            self._move(task, self._prepare_again)
        elif code == grpc.StatusCode.FAILED_PRECONDITION and causes:
            first = causes[0]
            message = first.message if isinstance(first, errors.InputError) else ""
            self._end(task, errors.InputError(message or f"an input was never made: {first}"))
        elif code == grpc.StatusCode.FAILED_PRECONDITION and early and not task.cancelling:
            self._defer(task)
        elif task.sent_before:
            self._move(task, self._fail, errors.from_status(code, message))
        else:
            self._end(task, errors.from_status(code, message))

    def _defer(self, task: Task) -> None:
        def resend() -> None:
            with self._changed:
                for tag in [] if self._closed else list(self._deferred):
                    self._enter(self._deferred.pop(tag))

        with self._changed:
            if not self._deferred:
                threading.Timer(_PAUSE_SECONDS, resend).start()
            self._deferred[task.request.tag] = task

    def _move(self, task: Task, step: Callable[..., None], *arguments: object) -> Future[None]:
        """Does what may block on another thread."""

        def guarded() -> None:
            try:
                step(task, *arguments)
            except Exception as error:
                self._fail(task, error)

        try:
            return self._movers.submit(guarded)
        except RuntimeError:
            self._end(task, errors.Cancelled("the pool was closed before the job ended"))
            return task.fate.ended

    def _prepare_again(self, task: Task) -> None:
        # A newer broker may read the same source under another hash.
        hashes = {
            old: self.link.ask("Prepare", source, v1.PreparedKernel).hash
            for old, source in task.sources.items()
        }
        for launch in task.request.submit.steps or [task.request.submit]:
            launch.kernel_hash = hashes[launch.kernel_hash]
        self._enter(task)

    def _supply(self, task: Task, worker: Message, earlier: Future[Any] | None) -> None:
        # A worker that asked early asks again when the job is its own.
        if earlier is not None:
            wait([earlier])
        arguments = task.request.submit.arguments
        tag = task.request.tag
        inputs = {
            arguments[at].array.buffer: array for at, array in task.large_inputs.copy().items()
        }
        try:
            if inputs:
                self.shipping.supply(worker, inputs)
        except errors.TransferError as error:
            with self._changed:
                answered = self._tasks.pop(tag, None) is None
            if not answered:
                self._relay(task, f"cannot send to the worker: {error}")

    def _relay(self, task: Task, reason: str) -> None:
        """Runs it again, with its large arrays going through the broker's store."""
        if task.cancelling:
            raise errors.Cancelled("cancelled at its user's request", job_id=task.id)
        submission = task.request.submit
        submission.staged = True
        submission.relay_reason = reason[:250]
        inputs, task.large_inputs = task.large_inputs, {}
        for position, array in inputs.items():
            self.shipping.stage(submission.arguments[position].array, array)
        self._enter(task)

    def _collect(self, task: Task, job: Message) -> None:
        large = {one.name: one.array for one in job.outputs if one.array.buffer}
        outputs = {
            one.name: (empty_like if one.name in large else _inline_output)(one.array)
            for one in job.outputs
        }

        def get_all(peer: Any) -> None:
            for name, layout in large.items():
                peer.get(layout.buffer, bytes_of(outputs[name]), layout.checksum)

        if not job.HasField("outputs_at"):
            self.shipping.at_store(get_all)
            if task.request.HasField("submit"):
                self.releases.mark_fetched(job, *outputs)
            return self._end(task, (job, outputs))
        try:
            with self.shipping.visit(job.outputs_at) as worker:
                get_all(worker)
                # The worker drops them in the end anyway.
                with suppress(OSError, errors.TransferError):
                    for layout in large.values():
                        worker.release(layout.buffer)
        except errors.TransferError as error:
            if not task.request.HasField("submit"):
                raise
            return self._relay(task, f"cannot fetch from the worker: {error}")
        return self._end(task, (job, outputs))

    def _fail(self, task: Task, error: Exception) -> None:
        """For an error that is not the job's own outcome, so that the job would go on unseen."""
        with self._changed:
            # Or the caller might hear of the cancellation, and not of its cause.
            self._tasks.pop(task.request.tag, None)
        if task.was_submitted and not isinstance(error, errors.NoBroker):
            self.withdraw(task.id)
        self._end(task, error)

    def _end(self, task: Task, outcome: tuple[Message, dict[str, NDArray]] | Exception) -> None:
        with self._changed:
            if task.fate.ended.done():
                return
            if isinstance(outcome, Exception):
                task.fate.ended.set_exception(outcome)
            else:
                task.fate.ended.set_result(None)
            self._tasks.pop(task.request.tag, None)
            self._unfinished -= 1
            self._held_bytes -= task.size_bytes
            self._changed.notify_all()
        succeed, fail = task.succeed, task.fail
        task.release()
        if isinstance(outcome, Exception):
            fail(outcome)
        else:
            succeed(*outcome)

    def _fail_all(self, make_error: Callable[[], Exception]) -> None:
        with self._changed:
            tasks = [*self._tasks.values(), *self._deferred.values()]
            self._tasks, self._deferred, self._running = {}, {}, False
            self._changed.notify_all()
        reachable = not (self._closed or isinstance(make_error(), errors.NoBroker))
        for task in tasks:
            if reachable and task.was_submitted:
                reachable = self.withdraw(task.id)
            self._end(task, make_error())
