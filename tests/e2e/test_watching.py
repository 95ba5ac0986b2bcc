"""Seeing what a pool does: jobs, top, trace, logs and doctor."""

import json
import os
import pty
import resource
import subprocess
import termios
from pathlib import Path

import pytest

from harness import LARGE, has_sandbox
from local_pool import until


@pytest.fixture(scope="module")
def lab(open_pool):
    """Ann's job `moved` has lost the worker `doomed`, and then ran on `spare`."""
    with open_pool() as pool:
        pool.secure("--log-format", "json", "--log-jobs")
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        pool.spare = pool.join("spare", "--log-jobs")
        doomed = pool.join("doomed", environment={"POCL_EXTRA_BUILD_FLAGS": "-DSTALL"})
        with pool.holding(pool.ann):
            pool.submit("--id", "moved", "--prefer", "worker=doomed", step=2, size=LARGE)
            pool.await_state("moved", "running")
            doomed.kill()
            pool.collect("moved", step=2, size=LARGE)
            pool.ran = [pool.run_count()["id"] for _ in range(4)]
            pool.waiting = pool.submit("--require", "kind=fpga")
        yield pool


def listed(pool, *flags):
    return [job["id"] for job in pool.ask("jobs", *flags)["jobs"]]


def test_jobs_filters(lab):
    with lab.holding(lab.ann):
        assert listed(lab) == [lab.waiting, "moved", *lab.ran]
        assert listed(lab, "--state", "Pending,failed") == [lab.waiting]
        assert listed(lab, "--worker", "spare/cpu0", "--kernel", "count") == ["moved", *lab.ran]
        assert listed(lab, "--kernel", "other") == listed(lab, "--since", "1us") == []
        assert "no --state 'done'" in lab.refusal("jobs", "--state", "done")
        assert "only an admin" in lab.refusal("jobs", "--all-users")
    assert listed(lab) == []
    assert {job["user"] for job in lab.ask("jobs", "--all-users")["jobs"]} == {"ann"}


def test_jobs_pages_from_the_newest(lab):
    pages, more = [], []
    with lab.holding(lab.ann):
        while not pages or more:
            page = lab.ask("jobs", "--limit", 4, *more)
            pages.append([job["id"] for job in page["jobs"]])
            more = ["--page", page["next_page"]] if page["next_page"] else []
    assert pages == [[lab.waiting, *lab.ran[:0:-1]], [lab.ran[0], "moved"]]


def test_only_a_made_up_id_can_be_shortened(lab):
    with lab.holding(lab.ann):
        assert lab.ask("explain", lab.ran[0][:8])["job"]["id"] == lab.ran[0]
        assert lab.ask("wait", lab.ran[1][:6])["id"] == lab.ran[1]
        assert "there is no job move;" in lab.refusal("cancel", "move")
    with lab.holding(lab.token("client")):
        assert "there is no job" in lab.refusal("explain", lab.ran[0][:8])
        for twin in ("abcd000000000001", "abcd000000000002"):
            lab.collect(lab.submit("--id", twin, "--require", "worker=spare"))
        assert "several jobs start with abcd" in lab.refusal("cancel", "abcd")


def test_top_shows_each_user_only_their_own_jobs(lab):
    seen = {
        name: lab.ask("top", "--token", token)
        for name, token in (("ann", lab.ann), ("bob", lab.bob))
    }
    for report in seen.values():
        assert report["jobs"]["waiting"] == 1
        assert [device["id"] for device in report["devices"]] == ["spare/cpu0"]
        assert [(one["place"], one["failure"]) for one in report["failovers"]] == [
            ("doomed/cpu0", "worker_lost")
        ]
        assert sum(rail["bytes"] for rail in report["rails"]) == 4 * LARGE
    assert seen["ann"]["failovers"][0]["job"] == "moved"
    assert "moved" not in json.dumps(seen["bob"])


def last_screen(lab, lines, columns):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (lines, columns))
    words = [lab.program, "top", "--interval", "100ms", "--count", "2"]
    subprocess.run(words, env=lab.environment, stdout=theirs, check=True)
    shown = ""
    while shown.count("\x1b[?7h") < 2:
        shown += os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    return shown.split("\x1b[?7l")[2].removesuffix("\x1b[?7h")


def test_top_redraws_a_terminal_and_fits_it(lab):
    small = last_screen(lab, 6, 30).splitlines()
    assert (len(small), max(map(len, small))) == (5, 30)
    assert small[3].startswith("DEVICE")
    assert small[3].endswith("...")
    last = last_screen(lab, 24, 120)
    assert "spare/cpu0  ready  0%" in last
    assert "its worker was lost" in last


def test_a_trace_has_each_attempt_on_its_device(lab):
    lab.call("trace", "--token", lab.ann, "--out", "trace.json")
    events = json.loads((lab.folder / "trace.json").read_text())["traceEvents"]
    assert {event["args"]["name"] for event in events if event["ph"] == "M"} == {
        "jobs",
        "spare",
        "spare/cpu0",
    }
    stays = [event for event in events if event["ph"] == "X" and event["name"] == "count"]
    assert [stay["args"]["job"] for stay in stays] == ["moved", *lab.ran]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(stays, stays[1:], strict=False))
    runs = [event for event in events if event["name"] == "run"]
    assert [run["ts"] + run["dur"] for run in runs] == [stay["ts"] + stay["dur"] for stay in stays]
    life = next(event for event in events if event.get("args", {}).get("job") == "moved")
    assert life["args"]["attempt 1"].startswith("doomed/cpu0: its worker was lost")
    assert len(
        json.loads(lab.call("trace", "--token", lab.ann, lab.ran[0][:8]).stdout)["traceEvents"]
    ) < len(events)


def test_logs_carry_the_job(lab):
    records = [json.loads(line) for line in lab.broker.log().splitlines()]
    story = [record for record in records if record.get("job") == "moved"]
    assert [
        (one["message"].split(":")[0].split(" after")[0], one.get("device")) for one in story
    ] == [
        ("submitted count", None),
        ("attempt 1", "doomed/cpu0"),
        ("attempt 1 ended", "doomed/cpu0"),
        ("attempt 2", "spare/cpu0"),
        ("succeeded", "spare/cpu0"),
    ]
    line = "job=moved user=ann device=spare/cpu0 attempt 2 of count ran for"
    until("the worker's line", lambda: line in lab.spare.log())


def diagnose(pool, status):
    def restrict():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 << 10, 64 << 10))

    words = [pool.program, "doctor", "--json"]
    done = subprocess.run(words, env=pool.environment, capture_output=True, preexec_fn=restrict)
    assert done.returncode == status, done
    return {check["check"]: check for check in json.loads(done.stdout)["checks"]}


def test_doctor_gives_remedies(empty):
    (empty.folder / "vendors").mkdir()
    empty.environment["OCL_ICD_VENDORS"] = str(empty.folder / "vendors")
    empty.environment["LD_LIBRARY_PATH"] = str(empty.program.parents[1] / "tests/fake-cuda")
    empty.write("vendors/gone.icd", "libgone.so\n")
    checks = diagnose(empty, 1)
    assert checks["opencl"]["state"] == "failed"
    assert "libgone.so" in checks["opencl"]["detail"]
    assert "Fake GPU" in checks["cuda"]["detail"]
    assert checks["memlock"]["detail"].startswith("64 KiB")
    assert "ulimit -l" in checks["memlock"]["remedy"]

    (empty.folder / "vendors/gone.icd").unlink()
    del empty.environment["LD_LIBRARY_PATH"]
    checks = diagnose(empty, 0 if has_sandbox(empty.program) else 1)
    assert "pocl-opencl-icd" in checks["opencl"]["remedy"]
    assert "NVIDIA's driver" in checks["cuda"]["remedy"]
    if not any(Path("/sys/class/infiniband").glob("*")):
        assert "rdma link" in checks["rdma"]["remedy"]
