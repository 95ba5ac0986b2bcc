"""Large inputs that go to a GPU while they arrive."""

import ctypes
import re

import numpy as np
import pytest

from harness import ROOT

MIB = 1 << 20
SIZE = 5 * MIB + 250
SOURCE = """
extern "C" __global__ void pick(int step, const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x * step];
}"""


@pytest.fixture(params=["double", "nvidia"])
def pool_with_gpu(request, pool):
    """Gives a pool whose worker `gpu` has one, and whether it runs kernels."""
    pool.flags = ["--tcp-only"]
    start = pool.start_gpu if request.param == "double" else pool.start_real_gpu
    start("gpu", "--gpu-direct")
    pool.start_worker("other")
    return pool, request.param == "nvidia"


def test_an_input_is_copied_once_while_it_arrives_and_without_rdma_through_the_host(pool_with_gpu):
    pool, runs_kernels = pool_with_gpu
    step = (SIZE - 1) // 31
    flags = ["--require", "api=cuda", "--require", "worker=gpu"]
    source = pool.write("pick.cu", SOURCE)
    arguments = {"step": step, "out": "zeros:32", "in": f"buffer:{pool.put('other', SIZE)}"}
    (out,) = pool.compute(source, "--grid 1 --block 32", "out", *flags, **arguments)
    (decision,) = pool.decisions(pool.last_job["id"])
    (arrival,) = decision["arrivals"]
    assert (arrival["overlapped"], arrival["gpu_direct"]) == (True, False)
    assert decision["uploaded_bytes"] == 4 * SIZE
    assert "copied to the device meanwhile" in pool.call("explain", pool.last_job["id"]).stdout
    if runs_kernels:
        np.testing.assert_array_equal(out, np.arange(32) * step)

    pool.compute(source, "--grid 1 --block 32", "out", *flags, **arguments)
    assert pool.decisions(pool.last_job["id"])[0]["uploaded_bytes"] == 0


def test_the_kernel_that_verifies_a_gpus_memory_computes_xxh3(hardware):
    library = ctypes.CDLL("libxxhash.so.0")
    library.XXH3_64bits.restype = ctypes.c_uint64
    secret = ctypes.create_string_buffer(192)
    library.XXH3_generateSecret_fromSeed(secret, ctypes.c_uint64(0))
    blocks = np.random.default_rng(1).integers(1 << 63, size=(3, MIB // 8), dtype=np.uint64)
    expected = [library.XXH3_64bits(block.tobytes(), ctypes.c_size_t(MIB)) for block in blocks]
    text = (ROOT / "worker/executors/device_checksums.cc").read_text()
    source = hardware.write("checksums.cu", re.search(r'R"\((.*)\)";', text, re.S)[1])
    arguments = {"out": "zeros:3", "data": blocks, "secret": np.frombuffer(secret, np.uint8)}
    (out,) = hardware.compute(source, "--grid 3 --block 4", "out", **arguments)
    assert out.tolist() == expected
