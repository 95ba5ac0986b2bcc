"""The limits on a kernel's processes and files. No kernel here would take much without them.

By default a sample of the ways runs. ENCKE_EVERY_WAY=1 tries each, as root and as an ordinary user.
"""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import pytest

from harness import AS_NOBODY, KERNELS, LARGE, executors, has_sandbox, stat_fields
from local_pool import POCL_ICD, until

GREEDY = KERNELS / "greedy.cl"
WAYS = re.findall(r"\w+", re.search(r"enum Way \{(.*?)\}", GREEDY.read_text(), re.S)[1])
MIB = 1 << 20
TASKS = 24 + 2 * os.cpu_count()
LIMITS = {"tasks": TASKS, "disk-bytes": "24MiB", "disk-files": 400}
FLAGS = [f"--limit={name}={value}" for name, value in LIMITS.items()]
# Caches are then in the worker's own folder, where nothing of other tests' is lost with them.
OWN_CACHE = {"POCL_CACHE_DIR": ""}


@pytest.fixture(scope="module")
def lab(open_pool):
    """The worker `small`, and the users ann, whose commands these are, and bob."""
    if platform.machine() != "x86_64":
        pytest.skip("the kernel that makes system calls is for x86-64")
    with open_pool() as pool:
        if not has_sandbox(pool.program):
            pytest.skip("`encke doctor` says that this kernel cannot enforce the sandbox")
        pool.secure()
        pool.small = pool.join("small", *FLAGS, environment=OWN_CACHE)
        pool.bob = pool.token("client", "bob")
        with pool.holding(pool.token("client", "ann")):
            yield pool


def join(pool, name, *flags, under=(), program=None, **environment):
    """Starts a worker by way of the command `under`."""
    with pool.holding(pool.admin):
        token = pool.token("worker", name)
    words = ["worker", "--name", name, "--state", f"worker-{name}", "--token", token, *flags]
    command = [*under, program or pool.program, *words, "--no-calibration"]
    worker = pool.spawn(name, command, {**OWN_CACHE, **environment})
    worker.until("it had a device", lambda: pool.devices(name))
    return worker


@pytest.fixture(scope="module")
def ordinary(lab):
    """The name of a worker that is not root."""
    if os.geteuid() != 0:
        return "small"
    program = lab.install_for_nobody("worker-ordinary")
    join(lab, "ordinary", *FLAGS, under=AS_NOBODY, program=program, OCL_ICD_VENDORS=str(POCL_ICD))
    return "ordinary"


def take(pool, way, count, worker="small", start=0, status=0):
    """Gives the job if it is to fail, and else how many of its tries succeeded."""
    launch = f"--global 1 --local 1 --require worker={worker}"
    arguments = {"way": WAYS.index(way), "count": count, "start": start}
    arguments |= {"block": f"zeros:{MIB}", "done": "zeros:1"}
    if status:
        return pool.ask(*pool.words(GREEDY, launch, **arguments), status=status)
    return pool.compute(GREEDY, launch, "done", **arguments)[0][0]


def junk(pool, worker="small"):
    return list((pool.folder / f"worker-{worker}").rglob("junk-*"))


def processes(pool, worker):
    """The live executors of a worker and their forks, whoever's children they are, with groups."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            words = path.read_text(errors="replace")
            is_ours = f"\0{pool.folder}/worker-{worker}/cache/" in words
            if is_ours and (fields := stat_fields(path.parent.name)):
                found[int(path.parent.name)] = int(fields[2])
    return found


def await_no_forks(pool, worker="small"):
    until("forks to end", lambda: all(a == b for a, b in processes(pool, worker).items()))


CASES = [
    ("PROCESSES", TASKS + 200, "tasks"),
    ("ORPHANS", TASKS + 200, "tasks"),
    ("THREADS", TASKS + 200, "tasks"),
    ("ONE_FILE", 100, "disk-bytes"),
    ("MANY_FILES", 100, "disk-bytes"),
    ("DELETED", 100, "disk-bytes"),
    ("DELETED_AND_MAPPED", 200, "disk-bytes"),
    ("MEMORY_FILES", 100, "disk-bytes"),
    ("ALLOCATED", 100, "disk-bytes"),
    ("SPARSE", 2, "disk-bytes"),
    ("EMPTY_FILES", 2000, "disk-files"),
    ("UNLISTABLE", 2000, "disk-files"),
    ("NESTED", 200, "disk-files"),
]
# Root is spared by Linux's own limit on processes, and can list any folder.
SAMPLE_AS_ROOT = {"PROCESSES", "ALLOCATED", "MEMORY_FILES"}
SAMPLE = {*SAMPLE_AS_ROOT, "ORPHANS", "DELETED", "DELETED_AND_MAPPED", "UNLISTABLE"}
EVERY_WAY = bool(os.environ.get("ENCKE_EVERY_WAY"))


@pytest.mark.parametrize(
    ("way", "count", "limit"), [case for case in CASES if EVERY_WAY or case[0] in SAMPLE]
)
def test_a_job_that_passes_a_limit_fails_and_leaves_nothing(lab, ordinary, way, count, limit):
    sample = "small" if way in SAMPLE_AS_ROOT else ordinary
    for worker in {"small", ordinary} if EVERY_WAY else [sample]:
        job = take(lab, way, count, worker, status=1)
        assert f"than the limit {limit} of" in job["error"]
        assert (job["failure"], job["attempts"]) == ("launch", 1)
        assert not junk(lab, worker)
        await_no_forks(lab, worker)
        assert lab.devices(worker)[0]["state"] == "ready"


def test_the_user_and_others_go_on(lab):
    with lab.holding(lab.bob):
        assert take(lab, "MANY_FILES", 2) == 2
    bobs = junk(lab)
    take(lab, "MANY_FILES", 100, status=1)
    lab.run_count("--require", "worker=small")
    with lab.holding(lab.bob):
        lab.run_count("--require", "worker=small")
    assert len(bobs) == 2 and junk(lab) == bobs
    for path in bobs:
        path.unlink()


def test_what_has_ended_or_is_the_jobs_own_does_not_count(lab):
    assert take(lab, "ONE_AT_A_TIME", 2 * TASKS) == 2 * TASKS
    # Its buffer is larger than disk-bytes, and is a memory file.
    lab.run_count("--require", "worker=small", size=32 * LARGE)
    # Standard output and standard error take 32 MiB each, and then refuse.
    assert take(lab, "OUTPUT", 200) == 64


def test_what_jobs_leave_does_not_add_up(lab):
    for job in range(3):
        assert take(lab, "MANY_FILES", 9, start=9 * job) == 9


def test_children_end_with_their_job(lab):
    assert take(lab, "ORPHANS", 3) == 3
    await_no_forks(lab)
    # A child has the executor's socket, which would hide the crash for as long as it lives.
    job = take(lab, "CHILD_THEN_CRASH", 1, status=1)
    assert job["failure"] == "crash"
    await_no_forks(lab)


def test_children_end_with_a_worker_that_is_killed(lab):
    worker = join(lab, "killed")
    # The job's process starts a child, and then waits for ever.
    source = GREEDY.read_text().replace('"ud2"', '"1: mov $34, %eax; syscall; jmp 1b"')
    arguments = {"way": WAYS.index("CHILD_THEN_CRASH"), "count": 3, "start": 0}
    arguments |= {"block": "zeros:16", "done": "zeros:1"}
    launch = "--global 1 --local 1 --require worker=killed --detach"
    job = lab.ask(*lab.words(lab.write("stays.cl", source), launch, **arguments))
    until("three children", lambda: len(processes(lab, "killed")) == 4)
    children = executors(worker)
    worker.kill()
    until("them to end", lambda: not any(map(stat_fields, children)))
    lab.call("cancel", job["id"])


def test_the_limits_are_on_by_default(lab):
    worker = join(lab, "default")
    tasks = 256 + 4 * os.sysconf("SC_NPROCESSORS_CONF")
    job = take(lab, "THREADS", tasks + 50, "default", status=1)
    assert f"the limit tasks of {tasks}," in job["error"]
    # It takes no disk.
    assert "the limit disk-bytes of 4 GiB" in take(lab, "SPARSE", 100, "default", status=1)["error"]
    job = take(lab, "NESTED", 100, "default", status=1)
    assert "the limit disk-files of 20000" in job["error"]
    worker.kill()


def test_a_disk_that_is_smaller_than_the_limit_does_not_fill(privileged, lab):
    (lab.folder / "worker-tiny").mkdir()
    script = 'mount -t tmpfs -o size=128M tiny worker-tiny && exec "$@"'
    worker = join(lab, "tiny", under=["unshare", "--mount", "sh", "-c", script, "sh"])
    job = take(lab, "MANY_FILES", 100, "tiny", status=1)
    assert "half of the room on the worker's disk" in job["error"]
    worker.kill()


@pytest.mark.parametrize("runtime", ["intel-cpu", "intel-fpga-emu"])
def test_what_a_runtime_itself_holds_does_not_cost_it_its_executor(intel_runtime, lab, runtime):
    worker = join(lab, runtime, **intel_runtime(runtime))
    lab.run_count("--require", f"worker={runtime}")
    (executor,) = processes(lab, runtime)
    lab.run_count("--require", f"worker={runtime}")
    assert list(processes(lab, runtime)) == [executor]
    worker.kill()
