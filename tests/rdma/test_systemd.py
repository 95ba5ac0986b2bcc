"""The units in deploy/ under a real systemd, in a guest, which has RDMA devices too."""

import json
import shutil
from pathlib import Path

import numpy as np

from guests import CONTROL
from local_pool import until
from test_pool import OCLGRIND, SOURCE, STRIDE

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parents[1] / "deploy/systemd"
ENCKE = "/mnt/bin/encke"


def write_units(folder):
    folder.mkdir()
    for sample in SAMPLES.iterdir():
        text = sample.read_text().replace("/usr/bin/encke", ENCKE)
        (folder / sample.name).write_text(text)
    (folder / "service.d").mkdir()
    (folder / "service.d/guest.conf").write_text(
        "[Service]\nStandardOutput=append:/run/%N.log\n"
        f"Environment=OCL_ICD_VENDORS={OCLGRIND} ENCKE_NO_CALIBRATION=true ENCKE_LEASE=10m\n"
    )
    shutil.copy(HERE / "boot-systemd", folder)


def test_the_units_run_a_job_over_rdma_and_drain(build, guests):
    host, client = guests
    units = host.folder / "units"
    write_units(units)
    words = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    boot = host.start(*words, "sh", units / "boot-systemd", build, units)
    boot.until("systemd was up", lambda: "private" in host.run("ls", "-R", "/run"))
    first = host.run("pgrep", "-x", "systemd").split()[0]

    def inside(script):
        words = ["nsenter", "--target", first, "--pid", "--mount", "--root", "--wd"]
        on_failure = "trap '[ $? = 0 ] || tail /run/*.log >&2' EXIT;"
        return host.run(*words, "sh", "-ec", on_failure + script)

    def await_log(unit, text, count=1):
        found = f"[ $(grep -c '{text}' /run/encke-{unit}.log) -ge {count} ]"
        inside(f"for _ in $(seq 300); do {found} && exit; sleep 0.3; done; exit 1")

    def log(unit):
        return host.run("cat", f"/run/encke-{unit}.log", status=None)

    # As in docs/deploy.md. The worker starts first, while its broker's name does not resolve.
    admin = inside(
        "cd /run/units; systemd-sysusers $PWD/sysusers.conf >&2;"
        "install -D broker.toml /etc/encke/broker.toml; install worker.toml /etc/encke;"
        "install -d -o encke -m 700 /var/lib/encke;"
        f"setpriv --reuid encke --regid encke --clear-groups {ENCKE} init --state /var/lib/encke;"
        "systemctl start encke-broker"
    ).split()[0]
    await_log("broker", "listening on")
    environment = {
        "ENCKE_BROKER": f"{host.ips[CONTROL]}:7411",
        "ENCKE_TOKEN": admin,
        "HOME": "/run",
    }

    def ask(*words):
        command = client.start(
            build / "bin/encke", *words, "--json", environment=environment, folder=host.folder
        )
        assert command.wait() == 0, command.log() + log("broker") + log("worker")
        return json.loads(command.output())

    token = ask("token", "create", "--role", "worker")["token"]
    inside(f"echo {token} >/etc/encke/worker.token; systemctl start encke-worker")
    await_log("worker", "lab1", count=2)
    inside(f"echo {host.ips[CONTROL]} lab1 >>/etc/hosts")
    await_log("worker", " joined ")
    (device,) = until("its device", lambda: ask("devices")["devices"])
    assert device["labels"] == {"room": "cold"}

    values = np.arange(16 * STRIDE, dtype=np.uint32)
    np.save(host.folder / "values.npy", values)
    (host.folder / "mark.cl").write_text(SOURCE)
    arguments = ["--arg", "n=7", "--arg", "x=@values.npy", "--keep", "x", "--rdma-only"]
    kept = ask("run", "mark.cl", "--global", 16, *arguments)["kept"]["x"]
    result = inside("systemctl stop encke-worker; systemctl show encke-worker -p Result")
    assert "Result=success" in result, log("worker")
    ask("buffer", "get", kept, "got.npy", "--rdma-only")
    values[::STRIDE] += 7
    np.testing.assert_array_equal(np.load(host.folder / "got.npy"), values)
