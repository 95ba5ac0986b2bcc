"""Every example gives what NumPy computes, on each OpenCL runtime."""

import subprocess
import sys

import pytest

from example_cases import CASES, EXAMPLES
from harness import ROOT


def run_and_check(pool, case, *flags):
    result = f"{case.name}-result.npy"
    job = pool.ask(*case.command(pool.folder), "--out", f"{case.output}={result}", *flags)
    case.check(pool.folder / result)
    (pool.folder / result).unlink()
    assert (job["state"], job["attempts"], job["error"]) == ("succeeded", 1, None)
    return job


def test_every_example_has_a_case():
    assert {path.stem for path in EXAMPLES.glob("*.cl")} == {case.__name__ for case in CASES}


@pytest.mark.parametrize("make_case", CASES)
def test_on_pocl(shared, make_case):
    job = run_and_check(shared, make_case())
    assert (job["worker"], job["device"]) == ("solo", "solo/cpu0")


@pytest.mark.parametrize("make_case", CASES)
@pytest.mark.parametrize("kind", ["cpu", "fpga"])
def test_on_intel(intel, kind, make_case):
    job = run_and_check(intel, make_case(), "--require", f"kind={kind}")
    assert job["device"].endswith(f"/{kind}0")


def test_intels_runtimes_are_calibrated(intel):
    cpu, fpga = (device["calibration"] for device in intel.devices())
    assert cpu["operations_per_second"] > 0 == cpu["reconfigure_seconds"]
    assert fpga["operations_per_second"] > 0


@pytest.mark.parametrize(
    ("program", "sums"),
    [("saxpy_client", "12.5 25 37.5 50"), ("saxpy_context", "5000 10000 15000 20000")],
)
def test_the_cpp_examples(build, shared, program, sums):
    command = [build / "examples" / program, EXAMPLES / "saxpy.cl"]
    printed = subprocess.check_output(command, env=shared.environment, text=True, timeout=120)
    assert printed == f"solo/cpu0 gave {sums}\n"


def test_the_demo_shows_placements_and_cleans_up(empty):
    demo = [sys.executable, ROOT / "scripts/demo.py", empty.program]
    done = subprocess.run(demo, env=empty.environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("matches NumPy") == len(CASES) + 3
    assert "Fell back" in done.stdout
    assert "it recovers from" in done.stdout
    assert list(empty.folder.iterdir()) == []
