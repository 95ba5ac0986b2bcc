"""What needs both a real GPU and the real reader or toolkit. tests/gpu has the rest."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import example_cases
from example_cases import EXAMPLES
from harness import candidates, toolkit


@pytest.mark.parametrize("form", ["ptx", "cubin"])
def test_a_binary_from_nvcc_runs(nvidia, form):
    capabilities = nvidia.gpu("a")["runtimes"][0]["capabilities"]
    (architecture,) = (name for name in capabilities if name.startswith("sm_"))
    command = [toolkit("nvcc"), f"-arch={architecture}", f"-{form}", EXAMPLES / "saxpy.cu"]
    subprocess.run(command, cwd=nvidia.folder, check=True, timeout=120)
    x = np.arange(16, dtype=np.float32)
    arguments = {"0": "float32:2", "1": x, "2": x}
    (y,) = nvidia.compute(f"saxpy.{form}", "--grid 2 --block 8", "2", **arguments)
    assert_array_equal(y, 3 * x)


def test_heavy_work_goes_to_the_gpu_though_it_needs_a_port(pool):
    pool.start_real_gpu("a", calibrate=True)
    case = example_cases.matmul(2048)
    # The first job may stay where it need not wait for NVRTC.
    jobs = [pool.ask(*case.command(pool.folder), "--out", "c=c.npy") for _ in range(4)]
    case.check(pool.folder / "c.npy")
    assert (jobs[-1]["device"], jobs[-1]["ported_to"]) == ("a/gpu0", "cuda")
    assert not candidates(pool.decisions(jobs[-1]["id"])[0])["a/cpu0"]["rejected"]
