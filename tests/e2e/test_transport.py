"""Large buffers, over shared memory and TCP."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from harness import LARGE, family

MIB = 1 << 20
GIB = 1 << 30

STAMP = """kernel void stamp(global uint* x) {
  x[get_global_id(0) * (1 << 18) + 1] = ~get_global_id(0);
}"""


def kib_field(path, name):
    found = re.search(rf"{name}:\s+(\d+) kB", Path(path).read_text())
    return int(found[1]) * 1024 if found else 0


def held_bytes(pool):
    """The private and the shared memory of all the pool's processes, with nothing counted twice."""
    private, mapped, memory_files = 0, 0, {}
    for pid in [pid for command in pool.started for pid in family(command.process.pid)]:
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            private += kib_field(f"/proc/{pid}/status", "RssAnon")
            mapped = max(mapped, kib_field(f"/proc/{pid}/status", "RssShmem"))
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                if "memfd:" in str(descriptor.readlink()):
                    status = descriptor.stat()
                    memory_files[status.st_ino] = status.st_blocks * 512
    return private + max(mapped, sum(memory_files.values()))


def peak_bytes(pool, *words):
    client = pool.start(*words)
    samples = []
    while client.process.poll() is None:
        samples.append(held_bytes(pool))
        with suppress(subprocess.TimeoutExpired):
            client.process.wait(0.05)
        assert len(samples) < 10_000, "the command does not end"
    assert client.wait() == 0, client.log()
    return max(samples, default=0)


@pytest.mark.parametrize(
    ("size", "way"), [(4 * GIB + MIB, "direct"), (GIB, "tcp-only"), (GIB, "detached")]
)
def test_a_huge_buffer_is_held_only_once(unsanitized, empty, size, way):
    available = kib_field("/proc/meminfo", "MemAvailable")
    if min(available, shutil.disk_usage(empty.folder).free // 3) < size + GIB:
        pytest.skip(f"too little free memory or disk for a buffer of {size // MIB} MiB")
    if way == "tcp-only":
        empty.flags = ["--insecure", "--tcp-only"]
    empty.start_broker(*(["--listen", "127.0.0.1:0"] if way == "tcp-only" else []))
    empty.start_worker("solo")
    if empty.devices()[0]["runtimes"][0]["max_buffer_bytes"] < size:
        pytest.skip(f"PoCL on this machine allows no buffer of {size // MIB} MiB")

    # Each MiB starts with its number from 1, and the kernel stamps the word after that.
    with (empty.folder / "in.raw").open("wb") as sparse:
        sparse.truncate(size)
        for index in range(size // MIB):
            sparse.seek(index * MIB)
            sparse.write(np.uint32(index + 1).tobytes())
    words = ["run", empty.write("stamp.cl", STAMP), "--global", size // MIB, "--arg", "x=@in.raw"]
    if way == "detached":
        peak = peak_bytes(empty, *words, "--detach", "--id", "huge")
        peak = max(peak, peak_bytes(empty, "wait", "huge", "--out", "x=out.raw"))
    else:
        peak = peak_bytes(empty, *words, "--out", "x=out.raw")
    assert 0.9 * size < peak < size + 512 * MIB

    assert (empty.folder / "out.raw").stat().st_size == size
    with (empty.folder / "out.raw").open("rb") as result:
        for index in range(size // MIB):
            head = np.array([index + 1, ~np.uint32(index)], np.uint32).tobytes()
            assert result.read(MIB) == head.ljust(MIB, b"\0"), f"MiB {index} differs"


@pytest.mark.parametrize("flags", [[], ["--tcp-only"]], ids=["shared-memory", "tcp-only"])
def test_a_pool_over_tcp(empty, flags):
    empty.flags = ["--insecure", *flags]
    empty.start_broker("--listen", "127.0.0.1:0")
    empty.start_worker("remote", "--data-listen", "127.0.0.1")
    assert empty.run_count()["attempts"] == 1
    assert empty.run_count(size=LARGE)["attempts"] == 1
    assert empty.collect(empty.submit(size=LARGE), size=LARGE)["attempts"] == 1


def test_a_client_that_cannot_reach_the_worker_goes_through_the_broker(empty):
    socket = empty.environment["ENCKE_BROKER"]
    empty.start_broker("--insecure", "--listen", f"{socket},127.0.0.1:0")
    tcp = empty.environment["ENCKE_BROKER"].split(",")[1]
    empty.environment["ENCKE_BROKER"] = socket
    # On a Unix socket, a worker serves no buffers over TCP.
    empty.start_worker("hidden")
    job = empty.run_count("--broker", tcp, "--insecure", "--tcp-only", size=LARGE)
    assert job["worker"] == "hidden"


def test_tcp_needs_insecure_on_each_side(empty):
    assert "--insecure" in empty.refusal("broker", "--state", "no", "--listen", "127.0.0.1:0")
    empty.start_broker("--listen", "127.0.0.1:0", "--insecure")
    assert "--insecure" in empty.refusal("devices")
    assert "--insecure" in empty.refusal("worker", "--name", "w", "--state", "no")
    assert empty.ask("devices", "--insecure")["devices"] == []


def test_a_workers_buffer_memory_limits_each_job_but_not_their_sum(pool):
    pool.start_worker("tight", "--buffer-memory", "2500KiB")
    jobs = {step: pool.submit(step=step, size=LARGE) for step in range(1, 7)}
    for step, job_id in jobs.items():
        pool.collect(job_id, step, LARGE)
    job = pool.ask(*pool.count(size=4 * LARGE), "--device-timeout", "50ms", status=1)
    assert "--buffer-memory" in job["error"]
