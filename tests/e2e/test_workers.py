"""Workers come, go and change while the pool runs."""

import resource
import shutil
import signal

import pytest

from harness import STALLING, await_spinning, executors, frozen, oclgrind_library
from local_pool import POCL_ICD, until


def await_draining(pool, name):
    until("a drain", lambda: [device["state"] for device in pool.devices(name)] == ["draining"])


def test_a_device_is_advertised_with_its_capabilities(shared):
    (device,) = shared.devices()
    assert (device["id"], device["kind"], device["state"]) == ("solo/cpu0", "cpu", "ready")
    assert device["labels"] == {"rack": "7"}
    (runtime,) = device["runtimes"]
    assert runtime["platform"] == "Portable Computing Language"
    assert "fp64" in runtime["capabilities"]
    assert device["memory_bytes"] >= runtime["max_buffer_bytes"] > 0
    assert "solo/cpu0" in shared.call("devices").stdout


def test_a_worker_raises_its_soft_limit_on_locked_memory(pool):
    words = ["prlimit", "--memlock=4096:65536", pool.program, "worker", "--state", "limited"]
    worker = pool.spawn("limited", words)
    worker.until("it joined", lambda: "joined" in worker.log())
    assert resource.prlimit(worker.process.pid, resource.RLIMIT_MEMLOCK) == (65536, 65536)


@pytest.mark.usefixtures("privileged")
def test_a_name_that_does_not_resolve_yet_is_not_a_wrong_setting(empty):
    def start(state, brokers):
        isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        flags = ["--broker", brokers, "--insecure", "--state", state]
        return empty.spawn(state, [*isolated, empty.program, "worker", *flags])

    alone = start("alone", "broker.invalid:7411")
    assert alone.wait() == 3
    assert "cannot find a route to 'broker.invalid'" in alone.log()
    second = start("second", "broker.invalid:7411,127.0.0.1:7411")
    second.until("it had tried", lambda: "cannot join the broker" in second.log())


def test_a_worker_may_start_first_and_reconnects_by_itself(empty):
    worker = empty.start("worker", "--name", "early", "--state", "early")
    worker.until("it had tried", lambda: "broker" in worker.log())
    for end in (signal.SIGKILL, signal.SIGTERM):
        broker = empty.start_broker()
        assert empty.run_count()["worker"] == "early"
        broker.process.send_signal(end)
        assert broker.wait() == (0 if end == signal.SIGTERM else -end)
    empty.start_broker()
    assert empty.run_count()["worker"] == "early"


def test_sigterm_finishes_the_job_in_hand_and_takes_no_more(pool):
    worker = pool.start_worker("leaving")
    pool.run_count()
    with frozen(executors(worker)):
        in_hand = pool.submit(step=2)
        pool.await_state(in_hand, "running")
        worker.process.terminate()
        await_draining(pool, "leaving")
        too_late = pool.submit(step=3)
    assert worker.wait() == 0
    job = pool.collect(in_hand, 2)
    assert (job["worker"], job["attempts"]) == ("leaving", 1)
    until("its device to go", lambda: not pool.devices())
    assert pool.jobs()[too_late]["state"] == "pending"


def test_a_second_sigterm_stops_at_once_and_the_job_moves(pool):
    worker = pool.start_worker("leaving", environment=STALLING)
    pool.run_count()
    job_id = pool.submit(step=2)
    await_spinning(worker)
    worker.process.terminate()
    await_draining(pool, "leaving")
    worker.process.terminate()
    assert worker.wait() == 0
    pool.start_worker("spare")
    assert pool.collect(job_id, 2)["worker"] == "spare"


def test_a_silent_worker_loses_its_job_and_then_rejoins(pool):
    worker = pool.start_worker("silent", "--lease", "2s")
    pool.start_worker("spare")
    with frozen([worker.process.pid]):
        job = pool.run_count("--prefer", "worker=silent")
        assert job["worker"] == "spare"
        assert pool.devices("silent") == []
    assert pool.run_count("--require", "worker=silent")["worker"] == "silent"
    assert pool.jobs()[job["id"]] == job


@pytest.mark.parametrize("hang_up", [True, False], ids=["on-sighup", "unprompted"])
def test_a_device_that_is_added_is_found_and_used(pool, hang_up):
    vendors = pool.folder / "vendors"
    vendors.mkdir()
    shutil.copy(POCL_ICD, vendors)
    worker = pool.start_worker("growing", environment={"OCL_ICD_VENDORS": str(vendors)})
    job_id = pool.submit("--require", "device=growing/cpu1")

    (vendors / "oclgrind.icd").write_text(oclgrind_library())
    if hang_up:
        worker.process.send_signal(signal.SIGHUP)
    assert pool.collect(job_id)["device"] == "growing/cpu1"
    names = {device["id"]: device["name"] for device in pool.devices()}
    assert "pthread" in names["growing/cpu0"]
    assert "Oclgrind" in names["growing/cpu1"]


def test_a_restarted_worker_takes_its_name_back_and_a_stranger_cannot(pool):
    pool.start_worker("solo").kill()
    pool.start_worker("solo")
    pool.run_count()
    stranger = pool.start("worker", "--name", "solo", "--state", "stranger")
    stranger.until("it complained", lambda: "another worker is named solo" in stranger.log())
    stranger.kill()
    assert pool.run_count()["attempts"] == 1


def test_up_needs_no_settings(empty):
    del empty.environment["ENCKE_BROKER"]
    up = empty.start("up")
    up.until("it listened", lambda: "listening on" in up.log())
    empty.run_count()
    assert (empty.folder / "encke").stat().st_mode & 0o077 == 0
    up.process.send_signal(signal.SIGINT)
    assert up.wait() == 0
    empty.call("devices", status=3)
