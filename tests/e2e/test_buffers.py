"""`encke buffer`, and how long buffers last."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from harness import LARGE, frozen
from local_pool import until

BYTES = 4 * LARGE


@pytest.mark.parametrize("rail", ["shm", "tcp"])
def test_put_copy_get_list_drop(empty, rail):
    if rail == "tcp":
        empty.flags = ["--insecure", "--tcp-only"]
    empty.start_broker(*(["--listen", "127.0.0.1:0"] if rail == "tcp" else []))
    empty.start_worker("one")
    empty.start_worker("two")
    for size in (0, 1, (8 << 20) + 4):
        content = np.random.default_rng(size).bytes(size)
        buffer = empty.ask("buffer", "put", empty.write("in.raw", content), "--on", "one")["id"]
        copied = empty.ask("buffer", "copy", buffer, "--to", "two")
        assert (copied["id"], copied["failovers"]) == (buffer, 0)
        assert sum(used["bytes"] for used in copied["rails"] if used["transport"] == rail) == size
        assert empty.ask("buffer", "copy", buffer, "--to", "two")["rails"] == []
        listed = empty.buffers()[buffer]
        assert (listed["bytes"], listed["workers"]) == (size, ["one", "two"])
        empty.call("buffer", "get", buffer, "out.raw")
        assert (empty.folder / "out.raw").read_bytes() == content
        empty.call("buffer", "drop", buffer)
    assert empty.buffers() == {}
    until("the files to go", lambda: not empty.files_of("one") + empty.files_of("two"))
    assert [link["key"] for link in empty.tuples("link")] == ["(outside)>one", "one>two"]


def test_a_range_is_bytes_and_keeps_the_type_of_whole_elements(shared):
    grid = np.arange(12, dtype=np.float64).reshape(3, 4)
    np.save(shared.folder / "grid.npy", grid)
    buffer = shared.call("buffer", "put", "grid.npy").stdout.strip()
    shared.call("buffer", "get", f"buffer:{buffer}", "whole.npy")
    np.testing.assert_array_equal(shared.load("whole.npy"), grid, strict=True)
    shared.call("buffer", "get", buffer, "part.npy", "--range", "16:40")
    np.testing.assert_array_equal(shared.load("part.npy"), np.array([2.0, 3, 4]), strict=True)
    for begin, end in [(13, 18), (96, 96)]:
        shared.call("buffer", "get", buffer, "part.raw", "--range", f"{begin}:{end}")
        assert (shared.folder / "part.raw").read_bytes() == grid.tobytes()[begin:end]
    for wrong, cause in [("0:97", "past the 96 bytes"), ("8:4", "before"), ("8", "A:B")]:
        assert cause in shared.refusal("buffer", "get", buffer, "part.npy", "--range", wrong)
    assert shared.load("part.npy").size == 3
    shared.call("buffer", "drop", buffer)


def test_a_wrong_request_names_its_cause(shared):
    values = shared.values(8)
    assert "no worker is named ghost" in shared.refusal("buffer", "put", values, "--on", "ghost")
    assert "missing.npy" in shared.refusal("buffer", "put", "missing.npy")
    for words in (["get", "nil", "x"], ["copy", "nil", "--to", "solo"], ["drop", "nil"]):
        assert "no buffer nil" in shared.refusal("buffer", *words)
    assert "no buffer nil" in shared.refusal(*shared.next("buffer:nil"))
    assert "no job nil" in shared.refusal(*shared.next("job:nil:out"))
    assert "job:ID:NAME" in shared.refusal(*shared.next("job:nil"))
    assert "no TCP port" in shared.refusal("buffer", "put", values, "--tcp-only", "--insecure")
    job = shared.run_count()["id"]
    assert "--keep values" in shared.refusal(*shared.next(f"job:{job}:values"))
    assert "--keep must name a buffer" in shared.refusal(*shared.count(), "--keep", "step")


def test_insisting_on_rdma_where_there_is_none_fails(pool):
    pool.start_worker("one")
    pool.start_worker("two")
    buffer = pool.put("one")
    assert "RDMA" in pool.refusal("buffer", "copy", buffer, "--to", "two", "--rdma-only", status=1)
    job = pool.ask(
        *pool.next(f"buffer:{buffer}"), "--require", "worker=two", "--rdma-only", status=1
    )
    assert "RDMA" in job["error"]
    assert pool.buffers()[buffer]["workers"] == ["one"]


def test_a_terminal_shows_progress_and_a_pipe_does_not(shared):
    words = ["buffer", "put", shared.values(32 * LARGE)]
    quiet = shared.call(*words)
    assert quiet.stderr == ""
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [shared.program, *words],
        env=shared.environment,
        cwd=shared.folder,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        timeout=120,
        check=True,
    )
    os.close(terminal)
    shown = b""
    # Reading past the end of a closed terminal is an error.
    with suppress(OSError), open(screen, "rb", buffering=0) as output:
        while part := output.read(4096):
            shown += part
    assert b"% [" in shown
    assert b"of 32 MiB" in shown
    assert shown.endswith(b"\r\x1b[K")
    shared.call("buffer", "drop", quiet.stdout.strip(), done.stdout.strip())


def test_a_client_that_cannot_reach_the_worker_goes_through_the_broker(empty):
    socket = empty.environment["ENCKE_BROKER"]
    empty.start_broker("--insecure", "--listen", f"{socket},127.0.0.1:0")
    tcp = empty.environment["ENCKE_BROKER"].split(",")[1]
    empty.environment["ENCKE_BROKER"] = socket
    empty.start_worker("hidden")
    empty.flags = ["--broker", tcp, "--insecure", "--tcp-only"]
    buffer = empty.put("hidden")
    empty.assert_holds(buffer, 0)
    empty.call("buffer", "drop", buffer)
    until("the broker's copy to go", lambda: not list(empty.folder.glob("broker/buffers/*")))


def test_a_put_goes_elsewhere_if_the_emptiest_worker_has_just_died(pool):
    pool.start_worker("full")
    pool.put("full")
    pool.start_worker("empty").kill()
    buffer = pool.ask("buffer", "put", pool.values(LARGE))["id"]
    assert pool.buffers()[buffer]["workers"] == ["full"]


def test_a_job_is_the_same_job_after_its_input_was_dropped(pool):
    pool.start_worker("one")
    buffer = pool.put("one")
    words = [*pool.next(f"buffer:{buffer}"), "--keep", "in", "--id", "once"]
    first = pool.ask(*words)
    assert first["kept"] == {"in": buffer, "out": "once:out"}
    assert f"another name for buffer {buffer}" in pool.refusal("buffer", "drop", "once:in")
    pool.call("buffer", "drop", buffer)
    assert pool.ask(*words) == first
    assert "other content" in pool.refusal(*pool.next(f"buffer:{buffer}", 2), "--id", "once")
    assert "no buffer" in pool.refusal(*pool.next(f"buffer:{buffer}"), "--id", "twice")


def test_a_put_buffer_outlasts_a_crash_of_its_worker_and_the_broker(pool):
    worker = pool.start_worker("one")
    buffer = pool.put("one")
    worker.kill()
    pool.broker.kill()
    pool.start_broker()
    pool.start_worker("one")
    pool.assert_holds(buffer, 0)


def test_buffers_beyond_the_budget_go_to_disk_and_come_back(pool):
    pool.start_worker("tight", "--buffer-memory", 3 * BYTES)
    source = f"buffer:{pool.put('tight')}"
    kept = {step: pool.ask(*pool.next(source, step))["kept"]["out"] for step in range(1, 7)}
    assert len(pool.files_of("tight")) >= 4
    for step, buffer in kept.items():
        pool.assert_holds(pool.ask(*pool.next(f"buffer:{buffer}"))["kept"]["out"], step + 1)
    assert "--buffer-memory" in pool.refusal(
        "buffer", "put", pool.values(4 * LARGE), "--on", "tight"
    )
    pool.call("buffer", "drop", *pool.buffers())
    until("the files to go", lambda: not pool.files_of("tight"))


@pytest.mark.parametrize("way", ["signal", "command"])
def test_a_drain_saves_the_only_copies(pool, way):
    leaving = pool.start_worker("leaving")
    buffers = [pool.put("leaving") for _ in range(3)]
    pool.start_worker("staying")
    # A copy in memory is not enough for a buffer that was on disk.
    pool.call(*pool.next(f"buffer:{buffers[0]}")[:-2], "--require", "worker=staying")
    if way == "signal":
        leaving.process.send_signal(signal.SIGTERM)
        assert leaving.wait() == 0
    else:
        pool.call("drain", "leaving")
        until("the copies", lambda: len(pool.files_of("staying")) == 3)
        until("the moves to end", lambda: not pool.tuples("move"))
        leaving.kill()
    assert len(pool.files_of("staying")) == 3
    for buffer in buffers:
        pool.assert_holds(buffer, 0)


def test_an_interrupted_get_leaves_no_file(pool):
    worker = pool.start_worker("one")
    job = pool.ask(*pool.next(f"buffer:{pool.put('one')}", step=0), "--detach")["id"]
    assert "in time" in pool.refusal(
        "buffer", "get", f"{job}:out", "x", "--timeout", "1ms", status=1
    )
    with frozen([worker.process.pid]):
        getting = pool.start("buffer", "get", f"job:{job}:out", "never.npy")
        until("it to wait", lambda: pool.tuples("move"))
        getting.process.send_signal(signal.SIGINT)
        assert getting.wait() == 1
    until("the move to end", lambda: not pool.tuples("move"))
    assert not list(pool.folder.glob("*never*"))
