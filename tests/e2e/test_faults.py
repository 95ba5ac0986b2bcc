"""A kernel that crashes, never ends or is cancelled harms no other job."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from harness import LARGE, await_spinning, executors, oclgrind_library, stat_fields
from local_pool import until

WILD = "kernel void wild(ulong at, global int* x) { *(volatile global int*)at = x[0]; }"


@pytest.fixture
def worker(pool):
    """A worker that has built the `count` kernel."""
    started = pool.start_worker("solo")
    pool.run_count()
    return started


def assert_stopped_and_device_is_sound(pool, executor):
    until("the kernel's process to end", lambda: not stat_fields(executor))
    assert pool.run_count()["attempts"] == 1
    assert [device["state"] for device in pool.devices()] == ["ready"]


def test_a_crash_fails_alone(pool):
    wild = ["run", pool.write("wild.cl", WILD), "--global", 1, "--arg", "at=8"]
    before = pool.submit(step=2)
    crash = pool.ask(*wild, "--arg", "x=zeros:1", "--detach")["id"]
    after = pool.submit(step=3)
    pool.start_worker("solo")

    pool.write("precious.npy", "earlier results")
    job = pool.ask("wait", crash, "--out", "x=precious.npy", status=1)
    assert (job["state"], job["failure"]) == ("failed", "crash")
    assert "SIGSEGV" in job["error"]
    assert 1 <= job["attempts"] <= 3
    assert (pool.folder / "precious.npy").read_text() == "earlier results"
    assert pool.collect(before, 2)["attempts"] == pool.collect(after, 3)["attempts"] == 1
    assert pool.run_count()["device"] == job["device"]


def test_a_built_kernel_that_dies_in_mid_run_never_resumes_on_its_own_writes(pool):
    source = """kernel void bump(int spin, volatile global int* x) {
      x[0]++;
      while (spin && x[0] == 1) x[1]++;
    }"""
    worker = pool.start_worker("solo")
    words = ["run", pool.write("bump.cl", source), "--global", 1, "--arg", f"x=zeros:{LARGE}"]
    pool.call(*words, "--arg", "spin=0")
    job_id = pool.ask(*words, "--arg", "spin=1", "--timeout", "2s", "--detach")["id"]
    os.kill(await_spinning(worker), signal.SIGKILL)
    # Only a run that saw the first one's write could end.
    assert pool.ask("wait", job_id, status=1)["failure"] == "timeout"
    assert "the kernel crashed" in pool.decisions(job_id)[0]["error"]


def test_an_executor_that_died_while_idle_costs_no_attempt(pool, worker):
    (executor,) = executors(worker)
    os.kill(executor, signal.SIGKILL)
    until("its sockets to close", lambda: not any(Path(f"/proc/{executor}").glob("task/*/fd/*")))
    assert pool.run_count()["attempts"] == 1


def test_a_users_broken_folder_does_not_quarantine_the_device(pool, worker):
    (folder,) = (pool.folder / "worker-solo/cache").iterdir()
    (executor,) = executors(worker)
    os.kill(executor, signal.SIGKILL)
    shutil.rmtree(folder)
    folder.touch()
    job = pool.ask(*pool.count(), "--device-timeout", "1ms", status=1)
    assert folder.name in job["error"]
    assert pool.devices()[0]["state"] == "ready"
    assert "quarantined" not in worker.log()


def test_an_endless_kernel_times_out_alone(pool, worker):
    endless = pool.submit("--timeout", "1s", step=0)
    behind = pool.submit(step=5)
    done = pool.call("wait", endless, "--json", status=1)
    job = json.loads(done.stdout)
    assert (job["state"], job["failure"], job["attempts"]) == ("failed", "timeout", 1)
    assert "--timeout" in job["error"]
    assert job["error"] in done.stderr
    assert pool.collect(behind, 5)["device"] == job["device"]


def test_cancel_stops_a_running_kernel(pool, worker):
    job_id = pool.occupy()
    executor = await_spinning(worker)
    assert pool.ask("cancel", job_id)["state"] == "cancelled"
    assert pool.ask("wait", job_id, status=1)["state"] == "cancelled"
    assert_stopped_and_device_is_sound(pool, executor)


def test_cancel_removes_a_waiting_job_and_leaves_a_finished_one(shared):
    waiting = shared.submit("--require", "kind=gpu")
    assert "cancelled" in shared.call("cancel", waiting).stdout
    assert shared.jobs()[waiting]["state"] == "cancelled"
    finished = shared.collect(shared.submit())
    assert shared.ask("cancel", finished["id"]) == finished


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_an_attached_job_ends_with_its_client(pool, worker, number):
    client = pool.start(*pool.count(0), "--out", "values=never.npy")
    executor = await_spinning(worker)
    (job_id,) = [job["id"] for job in pool.jobs().values() if job["state"] == "running"]
    client.process.send_signal(number)
    if number == signal.SIGINT:
        assert client.wait() == 1
        assert "cancelled" in client.log()
        assert list(pool.folder.glob("*never*")) == []
    pool.await_state(job_id, "cancelled")
    assert_stopped_and_device_is_sound(pool, executor)


def test_giving_up_a_wait_leaves_the_job(pool):
    job_id = pool.submit()
    words = ["wait", job_id, "--out", "values=later.npy"]
    assert "goes on" in pool.refusal(*words, "--timeout", "50ms", status=1)
    assert list(pool.folder.glob("*later*")) == []
    pool.start_worker("solo")
    pool.collect(job_id)


def test_an_allocation_that_fails_at_first_use_leads_to_eviction_or_fallback(
    unsanitized, build, pool
):
    environment = {
        "OCL_ICD_VENDORS": oclgrind_library(),
        "LD_PRELOAD": str(build / "tests/liblazy_opencl.so"),
        "LAZY_OPENCL_BYTES": str(6 * LARGE),
    }
    pool.start_worker("lazy", "--sandbox-env", "LAZY_*", environment=environment)
    pool.start_worker("spare")
    source = pool.write("bump.cl", "kernel void bump(global int* x) { x[0]++; }")

    def bump(size, *flags):
        flags = [*flags, "--keep", "x", "--prefer", "worker=lazy"]
        (x,) = pool.compute(source, "--global 1", "x", *flags, x=np.full(size, 7, np.int32))
        assert x[:2].tolist() == [8, 7]
        return pool.last_job["worker"], pool.last_job["attempts"]

    # The first result stays on the device, which has no room for a second.
    assert bump(LARGE) == bump(LARGE) == ("lazy", 1)
    assert bump(2 * LARGE) == ("spare", 2)
    assert "ALLOCATION_FAILURE" in pool.decisions(pool.last_job["id"])[0]["error"]
    assert pool.devices("lazy")[0]["state"] == "ready"
