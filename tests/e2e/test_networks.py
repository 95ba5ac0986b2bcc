"""Pools on networks that are not one flat subnet, with a network namespace for each host."""

import subprocess

import pytest

from context_loop import Loop
from harness import LARGE
from local_pool import until
from namespaces import Hosts


class Lab:
    """A pool with tokens, on the hosts broker, client, one and two."""

    def __init__(self, pool):
        self.pool = pool
        self.hosts = Hosts(pool, ["broker", "client", "one", "two"])
        pool.under = self.hosts.on("client")
        pool.flags = ["--tcp-only"]
        pool.environment["ENCKE_TOKEN"] = pool.call("init", "--state", "broker").stdout.strip()
        pool.environment["ENCKE_BROKER"] = f"{self.hosts.ip('broker')}:7411"

    def _command(self, host, words):
        return self.hosts.on(host, self.pool.program, *self.pool.flags, *words)

    def start_broker(self, listen="0.0.0.0:7411"):
        words = ["broker", "--state", "broker", "--listen", listen]
        broker = self.pool.spawn("broker", self._command("broker", words))
        broker.until("it listened", lambda: "listening on" in broker.log())

    def start_worker(self, name, *flags, host=None):
        token = self.pool.ask("token", "create", "--role", "worker", "--name", name)["token"]
        words = ["worker", "--name", name, "--state", name, "--token", token, *flags]
        words += ["--no-calibration", "--no-sandbox"]
        worker = self.pool.spawn(name, self._command(host or name, words))
        worker.until("its device", lambda: self.pool.devices(name))
        return worker

    def chain(self, first, second):
        """Takes an array from the client through both workers and back.

        Returns the rails between the workers, as pairs of a transport and an address.
        """
        buffer = self.pool.ask("buffer", "put", self.pool.values(LARGE), "--on", first)["id"]
        job = self.pool.ask(*self.pool.next(f"buffer:{buffer}", 5), "--require", f"worker={second}")
        self.pool.ask("buffer", "get", job["kept"]["out"], "got.npy")
        self.pool.assert_counted("got.npy", 5, LARGE)
        (arrival,) = self.pool.ask("explain", job["id"])["decisions"][-1]["arrivals"]
        return {(rail["transport"], rail["address"]) for rail in arrival["rails"]}

    def count(self, *flags):
        """A job whose array is too large for a message."""
        words = self.pool.count(3, LARGE)
        if "--detach" in flags:
            words = ["wait", self.pool.ask(*words, *flags)["id"]]
        self.pool.ask(*words, "--out", "values=counted.npy")
        self.pool.assert_counted("counted.npy", 3, LARGE)

    def run_context(self):
        loop = Loop(self.pool, "remote", "--large", under=self.hosts.on("client"))
        loop.finish()


@pytest.fixture
def lab(privileged, empty):
    return Lab(empty)


def test_others_can_fetch_from_a_worker_that_reaches_its_broker_by_loopback(lab):
    lab.start_broker()
    lab.start_worker("near", "--broker", "127.0.0.1:7411", host="broker")
    lab.start_worker("two")
    assert lab.chain("near", "two") == {("tcp", lab.hosts.ip("broker"))}
    assert all(path["reachable"] for path in lab.pool.ask("fabric", "check")["paths"])


def test_a_check_blames_a_loopback_address_that_was_asked_for(lab):
    lab.start_broker()
    lab.start_worker("one", "--data-listen", "127.0.0.1")
    lab.start_worker("two")
    paths = lab.pool.ask("fabric", "check", "--timeout", "1s", status=1)["paths"]
    (path,) = (each for each in paths if (each["from"], each["transport"]) == ("two", "tcp"))
    assert not path["reachable"]
    assert "--data-listen" in path["advice"] and "loopback" in path["advice"]


def test_one_open_port_on_each_host_is_enough(lab):
    lab.hosts.close_ports([7411, 7500])
    lab.start_broker()
    for name in ("one", "two"):
        lab.start_worker(name, "--data-port", 7500)
    assert lab.chain("one", "two") == {("tcp", lab.hosts.ip("one"))}
    lab.count()
    lab.count("--detach")
    lab.run_context()


def test_the_broker_relays_for_those_that_cannot_reach_each_other(lab):
    lab.hosts.cut("one", ["two", "client"])
    lab.hosts.cut("two", ["client"])
    lab.start_broker()
    for name in ("one", "two"):
        lab.start_worker(name)
    assert lab.chain("one", "two") == {("relay", lab.hosts.ip("broker"))}
    lab.count()
    lab.run_context()

    lab.hosts.heal("one", ["two"])
    until("a direct link", lambda: lab.chain("one", "two") == {("tcp", lab.hosts.ip("one"))})


def test_the_relay_comes_back_with_a_restarted_broker(lab):
    lab.hosts.cut("one", ["client"])
    lab.start_broker()
    broker = lab.pool.started[-1]
    worker = lab.start_worker("one")
    lab.count()
    broker.kill()
    lab.start_broker()
    worker.until("it joined again", lambda: worker.log().count(" joined ") == 2)
    lab.count()


def test_a_worker_is_reached_at_the_address_that_it_advertises(lab):
    lab.hosts.configure("one", "address add 192.0.2.50/24 dev eth0")
    lab.start_broker()
    lab.start_worker(
        "one", "--data-listen", "0.0.0.0", "--data-port", 7500, "--data-advertise", "192.0.2.50"
    )
    lab.start_worker("two")
    assert lab.chain("one", "two") == {("tcp", "192.0.2.50")}


@pytest.mark.parametrize("address", ["127.0.0.1:99999", "127.0.0.1:port", "[::1]:99999"])
def test_an_impossible_port_is_not_advertised(empty, address):
    empty.start_broker()
    words = ["worker", "--insecure", "--state", "w", "--data-listen", "127.0.0.1"]
    assert "cannot advertise" in empty.refusal(*words, "--data-advertise", address)


def test_a_pool_on_ipv6_alone(lab):
    for number, name in enumerate(lab.hosts.names, 1):
        commands = ["address flush dev eth0", f"address add 2001:db8::{number}/64 dev eth0 nodad"]
        try:
            lab.hosts.configure(name, *commands)
        except subprocess.CalledProcessError:
            pytest.skip("this kernel has no IPv6")
    lab.pool.environment["ENCKE_BROKER"] = "[2001:db8::1]:7411"
    lab.start_broker("[::]:7411")
    for name in ("one", "two"):
        lab.start_worker(name)
    assert lab.chain("one", "two") == {("tcp", "2001:db8::3")}
    lab.count("--detach")
    lab.run_context()


def test_rails_of_31_bits_with_source_routing_named_by_interface_and_subnet(lab):
    """Each NIC has its own link to a router, and only packets from its address may use it."""
    hosts = lab.hosts
    subprocess.run(
        hosts.on("switch", "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"), check=True
    )
    for number, name in enumerate(("one", "two")):
        for rail in (0, 1):
            router, own = (f"198.51.100.{8 * number + 2 * rail + end}" for end in (0, 1))
            hosts.add_cable(name, f"nic{rail}", f"{own}/31", f"{router}/31")
            hosts.configure(
                name,
                f"route add 198.51.100.0/24 via {router} table {100 + rail}",
                f"rule add from {own} lookup {100 + rail}",
            )
    lab.start_broker()
    lab.start_worker("one", "--data-listen", "nic0", "--data-listen", "nic1")
    lab.start_worker("two", "--data-listen", "198.51.100.0/24")
    for first, second, ends in (("one", "two", (1, 3)), ("two", "one", (9, 11))):
        assert lab.chain(first, second) <= {("tcp", f"198.51.100.{end}") for end in ends}
    assert all(path["reachable"] for path in lab.pool.ask("fabric", "check")["paths"])


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--data-listen nic7", "'nic7' is no interface"),
        ("--data-listen 203.0.113.7", "'203.0.113.7': this host has no such address"),
        ("--data-listen 203.0.113.0/24", "203.0.113.0/24"),
        ("--data-port 70000", "from 0 to 65535"),
        ("--rdma-service-level 16", "from 0 to 15"),
    ],
)
def test_a_bad_address_or_number_is_named(lab, flags, reason):
    command = lab.hosts.on("one", lab.pool.program, "worker", "--state", "w", *flags.split())
    worker = lab.pool.spawn("worker", command)
    assert worker.wait() != 0
    assert reason in worker.log()
