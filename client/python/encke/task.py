"""The client's state for an unfinished job, and the pooled buffers that jobs pass on."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from encke.wire import Message, NDArray, v1


class Buffer:
    """Immutable bytes in the pool, which are dropped with the last reference to this."""

    def __init__(
        self, buffer_id: str, drop: Callable[[str], None], producer: "Progress | None"
    ) -> None:
        self.id = buffer_id
        self.producer = producer
        self._drop = drop

    def __del__(self) -> None:
        self._drop(self.id)


@dataclass
class Progress:
    """A job's state as its buffers see it. A reference back to them would delay their drop."""

    ended: Future[None] = field(default_factory=Future)
    # The sequence number of the job's latest send, or 0 if it has not been sent.
    sent_at: int = 0


@dataclass
class Task:
    # A RunRequest, to submit or to wait.
    request: Message
    id: str
    # Called once: with the Job message and its outputs, or with an exception.
    succeed: Callable[[Message, dict[str, NDArray]], None]
    fail: Callable[[BaseException], None]
    progress: Progress = field(default_factory=Progress)
    # The KernelSource of each hash that it names, for a broker that has forgotten them.
    sources: dict[str, Message] = field(default_factory=dict)
    # The arrays that go straight to the worker, by their arguments' positions.
    large_inputs: dict[int, NDArray] = field(default_factory=dict)
    # The buffers that the job reads and makes. None may be dropped before it has ended.
    pooled_inputs: list[Buffer] = field(default_factory=list)
    kept: list[Buffer] = field(default_factory=list)
    size_bytes: int = 0
    # The broker may have the job from an earlier submission than the latest.
    sent_before: bool = False
    cancelling: bool = False
    prepared_again: bool = False
    sending: Future[Any] | None = None

    @property
    def was_submitted(self) -> bool:
        return self.progress.sent_at > 0 and bool(self.request.HasField("submit"))

    def release(self) -> None:
        """Frees the inputs and callbacks, since the caller may keep the Job for a long time."""
        self.large_inputs, self.pooled_inputs, self.kept = {}, [], []
        self.succeed, self.fail = lambda *_: None, lambda _: None
        self.request = v1.RunRequest()
