"""The `encke` command of a pip installation. It is apart from the package, which loads NumPy."""

import os
import signal
import sys
from pathlib import Path

PROGRAM = Path(__file__).absolute().parent.parent / "encke/bin/encke"


def environment() -> dict[str, str]:
    """The process's own, but with the folders of any NVRTC that pip has installed."""
    found = [
        str(library.parent.absolute())
        for packages in sys.path
        if packages
        for library in sorted(Path(packages).glob("nvidia/*/lib/libnvrtc.so.*"))
    ]
    folders = [*filter(None, [os.environ.get("LD_LIBRARY_PATH")]), *dict.fromkeys(found)]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(folders)} if found else dict(os.environ)


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execve(PROGRAM, ["encke", *sys.argv[1:]], environment())
