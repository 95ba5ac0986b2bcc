"""Batches, from the command line and from Python."""

import json
import os

import numpy as np
import pytest

import encke
from harness import KERNELS, LARGE, SMALL, STALLING
from python_client import connect
from terminal import Terminal


def states(pool, batch):
    return {job["tags"]["k"]: job["state"] for job in pool.ask("jobs", "--batch", batch)["jobs"]}


def test_a_sweep_is_collected_retried_after_a_restart_and_forgotten(pool):
    # On this worker, only the step 1 ever ends.
    stalling = pool.start_worker("stalling", environment=STALLING)
    for step in (1, 2, 3):
        flags = ["--batch", "night", "--tag", f"k={step}", "--timeout", "1s"]
        pool.call(*pool.count(step, LARGE), *flags)
    outsider = pool.submit()
    counts = pool.ask("wait", "--batch", "night", "--out-dir", "out", status=1)
    assert counts == {"name": "night", "unfinished": 0, "succeeded": 1, "failed": 2, "cancelled": 0}
    assert states(pool, "night") == {"1": "succeeded", "2": "failed", "3": "failed"}
    assert "k=2" in pool.call("jobs", "--batch", "night").stdout

    # The failed jobs' large inputs must survive all of this.
    stalling.kill()
    pool.call("backup", "pool.backup")
    pool.broker.kill()
    pool.start_broker(state="restored")
    pool.call("restore", "pool.backup")
    assert pool.ask("retry", "--batch", "night")["jobs"] == 2
    assert "have not ended" in pool.refusal("forget", "--batch", "night")
    assert pool.ask("cancel", "--batch", "night")["jobs"] == 2
    assert pool.ask("batches")["batches"][0]["cancelled"] == 2
    pool.broker.kill()
    pool.start_broker(state="restored")
    assert pool.ask("retry", "--batch", "night")["jobs"] == 2
    pool.start_worker("sound")
    assert pool.ask("wait", "--batch", "night", "--out-dir", "out")["succeeded"] == 3
    records = [json.loads(path.read_text()) for path in (pool.folder / "out").glob("*.json")]
    assert sorted(record["tags"]["k"] for record in records) == ["1", "2", "3"]
    for record in records:
        pool.assert_counted(f"out/{record['id']}.values.npy", int(record["tags"]["k"]), LARGE)

    assert pool.ask("forget", "--batch", "night")["jobs"] == 3
    assert list(pool.jobs()) == [outsider]
    assert pool.tuples("job-retry") == []
    assert "no batch night" in pool.refusal("wait", "--batch", "night")


def test_a_retry_keeps_its_pool_inputs_and_remakes_a_chain(pool):
    pool.start_worker("solo")
    buffer = pool.put("solo")
    flags = ["--batch", "chain", "--require", "worker=late", "--device-timeout", "0s"]
    pool.call(*pool.next(f"buffer:{buffer}"), "--id", "first", *flags, status=None)
    pool.call(*pool.next("job:first:out"), "--id", "second", "--batch", "chain", status=None)
    assert pool.ask("wait", "--batch", "chain", status=1)["failed"] == 2
    pool.call("buffer", "drop", buffer)
    pool.start_worker("late")
    assert pool.ask("retry", "--batch", "chain")["jobs"] == 2
    assert pool.ask("wait", "--batch", "chain")["succeeded"] == 2
    pool.assert_holds("second:out", 2)
    assert buffer not in pool.buffers()


def test_wrong_requests_name_their_cause(shared):
    job = shared.count()
    for words, message in [
        ([*job, "--tag", "k=1"], "--tag goes with --batch"),
        ([*job, "--batch", "a/b"], "--batch"),
        ([*job, "--batch", "b", "--tag", "k"], "KEY=VALUE"),
        ([*job, "--batch", "b", "--tag", "k=" + "x" * 2000], "up to 1 KiB"),
        (["wait"], "or --batch"),
        (["wait", "abcd", "--out-dir", "x"], "--out-dir with --batch"),
        (["retry", "--batch", "none"], "no batch none"),
        (["cancel", "abcd", "--batch", "b"], "or --batch"),
    ]:
        assert message in shared.refusal(*words)


def test_a_terminal_shows_progress_and_one_page_of_jobs(pool):
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=1)
        client.batch("many").map(count, [{"step": 1, "values": [1]}] * 60)
    with Terminal(pool, "jobs") as terminal:
        assert terminal.finish() == 0
        assert len(terminal.text.splitlines()) <= 24 and "add --all" in terminal.text
    with Terminal(pool, "jobs", "--all") as terminal:
        assert terminal.finish() == 0 and terminal.text.count("pending") == 60
    with Terminal(pool, "wait", "--batch", "many") as terminal:
        terminal.expect("0 of 60 jobs")
        pool.start_worker("late")
        assert terminal.finish() == 0 and "60 succeeded" in terminal.text


def test_python_collects_in_another_connection_as_results_arrive(pool, capsys):
    pool.start_worker("solo")
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=SMALL)
        values = np.arange(SMALL, dtype=np.int32)
        batch = client.batch("sweep")
        batch.submit(
            count, 1, values, tags={"k": 1, "rate": np.float32(0.5), "name": "é", "on": True}
        )
        late = batch.submit(count, 2, values, tags={"k": 2}, require="worker=late")
        batch.submit(count, 3, values, tags={"k": 3}, require="worker=late", device_timeout=0)
        with pytest.raises(encke.RequestError, match="the tag `k` must be"):
            batch.submit(count, 1, values, tags={"k": [1]})
    with connect(pool) as client:
        batch = client.batch("sweep")
        results = batch.results()
        early = {job.tags["k"]: job for job in (next(results), next(results))}
        assert early[1].tags == {"k": 1, "rate": 0.5, "name": "é", "on": True}
        assert early[1]["values"][0] == 1 and isinstance(early[3].error, encke.NoDevice)
        assert [job.id for job in batch.jobs("pending")] == [late]
        with pytest.raises(TimeoutError):
            batch.wait(timeout=0)
        pool.start_worker("late")
        assert [job.result().id for job in results] == [late]
        assert batch.retry() == 1
        assert (
            batch.wait(progress=True) == client.batches()["sweep"] == encke.BatchCounts(0, 3, 0, 0)
        )
        assert "3 of 3 jobs" in capsys.readouterr().err
        assert client.explain(late[:6]).job_id == late
    # Only the output that the program has taken counts as fetched.
    assert sorted(job["tags"]["k"] for job in pool.ask("jobs", "--unfetched")["jobs"]) == [2, 3]


@pytest.mark.parametrize("mistake", [{"step": "q"}, {"stpe": 1}, {"step": 1, "require": "kind=="}])
def test_a_refused_input_ends_a_map_just_before_it(pool, mistake):
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=1)
        inputs = [{"step": 1, "tags": {"k": k}} for k in range(200)]
        inputs[2] = mistake
        with pytest.raises(encke.RequestError, match="input 2 is refused, and the 2 before it"):
            client.batch("sweep").map(count, inputs, values=[1])
        assert [job.tags["k"] for job in client.batch("sweep").jobs()] == [0, 1]


def test_many_jobs_are_listed_and_collected_in_pages(pool):
    """ENCKE_BATCH_JOBS=100000 is the long form."""
    total = int(os.environ.get("ENCKE_BATCH_JOBS", "2500"))
    with connect(pool) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=1)
        batch = client.batch("wide")
        ids = batch.map(
            count, ({"step": k, "tags": {"k": k}} for k in range(1, total + 1)), values=[1]
        )
        assert [job.id for job in batch.jobs()] == ids
        assert batch.cancel() == batch.retry() == total
        pool.start_worker("late")
        collected = [(job.tags["k"], job["values"][0]) for job in batch.results()]
        assert sorted(collected) == [(k, k + 1) for k in range(1, total + 1)]
        assert batch.forget() == total
        with pytest.raises(encke.NotFound):
            batch.counts()
