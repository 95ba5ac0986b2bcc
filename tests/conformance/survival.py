"""Long runs of other people's programs, during which their worker is killed, or a much faster one
joins. Each must report what it does natively."""

import subprocess
import sys
import tempfile
from pathlib import Path

from compare import open_pool
from local_pool import until
from suites import PASS, clblast, clfft, ffmpeg

# PoCL on one core, without its optimiser.
SLOW = {"POCL_DEVICES": "basic", "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}


def contexts(pool):
    return pool.ask("contexts", "--all")["contexts"]


def disturbed(build, program, disturb, counter, first_worker):
    """Runs the program, disturbs it once it has launched, and explains what its context did."""
    with tempfile.TemporaryDirectory() as work, open_pool(build, Path(work)) as pool:
        native = subprocess.run(
            program.command, env=pool.environment, capture_output=True, text=True
        )
        expected = program.read(native.stdout, native.returncode)
        assert expected and all(one.startswith(PASS) for one in expected.values()), expected
        pool.start_broker()
        worker = pool.start_worker("first", environment=first_worker)
        running = pool.start("exec", "--", *program.command)
        running.until(
            "it had launched",
            lambda: any(one["launches"] and one["state"] == "active" for one in contexts(pool)),
        )
        disturb(pool, worker)
        status = running.process.wait(3600)
        assert program.read(running.output(), status) == expected, running.log()
        (context, *_) = until("its record", lambda: [one for one in contexts(pool) if one[counter]])
        print(f"{program.name}: as natively, after {context[counter]} {counter}")
        print(pool.call("explain", context["id"]).stdout, flush=True)


def kill(pool, worker):
    pool.start_worker("second")
    worker.kill()


def add_faster(pool, _):
    pool.start_worker("faster")


def main(build):
    (gemv,) = (program for program in clblast() if program.name == "gemv")
    video = ffmpeg("unsharp", frames=300, size="1280x720")
    for program in (video, gemv):
        disturbed(build, program, kill, "recoveries", None)
    # CLBlast's tests spend their time compiling, so no move would repay itself.
    for program in (video, clfft("2d", "-x 1024 -y 1024 --outPlace -p 500")):
        disturbed(build, program, add_faster, "moves", SLOW)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
