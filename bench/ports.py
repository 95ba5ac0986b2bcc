"""Times ports to OpenCL beside their hand-written twins, on PoCL and on Intel's CPU runtime."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import example_cases
from example_cases import EXAMPLES, Case
from local_pool import POCL_ICD, Pool

ROOT = Path(__file__).resolve().parents[1]
RUNS = 15

# Each example, with a size that takes some milliseconds, its grid and block, and CUDA's own flags.
EXAMPLE_RUNS = [
    (example_cases.saxpy(1 << 23), [1 << 15], [256], ""),
    (example_cases.matmul(384), [20, 24], [16, 16], ""),
    (example_cases.reduce(1 << 22), [64], [256], "--kernel reduce<float> --shared 1024"),
    (example_cases.histogram(1 << 22), [64], [256], ""),
    (example_cases.stencil(2048), [128, 96], [16, 16], ""),
    (example_cases.nbody(2048), [32], [64], ""),
]


def launch(grid: list[int], block: list[int], cuda: bool) -> str:
    sizes = grid if cuda else [blocks * side for blocks, side in zip(grid, block, strict=True)]
    first, second = (",".join(map(str, each)) for each in (sizes, block))
    return f"--grid {first} --block {second}" if cuda else f"--global {first} --local {second}"


def command(pool: Pool, case: Case, flags: str, cuda: bool) -> list[str]:
    arguments = {
        name: value for name, value in case.arguments.items() if not cuda or name != "scratch"
    }
    source = EXAMPLES / f"{case.name}.{'cu' if cuda else 'cl'}"
    words = replace(case, launch=flags, arguments=arguments).command(pool.folder, source)
    return [*words, "--out", f"{case.output}=out.npy"]


def compare(pool: Pool, worker: str) -> None:
    for case, grid, block, own in EXAMPLE_RUNS:
        twin = command(pool, case, launch(grid, block, cuda=False), cuda=False)
        port = command(pool, case, f"{launch(grid, block, cuda=True)} {own}", cuda=True)
        times: tuple[list[float], list[float]] = ([], [])
        for _ in range(RUNS):
            for words, taken in zip((twin, port), times, strict=True):
                taken.append(pool.ask(*words, "--require", f"worker={worker}")["seconds"]["run"])
                case.check(pool.folder / "out.npy")
        by_hand, ported = map(min, times)
        print(
            f"{worker:10}{case.name:10}{by_hand * 1e3:8.2f} ms{ported / by_hand:8.2f}", flush=True
        )


def main(build: Path) -> None:
    devices = build / "opencl-devices"
    subprocess.run([ROOT / "tests/install-intel-opencl", devices], check=True)
    with Pool(build / "bin/encke") as pool:
        pool.start_broker()
        print(f"{'RUNTIME':10}{'KERNEL':10}{'BY HAND':>11}{'PORT':>8}")
        for name, vendors in (("pocl", POCL_ICD), ("intel", devices / "intel-cpu.icd")):
            pool.start_worker(name, environment={"OCL_ICD_VENDORS": str(vendors)})
            compare(pool, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
