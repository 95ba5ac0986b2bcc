"""Runs a command of Encke's on a terminal of its own."""

import fcntl
import os
import pty
import select
import subprocess
import termios
from contextlib import suppress

from local_pool import until


class Terminal:
    def __init__(self, pool, *words):
        self.text = ""
        self._outer, self._inner = pty.openpty()
        termios.tcsetwinsize(self._inner, (24, 200))
        self.process = subprocess.Popen(
            [pool.program, *words],
            stdin=self._inner,
            stdout=self._inner,
            stderr=self._inner,
            env=pool.environment,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._outer)
        os.close(self._inner)

    def _read(self):
        with suppress(OSError):
            while select.select([self._outer], [], [], 0)[0]:
                self.text += os.read(self._outer, 1 << 16).decode()
        return self.text

    def expect(self, text):
        until(f"the terminal to show {text!r}", lambda: text in self._read())

    def type(self, keys):
        os.write(self._outer, keys.encode())

    def echoes(self):
        return bool(termios.tcgetattr(self._outer)[3] & termios.ECHO)

    def finish(self):
        until("its end", lambda: (self._read(), self.process.poll())[1] is not None)
        self._read()
        return self.process.returncode
