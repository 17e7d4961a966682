"""Making a version: read once, compute outside any transaction, write once."""

import platform
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection, Engine

import kmeans_pg
from kmeans_pg import progress
from kmeans_pg.compute import rows as arranging
from kmeans_pg.compute.problem import pose
from kmeans_pg.compute.remote import on_dask
from kmeans_pg.compute.solve import solve
from kmeans_pg.errors import NotFoundError
from kmeans_pg.records import Draft, Header, Snapshot
from kmeans_pg.spec import Options, Ref, Spec
from kmeans_pg.store import asking, catalog, jobs, relation, schema, source, units
from kmeans_pg.store.asking import Settings
from kmeans_pg.store.connection import acting_as, guarded, lock, transaction
from kmeans_pg.store.publish import publish
from kmeans_pg.workflows import past
from kmeans_pg.workflows.inherit import Request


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

    `settings` are those of whoever asked, if that is not this session. Returns the new number, or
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
            if only_if_changed and given.current and given.current.digest == given.digest:
                return None
            with on_dask(dask):
                draft = _compute(request, given, notes)
        progress.step("Writing the version")
        with transaction(engine) as connection:
            lock(connection, f"analysis {request.analysis}")
            if catalog.analysis(connection, request.analysis) == given.analysis:
                number = publish(connection, draft, _software(connection))
                along(connection, number)
                jobs.give_up_retries(connection, request.analysis)
                return number


@dataclass(frozen=True)
class _Given:
    """All that a run reads, as of one moment."""

    analysis: catalog.Analysis | None
    current: Header | None
    options: Options
    settings: Settings
    spec: Spec
    rows: Snapshot
    digest: str
    metres_per_unit: float | None
    past: past.Past


def _read(engine: Engine, request: Request, settings: Settings, existed: bool) -> _Given:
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
        with asking.under(connection, settings):
            rows = source.read(ask, table, spec)
        spec = _with_space(spec, rows)
        rows = arranging.arrange(rows, spec)
        digest = arranging.digest(rows)
        unit = 1.0 if spec.space == "geodesic" else units.metres_per_unit(connection, rows.srid)
        before = past.recall(connection, current, spec, rows, digest)
    return _Given(analysis, current, options, settings, spec, rows, digest, unit, before)


def _compute(request: Request, given: _Given, notes: list[str]) -> Draft:
    spec, current = given.spec, given.current
    problem = pose(given.rows, spec, given.metres_per_unit)
    if current and request.continues(spec, current):
        parent = None if "seed" in request.given else given.past.centroids(problem.frame)
        problem = replace(problem, kept=request.kept(spec, current), parent=parent)
    next_ids = given.analysis.next_cluster_ids if given.analysis else {}
    found, results = solve(problem, given.past.results, next_ids)
    resolved = spec.json()
    for name, clustering in found.items():
        resolved |= clustering.resolved
        results[name].metrics.update(given.past.drift)
    previous = current.number if current else None
    return Draft(
        analysis=request.analysis,
        snapshot=given.rows,
        digest=given.digest,
        spec=resolved,
        options=given.options,
        settings=given.settings,
        frame=asdict(problem.frame),
        results=results,
        notes=notes,
        previous=previous,
        parent=previous if any(c.started_from_parent for c in found.values()) else None,
    )


def _with_space(spec: Spec, rows: Snapshot) -> Spec:
    if rows.srid == 0 and spec.space != "planar":
        reading = "longitude and latitude" if spec.space else "planar, in its own units"
        progress.note(f"{spec.source} has no SRID, so it is taken as {reading}.")
    return replace(spec, space=spec.space or ("geodesic" if rows.srid else "planar"))


def _software(connection: Connection) -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "numba", "shapely")}
    programs = {"kmeans_pg": kmeans_pg.__version__, "Python": platform.python_version()}
    return programs | libraries | schema.server_versions(connection)
