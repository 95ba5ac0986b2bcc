"""Builds a job's submission: its arguments, the buffers that it keeps, and its outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from encke import options as launch_options
from encke.arguments import Like, Local, Same, Zeros
from encke.arrays import Array, Layout
from encke.errors import RequestError, from_job
from encke.job_runner import JobRunner, inline_outputs
from encke.jobs import Job, Result
from encke.task import Buffer
from encke.wire import MAX_INLINE_BYTES, Message, NDArray, describe, random_id, v1

# The broker takes 4 MiB, which must hold the rest of the submission too.
_MAX_INLINE_TOTAL_BYTES = 3 << 20
_MAX_SUBMISSION_BYTES = 4 << 20


class SubmissionBuilder:
    def __init__(self, runner: JobRunner, options: Mapping[str, Any]) -> None:
        self._runner = runner
        self.request = v1.RunRequest()
        self.submission = self.request.submit
        self.submission.id = random_id()
        launch_options.write_placement(options, self.submission)
        self.sources: dict[str, Message] = {}
        self._large_inputs: dict[int, NDArray] = {}
        self._inline_bytes = 0
        self._pooled_inputs: list[Buffer] = []
        # By argument name: the buffers to keep, and the Arrays that will then refer to them.
        self._kept: dict[str, Layout] = {}
        self._handles: dict[str, Array] = {}
        self._outputs: list[str] = []

    def add(self, part: Message, name: str, value: Any, by_value: bool = False) -> None:
        """`part` is the submission or one of its steps, and `value` has been normalised."""
        argument = part.arguments.add(name=name)
        if isinstance(value, str):
            argument.text = value
        elif isinstance(value, np.ndarray | bytes):
            self._add_array(argument.array, value, by_value)
        elif isinstance(value, Array):
            if value._runner is not self._runner:
                raise RequestError(f"argument `{name}` belongs to another connection to a pool")
            argument.array.pooled = value.id
            self._pooled_inputs.append(value._buffer)
        elif isinstance(value, Zeros):
            argument.array.zeros = True
            argument.array.shape.extend(value.shape)
            if value.dtype is not None:
                describe(argument.array, value.dtype, ())
        elif isinstance(value, Like):
            argument.like = value.name
        elif isinstance(value, Same):
            argument.same = value.name
        elif isinstance(value, Local):
            argument.local_bytes = value.size_bytes
        else:
            argument.null = True

    def _add_array(self, layout: Message, value: NDArray | bytes, by_value: bool) -> None:
        # Plain bytes have no type to check.
        array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        if array is value:
            describe(layout, array.dtype, array.shape)
        fits = self._inline_bytes + array.nbytes <= _MAX_INLINE_TOTAL_BYTES
        if by_value or (array.nbytes <= MAX_INLINE_BYTES and fits):
            layout.data = array.tobytes()
            self._inline_bytes += array.nbytes
        else:
            layout.size_bytes = array.nbytes
            layout.buffer = self._runner.transfers.new_name()
            self._large_inputs[len(self.submission.arguments) - 1] = array

    def keep(self, name: str, layout: Layout, handle: Array | None = None) -> None:
        """Keeps the buffer `name` in the pool. `handle`, if given, then refers to it."""
        self.submission.keep.append(name)
        self._kept[name] = layout
        if handle is not None:
            self._handles[name] = handle
        elif layout.nbytes <= MAX_INLINE_BYTES:
            self.submission.outputs.append(name)

    def add_output(self, name: str) -> None:
        """Asks for the buffer `name` to be returned to the client."""
        self._outputs.append(name)

    def submit(self, borrow: bool) -> Job:
        """Copies the large arrays, unless it may `borrow` them until the job has ended."""
        submission = self.submission
        if self._kept:
            submission.holder = self._runner.holder
            # A job that keeps a buffer returns only those that it is asked for.
            submission.outputs.extend(self._outputs)
        self._check_size()
        if self._large_inputs and (self._kept or submission.detached):
            # A lost buffer can be recomputed only if the broker has the job's inputs.
            submission.staged = True
            submission.ends_with_client = not submission.detached
            while self._large_inputs:
                position, array = self._large_inputs.popitem()
                self._runner.transfers.stage(submission.arguments[position].array, array)
        job = Job(self._runner, self.request, submission.id)
        task = job._task
        task.sources, task.pooled_inputs = self.sources, self._pooled_inputs
        task.large_inputs = {
            at: array if borrow else array.copy() for at, array in self._large_inputs.items()
        }
        task.size_bytes = self._inline_bytes + sum(a.nbytes for a in task.large_inputs.values())
        for name, layout in self._kept.items():
            task.kept.append(self._runner.buffer(f"{job.id}:{name}", task.progress))
            job._kept[name] = Array(self._runner, task.kept[-1], layout)
        self._runner.submit(task)
        for name, handle in self._handles.items():
            handle._buffer = job._kept[name]._buffer
        return job

    def result(self) -> Result:
        """Like `run`, but a job that needs only the broker takes the faster DirectStream."""
        if not (self._large_inputs or self._kept or self._pooled_inputs):
            self._check_size()
            if (job := self._runner.direct_stream.run(self.request)) is not None:
                if job.HasField("failure"):
                    raise from_job(job)
                if (outputs := inline_outputs(job)) is not None:
                    del job.outputs[:]
                    return Result(self._runner, job, outputs, {})
        return self.run().result()

    def _check_size(self) -> None:
        if self.submission.ByteSize() > _MAX_SUBMISSION_BYTES:
            raise RequestError("without its large arrays, a job may take at most 4 MiB")

    def run(self) -> Job:
        """Submits the job and waits. On failure, the Arrays that it writes keep their values."""
        before = [(array, array._buffer) for array in self._handles.values()]
        job = self.submit(borrow=True)
        try:
            job.result()
        except BaseException:
            for array, buffer in before:
                array._buffer = buffer
            job.cancel()
            if self.submission.detached:
                # A detached job would run on, and the caller would never learn its id.
                self._runner.cancel_by_id(job.id)
            raise
        return job
