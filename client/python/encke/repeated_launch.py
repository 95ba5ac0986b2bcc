"""A shortcut for loops, which launch a kernel again and again on arrays that are already in place.

It halves the client's time for a launch. Whatever it does not recognise goes the general way.
"""

from collections.abc import Mapping
from typing import Any

from encke import _core
from encke import options as launch_options
from encke.arguments import Local
from encke.arrays import Array
from encke.calls import Call, add_argument
from encke.connection import Connection
from encke.context_set import Needs
from encke.context_work import ContextWork


def _is_constant(value: Any) -> bool:
    """Whether an equal value of the same type is sure to mean the same."""
    if type(value) is tuple:
        return all(type(one) is int for one in value)
    return value is None or type(value) in (int, float, bool, str, Local)


class RepeatedLaunch:
    def __init__(
        self,
        connection: Connection,
        call: Call,
        given: list[tuple[str, Any]],
        keys: tuple[str, ...],
    ) -> None:
        self._connection = connection
        self._kernel = call.signature.kernel
        self._options = {
            name: one for name, one in call.options.items() if name in launch_options.OF_LAUNCH
        }
        self._keys = keys
        self._count = len(given)
        with connection.lock:
            self._group = connection.contexts.group(Needs.of(call.signature.api, call.options))
        written = call.written()
        # Each has a position among all that is given, the positional arguments first.
        self._arrays: list[tuple[int, str, bool]] = []
        self._numbers: list[tuple[int, str]] = []
        self._constants: list[tuple[int, Any]] = []
        self._constant_arguments: dict[str, Any] = {}
        for position, (name, value) in enumerate(given):
            if type(value) is Array:
                self._arrays.append((position, name, name in written))
            elif name and type(value) in (int, float):
                self._numbers.append((position, name))
            else:
                self._constants.append((position, value))
                if name:
                    self._constant_arguments[name] = call.values[name]

    @staticmethod
    def of(
        connection: Connection, call: Call, arguments: tuple[Any, ...], named: Mapping[str, Any]
    ) -> "RepeatedLaunch | None":
        """For a call that has just started in a context. None if it has no shortcut."""
        parameters = list(call.signature.parameters)
        if call.options.get("symbols") or (arguments and type(arguments[0]) is tuple):
            return None
        # An option has no name here.
        given = list(zip(parameters, arguments, strict=False))
        given += [
            (name if name in parameters[len(arguments) :] else "", one)
            for name, one in named.items()
        ]
        for name, value in given:
            is_buffer = bool(name) and call.signature.parameters[name].holds_array
            if not (
                type(value) is Array or (_is_constant(value) and (value is None or not is_buffer))
            ):
                return None
        return RepeatedLaunch(connection, call, given, tuple(named))

    def start(
        self, arguments: tuple[Any, ...], named: dict[str, Any], atomic: bool
    ) -> ContextWork | None:
        given = (*arguments, *named.values()) if named else arguments
        if len(given) != self._count or tuple(named) != self._keys:
            return None
        for position, constant in self._constants:
            value = given[position]
            if value is not constant and not (
                type(value) is type(constant) and _is_constant(value) and value == constant
            ):
                return None
        request = _core.Request(self._kernel)
        for position, name in self._numbers:
            value = given[position]
            if type(value) is not float and type(value) is not int:
                return None
            request.text(name, repr(value))
        for name, value in self._constant_arguments.items():
            add_argument(request, name, value)
        launch_options.write_launch(self._options, request)
        with self._connection.lock:
            work = self._issue(given, request, atomic)
        if work is not None and not atomic:
            work.queue.throttle()
        return work

    def _issue(
        self, given: tuple[Any, ...], request: _core.Request, atomic: bool
    ) -> ContextWork | None:
        queue = None
        replicas = []
        written = {}
        for position, name, writes in self._arrays:
            array = given[position]
            if type(array) is not Array:
                return None
            values = array._storage.values
            queue = queue or next(iter(values.replicas), None)
            replica = values.replicas.get(queue) if queue else None
            _, shape, nbytes, text = array._layout
            if replica is None or replica.error is not None or not nbytes:
                return None
            if writes:
                if array._storage.writer or not array._storage.may_write_in_place():
                    return None
                written[name] = array
            replica.last_use = replica.queue.launches
            replicas.append(replica)
            request.device_array(name, replica.array, array._offset, nbytes, text, shape)
        if (
            queue is None
            or queue.stalled
            or not queue.has_connected
            or queue not in self._group.queues
        ):
            return None
        work = ContextWork(self._connection, queue)
        work.issue_resident(request, replicas, written, atomic)
        return work
