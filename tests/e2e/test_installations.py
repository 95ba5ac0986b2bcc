"""Runtimes that are not the distribution's, and workers with little in their environment."""

import os
import shutil
from pathlib import Path

import pytest

from harness import has_sandbox
from local_pool import POCL_ICD


def start_bare(pool, *variables, state="state"):
    """Starts the worker `bare`, with only these variables, and so with a cold cache."""
    broker = pool.environment["ENCKE_BROKER"]
    words = ["worker", "--name", "bare", "--state", state, "--broker", broker, "--no-calibration"]
    # A sanitizer's options, and the GPUs that tests are kept from.
    kept = [f"{name}={value}" for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")]
    command = ["env", "-i", *kept, "CUDA_VISIBLE_DEVICES=", *variables, pool.program, *words]
    worker = pool.spawn("worker", command)
    worker.until("it had a device", lambda: pool.devices("bare"))
    return worker


def test_a_worker_with_no_path(pool):
    start_bare(pool, f"OCL_ICD_VENDORS={POCL_ICD}")
    pool.run_count()


def test_a_linker_on_the_path_that_kernels_may_not_start(pool):
    (pool.folder / "tools").mkdir()
    shutil.copy(shutil.which("ld"), pool.folder / "tools")
    start_bare(pool, f"OCL_ICD_VENDORS={POCL_ICD}", f"PATH={pool.folder}/tools")
    pool.run_count()


def copy_pocl(prefix):
    """Debian's PoCL finds its other files from its library, so a copy is a whole installation."""
    library = Path(next(Path("/usr/lib").glob("*/" + POCL_ICD.read_text().strip().split("/")[-1])))
    folder = prefix / library.parent.relative_to("/usr")
    shutil.copytree(library.parent / "pocl", folder / "pocl")
    shutil.copytree("/usr/share/pocl", prefix / "share/pocl")
    return Path(shutil.copy(library, folder))


def test_pocl_under_a_prefix_that_is_also_the_home_folder(pool):
    if not has_sandbox(pool.program):
        pytest.skip("`encke doctor` says that this kernel cannot enforce the sandbox")
    prefix = pool.folder / "my [home]"
    icd = pool.folder / pool.write("pocl.icd", str(copy_pocl(prefix)))
    private = [
        pool.write(prefix / name, "private_words") for name in ("a.h", "share/a.h", "bin/a.h")
    ]
    start_bare(pool, f"OCL_ICD_VENDORS={icd}", f"HOME={prefix}", state=prefix / "share/state")
    pool.run_count()

    def log_of_including(path):
        """Only the device's compiler takes this branch."""
        source = (
            f'#if __has_builtin(__builtin_ia32_pause)\n#define H "{path}"\n#include H\n#endif\n'
        )
        source += "kernel void k(global int* x) { x[0] = 1; }"
        words = ["run", pool.write("k.cl", source), "--global", 1, "--arg", "x=zeros:1"]
        return pool.refusal(*words, status=1)

    assert "public_words" in log_of_including(pool.write(prefix / "share/pocl/a.h", "public_words"))
    for path in private:
        assert "Permission denied" in log_of_including(path)


def test_pocl_from_conda(pool):
    prefix = os.environ.get("ENCKE_CONDA_POCL")
    if not prefix:
        pytest.skip("set ENCKE_CONDA_POCL to a prefix that has conda-forge's pocl")
    start_bare(pool, f"OCL_ICD_VENDORS={prefix}/etc/OpenCL/vendors")
    pool.run_count()
