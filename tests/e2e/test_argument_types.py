"""An argument reaches a kernel as the numbers that it holds, or is refused."""

import enum
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import encke
from test_python import connect

XY = [("x", "f4"), ("y", "f4")]
BODY = np.dtype([("pos", XY), ("vel", XY)])
STEP = """typedef struct { float x, y; } V; typedef struct { V pos, vel; } Body;
kernel void move(global Body* b) { b[get_global_id(0)].pos.x += b[get_global_id(0)].vel.x; }
"""
BF16 = """#include <cuda_bf16.h>
__constant__ __nv_bfloat16 bias;
__global__ void widen(const nv_bfloat162* in, nv_bfloat16 scale, float* wide, nv_bfloat16* out) {
  wide[0] = __bfloat162float(in->x) * __bfloat162float(scale) + __bfloat162float(bias);
  out[0] = in->y;
}
"""
ONE = {"global_size": 1, "local_size": 1}


@pytest.fixture(scope="module")
def client(shared):
    with connect(shared) as connected:
        yield connected


@pytest.fixture(scope="module")
def step(client):
    return client.kernel(STEP)


def refused(cause):
    return pytest.raises(encke.RequestError, match=cause)


def bodies(dtype=BODY):
    made = np.zeros(2, dtype)
    made["vel"]["x"] = [2, 3]
    return made


def test_nested_structs_on_the_command_line(shared):
    source = shared.write("step.cl", STEP)
    for dtype in (BODY, BODY.newbyteorder(">")):
        (moved,) = shared.compute(source, "--global 2", "b", b=bodies(dtype))
        assert (moved.dtype, moved["pos"]["x"].tolist()) == (BODY, [2, 3])
    (zeros,) = shared.compute(source, "--global 2", "b", b="zeros:2")
    assert_array_equal(zeros, np.zeros(2, BODY), strict=True)
    raw = "@" + shared.write("raw.bin", bodies().tobytes())
    assert shared.compute(source, "--global 2", "b", b=raw)[0].view(BODY)["pos"]["x"][1] == 3

    swapped = bodies([("vel", XY), ("pos", XY)])
    refusal = shared.refusal(*shared.words(source, "--global 2", b=swapped))
    assert re.search(r"`vel` at byte 8.*'vel' at byte 0.*\[\('pos', \[\('x', '<f4'\)", refusal)


def test_every_way_of_passing_a_struct_is_checked(client, step):
    launch = step.launch(global_size=2)
    wrong = bodies([("vel", XY), ("pos", XY)])
    assert step.dtype("b") == BODY
    assert launch(bodies())["b"]["pos"]["x"].tolist() == [2, 3]
    for value in (wrong, client.array(wrong), encke.like(wrong), encke.zeros(2, wrong.dtype)):
        with refused("`vel` at byte 8"):
            launch(value)
    with refused("`vel` at byte 8"), client.sequence():
        launch(client.array(wrong))
    with refused("out of order"):
        launch(wrong[["pos", "vel"]])

    # Zeros that one kernel has written are not untyped bytes to the next.
    other = client.kernel("typedef struct { int a[4]; } S; kernel void k(global S* s) {}")
    with refused("int32 `a`"):
        other(launch.submit(encke.zeros(2))["b"], **ONE)

    twice = client.kernel("kernel void k(global float* a, global int* b) {}")
    floats = client.array(np.float32([1]))
    with refused("argument b .* it takes int32"):
        twice(floats, floats, **ONE)


def test_big_endian_arrays_inside_a_struct(client):
    kernel = client.kernel(
        "typedef struct { int v[2]; } In; typedef struct { In in[2]; } S;"
        "kernel void k(S s, global int* out) { *out = s.in[1].v[1]; }"
    )
    value = np.array(([([1, 2],), ([3, 4],)],), [("in", [("v", ">i4", 2)], 2)])
    assert kernel(value, encke.zeros(1), **ONE)["out"].tolist() == [4]


LAYOUTS = {
    "vectors": (
        "struct S { char tag; float3 at; float3 path[2]; short m[2][3]; };",
        {
            "names": ["tag", "at", "path", "m"],
            "formats": ["i1", ("f4", 3), ("f4", (2, 4)), ("i2", (2, 3))],
            "offsets": [0, 16, 32, 64],
            "itemsize": 80,
        },
    ),
    "packed": (
        "struct __attribute__((packed)) S { char tag; double v; enum { LOW = -1 } level; };",
        [("tag", "i1"), ("v", "f8"), ("level", "i4")],
    ),
    "unions": (
        "struct S { union { short s; int i; float f; } u;"
        "           union { struct { float x, y; }; long l; }; };",
        np.dtype(
            {
                "names": ["u", "x", "y"],
                "formats": [[("i", "i4")], "f4", "f4"],
                "offsets": [0, 8, 12],
            }
        ),
    ),
    "many": (
        "struct S {" + "".join(f"int m{n};" for n in range(300)) + "};",
        [(f"m{n}", "i4") for n in range(300)],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_client_and_the_broker_give_a_struct_the_same_type(client, name):
    text, expected = LAYOUTS[name]
    kernel = client.kernel(text + "kernel void k(global struct S* s) { *(global char*)s = 1; }")
    assert kernel.dtype("s") == np.dtype(expected)
    for value in (encke.zeros(2), np.zeros(2, kernel.dtype("s"))):
        result = kernel(value, **ONE)["s"]
        assert (result.dtype, result.shape, result.tobytes()[0]) == (np.dtype(expected), (2,), 1)


def test_the_type_of_a_class(client):
    kernel = client.kernel(
        """#include <cuda_fp16.h>
        struct Empty {};
        struct Base { double mass; char id; };
        struct S : Empty, Base { int id; unsigned a : 3, b : 9; half2 h; float* next; };
        __global__ void k(S* s) {}"""
    )
    names = ["mass", "id", "id_", "packed_bits", "h", "next"]
    formats = ["f8", "i1", "i4", "u2", ("f2", 2), "V8"]
    described = {"names": names, "formats": formats, "offsets": [0, 8, 16, 20, 24, 32]}
    assert kernel.dtype("s") == np.dtype(described)


def test_a_union_takes_any_member_that_fills_it(client):
    kernel = client.kernel(
        "typedef union { float2 v; struct { float re, im; }; char first; } Z;"
        "kernel void k(global Z* z) { z->im += 1; }"
    )
    assert kernel(np.complex64([1 + 2j]), **ONE)["z"].tolist() == [1 + 3j]
    for wrong in (np.array([1 + 2j]), np.int32([1, 2]), [1.0, 2.0]):
        with refused("none of the union's members"):
            kernel(wrong, **ONE)


def test_bfloat16(client, shared):
    kernel = client.kernel(BF16)

    def widen(values, bias=0.5):
        arguments = (values, 3.0, encke.zeros(1), encke.zeros(1))
        return kernel(*arguments, symbols={"bias": bias}, **ONE)

    pair = encke.to_bfloat16([1.5, -2])
    for values in (pair, [1.5, -2], np.uint16([0x3FC0, 0xC000]), pair.tobytes()):
        result = widen(values)
        assert (result["wide"].tolist(), encke.from_bfloat16(result["out"]).tolist()) == ([5], [-2])
    assert widen(pair, bias=b"\x80\x3f")["wide"].tolist() == [5.5]
    for dtype in ("f2", "f4", "i2", "u1"):
        with refused("takes bfloat16.*to_bfloat16"):
            widen(np.ones(4, dtype))
    with refused("symbol bias: it takes bfloat16"):
        widen(pair, bias=np.ones(1, "f2"))
    with refused("takes float16, but the data is bfloat16"):
        client.kernel("kernel void k(global half* h) {}")(pair, **ONE)

    np.save(shared.folder / "bias.npy", encke.to_bfloat16(0.5))
    arguments = {"in": pair, "scale": 3, "wide": "zeros:1", "out": "zeros:1"}
    launch = "--grid 1 --block 1 --symbol bias=@bias.npy"
    wide, out = shared.compute(shared.write("widen.cu", BF16), launch, "wide out", **arguments)
    assert (wide.tolist(), out.view("u2").tolist()) == ([5], [0xC000])


def test_bfloat16_rounds_once_to_the_nearest():
    every = np.arange(1 << 16, dtype=np.uint16)
    numbers = encke.from_bfloat16(every)
    known = ~np.isnan(numbers)
    assert_array_equal(encke.to_bfloat16(numbers[known]).view("u2"), every[known])
    assert np.isnan(encke.from_bfloat16(encke.to_bfloat16([np.nan]))).all()
    # Two ties, and a number that would become the first of them as a float32.
    rounded = encke.to_bfloat16([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40])
    assert rounded.view("u2").tolist() == [0x3F80, 0x3F82, 0x3F81]
    with refused("infinite"):
        encke.to_bfloat16([3.4e38])


def test_complex_numbers_keep_both_parts(client):
    kernel = client.kernel("kernel void k(float2 s, global float2* z) { z[1] = 2 * z[1] + s; }")
    assert kernel(2 + 1j, [1 + 2j, 3 - 1j], **ONE)["z"].tolist() == [1 + 2j, 8 - 1j]
    real = client.kernel("kernel void k(float s, global float* z) {}")
    with refused("imaginary"):
        real(1, [1 + 2j], **ONE)
    for value in (1j, np.complex64(1j)):
        with refused("is complex"):
            real(value, [1], **ONE)


@pytest.mark.parametrize(
    ("element", "values", "cause"),
    [
        ("int", [1.5], "whole"),
        ("int", [float("nan")], "whole"),
        ("uchar", [256], "0 to 255"),
        ("ulong", [-1], "0 to"),
        ("long", [2**63], "it holds"),
        ("long", [2.0**63], "it holds"),
        ("float", [1e39], "infinite"),
        ("float", [1e-50], "zero"),
        ("float2", [1e39j], "infinite"),
        ("half", [70000], "infinite"),
        ("half2", [1j], "imaginary"),
        ("void", [1.5], "does not tell the type"),
    ],
)
def test_a_list_that_would_lose_more_than_rounding_is_refused(client, element, values, cause):
    text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    with refused(cause):
        client.kernel(text + f"kernel void k(global {element}* x) {{}}")(values, **ONE)


def test_large_integers_in_a_list_stay_exact(client):
    kernel = client.kernel("kernel void k(ulong by, global ulong* x) { x[1] += by; }")
    by = enum.IntEnum("By", {"TWO": 2}).TWO
    assert kernel(by, [2**63 + 1, 1, 2.0], **ONE)["x"].tolist() == [2**63 + 1, 3, 2]


def test_a_pool_array_is_converted_as_a_list_is(client):
    for values, dtype in (([1.5], "i4"), ([300], "u1"), (np.array([1j]), "f4"), ([1.5], "V2")):
        with refused("do not fit"):
            client.array(values, dtype)
    record = np.dtype([("at", XY), ("ids", "i2", 2)])
    with refused("field `ids`"):
        client.array([((1, 2), (3, 4.5))], record)
    values = [((1, 2.5), (3, 4))]
    assert_array_equal(client.array(values, record).read(), np.array(values, record), strict=True)
    assert client.array(np.array([0.1, 1e-50]), "f4").read().tolist() == [np.float32(0.1), 0]


def test_a_variant_must_have_the_jobs_struct_even_for_raw_bytes(shared):
    source = shared.write("step.cl", STEP)
    shared.write("swapped.cl", STEP.replace("V pos, vel;", "V vel, pos;"))
    shared.write("swapped.json", '{"source": "swapped.cl"}')
    raw = "@" + shared.write("raw.bin", bodies().tobytes())
    words = shared.words(source, "--global 2 --variant swapped.json", b=raw)
    assert "differs from that in the job's kernel" in shared.refusal(*words)
