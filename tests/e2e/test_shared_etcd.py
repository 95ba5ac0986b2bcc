"""Brokers compact and defragment an etcd only while nothing but Encke uses it."""

import subprocess

import pytest

from harness import frozen
from local_etcd import Brokers, Etcd
from local_pool import until
from test_cluster import certify

WARNING = "Encke does not compact or defragment it"


def revision(etcd):
    return etcd.ctl("get", "/encke/")["header"]["revision"]


def holds(etcd, past):
    return etcd.ctl("get", "/encke/", "--rev", str(past)) is not None


def operate(etcd, words):
    """For the commands that print no JSON."""
    subprocess.run(["etcdctl", "--endpoints", etcd.urls, *words.split()], check=True)


def await_compaction(pool, etcd):
    past = revision(etcd)
    pool.call("tuples", "out", "tick")
    until("the broker to compact etcd", lambda: not holds(etcd, past))


def await_warning(broker, cause="another application's keys"):
    """The broker logs it from the step that would otherwise have compacted etcd."""
    broker.until("it warned", lambda: cause in broker.log())
    assert WARNING in broker.log()
    assert "--auto-compaction-retention" in broker.log()


def stop(broker):
    broker.process.terminate()
    assert broker.wait() == 0


@pytest.mark.parametrize("key", ["/encke", "/encke0"], ids=["just before", "just after"])
def test_another_applications_history_stays(empty, key):
    etcd = Etcd(empty, size=1)
    first = etcd.ctl("put", key, "old")["header"]["revision"]
    etcd.ctl("put", key, "new")
    brokers = Brokers(empty, etcd, count=1)
    (broker,) = brokers.processes.values()
    await_warning(broker)
    assert f"'{key}'" in broker.log()
    assert WARNING in empty.call("cluster").stdout
    assert key not in brokers.state()["etcd_warning"], "every user may ask"
    stop(broker)
    assert holds(etcd, first)


def test_a_key_that_came_and_went_is_found_by_this_broker_and_the_next(empty):
    etcd = Etcd(empty, size=1)
    brokers = Brokers(empty, etcd, count=1)
    ((address, broker),) = brokers.processes.items()
    await_compaction(empty, etcd)
    assert brokers.state()["etcd_warning"] is None

    with frozen([broker.process.pid]):
        locked = etcd.ctl("put", "/locks/a", "held")["header"]["revision"]
        etcd.ctl("del", "/locks/a")
    await_warning(broker)
    # More revisions than the broker looks at in one request.
    for number in range(40):
        etcd.ctl("put", "/encke/other/state/position", str(number))
    stop(broker)
    brokers.start(address)
    await_warning(brokers.processes[address])
    assert etcd.ctl("get", "/locks/a", "--rev", str(locked))["count"] == 1

    # The operator compacts it as far as the key, and then past it.
    operate(etcd, f"compact {locked}")
    stop(brokers.processes[address])
    brokers.start(address)
    await_warning(brokers.processes[address])
    operate(etcd, f"compact {locked + 1}")
    await_compaction(empty, etcd)
    assert "compact it again" in brokers.processes[address].log()
    assert brokers.state()["etcd_warning"] is None


def test_other_pools_are_not_other_applications(empty):
    etcd = Etcd(empty, size=1)
    pools = [Brokers(empty, etcd, count=1, name=name) for name in ("one", "two")]
    await_compaction(empty, etcd)
    assert pools[1].state()["etcd_warning"] is None
    assert not any(WARNING in one.log() for pool in pools for one in pool.processes.values())


def test_a_full_etcd_that_is_shared_is_left_to_its_operator(empty):
    etcd = Etcd(empty, "--quota-backend-bytes", 4 << 20, size=1)
    brokers = Brokers(empty, etcd, count=1)
    (broker,) = brokers.processes.values()
    first = etcd.ctl("put", "/app/blob", "small")["header"]["revision"]
    until("etcd to fill", lambda: not etcd.ctl("put", "/app/blob", stdin=b"x" * 500_000))
    await_warning(broker, "etcd is full, and")
    assert "etcdctl alarm disarm" in empty.call("cluster", status=1).stdout
    refusal = until("a refusal", lambda: empty.call("tuples", "out", "n", status=None).stderr)
    assert "--auto-compaction-retention" in refusal
    assert holds(etcd, first)
    assert etcd.ctl("alarm", "list")["alarms"]

    for words in (f"compact --physical {revision(etcd)}", "defrag --cluster", "alarm disarm"):
        operate(etcd, words)
    until("it to take work", lambda: empty.call("tuples", "out", "n", status=None).returncode == 0)
    assert "etcd is full" not in brokers.state()["etcd_warning"]


def test_a_broker_that_may_not_look_leaves_etcd_alone(empty):
    certify(empty, "ca")
    for name in ("etcd", "broker", "root"):
        certify(empty, name, "-CA", "ca.pem", "-CAkey", "ca.key")
    served = ("--cert-file", "etcd.pem", "--key-file", "etcd.key", "--trusted-ca-file", "ca.pem")
    etcd = Etcd(empty, *served, "--client-cert-auth", size=1, scheme="https")

    def as_root(words):
        identity = ("--cacert", "ca.pem", "--cert", "root.pem", "--key", "root.key")
        command = ["etcdctl", "--endpoints", etcd.urls, *identity, *words.split()]
        return subprocess.run(command, cwd=empty.folder, capture_output=True).returncode == 0

    until("etcd", lambda: as_root("user add root --no-password"))
    for words in (
        "user grant-role root root",
        "role add pools",
        "role grant-permission pools --prefix readwrite /encke/",
        "user add broker --no-password",
        "user grant-role broker pools",
        "auth enable",
    ):
        assert as_root(words), words
    identity = ("--etcd-ca", "ca.pem", "--etcd-cert", "broker.pem", "--etcd-key", "broker.key")
    brokers = Brokers(empty, etcd, *identity, count=1)
    (broker,) = brokers.processes.values()
    empty.call("tuples", "out", "note")
    await_warning(broker, "does not let this broker see")
    assert "does not let this broker see" in brokers.state()["etcd_warning"]
    stop(broker)
    assert as_root("get /encke/ --rev 1")
