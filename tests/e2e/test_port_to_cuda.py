"""An OpenCL kernel gives the same answer as CUDA, or else has no port and says why.

A worker compiles each port with the real NVRTC. It launches it on the test double of the driver,
which runs the host compiler's build of the same text, and on a real GPU if there is one.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import example_cases
from example_cases import EXAMPLES
from harness import KERNELS

SOURCES = KERNELS / "to_cuda"
SIZES = {
    "saxpy": 997,
    "matmul": 30,
    "reduce": 20_000,
    "histogram": 3000,
    "stencil": 41,
    "nbody": 50,
}
ON_GPU = ["--require", "kind=gpu"]


@pytest.fixture(scope="module", params=["double", "nvidia"])
def both(request, open_pool):
    with open_pool() as pool:
        pool.start_broker()
        if request.param == "nvidia":
            pool.start_real_gpu("a")
        else:
            (pool.folder / "built").mkdir()
            pool.start_gpu("a", on_host=pool.folder / "built", trace=False)
        yield pool


def build_on_host(pool, source, kernel):
    """Only the double needs this."""
    if not (pool.folder / "built").exists():
        return
    text = pool.call("port", source, "--kernel", kernel).stdout
    text = re.sub(r"extern __shared__ (.*)\[\]", r"\1[1 << 17]", text)
    text += f'extern "C" void perform(unsigned* s, void** a) {{ RunGrid(ported::{kernel}, s, a); }}'
    command = ["g++", "-std=c++20", "-shared", "-fPIC", "-fno-gnu-unique", "-w", "-xc++", "-"]
    command += ["-include", Path(__file__).with_name("cuda_on_host.h"), "-o", f"built/{kernel}.so"]
    subprocess.run(command, input=text, text=True, cwd=pool.folder, check=True, timeout=120)


def on_both(pool, source, kernel, launch, outputs, **arguments):
    """Pairs what the port computes with what PoCL makes of the original."""
    build_on_host(pool, source, kernel)
    launch += f" --kernel {kernel}"
    ported = pool.compute(source, launch, outputs, *ON_GPU, **arguments)
    assert pool.last_job["ported_to"] == "cuda"
    return zip(ported, pool.compute(source, launch, outputs, "--no-port", **arguments), strict=True)


def test_every_example_is_run():
    assert {path.stem for path in EXAMPLES.glob("*.cl")} == set(SIZES)


@pytest.mark.parametrize("name", SIZES)
def test_examples(both, name):
    build_on_host(both, EXAMPLES / f"{name}.cl", name)
    case = getattr(example_cases, name)(SIZES[name])
    both.call(*case.command(both.folder), *ON_GPU, "--out", f"{case.output}={name}-ported.npy")
    case.check(both.folder / f"{name}-ported.npy")


def test_the_language(both):
    generator = np.random.default_rng(1)
    layout = {"names": ["tag", "at", "count"], "formats": ["i1", "4f4", "3i2"], "itemsize": 48}
    bodies = np.zeros(24, np.dtype({**layout, "offsets": [0, 16, 32]}))
    for name in layout["names"]:
        bodies[name] = generator.integers(-99, 99, bodies[name].shape)
    arguments = {"in": generator.integers(-600, 600, 24, dtype=np.int32), "by": "1,2,3"}
    arguments |= {"bodies": bodies.view(np.uint8), "given": bodies[:1].view(np.uint8)}
    source = SOURCES / "language.cl"
    (pair,) = on_both(
        both, source, "language", "--global 24", "out", out="zeros:24,128", **arguments
    )
    assert_array_equal(*pair)
    assert pair[0].any(axis=0).sum() > 70


def test_a_block_is_chosen_for_any_global_size_and_offset(both):
    launch = "--global 37,3 --offset 5,1000"
    (pair,) = on_both(both, SOURCES / "groups.cl", "places", launch, "out", out="zeros:200,13")
    assert_array_equal(*pair)
    assert pair[0][110:112, :4].tolist() == [[2, 41, 37, 5], [0, 0, 0, 0]]


def test_local_memory_barriers_and_atomics(both):
    values = np.random.default_rng(2).integers(-999, 999, 60, dtype=np.int32)
    arguments = {"in": values, "odd": "local:21", "copy": "local:80", "out": "like:in"}
    source, launch = SOURCES / "groups.cl", "--global 60 --local 20"
    for pair in on_both(
        both, source, "staged", launch, "out totals", totals="zeros:9", **arguments
    ):
        assert_array_equal(*pair)


def table(pool, given, result, rows):
    """Works out each expression of a, b and c, which are neighbours in `given`, on both devices."""
    lines = [
        f"{{ {kind} a = in[i], b = in[(i / 2 + 1) % n], c = in[(i * 5 + 2) % n];"
        f"  out[{row} * n + i] = {expression}; }}"
        for row, (kind, expression) in enumerate(rows)
    ]
    head = f"kernel void {result}s(global const {result}* in, global {result}* out) {{"
    text = "\n".join(
        [head, "const size_t i = get_global_id(0), n = get_global_size(0); int e;", *lines, "}"]
    )
    source, launch = pool.write(f"{result}s.cl", text), f"--global {len(given)}"
    arguments = {"in": given, "out": f"zeros:{len(rows)},{len(given)}"}
    ((ported, native),) = on_both(pool, source, f"{result}s", launch, "out", **arguments)
    return zip(rows, ported, native, strict=True)


def calls(arguments, names):
    return [f"{name}({arguments})" for name in names.split()]


def test_integer_functions(both):
    edges = [0, 1, -1, *(sign << bits for sign in (1, -1) for bits in (7, 15, 31)), -(2**63)]
    given = np.int64([*edges, *(~edge for edge in edges)])
    given = np.append(given, np.random.default_rng(3).integers(-(2**63), 2**63, 44))
    expressions = [
        *calls("a", "abs clz popcount convert_char_sat convert_uint_sat convert_long_sat"),
        *calls("a, b", "abs_diff add_sat sub_sat hadd rhadd max min mul_hi rotate"),
        *calls("a, b, c", "mad_hi mad_sat bitselect select"),
        "clamp(a, min(b, c), max(b, c))",
    ]
    kinds = ["char", "ushort", "int", "uint", "long", "ulong"]
    rows = [(kind, expression) for kind in kinds for expression in expressions]
    rows += [("short", "mad24((int)a, (int)b, (int)c)"), ("short", "upsample(a, (ushort)b)")]
    rows += [("short", "mul24((int)a, (int)b)")]
    for row, ported, native in table(both, given, "long", rows):
        assert_array_equal(ported, native, err_msg=str(row))


def test_real_functions(both):
    given = np.append(np.random.default_rng(4).uniform(-3, 3, 29), [0.5, 2.5, -1.25])
    expressions = [
        *calls("a", "acos asinh atanpi cbrt ceil cospi degrees erf exp10 expm1 fabs ilogb log2"),
        *calls("a", "logb radians rint round rsqrt sign sin sqrt tanh tgamma trunc signbit"),
        *calls("a", "convert_int convert_int_rte convert_int_rtn convert_uchar_sat_rtp"),
        *calls("a, b", "atan2 copysign fdim fmax fmod hypot maxmag minmag pow powr step isless"),
        *calls("a", "acosh acospi asin asinpi atan atanh cos cosh erfc exp exp2 floor lgamma log"),
        *calls("a", "log10 log1p sinh sinpi tan isfinite isnormal"),
        *calls("a, b", "atan2pi fmin max min nextafter remainder isequal isnotequal isgreater"),
        *calls("a, b", "isgreaterequal islessequal islessgreater isordered isunordered"),
        *calls("a, b, c", "fma mad mix bitselect"),
        *calls("a, &e", "frexp lgamma_r"),
        *["(frexp(a, &e), e)", "(lgamma_r(a, &e), e)", "tanpi(a / 8)", "isnan(nan(1u))"],
        *calls("a, &b", "fract modf sincos"),
        *["pown(a, 3)", "ldexp(a, 4)", "smoothstep(-b * b, b * b, a)", "isnan(log(a))"],
        *["isinf(a / (b - b))", "(sincos(a, &b), b)", "clamp(a, -fabs(b), fabs(c))"],
    ]
    rows = [(kind, expression) for kind in ("float", "double") for expression in expressions]
    vector = "(float4)(a, b, c, 1)"
    singles = [*calls("a", "native_exp native_sin native_recip half_sqrt"), "rootn(a, 3)"]
    singles += calls("a", "native_cos native_exp10 native_log native_log2 native_log10 native_tan")
    singles += ["native_divide(a, b)", f"fast_normalize({vector}).x", f"fast_distance({vector}, 1)"]
    singles += [f"length({vector})", f"normalize({vector}).y", f"distance({vector}, {vector}.wzyx)"]
    singles += [
        f"fmax({vector}, b).z",
        f"isless({vector}, {vector}.yzwx).x",
        f"fast_length({vector})",
    ]
    for row, ported, native in table(both, given, "double", rows + [("float", e) for e in singles]):
        error = 1e-5 if row[0] == "float" else 1e-13
        assert_allclose(ported, native, rtol=error, atol=error, err_msg=str(row))


def test_what_the_host_cannot_run_at_least_compiles(both):
    sources = {"int": "(int)*x", "ulong": "(ulong)*x", "double": "*x"}
    body = [
        f"*x += convert_{to}_{rounding}({value});"
        for to in ("float", "double")
        for rounding in ("rtz", "rtp", "rtn")
        for value in sources.values()
    ]
    body += ["*x += get_global_linear_id() + get_local_linear_id() + ctz((int)*x); prefetch(x, 1);"]
    body += ["local double some[2]; async_work_group_strided_copy(some, x, 2, 2, 0);"]
    source = both.write("rest.cl", f"kernel void rest(global double* x) {{ {''.join(body)} }}")
    launch = "--global 1 --local 1 --build-option=-cl-std=CL2.0"
    assert both.ask(*both.words(source, launch, *ON_GPU, x="zeros:4"))["ported_to"] == "cuda"


def test_printf(both):
    text = r"""kernel void speak(long big, float x) {
      printf("%ld %5.2f %s %v2hld %.1v2hlf 100%%\n", big, x, "so", (int2)(1, -2), (float2)(x));
    }"""
    build_on_host(both, both.write("speak.cl", text), "speak")
    job = both.ask(*both.words("speak.cl", "--global 1", *ON_GPU, big=1 << 40, x=1.5))
    assert job["output"] == f"{1 << 40}  1.50 so 1,-2 1.5,1.5 100%\n"


@pytest.mark.parametrize(
    ("before", "parameter", "body", "reason"),
    [
        ("", ", image2d_t in", "*x = get_image_width(in);", "an image at k.cl:2"),
        ("", "", '__asm__("nop");', "inline assembly at k.cl:3"),
        ("", "", "*x = get_sub_group_id();", "get_sub_group_id"),
        ("int f(int n) { return n ? f(n - 1) : 0; }", "", "*x = f(*x);", "recursion at k.cl:1"),
        ("int f(void);", "", "*x = f();", "does not define, at k.cl:3"),
        ("", "", "*x = ({ 1; });", "a statement in an expression at k.cl:3"),
        ("", "", 'printf("%f", *x);', "%f with such an argument at k.cl:3"),
    ],
)
def test_refusals(empty, before, parameter, body, reason):
    source = empty.write(
        "k.cl", f"{before}\nkernel void k(global int* x{parameter}) {{\n{body}\n}}"
    )
    assert reason in empty.ask("port", source, status=1)["error"]
