"""A cluster whose etcd is slow, or whose leader hangs in the middle of a transfer."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np

from harness import LARGE, frozen
from local_etcd import Brokers, Etcd
from local_pool import until
from proxy import Proxy
from python_client import connect

# Well below the 30 s after which a transfer that makes no progress ends by itself.
TRANSFER_SECONDS = 20


def test_a_slow_etcd_costs_the_leader_nothing_and_lets_another_take_over(empty):
    """ENCKE_ETCD_DELAY sets the seconds by which each answer is late."""
    with ExitStack() as stack:
        members = [url.removeprefix("http://") for url in Etcd(empty).urls.split(",")]
        proxies = [stack.enter_context(Proxy(member)) for member in members]
        urls = ",".join(f"http://{proxy.address}" for proxy in proxies)
        brokers = Brokers(empty, SimpleNamespace(urls=urls))
        leader, (follower,) = brokers.leader(), brokers.followers()
        for proxy in proxies:
            proxy.delay_seconds = float(os.environ.get("ENCKE_ETCD_DELAY", "1"))

        # Each waits for a commit, so together they outlast a lease.
        for key in range(3):
            empty.call("tuples", "out", "note", "--key", key, "--broker", leader)
        assert "no longer leading" not in brokers.processes[leader].log()

        brokers.processes[leader].process.terminate()
        assert brokers.processes[leader].wait() == 0
        successor = brokers.processes[follower]
        successor.until("it led", lambda: "leading in term" in successor.log())
        assert len(empty.tuples("note", "--broker", follower)) == 3


def test_a_put_or_get_through_a_leader_that_hangs_moves_to_the_next(empty, etcd_pool):
    brokers = etcd_pool(empty)
    leader, (follower,) = brokers.leader(), brokers.followers()
    empty.environment["ENCKE_BROKER"] = f"{leader},{follower}"
    store = empty.folder / brokers.state_folder(leader) / f"pool-{brokers.name}"
    values = np.arange(LARGE, dtype=np.int32)
    with (
        Proxy(leader, empty.folder / "a.sock") as first,
        Proxy(follower, empty.folder / "b.sock") as second,
        connect(empty, tcp_only=True, insecure=True) as client,
        ThreadPoolExecutor() as threads,
    ):
        # It opens no port, so clients that use only TCP go through the leader's store.
        empty.start_worker("solo", "--broker", f"{first.address},{second.address}")
        old = empty.put("solo")
        (copy,) = store.glob("*.buffer")
        copy.unlink()

        # The leader now needs the follower for each transfer, and so they all stay under way.
        flags = ("--tcp-only", "--timeout", f"{TRANSFER_SECONDS}s")
        with frozen([brokers.processes[follower].process.pid]):
            get = empty.start("buffer", "get", old, "old.npy", *flags)
            put = empty.start("buffer", "put", empty.values(LARGE), "--on", "solo", *flags)
            from_python = threads.submit(client.array, values, worker="solo")
            until("three transfers", lambda: len(list(store.glob("*.part"))) == 3)
            brokers.processes[leader].process.send_signal(signal.SIGSTOP)

        from_python = from_python.result(TRANSFER_SECONDS)
        assert get.wait() == 0, get.log()
        empty.assert_counted("old.npy", 0, LARGE)
        assert put.wait() == 0, put.log()
        empty.environment["ENCKE_BROKER"] = follower
        empty.assert_holds(put.output().strip(), 0)
        empty.assert_holds(from_python.id, 0)
