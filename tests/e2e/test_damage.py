"""No read returns the bytes of a damaged file, and the copy counts as lost."""

import numpy as np
import pytest

import encke
from harness import KERNELS
from local_pool import until

MIB = 1 << 20
# Elements of int32, in three blocks.
SIZE = 3 * MIB // 4
# The element that is damaged, in the second block.
SPOT = SIZE // 2


def damage(file):
    with file.open("r+b") as opened:
        opened.seek(4 * SPOT)
        opened.write(b"rot!")


def rewrite_as_version_1(file):
    content = file.read_bytes()
    assert content.endswith(b" encke-buffer 2\n")
    file.write_bytes(content[: 4 * SIZE] + content[-64:-2] + b"1\n")


def restart(pool, worker, name, *changes):
    """A worker that has started again has its durable buffers only on disk."""
    worker.kill()
    for file in pool.files_of(name):
        for change in changes:
            change(file)
    until("the worker to be missed", lambda: not pool.devices(name))
    return pool.start_worker(name)


def get_range(buffer):
    return ["buffer", "get", buffer, "part.npy", "--range", f"{4 * SPOT - 8}:{4 * SPOT + 8}"]


def assert_range(pool, buffer, step=0):
    pool.call(*get_range(buffer))
    assert pool.load("part.npy").tolist() == list(range(SPOT - 2 + step, SPOT + 2 + step))
    (pool.folder / "part.npy").unlink()


@pytest.mark.parametrize("version", [1, 2])
def test_a_range_of_a_damaged_file_is_computed_again(pool, version):
    worker = pool.start_worker("one")
    pool.call(*pool.next(f"@{pool.values(SIZE)}", size=SIZE), "--id", "first", "--detach")
    pool.call("wait", "first")
    if version == 1:
        worker = restart(pool, worker, "one", rewrite_as_version_1)
        assert_range(pool, "first:out", 1)
        assert list(pool.jobs()) == ["first"]
    restart(pool, worker, "one", damage)
    assert_range(pool, "first:out", 1)
    assert [job["repeats"] for job in pool.jobs().values()].count("first") == 1


def test_another_copy_serves_and_without_one_the_error_names_the_damage(pool):
    one, two = pool.start_worker("one"), pool.start_worker("two")
    buffer = pool.put("one", SIZE)
    pool.call("buffer", "copy", buffer, "--to", "two")
    restart(pool, one, "one", damage)
    assert_range(pool, buffer)
    until("the copy to be lost", lambda: pool.buffers()[buffer]["workers"] == ["two"])

    restart(pool, two, "two", damage)
    done = pool.call(*get_range(buffer), status=None)
    assert done.returncode != 0 and "damaged" in done.stderr
    assert not (pool.folder / "part.npy").exists()
    assert not list((pool.folder / "broker").rglob("*.buffer")), "the damage did not spread"


def test_a_job_replaces_its_workers_damaged_copy(pool):
    one, _ = pool.start_worker("one"), pool.start_worker("two")
    buffer = pool.put("one", SIZE)
    pool.call("buffer", "copy", buffer, "--to", "two")
    restart(pool, one, "one", damage)
    pool.call(*pool.next(f"buffer:{buffer}", size=SIZE), "--id", "after", "--require", "worker=one")
    assert_range(pool, "after:out", 1)
    assert_range(pool, buffer)
    assert pool.buffers()[buffer]["workers"] == ["one", "two"]


def test_python_reads_no_part_of_a_damaged_array_that_was_spilled(pool):
    pool.start_worker("one", "--buffer-memory", "7MiB")
    values = np.arange(SIZE, dtype=np.int32)
    with encke.connect(pool.environment["ENCKE_BROKER"]) as client:
        source = client.array(values, worker="one")
        job_kernel = client.kernel(path=KERNELS / "next.cl").launch(global_size=SIZE)
        job = job_kernel.submit(1, source, encke.like("in"))
        made = job["out"]
        job.result()
        # These push the first two out of memory.
        others = [client.array(values, worker="one") for _ in range(2)]
        files = {int(np.fromfile(file, np.int32, 1)[0]): file for file in pool.files_of("one")}
        assert len(files) == len(pool.files_of("one")) == len(others)

        damage(files[1])
        assert made.read(SPOT, SPOT + 2).tolist() == [SPOT + 1, SPOT + 2]
        # Computing it again has brought its input back into memory.
        others += [client.array(values, worker="one") for _ in range(2)]
        damage(files[0])
        # The client has its own copy of an array that it made, and sends that if need be.
        assert source.read(SPOT, SPOT + 2).tolist() == [SPOT, SPOT + 1]
        assert np.array_equal(
            job_kernel(2, source, encke.like("in"), priority=1)["out"], values + 2
        )


def test_the_brokers_store_gives_no_damaged_output(pool):
    pool.start_worker("one")
    job = pool.submit(size=SIZE)
    pool.await_state(job, "succeeded")
    store = pool.folder / "broker"
    until("the input to go", lambda: len(list(store.rglob("*.buffer"))) == 1)
    damage(next(store.rglob("*.buffer")))
    done = pool.call("wait", job, "--out", "values=counted.npy", status=None)
    assert done.returncode != 0 and "damaged" in done.stderr
    assert not (pool.folder / "counted.npy").exists()


def test_a_mirror_replaces_the_leaders_damaged_copy(empty, etcd_pool):
    brokers = etcd_pool(empty)
    empty.start_worker("solo")
    mended, lost = (empty.submit(step=step, size=SIZE) for step in (1, 2))
    for job in (mended, lost):
        empty.await_state(job, "succeeded")

    def copies(step, folder="."):
        files = (empty.folder / folder).rglob("*.buffer")
        return [file for file in files if np.fromfile(file, np.int32, 1)[0] == step]

    until("the inputs to go", lambda: len(list(empty.folder.rglob("*.buffer"))) == 4)
    (own,) = copies(1, brokers.state_folder(brokers.leader()))
    damage(own)
    empty.collect(mended, 1, SIZE)

    for file in copies(2):
        damage(file)
    done = empty.call("wait", lost, "--out", "values=counted.npy", status=None)
    assert done.returncode != 0 and "damaged" in done.stderr
