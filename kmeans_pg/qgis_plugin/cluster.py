"""The algorithm that clusters a layer."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Optional

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsProcessing,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterString,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

from kmeans_pg.errors import OptionError
from kmeans_pg.qgis_plugin import jobs, names, options, results, tables
from kmeans_pg.qgis_plugin.algorithm import Algorithm
from kmeans_pg.qgis_plugin.database import Database
from kmeans_pg.qgis_plugin.tables import Input, Origin, Table
from kmeans_pg.spec import Ref, check_name

_KEY_TYPES = *tables.INTEGERS, QVariant.String  # Those that Python and SQL write as the same text.
_LABELS = """
    SELECT json_object_agg(source_id, cluster_id) FROM kmeans.assignments
    WHERE (analysis, version, algorithm) = ({}, {}, {})"""


class Cluster(Algorithm):
    NAME, TITLE = "cluster", "Cluster a layer"
    HELP = (
        "Clusters points, lines or polygons, and says which result to use. Distances are on the "
        "ground, in any coordinate system.\n"
        "Leave the number of clusters and the radius empty to have them chosen from the data. "
        "Point at a parameter to read what it does.\n"
        "Each run is stored in the database, as the next version of an analysis. A layer that is "
        "not in that database is copied there, with only the fields that the run uses."
    )

    def initAlgorithm(self, config: Any = None) -> None:
        any_geometry = [QgsProcessing.TypeVectorAnyGeometry]
        self.add(QgsProcessingParameterFeatureSource("INPUT", "Input layer", any_geometry))
        for name in dict.fromkeys([*options.MAIN, *options.OPTIONS]):
            tip = options.as_in_dialog(options.OPTIONS[name]["help"])
            self.add(options.parameter(name), tip, advanced=name not in options.MAIN)
        self.add(
            QgsProcessingParameterBoolean("FRESH", options.title("fresh"), False),
            advanced=True,
        )
        self.add(
            QgsProcessingParameterString("ANALYSIS", "Name of the analysis", optional=True),
            "By default qgis_ and the layer's name. A run under the same name is its next version.",
        )
        self.add_connection("the layer's own")
        self.add_presentation()
        self.add_sink("Features with their clusters")

    def prepareAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> bool:
        """Only the main thread may touch the layer."""
        self.source = self.parameterAsSource(parameters, "INPUT", context)
        if self.source is None:
            raise QgsProcessingException(self.invalidSourceError(parameters, "INPUT"))
        given = parameters["INPUT"]
        is_whole = not isinstance(given, QgsProcessingFeatureSourceDefinition) or not (
            given.selectedFeaturesOnly
            or given.featureLimit >= 0
            or getattr(given, "filterExpression", "")  # From QGIS 3.32 on.
        )
        if isinstance(given, QgsProcessingFeatureSourceDefinition):
            given = given.source
        layer = self.parameterAsVectorLayer({"INPUT": given}, "INPUT", context)
        self.own_database = layer.source() if layer.providerType() == "postgres" else None
        self.layer_id, self.own_key, self.origin = layer.id(), _key_of(layer), None
        self.stem = names.of_analysis(self.source.sourceName(), is_whole)
        self.identity = _identity_of(layer)
        if self.own_database and is_whole and not layer.isModified():
            self.origin = Origin(self.own_database, layer.dataProvider().fields().names())
        return True

    def database(self) -> Database:
        if self.own_database and not self.text("CONNECTION"):
            own = Database(self.own_database, self.feedback)
            if own.has_kmeans:
                own.check()
                return own
        return super().database()

    def perform(self) -> dict[str, Any]:
        spec = options.values(self, self.given, self.context)
        rows, database = self._input(spec), self.database()
        own = tables.in_place(database, self.origin, rows) if self.origin else None
        name = check_name(self.text("ANALYSIS") or self._default_name(database, own, rows))
        jobs.check_worker(database, name)
        if not own:
            self.feedback.setProgressText(f'Copying the layer to the database "{database.name}"')
        is_planar = spec["space"] == "planar"
        with nullcontext(own) if own else tables.copied(database, name, rows, is_planar) as table:
            spec = options.for_table(spec, table.columns) | table.options
            spec["fresh"] = self.parameterAsBoolean(self.given, "FRESH", self.context)
            number = jobs.run(database, name, spec, table.first)
        version = results.find(database, Ref(name, number))
        outputs = {"OUTPUT": self._write_labelled(rows, version)} if self.has_sink else {}
        return outputs | self.present(version, version.picked(None), hide=self.layer_id)

    def _input(self, spec: dict[str, Any]) -> Input:
        """The features. The spec gets their key and their label, if it names none."""
        fields = self.source.fields()
        spec["id"] = key = spec["id"] or self.own_key
        spec["label"] = spec["label"] or next(
            (name for name in fields.names() if name.lower() == "name"), None
        )
        used = options.fields_in(spec, fields.names())
        if key and fields.field(key).type() not in _KEY_TYPES:
            raise OptionError(
                f'The key "{key}" holds neither whole numbers nor text.',
                "Choose another field, or leave --id empty.",
            )
        return Input(self.source, used, key, self.context.transformContext(), self.identity)

    def _default_name(self, database: Database, own: Optional[Table], rows: Input) -> str:
        return names.first_free(self.stem, lambda n: tables.is_free_for(database, n, own, rows))

    def _write_labelled(self, rows: Input, version: results.Version) -> str:
        """The input, with a field of cluster ids for each algorithm. NULL is noise, or skipped."""
        added, labels = QgsFields(), []
        for algorithm in version.algorithms:
            added.append(QgsField(re.sub(r"\W+", "_", algorithm), QVariant.Int))
            found = version.database.value(_LABELS, version.analysis, version.number, algorithm)
            labels.append(found)

        def features() -> Iterator[QgsFeature]:
            for feature in rows.features(QgsFeatureRequest()):
                key = str(feature[rows.key] if rows.key else feature.id())
                feature.setAttributes(feature.attributes() + [each.get(key) for each in labels])
                yield feature

        source = self.source
        fields = QgsProcessingUtils.combineFields(source.fields(), added)
        return self.write(
            features(), version.n_points, fields, source.wkbType(), source.sourceCrs()
        )


def _identity_of(layer: QgsVectorLayer) -> str:
    """A digest of where the layer's features are, without its filter and its password."""
    place = re.split(r"\|subset=| sql=", layer.publicSource())[0]
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    if parts.get("path"):
        path = Path(parts["path"]).resolve()
        place = f"{path}|{parts.get('layerName') or parts.get('layerId') or path.stem}"
    return f"From the layer {names.digest(place)[:16]}"


def _key_of(layer: QgsVectorLayer) -> Optional[str]:
    """The layer's primary key, if it is one field. An unsaved feature has none yet."""
    key = [layer.fields().at(place) for place in layer.primaryKeyAttributes()]
    is_usable = len(key) == 1 and key[0].type() in _KEY_TYPES and not layer.isModified()
    return key[0].name() if is_usable else None
