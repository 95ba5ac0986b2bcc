"""A pool of the program's own, on this host."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from encke.connection import Connection, Settings
from encke.errors import NoBroker, NoDevice, RequestError
from encke.pool import AnyPath, Pool
from encke_launcher import PROGRAM, environment

_START_SECONDS = 300
_STOP_SECONDS = 30
_POLL_SECONDS = 0.02
# Linux allows 107 bytes for a socket's path.
_MAX_FOLDER_BYTES = 80
_NO_DEVICES = "no devices yet: "

# Pipes whose end tells a supervisor to stop its pool.
_lifelines: set[int] = set()


def _close_lifelines() -> None:
    # Otherwise a forked child would keep its parent's pool running.
    while _lifelines:
        os.close(_lifelines.pop())


os.register_at_fork(after_in_child=_close_lifelines)


def _stop(supervisor: subprocess.Popen[bytes], lifeline: int) -> None:
    if lifeline in _lifelines:
        _lifelines.discard(lifeline)
        os.close(lifeline)
        supervisor.wait(_STOP_SECONDS)


def _launch(folder: Path, flags: Sequence[str]) -> tuple[subprocess.Popen[bytes], int]:
    supervise = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
    # Settings that are meant for another pool, such as ENCKE_LISTEN, must not apply to this one.
    variables = {
        name: value for name, value in environment().items() if not name.startswith("ENCKE_")
    }
    watched, lifeline = os.pipe()
    _lifelines.add(lifeline)
    with open(watched, "rb") as stdin, (folder / "log").open("wb") as log:
        # In a session of its own, so that Ctrl-C ends a call and not the pool.
        supervisor = subprocess.Popen(
            [*supervise, str(folder), str(PROGRAM), "up", *flags],
            stdin=stdin,
            stdout=log,
            stderr=log,
            env=variables,
            start_new_session=True,
        )
    return supervisor, lifeline


def _await_devices(folder: Path, address: str, supervisor: subprocess.Popen[bytes]) -> Connection:
    deadline = time.monotonic() + _START_SECONDS
    connection = None
    with (folder / "log").open(errors="replace") as log:
        said = ""
        try:
            while time.monotonic() < deadline and supervisor.poll() is None:
                if connection is None and (folder / "ready").exists():
                    connection = Connection(Settings(address, "", "", False, False, False, 30))
                if connection is not None and connection.client.list_devices():
                    return connection
                said += log.read()
                if _NO_DEVICES in said and said.endswith("\n"):
                    raise NoDevice("the pool found no device on this host", said)
                time.sleep(_POLL_SECONDS)
            raise NoBroker(f"the pool did not start:\n{said}{log.read()}")
        except BaseException:
            if connection is not None:
                connection.close()
            raise


def start(*, state: AnyPath | None = None, flags: Sequence[str] = ()) -> Pool:
    """Starts a broker and a worker, which only this user can reach and which end with the Pool or
    the process. Returns once there is a device. `flags` are those of `encke up`. With `state`, a
    folder, built kernels, models and batches last from one start to the next."""
    if isinstance(flags, str):
        raise RequestError("flags is a list of words")
    short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_FOLDER_BYTES - len("/encke-12345678")
    folder = Path(tempfile.mkdtemp(prefix="encke-", dir=None if short else "/tmp"))
    address = f"unix:{folder}/broker.sock"
    own = [
        "--state",
        str(state or folder / "state"),
        "--listen",
        address,
        "--ready-file",
        str(folder / "ready"),
    ]
    try:
        supervisor, lifeline = _launch(folder, [*own, *flags])
    except OSError:
        shutil.rmtree(folder)
        raise
    try:
        connection = _await_devices(folder, address, supervisor)
    except BaseException:
        _stop(supervisor, lifeline)
        raise
    return Pool(connection, lambda: _stop(supervisor, lifeline))
