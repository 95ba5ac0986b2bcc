"""One user asks for far too much. It is refused by the limit's name, the broker stays within caps
on its memory and processor time, and another user is served meanwhile."""

import itertools
import queue
import resource
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from harness import cpu_seconds, peak_memory_bytes
from local_etcd import Brokers, Etcd
from local_pool import TIMEOUT_SECONDS, until
from test_limits import ENDLESS, KERNEL, refusal_of, tuple_of
from wire import Caller, Session, asking_node, message

MIB = 1 << 20
WAITS = 150_000
LIMITS = {
    "user-job-waits": WAITS,
    "user-new-kernels": 12,
    "user-kernel-waits": 20,
    "user-space-bytes": "32MiB",
    "user-wait-bytes": "4MiB",
    "user-unread-bytes": "32MiB",
    "user-transfers": 3,
    "user-store-files": 4,
    "search-fields": 200_000,
}

pytestmark = pytest.mark.usefixtures("unsanitized")


@contextmanager
def capped(broker, mib=200, seconds=15):
    """What the broker may spend meanwhile. A cost that is not linear passes these many times."""
    pid = broker.process.pid
    resource.prlimit(pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    with open(f"/proc/{pid}/clear_refs", "w") as peak:
        peak.write("5")
    memory, time = peak_memory_bytes(pid), cpu_seconds(pid)
    yield
    assert peak_memory_bytes(pid) - memory < mib * MIB
    assert cpu_seconds(pid) - time < seconds
    assert " left" not in broker.log(), "a worker lost its lease"


def secure(pool):
    return pool.secure(*(f"--limit={name}={value}" for name, value in LIMITS.items()))


@pytest.fixture(scope="module")
def lab(open_pool):
    with open_pool() as pool:
        secure(pool).join("one")
        yield pool


def new_user(pool, address=None):
    # Without the option, gRPC would take in megabytes that the test has not read.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1)]
    return Caller(address or pool.address, pool.admin, pool.token("client"), options)


@pytest.fixture
def ann(lab):
    with new_user(lab) as caller:
        yield caller


@pytest.fixture
def bob(lab):
    with new_user(lab) as caller:
        yield caller


def encoded(type_name, *requests):
    """Two of these in a row are one message."""
    return message(type_name, requests=requests).SerializeToString()


def source(text=KERNEL):
    return {"api": "API_OPENCL", "files": [{"text": text.encode()}]}


def job(**more):
    arguments = [{"name": "x", "array": {"data": bytes(4)}}]
    return {"source": source(), "launch": {"global": [1]}, "arguments": arguments, **more}


def assert_served(user):
    assert user.call("Submit", **job()).outputs[0].array.data == b"\1\0\0\0"


def note(**fields):
    listed = [{"name": name, "value": {"integer": value}} for name, value in fields.items()]
    return {"out": {"tuple": {"type": "t", "fields": listed}}}


# No index helps with this: half of the tuples from `fill` pass each condition, and none both.
HOPELESS = {
    "type": "t",
    "conditions": [{"field": name, "equals": {"integer": 0}} for name in ("a", "b")],
}


def fill(user):
    user.call("Transact", operations=[note(a=n % 2, b=1 - n % 2) for n in range(1000)])


def test_waits_on_one_job(lab, ann, bob):
    ann.call("Submit", **job(id="j", detached=True, require=["worker=absent"]))
    wait = encoded("RunRequests", {"tag": 1, "wait": {"id": "j"}})
    with capped(lab.broker):
        stream = ann.stream("Run", [wait * (WAITS + 1)])
        events = (event for batch in stream for event in batch.events)
        refusal = next(event.refusal for event in events if event.HasField("refusal"))
        assert f"come to {WAITS + 1}, past the limit user-job-waits" in refusal.message
        assert_served(bob)
        assert_served(ann)
        ann.call("Cancel", id="j")
        assert sum(event.HasField("job") for event in events) == WAITS
    assert ann.call("Wait", id="j").id == "j"


def test_a_long_batch_takes_turns_with_other_calls_without_tokens(pool):
    pool.start_worker("one")
    pool.run_count()
    waits = encoded("RunRequests", {"wait": {"id": pool.submit("--require", "worker=absent")}})
    last = encoded("RunRequests", {"submit": job(id="last", detached=True)})
    with grpc.insecure_channel(pool.environment["ENCKE_BROKER"]) as channel, capped(pool.broker):
        run = channel.stream_stream("/encke.v1.Broker/Run")
        stream = run(iter([waits * 2_000_000 + last]), timeout=TIMEOUT_SECONDS)
        next(stream)
        pool.run_count()
        assert "last" not in pool.jobs()
        stream.cancel()


def test_a_million_holders(lab, ann, bob):
    # Field 1 of RunRequests, holding field 4 of RunRequest.
    holders = b"".join(b"\x0a\x09\x22\x07%07d" % n for n in range(1_000_000))
    with capped(lab.broker, mib=100):
        refusal = refusal_of(lambda: list(ann.stream("Run", [holders])))
    assert "come to 4097, past the limit user-holders" in refusal
    assert not list(bob.stream("Run", [holders[:11]]))


@pytest.mark.parametrize("method", ["Submit", "Run", "Transact", "Forget"])
def test_a_request_of_millions_of_empty_fields(lab, ann, method):
    size = b"\x80\x80\x80\x08"  # 16 MiB
    arguments = message("Submission", arguments=[{}]).SerializeToString() * (8 * MIB)
    request = {"Submit": arguments, "Run": b"\x0a\x85" + size[1:] + b"\x12" + size + arguments}.get(
        method, b"\x0a\x00" * (8 * MIB)
    )
    with capped(lab.broker, mib=100):
        assert "limit request-fields" in refusal_of(lambda: list(ann.stream(method, [request])))


def test_one_large_result_for_many_waits(lab, ann):
    large = job(id="j", arguments=[{"name": "x", "array": {"data": bytes(60_000)}}])
    del large["source"]
    large["kernel_hash"] = ann.call("Prepare", **source()).hash
    ann.call("Submit", **large)
    wait = encoded("RunRequests", {"wait": {"id": "j"}})
    with capped(lab.broker, mib=100):
        assert sum(len(batch.events) for batch in ann.stream("Run", [wait * 5000])) == 5000


def test_slow_sources_leave_a_reader_for_others(empty):
    pool = secure(empty)
    slow = [source(f"{ENDLESS}#if A40 {n}\n#endif\n{KERNEL}") for n in range(13)]

    def first_refusal(sources):
        requests = [{"tag": n + 1, "submit": job(source=one)} for n, one in enumerate(sources)]
        (event,) = next(stream := ann.stream("Run", [{"requests": requests}])).events
        stream.cancel()
        return event.tag, event.refusal.message

    with new_user(pool) as ann, new_user(pool) as bob:
        tag, refusal = first_refusal(slow)
        assert tag == 13 and "limit user-new-kernels" in refusal
        tag, refusal = first_refusal(slow[:1] * 9)
        assert tag == 9 and "limit user-kernel-waits" in refusal
        assert bob.call("Prepare", **source()).hash
        assert "come to 21" in refusal_of(lambda: ann.call("Prepare", **slow[0])), "none is read"
    pool.broker.kill()


def test_searches(lab, ann, bob):
    fill(ann)
    search = {"rd": {"template": HOPELESS, "optional": True}}
    with capped(lab.broker):
        ann.call("Transact", operations=[search] * 10)
        refusal = refusal_of(lambda: ann.call("Transact", operations=[search] * 1024))
        assert "limit search-fields" in refusal
        # Each of these is within the limit, and one write has them all tried again.
        session = Session(ann)
        blocked = {"wait_seconds": 600, "operations": [search, {"in": {"template": HOPELESS}}]}
        for _ in range(100):
            session.requests.put({"requests": [{"tag": 1000, "transaction": blocked}]})
            assert session.apply() == "OK"
        ann.call("Transact", operations=[note(a=0, b=0)])
        refused = next(event for event in session.events if event.HasField("refusal"))
        assert "limit search-fields" in refused.refusal.message
    fill(bob)
    bob.call("Transact", operations=[search])


def test_watches_that_every_change_must_try(lab, ann, bob):
    never = {"template": {"conditions": [{"field": "absent"}]}}
    session, others = Session(ann), Session(bob)
    session.requests.put({"requests": [{"watch": never}] * 1000})
    assert session.apply() == others.status(watch={}) == "OK"
    with capped(lab.broker):
        fill(bob)
        assert session.apply() == "OK"
        fill(ann)
        assert "limit search-fields" in refusal_of(lambda: list(session.events))
    assert others.apply() == "OK"


def test_large_watches_and_blocked_transactions(ann, bob):
    wide = {"conditions": [{"field": "f", "equals": {"text": "x" * 4000}}] * 64}
    blocked = {"wait_seconds": 600, "operations": [{"rd": {"template": wide}}]}
    session = Session(ann)
    for request in ({"watch": {"template": wide}}, {"transaction": blocked}):
        session.requests.put({"requests": [{"tag": 1000, **request}] * 17})
        refused = next(event for event in session.events if event.HasField("refusal"))
        assert "limit user-wait-bytes" in refused.refusal.message
        assert session.apply() == Session(bob).status(watch={"template": wide}) == "OK"


def test_unread_copies_of_existing_tuples(lab, ann, bob):
    for _ in range(3):
        ann.call("Transact", operations=tuple_of(50_000)["operations"] * 130)
    with capped(lab.broker):
        watches = [ann.stream("Watch", [{"existing": True}]) for _ in range(2)]
        for watch in watches:
            next(watch)
        assert "limit user-space-bytes" in refusal_of(lambda: ann.call("Watch", existing=True))
        bob.call("Watch", existing=True)
        assert all(itertools.takewhile(lambda batch: batch.changes, watches[0]))
        assert ann.call("Watch", existing=True).changes


def test_puts_count_against_the_space(lab, ann):
    prefix = ann.call("Describe").buffer_prefix
    ann.call("Transact", **tuple_of(32 * MIB - 1000))
    array = {"buffer": prefix + "b", "size_bytes": 1, "shape": [1] * 2000}
    refusal = refusal_of(lambda: ann.call("MoveBuffer", kind="PUT", buffer="b", array=array))
    assert "limit user-space-bytes" in refusal


def test_transfers_with_the_store(ann, bob):
    def put(user, name, size_bytes):
        broker = user.call("Describe")
        request = {"buffer": broker.buffer_prefix + name, "grant": broker.store.grants[0]}
        return asking_node(broker.store, verb="PUT", size_bytes=size_bytes, **request)

    def refusal_of_put(user, name):
        with put(user, name, 1) as refusal:
            return refusal

    with ExitStack() as stalled:
        assert [stalled.enter_context(put(ann, f"b{n}", 1)) for n in range(3)] == [""] * 3
        assert "limit user-transfers" in refusal_of_put(ann, "more")
        assert refusal_of_put(bob, "b") == ""


def test_files_in_the_store(lab):
    detach = [*lab.count(size=20_000), "--detach", "--require", "worker=absent"]
    with lab.holding(lab.token("client")):
        for _ in range(LIMITS["user-store-files"]):
            lab.call(*detach)
        assert "limit user-store-files" in lab.refusal(*detach)
    with lab.holding(lab.token("client")):
        lab.call(*detach)


def test_health_watches_leave_calls_for_the_rest(lab, ann, bob):
    watch = ann.channel.unary_stream("/grpc.health.v1.Health/Watch")
    watches = [watch(b"", timeout=TIMEOUT_SECONDS) for _ in range(1024)]
    assert all(next(one) for one in watches)
    assert "1024 open calls" in refusal_of(lambda: next(watch(b"", timeout=TIMEOUT_SECONDS)))
    assert bob.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def cluster(open_pool):
    with open_pool() as pool:
        pool.admin = pool.call("init", "--authority", "pool.pem").stdout.strip()
        pool.environment["ENCKE_TOKEN"] = pool.admin
        flags = ["--authority", "pool.pem", "--etcd-quota", "64MiB", "--limit", "user-streams=8"]
        brokers = Brokers(pool, Etcd(pool, size=1), *flags)
        (pool.address,) = brokers.followers()
        pool.follower = brokers.processes[pool.address]
        yield pool


def test_a_follower_relays_no_faster_than_either_side_reads(cluster):
    count = 200
    read = {"tag": 1, "transaction": {"operations": [{"rd": {"template": {"type": "t"}}}]}}
    # A megabyte in a field that the broker does not know, and skips.
    padding = b"\x7a\x80\x80\x40" + bytes(MIB)
    sent = []

    def requests():
        yield encoded("SessionRequests", read) * count
        for n in range(count):
            sent.append(n)
            yield encoded("SessionRequests", read) + padding

    progress = []

    def stalled():
        progress.append(len(sent))
        return progress[-20:] == [len(sent)] * 20

    with new_user(cluster) as ann:
        with capped(cluster.follower, mib=100):
            ann.call("Transact", **tuple_of(MIB // 2))
            stream = ann.stream("Session", requests())
            until("the requests to stop leaving", stalled)
            assert len(sent) < count
        # 400 MiB now pass at full speed, and gRPC widens its own windows by as much as it sees fit.
        with capped(cluster.follower):
            replies = (event.HasField("reply") for batch in stream for event in batch.events)
            assert sum(replies) >= 2 * count


def test_a_follower_counts_the_calls_that_it_does_not_relay(cluster):
    silence = queue.SimpleQueue()
    with new_user(cluster) as ann, new_user(cluster) as bob:
        # Once this is answered, the follower knows both tokens.
        cluster.call("tuples", "rd", "broker", "--broker", cluster.address)
        calls = [ann.stream("GetJob", iter(silence.get, None)) for _ in range(9)]
        refused = until("a refusal", lambda: [call for call in calls if call.done()])
        assert "limit user-streams" in refused[0].details()
        bob.call("Describe")
    for _ in calls:
        silence.put(None)


def test_one_user_cannot_fill_a_small_space(cluster):
    with new_user(cluster) as ann, new_user(cluster) as bob:
        refusal = refusal_of(lambda: [ann.call("Transact", **tuple_of(MIB)) for _ in range(16)])
        assert "your share of the space" in refusal
        bob.call("Transact", **tuple_of(MIB))
