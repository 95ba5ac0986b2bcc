"""What outlasts the broker, and what it forgets on purpose."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import LARGE, SMALL, executors, frozen
from local_pool import until


def size_for(step):
    return LARGE if step % 3 == 0 else SMALL


def assert_one_result_each(pool, job_ids):
    results = [result["body"]["id"] for result in pool.tuples("result")]
    assert len(results) == len(set(results))
    assert set(job_ids) <= set(results)


def test_queued_and_running_jobs_survive_a_killed_broker(pool):
    worker = pool.start_worker("solo")
    jobs = {1: pool.submit()}
    pool.collect(jobs[1])
    with frozen(executors(worker)):
        jobs |= {step: pool.submit(step=step, size=size_for(step)) for step in range(2, 11)}
        pool.await_state(jobs[2], "running")
        pool.broker.kill()
    pool.start_broker()

    for step, job_id in jobs.items():
        pool.collect(job_id, step, size_for(step))
    assert_one_result_each(pool, jobs.values())
    assert set(pool.jobs()) == set(jobs.values())
    assert pool.tuples("request") == pool.tuples("assignment") == []


def test_jobs_acknowledged_around_repeated_kills_all_complete(pool):
    pool.start_worker("solo")
    commands = {step: pool.count(step, size_for(step)) for step in range(1, 61)}
    acknowledged = []

    def submit(step):
        words = [*commands[step], "--detach", "--id", f"job-{step}"]

        def accepted():
            done = pool.call(*words, status=None)
            assert done.returncode in (0, 3), done.stderr
            return done.returncode == 0

        until("a broker to answer", accepted)
        acknowledged.append(step)

    with ThreadPoolExecutor(4) as threads:
        submissions = [threads.submit(submit, step) for step in commands]
        for count in (10, 25, 40):
            until("more acknowledgements", lambda count=count: len(acknowledged) >= count)
            pool.broker.kill()
            pool.start_broker()
        for submission in submissions:
            submission.result()

    for step in commands:
        pool.collect(f"job-{step}", step, size_for(step))
    assert_one_result_each(pool, [f"job-{step}" for step in commands])
    assert len(pool.jobs()) == len(commands)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_an_attached_run_rides_out_a_restart(pool, size):
    client = pool.start(*pool.count(4, size), "--out", "values=four.npy", "--json")
    client.until("it waited", lambda: "Waiting for a device" in client.log())
    pool.broker.kill()
    pool.start_broker()
    pool.start_worker("solo")
    assert client.wait() == 0, client.log()
    pool.assert_counted("four.npy", 4, size)
    assert list(pool.jobs()) == [json.loads(client.output())["id"]]


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_the_same_id_is_one_job_and_other_content_is_refused(pool, size):
    assert pool.submit("--id", "once", size=size) == pool.submit("--id", "once", size=size)
    pool.start_worker("solo")
    job = pool.collect("once", size=size)
    pool.broker.kill()
    pool.start_broker()
    assert pool.run_count("--id", "once", size=size) == job
    assert job["attempts"] == 1

    assert "other content" in pool.refusal(*pool.count(2, size), "--id", "once")
    changed = np.arange(size, dtype=np.int32)
    changed[-1] += 1
    np.save(pool.folder / f"values-{size}.npy", changed)
    assert "other content" in pool.refusal(*pool.count(1, size), "--id", "once", "--detach")
    assert pool.collect("once", size=size) == job
    assert list(pool.jobs()) == ["once"]


def test_a_detached_job_needs_neither_its_files_nor_its_worker_afterwards(pool):
    job_id = pool.submit(size=LARGE)
    (pool.folder / f"values-{LARGE}.npy").unlink()
    worker = pool.start_worker("solo")
    pool.await_state(job_id, "succeeded")
    worker.kill()
    pool.broker.kill()
    pool.start_broker()
    pool.collect(job_id, size=LARGE)


def test_finished_jobs_expire_by_age_and_waiting_ones_do_not(empty):
    empty.start_broker("--retain-age", "1s")
    empty.start_worker("solo")
    waiting = empty.submit("--require", "kind=gpu")
    finished = empty.submit(size=LARGE)
    until("the finished job to expire", lambda: list(empty.jobs()) == [waiting])
    assert "expired" in empty.refusal("wait", finished)
    assert empty.tuples("decision") == []
    until("its buffers to go", lambda: not any((empty.folder / "broker/buffers").iterdir()))


@pytest.mark.parametrize(
    ("flag", "limit", "size"),
    [("--retain-records", "64KiB", 4096), ("--retain-buffers", "3500KiB", LARGE)],
)
def test_the_oldest_jobs_expire_by_bytes(empty, flag, limit, size):
    empty.start_broker(flag, limit)
    empty.start_worker("solo")
    for step in range(1, 7):
        empty.collect(empty.submit("--id", step, step=step, size=size), step, size)
    until("three jobs to remain", lambda: sorted(empty.jobs()) == ["4", "5", "6"])
    empty.collect("4", 4, size)


def test_two_brokers_cannot_share_a_state_folder(pool):
    message = pool.refusal("broker", "--state", "broker", "--listen", "unix:second.sock")
    assert "another process is using" in message
    assert pool.devices() == []
