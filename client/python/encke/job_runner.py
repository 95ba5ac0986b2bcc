"""Submits jobs to the broker on one stream, and resubmits them if the broker is lost."""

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
from encke.broker_client import BrokerClient, Connection, means_lost
from encke.direct_stream import DirectStream, warn_blocked
from encke.releases import Releases
from encke.task import Buffer, Progress, Task
from encke.transfers import Transfers
from encke.wire import Message, NDArray, bytes_of, empty_like, random_id, v1

# Submitting waits while this many jobs are unfinished, or they hold this much client memory.
_MAX_JOBS = 4096
_MAX_HELD_BYTES = 1 << 30
_MAX_BATCH_BYTES = 1 << 20
_TRANSFER_THREADS = 4
_PAUSE_SECONDS = 0.05
# The broker takes a client for suspended, not dead, if its heartbeats stop before its stream ends.
_HEARTBEAT_SECONDS = 1.0


def _batches(outbox: "queue.SimpleQueue[bytes]", heartbeat: bytes) -> Iterator[bytes]:
    """Joins messages, which protobuf parses as one with all their requests. Empty means end."""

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
    """Returns the job's outputs, or None if any of them must be fetched."""
    if any(output.array.buffer for output in job.outputs):
        return None
    return {one.name: _inline_output(one.array) for one in job.outputs}


class JobRunner:
    def __init__(self, broker: BrokerClient, tcp_only: bool) -> None:
        self.broker = broker
        self.transfers = Transfers(broker, tcp_only)
        self.direct_stream = DirectStream(broker)
        # Buffers under this name last while the stream does.
        self.holder = random_id()
        self._changed = threading.Condition()
        # By tag, in the order of submission. A job whose answer has come is in neither.
        self._tasks: dict[int, Task] = {}
        self._deferred: dict[int, Task] = {}
        self._unfinished = 0
        self._held_bytes = 0
        self._tags = itertools.count(1)
        self._sends = itertools.count(1)
        self._outbox: queue.SimpleQueue[bytes] | None = None
        self._running = False
        self._closed = False
        self._threads = ThreadPoolExecutor(_TRANSFER_THREADS, "encke-mover")
        self.releases = Releases(broker)
        self.ensure_running()

    def buffer(self, buffer_id: str, producer: Progress | None = None) -> Buffer:
        return Buffer(buffer_id, self.releases.drop, producer)

    def ensure_running(self) -> None:
        with self._changed:
            if self._closed:
                raise errors.closed()
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="encke-stream", daemon=True).start()

    def submit(self, task: Task) -> None:
        try:
            with self._changed:
                self._changed.wait_for(self._has_room)
                self.ensure_running()
                self._unfinished += 1
                self._held_bytes += task.size_bytes
                self._enqueue(task)
        except BaseException:
            # Ctrl-C may come just before or after the send, and the caller gets no Job.
            if task.request.HasField("submit") and task.request.tag in self._tasks:
                self._send(task)
                with suppress(errors.EnckeError):
                    self.cancel(task)
            raise

    def cancel(self, task: Task) -> None:
        task.cancelling = True
        # Cancel may overtake the submission, which is on another stream, so it is repeated until
        # the job has its answer.
        while not task.progress.ended.done():
            with suppress(errors.NotFound):
                self.broker.call("Cancel", v1.JobName(id=task.id), v1.Job)
            wait([task.progress.ended], _PAUSE_SECONDS)

    def cancel_by_id(self, job_id: str) -> bool:
        """Cancels the job if the broker has it. False if the broker could not be asked."""
        try:
            self.broker.call("Cancel", v1.JobName(id=job_id), v1.Job)
        except errors.EnckeError as error:
            return isinstance(error, errors.NotFound)
        return True

    def close(self) -> None:
        with self._changed:
            self._closed = True
        self._fail_all(partial(errors.Cancelled, "the pool was closed before the job ended"))
        self.releases.close()
        self.broker.close()
        self.direct_stream.close()
        self._threads.shutdown(wait=False)

    def _has_room(self) -> bool:
        return self._closed or (self._unfinished < _MAX_JOBS and self._held_bytes < _MAX_HELD_BYTES)

    def _enqueue(self, task: Task) -> None:
        """Sends the job under a new tag, so that events for an old tag are ignored."""
        with self._changed:
            if self._closed:
                raise errors.Cancelled("the pool was closed before the job ended")
            self.ensure_running()
            task.request.tag = next(self._tags)
            self._tasks[task.request.tag] = task
            self._send(task)

    def _send(self, task: Task) -> None:
        if self._outbox is not None:
            task.sent_before = task.progress.sent_at > 0
            task.progress.sent_at = next(self._sends)
            self._outbox.put(v1.RunRequests(requests=[task.request]).SerializeToString())

    def _run(self) -> None:
        try:
            while True:
                connection = self.broker.connection()
                self._exchange(connection)
                self.broker.mark_lost(connection)
                time.sleep(_PAUSE_SECONDS)
        except Exception as error:
            self._fail_all(partial(type(error), *error.args))

    def _exchange(self, connection: Connection) -> None:
        """Returns if the broker is lost."""
        outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        heartbeat = v1.RunRequests(requests=[{"holder": self.holder}]).SerializeToString()
        outbox.put(heartbeat)
        with self._changed:
            self._outbox = outbox
            for task in self._tasks.values():
                self._send(task)
        try:
            requests = _batches(outbox, heartbeat)
            for batch in connection.start("stream_stream", "Run", requests, v1.RunEvents):
                for event in batch.events:
                    self._on_event(event)
        except grpc.RpcError as error:
            if not means_lost(error):
                raise errors.from_status(error.code(), error.details()) from None
        except ValueError:
            # gRPC raises this for a channel that another thread has closed.
            if connection is self.broker.connection():
                raise
        finally:
            with self._changed:
                self._outbox = None
            outbox.put(b"")

    def _on_event(self, event: Message) -> None:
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
            task.sending = self._in_background(
                task, self._send_inputs, event.transfer.to, task.sending
            )
        elif kind == "blocked":
            warn_blocked(task.id, event.blocked)

    def _on_job(self, task: Task, job: Message) -> None:
        if task.request.HasField("wait") and job.staged and not job.outputs:
            # The job has no outputs, so receiving its record counts as fetching it.
            self.releases.mark_fetched(job)
        if job.HasField("failure"):
            self._end(task, errors.from_job(job))
        elif (outputs := inline_outputs(job)) is None:
            self._in_background(task, self._fetch_outputs, job)
        else:
            self._end(task, (job, outputs))

    def _on_refusal(self, task: Task, code: grpc.StatusCode, message: str) -> None:
        producers = [
            buffer.producer for buffer in task.pooled_inputs if buffer.producer is not None
        ]
        causes = [
            cause for one in producers if one.ended.done() and (cause := one.ended.exception())
        ]
        # The job that makes an input may have been refused too, and may yet be sent again.
        early = any(
            not one.ended.done() or one.sent_at > task.progress.sent_at for one in producers
        )
        if code == grpc.StatusCode.NOT_FOUND and task.sources and not task.prepared_again:
            task.prepared_again = True
            self._in_background(task, self._prepare_again)
        elif code == grpc.StatusCode.FAILED_PRECONDITION and causes:
            first = causes[0]
            message = first.message if isinstance(first, errors.InputError) else ""
            self._end(task, errors.InputError(message or f"an input was never made: {first}"))
        elif code == grpc.StatusCode.FAILED_PRECONDITION and early and not task.cancelling:
            self._defer(task)
        elif task.sent_before:
            self._in_background(task, self._fail, errors.from_status(code, message))
        else:
            self._end(task, errors.from_status(code, message))

    def _defer(self, task: Task) -> None:
        def resend() -> None:
            with self._changed:
                for tag in [] if self._closed else list(self._deferred):
                    self._enqueue(self._deferred.pop(tag))

        with self._changed:
            if not self._deferred:
                threading.Timer(_PAUSE_SECONDS, resend).start()
            self._deferred[task.request.tag] = task

    def _in_background(
        self, task: Task, step: Callable[..., None], *arguments: object
    ) -> Future[None]:
        """Runs a step that may block on another thread. An exception fails the job."""

        def guarded() -> None:
            try:
                step(task, *arguments)
            except Exception as error:
                self._fail(task, error)

        try:
            return self._threads.submit(guarded)
        except RuntimeError:
            self._end(task, errors.Cancelled("the pool was closed before the job ended"))
            return task.progress.ended

    def _prepare_again(self, task: Task) -> None:
        # A newer broker may read the same source under another hash.
        hashes = {
            old: self.broker.call("Prepare", source, v1.PreparedKernel).hash
            for old, source in task.sources.items()
        }
        for launch in task.request.submit.steps or [task.request.submit]:
            launch.kernel_hash = hashes[launch.kernel_hash]
        self._enqueue(task)

    def _send_inputs(self, task: Task, worker: Message, earlier: Future[Any] | None) -> None:
        # A worker that prefetches asks again once it is assigned the job.
        if earlier is not None:
            wait([earlier])
        arguments = task.request.submit.arguments
        tag = task.request.tag
        inputs = {
            arguments[at].array.buffer: array for at, array in task.large_inputs.copy().items()
        }
        try:
            if inputs:
                self.transfers.send_to_worker(worker, inputs)
        except errors.TransferError as error:
            with self._changed:
                answered = self._tasks.pop(tag, None) is None
            if not answered:
                self._relay(task, f"cannot send to the worker: {error}")

    def _relay(self, task: Task, reason: str) -> None:
        """Resubmits the job, with its large arrays going through the broker's store."""
        if task.cancelling:
            raise errors.Cancelled("cancelled at its user's request", job_id=task.id)
        submission = task.request.submit
        submission.staged = True
        submission.relay_reason = reason[:250]
        inputs, task.large_inputs = task.large_inputs, {}
        for position, array in inputs.items():
            self.transfers.stage(submission.arguments[position].array, array)
        self._enqueue(task)

    def _fetch_outputs(self, task: Task, job: Message) -> None:
        large = {one.name: one.array for one in job.outputs if one.array.buffer}
        outputs = {
            one.name: (empty_like if one.name in large else _inline_output)(one.array)
            for one in job.outputs
        }

        def get_all(peer: Any) -> None:
            for name, layout in large.items():
                peer.get(layout.buffer, bytes_of(outputs[name]), layout.checksum)

        if not job.HasField("outputs_at"):
            self.transfers.with_store(get_all)
            if task.request.HasField("submit"):
                self.releases.mark_fetched(job, *outputs)
            return self._end(task, (job, outputs))
        try:
            with self.transfers.open_peer(job.outputs_at) as worker:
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
        """Ends the job with a client-side error, and cancels it so that it does not run on."""
        with self._changed:
            # Remove the job first, or the caller might see the cancellation and not its cause.
            self._tasks.pop(task.request.tag, None)
        if task.was_submitted and not isinstance(error, errors.NoBroker):
            self.cancel_by_id(task.id)
        self._end(task, error)

    def _end(self, task: Task, outcome: tuple[Message, dict[str, NDArray]] | Exception) -> None:
        with self._changed:
            if task.progress.ended.done():
                return
            if isinstance(outcome, Exception):
                task.progress.ended.set_exception(outcome)
            else:
                task.progress.ended.set_result(None)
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
                reachable = self.cancel_by_id(task.id)
            self._end(task, make_error())
