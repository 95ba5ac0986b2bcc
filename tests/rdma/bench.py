"""Measures the RDMA rail between two emulated guests, each figure beside its reference.

usage: bench.py BUILD
"""

import re
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from guests import CONTROL, two_guests
from nodes import MIB, Caller, Node, bytes_by_rail

ROUNDS = 3
CHUNKS = 32
# Enough that the transfer outlasts the making of the fault.
PAUSE_BYTES = 64 * MIB
PERFTEST_PORT = 18515


def spread(values, scale=1.0, digits=0):
    low, middle, high = (f"{each(values) * scale:.{digits}f}" for each in (min, median, max))
    return f"{middle} ({low} to {high})"


def reference_mib_per_s(source, reader):
    words = ["ib_read_bw", "-d", "rxe0", "-x", 1, "-F", "-p", PERFTEST_PORT]
    words += ["-s", MIB, "-n", CHUNKS]
    server = source.start(*words)
    listening = f":{PERFTEST_PORT:04X} 00000000:0000 0A"
    server.until("it listened", lambda: listening in source.read("/proc/net/tcp"))
    client = reader.start(*words, source.ips[CONTROL])
    # Its "MB" are MiB.
    row = re.compile(rf"^ *{MIB} +{CHUNKS} +\S+ +(\S+)\s", re.MULTILINE)
    average = client.until("its report", lambda: row.search(client.output()))[1]
    assert (client.wait(), server.wait()) == (0, 0)
    return float(average)


def measure_bandwidth(caller):
    rates = {"ib_read_bw": [], "pull": [], "push": []}
    for _ in range(ROUNDS):
        rates["ib_read_bw"].append(reference_mib_per_s(caller.node.guest, caller.guest))
        for verb in ("pull", "push"):
            caller.await_rails(verb, [0])
            result = caller.move(verb, CHUNKS * MIB)
            assert set(bytes_by_rail(result)) == {("RDMA", caller.node.guest.ips[0])}
            rates[verb].append(CHUNKS / result["seconds"])
    print(f"{CHUNKS} MiB on one rail, MiB/s")
    for name, values in rates.items():
        ratio = median(values) / median(rates["ib_read_bw"])
        print(f"  {name:<26}{spread(values, digits=1):<24}{ratio:.2f} of ib_read_bw")


def clock_offset(guest):
    """By how much its clock is ahead of the host's, from the quickest of some questions."""

    def sample():
        before = time.time()
        theirs = guest.ask("clock")
        after = time.time()
        return after - before, theirs - (before + after) / 2

    return min(sample() for _ in range(20))[1]


def last_failover(caller):
    stamp = re.findall(r"^(\S+ \S+) the RDMA rail .* has failed", caller.process.log(), re.M)[-1]
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()


def measure_pause(caller, name, guest, fault):
    """The only RDMA rail fails, so that the whole transfer waits for TCP to take over."""
    gaps, reactions = [], []
    for _ in range(ROUNDS):
        caller.await_rails("pull", [0])
        offset = clock_offset(guest) - clock_offset(caller.guest)
        caller.begin("pull", PAUSE_BYTES)
        caller.await_bytes(2 * MIB)
        began = fault(0) if fault else None
        traffic = caller.finish()["traffic"]
        guest.repair()
        assert traffic["failovers"] == (1 if fault else 0), traffic
        gaps.append(traffic["longest_pause_seconds"])
        if began is not None:
            reactions.append(last_failover(caller) - (began - offset))
    print(f"  {name:<26}{spread(gaps, 1000):<24}{spread(reactions, 1000) if reactions else ''}")


def main(build):
    program = build / "bin/transport-node"
    with two_guests(build) as (source, reader):
        print(f"Emulated: Soft-RoCE in QEMU without KVM. Median and range of {ROUNDS} rounds.")
        node = Node(source, program, ips=[source.ips[0], source.ips[CONTROL]])
        caller = Caller(reader, program, node=node)
        for verb in ("pull", "push"):
            caller.move(verb, CHUNKS * MIB)
        measure_bandwidth(caller)
        caller.move("pull", PAUSE_BYTES)
        print(f"{'Pauses in a pull, ms':<28}{'longest between chunks':<24}from fault to failover")
        measure_pause(caller, "no fault", reader, None)
        measure_pause(caller, "link down on the reader", reader, reader.take_link_down)
        measure_pause(caller, "link down on the source", source, source.take_link_down)
        measure_pause(caller, "silent loss", source, source.drop_packets)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
