"""Breaks rails under a transfer, at a point that the transfer cannot outrun."""

from guests import RAILS
from nodes import MIB, bytes_by_rail

# A transfer stalls at GATE until its faults are in place. What is in flight then may still land,
# and what is left after that is enough to give both rails work.
SIZE = 20 * MIB
GATE = 4 * MIB
# A lost rail costs at most its window of chunks.
WINDOW = 4 * MIB
TRIES = 4


def move_through(fault, caller, verb="pull"):
    caller.begin(verb, SIZE, stall_at=GATE)
    caller.await_bytes(MIB)
    fault()
    caller.resume()
    result = caller.finish()
    traffic = result["traffic"]
    assert sum(bytes_by_rail(result).values()) == SIZE
    assert int(traffic["resent_bytes"]) <= traffic["failovers"] * WINDOW
    return result


def fail_over(fault, caller, verb="pull", failovers=1):
    """As move_through, but until the fault has cost chunks. Now and then a rail's chunks have all
    landed when the stalled receiver learns that it is down, and nothing is left to fail over."""
    for _ in range(TRIES):
        result = move_through(fault, caller, verb)
        if result["traffic"]["failovers"] >= failovers:
            assert int(result["traffic"]["resent_bytes"]) > 0
            return result
        caller.guest.repair()
        caller.node.guest.repair()
        caller.await_rails(verb, RAILS)
    raise AssertionError(f"none of {TRIES} transfers had {failovers} failovers; the last: {result}")
