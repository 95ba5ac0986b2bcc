"""Runs and watches the program of tests/chaos/context_loop.cc."""

from typing import NamedTuple


class Progress(NamedTuple):
    launches: int
    seconds: float
    device: str


class Loop:
    def __init__(self, pool, name, *words, rounds=100, token=None, under=()):
        self.pool, self.name = pool, name
        program = pool.program.parents[1] / "tests/context-loop"
        environment = {"ENCKE_TOKEN": token} if token else {}
        command = [*under, program, name, rounds, *pool.flags, *words]
        self.running = pool.spawn(name, command, environment)
        self.advance()

    def progress(self):
        lines = self.running.output().split("\n")[:-1]
        launches, seconds, device = lines[-1].split(" ") if lines else (0, 0, "")
        return Progress(int(launches), float(seconds), device)

    def advance(self, launches=200, seconds=0, on=None):
        """Waits for that much more work, and then until the context is on that device."""
        start = self.progress()

        def reached():
            now = self.progress()
            enough = now.launches >= start.launches + launches
            enough &= now.seconds >= start.seconds + seconds
            return now if enough and on in (None, now.device) else None

        return self.running.until(f"{self.name} advanced", reached)

    def finish(self):
        """Gives the number of launches, after the program has found its result exact."""
        self.pool.write(f"{self.name}.stop", "")
        assert self.running.wait() == 0, self.running.log()
        *_, last, verdict = self.running.output().splitlines()
        assert verdict == "exact"
        return int(last.split()[0])

    def error(self):
        assert self.running.wait() == 1
        return self.running.log()
