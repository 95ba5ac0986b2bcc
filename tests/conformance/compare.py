"""Runs other people's OpenCL programs natively on PoCL, and through Encke on a worker that has the
same runtime, and lists the differences. Each must have its reason in docs/opencl.md.
"""

import argparse
import fnmatch
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from local_pool import POCL_ICD, Pool
from suites import PASS, SUITES

MANUAL = Path(__file__).resolve().parents[2] / "docs/opencl.md"
LEAST_SHARE = 0.98
# For one program. Only a hang takes this long.
TIMEOUT_SECONDS = 3600


def documented(title):
    """The patterns of cases in the first column of the table under this title."""
    section = MANUAL.read_text().partition(f"### {title}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    return [pattern for row in rows for pattern in re.findall("`(.*?)`", row)]


def is_among(case, patterns):
    return any(fnmatch.fnmatch(case, pattern) for pattern in patterns)


def open_pool(build, work):
    vendors = work / "vendors"
    vendors.mkdir(parents=True, exist_ok=True)
    shutil.copy(POCL_ICD, vendors)
    environment = {
        "OCL_ICD_VENDORS": str(vendors),
        "POCL_DEVICES": "pthread",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return Pool(build / "bin/encke", environment)


def outcomes_of(pool, program, prefix, log):
    """Runs the program, and keeps its output in the file `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        try:
            status = subprocess.run(
                [*prefix, *program.command],
                env=pool.environment | program.environment,
                cwd=pool.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=TIMEOUT_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            status = -1
    return program.read(log.read_text(errors="replace"), status)


def run_both(pool, work, suite, program, reuse):
    """Gives the native outcome and Encke's for each case that passes natively."""
    stem = f"{suite}/{program.name}"
    saved = work / "native" / f"{stem}.json"
    if not (reuse and saved.exists()):
        outcomes = outcomes_of(pool, program, [], work / "native" / f"{stem}.log")
        saved.write_text(json.dumps(outcomes))
    prefix = [pool.program, "exec", "--"]
    ours = outcomes_of(pool, program, prefix, work / "encke" / f"{stem}.log")
    print(f"  {stem}", file=sys.stderr)
    return {
        f"{stem}/{case}".rstrip("/"): (native, ours.get(case, "not run"))
        for case, native in json.loads(saved.read_text()).items()
        if native.startswith(PASS)
    }


def report(suite, cases):
    """Prints the differences and the counts. Returns whether they are as they should be."""
    uncounted, explained = documented("Cases that do not count"), documented("Differences")
    counts = Counter()
    for case, (native, ours) in cases.items():
        kind = "the same"
        if ours != native:
            kind = "explained" if is_among(case, explained) else "UNEXPLAINED"
            kind = "not counted" if is_among(case, uncounted) else kind
            print(f"{kind}: {case}: {ours}")
        counts[kind] += 1
    counted = len(cases) - counts["not counted"]
    print(
        f"{suite}: {counts['the same']} of the {counted} cases that pass natively pass through "
        f"Encke, and {counts['not counted']} more do not count",
        flush=True,
    )
    return counted > 0 and not counts["UNEXPLAINED"] and counts["the same"] >= LEAST_SHARE * counted


def main():
    parser = argparse.ArgumentParser(prog="./dev conformance", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="SUITE[/PROGRAM]", help=", ".join(SUITES))
    parser.add_argument("--sample", action="store_true", help="a few minutes' worth, as in CI")
    parser.add_argument("--reuse", action="store_true", help="keep the native runs' last outcomes")
    parser.add_argument("--jobs", type=int, default=2, help="programs at once (2)")
    options = parser.parse_args()
    work = options.build.resolve() / "conformance"
    patterns = [f"{name}*" for name in options.names] or ["*"]
    verdicts = []
    with open_pool(options.build, work) as pool, ThreadPoolExecutor(options.jobs) as threads:
        pool.start_broker()
        pool.start_worker("solo")
        runs = {
            suite: [
                threads.submit(run_both, pool, work, suite, program, options.reuse)
                for program in programs()
                if is_among(f"{suite}/{program.name}", patterns)
                and (program.in_sample or not options.sample)
            ]
            for suite, programs in SUITES.items()
        }
        for suite in filter(runs.get, runs):
            cases = {case: pair for run in runs[suite] for case, pair in run.result().items()}
            verdicts.append(report(suite, cases))
    print(f"Each program's output is in {work}.")
    sys.exit(0 if verdicts and all(verdicts) else 1)


if __name__ == "__main__":
    main()
