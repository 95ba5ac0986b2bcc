"""A kernel that the broker has read, and the ways to launch it."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Unpack

import numpy as np

from encke import options as launch_options
from encke.arguments import Same, is_buffer, layout_of, normalise, normalise_symbols
from encke.arrays import Array
from encke.dtypes import element_dtype
from encke.errors import EnckeError, RequestError
from encke.job_runner import JobRunner
from encke.jobs import Job, Result
from encke.options import LaunchOptions
from encke.sequence import open_sequence
from encke.submission import SubmissionBuilder
from encke.wire import Message, v1

# How many jobs of a map are unfinished at once.
_MAP_WINDOW = 256
_SIZED = frozenset({"global_size", "grid"})


class Launch:
    """A kernel with some or all of its options. Arguments go by position or by name, and further
    options by name, unless the kernel has a parameter of that name."""

    def __init__(
        self, runner: JobRunner, source: Message, prepared: Message, options: Mapping[str, Any]
    ) -> None:
        self._runner = runner
        self._source = source
        self._prepared = prepared
        self._options = options
        # Empty for a kernel that the broker could not parse, whose arguments have only positions.
        self._parameters = {
            parameter.name or str(position): parameter
            for position, parameter in enumerate(prepared.signature.parameters)
        }

    def launch(self, **options: Unpack[LaunchOptions]) -> "Launch":
        """The same kernel with these options too."""
        launch_options.write_placement(options, v1.Submission())
        return Launch(self._runner, self._source, self._prepared, {**self._options, **options})

    def __call__(self, /, *arguments: Any, **named: Any) -> Result:
        """Runs the kernel and waits. NumPy arrays are never changed: the result has new ones."""
        values, options = self._bind(arguments, named)
        if (sequence := open_sequence()) is not None:
            sequence._add(self._prepared, self._source, options, values, self._parameters)
            return Result(self._runner, v1.Job(), {}, {})
        return self._build(values, options, keep=False).result()

    def submit(self, /, *arguments: Any, **named: Any) -> Job:
        """Gives a future at once. What the kernel writes stays in the pool, as `job[NAME]`."""
        return self._build(*self._bind(arguments, named), keep=True).submit(borrow=False)

    async def run_async(self, /, *arguments: Any, **named: Any) -> Result:
        """Like calling the kernel, but for asyncio. Cancelling the task cancels the job."""
        builder = self._build(*self._bind(arguments, named), keep=False)
        submitting = asyncio.ensure_future(asyncio.to_thread(builder.submit, borrow=False))
        try:
            job = await asyncio.shield(submitting)
        except asyncio.CancelledError:
            with suppress(EnckeError):
                await asyncio.to_thread((await submitting).cancel)
            raise
        return await job

    def map(self, inputs: Iterable[Mapping[str, Any]], /, **common: Any) -> Iterator[Result]:
        """Runs a job for each mapping of arguments and options, many at once, and gives the results
        in order. At the first that fails, or if the caller stops early, the rest are cancelled."""
        jobs: deque[Job] = deque()
        try:
            for named in inputs:
                if not isinstance(named, Mapping):
                    raise RequestError("each input of a map is a dict of arguments by name")
                builder = self._build(*self._bind((), {**common, **named}), keep=False)
                jobs.append(builder.submit(borrow=False))
                while jobs and (len(jobs) >= _MAP_WINDOW or jobs[0].done()):
                    yield jobs[0].result()
                    jobs.popleft()
            while jobs:
                yield jobs[0].result()
                jobs.popleft()
        finally:
            # Cancel in reverse, or each job would start as the one before it is stopped.
            with suppress(EnckeError):
                for job in reversed(jobs):
                    job.cancel()

    def detach(self, /, *arguments: Any, **named: Any) -> str:
        """Gives the id of a job that outlives this program, once it is durable. See Pool.wait."""
        builder = self._build(*self._bind(arguments, named), keep=False)
        if builder.submission.keep:
            raise RequestError("a detached job cannot write an array that goes with this program")
        builder.submission.detached = True
        return builder.run().id

    def _bind(
        self, arguments: tuple[Any, ...], named: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the arguments by name, and all the options."""
        options = dict(self._options)
        if arguments and type(arguments[0]) is tuple and _SIZED.isdisjoint({*options, *named}):
            arguments = self._take_sizes(arguments, options)
        names = list(self._parameters) or [str(position) for position in range(len(arguments))]
        if len(arguments) > len(names):
            raise RequestError(f"{self!r} has no place for {len(arguments)} arguments")
        values = dict(zip(names, arguments, strict=False))
        for name, value in named.items():
            if name in launch_options.NAMES and (name not in self._parameters or name in values):
                options[name] = value
            elif name in values:
                raise RequestError(f"argument `{name}` is given twice")
            elif name in self._parameters:
                values[name] = value
            else:
                known = ", ".join(sorted(launch_options.NAMES))
                raise RequestError(f"`{name}` is no parameter of {self!r}, nor one of {known}")
        if "symbols" in options:
            options["symbols"] = normalise_symbols(options["symbols"], self._prepared.signature)
        return {
            name: normalise(value, self._parameters.get(name), name)
            for name, value in values.items()
        }, options

    def _take_sizes(self, given: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
        """Moves leading sizes, as CuPy and PyOpenCL pass them, to `options`. Returns the rest."""
        if len(given) == len(self._parameters) + 2 and not isinstance(given[-1], tuple):
            options["global_size"], options["local_size"], *rest = given
            return tuple(rest)
        match given:
            case (grid, tuple() as block, tuple() as arguments):
                options.update(grid=grid, block=block)
                return arguments
        return given

    def _build(
        self, values: dict[str, Any], options: Mapping[str, Any], keep: bool
    ) -> SubmissionBuilder:
        if open_sequence() is not None:
            raise RequestError(
                "in a sequence, call a kernel: its launches are not jobs of their own"
            )
        builder = SubmissionBuilder(self._runner, options)
        submission = builder.submission
        submission.kernel_hash = self._prepared.hash
        submission.return_written = True
        builder.sources[self._prepared.hash] = self._source
        launch_options.write_launch(options, submission)
        # An Array that is given twice is one piece of memory, under its first name.
        first_names: dict[int, str] = {}
        written: dict[str, None] = {}
        for name, value in values.items():
            parameter = self._parameters.get(name)
            owner = first_names.setdefault(id(value), name) if isinstance(value, Array) else name
            buffer = is_buffer(value, parameter)
            builder.add(
                submission, name, value if owner == name else Same(owner), by_value=not buffer
            )
            if buffer and (parameter is None or parameter.written):
                aliased = isinstance(value, Same) and value.name in values
                written[value.name if aliased else owner] = None
        for name in written:
            handle = values[name] if isinstance(values[name], Array) else None
            if keep or handle is not None:
                builder.keep(
                    name, layout_of(values[name], self._parameters.get(name), values), handle
                )
            else:
                builder.add_output(name)
        return builder

    def __repr__(self) -> str:
        parameters = (f"{one.type_name} {name}" for name, one in self._parameters.items())
        return f"{self._prepared.signature.name or self._source.entry}({', '.join(parameters)})"


class Kernel(Launch):
    @property
    def name(self) -> str:
        return str(self._prepared.signature.name or self._source.entry)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self._parameters)

    def dtype(self, parameter: str) -> np.dtype[Any]:
        """What that parameter is or points to. For a struct, a structured type with its padding,
        nested as the struct is. A union is given as the first of its largest members."""
        found = self._parameters.get(parameter)
        if found is None or not (found.scalar or found.members):
            raise RequestError(f"{self!r} has no parameter `{parameter}` whose type is known")
        return element_dtype(found)
