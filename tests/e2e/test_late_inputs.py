"""A client that does not send a job's large inputs keeps no device from others."""

import sys

import numpy as np
import pytest

import encke
from harness import KERNELS, LARGE, frozen
from python_client import connect

JOBS = 40
MAP = f"""
import sys
import numpy as np
import encke

with encke.connect(tcp_only=sys.argv[2] == "tcp") as pool:
    count = pool.kernel(path=sys.argv[1]).launch(global_size={LARGE}, device_timeout=600)
    values = np.arange({LARGE}, dtype=np.int32)
    steps = range(1, {JOBS} + 1)
    results = count.map(({{"step": step}} for step in steps), values=values)
    for step, result in zip(steps, results, strict=True):
        assert np.array_equal(result["values"], values + step)
"""


@pytest.fixture(scope="module")
def lab(open_pool):
    """A pool with tokens, whose one device knows the job well enough to queue several."""
    with open_pool() as pool:
        pool.secure().join("solo")
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        with connect(pool, token=pool.ann) as client:
            count = client.kernel(path=KERNELS / "count.cl").launch(global_size=LARGE)
            for _ in range(20):
                count(1, np.arange(LARGE, dtype=np.int32))
        yield pool


@pytest.mark.parametrize("way", ["shared-memory", "tcp", "command"])
def test_a_suspended_client_holds_no_device_and_finishes_when_it_resumes(lab, build, way):
    def unfinished():
        with lab.holding(lab.ann):
            return [job["state"] for job in lab.jobs().values() if not job["finished"]]

    lab.call("drain", "solo")
    environment = {"ENCKE_TOKEN": lab.ann, "PYTHONPATH": str(build / "python")}
    if way == "command":
        words = [*lab.count(size=LARGE), "--out", "values=late.npy", "--device-timeout", "10m"]
        jobs, client = 1, lab.start(*words, environment=environment)
    else:
        words = [sys.executable, lab.write("map.py", MAP), KERNELS / "count.cl", way]
        jobs, client = JOBS, lab.spawn("map", words, environment)
    client.until("its jobs were queued", lambda: len(unfinished()) == jobs)
    with frozen([client.process.pid]):
        lab.call("resume", "solo")
        with lab.holding(lab.bob):
            for size in (LARGE, 256):
                assert lab.run_count(size=size)["attempts"] == 1
        # Neither has the broker given up on the client, nor has it assigned its whole backlog.
        assert unfinished() == ["pending"] * jobs
        assert 0 < len(lab.tuples("input-wait")) < JOBS
    assert client.wait() == 0, client.log()
    if way == "command":
        lab.assert_counted("late.npy", size=LARGE)
    assert lab.tuples("input-wait") == []


def test_jobs_that_wait_for_memory_and_for_their_client_all_finish(pool):
    pool.start_worker("tight", "--buffer-memory", "2500KiB")
    values = np.arange(LARGE, dtype=np.int32)
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=LARGE)
        inputs = [
            {"step": step, "values": values if step % 2 else encke.zeros(LARGE)}
            for step in range(1, 101)
        ]
        for step, result in enumerate(count.map(inputs), 1):
            assert np.array_equal(result["values"], values * (step % 2) + step)


def test_a_call_that_cannot_send_its_inputs_cancels_its_job(pool):
    # On a Unix socket, neither the worker nor the broker serves buffers over TCP.
    pool.start_worker("solo")
    with connect(pool, tcp_only=True) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=LARGE)
        with pytest.raises(encke.TransferError):
            count(1, np.arange(LARGE, dtype=np.int32))
        assert [job["state"] for job in pool.jobs().values()] == ["cancelled"]
    assert "--tcp-only" in pool.refusal(*pool.count(size=LARGE), "--tcp-only")
    errors = [job["error"] for job in pool.jobs().values()]
    assert errors == ["cancelled: at its user's request"] * 2
