"""Records what crosses a guest's RDMA rails. Run as a program, it is the part inside the guest."""

import socket
import sys
from contextlib import contextmanager

# From linux/if_ether.h and asm-generic/socket.h.
EVERY_PROTOCOL = 3
SO_RCVBUFFORCE = 33
# The ends of an Ethernet frame's type, and of IPv4's protocol and UDP's destination port in it.
ROCE = {14: b"\x08\x00", 24: b"\x11", 38: (4791).to_bytes(2, "big")}


@contextmanager
def tapped(guest):
    """Afterwards, the result holds every RoCE packet that the guest sent or received meanwhile."""
    file = guest.folder / "wire"
    tap = guest.start("python3", "-I", "-S", __file__, file)
    tap.until("it listened", tap.output)
    packets = bytearray()
    yield packets
    tap.tell("")
    assert tap.wait() == 0, tap.log()
    packets += file.read_bytes()


def record(path):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL)) as tap:
        # The kernel holds all the packets, so that this takes no time from the transfer.
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 128 << 20)
        print("listening", flush=True)
        input()
        packets = []
        while True:
            try:
                packet = tap.recv(1 << 16, socket.MSG_DONTWAIT)
            except BlockingIOError:
                break
            if all(packet[:end].endswith(field) for end, field in ROCE.items()):
                packets.append(packet)
    with open(path, "wb") as file:
        file.write(b"".join(packets))


if __name__ == "__main__":
    record(sys.argv[1])
