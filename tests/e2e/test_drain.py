"""A worker that drains leaves no buffer behind, and deletes none of another pool's."""

import os
import signal

import numpy as np
import pytest

import encke
from harness import KERNELS, LARGE, executors, family, frozen
from local_pool import until
from python_client import connect


def terminate(*workers):
    for worker in workers:
        worker.process.send_signal(signal.SIGTERM)


def restart_broker(pool, state):
    pool.broker.kill()
    pool.start_broker(state=state)


def settle(pool, worker):
    """Returns once the worker has carried out what it was told to discard when it joined."""
    until("the worker to join", lambda: pool.devices(worker))
    before = set(pool.files_of(worker))
    buffer = pool.put(worker, 8)
    (file,) = set(pool.files_of(worker)) - before
    pool.call("buffer", "drop", buffer)
    until("a later buffer to go", lambda: not file.exists())


@pytest.mark.parametrize("count", [1, 3])
def test_when_all_workers_drain_the_broker_takes_their_buffers(pool, count):
    workers = {f"w{number}": pool.start_worker(f"w{number}") for number in range(count)}
    steps = {pool.put(name): 0 for name in workers}
    first = next(iter(steps))
    # One on disk, and one only in memory.
    for step, flags in [(1, ["--detach"]), (2, [])]:
        job = pool.ask(*pool.next(f"buffer:{first}", step), *flags)["id"]
        pool.call("wait", job)
        steps[f"{job}:out"] = step
    terminate(*workers.values())
    assert [worker.wait() for worker in workers.values()] == [0] * count
    restart_broker(pool, "broker")

    assert {buffer["state"] for buffer in pool.buffers().values()} == {"stored"}
    for buffer, step in steps.items():
        pool.assert_holds(buffer, step)
    pool.start_worker("heir")
    pool.assert_holds(pool.ask(*pool.next(f"buffer:{first}", 5))["kept"]["out"], 5)
    assert not any(job["repeats"] for job in pool.jobs().values())
    pool.call("buffer", "drop", *steps)
    until("the store to empty", lambda: not any((pool.folder / "broker/buffers").iterdir()))


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda s: s.name
)
def test_a_signal_to_all_of_a_workers_processes_interrupts_no_kernel(pool, number):
    """Slurm and `pkill encke` send theirs so."""
    worker = pool.start_worker("solo")
    pool.run_count()
    with frozen(executors(worker)):
        job = pool.submit(step=2)
        pool.await_state(job, "running")
        for pid in family(worker.process.pid):
            os.kill(pid, number)
    until("its attempt to end", lambda: pool.jobs()[job]["state"] != "running")
    assert pool.jobs()[job]["state"] == "succeeded"
    assert pool.collect(job, 2)["attempts"] == 1
    if number != signal.SIGHUP:
        assert worker.wait() == 0


def test_a_stored_buffer_that_is_damaged_counts_as_lost(pool):
    worker = pool.start_worker("solo")
    put = pool.put("solo", 1024)
    kept = pool.ask(*pool.next("zeros:1024", size=1024))["kept"]["out"]
    terminate(worker)
    assert worker.wait() == 0
    for file in (pool.folder / "broker/buffers").iterdir():
        with file.open("r+b") as damaged:
            damaged.write(b"rot")
    pool.start_worker("heir")
    pool.call("buffer", "get", kept, "ones.npy")
    assert (pool.load("ones.npy") == 1).all()
    assert "damaged" in pool.ask(*pool.next(f"buffer:{put}", size=1024), status=1)["error"]


def test_a_cluster_takes_the_arrays_that_were_only_in_memory(empty, etcd_pool):
    etcd_pool(empty)
    worker = empty.start_worker("solo")
    values = np.arange(LARGE, dtype=np.int32)
    with connect(empty, insecure=True) as client:
        array = client.array(values, worker="solo")
        made = client.kernel(path=KERNELS / "next.cl").submit(
            1, values, encke.like("in"), global_size=LARGE
        )
        made.result()
        terminate(worker)
        assert worker.wait() == 0
        assert {buffer["state"] for buffer in empty.buffers().values()} == {"stored"}
        empty.assert_holds(array.id, 0)
        assert np.array_equal(made["out"].read(), values + 1)
        assert np.array_equal(made["out"].read(5, 9), values[5:9] + 1)


def test_many_buffers_all_move(pool):
    """ENCKE_DRAIN_BUFFERS=10000 is the long form."""
    worker = pool.start_worker("solo")
    with connect(pool) as client:
        total = int(os.environ.get("ENCKE_DRAIN_BUFFERS", "300"))
        step = client.kernel(path=KERNELS / "next.cl").launch(global_size=1)
        jobs = [step.submit(1, [number - 1], encke.like("in")) for number in range(total)]
        arrays = [job["out"] for job in jobs if job.result()]
        heir = pool.start_worker("heir")
        for leaving in (worker, heir):
            terminate(leaving)
            assert leaving.wait() == 0
        assert [array.read()[0] for array in arrays] == list(range(total))


def test_a_worker_with_the_only_copy_waits_for_its_broker(pool):
    worker = pool.start_worker("solo", "--lease", "500ms")
    buffer = pool.put("solo")
    pool.broker.kill()
    terminate(worker)
    worker.until("it said why it stays", lambda: "stays until a broker" in worker.log())
    pool.start_broker()
    assert worker.wait() == 0
    pool.assert_holds(buffer, 0)


def test_a_worker_that_is_stopped_with_the_only_copy_says_so(pool):
    worker = pool.start_worker("solo")
    kept = pool.ask(*pool.next(f"buffer:{pool.put('solo')}"))["kept"]["out"]
    pool.broker.kill()
    terminate(worker)
    worker.until("it said why it stays", lambda: "stays until a broker" in worker.log())
    terminate(worker)
    assert worker.wait() == 1
    assert "before its buffers were known to be safe" in worker.log()
    assert len(pool.files_of("solo")) == 2, "even the one that was only in memory"
    pool.start_broker()
    pool.start_worker("solo")
    pool.assert_holds(kept, 1)


def test_a_rescue_that_fails_is_tried_again(pool):
    worker = pool.start_worker("solo")
    buffer = pool.put("solo")
    doomed = pool.start_worker("doomed", "--lease", "1s")
    store = pool.folder / "broker/buffers"
    store.rmdir()
    with frozen([doomed.process.pid]):
        terminate(worker)
        worker.until("the store failed too", lambda: "stays until that is saved" in worker.log())
        doomed.kill()
    assert worker.process.poll() is None
    store.mkdir()
    assert worker.wait() == 0
    pool.assert_holds(buffer, 0)


@pytest.mark.parametrize("recorded", [True, False])
def test_an_empty_broker_deletes_nothing_of_another_pools(pool, recorded):
    worker = pool.start_worker("solo")
    buffer, spare = pool.put("solo"), pool.put("solo")
    if not recorded:
        # As a release without pool identities left the folder.
        worker.kill()
        (pool.folder / "worker-solo/buffers.owners").unlink()
    restart_broker(pool, "mistyped")
    if not recorded:
        worker = pool.start_worker("solo")
    settle(pool, "solo")
    other = pool.put("solo", 16)
    assert len(pool.files_of("solo")) == 3
    assert "2 of its buffers are from before" in worker.log()

    restart_broker(pool, "broker")
    settle(pool, "solo")
    pool.assert_holds(buffer, 0)
    pool.call("buffer", "drop", spare)
    until("the dropped one to go", lambda: len(pool.files_of("solo")) == 2)
    restart_broker(pool, "mistyped")
    pool.assert_holds(other, 0, 16)
    terminate(worker)
    assert worker.wait() == (1 if recorded else 0)
    assert ("1 buffers of another pool" in worker.log()) == recorded


def test_a_worker_that_joined_before_a_restore_drains_into_it(pool):
    worker = pool.start_worker("solo")
    buffer = pool.put("solo")
    pool.call("backup", "pool.backup")
    restart_broker(pool, "again")
    settle(pool, "solo")
    pool.call("restore", "pool.backup")
    pool.put("solo")
    terminate(worker)
    assert worker.wait() == 0
    pool.assert_holds(buffer, 0)


def test_a_restored_pool_is_the_same_pool(pool):
    worker = pool.start_worker("solo")
    buffer, dropped = pool.put("solo"), pool.put("solo")
    worker.kill()
    pool.call("buffer", "drop", dropped)
    pool.call("backup", "pool.backup")
    restart_broker(pool, "again")
    pool.call("restore", "pool.backup")
    pool.start_worker("solo")
    until("what the pool had dropped to go", lambda: len(pool.files_of("solo")) == 1)
    pool.assert_holds(buffer, 0)
