"""The work that every peer is given, and how it is timed. It matches bench/bench.cc."""

import itertools
import json
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Ticket = TypeVar("Ticket")

SMALL = 4096 // 4
BULK = (64 << 20) // 4
# Jobs in flight when they are pipelined.
WINDOW = 256
QUICK = "--quick" in sys.argv
SECONDS_FOR_EACH_FIGURE = 0.5 if QUICK else 3.0
BULK_JOBS = 3 if QUICK else 9


def numbers(first: int, count: int) -> Ints:
    """Each job's input counts up from its own start, so that another job's result is wrong."""
    return np.arange(first, first + count, dtype=np.int32)


def check(given: Ints, sums: Ints) -> None:
    if not np.array_equal(sums, given + 1):
        raise SystemExit("a job gave a wrong result")


def time_one(run: Callable[[Ints], Ints], given: Ints) -> float:
    start = time.perf_counter()
    sums = run(given)
    seconds = time.perf_counter() - start
    check(given, sums)
    return seconds


def one_at_a_time(run: Callable[[Ints], Ints]) -> list[float]:
    seconds: list[float] = []
    end = time.perf_counter() + SECONDS_FOR_EACH_FIGURE
    while len(seconds) < 100 or time.perf_counter() < end:
        seconds.append(time_one(run, numbers(len(seconds), SMALL)))
    return seconds


def jobs_per_second(submit: Callable[[Ints], Ticket], wait: Callable[[Ticket], Ints]) -> float:
    window: deque[tuple[Ints, Ticket]] = deque()
    count = 0
    start = time.perf_counter()
    while (more := time.perf_counter() < start + SECONDS_FOR_EACH_FIGURE) or window:
        while more and len(window) < WINDOW:
            given = numbers(count := count + 1, SMALL)
            window.append((given, submit(given)))
        given, ticket = window.popleft()
        check(given, wait(ticket))
    return count / (time.perf_counter() - start)


def mapped_per_second(run_all: Callable[[Iterator[Ints]], Iterator[Ints]]) -> float:
    """For a peer that keeps the window itself, and gives the results in order."""
    window: deque[Ints] = deque()
    start = time.perf_counter()

    def inputs() -> Iterator[Ints]:
        for first in itertools.count():
            if time.perf_counter() >= start + SECONDS_FOR_EACH_FIGURE:
                return
            window.append(numbers(first, SMALL))
            yield window[-1]

    count = 0
    for sums in run_all(inputs()):
        check(window.popleft(), sums)
        count += 1
    return count / (time.perf_counter() - start)


def report(
    submit: Callable[[Ints], Ticket],
    wait: Callable[[Ticket], Ints],
    *,
    pipelines: bool,
    call: Callable[[Ints], Ints] | None = None,
    run_all: Callable[[Iterator[Ints]], Iterator[Ints]] | None = None,
) -> None:
    """Prints the figures as `encke bench --json` does. `call` is a quicker way for one job, and
    `run_all` for many."""

    def run(given: Ints) -> Ints:
        return call(given) if call else wait(submit(given))

    # Warm up, so that the kernel is built in every process that pipelined jobs reach.
    if pipelines:
        jobs_per_second(submit, wait)
    one_at_a_time(run)
    singles = one_at_a_time(run)
    rate = jobs_per_second(submit, wait) if pipelines else len(singles) / sum(singles)
    bulk = [time_one(run, numbers(number, BULK)) for number in range(BULK_JOBS + 1)][1:]
    figures = {
        "p50_us": 1e6 * float(np.quantile(singles, 0.5)),
        "p99_us": 1e6 * float(np.quantile(singles, 0.99)),
        "jobs_per_s": rate,
        "bulk_ms": 1e3 * float(np.median(bulk)),
    }
    if run_all:
        figures |= {"submitted_per_s": rate, "jobs_per_s": mapped_per_second(run_all)}
    print(json.dumps(figures), flush=True)
