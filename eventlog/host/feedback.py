"""Notices and progress, both on stderr."""

import sys
from time import monotonic
from typing import TYPE_CHECKING, Self

from eventlog.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_QUIET_SECONDS = 0.7


def notice(message: str) -> None:
    """Tell the user of something that does not stop the work, through the `eventlog` logger."""
    import logging

    logging.getLogger("eventlog").warning("evlog: %s", printable(message))


class Progress:
    """A bar that appears only on a terminal, and only once the work has proved slow."""

    _showing = False

    def __init__(self, what: str, total: int | None = None, *, in_bytes: bool = False) -> None:
        self._what, self._total, self._in_bytes = what, total, in_bytes
        self._done = 0
        self._due = monotonic() + _QUIET_SECONDS
        self._bar: Bar | None = None

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if monotonic() < self._due:
            return
        self._due = monotonic() + 0.1
        if self._bar is None and not Progress._showing and sys.stderr and sys.stderr.isatty():
            Progress._showing = True
            self._bar = self._start()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done, refresh=True)

    def _start(self) -> "Bar":
        from rich import progress
        from rich.console import Console

        count = progress.TextColumn("{task.completed:,.0f}")
        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn() if self._in_bytes else count,
            progress.TimeRemainingColumn() if self._total else progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        bar.add_task(self._what, total=self._total)
        bar.start()
        return bar

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
            Progress._showing = False
