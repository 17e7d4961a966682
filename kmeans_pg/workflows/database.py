"""The Python API: a database, with a method for each thing that users do."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import Engine

from kmeans_pg import embedded, workflows
from kmeans_pg.spec import Ref, check_name
from kmeans_pg.store import schema
from kmeans_pg.store.connection import make_engine, transaction

if TYPE_CHECKING:
    from pathlib import Path

    from kmeans_pg.options import Options
    from kmeans_pg.paths import Place
    from kmeans_pg.workflows.doctor import Finding
    from kmeans_pg.workflows.load import LoadReport
    from kmeans_pg.workflows.version import Version

    Reference = str | Version  # "texas", "texas@3", "texas@3:dbscan", or a Version.


def connect(target: str | Engine | None = None) -> Database:
    """Open a libpq URL, conninfo or engine; else KMEANS_PG_DB; else the embedded database."""
    return Database(target or os.environ.get("KMEANS_PG_DB") or None)


class Database:
    """A PostGIS database that holds analyses. Each method does all of its work or none."""

    def __init__(self, target: str | Engine | None) -> None:
        self._embedded = target is None
        self._opened = None if target is None else make_engine(target)
        self._borrowed = target is not None and self._opened is target

    @property
    def _engine(self) -> Engine:
        """The embedded database is installed and started only now, after any usage error."""
        self._opened = self._opened or make_engine(embedded.start())
        return self._opened

    @cached_property
    def engine(self) -> Engine:
        """The SQLAlchemy engine, once the schemas are known to suit this client."""
        with transaction(self._engine, read_only=True) as connection:
            found = schema.revision(connection)
        if self._embedded and found != schema.REVISION:
            self.init()
        else:
            schema.check(found)
            self._start_worker()
        return self._engine

    def _start_worker(self) -> None:
        if self._embedded:
            workflows.embedded_worker.start()

    @property
    def _served(self) -> Engine:
        """The engine, once the embedded database's worker is ready. Few commands wait for that."""
        if self._embedded:
            workflows.embedded_worker.wait_for(self.engine)
        return self.engine

    # Setting up

    def init(self, *analysts: str) -> dict[str, str]:
        """Create or upgrade the schemas, and let these roles make analyses."""
        with transaction(self._engine) as connection:
            schema.install(connection, analysts)
            versions = schema.server_versions(connection) | {"schema": schema.REVISION}
        self._start_worker()
        return versions

    def doctor(self) -> list[Finding]:
        """Check versions, rights, the search path and workers."""
        return list(workflows.doctor.examine(self._served if self._embedded else self._engine))

    def load(self, *files: Any, **options: Any) -> LoadReport:
        """Load GHCND files, or with `into=` any file or a GeoDataFrame. See docs/loading.md."""
        return workflows.load.Loading(files, **options).apply(self.engine)

    def demo(
        self,
        file: Place | None = None,
        *,
        folder: Place = "kmeans-pg-demo",
    ) -> tuple[Version, list[Path]]:
        """Cluster a station list, or a synthetic one, and write its report and QGIS project."""
        return workflows.demo.demo(self.engine, file, folder)

    # Clustering

    def run(
        self, name: str, *, fresh: bool = False, dask: str | None = None, **options: Any
    ) -> Version:
        """Make the next version. Options left out are inherited; None restores a default."""
        request = workflows.plan.Request(name, self._options(name, options), fresh)
        return self.show(f"{name}@{workflows.run.run(self.engine, request, dask=dask).number}")

    def _options(self, name: str, typed: dict[str, Any]) -> Options:
        return workflows.file_source.as_options(lambda: self.engine, check_name(name), typed)

    def show(self, ref: Reference) -> Version:
        """The version that a reference names."""
        return workflows.version.find(self.engine, Ref.parse(ref))

    def versions(self, name: str | None = None) -> list[Version]:
        """The versions of an analysis, or of all that this role may see, oldest first."""
        return workflows.version.every(self.engine, name and check_name(name))

    def name(self, ref: Reference, cluster_id: int, text: str | None) -> Version:
        """Name a cluster, in every version that has its id. None removes the name."""
        named = workflows.version_admin.name_cluster(self.engine, Ref.parse(ref), cluster_id, text)
        return self.show(named)

    def compare(
        self, first: Reference, second: Reference, limit: int | None = None
    ) -> dict[str, Any]:
        """Two results' adjusted Rand index and mutual information, and their cross-table."""
        return workflows.compare.compare(self.engine, Ref.parse(first), Ref.parse(second), limit)

    def diff(self, first: Reference, second: Reference, limit: int | None = None) -> dict[str, Any]:
        """The points that came, left or changed cluster, and how far the centroids moved."""
        return workflows.compare.diff(self.engine, Ref.parse(first), Ref.parse(second), limit)

    def predict(
        self,
        ref: Reference,
        source: str,
        *,
        where: str | None = None,
        id: str | None = None,
        geometry: str | None = None,
        into: str | None = None,
    ) -> dict[str, int | None]:
        """{source id: cluster id} for a table's rows, also written `into` a new one if named."""
        rows = {"source": source, "where": where, "id": id, "geometry": geometry}
        return workflows.predict.predict(self.engine, Ref.parse(ref), rows, into)

    # Writing out

    def report(
        self,
        ref: Reference,
        path: Place,
        *,
        figures: Place | None = None,
        format: str = "png",
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the HTML report, and each figure into a folder if named. Returns the files."""
        return workflows.report.write(self.show(ref), path, figures, format, overwrite)

    def qgis(
        self,
        ref: Reference,
        path: Place,
        *,
        overwrite: bool = False,
        store_styles: bool = False,
    ) -> list[str]:
        """Write a QGIS project, and return its layers' names. A bare name follows new versions."""
        return workflows.qgis.write_project(
            self.engine, Ref.parse(ref), path, overwrite, store_styles
        )

    def export(
        self,
        ref: Reference,
        path: Place,
        *,
        layer: str | None = None,
        columns: str | list[str] = "*",
        overwrite: bool = False,
    ) -> dict[str, int]:
        """Write a .gpkg, .geojson, .csv, .xlsx, .shp or .parquet, with the source's `columns`.

        Returns the number of features in each layer.
        """
        return workflows.export.export(self.engine, Ref.parse(ref), path, layer, columns, overwrite)

    def regions(self, ref: Reference) -> list[dict[str, Any]]:
        """Each cluster's regional frequency analysis, stored when first asked for."""
        from kmeans_pg.rainfall.regions import analyse

        return analyse(self.engine, Ref.parse(ref))

    # Keeping and sharing

    def pin(self, ref: Reference, *, remove: bool = False) -> Version:
        """Keep a version from `prune` and `drop`, or stop doing so."""
        return self.show(workflows.version_admin.pin(self.engine, Ref.parse(ref), not remove))

    def rollback(self, ref: Reference) -> Version:
        """Make a version current again, with its spec, and pause the schedule."""
        return self.show(workflows.version_admin.rollback(self.engine, Ref.parse(ref)))

    def prune(self, name: str, *, keep: int) -> list[int]:
        """Delete all but the newest versions, the pinned and the current. Returns their numbers."""
        return workflows.version_admin.prune(self.engine, name, keep)

    def drop(self, name: str) -> int:
        """Delete an analysis, unless a version is pinned. Returns how many versions it had."""
        return workflows.version_admin.drop(self.engine, name)

    def grant(self, name: str, role: str, *, run: bool = False) -> None:
        """Let a role read an analysis, and with `run` also submit it as it is."""
        workflows.version_admin.grant(self.engine, name, role, run)

    def revoke(self, name: str, role: str) -> None:
        """Take back what `grant` gave."""
        workflows.version_admin.revoke(self.engine, name, role)

    def adopt(self, name: str) -> Version:
        """As the administrator, take over an analysis, such as one whose owner's role is gone."""
        workflows.version_admin.adopt(self.engine, name)
        return self.show(name)

    # Unattended work

    def schedule(
        self,
        name: str,
        cron: str,
        *,
        timezone: str = "UTC",
        keep: int | None = None,
        reload: bool = False,
        hold_above: str | float | None = None,
    ) -> dict[str, Any]:
        """Have workers run an analysis again at the times of a cron line."""
        return workflows.schedule.schedule(
            self._served, name, cron, timezone, keep, reload, hold_above
        )

    def schedules(self, name: str | None = None) -> list[dict[str, Any]]:
        """The rows of kmeans.schedules."""
        return workflows.schedule.listed(self._served, name)

    def pause(self, name: str) -> dict[str, Any]:
        """Pause a schedule, and cancel its unfinished job."""
        return workflows.schedule.pause(self.engine, name)

    def resume(self, name: str) -> dict[str, Any]:
        """Restart a paused schedule from its next tick."""
        return workflows.schedule.resume(self.engine, name)

    def unschedule(self, name: str) -> None:
        """Remove a schedule."""
        workflows.schedule.remove(self.engine, name)

    def accept(self, ref: Reference) -> Version:
        """Make a held version current. A bare name means the newest that is held."""
        return self.show(workflows.version_admin.accept(self.engine, Ref.parse(ref)))

    def submit(self, name: str, *, fresh: bool = False, **options: Any) -> int:
        """Queue what `run` would do, for a worker. Returns the job's id."""
        options = self._options(name, options)
        return workflows.queue.submit(self._served, name, options, fresh)

    def jobs(self, name: str | None = None, *, limit: int | None = None) -> list[dict[str, Any]]:
        """The newest rows of kmeans.jobs, oldest first."""
        return workflows.queue.listed(self._served, name, limit)

    def cancel(self, job: int) -> bool:
        """Cancel a job. Returns False if it had already finished."""
        return workflows.queue.cancel(self.engine, job)

    def worker(self, *, once: bool = False, dask: str | None = None) -> dict[str, int]:
        """Serve schedules and jobs until interrupted, or if `once` until none is due."""
        return workflows.worker.work(self.engine, once, dask, shared=self._embedded)

    def close(self) -> None:
        """Close the connections, unless the engine is the caller's."""
        if self._opened and not self._borrowed:
            self._opened.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
