"""A pool across both guests: the real program, with tokens, and with kernels on Oclgrind."""

import json
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from guests import CONTROL, NETWORKS, RAILS, tidied
from local_pool import until
from wiretap import tapped

MIB = 1 << 20
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
# Each changes one word in every 64 KiB, since a simulator under an emulator is slow.
STRIDE = 1 << 14
SOURCE = f"kernel void mark(uint n, global uint* x) {{ x[get_global_id(0) * {STRIDE}] += n; }}"
PYTHON_PROGRAM = f"""
import encke, numpy as np
x = np.arange({MIB}, dtype=np.uint32)
with encke.connect() as pool:
    mark = pool.kernel(path="mark.cl")
    array = pool.array(x)
    mark(3, array, global_size=x.size // {STRIDE}, require="worker=guest2")
    x[::{STRIDE}] += 3
    print(np.array_equal(array.read(), x))
"""


class GuestPool:
    def __init__(self, guests, program):
        self.guests = guests
        self.folder = guests[0].folder
        self._build = program.parents[1]
        self._words = [program, "--broker", f"{guests[0].ips[CONTROL]}:7411"]
        (self.folder / "mark.cl").write_text(SOURCE)
        init = [program, "init", "--authority", self.folder / "pool.pem"]
        self._token = subprocess.run(init, capture_output=True, text=True, check=True).stdout
        self._for_admin = self._token
        self._broker = self._start_broker()
        self._for_workers, self._token = (
            self.ask("token", "create", "--role", role)["token"] for role in ("worker", "client")
        )
        self._workers = [
            self.start_worker(guest, f"guest{guest.number}", guest.ips) for guest in guests
        ]
        until("both devices", lambda: len(self.ask("devices")["devices"]) == 2)

    def _start_broker(self, *flags):
        words = ["broker", "--state", "/run/broker", "--authority", "pool.pem", *flags]
        broker = self.start(self.guests[0], *words, token=self._for_admin)
        broker.until("it listened", lambda: "listening on" in broker.log())
        return broker

    def restart_broker(self, *flags):
        """The workers run on, and join it."""
        joins = {worker: worker.log().count(" joined ") for worker in self._workers}
        self._broker.kill()
        started = self.guests[0].started
        place = started.index(self._broker)
        self._broker = self._start_broker(*flags)
        # In the old one's place, so that it outlasts the test too.
        started[place] = started.pop()
        until("the workers", lambda: all(w.log().count(" joined ") > n for w, n in joins.items()))

    def start_context_loop(self, guest, name, *words):
        """It uploads an array, launches on it, and reads it back."""
        (self.folder / f"{name}.stop").touch()
        return self.start_client(guest, self._build / "tests/context-loop", name, 1, *words)

    def start_client(self, guest, *words):
        environment = {"ENCKE_BROKER": self._words[2], "ENCKE_TOKEN": self._token, "HOME": "/run"}
        environment["PYTHONPATH"] = str(self._build / "python")
        return guest.start(*words, environment=environment, folder=self.folder)

    def start(self, guest, *words, token=None, under=()):
        environment = {"OCL_ICD_VENDORS": OCLGRIND, "HOME": "/run", "CUDA_VISIBLE_DEVICES": ""}
        environment["ENCKE_TOKEN"] = token or self._token
        return guest.start(
            *under, *self._words, *words, environment=environment, folder=self.folder
        )

    def start_worker(self, guest, name, ips, under=()):
        words = ["worker", "--name", name, "--state", f"/run/{name}", "--lease", "10m"]
        words += ["--no-calibration", *(word for ip in ips for word in ("--data-listen", ip))]
        return self.start(guest, *words, token=self._for_workers, under=under)

    def check(self, *words, status):
        """What `fabric check` finds of each path, by its caller, transport and rail."""
        command = self.start(
            self.guests[0], "fabric", "check", *words, "--json", token=self._for_admin
        )
        assert command.wait() == status, command.output() + command.log()
        report = json.loads(command.output())
        print(json.dumps(report, indent=1))
        self.surveys = {worker["name"]: worker for worker in report["workers"]}
        return {
            (path["from"], path["transport"], NETWORKS.index(path["address"][:-2])): path
            for path in report["paths"]
        }

    def ask(self, *words, on=0):
        return self.answer(self.start(self.guests[on], *words, "--json"))

    def answer(self, command):
        assert command.wait() == 0, command.log()
        return json.loads(command.output())

    def mark(self, source, size, n, guest, *flags):
        """The words of a job."""
        arguments = ["--arg", f"n={n}", "--arg", f"x={source}", "--keep", "x"]
        launch = ["--global", size // 4 // STRIDE, "--require", f"worker=guest{guest}"]
        return ["run", "mark.cl", *arguments, *launch, *flags]

    def put_noise(self, size):
        words = np.random.default_rng(size).integers(1 << 31, size=size // 4, dtype=np.uint32)
        np.save(self.folder / "noise.npy", words)
        return self.ask("buffer", "put", "noise.npy", "--on", "guest1")["id"], words

    def assert_guest_2_has(self, buffer, expected):
        self.ask("buffer", "get", buffer, "got.npy", on=1)
        np.testing.assert_array_equal(np.load(self.folder / "got.npy"), expected)


@pytest.fixture(scope="module")
def running(build, booted):
    with tidied(booted):
        yield GuestPool(booted, build / "bin/encke")


@pytest.fixture
def pool(running, guests):
    return running


def test_a_kernel_takes_the_output_of_one_on_the_other_guest_by_rdma(pool):
    size = 8 * MIB
    reader = pool.guests[1]
    buffer, expected = pool.put_noise(size)
    packets = sum(reader.counter(rail, "rcvd_pkts") for rail in RAILS)
    pool.ask(*pool.mark(f"buffer:{buffer}", size, 1, 1, "--id", "first", "--detach"))
    pool.ask(*pool.mark("job:first:x", size, 10, 2, "--id", "second", "--rdma-only"))

    assert sum(reader.counter(rail, "rcvd_pkts") for rail in RAILS) - packets >= size // 4096
    (arrival,) = pool.ask("explain", "second")["decisions"][-1]["arrivals"]
    assert arrival["from"] == "guest1"
    assert {rail["transport"] for rail in arrival["rails"]} == {"rdma"}
    assert sum(rail["bytes"] for rail in arrival["rails"]) == size
    expected[::STRIDE] += 11
    pool.assert_guest_2_has("second:x", expected)


def test_a_job_does_not_notice_a_nic_that_dies_under_its_input(pool):
    size = 24 * MIB
    reader = pool.guests[1]
    buffer, expected = pool.put_noise(size)
    before = reader.received_bytes(0)
    client = pool.start(reader, *pool.mark(f"buffer:{buffer}", size, 5, 2, "--rdma-only", "--json"))
    client.until("its input moved", lambda: reader.received_bytes(0) > before + MIB)
    reader.take_link_down(0)

    job = pool.answer(client)
    assert job["attempts"] == 1
    (arrival,) = pool.ask("explain", job["id"])["decisions"][0]["arrivals"]
    assert arrival["failovers"] >= 1
    assert {rail["transport"] for rail in arrival["rails"]} == {"rdma"}
    expected[::STRIDE] += 5
    pool.assert_guest_2_has(job["kept"]["x"], expected)


@pytest.mark.parametrize(("dead", "recoveries"), [(1, 0), (0, 1)])
def test_a_context_moves_its_arrays_by_rdma_and_outlives_a_nic(pool, dead, recoveries):
    """Its commands use the first NIC, and so only that one's death costs a replay."""
    size = 8 * MIB
    client, worker = pool.guests

    def run_until_a_nic_dies(name):
        """Returns whether the program noticed. Its array may have arrived before the NIC died."""
        enough = worker.received_bytes(dead) + MIB
        loop = pool.start_context_loop(client, name, "--large", "worker=guest2")
        loop.until("its array moved", lambda: worker.received_bytes(dead) > enough)
        # A link that is down leaves packets stuck, and Soft-RoCE panics if they outlive the client.
        worker.drop_packets(dead)
        assert loop.wait() == 0, loop.log()
        assert loop.output().splitlines()[-1] == "exact"
        worker.repair()
        replays = pool.ask("explain", name)["context"]["recoveries"]
        assert replays <= recoveries
        # On a busy host the array starts on TCP, and the NIC may die before its RDMA rail is up. A
        # recovery closes the rails, perhaps before one has been found dead.
        return replays if recoveries else re.search("the (RDMA|TCP) rail .* has failed", loop.log())

    packets = [sum(guest.counter(rail, "rcvd_pkts") for rail in RAILS) for guest in pool.guests]
    assert any(run_until_a_nic_dies(f"heat{dead}-{attempt}") for attempt in range(4))
    for guest, earlier in zip(pool.guests, packets, strict=True):
        assert sum(guest.counter(rail, "rcvd_pkts") for rail in RAILS) - earlier >= size // 4096


def test_python_moves_its_arrays_by_rdma(pool):
    packets = [sum(guest.counter(rail, "rcvd_pkts") for rail in RAILS) for guest in pool.guests]
    program = pool.start_client(pool.guests[0], sys.executable, "-c", PYTHON_PROGRAM)
    assert program.wait() == 0, program.log()
    assert program.output() == "True\n"
    for guest, earlier in zip(pool.guests, packets, strict=True):
        assert sum(guest.counter(rail, "rcvd_pkts") for rail in RAILS) - earlier >= 4 * MIB // 4096


def ways_in_clear(pool):
    """Moves a known text from a client and then between workers, and tells where RDMA shows it."""
    secret = b"a secret of the pool. "
    content = secret * (MIB // 2 // len(secret))
    (pool.folder / "secret.bin").write_bytes(content)
    with tapped(pool.guests[1]) as from_client:
        put = pool.ask("buffer", "put", "secret.bin", "--on", "guest1", "--rdma-only", on=1)
    with tapped(pool.guests[1]) as between_workers:
        pool.ask("buffer", "copy", put["id"], "--to", "guest2", "--rdma-only")
    wires = {"client": from_client, "workers": between_workers}
    assert all(len(wire) > len(content) for wire in wires.values())
    return {way for way, wire in wires.items() if secret in wire}


def test_only_a_broker_that_trusts_the_fabric_lets_payloads_cross_it_in_clear(pool):
    assert ways_in_clear(pool) == set()
    pool.restart_broker("--trusted-fabric")
    try:
        assert ways_in_clear(pool) == {"client", "workers"}
    finally:
        pool.restart_broker()
    assert ways_in_clear(pool) == set()


BOTH = ("guest1", "guest2")


def test_a_check_measures_every_rail_each_way(pool):
    paths = pool.check("--timeout", "30s", status=0)
    rails = [("rdma", rail) for rail in RAILS] + [("tcp", rail) for rail in (*RAILS, CONTROL)]
    assert set(paths) == {(caller, *rail) for caller in BOTH for rail in rails}
    for path in paths.values():
        assert path["reachable"] and path["cause"] is None
        assert path["round_trip_seconds"] > 0 and path["bytes_per_second"] > 0
    found = [
        (one["interface"], one["mtu"], one["rdma"]) for one in pool.surveys["guest2"]["addresses"]
    ]
    assert found == [("eth0", 4200, True), ("eth1", 4200, True), ("eth2", 4200, False)]


def test_a_worker_finds_its_rdma_ports_and_says_when_one_is_idle(pool):
    second = pool.guests[1]
    finder = pool.start_worker(second, "finder", [])
    partial = pool.start_worker(second, "partial", ["eth0"])
    for worker in (finder, partial):
        worker.until("it joined", lambda worker=worker: "joined" in worker.log())
    assert "idle" not in finder.log()
    assert re.search("rxe1.* idle", partial.log()) and not re.search("rxe0.* idle", partial.log())
    paths = pool.check("guest1", "finder", "--timeout", "30s", status=0)
    assert {("guest1", "rdma", rail) for rail in RAILS} <= set(paths)
    for worker in (finder, partial):
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0


def test_a_check_names_a_port_that_is_down_and_an_address_that_has_gone(pool):
    pool.guests[1].take_link_down(0)
    pool.guests[1].remove_address(1)
    paths = pool.check("--timeout", "1s", status=1)
    for caller in BOTH:
        for transport in ("rdma", "tcp"):
            down, bare = (paths[caller, transport, rail] for rail in RAILS)
            assert (down["cause"], bare["cause"]) == ("port_down", "no_address")
            assert "eth0 of guest2 is down" in down["advice"]
            assert f"guest2 has {pool.guests[1].ips[1]}" in bare["advice"]
    assert pool.surveys["guest2"]["unusable_ports"] == ["rxe0 is down", "rxe1 has no IP address"]


def test_a_check_names_a_narrow_path_and_a_memlock_limit(pool):
    first, second = pool.guests
    limited = ("prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock")
    # Only on rail 1, so that the other fault does not hide this one.
    worker = pool.start_worker(second, "tight", [second.ips[1]], under=limited)
    worker.until("it joined", lambda: "joined" in worker.log())
    paths = pool.check("guest1", "tight", "--timeout", "10s", status=1)
    for caller in ("guest1", "tight"):
        assert paths[caller, "rdma", 1]["cause"] == "memlock"
        assert "tight may lock only 64 KiB" in paths[caller, "rdma", 1]["advice"]
        assert paths[caller, "tcp", 1]["reachable"]

    first.drop_large_packets(0)
    paths = pool.check(*BOTH, "--timeout", "4s", status=1)
    assert "only with an MTU of 1024 or less" in paths["guest2", "rdma", 0]["advice"]
    assert "(4200 on guest2, 4200 on guest1)" in paths["guest2", "tcp", 0]["advice"]
    assert {paths["guest2", transport, 0]["cause"] for transport in ("rdma", "tcp")} == {"mtu"}
