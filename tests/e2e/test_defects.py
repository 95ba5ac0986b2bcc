"""Valid kernels that a runtime would miscompile give right results, or are refused."""

import json
import signal

import numpy as np
import pytest

from example_cases import EXAMPLES
from harness import candidates
from local_pool import until

ITEMS = np.arange(64)
LANES = ITEMS % 16
HELPER = """
static __attribute__((noinline)) int next(local const int* ring) {
  return ring[(get_local_id(0) + 1) % 16];
}
kernel void k(global int* x, int n) {
  local int ring[16];
  ring[get_local_id(0)] = get_global_id(0) * n;
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] = next(ring);
}"""
NEXT = 3 * (ITEMS - LANES + (LANES + 1) % 16)
BRANCH = """
kernel void k(global int* x, int n) {
  const int lane = get_local_id(0);
  int hits = 0;
  for (int pass = 0; pass < n; ++pass) {
    if (n != 1) barrier(CLK_GLOBAL_MEM_FENCE);
    else if (lane > 9) hits += get_num_groups(0);
    if (lane > 9) hits += get_num_groups(0);
  }
  x[get_global_id(0)] = hits;
}"""
SCALAR = """
kernel void k(global int* x, int n) {
  local int baton[2];
  baton[1] = 1;
  int held = 1;
  for (int leg = 0; leg < n; ++leg) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 5) baton[1] = 10 * held;
    barrier(CLK_LOCAL_MEM_FENCE);
    held = baton[1];
  }
  x[get_global_id(0)] = held;
}"""
CUDA_SCALAR = """
__global__ void k(int* x, int n) {
  __shared__ int baton;
  baton = 1;
  int held = 1;
  for (int leg = 0; leg < n; ++leg) {
    __syncthreads();
    if (threadIdx.x == 5) baton = 10 * held;
    __syncthreads();
    held = baton;
  }
  x[blockIdx.x * 16 + threadIdx.x] = held;
}"""
RESTRICT = """
kernel void k(global int* restrict x, int n) {
  const int i = get_global_id(0);
  x[i] = -1;
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (i % 8 == 0) for (int j = 1; j < 8; ++j) x[i + j] = j;
  barrier(CLK_GLOBAL_MEM_FENCE);
  x[i] *= n;
}"""
# Unoptimised, PoCL would make the loop of REPEAT run as often for all as for the last work-item.
UNEVEN = """
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define REPEAT LOOP
kernel void k(global int* x, int n) {
  const int lane = get_local_id(0);
  int left, total = 0;
  for (int pass = 0; pass < n; ++pass) {
    left = 16 - lane;
    if (n < 2) SYNC;
    SYNC;
    REPEAT;
    SYNC;
  }
  x[get_global_id(0)] = total;
}"""
UNEVEN_LOOPS = {
    "while": "while (left > 0) total += left--",
    "for": "for (; left > 0;) total += left--",
    "do": "do total += left--; while (left > 0)",
    "goto": "again: total += left--; if (left > 0) goto again",
    "bodiless": "do { } while (0); while (total += left, --left > 0)",
    "lone-label": "if (n < 0) total = 0; else again: if (total += left, --left > 0) goto again",
}
# The reader skips the second one's loop, which only PoCL's compiler sees.
REPEATS = {
    "": "#define REPEAT LOOP",
    "-skipped": "#ifndef __SPIR__\n"
    "#define REPEAT LOOP\n#else\n#define REPEAT total += left * (left + 1) / 2\n#endif",
}
CASES = {
    "helper.cl": (HELPER, NEXT),
    "sized.cl": (HELPER + "\nint first(int pair[static 2]) { return pair[0]; }", NEXT),
    "branch.cl": (BRANCH, 12 * (LANES > 9)),
    # Only PoCL's compiler sees the kernel, so the reader must assume the worst.
    "unread.cl": (f"#ifdef __SPIR__\n#error\n#endif{SCALAR}", 1000 + 0 * ITEMS),
    "scalar.cl": (SCALAR, 1000 + 0 * ITEMS),
    "scalar.cu": (CUDA_SCALAR, 1000 + 0 * ITEMS),
    "restrict.cl": (RESTRICT, np.where(ITEMS % 8, 3 * (ITEMS % 8), -3)),
    "modulo.cl": (
        "kernel void k(global int* x, int n) { int i = get_global_id(0); x[i] = i % n; }",
        ITEMS % 3,
    ),
} | {
    f"uneven-{name}{suffix}.cl": (
        UNEVEN.replace("#define REPEAT LOOP", definition).replace("LOOP", loop),
        3 * (16 - LANES) * (17 - LANES) // 2,
    )
    for name, loop in UNEVEN_LOOPS.items()
    for suffix, definition in REPEATS.items()
}
ON_INTEL = ["--require", "worker=intel-cpu"]


def assert_right(pool, name, *flags):
    text, expected = CASES[name]
    arguments = {"0": np.zeros(64, np.int32), "1": "int32:3"}
    launch = "--kernel k --global 64 --local 16 --timeout 20s"
    (x,) = pool.compute(pool.write(name, text), launch, "0", *flags, **arguments)
    assert x.tolist() == expected.tolist()


def runtime_of(pool, worker):
    return pool.devices(worker)[0]["runtimes"][0]


@pytest.mark.parametrize("name", CASES)
def test_pocl_gives_the_right_values(shared, name):
    runtime = runtime_of(shared, "solo")
    conditional = name.startswith(("branch", "unread", "uneven"))
    if not conditional or not runtime["driver"].startswith("6."):
        assert_right(shared, name)
        return
    source = shared.write(name, CASES[name][0])
    arguments = {"0": np.zeros(64, np.int32), "1": "int32:3"}
    words = shared.words(source, "--kernel k --global 64 --local 16", "--dry-run", **arguments)
    (decision,) = json.loads(shared.call(*words, "--json", status=None).stdout)["decisions"]
    assert "(conditional_barrier)" in candidates(decision)["solo/cpu0"]["rejected"]


# Intel's compiler defines __SPIR__ too.
@pytest.mark.parametrize("name", [name for name in CASES if name != "unread.cl"])
def test_intels_runtime_gives_the_right_values(intel, name):
    assert_right(intel, name, *ON_INTEL)


def test_explain_devices_and_doctor_name_the_defect_and_its_workaround(shared):
    defects = {one["name"]: one["workaround"] for one in runtime_of(shared, "solo")["defects"]}
    assert "-cl-opt-disable" in defects["shared_scalar"]
    assert_right(shared, "scalar.cl")
    (workaround,) = shared.last_job["workarounds"]
    assert workaround.startswith(defects["shared_scalar"])
    assert "scalar.cl:4" in workaround
    assert f"Workaround: {workaround}" in shared.call("explain", shared.last_job["id"]).stdout
    checks = json.loads(shared.call("doctor", "--json", status=None).stdout)["checks"]
    (check,) = (check for check in checks if check["check"] == "defects")
    assert check["state"] == "limited"
    assert f"(shared_scalar) is {defects['shared_scalar']}" in check["detail"]


@pytest.mark.parametrize("language", ["cl", "cu"])
def test_the_examples_are_built_as_usual(shared, language):
    def workarounds(name, launch, **arguments):
        words = shared.words(EXAMPLES / f"{name}.{language}", launch, "--dry-run", **arguments)
        (decision,) = shared.ask(*words)["decisions"]
        assert decision["verdict"] == "placed"
        return decision["workarounds"]

    one = "zeros:1"
    tile = "--global 16,16 --local 16,16"
    assert workarounds("matmul", tile, m=1, n=1, k=1, a=one, b=one, c=one) == []
    row = "--global 64 --local 64"
    assert workarounds("histogram", row, n=1, data=one, bins="zeros:256") == []
    own = {"cl": "--arg scratch=local:256", "cu": "--kernel reduce<float> --shared 256"}[language]
    assert workarounds("reduce", f"{row} {own}", n=1, x=one, sums=one) == []


def test_a_verdict_and_a_safe_build_outlast_the_worker(pool):
    def restart(worker):
        worker.process.terminate()
        assert worker.wait() == 0
        until("its device to go", lambda: not pool.devices())
        return pool.start_worker("solo")

    worker = pool.start_worker("solo")
    before = runtime_of(pool, "solo")
    assert_right(pool, "scalar.cl")
    verdicts = pool.folder / "worker-solo/runtimes/verdicts"
    written, stamp = verdicts.read_bytes(), verdicts.stat().st_mtime_ns
    assert written.startswith(b"encke-verdicts 1 ")

    worker = restart(worker)
    assert (runtime_of(pool, "solo"), verdicts.stat().st_mtime_ns) == (before, stamp)
    assert_right(pool, "scalar.cl")

    verdicts.write_bytes(written.replace(b"shared_scalar", b"shared_vector"))
    restart(worker)
    assert (runtime_of(pool, "solo"), verdicts.read_bytes()) == (before, written)


def test_a_device_that_cannot_build_is_not_ready_and_says_why(pool):
    pool.start_worker("odd", environment={"POCL_EXTRA_BUILD_FLAGS": "-D__global=no_such_space"})
    (device,) = pool.devices()
    assert device["state"] == "quarantined"
    assert "did not compile" in device["state_reason"]
    assert "no_such_space" in device["state_reason"]
    job_id = pool.submit()
    assert "did not compile" in pool.decisions(job_id)[0]["reason"]


def test_a_gpu_that_fails_its_first_kernel_is_ready_once_it_passes(pool):
    pool.write("a.faults", "cuCtxSynchronize 214\n")
    worker = pool.start_gpu("a", builds=False)
    if "known-answer" not in pool.gpu("a")["runtimes"][0]["cannot_build"]:
        pytest.skip("there is no NVRTC")
    assert pool.gpu("a")["state"] == "quarantined"
    assert "ECC" in pool.gpu("a")["state_reason"]
    pool.write("a.faults", "")
    worker.process.send_signal(signal.SIGHUP)
    until("it to be ready", lambda: pool.gpu("a")["state"] == "ready")


def test_a_setting_that_breaks_intels_runtime_is_overridden(pool, intel_runtime):
    environment = {**intel_runtime("intel-cpu"), "CL_CONFIG_CPU_TARGET_ARCH": "no-such-processor"}
    pool.start_worker("intel-cpu", environment=environment)
    (setting,) = runtime_of(pool, "intel-cpu")["settings"]
    assert setting.startswith("CL_CONFIG_CPU_TARGET_ARCH=core")
    assert_right(pool, "modulo.cl")


LAST_ID = """kernel void k(global ulong* x) {
  if (get_global_id(0) == get_global_offset(0) + get_global_size(0) - 1) *x = get_global_id(0);
}"""


def test_ids_that_intels_runtime_cannot_hold_are_refused_or_go_elsewhere(pool, intel_runtime):
    pool.start_worker("intel-cpu", environment=intel_runtime("intel-cpu"))
    source = pool.write("last.cl", LAST_ID)
    past = f"--global 64 --offset {2**31 - 8}"
    for launch in (past, f"--global {2**31 + 64}", f"--global {2**16},{2**16}"):
        assert "gets ids right only for" in pool.refusal(*pool.words(source, launch, x="zeros:1"))
    (x,) = pool.compute(source, f"--global 64 --offset {2**31 - 65}", "x", x="zeros:1")
    assert x.tolist() == [2**31 - 2]
    pool.start_worker("pocl")
    (x,) = pool.compute(source, past, "x", "--prefer", "worker=intel-cpu", x="zeros:1")
    assert (x.tolist(), pool.last_job["worker"]) == ([2**31 + 55], "pocl")


def test_pocl_takes_no_more_groups_than_it_can_number(shared):
    source = shared.write("last.cl", LAST_ID)
    for launch in (f"--global {2**32} --local 1", f"--global {2**16 + 1},{2**16}"):
        assert "can number only" in shared.refusal(*shared.words(source, launch, x="zeros:1"))
    words = shared.words(source, f"--global {2**33}", "--dry-run", x="zeros:1")
    assert shared.ask(*words)["decisions"][0]["verdict"] == "placed"


PRINTS = {
    "percent.cl": 'kernel void k(int n) { printf("%d%% of" " %%%s, %d%%\\n", n, "%%", n + 1); }',
    "percent.cu": '__global__ void k(int n) { printf("%d%% of %%%s, %d%%\\n", n, "%%", n + 1); }',
}


@pytest.mark.parametrize("name", PRINTS)
def test_a_percent_sign_shifts_no_argument(shared, intel, name):
    for pool, flags in ((shared, []), (intel, ON_INTEL)):
        words = pool.words(pool.write(name, PRINTS[name]), "--global 1 --local 1", *flags, n=7)
        assert pool.ask(*words)["output"] == "7% of %%%, 8%\n"


def test_a_percent_sign_in_a_macro_keeps_a_kernel_from_intels_runtime(intel):
    text = '#define SAY(n) printf("%% %d\\n", n)\nkernel void k(int n) { SAY(n); }'
    words = intel.words(intel.write("say.cl", text), "--global 1", "--dry-run", n=7)
    (decision,) = json.loads(intel.call(*words, "--json", status=None).stdout)["decisions"]
    assert "printf at say.cl:2" in candidates(decision)["intel-cpu/cpu0"]["rejected"]
