"""CUDA jobs through a real pool and the real NVRTC, on the test double of the driver."""

import re
import shutil
import signal
import subprocess

import numpy as np
import pytest

from example_cases import EXAMPLES
from harness import candidates, executors, toolkit
from local_pool import POCL_ICD, until

SAXPY = ["run", EXAMPLES / "saxpy.cu", "--grid", 2, "--block", 8, "--no-port"]
SAXPY += ["--arg", "a=2", "--arg", "x=zeros:16", "--arg", "y=like:x"]


def test_without_a_port_each_kernel_goes_to_a_device_with_its_api(pool):
    pool.start_gpu("a", calibrate=True)
    assert pool.gpu("a")["calibration"]["build_seconds"] > 0
    job = pool.ask(*SAXPY)
    assert job["device"] == "a/gpu0"
    assert "saxpy" in job["output"]
    assert "--no-port" in candidates(pool.decisions(job["id"])[0])["a/cpu0"]["rejected"]
    assert pool.run_count("--prefer", "kind=gpu", "--no-port")["device"] == "a/cpu0"


def test_a_template_gets_its_dynamic_shared_memory(pool):
    pool.start_gpu("a")
    words = ["run", EXAMPLES / "reduce.cu", "--kernel", "reduce<double>", "--grid", 2]
    words += ["--block", 64, "--arg", "n=9", "--arg", "x=zeros:9", "--arg", "sums=zeros:2"]
    words += ["--no-port"]
    assert re.search(r"_Z6reduceId.* 512", pool.ask(*words, "--shared", 512)["output"])
    assert " 49152>>>" in pool.ask(*words, "--shared", "48KiB")["output"]
    assert " 204800>>>" in pool.ask(*words, "--shared", "200KiB")["output"]
    assert "no device can launch" in pool.refusal(*words, "--shared", "1MiB")


def test_a_gpu_in_exclusive_process_mode_is_handed_from_process_to_process(pool):
    worker = pool.start_gpu("a", calibrate=True, exclusive=1)
    assert pool.gpu("a")["calibration"]
    for user in ("ann", "bob", "ann"):
        assert pool.ask(*SAXPY, "--as", user)["attempts"] == 1
    pool.write("a.faults", "cuCtxSynchronize 700 saxpy\n")
    assert pool.ask(*SAXPY, status=1)["failure"] == "crash"
    pool.write("a.faults", "")
    pool.ask(*SAXPY)
    assert "quarantined" not in worker.log()


def test_an_idle_executor_leaves_its_gpu(pool):
    worker = pool.start_gpu("a", "--limit", "gpu-idle-time=200ms")
    for _ in range(2):
        assert pool.ask(*SAXPY)["attempts"] == 1
        until("the executor to end", lambda: not executors(worker))


def test_the_driver_may_make_its_device_files(pool, tmp_path):
    pool.start_gpu("a", node=tmp_path / "nvidia-uvm")
    assert pool.ask(*SAXPY)["device"] == "a/gpu0"


def test_constants_are_no_reason_to_load_a_program_again(pool):
    pool.start_gpu("a")
    source = """const int table[] = {3, 4}; __device__ int calls;
    __global__ void reads(int* x) { *x = table[*x] + calls; }
    __global__ void writes(int* x) { *x = table[*x] + ++calls; }"""

    def loads(kernel):
        words = pool.words(pool.write("k.cu", source), "--grid 1 --block 1 --no-port", x="zeros:1")
        return int(pool.ask(*words, "--kernel", kernel)["output"].split()[-1])

    assert [loads("reads"), loads("reads"), loads("writes"), loads("writes")] == [1, 1, 2, 3]


def test_nor_are_those_of_cooperative_groups_in_a_binary(pool):
    pool.start_gpu("a")
    pool.write("k.cu", "#include <cooperative_groups.h>\n__global__ void k(int* x) { *x = 1; }")
    nvcc = [toolkit("nvcc"), "-arch=sm_90", "-cubin", "k.cu"]
    subprocess.run(nvcc, cwd=pool.folder, check=True, timeout=120)
    words = pool.words("k.cubin", "--grid 1 --block 1", **{"0": np.int32([0])})
    assert [pool.ask(*words)["output"].split()[-1] for _ in range(2)] == ["1", "1"]


def test_host_code_behind_the_toolkits_include_guards_is_left_out(pool):
    pool.start_gpu("a")
    source = """#include <cuda_runtime.h>
    #ifdef __DRIVER_TYPES_H__
    inline void check() { fprintf(stderr, "%s", cudaGetErrorName(cudaGetLastError())); }
    #endif
    __global__ void k(int* x) { *x = 1; }
    int main() { k<<<1, 1>>>(0); }"""
    pool.ask(*pool.words(pool.write("k.cu", source), "--grid 1 --block 1 --no-port", x="zeros:1"))


def test_a_fault_is_the_kernels_if_the_probe_passes(pool):
    pool.start_gpu("a")
    pool.write("a.faults", "cuCtxSynchronize 700 saxpy\n")
    job = pool.ask(*SAXPY, status=1)
    assert (job["failure"], job["attempts"]) == ("crash", 3)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in job["error"]
    assert pool.gpu("a")["state"] == "ready"
    pool.write("a.faults", "")
    assert pool.ask(*SAXPY)["attempts"] == 1


def test_a_broken_gpu_is_quarantined_until_a_probe_passes(pool):
    pool.start_gpu("broken")
    pool.start_gpu("spare")
    pool.write("broken.faults", "cuCtxSynchronize 214\n")
    job = pool.ask(*SAXPY, "--prefer", "worker=broken")
    first, second = pool.decisions(job["id"])
    assert (first["failure"], second["chosen"]) == ("device", "spare/gpu0")
    assert "quarantined" in candidates(second)["broken/gpu0"]["rejected"]
    assert "ECC" in pool.gpu("broken")["state_reason"]

    pool.write("broken.faults", "")
    assert pool.ask(*SAXPY, "--require", "worker=broken")["attempts"] == 1


@pytest.mark.parametrize("gone", ["opencl", "cuda"])
def test_a_gpu_leaves_quarantine_when_the_api_that_failed_is_gone(unsanitized, build, pool, gone):
    vendors = pool.folder / "vendors"
    vendors.mkdir()
    shutil.copy(POCL_ICD, vendors)
    environment = {
        "OCL_ICD_VENDORS": str(vendors),
        "LD_PRELOAD": str(build / "tests/libgpu_opencl.so"),
    }
    worker = pool.start_gpu("a", environment=environment)
    assert [runtime["api"] for runtime in pool.gpu("a")["runtimes"]] == ["cuda", "opencl"]
    jobs = {"cuda": SAXPY, "opencl": [*pool.count(), "--no-port"]}
    pool.write("a.faults", "cuCtxSynchronize 214" if gone == "cuda" else "clEnqueueNDRangeKernel")
    pool.call(*jobs.pop(gone), "--device-timeout", "1ms", status=1)
    assert pool.gpu("a")["state"] == "quarantined"

    if gone == "cuda":
        pool.write("a.faults", "cuInit 100")
        worker.process.send_signal(signal.SIGHUP)
    else:
        (vendors / POCL_ICD.name).unlink()
    ((left, words),) = jobs.items()
    assert pool.ask(*words)["device"] == "a/gpu0"
    assert [runtime["api"] for runtime in pool.gpu("a")["runtimes"]] == [left]


def test_a_kernel_that_never_ends_is_stopped(pool):
    pool.start_gpu("a")
    pool.ask(*SAXPY)
    pool.write("a.faults", "cuCtxSynchronize hang saxpy\n")
    assert pool.ask(*SAXPY, "--timeout", "200ms", status=1)["failure"] == "timeout"
    pool.write("a.faults", "")
    assert pool.ask(*SAXPY)["attempts"] == 1


def test_a_compile_error_has_nvrtcs_log(pool):
    pool.start_gpu("a")
    source = pool.write("mine.cu", "__global__ void f(int n) {\r\n  n = oops;\r\n}\r\n")
    job = pool.ask("run", source, "--grid", 1, "--block", 1, "--arg", "n=1", status=1)
    assert re.search(r"mine\.cu\(2\).*oops", job["error"])


def saxpy(pool, source, *flags):
    """Gives the job, whose result is right unless the GPU's double has run it."""
    x = np.arange(16, dtype=np.float32)
    (y,) = pool.compute(source, "--grid 2 --block 8", "y", *flags, a=2, x=x, y="like:x")
    assert pool.last_job["device"].endswith("gpu0") or y.tolist() == (2 * x).tolist()
    return pool.last_job


def test_a_job_falls_back_from_a_broken_gpu_to_a_port(pool):
    pool.start_gpu("a")
    pool.write("a.faults", "cuCtxSynchronize 214\n")
    job = saxpy(pool, EXAMPLES / "saxpy.cu", "--prefer", "kind=gpu")
    assert (job["device"], job["ported_to"], job["attempts"]) == ("a/cpu0", "opencl", 2)
    assert [decision["ported_to"] for decision in pool.decisions(job["id"])] == [None, "opencl"]
    assert "placed on a/cpu0 (ported to opencl)" in pool.call("explain", job["id"]).stdout


def test_a_kernel_without_a_port_runs_on_its_own_devices(pool):
    pool.start_gpu("a")
    text = "__global__ void k(int* x) {\n  *x = clock();\n}"
    words = pool.words(pool.write("clock.cu", text), "--grid 1 --block 32", x="zeros:1")
    job = pool.ask(*words, "--prefer", "kind=cpu")
    assert (job["device"], job["ported_to"]) == ("a/gpu0", None)
    reason = candidates(pool.decisions(job["id"])[0])["a/cpu0"]["rejected"]
    assert reason.endswith("no port: the function clock at clock.cu:2")


def test_a_device_is_probed_as_soon_as_its_executor_was_killed(pool):
    pool.start_gpu("a")
    pool.ask(*SAXPY)
    pool.write("a.faults", "cuCtxSynchronize hang saxpy\ncuCtxSynchronize 214\n")
    job_id = pool.ask(*SAXPY, "--detach")["id"]
    pool.await_state(job_id, "running")
    pool.call("cancel", job_id)
    until("its quarantine", lambda: pool.gpu("a")["state"] == "quarantined")


def test_an_nvrtc_past_the_drivers_major_version_leaves_the_job_to_a_port(pool):
    pool.start_gpu("a", builds=False, version=11080)
    job = saxpy(pool, EXAMPLES / "saxpy.cu", "--prefer", "kind=gpu")
    assert (job["device"], job["attempts"]) == ("a/cpu0", 1)
    assert "CUDA 11 toolkit" in pool.decisions(job["id"])[0]["fallback"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the example as PTX and as a CUBIN, both for sm_80."""
    folder = tmp_path_factory.mktemp("built")
    command = [toolkit("nvcc"), "-arch=sm_80", EXAMPLES / "saxpy.cu", "-ptx"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    command = [toolkit("ptxas"), "-arch=sm_80", "saxpy.ptx", "-o", "saxpy.cubin"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    return folder


def test_binaries_go_to_the_gpus_that_can_take_them(pool, built):
    for name, architecture in [("old", 75), ("kin", 86), ("new", 90)]:
        pool.start_gpu(name, arch=architecture, ptxas=toolkit("ptxas"))
    for binary, where in [("saxpy.ptx", "new/gpu0"), ("saxpy.cubin", "kin/gpu0")]:
        flags = ["--binary", built / binary, "--prefer", "worker=old", "--prefer", "worker=new"]
        job = saxpy(pool, EXAMPLES / "saxpy.cu", *flags)
        assert (job["device"], "saxpy" in job["output"]) == (where, True)
        assert f"{binary} is for sm_80, but it is sm_75" in pool.decisions(job["id"])[0]["fallback"]

    words = ["run", built / "saxpy.ptx", "--grid", 2, "--block", 8]
    assert "by position" in pool.refusal(*words, "--arg", "a=2")
    typed = {"0": "float32:2", "1": np.int32([7, 8] * 8), "2": np.int32([5, 6] * 8)}
    job = pool.ask(*pool.words(built / "saxpy.ptx", "--grid 2 --block 8", **typed))
    assert "[7,8] [5,6]" in job["output"]

    pool.write("gpu.json", f'{{"binary": "{built}/saxpy.cubin"}}')
    flags = ["--variant", "gpu.json", "--require", "kind=gpu,worker=kin"]
    job = saxpy(pool, EXAMPLES / "saxpy.cl", *flags)
    assert (job["variant"], job["ported_to"]) == ("gpu", None)


def test_a_driver_that_is_too_old_for_the_toolkits_ptx_still_runs_source(pool, built):
    pool.start_gpu("a")
    job = pool.ask(*SAXPY, "--binary", built / "saxpy.ptx", status=1)
    assert "newer than the driver, so give a CUBIN or the source" in job["error"]
    assert pool.ask(*SAXPY)["device"] == "a/gpu0"
