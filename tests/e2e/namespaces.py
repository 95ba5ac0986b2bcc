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
        self.configure("switch", "link add bridge0 type bridge", "link set bridge0 up")
        for name in names:
            self.configure(
                "switch",
                f"link add {name} type veth peer name eth0 netns {self._holders[name]}",
                f"link set {name} master bridge0 up",
            )
            self.configure(
                name,
                f"address add {self.ip(name)}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            )

    def ip(self, name):
        return f"192.0.2.{self.names.index(name) + 1}"

    def on(self, name, *command):
        return ["nsenter", f"--net=/proc/{self._holders[name]}/ns/net", *map(str, command)]

    def configure(self, name, *commands):
        subprocess.run(
            self.on(name, "ip", "-batch", "-"), input="\n".join(commands), text=True, check=True
        )

    def add_cable(self, name, interface, address, switchs_address):
        """A link of its own from a host to the switch, which may then route."""
        end = f"{name}-{interface}"
        self.configure(
            "switch",
            f"link add {end} type veth peer name {interface} netns {self._holders[name]}",
            f"address add {switchs_address} dev {end}",
            f"link set {end} up",
        )
        self.configure(name, f"address add {address} dev {interface}", f"link set {interface} up")

    def close_ports(self, open_ports):
        """As firewalls would: TCP between hosts vanishes, unless it is to or from such a port."""
        rules = [
            f"rule add priority 1 ipproto tcp {end} {port} lookup main"
            for port in open_ports
            for end in ("sport", "dport")
        ]
        # A socket looks up its route once before it has a port of its own.
        rules.append("rule add priority 2 ipproto tcp sport 1-65534 blackhole")
        for name in self.names:
            self.configure(name, *rules)

    def cut(self, name, others):
        """Packets between them vanish without a word, as in a real partition."""
        for other in others:
            for here, there in ((name, other), (other, name)):
                self.configure(
                    here,
                    f"neighbour replace {self.ip(there)} lladdr {NOWHERE} dev eth0 nud permanent",
                )

    def heal(self, name, others):
        for other in others:
            for here, there in ((name, other), (other, name)):
                self.configure(here, f"neighbour delete {self.ip(there)} dev eth0")
