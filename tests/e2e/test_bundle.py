"""The GPU tests pack into a bundle that needs nothing of the checkout."""

import os
import subprocess
import tarfile

from harness import ROOT


def test_the_bundle_is_small_and_runs_where_it_is_unpacked(unsanitized, build, empty):
    archive = empty.folder / "bundle.tar.gz"
    # Packing runs the same kernels as CTest has.
    empty.environment["POCL_CACHE_DIR"] = str(build / "pocl-cache")
    environment = {**empty.environment, "ENCKE_BUILD": str(build)}
    subprocess.run([ROOT / "tests/gpu/pack", archive], env=environment, check=True, timeout=600)
    with tarfile.open(archive) as packed:
        assert sum(member.size for member in packed) < 60 << 20
        assert not [name for name in packed.getnames() if "clang" in name or "LLVM" in name]
    subprocess.run(["tar", "-xf", archive, "-C", empty.folder], check=True)

    def run(*words):
        command = [empty.folder / "encke-gpu-tests/run", *words]
        return subprocess.run(
            command, env=empty.environment, cwd=os.sep, capture_output=True, text=True, timeout=600
        )

    done = run("--no-gpu", "--gtest_filter=Pool*Saxpy*:Pool*Crash*:Pool*Constant*")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ] 3 tests" in done.stdout
    assert "as on the host" in done.stdout
    # The tests' pools are shown no CUDA device.
    done = run("--gtest_filter=*Saxpy/cuda")
    assert done.returncode != 0
    assert "found no CUDA device" in done.stdout
