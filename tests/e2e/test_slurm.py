"""deploy/lend.sbatch under a real Slurm, whose one host is a network namespace."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, has_sandbox
from local_pool import TIMEOUT_SECONDS, until
from namespaces import Hosts

GPU_FILES = ("null", "zero", "full")
CONFIGURATION = """
ClusterName=lab
SlurmctldHost={host}({ip})
SlurmUser=root
AuthInfo=socket={folder}/munge/socket
StateSaveLocation={folder}/slurm
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=n1 NodeAddr={ip} NodeHostname={host} CPUs=16 RealMemory=16000 Gres=gpu:3
PartitionName=all Nodes=n1 Default=YES DefMemPerCPU=100
"""


class Slurm:
    def __init__(self, pool):
        self.pool = pool
        self.hosts = Hosts(pool, ["node"])
        pool.under = self.hosts.on("node")
        pool.secure()
        folder = pool.folder
        for name in ("munge", "slurm", "spool"):
            (folder / name).mkdir()
        host = socket.gethostname().partition(".")[0]
        pool.write("slurm.conf", CONFIGURATION.format(folder=folder, host=host, ip="192.0.2.1"))
        # Slurm asks only that a GPU's file is there.
        pool.write("gres.conf", "".join(f"Name=gpu File=/dev/{each}\n" for each in GPU_FILES))
        pool.write("munge/key", os.urandom(64))
        pool.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        files = [f"--{kind}-file={folder}/munge/{kind}" for kind in ("key", "pid", "seed")]
        munged = self._start("munged", "-Ff", f"--socket={folder}/munge/socket", *files)
        munged.until("its socket", (folder / "munge/socket").exists)
        self._start("slurmctld", "-D")
        slurmd = self._start("slurmd", "-D", "-N", "n1")
        slurmd.until("the node was up", lambda: self.call("sinfo", "-ho", "%t") == "idle")

    def _start(self, daemon, *words):
        return self.pool.spawn(daemon, self.hosts.on("node", f"/usr/sbin/{daemon}", *words))

    def call(self, *words, **environment):
        return subprocess.check_output(
            self.hosts.on("node", *words),
            env=self.pool.environment | environment,
            cwd=self.pool.folder,
            text=True,
            timeout=TIMEOUT_SECONDS,
        ).strip()

    def lend(self, *flags):
        """Returns the job's id and its device."""
        words = ["sbatch", "--parsable", *flags, ROOT / "deploy/lend.sbatch", "--label", "own=flag"]
        job = self.call(*words, ENCKE_TOKEN=self.pool.token("worker"))
        return job, until("its worker", lambda: self.pool.devices(f"n1-{job}"))[0]

    def variables_of_worker(self, job):
        for line in self.call("scontrol", "listpids", job).splitlines()[1:]:
            process = Path("/proc", line.split()[0])
            if (process / "cmdline").read_text().startswith("encke\0worker"):
                return (process / "environ").read_text().split("\0")
        raise LookupError(job)

    def end_all_jobs(self):
        self.call("scancel", "--signal=KILL", "--partition=all")
        until("the jobs' end", lambda: not self.call("squeue", "-h"))


@pytest.fixture
def slurm(privileged, empty):
    if not has_sandbox(empty.program):
        pytest.skip("a worker with a token needs the sandbox, which this kernel cannot enforce")
    empty.environment["PATH"] = f"{empty.program.parent}:{os.environ['PATH']}"
    empty.environment["ENCKE_NO_CALIBRATION"] = "true"
    del empty.environment["CUDA_VISIBLE_DEVICES"]
    cluster = Slurm(empty)
    yield cluster
    cluster.end_all_jobs()


def test_a_worker_gets_its_share_and_drains_before_the_time_limit(slurm):
    pool = slurm.pool
    other, device = slurm.lend("--cpus-per-task=1", "--mem-per-cpu=600")
    assert device["compute_units"] == 1
    expected = {"CUDA_VISIBLE_DEVICES=", "ENCKE_BUFFER_MEMORY=300MiB"}
    assert expected <= set(slurm.variables_of_worker(other))

    job, device = slurm.lend("--gpus-per-node=2", "--mem-per-gpu=1G")
    assert device["compute_units"] == 4
    assert device["labels"] == {"slurm": job, "own": "flag"}
    expected = {"CUDA_VISIBLE_DEVICES=0,1", "ENCKE_BUFFER_MEMORY=1024MiB"}
    assert expected <= set(slurm.variables_of_worker(job))

    here = ("--require", f"worker=n1-{job}")
    pool.run_count(*here)
    buffer = pool.put(f"n1-{job}")
    busy = pool.occupy(*here)
    slurm.call("scontrol", "update", f"JobId={job}", "TimeLimit=11")
    until("the drain", lambda: pool.devices(f"n1-{job}")[0]["state"] == "draining")
    assert pool.jobs()[busy]["state"] == "running"
    pool.call("cancel", busy)
    until("its end", lambda: "JobState=COMPLETED" in slurm.call("scontrol", "show", "job", job))
    pool.assert_holds(buffer, 0)
    assert list(pool.folder.glob(f"encke-{job}-*")) == []
