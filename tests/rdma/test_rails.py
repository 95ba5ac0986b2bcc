"""Transfers between two hosts with real verbs, and what can keep RDMA from working."""

import json
import re

import pytest

from guests import CONTROL, RAILS
from nodes import KIB, MIB, Caller, Node, bytes_by_rail


def test_the_suite_of_every_rail_passes_on_rdma(build, guests):
    """Each guest takes one store."""
    first, second = guests
    runs = {
        guest.folder / f"suite-{number}.json": guest.start(
            build / "bin" / suite,
            f"--gtest_filter={cases}",
            f"--gtest_output=json:{guest.folder}/suite-{number}.json",
            environment={"ENCKE_TEST_RDMA_IP": guest.ips[0]},
        )
        for number, (guest, suite, cases) in enumerate(
            (
                (first, "transport_test", "*/RdmaToMemory:Granted.*/Rdma"),
                (second, "transport_test", "*/RdmaToDisk"),
                (second, "storage_test", "*Damage.ARangeOfADamaged*/Rdma*"),
            )
        )
    }
    for report, run in runs.items():
        # Each case has the whole of the usual timeout.
        while run.poll() is None:
            before = run.output()
            run.until(
                "a case ended", lambda r=run, b=before: r.output() != b or r.poll() is not None
            )
        assert run.poll() == 0, run.output()
        suites = json.loads(report.read_text())["testsuites"]
        assert {case["result"] for suite in suites for case in suite["testsuite"]} == {"COMPLETED"}


def test_sizes_from_nothing_to_more_than_one_message(guests, program):
    source, reader = guests
    caller = Caller(reader, program, node=Node(source, program))
    for size in (0, 1, 8 * MIB + 4):
        for verb in ("pull", "push"):
            rails = bytes_by_rail(caller.move(verb, size))
            assert {transport for transport, _ in rails} == ({"RDMA"} if size else set())


@pytest.mark.parametrize("verb", ["pull", "push"])
def test_a_transfer_is_striped_over_both_nics(guests, program, verb):
    source, reader = guests
    caller = Caller(reader, program, node=Node(source, program))
    caller.await_rails(verb, RAILS)
    receiver = reader if verb == "pull" else source
    before = [receiver.counter(rail, "rcvd_pkts") for rail in RAILS]
    control_bytes = receiver.received_bytes(CONTROL)
    rails = bytes_by_rail(caller.move(verb, 16 * MIB))
    assert set(rails) == {("RDMA", source.ips[rail]) for rail in RAILS}
    for rail in RAILS:
        packets = receiver.counter(rail, "rcvd_pkts") - before[rail]
        assert packets >= rails["RDMA", source.ips[rail]] // 4096
    assert receiver.received_bytes(CONTROL) - control_bytes < MIB


def test_a_buffer_is_registered_once_and_revoked_on_release(guests, program):
    source, reader = guests
    caller = Caller(reader, program, node=Node(source, program, ips=source.ips[:1]))

    def regions():
        return [guest.run("rdma", "resource", "show", "mr").splitlines() for guest in guests]

    caller.move("pull", 1)
    of_links = regions()
    caller.move("pull", 2 * MIB)
    cached = regions()
    assert [len(each) for each in cached] == [len(each) + 1 for each in of_links]
    caller.move("pull", 2 * MIB)
    assert regions() == cached
    caller.move("release", 2 * MIB)
    assert regions() == of_links


def unprivileged(guest, program, memlock_bytes):
    """The command that runs the program as nobody, who may not be able to reach the build."""
    guest.run("busybox", "cp", "-n", program, "/run/node")
    return (
        *("prlimit", f"--memlock={memlock_bytes}"),
        *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "/run/node"),
    )


@pytest.mark.parametrize("side", ["caller", "node"])
def test_a_memlock_limit_of_64_kib_is_named_and_tcp_takes_over(guests, program, side):
    source, reader = guests
    limited = unprivileged(reader if side == "caller" else source, program, 64 * KIB)
    node = Node(source, *(limited if side == "node" else [program]))
    command = limited if side == "caller" else [program]
    advice = r"memlock limit of 64 KiB .* raise it with ulimit -l"

    caller = Caller(reader, *command, node=node)
    assert {transport for transport, _ in bytes_by_rail(caller.move("pull", 2 * MIB))} == {"TCP"}
    caller.process.until("it gave advice", lambda: re.search(advice, caller.process.log()))

    refusal = Caller(reader, *command, node=node, options=["rdma-only"]).connection
    assert refusal["code"] == "FAILED_PRECONDITION"
    assert re.search(advice, refusal["message"])


def test_the_default_memlock_limit_is_enough_for_both_rails(guests, program):
    source, reader = guests
    node = Node(source, *unprivileged(source, program, 8 * MIB))
    command = unprivileged(reader, program, 8 * MIB)
    caller = Caller(reader, *command, node=node, options=["rdma-only"])
    caller.await_rails("pull", RAILS)
    for verb in ("pull", "push"):
        rails = bytes_by_rail(caller.move(verb, 8 * MIB + 4))
        assert {transport for transport, _ in rails} == {"RDMA"}


def test_a_device_with_no_address_is_skipped_and_named(guests, program):
    source, reader = guests
    source.remove_address(1)
    node = Node(source, program, ips=[source.ips[0], source.ips[CONTROL]])
    assert "rxe1 has no IP address" in node.process.log()
    rails = bytes_by_rail(Caller(reader, program, node=node).move("pull", 2 * MIB))
    assert set(rails) == {("RDMA", source.ips[0])}

    reader.remove_address(0)
    refusal = Caller(reader, program, node=node, options=["rdma-only"]).connection
    assert refusal["code"] == "FAILED_PRECONDITION"
    assert "rxe0 has no IP address" in refusal["message"]
