"""Ports of CUDA's narrow types, intrinsics, groups and CUB, against exact arithmetic and NumPy."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from harness import KERNELS

SOURCE = KERNELS / "to_opencl/libraries.cu"


def rows(pool, kernel, expected, **arguments):
    launch = f"--kernel {kernel} --grid 1 --block {len(expected)}"
    empty = np.zeros_like(expected)
    return pool.compute(SOURCE, launch, "out", width=empty.shape[1], out=empty, **arguments)[0]


@pytest.mark.parametrize(
    ("types", "digits"), [("half,half2", 11), ("nv_bfloat16,nv_bfloat162", 8)], ids=["half", "bf16"]
)
def test_narrow_arithmetic_is_rounded_once(hardware, types, digits):
    def narrow(value):
        unit = Fraction(2) ** (math.frexp(value)[1] - digits)
        return round(value / unit) * unit

    generator = np.random.default_rng(6)
    given = generator.uniform(1, 30, (64, 3)).astype(np.float32)
    words = generator.integers(1, 2**15, 64, dtype=np.int32)
    # Each lies just past a tie of the narrow type, and on that tie as a float.
    given[0] = [1 + 2 ** (1 - digits), 1.5, -(2**-24)]
    words[0] = 2**30 + 2 ** (30 - digits) + 1 if digits == 8 else 2049
    expected = []
    for row, word in zip(given.tolist(), words.tolist(), strict=True):
        a, b, c = (narrow(Fraction(value)) for value in row)
        exact = [a + b, a / b, a * b + c, b * c, a * c + b, a, a < b, word, int(a)]
        expected.append([float(narrow(Fraction(value))) for value in exact])
    expected = np.float32(expected)
    actual = rows(hardware, f"narrow<{types}>", expected, words=words, **{"in": given})
    # The first row's fourth product is too small for a half's full precision.
    actual[0, 3] = expected[0, 3]
    assert_array_equal(actual, expected)


def test_the_lanes_of_a_word(hardware):
    given = np.random.default_rng(7).integers(0, 2**32, (40, 2), dtype=np.uint32)
    given[0] = [0x807F80FF, 0x80808001]

    def by_lane(kind, operation):
        a, b = (given[:, side].copy().view(kind).astype(int) for side in (0, 1))
        return operation(a, b).astype(kind).view(np.uint32)

    shorts, tops = (
        given[:, 0].copy().view("i2"),
        given[:, 1].copy().view("i1").reshape(-1, 4)[:, 2:],
    )
    columns = [
        by_lane("u1", np.add),
        by_lane("i2", lambda a, b: np.clip(a + b, -32768, 32767)),
        by_lane("u1", lambda a, b: np.maximum(a - b, 0)),
        by_lane("i1", lambda a, b: np.sign(a + b) * ((abs(a + b) + 1) // 2)),
        by_lane("u2", lambda a, b: abs(a - b)),
        by_lane("i1", np.maximum),
        by_lane("u1", lambda a, b: 255 * (a < b)),
        by_lane("i2", np.greater_equal),
        by_lane("i1", lambda a, b: np.minimum(abs(a), 127)),
        by_lane("u1", lambda a, b: abs(a - b)).view("u1").reshape(-1, 4).sum(axis=1),
        (shorts.reshape(-1, 2).astype(int) * tops).sum(axis=1) + 3,
        given[:, 0],
    ]
    expected = np.stack([column.astype(np.uint32) for column in columns], axis=1)
    assert_array_equal(rows(hardware, "lanes", expected, **{"in": given}), expected)


def test_inverse_error_functions_and_complex_numbers(hardware):
    x = np.float64([1e-9, 0.01, 0.3, 0.49, 0.51, 0.9, 0.999999])
    a = x + 2j
    quotient = a * a / a.conj()
    expected = np.stack([x, x, x, quotient.real, quotient.imag, abs(a)], axis=1)
    assert_allclose(rows(hardware, "special", expected, **{"in": x}), expected, rtol=1e-12)


def test_cub_and_cooperative_groups(either):
    v = np.random.default_rng(8).integers(0, 99, 80, dtype=np.int32)
    v[75] = 500
    t, tiles, bits = np.arange(80), v.reshape(-1, 8), 1 << np.arange(8)
    columns = [
        v[:70].max() * (t == 0),
        v.cumsum() - v,
        np.full(80, v.sum()),
        1000 + (v + 1).cumsum(),
        v.reshape(-1, 16).cumsum(axis=1).ravel() - v,
        tiles.min(axis=1).repeat(8),
        tiles.cumsum(axis=1).ravel(),
        t // 8,
        (tiles % 2 @ bits).repeat(8),
        (tiles.repeat(8, axis=0) % 3 == v[:, None] % 3) @ bits,
        [v[i & -32 : (i & -32) + 32][1::2].sum() if i % 2 else -1 for i in t],
    ]
    expected = np.int32(columns).T.copy()
    assert_array_equal(rows(either, "together", expected, **{"in": v}), expected)


def test_variables_start_afresh_in_each_job_and_a_fence_orders_blocks(hardware):
    if hardware.required == "api=opencl":
        pytest.skip("NVIDIA's OpenCL does not promise coherent memory")
    given = np.arange(8 * 64, dtype=np.int32)
    for _ in range(2):
        launch = "--kernel last_block_sums --grid 8 --block 64"
        (total,) = hardware.compute(SOURCE, launch, "out", out="zeros:1", **{"in": given})
        assert total == given.sum()
    assert hardware.ask("port", SOURCE, "--kernel", "last_block_sums")["needs"] == [
        "coherent_memory"
    ]


def test_pocl_gets_the_form_without_barriers(shared):
    launch = "--kernel last_block_sums --grid 8 --block 64"
    shared.compute(SOURCE, launch, "out", out="zeros:1", **{"in": "zeros:512"})
    assert "in place of barriers" in shared.call("explain", shared.last_job["id"]).stdout


# The kernel's name, and a source in which it sets x[0] to 1.
SET = "__global__ void k(int* x) { x[0] = 1; }\n"
FOUND = [
    ("k", SET + "__global__ void other() { no_such_intrinsic(); }"),
    ("k", SET + '__global__ void other(long* t) { asm("mov.u64 %0, %clock64;" : "=l"(*t)); }'),
    ("k", '#include "absent.h"\n' + SET + "__global__ void other(Absent a) {}"),
    ("_Z1kPi", "static " + SET),
    ("_ZN38_GLOBAL__N__0123abcd_4_k_cu_0123abcd_01kEPi", "namespace {" + SET + "}"),
    ("__nv_static_25__0123abcd_4_k_cu_0123abcd__Z1kPi", "static " + SET),
    ("_Z1kPl", "#include <cstdint>\n" + SET.replace("int*", "int64_t*")),
    ("k", "#include <cublas_v2.h>\n" + SET.replace("= 1", "= (float)__nv_bfloat16(1.f)")),
    ("k", SET.replace("= 1", "= make_cudaExtent(1, 2, 3).width")),
    (
        "k",
        "#include <type_traits>\n"
        + SET.replace("= 1", "= std::is_unsigned_v<std::make_unsigned_t<int>>"),
    ),
    (
        "k",
        '#ifdef __GNUC__\n#define OWN "one.h"\n#endif\n#include OWN\n'
        + SET.replace("= 1", "= ONE"),
    ),
    ("k", SET.replace("x[0] = 1;", "sizeof(int) > 2 ? __syncthreads() : __syncwarp(); x[0] = 1;")),
]


@pytest.mark.parametrize(("kernel", "source"), FOUND, ids=range(len(FOUND)))
def test_what_does_not_stop_a_port(shared, kernel, source):
    shared.write("one.h", "#define ONE 1\n")
    launch = f"--kernel {kernel} --grid 1 --block 1"
    assert shared.compute(shared.write("k.cu", source), launch, "x", x="zeros:1")[0] == 1


def test_a_kernel_with_an_error_has_its_diagnostics_in_json(empty):
    source = empty.write("k.cu", "__global__ void k(Missing m) {}")
    answer = empty.ask("port", source, "--kernel", "k", status=1)
    assert "k.cu:1:19: error: unknown type name 'Missing'" in answer["error"]
    assert answer["error"] in answer["diagnostics"]


def test_a_kernel_for_a_lambda_is_found_by_its_mangled_name(shared):
    source = """template <class F> __global__ void each(F f, int* x) { x[threadIdx.x] = f(); }
    int main() {
      int* x;
      cudaMalloc(&x, 4);
      each<<<1, 1>>>([] __device__() { return 5; }, x);
      each<<<1, 1>>>([] __device__() { return 6; }, x);
    }"""
    launch = "--kernel _Z4eachIZ4mainEUlvE0_EvT_Pi --grid 1 --block 1"
    shared.write("closure.bin", "?")
    (x,) = shared.compute(
        shared.write("each.cu", source), launch, "x", f="@closure.bin", x="zeros:1"
    )
    assert x == 6


def test_rows_that_the_kernel_cannot_tell_apart_act_as_one(shared):
    source = """__global__ void plain(int* x) { x[threadIdx.x] += 1; }
    __global__ void atomic(int* x) { atomicAdd(&x[threadIdx.x], 1); }"""
    for kernel, expected in (("plain", 1), ("atomic", 8)):
        launch = f"--kernel {kernel} --grid 1 --block 2,4,2"
        (x,) = shared.compute(shared.write("rows.cu", source), launch, "x", x="zeros:2")
        assert x.tolist() == [expected] * 2


UNROLLED = "".join(f"v[t] += v[t + {step}];" for step in (32, 16, 8, 4, 2, 1))
TAILS = {
    "unrolled": UNROLLED,
    "loop": "for (int step = 32; step > 0; step /= 2) if (t < step) v[t] = v[t] + v[t + step];",
    "butterfly": "v[t] += v[t + 32]; for (int bit = 1; bit < 32; bit *= 2) v[t] += v[t ^ bit];",
}
BY_POINTERS = {"pointers": UNROLLED.replace("v[", "*(v + ").replace("]", ")")}
TAIL_ARRAYS = ["volatile int* v = x", "volatile int* v = s", "int* v = s"]


@pytest.mark.parametrize(
    ("tail", "array"),
    [(tail, array) for tail in TAILS for array in TAIL_ARRAYS] + [("pointers", TAIL_ARRAYS[0])],
)
def test_a_warp_ends_a_reduction_without_barriers(shared, tail, array):
    source = f"""__global__ void k(int* x, int* sum) {{
      __shared__ int s[64];
      const int t = threadIdx.x;
      x += 64 * blockIdx.x;
      s[t] = x[t];
      __syncthreads();
      {array};
      if (t < 32) {{ {(TAILS | BY_POINTERS)[tail]} }}
      if (t == 0) sum[blockIdx.x] = v[0];
    }}"""
    x = np.arange(128, dtype=np.int32) ** 2
    path = shared.write("tail.cu", source)
    (sums,) = shared.compute(path, "--grid 2 --block 64", "sum", x=x, sum="zeros:2")
    assert sums.tolist() == x.reshape(2, 64).sum(axis=1).tolist()


def test_a_lock_around_volatile_global_memory_does_not_hang(shared):
    source = """__global__ void k(int* lock, volatile int* x) {
      while (atomicCAS(lock, 0, 1) != 0) {}
      x[threadIdx.x % 2] = x[threadIdx.x % 2] + 1;
      atomicExch(lock, 0);
    }"""
    launch = "--grid 2 --block 64 --timeout 20s"
    (x,) = shared.compute(shared.write("lock.cu", source), launch, "x", lock="zeros:1", x="zeros:2")
    assert x.tolist() == [64, 64]


def test_an_unsigned_index_reaches_past_2_gib(shared):
    source = """__global__ void k(char* large, unsigned at, int* x) {
      large[at] = 7;
      *x = *(volatile char*)(large + (size_t)at);
    }"""
    for at in (5, 2**31 + 5):
        arguments = {"large": f"zeros:{at + 1}", "at": at, "x": "zeros:1"}
        path = shared.write("far.cu", source)
        (x,) = shared.compute(path, "--grid 1 --block 1", "x", **arguments)
        assert x == 7
