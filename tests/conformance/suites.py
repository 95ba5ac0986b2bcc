"""Other people's OpenCL programs, from Debian, and how to read what they report."""

import ast
import gzip
import hashlib
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

PIGLIT = next(Path("/usr/lib").glob("*/piglit"), Path("/usr/lib/piglit"))
PYOPENCL = Path("/usr/share/doc/python-pyopencl-doc/examples")

PASS = "pass"
# Levels 1 to 3, and the routines whose kernels differ most from those.
CLBLAST = "axpy dot nrm2 amax swap gemv ger trsv gemm syrk omatcopy im2col axpybatched"
FILTERS = {
    "unsharp": "unsharp_opencl=lx=5:ly=5:la=1.5",
    "convolution": "convolution_opencl=0 -1 0 -1 5 -1 0 -1 0",
    "avgblur": "avgblur_opencl=3",
    "transpose": "transpose_opencl=dir=clock",
}


@dataclass
class Program:
    """One process. `read` turns its output and exit status into an outcome for each of its cases.
    An outcome that starts with PASS must be the same in both runs."""

    name: str
    command: list
    read: Callable[[str, int], dict[str, str]]
    in_sample: bool = True
    environment: dict = field(default_factory=dict)


def read_piglit(output, status):
    outcomes = {"": "crash"}
    for line in re.findall(r"^PIGLIT: (\{.*\})$", output, re.MULTILINE):
        report = json.loads(line)
        outcomes |= report.get("subtest", {})
        outcomes |= {"": report["result"]} if "result" in report else {}
    # With subtests, the whole program's result only repeats theirs, unless it stopped early.
    if len(outcomes) > 1 and outcomes[""] == "skip":
        del outcomes[""]
    return outcomes


def piglit():
    with gzip.open(PIGLIT / "tests/cl.xml.gz") as listing:
        tests = ElementTree.parse(listing).getroot()
    for number, test in enumerate(tests):
        given = ast.literal_eval(test[0].get("value"))
        if isinstance(given, str):
            command = [PIGLIT / "bin/cl-program-tester", PIGLIT / given]
        else:
            command = [PIGLIT / "bin" / given[0], *given[1:]]
        # Debian leaves out the generated tests. The sharing of EGL's objects is no part of OpenCL.
        if Path(command[-1]).exists() and not test.get("name").startswith("interop"):
            name = test.get("name").replace("@", "/")
            sampled = not name.startswith("program/execute") or number % 8 == 0
            yield Program(name, command, read_piglit, sampled, {"PIGLIT_SOURCE_DIR": str(PIGLIT)})


def read_pytest(output, status):
    pattern = r"^\S*::(test_.*?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b"
    return {
        # A case's name has that of its device.
        re.sub(r"(<context factory for )?<pyopencl\.\w+ [^<>]*>>?", "", case): (
            PASS if word.endswith(("PASSED", "PASS")) else word.lower()
        )
        for case, word in re.findall(pattern, output, re.MULTILINE)
    }


def pyopencl():
    for path in sorted(PYOPENCL.glob("test_*.py")):
        command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "--tb=short"]
        sampled = path.stem in ("test_wrapper", "test_enqueue_copy")
        yield Program(path.stem, [*command, path], read_pytest, sampled)


def read_clblast(output, status):
    """One case for each group of calls, such as one precision with one layout."""
    outcomes = {}
    plain = re.sub(r"\x1b\[[0-9;]*m", "", output)
    for routine in plain.split("* Starting tests for the '")[1:]:
        pattern = r"\* Testing '(.*?)' for '(.*?)':.*?(\d+) passed / (\d+) skipped / (\d+) failed"
        for kind, layout, passed, _, failed in re.findall(pattern, routine, re.DOTALL):
            case = f"{routine.partition(chr(39))[0]}, {kind}, {layout}"
            outcomes[case] = (
                "fail" if int(failed) else f"{PASS} {passed}" if int(passed) else "skip"
            )
    return outcomes


def clblast():
    for routine in CLBLAST.split():
        command = [f"clblast_test_x{routine}", "-cblas", "1", "-clblas", "0"]
        yield Program(routine, command, read_clblast, routine == "axpy")


def shows(pattern):
    return lambda output, status: {
        "": PASS if status == 0 and re.search(pattern, output, re.DOTALL) else "fail"
    }


def read_frames(output, status):
    frames = re.findall(r"^0,.*$", output, re.MULTILINE)
    digest = hashlib.sha256("".join(frames).encode()).hexdigest()[:16]
    return {"": f"{PASS} {len(frames)} frames, {digest}" if frames and status == 0 else "fail"}


def ffmpeg(name, frames, size="320x240"):
    """Filters a test pattern, and prints a checksum of each frame."""
    words = f"ffmpeg -v error -nostdin -init_hw_device opencl=cl:0.0 -filter_hw_device cl -f lavfi \
        -i testsrc2=size={size} -frames:v {frames} -f framemd5".split()
    graph = f"format=yuv420p,hwupload,{FILTERS[name]},hwdownload,format=yuv420p"
    return Program(f"ffmpeg/{name}", [*words, "-vf", graph, "-"], read_frames, name == "unsharp")


def clfft(name, flags):
    command = ["clFFT-client", "--all", *flags.split()]
    return Program(f"clfft/{name}", command, shows(r"\*PASS\*"), name == "2d")


def programs():
    # clinfo puts each query that failed between angle brackets.
    yield Program("clinfo", ["clinfo"], shows(r"\A(?!.*<[^<>\n]*: error -).*Device Name"))
    yield Program("clpeak", ["clpeak"], shows(r"float16 +: \d.*Kernel launch latency : \d"), False)
    for name, sizes in {"1d": "-x 4096", "2d": "-x 256 -y 256", "3d": "-x 32 -y 32 -z 32"}.items():
        yield clfft(name, sizes)
    for name in FILTERS:
        yield ffmpeg(name, frames=10)


SUITES = {"piglit": piglit, "pyopencl": pyopencl, "clblast": clblast, "programs": programs}
