"""How any layer tells the user what it is doing, without knowing who listens.

Everything is a record of the `kmeans_pg` logger. The command line draws the records on standard
error, a worker stores them with its job, and a program sees them if it configures logging.
"""

import logging

log = logging.getLogger("kmeans_pg")


def note(message: str) -> None:
    """Say something that the user should read."""
    log.info("%s", message)


def warn(message: str) -> None:
    """Say that the result may not be what the user expects."""
    log.warning("%s", message)


def step(label: str, done: float = 0, total: float | None = None) -> None:
    """Say what is under way. It replaces the step before; a `total` makes it a progress bar."""
    log.debug("%s", label, extra={"step": (done, total)})
