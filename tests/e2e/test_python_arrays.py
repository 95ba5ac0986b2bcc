"""Pool arrays: views, contexts, and what a failure or a lost worker leaves of them."""

import asyncio
import concurrent.futures
import itertools
import logging
import random
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import encke
from harness import KERNELS, LARGE, SMALL, await_spinning
from local_pool import until
from python_client import connect

HEAT = """
__kernel void step(__global const float* u, __global float* v, __local float* unused) {
  const int x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);
  v[y * n + x] = u[y * n + (x + 1) % n] + u[(y + TILE) % n * n + x] > 2 ? 0 : u[y * n + x] + 0.25f;
}"""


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


def test_a_loop_runs_in_a_context_and_is_no_job(shared, client, count):
    before = set(shared.jobs())
    values = client.array(numbers(SMALL))
    for _ in range(50):
        result = count(1, values, global_size=SMALL)
    assert_array_equal(values.read(), numbers(SMALL) + 50)
    assert set(shared.jobs()) <= before
    assert (result.device, result.worker, result.attempts) == ("solo/cpu0", "solo", 1)
    assert "Reservation 1: placed on solo/cpu0" in str(client.explain(result.id))
    assert "is a launch in the context" in shared.refusal("cancel", result.id)


def test_indexing_views_and_assignment(client, count):
    u = client.zeros((4, 3), np.int32)
    u[0] = 1
    u[1, 2] = 7
    count(10, u[2:], global_size=6)
    u[:, 0] = [5, 6, 7, 8]
    assert u.read().tolist() == [[5, 1, 1], [6, 0, 7], [7, 10, 10], [8, 10, 10]]
    assert (u[1, 2], u[-1].shape, u[1:3].reshape(-1)[2], u[..., None].shape) == (
        7,
        (3,),
        7,
        (4, 3, 1),
    )
    assert [row.read().tolist() for row in u[:2]] == [[5, 1, 1], [6, 0, 7]]
    out = np.empty(2, np.int32)
    assert u.read(4, 6, out=out) is out and out.tolist() == [0, 7]
    for wrong, message in [
        (lambda: u[::2], "contiguous"),
        (lambda: u.reshape(5), "cannot be reshaped"),
        (lambda: u.set([1, 2]), "do not fit"),
        (lambda: u.set(0.5), "do not fit int32"),
        (lambda: u.read(out=np.empty((4, 3))), "out must be"),
    ]:
        with pytest.raises(encke.RequestError, match=message):
            wrong()
    with pytest.raises(IndexError):
        u[4]


def test_dlpack_goes_both_ways(client, count):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    u = client.array(Foreign(numbers(4)))
    count(1, u, global_size=4)
    assert np.from_dlpack(u).tolist() == np.asarray(u).tolist() == [1, 2, 3, 4]
    assert count(1, Foreign(numbers(2)), global_size=2)["values"].tolist() == [1, 2]


def test_zeros_take_no_memory_on_the_client(client, count):
    tracemalloc.start()
    u = client.zeros(1 << 26, np.int32)
    u[5] = 3
    count(1, u[4:8], global_size=4)
    seen = u[3:9].read().tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == [0, 1, 4, 1, 1, 0]
    assert peak < 1 << 20


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_operations_agrees_with_numpy(client, count, step, seed):
    """Launches go to two contexts and, with a priority, to the broker."""
    rng = random.Random(seed)
    size = rng.choice([8, LARGE // 4])
    pairs = [
        (client.array(numbers(size)), numbers(size)),
        (client.zeros(size, np.int32), 0 * numbers(size)),
    ]
    held = []
    for turn in range(1, 80):
        (a, model_a), (b, model_b) = rng.sample(pairs, 2)
        start = rng.choice([0, rng.randrange(size)])
        part = slice(start, rng.choice([size, rng.randrange(start, size) + 1]))
        n = len(model_a[part])
        options = rng.choice([{}, {}, {}, {"require": "kind=cpu"}, {"priority": 1}])
        how = rng.choice(["__call__", "submit"])
        match rng.randrange(9):
            case 0 | 1:
                made = getattr(count, how)(turn, a[part], global_size=n, **options)
                model_a[part] += turn
                held += [(made, model_a[part].copy())] * rng.randrange(2)
            case 2:
                getattr(step, how)(turn, a[part], b[part], global_size=n, **options)
                model_b[part] = model_a[part] + turn
            case 3:
                a[part] = model_a[part] = rng.choice([0, turn, numbers(n)])
            case 4:
                a[part], model_a[part] = b[part], model_b[part]
            case 5:
                pairs = [*pairs[-3:], (a.copy(), model_a.copy())]
            case 6:
                made = step.submit(turn, a, encke.like("in"), global_size=size, **options)
                pairs = [*pairs[-3:], (made["out"], model_a + turn)]
            case 7:
                with client.sequence(repeat=2, **options):
                    step(1, a, b, global_size=size)
                    count(turn, a, global_size=size)
                for _ in range(2):
                    model_b[:] = model_a + 1
                    model_a += turn
            case _:
                assert_array_equal(a[part].copy().read(), model_a[part])
    for array, model in pairs:
        assert_array_equal(array.read(), model)
    for made, model in held:
        assert_array_equal(np.asarray(made["values"]), model)


def test_a_failed_call_or_sequence_leaves_arrays_as_they_were(client, count):
    count = count.launch(global_size=SMALL, timeout=0.3)
    values = client.array(numbers(SMALL) - 1)
    count(1, values)
    with pytest.raises(encke.JobTimeout):
        count(0, values)
    assert_array_equal(values.read(), numbers(SMALL))

    wild = client.kernel("kernel void wild(global int* x, long far) { x[0] = 9; x[far] = 1; }")
    plain = client.kernel(path=KERNELS / "count.cl").launch(global_size=SMALL)
    with pytest.raises(encke.KernelCrash), client.sequence():
        plain(5, values)
        wild(values, 1 << 44, global_size=1)
    assert_array_equal(plain(1, values)["values"], numbers(SMALL) + 1)


def test_a_failed_submit_fails_only_what_depends_on_it(client, count, step):
    count, step = (one.launch(global_size=SMALL, timeout=0.3) for one in (count, step))
    doomed, heir, other = (client.array(numbers(SMALL)) for _ in range(3))
    before = doomed.copy()
    jobs = [count.submit(1, other), count.submit(0, doomed), step.submit(1, doomed, heir)]
    jobs += [count.submit(1, other) for _ in range(3)]
    concurrent.futures.wait(jobs)
    kinds = [type(job.exception()).__name__ for job in jobs]
    assert kinds == ["NoneType", "JobTimeout", "InputError", *["NoneType"] * 3]
    assert_array_equal(other.read(), numbers(SMALL) + 4)
    with pytest.raises(encke.JobTimeout):
        doomed.read()
    assert isinstance(count.submit(1, heir).exception(), encke.InputError)
    doomed.set(before)
    assert_array_equal(count(2, doomed)["values"], numbers(SMALL) + 2)


def test_cancel_and_ctrl_c_stop_a_launch_and_spare_the_rest(pool):
    worker = pool.start_worker("solo")
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=SMALL)
        values, other = client.array(numbers(SMALL) - 1), client.array(numbers(SMALL))
        count(1, values)
        endless, later = count.submit(0, values.copy()), count.submit(1, other)
        await_spinning(worker)
        assert endless.cancel() and endless.cancelled()
        assert_array_equal(later.result()["values"], numbers(SMALL) + 1)

        def interrupt():
            try:
                await_spinning(worker)
            finally:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            count(0, values)
        assert_array_equal(count(1, values)["values"], numbers(SMALL) + 1)
        unfinished = count.submit(0, client.zeros(SMALL, np.int32))
    assert isinstance(unfinished.exception(), encke.Cancelled)
    with pytest.raises(encke.RequestError, match="closed"):
        values.read()


def test_each_launch_has_what_it_printed(client):
    say = client.kernel('kernel void say(int n, global int* x) { printf("%d", n); ++*x; }')
    x = client.zeros(1, np.int32)
    jobs = [say.submit(n, x, global_size=1) for n in range(20)]
    assert [job.result().printed for job in jobs] == list(map(str, range(20)))


def test_opencl_and_cuda_kernels_share_an_array(client, count):
    double = client.kernel("__global__ void twice(int* x) { x[threadIdx.x] *= 2; }")
    values = client.array(numbers(4))
    for _ in range(3):
        count(1, values, global_size=4)
        double(values, grid=1, block=4)
    assert values.read().tolist() == [14, 22, 30, 38]


def test_arrays_outlive_their_contexts(shared, client, count):
    arrays = [client.array(numbers(4)) for _ in range(11)]
    for number, array in enumerate(arrays):
        count(1, array, global_size=4, timeout=100 + number)
    assert [array.read().tolist() for array in arrays] == [[1, 2, 3, 4]] * 11
    until("contexts to close", lambda: len(shared.ask("contexts")["contexts"]) <= 9)


def test_a_context_that_is_cancelled_takes_only_its_own_arrays(shared, client, count):
    count = count.launch(global_size=4, prefer="rack=7")
    lost, spare = client.array(numbers(4)), client.array(numbers(4))
    shared.call("cancel", count(1, lost).id.partition(".")[0])
    with pytest.raises(encke.JobError):
        until("the cancellation", lambda: count(1, lost) is None)
    with pytest.raises(encke.Cancelled):
        lost.read()
    assert count(1, spare)["values"].tolist() == [1, 2, 3, 4]


def test_threads_and_asyncio_share_the_arrays(client, count):
    count = count.launch(global_size=SMALL)
    common = client.zeros(SMALL, np.int32)

    def work(number):
        own = client.zeros(SMALL, np.int32)
        for _ in range(100):
            count.submit(1, common)
            count(number, own)
        return own[0]

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(1, 5))) == [100, 200, 300, 400]

    async def main():
        await count.run_async(1, common)
        done, _ = await asyncio.wait([count.submit(1, common) for _ in range(3)], timeout=60)
        return len(done), await common.read_async(0, 1)

    assert asyncio.run(main()) == (3, [404])


def heat_steps(u, steps):
    for _ in range(steps):
        u = np.where(np.roll(u, -1, 1) + np.roll(u, -16, 0) > 2, 0, u + 0.25).astype(np.float32)
    return u


@pytest.mark.parametrize("in_sequence", [True, False])
def test_the_manuals_time_loop_survives_its_worker(pool, caplog, in_sequence):
    workers = {name: pool.start_worker(name) for name in ("one", "two")}
    n = 64
    start = np.random.default_rng(0).integers(0, 8, (n, n)).astype(np.float32) / 4
    with connect(pool) as client, caplog.at_level(logging.WARNING):
        heat = client.kernel(HEAT, name="step", defines={"TILE": 16})
        launch = heat.launch(global_size=(n, n), local_size=(16, 16), prefer="kind=gpu")
        u, v = client.array(start), client.array(start)

        def advance():
            nonlocal u, v
            for _ in range(250):
                launch(u, v, encke.local(1024))
                u, v = v, u

        def kill_its_worker():
            (context,) = pool.ask("contexts")["contexts"]
            workers.pop(context["worker"]).kill()

        for turn in range(4):
            if in_sequence:
                with client.sequence():
                    advance()
            else:
                advance()
            if turn < 2:
                kill_its_worker()
            if turn == 1:
                # With no worker left, the program waits for one.
                waiting = threading.Thread(
                    target=lambda: (
                        until("a warning", lambda: "waits for a device" in caplog.text)
                        and pool.start_worker("three")
                    )
                )
                waiting.start()
                u.read(0, 1)
        waiting.join()
        assert_array_equal(u.read(), heat_steps(start, 1000))


def test_no_way_of_writing_loses_another_threads_writes(client, count):
    count = count.launch(global_size=SMALL)

    def in_sequence(array, **options):
        with client.sequence(**options):
            count(1, array)

    ways = {
        "call": lambda array: count(1, array),
        "submit": lambda array: count.submit(1, array),
        "sequence": in_sequence,
        "job": lambda array: count(1, array, priority=1),
        "submitted job": lambda array: count.submit(1, array, priority=1),
        "sequence as a job": lambda array: in_sequence(array, timeout=600),
    }

    def repeat(name, array):
        for _ in range(10):
            ways[name](array)

    def assign(table):
        for row in range(2, len(table)):
            table[row, ::2] = 7

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        for pair in itertools.combinations_with_replacement(ways, 2):
            whole, table = client.zeros(SMALL, np.int32), client.zeros((12, SMALL), np.int32)
            list(threads.map(repeat, pair, (whole, whole)))
            assert set(whole.read()) == {20}, pair
            assigning = threads.submit(assign, table)
            list(threads.map(repeat, pair, (table[0], table[1])))
            assigning.result()
            assert table.read()[:, 0].tolist() == [10, 10] + [7] * 10, pair


@pytest.mark.parametrize("options", [{}, {"priority": 1}], ids=["in a context", "as jobs"])
def test_a_mistake_or_an_early_stop_costs_no_array(client, count, options):
    count = count.launch(global_size=SMALL, **options)
    array = client.zeros(SMALL, np.int32)
    for _ in itertools.islice(count.map([{"step": 1}] * 1000, values=array), 3):
        pass
    assert array[0] == 3
    with pytest.raises(encke.RequestError):
        list(count.map([{"step": 1}, {"step": "q"}, {"step": 1}], values=array))
    for mistake in ({"step": "q"}, {"step": 1, "local_size": SMALL - 1}):
        with pytest.raises(encke.RequestError):
            count.submit(values=array, **mistake)
    assert array[0] == 4

    made = count.submit(1, np.zeros(SMALL, np.int32))["values"]
    next(count.map([{"step": 1}] * 1000, values=made))
    assert made[0] == 2

    others = [client.zeros(SMALL, np.int32) for _ in range(50)]
    next(count.map({"step": 1, "values": one} for one in others))
    assert others[0][0] == 1 and {one[0] for one in others} <= {0, 1}

    twice = client.kernel("kernel void k(const global int* x, global int* y) { *y += *x; }")
    assert twice(array, array, global_size=1, **options)["y"][0] == 8


def test_overlapping_views_wait_for_a_first_worker(pool, caplog):
    with connect(pool) as client, concurrent.futures.ThreadPoolExecutor() as threads:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=4)
        table = client.zeros((2, 4), np.int32)

        def run(**options):
            with client.sequence(**options):
                count(1, table[0])
                count(2, table)

        with pytest.raises(encke.NoDevice):
            run(device_timeout=0.01)
        caplog.clear()
        running = threads.submit(run, device_timeout=600)
        until("the warning", lambda: "waits for a device" in caplog.text)
        pool.start_worker("late")
        running.result()
        assert table[0, 0] == 3


def test_a_map_spreads_over_the_pool_and_outlives_the_worker_of_its_table(pool):
    workers = {name: pool.start_worker(name) for name in ("one", "two")}
    with connect(pool) as client:
        step = client.kernel(path=KERNELS / "next.cl").launch(global_size=4)
        table = client.array(numbers(LARGE), worker="one")
        workers["one"].kill()
        until("its loss", lambda: not pool.devices("one"))
        inputs = ({"step": number} for number in range(1, 5))
        results = step.map(inputs, **{"in": table}, out=encke.zeros(4))
        assert [result["out"][3] for result in results] == [4, 5, 6, 7]


def test_an_fpga_takes_pool_arrays_as_jobs(intel):
    with connect(intel) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=4)
        values = client.array(numbers(4))
        assert count(1, values, require="kind=cpu").worker == "intel-cpu"
        assert count(1, values, require="kind=fpga").worker == "intel-fpga-emu"
        assert values.read().tolist() == [2, 3, 4, 5]
