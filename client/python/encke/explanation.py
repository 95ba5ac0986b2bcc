"""Why a job ran where it did, as text and as a notebook shows it."""

from dataclasses import astuple, dataclass, fields
from html import escape

from encke._core import Message
from encke.errors import printable

_COLOURS = ("#b8bec7", "#56b4e9", "#e69f00", "#009e73")


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return (
                f"{seconds / size:.0f} {unit}"
                if seconds >= 100 * size
                else f"{seconds / size:.3g} {unit}"
            )
    return "0"


def _label(device: str, implementation: Message) -> str:
    api = implementation.ported_to
    ported = "" if api == "unspecified" else f"ported to {api}"
    notes = ", ".join(
        filter(None, [implementation.name, implementation.tuned.configuration.name, ported])
    )
    return f"{device} ({notes})" if notes else device


@dataclass(frozen=True)
class Times:
    """How long each phase of a job takes, in seconds."""

    wait: float
    transfer: float
    build: float
    run: float

    @staticmethod
    def of(times: Message) -> "Times":
        return Times(times.wait, times.transfer, times.build, times.run)

    @property
    def total(self) -> float:
        return self.wait + self.transfer + self.build + self.run


@dataclass(frozen=True)
class Candidate:
    """A device that was considered, with a prediction or else the reason for its rejection."""

    device: str
    predicted: Times | None
    rejected: str
    basis: str
    # The device, with the variant and the language if they are not the job's own.
    label: str


@dataclass(frozen=True)
class Decision:
    """An attempt, or the present wait. `verdict` is as in `encke explain --json`."""

    verdict: str
    chosen: str
    reason: str
    fallback: str
    candidates: tuple[Candidate, ...]
    omitted: int
    actual: Times | None
    error: str
    # What is done because the chosen runtime would miscompile the kernel.
    workarounds: tuple[str, ...] = ()

    @staticmethod
    def of(record: Message) -> "Decision":
        candidates = tuple(
            Candidate(
                one.device,
                None if one.rejected else Times.of(one.predicted),
                one.rejected,
                one.basis,
                _label(one.device, one.implementation),
            )
            for one in record.candidates
        )
        actual = Times.of(record.actual)
        return Decision(
            record.verdict,
            record.chosen,
            record.reason,
            record.fallback,
            candidates,
            sum(one.devices for one in record.omitted),
            actual if actual.total else None,
            record.failure.message,
            tuple(record.implementation.workarounds),
        )

    def _notes(self) -> list[str]:
        notes = [("Why", self.reason), ("Fell back", self.fallback)]
        notes += [("Workaround", text) for text in self.workarounds]
        return [f"{label}: {text}" for label, text in [*notes, ("Ended", self.error)] if text]

    def _rows(self) -> list[tuple[str, Times | None, str]]:
        rows = [
            (one.label, one.predicted, f"rejected: {one.rejected}" if one.rejected else one.basis)
            for one in self.candidates
        ]
        if self.actual is not None:
            rows.insert(1, ("  actual", self.actual, ""))
        return [*rows, (f"and {self.omitted} more", None, "")] if self.omitted else rows


_HEADINGS = ("device", *(field.name for field in fields(Times)), "finish", "basis")


def _cells(times: Times | None) -> list[str]:
    return [] if times is None else [_duration(each) for each in (*astuple(times), times.total)]


def _text_table(decision: Decision) -> list[str]:
    rows = [[heading.upper() for heading in _HEADINGS]]
    rows += [[label, *_cells(times), note] for label, times, note in decision._rows()]
    # A row's last cell widens no column.
    widths = [max(len(row[at]) for row in rows if at < len(row) - 1) for at in range(6)]
    return ["  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip() for row in rows]


def _html_table(decision: Decision) -> str:
    longest = max([times.total for _, times, _ in decision._rows() if times] + [1e-9])
    left = 'style="text-align:left"'
    head = [f"<th>{heading}</th>" for heading in (*_HEADINGS[:-1], "", _HEADINGS[-1])]
    for at, colour in enumerate(_COLOURS, 1):
        head[at] = f'<th style="border-bottom:4px solid {colour}">{_HEADINGS[at]}</th>'
    rows = ["".join(head)]
    for label, times, note in decision._rows():
        cells = "".join(f"<td>{cell}</td>" for cell in _cells(times))
        if times is not None:
            bar = "".join(
                f'<div style="background:{colour};height:1em;'
                f'width:{200 * part / longest:.1f}px"></div>'
                for colour, part in zip(_COLOURS, astuple(times), strict=True)
            )
            cells += f'<td><div style="display:flex;width:200px">{bar}</div></td>'
        rows.append(
            f'<td {left}>{escape(label)}</td>{cells}<td colspan="7" {left}>{escape(note)}</td>'
        )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The broker's own record, with a decision for each attempt."""

    job_id: str
    kernel: str
    state: str
    decisions: tuple[Decision, ...]
    # The launch ran in the context `job_id`, and the decisions are that context's.
    of_context: bool = False

    @staticmethod
    def of(record: Message) -> "Explanation":
        decisions = tuple(map(Decision.of, record.decisions))
        if record.has("context"):
            context = record.context
            kernels = ", ".join(context.kernel_names)
            return Explanation(context.id, kernels, context.state, decisions, of_context=True)
        return Explanation(record.job.id, record.job.kernel_name, record.job.state, decisions)

    def _title(self) -> str:
        noun = "Context" if self.of_context else "Job"
        return f"{noun} {self.job_id} ({self.kernel}): {self.state}"

    def _heading(self, number: int, decision: Decision) -> str:
        if not decision.chosen:
            return "Waiting: " + decision.verdict.replace("_", " ")
        noun = "Reservation" if self.of_context else "Attempt"
        return f"{noun} {number}: placed on {decision.candidates[0].label}"

    def __repr__(self) -> str:
        lines = [self._title()]
        for number, decision in enumerate(self.decisions, 1):
            lines += ["", self._heading(number, decision)]
            lines += ["  " + line for line in (*decision._notes(), *_text_table(decision))]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(self._title())}</b></p>"]
        for number, decision in enumerate(self.decisions, 1):
            notes = "".join(f"<br>{escape(note)}" for note in decision._notes())
            parts += [
                f"<p><b>{escape(self._heading(number, decision))}</b>{notes}</p>",
                _html_table(decision),
            ]
        return "".join(parts)
