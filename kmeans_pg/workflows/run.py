"""Making a version: read once, compute outside any transaction, write once."""

from collections.abc import Callable
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import NotFoundError
from kmeans_pg.spec import Ref, Spec
from kmeans_pg.store import asking, catalog, jobs, relation, source
from kmeans_pg.store.asking import Settings
from kmeans_pg.store.connection import acting_as, guarded, lock, transaction
from kmeans_pg.store.publish import publish
from kmeans_pg.workflows.inherit import Request

if TYPE_CHECKING:
    from kmeans_pg.workflows.drafting import Given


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
    if settings is None:
        with transaction(engine, read_only=True) as connection:
            settings = asking.settings(connection)
    with transaction(guarded(engine), read_only=True) as connection:
        existed = catalog.analysis(connection, request.analysis) is not None
        if owner := catalog.other_owner(connection, request.analysis):
            engine = acting_as(engine, owner)
    # If another run gets there first, this one starts over, to build on what that one published.
    while True:
        with progress.recording() as notes:
            given = _read(engine, request, settings, existed)
            if only_if_changed and given.is_unchanged:
                return None
            draft = given.compute(notes, dask)
        progress.step("Writing the version")
        with transaction(engine) as connection:
            lock(connection, f"analysis {request.analysis}")
            if catalog.analysis(connection, request.analysis) == given.analysis:
                number = publish(connection, draft)
                along(connection, number)
                jobs.give_up_retries(connection, request.analysis)
                return number


def _read(engine: Engine, request: Request, settings: Settings, existed: bool) -> "Given":
    with asking.reading(engine) as (connection, ask):
        analysis = catalog.to_run(connection, request.analysis)
        if existed and not analysis:
            raise NotFoundError(f"{request.analysis} was dropped during the run.")
        current = analysis and catalog.header(connection, Ref(request.analysis))
        with asking.under(connection, settings):
            table = relation.find(ask, request.source(current))
        options = request.options(table.spelling, current)
        spec = table.resolve(Spec.parse(options))
        spec.check_limits()
        if current and current.spec["source"] == spec.source:
            # A filter means what it meant to its author, and a key that is a time keeps its zone.
            path = settings if "where" in request.given else current.settings
            settings = current.settings | {"search_path": path["search_path"]}

        progress.step(f"Reading {spec.source}")
        # Importing numba takes as long as the server needs for a million rows, so do both at once.
        Thread(target=import_module, args=["kmeans_pg.workflows.drafting"]).start()
        with asking.under(connection, settings):
            rows = source.read(ask, table, spec)
        from kmeans_pg.workflows.drafting import gather

        return gather(connection, request, analysis, current, options, settings, spec, rows)
