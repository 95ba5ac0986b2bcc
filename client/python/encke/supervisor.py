"""Runs a private pool until standard input ends, as it does when the pool's program is killed.

usage: supervisor.py FOLDER COMMAND...

It then kills the command, whose state is safe from that, and removes the folder.
"""

import select
import shutil
import subprocess
import sys

_POLL_SECONDS = 0.2


def main() -> None:
    folder, *command = sys.argv[1:]
    try:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as pool:
            while pool.poll() is None and not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
                pass
            pool.kill()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
