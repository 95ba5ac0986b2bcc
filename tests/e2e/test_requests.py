"""The forms that a request may take, and what is said of a wrong one."""

import re

import numpy as np
import pytest

from example_cases import EXAMPLES

SAXPY = ["run", EXAMPLES / "saxpy.cl"]
X_AND_Y = "--arg x=@x.npy --arg y=@y.npy"
GOOD = f"--arg a=2 {X_AND_Y}"

BROKEN = """// A comment, so that the fault is on line 3.
kernel void broken(global int* x) {
  x[0] = undeclared_thing;
}
"""

FORMS = """
typedef struct { int count; float scale; } Settings;
kernel void forms(float4 vector, Settings settings, global const int* absent,
                  global const float* in, global float* alias, global float4* out) {
  alias[0] = 5;
  out[0] = vector * settings.scale;
  out[1] = (float4)(settings.count, absent == 0, *(volatile global const float*)in, SEVEN);
}
kernel void other(global int* x) { x[0] = 1; }
"""


@pytest.fixture(scope="module", autouse=True)
def inputs(shared):
    for name in ("x", "y"):
        np.save(shared.folder / f"{name}.npy", np.ones(8192, np.float32))
    np.save(shared.folder / "doubles.npy", np.ones(8192))
    np.save(shared.folder / "large.npy", np.ones(1 << 18, np.float32))
    whole = (shared.folder / "x.npy").read_bytes()
    np.savetxt(shared.folder / "x.CSV", np.ones(8192))
    shared.write("short.npy", whole[:-100])
    shared.write("headless.npy", whole[:20])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--global 8192 --arg alpha=2 {X_AND_Y}", "no parameter .alpha.*takes a .* x .* y "),
        (f"--global 8192 {X_AND_Y}", "takes 3 arguments but got 2.*missing"),
        (f"--global 8192 {GOOD} --arg 3=int32:1", "no parameter .3"),
        (f"--global 8192 {GOOD} --arg a=3", "a is given twice"),
        (f"--global 8192 --arg a=many {X_AND_Y}", "many"),
        (f"--global 8192 --arg a {X_AND_Y}", "NAME=VALUE"),
        ("--global 8192 --arg a=2 --arg x=3 --arg y=@y.npy", "x.*@FILE"),
        ("--global 8192 --arg a=2 --arg x=@doubles.npy --arg y=@y.npy", "float32.*float64"),
        ("--global 8192 --arg a=2 --arg x=@short.npy --arg y=@y.npy", "short.npy.*truncated"),
        ("--global 8192 --arg a=2 --arg x=@headless.npy --arg y=@y.npy", "headless.npy.*truncated"),
        ("--global 8192 --arg a=2 --arg x=@nowhere.npy --arg y=@y.npy", "nowhere.npy.*No such"),
        ("--global 8 --arg a=2 --arg x=@x.CSV --arg y=@y.npy", "data is text.*numpy.loadtxt"),
        (f"--global 8192 {GOOD} --out y=y.csv", "numpy.savetxt"),
        (f"--global 8192 {GOOD} --hold y", "'--hold y' was not expected"),
        ("--global 8 --arg a=2 --arg x=@large.npy --arg y=like:x --tcp-only --id t", "--tcp-only"),
        (f"--global 8192 --local 8192 {GOOD}", "local size is 8192.*largest group"),
        (f"--global 8192 --local 100 {GOOD}", "100 does not divide"),
        (f"--global 0 {GOOD}", "zero"),
        (f"--global 1,2,3,4 {GOOD}", "4 dimensions"),
        (f"--global 1,000,000 {GOOD}", "commas"),
        (f"--global 9999999999,9999999999 {GOOD}", "work-items"),
        (GOOD, "--global"),
        (f"--global 8192 {GOOD} --kernel daxpy", "daxpy.*saxpy"),
        (f"--global 8192 {GOOD} --out z=z.npy", "no parameter .z"),
        (f"--global 8192 {GOOD} --out y=nowhere/y.npy", "nowhere"),
        (f"--global 8192 {GOOD} --require kind=quantum", "quantum"),
        (f"--global 8192 {GOOD} --timeout soon", "--timeout.*soon"),
        (f"--global 8192 {GOOD} --id a/b", "--id"),
        (f"--global 8192 {GOOD} --frobnicate", "--frobnicate.*encke run --help"),
    ],
)
def test_a_wrong_request_names_the_cause_and_queues_nothing(shared, flags, cause):
    before = shared.jobs()
    assert re.search(cause, shared.refusal(*SAXPY, *flags.split()))
    assert shared.jobs() == before


def test_a_kernel_that_uses_groups_needs_a_local_size(shared):
    words = ["run", EXAMPLES / "histogram.cl", "--global", 256, "--arg", "n=100"]
    words += ["--arg", "data=zeros:100", "--arg", "bins=zeros:256", "--out", "bins=bins.npy"]
    assert "--local" in shared.refusal(*words)
    assert "may assume a group size" in shared.refusal(*words, "--local", "auto")
    shared.call(*words, "--local", 64)
    assert shared.load("bins.npy").tolist() == [100] + [0] * 255


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_compile_error_gives_the_log_with_file_and_line(shared, newline):
    source = shared.write("my kernels/broken.cl", BROKEN.replace("\n", newline))
    words = ["run", source, "--global", 1, "--arg", "x=zeros:1", "-D", "UNUSED=1"]
    where = r"my kernels/broken\.cl:3:\d+.*undeclared_thing"
    assert re.search(where, shared.refusal(*words, status=1))
    job = shared.ask(*words, status=1)
    assert (job["state"], job["failure"]) == ("failed", "build")
    assert re.search(where, job["error"])
    assert shared.run_count()["attempts"] == 1


def test_a_compile_error_in_a_header_or_a_signature_names_its_place(shared):
    shared.write("parts/bad.h", "\nint helper(void) { return missing_value; }\n")
    source = shared.write("uses.cl", '#include "bad.h"\nkernel void k(global int* x) { *x = 1; }')
    flags = ["--global", 1, "--arg", "x=zeros:1"]
    assert "parts/bad.h:2:" in shared.refusal("run", source, "-I", "parts", *flags, status=1)
    source = shared.write("typo.cl", "\nkernel void k(global flaot* x) { *x = 1; }")
    assert re.search("typo.cl:2:.*flaot", shared.refusal("run", source, *flags, status=1))


def test_every_form_of_argument(shared):
    settings = np.array((3, 0.5), dtype=[("count", "<i4"), ("scale", "<f4")])
    np.save(shared.folder / "settings.npy", settings)
    words = ["run", shared.write("forms.cl", FORMS), "--global", 1, "-DSEVEN=7"]
    values = ["vector=2,4,6,8", "settings=@settings.npy", "absent=null", "in=zeros:1"]
    for value in [*values, "alias=same:in", "out=zeros:2"]:
        words += ["--arg", value]
    assert re.search("forms, other", shared.refusal(*words))
    shared.call(*words, "--kernel", "forms", "--out", "out=out.npy", "--out", "alias=alias.raw")
    assert shared.load("out.npy").tolist() == [[1, 2, 3, 4], [3, 1, 5, 7]]
    assert np.fromfile(shared.folder / "alias.raw", np.float32).tolist() == [5]


def test_positional_arguments_with_a_grid_and_a_block(shared):
    flags = "--grid 128 --block 64 --arg 0=float32:3 --arg 1=@x.npy --arg 2=@y.npy --out 2=sum.npy"
    shared.call(*SAXPY, *flags.split())
    assert shared.load("sum.npy").tolist() == [4] * 8192


def test_an_edited_header_or_option_builds_afresh(shared):
    text = '#include "value.h"\nkernel void k(global int* x) { x[0] = VALUE + EXTRA + FORCED; }'
    shared.write("forced.h", "#define FORCED 100\n")
    words = ["run", shared.write("edited/main.cl", text), "--global", 1, "--include", "forced.h"]
    words += ["--build-option", "-cl-mad-enable", "--arg", "x=zeros:1", "--out", "x=value.npy"]
    for value, extra in [(1, 10), (2, 10), (2, 20)]:
        shared.write("edited/value.h", f"#define VALUE {value}\n")
        shared.call(*words, "-D", f"EXTRA={extra}")
        assert shared.load("value.npy").tolist() == [100 + value + extra]


def test_a_kernels_printf_arrives_but_cannot_drive_the_terminal(shared):
    source = shared.write("loud.cl", r'kernel void loud(int n) { printf("n=%d \033[2J\n", n); }')
    words = ["run", source, "--global", 1, "--arg", "n=42"]
    assert shared.call(*words).stdout == "n=42 \\x1b[2J\n"
    assert shared.ask(*words)["output"] == "n=42 \x1b[2J\n"


def test_too_much_printed_text_is_cut_off_and_says_so(shared):
    text = r'kernel void chatty(int n) { printf("%d %d\n", n, (int)get_global_id(0) + 1000000); }'
    words = ["run", shared.write("chatty.cl", text), "--arg", "n=7", "--global"]
    kept, _, notice = shared.ask(*words, 400_000)["output"].rpartition("\n[")
    assert (len(kept), notice) == (1 << 20, "cut off at the limit printf-bytes of 1 MiB]\n")
    assert shared.ask(*words, 1)["output"] == "7 1000000\n"


@pytest.mark.parametrize(
    "condition",
    [
        "__OPENCL_C_VERSION__ >= 200",
        "defined(__x86_64__) || defined(__aarch64__)",
        "defined(cl_intel_subgroups)",
        "defined(cl_khr_fp16)",
        "!defined(__OPENCL_VERSION__) || !defined(__ENDIAN_LITTLE__) || defined(__clang__)",
    ],
)
def test_a_type_that_depends_on_the_device_is_the_same_for_reader_and_compiler(shared, condition):
    text = f"#if {condition}\ntypedef float T;\n#else\ntypedef int T;\n#endif\n"
    source = shared.write("either.cl", text + "kernel void one(global T* y) { y[0] = 1; }")
    shared.call("run", source, "--global", 1, "--arg", "y=zeros:1", "--out", "y=one.npy")
    assert (shared.load("one.npy").dtype, shared.load("one.npy").tolist()) == (np.int32, [1])


def test_a_body_that_depends_on_the_device_sees_the_real_one(shared):
    text = "kernel void k(global int* y) {\n#ifdef POCL_DEVICE_ADDRESS_BITS\ny[0] = 1;\n#endif\n}"
    words = ["--global", 1, "--arg", "y=zeros:1", "--out", "y=real.npy"]
    shared.call("run", shared.write("real.cl", text), *words)
    assert shared.load("real.npy").tolist() == [1]


def test_a_text_file_fits_a_buffer_of_characters(shared):
    source = shared.write(
        "upper.cl", "kernel void up(global char* s) { s[get_global_id(0)] -= 32; }"
    )
    shared.write("word.txt", "comet")
    shared.call("run", source, "--global", 5, "--arg", "s=@word.txt", "--out", "s=upper.txt")
    assert (shared.folder / "upper.txt").read_text() == "COMET"


def test_a_detached_jobs_buffer_goes_by_any_of_its_names(shared):
    words = ["--global", 8192, "--arg", "a=2", "--arg", "x=@x.npy", "--arg", "y=same:x", "--detach"]
    shared.call("wait", shared.ask(*SAXPY, *words)["id"], "--out", "y=alias.npy")
    assert set(shared.load("alias.npy")) == {3}


def test_a_missing_header_and_a_missing_function_are_named_without_noise(shared):
    source = shared.write("lost.cl", "#include <types.h>\nkernel void k(Params p) {}")
    message = shared.refusal("run", source, "--global", 1, "--arg", "p=1", status=1)
    assert re.search("<types.h>.* -I", message)

    shared.run_count()
    source = shared.write(
        "link.cl", "int absent(int); kernel void k(global int* y) { *y = absent(1); }"
    )
    error = shared.ask("run", source, "--global", 1, "--arg", "y=zeros:1", status=1)["error"]
    assert "absent" in error
    assert len(error) < 500
