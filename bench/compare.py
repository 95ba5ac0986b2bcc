"""Runs the same checked work through Encke and its peers, in turns, on Debian's PoCL.

`./dev bench` starts it in a network namespace that has only loopback.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from comparison_report import (
    SOLVER_IN_ENCKE,
    SOLVER_IN_PYOPENCL,
    Figures,
    chart,
    table,
    targets,
    targets_table,
)
from local_pool import Background, Pool, Word
from pocl_hosts import EXAMPLES, PEERS, on_debians_pocl, pocl_host, start_pocld

IDLE_SECONDS = 10


def figures_of(command: Background) -> Figures:
    if status := command.process.wait(timeout=600):
        raise SystemExit(f"`{command.command}` ended with {status}:\n{command.log()}")
    reported = json.loads(command.output().splitlines()[-1])
    return {name: value for name, value in reported.items() if isinstance(value, float | int)}


def cpu_seconds(pid: int) -> float:
    """The CPU time of all the threads of a process and of its descendants."""
    total = 0.0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        total += int((thread / "schedstat").read_text().split()[0]) / 1e9
        total += sum(map(cpu_seconds, map(int, (thread / "children").read_text().split())))
    return total


class Systems:
    """Each method starts one system afresh, and gives its figures."""

    def __init__(self, build: Path, quick: bool) -> None:
        self._build = build
        self._peers = build / "peers"
        self._effort = ["--quick"] if quick else []

    def _host(self) -> AbstractContextManager[Pool]:
        return pocl_host(self._build)

    def encke(self, *flags: str) -> Figures:
        with self._host() as host:
            del host.environment["ENCKE_BROKER"]
            return figures_of(host.start("bench", *flags, *self._effort, "--json"))

    def encke_with_tls(self, *flags: str) -> Figures:
        with self._host() as host:
            host.flags = list(flags)
            host.environment["ENCKE_TOKEN"] = host.call("init", "--state", "broker").stdout.strip()
            address = host.reserve_address()
            broker = host.start_broker("--listen", address)
            worker = host.start_worker("bench")
            figures = figures_of(host.start("bench", "--broker", address, *self._effort, "--json"))
            return figures if flags else figures | self._idle_shares(broker, worker)

    def encke_from_python(self, script: str) -> Figures:
        with self._host() as host:
            host.flags = ["--insecure"]
            host.start_broker("--listen", host.reserve_address())
            host.start_worker("bench")
            command: list[Word] = [sys.executable, PEERS / script, *self._effort]
            path = f"{self._build}/python:{EXAMPLES}"
            return figures_of(host.spawn("peer", command, {"PYTHONPATH": path}))

    def _idle_shares(self, broker: Background, worker: Background) -> Figures:
        daemons = {"idle_broker_share": broker.process.pid, "idle_worker_share": worker.process.pid}
        # Let the daemons finish writing and freeing what the last jobs left.
        time.sleep(2)
        before = {name: cpu_seconds(pid) for name, pid in daemons.items()}
        time.sleep(IDLE_SECONDS)
        return {
            name: (cpu_seconds(pid) - before[name]) / IDLE_SECONDS for name, pid in daemons.items()
        }

    def _python(self, host: Pool, words: Sequence[Word], more: Mapping[str, str]) -> Figures:
        command = [self._peers / "bin/python", PEERS / str(words[0]), *words[1:], *self._effort]
        return figures_of(host.spawn("peer", command, more))

    def python(self, *words: str) -> Figures:
        with self._host() as host:
            return self._python(host, words, on_debians_pocl(self._peers))

    def pocl_remote(self) -> Figures:
        with self._host() as host:
            return self._python(host, ["opencl_peer.py"], start_pocld(host, self._peers))

    def starpu(self) -> Figures:
        with self._host() as host:
            settings = {"SCHED": "dmda", "OPENCL_ON_CPUS": 1, "NCPU": 0, "HOME": host.folder}
            # Otherwise PoCL's threads inherit the one core of StarPU's worker.
            settings["WORKERS_NOBIND"] = 1
            environment = {f"STARPU_{name}": str(value) for name, value in settings.items()}
            command: list[Word] = [self._build / "bench/starpu-peer", *self._effort]
            return figures_of(host.spawn("starpu", command, environment))

    def all(self) -> dict[str, Callable[[], Figures]]:
        return {
            "OpenCL in one process": lambda: self.python("opencl_peer.py"),
            "StarPU in one process": self.starpu,
            "Encke": lambda: self.encke("--tcp"),
            "Encke, all by TCP": lambda: self.encke("--tcp-only"),
            "Encke from Python": lambda: self.encke_from_python("encke_peer.py"),
            "Encke with TLS": self.encke_with_tls,
            "Encke with TLS, all by TCP": lambda: self.encke_with_tls("--tcp-only"),
            "PoCL-Remote": self.pocl_remote,
            "Ray compiled graph": lambda: self.python("ray_peer.py", "graph"),
            "Ray actor": lambda: self.python("ray_peer.py", "actor"),
            "Ray task": lambda: self.python("ray_peer.py", "task"),
            "Dask": lambda: self.python("dask_peer.py"),
            SOLVER_IN_PYOPENCL: lambda: self.python("opencl_solver.py"),
            SOLVER_IN_ENCKE: lambda: self.encke_from_python("encke_solver.py"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--quick", action="store_true", help="one short round, not three")
    parser.add_argument("--json", action="store_true", help="print the JSON, not the tables")
    options = parser.parse_args()
    build = options.build.resolve()
    systems = Systems(build, options.quick).all()
    rounds: dict[str, list[Figures]] = {name: [] for name in systems}
    for number in range(1 if options.quick else 3):
        for name, measure in systems.items():
            print(f"Round {number + 1}: {name}", file=sys.stderr)
            rounds[name].append(measure())
    medians = {
        name: {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
        for name, runs in rounds.items()
    }
    report = json.dumps(
        {"cores": os.cpu_count(), "medians": medians, "targets": targets(medians), "rounds": rounds}
    )
    (build / "bench/peers.json").write_text(report + "\n")
    peers = {name: figures for name, figures in medians.items() if "p50_us" in figures}
    chart(peers, build / "bench/peers.png")
    print(report if options.json else f"{table(peers)}\n\n{targets_table(medians)}")
    print(f"Wrote peers.json and peers.png in {options.build / 'bench'}", file=sys.stderr)


if __name__ == "__main__":
    main()
