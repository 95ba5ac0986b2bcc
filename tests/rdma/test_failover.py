"""Faults in mid-transfer. Guest 1 is the node, and guest 2 pulls from it or pushes to it."""

import re
import signal

import pytest

from faults import GATE, SIZE, WINDOW, fail_over
from guests import CONTROL, RAILS, Guest, tidied
from local_pool import until
from nodes import MIB, Caller, Node, bytes_by_rail


@pytest.fixture(scope="module")
def survivor(booted, program):
    """One caller and one node live through all of these faults."""
    node, reader = booted
    with tidied(booted):
        yield Caller(reader, program, node=Node(node, program))


@pytest.fixture
def caller(survivor):
    survivor.await_rails("pull", RAILS)
    return survivor


def rdma_failures(caller):
    return len(re.findall("the RDMA rail to .* has failed", caller.process.log()))


@pytest.mark.parametrize(
    ("verb", "side", "fault"),
    [
        ("pull", "caller", Guest.take_link_down),
        ("pull", "node", Guest.take_link_down),
        ("pull", "node", Guest.drop_packets),
        ("pull", "caller", Guest.remove_address),
        ("push", "caller", Guest.take_link_down),
        ("push", "node", Guest.take_link_down),
        ("push", "caller", Guest.drop_packets),
        ("push", "node", Guest.remove_address),
    ],
)
def test_a_transfer_outlives_a_rail_which_rejoins_after_repair(guests, caller, verb, side, fault):
    guest = caller.guest if side == "caller" else caller.node.guest
    result = fail_over(lambda: fault(guest, 0), caller, verb)
    assert bytes_by_rail(result)["RDMA", guests[0].ips[1]] >= SIZE - GATE - 2 * WINDOW
    guest.repair()
    caller.await_rails(verb, RAILS)


@pytest.mark.parametrize("verb", ["pull", "push"])
def test_tcp_takes_over_from_both_rails_and_hands_back(guests, caller, verb):
    node, reader = guests

    def cut_both():
        reader.take_link_down(0)
        node.take_link_down(1)

    result = fail_over(cut_both, caller, verb)
    assert bytes_by_rail(result)["TCP", node.ips[CONTROL]] >= WINDOW
    for guest in guests:
        guest.repair()
    caller.await_rails(verb, RAILS)
    assert {transport for transport, _ in bytes_by_rail(caller.move(verb, 2 * MIB))} == {"RDMA"}


def test_a_second_rail_fails_during_recovery(guests, caller):
    node, reader = guests

    def cut_one_after_the_other():
        failures = rdma_failures(caller)
        reader.take_link_down(0)
        # The second fault comes as soon as the first rail's chunks have moved to the other.
        until("a failover", lambda: rdma_failures(caller) > failures or caller.done_bytes() >= GATE)
        node.drop_packets(1)

    result = fail_over(cut_one_after_the_other, caller, failovers=2)
    assert bytes_by_rail(result)["TCP", node.ips[CONTROL]] > 0


def test_ten_flaps(guests, caller):
    """Transfers follow one another until a rail has failed under them ten times."""
    results = []

    def move_until(what, condition):
        def check():
            if caller.result():
                results.append(caller.finish())
                caller.begin("pull", SIZE)
            return condition()

        until(what, check)

    def flap(guest, rail):
        failures = rdma_failures(caller)
        guest.take_link_down(rail)
        done = len(results)
        move_until("a failover", lambda: rdma_failures(caller) > failures or len(results) > done)
        packets = caller.guest.counter(rail, "rcvd_pkts")
        guest.repair()
        move_until("a rejoin", lambda: caller.guest.counter(rail, "rcvd_pkts") > packets + 256)

    goal = rdma_failures(caller) + 10
    caller.begin("pull", SIZE)
    caller.await_bytes(MIB)
    for turn in range(20):
        flap(guests[turn % 2], turn // 2 % 2)
        if rdma_failures(caller) >= goal:
            break
    results.append(caller.finish())
    assert rdma_failures(caller) >= goal
    assert sum(bytes_by_rail(*results).values()) == len(results) * SIZE


@pytest.mark.parametrize("verb", ["pull", "push"])
def test_a_stalled_receiver_holds_the_sender_back(guests, caller, verb):
    def not_ready_answers():
        names = ("rcvd_rnr_err", "send_rnr_err")
        return sum(each.counter(rail, name) for each in guests for rail in RAILS for name in names)

    receiver = caller.process if verb == "pull" else caller.node.process
    before = not_ready_answers()
    caller.begin(verb, SIZE, stall_at=GATE)
    caller.await_bytes(MIB)
    receiver.signal(signal.SIGSTOP)
    received = sum(map(receiver.guest.received_bytes, RAILS))
    caller.resume()
    # The sender's heartbeats go on, by TCP too. This many would overrun the receive queues.
    beats = receiver.guest.received_packets(CONTROL)
    until("50 heartbeats", lambda: receiver.guest.received_packets(CONTROL) > beats + 50)
    assert sum(map(receiver.guest.received_bytes, RAILS)) - received < 2 * WINDOW * 1.25
    receiver.signal(signal.SIGCONT)
    assert sum(bytes_by_rail(caller.finish()).values()) == SIZE
    assert not_ready_answers() == before


def test_a_pull_into_a_devices_memory_fails_over_and_then_goes_through_the_host(
    build, guests, program
):
    node, reader = guests
    preload = ("env", f"LD_PRELOAD={build}/tests/libfake_dma_buf.so")
    caller = Caller(reader, *preload, program, node=Node(node, program))
    caller.await_rails("pull", RAILS)
    assert caller.move("pull-direct", 5 * MIB + 1)["direct_blocks"] == 5
    result = fail_over(lambda: reader.take_link_down(0), caller, "pull-direct")
    assert result["direct_blocks"] == SIZE // MIB

    def cut_both():
        # Rail 0 is down already, unless the fault is being repeated.
        reader.take_link_down(0)
        node.take_link_down(1)

    result = fail_over(cut_both, caller, "pull-direct")
    assert bytes_by_rail(result)["TCP", node.ips[CONTROL]] == SIZE - result["direct_blocks"] * MIB


def test_a_nic_that_cannot_register_a_devices_memory_fills_the_hosts(caller):
    assert caller.move("pull-direct", 5 * MIB)["direct_blocks"] == 0
