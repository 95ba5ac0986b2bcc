"""A pool across both guests: the real program, with tokens, and with kernels on Oclgrind."""

import json
import subprocess

import numpy as np
import pytest

from guests import CONTROL, RAILS, tidied
from local_pool import until

MIB = 1 << 20
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
# Each changes one word in every 64 KiB, since a simulator under an emulator is slow.
STRIDE = 1 << 14
SOURCE = f"kernel void mark(uint n, global uint* x) {{ x[get_global_id(0) * {STRIDE}] += n; }}"


class GuestPool:
    def __init__(self, guests, program):
        self.guests = guests
        self.folder = guests[0].folder
        self._words = [program, "--broker", f"{guests[0].ips[CONTROL]}:7411"]
        (self.folder / "mark.cl").write_text(SOURCE)
        init = [program, "init", "--authority", self.folder / "pool.pem"]
        self._token = subprocess.run(init, capture_output=True, text=True, check=True).stdout
        broker = self.start(
            guests[0], "broker", "--state", "/run/broker", "--authority", "pool.pem"
        )
        broker.until("it listened", lambda: "listening on" in broker.log())
        for_workers, for_client = (
            self.ask("token", "create", "--role", role)["token"] for role in ("worker", "client")
        )
        self._token = for_workers
        for guest in guests:
            name = f"guest{guest.number}"
            addresses = [word for ip in guest.ips for word in ("--data-listen", ip)]
            self.start(
                guest,
                "worker",
                "--name",
                name,
                "--state",
                "/run/worker",
                "--lease",
                "10m",
                "--no-calibration",
                *addresses,
            )
        self._token = for_client
        until("both devices", lambda: len(self.ask("devices")["devices"]) == 2)

    def start(self, guest, *words):
        environment = {"OCL_ICD_VENDORS": OCLGRIND, "HOME": "/run", "CUDA_VISIBLE_DEVICES": ""}
        environment["ENCKE_TOKEN"] = self._token
        return guest.start(*self._words, *words, environment=environment, folder=self.folder)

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
    size = 48 * MIB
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
