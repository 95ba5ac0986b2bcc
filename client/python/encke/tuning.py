"""What a search for a kernel's best configuration has found."""

from __future__ import annotations

from dataclasses import dataclass

from encke._core import Message
from encke.errors import RequestError


@dataclass(frozen=True)
class Tuning:
    """For one kind of device. A configuration is named as in "TILE=16 UNROLL=2"."""

    devices: tuple[str, ...]
    best: str
    # How many times as fast that is as the first configuration.
    gain: float
    seconds: dict[str, float]
    # Why each of these is never used.
    dropped: dict[str, str]

    @staticmethod
    def of(devices: list[str], failure: str, model: Message) -> Tuning:
        if failure or not model.problems:
            why = failure or "only the first configuration can be launched"
            raise RequestError(f"cannot tune on {devices[0]}: {why}")
        problem = model.problems[0]
        runs = {run.configuration.name: run for run in problem.runs}
        seconds = {problem.first.name: problem.first_seconds}
        seconds |= {name: run.seconds for name, run in runs.items() if not run.dropped}
        best = problem.best.configuration.name or problem.first.name
        dropped = {name: run.dropped for name, run in runs.items() if run.dropped}
        gain = problem.first_seconds / seconds[best] if seconds[best] else 1.0
        return Tuning(tuple(devices), best, gain, seconds, dropped)
