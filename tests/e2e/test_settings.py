"""A daemon's settings: flags, then the environment, then one file."""

import json

import pytest

from local_pool import until

FILE = """
name = "filed"
buffer-memory = "1GiB"
no-calibration = true
sandbox-env = ["A_*", "B_*"]

[label]
from = "file"
rack = 7
"""


@pytest.mark.parametrize(
    ("flags", "environment", "name", "labels"),
    [
        ([], {}, "filed", {"from": "file", "rack": "7"}),
        ([], {"ENCKE_NAME": "set", "ENCKE_LABEL": "a=1, b=2"}, "set", {"a": "1", "b": "2"}),
        (["--name", "typed", "--label", "c=3"], {"ENCKE_NAME": "set"}, "typed", {"c": "3"}),
    ],
)
def test_the_order(pool, flags, environment, name, labels):
    saved = "\ufeff" + FILE.replace("\n", "\r\n").replace("no-calibration", "No_Calibration")
    environment = {**environment, "ENCKE_CONFIG": pool.write("worker.toml", saved)}
    pool.start("worker", *flags, environment=environment)
    device = until("the worker", pool.devices)[0]
    assert (device["worker"], device["labels"], device["calibration"]) == (name, labels, None)


def test_a_flag_before_the_command_comes_first_too(empty):
    empty.write("broker.toml", 'broker = "unix:filed.sock"\nlog-format = "json"\n')
    broker = empty.start("--broker", "unix:typed.sock", "broker", "--config", "broker.toml")
    until("the broker", lambda: broker.log().endswith('typed.sock"}\n'))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('listen = ["unix:a"]\nlisen = 1', "line 2: lisen is no setting"),
        ('name = "lab"', "name is no setting"),
        ("[broker]\nstate = 'x'", "broker takes one value"),
        ("insecure = 'maybe'", "must be true or false"),
        ("retain-age = 1\nretain_age = 2", "is set twice"),
        ("state: /tmp", "line 1: "),
        ("\nretain-age = 'ten'", "(--retain-age is from broker.toml, line 2)"),
        ("pool = 'a'", "--pool requires --etcd"),
        ("[limit]\nuser-jobs = 'many'", "user-jobs"),
    ],
)
def test_a_wrong_file_names_its_fault(empty, text, message):
    assert message in empty.refusal("broker", "--config", empty.write("broker.toml", text))


def test_a_wrong_variable_is_named(empty):
    empty.environment["ENCKE_NO_SANDBOX"] = "perhaps"
    assert "ENCKE_NO_SANDBOX must be true or false" in empty.refusal("worker")
    empty.environment.update(ENCKE_NO_SANDBOX="", ENCKE_LEASE="ten", ENCKE_LOG_FORMAT="json")
    assert "(--lease is from ENCKE_LEASE)" in json.loads(empty.refusal("worker"))["message"]


def test_a_path_may_start_at_home(empty):
    empty.environment["HOME"] = str(empty.folder / "home")
    broker = empty.start("broker", "--config", empty.write("broker.toml", 'state = "~/kept"'))
    broker.until("its store", (empty.folder / "home/kept/space.db").exists)
