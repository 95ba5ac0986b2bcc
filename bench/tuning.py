"""Compares a search of 40 runs with an exhaustive one, on PoCL and on Intel's CPU runtime.

usage: tuning.py BUILD
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from local_pool import POCL_ICD, Pool

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/tuning"
RUNS = 40
# Each call ends well within the time that a command is given.
RUNS_IN_CALL = 20
KERNELS = {
    "matmul.cl": """--tune TILE=8,16,32,64 --tune DEPTH=4,8,16,32 --tune WIDTH=1,2,4,8
        --tune HEIGHT=1,2,4,8 --tune-if TILE*TILE/WIDTH/HEIGHT>=4&&TILE*TILE/WIDTH/HEIGHT<=1024
        --global 384/WIDTH,384/HEIGHT --local TILE/WIDTH,TILE/HEIGHT
        --arg n=384 --arg a=@a.npy --arg b=@b.npy --arg c=like:a""",
    "convolution.cl": """--tune GROUP_X=8,16,32,64 --tune GROUP_Y=1,4,8 --tune WIDTH=1,2,4
        --tune HEIGHT=1,2,4 --tune STAGED=0,1 --global 768/WIDTH,768/HEIGHT --local GROUP_X,GROUP_Y
        --arg n=768 --arg image=@image.npy --arg weights=@weights.npy --arg out=zeros:768,768""",
}
INPUTS = {"a": 384, "b": 384, "image": 774, "weights": 7}


def search(pool: Pool, source: str, device: str, runs: int) -> Any:
    """Returns what is known of the device after so many more runs."""
    words = ["tune", str(EXAMPLES / source), *KERNELS[source].split()]
    words += ["--require", f"device={device}"]
    problem: Any = {"runs": []}
    for _ in range(runs // RUNS_IN_CALL):
        before = len(problem["runs"])
        problem = pool.ask(*words, "--runs", RUNS_IN_CALL)["kinds"][0]["problems"][0]
        if len(problem["runs"]) == before:
            break
    return problem


def compare(pool: Pool, source: str) -> None:
    devices = {device["id"]: device["name"] for device in pool.devices()}
    brief = {device: search(pool, source, device, RUNS) for device in devices}
    for device, name in devices.items():
        whole = search(pool, source, device, 500)
        found, best, first = brief[device]["best"], whole["best"], whole["first"]
        dropped = [run for run in whole["runs"] if run["dropped"] is not None]
        print(f"{source} on {name}: {len(whole['runs']) + 1} configurations")
        for run in dropped:
            print(f"  dropped {run['configuration']}: {run['dropped']}")
        for label, run in (("untuned", first), (f"after {RUNS} runs", found), ("exhaustive", best)):
            ratio = run["seconds"] / best["seconds"]
            figures = f"{run['seconds'] * 1e3:8.2f} ms {ratio:6.2f}"
            print(f"  {label:<14}{figures}  {run['configuration']}", flush=True)


def main(build: Path) -> None:
    with Pool(build / "bin/encke", {"CUDA_VISIBLE_DEVICES": ""}) as pool:
        random = np.random.default_rng(1)
        for name, side in INPUTS.items():
            np.save(pool.folder / f"{name}.npy", random.random((side, side), np.float32))
        pool.start_broker()
        for name, icd in (("pocl", POCL_ICD), ("intel", build / "opencl-devices/intel-cpu.icd")):
            pool.start_worker(name, environment={"OCL_ICD_VENDORS": str(icd)})
        for source in KERNELS:
            compare(pool, source)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
