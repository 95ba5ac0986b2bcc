"""Two QEMU guests, joined by real RDMA verbs (Soft-RoCE), in which the host's programs run.

    eth0 = rxe0   192.0.2.N      rail 0
    eth1 = rxe1   198.51.100.N   rail 1
    eth2          203.0.113.N    no RDMA

The cables are Unix sockets, so no packet reaches the host's network. A guest sees the host's files
read-only. It can write to /run, which is its own memory, and to `folder`, which has the same path
in both guests and on the host but holds neither sockets nor mapped files.
"""

import json
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from local_pool import TIMEOUT_SECONDS, until

HERE = Path(__file__).resolve().parent
NETWORKS = ("192.0.2", "198.51.100", "203.0.113")
RAILS = (0, 1)
CONTROL = 2
QEMU = "qemu-system-x86_64"


class GuestError(Exception):
    pass


class Process:
    """A command that runs in a guest, with its standard output and error in files."""

    def __init__(self, guest, words, environment, folder):
        self.guest = guest
        self.command = shlex.join(words)
        self._stem = guest.folder / "logs" / f"{guest.number}-{guest.take_serial()}"
        self.pid = guest.ask("start", words, environment, str(folder), str(self._stem))

    def output(self):
        return self._stem.with_suffix(".out").read_text(errors="replace")

    def log(self):
        return self._stem.with_suffix(".log").read_text(errors="replace")

    def tell(self, line):
        """Writes a line to its standard input."""
        self.guest.ask("tell", self.pid, line + "\n")

    def poll(self):
        """Its exit status, or None while it runs."""
        return self.guest.ask("poll", self.pid)

    def until(self, what, condition):
        """Returns the first true value of `condition`, but gives up if this command ends."""

        asked = time.monotonic()

        def check():
            nonlocal asked
            value = condition()
            # Each question takes processor time from what the guest is running.
            if value or time.monotonic() < asked + 1:
                return value
            asked = time.monotonic()
            if self.poll() is not None and not condition():
                raise GuestError(f"`{self.command}` ended before {what}:\n{self.log()}")
            return None

        return until(what, check)

    def wait(self):
        until(f"`{self.command}` to end", lambda: self.poll() is not None)
        return self.poll()

    def signal(self, number):
        """Goes to its whole process group."""
        self.guest.ask("signal", self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


class Guest:
    def __init__(self, number, folder, channel):
        self.number = number
        self.folder = folder
        # By rail, and last on the network without RDMA.
        self.ips = [f"{network}.{number}" for network in NETWORKS]
        self.started = []
        self._channel = channel
        self._serial = 0
        self._remedies = []

    def take_serial(self):
        self._serial += 1
        return self._serial

    def hear(self):
        try:
            answer = json.loads(self._channel.readline())
        except (OSError, ValueError) as error:
            console = (self.folder / "logs" / f"console-{self.number}").read_text(errors="replace")
            raise GuestError(f"guest {self.number} does not answer:\n{console}") from error
        if "error" in answer:
            raise GuestError(f"in guest {self.number}: {answer['error']}")
        return answer["result"]

    def ask(self, *request):
        print(json.dumps(request), file=self._channel, flush=True)
        return self.hear()

    def start(self, *words, environment=None, folder="/run"):
        self.started.append(Process(self, list(map(str, words)), environment or {}, folder))
        return self.started[-1]

    def run(self, *words, status=0, **options):
        """Returns the output of a command, which must exit with `status` unless that is None."""
        process = self.start(*words, **options)
        found = process.wait()
        self.started.remove(process)
        if status is not None and found != status:
            raise GuestError(
                f"`{process.command}` exited with {found}, not {status}:\n"
                f"{process.output()}{process.log()}"
            )
        return process.output()

    def read(self, path):
        return self.ask("read", str(path))

    def counter(self, rail, name):
        """One of the RDMA device's own, such as rcvd_pkts."""
        return int(self.read(f"/sys/class/infiniband/rxe{rail}/ports/1/hw_counters/{name}"))

    def received_bytes(self, nic):
        """Of RDMA and TCP alike."""
        return int(self.read(f"/sys/class/net/eth{nic}/statistics/rx_bytes"))

    def received_packets(self, nic):
        return int(self.read(f"/sys/class/net/eth{nic}/statistics/rx_packets"))

    def rdma_objects(self):
        """How many queue pairs, memory regions and so on all of the guest's devices have."""
        counts = {}
        for kind, count in re.findall(r" ([a-z_]+) (\d+)", self.run("rdma", "resource", "show")):
            counts[kind] = counts.get(kind, 0) + int(count)
        return counts

    def take_link_down(self, rail):
        """The other guest sees only silence. Returns the time on this guest's clock."""
        self._remedies.append(lambda: self.ask("set_link", f"eth{rail}", True))
        return self.ask("set_link", f"eth{rail}", False)

    def drop_packets(self, rail):
        """All that this guest sends on the rail is lost, while its link stays up."""
        self._shape(rail, "netem", "loss", "100%")

    def drop_large_packets(self, rail):
        """Those of 2,048 bytes or more, as a switch with a small MTU would."""
        # Only netem hides a loss from the sender. Told of one, Soft-RoCE locks its kernel up.
        self._shape(rail, "handle", "1:", "prio", "priomap", *[0] * 16)
        commands = [f"qdisc add dev eth{rail} parent 1:3 netem loss 100%"]
        for bit in (1 << power for power in range(11, 16)):
            length_has_it = f"u32 match u16 {bit} {bit:#x} at 2"
            commands.append(
                f"filter add dev eth{rail} parent 1: protocol ip {length_has_it} flowid 1:3"
            )
        (self.folder / "filters").write_text("\n".join(commands))
        self.run("tc", "-batch", self.folder / "filters")

    def _shape(self, rail, *discipline):
        queue = ("dev", f"eth{rail}", "root")
        self._break(("tc", "qdisc", "add", *queue, *discipline), ("tc", "qdisc", "del", *queue))

    def remove_address(self, rail):
        address = (f"{self.ips[rail]}/24", "dev", f"eth{rail}")
        self._break(*(("busybox", "ip", "address", verb, *address) for verb in ("del", "add")))

    def _break(self, fault, remedy):
        self.run(*fault)
        self._remedies.append(lambda: self.run(*remedy))

    def repair(self):
        """Undoes every fault."""
        while self._remedies:
            self._remedies.pop()()


@contextmanager
def tidied(guests):
    """Afterwards, undoes the faults and kills the processes that were started meanwhile."""
    kept = [len(guest.started) for guest in guests]
    try:
        yield
    finally:
        # First, since a process cannot end while its packets are stuck.
        for guest in guests:
            guest.repair()
        for guest, count in zip(guests, kept, strict=True):
            for process in guest.started:
                print(f"--- guest {guest.number}: {process.command}\n{process.log()}")
            while len(guest.started) > count:
                guest.started.pop().kill()


def qemu_command(number, image, folder, cables, channel):
    shared = f"local,path={folder},mount_tag=shared,security_model=none"
    ips = ",".join(f"{network}.{number}" for network in NETWORKS)
    settings = f"shared={folder} ips={ips}"
    words = [
        *(QEMU, "-accel", "tcg", "-cpu", "max", "-m", "2048", "-nodefaults", "-no-reboot"),
        *("-display", "none", "-serial", f"file:{folder}/logs/console-{number}"),
        *("-kernel", image / "vmlinuz", "-initrd", image / "initrd"),
        *("-append", f"console=ttyS0 quiet panic=-1 mitigations=off {settings}"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-virtfs", shared, "-chardev", f"socket,id=agent,fd={channel.fileno()}"),
        *("-device", "virtio-serial", "-device", "virtserialport,chardev=agent"),
    ]
    for nic, cable in enumerate(cables):
        words += ["-netdev", f"socket,id=nic{nic},fd={cable.fileno()}", "-device"]
        # With event indexes, QEMU 7.2 can miss the guest's new buffers and stop receiving for good.
        mac = f"52:54:00:00:0{nic}:0{number}"
        words += [f"virtio-net-pci,netdev=nic{nic},mac={mac},romfile=,event_idx=off"]
    return words


def boot(stack, number, image, folder, cables):
    """The guest powers off when its channel closes, and so does not outlive this process."""
    ours, theirs = socket.socketpair()
    ours.settimeout(2 * TIMEOUT_SECONDS)
    with theirs:
        qemu = subprocess.Popen(
            qemu_command(number, image, folder, cables, theirs),
            stdin=subprocess.DEVNULL,
            pass_fds=[end.fileno() for end in (*cables, theirs)],
        )
    stack.enter_context(ours)
    stack.enter_context(qemu)
    stack.callback(qemu.kill)
    return Guest(number, folder, stack.enter_context(ours.makefile("rw")))


@contextmanager
def two_guests(build):
    """Boots guests 1 and 2. Their kernel is kept in the folder `build`."""
    image = build / "guest-image"
    subprocess.run([HERE / "make-image", image], check=True, timeout=600)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="encke-guests-")))
        (folder / "logs").mkdir()
        shutil.copy(HERE / "agent.py", folder)
        cables = [[stack.enter_context(end) for end in socket.socketpair()] for _ in NETWORKS]
        guests = [
            boot(stack, number, image, folder, [cable[number - 1] for cable in cables])
            for number in (1, 2)
        ]
        for guest in guests:
            guest.hear()
        yield guests
