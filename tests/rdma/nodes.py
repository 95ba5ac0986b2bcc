"""Drives tests/transport/node.cc in the guests."""

import json
from collections import Counter

from local_pool import until

KIB = 1 << 10
MIB = 1 << 20


def lines_of(process):
    """The whole lines of JSON that it has printed."""
    return [json.loads(line) for line in process.output().split("\n")[:-1]]


def noise(size, count):
    """The first `count` bytes of the buffer of this size, as in tests/transport/noise.cc."""
    state, words = size, []
    for _ in range(count // 8):
        state = (state * 6364136223846793005 + 1442695040888963407) % (1 << 64)
        words.append((state ^ state >> 32).to_bytes(8, "little"))
    return b"".join(words)


def bytes_by_rail(*results):
    """{("RDMA", "192.0.2.1"): 1048576, ...}"""
    total = Counter()
    for result in results:
        for rail in result["traffic"]["rails"]:
            total[rail["transport"], rail["address"]] += int(rail["bytes"])
    return total


class Node:
    """Serves buffers, by default at all of its guest's addresses."""

    def __init__(self, guest, *command, ips=None, fabric=None):
        """With `fabric`, which is "encrypted" or "trusted", it has a secret and speaks TLS."""
        self.guest = guest
        options = [fabric] if fabric else []
        self.process = guest.start(*command, "serve", *options, *(ips or guest.ips))
        self.endpoint = self.process.until("it listened", lambda: lines_of(self.process))[0]


class Caller:
    """A transfer's result is OK only if every byte has been compared with the original."""

    def __init__(self, guest, *command, node, options=()):
        self.guest = guest
        self.node = node
        self.process = guest.start(*command, "call", json.dumps(node.endpoint), *options)
        self._first_line = 0
        self.connection = self.finish(code=None)

    def _lines(self):
        return lines_of(self.process)[self._first_line :]

    def begin(self, verb, size, stall_at=""):
        """A transfer with `stall_at` cannot get past that many bytes until `resume`."""
        self.process.tell(f"{verb} {size} {stall_at}".strip())

    def resume(self):
        self.process.tell("")

    def done_bytes(self):
        return max((line.get("done_bytes", 0) for line in self._lines()), default=0)

    def await_bytes(self, count):
        def reached():
            assert self.done_bytes() >= count or not self.result(), self.result()
            return self.done_bytes() >= count

        self.process.until(f"{count} bytes had moved", reached)

    def result(self):
        """None while the transfer goes on."""
        return next((line for line in self._lines() if "code" in line), None)

    def finish(self, code="OK"):
        result = self.process.until("its result", self.result)
        self._first_line += len(self._lines())
        assert code in (None, result["code"]), result
        return result

    def move(self, verb, size):
        self.begin(verb, size)
        result = self.finish()
        assert sum(bytes_by_rail(result).values()) == (0 if verb == "release" else size)
        return result

    def await_rails(self, verb, rails):
        """Moves buffers until each of these RDMA rails has carried some of one."""
        wanted = {("RDMA", self.node.guest.ips[rail]) for rail in rails}
        until(f"rails {rails}", lambda: wanted <= set(bytes_by_rail(self.move(verb, 2 * MIB))))
