"""Real processes on hosts of their own, under kill -9, SIGSTOP and partitions.

ENCKE_CHAOS_JOBS, ENCKE_CHAOS_SECONDS and ENCKE_CHAOS_SEED make a longer or another run.
"""

import itertools
import json
import os
import random
import subprocess
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

import pytest

from harness import frozen
from histories import Call, faults
from local_etcd import etcd_command
from local_pool import until
from namespaces import Hosts

JOBS = int(os.environ.get("ENCKE_CHAOS_JOBS", 1000))
SECONDS = int(os.environ.get("ENCKE_CHAOS_SECONDS", 35))
ETCD = ["etcd0", "etcd1", "etcd2"]
BROKERS = ["broker0", "broker1"]
WORKERS = ["worker0", "worker1", "worker2"]
DAEMONS = ETCD + BROKERS + WORKERS


class Site:
    def __init__(self, pool):
        self.pool = pool
        self.hosts = hosts = Hosts(pool, [*DAEMONS, "users"])
        clients, peers = (
            [f"http://{hosts.ip(name)}:{port}" for name in ETCD] for port in (2379, 2380)
        )
        addresses = {name: f"{hosts.ip(name)}:7411" for name in BROKERS}
        self.names = {address: name for name, address in addresses.items()}
        self.brokers = ",".join(addresses.values())
        self.encke = [pool.program, "--insecure", "--broker", self.brokers]
        self.commands = {name: etcd_command(i, clients, peers) for i, name in enumerate(ETCD)}
        for name in BROKERS:
            flags = ["--listen", "0.0.0.0:7411", "--etcd", ",".join(clients)]
            self.commands[name] = [*self.encke, "broker", "--state", name, *flags]
        for name in WORKERS:
            flags = ["--name", name, "--no-calibration"]
            self.commands[name] = [*self.encke, "worker", "--state", name, *flags]
        self.running = {}
        for name in DAEMONS:
            self.start(name)
        until("the workers", lambda: len(self.ask("devices").get("devices", [])) == len(WORKERS))

    def start(self, name):
        self.running[name] = self.pool.spawn(name, self.hosts.on(name, *self.commands[name]))

    def ask(self, *words):
        command = self.hosts.on("users", *self.encke, *words, "--json")
        return json.loads(subprocess.run(command, capture_output=True, timeout=120).stdout)

    def leader(self):
        return self.names[until("a leader", lambda: self.ask("cluster").get("leader"))]


def endure(load, seconds):
    """Lets a fault last, unless the load ends first."""
    with suppress(subprocess.TimeoutExpired):
        load.process.wait(seconds)


def strike(site, load, dice, fault):
    """Returns once the fault is over."""
    leader = site.leader()
    if fault.startswith("kill"):
        victim = {
            "kill leader": leader,
            "kill etcd": dice.choice(ETCD),
            "kill worker": dice.choice(WORKERS),
        }.get(fault, dice.choice(DAEMONS))
        site.running[victim].kill()
        endure(load, dice.uniform(0, 5))
        site.start(victim)
    elif fault == "stop leader":
        with frozen([site.running[leader].process.pid]):
            endure(load, dice.uniform(4.5, 6))
    else:
        victim = leader if fault != "isolate any" else dice.choice(DAEMONS)
        others = ETCD if fault == "cut leader from etcd" else set(site.hosts.names) - {victim}
        site.hosts.cut(victim, others)
        endure(load, dice.uniform(4, 6))
        site.hosts.heal(victim, others)
    endure(load, dice.uniform(0, 2))


FAULTS = ["kill leader", "kill etcd", "stop leader", "kill worker", "cut leader from etcd"]
FAULTS += ["isolate leader", "isolate any", "kill any"]


def test_no_job_is_lost_wrong_or_doubled_and_no_tuple_either(empty, build, privileged):
    site = Site(empty)
    command = site.hosts.on("users", build / "tests/chaos-load", site.brokers, JOBS, SECONDS)
    load = empty.spawn("load", command)
    load.until("it began", load.output)
    dice = random.Random(int(os.environ.get("ENCKE_CHAOS_SEED", 1)))
    struck = Counter()
    # Each kind once, and then at random.
    for fault in itertools.chain(FAULTS, iter(lambda: dice.choice(FAULTS), None)):
        if load.process.poll() is not None:
            break
        print(f"{datetime.now():%T.%f} {fault}")
        strike(site, load, dice, fault)
        struck[fault] += 1
    assert load.wait() == 0

    lines = [line.split(maxsplit=5) for line in load.output().splitlines()]
    told = {f"job-{line[3]}": line[4:] for line in lines if line[2] == "job"}
    assert len(told) == JOBS
    assert {job: said for job, said in told.items() if said[0] != "ok"} == {}
    # A second result would have another time.
    site.leader()
    jobs = site.ask("jobs")["jobs"]
    epoch = datetime.fromisoformat("1970-01-01T00:00Z")
    stored = {
        job["id"]: [
            "ok",
            str((datetime.fromisoformat(job["finished"]) - epoch) // timedelta(microseconds=1)),
        ]
        for job in jobs
    }
    assert stored == told
    for job in jobs:
        number = int(job["id"].removeprefix("job-"))
        assert number % 7 != 0 or job["worker"] == WORKERS[number % 3]

    calls = [Call(int(a), int(b), *rest) for a, b, *rest in lines if rest[0] != "job"]
    remaining = {token["key"] for token in site.ask("tuples", "rd", "token", "--all")["tuples"]}
    assert faults(calls, remaining) == []
    outcomes = Counter(f"{call.verb} {call.outcome}" for call in calls)
    term = site.ask("cluster")["term"]
    print(f"SUMMARY: {JOBS} jobs, {term} terms, {dict(struck)}, {dict(outcomes)}")
    assert term >= 3
    assert min(outcomes[kind] for kind in ("out ok", "rd ok", "in ok", "in none")) > 10


@pytest.mark.parametrize(
    ("history", "remains", "fault"),
    [
        ("out ok, in ok, in ok", False, "was taken twice"),
        ("out ok, in ok", True, "came back"),
        ("out ok, rd ok", False, "vanished"),
        ("out ok, in ok, rd ok", False, "was read after it was taken"),
        ("out ok, rd none, in ok", False, "was missed"),
        ("rd ok, out ok", True, "was seen before it was written"),
        ("rd none, out unknown, rd ok, in unknown, in none", False, None),
    ],
)
def test_the_check_of_histories_finds_each_fault(history, remains, fault):
    steps = [step.split() for step in history.split(", ")]
    calls = [
        Call(2 * at, 2 * at + 1, verb, "k", outcome) for at, (verb, outcome) in enumerate(steps)
    ]
    assert faults(calls, {"k"} if remains else set()) == ([f"k {fault}"] if fault else [])
