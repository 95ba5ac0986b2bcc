"""The Python package as pip installs it: from the wheel, and from source."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, Cluster, executors

SCRIPT = """
import encke, numpy as np
with encke.start(flags=["--no-calibration"]) as pool:
    x = np.arange(100_000, dtype=np.float32)
    y = pool.array(x)
    pool.kernel(path="saxpy.cl")(2, x, y, global_size=x.size)
    print(y[-1], encke.__file__)
"""
HALVES = """
#include <cuda_fp16.h>
__global__ void twice(__half* x) { x[threadIdx.x] = __hadd(x[threadIdx.x], x[threadIdx.x]); }
"""


def run(*words, status=0, **settings):
    done = subprocess.run(words, capture_output=True, text=True, timeout=1800, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def pip(everything, unsanitized, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return [tmp_path / "venv/bin/pip", "--disable-pip-version-check", "--quiet", "install"]


def assert_runs_a_kernel(folder, pool):
    shutil.copy(ROOT / "examples/saxpy.cl", folder)
    said = run(
        folder / "venv/bin/python", "-Werror", "-c", SCRIPT, cwd=folder, env=pool.environment
    )
    assert said.startswith(f"299997.0 {folder}/venv/"), said
    for name in ("py.typed", "_core.pyi"):
        assert list(folder.glob(f"venv/lib/*/site-packages/encke/{name}"))


def test_the_wheel_has_all_that_a_client_and_a_worker_need(pip, pool, build, tmp_path):
    if platform.libc_ver()[1] > "2.36":
        pytest.skip("the wheel is built on Debian 12, and this host has a later glibc")
    run(ROOT / "packaging/wheel/make", tmp_path)
    (wheel,) = tmp_path.glob("encke-*-cp310-abi3-manylinux_2_34_*.whl")
    run(*pip, f"{wheel}[cuda13]")
    assert_runs_a_kernel(tmp_path, pool)

    (package,) = tmp_path.glob("venv/lib/*/site-packages/encke")
    # The toolkit's libraries are scripts for the linker.
    libraries = [path for path in package.rglob("*.so") if path.parent.name != "lib64"]
    for program in (*libraries, package / "bin/encke", *package.glob("libexec/*/*")):
        found = [line.split() for line in run("ldd", program).splitlines() if "=>" in line]
        outside = {
            name.partition(".")[0] for name, _, path, *_ in found if str(tmp_path) not in path
        }
        assert outside <= {"libc", "libm", "libstdc++", "libgcc_s", "libz"}, program

    with Cluster(tmp_path / "venv/bin/encke", pool.environment) as installed:
        installed.environment["ENCKE_BROKER"] = pool.environment["ENCKE_BROKER"]
        assert "verbs" in installed.call("fabric", "run", "suite", "--list").stdout
        # The driver is the test double. The compiler and its headers are those from PyPI.
        driver = {"LD_LIBRARY_PATH": str(build / "tests/fake-cuda"), "CUDA_HOME": ""}
        worker = installed.start_worker("pip", environment=driver)
        installed.run_count("--require", "kind=cpu")
        assert "Encke pool" in installed.call("exec", "clinfo", "--list").stdout
        nvcc = installed.call("cc", "--print-toolkit").stdout.strip() + "/bin/nvcc"
        run(nvcc, ROOT / "examples/cuda_program/heat.cu", "-o", tmp_path / "heat")
        heat = installed.call("exec", "--require", "kind=cpu", tmp_path / "heat")
        assert "as on the host" in heat.stdout
        worker.until("its GPU", lambda: installed.gpu("pip"))
        source = installed.write("halves.cu", HALVES)
        installed.call(
            "run", source, "--grid", 1, "--block", 2, "--arg", "x=zeros:2", "--require", "kind=gpu"
        )
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in executors(worker))
        assert f"{package.parent}/nvidia/" in maps and "/usr/local/cuda" not in maps


def test_pip_builds_a_checkout(pip, empty, tmp_path):
    # With the flag of the checkout's own build, ccache has the objects.
    run(*pip, "--config-settings", "cmake.define.ENCKE_WERROR=ON", ROOT)
    assert_runs_a_kernel(tmp_path, empty)


def test_a_missing_package_gives_the_command_that_installs_them_all(pip):
    said = run(*pip, ROOT, status=1, env={**os.environ, "PKG_CONFIG_LIBDIR": os.devnull})
    lines = (ROOT / "packages.txt").read_text().splitlines()
    packages = [word for line in lines if line.startswith("build ") for word in line.split()[1:]]
    assert "sudo apt-get install " + " ".join(packages) in said
