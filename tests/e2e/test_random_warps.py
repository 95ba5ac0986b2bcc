"""Seeded kernels with warp operations in branches and loops, against a reference in Python."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warp_kernels

SEEDS = range(int(os.environ.get("ENCKE_WARP_SEEDS", "6")))


def check(pool, seed, *flags):
    source, given, expected = warp_kernels.case(seed)
    launch = f"--grid {warp_kernels.BLOCKS} --block {warp_kernels.BLOCK} --timeout 60s"
    (actual,) = pool.compute(
        pool.write("warps.cu", source), launch, "x", *flags, x=np.uint32(given)
    )
    assert_array_equal(actual, expected, source)


@pytest.mark.parametrize("seed", SEEDS)
def test_with_barriers_and_with_loops_over_threads(either, seed):
    check(either, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_intels_runtime(intel, seed):
    check(intel, seed, "--require", "worker=intel-cpu")
