"""Times placement in fresh pools of PoCL and Intel's runtime, beside bursts of other load."""

import argparse
import multiprocessing
import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import encke
from local_pool import POCL_ICD, Pool

KERNEL = Path(__file__).resolve().parent.parent / "examples/matmul.cl"
SIDE = 256
CLIENTS = 2
BATCH = 8
BATCHES = 150
BURNERS = 5
BURST_SECONDS = (0.01, 0.1)
FAST = "intel-cpu"


def burn(seed: int) -> None:
    draw = random.Random(seed)
    while True:
        end = time.monotonic() + draw.uniform(*BURST_SECONDS)
        while time.monotonic() < end:
            pass
        time.sleep(draw.uniform(*BURST_SECONDS))


@contextmanager
def other_load() -> Iterator[None]:
    burners = [multiprocessing.Process(target=burn, args=(n,), daemon=True) for n in range(BURNERS)]
    for burner in burners:
        burner.start()
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.join()


def run_client(broker: str, fixed: bool) -> Counter[str]:
    """Returns how many jobs each worker ran."""
    a = np.random.default_rng(1).random((SIDE, SIDE), dtype=np.float32)
    expected = a @ a
    workers: Counter[str] = Counter()
    with encke.connect(broker) as pool:
        # The define gives each policy a kernel of its own, so each pays for its own builds.
        product = pool.kernel(path=KERNEL, defines={"FIXED": str(int(fixed))}).launch(
            global_size=(SIDE, SIDE),
            local_size=(16, 16),
            require=[f"worker={FAST}"] if fixed else [],
        )
        for _ in range(BATCHES):
            calls = [{"a": a, "b": a, "c": encke.like("a")}] * BATCH
            for result in product.map(calls, m=SIDE, n=SIDE, k=SIDE):
                np.testing.assert_allclose(result["c"][-1], expected[-1], rtol=1e-4)
                workers[result.worker] += 1
    return workers


def run_clients(pool: Pool, fixed: bool) -> tuple[float, float]:
    """Returns the seconds until all had finished, and the fast device's share of the jobs."""
    brokers = [pool.environment["ENCKE_BROKER"]] * CLIENTS
    start = time.monotonic()
    with ProcessPoolExecutor(CLIENTS) as clients:
        workers = sum(clients.map(run_client, brokers, [fixed] * CLIENTS), Counter[str]())
    return time.monotonic() - start, workers[FAST] / workers.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="with bin/encke and opencl-devices")
    parser.add_argument("--pools", type=int, default=20)
    options = parser.parse_args()
    build = options.build.resolve()
    vendors = {"pocl": POCL_ICD, FAST: build / "opencl-devices" / f"{FAST}.icd"}
    print(f"{CLIENTS * BATCH * BATCHES} jobs in each fresh pool, beside {BURNERS} busy processes")
    print(f"POOL  ALL ON {FAST.upper()}  ENCKE  SHARE OF {FAST.upper()}")
    placed_total = fixed_total = 0.0
    least_share = 1.0
    with other_load():
        for number in range(1, options.pools + 1):
            with Pool(build / "bin/encke") as pool:
                pool.start_broker()
                for name, icd in vendors.items():
                    environment = {"OCL_ICD_VENDORS": str(icd), "CUDA_VISIBLE_DEVICES": ""}
                    pool.start_worker(name, environment=environment)
                placed, share = run_clients(pool, fixed=False)
                fixed, _ = run_clients(pool, fixed=True)
            print(f"{number:4}  {fixed:14.2f} s  {placed / fixed:5.2f}  {share:18.2f}", flush=True)
            placed_total += placed
            fixed_total += fixed
            least_share = min(least_share, share)
    print(f"total, and least share  {placed_total / fixed_total:5.2f}  {least_share:18.2f}")


if __name__ == "__main__":
    main()
