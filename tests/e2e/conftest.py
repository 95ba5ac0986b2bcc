import itertools
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Cluster, oclgrind_library  # noqa: E402, oclgrind_library
from local_etcd import Brokers, Etcd  # noqa: E402
from local_pool import POCL_ICD  # noqa: E402

BUILD = Path(os.environ.get("ENCKE_BUILD", ROOT / "build")).resolve()
# The Python client.
sys.path.append(str(BUILD / "python"))


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also install and use Intel's runtimes")


@pytest.fixture(scope="session")
def build():
    if not (BUILD / "bin/encke").exists():
        pytest.exit(f"{BUILD}/bin/encke is missing; run ./dev build, or set ENCKE_BUILD", 2)
    return BUILD


@pytest.fixture
def unsanitized(build):
    if "ENCKE_SANITIZE:STRING=\n" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer changes the size of the programs and of their memory")


@pytest.fixture(scope="session")
def everything(request):
    if not request.config.getoption("--all"):
        pytest.skip("it needs downloads or a browser; `./dev test --all` gets them")


@pytest.fixture
def privileged(request):
    if not request.config.getoption("--all"):
        pytest.skip("namespaces need root; `./dev test --all` makes them")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")


@pytest.fixture(scope="session")
def open_pool(build, tmp_path_factory):
    """Makes pools whose workers see one PoCL device, whatever else this machine has."""
    home = tmp_path_factory.mktemp("home")
    vendors = tmp_path_factory.mktemp("vendors")
    shutil.copy(POCL_ICD, vendors)
    environment = {
        "HOME": str(home),
        "OCL_ICD_VENDORS": str(vendors),
        "CUDA_VISIBLE_DEVICES": "",
        "POCL_DEVICES": "pthread",
        "POCL_CACHE_DIR": str(home / "pocl"),
    }

    @contextmanager
    def opened():
        with Cluster(build / "bin/encke", environment) as pool:
            yield pool
            for command in pool.started:
                print(f"--- encke {command.command}\n{command.log()}")
            pool.assert_no_daemon_died()

    return opened


@pytest.fixture
def empty(open_pool):
    """A pool with no process yet."""
    with open_pool() as pool:
        yield pool


@pytest.fixture
def pool(empty):
    """A pool with a broker and no worker."""
    empty.start_broker()
    return empty


@pytest.fixture(scope="session")
def shared(open_pool):
    """A broker and the worker `solo`, for tests that leave both as they found them."""
    with open_pool() as pool:
        pool.start_broker()
        pool.start_worker("solo", "--label", "rack=7", calibrate=True)
        yield pool


@pytest.fixture(scope="session")
def nvidia(open_pool):
    """A pool whose only device is a real GPU, through CUDA."""
    with open_pool() as pool:
        pool.start_broker()
        pool.start_real_gpu("a", opencl="/nonexistent")
        yield pool


@pytest.fixture(scope="session")
def nvidia_opencl(open_pool):
    """The same, through NVIDIA's OpenCL."""
    with open_pool() as pool:
        pool.start_broker()
        pool.start_real_gpu("a", opencl="libnvidia-opencl.so.1")
        pool.required = pool.environment["ENCKE_REQUIRE"] = "api=opencl"
        yield pool


@pytest.fixture(scope="module")
def etcd_pool(open_pool):
    """Starts brokers for a pool, under a new name in an etcd that the module's tests share."""
    names = (f"pool{number}" for number in itertools.count())
    with open_pool() as host:
        etcd = Etcd(host)
        yield lambda pool, *flags, count=2: Brokers(
            pool, etcd, *flags, count=count, name=next(names)
        )


@pytest.fixture(scope="session")
def intel_runtime(request, build):
    """Gives a worker's environment for `intel-cpu` or `intel-fpga-emu`."""
    if not request.config.getoption("--all"):
        pytest.skip("Intel's runtimes are a large download; `./dev test --all` installs them")
    folder = build / "opencl-devices"
    subprocess.run([ROOT / "tests/install-intel-opencl", folder], check=True, timeout=1200)
    return lambda name: {"OCL_ICD_VENDORS": f"{folder}/{name}.icd"}


@pytest.fixture(scope="session")
def intel(intel_runtime, open_pool):
    """A pool with the workers `intel-cpu` and `intel-fpga-emu`."""
    with open_pool() as pool:
        pool.start_broker()
        for name in ("intel-cpu", "intel-fpga-emu"):
            pool.start_worker(name, environment=intel_runtime(name), calibrate=True)
        yield pool


@pytest.fixture(scope="session")
def checked(open_pool):
    """A pool on Oclgrind, which logs each race, divergent barrier and access out of bounds."""
    with open_pool() as pool:
        pool.start_broker()
        pool.findings = pool.folder / "findings.log"
        pool.findings.touch()
        environment = {
            "OCL_ICD_VENDORS": oclgrind_library(),
            "OCLGRIND_DATA_RACES": "1",
            "OCLGRIND_LOG": str(pool.findings),
        }
        pool.start_worker("checker", "--sandbox-write", pool.findings, environment=environment)
        yield pool


POOLS = {
    "pocl": "shared",
    "oclgrind": "checked",
    "nvidia": "nvidia",
    "nvidia-opencl": "nvidia_opencl",
}


@pytest.fixture(params=POOLS)
def either(request):
    pool = request.getfixturevalue(POOLS[request.param])
    yield pool
    if request.param == "oclgrind":
        assert pool.take_findings() == ""


@pytest.fixture(params=["pocl", "nvidia", "nvidia-opencl"])
def hardware(request):
    return request.getfixturevalue(POOLS[request.param])
