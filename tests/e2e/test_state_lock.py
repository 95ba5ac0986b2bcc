"""One state folder and two hosts. Each has a name and a FUSE mount of its own, as with NFS."""

import os
import shutil
import signal
from pathlib import Path

import pytest


class Host:
    """It sees the pool's folder `shared` as `home`."""

    def __init__(self, pool, name, *options):
        for folder in ("shared", "home"):
            (pool.folder / folder).mkdir(exist_ok=True)
        script = f'hostname {name} && exec bindfs -f "$@" shared home'
        words = ["unshare", "--mount", "--uts", "sh", "-c", script, "sh", *options]
        self.pool, self.name, self.mount = pool, name, pool.spawn(name, words)
        mounts = Path(f"/proc/{self.mount.process.pid}/mounts")
        self.mount.until("its mount", lambda: f"{pool.folder}/home fuse" in mounts.read_text())

    def start(self, role):
        enter = ["nsenter", "--target", self.mount.process.pid, "--mount", "--uts"]
        words = {
            "broker": ["--listen", f"unix:{self.pool.folder}/{self.name}.sock"],
            "worker": ["--no-calibration"],
        }[role]
        command = [
            *enter,
            self.pool.program,
            role,
            "--state",
            self.pool.folder / "home/state",
            *words,
        ]
        return self.pool.spawn(role, command)

    def run(self, role):
        daemon = self.start(role)
        if role == "broker":
            daemon.until("it listened", lambda: "listening on" in daemon.log())
        else:
            daemon.until("it joined", lambda: "joined" in daemon.log())
        return daemon

    def refusal(self, role):
        daemon = self.start(role)
        assert daemon.wait() == 2
        return daemon.log()


@pytest.fixture
def fuse(privileged):
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("it needs bindfs and /dev/fuse")


@pytest.mark.parametrize("role", ["broker", "worker"])
def test_a_mount_that_keeps_locks_to_each_host(fuse, pool, role):
    one, two = Host(pool, "lab1"), Host(pool, "lab2")
    first = one.run(role)
    assert f"(process {first.process.pid} on lab1)" in two.refusal(role)

    # Only its own host can tell that it has crashed.
    first.kill()
    assert f"if that process has ended, remove {pool.folder}/home/state/holder" in two.refusal(role)
    again = one.run(role)

    again.process.send_signal(signal.SIGTERM)
    assert again.wait() == 0
    two.run(role)


def test_a_mount_that_passes_locks_on(fuse, pool):
    options = ["--enable-lock-forwarding", "--multithreaded"]
    one, two = Host(pool, "lab1", *options), Host(pool, "lab2", *options)
    first = one.run("broker")
    assert f"(process {first.process.pid} on lab1); stop it" in two.refusal("broker")
    (pool.folder / "shared/state/holder").unlink()
    assert "home/state; stop it" in two.refusal("broker")
