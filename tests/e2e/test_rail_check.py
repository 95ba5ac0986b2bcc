"""`encke fabric check` on TCP and shared memory. tests/rdma has RDMA, and the causes of faults."""

import re

from harness import frozen
from local_pool import until


def paths_of(pool, *words, status=0):
    paths = pool.ask("fabric", "check", *words, status=status)["paths"]
    return {(path["from"], path["to"], path["address"]): path for path in paths}


def errands(pool):
    return pool.tuples("assignment") + pool.tuples("report")


def test_every_rail_is_tried_between_every_two_workers(pool):
    assert "needs two workers" in pool.refusal("fabric", "check")
    pool.flags = ["--insecure"]
    rails = {"a": ["127.0.0.1", "127.0.0.2"], "b": ["127.0.0.3"], "c": ["127.0.0.4"]}
    for name, ips in rails.items():
        pool.start_worker(name, *(word for ip in ips for word in ("--data-listen", ip)))
    paths = paths_of(pool)
    assert set(paths) == {
        (caller, node, address)
        for caller in rails
        for node in rails
        for address in [*rails[node], None]
        if caller != node
    }
    for (_, _, address), path in paths.items():
        assert path["transport"] == ("tcp" if address else "shm") and path["reachable"]
        assert path["round_trip_seconds"] > 0 and path["bytes_per_second"] > 0

    text = pool.call("fabric", "check", "a", "b").stdout
    figure = r"[\d.]+ .s, [\d.]+ .iB/s"
    assert re.search(
        rf"TCP on rail 0.*\n +FROM \\ TO +a +b\n +a +- +{figure}\n +b +{figure} +-\n", text
    )
    assert re.search(r"a +1 +127.0.0.2 +lo +\d+ +no", text)
    assert text.endswith("5 of 5 paths work.\n")
    assert "no worker is named d" in pool.refusal("fabric", "check", "a", "d")
    assert "at most 60 s" in pool.refusal("fabric", "check", "--timeout", "2m")
    assert errands(pool) == pool.tuples("copy") == []


def test_only_an_admin_may_check_and_workers_get_their_grants(empty):
    pool = empty.secure()
    pool.flags = ["--tcp-only"]
    for name in ("one", "two"):
        pool.join(name)
    assert [path["transport"] for path in paths_of(pool).values()] == ["tcp", "tcp"]
    assert pool.ask("audit")["records"][-1]["action"] == "check the rails"
    with pool.holding(pool.token("client")):
        assert "only an admin" in pool.refusal("fabric", "check")


def test_a_worker_that_stops_answering_or_a_client_that_leaves_ends_its_part(pool):
    pool.start_worker("well")
    pool.start_worker("fine")
    ill = pool.start_worker("ill", "--lease", "1h")
    with frozen([ill.process.pid]):
        abandoned = pool.start("fabric", "check")
        until("the errand of the frozen worker", lambda: len(errands(pool)) == 1)
        assert "another check is under way" in pool.call("fabric", "check", status=1).stderr
        abandoned.kill()
        pool.started.remove(abandoned)
        until("its errands to go", lambda: not errands(pool))

        # Its lease would hold the check up for an hour.
        paths = paths_of(pool, "--timeout", "100ms", "ill", "well", status=1)
        assert {path["cause"] for path in paths.values()} == {"worker"}
        assert {path["error"] for path in paths.values()} == {"ill does not answer"}
    assert len(paths_of(pool)) == 6
