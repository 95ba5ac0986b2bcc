"""A batch's progress, on one line of standard error."""

import shutil
import sys
import time

_DRAW_INTERVAL_SECONDS = 0.1
_BAR_COLUMNS = 24


class ProgressBar:
    def __init__(self, shown: bool | None) -> None:
        """By default it is shown on a terminal and in a notebook."""
        interactive = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._shown = interactive if shown is None else shown
        self._start: tuple[float, int] | None = None
        self._next_draw = 0.0
        self._width = 0

    def show(self, done: int, total: int, failed: int) -> None:
        now = time.monotonic()
        if not self._shown or not total or (now < self._next_draw and done < total):
            return
        self._next_draw = now + _DRAW_INTERVAL_SECONDS
        started, done_then = self._start = self._start or (now, done)
        bar = ("#" * (_BAR_COLUMNS * done // total)).ljust(_BAR_COLUMNS, ".")
        line = f"{100 * done // total:3}% [{bar}] {done} of {total} jobs"
        if failed:
            line += f", {failed} failed"
        if done_then < done < total:
            line += f", {(now - started) * (total - done) / (done - done_then):.0f} s left"
        line = line[: shutil.get_terminal_size().columns - 1]
        print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)
        self._width = len(line)

    def close(self) -> None:
        if self._width:
            print(file=sys.stderr, flush=True)
