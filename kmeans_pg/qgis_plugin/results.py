"""A stored version, and its layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Optional

from qgis.core import QgsCoordinateReferenceSystem

from kmeans_pg.algorithms import title_of
from kmeans_pg.errors import NotFoundError, suggest
from kmeans_pg.qgis_plugin.database import Database
from kmeans_pg.records import Layer, LegendEntry
from kmeans_pg.spec import Ref

_VERSION = """
    SELECT analysis, version AS number, n_points, srid, notes, recommended, verdict,
           ARRAY(SELECT algorithm FROM kmeans_store.results AS r
                 WHERE (r.analysis, r.version) = (v.analysis, v.version)
                 ORDER BY 'contiguous' <> ALL (capabilities),
                          'centroids' <> ALL (capabilities), array_position(
                     ARRAY(SELECT jsonb_array_elements_text(spec -> 'algorithms')), algorithm)
           ) AS algorithms
    FROM kmeans.versions AS v WHERE analysis = {} AND coalesce(version = {}, is_current)"""
_SIZES = """
    SELECT algorithm, count(*) AS n, sum(size) AS size FROM kmeans.clusters
    WHERE (analysis, version) = ({}, {}) GROUP BY 1"""
_LEGEND = """
    SELECT cluster_id, name, color, size, radius FROM kmeans.clusters
    WHERE (analysis, version, algorithm) = ({}, {}, {}) ORDER BY cluster_id"""
_LAYERS = "SELECT * FROM kmeans_store.layers_of(kmeans_store.find_run({}, {}, {}), {})"
_CRS = """
    SELECT coalesce(auth_name || ':' || auth_srid, 'WKT:' || srtext)
    FROM spatial_ref_sys WHERE srid = {}"""


@dataclass
class Version:
    database: Database
    analysis: str
    number: int
    n_points: int
    srid: int
    notes: list[str]
    recommended: Optional[str]
    verdict: Optional[str]
    algorithms: list[str]  # The first is the one that a reference means if it names none.
    follows: bool = False  # Whether its layers go on to later versions.

    @property
    def ref(self) -> str:
        return f"{self.analysis}@{self.number}"

    @property
    def crs(self) -> QgsCoordinateReferenceSystem:
        return QgsCoordinateReferenceSystem(self.database.value(_CRS, self.srid) or "")

    def picked(self, algorithm: Optional[str]) -> list[str]:
        """The named algorithm, or else all, with contiguous or the recommended one first."""
        if algorithm:
            return [algorithm]
        first = "contiguous" if "contiguous" in self.algorithms else self.recommended
        return sorted(self.algorithms, key=lambda name: name != first)

    def sizes(self) -> Iterator[str]:
        rows = self.database.rows(_SIZES, self.analysis, self.number)
        found = {row["algorithm"]: (row["n"], row["size"]) for row in rows}
        for algorithm in self.algorithms:
            n, size = found.get(algorithm, (0, 0))
            noise = f", and {self.n_points - size:,} in none" * (size < self.n_points)
            yield f"{title_of(algorithm)}: {n:,} cluster{'s' * (n != 1)}{noise}."

    def layers(self, algorithm: str) -> list[Layer]:
        result = self.analysis, self.number, algorithm
        clusters = [LegendEntry(**row) for row in self.database.rows(_LEGEND, *result)]
        rows = self.database.rows(_LAYERS, *result, self.follows)
        return [Layer(**row, crs=None, clusters=clusters) for row in rows]


def find(database: Database, ref: Ref) -> Version:
    rows = database.rows(_VERSION, ref.analysis, ref.version)
    if rows and ref.algorithm in (None, *rows[0]["algorithms"]):
        return Version(database, **rows[0])
    if rows:
        hint = suggest(ref.algorithm or "", rows[0]["algorithms"])
    elif numbers := versions(database).get(ref.analysis):
        hint = f"Its newest versions are {', '.join(map(str, numbers[:20]))}."
    else:
        hint = suggest(ref.analysis, versions(database))
    raise NotFoundError(f'There is no result "{ref}", or it is not shared with you.', hint)


def versions(database: Database) -> dict[str, list[int]]:
    """Each analysis's versions. The newest come first, of both."""
    rows = database.rows("""
        SELECT analysis, array_agg(version ORDER BY version DESC) AS numbers
        FROM kmeans.versions GROUP BY 1 ORDER BY max(created_at) DESC""")
    return {row["analysis"]: row["numbers"] for row in rows}
