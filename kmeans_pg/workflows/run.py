"""Making a version: read once, compute outside any transaction, write once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, Engine

from kmeans_pg import lazy, messages, progress
from kmeans_pg.records import Changes, Reuse
from kmeans_pg.store import catalog, jobs, source, user_queries
from kmeans_pg.store.connection import acting_as, guarded, lock, transaction
from kmeans_pg.store.publish import publish
from kmeans_pg.store.settings import Settings, of_session
from kmeans_pg.workflows.plan import Plan, Request, resolve

if TYPE_CHECKING:
    from kmeans_pg.pipeline import Fit


class Published(NamedTuple):
    number: int
    changes: Changes | None  # None for a first version.
    is_held: bool


class Unchanged(NamedTuple):
    """The rows are those of this version, so there is no new one."""

    number: int
    is_held: bool = False


def run(
    engine: Engine,
    request: Request,
    *,
    settings: Settings | None = None,
    dask: str | None = None,
    only_if_changed: bool = False,
    hold_above: float | None = None,
    along: Callable[[Connection, Published], None] = lambda connection, published: None,
) -> Published | Unchanged:
    """Publish the analysis's next version, and do `along` in the same transaction.

    `settings` are those of whoever asked, if not this connection's. A version that changes more
    than the share `hold_above` of the rows does not become current.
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
            from kmeans_pg.pipeline.changes import measure
            from kmeans_pg.pipeline.rows import unordered_digest
            from kmeans_pg.workflows.dask import on_dask
            from kmeans_pg.workflows.previous import prepare_with_previous

            read_digest = unordered_digest(rows)
            with transaction(engine, read_only=True) as connection:
                if not plan.stands(connection):
                    continue
                is_untouched = read_digest == catalog.read_digest(connection, request.analysis)
                if only_if_changed and plan.current and is_untouched:
                    return Unchanged(plan.current.number)
                plan = plan.in_space_of(rows)
                inputs, previous = prepare_with_previous(connection, plan, rows, is_untouched)
                if only_if_changed and (same := _same(connection, plan, inputs.digest, hold_above)):
                    return same
            messages.report(inputs.findings)

            with on_dask(dask):
                fits = pipeline.fit(inputs, previous)
                messages.report(f for fit in fits.values() for f in fit.whole.findings)
                results = pipeline.score(inputs, fits, previous)
        header = pipeline.describe(inputs, fits, results, request.analysis)
        header |= _history(plan, fits, notes) | {"read_digest": read_digest}
        key, reuse, changes, held_for = plan.table.key_types(plan.spec.id), None, None, None
        if plan.current and previous.unchanged is not None:
            reuse = Reuse(plan.current, previous.unchanged)
        if plan.current:
            changes = measure(results, header["recommended"], previous, plan.current)
            if hold_above is not None and changes.share > hold_above:
                held_for = changes.share

        progress.step("Writing the version")
        with transaction(engine) as connection:
            lock(connection, f"analysis {request.analysis}")
            if plan.stands(connection):
                number = publish(
                    connection, request.analysis, inputs.rows, results, header, key, reuse, held_for
                )
                along(connection, published := Published(number, changes, held_for is not None))
                jobs.give_up_retries(connection, request.analysis)
                return published


def _same(
    connection: Connection, plan: Plan, digest: str, hold_above: float | None
) -> Unchanged | None:
    """The version that already has these rows: the current one, or one that would be held again."""
    if plan.current and plan.current.digest == digest:
        return Unchanged(plan.current.number)
    if plan.current and hold_above is not None:
        held = catalog.held_with(connection, plan.current, digest, hold_above)
        return Unchanged(held, is_held=True) if held else None
    return None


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
