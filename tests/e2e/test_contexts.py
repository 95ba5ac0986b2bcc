"""Contexts among users, hosts, brokers and unlike devices. tests/client has their commands."""

import hashlib
import json
import os
import random
import signal
import socket
import struct
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from context_loop import Loop
from harness import AS_NOBODY, LARGE, executors, frozen, oclgrind_library
from local_pool import POCL_ICD, TIMEOUT_SECONDS, until
from namespaces import Hosts
from wire import Caller, message


def record(pool, name):
    return pool.ask("explain", name)["context"]


@pytest.fixture(scope="module")
def lab(open_pool):
    """The worker `one`, reached by TLS, and the clients ann and bob."""
    with open_pool() as pool:
        pool.secure()
        pool.flags = ["--tcp-only"]
        pool.worker = pool.join("one")
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        yield pool


def test_the_commands_show_a_context_with_its_recovery_and_its_move(empty):
    empty.secure()
    empty.flags = ["--tcp-only"]
    doomed = empty.join("a")
    loop = Loop(empty, "heat")
    empty.join("b")
    doomed.kill()
    loop.advance(on="b/cpu0")
    empty.join("c")
    empty.call("drain", "b")
    loop.advance(on="c/cpu0")

    until("its size", lambda: record(empty, "heat")["bytes"] == 4 << 20)
    (listed,) = empty.ask("contexts")["contexts"]
    shown = {"id": "heat", "state": "active", "device": "c/cpu0", "moves": 1, "recoveries": 1}
    assert shown.items() <= listed.items()
    for command in ("contexts", "top"):
        (row,) = (
            line for line in empty.call(command).stdout.splitlines() if line.startswith("heat")
        )
        assert row.split()[:3] + row.split()[-3:] == ["heat", "active", "c/cpu0", "1", "1", "churn"]
    explained = empty.call("explain", "heat").stdout
    for part in ("Reservation 1: placed on a/cpu0", "recovers from a/cpu0", "moves from b/cpu0"):
        assert part in explained
    loop.finish()
    assert empty.ask("contexts")["contexts"] == []
    assert empty.ask("contexts", "--all")["contexts"][0]["state"] == "closed"
    events = json.loads(empty.call("trace", "--out", "-").stdout)["traceEvents"]
    begun = [one["name"] for one in events if one.get("cat") == "context" and one["ph"] == "b"]
    assert begun == ["context: churn", "a/cpu0", "b/cpu0", "c/cpu0"]


def test_two_users_get_equal_time_whatever_their_launches_and_contexts(lab):
    ann = [Loop(lab, f"long{number}", rounds=5000, token=lab.ann) for number in range(2)]
    bob = Loop(lab, "short", rounds=1000, token=lab.bob)

    def seconds():
        """As the worker has measured them."""
        listed = lab.ask("contexts", "--all-users")["contexts"]
        return [sum(c["busy_seconds"] for c in listed if c["user"] == u) for u in ("ann", "bob")]

    before = seconds()
    bob.advance(seconds=3)
    ann_seconds, bob_seconds = (
        after - start for after, start in zip(seconds(), before, strict=True)
    )
    # Taking turns by launch would give ann five or ten times as much.
    assert 0.5 < ann_seconds / bob_seconds < 2
    for loop in (*ann, bob):
        loop.finish()


def test_a_job_runs_between_a_busy_contexts_launches(lab):
    loop = Loop(lab, "busy", rounds=5000, token=lab.ann)
    with lab.holding(lab.bob):
        lab.run_count(size=LARGE)
    loop.finish()


def test_a_revoked_token_and_a_cancel_end_only_their_own(lab):
    token = lab.token("client", "carl")
    revoked, cancelled = Loop(lab, "x", token=token), Loop(lab, "y", token=lab.ann)
    bystander = Loop(lab, "z", token=lab.ann)
    with lab.holding(lab.bob):
        assert lab.ask("contexts")["contexts"] == []
        assert "y" in lab.refusal("cancel", "y")
    # The client cannot give up its reservation, so the pool must take it away.
    with frozen([revoked.running.process.pid]):
        before = len(executors(lab.worker))
        lab.call("token", "revoke", token)
        until("its executor to end", lambda: len(executors(lab.worker)) < before)
    assert "revoked" in revoked.error()
    lab.call("cancel", "y", "--as", "ann")
    assert "context y was cancelled" in cancelled.error()
    bystander.advance()
    bystander.finish()
    with lab.holding(lab.ann):
        assert record(lab, "z")["recoveries"] == 0, lab.call("explain", "z").stdout


def test_a_killed_client_frees_its_device_and_a_suspended_one_goes_on(pool):
    worker = pool.start_worker("one")
    idle = set(executors(worker))
    Loop(pool, "killed").running.kill()
    until("its end", lambda: record(pool, "killed")["state"] == "cancelled")
    assert "killed is a context, not a job" in pool.refusal("wait", "killed")
    until("its executor to end", lambda: set(executors(worker)) <= idle)
    loop = Loop(pool, "suspended")
    with frozen([loop.running.process.pid]):
        pool.broker.kill()
        pool.start_broker()
    loop.advance()
    loop.finish()


@contextmanager
def claimed(reservation, ticket):
    """Gives a function that sends bytes to the worker, and gives its answer or None."""
    with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as incoming:
        link.settimeout(TIMEOUT_SECONDS)
        link.connect("\0" + reservation.worker.command_socket)

        def exchange(data):
            with suppress(ConnectionError):
                link.sendall(struct.pack("<I", len(data)) + data)
                while header := incoming.read(4):
                    # An empty one is a heartbeat.
                    if body := incoming.read(*struct.unpack("<I", header)):
                        return message("Completion").FromString(body)
            return None

        welcome = exchange(message("CommandHello", version=1, ticket=ticket).SerializeToString())
        yield exchange if welcome and not welcome.HasField("failure") else None


def reserve(caller, name, epoch):
    """Gives the call, which holds the context, with the reservation and its ticket."""
    ticket = os.urandom(32)
    request = {"id": name, "holder": "h", "epoch": epoch}
    call = caller.stream("Reserve", [request | {"ticket_hash": hashlib.sha256(ticket).digest()}])
    return call, next(one for one in call if one.device), ticket


def allocation(number):
    batch = message("CommandBatch", commands=[{"allocate": {"memory": number, "size_bytes": 4}}])
    return batch.SerializeToString()


def test_the_worker_refuses_an_old_epoch_and_a_wrong_ticket(lab):
    with Caller(lab.address, lab.admin, lab.ann) as caller:
        _first_call, first, old_ticket = reserve(caller, "epochs", 1)
        with claimed(first, old_ticket) as old:
            assert old(allocation(1)).commands == 1
            _second_call, second, ticket = reserve(caller, "epochs", 2)
            with claimed(second, old_ticket) as stale:
                assert stale is None
            with claimed(second, ticket) as new:
                assert new(allocation(1)).commands == 1
                answer = old(allocation(2))
                assert answer is None or answer.commands == 0


def test_garbage_from_one_client_harms_no_other(lab):
    bystander = Loop(lab, "bystander", token=lab.bob)
    generator = random.Random(1)
    greedy = {
        "launch": {"call": {"bindings": [{"buffer": {"zeros": True, "size_bytes": 1 << 45}}]}}
    }
    batches = [
        *(generator.randbytes(size) for size in (3, 100, 100_000)),
        *(
            message("CommandBatch", commands=[command]).SerializeToString()
            for command in (
                {"free": 7},
                {"write": {"file": True}},
                {"launch": {"kernel": "x"}},
                greedy,
            )
        ),
    ]
    with Caller(lab.address, lab.admin, lab.ann) as caller:
        for epoch, batch in enumerate(batches, 1):
            _call, reservation, ticket = reserve(caller, "garbage", epoch)
            with claimed(reservation, ticket) as send:
                answer = send(batch)
                assert answer is None or answer.failure.message
    bystander.advance()
    bystander.finish()
    with lab.holding(lab.bob):
        assert record(lab, "bystander")["recoveries"] == 0


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=lambda blow: blow.name)
def test_a_change_of_leader_loses_no_context(empty, etcd_pool, blow):
    brokers = etcd_pool(empty)
    leader, (follower,) = brokers.leader(), brokers.followers()
    empty.environment["ENCKE_BROKER"] = f"{leader},{follower}"
    worker = empty.start_worker("a")
    loop = Loop(empty, "steady")
    brokers.processes[leader].process.send_signal(blow)
    if blow == signal.SIGKILL:
        brokers.processes[leader].wait()
    until("the worker to move over", lambda: f"joined {follower}" in worker.log())
    empty.environment["ENCKE_BROKER"] = follower
    # Only a client that has found the new leader can follow its advice.
    empty.start_worker("b")
    empty.call("drain", "a")
    loop.advance(on="b/cpu0")
    launches = loop.finish()
    ended = record(empty, "steady")
    assert (ended["launches"], ended["moves"], ended["recoveries"]) == (launches, 1, 0)


def test_a_much_faster_device_that_joins_takes_it_without_a_repeat(pool):
    pool.start_worker("slow", environment={"OCL_ICD_VENDORS": oclgrind_library()}, calibrate=True)
    loop = Loop(pool, "hurried", rounds=10)
    pool.start_worker("fast", calibrate=True)
    loop.advance(on="fast/cpu0")
    launches = loop.finish()
    ended = record(pool, "hurried")
    assert (ended["launches"], ended["moves"], ended["recoveries"]) == (launches, 1, 0)
    assert "as much work again" in pool.call("explain", "hurried").stdout


def test_it_keeps_its_executor_when_its_build_is_removed_from_the_cache(pool):
    """Another executor of the same user does that, when both build one source at once."""
    pool.start_worker("a", environment={"POCL_CACHE_DIR": ""})
    loop = Loop(pool, "kept", rounds=1000)
    builds = list((pool.folder / "worker-a").rglob("churn.so"))
    assert builds
    for build in builds:
        build.unlink()
    # The worker looks at an executor's files once a second.
    loop.advance(seconds=2)
    loop.finish()
    assert record(pool, "kept")["recoveries"] == 0


def test_a_cuda_context_runs_as_a_port(pool):
    pool.start_worker("a")
    Loop(pool, "ported", "--cuda").finish()


@pytest.mark.parametrize("others", [["client"], ["client", "broker"]], ids="-".join)
def test_it_leaves_a_worker_that_is_cut_off(privileged, empty, others):
    hosts = Hosts(empty, ["broker", "client", "one", "two"])
    empty.flags = ["--insecure", "--tcp-only"]
    empty.environment["ENCKE_BROKER"] = f"{hosts.ip('broker')}:7411"

    def start(host, *words):
        return empty.spawn(
            host, hosts.on(host, empty.program, *empty.flags, *words, "--state", host)
        )

    broker = start("broker", "broker", "--listen", "0.0.0.0:7411")
    broker.until("it listened", lambda: "listening on" in broker.log())
    start("one", "worker", "--name", "one", "--no-calibration")
    loop = Loop(empty, "remote", under=hosts.on("client"))
    start("two", "worker", "--name", "two", "--no-calibration")
    hosts.cut("one", others)
    loop.advance(on="two/cpu0")
    hosts.heal("one", others)
    loop.advance(launches=20_000)
    loop.finish()


def test_a_worker_of_another_unix_user_shares_memory(privileged, empty):
    empty.secure()
    program = empty.install_for_nobody("other")
    words = [
        "worker",
        "--name",
        "other",
        "--state",
        "other",
        "--token",
        empty.token("worker", "other"),
    ]
    worker = empty.spawn(
        "worker",
        [*AS_NOBODY, program, *words],
        {"OCL_ICD_VENDORS": str(POCL_ICD), "POCL_CACHE_DIR": ""},
    )
    worker.until("its device", lambda: empty.devices("other"))

    (decision,) = empty.decisions(empty.run_count(size=LARGE)["id"])
    assert [rail["transport"] for rail in decision["arrivals"][0]["rails"]] == ["shm"]
    loop = Loop(empty, "shared")
    mapped = (Path(f"/proc/{pid}/maps").read_text() for pid in executors(worker))
    assert any("memfd:encke-context" in maps for maps in mapped)
    loop.finish()
