"""Progress of work in stages: bars on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

_LOG_EVERY_S = 5.0


@contextmanager
def stages() -> Iterator[Callable[[str, int, int, str], None]]:
    """Call it with a stage's name, its steps done and in all, and a note."""
    console, tasks, logged_at = Console(stderr=True, markup=False, highlight=False), dict[str, TaskID](), 0.0
    name, note = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
    columns = name, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn(), note
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=4) as bars:

        def show(stage: str, done: int, total: int, note: str) -> None:
            nonlocal logged_at
            if not console.is_terminal and (
                stage not in tasks or time.monotonic() > logged_at + _LOG_EVERY_S
            ):
                logged_at = time.monotonic()
                console.print(f"{stage}: {done}/{total} {note}".rstrip(), soft_wrap=True)
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, note="")
            bars.update(tasks[stage], completed=done, total=total, note=note)

        yield show
