"""The algorithm that opens a stored version."""

from typing import Any

from qgis.core import QgsProcessingParameterString, QgsVectorLayer

from kmeans_pg.errors import NotFoundError
from kmeans_pg.outputs.qgis import sources
from kmeans_pg.qgis_plugin import map_layers, results
from kmeans_pg.qgis_plugin.algorithm import Algorithm
from kmeans_pg.spec import Ref


class OpenAnalysis(Algorithm):
    NAME, TITLE = "open", "Open an analysis"
    HELP = (
        "Adds a stored result to the map, and shows its verdict.\n"
        "<b>shops</b> follows the current version, and repaints when there is a new one. "
        "<b>shops@3</b> stays on version 3. <b>shops@3:dbscan</b> is one algorithm's result.\n"
        "With no name, it opens the analysis that was run last, and lists the others."
    )

    def initAlgorithm(self, config: Any = None) -> None:
        title = "Analysis, such as shops or shops@3"
        self.add(QgsProcessingParameterString("ANALYSIS", title, optional=True))
        self.add_connection()
        self.add_presentation()
        self.add_sink("A copy of the clustered features")

    def perform(self) -> dict[str, Any]:
        database = self.database()
        if not (name := self.text("ANALYSIS")):
            known = [f"{name}@{numbers[0]}" for name, numbers in results.versions(database).items()]
            if not known:
                raise NotFoundError("There is no analysis yet.", "Run “Cluster a layer” first.")
            self.feedback.pushInfo(f"The newest version of each analysis: {', '.join(known)}.")
            name = known[0].partition("@")[0]
        ref = Ref.parse(name)
        version = results.find(database, ref)
        algorithms = version.picked(ref.algorithm)
        outputs = {"OUTPUT": self._write_rows(version, algorithms[0])} if self.has_sink else {}
        version.follows = ref.version is None
        return outputs | self.present(version, algorithms)

    def _write_rows(self, version: results.Version, algorithm: str) -> str:
        """Mixed shapes have no one layer, so their centroids stand for them."""
        layers = [each for each in version.layers(algorithm) if each.geometry_type != "Geometry"]
        rows = {layer.kind: layer for layer in layers}
        layer = rows.get("shapes", rows["points"])
        stored = QgsVectorLayer(sources.table(version.database.uri, layer), "", "postgres")
        shape = stored.fields(), stored.wkbType(), stored.crs()
        output = self.write(stored.getFeatures(), version.n_points, *shape)
        map_layers.style_later(output, layer, self.context)
        return output
