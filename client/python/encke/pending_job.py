"""One job as the client carries it through, and the buffers of the pool that jobs pass on."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from encke.wire import Message, NDArray, v1


class Buffer:
    """Immutable bytes in the pool, which are dropped with the last reference to this."""

    def __init__(self, buffer_id: str, drop: Callable[[str], None], maker: "Fate | None") -> None:
        self.id = buffer_id
        self.maker = maker
        self._drop = drop

    def __del__(self) -> None:
        self._drop(self.id)


@dataclass
class Fate:
    """What the buffers of a job know of it. It refers to none of them, or they would never go."""

    ended: Future[None] = field(default_factory=Future)
    # How many requests had been sent when it last was.
    sent_at: int = 0


@dataclass
class Task:
    # A RunRequest, to submit or to wait.
    request: Message
    id: str
    # Called once: with the Job message and its outputs, or with an exception.
    succeed: Callable[[Message, dict[str, NDArray]], None]
    fail: Callable[[BaseException], None]
    fate: Fate = field(default_factory=Fate)
    # The KernelSource of each hash that it names, for a broker that has forgotten them.
    sources: dict[str, Message] = field(default_factory=dict)
    # By the argument's position, those that go straight to the worker.
    large_inputs: dict[int, NDArray] = field(default_factory=dict)
    # Those that it takes and makes. Neither may be dropped before it has ended.
    taken: list[Buffer] = field(default_factory=list)
    kept: list[Buffer] = field(default_factory=list)
    size_bytes: int = 0
    # The broker may have the job from an earlier submission than the latest.
    sent_before: bool = False
    cancelling: bool = False
    prepared_again: bool = False
    supplying: Future[Any] | None = None

    @property
    def was_submitted(self) -> bool:
        return self.fate.sent_at > 0 and bool(self.request.HasField("submit"))

    def release(self) -> None:
        """Its Job may be kept for long, and needs none of this."""
        self.large_inputs, self.taken, self.kept = {}, [], []
        self.succeed, self.fail = lambda *_: None, lambda _: None
        self.request = v1.RunRequest()
