"""Autotuning through the built program: the search, what it trusts, and what jobs then run."""

import itertools
import sys

import numpy as np
import pytest

from harness import KERNELS, LARGE, ROOT, candidates
from local_pool import until
from opencl_client import adding

ROUNDS = 200


def flags(pool, modes, n=256, rounds=ROUNDS, values=None):
    arguments = {"n": n, "rounds": rounds, "values": values or f"@{pool.values(n)}"}
    launch = f"--global {n} --tune MODE={modes} --arg halves=zeros:{n}"
    return pool.words(KERNELS / "tunable.cl", launch, **arguments)[1:]


def run(pool, modes, *more, n=256, **options):
    """Checks the job's result."""
    job = pool.ask("run", *flags(pool, modes, n, **options), *more, "--out", "values=got.npy")
    pool.assert_counted("got.npy", 1, n)
    return job


def runs_of(kind):
    return {each["configuration"]: each for each in kind["problems"][-1]["runs"]}


@pytest.fixture(scope="module")
def solo(open_pool):
    with open_pool() as pool:
        pool.start_broker()
        pool.start_worker("solo", calibrate=True)
        yield pool


def test_wrong_configurations_are_dropped_with_their_reasons_and_jobs_use_the_best(solo):
    modes = "0,1,2,3,4,5,6,7"
    assert run(solo, modes)["configuration"] is None
    (kind,) = solo.ask("tune", *flags(solo, modes))["kinds"]
    runs = runs_of(kind)
    reasons = {
        "MODE=3": "`values` is not the first configuration's: byte 1020 differs",
        "MODE=4": "`halves` is not the first configuration's: element",
        "MODE=5": "crashed",
        "MODE=6": "stopped after 2",
        "MODE=7": "this one does not build",
    }
    assert set(runs) == {"MODE=1", "MODE=2", *reasons}
    for name, reason in reasons.items():
        assert reason in runs[name]["dropped"]
    assert runs["MODE=1"]["dropped"] is runs["MODE=2"]["dropped"] is None

    best = kind["problems"][0]["best"]["configuration"]
    job = run(solo, modes)
    assert job["configuration"] == best in ("MODE=1", "MODE=2")
    assert job["gain"] == kind["problems"][0]["gain"] > 1
    assert f"solo/cpu0 ({best}, " in solo.call("explain", job["id"]).stdout
    assert f" {best}\n" in solo.call("model", "show", "--kernel", "add_one").stdout
    table = solo.call("tune", *flags(solo, modes)).stdout
    assert f"* {best} " in table and "the first" in table and "dropped: " in table
    assert solo.devices()[0]["state"] == "ready"


def test_a_tolerance_of_zero_asks_for_the_same_bits(solo):
    (kind,) = solo.ask("tune", *flags(solo, "0,1,2"), "--tune-tolerance", 0)["kinds"]
    assert "tolerance of 0" in runs_of(kind)["MODE=1"]["dropped"]
    assert run(solo, "0,1,2", "--tune-tolerance", 0)["configuration"] == "MODE=2"


def test_the_best_is_checked_again_at_another_size_before_it_is_trusted_there(solo):
    solo.call("tune", *flags(solo, "0,8"))
    assert run(solo, "0,8")["configuration"] == "MODE=8"
    for n, trusted in ((258, True), (259, False)):
        first = run(solo, "0,8", n=n)
        assert first["configuration"] is None
        trial = solo.decisions(first["id"])[0]["trial"]
        assert (trial["configuration"], trial["dropped"] is None) == ("MODE=8", trusted)
        assert run(solo, "0,8", n=n)["configuration"] == ("MODE=8" if trusted else None)


def test_a_trusted_configuration_that_crashes_a_job_gives_way_to_the_first(solo):
    solo.call("tune", *flags(solo, "2,8", n=LARGE, rounds=1))
    assert run(solo, "2,8", n=LARGE, rounds=1)["configuration"] == "MODE=8"
    np.save(solo.folder / "negative.npy", np.full(LARGE, -5, np.int32))
    words = flags(solo, "2,8", n=LARGE, rounds=1, values="@negative.npy")
    job = solo.ask("run", *words, "--out", "values=got.npy")
    assert (job["attempts"], job["configuration"]) == (2, None)
    assert set(solo.load("got.npy")) == {-4}
    assert run(solo, "2,8", n=LARGE, rounds=1)["attempts"] == 1


def checked_job(pool, modes, **options):
    """The first job that compares its configuration with the reference, which is MODE=1."""
    # Long jobs of the reference soon earn the time for that. A later check would take far longer
    # to earn, since it must also repay the builds of the one before.
    long_job = [
        "-D" if word == "--tune" else word for word in flags(pool, "1", rounds=1000 * ROUNDS)
    ]

    def attempt():
        pool.call("run", *long_job)
        job = pool.ask("run", *flags(pool, modes, **options), "--out", "values=got.npy")
        return job if pool.decisions(job["id"])[0]["trial"] else None

    return until("a check", attempt)


def test_a_configuration_that_passes_a_check_on_a_jobs_inputs_runs_that_job(solo):
    solo.call("tune", *flags(solo, "1,8"))
    job = checked_job(solo, "1,8")
    assert (job["attempts"], job["configuration"]) == (1, "MODE=8")
    solo.assert_counted("got.npy")


def test_a_configuration_that_is_wrong_for_other_values_is_found_out_and_never_trusted_again(solo):
    for n in (256, 4096):
        solo.call("tune", *flags(solo, "1,9", n=n))
    np.save(solo.folder / "negative.npy", np.full(256, -5, np.int32))
    job = checked_job(solo, "1,9", values="@negative.npy")
    assert (job["attempts"], job["configuration"]) == (2, None)
    assert set(solo.load("got.npy")) == {-4}
    assert "`values` is not the first configuration's" in solo.call("explain", job["id"]).stdout

    assert run(solo, "1,9", n=4096)["configuration"] is None
    (kind,) = solo.ask("tune", *flags(solo, "1,9", n=4096))["kinds"]
    assert "on a job's inputs" in runs_of(kind)["MODE=9"]["dropped"]
    solo.call("tune", *flags(solo, "1,9", n=LARGE, rounds=1))
    assert run(solo, "1,9", n=LARGE, rounds=1)["configuration"] is None


def test_a_float_of_another_class_is_another_problem(solo):
    source = """kernel void scale(float beta, global float* y) {
      for (volatile int spin = 0; spin < (FAST ? 0 : 10000); ++spin) {}
      if (FAST || beta != 0) y[get_global_id(0)] *= beta;
    }"""
    np.save(solo.folder / "ones.npy", np.ones(64, np.float32))
    words = [
        solo.write("scale.cl", source),
        *["--tune", "FAST=0,1", "--global", "64", "--arg", "y=@ones.npy"],
    ]
    solo.call("tune", *words, "--arg", "beta=2")
    for beta, configuration, y in ((3, "FAST=1", 3), (0, None, 1), (0, None, 1)):
        job = solo.ask("run", *words, "--arg", f"beta={beta}", "--out", "y=got.npy")
        assert (job["configuration"], set(solo.load("got.npy"))) == (configuration, {y})


def test_outputs_that_are_all_zeros_prove_nothing(solo):
    source = solo.write("copy.cl", "kernel void k(global int* x) { x[0] *= K; }")
    words = [source, "--global", 1, "--arg", "x=zeros:1", "--tune", "K=1,2"]
    assert "give real inputs" in solo.call("tune", *words, status=1).stdout
    assert solo.ask("run", *words)["configuration"] is None


def test_ordinary_jobs_explore_within_a_tenth_of_their_time(solo):
    source = (KERNELS / "tunable.cl").read_text().replace("add_one", "explored")
    words = [solo.write("explored.cl", source), *flags(solo, "0,1", rounds=20000)[1:]]
    jobs = []

    def is_tuned():
        jobs.append(solo.ask("run", *words, "--out", "values=got.npy"))
        solo.assert_counted("got.npy")
        return jobs[-1]["configuration"] == "MODE=1"

    until("a tuned job", is_tuned)
    decisions = [solo.decisions(job["id"])[0] for job in jobs]
    # The last job is tuned, so it may carry a check of its own configuration.
    (position,) = (i for i, decision in enumerate(decisions[:-1]) if decision["trial"])
    before = sum(decision["actual"]["run"] for decision in decisions[:position])
    assert before >= 10 * 3 * min(decision["actual"]["run"] for decision in decisions[:position])


def test_results_outlive_restarts_serve_identical_devices_and_decide_placement(empty):
    empty.secure()
    workers = [empty.join(name) for name in ("a", "b")]
    other = {"POCL_MAX_PTHREAD_COUNT": "1"}
    empty.join("narrow", environment=other)
    ann, bob = empty.token("client", "ann"), empty.token("client", "bob")
    modes = "0,1,2,3"
    with empty.holding(ann):
        (kind,) = empty.ask("tune", *flags(empty, modes), "--require", "worker!=narrow")["kinds"]
        assert kind["devices"] == ["a/cpu0", "b/cpu0"] and len(runs_of(kind)) == 3
        assert {job["worker"] for job in empty.jobs().values()} == {"a", "b"}
    best = kind["problems"][0]["best"]

    for worker in workers:
        worker.kill()
    empty.broker.kill()
    empty.start_broker("--listen", empty.address)
    empty.join("c")
    until("both devices", lambda: {"c", "narrow"} <= {each["worker"] for each in empty.devices()})
    with empty.holding(ann):
        (plan,) = empty.ask("run", *flags(empty, modes), "--dry-run")["decisions"]
        assert candidates(plan)["c/cpu0"]["predicted"]["run"] == pytest.approx(best["seconds"])
        assert candidates(plan)["narrow/cpu0"]["configuration"] is None
        assert run(empty, modes, "--require", "worker=c")["configuration"] == best["configuration"]
        words = [*flags(empty, modes), "--require", "worker=narrow", "--runs", 1]
        (kind,) = empty.ask("tune", *words)["kinds"]
        assert list(runs_of(kind)) == [best["configuration"]]
        assert len(empty.ask("model", "show")["tuned"]) == 2
    with empty.holding(bob):
        assert run(empty, modes, "--require", "worker=c")["configuration"] is None
        assert "only an admin" in empty.refusal("model", "show")


def test_a_backup_has_the_results(solo, pool):
    solo.call("tune", *flags(solo, "0,2"))
    solo.call("backup", pool.folder / "pool.backup")
    pool.call("restore", "pool.backup")
    assert pool.ask("model", "show")["tuned"] == solo.ask("model", "show")["tuned"] != []


def test_sizes_and_local_memory_follow_the_parameters(hardware):
    source = """kernel void sums(global const int* in, local int* part, global int* out) {
      const int own = get_local_id(0);
      for (int i = 0; i < EACH; ++i) part[own * EACH + i] = in[get_global_id(0) * EACH + i];
      barrier(CLK_LOCAL_MEM_FENCE);
      int sum = 0;
      for (int i = 0; own == 0 && i < GROUP * EACH; ++i) sum += part[i];
      atomic_add(out, sum);
    }"""
    launch = "--global 4096/EACH --local GROUP --tune GROUP=4,48,64,8192 --tune EACH=1,4"
    arguments = {"in": f"@{hardware.values(4096)}", "part": "local:4*GROUP*EACH", "out": "zeros:1"}
    words = hardware.words(hardware.write("sums.cl", source), launch, **arguments)
    (kind,) = hardware.ask("tune", *words[1:], "--tune-if", "GROUP*EACH!=16")["kinds"]
    assert {name: each["dropped"] for name, each in runs_of(kind).items()} == {
        "GROUP=64 EACH=1": None,
        "GROUP=64 EACH=4": None,
    }
    hardware.call(*words, "--tune-if", "GROUP*EACH!=16", "--out", "out=out.npy")
    assert hardware.load("out.npy") == sum(range(4096))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--tune MODE=0,1 -D MODE=2", "both defined and tuned"),
        ("--tune MODE=0,1 --tune-if MODE>1", "no configuration meets"),
        ("--tune MODE=0,1 --local TILE", "TILE is not one of the parameters"),
        ("--tune MODE=0 --tune G=3,4 --local G", "with MODE=0 G=3: the local size 3 does not"),
        ("--tune-if MODE>1", "nothing is tuned"),
        (" ".join(f"--tune P{i}=0,1,2,3,4,5,6,7,8,9" for i in range(30)), "more than 100000"),
    ],
    ids=range(6),
)
def test_a_bad_space_is_refused(solo, words, reason):
    arguments = ["--arg", "n=8", "--arg", "rounds=1", "--arg", "values=zeros:8", "--global", 8]
    for command in ("run", "tune"):
        given = [command, KERNELS / "tunable.cl", *arguments, "--arg", "halves=zeros:8"]
        assert reason in solo.refusal(*given, *words.split())


def test_the_examples_give_numpys_results_with_what_was_found(solo):
    random = np.random.default_rng(1)
    a, b = random.standard_normal((2, 64, 64), np.float32)
    launch = "--global 64/WIDTH,64/HEIGHT --local TILE/WIDTH,TILE/HEIGHT --tune TILE=8,32"
    launch += " --tune DEPTH=4,16 --tune WIDTH=1,4 --tune HEIGHT=1,2"
    source, arguments = ROOT / "examples/tuning/matmul.cl", {"n": 64, "a": a, "b": b, "c": "like:a"}
    (kind,) = solo.ask("tune", *solo.words(source, launch, **arguments)[1:], "--runs", 2)["kinds"]
    assert [each["dropped"] for each in runs_of(kind).values()] == [None, None]
    np.testing.assert_allclose(solo.compute(source, launch, "c", **arguments)[0], a @ b, atol=1e-4)

    image, weights = random.random((38, 38), np.float32), random.random((7, 7), np.float32)
    expected = (np.lib.stride_tricks.sliding_window_view(image, (7, 7)) * weights).sum(axis=(2, 3))
    launch = "--global 16,16 --local 8,4 -D GROUP_X=8 -D GROUP_Y=4 -D WIDTH=2 -D HEIGHT=2"
    arguments = {"n": 32, "image": image, "weights": weights, "out": "zeros:32,32"}
    source = ROOT / "examples/tuning/convolution.cl"
    (out,) = solo.compute(source, launch + " --tune STAGED=1,0", "out", **arguments)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


def test_python_tunes_and_then_runs_the_best(solo, build):
    program = f"""
import encke, numpy as np, pickle
with encke.connect() as pool:
    source = open({str(KERNELS / "tunable.cl")!r}).read()
    kernel = pool.kernel(source, tune={{"MODE": [0, 1, 3], "G": range(16, 33, 16)}}, tune_if="G<32")
    add = kernel.launch(global_size=256, local_size="G")
    values, halves = pool.array(np.arange(256, dtype=np.int32)), np.zeros(256, np.float32)
    (found,) = add.tune(256, {ROUNDS}, values, halves)
    assert (found.best, list(found.dropped)) == ("MODE=1 G=16", ["MODE=3 G=16"]), found
    assert add(256, {ROUNDS}, values, halves).variant == found.best
    assert (values.read() == np.arange(256) + 1).all()
    again = pickle.loads(pickle.dumps(add))
    assert again(256, {ROUNDS}, values.read(), halves).variant == found.best
"""
    python = solo.spawn(
        "python", [sys.executable, "-c", program], {"PYTHONPATH": f"{build}/python"}
    )
    assert python.wait() == 0, python.log()


def test_a_suggestion_from_tables_needs_no_broker(empty):
    space = empty.write("space.csv", "tile,unroll\n8,1\n16,1\n16,2\n")
    seen = empty.write("seen.csv", "tile,unroll,device,seconds\n8,1,a,2\n16,2,a,1\n")
    words = ["model", "suggest", "--space", space, "--history", seen, "--device"]
    assert empty.call(*words, "a").stdout == "tile,unroll\n16,1\n"
    assert empty.call(*words, "b").stdout == "tile,unroll\n16,2\n"


def test_a_configuration_that_does_not_build_is_not_blamed_for_writing_an_input(solo):
    source = solo.folder / "doubled.cl"
    source.write_text(
        "kernel void doubled(global const int* in, global int* out) {\n"
        "#if V == 2\n  out[0] = undeclared;\n#endif\n"
        "  out[get_global_id(0)] = 2 * in[get_global_id(0)];\n}\n"
    )
    np.save(solo.folder / "in.npy", np.arange(64, dtype=np.int32))
    words = "--tune V=1,2 --global 64 --arg in=@in.npy --arg out=like:in"
    (kind,) = solo.ask("tune", source, *words.split())["kinds"]
    assert "undeclared" in runs_of(kind)["V=2"]["dropped"]


def test_a_program_has_local_sizes_tried_only_for_a_kernel_that_ignores_its_groups(empty):
    empty.start_broker()
    empty.start_worker("solo", environment={"POCL_CACHE_DIR": ""})

    def sizes_built(kernel):
        """PoCL's cache has a folder for each local size that a kernel has run with."""
        built = empty.folder.glob(f"**/{kernel}/*-1-1-*/{kernel}.so")
        return {library.parent.name for library in built}

    with adding(empty, program="spins_at_each_line") as add:
        totals = itertools.count(2, 2)

        def two_more_sizes():
            for _ in range(20):
                assert add() == next(totals)
            return len(sizes_built("ungrouped")) > 2

        until("two sizes to be tried", two_more_sizes)
        assert add() == next(totals)
        assert len(sizes_built("grouped")) == 1
