"""Runs the programs of opencl_programs.py under `encke exec`."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = [sys.executable, Path(__file__).with_name("opencl_programs.py")]


def context_named(pool, name):
    (context,) = (one for one in pool.ask("contexts", "--all")["contexts"] if one["id"] == name)
    return context


@contextmanager
def adding(pool, *flags, program="adds_at_each_line", binary=None):
    """Gives a function that has a running program add once more, and returns its sum."""
    words = [pool.program, "exec", *flags, *PROGRAMS, program, *filter(None, [binary])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=pool.environment, cwd=pool.folder, **pipes) as process:

        def add():
            print(file=process.stdin, flush=True)
            return int(process.stdout.readline())

        try:
            yield add
            process.stdin.close()
            assert process.wait(120) == 0
        finally:
            process.kill()
