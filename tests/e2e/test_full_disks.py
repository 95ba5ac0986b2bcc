"""The disk of a broker, a worker or a client fills up, and later has room again."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest

from harness import LARGE, SMALL, executors, frozen
from local_pool import until

pytestmark = pytest.mark.usefixtures("privileged")

FULL = "is full; free some space on it"


class Disk:
    """A file system on `small`, in a mount namespace that outlasts the commands that enter it."""

    def __init__(self, pool, options):
        self.pool = pool
        (pool.folder / "small").mkdir()
        script = f"mount -t tmpfs -o {options} tmpfs small && echo mounted && exec sleep infinity"
        holder = pool.spawn("disk", ["unshare", "--mount", "sh", "-c", script])
        holder.until("it was mounted", holder.output)
        self.enter = ["nsenter", "--mount", "--target", holder.process.pid, f"--wdns={pool.folder}"]
        self.path = Path(f"/proc/{holder.process.pid}/root/{pool.folder}/small")

    def start(self, *words, environment=None):
        return self.pool.spawn(words[0], [*self.enter, self.pool.program, *words], environment)

    def fill(self):
        def take_the_rest():
            disk = os.statvfs(self.path)
            with open(self.path / "junk", "ab") as junk:
                try:
                    if free_bytes := disk.f_bavail * disk.f_frsize:
                        os.posix_fallocate(junk.fileno(), junk.tell(), free_bytes)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    # A daemon took some of that space first, so it must be measured again.
                    return False
            return True

        until("the disk to fill", take_the_rest)

    def use_up_inodes(self):
        with pytest.raises(OSError) as raised:
            for number in range(10000):
                (self.path / f"junk{number}").touch()
        assert raised.value.errno == errno.ENOSPC

    def free(self):
        for junk in self.path.glob("junk*"):
            junk.unlink()

    def start_broker(self):
        broker = self.start("broker", "--state", "small/state")
        broker.until("it listened", lambda: "listening on" in broker.log())
        return broker

    def start_worker(self, name, devices="pthread"):
        environment = {"POCL_CACHE_DIR": "", "POCL_DEVICES": devices}
        words = ("worker", "--name", name, "--state", "small/state", "--no-calibration")
        worker = self.start(*words, environment=environment)
        worker.until("it had a device", lambda: self.pool.devices(name))
        return worker


def test_a_broker_on_a_full_disk_finishes_jobs_restarts_and_can_be_emptied(empty):
    disk = Disk(empty, "size=96m")
    broker = disk.start_broker()
    worker = empty.start_worker("solo")
    small, large, bulky = (empty.submit(size=size) for size in (SMALL, LARGE, 8 * LARGE))
    for job in (small, large, bulky):
        empty.call("wait", job)
    with frozen(executors(worker)):
        running = empty.submit(step=2)
        disk.fill()
    empty.collect(running, 2)
    for words in (
        empty.count(),
        [*empty.count(), "--detach"],
        [*empty.count(1, LARGE), "--detach"],
    ):
        assert FULL in empty.refusal(*words, status=3)
    empty.collect(small)

    broker.kill()
    disk.fill()
    disk.start_broker()
    empty.collect(large, size=LARGE)
    disk.fill()
    empty.call("forget", bulky)
    until("a job to be taken", lambda: empty.call(*empty.count(), status=None).returncode == 0)


def test_a_broker_that_cannot_save_still_gives_what_it_has_saved(empty):
    disk = Disk(empty, "size=80m")
    broker = disk.start_broker()
    worker = empty.start_worker("solo")
    small, large = empty.submit(), empty.submit(size=LARGE)
    for job in (small, large):
        empty.call("wait", job)
    with frozen(executors(worker)):
        running = empty.submit(step=2)
        disk.fill()
        # More than the store's reserve.
        body = {"@type": "type.googleapis.com/encke.v1.JobName", "id": "x" * (900 << 10)}
        operations = [{"out": {"tuple": {"type": "bulk", "body": body}}}] * 3
        empty.write("bulk.json", json.dumps({"operations": operations}))
        script = 'while "$0" tuples transact < bulk.json; do :; done'
        writer = empty.spawn("writer", ["sh", "-c", script, empty.program])
        broker.until("a commit failed", lambda: "cannot save the state" in broker.log())

    empty.collect(small)
    empty.collect(large, size=LARGE)
    assert FULL in empty.refusal(*empty.count(), status=3)
    # A crash could still undo this result.
    assert FULL in empty.refusal("wait", running, status=3)
    writer.wait()
    assert FULL in writer.log()

    disk.free()
    broker.until("it recovered", lambda: "being saved again" in broker.log())
    empty.collect(running, 2)
    empty.run_count()
    assert (disk.path / "state/space.db-reserve").stat().st_size == 5 << 20


def test_a_new_broker_on_a_full_disk_exits_so_that_it_is_started_again(empty):
    disk = Disk(empty, "size=8m")
    disk.fill()
    broker = disk.start("broker", "--state", "small/state")
    assert broker.wait() == 1
    assert FULL in broker.log()


def add(pool, amount):
    """The words of a job whose kernel differs for each `amount`."""
    source = f"kernel void k(global int* values) {{ values[get_global_id(0)] += {amount}; }}"
    words = ["run", pool.write(f"add{amount}.cl", source), "--global", SMALL]
    return [*words, "--arg", f"values=@{pool.values(SMALL)}", "--out", "values=sums.npy"]


def test_a_worker_on_a_full_disk_blames_no_kernel(pool):
    disk = Disk(pool, "size=128m,nr_inodes=2000")
    disk.start_worker("full", devices="pthread pthread pthread")
    here = ("--require", "worker=full")
    disk.fill()
    failed = pool.ask(*add(pool, 1), status=1)
    assert FULL in failed["error"]
    assert "did not compile" not in failed["error"]

    # The job outlasts more failures than it has attempts, and ends on an identical device.
    pool.start_worker("roomy")
    job = pool.ask(*add(pool, 1), "--prefer", "worker=full")
    assert (job["worker"], len(pool.decisions(job["id"]))) == ("roomy", 4)
    pool.assert_counted("sums.npy", 1)

    disk.free()
    pool.call(*add(pool, 1), *here)
    pool.assert_counted("sums.npy", 1)
    assert "did not compile" in pool.ask(*add(pool, "oops"), *here, status=1)["error"]

    disk.use_up_inodes()
    assert FULL in pool.ask(*add(pool, 2), *here, status=1)["error"]
    disk.free()
    pool.call(*add(pool, 2), *here)
    pool.assert_counted("sums.npy", 2)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_client_on_a_full_disk_loses_neither_the_result_nor_the_old_file(empty, size):
    empty.start_broker()
    empty.start_worker("solo")
    disk = Disk(empty, "size=8m")
    (disk.path / "out.npy").write_text("old")
    job = empty.submit(size=size)
    disk.fill()
    for words in (["wait", job], empty.count(1, size)):
        client = disk.start(*words, "--out", "values=small/out.npy")
        assert client.wait() == 1
        assert "small/out.npy" in client.log()
        assert FULL in client.log() or "No space left" in client.log()
    assert sorted(path.name for path in disk.path.iterdir()) == ["junk", "out.npy"]
    assert (disk.path / "out.npy").read_text() == "old"
    assert [job["id"] for job in empty.ask("jobs", "--unfetched")["jobs"]] == [job]

    disk.free()
    assert disk.start("wait", job, "--out", "values=small/out.npy").wait() == 0
    np.testing.assert_array_equal(np.load(disk.path / "out.npy"), np.arange(size) + 1)
