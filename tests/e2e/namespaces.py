"""Hosts of a test's own: network namespaces on one bridge, which is in a namespace too."""

import os
import subprocess

from local_pool import until

NOWHERE = "02:00:00:00:00:99"


class Hosts:
    """The namespaces end with the pool's processes."""

    def __init__(self, pool, names):
        self.names = names
        self._holders = {
            name: pool.spawn("host", ["unshare", "--net", "sleep", "infinity"]).process.pid
            for name in ("switch", *names)
        }
        own = os.readlink("/proc/self/ns/net")
        for pid in self._holders.values():
            until("a namespace", lambda pid=pid: os.readlink(f"/proc/{pid}/ns/net") != own)
        self._ip("switch", "link add bridge0 type bridge", "link set bridge0 up")
        for name in names:
            self._ip(
                "switch",
                f"link add {name} type veth peer name eth0 netns {self._holders[name]}",
                f"link set {name} master bridge0 up",
            )
            self._ip(
                name,
                f"address add {self.ip(name)}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            )

    def ip(self, name):
        return f"192.0.2.{self.names.index(name) + 1}"

    def on(self, name, *command):
        return ["nsenter", f"--net=/proc/{self._holders[name]}/ns/net", *map(str, command)]

    def _ip(self, name, *commands):
        subprocess.run(
            self.on(name, "ip", "-batch", "-"), input="\n".join(commands), text=True, check=True
        )

    def cut(self, name, others):
        """Packets between them vanish without a word, as in a real partition."""
        for other in others:
            for here, there in ((name, other), (other, name)):
                self._ip(
                    here,
                    f"neighbour replace {self.ip(there)} lladdr {NOWHERE} dev eth0 nud permanent",
                )

    def heal(self, name, others):
        for other in others:
            for here, there in ((name, other), (other, name)):
                self._ip(here, f"neighbour delete {self.ip(there)} dev eth0")
