"""Times placement on four real OpenCL runtimes, against always choosing the best of them."""

import argparse
import json
import random
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import example_cases
from example_cases import Case
from local_pool import POCL_ICD, Pool

RUNTIMES = ("pocl", "oclgrind", "intel-cpu", "intel-fpga-emu")
# The least and the largest of each example's size.
RANGES = {
    "saxpy": (256, 4_000_000),
    "matmul": (16, 768),
    "reduce": (1_000, 16_000_000),
    "histogram": (1_000, 16_000_000),
    "stencil": (16, 2048),
    "nbody": (16, 4096),
}
SIZES = 10
LEARNING_JOBS = 20
MEASURED_JOBS = 40
# A reference run is stopped here, and it and every larger one count as this long.
LIMIT_SECONDS = 2


@dataclass
class Job:
    case: Case
    words: list[str]
    # From submission to result, with the kernel built, on each runtime.
    seconds: dict[str, float] = field(default_factory=dict)

    def best(self) -> str:
        return min(self.seconds, key=self.seconds.__getitem__)

    def run(self, pool: Pool, *flags: str) -> Any:
        result = pool.folder / "result.npy"
        words = [*self.words, "--out", f"{self.case.output}={result}", *flags, "--json"]
        job = json.loads(pool.call(*words, status=None).stdout)
        if job.get("failure") != "timeout":
            self.case.check(result)
            result.unlink()
        return job


@dataclass
class Run:
    basis: str
    predicted: float
    seconds: float
    inside: bool


def plot(runs: list[Run], out: Path) -> None:
    figure = Figure(figsize=(6.4, 5), layout="tight")
    axes = figure.subplots()
    bases = ("history", "history at another size", "history on another device", "calibration")
    for basis, marker in zip(bases, ".+^s", strict=True):
        some = [run for run in runs if run.basis == basis]
        times = [run.seconds for run in some], [run.predicted for run in some]
        axes.loglog(*times, marker, markersize=5, alpha=0.7, label=basis)
    axes.axline((1e-3, 1e-3), (1e-2, 1e-2), color="grey", linewidth=0.8)
    axes.set(xlabel="Measured run time (s)", ylabel="Predicted beforehand (s)")
    axes.legend(title="Basis")
    figure.savefig(out, dpi=110)


def elapsed(job: Any) -> float:
    submitted, finished = (datetime.fromisoformat(job[name]) for name in ("submitted", "finished"))
    return (finished - submitted).total_seconds()


def make_jobs(folder: Path) -> dict[str, list[Job]]:
    jobs: dict[str, list[Job]] = {name: [] for name in RANGES}
    for name, (least, largest) in RANGES.items():
        for size in np.geomspace(least, largest, SIZES).round():
            case = getattr(example_cases, name)(int(size))
            inputs = folder / f"{name}-{int(size)}"
            inputs.mkdir()
            words = [word.replace("=@", f"=@{inputs}/") for word in case.command(inputs)]
            jobs[name].append(Job(case, words))
    return jobs


def start(pool: Pool, runtimes: Iterable[str], folder: Path) -> None:
    (pool.folder / "oclgrind.icd").write_text("/usr/lib/oclgrind/liboclgrind-rt-icd.so\n")
    vendors = {"pocl": POCL_ICD, "oclgrind": pool.folder / "oclgrind.icd"}
    for name in runtimes:
        environment = {
            "OCL_ICD_VENDORS": str(vendors.get(name, folder / f"{name}.icd")),
            "CUDA_VISIBLE_DEVICES": "",
        }
        pool.start_worker(name, environment=environment)


def measure_each(reference: Pool, jobs: list[Job]) -> None:
    for runtime in RUNTIMES:
        flags = ["--require", f"worker={runtime}", "--timeout", str(LIMIT_SECONDS)]
        too_slow = False
        for job in jobs:
            too_slow = too_slow or job.run(reference, *flags)["failure"] == "timeout"
            repeats = 0 if too_slow else 1 if runtime == "oclgrind" else 5
            times = [elapsed(job.run(reference, *flags)) for _ in range(repeats)]
            job.seconds[runtime] = statistics.median(times or [LIMIT_SECONDS])


def compare(pool: Pool, reference: Pool, jobs: dict[str, list[Job]], out: Path) -> None:
    draw = random.Random(1)
    placed = best = building = 0.0
    measured: list[Job] = []
    runs = []
    for turn in range(LEARNING_JOBS + MEASURED_JOBS):
        for sizes in jobs.values():
            job = draw.choice(sizes)
            ran = job.run(pool)
            decision = pool.ask("explain", ran["id"])["decisions"][-1]
            chosen = decision["candidates"][0]
            low, high = chosen["run_interval"]
            predicted, seconds = chosen["predicted"]["run"], ran["seconds"]["run"]
            runs.append(Run(chosen["basis"], predicted, seconds, low <= seconds <= high))
            if turn >= LEARNING_JOBS:
                placed += elapsed(ran)
                building += ran["seconds"]["build"]
                best += elapsed(job.run(reference, "--require", f"worker={job.best()}"))
                measured.append(job)
    plot(runs, out)

    least = sum(job.seconds[job.best()] for job in measured)
    totals = {name: sum(job.seconds[name] for job in measured) / least for name in RUNTIMES}
    single = min(totals, key=totals.__getitem__)
    inside = [run.inside for run in runs]
    print(f"{len(measured)} jobs, over the {best:.2f} s of always choosing the best device:")
    print(f"  Encke                 {placed / best:.2f}, of which builds {building / best:.2f}")
    print(f"  best single device    {totals[single]:.2f} ({single})")
    print(f"  round-robin           at least {statistics.mean(totals.values()):.1f}")
    print(
        f"Runs inside their 90% interval: {statistics.mean(inside[-len(measured) :]):.0%} of "
        f"those, and {statistics.mean(inside):.0%} of all {len(runs)}"
    )


def time_joining(pool: Pool, folder: Path, jobs: list[Job]) -> None:
    start(pool, ["pocl"], folder)
    draw = random.Random(2)
    for _ in range(LEARNING_JOBS):
        draw.choice(jobs).run(pool)
    start(pool, ["intel-cpu"], folder)
    speed = jobs[-1].seconds["pocl"] / jobs[-1].seconds["intel-cpu"]
    workers = [jobs[-1].run(pool)["worker"] for _ in range(8)]
    print(f"After intel-cpu, {speed:.1f} times as fast, joins pocl, large jobs go to:", *workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="with bin/encke and opencl-devices")
    build = parser.parse_args().build.resolve()
    folder = build / "opencl-devices"
    program = build / "bin/encke"
    with Pool(program) as reference, Pool(program) as pool, Pool(program) as growing:
        for each in (reference, pool, growing):
            each.start_broker()
        jobs = make_jobs(reference.folder)
        start(reference, RUNTIMES, folder)
        for sizes in jobs.values():
            measure_each(reference, sizes)
        start(pool, RUNTIMES, folder)
        compare(pool, reference, jobs, build / "predicted.png")
        time_joining(growing, folder, jobs["matmul"])


if __name__ == "__main__":
    main()
