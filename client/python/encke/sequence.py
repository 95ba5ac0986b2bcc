"""Launches that succeed or fail together."""

from collections.abc import Mapping
from contextvars import ContextVar, Token
from types import TracebackType
from typing import Any

import numpy as np

from encke import options as launch_options
from encke.arguments import Like, Same, Zeros
from encke.calls import Call
from encke.connection import Connection
from encke.context_sequence import run_sequence
from encke.errors import RequestError
from encke.job_launch import JobBuilder
from encke.jobs import Ended, Job
from encke.layouts import NDArray
from encke.storage import Storage, used_by_sequence

_MAX_STEPS = 16_384

_open: ContextVar["Sequence | None"] = ContextVar("encke_sequence", default=None)
open_sequence = _open.get


class Sequence:
    """Gathers the launches in its `with` block, and runs them at the end. Nothing leaves the device
    between them, and if one fails no array changes. Afterwards, `job` is their finished future."""

    def __init__(self, connection: Connection, repeat: int, options: Mapping[str, Any]) -> None:
        if repeat < 1:
            raise RequestError(f"a sequence's repeat must be at least 1, not {repeat}")
        if misplaced := options.keys() & launch_options.OF_LAUNCH:
            raise RequestError(f"give `{min(misplaced)}` to each launch, and not to the sequence")
        self.job: Job | None = None
        self._connection = connection
        self._repeat = repeat
        self._options = {name: launch_options.check(name, value) for name, value in options.items()}
        self._calls: list[Call] = []
        self._copies: dict[object, NDArray] = {}
        self._used: dict[Storage, bool] = {}
        self._token: Token[Sequence | None] | None = None

    def __enter__(self) -> "Sequence":
        if _open.get() is not None:
            raise RequestError("a sequence cannot be inside another")
        self._token = _open.set(self)
        used_by_sequence.set(self._used)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._token is not None:
            _open.reset(self._token)
        calls, self._calls, self._copies = self._calls, [], {}
        used = dict(self._used)
        self._used.clear()
        if error is not None or not calls:
            return
        connection = self._connection
        connection.client.check()
        with connection.write_locks.hold([one for one, written in used.items() if written]):
            result = run_sequence(connection, calls, used, self._repeat, self._options)
            if result is None:
                job = JobBuilder.of_sequence(connection, calls, self._repeat, self._options)
                result = job.run()
        # The future has no arrays, since holding their values would cost a copy at the next write.
        result._kept, result._outputs = {}, {}
        self.job = Job(self._connection, Ended(result, {}))

    def _add(self, call: Call) -> None:
        if len(self._calls) == _MAX_STEPS:
            raise RequestError(
                f"a sequence has at most {_MAX_STEPS} launches; use repeat= for more"
            )
        for name, value in call.options.items():
            if (
                name not in launch_options.OF_LAUNCH
                and self._options.setdefault(name, value) != value
            ):
                raise RequestError(
                    f"a sequence is placed as one, so its launches need the same `{name}`"
                )
        if self._options.get("variants"):
            raise RequestError("a sequence cannot have variants")
        written = call.written()
        for name, value in call.values.items():
            if isinstance(value, Zeros | Like | Same) or (
                name in written and name not in call.arrays
            ):
                raise RequestError(f"in a sequence, argument `{name}` must be from pool.array")
            if isinstance(value, np.ndarray):
                call.values[name] = self._copy_of(value)
        if symbols := call.options.get("symbols"):
            call.options = {
                **call.options,
                "symbols": {name: np.array(one) for name, one in symbols.items()},
            }
        self._calls.append(call)
        for storage, writes in call.storages().items():
            self._used[storage] = writes or self._used.get(storage, False)

    def _copy_of(self, array: NDArray) -> NDArray:
        """The caller may change a NumPy array before the next launch. Equal ones travel once."""
        data = array.tobytes()
        return self._copies.setdefault(
            (array.dtype, array.shape, data), np.ndarray(array.shape, array.dtype, data)
        )
