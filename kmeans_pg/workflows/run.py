"""Making a version: read once, compute outside any transaction, write once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import NotFoundError
from kmeans_pg.records import Snapshot
from kmeans_pg.spec import Spec
from kmeans_pg.store import asking, catalog, jobs, source
from kmeans_pg.store.connection import acting_as, guarded, lock, transaction
from kmeans_pg.store.publish import publish
from kmeans_pg.store.settings import Settings, of_session, under
from kmeans_pg.workflows.inherit import Request
from kmeans_pg.workflows.plan import Plan, settle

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
        settings = of_session(engine)
    with transaction(guarded(engine), read_only=True) as connection:
        existed = catalog.analysis(connection, request.analysis) is not None
        if owner := catalog.other_owner(connection, request.analysis):
            engine = acting_as(engine, owner)
    # If another run gets there first, this one starts over, to build on what that one published.
    while True:
        with progress.recording() as notes:
            plan, rows = _read(engine, request, settings, existed)
            if not (given := _gather(engine, plan, rows)):
                continue
            if only_if_changed and given.is_unchanged:
                return None
            draft = given.compute(notes, dask)
        progress.step("Writing the version")
        with transaction(engine) as connection:
            lock(connection, f"analysis {request.analysis}")
            if plan.stands(connection):
                number = publish(connection, draft)
                along(connection, number)
                jobs.give_up_retries(connection, request.analysis)
                return number


def _read(
    engine: Engine, request: Request, asker: Settings, existed: bool
) -> tuple[Plan, Snapshot]:
    with asking.reading(engine) as (connection, ask):
        if existed and not catalog.analysis(connection, request.analysis):
            raise NotFoundError(f"{request.analysis} was dropped during the run.")
        plan = settle(connection, ask, request, asker)
        progress.step(f"Reading {plan.spec.source}")
        with under(connection, plan.settings), _loading_the_engine(plan.spec):
            return plan, source.read(connection, ask, plan.table, plan.spec)


@contextmanager
def _loading_the_engine(spec: Spec) -> Iterator[None]:
    """numba and the kernels take as long to load as a million rows to read, so do both at once."""

    def load() -> None:
        from kmeans_pg.workflows.drafting import get_ready

        get_ready(spec, until=needed)

    needed = Event()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(load)  # If this fails, so will the run's own import, and say why.
        try:
            yield
        finally:
            needed.set()


def _gather(engine: Engine, plan: Plan, rows: Snapshot) -> "Given | None":
    """Add what the current version hands on, unless another has taken its place."""
    from kmeans_pg.workflows.drafting import gather

    with transaction(engine, read_only=True) as connection:
        return gather(connection, plan, rows) if plan.stands(connection) else None
