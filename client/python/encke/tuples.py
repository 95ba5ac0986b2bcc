"""The pool's tuple space, through which programs can share work and facts of their own."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from encke import _core
from encke.connection import Connection
from encke.errors import NotFound, RequestError
from encke.fields import Value, from_fields, to_json

# A longer wait is made of several, so that Ctrl-C ends it.
_WAIT_STEP_SECONDS = 0.25
_PAGE = 1000
_TEXT = "type.googleapis.com/google.protobuf.StringValue"

# For each field: its value, a pair of the least and the most (either may be None), or `...`.
Conditions = Mapping[str, Any]


@dataclass(frozen=True)
class Tuple:
    id: int
    type: str
    key: str
    fields: dict[str, Value]
    # None unless it has a body of text.
    body: str | None
    # The lease that it ends with, and the one that it is taken under. Each is 0 for none.
    lease: int
    taken_by: int

    @staticmethod
    def of(found: _core.Message) -> "Tuple":
        body = found.body.unpack_text() if found.body.type_url == _TEXT else None
        return Tuple(
            found.id,
            found.type,
            found.key,
            from_fields(found.fields),
            body,
            found.lease,
            found.taken_by,
        )


def _condition(name: str, wanted: Any) -> dict[str, Any]:
    what = f"the condition on `{name}`"
    if wanted is ...:
        return {"field": name}
    if not isinstance(wanted, tuple):
        return {"field": name, "equals": to_json(wanted, what)}
    if len(wanted) != 2:
        raise RequestError(f"{what} is a range, and so needs its least and its most value")
    bounds = zip(("lower", "upper"), wanted, strict=True)
    return {"field": name} | {
        end: {"value": to_json(one, what)} for end, one in bounds if one is not None
    }


class TupleSpace:
    """Each call that waits takes a `timeout` in seconds, or None for no limit."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def put(
        self,
        type: str,
        fields: Mapping[str, Any] | None = None,
        *,
        key: str = "",
        body: str | None = None,
        replace: bool = False,
        lease: int = 0,
    ) -> int:
        """Writes a tuple, and returns its id. It vanishes when the `lease` ends."""
        named = [
            {"name": name, "value": to_json(one, f"the field `{name}`")}
            for name, one in (fields or {}).items()
        ]
        written: dict[str, Any] = {"type": type, "key": key, "fields": named, "lease": str(lease)}
        if body is not None:
            written["body"] = {"@type": _TEXT, "value": body}
        return self.transact([{"out": {"tuple": written, "replace": replace}}])[0][0].id

    def read(
        self,
        type: str,
        where: Conditions | None = None,
        *,
        key: str = "",
        after: int = 0,
        timeout: float | None = 0,
    ) -> Tuple | None:
        """The oldest match with an id above `after`, or None if none comes in time."""
        return self._await("rd", {"template": _template(type, where, key, after)}, timeout)

    def read_all(self, type: str, where: Conditions | None = None) -> list[Tuple]:
        found: list[Tuple] = []
        while True:
            template = _template(type, where, "", found[-1].id if found else 0)
            page = self.transact(
                [{"rd": {"template": template, "limit": _PAGE, "optional": True}}]
            )[0]
            if not page:
                return found
            found += page

    def take(
        self,
        type: str,
        where: Conditions | None = None,
        *,
        key: str = "",
        lease: int = 0,
        timeout: float | None = 0,
    ) -> Tuple | None:
        """Removes the oldest match. Under a `lease`, it returns if that ends before `settle`."""
        return self._await(
            "in", {"template": _template(type, where, key, 0), "lease": str(lease)}, timeout
        )

    def settle(self, taken: Tuple) -> None:
        """Permanently removes a tuple that was taken under a lease."""
        self.transact([{"settle": {"id": str(taken.id), "lease": str(taken.taken_by)}}])

    def lease(self, seconds: float) -> int:
        """A new lease, which ends after this long unless it is renewed."""
        return self._connection.client.lease(json.dumps({"ttl_seconds": seconds}))

    def renew(self, lease: int) -> None:
        self._connection.client.lease(json.dumps({"lease": str(lease)}))

    def revoke(self, lease: int) -> None:
        self._connection.client.lease(json.dumps({"lease": str(lease), "revoke": True}))

    def transact(self, operations: list[dict[str, Any]]) -> list[list[Tuple]]:
        """Applies encke.v1.Operations, in protobuf's JSON, atomically. Gives the tuples of each."""
        return self._transact(operations, 0)

    def _transact(self, operations: list[dict[str, Any]], wait_seconds: float) -> list[list[Tuple]]:
        reply = self._connection.client.transact(
            json.dumps({"operations": operations, "wait_seconds": wait_seconds})
        )
        return [[Tuple.of(found) for found in result.tuples] for result in reply.results]

    def _await(self, verb: str, match: dict[str, Any], timeout: float | None) -> Tuple | None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            with suppress(NotFound):
                return self._transact([{verb: match}], min(left, _WAIT_STEP_SECONDS))[0][0]
            if left <= _WAIT_STEP_SECONDS:
                return None


def _template(type: str, where: Conditions | None, key: str, after: int) -> dict[str, Any]:
    conditions = [_condition(name, wanted) for name, wanted in (where or {}).items()]
    return {"type": type, "key": key, "conditions": conditions, "after_id": str(after)}
