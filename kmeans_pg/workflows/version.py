"""A published version, as Python programs see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine

from kmeans_pg.outputs import profiles, text
from kmeans_pg.records import Header
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, reporting, stored, tables
from kmeans_pg.store.connection import transaction
from kmeans_pg.words import printable

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from kmeans_pg.outputs.report import Report


@dataclass(frozen=True, repr=False)
class Version(Header):
    """One execution of an analysis. What is not in its header is read when first asked for."""

    engine: Engine = field(compare=False)
    algorithm: str | None = None  # The one that its reference named, as in texas@3:dbscan.

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction in which the version is whole. It is an error if it has been pruned."""
        with transaction(self.engine, read_only=True) as connection:
            catalog.header(connection, Ref(self.analysis, self.number))
            yield connection

    @cached_property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """{algorithm: {name: value}}, with None for what is undefined."""
        with self.reading() as connection:
            return catalog.metrics_of(connection, self)

    @cached_property
    def candidates(self) -> list[dict[str, Any]]:
        """The scores of each k that was tried. With --by, each group has its own."""
        with self.reading() as connection:
            return stored.rows(connection, self, tables.candidates)

    @cached_property
    def eps_candidates(self) -> list[dict[str, Any]]:
        """What each eps that was tried would give. With --by, each group has its own."""
        with self.reading() as connection:
            return stored.rows(connection, self, tables.eps_candidates)

    @cached_property
    def groups(self) -> dict[str, dict[str, dict[str, float | None]]]:
        """With --by: {group: {algorithm: {name: value}}}. The group of NULLs is empty text."""
        found: dict[str, dict[str, dict[str, float | None]]] = {}
        if self.spec["by"]:
            with self.reading() as connection:
                for row in stored.rows(connection, self, tables.groups):
                    found.setdefault(row["group_name"], {})[row["algorithm"]] = row["metrics"]
        return found

    @cached_property
    def agreement(self) -> list[dict[str, Any]]:
        """The adjusted Rand index and the mutual information of each two algorithms."""
        columns = "algorithm", "other_algorithm", "adjusted_rand", "mutual_information"
        with self.reading() as connection:
            return self.one_way(stored.rows(connection, self, tables.agreements, *columns))

    @property
    def profiles(self) -> list[dict[str, Any]]:
        """Each cluster's features and described columns, as kmeans.profiles has them."""
        with self.reading() as connection:
            return profiles.entries(self, stored.rows(connection, self, tables.profiles))

    @property
    def featured(self) -> str:
        return self.algorithm or super().featured

    @property
    def names(self) -> dict[str, dict[int, str]]:
        """{algorithm: {cluster id: name}}: the names that the owner has given its clusters."""
        with self.reading() as connection:
            return reporting.names(connection, self)

    def report(self) -> "Report":
        """Its report, with `.summary`, `.figures` and `.html`. In a notebook it shows itself."""
        from kmeans_pg.workflows.report import compose

        return compose(self)

    def to_geodataframe(
        self, layer: str = "points", algorithm: str | None = None, columns: str | list[str] = ""
    ) -> "GeoDataFrame":
        """One of its map layers, such as points, centroids, outlines or territories.

        `columns` are those of the source to add, or "*" for all.
        """
        from kmeans_pg.workflows.export import read_layer

        ref = Ref(self.analysis, self.number, algorithm or self.algorithm)
        return read_layer(self.engine, ref, layer, columns)

    def summary(self) -> dict[str, Any]:
        """What `kmeans-pg list --json` prints of it."""
        names = "created_at", "is_current", "pinned", "held", "n_points", "n_skipped", "previous"
        head = {"analysis": self.analysis, "version": self.number}
        return head | {name: getattr(self, name) for name in (*names, "parent", "spec")}

    def details(self) -> dict[str, Any]:
        """What `kmeans-pg show --json` prints of it."""
        names = "recommended", "verdict", "srid", "software", "notes", "metrics", "agreement"
        lists = "candidates", "eps_candidates", "groups", "names"
        return self.summary() | {name: getattr(self, name) for name in (*names, *lists)}

    def text(self, in_full: bool = False) -> str:
        """What `kmeans-pg run` prints of it, or in full `kmeans-pg show`."""
        with self.reading() as connection:
            clusters = reporting.clusters(connection, self, self.featured, text.most_clusters(self))
            described = reporting.profiles(connection, self, self.featured)
        parts = [text.version(self, self.metrics, self.agreement, self.groups, clusters, described)]
        parts += text.other_names(self, self.names)
        if in_full and self.candidates and not self.groups:
            parts.append(text.k_candidates(self, self.candidates))
        if in_full and self.eps_candidates and not self.groups:
            parts.append(text.eps_candidates(self, self.eps_candidates))
        if in_full and self.notes:
            parts.append("\n".join(map(printable, self.notes)))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.text())}</pre>"

    def __repr__(self) -> str:
        return f"<Version {self.ref}: {self.n_points:,} points, {', '.join(self.algorithms)}>"

    def __str__(self) -> str:
        return self.ref + (f":{self.algorithm}" if self.algorithm else "")


def find(engine: Engine, ref: Ref) -> Version:
    with transaction(engine, read_only=True) as connection:
        return Version(
            **vars(catalog.header(connection, ref)), engine=engine, algorithm=ref.algorithm
        )


def every(engine: Engine, name: str | None) -> list[Version]:
    with transaction(engine, read_only=True) as connection:
        if name:
            catalog.existing(connection, name)
        return [
            Version(**vars(header), engine=engine) for header in catalog.headers(connection, name)
        ]
