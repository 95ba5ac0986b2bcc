"""The tables and the chart of compare.py."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from matplotlib.figure import Figure

Figures = dict[str, float]
Medians = Mapping[str, Figures]

SOLVER_IN_PYOPENCL = "Conjugate gradients in PyOpenCL"
SOLVER_IN_ENCKE = "Conjugate gradients in Encke"

COLUMNS = {
    "p50_us": "4 KiB, p50 (µs)",
    "p99_us": "p99 (µs)",
    "jobs_per_s": "4 KiB, jobs/s",
    "bulk_ms": "64 MiB in and out (ms)",
}


class Target(TypedDict):
    name: str
    ratio: float
    aim: str
    met: bool


def targets(medians: Medians) -> list[Target]:
    ours, remote, ray = (medians[name] for name in ("Encke", "PoCL-Remote", "Ray task"))
    local, by_tcp = medians["OpenCL in one process"], medians["Encke, all by TCP"]
    idle = medians["Encke with TLS"]
    python, solver = medians["Encke from Python"], medians[SOLVER_IN_ENCKE]
    iteration = medians[SOLVER_IN_PYOPENCL]["iteration_us"]
    ceilings = [
        ("p50 by TCP, of PoCL-Remote's", by_tcp["p50_us"] / remote["p50_us"], 0.7),
        ("p50 on one host, of PoCL-Remote's", ours["p50_us"] / remote["p50_us"], 0.5),
        ("p50, of a Ray task's", ours["p50_us"] / ray["p50_us"], 0.2),
        ("p50 from Python, of PoCL-Remote's", python["p50_us"] / remote["p50_us"], 1),
        ("Conjugate gradients in plain calls, of PyOpenCL's", solver["calls_us"] / iteration, 2),
        ("The same with `submit`", solver["submit_us"] / iteration, 1.3),
        ("p99, of p50", ours["p99_us"] / ours["p50_us"], 3),
        ("64 MiB by shared memory, of OpenCL's", ours["bulk_ms"] / local["bulk_ms"], 1.5),
        ("64 MiB in shared arrays, of OpenCL's", ours["shared_bulk_ms"] / local["bulk_ms"], 1.15),
        ("64 MiB by TCP, of PoCL-Remote's", by_tcp["bulk_ms"] / remote["bulk_ms"], 0.5),
        (
            "Idle broker and worker, of a core",
            idle["idle_broker_share"] + idle["idle_worker_share"],
            0.01,
        ),
    ]
    floors = [
        ("Jobs a second, of Ray tasks'", ours["jobs_per_s"] / ray["jobs_per_s"], 25),
        ("The same, detached", ours["detached_jobs_per_s"] / ray["jobs_per_s"], 6),
        ("The same, by Python's `map`", python["jobs_per_s"] / ray["jobs_per_s"], 15),
    ]
    return [
        *(
            Target(name=name, ratio=r, aim=f"at most {aim}", met=r <= aim)
            for name, r, aim in ceilings
        ),
        *(
            Target(name=name, ratio=r, aim=f"at least {aim}", met=r >= aim)
            for name, r, aim in floors
        ),
    ]


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    lines = [" | ".join(map(str.ljust, row, widths)) for row in rows]
    lines.insert(1, " | ".join("-" * width for width in widths))
    return "\n".join(f"| {line} |" for line in lines)


def table(medians: Medians) -> str:
    rows = [
        [name, *(f"{figures[key]:,.0f}" for key in COLUMNS)] for name, figures in medians.items()
    ]
    return _markdown([["", *COLUMNS.values()], *rows])


def targets_table(medians: Medians) -> str:
    rows = [
        [one["name"], f"{one['ratio']:.3g}", one["aim"], "met" if one["met"] else "missed"]
        for one in targets(medians)
    ]
    return _markdown([["Encke's", "Ratio", "Aim", ""], *rows])


def chart(medians: Medians, out: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="tight")
    shown = ("p50_us", "jobs_per_s", "bulk_ms")
    colours = ["tab:blue" if name.startswith("Encke") else "darkgrey" for name in medians]
    for axes, key in zip(figure.subplots(1, len(shown), sharey=True), shown, strict=True):
        values = [figures[key] for figures in medians.values()]
        bars = axes.barh(list(medians), values, color=colours)
        axes.bar_label(bars, [f"{value:,.0f}" for value in values], padding=2, fontsize=8)
        better = "more" if key == "jobs_per_s" else "less"
        axes.set(title=f"{COLUMNS[key]}\n{better} is better", xlim=(0, max(values) * 1.18))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].invert_yaxis()
    figure.savefig(out, dpi=90)
