"""A CUDA kernel gives the same answer on an OpenCL device, or else has no port and says why.

A real GPU, if there is one, runs the originals, and so checks the answers that are expected here.
"""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import example_cases
from example_cases import EXAMPLES
from harness import KERNELS

SOURCES = KERNELS / "to_opencl"

# A size that Oclgrind gets through quickly, and the launch for it.
EXAMPLE_RUNS = {
    "saxpy": (500, "--grid 2 --block 250"),
    "matmul": (30, "--grid 2,2 --block 16,16"),
    "reduce": (20_000, "--kernel reduce<float> --grid 64 --block 256 --shared 1024"),
    "histogram": (3000, "--grid 4 --block 64"),
    "stencil": (40, "--grid 3,2 --block 16,16"),
    "nbody": (50, "--grid 2 --block 32"),
}


def rows(pool, source, kernel, expected, **arguments):
    """Runs a kernel whose threads each fill a row."""
    launch = f"--kernel {kernel} --grid 1 --block {len(expected)}"
    empty = np.zeros_like(expected)
    return pool.compute(
        SOURCES / source, launch, "out", width=empty.shape[1], out=empty, **arguments
    )[0]


def wrap(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def test_every_example_is_run():
    assert {path.stem for path in EXAMPLES.glob("*.cu")} == set(EXAMPLE_RUNS)


@pytest.mark.parametrize("name", EXAMPLE_RUNS)
def test_examples(either, name):
    size, launch = EXAMPLE_RUNS[name]
    case = replace(getattr(example_cases, name)(size), launch=launch)
    case.arguments.pop("scratch", None)
    words = case.command(either.folder, EXAMPLES / f"{name}.cu")
    either.call(*words, "--out", f"{case.output}={name}-ported.npy")
    case.check(either.folder / f"{name}-ported.npy")


def test_oclgrind_finds_races_and_overruns(checked):
    source = """__global__ void k(int* x) {
      __shared__ int tile[4];
      tile[threadIdx.x] = threadIdx.x;
      x[threadIdx.x] = tile[3 - threadIdx.x];
    }"""
    checked.compute(checked.write("racy.cu", source), "--grid 1 --block 4", "x", x="zeros:3")
    found = checked.take_findings()
    assert "data race" in found
    assert "Invalid write" in found


def language_row(i, v, threads):
    cells = [v + 1, 2, 3, 6, 1, 1]
    flag = bool(v & 258)
    return [
        7 * v - 1 + 120,
        [2, 3, 5, 7, 11, 13, 17, 19][v & 7] + 201,
        max(v, 1) + max(v, 4) + v,
        v**3 + v + 99,
        (2 * v + 1) * v + 1,
        12 + v + 17 * 7 + 12 * 2,
        12,
        sum(cells),
        cells[2] + v + cells[0] + cells[1] + v,
        cells[0] * 10 + 3,
        2 * (2 * v + 1) + 100 + 1400,
        v * (v + 1) + (0x040300 | v & 255),
        flag + (-5 if flag else cells[3]) + 13,
        9 + 4 + v + 6 + 7 + min(v, 0),
        8 + 2 + 105 if v & 1 else 8,
        threads + (i == 0) + b"port"[v & 3],
    ]


def test_the_language(either):
    values = np.random.default_rng(1).integers(-600, 600, 24, dtype=np.int32)
    expected = np.int32([language_row(i, int(v), len(values)) for i, v in enumerate(values)])
    assert_array_equal(
        rows(either, "language.cu", "language", expected, **{"in": values}), expected
    )


def saturated(x, low, high, of_nan=0, rounding=math.trunc):
    return of_nan if math.isnan(x) else min(max(rounding(min(max(x, -1e30), 1e30)), low), high)


def integers_row(x, a, b, count):
    u, w = a % 2**32, b % 2**32
    signed, unsigned = (-(2**31), 2**31 - 1), (0, 2**32 - 1)
    a_bytes, b_bytes = (np.int32([word]).view(np.int8).tolist() for word in (a, b))
    dropped = max(abs(a).bit_length() - 24, 0)
    bits = int(np.float32(a).view(np.uint32))
    with np.errstate(over="ignore"):
        half = np.float16(np.float32(a) / np.float32(16384))
    return [
        saturated(x, *signed),
        saturated(x, *unsigned),
        saturated(x, -(2**63), 2**63 - 1, -(2**63)),
        saturated(x, *unsigned) & 255,
        saturated(x, *signed, -(2**31)),
        saturated(float(np.float32(1) + np.float32(x)), *signed),
        saturated(x, *signed, rounding=round),
        saturated(x, *signed, rounding=math.floor),
        saturated(x, *unsigned, rounding=math.ceil),
        x != 0,
        (u << count) % 2**32,
        u >> count,
        a >> count,
        wrap(a << count),
        wrap(1 << count, 64),
        (u * u + 7) % 2**32,
        min(u, 5),
        max(a, b),
        abs(a) // 2 - 2**30,
        a * b,
        32 - u.bit_length(),
        64 - u.bit_length(),
        (u & -u).bit_length(),
        u.bit_count(),
        int(f"{u:032b}"[::-1], 2),
        int.from_bytes(np.int8([a_bytes[0], b_bytes[0], a_bytes[1], b_bytes[1]]), "little"),
        wrap(wrap(a, 24) * wrap(b, 24)),
        (u % 2**24) * (w % 2**24) % 2**32,
        a * b >> 32,
        u * w >> 32,
        (abs(a - b) + 1) % 2**32,
        ((w << 32 | u) << count % 32 >> 32) % 2**32,
        int(np.dot(a_bytes, b_bytes)) + 1,
        int(np.float32(x).view(np.int32)),
        (abs(a) >> dropped << dropped) * (-1 if a < 0 else 1),
        int(half.view(np.uint16)),
        round(bits / 65536) << 16,
    ]


def test_conversions_shifts_and_intrinsics(either):
    edges = [0, 0.5, 1.5, 2.5, 255.9, 300, 2**31 - 128, 2**31, 2**32, 2**63, np.inf]
    reals = np.float32([*edges, *(-edge for edge in edges), np.nan, 1e-30])
    words = np.random.default_rng(2).integers(-(2**31), 2**31, len(reals), dtype=np.int32)
    words[:5] = [0, -1, 2**31 - 1, -(2**31), 2**24 + 3]
    each = zip(reals.tolist(), words.tolist(), words[::-1].tolist(), strict=True)
    expected = np.int64([integers_row(*operands, 3 * i) for i, operands in enumerate(each)])
    actual = rows(either, "numbers.cu", "integers", expected, reals=reals, words=words)
    assert_array_equal(actual, expected)


def normal(values):
    return [math.erfc(-value / math.sqrt(2)) / 2 for value in values]


def test_single_and_half_precision(hardware):
    given = np.linspace(0.3, 3.9, 16, dtype=np.float32)
    x, halves = given.astype(np.float64), (given * 7).astype(np.float16)
    columns = [
        *(x**0.5, x**-0.5, x**3, x**0.5, np.exp(x), np.exp(x), np.log(x), x**2, np.tanh(x)),
        *([math.erf(value) for value in x], normal((-3 * given).tolist()), np.arctan2(x, 2)),
        *(x * x + 1, x, np.maximum(x, 1), x, np.minimum(x, 1), 1 / x, given * given - 1),
        *(np.sin(x), np.cos(x), *np.frexp(x), *np.modf(x), np.rint(x), (x * x + 5) ** 0.5),
        *(x * np.pi / 30, np.ones_like(x), halves * (halves + np.float16(0.5))),
    ]
    expected = np.float32(columns).T.copy()
    actual = rows(hardware, "numbers.cu", "singles", expected, halves=halves, **{"in": given})
    # CUDA bounds the absolute error of __logf near 1.
    assert_allclose(actual, expected, rtol=6e-7, atol=2e-8)
    # A product that must not be fused, and arithmetic on halves.
    assert_array_equal(actual[:, [18, -1]], expected[:, [18, -1]])
    assert hardware.ask("port", SOURCES / "numbers.cu", "--kernel", "singles")["needs"] == []


def test_double_precision(hardware):
    given = np.linspace(0.3, 3.9, 16, dtype=np.float32)
    x = given.astype(np.float64)
    powers = 1.1 ** np.arange(16)
    columns = [x * 0.1, x**0.5, np.sqrt(given), np.minimum(x, 1.1), powers, normal(-8 * x)]
    expected = np.float64(columns).T.copy()
    actual = rows(hardware, "numbers.cu", "doubles", expected, **{"in": given})
    assert_allclose(actual[:, :-1], expected[:, :-1], rtol=1e-15)
    assert_allclose(actual[:, -1], expected[:, -1], rtol=1e-12)


def test_layouts_and_symbols(either):
    layout = {
        "names": ["fixed", "at", "tag", "charge", "speed"],
        "formats": ["?", "3f4", "i1", "i2", "2f8"],
        "offsets": [0, 4, 16, 24, 32],
    }
    bodies, packed = np.zeros(8, np.dtype(layout)), np.zeros(8, "i1,i4")
    generator = np.random.default_rng(3)
    for field in [*(bodies[name] for name in layout["names"]), packed["f1"]]:
        field[...] = generator.integers(-3, 4, field.shape)
    np.save(either.folder / "weights.npy", np.float32([5, 6, 7, 8]))
    np.save(either.folder / "shift.npy", np.int32([1, 40]))
    for symbols, weights in ((["--symbol", "weights=@weights.npy"], [5, 6, 8]), ([], [1, 2, 0])):
        symbols += ["--symbol", "settings::shift=@shift.npy"]
        (actual,) = either.compute(
            *(SOURCES / "memory.cu", "--kernel layouts --grid 1 --block 8", "out", *symbols),
            negate=1,
            offset="1,2,3",
            n=100,
            scale="0,0,0,2",
            bodies=bodies.view(np.uint8),
            packed=packed.view(np.uint8),
            out="zeros:8,4",
        )
        small = 100 + bodies["fixed"] + bodies["tag"] + bodies["charge"]
        columns = [
            bodies["at"] @ weights + 3 + 40,
            small,
            bodies["speed"][:, 1],
            2 * packed["f1"],
        ]
        assert_array_equal(actual, -np.float32(columns).T)


def test_atomics(either):
    values = np.random.default_rng(4).integers(-999, 999, 7 * 33, dtype=np.int32)
    sizes = {"ints": 5, "counters": 2, "floats": 3, "doubles": 1, "longs": 2}
    arguments = {"in": values, **{name: f"zeros:{size}" for name, size in sizes.items()}}
    launch = "--kernel atomics --grid 7 --block 33"
    actual = either.compute(SOURCES / "memory.cu", launch, " ".join(sizes), **arguments)
    total, count = values.sum(), len(values)
    assert [array.tolist() for array in actual] == [
        [total, -total, values.min(), values.max(), np.bitwise_xor.reduce(values)],
        [count % 10, -count % 10],
        [total, values.max(), 1.5],
        [total / 4],
        [count << 33, int(abs(values).max()) << 32],
    ]
    port = either.ask("port", SOURCES / "memory.cu", "--kernel", "atomics")
    assert port["needs"] == ["cl_khr_int64_extended_atomics", "fp64", "int64_atomics"]
    assert port["static_local_bytes"] == 4


def test_barriers_that_all_threads_reach(either):
    values = np.random.default_rng(5).integers(0, 99, (6, 16), dtype=np.int32)
    expected = values.cumsum(axis=1)
    for block in expected:
        while block.sum() > 100:
            block //= 2
        odd = (block & 1).sum()
        block += 1000 * odd + 100_000 * (odd > 8)
    launch = "--kernel together --grid 6 --block 16 --shared 128"
    (actual,) = either.compute(
        SOURCES / "barriers.cu", launch, "out", out="like:in", **{"in": values}
    )
    assert_array_equal(actual, expected)


def test_barriers_that_some_threads_leave_before(either):
    source, values = SOURCES / "barriers.cu", np.arange(37, dtype=np.int32) ** 2
    blocks = np.split(values, [16, 32])
    launch = "--kernel strided --grid 2 --block 20"
    (actual,) = either.compute(source, launch, "x", n=37, x=values, scratch="like:x")
    assert_array_equal(actual, np.concatenate([block[::-1] for block in blocks]))
    for _ in range(3):
        blocks = [block[::-1] + block.sum() for block in blocks]
    # The last block has no work at all.
    (actual,) = either.compute(
        source, "--kernel early --grid 4 --block 16", "x", n=37, rounds=3, x=values
    )
    assert_array_equal(actual, np.concatenate(blocks))


def test_a_loop_with_a_barrier_whose_threads_go_round_by_different_ways(either):
    launch = "--kernel uneven --grid 2 --block 16"
    (actual,) = either.compute(SOURCES / "barriers.cu", launch, "x", x="zeros:32")
    assert actual.tolist() == [10, 10, 10, 10, 10, 10, 10, 10, *[0] * 8] * 2


def test_printf_and_assert(hardware):
    source = r"""__global__ void k(long long big, float x) {
      printf("%lld %llx %lu %5.2f %lf %s %c 100%% %d\n",
             big, big, sizeof(x), x, x, "so", 'a', x > 0);
      assert(big > 0);
    }"""
    words = ["run", hardware.write("speak.cu", source), "--grid", 1, "--block", 1, "--arg", "x=1.5"]
    done = hardware.call(*words, "--arg", f"big={1 << 40}")
    assert f"{1 << 40} 10000000000 4  1.50 1.500000 so a 100% 1\n" in done.stdout + done.stderr
    assert re.search(r"line 4|speak.cu:4", hardware.call(*words, "--arg", "big=0", status=1).stderr)


def test_printf_keeps_a_doubles_digits(hardware):
    source = r'__global__ void k(double x) { printf("%.15f %e %.1f\n", x, x * 1e300, (float)x); }'
    words = hardware.words(hardware.write("digits.cu", source), "--grid 1 --block 1", x=0.1)
    assert hardware.call(*words).stdout == "0.100000000000000 1.000000e+299 0.1\n"


# What goes before the kernel on line 1, its body on line 3, and what the refusal says.
REFUSALS = [
    ("", 'asm("trap;");', "inline PTX at k.cu:3"),
    ("", "*x = tex1Dfetch<int>(1, 0);", "object that is not among the arguments at k.cu:3"),
    ("", "*x = tex2DLod<int>(1, 0, 0, 0);", "the mipmapped texture of tex2DLod at k.cu:3"),
    (
        "#include <cooperative_groups.h>",
        "using namespace cooperative_groups; tiled_partition<64>(this_thread_block()).sync();",
        "a tile of more than 32 threads at k.cu:3",
    ),
    (
        "#include <cooperative_groups.h>",
        "cooperative_groups::this_grid().sync();",
        "a barrier for the whole grid at k.cu:3",
    ),
    ("", "volatile int* v = s; while (!v[0]) {}", "to write volatile memory at k.cu:3"),
    ("", "switch (t) { case 1: __syncwarp(2); }", "which some threads may skip, at k.cu:3"),
    ("", "*x = clock();", "the function clock at k.cu:3"),
    ("int f(int n) { return n ? f(n - 1) : 0; }", "f(t);", "the recursive call of f at k.cu:1"),
    ("struct A { virtual int f() { return 1; } };", "*x = A().f();", "a virtual call at k.cu:3"),
    ("struct A { int* p; ~A() { *p = 1; } };", "A a{x};", "the destructor of A at k.cu:3"),
    ("struct A { int a : 3; };", "*x = A{1}.a;", "a bit-field of A at k.cu:3"),
    ("", "x = (int*)malloc(4);", "dynamic allocation by malloc at k.cu:3"),
    ("__device__ int* g;", "*x = *g;", "g, which is not a thread's own variable, at k.cu:3"),
    ("", "*(t ? x : s) = 1;", "a pointer into either global or shared memory at k.cu:3"),
    ("", "*(int*)(size_t)*x = 1;", "a pointer made from an integer at k.cu:3"),
    ("void f() {}", "auto g = f; g();", "a pointer to a function at k.cu:3"),
    ("struct B {}; struct D : B { int v; };", "*x = ((D*)(B*)x)->v;", "a derived one at k.cu:3"),
    ("", "for (int d : {1, 2}) *x += d;", "an initializer_list at k.cu:3"),
    ("", "*x = __fadd_rz(t, 1);", "the function __fadd_rz at k.cu:3"),
    ("", 'printf("%p", x);', "the format %p with an argument of type int * at k.cu:3"),
]
DIVERGENT = "a barrier that only some threads of a block may reach at k.cu:"
REFUSALS += [
    (before, body + " *x = 1;", DIVERGENT + line)
    for before, body, line in [
        ("", "if (t < 8) __syncthreads();", "3"),
        ("", "for (int i = 0; i < x[t]; ++i) __syncthreads();", "3"),
        ("", "for (int i = 0; i < 4; ++i) { __syncthreads(); if (i == t) break; }", "3"),
        ("", "int n = 0; if (t) n = 1; while (n--) __syncthreads();", "3"),
        ("", "int n = 0; for (int i = 0; i < 2; ++i) { if (n) __syncthreads(); n = t; }", "3"),
        ("", "if (atomicAdd(x, 1)) __syncthreads();", "3"),
        ("void f(int& n) { n = threadIdx.x; }", "int n = 0; f(n); if (n) __syncthreads();", "3"),
        ("", "int n = 0; [&] { n = t; }(); if (n) __syncthreads();", "3"),
        ("void f(int n) { if (n) return; __syncthreads(); }", "f(0); f(t);", "1"),
    ]
]


@pytest.mark.parametrize(("before", "body", "reason"), REFUSALS, ids=[row[1] for row in REFUSALS])
def test_refusals(empty, before, body, reason):
    head = "__global__ void k(int* x) { __shared__ int s[32]; int t = threadIdx.x;"
    source = empty.write("k.cu", f"{before}\n{head}\n{body}\n}}")
    assert empty.ask("port", source, status=1)["error"].endswith(reason)
