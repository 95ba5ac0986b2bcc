"""What the end-to-end tests do to a pool, beyond what the demo does."""

import functools
import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from local_pool import Pool, until

ROOT = Path(__file__).resolve().parents[2]
KERNELS = Path(__file__).resolve().parent / "kernels"

# Elements of int32 that travel inline, and that go by the data path.
SMALL = 256
LARGE = 1 << 18

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

# For a worker on which the `count` kernel never ends if its step is above 1.
STALLING = {"POCL_EXTRA_BUILD_FLAGS": "-DSTALL"}


def oclgrind_library():
    """What an .icd file or OCL_ICD_VENDORS names for Oclgrind. Without one, the test is skipped."""
    library = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
    if not Path(library).exists():
        pytest.skip("Oclgrind is not installed, and Debian 13 has no package of it")
    return library


def family(pid):
    """A process and its descendants."""
    members = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in children.read_text().split():
                members += family(int(child))
    return members


def stat_fields(pid):
    """From the state on, as proc(5) lists them. None if the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == "Z" else fields


def cpu_seconds(pid):
    fields = stat_fields(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") if fields else 0


def peak_memory_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def executors(worker):
    return family(worker.process.pid)[1:]


def await_spinning(worker):
    """The executor that runs an endless kernel, which must have been built before."""
    before = {pid: cpu_seconds(pid) for pid in executors(worker)}
    return until(
        "a kernel to spin",
        lambda: [pid for pid in executors(worker) if cpu_seconds(pid) > before.get(pid, 0) + 0.2],
    )[0]


@contextmanager
def frozen(pids):
    """Holds processes still, so that a test need not race them."""
    assert pids
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            if stat_fields(pid):
                os.kill(pid, signal.SIGCONT)


def toolkit(program):
    """The path of one of CUDA's programs."""
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    return shutil.which(program, path=folder) or pytest.skip(f"there is no {program} in {folder}")


def real_gpu():
    """A value for CUDA_VISIBLE_DEVICES."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    if not first or not Path("/dev/nvidiactl").exists():
        pytest.skip("this host has no NVIDIA GPU")
    return first


@functools.cache
def has_sandbox(program):
    words = [program, "doctor", "--json", "--broker", "unix:/nonexistent/broker.sock"]
    done = subprocess.run(words, capture_output=True, env={"OCL_ICD_VENDORS": "/nonexistent"})
    return all(check["state"] == "ok" for check in json.loads(done.stdout)["checks"][:3])


def candidates(decision):
    return {candidate["device"]: candidate for candidate in decision["candidates"]}


class Cluster(Pool):
    # A selector that every job gets.
    required = None

    def call(self, *words, **options):
        selector = ["--require", self.required] if self.required and words[0] == "run" else []
        return super().call(*words, *selector, **options)

    def start_broker(self, *flags, state="broker"):
        self.broker = super().start_broker(*flags, state=state)
        return self.broker

    def start_worker(self, name, *flags, environment=None, calibrate=False):
        """Most tests are not about speed, and start sooner without a calibration."""
        flags = flags if calibrate else (*flags, "--no-calibration")
        return super().start_worker(name, *flags, environment=environment)

    def start_gpu(self, name, *flags, calibrate=False, builds=True, environment=None, **settings):
        """Starts a worker that also has a GPU: the test double of the driver, with real NVRTC.

        Its faults are the lines of the file NAME.faults. fake_cuda.cc lists the settings.
        """
        settings = {"faults": self.folder / f"{name}.faults", "trace": 1, **settings}
        environment = (environment or {}) | {
            f"FAKE_CUDA_{key.upper()}": str(value) for key, value in settings.items() if value
        }
        environment["LD_LIBRARY_PATH"] = str(self.program.parents[1] / "tests/fake-cuda")
        flags = [*flags, "--sandbox-env", "FAKE_CUDA_*"]
        if not settings["faults"].exists():
            settings["faults"].touch()
        for path in (settings["faults"], settings.get("on_host")):
            flags += ["--sandbox-read", path] if path else []
        worker = self.start_worker(name, *flags, environment=environment, calibrate=calibrate)
        reason = until("its GPU", lambda: self.gpu(name))["runtimes"][0]["cannot_build"]
        if reason and builds:
            pytest.skip(reason)
        return worker

    def start_real_gpu(self, name, *flags, opencl=None, calibrate=False):
        """Starts a worker that also has this host's first NVIDIA GPU. `opencl` replaces PoCL."""
        environment = {"CUDA_VISIBLE_DEVICES": real_gpu()}
        if opencl:
            environment["OCL_ICD_VENDORS"] = opencl
        worker = self.start_worker(name, *flags, environment=environment, calibrate=calibrate)
        worker.until("its GPU", lambda: self.gpu(name))
        return worker

    def secure(self, *flags):
        """Starts a broker with an authority, on TCP and `socket`. Commands are then `admin`'s."""
        self.admin = self.call("init", "--state", "broker").stdout.strip()
        self.socket = self.environment["ENCKE_BROKER"]
        self.start_broker("--listen", self.reserve_address(), "--listen", self.socket, *flags)
        self.address = self.environment["ENCKE_BROKER"].partition(",")[0]
        self.environment.update(ENCKE_BROKER=self.address, ENCKE_TOKEN=self.admin)
        return self

    def token(self, role, name=None, *flags):
        named = ["--name", name] if name else []
        return self.ask("token", "create", "--role", role, *named, *flags)["token"]

    def join(self, name, *flags, **settings):
        """Starts a worker with a token of its own."""
        if not has_sandbox(self.program):
            flags = (*flags, "--no-sandbox")
        return self.start_worker(name, "--token", self.token("worker", name), *flags, **settings)

    def install_for_nobody(self, state):
        """Gives a copy of the program, since that user may not be able to reach the build."""
        for name in ("bin/encke", "libexec/encke/encke-executor-opencl"):
            (self.folder / name).parent.mkdir(parents=True)
            shutil.copy(self.program.parents[1] / name, self.folder / name)
        (self.folder / state).mkdir()
        os.chown(self.folder / state, NOBODY, NOBODY)
        self.folder.chmod(0o755)
        return self.folder / "bin/encke"

    @contextmanager
    def holding(self, token):
        """Commands show this token meanwhile."""
        before, self.environment["ENCKE_TOKEN"] = self.environment["ENCKE_TOKEN"], token
        try:
            yield
        finally:
            self.environment["ENCKE_TOKEN"] = before

    def gpu(self, worker):
        return next((device for device in self.devices(worker) if device["kind"] == "gpu"), None)

    def take_findings(self):
        """What Oclgrind has logged in the pool `checked`, since the last call."""
        found = self.findings.read_text().strip("\0")
        self.findings.write_text("")
        return found

    def assert_no_daemon_died(self):
        """A daemon that a test has ended has been waited for, and so has a return code."""
        for command in self.started:
            if command.process.returncode is None and "--state" in command.command:
                assert command.process.poll() is None, f"encke {command.command} died"

    def values(self, size):
        """The name of a file that holds 0, 1, 2..."""
        path = self.folder / f"values-{size}.npy"
        if not path.exists():
            np.save(path, np.arange(size, dtype=np.int32))
        return path.name

    def count(self, step=1, size=SMALL):
        """The words of a job that adds `step` to 0, 1, 2..., or never ends if `step` is 0."""
        arguments = ["--arg", f"step={step}", "--arg", f"values=@{self.values(size)}"]
        return ["run", KERNELS / "count.cl", "--global", size, *arguments]

    def next(self, source, step=1, size=LARGE):
        """The same for a job that reads `source`, and keeps the sums as `out`."""
        arguments = ["--arg", f"step={step}", "--arg", f"in={source}", "--arg", "out=like:in"]
        return ["run", KERNELS / "next.cl", "--global", size, *arguments, "--keep", "out"]

    def put(self, worker, size=LARGE):
        return self.ask("buffer", "put", self.values(size), "--on", worker)["id"]

    def assert_holds(self, buffer, step, size=LARGE):
        self.call("buffer", "get", buffer, "got.npy")
        self.assert_counted("got.npy", step, size)

    def buffers(self):
        return {buffer["id"]: buffer for buffer in self.ask("buffer", "list")["buffers"]}

    def files_of(self, worker):
        """The buffers that a worker has on disk."""
        return list((self.folder / f"worker-{worker}/buffers").glob("*.buffer"))

    def assert_counted(self, name, step=1, size=SMALL):
        """Checks a saved output and removes it, so that it cannot pass for a later one."""
        path = self.folder / name
        np.testing.assert_array_equal(np.load(path), np.arange(size, dtype=np.int32) + step)
        path.unlink()

    def run_count(self, *flags, step=1, size=SMALL):
        """Runs a job attached, and checks its result."""
        job = self.ask(*self.count(step, size), "--out", "values=counted.npy", *flags)
        assert job["state"] == "succeeded"
        self.assert_counted("counted.npy", step, size)
        return job

    def words(self, source, launch, *flags, **arguments):
        """The words of a job. An argument may be an array."""
        words = ["run", source, *launch.split(), *flags]
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(self.folder / f"{name}.npy", value)
                value = f"@{name}.npy"
            words += ["--arg", f"{name}={value}"]
        return words

    def compute(self, source, launch, outputs, *flags, **arguments):
        """Gives the arrays that `outputs` names, after a job that is then `last_job`."""
        words = self.words(source, launch, *flags, **arguments)
        for name in outputs.split():
            (self.folder / f"{name}-out.npy").unlink(missing_ok=True)
            words += ["--out", f"{name}={name}-out.npy"]
        self.last_job = self.ask(*words)
        return [self.load(f"{name}-out.npy") for name in outputs.split()]

    def submit(self, *flags, step=1, size=SMALL):
        return self.ask(*self.count(step, size), "--detach", *flags)["id"]

    def collect(self, job_id, step=1, size=SMALL):
        """Waits for a job from `submit`, and checks its result."""
        job = self.ask("wait", job_id, "--out", "values=counted.npy")
        assert job["state"] == "succeeded"
        self.assert_counted("counted.npy", step, size)
        return job

    def occupy(self, *flags):
        """Gives a device a job that keeps it until the job is cancelled."""
        job_id = self.submit(*flags, step=0)
        self.await_state(job_id, "running")
        return job_id

    def jobs(self):
        return {job["id"]: job for job in self.ask("jobs")["jobs"]}

    def decisions(self, job_id):
        return self.ask("explain", job_id)["decisions"]

    def await_state(self, job_id, state):
        def in_state():
            job = self.jobs().get(job_id)
            if job and job["finished"]:
                assert job["state"] == state, job
            return job if job and job["state"] == state else None

        return until(f"job {job_id} to be {state}", in_state)

    def tuples(self, *template):
        done = self.call("tuples", "rd", *template, "--all", "--json", status=None)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)["tuples"]

    def refusal(self, *words, status=2):
        """The message of a command that must fail."""
        done = self.call(*words, status=status)
        assert done.stdout == ""
        return done.stderr

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def load(self, name):
        return np.load(self.folder / name)
