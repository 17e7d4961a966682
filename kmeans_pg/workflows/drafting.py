"""From the rows that were read to a version that is ready to publish."""

import platform
import sys
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection

from kmeans_pg import __version__, progress
from kmeans_pg.compute import rows as arranging
from kmeans_pg.compute.problem import pose
from kmeans_pg.compute.remote import on_dask
from kmeans_pg.compute.solve import solve
from kmeans_pg.records import Draft, Header, Snapshot
from kmeans_pg.spec import Options, Spec
from kmeans_pg.store import units
from kmeans_pg.store.asking import Settings
from kmeans_pg.store.catalog import Analysis
from kmeans_pg.workflows import past
from kmeans_pg.workflows.inherit import Request


@dataclass(frozen=True)
class Given:
    """All that a run reads, as of one moment."""

    request: Request
    analysis: Analysis | None
    current: Header | None
    options: Options
    settings: Settings
    spec: Spec
    rows: Snapshot
    digest: str
    metres_per_unit: float | None
    past: past.Past

    @property
    def is_unchanged(self) -> bool:
        return self.current is not None and self.current.digest == self.digest

    def compute(self, notes: list[str], dask: str | None) -> Draft:
        request, spec, current = self.request, self.spec, self.current
        problem = pose(self.rows, spec, self.metres_per_unit)
        if current and request.continues(spec, self.rows.srid, current):
            parent = None if "seed" in request.given else self.past.centroids(problem.frame)
            problem = replace(problem, kept=request.kept(spec, current), parent=parent)
        next_ids = self.analysis.next_cluster_ids if self.analysis else {}
        with on_dask(dask):
            found, results = solve(problem, self.past.results, next_ids)
        resolved = spec.json()
        for name, clustering in found.items():
            resolved |= clustering.resolved
            results[name].metrics.update(self.past.drift)
        previous = current.number if current else None
        return Draft(
            analysis=request.analysis,
            snapshot=self.rows,
            digest=self.digest,
            spec=resolved,
            options=self.options,
            settings=self.settings,
            frame=asdict(problem.frame),
            software=_software(),
            results=results,
            notes=notes,
            previous=previous,
            parent=previous if any(c.started_from_parent for c in found.values()) else None,
        )


def gather(
    connection: Connection,
    request: Request,
    analysis: Analysis | None,
    current: Header | None,
    options: Options,
    settings: Settings,
    spec: Spec,
    rows: Snapshot,
) -> Given:
    """Settle what depends on the rows, and read what the current version has to hand on."""
    if rows.srid == 0 and spec.space != "planar":
        reading = "longitude and latitude" if spec.space else "planar, in its own units"
        progress.note(f"{spec.source} has no SRID, so it is taken as {reading}.")
    spec = replace(spec, space=spec.space or ("geodesic" if rows.srid else "planar"))
    rows = arranging.arrange(rows, spec)
    if current and (stale := request.stale_lengths(spec, rows.srid, current)):
        options = {name: value for name, value in options.items() if name not in stale}
        spec = replace(spec, **dict.fromkeys(stale))  # type: ignore[arg-type]
    digest = arranging.digest(rows)
    unit = 1.0 if spec.space == "geodesic" else units.metres_per_unit(connection, rows.srid)
    before = past.recall(connection, current, spec, rows, digest)
    return Given(request, analysis, current, options, settings, spec, rows, digest, unit, before)


def _software() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "numba", "shapely")}
    return {"kmeans_pg": __version__, "Python": platform.python_version()} | libraries
