"""Prebuilt binaries and missing capabilities, on Intel's FPGA emulator."""

import struct

import numpy as np
import pytest

from harness import candidates
from local_pool import until
from opencl_binary import prebuild
from opencl_client import adding, context_named
from python_client import connect

EMULATOR = "intel-fpga-emu"
# The table makes a binary too large to travel inline.
SOURCE = """
constant int table[30000] = {ADDED};
kernel void add(int at, global int* x) { x[get_global_id(0)] += table[at]; }
kernel void negate(int at, global int* x) { x[get_global_id(0)] *= -1; }
"""
X = np.arange(8, dtype=np.int32)


@pytest.fixture(scope="module")
def lab(intel_runtime, open_pool):
    """A CPU, a board without a compiler, and one.aocx and two.aocx, which add 1 and 2."""
    with open_pool() as pool:
        pool.start_broker()
        pool.start_worker("host")
        pool.start_worker("board", "--binaries-only", environment=intel_runtime(EMULATOR))
        for name, added in (("one.aocx", 1), ("two.aocx", 2)):
            source, emulator = pool.write("add.cl", SOURCE), intel_runtime(EMULATOR)
            prebuild(pool, source, name, f"-DADDED={added}", environment=emulator)
        yield pool


def add(pool, *flags, kernel="add"):
    """What a job adds. The source adds 0."""
    launch = f"--kernel {kernel} --global 8 -D ADDED=0"
    return set(pool.compute("add.cl", launch, "x", *flags, at=0, x=X)[0] - X)


def considered(pool):
    return candidates(pool.decisions(pool.last_job["id"])[-1])


def test_a_board_without_a_compiler_is_rejected_for_source(lab):
    assert add(lab, "--prefer", "kind=fpga") == {0}
    assert "cannot build source" in considered(lab)["board/fpga0"]["rejected"]


def test_a_programs_binary_goes_to_its_board_which_it_gives_up_for_others(lab):
    with adding(lab, "--id", "held", binary="two.aocx") as add_two:
        assert [add_two(), add_two()] == [2, 4]
        assert context_named(lab, "held")["device"] == "board/fpga0"
        assert add(lab, "--binary", "one.aocx") == {1}
        assert add_two() == 6


def test_a_board_advertises_its_binary_and_placement_counts_a_change(lab):
    def reconfiguration(binary, added, **options):
        assert add(lab, "--binary", binary, **options) == added
        until("the advert", lambda: lab.devices("board")[0]["loaded"] == binary)
        return considered(lab)["board/fpga0"]["reconfigure_seconds"]

    reconfiguration("two.aocx", {2})
    assert reconfiguration("one.aocx", {1}) > 0
    assert reconfiguration("one.aocx", {1}) == 0
    assert reconfiguration("one.aocx", set(-2 * X), kernel="negate") == 0
    assert reconfiguration("two.aocx", {2}) > 0
    assert considered(lab)["host/cpu0"]["rejected"] == "two.aocx is for an FPGA"


def test_a_binary_may_be_a_variant_or_stand_alone(lab):
    lab.write("board.json", '{"binary": "one.aocx", "board": "EMULATION"}')
    assert add(lab, "--variant", "board.json", "--prefer", "kind=fpga") == {1}
    lab.write("other.json", '{"binary": "one.aocx", "board": "de10_agilex"}')
    assert add(lab, "--variant", "other.json", "--prefer", "kind=fpga") == {0}
    assert "for the board de10_agilex" in lab.decisions(lab.last_job["id"])[0]["fallback"]
    (x,) = lab.compute("two.aocx", "--kernel add --global 8", "1", **{"0": "int32:0", "1": X})
    assert x.tolist() == (X + 2).tolist()


def test_python_takes_a_binary_with_its_source_as_a_variant_or_alone(lab):
    with connect(lab) as client:
        source = {"path": lab.folder / "add.cl", "name": "add", "defines": {"ADDED": 0}}
        one = client.kernel(**source, binary=lab.folder / "one.aocx")
        x = client.array(X)
        assert one(0, x, global_size=8).device == "board/fpga0"
        plain = client.kernel(**source).launch(global_size=8)
        assert plain(0, x, variants={"board": one}, prefer="kind=fpga").variant == "board"
        assert x.read().tolist() == (X + 2).tolist()
        alone = client.kernel(binary=lab.folder / "two.aocx", name="add")
        assert alone(np.int32(0), X, global_size=8)["1"].tolist() == (X + 2).tolist()


def test_a_binary_that_the_board_refuses_falls_back_to_source(lab):
    lab.write("junk.aocx", "not a bitstream")
    lab.write("junk.json", '{"binary": "junk.aocx"}')
    assert add(lab, "--variant", "junk.json", "--prefer", "kind=fpga") == {0}
    assert "refused the binary" in lab.decisions(lab.last_job["id"])[0]["error"]
    assert add(lab, "--binary", "one.aocx") == {1}


def test_a_board_without_a_compiler_is_probed_after_a_crash(lab):
    launch = "--kernel add --global 8 -D ADDED=0 --binary one.aocx"
    assert lab.ask(*lab.words("add.cl", launch, at=0, x="null"), status=1)["failure"] == "crash"
    assert add(lab, "--binary", "one.aocx") == {1}


def test_an_xclbin_names_its_board(lab):
    header = struct.pack("352s64s", b"xclbin2", b"xilinx_u250_gen3x16_xdma_4_1_202210_1")
    words = lab.words("add.cl", "--kernel add --global 8 -D ADDED=0 --dry-run", at=0, x=X)
    planned = lab.call(*words, "--binary", lab.write("card.xclbin", header), status=None)
    assert "card.xclbin is for the board xilinx_u250_" in planned.stdout
    assert "xclbin" in lab.refusal(*words, "--binary", lab.write("not.xclbin", "text"))


def test_a_detached_job_keeps_its_binary_over_a_restart(pool, shared):
    prebuild(pool, pool.write("add.cl", SOURCE), "pocl.bin", "-DADDED=5")
    assert (pool.folder / "pocl.bin").stat().st_size > 64 << 10
    words = pool.words("add.cl", "--kernel add --global 8 -D ADDED=0 --binary pocl.bin", at=0, x=X)
    assert "--board" in pool.refusal(*words)
    board = shared.devices()[0]["name"].partition("-")[0]
    job_id = pool.ask(*words, "--board", board, "--detach")["id"]
    pool.broker.kill()
    pool.start_broker()
    pool.start_worker("late")
    pool.call("wait", job_id, "--out", "x=late.npy")
    assert pool.load("late.npy").tolist() == (X + 5).tolist()


def on_the_emulator(intel, text, *flags, **arguments):
    """Gives the reason against the emulator, or None if it has run the job."""
    flags = [*flags, "--prefer", "kind=fpga"]
    source = intel.write("needs.cl", text)
    (x,) = intel.compute(source, "--global 1", "x", *flags, x=np.float32([3]), **arguments)
    assert x.tolist() == [1.5]
    return considered(intel)[f"{EMULATOR}/fpga0"].get("rejected")


def test_a_double_literal_is_a_need_with_its_line_and_remedy(intel):
    text = "kernel void k(global float* x) {\n  *x *= 0.5;\n}"
    reason = on_the_emulator(intel, text)
    assert "needs fp64" in reason
    assert "the literal 0.5 at needs.cl:2" in reason
    remedy = reason.rpartition("pass ")[2].rstrip(")")
    assert on_the_emulator(intel, text, remedy) is None


def test_what_the_source_asks_for_first_is_no_need(intel):
    text = "#ifdef cl_khr_fp64\ntypedef double real;\n#else\ntypedef float real;\n#endif\n"
    assert (
        on_the_emulator(intel, text + "kernel void k(global float* x) { *x /= (real)2; }") is None
    )


def test_images_avoid_the_emulator(intel):
    text = "kernel void k(image2d_t in, global float* x) { *x /= get_image_width(in); }"
    assert "needs images" in on_the_emulator(intel, text, **{"in": "zeros:1,2"})
