"""Runtimes that depart from the standard, as vendor_opencl.cc imitates them on PoCL."""

import signal

import numpy as np
import pytest

from local_pool import POCL_ICD, until
from opencl_binary import prebuild

SOURCE = "kernel void add(int n, global int* x) { x[get_global_id(0)] += n; }"
X = np.arange(1024, dtype=np.int32)


@pytest.fixture
def start(unsanitized, pool, build):
    def started(vendor, *flags, **environment):
        environment |= {
            "VENDOR_OPENCL": vendor,
            "LD_PRELOAD": str(build / "tests/libvendor_opencl.so"),
            "POCL_DEVICES": "pthread pthread",
        }
        prebuild(pool, pool.write("add.cl", SOURCE), "add.bin")
        flags = (*flags, "--sandbox-env", "VENDOR_OPENCL*")
        return pool.start_worker("a", *flags, environment=environment)

    return started


def add_on(pool, device):
    flags = ["--binary", "add.bin", "--board", "pthread", "--require", f"device={device}"]
    (sums,) = pool.compute("add.cl", "--global 1024", "x", *flags, n=3, x=X)
    assert (sums == X + 3).all()
    assert len(pool.decisions(pool.last_job["id"])) == 1
    return pool.last_job


def test_xilinx_boards_run_jobs_and_keep_their_names_when_one_goes(pool, start):
    unplugged = pool.folder / pool.write("unplugged", "")
    worker = start("xilinx", "--sandbox-read", unplugged, VENDOR_OPENCL_UNPLUGGED=str(unplugged))
    until("both boards", lambda: len(pool.devices("a")) == 2)
    job = add_on(pool, "a/fpga0")
    assert job["output"] == "board 0\n"
    assert pool.decisions(job["id"])[0]["uploaded_bytes"] == X.nbytes
    unplugged.write_text("yes")
    worker.process.send_signal(signal.SIGHUP)
    until("one board", lambda: [device["id"] for device in pool.devices("a")] == ["a/fpga1"])
    assert add_on(pool, "a/fpga1")["output"] == "board 1\n"


def test_an_intel_board_that_its_executor_holds_stays_in_the_pool(pool, start, tmp_path):
    for folder in ("boards", "support"):
        (tmp_path / folder).mkdir()
    libraries = [tmp_path / f"support/libboard{number}.so" for number in range(2)]
    (tmp_path / "boards/boards.fcd").write_text("".join(f"{path}\n" for path in libraries))
    libraries[0].touch()
    worker = start("intel", ACL_BOARD_VENDOR_PATH=str(tmp_path / "boards"))
    add_on(pool, "a/fpga0")
    # The second board shows that a scan has ended while the first was held.
    libraries[1].touch()
    worker.process.send_signal(signal.SIGHUP)
    until("the second board", lambda: "a/fpga1" in [device["id"] for device in pool.devices("a")])
    for device in ("a/fpga1", "a/fpga0"):
        add_on(pool, device)
    assert "has gone" not in worker.log()


def test_amd_runs_large_groups_of_a_kernel_that_declares_them(pool, start):
    start("amd")
    declared = pool.write("wide.cl", "__attribute__((reqd_work_group_size(1024, 1, 1)))" + SOURCE)
    launch = "--global 1024 --local 1024"
    assert (pool.compute(declared, launch, "x", n=3, x=X)[0] == X + 3).all()
    refused = pool.call(*pool.words("add.cl", launch, n=3, x=X), status=2)
    assert "256 for a kernel without reqd_work_group_size" in refused.stderr


def test_a_runtime_that_the_khronos_loaders_variable_names_is_offered(pool):
    named = {"OCL_ICD_VENDORS": "/nonexistent", "OCL_ICD_FILENAMES": POCL_ICD.read_text().strip()}
    pool.start_worker("a", environment=named)
    assert pool.run_count()["device"] == "a/cpu0"
