"""How any layer tells the user what it is doing, without knowing who listens.

Everything is a record of the `kmeans_pg` logger. The command line draws the records on standard
error, a worker stores them with its job, and a program sees them if it configures logging.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("kmeans_pg")
_said: ContextVar[list[str]] = ContextVar("said")


@contextmanager
def recording() -> Iterator[list[str]]:
    """Gather the notes and warnings of this thread, to keep them with a result."""
    token = _said.set([])
    try:
        yield _said.get()
    finally:
        _said.reset(token)


def note(message: str) -> None:
    """Say something that the user should read."""
    _said.get([]).append(message)
    log.info("%s", message)


def warn(message: str) -> None:
    """Say that the result may not be what the user expects."""
    _said.get([]).append(message)
    log.warning("%s", message)


def step(label: str, done: float = 0, total: float | None = None) -> None:
    """Say what is under way. It replaces the step before; a `total` makes it a progress bar."""
    log.debug("%s", label, extra={"step": (done, total)})
