"""A submission in the making: its arrays, what it keeps, and what comes back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from encke import options as launch_options
from encke.arguments import Like, Local, Same, Zeros
from encke.arrays import Array, Layout
from encke.errors import RequestError, from_job
from encke.job_runner import Engine, inline_outputs
from encke.jobs import Job, Result
from encke.pending_job import Buffer
from encke.wire import MAX_INLINE_BYTES, Message, NDArray, describe, random_id, v1

# The broker takes 4 MiB, which must hold the rest of the submission too.
_MAX_INLINE_TOTAL_BYTES = 3 << 20
_MAX_SUBMISSION_BYTES = 4 << 20


class Draft:
    def __init__(self, engine: Engine, options: Mapping[str, Any]) -> None:
        self._engine = engine
        self.request = v1.RunRequest()
        self.submission = self.request.submit
        self.submission.id = random_id()
        launch_options.write_placement(options, self.submission)
        self.sources: dict[str, Message] = {}
        self._large_inputs: dict[int, NDArray] = {}
        self._inline_bytes = 0
        self._taken: list[Buffer] = []
        # By argument: what stays in the pool, and the handles that are to follow it.
        self._kept: dict[str, Layout] = {}
        self._followers: dict[str, Array] = {}
        self._given_back: list[str] = []

    def add(self, part: Message, name: str, value: Any, by_value: bool = False) -> None:
        """`part` is the submission or one of its steps, and `value` has been normalised."""
        argument = part.arguments.add(name=name)
        if isinstance(value, str):
            argument.text = value
        elif isinstance(value, np.ndarray | bytes):
            self._add_array(argument.array, value, by_value)
        elif isinstance(value, Array):
            if value._engine is not self._engine:
                raise RequestError(f"argument `{name}` belongs to another connection to a pool")
            argument.array.pooled = value.id
            self._taken.append(value._buffer)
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
            layout.buffer = self._engine.shipping.new_name()
            self._large_inputs[len(self.submission.arguments) - 1] = array

    def keep(self, name: str, layout: Layout, follower: Array | None = None) -> None:
        """Leaves what the job writes there in the pool."""
        self.submission.keep.append(name)
        self._kept[name] = layout
        if follower is not None:
            self._followers[name] = follower
        elif layout.nbytes <= MAX_INLINE_BYTES:
            self.submission.outputs.append(name)

    def give_back(self, name: str) -> None:
        """Has what the job writes there come back."""
        self._given_back.append(name)

    def submit(self, borrow: bool) -> Job:
        """Unless it may `borrow` them until the job has ended, it copies the large arrays."""
        submission = self.submission
        if self._kept:
            submission.holder = self._engine.holder
            # A job that keeps a buffer returns only those that it is asked for.
            submission.outputs.extend(self._given_back)
        self._check_size()
        if self._large_inputs and (self._kept or submission.detached):
            # Only from inputs that the broker has can a lost buffer be computed again.
            submission.staged = True
            submission.ends_with_client = not submission.detached
            while self._large_inputs:
                position, array = self._large_inputs.popitem()
                self._engine.shipping.stage(submission.arguments[position].array, array)
        job = Job(self._engine, self.request, submission.id)
        task = job._task
        task.sources, task.taken = self.sources, self._taken
        task.large_inputs = {
            at: array if borrow else array.copy() for at, array in self._large_inputs.items()
        }
        task.size_bytes = self._inline_bytes + sum(a.nbytes for a in task.large_inputs.values())
        for name, layout in self._kept.items():
            task.kept.append(self._engine.buffer(f"{job.id}:{name}", task.fate))
            job._kept[name] = Array(self._engine, task.kept[-1], layout)
        self._engine.admit(task)
        for name, follower in self._followers.items():
            follower._buffer = job._kept[name]._buffer
        return job

    def result(self) -> Result:
        """As `run`, but more quickly for a job that needs only the broker."""
        if not (self._large_inputs or self._kept or self._taken):
            self._check_size()
            if (job := self._engine.line.run(self.request)) is not None:
                if job.HasField("failure"):
                    raise from_job(job)
                if (outputs := inline_outputs(job)) is not None:
                    del job.outputs[:]
                    return Result(self._engine, job, outputs, {})
        return self.run().result()

    def _check_size(self) -> None:
        if self.submission.ByteSize() > _MAX_SUBMISSION_BYTES:
            raise RequestError("without its large arrays, a job may take at most 4 MiB")

    def run(self) -> Job:
        """Submits it and waits. If it does not succeed, the arrays that it wrote are as before."""
        before = [(array, array._buffer) for array in self._followers.values()]
        job = self.submit(borrow=True)
        try:
            job.result()
        except BaseException:
            for array, buffer in before:
                array._buffer = buffer
            job.cancel()
            if self.submission.detached:
                # It goes on after its acknowledgement, and the caller never learns its id.
                self._engine.withdraw(job.id)
            raise
        return job
