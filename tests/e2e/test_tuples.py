"""`encke tuples`, against a real broker."""

import json

import pytest

from local_pool import until
from proxy import Proxy


def out(pool, *words):
    return pool.ask("tuples", "out", *words)["tuples"][0]


def keys(tuples):
    return [found["key"] for found in tuples]


@pytest.fixture(scope="module")
def hosts(shared):
    out(shared, "host", "--key", "a", "memory=4GiB", "load=0.5", "site=north", "up=true")
    out(shared, "host", "--key", "b", "memory=8GiB", "load=2", "site=south", "gpu=A100")
    out(shared, "host", "--key", "c", "memory=16GiB", "load=3.5", 'site="7"', "up=false")
    return shared


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("", "abc"),
        ("site=south", "b"),
        ("memory>=8GiB", "bc"),
        ("memory>8GiB", "c"),
        ("memory<=8589934592 load>1", "b"),
        ("load=0.5..2", "ab"),
        ("load=2.0", "b"),
        ("up=*", "ac"),
        ("up=false", "c"),
        ("site=7", ""),
        ('site="7"', "c"),
        ("--key b", "b"),
    ],
)
def test_templates_match_by_value_range_and_wildcard(hosts, conditions, expected):
    assert keys(hosts.tuples("host", *conditions.split())) == list(expected)


def test_any_type_and_the_pools_own_tuples_can_be_read(hosts):
    assert keys(hosts.tuples("*", "gpu=A100")) == ["b"]
    (device,) = hosts.tuples("device", "kind=cpu", "memory>=1MiB")
    assert device["body"]["id"] == "solo/cpu0"
    assert device["lease"]
    assert "belong to the pool" in hosts.refusal("tuples", "in", "device")
    assert "belong to the pool" in hosts.refusal("tuples", "out", "result", "--key", "forged")


def test_rd_leaves_and_in_takes_the_oldest(shared):
    first, second = (out(shared, "queue", f"n={n}", "--body", f"item {n}") for n in (1, 2))
    assert shared.ask("tuples", "rd", "queue")["tuples"] == [first]
    assert shared.call("tuples", "in", "queue").stdout == f"#{first['id']} queue n=1: item 1\n"
    assert shared.ask("tuples", "in", "queue")["tuples"] == [second]
    assert shared.ask("tuples", "in", "queue", status=1) == {"tuples": []}
    assert "No tuple" in shared.refusal("tuples", "rd", "queue", "--wait", "50ms", status=1)


def test_blocked_takers_get_one_tuple_each(shared):
    takers = [shared.start("tuples", "in", "work", "--wait", "2m", "--json") for _ in range(3)]
    out(shared, "other-work", "n=0")
    assert [taker.process.poll() for taker in takers] == [None] * 3
    for n in (1, 2, 3):
        out(shared, "work", f"n={n}")
    assert [taker.wait() for taker in takers] == [0] * 3
    taken = [json.loads(taker.output())["tuples"][0]["fields"]["n"] for taker in takers]
    assert sorted(taken) == [1, 2, 3]
    assert shared.tuples("work") == []


def test_a_key_is_unique_unless_replaced(shared):
    out(shared, "setting", "--key", "speed", "value=1")
    assert "speed" in shared.refusal("tuples", "out", "setting", "--key", "speed", "value=2")
    replacement = out(shared, "setting", "--key", "speed", "value=3", "--replace")
    assert shared.tuples("setting") == [replacement]


def test_a_tuple_vanishes_with_its_lease(shared):
    lease = shared.ask("tuples", "lease", "--ttl", "10m")["lease"]
    out(shared, "presence", "--key", "long", "--lease", lease)
    out(shared, "presence", "--key", "brief", "--ttl", "1s")
    until("the brief tuple to go", lambda: keys(shared.tuples("presence")) == ["long"])
    shared.call("tuples", "lease", lease)
    shared.call("tuples", "lease", lease, "--revoke")
    assert shared.tuples("presence") == []
    assert "lease" in shared.refusal("tuples", "lease", lease)


def test_a_lease_that_ends_before_its_use_is_asked_for_again(empty):
    address = empty.reserve_address()
    empty.flags = ["--insecure"]
    empty.start_broker("--listen", address)
    with Proxy(address) as proxy:
        proxy.delay_seconds, proxy.delayed_replies = 1.5, 6
        empty.call("tuples", "out", "late", "--ttl", "1s", "--broker", proxy.address)


def test_a_tuple_taken_under_a_lease_returns_unless_it_is_settled(shared):
    task = out(shared, "task", "n=1")
    shared.call("tuples", "in", "task", "--ttl", "1s")
    lease = shared.ask("tuples", "lease", "--ttl", "10m")["lease"]
    (again,) = shared.ask("tuples", "in", "task", "--lease", lease, "--wait", "2m")["tuples"]
    assert again["id"] == task["id"]
    shared.call("tuples", "in", "task", status=1)
    assert shared.tuples("task")[0]["taken_by"] == lease
    shared.call("tuples", "settle", task["id"], "--lease", lease)
    shared.call("tuples", "lease", lease, "--revoke")
    assert shared.tuples("task") == []


def test_watch_reports_each_matching_change(shared):
    out(shared, "event", "n=1")
    watch = shared.start("tuples", "watch", "event", "n<10", "--existing", "--limit", 3, "--json")
    watch.until("it was watching", watch.output)
    out(shared, "event", "n=99")
    out(shared, "event", "n=2")
    shared.call("tuples", "in", "event", "n=1")
    assert watch.wait() == 0
    changes = [json.loads(line) for line in watch.output().splitlines()]
    seen = [(change["change"], change["tuple"]["fields"]["n"]) for change in changes]
    assert seen == [("written", 1), ("written", 2), ("removed", 1)]


def test_a_transaction_applies_wholly_or_not_at_all(shared):
    move = [{"out": {"tuple": {"type": "spent"}}}, {"in": {"template": {"type": "coin"}}}]
    text = json.dumps({"operations": move})
    shared.call("tuples", "transact", stdin=text, status=1)
    assert shared.tuples("spent") == []
    out(shared, "coin")
    shared.call("tuples", "transact", stdin=text)
    assert (len(shared.tuples("spent")), shared.tuples("coin")) == (1, [])


def test_more_tuples_than_a_page_outlast_a_killed_broker(pool):
    for batch in range(25):
        tuples = [{"type": "many", "key": f"{batch}-{n}"} for n in range(100)]
        operations = [{"out": {"tuple": one}} for one in tuples]
        pool.call("tuples", "transact", stdin=json.dumps({"operations": operations}))
    pool.broker.kill()
    pool.start_broker()
    assert len(set(keys(pool.tuples("many")))) == 2500
    assert len(pool.ask("tuples", "in", "many", "--limit", 1200)["tuples"]) == 1200
    assert len(pool.tuples("many")) == 1300


def test_text_stays_text(shared):
    text = "'); DROP TABLE tuples; --\x1b]0;title\x07\nsecond line"
    out(shared, "note", f"text={text}", "--key", text, "--body", text)
    (note,) = shared.tuples("note", f"text={text}")
    assert note["fields"]["text"] == note["key"] == note["body"] == text
    (line,) = shared.call("tuples", "rd", "note").stdout.splitlines()
    assert line.isprintable()
