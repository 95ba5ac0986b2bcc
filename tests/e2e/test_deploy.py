"""The files in deploy/: each before its validator, and its command lines run for real, with its
absolute paths moved into the pool's folder and its ports to free ones on loopback."""

import configparser
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, has_sandbox
from local_pool import until
from test_web import fetch

DEPLOY = ROOT / "deploy"


@pytest.fixture
def host(empty):
    if not has_sandbox(empty.program):
        pytest.skip("a worker with a token needs the sandbox, which this kernel cannot enforce")
    empty.address, empty.web = empty.reserve_address(), empty.reserve_address()
    empty.environment["PATH"] = f"{empty.folder}/bin:{empty.program.parent}:{os.environ['PATH']}"
    empty.environment["ENCKE_NO_CALIBRATION"] = "true"
    del empty.environment["ENCKE_BROKER"]

    def moved(text, root=""):
        text = re.sub(r"[\w.-]+:7411", empty.address, text).replace("0.0.0.0:7412", empty.web)
        folders = r"(?<![\w/])/(var/lib/encke|etc/encke|run/encke|home/\w+|tmp(?=/ready))"
        return re.sub(folders, rf"{empty.folder}/{root}\g<0>", text).replace("/usr/bin/", "")

    empty.moved = moved
    return empty


def start_broker(host, words, admin, environment=None):
    broker = host.spawn("broker", words, environment)
    broker.until("its page", lambda: "page is at" in broker.log())
    host.environment.update(ENCKE_BROKER=host.address, ENCKE_TOKEN=admin)


def without_admin(settings=()):
    return {"ENCKE_BROKER": "", "ENCKE_TOKEN": "", **dict(settings)}


def assert_drains(host, worker):
    """A job that is under way at the signal goes on there."""
    host.run_count()
    busy = host.occupy()
    worker.process.send_signal(signal.SIGTERM)
    until("the drain", lambda: host.devices()[0]["state"] == "draining")
    assert host.jobs()[busy]["state"] == "running"
    host.call("cancel", busy)
    assert worker.wait() == 0


def service(name):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(DEPLOY / f"systemd/encke-{name}.service")
    return unit["Service"]


@pytest.mark.parametrize("name", ["broker", "worker"])
def test_systemd_accepts_the_units_and_finds_them_hardened(everything, build, tmp_path, name):
    unit = tmp_path / f"encke-{name}.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/usr/bin/encke", f"{build}/bin/encke"))
    verified = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True)
    assert (verified.returncode, verified.stderr) == (0, b"")
    subprocess.run(
        ["systemd-analyze", "security", "--offline=yes", "--threshold=25", unit], check=True
    )
    users = [
        "systemd-sysusers",
        "--dry-run",
        f"--root={tmp_path}",
        DEPLOY / "systemd/sysusers.conf",
    ]
    assert service(name)["User"] in subprocess.check_output(
        users, text=True, stderr=subprocess.STDOUT
    )


def test_the_units_command_lines(host):
    def words(name):
        host.write(
            f"etc/encke/{name}.toml", host.moved((DEPLOY / f"systemd/{name}.toml").read_text())
        )
        line = service(name)["ExecStart"].replace("${CREDENTIALS_DIRECTORY}", "/run/encke")
        line = line.replace("${STATE_DIRECTORY}", "/var/lib/" + service(name)["StateDirectory"])
        return shlex.split(host.moved(line))

    admin = host.call("init", "--state", host.moved("/var/lib/encke")).stdout.strip()
    start_broker(host, words("broker"), admin)
    host.write("run/encke/token", host.token("worker"))
    worker = host.spawn("worker", words("worker"), without_admin())
    assert until("the worker", host.devices)[0]["labels"] == {"room": "cold"}
    assert_drains(host, worker)


def test_compose_accepts_its_file(everything):
    subprocess.run(["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "-q"], check=True)


def test_the_containers_command_lines(host):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    entrypoint = re.search(r"^ENTRYPOINT (.+)", (DEPLOY / "Containerfile").read_text(), re.M)[1]

    def placed(name, words):
        return [host.moved(word, name) for word in words]

    def start(name):
        one = services[name]
        (host.folder / name / "tmp").mkdir(parents=True)
        for volume, target, *_ in (each.split(":") for each in one["volumes"]):
            (host.folder / "volumes" / volume).mkdir(parents=True, exist_ok=True)
            link = Path(host.moved(target, name))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(host.folder / "volumes" / volume)
        words = placed(name, [*one.get("entrypoint", yaml.safe_load(entrypoint)), *one["command"]])
        settings = {key: host.moved(value) for key, value in one.get("environment", {}).items()}
        process = host.spawn(name, words, without_admin(settings))
        if "healthcheck" not in one:
            return process.wait()
        check = placed(name, one["healthcheck"]["test"][1:])
        environment = {**host.environment, **settings}
        process.until("it was healthy", lambda: subprocess.call(check, env=environment) == 0)
        return 0

    assert [start(name) for name in services] == [0] * 5
    host.environment.update(ENCKE_BROKER=host.address, ENCKE_TOKEN="@volumes/broker/admin.token")
    for name in ("one", "two"):
        assert host.run_count("--require", f"worker={name}")["worker"] == name


def test_the_manifests_fit_kubernetes_schemas(everything, build):
    venv = build / "validator-venv"
    if not (venv / "bin/kubernetes-validate").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run(
            [
                venv / "bin/python",
                "-m",
                "pip",
                "install",
                "-q",
                "--no-compile",
                "kubernetes-validate==1.33.1",
            ],
            check=True,
        )
    manifests = sorted((DEPLOY / "kubernetes").glob("*.yaml"))
    said = subprocess.check_output(
        [venv / "bin/kubernetes-validate", "--strict", *manifests], text=True
    )
    assert said.count("INFO") == 4


def test_the_pods_command_lines_and_probes(host):
    def container(name):
        *_, manifest = yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text())
        (one,) = manifest["spec"]["template"]["spec"]["containers"]
        settings = {each["name"]: host.moved(each.get("value", "node-1")) for each in one["env"]}
        return one, ["encke", *one["args"]], without_admin(settings)

    broker, words, settings = container("broker")
    authority = Path(settings["ENCKE_AUTHORITY"])
    for folder in (authority.parent, host.folder / "tmp"):
        folder.mkdir(parents=True)
    admin = host.call("init", "--authority", authority).stdout.strip()
    # As a secret is mounted.
    authority.chmod(0o440)
    start_broker(host, words, admin, settings)
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        url = "{scheme}://{0}{path}".format(host.web, **broker[probe]["httpGet"])
        assert fetch(url, trusted=authority)[0] == 200

    pod, words, settings = container("workers")
    probe = [host.moved(word) for word in pod["readinessProbe"]["exec"]["command"]]
    host.write("run/encke/token", host.token("worker"))
    worker = host.spawn("worker", words, settings)
    worker.until("it was ready", lambda: subprocess.call(probe) == 0)
    assert_drains(host, worker)
    assert subprocess.call(probe) != 0
