"""Progress on standard error: a bar in a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from rich import progress as bars
from rich.console import Console

from calibrant.progress import Progress

LOG_SECONDS = 30


class Lines(Progress):
    """A stage that comes round again, as in each wave of runs, is named only after a silence."""

    def __init__(self) -> None:
        self._stage, self._total, self._written = "", 0, time.monotonic()
        self._named: set[str] = set()  # since the last message

    def say(self, message: str) -> None:
        self._named.clear()
        self._write(message)

    def start(self, stage: str, total: int | None = None) -> None:
        self._stage, self._total = stage, total or 0
        if stage not in self._named or self._long_silent:
            self._named.add(stage)
            self._write(f"{stage}...")

    def update(self, done: int, detail: str = "") -> None:
        if self._long_silent:
            self._write(f"{self._stage}: {done} of {self._total} {detail}".rstrip())

    @property
    def _long_silent(self) -> bool:
        return time.monotonic() - self._written > LOG_SECONDS

    def _write(self, line: str) -> None:
        self._written = time.monotonic()
        sys.stderr.write(f"{line}\n")


class Bar(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display, self._total = display, 0

    def say(self, message: str) -> None:
        self._display.console.print(message, markup=False, highlight=False, emoji=False)

    def start(self, stage: str, total: int | None = None) -> None:
        for task in self._display.task_ids:
            self._display.remove_task(task)
        self._total = total or 0
        self._display.add_task(stage, total=total, detail="")

    def update(self, done: int, detail: str = "") -> None:
        task = self._display.task_ids[0]
        self._display.update(task, completed=done, detail=f"{done}/{self._total} {detail}")


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """Meanwhile, whatever a simulator prints stays out of the table on standard output."""
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield Lines()
            return
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[detail]}", markup=False),
        )
        with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
            yield Bar(display)
