"""The Python client, against real pools."""

import asyncio
import concurrent.futures
import enum
import gc
import signal
import threading

import numpy as np
import pytest

import encke
from harness import KERNELS, LARGE, ROOT, SMALL
from local_pool import until
from python_client import connect

SAXPY = (ROOT / "examples/saxpy.cl").read_text()
# Several chunks, more than one window of them, and a last one that is short.
HUGE = (10 << 18) + 3


def numbers(size):
    return np.arange(size, dtype=np.int32)


@pytest.fixture(scope="module")
def client(shared):
    with connect(shared) as connected:
        yield connected


@pytest.fixture(scope="module")
def count(client):
    return client.kernel(path=KERNELS / "count.cl")


@pytest.fixture(scope="module")
def step(client):
    return client.kernel(path=KERNELS / "next.cl")


def use_every_way(client, size):
    count = client.kernel(path=KERNELS / "count.cl").launch(global_size=size)
    given = numbers(size)
    assert np.array_equal(count(1, given)["values"], given + 1)
    assert np.array_equal(count.submit(2, given).result()["values"], given + 2)
    assert np.array_equal(client.wait(count.detach(3, given))["values"], given + 3)
    resident = client.array(given)
    count(4, resident)
    assert np.array_equal(resident.read(), given + 4)
    assert np.array_equal(resident.read(-3), given[-3:] + 4)
    assert np.array_equal(given, numbers(size)), "a NumPy argument is never changed"


@pytest.mark.parametrize("size", [SMALL, HUGE])
def test_arrays_go_and_return_in_every_way(client, size):
    use_every_way(client, size)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_call_that_writes_a_pool_array_returns_its_other_outputs_too(client, size):
    source = """kernel void k(global int* state, global int* given, global int* made) {
      size_t i = get_global_id(0);
      given[i] += ++state[i];
      made[i] = 2 * state[i];
    }"""
    launch = client.kernel(source).launch(global_size=size)
    state = client.array(numbers(size))
    named = {"state": state, "given": numbers(size), "made": encke.zeros(size)}
    calls = [
        lambda: launch(**named),
        lambda: next(launch.map([named])),
        lambda: asyncio.run(launch.run_async(**named)),
    ]
    for turn, call in enumerate(calls, 1):
        result = call()
        assert set(result) == {"state", "given", "made"}
        assert np.array_equal(result["given"], 2 * numbers(size) + turn)
        assert np.array_equal(result["made"], 2 * (numbers(size) + turn))
        assert np.array_equal(state.read(), numbers(size) + turn)


def test_a_token_and_tls_with_buffers_by_tcp(empty):
    empty.secure().join("one")
    saved = empty.write("ann.token", "\ufeff" + empty.token("client", "ann") + "\r\n")
    with connect(empty, token=f"@{empty.folder / saved}", tcp_only=True) as client:
        use_every_way(client, HUGE)
    assert {rail["transport"] for rail in empty.ask("top")["rails"]} >= {"tcp"}
    with pytest.raises(encke.AccessDenied):
        connect(empty, token=empty.token("worker"))
    with pytest.raises(encke.RequestError, match="cut short"):
        connect(empty, token=empty.admin[:-20])
    with pytest.raises(encke.RequestError, match="insecure=True"):
        connect(empty, token=None)


def test_a_worker_out_of_reach_is_served_through_the_broker(empty):
    empty.flags = ["--insecure"]
    socket = empty.environment["ENCKE_BROKER"]
    empty.start_broker("--listen", empty.reserve_address(), "--listen", socket)
    empty.start_worker("hidden", "--broker", socket)
    with connect(empty, insecure=True, tcp_only=True) as client:
        use_every_way(client, LARGE)
        made = client.kernel(path=KERNELS / "count.cl")(5, encke.zeros(LARGE), global_size=LARGE)
        assert set(made["values"]) == {5}
        assert "cannot fetch from the worker" in made.explain().decisions[-1].fallback


def test_arguments_are_as_in_pyopencl_and_cupy(client):
    x, y = np.float32([[1, 2], [3, 4]]), np.ones((2, 2), ">f4")
    by_name = client.kernel(SAXPY, "saxpy")(a=2.5, x=x, y=y, global_size=x.size)
    assert by_name["y"].tolist() == [[3.5, 6], [8.5, 11]]
    assert (by_name.device, by_name.attempts, list(by_name)) == ("solo/cpu0", 1, ["y"])

    kernel = client.kernel(
        """__constant__ int table[2];
        __global__ void k(int2 pair, bool flag, const int* in, int* out, int* none, int block) {
          extern __shared__ int tile[];
          tile[threadIdx.x] = in[threadIdx.x] * SCALE;
          __syncthreads();
          out[threadIdx.x] = tile[1 - threadIdx.x] + pair.y + flag + table[1] + (none == 0) + block;
        }""",
        defines={"SCALE": 10},
    ).launch(grid=1, block=(2,), shared_mem=8, symbols={"table": np.int32([0, 100])})
    result = kernel((0, 1000), True, [3, 4], encke.like("in"), None, block=np.int8(1))
    assert result["out"].tolist() == [1143, 1133]


def test_sizes_may_come_first(count, step):
    assert list(count((2,), None, 5, [1, 2])["values"]) == [6, 7]
    assert list(count((2,), (1,), (5, [1, 2]))["values"]) == [6, 7]
    assert list(step((2,), (2,), 5, numbers(2), encke.like(numbers(3)))["out"]) == [5, 6, 0]


def test_an_array_is_not_read_before_its_sequence_has_run(client, count):
    values = client.array(numbers(2))
    with client.sequence():
        count(5, values, global_size=len(values))
        with pytest.raises(encke.RequestError, match="when its block ends"):
            values.read()
    assert list(values.read()) == [5, 6]


def test_structs_are_structured_types(client):
    kernel = client.kernel(
        """typedef struct { char tag; float at[2]; long mass; } Body;
        __kernel void push(Body by, __global Body* bodies) {
          bodies[get_global_id(0)].at[1] += by.at[0];
          printf("%d\\n", by.tag);
        }"""
    )
    written = np.dtype([("tag", "i1"), ("at", "f4", 2), ("mass", "i8")], align=True)
    assert kernel.dtype("bodies") == written
    bodies = np.array([(1, (2, 3), 4)], written)
    result = kernel(np.array((7, (0.5, 0), 0), written)[()], bodies, global_size=1)
    assert result["bodies"].dtype == written
    assert (result["bodies"]["at"].tolist(), result.printed) == ([[2, 3.5]], "7\n")


def test_headers_come_with_the_kernel(client, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/factor.h").write_bytes(b"\xef\xbb\xbf#define FACTOR 3\r\n")
    (tmp_path / "near.h").write_text("#include <factor.h>\n")
    source = '#include "near.h"\n__kernel void k(__global int* x) { *x *= FACTOR; }'
    (tmp_path / "K.CL").write_text(source)
    kernel = client.kernel(path=tmp_path / "K.CL", include_dirs=[tmp_path / "far"])
    assert kernel([5], global_size=1)["x"].tolist() == [15]


def test_a_chain_of_futures_stays_in_the_pool_and_leaves_nothing_behind(shared, client, step):
    before = set(shared.buffers())
    step = step.launch(global_size=LARGE)
    job = step.submit(1, numbers(LARGE), encke.like("in"))
    for _ in range(60):
        job = step.submit(1, job["out"], encke.like("in"))
    assert np.array_equal(job.result()["out"], numbers(LARGE) + 61)
    decisions = shared.decisions(job.id)
    assert [decision["arrivals"] for decision in decisions] == [[]] * len(decisions)
    del job
    gc.collect()
    until("the buffers to go", lambda: set(shared.buffers()) <= before)


def test_a_sequence_follows_arrays_that_change_places(client, step):
    launch = step.launch(global_size=SMALL, prefer="kind=gpu")
    u, v = client.array(numbers(SMALL)), client.zeros(SMALL, np.int32)
    start = u.copy()
    with client.sequence() as sequence:
        for _ in range(501):
            launch(2, u, v)
            u, v = v, u
    assert u.read(0, 4).tolist() == [1002, 1003, 1004, 1005]
    assert (v.read(1, 2).tolist(), start.read(1, 2).tolist()) == ([1001], [1])
    assert "kind=gpu is absent" in sequence.job.explain().decisions[0].fallback

    with client.sequence(repeat=3):
        launch(1, numbers(SMALL), u)
        launch(1, v, v)
    assert (np.asarray(u)[0], v.get()[0]) == (1, 1003)
    with pytest.raises(encke.RequestError, match="from pool.array"), client.sequence():
        launch(1, u, numbers(SMALL))


def test_map_gives_results_in_order_and_cancels_what_is_left(shared, count):
    inputs = ({"step": step} for step in range(1, 400))
    results = count.map(inputs, values=numbers(SMALL), global_size=SMALL)
    assert [result["values"][0] for result in results] == list(range(1, 400))

    inputs = [{"step": 1}, {"step": 1, "require": "rack=8"}]
    results = count.map(inputs, values=numbers(SMALL), global_size=SMALL)
    next(results)
    results.close()
    assert shared.ask("jobs", "--state", "pending")["jobs"] == []


def test_futures_and_asyncio(shared, client, count, caplog):
    count = count.launch(global_size=SMALL)
    jobs = [count.submit(step, numbers(SMALL)) for step in (1, 2, 3)]
    done = concurrent.futures.as_completed(jobs)
    assert {job.result()["values"][0] for job in done} == {1, 2, 3}
    assert not jobs[0].cancel()

    blocked = count.submit(1, numbers(SMALL), require="rack=8")
    assert blocked.explain().decisions[0].verdict == "no_device"
    assert blocked.cancel()
    with pytest.raises(encke.Cancelled):
        blocked["values"].read()

    async def main():
        job = count.submit(5, numbers(SMALL))
        results = await asyncio.gather(count.run_async(4, numbers(LARGE)), job)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(count.run_async(1, numbers(SMALL), require="rack=8"), 0.1)
        with pytest.raises(asyncio.CancelledError):
            await blocked
        return [result["values"][0] for result in results], await job["values"].read_async(0, 1)

    assert asyncio.run(main()) == ([4, 5], [5])
    assert [record for record in caplog.records if record.name == "asyncio"] == []
    assert shared.ask("jobs", "--state", "pending")["jobs"] == []


def test_a_small_call_may_give_a_large_array(count):
    given = count(7, encke.zeros(LARGE), global_size=LARGE)["values"]
    assert np.array_equal(given, np.full(LARGE, 7))


def test_a_call_that_waits_warns_holds_up_no_other_and_ends_at_ctrl_c(shared, count, caplog):
    count = count.launch(global_size=1)
    seen = []

    def meanwhile():
        try:
            until("the warning", lambda: "waits for a device" in caplog.text)
            seen.append(count(1, [1])["values"][0])
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=meanwhile).start()
    with pytest.raises(KeyboardInterrupt):
        count(1, [1], require="rack=8")
    assert seen == [2]
    assert shared.ask("jobs", "--state", "pending")["jobs"] == []
    assert count(2, [1])["values"] == [3]


def test_a_call_outlives_its_broker(empty):
    broker = empty.start_broker()
    with connect(empty) as client, concurrent.futures.ThreadPoolExecutor() as threads:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=1)
        calling = threads.submit(count, 1, [1])
        until("the job", empty.jobs)
        broker.kill()
        empty.start_broker()
        empty.start_worker("late")
        assert calling.result()["values"] == [2]
        assert count(2, [1])["values"] == [3]
        assert len(empty.jobs()) == 2


def test_errors_have_types_and_the_compilers_log(client, count, step):
    with pytest.raises(encke.BuildError) as caught:
        client.kernel("__kernel void k(__global int* x) { *x = nonsense; }")(
            np.int32([0]), global_size=1
        )
    assert "nonsense" in caught.value.log
    typo = client.kernel("__global__ void k(int* x) { *x = nonsense; }").launch(grid=1, block=1)
    with pytest.raises(encke.BuildError, match="give device_timeout") as caught:
        typo(np.int32([0]))
    assert "undeclared identifier 'nonsense'" in caught.value.log
    with pytest.raises(encke.NoDevice):
        typo(np.int32([0]), device_timeout=0)
    with pytest.raises(encke.NoDevice):
        count(1, numbers(SMALL), global_size=SMALL, require="rack=8", device_timeout=0)

    resident = client.array(numbers(SMALL))
    with pytest.raises(encke.JobTimeout):
        count(0, resident, global_size=SMALL, timeout=0.1)
    assert resident.read(1, 2) == [1], "a call that fails leaves its arrays as they were"

    refused = step.submit(1, np.float32([1]), encke.like("in"), global_size=1)
    after = step.submit(1, refused["out"], encke.like("in"), global_size=1)
    assert isinstance(refused.exception(), encke.RequestError)
    with pytest.raises(encke.InputError, match="float32"):
        after.result()


@pytest.mark.parametrize(
    ("arguments", "named", "message"),
    [
        ((1, np.zeros((2, 2), np.int32, "F")), {}, "Fortran order"),
        ((1, [1.5]), {}, "do not fit int32"),
        ((1, ["a"]), {}, "must hold numbers"),
        ((1, [1]), {"step": 2}, "given twice"),
        ((1, [1], 2), {}, "no place for 3"),
        ((1, [1]), {"globel_size": 1}, "no parameter of count"),
        ((1, [1]), {"local_size": 1.5}, "whole number"),
        ((1, [1]), {"priority": "high"}, "priority cannot be"),
        ((1,), {}, "missing values .*: give each by position or by name"),
        ((1, 2), {}, "give an array, encke.zeros"),
        ((1, [1]), {"grid": 1}, "give global_size and local_size, or grid and block"),
        ((1, np.ma.array([1], np.int32)), {}, "has a mask"),
        ((1, concurrent.futures.Future()), {}, "is a job"),
    ],
)
def test_a_wrong_call_names_its_cause(count, arguments, named, message):
    with pytest.raises(encke.RequestError, match=message):
        count(*arguments, global_size=1, **named)


def test_an_explanation_is_readable_and_keeps_text_as_text(count):
    explanation = count(1, [1], global_size=1, prefer="rack=<b>\x1b").explain()
    assert "Attempt 1: placed on solo/cpu0" in str(explanation)
    assert "rack=<b>\\x1b" in str(explanation)
    assert "rack=&lt;b&gt;" in explanation._repr_html_()


def test_jobs_outlive_a_broker_that_has_forgotten_their_kernel(empty):
    with pytest.raises(encke.NoBroker, match="encke up"):
        connect(empty)
    broker = empty.start_broker()
    with connect(empty) as client:
        step = client.kernel(path=KERNELS / "next.cl").launch(global_size=SMALL)
        first = step.submit(1, numbers(SMALL), encke.like("in"))
        second = step.submit(1, first["out"], encke.like("in"))
        assert second.explain().state == "pending"
        broker.kill()
        empty.start_broker(state="another")
        empty.start_worker("late")
        assert second.result()["out"][0] == 2
        unfinished = step.submit(1, numbers(SMALL), encke.like("in"), require="rack=8")
    assert isinstance(unfinished.exception(), encke.Cancelled)
    with pytest.raises(encke.RequestError, match="closed"):
        step(1, numbers(SMALL), encke.like("in"))


def test_asyncio_wait_takes_jobs(count):
    count = count.launch(global_size=1)

    async def main():
        quick, blocked = count.submit(1, [1]), count.submit(1, [1], require="rack=8")
        done, pending = await asyncio.wait([quick, blocked], return_when=asyncio.FIRST_COMPLETED)
        assert (done, pending) == ({quick}, {blocked})
        assert await asyncio.wait([blocked], timeout=0.01) == (set(), {blocked})
        assert blocked.cancel()

    asyncio.run(main())


def test_a_dropped_future_still_runs_and_calls_back(client, count):
    called = threading.Event()
    count.submit(1, [1], global_size=1).add_done_callback(lambda job: job.result() and called.set())
    assert called.wait(60)
    array, called = client.zeros(1, np.int32), threading.Event()
    count.submit(1, array, global_size=1).add_done_callback(
        lambda job: job.result() and called.set()
    )
    assert called.wait(60)


def test_enums_and_complex_numbers_are_numbers(client):
    class Mode(enum.IntEnum):
        FAST = 3

    class Rate(enum.Enum):
        HALF = 0.5

    kernel = client.kernel(
        "kernel void k(int m, float r, float2 z, int2 v, global float* out) {"
        "  out[0] = m + r + z.y + v.y + MODE; }",
        defines={"MODE": Mode.FAST},
    )
    for out in (encke.zeros(Mode.FAST), client.zeros(1)):
        result = kernel(Mode.FAST, Rate.HALF, 1 + 10j, (0, Mode.FAST), out, global_size=1)
        assert result["out"][0] == 19.5
    assert kernel(np.array(1), 0, np.complex64(2j), (0, 0), [0], global_size=1)["out"] == [6]


@pytest.mark.parametrize(
    "source",
    [
        "kernel void k(global flaot* o) { *o = 1; }",
        "kernel void k(global float* o) { *o = 1; } "
        "kernel void other(global flaot* x) { barrier(0); }",
    ],
)
@pytest.mark.parametrize("by_name", [True, False])
def test_a_typo_shows_the_compilers_message(client, source, by_name):
    kernel = client.kernel(source, "k").launch(global_size=1)
    with pytest.raises(encke.BuildError, match="unknown type name 'flaot'"):
        kernel(o=client.zeros(1)) if by_name else kernel([0.0])


@pytest.mark.parametrize("name", ["step", "dot", "clamp", "rotate", "select", "length", "max"])
def test_a_kernel_may_have_the_name_of_a_built_in_function(client, name):
    kernel = client.kernel(f"kernel void {name}(global int* x) {{ *x = 7; }}", name)
    assert kernel([0], global_size=1)["x"] == [7]


def test_a_variant_runs_where_the_kernel_does_not_build(client):
    broken = client.kernel("kernel void k(int a, global int* x) { *x = a + nonsense; }")
    cuda = client.kernel("__global__ void other(int* y, int a, int b) { *y = a + b; }")
    variant = encke.variant(cuda.launch(grid=1, block=1), y=encke.same("x"), b=10)
    array = client.zeros(1, np.int32)
    result = broken(5, array, global_size=1, variants={"in cuda": variant})
    assert (result.variant, array[0]) == ("in cuda", 15)
    with pytest.raises(encke.RequestError, match="variants cannot be"):
        broken.launch(variants={"text": "kernel void k() {}"})


def test_the_inputs_of_a_map_may_differ_in_form(client, count):
    shared = numbers(4)

    def inputs():
        yield {"step": 1}
        shared[0] = 100
        yield {"step": 2}
        yield {"step": np.int32(3)}
        yield {"step": 4, "values": [7, 0, 0, 0]}
        yield {"step": 5, "global_size": 1}

    results = count.map(inputs(), step=9, values=shared, global_size=4)
    assert [result["values"][[0, 3]].tolist() for result in results] == [
        *([1, 4], [102, 5], [103, 6], [11, 4], [105, 3])
    ]
    mixed = [{"values": numbers(1)}, {"values": client.array(numbers(1) + 5)}, {"values": shared}]
    assert [one["values"][0] for one in count.map(mixed, step=1, global_size=1)] == [1, 6, 101]


def test_tuples(client):
    space = client.tuples
    first = space.put("chore", {"size": 3, "urgent": True}, body="é")
    space.put("chore", {"size": 9.5, "room": "cold"}, key="big")
    assert space.read("chore", {"room": "cold"}).fields == {"size": 9.5, "room": "cold"}
    assert space.read("chore") == encke.Tuple(
        first, "chore", "", {"size": 3, "urgent": True}, "é", 0, 0
    )
    assert [one.key for one in space.read_all("chore", {"size": (4, None)})] == ["big"]
    lease = space.lease(60)
    assert space.take("chore", {"urgent": ...}, lease=lease).id == first
    assert space.take("chore", {"size": 3}) is None
    space.revoke(lease)
    space.settle(space.take("chore", {"size": 3}, lease=space.lease(60)))
    with concurrent.futures.ThreadPoolExecutor() as threads:
        waiting = threads.submit(space.take, "chore", {"size": 1}, timeout=None)
        space.put("chore", {"size": 1})
        assert waiting.result(60).fields == {"size": 1}
    assert space.take("chore").key == "big"
    assert space.read("chore", timeout=0.01) is None
