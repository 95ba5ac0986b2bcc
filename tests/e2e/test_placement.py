"""Where and when jobs run, and what `explain` says of it."""

import json
import re

import pytest

from harness import LARGE, STALLING, await_spinning, candidates, stat_fields
from local_pool import until


def test_a_waiting_job_runs_when_its_worker_starts(pool):
    pool.start_worker("other")
    detached = pool.submit("--require", "worker=late", size=LARGE)
    attached = pool.start(*pool.count(2), "--require", "worker=late", "--out", "values=two.npy")
    attached.until("it told why it waits", lambda: "worker=late" in attached.log())

    assert pool.jobs()[detached]["state"] == "pending"
    (wait,) = pool.decisions(detached)
    assert (wait["verdict"], wait["chosen"]) == ("no_device", None)
    assert "worker=late" in candidates(wait)["other/cpu0"]["rejected"]
    assert "No device can run this" in pool.call("explain", detached).stdout

    pool.start_worker("late")
    assert pool.collect(detached, size=LARGE)["worker"] == "late"
    assert attached.wait() == 0
    pool.assert_counted("two.npy", step=2)


def test_a_worker_that_joins_takes_part_of_a_backlog(pool):
    pool.start_worker("first")
    blocker = pool.occupy()
    backlog = {step: pool.submit(step=step) for step in range(1, 9)}
    (wait,) = pool.decisions(backlog[8])
    assert (wait["verdict"], wait["chosen"]) == ("busy", None)
    assert "predicted_seconds" in candidates(wait)["first/cpu0"]
    assert "Busy" in pool.call("explain", backlog[8]).stdout

    pool.start_worker("second")
    pool.await_state(backlog[1], "succeeded")
    pool.call("cancel", blocker)
    workers = [pool.collect(job_id, step)["worker"] for step, job_id in backlog.items()]
    assert workers[0] == "second"


def test_higher_priorities_run_first_and_equal_ones_in_turn(pool):
    priorities = {"low": -5, "plain-1": 0, "high": 9, "plain-2": 0, "middle": 3}
    for name, priority in priorities.items():
        pool.submit("--id", name, "--priority", priority)
    pool.start_worker("solo")
    finished = {name: pool.collect(name)["finished"] for name in priorities}
    results = sorted(pool.tuples("result"), key=lambda result: result["id"])
    order = [result["body"]["id"] for result in results]
    assert order == ["high", "middle", "plain-1", "plain-2", "low"], finished


def test_preferences_are_tried_in_turn(pool):
    pool.start_worker("a")
    pool.start_worker("b", "--label", "room=cold")
    for name in ("a", "b"):
        job = pool.run_count("--prefer", f"worker={name}")
        assert job["worker"] == name
        assert pool.decisions(job["id"])[0]["fallback"] is None

    job = pool.run_count("--prefer", "kind=fpga", "--prefer", "room=cold", "--prefer", "worker=a")
    (decision,) = pool.decisions(job["id"])
    assert job["device"] == decision["chosen"] == "b/cpu0"
    assert re.search("kind=fpga.* absent", decision["fallback"])


def test_a_busy_preferred_device_is_waited_for(pool):
    pool.start_worker("wanted")
    pool.start_worker("idle")
    blocker = pool.occupy("--require", "worker=wanted")
    job_id = pool.submit("--prefer", "worker=wanted")
    assert pool.run_count("--require", "worker=idle")["worker"] == "idle"
    assert pool.decisions(job_id)[-1]["verdict"] == "busy"
    pool.call("cancel", blocker)
    assert pool.collect(job_id)["worker"] == "wanted"


@pytest.mark.parametrize("name", ["wanted", "wanted/cpu0"])
def test_a_drained_preferred_device_is_passed_over_until_it_resumes(pool, name):
    pool.start_worker("wanted")
    pool.start_worker("spare")
    assert [device["state"] for device in pool.ask("drain", name)["devices"]] == ["draining"]

    job = pool.run_count("--prefer", "worker=wanted")
    (decision,) = pool.decisions(job["id"])
    assert job["worker"] == "spare"
    assert "draining" in decision["fallback"]
    assert "draining" in candidates(decision)["wanted/cpu0"]["rejected"]

    required = pool.submit("--require", "worker=wanted")
    assert "draining" in pool.jobs()[required]["blocked"]
    assert [device["state"] for device in pool.ask("resume", name)["devices"]] == ["ready"]
    assert pool.collect(required)["worker"] == "wanted"
    # The record is that of the time, though the device is ready now.
    assert pool.decisions(job["id"]) == [decision]


@pytest.mark.parametrize("detach", [True, False], ids=["detached", "attached"])
def test_a_job_whose_worker_is_killed_in_mid_run_ends_elsewhere(pool, detach):
    doomed = pool.start_worker("doomed", environment=STALLING)
    pool.start_worker("spare")
    pool.run_count("--require", "worker=doomed", size=LARGE)
    flags = ["--id", "moved", "--prefer", "worker=doomed"]
    if detach:
        pool.submit(*flags, step=7, size=LARGE)
    client = pool.start(
        *(["wait", "moved"] if detach else [*pool.count(7, LARGE), *flags]),
        *["--out", "values=moved.npy", "--json"],
    )
    executor = await_spinning(doomed)
    doomed.kill()

    assert client.wait() == 0, client.log()
    pool.assert_counted("moved.npy", 7, LARGE)
    job = json.loads(client.output())
    assert (job["worker"], job["attempts"]) == ("spare", 2)
    first, second = pool.decisions("moved")
    assert (first["chosen"], first["failure"]) == ("doomed/cpu0", "worker_lost")
    assert second["chosen"] == "spare/cpu0"
    assert re.search("doomed/cpu0.* lost", second["fallback"])
    assert "Fell back: " in pool.call("explain", "moved").stdout
    until("the killed worker's executor to end", lambda: not stat_fields(executor))


def test_requirements_are_never_broken(shared):
    assert shared.run_count("--require", "kind=cpu,memory>=1MiB,rack=7,api=opencl,fp64")
    for selector in ("kind=gpu", "memory>=1024TiB", "rack=8", "api=cuda"):
        flags = ["--require", selector, "--device-timeout", "50ms"]
        job = shared.ask(*shared.count(), *flags, status=1)
        assert (job["state"], job["failure"], job["device"]) == ("failed", "no_device", None)
        assert selector in job["error"]


def test_explain_sets_predicted_beside_actual_and_predictions_learn(pool):
    pool.start_worker("solo")
    first = pool.run_count()
    until("the worker's model", lambda: pool.tuples("model"))
    second = pool.run_count()
    bases = [pool.decisions(job["id"])[0]["candidates"][0]["basis"] for job in (first, second)]
    assert bases == ["specification", "history"]

    (decision,) = pool.decisions(first["id"])
    assert decision["actual_seconds"] > decision["actual"]["build"] > 0
    assert decision["actual"]["run"] > 0
    table = pool.call("explain", first["id"]).stdout
    assert re.search(r"DEVICE +WAIT +TRANSFER +BUILD +RUN +FINISH", table)
    assert re.search(r"\* solo/cpu0 +\d.*\n +actual +\d", table)


def test_a_dry_run_decides_but_queues_nothing(shared):
    before = shared.jobs()
    words = [*shared.count(), "--dry-run", "--out", "values=dry.npy"]
    (decision,) = shared.ask(*words, "--prefer", "kind=gpu")["decisions"]
    assert decision["chosen"] == "solo/cpu0"
    assert "kind=gpu" in decision["fallback"]
    assert candidates(decision)["solo/cpu0"]["predicted_seconds"] > 0
    assert "Would run on solo/cpu0" in shared.call(*words).stdout

    table = shared.call(*words, "--require", "kind=gpu").stdout
    assert re.search(r"No device can run this(.|\n)*solo/cpu0 +rejected: .*kind=gpu", table)
    assert shared.jobs() == before
    assert not (shared.folder / "dry.npy").exists()
