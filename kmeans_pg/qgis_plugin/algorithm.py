"""What the Processing algorithms share: the database, errors, and their outputs."""

from collections.abc import Iterable
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingOutputString,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterProviderConnection,
)

from kmeans_pg.errors import DataError, KMeansPGError
from kmeans_pg.qgis_plugin import connections, map_layers, options
from kmeans_pg.qgis_plugin.database import Cancelled, Database
from kmeans_pg.qgis_plugin.results import Version

_LAYERS = "The main layers", "All layers", "None"


class Algorithm(QgsProcessingAlgorithm):
    """QGIS makes an instance for each run, and calls `perform` in a thread of its own."""

    NAME = TITLE = HELP = ""

    def perform(self) -> dict[str, Any]:
        raise NotImplementedError

    def createInstance(self) -> "Algorithm":
        return type(self)()

    def name(self) -> str:
        return self.NAME

    def displayName(self) -> str:
        return self.TITLE

    def shortHelpString(self) -> str:
        return self.HELP

    def tags(self) -> list[str]:
        return ["cluster", "k-means", "kmeans", "dbscan", "hdbscan", "zones", "postgis"]

    def processAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> dict[str, Any]:
        self.given, self.context, self.feedback = parameters, context, feedback
        try:
            return self.perform()
        except Cancelled:
            raise QgsProcessingException("Cancelled.") from None
        except KMeansPGError as error:
            raise QgsProcessingException(options.as_in_dialog(str(error))) from None

    def add(self, parameter: Any, tip: str = "", *, advanced: bool = False) -> None:
        parameter.setHelp(tip)
        if advanced:
            parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.FlagAdvanced)
        self.addParameter(parameter)

    def text(self, name: str) -> str:
        return self.parameterAsString(self.given, name, self.context).strip()

    def add_connection(self, *first: str) -> None:
        """`first` says what is used before the default connection."""
        defaults = ", else ".join(filter(None, [*first, connections.default_name()]))
        title = "Database" + f" (by default {defaults})" * bool(defaults)
        self.add(
            QgsProcessingParameterProviderConnection(
                "CONNECTION", title, "postgres", optional=True
            ),
            "A saved PostgreSQL connection to a database that has kmeans_pg.",
        )

    def database(self) -> Database:
        database = connections.named(self.text("CONNECTION"), self.feedback)
        database.check()
        return database

    def add_sink(self, title: str, *, by_default: bool = False) -> None:
        self.add(
            QgsProcessingParameterFeatureSink(
                "OUTPUT", title, optional=True, createByDefault=by_default
            )
        )

    @property
    def has_sink(self) -> bool:
        return bool(self.given.get("OUTPUT"))

    def write(self, features: Iterable[QgsFeature], total: int, *shape: Any) -> str:
        """Fill OUTPUT, whose `shape` is its fields, type of geometry and CRS."""
        sink, name = self.parameterAsSink(self.given, "OUTPUT", self.context, *shape)
        self.feedback.setProgressText("Writing the output")
        for done, feature in enumerate(features):
            if not sink.addFeature(feature, QgsFeatureSink.FastInsert):
                raise DataError(f"The output cannot be written: {sink.lastError()}")
            if done % 1000 == 0:
                self.feedback.setProgress(100 * done / max(total, done, 1))
                if self.feedback.isCanceled():
                    raise Cancelled
        return name

    def add_presentation(self) -> None:
        """The parameter and the outputs of `present`."""
        self.add(QgsProcessingParameterEnum("LAYERS", "Add to the map", _LAYERS, defaultValue=0))
        for name in ("VERSION", "RECOMMENDED", "VERDICT"):
            self.addOutput(QgsProcessingOutputString(name, name.capitalize()))

    def present(self, version: Version, algorithms: list[str], hide: str = "") -> dict[str, Any]:
        """Log the verdict, and have the algorithms' layers added when the run has ended."""
        self.feedback.pushInfo(f"{version.ref}: {version.n_points:,} features.")
        for line in (*version.notes, *version.sizes()):
            self.feedback.pushInfo(options.as_in_dialog(line))
        verdict = options.as_in_dialog(version.verdict or "")
        self.feedback.pushInfo(f"\n{verdict}\n")
        wanted = self.parameterAsEnum(self.given, "LAYERS", self.context)
        if self.context.project() and _LAYERS[wanted] != "None":
            self.feedback.setProgressText("Finding the layers")
            map_layers.add_later(version, algorithms, self.context, bool(wanted), hide)
        return {"VERSION": version.ref, "RECOMMENDED": version.recommended, "VERDICT": verdict}
