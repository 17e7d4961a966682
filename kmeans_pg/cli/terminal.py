"""Notes and progress on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from kmeans_pg.progress import in_words, log
from kmeans_pg.words import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 1.0  # Seconds before a terminal shows progress, so that quick commands stay quiet.
_LOG_EVERY = 10.0  # Seconds between lines of progress in a file or a pipe.


class _Terminal(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.bar: Progress | None = None
        self.label = ""
        self.as_log = False
        self.since = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # The work goes on if its log is a closed pipe or a full disk.
            self.show(record)

    def show(self, record: logging.LogRecord) -> None:
        message, step = printable(record.getMessage()), getattr(record, "step", None)
        waited = time.monotonic() - self.since
        if self.as_log:
            if step is None:
                click.echo(
                    f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {record.levelname} {message}", err=True
                )
        elif step is None:
            self.clear()
            click.echo(
                f"Warning: {message}" if record.levelno > logging.INFO else message, err=True
            )
        elif sys.stderr.isatty() and waited > _PATIENCE:
            self.draw(message, *step)
        elif waited > _LOG_EVERY:
            self.since = time.monotonic()
            click.echo(in_words(message, *step), err=True)

    def draw(self, label: str, done: float, total: float | None) -> None:
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
            )
            self.bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.bar.start()
        if label != self.label:
            self.label = label
            for task in self.bar.task_ids:
                self.bar.remove_task(task)
            self.bar.add_task(label, total=total)
        self.bar.update(self.bar.task_ids[0], completed=done, total=total)

    def clear(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        self.bar, self.label = None, ""


_terminal = _Terminal()
clear_progress = _terminal.clear


def log_with_times() -> None:
    """From here on, write a plain line with the time for each note, and no progress."""
    _terminal.as_log = True


@contextmanager
def showing_progress() -> Iterator[None]:
    """Draw what the layers below say through `kmeans_pg.progress`."""
    level, _terminal.since, _terminal.as_log = log.level, time.monotonic(), False
    log.setLevel(logging.DEBUG)
    log.addHandler(_terminal)
    try:
        yield
    finally:
        _terminal.clear()
        log.removeHandler(_terminal)
        log.setLevel(level)
