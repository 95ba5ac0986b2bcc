"""A node that has a secret, as in a pool with tokens. Guest 2 calls guest 1."""

import os

import pytest

from faults import fail_over
from guests import RAILS
from nodes import MIB, Caller, Node, bytes_by_rail, noise
from wiretap import tapped

# Encryption is slow under emulation, so by default only a sample runs.
EVERY_CASE = "ENCKE_RDMA_EVERY_CASE" in os.environ
TRUST = [(0, 1), (1, 0), (1, 1)] if EVERY_CASE else [(0, 1), (1, 1)]
FAILOVERS = [("push", 0), ("pull", 0), ("push", 1), ("pull", 1)] if EVERY_CASE else [("push", 0)]


def connect(guests, program, node_trusts, caller_trusts):
    source, reader = guests
    node = Node(source, program, fabric="trusted" if node_trusts else "encrypted")
    options = ["rdma-only", *(["trusted"] if caller_trusts else [])]
    return Caller(reader, program, node=node, options=options)


@pytest.mark.parametrize(("node_trusts", "caller_trusts"), TRUST)
def test_frames_and_chunks_are_in_clear_only_if_both_ends_trust_the_fabric(
    guests, program, node_trusts, caller_trusts
):
    size = MIB // 2
    in_clear = bool(node_trusts and caller_trusts)
    caller = connect(guests, program, node_trusts, caller_trusts)
    for verb in ("pull", "push"):
        with tapped(caller.guest) as wire:
            caller.move(verb, size)
        assert len(wire) > size
        assert (noise(size, 64) in wire) == in_clear
        # The buffer's name, which is in the request and in its grant.
        assert (str(size).encode() in wire) == in_clear
    regions = guests[0].run("rdma", "resource", "show", "mr")
    assert (f"mrlen {size} " in regions) == in_clear, "only then can a NIC reach the buffer"


@pytest.mark.parametrize(("verb", "trusts"), FAILOVERS)
def test_a_transfer_that_requires_rdma_outlives_a_rail(guests, program, verb, trusts):
    caller = connect(guests, program, trusts, trusts)
    caller.await_rails(verb, RAILS)
    result = fail_over(lambda: caller.guest.take_link_down(0), caller, verb)
    assert {transport for transport, _ in bytes_by_rail(result)} == {"RDMA"}
    caller.guest.repair()
    caller.await_rails(verb, RAILS)
    assert "fails authentication" not in caller.process.log() + caller.node.process.log()
