"""Runs the examples on a temporary pool, checks their results, and shows how they were placed. Then
kills the worker of a running OpenCL program.

usage: demo.py PROGRAM
"""

import signal
import subprocess
import sys
from pathlib import Path

from example_cases import CASES, Case, matmul
from local_pool import POCL_ICD, Background, Pool, PoolError


def show(pool: Pool, *words: str) -> None:
    print(f"\n$ encke {' '.join(words)}\n{pool.call(*words).stdout}", end="")


def run_and_check(pool: Pool, case: Case, *flags: str) -> str:
    job = pool.ask(*case.command(pool.folder), "--out", f"{case.output}=result.npy", *flags)
    case.check(pool.folder / "result.npy")
    run_ms = job["seconds"]["run"] * 1e3
    print(f"  {case.name:<10} {job['device']:<12} {run_ms:7.2f} ms   matches NumPy")
    return str(job["id"])


def survive_kill(pool: Pool, workers: dict[str, Background]) -> None:
    words = [str(pool.program.parents[1] / "examples/heat_opencl"), "1024", "2000"]
    print("\nheat_opencl is a plain OpenCL program. Its worker is killed while it runs:")
    print("\n$ encke exec --id heat -- heat_opencl 1024 2000", flush=True)
    program = pool.start("exec", "--id", "heat", "--", *words)
    program.until("its third line", lambda: program.output().count("\n") >= 3)
    before = program.output()
    (context,) = pool.ask("contexts")["contexts"]
    worker = workers[context["worker"]]
    worker.kill()
    print(
        f"{before}$ kill -9 {worker.process.pid}    # the worker `{context['worker']}`", flush=True
    )
    assert program.wait() == 0, program.log()
    print(program.output().removeprefix(before), end="")
    native = subprocess.run(words, env=pool.environment, capture_output=True, text=True)
    assert program.output() == native.stdout, "the program's output differs from a native run's"
    print("Every line is as in a run without Encke.")
    show(pool, "explain", "heat")


def demonstrate(pool: Pool) -> None:
    print("Starting a broker and two workers.")
    print("`host` has every device of this machine, and `small` has one CPU core.")
    pool.start_broker()
    workers = {"host": pool.start_worker("host")}
    one_core = {
        "OCL_ICD_VENDORS": str(POCL_ICD),
        "POCL_DEVICES": "basic",
        "CUDA_VISIBLE_DEVICES": "",
    }
    workers["small"] = pool.start_worker("small", environment=one_core)
    show(pool, "devices")

    print("\nEach example goes to the device that should finish it first:")
    for make_case in CASES:
        run_and_check(pool, make_case())

    print("\nWith --prefer worker=small, and then with no preference:")
    run_and_check(pool, matmul(), "--prefer", "worker=small")
    show(pool, "explain", run_and_check(pool, matmul()))

    show(pool, "drain", "small")
    print("\nWith --prefer worker=small again, the job falls back:")
    show(pool, "explain", run_and_check(pool, matmul(), "--prefer", "worker=small"))

    show(pool, "resume", "small")
    survive_kill(pool, workers)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    # The pool's processes are in sessions of their own, so these must unwind to stop them.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        with Pool(Path(sys.argv[1])) as pool:
            demonstrate(pool)
    except (PoolError, AssertionError) as error:
        sys.exit(f"The demo failed: {error}")
    print(f"\nEvery result was right, and the pool is gone. To start your own: {sys.argv[1]} up")


if __name__ == "__main__":
    main()
