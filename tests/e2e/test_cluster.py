"""Several brokers on a real etcd: who leads, and what happens when any of them goes."""

import base64
import json
import signal
import subprocess

import grpc
import pytest

from harness import LARGE, SMALL, executors, frozen
from local_etcd import Brokers, Etcd
from local_pool import until


def pid(command):
    return command.process.pid


def await_another_leader(pool, survivor):
    def leads():
        state = json.loads(pool.call("cluster", "--json", "--broker", survivor, status=None).stdout)
        return state["leader"] == survivor

    until("the follower to lead", leads)


def test_cluster_shows_the_brokers_and_etcd(empty):
    etcd = Etcd(empty)
    brokers = Brokers(empty, etcd)
    leader, (follower,) = brokers.leader(), brokers.followers()
    for address in brokers.addresses:
        state = empty.ask("cluster", "--broker", address)
        assert (state["store"], state["leader"], state["outage"]) == ("etcd", leader, None)
        assert {(m["address"], m["leader"]) for m in state["members"]} == {
            (leader, True),
            (follower, False),
        }
        assert sorted(member["leader"] for member in state["etcd"]) == [False, False, True]
    etcd.members[2].kill()
    text = until(
        "etcd to recover",
        lambda: (d := empty.call("cluster", status=None)).returncode == 0 and d.stdout,
    )
    assert f"{brokers.leader()}  leader" in text
    assert "refused" in text.splitlines()[-1]


def test_cluster_on_sqlite(pool):
    state = pool.ask("cluster")
    assert (state["store"], state["etcd"]) == ("sqlite", [])
    assert state["leader"] == pool.environment["ENCKE_BROKER"]


def test_a_follower_hands_everything_on_and_reads_by_itself(empty, etcd_pool):
    brokers = etcd_pool(empty)
    leader, (follower,) = brokers.leader(), brokers.followers()
    empty.environment["ENCKE_BROKER"] = follower
    empty.start_worker("solo")
    empty.run_count(size=LARGE)
    job = empty.collect(empty.submit(size=LARGE), size=LARGE)
    assert empty.decisions(job["id"])[0]["chosen"] == "solo/cpu0"
    blocked = empty.start("tuples", "in", "gift", "--wait", "1m")
    empty.call("tuples", "out", "gift", "n=1", "--broker", leader)
    assert blocked.wait() == 0

    for number in range(5):
        empty.call("tuples", "out", "note", "--key", number, "--broker", leader)
        assert len(empty.tuples("note")) == number + 1

    # A call that was handed to a leader which hangs could only fail.
    with grpc.insecure_channel(follower, [("grpc.enable_http_proxy", 0)]) as channel:
        get_job = channel.unary_unary("/encke.v1.Broker/GetJob")
        name = b"\x0a" + bytes([len(job["id"])]) + job["id"].encode()
        before = get_job(name, timeout=60)
        with frozen([pid(brokers.processes[leader])]):
            assert get_job(name, timeout=60) == before


@pytest.mark.parametrize(
    "blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda s: s.name
)
def test_a_change_of_leader_restarts_no_kernel_and_loses_no_job(empty, etcd_pool, blow):
    brokers = etcd_pool(empty)
    leader, (follower,) = brokers.leader(), brokers.followers()
    empty.environment["ENCKE_BROKER"] = f"{leader},{follower}"
    worker = empty.start_worker("solo")
    empty.run_count()
    with frozen(executors(worker)):
        running = empty.submit(step=2, size=LARGE)
        empty.await_state(running, "running")
        queued = {
            step: empty.submit(step=step, size=size) for step, size in ((3, SMALL), (4, LARGE))
        }
        attached = empty.start(*empty.count(5, LARGE), "--out", "values=five.npy")
        until("four jobs to be unfinished", lambda: len(empty.tuples("request")) == 4)
        processes = executors(worker)
        brokers.processes[leader].process.send_signal(blow)
        await_another_leader(empty, follower)
        until("the worker to move over", lambda: f"joined {follower}" in worker.log())
    empty.environment["ENCKE_BROKER"] = f"{follower},{leader}"

    assert empty.collect(running, 2, LARGE)["attempts"] == 1
    assert executors(worker) == processes
    empty.collect(queued[3], 3)
    empty.collect(queued[4], 4, LARGE)
    assert attached.wait() == 0, attached.log()
    empty.assert_counted("five.npy", 5, LARGE)
    until("five runs in all", lambda: empty.ask("model", "show")["models"][0]["runs"] == 5)

    if blow == signal.SIGSTOP:
        brokers.processes[leader].process.send_signal(signal.SIGCONT)
    else:
        assert brokers.processes[leader].wait() == (0 if blow == signal.SIGTERM else -blow)
        brokers.start(leader)
    until(
        "the old leader to follow",
        lambda: f"following {follower}" in brokers.processes[leader].log(),
    )
    assert empty.run_count("--broker", leader)["worker"] == "solo"


def test_a_broker_that_has_never_reached_etcd_gives_no_figures(empty):
    empty.flags = ["--insecure"]
    empty.start_broker("--etcd", f"http://{empty.reserve_address()}")
    state = empty.ask("cluster", status=1)
    figures = ("term", "space_bytes", "capacity_bytes", "mirrored_buffers", "exposed_buffers")
    assert [state[name] for name in figures] == [None] * len(figures)


def test_without_a_quorum_work_is_refused_and_then_goes_on(empty):
    etcd = Etcd(empty)
    brokers = Brokers(empty, etcd)
    kept = empty.submit(size=LARGE)
    etcd.members[0].kill()
    also_kept = until(
        "two members to do",
        lambda: empty.call(*empty.count(2), "--detach", "--id", "b", status=None).stdout,
    )
    etcd.members[1].kill()
    until("no leader", lambda: "no quorum" in (brokers.state()["outage"] or ""))
    assert "It takes no jobs" in empty.call("cluster", status=1).stdout
    state = brokers.state()
    assert [member["size_bytes"] for member in state["etcd"][:2]] == [None, None]
    assert state["capacity_bytes"] != 0 and state["term"] != 0
    assert "no leader, since etcd has no quorum" in empty.refusal(
        *empty.count(), "--detach", status=3
    )

    etcd.start(0)
    until("a leader", lambda: brokers.state()["outage"] is None)
    empty.start_worker("solo")
    empty.collect(kept, size=LARGE)
    empty.collect(also_kept.strip(), 2)
    assert len(empty.jobs()) == 2


def test_a_full_etcd_refuses_work_and_recovers_once_there_is_room(empty):
    etcd = Etcd(empty)
    brokers = Brokers(empty, etcd)
    kept = empty.submit()
    # As another pool would fill it. test_shared_etcd.py has one that other applications fill.
    for number in range(12):
        assert etcd.ctl("put", f"/encke/other/{number}", stdin=b"x" * 10**6)
    # One member that is past its quota closes all of etcd.
    small = [member["leader"] for member in brokers.state()["etcd"]].index(False)
    etcd.members[small].kill()
    etcd.start(small, "--quota-backend-bytes", 8 << 20)

    acknowledged = []

    def refusal():
        done = empty.call(*empty.count(2), "--detach", status=None)
        acknowledged.extend(done.stdout.split())
        return done.returncode != 0 and done

    # The submission that finds it full has been written in memory, and the next is not.
    first = until("etcd to close", refusal)
    assert "etcd is full" in first.stderr
    assert (first.returncode, "may take effect later" in first.stderr) in [(1, True), (2, False)]
    assert "etcd is full" in until("a refusal", refusal).stderr
    until("`cluster` to tell", lambda: "etcd is full" in (brokers.state()["outage"] or ""))

    assert etcd.ctl("del", "--prefix", "/encke/other/")
    until("the pool to recover", lambda: brokers.state()["etcd"][small]["size_bytes"] < 8 << 20)
    until("it to take jobs", lambda: not refusal())
    empty.start_worker("solo")
    empty.collect(kept)
    for job in acknowledged:
        empty.collect(job, 2)
    empty.collect(empty.submit(step=3), 3)


def write_bulk(pool, key):
    """Replaces a tuple of 600 KiB."""
    body = {"@type": "type.googleapis.com/encke.v1.JobName", "id": "x" * (600 << 10)}
    out = {"tuple": {"type": "bulk", "key": key, "body": body}, "replace": True}
    return pool.call(
        "tuples", "transact", stdin=json.dumps({"operations": [{"out": out}]}), status=None
    )


def test_history_is_compacted_and_a_full_space_can_be_emptied(empty):
    etcd = Etcd(empty, size=1)
    Brokers(empty, etcd, "--etcd-quota", "16MiB", count=1)
    for _ in range(40):
        assert write_bulk(empty, "same").returncode == 0

    def used_bytes():
        empty.call("tuples", "out", "tick", "--key", "tick", "--replace")
        return etcd.ctl("endpoint", "status")[0]["Status"]["dbSizeInUse"]

    until("24 MiB of history to go", lambda: used_bytes() < 6 << 20)
    refusals = [done.stderr for n in range(8) if (done := write_bulk(empty, str(n))).returncode]
    assert len(refusals) == 2
    assert "the space is full at 4 MiB" in refusals[0]
    assert len(empty.ask("tuples", "in", "bulk", "--all")["tuples"]) == 7
    assert write_bulk(empty, "again").returncode == 0


def test_pools_on_one_etcd_share_nothing(empty, etcd_pool):
    first, second = etcd_pool(empty, count=1), etcd_pool(empty, count=1)
    empty.call("tuples", "out", "mine", "--broker", first.addresses[0])
    assert empty.tuples("mine", "--broker", first.addresses[0])
    assert not empty.tuples("mine", "--broker", second.addresses[0])


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        (
            "state/position",
            lambda value: value.replace(b"space 1", b"space 2"),
            "newer Encke (format 2",
        ),
        ("state/position", lambda value: value[:-1] + b"z", "fails its checksum"),
        ("log/0000000000000000", lambda value: b"?" + value[1:], "fails its checksum"),
    ],
    ids=["newer", "position", "log"],
)
def test_a_newer_or_damaged_store_is_refused_untouched(empty, etcd_pool, key, change, cause):
    brokers = etcd_pool(empty, count=1)
    empty.call("tuples", "out", "note")
    (broker,) = brokers.processes.values()
    broker.process.terminate()
    assert broker.wait() == 0
    etcd, prefix = brokers.etcd, f"/encke/{brokers.name}/"
    value = base64.b64decode(etcd.ctl("get", prefix + key)["kvs"][0]["value"])
    assert etcd.ctl("put", prefix + key, stdin=change(value))

    before = etcd.ctl("get", "--prefix", prefix)
    flags = ("--etcd", etcd.urls, "--pool", brokers.name, "--state", "again")
    assert cause in empty.refusal("broker", "--listen", "127.0.0.1:0", *flags, status=1)
    after = etcd.ctl("get", "--prefix", prefix)
    # Other pools' leases may end meanwhile, and a key that came and went counts as a change.
    for revision in range(before["header"]["revision"], after["header"]["revision"] + 1):
        assert etcd.ctl("get", "--prefix", prefix, "--rev", str(revision))["kvs"] == before["kvs"]


def certify(pool, name, *signer):
    """Makes NAME.pem and NAME.key, good for loopback on either side."""
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
        ]
        + ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "1"]
        + ["-keyout", f"{name}.key", "-out", f"{name}.pem", *signer],
        cwd=pool.folder,
        check=True,
        capture_output=True,
    )


def test_tls_to_etcd(empty):
    for name in ("ca", "stranger"):
        certify(empty, name)
    for name in ("etcd", "broker"):
        certify(empty, name, "-CA", "ca.pem", "-CAkey", "ca.key")
    served = ("--cert-file", "etcd.pem", "--key-file", "etcd.key", "--trusted-ca-file", "ca.pem")
    etcd = Etcd(empty, *served, "--client-cert-auth", size=1, scheme="https")
    # As Windows saves it.
    empty.write(
        "saved.pem",
        b"\xef\xbb\xbf" + (empty.folder / "ca.pem").read_bytes().replace(b"\n", b"\r\n"),
    )
    identity = ("--etcd-cert", "broker.pem", "--etcd-key", "broker.key")
    Brokers(empty, etcd, "--etcd-ca", "saved.pem", *identity, count=1)
    empty.call("tuples", "out", "note")

    words = ("broker", "--etcd", etcd.urls, "--listen", "127.0.0.1:0")
    unwelcome = [
        empty.start(
            *words, "--state", "keyless", "--etcd-ca", "ca.pem", *identity[:3], "stranger.key"
        ),
        empty.start(*words, "--state", "anonymous", "--etcd-ca", "ca.pem"),
        empty.start(*words, "--state", "distrustful", "--etcd-ca", "stranger.pem", *identity),
    ]
    for broker in unwelcome:
        broker.until("it gave up", lambda broker=broker: "and the certificates" in broker.log())
    assert len(empty.ask("cluster")["members"]) == 1


def test_wrong_flags_are_refused(empty):
    url = "http://" + empty.reserve_address()
    for flags, cause in [
        (("--pool", "a"), "requires --etcd"),
        (("--etcd", "nonsense"), "not the URL of an etcd member"),
        (("--etcd", ""), "at least one member"),
        (("--etcd", url, "--pool", "a/b"), "the --pool"),
        (("--etcd", url, "--etcd-quota", "1MiB"), "at least 16 MiB"),
        (("--etcd", url, "--etcd-cert", "a"), "together"),
        (("--etcd", url, "--etcd-ca", empty.write("ca.der", b"\x30\x82")), "in PEM"),
    ]:
        assert cause in empty.refusal("broker", *flags)
