"""What the pool learns of its kernels and devices, and how it places by that."""

import csv
import io
import json
import signal

import pytest

from harness import LARGE, SMALL, STALLING, candidates, executors, oclgrind_library
from local_pool import POCL_ICD, until

HEADER = "kernel,device,device_kind,work_items,group_size,bytes,scalars,seconds\n"


def models(pool):
    return {
        (model["kernel"], model["device"]): model for model in pool.ask("model", "show")["models"]
    }


def await_runs(pool, device, runs):
    until(f"{runs} runs", lambda: models(pool).get(("count", device), {}).get("runs") == runs)


def quote(pool, device, size=SMALL):
    (decision,) = pool.ask(*pool.count(size=size), "--dry-run")["decisions"]
    return candidates(decision)[device]


def test_calibration_keeps_a_new_kernels_first_job_off_an_emulator(pool):
    vendor = pool.folder / pool.write("oclgrind.icd", oclgrind_library())
    pool.start_worker("emulator", environment={"OCL_ICD_VENDORS": str(vendor)}, calibrate=True)
    pool.start_worker("real", calibrate=True)
    slow, fast = (device["calibration"] for device in pool.devices())
    assert all(value >= 0 for value in [*slow.values(), *fast.values()])
    job = pool.run_count(size=16 * LARGE)
    assert job["worker"] == "real"
    quotes = candidates(pool.decisions(job["id"])[0])
    assert [quote["basis"] for quote in quotes.values()] == ["calibration"] * 2
    # The two intervals are so wide that they may overlap when a busy host slows the real device.
    assert quotes["emulator/cpu0"]["run_interval"][0] > quotes["real/cpu0"]["predicted"]["run"]


def test_a_workers_devices_appear_together(pool):
    pool.write("vendors/a-oclgrind.icd", oclgrind_library())
    pool.write("vendors/pocl.icd", POCL_ICD.read_text())
    vendors = {"OCL_ICD_VENDORS": str(pool.folder / "vendors")}
    job_id = pool.submit(size=16 * LARGE)
    pool.start_worker("both", environment=vendors, calibrate=True)
    assert len(pool.decisions(job_id)[0]["candidates"]) == 2
    assert pool.collect(job_id, size=16 * LARGE)["device"] == "both/cpu1"


def test_a_device_that_cannot_be_calibrated_is_offered_all_the_same(pool):
    broken = {"POCL_EXTRA_BUILD_FLAGS": "-Dencke_gauge=1"}
    worker = pool.start_worker("odd", environment=broken, calibrate=True)
    assert "could not be calibrated" in worker.log()
    assert pool.devices()[0]["calibration"] is None
    pool.run_count()


def test_models_and_calibrations_survive_restarts(pool):
    worker = pool.start_worker("solo", calibrate=True)
    calibration = pool.devices()[0]["calibration"]
    for size in (SMALL, SMALL, LARGE):
        pool.run_count(size=size)
    await_runs(pool, "solo/cpu0", 3)
    assert quote(pool, "solo/cpu0")["predicted"]["build"] == 0
    assert "solo/cpu0" in pool.call("model", "show", "--kernel", "count").stdout
    trace = pool.call("model", "export").stdout
    assert pool.ask("model", "import", pool.write("own.csv", trace))["models"] == 0
    for daemon in (worker, pool.broker):
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.wait() == 0

    # The broker keeps them without the worker, and the worker without the broker.
    pool.start_broker()
    assert pool.call("model", "export").stdout == trace
    pool.broker.kill()
    (pool.folder / "broker").rename(pool.folder / "old-broker")
    pool.start_broker()
    assert models(pool) == {}
    pool.start_worker("solo", calibrate=True)
    assert pool.devices()[0]["calibration"] == calibration
    assert pool.call("model", "export").stdout == trace
    assert quote(pool, "solo/cpu0")["predicted"]["build"] > 0
    pool.run_count()
    await_runs(pool, "solo/cpu0", 4)


def test_a_damaged_file_of_models_is_set_aside_and_a_newer_one_refused(pool):
    pool.write("newer/models", "encke-models 2\n")
    assert "newer release" in pool.refusal("worker", "--name", "newer", "--state", "newer")
    assert (pool.folder / "newer/models").read_text() == "encke-models 2\n"
    pool.write("worker-solo/models", b"encke-models 1\n\xff\xff")
    assert "damaged" in pool.start_worker("solo").log()
    assert (pool.folder / "worker-solo/models.damaged").exists()


def test_an_identical_device_shares_what_another_has_learned(pool):
    pool.start_worker("first")
    pool.run_count()
    await_runs(pool, "first/cpu0", 1)
    pool.start_worker("twin")
    first, twin = quote(pool, "first/cpu0"), quote(pool, "twin/cpu0")
    assert (twin["basis"], twin["predicted"]["run"]) == ("history", first["predicted"]["run"])
    assert twin["predicted"]["build"] > 0


def test_an_imported_trace_steers_placement_as_predict_says(pool):
    pool.start_worker("solo")
    quote(pool, "solo/cpu0")
    rows = "".join(f"count,solo/cpu0,cpu,{n},,{4 * n},1,{n / 100}\n" for n in (16, 64, 1024, 4096))
    pool.write("seen.csv", HEADER + rows + "other,elsewhere,gpu,1,,,,1\n")
    for _ in range(2):
        assert pool.ask("model", "import", "seen.csv") == {"runs": 5, "models": 2, "present": 1}
    assert sorted(model["runs"] for model in models(pool).values()) == [1, 4]

    pool.write("asked.csv", HEADER + f"count,solo/cpu0,cpu,{SMALL},,{4 * SMALL},1\n")
    words = ["model", "predict", "--history", "seen.csv", "--query", "asked.csv"]
    (answer,) = csv.DictReader(io.StringIO(pool.call(*words, "--broker", "unix:none").stdout))
    assert float(answer["seconds"]) == pytest.approx(SMALL / 100, rel=0.02)
    placed = quote(pool, "solo/cpu0")
    assert placed["basis"] == answer["basis"] == "history at another size"
    assert placed["predicted"]["run"] == pytest.approx(float(answer["seconds"]))

    pool.call("model", "export", "saved.csv")
    pool.call("model", "import", "saved.csv")
    assert pool.call("model", "export").stdout == (pool.folder / "saved.csv").read_text()


def test_predict_says_what_it_had_to_assume(empty):
    empty.write("seen.csv", HEADER + f"k@{'a' * 32},d,gpu,8,,,1 2,5\n")
    empty.write(
        "asked.csv", "kernel,device,device_kind,work_items,scalar\nk,d,gpu,8,\nj,e,gpu,8,\n"
    )
    done = empty.call("model", "predict", "--history", "seen.csv", "--query", "asked.csv")
    assert next(csv.DictReader(io.StringIO(done.stdout)))["seconds"].startswith(("5", "4.9"))
    for remark in ("no column named scalars", "kernel 'j'", "device 'e'", "'k' has 2 scalars"):
        assert remark in done.stderr


def test_a_malformed_trace_names_its_line_and_imports_nothing(pool):
    pool.write("bad.csv", HEADER + "k,d,gpu,1,,,,1\nk,d,gpu,2,,,,fast\n")
    assert "bad.csv: line 3: seconds is 'fast'" in pool.refusal("model", "import", "bad.csv")
    assert models(pool) == {}
    assert "there is no model of 'k'" in pool.refusal("model", "show", "--kernel", "k")


@pytest.mark.parametrize("detach", [True, False], ids=["detached", "attached"])
def test_a_job_that_stalls_is_raced_and_the_first_result_wins(pool, detach):
    stalling = pool.start_worker("stalling", environment=STALLING)
    pool.start_worker("spare")
    for name in ("stalling", "spare") * 2:
        pool.run_count("--require", f"worker={name}", size=LARGE)
    before = executors(stalling)
    pool.call("drain", "spare")
    flags = ["--id", "late"]
    if detach:
        pool.submit(*flags, step=2, size=LARGE)
    client = pool.start(
        *(["wait", "late"] if detach else [*pool.count(2, LARGE), *flags]),
        *["--out", "values=raced.npy", "--json"],
    )
    pool.await_state("late", "running")
    pool.call("resume", "spare")

    assert client.wait() == 0, client.log()
    pool.assert_counted("raced.npy", 2, LARGE)
    job = json.loads(client.output())
    assert (job["worker"], job["attempts"]) == ("spare", 2)
    first, second = pool.decisions("late")
    assert (first["chosen"], first["failure"]) == ("stalling/cpu0", "recalled")
    assert second["racing"] and "the first result wins" in second["fallback"]
    until("the loser to be stopped", lambda: not set(before) & set(executors(stalling)))
    # What it had taken by then is learned too.
    await_runs(pool, "stalling/cpu0", 3)


def test_a_query_finds_its_kernel_and_device_in_any_letter_case(empty):
    header = "kernel,device,device_kind,work_items"
    history = empty.write("history.csv", f"{header},seconds\nblur,lab,gpu,64,0.5\n")
    answers = []
    for row in ("blur,lab", "Blur\u00a0,LAB"):
        query = empty.write("query.csv", f"{header}\n{row},gpu,64\n")
        done = empty.call("model", "predict", "--history", history, "--query", query, "--json")
        answers.append((done.stdout, done.stderr))
    assert answers[0] == answers[1]
