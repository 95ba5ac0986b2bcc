"""A pool of real `encke` processes in a temporary folder, for the demo and the end-to-end tests."""

import json
import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Word = str | int | Path

# Only a failure waits this long.
TIMEOUT_SECONDS = 120
POCL_ICD = Path("/etc/OpenCL/vendors/pocl.icd")


class PoolError(Exception):
    pass


def until(what: str, condition: Callable[[], T | None]) -> T:
    """Returns the first true value of `condition`, which may look up what is not there yet."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        missing = None
        try:
            if value := condition():
                return value
        except LookupError as error:
            missing = error
        if time.monotonic() > deadline:
            raise PoolError(f"gave up waiting for {what}") from missing
        time.sleep(0.02)


class Background:
    """A command that runs on, with its standard output and error in files."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], stem: Path) -> None:
        self.command = shlex.join(command[1:])
        self._output = stem.with_suffix(".out")
        self._log = stem.with_suffix(".log")
        with self._output.open("wb") as output, self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=env,
                cwd=stem.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                start_new_session=True,
            )

    def output(self) -> str:
        return self._output.read_text()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def until(self, what: str, condition: Callable[[], T | None]) -> T:
        """As the function `until`, but gives up as soon as this command has ended."""

        def check() -> T | None:
            ended = self.process.poll() is not None
            value = condition()
            if ended and not value:
                raise PoolError(f"`encke {self.command}` ended before {what}:\n{self.log()}")
            return value

        return until(what, check)

    def wait(self) -> int:
        return self.process.wait(TIMEOUT_SECONDS)

    def kill(self) -> None:
        self.process.kill()
        self.wait()


class Pool:
    """Commands run in `folder`, and keep their state, sockets and caches there."""

    def __init__(self, program: Path, environment: Mapping[str, str] | None = None) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="encke-")
        self.program = program.resolve()
        self.folder = Path(self._temporary.name)
        self.started: list[Background] = []
        self._reserved: list[socket.socket] = []
        # Given to every command.
        self.flags: list[str] = []
        # Goes before every command, to run it on another host.
        self.under: list[str] = []
        self.environment = {**os.environ, **(environment or {})}
        for name in ("ENCKE_TOKEN", "OCL_ICD_FILENAMES"):
            self.environment.pop(name, None)
        self.environment["ENCKE_BROKER"] = f"unix:{self.folder}/broker.sock"
        for name in ("TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME"):
            self.environment[name] = str(self.folder)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        for command in reversed(self.started):
            command.kill()
        for holder in self._reserved:
            holder.close()
        self._temporary.cleanup()

    def reserve_address(self) -> str:
        """A server may listen there, again and again, and nobody else is given the port."""
        holder = socket.socket()
        self._reserved.append(holder)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def _command(self, words: Sequence[Word]) -> list[str]:
        return [*self.under, str(self.program), *self.flags, *map(str, words)]

    def start(self, *words: Word, environment: Mapping[str, str] | None = None) -> Background:
        return self.spawn(str(words[0]), self._command(words), environment)

    def spawn(
        self, name: str, command: Sequence[Word], environment: Mapping[str, str] | None = None
    ) -> Background:
        """Starts any program, which ends with the pool."""
        stem = self.folder / f"{len(self.started)}-{name}"
        merged = {**self.environment, **(environment or {})}
        self.started.append(Background([*map(str, command)], merged, stem))
        return self.started[-1]

    def start_broker(self, *flags: Word, state: str = "broker") -> Background:
        """Later commands use this broker."""
        broker = self.start("broker", "--state", state, *flags)
        found = broker.until("it listened", lambda: re.search(r"listening on (.+)\n", broker.log()))
        self.environment["ENCKE_BROKER"] = found[1]
        return broker

    def start_worker(
        self, name: str, *flags: Word, environment: Mapping[str, str] | None = None
    ) -> Background:
        """Returns once the broker lists one of its devices."""
        state = f"worker-{name}"
        worker = self.start(
            "worker", "--name", name, "--state", state, *flags, environment=environment
        )
        worker.until(f"{name} had a device", lambda: self.devices(name))
        return worker

    def call(
        self, *words: Word, status: int | None = 0, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command, which must exit with `status` unless that is None."""
        done = subprocess.run(
            self._command(words),
            env=self.environment,
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        if status is not None and done.returncode != status:
            raise PoolError(
                f"`encke {shlex.join(map(str, words))}` exited with {done.returncode}, "
                f"not {status}:\n{done.stdout}{done.stderr}"
            )
        return done

    def ask(self, *words: Word, status: int = 0) -> Any:
        """The JSON that a command reports."""
        return json.loads(self.call(*words, "--json", status=status).stdout)

    def devices(self, worker: str | None = None) -> list[Any]:
        listed = self.ask("devices")["devices"]
        return [device for device in listed if worker in (None, device["worker"])]
