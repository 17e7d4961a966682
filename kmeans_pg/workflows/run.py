"""Making a version: read once, compute outside any transaction, write once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine

from kmeans_pg import lazy, messages, progress
from kmeans_pg.records import Reuse
from kmeans_pg.store import catalog, jobs, source, user_queries
from kmeans_pg.store.connection import acting_as, guarded, lock, transaction
from kmeans_pg.store.publish import publish
from kmeans_pg.store.settings import Settings, of_session
from kmeans_pg.workflows.plan import Plan, Request, resolve

if TYPE_CHECKING:
    from kmeans_pg.pipeline import Fit


def run(
    engine: Engine,
    request: Request,
    *,
    settings: Settings | None = None,
    dask: str | None = None,
    only_if_changed: bool = False,
    along: Callable[[Connection, int], None] = lambda connection, number: None,
) -> int | None:
    """Publish the analysis's next version, and do `along` in the same transaction.

    `settings` are those of whoever asked, if not this connection's. Returns the new number, or
    None if `only_if_changed` and the rows are those of the current version.
    """
    settings = of_session(engine) if settings is None else settings
    engine, must_exist = _as_owner(engine, request.analysis)
    while True:  # If another run publishes first, this one starts over, to build on that.
        with progress.recording() as notes:
            with user_queries.reading(engine) as (connection, ask):
                plan = resolve(connection, ask, request, settings, must_exist)
                with _importing_meanwhile():
                    rows = source.read(connection, ask, plan.table, plan.spec, plan.settings)

            from kmeans_pg import pipeline
            from kmeans_pg.pipeline.rows import unordered_digest
            from kmeans_pg.workflows.dask import on_dask
            from kmeans_pg.workflows.previous import prepare_with_previous

            read_digest = unordered_digest(rows)
            with transaction(engine, read_only=True) as connection:
                if not plan.stands(connection):
                    continue
                is_untouched = read_digest == catalog.read_digest(connection, request.analysis)
                if only_if_changed and is_untouched:
                    return None
                plan = plan.in_space_of(rows)
                inputs, previous = prepare_with_previous(connection, plan, rows, is_untouched)
            if only_if_changed and plan.current and plan.current.digest == inputs.digest:
                return None
            messages.report(inputs.findings)

            with on_dask(dask):
                fits = pipeline.fit(inputs, previous)
                messages.report(f for fit in fits.values() for f in fit.whole.findings)
                results = pipeline.score(inputs, fits, previous)
        header = pipeline.describe(inputs, fits, results, request.analysis)
        header |= _history(plan, fits, notes) | {"read_digest": read_digest}
        key, reuse = plan.table.key_types(plan.spec.id), None
        if plan.current and previous.unchanged is not None:
            reuse = Reuse(plan.current, previous.unchanged)

        progress.step("Writing the version")
        with transaction(engine) as connection:
            lock(connection, f"analysis {request.analysis}")
            if plan.stands(connection):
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
        thread.submit(_start_numba)  # If this fails, so will the run's own import, and say why.
        yield


def _start_numba() -> None:
    from kmeans_pg.pipeline import warm_up

    with lazy.hidden("scipy.linalg.cython_blas"):  # A sixth of a small run, for no kernel of ours.
        warm_up()


def _history(plan: Plan, fits: "dict[str, Fit]", notes: list[str]) -> dict[str, Any]:
    """What a version says of how it came about."""
    previous = plan.current and plan.current.number
    is_warm = any(fit.whole.is_warm_started for fit in fits.values())
    return {
        "options": plan.options,
        "settings": plan.settings,
        "notes": notes,
        "previous": previous,
        "parent": previous if is_warm else None,
    }
