"""Runs inside a guest, and does what guests.py asks: one line of JSON in, one out."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import time

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": "/run", "HOME": "/run"}
# From netdevice(7).
GET_FLAGS, SET_FLAGS, UP = 0x8913, 0x8914, 1
INTERFACE_REQUEST = struct.Struct("16sH22x")

processes = {}


def start(words, environment, folder, stem):
    with open(stem + ".out", "wb") as output, open(stem + ".log", "wb") as log:
        process = subprocess.Popen(
            words,
            env=ENVIRONMENT | environment,
            cwd=folder,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=log,
            start_new_session=True,
        )
    processes[process.pid] = process
    return process.pid


def poll(pid):
    return processes[pid].poll()


def signal(pid, number):
    if poll(pid) is None:
        os.killpg(pid, number)


def tell(pid, text):
    processes[pid].stdin.write(text.encode())


def read(path):
    with open(path) as file:
        return file.read()


def clock():
    return time.time()


def set_link(name, up):
    """Returns when it began, which the start of `ip` would blur."""
    with socket.socket() as handle:
        found = fcntl.ioctl(handle, GET_FLAGS, INTERFACE_REQUEST.pack(name.encode(), 0))
        flags = INTERFACE_REQUEST.unpack(found)[1] & ~UP | (UP if up else 0)
        began = clock()
        fcntl.ioctl(handle, SET_FLAGS, INTERFACE_REQUEST.pack(name.encode(), flags))
    return began


def main():
    verbs = {verb.__name__: verb for verb in (start, poll, signal, tell, read, clock, set_link)}
    (port,) = os.listdir("/sys/class/virtio-ports")
    descriptor = os.open(f"/dev/{port}", os.O_RDWR)
    with open(descriptor) as requests, open(descriptor, "w", closefd=False) as answers:
        print(json.dumps({"result": "ready"}), file=answers, flush=True)
        for line in requests:
            verb, *arguments = json.loads(line)
            try:
                answer = {"result": verbs[verb](*arguments)}
            except OSError as error:
                answer = {"error": str(error)}
            print(json.dumps(answer), file=answers, flush=True)


main()
