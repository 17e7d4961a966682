"""Making a version: read once, compute outside any transaction, write once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine

                number = publish(
                    connection, request.analysis, inputs.rows, results, header, key, reuse
                )
                along(connection, number)
                jobs.give_up_retries(connection, request.analysis)
                return number


def _as_owner(engine: Engine, name: str) -> tuple[Engine, bool]:
    """The engine in the role of the analysis's owner, and whether there is such an analysis."""
    with transaction(guarded(engine), read_only=True) as connection:
        exists = catalog.analysis(connection, name) is not None
        owner = catalog.other_owner(connection, name)
    return acting_as(engine, owner) if owner else engine, exists


@contextmanager
def _importing_meanwhile() -> Iterator[None]:
    """numba takes as long to start as a million rows to read, so do both at once."""
    with ThreadPoolExecutor(1) as thread:
        # If this fails, so will the run's own import, and say why.
        thread.submit(lambda: import_module("kmeans_pg.pipeline").warm_up())
        yield


def _history(plan: Plan, fits: "dict[str, Fit]", notes: list[str]) -> dict[str, Any]:
    """What a version says of how it came about."""
    previous = plan.current and plan.current.number
    is_warm = any(f.whole.centroids and f.whole.centroids.is_warm_started for f in fits.values())
    return {
        "options": plan.options,
        "settings": plan.settings,
        "notes": notes,
        "previous": previous,
        "parent": previous if is_warm else None,
    }
