"""Times unmodified OpenCL programs from start to exit: natively, through Encke, and on PoCL-Remote.

All use Debian's PoCL, with warm caches. The systems take turns, and the median round counts.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from local_pool import Pool
from pocl_hosts import pocl_host, start_pocld

NATIVE = "Native"
REMOTE = "PoCL-Remote"
TIMEOUT_SECONDS = 60


def programs(build: Path) -> dict[str, list[str]]:
    heat = str(build / "examples/heat_opencl")
    video = (
        "ffmpeg -v error -nostdin -init_hw_device opencl=cl:0.0 -filter_hw_device cl -f lavfi "
        "-i testsrc2=size=1280x720 -frames:v 120 -f null "
        "-vf format=yuv420p,hwupload,avgblur_opencl=2,hwdownload,format=yuv420p -"
    )
    return {
        "`heat_opencl`, 2048 square": [heat, "2048", "2000"],
        "`heat_opencl`, 128 square": [heat, "128", "40000"],
        "ffmpeg's `avgblur_opencl`, 720p": video.split(),
        "clFFT, 1024 square": ["clFFT-client", "--all", "-x", "1024", "-y", "1024", "-p", "400"],
        "`heat_opencl`, 16 square, 10 steps": [heat, "16", "10"],
    }


def seconds_of(host: Pool, command: Sequence[str], variables: Mapping[str, str]) -> float | None:
    """None if the program fails."""
    start = time.monotonic()
    try:
        subprocess.run(
            command,
            env={**host.environment, **variables},
            cwd=host.folder,
            capture_output=True,
            check=True,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        return None
    return time.monotonic() - start


def cell(times: Sequence[float | None], native: float) -> str:
    if None in times:
        return "fails"
    median = statistics.median(one for one in times if one is not None)
    return f"{median:.2f} s ({median / native:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-programs", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=3, help="after one that warms up (3)")
    options = parser.parse_args()
    build = options.build.resolve()
    with pocl_host(build) as host:
        host.flags = ["--insecure"]
        host.start_broker("--listen", host.reserve_address())
        host.start_worker("bench")
        encke = [str(host.program), "exec", "--insecure", "--device-type", "cpu"]
        systems: dict[str, tuple[list[str], dict[str, str]]] = {
            NATIVE: ([], {}),
            "Encke": (encke, {}),
            "Encke, all by TCP": ([*encke, "--tcp-only"], {}),
            REMOTE: ([], start_pocld(host, build / "peers")),
        }
        print(f"| Program | {' | '.join(systems)} |\n|---{'|---' * len(systems)}|")
        for name, command in programs(build).items():
            times: dict[str, list[float | None]] = {system: [] for system in systems}
            for _ in range(options.rounds + 1):
                for system, (prefix, variables) in systems.items():
                    if None not in times[system]:
                        times[system].append(seconds_of(host, [*prefix, *command], variables))
            counted = {system: each[1:] or each for system, each in times.items()}
            native = statistics.median(one or 0 for one in counted[NATIVE])
            cells = (cell(each, native) for each in counted.values())
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
