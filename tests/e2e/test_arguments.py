"""Arguments and launches that runtimes treat differently get one answer."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from harness import oclgrind_library

OPENCL = "kernel void k({}, global float* out) {{ {} }}"
CUDA = "__global__ void k({}, float* out) {{ {} }}"
LANGUAGES = pytest.mark.parametrize(
    ("name", "kernel"), [("k.cl", OPENCL), ("k.cu", CUDA)], ids=["opencl", "cuda"]
)
ONE = "--grid 1 --block 1"


@pytest.fixture(scope="module")
def oclgrind(open_pool):
    with open_pool() as pool:
        pool.start_broker()
        environment = {
            "OCL_ICD_VENDORS": oclgrind_library(),
            # Oclgrind frees an image as if it were a buffer.
            "ASAN_OPTIONS": "handle_segv=0 new_delete_type_mismatch=0",
        }
        pool.start_worker("checker", environment=environment)
        yield pool


@pytest.fixture(params=["shared", "oclgrind", "intel"])
def each(request):
    return request.getfixturevalue(request.param)


@LANGUAGES
def test_a_float3_has_the_size_that_its_language_gives_it(shared, name, kernel):
    body = "out[0] = v.x; out[1] = v.z; out[2] = after; out[3] = sizeof v;"
    source = shared.write(name, kernel.format("float3 v, float after", body))
    size, other = (16, 12) if name == "k.cl" else (12, 16)
    for value in ("1,2,3", np.float32([1, 2, 3, 0][: size // 4])):
        (out,) = shared.compute(source, ONE, "out", v=value, after=4, out="zeros:4")
        assert out.tolist() == [1, 3, 4, size]
    wrong = "@" + shared.write("wrong.bin", bytes(other))
    words = shared.words(source, ONE, v=wrong, after=4, out="zeros:4")
    assert re.search(f"{size} bytes.*{other}", shared.refusal(*words))


@LANGUAGES
def test_a_struct_by_value_has_its_padding(shared, name, kernel):
    text = "typedef struct { int n; char c; } S;" + kernel.format("S s", "*out = s.n + s.c;")
    source = shared.write(name, text)
    padded = np.array((40, 2), np.dtype("i4,i1", align=True))
    assert shared.compute(source, ONE, "out", s=padded, out="zeros:1")[0].tolist() == [42]
    for value in (padded.astype("i4,i1"), "@" + shared.write("five.bin", bytes(5))):
        refusal = shared.refusal(*shared.words(source, ONE, s=value, out="zeros:1"))
        assert re.search(r"8 bytes.*\b5\b", refusal)


def test_a_launch_that_some_runtimes_take_is_refused_on_all(each):
    source = each.write("k.cl", OPENCL.format("local float* scratch", "*out = 1;"))

    def refusal(launch, scratch):
        return each.refusal(*each.words(source, launch, scratch=scratch, out="zeros:1"))

    assert "64 does not divide" in refusal("--global 100 --local 64", "local:4")
    assert re.search(
        "scratch.*local:0 must be.* from 4", refusal("--global 64 --local 64", "local:0")
    )
    assert "zero" in refusal("--global 64 --local 0", "local:4")


def test_a_global_offset(each):
    body = "out[get_global_id(1) * 4 + get_global_id(0)] = a + get_global_offset(0);"
    source = each.write("offset.cl", OPENCL.format("float a", body))
    (out,) = each.compute(source, "--global 2,2 --offset 2,1", "out", a=5, out="zeros:4,4")
    assert_array_equal(out, np.pad(np.full((2, 2), 7), [(1, 1), (2, 0)]))


IMAGES = """
kernel void shift(read_only image2d_t in, sampler_t how, float2 by, write_only image2d_t out) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(out, at, read_imagef(in, how, convert_float2(at) + by));
}
constant sampler_t border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
kernel void behind(read_only image3d_t in, global int* out) {
  const int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
  out[(at.z * get_image_height(in) + at.y) * get_image_width(in) + at.x] =
      read_imagei(in, border, at + (int4)(0, 0, 1, 0)).x;
}
"""


def test_images_with_samplers(each):
    source = each.write("images.cl", IMAGES)
    picture = np.random.default_rng(1).integers(0, 256, (3, 5, 4), dtype=np.uint8)
    right = picture[:, [1, 2, 3, 4, 4]]

    def shift(picture, how, by, out="like:in"):
        arguments = {"in": picture, "how": how, "by": by, "out": out}
        return each.compute(source, "--kernel shift --global 5,3", "out", **arguments)[0]

    assert_array_equal(shift(picture, "nearest,clamp_to_edge", "1.5,0.5"), right)
    between = shift(picture, "CLK_FILTER_LINEAR|CLK_ADDRESS_CLAMP_TO_EDGE", "1,0.5", "zeros:3,5,4")
    assert_allclose(between, (picture / 2 + right / 2) / 255, atol=0.005)
    gray = np.float32(picture[..., 0])
    assert_array_equal(shift(gray, "clamp", "0.5,1.5"), np.pad(gray[1:], [(0, 1), (0, 0)]))

    volume = np.arange(24, dtype=np.int16).reshape(2, 3, 4) - 5
    arguments = {"in": volume, "out": "zeros:2,3,4"}
    (out,) = each.compute(source, "--kernel behind --global 4,3,2", "out", **arguments)
    assert_array_equal(out, [volume[1], 0 * volume[1]])


@pytest.mark.parametrize(
    ("picture", "how", "cause"),
    [
        (np.zeros((3, 5, 3), np.uint8), "linear", "1, 2 or 4 channels"),
        (np.zeros(15, np.float32), "linear", r"\(height, width.*\(15\)"),
        (np.zeros((3, 5)), "linear", "float32.*float64"),
        (np.zeros((3, 5), np.float32), "linear,nearest", "not a sampler"),
        (np.zeros((3, 5), np.float32), "repeat", "add normalized"),
    ],
)
def test_a_wrong_image_or_sampler_is_named(shared, picture, how, cause):
    arguments = {"in": picture, "how": how, "by": "0,0", "out": "zeros:3,5"}
    words = shared.words(
        shared.write("images.cl", IMAGES), "--kernel shift --global 5,3", **arguments
    )
    assert re.search(cause, shared.refusal(*words))


def test_an_image_that_the_runtime_would_get_wrong_is_refused(shared):
    arguments = {"in": np.ones((3, 5), np.float16), "how": "clamp", "by": "0,0", "out": "like:in"}
    words = shared.words(
        shared.write("images.cl", IMAGES), "--kernel shift --global 5,3", **arguments
    )
    assert "PoCL gets such images wrong" in shared.refusal(*words, status=1)


TYPES = {"?": "char", "c8": "float2", "c16": "double2", "f2": "half", "f4": "float", "f8": "double"}
for size, stem in {1: "char", 2: "short", 4: "int", 8: "long"}.items():
    TYPES |= {f"i{size}": stem, f"u{size}": f"u{stem}"}
COPIES = "".join(
    f"kernel void copy_{name}(global const {name}* x, global uchar* out) {{"
    "  out[get_global_id(0)] = ((global const uchar*)x)[get_global_id(0)]; }"
    for name in sorted(set(TYPES.values()))
)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_numeric_type_in_either_byte_order(shared, dtype):
    values = (np.arange(6).reshape(2, 3) * (1 + 2j if "c" in dtype else 1)).astype(dtype)
    source = shared.write("copies.cl", COPIES)
    launch = f"--kernel copy_{TYPES[dtype]} --global {values.nbytes} --local 1"
    for x in (values, values.astype(values.dtype.newbyteorder(">"))):
        (out,) = shared.compute(source, launch, "out", x=x, out=f"zeros:{values.nbytes}")
        assert out.tobytes() == values.tobytes()


def test_a_type_that_does_not_fit_is_named_with_the_parameters(shared):
    source = shared.write("copies.cl", COPIES)
    for dtype in (np.int32, np.float16, np.complex128, np.longdouble):
        launch = "--kernel copy_float --global 1"
        refusal = shared.refusal(*shared.words(source, launch, x=np.ones(4, dtype), out="zeros:1"))
        assert re.search(f"float32.*{np.dtype(dtype).name}", refusal)


def test_arrays_of_no_dimension_or_no_element_and_mixed_byte_orders(shared):
    text = "typedef struct { int a; float b; } S;" + OPENCL.format(
        "float n, global const float* one, global float* none, global const S* s",
        "*out = n + *one + s[1].a + s[1].b;",
    )
    arguments = {"n": np.array(1, ">f4"), "one": np.array(20, "f4"), "none": np.zeros((0, 3), "f4")}
    arguments["s"] = np.array([(0, 0), (300, 4000)], "<i4,>f4")
    source = shared.write("odd.cl", text)
    out, none = shared.compute(source, ONE, "out none", out="zeros:1", **arguments)
    assert (out.tolist(), none.shape) == ([4321], (0, 3))


def test_printed_text_reaches_only_its_own_job(each):
    source = each.write("say.cl", r'kernel void say(int n) { printf("job %d\n", n); }')
    jobs = [each.ask(*each.words(source, "--global 3", "--detach", n=n))["id"] for n in range(6)]
    assert [each.ask("wait", job)["output"] for job in jobs] == [f"job {n}\n" * 3 for n in range(6)]
