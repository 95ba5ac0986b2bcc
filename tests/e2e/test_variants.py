"""A job carries several implementations, and the broker chooses one with its device."""

import json
import re

import numpy as np
import pytest

from harness import STALLING

PLAIN = """
kernel void scale(float a, global const float* x, global float* y) {
  for (int i = get_global_id(0) * EACH; i < (get_global_id(0) + 1) * EACH; ++i) {
    for (volatile int pause = 0; pause < PAUSE; ++pause) {}
    y[i] = a * x[i];
  }
}
"""
STAGED = """
__global__ void staged(float* out, double factor, const float* x, int n) {
  extern __shared__ float tile[];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x] = i < n ? x[i] : 0;
  if (i < n) out[i] = factor * tile[threadIdx.x];
}
"""
X = np.arange(64, dtype=np.float32)


def variant(pool, path="other.json", **fields):
    return ["--variant", pool.write(path, json.dumps(fields))]


def words(pool, *flags, source=PLAIN, pause=0):
    launch = f"--global 64 -D EACH=1 -D PAUSE={pause}"
    return pool.words(pool.write("scale.cl", source), launch, *flags, a=3, x=X, y="like:x")


def scale(pool, *flags, **options):
    job = pool.ask(*words(pool, *flags, **options), "--out", "y=scaled.npy")
    assert pool.load("scaled.npy").tolist() == (3 * X).tolist()
    (pool.folder / "scaled.npy").unlink()
    return job


def test_a_variant_has_its_own_language_launch_and_arguments(shared):
    shared.write("cuda/staged.cu", STAGED)
    fields = {"source": "staged.cu", "grid": 3, "block": 24, "shared": 96}
    flags = variant(shared, "cuda/tiled.json", **fields, args={"out": "y", "factor": "a", "n": 64})
    job = scale(shared, *flags, source=PLAIN.replace("y[i] =", "oops ="))
    assert (job["variant"], job["ported_to"], job["attempts"]) == ("tiled", "opencl", 2)
    assert [decision["failure"] for decision in shared.decisions(job["id"])] == ["build", None]
    assert "solo/cpu0 (tiled, ported to opencl)" in shared.call("explain", job["id"]).stdout


def test_the_quicker_variant_comes_to_be_chosen(shared):
    flags = variant(shared, name="brisk", defines={"EACH": 4, "PAUSE": 0}, **{"global": 16})
    jobs = [scale(shared, *flags, pause=300_000) for _ in range(6)]
    assert [job["variant"] for job in jobs[-2:]] == ["brisk", "brisk"]
    (decision,) = shared.decisions(jobs[-1]["id"])
    assert [candidate["variant"] for candidate in decision["candidates"]] == ["brisk", None]


def test_a_device_takes_the_variant_in_its_language_rather_than_a_port(pool):
    pool.start_gpu("a")
    pool.write("staged.cu", STAGED)
    fields = {"source": "staged.cu", "block": 32, "shared": 128, "args": ["y", "a", "x", 60]}
    flags = [*variant(pool, **fields), "--prefer", "kind=gpu"]
    job = pool.ask(*words(pool, *flags))
    assert (job["device"], job["variant"], job["ported_to"]) == ("a/gpu0", "other", None)
    assert re.search(r"<<<2,1,1 32,1,1 128>>> \[0,0\] \S+ \[0,\d+\] 60 ", job["output"])

    job = scale(
        pool, *variant(pool, **fields, require="rack=9"), "--prefer", "kind=gpu", "--no-port"
    )
    assert job["device"] == "a/cpu0"
    assert "the variant requires rack=9" in pool.decisions(job["id"])[0]["fallback"]


def test_a_build_failure_on_one_device_is_a_reason_to_try_another(pool):
    pool.start_worker("fussy", environment={**STALLING, "POCL_DEVICES": "basic"})
    pool.start_worker("easy")
    job = scale(pool, "--prefer", "worker=fussy", source="#ifdef STALL\n#error no\n#endif" + PLAIN)
    assert (job["worker"], job["attempts"]) == ("easy", 2)


def test_a_detached_job_keeps_its_variants_over_a_restart(pool):
    flags = variant(pool, defines=["PAUSE=0"])
    job_id = pool.ask(*words(pool, *flags, "--detach", pause="oops"))["id"]
    pool.broker.kill()
    pool.start_broker()
    pool.start_worker("late")
    assert pool.ask("wait", job_id, "--out", "y=late.npy")["variant"] == "other"
    assert pool.load("late.npy").tolist() == (3 * X).tolist()


def test_a_variants_file_as_people_save_it(shared):
    text = '\ufeff{\r\n\r\n  // No pause\r\n  "Defines": "PAUSE=0", "Build-Options": ["-w"]\r\n}'
    flags = ["--variant", shared.write("SAVED.JSON", text)]
    assert scale(shared, *flags, pause="oops")["variant"] == "SAVED"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ('{"block": 8,}', "not JSON.*line 1"),
        ("[" * 100_000, "one object|not JSON"),
        ('{"blocks": 8}', '"blocks".*has only.* block,'),
        ('{"source": "nowhere.cu"}', "nowhere.cu.*No such"),
        ('{"local": 48}', "48 does not divide"),
        ('{"args": {"y": "zeros:64"}}', "y is a buffer"),
        ('{"args": {"b": 1}}', "no parameter .b"),
        ('{"source": "staged.cu", "block": 8, "shared": 32}', "no argument for its parameter .out"),
        ('{"require": "kind=abacus"}', "abacus"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_variant_is_named_with_the_cause(shared, text, cause):
    shared.write("staged.cu", STAGED)
    refusal = shared.refusal(*words(shared, "--variant", shared.write("wrong.json", text)))
    assert re.search(f"variant wrong.*({cause})", refusal)


@pytest.mark.parametrize("size", ["16", 16.0, ["16"], [16.0], "16.0", [" 16 "]])
def test_a_variants_sizes_may_be_text_or_reals(shared, size):
    job = scale(shared, *variant(shared, local=size, require="kind=cpu"), "--require", "kind=cpu")
    assert job["state"] == "succeeded"


@pytest.mark.parametrize(
    ("size", "message"), [(16.5, "'16.5' is not a size"), ([[16]], "with arrays")]
)
def test_a_variants_wrong_size_is_named(shared, size, message):
    assert message in shared.refusal(*words(shared, *variant(shared, local=size)))
