"""Measures a cluster on this host: three members of etcd, two brokers and a worker.

usage: cluster.py BUILD_FOLDER
"""

import shutil
import signal
import sys
from pathlib import Path
from statistics import median

from local_etcd import Brokers, Etcd
from local_pool import POCL_ICD, Background, Pool, PoolError, until

BUILD = Path(sys.argv[1]).resolve()
ROUNDS = 3


def open_pool() -> Pool:
    pool = Pool(BUILD / "bin/encke", {"CUDA_VISIBLE_DEVICES": "", "POCL_DEVICES": "pthread"})
    pool.environment["OCL_ICD_VENDORS"] = str(shutil.copy(POCL_ICD, pool.folder))
    return pool


def begin(pool: Pool, what: str, where: str, seconds: int) -> Background:
    return pool.spawn(what, [BUILD / "bench/encke-bench-cluster", what, where, seconds])


def figure(command: Background) -> float:
    if command.wait() != 0:
        raise PoolError(command.log())
    return float(command.output())


def write_rates() -> None:
    """Each measurement gets a new etcd. The bare etcd has no broker to compact it."""
    with open_pool() as pool:
        etcd = Etcd(pool)
        until("a quorum", lambda: etcd.ctl("get", "anything"))
        # The best case for etcd: every write goes straight to its leader.
        statuses = {one["Endpoint"]: one["Status"] for one in etcd.ctl("endpoint", "status")}
        (url,) = [u for u, s in statuses.items() if s["leader"] == s["header"]["member_id"]]
        bare = median(figure(begin(pool, "etcd", url, 4)) for _ in range(ROUNDS))
    with open_pool() as pool:
        brokers = Brokers(pool, Etcd(pool))
        rates, sizes = [], []
        for _ in range(2 * ROUNDS + 1):
            rates.append(figure(begin(pool, "tuples", brokers.leader(), 4)))
            sizes.append(max(member["size_bytes"] for member in brokers.state()["etcd"]) >> 20)
    print(f"Bare etcd, in full batches: {bare:,.0f} keys/s")
    print(f"Tuples: {median(rates):,.0f}/s, or {median(rates) / bare:.2f} of that")
    print(f"etcd's database after each 4 s of them: {sizes} MiB")


def job_rates() -> None:
    for store in ("SQLite", "etcd, at the leader", "etcd, through a follower"):
        with open_pool() as pool:
            if store == "SQLite":
                pool.flags = ["--insecure"]
                pool.start_broker("--listen", "127.0.0.1:0")
            else:
                brokers = Brokers(pool, Etcd(pool))
                chosen = brokers.leader() if "leader" in store else brokers.followers()[0]
                pool.environment["ENCKE_BROKER"] = chosen
            pool.start_worker("bench", "--no-calibration")
            report = pool.ask("bench", "--broker", pool.environment["ENCKE_BROKER"])
        print(
            f"{store}: p50 {report['p50_us']:,.0f} us, {report['jobs_per_s']:,.0f} jobs/s, "
            f"{report['detached_jobs_per_s']:,.0f} detached"
        )


def pause_after(pool: Pool, brokers: Brokers, stop_signal: signal.Signals) -> float:
    leader, (follower,) = brokers.leader(), brokers.followers()
    worker = pool.start_worker("bench", "--no-calibration", "--broker", f"{leader},{follower}")
    pulse = begin(pool, "pulse", f"{leader},{follower}", 2)
    pulse.until("it began", lambda: "pulsing" in pulse.log())
    brokers.processes[leader].process.send_signal(stop_signal)
    seconds = figure(pulse)
    worker.process.terminate()
    worker.wait()
    brokers.processes[leader].kill()
    brokers.start(leader)
    until("it to follow", lambda: "following" in brokers.processes[leader].log())
    until("it to be listed", lambda: len(brokers.state()["members"]) == 2)
    return seconds


def failovers() -> None:
    with open_pool() as pool:
        brokers = Brokers(pool, Etcd(pool))
        for stop_signal in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM):
            pauses = [pause_after(pool, brokers, stop_signal) for _ in range(ROUNDS)]
            print(
                f"Work resumes after {stop_signal.name}: {min(pauses):.2f} to {max(pauses):.2f} s"
            )


write_rates()
job_rates()
failovers()
