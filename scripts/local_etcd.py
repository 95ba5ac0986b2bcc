"""Members of etcd, and brokers on them, as processes of a local pool."""

import json
import re
import subprocess
from collections.abc import Sequence
from typing import Any

from local_pool import TIMEOUT_SECONDS, Background, Pool, Word, until


def etcd_command(index: int, clients: Sequence[str], peers: Sequence[str]) -> list[str]:
    """For one member, given the URLs of all."""
    everyone = ",".join(f"etcd{number}={url}" for number, url in enumerate(peers))
    return [
        *("etcd", "--name", f"etcd{index}", "--data-dir", f"etcd{index}"),
        *("--listen-client-urls", clients[index], "--advertise-client-urls", clients[index]),
        *("--listen-peer-urls", peers[index], "--initial-advertise-peer-urls", peers[index]),
        *("--initial-cluster", everyone, "--pre-vote", "--logger", "zap", "--log-level", "error"),
    ]


class Etcd:
    def __init__(self, pool: Pool, *flags: Word, size: int = 3, scheme: str = "http") -> None:
        self._pool = pool
        self._flags = flags
        addresses = [pool.reserve_address() for _ in range(2 * size)]
        self._clients = [f"{scheme}://{address}" for address in addresses[:size]]
        self._peers = [f"http://{address}" for address in addresses[size:]]
        self.urls = ",".join(self._clients)
        self.members: dict[int, Background] = {}
        for index in range(size):
            self.start(index)

    def start(self, index: int, *flags: Word) -> None:
        command = etcd_command(index, self._clients, self._peers)
        self.members[index] = self._pool.spawn("etcd", [*command, *self._flags, *flags])

    def ctl(self, *words: str, stdin: bytes = b"") -> Any:
        """What etcdctl reports, or None if it fails."""
        done = subprocess.run(
            ["etcdctl", "--endpoints", self.urls, "--write-out", "json", *words],
            input=stdin,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
        return json.loads(done.stdout) if done.returncode == 0 else None


class Brokers:
    """Brokers of one pool in etcd, by address. The local pool's commands use all of them."""

    def __init__(
        self, pool: Pool, etcd: Etcd, *flags: Word, count: int = 2, name: str = "default"
    ) -> None:
        self._pool = pool
        self.etcd = etcd
        self.name = name
        self._flags = ("--etcd", etcd.urls, "--pool", name, *flags)
        self.addresses = [pool.reserve_address() for _ in range(count)]
        self.processes: dict[str, Background] = {}
        pool.flags = [] if "--authority" in flags else ["--insecure"]
        pool.environment["ENCKE_BROKER"] = ",".join(self.addresses)
        for address in self.addresses:
            self.start(address)
        until("every broker to join", lambda: self._whole(count))

    def state_folder(self, address: str) -> str:
        return "broker-" + address.rpartition(":")[2]

    def start(self, address: str) -> None:
        words = ("broker", "--listen", address, "--state", self.state_folder(address))
        broker = self.processes[address] = self._pool.start(*words, *self._flags)
        broker.until("it listened", lambda: re.search("listening on", broker.log()))

    def state(self) -> Any:
        return json.loads(self._pool.call("cluster", "--json", status=None).stdout)

    def _whole(self, count: int) -> bool:
        """Every broker has a leader, and knows of all the others."""
        asked = (
            self._pool.call("cluster", "--json", "--broker", one, status=None)
            for one in self.addresses
        )
        return all(
            done.returncode == 0 and len(json.loads(done.stdout)["members"]) == count
            for done in asked
        )

    def leader(self) -> str:
        leader: str = until("a leader", lambda: self.state().get("leader"))
        return leader

    def followers(self) -> list[str]:
        leader = self.leader()
        return [address for address in self.addresses if address != leader]
