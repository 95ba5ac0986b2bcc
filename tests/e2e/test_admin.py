"""What an admin sees of users and of lost workers."""

import signal

import numpy as np
import pytest

from harness import KERNELS, LARGE
from local_pool import until
from python_client import connect
from terminal import Terminal
from web import fetch, page_of


@pytest.fixture(scope="module")
def lab(open_pool):
    with open_pool() as pool:
        pool.secure().join("one")
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        yield pool


def usage(pool, *flags):
    return {user["user"]: user for user in pool.ask("usage", *flags)["users"]}


def test_usage_counts_jobs_contexts_and_bytes_and_survives_a_restart(empty):
    empty.secure().join("one")
    ann, bob = empty.token("client", "ann"), empty.token("client", "bob")
    with empty.holding(ann):
        empty.run_count()
        empty.call(*empty.count(step=0), "--timeout", "500ms", status=1)
        buffer = empty.put("one")
        assert list(usage(empty)) == ["ann"]
        assert "only an admin" in empty.refusal("buffer", "list", "--all-users")
    with connect(empty, token=bob) as client:
        array = client.zeros(LARGE, np.int32)
        client.kernel(path=KERNELS / "count.cl")(1, array, global_size=LARGE)
        seen = until(
            "its context's use", lambda: (now := usage(empty))["bob"]["device_seconds"] and now
        )
        assert (seen["bob"]["jobs"], seen["bob"]["bytes_in"]["contexts"]) == (0, 4 * LARGE)
    assert (seen["ann"]["jobs"], seen["ann"]["failed_jobs"]) == (2, 1)
    assert seen["ann"]["device_seconds"] >= 0.5
    assert seen["ann"]["bytes_in"]["buffers"] == 4 * LARGE
    listed = empty.ask("buffer", "list", "--all-users")["buffers"]
    assert [(one["user"], one["id"]) for one in listed] == [("ann", buffer)]
    assert {user["user"]: user["jobs"] for user in empty.ask("top")["users"]}["ann"] == 2
    assert "DEVICE TIME" in empty.call("top").stdout

    until("the sums to be stored", lambda: len(empty.tuples("user-usage")) == 2)
    empty.call("backup", "pool.backup")
    empty.broker.kill()
    empty.start_broker("--listen", empty.address)
    assert usage(empty, "--since", "2h")["ann"]["device_seconds"] == seen["ann"]["device_seconds"]
    empty.broker.kill()
    empty.environment.update(ENCKE_BROKER=empty.socket, ENCKE_TOKEN="")
    empty.start_broker(state="restored")
    empty.call("restore", "pool.backup")
    assert usage(empty)["ann"]["jobs"] == 2


def test_another_users_job_needs_as(lab):
    with lab.holding(lab.ann):
        job = lab.submit("--require", "worker=none")
    for command in ("explain", "cancel", "wait"):
        for typed in (job, job[:6]):
            assert "belongs to the user ann; add --as ann" in lab.refusal(command, typed)
    with lab.holding(lab.bob):
        assert "there is no job" in lab.refusal("explain", job)
    assert lab.ask("cancel", job[:6], "--as", "ann")["state"] == "cancelled"


def test_revoking_a_name_ends_all_its_tokens(lab):
    tokens = [lab.token("client", "carol") for _ in range(2)]
    assert len(lab.ask("token", "revoke", "carol")["tokens"]) == 2
    for token in tokens:
        assert "was revoked" in lab.refusal("jobs", "--token", token)
    lab.call("jobs", "--token", lab.bob)
    assert "no token has that id or name" in lab.refusal("token", "revoke", "--name", "dave")


def test_a_lost_worker_is_listed_until_it_returns_and_one_that_left_is_not(empty):
    url, key = page_of(empty.start_broker("--web", "127.0.0.1:0"))
    killed, stopped = empty.start_worker("killed"), empty.start_worker("stopped")
    empty.run_count()
    killed.kill()
    stopped.process.send_signal(signal.SIGTERM)
    assert stopped.wait() == 0
    until("both to go", lambda: not empty.devices())
    (lost,) = empty.ask("devices")["lost_workers"]
    assert (lost["worker"], lost["devices"]) == ("killed", ["killed/cpu0"])
    assert empty.call("devices").stdout.splitlines()[1].split()[:3] == [
        "killed/cpu0",
        "cpu",
        "lost",
    ]
    assert "lost" in empty.call("top").stdout
    _, metrics = fetch(url + "metrics", key)
    assert "encke_lost_workers 1" in metrics
    assert 'encke_user_jobs_finished_total{user="default"} 1' in metrics
    empty.start_worker("killed")
    assert empty.ask("devices")["lost_workers"] == []


@pytest.mark.parametrize(("key", "status"), [("q", 0), ("\x03", -signal.SIGINT)])
def test_top_quits_and_restores_the_terminal(lab, key, status):
    with Terminal(lab, "top", "--interval", "1h") as terminal:
        terminal.expect("one/cpu0")
        assert not terminal.echoes()
        terminal.type(key)
        assert terminal.finish() == status
        assert terminal.echoes()
