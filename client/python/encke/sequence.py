"""Launches that are placed, and retried, as one job."""

from collections.abc import Mapping
from contextvars import ContextVar, Token
from types import TracebackType
from typing import Any

import numpy as np
import xxhash

from encke import options as launch_options
from encke.arguments import Like, Same, Zeros, is_buffer
from encke.arrays import Array
from encke.errors import RequestError
from encke.job_runner import JobRunner
from encke.jobs import Job
from encke.submission import SubmissionBuilder
from encke.wire import Message, NDArray, bytes_of

_open: ContextVar["Sequence | None"] = ContextVar("encke_sequence", default=None)


def open_sequence() -> "Sequence | None":
    return _open.get()


class Sequence:
    """Gathers the launches in its `with` block, and runs them as one job at the end. Nothing leaves
    the device between them. Afterwards, `job` is that job."""

    def __init__(self, runner: JobRunner, repeat: int, options: Mapping[str, Any]) -> None:
        if repeat < 1 or options.keys() & launch_options.OF_LAUNCH:
            raise RequestError("a sequence runs at least once, and its sizes are its launches'")
        self.job: Job | None = None
        self._runner = runner
        self._repeat = repeat
        self._options = dict(options)
        self._steps: list[tuple[Message, Message, Mapping[str, Any], dict[str, Any], Any]] = []
        self._copies: dict[object, NDArray] = {}
        self._written: dict[int, Array] = {}
        self._token: Token[Sequence | None] | None = None

    def __enter__(self) -> "Sequence":
        if _open.get() is not None:
            raise RequestError("a sequence cannot be inside another")
        self._token = _open.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._token is not None:
            _open.reset(self._token)
        try:
            if error is None and self._steps:
                self.job = self._build().run()
        finally:
            for array in self._written.values():
                array._pending = False
            self._steps, self._copies, self._written = [], {}, {}

    def _add(
        self,
        prepared: Message,
        source: Message,
        options: Mapping[str, Any],
        values: dict[str, Any],
        parameters: Mapping[str, Message],
    ) -> None:
        for name, value in options.items():
            if (
                name not in launch_options.OF_LAUNCH
                and self._options.setdefault(name, value) != value
            ):
                raise RequestError(f"a sequence is one job, so its launches need the same `{name}`")
        for name, value in values.items():
            parameter = parameters.get(name)
            written = is_buffer(value, parameter) and (parameter is None or parameter.written)
            if isinstance(value, Zeros | Like | Same) or (written and not isinstance(value, Array)):
                raise RequestError(f"in a sequence, argument `{name}` must be from pool.array")
            if written:
                self._written[id(value)] = value
                value._pending = True
        # The caller may change a NumPy array before the next launch. Equal ones travel once.
        own = {
            name: self._copy_of(value) if isinstance(value, np.ndarray) else value
            for name, value in values.items()
        }
        self._steps.append((prepared, source, options, own, parameters))

    def _copy_of(self, array: NDArray) -> NDArray:
        key = (array.dtype, array.shape, xxhash.xxh3_128_digest(bytes_of(array)))
        if key not in self._copies:
            self._copies[key] = array.copy()
        return self._copies[key]

    def _build(self) -> SubmissionBuilder:
        builder = SubmissionBuilder(self._runner, self._options)
        builder.submission.rounds = self._repeat
        # The job's own name for each buffer.
        names: dict[int, str] = {}
        written: dict[str, Array] = {}
        for prepared, source, options, values, parameters in self._steps:
            step = builder.submission.steps.add(kernel_hash=prepared.hash)
            builder.sources[prepared.hash] = source
            launch_options.write_launch(options, step)
            for name, value in values.items():
                parameter = parameters.get(name)
                if not is_buffer(value, parameter):
                    builder.add(step, name, value, by_value=True)
                    continue
                key = id(value)
                if key not in names:
                    names[key] = f"{name}-{len(names)}"
                    builder.add(builder.submission, names[key], value)
                builder.add(step, name, Same(names[key]))
                if isinstance(value, Array) and (parameter is None or parameter.written):
                    written[names[key]] = value
        for name, array in written.items():
            builder.keep(name, array._layout, handle=array)
        return builder
