"""Jobs that take each other's buffers, and loops that run as one job."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from harness import (
    KERNELS,
    LARGE,
    ROOT,
    SMALL,
    await_spinning,
    candidates,
    frozen,
    oclgrind_library,
)
from local_pool import until

ADD = """kernel void add(global const int* a, global const int* b, global int* sum) {
  sum[get_global_id(0)] = a[get_global_id(0)] + b[get_global_id(0)] - get_global_id(0);
}"""


def moved(pool, job_id):
    """Where the inputs of a job's last attempt came from, and their bytes by transport."""
    return [
        (arrival["from"], {rail["transport"]: rail["bytes"] for rail in arrival["rails"]})
        for arrival in pool.decisions(job_id)[-1]["arrivals"]
    ]


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_graph_is_submitted_before_there_is_a_worker(pool, size):
    def submit(job_id, words, worker):
        pool.call(*words, "--id", job_id, "--detach", "--require", f"worker={worker}")

    submit("top", pool.next(f"@{pool.values(size)}", 1, size), "one")
    submit("left", pool.next("job:top:out", 10, size), "one")
    submit("right", pool.next("job:top:out", 100, size), "two")
    arguments = ["--arg", "a=job:left:out", "--arg", "b=job:right:out", "--arg", "sum=like:a"]
    add = ["run", pool.write("add.cl", ADD), "--global", size, *arguments, "--keep", "sum"]
    submit("end", add, "one")
    assert "yet to be made by job left" in pool.call("explain", "end").stdout
    assert pool.buffers()["end:sum"]["state"] == "pending"

    pool.start_worker("one")
    pool.start_worker("two")
    pool.call("wait", "end", "--out", "sum=sum.npy")
    pool.assert_counted("sum.npy", 112, size)
    assert moved(pool, "left") == []
    assert moved(pool, "right") == [("one", {"shm": 4 * size})]
    assert moved(pool, "end") == [("two", {"shm": 4 * size})]
    assert "Moved: b from two in" in pool.call("explain", "end").stdout
    # The broker holds the first job's input, if it is large, and nothing else.
    assert len(list((pool.folder / "broker").rglob("*.buffer"))) == (size == LARGE)


def test_a_job_goes_where_its_input_is(pool):
    def run_on_a_buffer_of(name, *flags):
        buffer = pool.put(name, 32 * LARGE)
        words = ["run", KERNELS / "next.cl", "--global", 1, "--arg", f"in=buffer:{buffer}"]
        return pool.ask(*words, "--arg", "step=1", "--arg", "out=zeros:1", *flags)

    for name in ("one", "two"):
        pool.start_worker(name)
        run_on_a_buffer_of(name, "--require", f"worker={name}")
    for name, other in [("two", "one"), ("one", "two")]:
        job = run_on_a_buffer_of(name)
        assert job["worker"] == name
        rival = candidates(pool.decisions(job["id"])[0])[f"{other}/cpu0"]
        assert rival["remote_bytes"] == 128 * LARGE


@pytest.mark.parametrize("source", ["one", "the broker", "the client"])
def test_the_next_jobs_input_moves_while_the_device_is_busy(pool, source):
    pool.start_worker("one")
    two = pool.start_worker("two")
    busy = pool.occupy("--require", "worker=two")
    words = pool.next(f"buffer:{pool.put('one')}") if source == "one" else pool.count(size=LARGE)
    named = ["--id", "next"] if source == "the broker" else []
    output = "out=sums.npy" if source == "one" else "values=sums.npy"
    client = pool.start(*words, *named, "--require", "worker=two", "--out", output)

    def holds_the_input():
        for file in Path(f"/proc/{two.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if "encke-buffer" in str(file.readlink()) and file.read_bytes() == expected:
                    return True
        return False

    expected = np.arange(LARGE, dtype=np.int32).tobytes()
    client.until("the input to arrive", holds_the_input)
    (job_id,) = set(pool.jobs()) - {busy}
    pool.call("cancel", busy)
    assert client.wait() == 0, client.log()
    pool.assert_counted("sums.npy", 1, LARGE)
    (arrival,) = pool.decisions(job_id)[-1]["arrivals"]
    assert (arrival["from"], arrival["early"]) == (source, True)
    assert moved(pool, job_id) == [(source, {"shm": 4 * LARGE})]


def test_a_failure_and_a_cancellation_reach_the_dependants(pool):
    pool.start_worker("one")
    start = f"buffer:{pool.put('one')}"
    for name, flags in [
        ("slow", ["--timeout", "200ms", "--require", "worker=late"]),
        ("stopped", []),
    ]:
        pool.call(*pool.next(start, step=0), "--id", name, "--detach", *flags)
        pool.call(*pool.next(f"job:{name}:out"), "--id", f"{name}-1", "--detach")
        pool.call(*pool.next(f"job:{name}-1:out"), "--id", f"{name}-2", "--detach")
    pool.call("cancel", "stopped")
    # Only now can the first job fail, with its dependants all waiting.
    pool.start_worker("late")
    job = pool.ask("wait", "slow-2", status=1)
    assert (job["state"], job["failure"]) == ("failed", "input")
    assert "job slow failed: the kernel ran past its --timeout" in job["error"]
    job = pool.ask("wait", "stopped-2", status=1)
    assert job["state"] == "cancelled"
    assert "job stopped was cancelled" in job["error"]
    assert "job slow failed" in pool.refusal("buffer", "get", "slow-2:out", "x.npy", status=1)


@pytest.mark.parametrize("death", ["killed", "hung"])
def test_a_lost_buffer_is_computed_again(pool, death):
    doomed = pool.start_worker("doomed", "--lease", "2s")
    pool.call(*pool.next(f"@{pool.values(LARGE)}"), "--id", "first")
    pool.call(*pool.next("job:first:out"), "--id", "second")
    pool.call("buffer", "drop", "first:out")
    pool.start_worker("heir")
    if death == "killed":
        doomed.kill()
        pool.call(*pool.next("job:second:out"), "--id", "third", "--require", "worker=heir")
    else:
        with frozen([doomed.process.pid]):
            pool.call(*pool.next("job:second:out"), "--id", "third", "--require", "worker=heir")
    pool.assert_holds("third:out", 3)
    repeated = [job["repeats"] for job in pool.jobs().values() if job["repeats"]]
    assert sorted(repeated) == ["first", "second"]


# Its value is its worker's, as that of a kernel with atomics may be its run's.
WHOSE = """kernel void k(global int* kept, global int* returned) {
  kept[get_global_id(0)] = returned[get_global_id(0)] = WORKER;
}"""


def start_numbered(pool, name, number):
    flags = {"POCL_EXTRA_BUILD_FLAGS": f"-DWORKER={number}"}
    return pool.start_worker(name, environment=flags)


def whose(pool):
    source = "#ifndef WORKER\n#define WORKER 0\n#endif\n" + WHOSE
    arguments = ["--arg", f"kept=zeros:{LARGE}", "--arg", "returned=like:kept", "--keep", "kept"]
    return ["run", pool.write("whose.cl", source), "--global", LARGE, *arguments]


def test_a_job_that_keeps_a_buffer_does_not_run_again_for_its_outputs(empty):
    socket = empty.environment["ENCKE_BROKER"]
    empty.start_broker("--insecure", "--listen", f"{socket},127.0.0.1:0")
    tcp = empty.environment["ENCKE_BROKER"].split(",")[1]
    empty.environment["ENCKE_BROKER"] = socket
    start_numbered(empty, "hidden", 1)
    empty.flags = ["--broker", tcp, "--insecure", "--tcp-only"]
    job = empty.ask(*whose(empty), "--out", "returned=returned.npy")
    assert job["attempts"] == 1
    assert (empty.load("returned.npy") == 1).all()


@pytest.mark.parametrize("seen", ["an output", "the buffer", None])
def test_a_lost_buffer_never_contradicts_what_was_seen_of_its_run(pool, seen):
    first = start_numbered(pool, "first", 1)
    output = ["--out", "returned=returned.npy"] if seen == "an output" else []
    kept = pool.ask(*whose(pool), *output)["kept"]["kept"]
    if seen == "the buffer":
        pool.call("buffer", "get", kept, "part.npy", "--range", "0:4")
    first.kill()
    until("it to be missed", lambda: pool.buffers()[kept]["state"] == "lost")
    start_numbered(pool, "second", 2)
    if seen:
        assert "not deterministic" in pool.refusal("buffer", "get", kept, "kept.npy", status=1)
    else:
        pool.call("buffer", "get", kept, "kept.npy")
        assert (pool.load("kept.npy") == 2).all()


def test_a_damaged_file_is_computed_again(pool):
    worker = pool.start_worker("one")
    pool.call(*pool.next(f"@{pool.values(LARGE)}"), "--id", "first", "--detach")
    pool.call("wait", "first")
    for use in (
        lambda: pool.call(*pool.next("job:first:out")),
        lambda: pool.assert_holds("first:out", 1),
    ):
        worker.kill()
        (file,) = pool.files_of("one")
        with file.open("r+b") as damaged:
            damaged.write(b"rot")
        until("the worker to be missed", lambda: not pool.devices())
        worker = pool.start_worker("one")
        use()
    assert [job["repeats"] for job in pool.jobs().values()].count("first") == 2


def test_the_error_names_an_input_that_cannot_be_made_again(pool):
    doomed = pool.start_worker("doomed")
    buffer = pool.put("doomed")
    pool.call(*pool.next(f"buffer:{buffer}"), "--id", "first")
    pool.start_worker("heir")
    doomed.kill()
    job = pool.ask(*pool.next("job:first:out"), status=1)
    assert job["failure"] == "input"
    assert "`in` (buffer first:out) is gone" in job["error"]
    assert f"buffer {buffer} is gone: it was lost with its worker" in job["error"]


def test_a_time_loop_is_one_job_that_moves_its_data_once(pool):
    grid = np.random.default_rng(1).random((160, 128), dtype=np.float32)
    np.save(pool.folder / "grid.npy", grid)
    pool.start_worker("one")
    pool.start_worker("two")
    buffer = pool.ask("buffer", "put", "grid.npy", "--on", "one")["id"]
    job = pool.ask(
        *["run", ROOT / "examples/stencil.cl", "--global", "128,160", "--require", "worker=two"],
        *["--arg", "width=128", "--arg", "height=160", "--arg", f"in=buffer:{buffer}"],
        *["--arg", "out=like:in", "--repeat", 1501, "--swap", "in,out", "--out", "in=end.npy"],
    )
    for _ in range(1501):
        around = (
            grid[1:-1, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:] + grid[:-2, 1:-1] + grid[2:, 1:-1]
        )
        grid[1:-1, 1:-1] = np.float32(0.2) * around
    np.testing.assert_allclose(pool.load("end.npy"), grid, rtol=1e-5)
    assert moved(pool, job["id"]) == [("one", {"shm": grid.nbytes})]


def test_a_loop_that_dies_midway_starts_again_from_its_input(pool):
    worker = pool.start_worker("one")
    buffer = pool.put("one")
    words = [*pool.next(f"buffer:{buffer}"), "--swap", "in,out", "--keep", "in"]
    pool.call(*words)
    job = pool.ask(*words, "--repeat", 45_000, "--detach")["id"]
    os.kill(await_spinning(worker), signal.SIGKILL)
    assert pool.ask("wait", job)["attempts"] == 2
    pool.assert_holds(f"{job}:in", 45_000)
    pool.assert_holds(buffer, 0)


def test_buffers_stay_on_a_device_that_has_memory_of_its_own(pool):
    oclgrind = {"OCL_ICD_VENDORS": oclgrind_library()}
    pool.start_worker("one", environment=oclgrind)
    source = f"buffer:{pool.put('one', SMALL)}"
    uploaded = []
    for _ in range(3):
        job = pool.ask(*pool.next(source, size=SMALL))["id"]
        source = f"job:{job}:out"
        uploaded.append(pool.decisions(job)[-1]["uploaded_bytes"])
    assert uploaded == [4 * SMALL, 0, 0]
    pool.assert_holds(source, 3, SMALL)
