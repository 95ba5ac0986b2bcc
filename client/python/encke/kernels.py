"""A kernel that the broker has read, and the ways to launch it."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from encke import _core, context_launch, job_launch
from encke import options as launch_options
from encke.calls import Call, add_argument
from encke.connection import Connection, Settings
from encke.context_work import ContextWork
from encke.errors import EnckeError, InputError, RequestError
from encke.job_launch import BrokerWork, JobBuilder
from encke.job_template import JobTemplate
from encke.jobs import Job, Record, Result, Work
from encke.options import LaunchOptions
from encke.repeated_launch import RepeatedLaunch
from encke.sequence import open_sequence
from encke.signatures import Signature
from encke.storage import Storage
from encke.tuning import Tuning

if TYPE_CHECKING:
    from typing import Unpack

# How many jobs of a map are unfinished at once.
_MAP_WINDOW = 256
_CANCEL_WAIT_SECONDS = 2.0
_NOT_RUN_YET = Record("", "", 0, "", (0, 0, 0, 0))


class Launch:
    """A kernel with some or all of its options. Arguments go by position or by name, and further
    options by name, unless the kernel has a parameter of that name. It can be pickled."""

    def __init__(
        self, pool: Connection | Settings, signature: Signature, options: dict[str, Any]
    ) -> None:
        # An unpickled kernel connects only when it is used.
        self._pool = pool
        self._signature = signature
        self._options = options
        self._repeated: RepeatedLaunch | None = None

    @property
    def _connection(self) -> Connection:
        if not isinstance(self._pool, Connection):
            self._pool = Connection.of(self._pool)
        return self._pool

    def launch(self, **options: Unpack[LaunchOptions]) -> Launch:
        """The same kernel with these options too."""
        checked = {name: launch_options.check(name, value) for name, value in options.items()}
        return Launch(self._pool, self._signature, self._options | checked)

    def __call__(self, /, *arguments: Any, **named: Any) -> Result:
        """Runs the kernel and waits. NumPy arrays are never changed: the result has new ones."""
        connection = self._connection
        if (sequence := open_sequence()) is not None:
            sequence._add(Call(self._signature, self._options, arguments, named))
            return Result(None, _NOT_RUN_YET, {}, {})
        repeated = self._repeated
        work = repeated.start(arguments, named, atomic=True) if repeated else None
        if work is None:
            call = self._bind(arguments, named)
            if not call.arrays:
                return JobBuilder.of_call(connection, call, keep=False, borrow=True).run()
            with connection.write_locks.hold(call.written_storages()):
                work = context_launch.start(connection, call, keep=False, atomic=True)
                if work is None:
                    return JobBuilder.of_call(connection, call, keep=False, borrow=True).run()
            self._repeated = RepeatedLaunch.of(connection, call, arguments, named)
        try:
            work.wait(None)
        except BaseException:
            work.cancel()
            raise
        return work.result()

    def submit(self, /, *arguments: Any, **named: Any) -> Job:
        """Gives a future at once. What the kernel writes stays in the pool, as `job[NAME]`."""
        connection = self._connection
        work: Work | None = None
        if self._repeated is not None and open_sequence() is None:
            work = self._repeated.start(arguments, named, atomic=False)
        if work is None:
            call = self._bind(arguments, named)
            work = self._start(call, keep=True)
            if type(work) is ContextWork:
                self._repeated = RepeatedLaunch.of(connection, call, arguments, named)
        return Job(connection, work)

    async def run_async(self, /, *arguments: Any, **named: Any) -> Result:
        """Like calling the kernel, but for asyncio. Cancelling the task cancels the job."""
        call = self._bind(arguments, named)
        call.copy_arrays()
        submitting = asyncio.ensure_future(
            asyncio.to_thread(lambda: Job(self._connection, self._start(call, atomic=True)))
        )
        try:
            job = await asyncio.shield(submitting)
        except asyncio.CancelledError:
            with suppress(EnckeError):
                await asyncio.to_thread((await submitting).cancel)
            raise
        return await job

    def map(self, inputs: Iterable[Mapping[str, Any]], /, **common: Any) -> Iterator[Result]:
        """Runs a job for each mapping of arguments and options, many at once, and gives the results
        in order. At the first that fails, or if the caller stops early, the rest are cancelled. As
        with a call, a pool array is then as that launch found it."""
        launch, common = self._with_options_from(common)
        started: deque[Any] = deque()
        # The storages that the launches in `started` may write.
        changing: set[Storage] = set()
        template = None
        try:
            for position, given in enumerate(inputs):
                named = as_dict(given)
                work: Work | None = template.submit(named) if template else None
                if work is None:
                    call = launch._bind((), common | named)
                    if changing and not changing.isdisjoint(call.storages()):
                        changing.clear()
                        while started:
                            yield _next_result(started)
                    written = call.written_storages()
                    changing.update(written)
                    work = launch._start(call, atomic=bool(written), spread=True)
                    if position == 0:
                        template = JobTemplate.of(launch._connection, call, common, named)
                started.append(work)
                while started and (len(started) >= _MAP_WINDOW or started[0].wait(0)):
                    yield _next_result(started)
                if not started:
                    changing.clear()
            while started:
                yield _next_result(started)
        finally:
            with suppress(EnckeError):
                _cancel_all(started)

    def detach(self, /, *arguments: Any, **named: Any) -> str:
        """Gives the id of a job that outlives this program, once it is durable. See Pool.wait."""
        return self._detached(arguments, named, borrow=True).run().id

    def tune(self, /, *arguments: Any, runs: int = 50, **named: Any) -> list[Tuning]:
        """Tries so many configurations now, on each kind of device. No array is changed."""
        call = self._bind(arguments, named)
        request = JobBuilder.of_call(self._connection, call, keep=False, borrow=False).request
        return [Tuning.of(*kind) for kind in self._connection.client.tune(request, runs)]

    def _detached(
        self, arguments: tuple[Any, ...], named: Mapping[str, Any], borrow: bool
    ) -> JobBuilder:
        builder = JobBuilder.of_call(
            self._connection, self._bind(arguments, named), keep=False, borrow=borrow
        )
        if builder.writes_pool_array:
            raise RequestError("a detached job cannot write an array that goes with this program")
        builder.request.detach()
        return builder

    def _bind(self, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Call:
        self._connection.client.check()
        if open_sequence() is not None:
            raise RequestError(
                "in a sequence, call a kernel: its launches are not jobs of their own"
            )
        return Call(self._signature, self._options, arguments, named)

    def _start(
        self, call: Call, keep: bool = False, atomic: bool = False, spread: bool = False
    ) -> Work:
        connection = self._connection
        if not call.arrays:
            return JobBuilder.of_call(connection, call, keep, borrow=False).submit()
        with connection.write_locks.hold(call.written_storages()):
            return self._start_on_arrays(call, keep, atomic, spread)

    def _start_on_arrays(self, call: Call, keep: bool, atomic: bool, spread: bool) -> Work:
        connection = self._connection
        try:
            if work := context_launch.start(connection, call, keep, atomic, spread):
                return work
            if not atomic and any(storage.declared for storage in call.written_storages()):
                # A refusal must come now, or it would leave the array without values.
                connection.client.dry_run(call.dry_run_request(call.options))
            return JobBuilder.of_call(connection, call, keep, borrow=False).submit(atomic)
        except InputError as error:
            if atomic:
                raise
            written = call.written()
            arrays = {name: array for name, array in call.arrays.items() if name in written}
            return job_launch.failed(
                error, arrays, {name: call.layout(name) for name in written}, connection
            )

    def _with_options_from(self, named: dict[str, Any]) -> tuple[Launch, dict[str, Any]]:
        """Binds the options among `named` once, and returns the arguments that are left."""
        options = launch_options.NAMES - self._signature.parameters.keys()
        launch = self.launch(**{name: value for name, value in named.items() if name in options})
        return launch, {name: value for name, value in named.items() if name not in options}

    def _as_variant(self, arguments: Mapping[str, Any] | None = None) -> _core.Request:
        call = Call(self._signature, self._options, (), arguments or {})
        if call.arrays:
            raise RequestError('a variant takes the job\'s buffers: name one as in encke.same("x")')
        request = call.request()
        launch_options.write_placement({"require": call.options.get("require")}, request)
        for name, value in call.values.items():
            add_argument(request, name, value)
        return request

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self._pool.settings if isinstance(self._pool, Connection) else self._pool
        return type(self), (settings.for_pickle(), self._signature, self._options)

    def __repr__(self) -> str:
        return repr(self._signature)


class Kernel(Launch):
    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self._signature.parameters)

    def dtype(self, parameter: str) -> np.dtype[Any]:
        """What that parameter is or points to. For a struct, a structured type with its padding,
        nested as the struct is. A union is given as the first of its largest members."""
        found = self._signature.parameters.get(parameter)
        if found is None or found.dtype is None:
            self._signature.check_readable()
            raise RequestError(f"{self!r} has no parameter `{parameter}` whose type is known")
        return found.dtype


@dataclass(frozen=True)
class Variant:
    """A variant with arguments of its own. Each other parameter takes the job's of that name."""

    launch: Launch
    arguments: Mapping[str, Any]

    def _as_variant(self) -> _core.Request:
        return self.launch._as_variant(self.arguments)


def variant(launch: Launch, /, **arguments: Any) -> Variant:
    """For the option `variants`, if a variant's parameters differ from the kernel's."""
    return Variant(launch, arguments)


def as_dict(named: Mapping[str, Any]) -> dict[str, Any]:
    if type(named) is dict:
        return named
    if not isinstance(named, Mapping):
        raise RequestError("each input of a map is a dict of arguments by name")
    return dict(named)


def _next_result(started: deque[Any]) -> Result:
    work = started[0]
    work.wait(None)
    started.popleft()
    result: Result = work.result(may_block=True) if type(work) is BrokerWork else work.result()
    return result


def _cancel_all(started: deque[Any]) -> None:
    # In reverse, or each job would start as the one before it is stopped.
    for work in reversed(started):
        if isinstance(work, ContextWork):
            work.abandon()
        else:
            work.cancel()
    for work in started:
        work.cancel()
        work.wait(_CANCEL_WAIT_SECONDS)
