"""The program as a whole: help, exit statuses and the benchmark."""

import re
import subprocess

import pytest

COMMANDS = [
    "up",
    "broker",
    "worker",
    "run",
    "wait",
    "jobs",
    "cancel",
    "explain",
    "devices",
    "drain",
    "resume",
    "tuples",
    "bench",
]


def test_version_and_help_need_no_broker(empty):
    assert re.fullmatch(r"encke \d+\.\d+\.\d+\n", empty.call("--version").stdout)
    overview = empty.call("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert f"encke {command}" in empty.call(command, "--help").stdout
    assert "serve-echo" not in empty.call("bench", "--help").stdout


@pytest.mark.parametrize("words", ["", "tuples", "launch", "wait", "jobs extra", "up --leash"])
def test_a_wrong_command_line_is_status_2(empty, words):
    assert "--help" in empty.refusal(*words.split())
    assert "--help" in empty.ask("--json", *words.split(), status=2)["error"]


@pytest.mark.parametrize(
    "words", ["jobs", "devices", "wait j", "cancel j", "explain j", "drain w", "tuples rd t"]
)
def test_no_broker_is_status_3(empty, words):
    assert "broker.sock" in empty.refusal(*words.split(), status=3)


def test_run_without_a_broker_is_status_3(empty):
    assert "broker.sock" in empty.ask(*empty.count(), status=3)["error"]


@pytest.mark.parametrize("command", ["wait", "cancel", "explain", "drain", "resume"])
def test_an_unknown_name_is_status_2(shared, command):
    assert "unheard-of" in shared.refusal(command, "unheard-of")


def test_the_flag_overrides_the_environment_and_a_list_is_tried_in_turn(shared):
    real = shared.environment["ENCKE_BROKER"]
    shared.call("--broker", "unix:absent.sock", "devices", status=3)
    assert shared.ask("devices", "--broker", f"unix:absent.sock,{real}")["devices"]


def test_a_detached_run_prints_only_its_id(shared):
    done = shared.call(*shared.count(), "--detach", "--out", "values=later.npy")
    job_id = done.stdout.removesuffix("\n")
    assert f"encke wait {job_id} --out values=later.npy" in done.stderr
    assert shared.collect(job_id) == shared.jobs()[job_id]
    assert re.search(f"{job_id} +succeeded +count +solo/cpu0", shared.call("jobs").stdout)


def test_a_report_that_cannot_be_written_is_a_failure(shared):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [shared.program, "devices"], env=shared.environment, stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert b"standard output" in done.stderr


def test_bench_reports_its_figures_and_cleans_up(empty):
    report = empty.ask("bench", "--quick")
    assert 0 < report["p50_us"] <= report["p99_us"]
    assert min(report["jobs_per_s"], report["bulk_ms"], report["echo_us"]) > 0
    assert list(empty.folder.iterdir()) == []


def test_bench_shows_that_a_chain_moves_its_grid_once(empty):
    runs = empty.ask("bench", "--chain", "--quick")["runs"]
    moved = {run["way"]: run["grids_moved"] for run in runs}
    assert moved["round_trips"] == 20
    assert moved["loop"] in (1, 2), "the put, and perhaps a move to the other worker"
    assert 1 <= moved["chain"] <= 3
