"""Whole CUDA programs, built by `encke cc` and run on a pool."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest

from harness import KERNELS, ROOT
from local_pool import TIMEOUT_SECONDS, until
from opencl_client import context_named

SOURCES = KERNELS / "cc"


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    if not shutil.which("clang++-19"):
        pytest.skip("encke cc needs Clang 19")
    folder = tmp_path_factory.mktemp("cc")

    def program(source):
        if not (made := folder / source.stem).exists():
            subprocess.run([build / "bin/encke", "cc", "-O2", source, "-o", made], check=True)
        return made

    return program


def run(pool, *words, **environment):
    return subprocess.run(
        words,
        env=pool.environment | environment,
        cwd=pool.folder,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


@pytest.mark.parametrize("name", ["memory", "textures"])
def test_a_program_passes_its_checks(hardware, built, name):
    source = SOURCES / f"{name}.cu"
    done = run(hardware, built(source))
    checks = re.findall(r"RUN\((\w+)\);", source.read_text())
    assert (done.stdout.split(), done.returncode) == (checks, 0), done.stderr


def test_the_example_runs_with_and_without_exec(shared, built):
    heat = built(ROOT / "examples/cuda_program/heat.cu")
    assert "as on the host" in run(shared, heat).stdout
    assert "as on the host" in shared.call("exec", "--id", "warm", heat).stdout
    until("its launches", lambda: context_named(shared, "warm")["launches"] == 200)
    until("it to close", lambda: context_named(shared, "warm")["state"] == "closed")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("large block", "set was not launched with 1x1x1 blocks of 2048x1x1 threads"),
        ("no port", "no NVIDIA GPU, and the kernel has no port: inline PTX at"),
        ("wild pointer", "set: the kernel crashed"),
        ("lanes apart", "named lanes that came to another one"),
        ("both write", "changed the same word"),
    ],
)
def test_a_program_that_checks_nothing_does_not_report_success(shared, built, mistake, cause):
    done = run(shared, built(SOURCES / "careless.cu"), mistake)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_a_program_that_misses_its_result_after_an_assertion_fails(shared, built):
    done = run(shared, built(SOURCES / "careless.cu"), "assertion")
    assert done.returncode == 1 and "without asking why" in done.stderr


@pytest.mark.parametrize(("memory", "status"), [("device", 0), ("managed", 1), ("pinned", 1)])
def test_an_assertion_fails_a_program_only_if_it_misses_a_result_unawares(
    shared, built, memory, status
):
    program = built(SOURCES / "asserts.cu")
    assert run(shared, program, memory, "does not ask").returncode == status
    asking = run(shared, program, memory, "asks")
    assert asking.returncode == 0 and "cudaErrorAssert" in asking.stdout


def test_a_copy_that_fails_is_reported(shared, built):
    done = run(shared, built(SOURCES / "careless.cu"), "long copy")
    assert "encke: a copy or a set was not done: invalid argument" in done.stderr


def test_a_program_waits_for_a_worker_that_is_starting(pool, built):
    careless = built(SOURCES / "careless.cu")
    worker = pool.start("worker", "--name", "slow", "--state", "slow")
    worker.until("it joined", lambda: "joined" in worker.log())
    assert run(pool, careless, "none").stdout == "success 1\n"


def test_without_a_pool_a_program_ends_at_its_first_launch(empty, shared, built):
    careless = built(SOURCES / "careless.cu")
    assert run(shared, careless, "none").stdout == "success 1\n"
    done = run(empty, careless, "none")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no broker" in done.stderr
    assert "matches kind=fpga" in run(shared, careless, "none", ENCKE_REQUIRE="kind=fpga").stderr


@contextlib.contextmanager
def adding(pool, program):
    environment = pool.environment | {"ENCKE_ID": "sum"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program], env=environment, text=True, **pipes) as process:

        def add():
            print(file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield add
    assert process.returncode == 0


def test_it_outlives_its_worker_with_its_pointers_and_variables(pool, built):
    first = pool.start_worker("a")
    with adding(pool, built(SOURCES / "adds.cu")) as add:
        assert [add(), add()] == ["9 11", "18 12"]
        pool.start_worker("b")
        first.kill()
        assert add() == "27 13"
        until("its recovery", lambda: context_named(pool, "sum")["recoveries"] == 1)


def test_an_nvidia_gpu_gets_the_source_with_real_addresses(pool, built):
    """The test double of the driver prints what each launch was given, and computes nothing."""
    pool.start_gpu("a")
    pool.environment["ENCKE_REQUIRE"] = "kind=gpu"
    done = subprocess.run(
        [built(SOURCES / "adds.cu")],
        env=pool.environment,
        input="\n\n",
        capture_output=True,
        text=True,
    )
    launches = [line for line in done.stdout.splitlines() if "<<<" in line]
    assert len(launches) == 2, done.stdout + done.stderr
    assert re.search(r" \[2,0\] \[0,0\] rounds=10 step=7 load 1$", launches[1])
    # Its port would need OpenCL, which this GPU lacks.
    assert run(pool, built(SOURCES / "careless.cu"), "no port").returncode == 0


MAKEFILE = """
NVCC ?= nvcc
FLAGS = -O3 -arch=sm_70 -gencode arch=compute_80,code=[sm_80] --use_fast_math -std=c++14 -I inc,.
app: main.o part.o kernel.o
\t$(NVCC) -o $@ $^ -L/usr/local/cuda/lib64 -lcudart -lcuda -lm
%.o: %.cu
\t$(NVCC) $(FLAGS) -DVALUE=42 -Xcompiler -Wall,-fPIC -Xptxas=-v -MMD -c $<
%.o: %.c
\t$(NVCC) $(FLAGS) -c $< -o $@
%.o: %.cpp
\t$(NVCC) $(FLAGS) --compile $<
"""
PARTS = {
    "inc/launch.h": 'extern "C" void launch(int* x);\n',
    "kernel.cu": '\ufeff#include "launch.h"\r\nstatic __global__ void k(int* x) { *x = VALUE; '
    'printf("device %.1f\\n", 1.5f); }\r\nvoid launch(int* x) { k << <1, 1 >> > (x); }\r\n',
    "part.c": "#include <cuda_runtime.h>\n"
    "int* allocate(void) { void* new; cudaMallocManaged(&new, 4, cudaMemAttachGlobal);"
    "return new; }\n",
    "main.cpp": "#include <cuda_runtime.h>\n#include <cuda_fp16.h>\n"
    "#include <cstdio>\n#include <launch.h>\n"
    'extern "C" int* allocate();\nint main() { int* x = allocate(); launch(x); '
    'cudaDeviceSynchronize(); printf("%d %g\\n", *x, (float)half(0.1f)); }\n',
}


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize("by_toolkit", [False, True])
def test_a_makefile_with_several_languages(shared, tmp_path, by_toolkit):
    (tmp_path / "inc").mkdir()
    for name, text in (PARTS | {"Makefile": MAKEFILE}).items():
        (tmp_path / name).write_bytes(text.encode())
    toolkit = shared.call("cc", "--print-toolkit").stdout.strip()
    path = f"{toolkit}/bin:{os.environ['PATH']}"
    words = [] if by_toolkit else [f"NVCC={shared.program} cc"]
    made = run(shared, "make", "-C", tmp_path, *words, PATH=path)
    assert (made.returncode, made.stderr) == (0, "")
    assert "inc/launch.h" in (tmp_path / "kernel.d").read_text()
    assert run(shared, tmp_path / "app").stdout == "device 1.5\n42 0.0999756\n"


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize(
    ("source", "flags", "named"),
    [
        ("#include <cublas_v2.h>", [], "does not have cuBLAS"),
        ("#include <cuda_gl_interop.h>", [], "does not have graphics interop"),
        ("void f() { cudaGraphLaunch(0, 0); }", [], "cudaGraphLaunch"),
        ("", ["-lcufft"], "does not have the library cufft"),
        ("", ["-ptx"], "does not take -ptx"),
        ("", ["-I"], "-I needs a value"),
        ("", ["notes.txt"], "cannot tell the language of notes.txt"),
    ],
)
def test_what_is_lacking_fails_the_build_and_is_named(empty, source, flags, named):
    done = empty.call("cc", empty.write("app.cu", source + "\nint main() {}"), *flags, status=None)
    assert done.returncode != 0
    assert named in done.stderr
    assert not (empty.folder / "a.out").exists()


@pytest.mark.usefixtures("built")
def test_a_kernel_without_a_port_is_named_when_it_is_built(empty):
    warnings = empty.call("cc", "-c", SOURCES / "careless.cu").stderr
    assert "assembly can run only on an NVIDIA GPU, since it has no port: inline PTX" in warnings
