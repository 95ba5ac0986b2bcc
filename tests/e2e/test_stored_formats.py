"""What an earlier release stored opens whole. tests/fixtures/README.md tells what that is."""

import base64
import gzip
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import ROOT, has_sandbox, oclgrind_library
from local_etcd import Etcd
from local_pool import until

FIXTURES = ROOT / "tests/fixtures/0.1.0"
SMALL = 64
LARGE = 16400
# These tell how things stand at the moment, and are not stored.
MOMENTARY = {"jobs": {"blocked"}, "buffer list": {"state", "workers"}}


def unpack(pool, name, *parts):
    """Puts these files and folders of a fixture into the pool's folder, and gives its facts."""
    source = FIXTURES / name
    for part in parts:
        packed = [*source.glob(f"{part}.gz"), *source.glob(f"{part}/**/*.gz")]
        assert packed, f"{source} lacks {part}"
        for path in packed:
            pool.write(path.relative_to(source).with_suffix(""), gzip.decompress(path.read_bytes()))
    return json.loads(gzip.decompress((source / "facts.json.gz").read_bytes()))


def assert_reported(now, then, where, ignored=()):
    """`now` may have more fields, but must have the same value in each that `then` has."""
    if isinstance(then, dict):
        for field in then.keys() - set(ignored):
            assert_reported(now[field], then[field], f"{where}: {field}", ignored)
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, (one, other) in enumerate(zip(now, then, strict=True)):
            assert_reported(one, other, f"{where}: {index}", ignored)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


def assert_records(pool, facts, restored=False):
    for user, reports in facts["reports"].items():
        for words, then in reports.items():
            now = pool.ask(*words.split(), "--token", facts["tokens"][user])
            ignored = MOMENTARY.get(words, set())
            if words == "audit":
                now["records"] = [one for one in now["records"] if one in then["records"]]
            elif words == "jobs":
                for report in (now, then):
                    report["jobs"].sort(key=lambda job: job["id"])
            elif words.startswith("tuples") and restored:
                ignored = {"id"}
            assert_reported(now, then, f"{user}'s {words}", ignored)
    assert "revoked" in pool.refusal("jobs", "--token", facts["tokens"]["revoked"])


def join(pool, facts, name):
    with pool.holding(facts["tokens"]["admin"]):
        flags = () if has_sandbox(pool.program) else ("--no-sandbox",)
        return pool.start_worker(name, "--token", facts["tokens"][name], *flags)


def assert_values(pool, words, size, first):
    pool.call(*words)
    assert_array_equal(
        pool.load("got.npy"), np.arange(size, dtype=np.int32) % 7 + first, strict=True
    )
    (pool.folder / "got.npy").unlink()


def assert_buffers(pool, facts):
    for buffer, first in ((facts["put"], 100), ("keeper:out", 103)):
        assert_values(pool, ("buffer", "get", buffer, "got.npy"), LARGE, first)
        pool.call("buffer", "get", buffer, "part.bin", "--range", f"{4 * LARGE - 8}:{4 * LARGE}")
        last = np.fromfile(pool.folder / "part.bin", np.int32)
        assert last.tolist() == [(LARGE - 2) % 7 + first, (LARGE - 1) % 7 + first]


def assert_whole(pool, facts, worker="lab"):
    """Every value, from a pool whose broker runs."""
    pool.environment["ENCKE_TOKEN"] = facts["tokens"]["ann"]
    join(pool, facts, worker)
    assert_buffers(pool, facts)
    if worker != "late":
        join(pool, facts, "late")
    results = {"inline": (SMALL, 1), "large": (LARGE, 2), "queued": (LARGE, 204)}
    for job, (size, first) in results.items():
        assert_values(pool, ("wait", job, "--out", "out=got.npy"), size, first)
    assert not [job for job in pool.jobs() if job.startswith("redo-")], "a buffer was made again"

    # The stored kernel, whose struct the release described in its own way, takes new jobs.
    def words(step):
        arguments = {"step": step, "in": f"buffer:{facts['put']}", "out": "like:in"}
        source = pool.write("add.cl", facts["source"])
        return pool.words(source, f"--global {LARGE}", "--out", "out=got.npy", **arguments)

    assert_values(pool, words(np.array((9, 0), [("by", "i4"), ("unused", "f4")])), LARGE, 109)
    assert "int32 `by`" in pool.refusal(*words(np.array((9, 0), "f4,f4")))


def test_a_broker_on_sqlite_and_its_worker(empty):
    facts = unpack(empty, "sqlite", "broker", "worker-lab")
    first = empty.start_broker("--listen", empty.reserve_address())
    assert_records(empty, facts)
    # Whatever it has changed on opening the state must open too.
    first.kill()
    empty.start_broker("--listen", empty.reserve_address())
    assert_records(empty, facts)
    assert_whole(empty, facts)

    identity = gzip.decompress((FIXTURES / "sqlite/worker-lab/identity.gz").read_bytes()).split()[2]
    with empty.holding(facts["tokens"]["admin"]):
        (advert,) = empty.tuples("worker", "--key", "lab")
    assert advert["body"]["identity"] == identity.decode()


def test_a_cluster_on_etcd_and_its_worker(empty):
    facts = unpack(empty, "etcd", "broker", "worker-lab", "etcd.json")
    etcd = Etcd(empty, size=1)
    for pair in json.loads((empty.folder / "etcd.json").read_text()):
        key, value = (base64.b64decode(pair[part]) for part in ("key", "value"))
        assert etcd.ctl("put", key.decode(), stdin=value)
    empty.environment["ENCKE_TOKEN"] = facts["tokens"]["admin"]
    empty.start_broker("--listen", empty.reserve_address(), "--etcd", etcd.urls)
    until("it to lead", lambda: empty.call("cluster", status=None).returncode == 0)
    assert_records(empty, facts)
    assert_whole(empty, facts)


def test_a_backup(empty):
    facts = unpack(empty, "sqlite", "broker/authority.pem", "pool.backup")
    empty.start_broker("--listen", empty.reserve_address())
    empty.environment["ENCKE_TOKEN"] = facts["tokens"]["admin"]
    assert empty.ask("restore", "pool.backup")["missing_buffers"] == 0
    assert_records(empty, facts, restored=True)
    assert_whole(empty, facts, worker="late")


def test_a_workers_models_and_calibration(pool):
    facts = unpack(pool, "sqlite", "worker-lab/models")
    environment = {"OCL_ICD_VENDORS": oclgrind_library()}
    pool.start_worker("lab", environment=environment)
    until("its models", lambda: pool.ask("model", "show")["models"])
    assert_reported(pool.ask("model", "show"), facts["reports"]["admin"]["model show"], "models")

    (device,) = pool.devices("lab")
    if device["runtimes"][0]["driver"] != facts["device"]["runtimes"][0]["driver"]:
        pytest.skip("the stored calibration is for another release of Oclgrind")
    assert_reported(device["calibration"], facts["device"]["calibration"], "the calibration")
