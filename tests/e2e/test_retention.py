"""A detached result stays until it is fetched or forgotten, and new work is refused instead."""

import os
import signal

import numpy as np
import pytest

import encke
from harness import KERNELS, LARGE, SMALL, peak_memory_bytes
from local_pool import until
from python_client import connect

# Elements of int32 in the largest array that travels inline.
INLINE = 1 << 14
TIGHT = ["--retain-records", "1", "--retain-buffers", "1"]

TWO_OUTPUTS = """kernel void k(global int* a, global int* b) {
  a[get_global_id(0)] = 1;
  b[get_global_id(0)] = 2;
}"""


def unfetched(pool):
    return {job["id"] for job in pool.ask("jobs", "--unfetched")["jobs"]}


def flush(pool):
    """Pushes out every result that may go, in a pool whose limits are TIGHT."""
    for _ in range(2):
        pool.collect(pool.submit(size=LARGE), size=LARGE)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_only_fetching_every_output_lets_a_result_go(empty, size):
    empty.start_broker(*TIGHT)
    empty.start_worker("solo")
    words = ["run", empty.write("two.cl", TWO_OUTPUTS), "--global", size, "--detach"]
    job = empty.ask(*words, "--arg", f"a=zeros:{size}", "--arg", "b=like:a")["id"]
    empty.call("wait", job)
    with connect(empty) as client:
        client.wait(job)
    empty.call("wait", job, "--out", "a=a.npy")
    flush(empty)
    empty.broker.kill()
    empty.start_broker(*TIGHT)
    assert job in unfetched(empty)
    with connect(empty) as client:
        assert (client.wait(job)["b"] == 2).all()
    flush(empty)
    assert job not in empty.jobs()


def test_a_failure_stays_until_it_has_been_read(empty):
    empty.start_broker(*TIGHT)
    empty.start_worker("solo")
    job = empty.submit("--timeout", "50ms", step=0)
    empty.await_state(job, "failed")
    flush(empty)
    assert empty.ask("wait", job, status=1)["failure"] == "timeout"
    flush(empty)
    assert job not in empty.jobs()


@pytest.mark.parametrize("how", [[], ["--detach"]])
def test_a_kept_buffer_stays_until_it_is_dropped_or_forgotten(empty, how):
    empty.start_broker(*TIGHT)
    empty.start_worker("solo")
    for name in ("dropped", "forgotten"):
        empty.call(*empty.next(f"@{empty.values(LARGE)}"), "--id", name, *how)
        empty.call("wait", name, "--out", "out=out.npy")
    flush(empty)
    for name in ("dropped", "forgotten"):
        empty.assert_holds(f"{name}:out", 1)
    empty.call("buffer", "drop", "dropped:out")
    assert empty.ask("forget", "forgotten") == {"forgotten": ["forgotten"]}
    assert empty.buffers() == {}
    assert not {"dropped", "forgotten"} & set(empty.jobs())
    until("the files to go", lambda: not empty.files_of("solo"))


def test_forget_frees_finished_jobs_and_no_others(pool):
    pool.start_worker("solo")
    first, second, third = (pool.submit(size=LARGE) for _ in range(3))
    waiting = pool.submit("--require", "kind=gpu")
    pool.call("wait", third)
    assert "has not ended" in pool.refusal("forget", first, waiting)
    assert "there is no job" in pool.refusal("forget", first, "absent")
    assert "--all" in pool.refusal("forget")
    assert unfetched(pool) == {first, second, third}
    assert pool.call("forget", first[:8]).stdout == "Forgot 1 job\n"
    with connect(pool) as client:
        client.forget(second)
    assert pool.ask("forget", "--all") == {"forgotten": [third]}
    assert list(pool.jobs()) == [waiting]
    assert pool.tuples("decision") == []
    until("the outputs to go", lambda: not any((pool.folder / "broker/buffers").iterdir()))


@pytest.mark.parametrize("size", [INLINE, LARGE])
def test_unfetched_outputs_count_against_their_owner_alone(empty, size):
    empty.secure("--limit", f"user-buffer-bytes={4 * size * 7 // 2}", *TIGHT)
    ann, bob = empty.token("client", "ann"), empty.token("client", "bob")
    words = ["run", KERNELS / "count.cl", "--global", size, "--detach", "--arg", "step=1"]
    words += ["--arg", f"values=zeros:{size}"]
    with empty.holding(bob):
        bobs = empty.ask(*words)["id"]
    with empty.holding(ann):
        jobs = [empty.ask(*words)["id"] for _ in range(3)]
        assert "user-buffer-bytes" in empty.refusal(*words), "outputs count before they exist"
    empty.join("solo")
    with empty.holding(ann):
        empty.call("wait", jobs[2])
        assert "`encke forget`" in empty.refusal(*words)
        empty.call("forget", jobs[0])
        empty.call(*words)
        empty.call("wait", jobs[1], "--out", "values=ones.npy")
        empty.call(*words)
        empty.refusal(*words)
    with empty.holding(bob):
        assert "there is no job" in empty.refusal("forget", jobs[2])
        empty.call("wait", bobs, "--out", "values=ones.npy")
    assert (empty.load("ones.npy") == 1).all()


@pytest.mark.usefixtures("privileged")
@pytest.mark.parametrize(("size", "disk"), [(INLINE, "32m"), (LARGE, "80m")])
def test_a_full_disk_refuses_new_work_and_loses_none(empty, size, disk):
    (empty.folder / "small").mkdir()
    mount = f'mount -t tmpfs -o size={disk} tmpfs small && exec "$@"'
    words = ["unshare", "--mount", "sh", "-c", mount, "sh", empty.program, "broker"]
    broker = empty.spawn("small", [*words, "--state", "small/state"])
    broker.until("it listened", lambda: "listening on" in broker.log())
    empty.start_worker("solo")
    with connect(empty) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=size)

        def fill():
            ids = []
            with pytest.raises(encke.LimitExceeded, match="disk has no room.*encke forget"):
                for step in range(1, 2000):
                    ids.append(count.detach(step, encke.zeros(size)))
            return ids

        ids = fill()
        assert len(ids) * 4 * size > 4 << 20
        for step, job in enumerate(ids, 1):
            assert (client.wait(job)["values"] == step).all()
        client.forget(*ids)
        assert len(fill()) > len(ids) // 2, "what was forgotten has made room"


def test_a_backup_keeps_what_is_unfetched_so(pool):
    pool.start_worker("solo")
    fetched, waiting = pool.submit(), pool.submit()
    pool.collect(fetched)
    pool.call("wait", waiting)
    pool.call("backup", "pool.backup")
    pool.start_broker("--listen", "unix:again.sock", state="again")
    pool.call("restore", "pool.backup")
    assert unfetched(pool) == {waiting}


@pytest.mark.usefixtures("unsanitized")
def test_a_sweep_outlasts_a_drain_of_every_worker_in_little_memory(pool):
    """ENCKE_SWEEP_JOBS=20000 is the long form."""
    total = int(os.environ.get("ENCKE_SWEEP_JOBS", "4500"))
    start = np.arange(INLINE, dtype=np.int32)
    workers = [pool.start_worker(name) for name in ("one", "two")]
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=INLINE)
        ids = [count.detach(step, start) for step in range(1, total // 3)]
        for worker in workers:
            worker.process.send_signal(signal.SIGTERM)
        ids += [count.detach(step, start) for step in range(total // 3, total + 1)]
    assert [worker.wait() for worker in workers] == [0, 0]
    last = pool.start_worker("three")
    until("the queue to shrink", lambda: pool.ask("top")["jobs"]["succeeded"] > total // 2)
    pool.call("wait", ids[-1])
    last.process.send_signal(signal.SIGTERM)
    assert last.wait() == 0
    assert unfetched(pool) == set(ids)
    assert len(pool.ask("tuples", "rd", "result", "--limit", 8)["tuples"]) == 8

    with connect(pool) as client:
        for first in range(0, total, 4000):
            jobs = [client.job(job) for job in ids[first : first + 4000]]
            for step, job in enumerate(jobs, first + 1):
                assert np.array_equal(job.result()["values"], start + step)
    until("the broker to know", lambda: not unfetched(pool))
    peak = peak_memory_bytes(pool.broker.process.pid)
    print(f"The broker's peak was {peak >> 20} MiB")
    assert peak < min(400 << 20, total * start.nbytes * 3 // 4)
