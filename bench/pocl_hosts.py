"""Sets up Debian's PoCL as the one device of a benchmark, directly or behind PoCL-Remote."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from local_pool import POCL_ICD, Pool, Word

PEERS = Path(__file__).resolve().parent / "peers"
EXAMPLES = PEERS.parents[1] / "examples/python"
DEBIANS_CLANG = "/usr/lib/llvm-15/lib/libclang-cpp.so.15"
POCLD_PORT = 10998


@contextmanager
def pocl_host(build: Path) -> Iterator[Pool]:
    with Pool(build / "bin/encke") as host:
        vendors = host.folder / "vendors"
        vendors.mkdir()
        shutil.copy(POCL_ICD, vendors)
        host.environment.update(
            OCL_ICD_VENDORS=str(vendors),
            POCL_DEVICES="pthread",
            CUDA_VISIBLE_DEVICES="",
            PYTHONPATH=f"{PEERS}:{EXAMPLES}",
            PYTHONDONTWRITEBYTECODE="1",
            RAY_USAGE_STATS_ENABLED="0",
        )
        yield host


def on_debians_pocl(installed: Path) -> dict[str, str]:
    """The variables for a program from conda-forge. Debian's PoCL would find conda's Clang, and
    crash with two copies of LLVM. Conda's programs need their own, newer libstdc++."""
    return {"LD_PRELOAD": f"{installed}/lib/libstdc++.so.6:{DEBIANS_CLANG}"}


def start_pocld(host: Pool, installed: Path) -> dict[str, str]:
    """Starts PoCL-Remote's server, and returns the variables for its clients."""
    words: list[Word] = [installed / "bin/pocld", "-a", "127.0.0.1", "-p", POCLD_PORT]
    listening = f":{POCLD_PORT:04X} 00000000:0000 0A"
    host.spawn("pocld", words, on_debians_pocl(installed)).until(
        "it listened", lambda: listening in Path("/proc/net/tcp").read_text()
    )
    return {
        "OCL_ICD_VENDORS": str(installed / "etc/OpenCL/vendors"),
        "POCL_DEVICES": "remote",
        "POCL_REMOTE0_PARAMETERS": f"127.0.0.1:{POCLD_PORT}/0",
    }
