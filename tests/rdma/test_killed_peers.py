"""A peer that is killed in mid-transfer gives one error, and leaks no registration."""

import re

import pytest

from guests import RAILS
from local_pool import until
from nodes import MIB, Caller, Node

SIZE = 16 * MIB


def caller_in_mid_transfer(guests, program, verb):
    source, reader = guests
    caller = Caller(reader, program, node=Node(source, program), options=["rdma-only"])
    caller.begin(verb, SIZE, stall_at=2 * MIB)
    caller.await_bytes(MIB)
    assert all(guest.rdma_objects()["mr"] > 0 for guest in guests)
    return caller


def await_nothing_held(process):
    """Each device keeps one queue pair for the kernel's own use."""

    def held():
        objects = process.guest.rdma_objects()
        return objects["mr"], objects["qp"]

    until("its registrations and queue pairs to go", lambda: held() == (0, len(RAILS)))
    assert re.search(r"VmPin:\s+0 kB", process.guest.read(f"/proc/{process.pid}/status"))


@pytest.mark.parametrize("verb", ["pull", "push"])
def test_a_killed_node(guests, program, verb):
    caller = caller_in_mid_transfer(guests, program, verb)
    caller.node.process.kill()
    caller.resume()
    assert f"buffer {SIZE}: the node has gone" in caller.finish("UNAVAILABLE")["message"]
    # The buffer keeps its own registrations until it is freed.
    caller.begin("release", SIZE)
    caller.finish("UNAVAILABLE")
    await_nothing_held(caller.process)
    assert "cannot" not in caller.process.log()


@pytest.mark.parametrize("verb", ["pull", "push"])
def test_a_killed_caller(guests, program, verb):
    caller = caller_in_mid_transfer(guests, program, verb)
    node = caller.node.process
    caller.process.kill()
    node.until("it complained", lambda: "cannot" in node.log())
    if verb == "pull":
        successor = Caller(caller.guest, program, node=caller.node, options=["tcp-only"])
        successor.move("release", SIZE)
    await_nothing_held(node)
    errors = re.findall(r"cannot \w+ (.*)", node.log())
    assert errors == [f"buffer {SIZE}: the peer closed the connection"]
