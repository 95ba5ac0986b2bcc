"""Seeded kernels with barriers in loops and branches, where device compilers are frail."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import barrier_kernels
from harness import oclgrind_library

# PoCL 3.1 miscompiles these if a barrier stays under its `if`.
FRAIL = {20, 48, 132, 171}
SAMPLE = range(int(os.environ.get("ENCKE_BARRIER_SEEDS", "6")))
SEEDS = sorted({*SAMPLE, *FRAIL})
# As they are written, PoCL 3.1 gets these wrong.
OPENCL_SEEDS = sorted({*SAMPLE, *(-1 - seed for seed in SAMPLE), 61, 83, 686, 1016})
# Enough blocks for several to run at once, so that memory which they wrongly share shows.
BLOCKS, THREADS, ROUNDS = 1024, 16, 3
KERNEL = """
__device__ unsigned sum(unsigned v, int count) {
  __shared__ unsigned terms[16];
  const int t = threadIdx.x;
  __syncthreads();
  terms[t] = v;
  for (int half = 8; half > 0; half >>= 1) {
    __syncthreads();
    if (t < half && t + half < count) terms[t] += terms[t + half];
  }
  __syncthreads();
  return terms[0];
}
__global__ void k(int n, int rounds, unsigned* x) {
  __shared__ unsigned tile[16];
  const int t = threadIdx.x, i = blockIdx.x * 16 + t;
  LEAVE
  const int count = min(16, n - (int)blockIdx.x * 16);
  unsigned v = x[i];
  BODY
  v += sum(v, count);
  x[i] = v;
}
"""
# Each with what it does to the values `v` of the threads `t` that remain in a block.
STEPS = [
    ("v = v * 3 + t;", lambda v, t: v * 3 + t),
    ("if (t % 3 == 0) v += gridDim.x;", lambda v, t: v + np.uint32(BLOCKS) * (t % 3 == 0)),
    (
        "tile[t] = v; __syncthreads(); v += tile[count - 1 - t]; __syncthreads();",
        lambda v, t: v + v[::-1],
    ),
    ("v += sum(v, count);", lambda v, t: v + v.sum(dtype=np.uint32)),
]
# Each with the order in which it runs its bodies.
NESTS = [
    ("for (int k = 0; k < rounds; ++k) { A }", "AAA"),
    ("for (int k = 0;; ++k) { if (k == rounds) break; A }", "AAA"),
    ("{ int k = 2; while (k > 0) { k >>= 1; A } }", "AA"),
    ("{ int k = 0; do { A } while (++k < 2); }", "AA"),
    ("if (rounds > 1) { A } else { B }", "A"),
    ("if (rounds > 4) { A } else { B }", "B"),
]


def statements(dice, depth=0):
    """Some text, and the steps that it takes."""
    text, steps = "", []
    for _ in range(dice.randint(1, 2) if depth else 3):
        if depth == 2 or dice.random() < 0.45:
            line, step = dice.choice(STEPS)
            steps.append(step)
        else:
            line, order = dice.choice(NESTS)
            bodies = {name: statements(dice, depth + 1) for name in "AB"}
            line = line.replace("A", bodies["A"][0]).replace("B", bodies["B"][0])
            steps += [step for name in order for step in bodies[name][1]]
        text += line + "\n"
    return text, steps


@pytest.mark.parametrize("seed", SEEDS)
def test_a_port_gives_what_numpy_does(shared, seed):
    body, steps = statements(random.Random(seed))
    spare, leave = (27, "if (i >= n) return;") if seed % 3 else (0, "")
    n = BLOCKS * THREADS - spare
    source = shared.write("random.cu", KERNEL.replace("LEAVE", leave).replace("BODY", body))
    given = np.arange(n, dtype=np.uint32)
    expected = []
    for v in np.split(given, range(THREADS, n, THREADS)):
        for step in steps:
            v = step(v, np.arange(len(v), dtype=np.uint32))
        expected.append(v + v.sum(dtype=np.uint32))
    launch = f"--grid {BLOCKS} --block {THREADS} --timeout 10s"
    (actual,) = shared.compute(source, launch, "x", n=n, rounds=ROUNDS, x=given)
    assert_array_equal(actual, np.concatenate(expected), err_msg=body)


@pytest.fixture(scope="module")
def simulator(open_pool):
    with open_pool() as pool:
        pool.start_broker()
        vendors = pool.folder / pool.write("oclgrind.icd", oclgrind_library())
        pool.start_worker("simulator", environment={"OCL_ICD_VENDORS": str(vendors)})
        yield pool


def run_opencl(pool, seed, *flags):
    source = pool.write("random.cl", barrier_kernels.source(seed))
    given = np.arange(6 * barrier_kernels.GROUP, dtype=np.uint32)
    launch = f"--global {len(given)} --local {barrier_kernels.GROUP} --timeout 60s"
    return pool.compute(source, launch, "x", *flags, x=given, n=barrier_kernels.ROUNDS)[0]


def simulated(simulator, seed):
    # Oclgrind cannot interpret all that its optimiser makes.
    return run_opencl(simulator, seed, "--build-option=-cl-opt-disable")


@pytest.mark.parametrize("seed", OPENCL_SEEDS)
def test_opencl_on_pocl_gives_what_oclgrind_does(shared, simulator, seed):
    expected = simulated(simulator, seed)
    assert_array_equal(run_opencl(shared, seed), expected, barrier_kernels.source(seed))


@pytest.mark.parametrize("seed", OPENCL_SEEDS)
def test_opencl_on_intels_runtime_gives_what_oclgrind_does(intel, simulator, seed):
    actual = run_opencl(intel, seed, "--require", "worker=intel-cpu")
    assert_array_equal(actual, simulated(simulator, seed), barrier_kernels.source(seed))
