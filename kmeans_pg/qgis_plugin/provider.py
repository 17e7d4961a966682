"""The plugin's entry in the Processing Toolbox."""

from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from kmeans_pg.qgis_plugin import connections
from kmeans_pg.qgis_plugin.cluster import Cluster
from kmeans_pg.qgis_plugin.compare import Compare
from kmeans_pg.qgis_plugin.open_analysis import OpenAnalysis


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "kmeans_pg"

    def name(self) -> str:
        return "kmeans_pg"

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).with_name("icon.svg")))

    def loadAlgorithms(self) -> None:
        for algorithm in (Cluster, OpenAnalysis, Compare):
            self.addAlgorithm(algorithm())


class Plugin:
    def initProcessing(self) -> None:
        """qgis_process calls only this."""
        connections.save_declared()
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        if not hasattr(self, "provider"):
            self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider("kmeans_pg")
