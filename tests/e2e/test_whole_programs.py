"""Whole CUDA programs as the source, through the real NVRTC on the test double of the driver."""

import re

import pytest

from harness import KERNELS

PROGRAMS = KERNELS / "programs"
ON_GPU = ["--grid", 1, "--block", 64, "--require", "kind=gpu"]

# For each program: its kernel's mangled name, its options and its arguments.
CASES = {
    "tutorial": ("_Z4wavePfjf", [], "y=zeros:64 n=64 limit=1"),
    "suite": ("_Z5relax", [], "rows=8 cols=8 grid=zeros:64 next=like:grid"),
    "sample": (
        "_Z7largestIfLj64E",
        ["--kernel", "largest<float, 64>", "--shared", 256],
        "in=zeros:64 out=zeros:1 n=64",
    ),
    "modern": ("_ZN3sim7nearest", [], "points=zeros:64 count=64 distance=zeros:64"),
}


@pytest.fixture(scope="module")
def gpu_pool(open_pool):
    with open_pool() as pool:
        pool.start_broker()
        pool.start_gpu("a")
        yield pool


def arguments(text):
    return [word for argument in text.split() for word in ("--arg", argument)]


@pytest.mark.parametrize("name", CASES)
def test_only_the_device_code_is_compiled(gpu_pool, name):
    mangled, options, values = CASES[name]
    job = gpu_pool.ask("run", PROGRAMS / f"{name}.cu", *ON_GPU, *options, *arguments(values))
    assert mangled in job["output"]


def test_a_template_is_refused_with_the_instance_that_the_host_launches(gpu_pool):
    assert "--kernel 'largest<float, 64>'" in gpu_pool.refusal(
        "run", PROGRAMS / "sample.cu", *ON_GPU
    )


def test_an_error_in_device_code_has_its_own_line(gpu_pool):
    lines = (PROGRAMS / "tutorial.cu").read_text().replace('points\\n", n', '", oops').splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "oops" in text)
    source = gpu_pool.write("saved.cu", "\ufeff" + "\r\n".join(lines))
    job = gpu_pool.ask("run", source, *ON_GPU, *arguments(CASES["tutorial"][2]), status=1)
    assert re.findall(r"saved\.cu\((\d+)\): error: (.*)", job["error"]) == [
        (str(line), 'identifier "oops" is undefined')
    ]


def test_device_libraries_stay_if_the_kernel_uses_them(gpu_pool):
    source = gpu_pool.write(
        "noise.cu",
        """
        #include <curand_kernel.h>
        #include <cub/cub.cuh>
        #include <iostream>
        using namespace cub;
        typedef BlockReduce<float, 64> Reduce;
        __global__ void noise(float* sum) {
          __shared__ Reduce::TempStorage scratch;
          curandStatePhilox4_32_10_t state;
          curand_init(1, threadIdx.x, 0, &state);
          *sum = Reduce(scratch).Sum(curand_uniform(&state));
        }
        int main() { noise<<<1, 64>>>(nullptr); std::cout << DeviceReduce::Sum(); }
        """,
    )
    assert "noise" in gpu_pool.ask("run", source, *ON_GPU, "--arg", "sum=zeros:1")["output"]
