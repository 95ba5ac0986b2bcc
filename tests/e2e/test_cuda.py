"""CUDA jobs through a real pool and the real NVRTC, on the test double of the driver."""

import re

import pytest

from example_cases import EXAMPLES
from harness import candidates
from local_pool import until

SAXPY = ["run", EXAMPLES / "saxpy.cu", "--grid", 2, "--block", 8]
SAXPY += ["--arg", "a=2", "--arg", "x=zeros:16", "--arg", "y=like:x"]


@pytest.fixture
def start_gpu(build, pool):
    """Starts a worker with a GPU, whose faults are the lines of the file NAME.faults."""

    def start(name, calibrate=False):
        environment = {
            "LD_LIBRARY_PATH": str(build / "tests/fake-cuda"),
            "FAKE_CUDA_FAULTS": str(pool.folder / f"{name}.faults"),
            "FAKE_CUDA_TRACE": "1",
        }
        pool.start_worker(name, environment=environment, calibrate=calibrate)
        until("its GPU", lambda: gpu(pool, name))
        if reason := gpu(pool, name)["runtimes"][0]["cannot_build"]:
            pytest.skip(reason)

    return start


def gpu(pool, worker):
    return next((device for device in pool.devices(worker) if device["kind"] == "gpu"), None)


def test_each_kernel_goes_to_a_device_with_its_api(pool, start_gpu):
    start_gpu("a", calibrate=True)
    assert gpu(pool, "a")["calibration"]["build_seconds"] > 0
    job = pool.ask(*SAXPY)
    assert job["device"] == "a/gpu0"
    assert "saxpy" in job["output"]
    assert "cuda" in candidates(pool.decisions(job["id"])[0])["a/cpu0"]["rejected"]
    assert pool.run_count("--prefer", "kind=gpu")["device"] == "a/cpu0"


def test_a_template_gets_its_dynamic_shared_memory(pool, start_gpu):
    start_gpu("a")
    words = ["run", EXAMPLES / "reduce.cu", "--kernel", "reduce<double>", "--grid", 2]
    words += ["--block", 64, "--arg", "n=9", "--arg", "x=zeros:9", "--arg", "sums=zeros:2"]
    assert re.search(r"_Z6reduceId.* 512", pool.ask(*words, "--shared", 512)["output"])
    assert "no device can launch" in pool.refusal(*words, "--shared", "1MiB")


def test_a_fault_is_the_kernels_if_the_probe_passes(pool, start_gpu):
    start_gpu("a")
    pool.write("a.faults", "cuCtxSynchronize 700 saxpy\n")
    job = pool.ask(*SAXPY, status=1)
    assert (job["failure"], job["attempts"]) == ("crash", 3)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in job["error"]
    assert gpu(pool, "a")["state"] == "ready"
    pool.write("a.faults", "")
    assert pool.ask(*SAXPY)["attempts"] == 1


def test_a_broken_gpu_is_quarantined_until_a_probe_passes(pool, start_gpu):
    start_gpu("broken")
    start_gpu("spare")
    pool.write("broken.faults", "cuCtxSynchronize 214\n")
    job = pool.ask(*SAXPY, "--prefer", "worker=broken")
    first, second = pool.decisions(job["id"])
    assert (first["failure"], second["chosen"]) == ("device", "spare/gpu0")
    assert "quarantined" in candidates(second)["broken/gpu0"]["rejected"]
    assert "ECC" in gpu(pool, "broken")["state_reason"]

    pool.write("broken.faults", "")
    assert pool.ask(*SAXPY, "--require", "worker=broken")["attempts"] == 1


def test_a_kernel_that_never_ends_is_stopped(pool, start_gpu):
    start_gpu("a")
    pool.ask(*SAXPY)
    pool.write("a.faults", "cuCtxSynchronize hang saxpy\n")
    assert pool.ask(*SAXPY, "--timeout", "200ms", status=1)["failure"] == "timeout"
    pool.write("a.faults", "")
    assert pool.ask(*SAXPY)["attempts"] == 1


def test_a_compile_error_has_nvrtcs_log(pool, start_gpu):
    start_gpu("a")
    source = pool.write("mine.cu", "__global__ void f(int n) {\r\n  n = oops;\r\n}\r\n")
    job = pool.ask("run", source, "--grid", 1, "--block", 1, "--arg", "n=1", status=1)
    assert re.search(r"mine\.cu\(2\).*oops", job["error"])
