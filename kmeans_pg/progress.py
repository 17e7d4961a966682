"""How any layer tells the user what it is doing, without knowing who listens.

Everything is a record of the `kmeans_pg` logger. The command line draws the records on standard
error, a worker stores them with its job, and a program sees them if it configures logging.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("kmeans_pg")
_said: ContextVar[list[str]] = ContextVar("said")
_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_muted: ContextVar[bool] = ContextVar("muted", default=False)


@contextmanager
def recording() -> Iterator[list[str]]:
    """Gather the notes and warnings of this thread, to keep them with a result."""
    token = _said.set([])
    try:
        yield _said.get()
    finally:
        _said.reset(token)


@contextmanager
def following(listener: Callable[[str], None]) -> Iterator[None]:
    """Tell a listener each step of this thread, in words."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def muted() -> Iterator[None]:
    """Report no steps, in one of many similar tasks."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def note(message: str) -> None:
    """Say something that the user should read."""
    _say(logging.INFO, message)


def warn(message: str) -> None:
    """Say that the result may not be what the user expects."""
    _say(logging.WARNING, message)


def _say(level: int, message: str) -> None:
    _said.get([]).append(message)
    log.log(level, "%s", message)


def step(label: str, done: float = 0, total: float | None = None) -> None:
    """Say what is under way. It replaces the step before; a `total` makes it a progress bar."""
    if _muted.get():
        return
    if listener := _listener.get():
        listener(in_words(label, done, total))
    log.debug("%s", label, extra={"step": (done, total)})


def in_words(label: str, done: float, total: float | None) -> str:
    return f"{label}: {done / total:.0%}" if total else label
