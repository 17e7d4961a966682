"""The algorithm that compares two results."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingOutputNumber,
    QgsProcessingParameterString,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QVariant

from kmeans_pg.errors import DataError
from kmeans_pg.outputs.qgis.styles import GREY
from kmeans_pg.qgis_plugin import map_layers, results
from kmeans_pg.qgis_plugin.algorithm import Algorithm
from kmeans_pg.qgis_plugin.database import compose
from kmeans_pg.spec import Ref

_FIGURES = {
    "N_POINTS": "Features in both",
    "ADJUSTED_RAND": "Adjusted Rand index",
    "MUTUAL_INFORMATION": "Normalised mutual information",
    "CHANGED": "Changed cluster",
    "ADDED": "Added",
    "REMOVED": "Removed",
}
_FIELDS = {
    "label": QVariant.String,
    "change": QVariant.String,
    "previous_cluster_id": QVariant.Int,
    "cluster_id": QVariant.Int,
    "color": QVariant.String,
}
_COMPARE = "SELECT n_points, adjusted_rand, mutual_information FROM kmeans.compare({})"
# A removed point comes from the first result, whose SRID may be another.
_DIFF = """
    SELECT source_id, change, from_cluster, to_cluster, ST_X(place) AS x, ST_Y(place) AS y
    FROM kmeans.diff({0}), LATERAL (
        SELECT CASE WHEN ST_SRID(geom) = 0 OR {1} = 0 THEN geom ELSE ST_Transform(geom, {1}) END
    ) AS shown (place)"""


class Compare(Algorithm):
    NAME, TITLE = "compare", "Compare two results"
    HELP = (
        "Says how far two results agree, and maps the features that changed cluster, were added or "
        "were removed. Features are matched by their key.\n"
        "Compare two versions (<b>shops@1</b> and <b>shops@2</b>), two algorithms "
        "(<b>shops:kmeans</b> and <b>shops:dbscan</b>), or two analyses.\n"
        "The adjusted Rand index is 1 for the same clusters, and about 0 by chance."
    )

    def initAlgorithm(self, config: Any = None) -> None:
        self.add(QgsProcessingParameterString("FIRST", "First result, such as shops@1"))
        self.add(QgsProcessingParameterString("SECOND", "Second result, such as shops@2:dbscan"))
        self.add_connection()
        self.add_sink("Differences", by_default=True)
        for name, title in _FIGURES.items():
            self.addOutput(QgsProcessingOutputNumber(name, title))

    def perform(self) -> dict[str, Any]:
        database = self.database()
        refs = [Ref.parse(self.text(name)) for name in ("FIRST", "SECOND")]
        first, second = versions = [results.find(database, ref) for ref in refs]
        of_first, of_second = (r.algorithm or v.algorithms[0] for r, v in zip(refs, versions))
        pair = first.analysis, first.number, second.number, of_first, second.analysis, of_second
        arguments = compose(", ".join(["{}"] * len(pair)), *pair)
        self.feedback.setProgressText(
            f"Comparing {first.ref}:{of_first} with {second.ref}:{of_second}"
        )
        [agreement] = database.rows(_COMPARE, arguments)
        if not agreement["n_points"]:
            raise DataError("The two results have no feature in common.", "Check their keys.")
        rows = database.rows(_DIFF, arguments, second.srid)
        counts = Counter(row["change"].upper() for row in rows)
        counts.update({name.upper(): value for name, value in agreement.items()})
        outputs: dict[str, Any] = {name: counts[name] for name in _FIGURES}
        for name, title in _FIGURES.items():
            self.feedback.pushInfo(f"{title}: {round(outputs[name], 3):,}")
        if self.has_sink:
            outputs["OUTPUT"] = self._write_differences(rows, second, of_second)
        return outputs

    def _write_differences(
        self, rows: list[dict[str, Any]], version: results.Version, algorithm: str
    ) -> str:
        """They have the colours of the second result's clusters."""
        points = version.layers(algorithm)[0]
        colors = {cluster.cluster_id: cluster.color for cluster in points.clusters}
        fields = QgsFields()
        for name, kind in _FIELDS.items():
            fields.append(QgsField(name, kind))

        def features() -> Iterator[QgsFeature]:
            for row in rows:
                *attributes, x, y = row.values()
                feature = QgsFeature(fields)
                feature.setAttributes([*attributes, colors.get(row["to_cluster"], GREY)])
                feature.setGeometry(QgsGeometry.fromPointXY(QgsPointXY(x, y)))
                yield feature

        output = self.write(features(), len(rows), fields, QgsWkbTypes.Point, version.crs)
        changes = replace(points, kind="changes", columns=list(_FIELDS))
        map_layers.style_later(output, changes, self.context)
        return output
