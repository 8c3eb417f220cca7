"""Progress of work in stages: bars on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

T = TypeVar("T")

_LOG_EVERY_S = 5.0


class Stages:
    def __init__(self, bars: Progress) -> None:
        self._bars, self._tasks, self._logged_at = bars, dict[str, TaskID](), 0.0

    def __call__(self, stage: str, done: float, total: float, note: str = "") -> None:
        bars, new = self._bars, stage not in self._tasks
        if new:
            self._tasks[stage] = bars.add_task(stage, note="")
        bars.update(self._tasks[stage], completed=done, total=total, note=note)
        if bars.disable and (new or time.monotonic() > self._logged_at + _LOG_EVERY_S):
            self._logged_at = time.monotonic()
            bars.console.print(f"{stage}: {int(done)}/{int(total)} {note}".rstrip(), soft_wrap=True)

    def track(self, stage: str, items: Collection[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self(stage, done, len(items))
            yield item
        if items:
            self(stage, len(items), len(items))


@contextmanager
def stages() -> Iterator[Stages]:
    """On standard error, which keeps it out of a command's results."""
    console = Console(stderr=True, markup=False, highlight=False)
    name, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
    columns = name, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), note
    with Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),  # or results meant for a pipe would go to the terminal
    ) as bars:
        yield Stages(bars)
