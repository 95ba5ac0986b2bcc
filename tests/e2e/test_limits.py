"""Each limit at its edge, with the broker under a cap on its memory. Every call has a deadline."""

import resource

import grpc
import pytest

from harness import LARGE
from local_pool import until
from wire import Caller, Session, message, outcome

LIMITS = {
    "source-bytes": 9000,
    "header-bytes": 2000,
    "source-files": 5,
    "include-depth": 3,
    "read-memory": "300MiB",
    "arguments": 4,
    "tuple-bytes": "1536KiB",
    "user-jobs": 3,
    "user-space-bytes": "8MiB",
    "user-buffer-bytes": 8 * LARGE,
    "user-streams": 6,
    "user-waits": 4,
    "user-unread-bytes": "6MiB",
}
KERNEL = "kernel void k(global int* x) { x[0] = 1; }\n"
# Each level doubles the one before.
ENDLESS = "#define A0 1+\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
ENDLESS += "#define F(x) x\n"


@pytest.fixture(scope="module")
def lab(open_pool, build):
    with open_pool() as pool:
        pool.secure(*(f"--limit={name}={value}" for name, value in LIMITS.items()))
        if "ENCKE_SANITIZE:STRING=\n" in (build / "CMakeCache.txt").read_text():
            resource.prlimit(pool.broker.process.pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        pool.join("one", "--limit", "printf-bytes=100")
        yield pool


@pytest.fixture
def client(lab):
    """Commands are those of a new user, as are the calls of what this gives."""
    token = lab.token("client")
    with lab.holding(token), Caller(lab.address, lab.admin, token) as caller:
        yield caller


def run(pool, source):
    return ["run", pool.write("k.cl", source), "--global", 1, "--arg", "x=zeros:1"]


def assert_edge(pool, limit, words_for):
    """`words_for` gives a command that uses this much of the limit."""
    pool.call(*words_for(LIMITS[limit]))
    assert f"past the limit {limit} of" in pool.refusal(*words_for(LIMITS[limit] + 1))


def test_the_size_of_a_source_and_of_a_header(lab, client):
    assert_edge(lab, "source-bytes", lambda size: run(lab, KERNEL.ljust(size)))

    def with_header(size):
        return run(lab, f'#include "{lab.write("big.h", " " * size)}"\n{KERNEL}')

    assert_edge(lab, "header-bytes", with_header)


def test_the_number_and_depth_of_headers(lab, client):
    def side_by_side(count):
        names = [lab.write(f"h{n}.h", "") for n in range(count - 1)]
        return run(lab, "".join(f'#include "{name}"\n' for name in names) + KERNEL)

    def nested(depth):
        for n in range(1, depth + 1):
            lab.write(f"d{n}.h", f'#include "d{n + 1}.h"' if n < depth else "")
        return run(lab, '#include "d1.h"\n' + KERNEL)

    assert_edge(lab, "source-files", side_by_side)
    assert_edge(lab, "include-depth", nested)


def test_the_number_of_arguments(lab, client):
    def taking(count):
        source = KERNEL.replace("* x", "* x" + "".join(f", int a{n}" for n in range(count - 1)))
        return [*run(lab, source), *(f"--arg=a{n}=1" for n in range(count - 1))]

    assert_edge(lab, "arguments", taking)


def test_unfinished_jobs_even_in_one_burst(lab, client):
    kernel = client.call("Prepare", api="API_OPENCL", files=[{"text": KERNEL.encode()}])
    job = {
        "kernel_hash": kernel.hash,
        "launch": {"global": [1]},
        "detached": True,
        "require": ["worker=absent"],
        "arguments": [{"name": "x", "array": {"data": bytes(4)}}],
    }
    burst = {"requests": [{"tag": n + 1, "submit": job} for n in range(50)]}
    events = [event for batch in client.stream("Run", [burst]) for event in batch.events]
    accepted = [event.job.id for event in events if event.HasField("job")]
    assert (len(events), len(accepted)) == (50, LIMITS["user-jobs"])
    assert "past the limit user-jobs of 3" in lab.refusal(*lab.count())
    with lab.holding(lab.admin), lab.holding(lab.token("client")):
        lab.run_count()
    lab.call("cancel", accepted[0])
    lab.run_count()


def test_buffers_in_the_pool_and_in_the_store(lab, client):
    limit = "past the limit user-buffer-bytes of"
    first, _ = lab.put("one"), lab.put("one")
    assert limit in lab.refusal("buffer", "put", lab.write("byte", "x"))
    assert limit in lab.refusal(*lab.next(f"buffer:{first}"))
    assert limit in lab.refusal(*lab.count(size=LARGE), "--keep", "values", "--id", "refused")
    lab.call("buffer", "drop", first)
    lab.put("one")

    lab.submit("--require", "worker=absent", size=2 * LARGE)
    assert limit in lab.refusal(*lab.count(size=20000), "--detach")


def tuple_of(size):
    """A transaction that writes a tuple of `size` bytes, apart from its owner."""
    overhead = message("Tuple", type="t", body={"value": bytes(size)}).ByteSize() - size
    return {
        "operations": [{"out": {"tuple": {"type": "t", "body": {"value": bytes(size - overhead)}}}}]
    }


def refusal_of(action):
    with pytest.raises(grpc.RpcError) as raised:
        action()
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    return raised.value.details()


def test_the_size_of_a_tuple_and_of_all_of_them(lab, client):
    with Caller(lab.address, lab.admin, lab.admin) as admin:
        admin.call("Transact", **tuple_of(1536 << 10))
        assert "tuple-bytes" in refusal_of(
            lambda: admin.call("Transact", **tuple_of((1536 << 10) + 1))
        )
    for _ in range(7):
        client.call("Transact", **tuple_of(1 << 20))
    assert "user-space-bytes" in refusal_of(lambda: client.call("Transact", **tuple_of(1 << 20)))
    lab.call("tuples", "in", "t")
    client.call("Transact", **tuple_of(1 << 20))


def test_open_streams(client):
    sessions = [Session(client) for _ in range(LIMITS["user-streams"])]
    for session in sessions:
        assert session.apply() == "OK"
    assert "user-streams" in refusal_of(lambda: client.call("Describe"))
    sessions[0].requests.put(None)
    assert not list(sessions[0].events)
    until("room for another", lambda: outcome(lambda: client.call("Describe")) == "OK")


def test_watches_waits_and_leases(client):
    session = Session(client)
    for request in ({"watch": {}}, {"lease": {"ttl_seconds": 600}}):
        assert [session.status(**request) for _ in range(LIMITS["user-waits"])] == ["OK"] * 4
        assert "user-waits" in session.ask(**request).refusal.message
    wait = {"wait_seconds": 600, "operations": [{"in": {"template": {"type": "never"}}}]}
    session.requests.put({"requests": [{"tag": 100 + n, "transaction": wait} for n in range(5)]})
    refused = next(session.events)
    assert refused.tag == 104 and "user-waits" in refused.refusal.message


def test_a_slow_reader_is_dropped_and_does_not_grow_the_broker(lab, client):
    token = lab.environment["ENCKE_TOKEN"]
    with Caller(lab.address, lab.admin, token, [("grpc.http2.bdp_probe", 0)]) as slow:
        watches = [slow.stream("Watch", [{}]) for _ in range(4)]
        for watch in watches:
            next(watch)
        # Unread, this would come to more than the broker's cap.
        session, churn = Session(client), tuple_of(1 << 20)
        churn["operations"].append({"in": {"template": {"type": "t"}}})
        for _ in range(600):
            assert session.status(transaction=churn) == "OK"
        for watch in watches:
            assert "user-unread-bytes" in refusal_of(lambda watch=watch: list(watch))


def test_what_a_kernel_prints(lab, client):
    def printed(size):
        return lab.ask(*run(lab, KERNEL.replace("x[0] = 1", f'printf("{"a" * size}")')))["output"]

    assert printed(100) == "a" * 100
    assert printed(101) == "a" * 100 + "\n[cut off at the limit printf-bytes of 100 B]\n"


def test_the_readers_memory(unsanitized, lab, client):
    source = ENDLESS + KERNEL.replace("= 1", "= F(A40) 1")
    assert "the limit read-memory of 300 MiB" in lab.refusal(*run(lab, source), status=1)
    lab.run_count()


def test_the_readers_time(empty):
    empty.start_broker("--limit", "read-time=200ms")
    source = ENDLESS + "#if A40 1\n#endif\n" + KERNEL
    assert "the limit read-time of 200 ms" in empty.refusal(*run(empty, source), status=1)


@pytest.mark.parametrize(
    ("limit", "endless"),
    [("build-time=2s", "#if A40 1\n#endif"), ("build-memory=200MiB", "int a = F(A40) 1;")],
)
def test_a_compilers_time_and_memory(pool, limit, endless):
    """The reader does not see what only the device's compiler does."""
    pool.start_worker("one", "--limit", limit, environment={"POCL_EXTRA_BUILD_FLAGS": "-DLATE"})
    source = f"{ENDLESS}#ifdef LATE\n{endless}\n#endif\n{KERNEL}"
    job = pool.ask(*run(pool, source), status=1)
    assert f"the limit {limit.partition('=')[0]} of" in job["error"]
    assert (job["failure"], job["attempts"]) == ("build", 1)
    assert pool.devices("one")[0]["state"] == "ready"


def test_a_wrong_limit_is_named(empty):
    assert "it has build-time" in empty.refusal("worker", "--limit", "user-jobs=1")
    assert "at most 16 MiB" in empty.refusal("broker", "--limit", "source-bytes=1GiB")
    assert "whole number" in empty.refusal("up", "--limit", "USER-JOBS=many")


def test_a_backlog_does_not_hold_up_another_user(empty):
    pool = empty.secure()
    pool.join("one")
    ann, bob = pool.token("client"), pool.token("client")
    with pool.holding(ann):
        first = pool.occupy()
        for _ in range(3):
            pool.submit("--priority", 100, step=0)
    with pool.holding(bob):
        job = pool.submit()
    pool.call("cancel", first, "--token", ann)
    with pool.holding(bob):
        pool.collect(job)
