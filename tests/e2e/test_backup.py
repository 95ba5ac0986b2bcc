"""`encke backup` and `encke restore`."""

import json

from harness import LARGE
from local_pool import until


def test_a_running_pool_moves_from_sqlite_to_etcd_and_back(pool, etcd_pool):
    worker = pool.start_worker("solo")
    finished = pool.collect(pool.submit(size=LARGE), size=LARGE)
    put = pool.put("solo")
    waiting = pool.submit("--require", "worker=late", step=2, size=LARGE)
    running = pool.occupy()
    attached = pool.start(*pool.count(3), "--require", "worker=late")
    attached.until("it waited", lambda: "Waiting for a device" in attached.log())
    pool.call("tuples", "out", "note", "--key", "lasting", "n=1")
    pool.call("tuples", "out", "note", "--key", "leased", "--ttl", "1h")
    pool.call("drain", "solo")
    explanation = pool.ask("explain", finished["id"])
    saved = pool.ask("backup", "pool.backup")
    assert (saved["buffers"], saved["buffer_bytes"]) == (3, 12 * LARGE)
    for command in (attached, worker, pool.broker):
        command.kill()

    brokers = etcd_pool(pool)
    assert pool.ask("restore", "pool.backup") == saved
    brokers.processes[brokers.leader()].kill()
    assert pool.collect(finished["id"], size=LARGE) == finished
    assert pool.ask("explain", finished["id"]) == explanation
    assert [note["key"] for note in pool.tuples("note")] == ["lasting"]
    assert pool.jobs()[running]["state"] == "pending"
    pool.call("cancel", running)
    until("the attached job to end", lambda: len(pool.tuples("result", "state=cancelled")) == 2)
    pool.start_worker("solo")
    assert pool.devices("solo")[0]["state"] == "draining"
    assert pool.ask("model", "show")["models"]
    pool.assert_holds(put, 0)

    pool.call("backup", "pool.backup")
    pool.start_broker("--listen", "unix:again.sock", state="again")
    restored = pool.call("restore", "pool.backup")
    assert "Restored" in restored.stdout and "token" not in restored.stderr
    pool.start_worker("late")
    pool.collect(waiting, 2, LARGE)
    assert pool.buffers()[put]["state"] == "stored"
    pool.assert_holds(put, 0)
    pool.call("buffer", "drop", put)
    until("only outputs to remain", lambda: len(list(pool.folder.glob("again/buffers/*"))) == 2)


def test_a_buffer_that_a_backup_lacks_is_mirrored_when_its_worker_returns(pool, etcd_pool):
    worker = pool.start_worker("solo")
    put = pool.put("solo")
    worker.kill()
    assert "lacks 1 buffer" in pool.call("backup", "pool.backup").stderr
    etcd_pool(pool)
    assert pool.ask("restore", "pool.backup")["missing_buffers"] == 1
    assert pool.buffers()[put]["state"] == "lost"
    pool.start_worker("solo")
    until("it to be mirrored", lambda: pool.ask("cluster")["mirrored_buffers"] == 1)


def test_a_restore_leaves_a_pool_in_use_alone(pool):
    pool.call("tuples", "out", "note")
    pool.call("backup", "pool.backup")
    assert "tuples of its own" in pool.refusal("restore", "pool.backup")
    assert len(pool.tuples("note")) == 1
    assert "needs the name of a file" in pool.refusal("backup", ".")
    assert "No such file" in pool.refusal("backup", "absent/pool.backup")


def test_a_restore_into_the_same_pool_repeats_no_audit_record(empty):
    empty.secure()
    empty.token("client", "ann")
    empty.call("backup", "pool.backup")
    empty.call("restore", "pool.backup")
    assert empty.call("audit").stdout.count(" ann") == 1


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def test_a_newer_or_damaged_backup_is_refused_whole(pool):
    job = pool.submit(size=LARGE)
    pool.call("backup", "good")
    good = (pool.folder / "good").read_bytes()
    pool.start_broker("--listen", "unix:again.sock", state="again")
    for bad, cause in [
        (good.replace(b"backup 1", b"backup 2", 1), "newer Encke (format 2"),
        (flipped(good, 100), "a part fails its checksum"),
        (flipped(good, len(good) // 2), "a buffer fails its checksum"),
        (good[: len(good) // 2], "cut short"),
        (good[:-1], "cut short"),
        (good + b"\n", "more follows"),
        (good.replace(b"\n", b"\r\n"), "copied as text"),
        (b"", "not a file that `encke backup` wrote"),
    ]:
        assert cause in pool.refusal("restore", pool.write("bad", bad))
        assert pool.tuples("kernel") == []
    assert list((pool.folder / "again/buffers").iterdir()) == []
    pool.call("restore", "good")
    assert list(pool.jobs()) == [job]


def test_tuples_past_one_page_keep_their_order(pool):
    body = {"@type": "type.googleapis.com/encke.v1.JobName", "id": "x" * 4000}
    outs = [{"out": {"tuple": {"type": "note", "key": str(n), "body": body}}} for n in range(900)]
    pool.call("tuples", "transact", stdin=json.dumps({"operations": outs}))
    pool.call("backup", "pool.backup")
    pool.start_broker("--listen", "unix:again.sock", state="again")
    pool.call("restore", "pool.backup")
    assert [int(note["key"]) for note in pool.tuples("note")] == list(range(900))
