"""Adding styled layers to the project, when an algorithm has ended."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis import utils
from qgis.core import (
    QgsLayerTreeGroup,
    QgsMapLayerDependency,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from kmeans_pg.algorithms import title_of
from kmeans_pg.outputs.qgis import sources
from kmeans_pg.outputs.qgis.groups import Group, grouped
from kmeans_pg.outputs.qgis.styles import look, qml
from kmeans_pg.qgis_plugin.results import Version
from kmeans_pg.records import Layer

_ANALYSIS = "kmeans_pg/analysis"  # The property by which a group is known as ours.
_waiting: list[Any] = []  # QGIS holds no reference to a post-processor's Python half.


class _AfterLoading(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, action: Callable[[QgsVectorLayer], None]) -> None:
        super().__init__()
        self.action = action
        _waiting.append(self)

    def postProcessLayer(self, layer: QgsVectorLayer, context: Any, feedback: Any) -> None:
        self.action(layer)
        _waiting.remove(self)


def style_later(output: str, layer: Layer, context: QgsProcessingContext) -> None:
    """Give an output this layer's style and the top place, if QGIS is to open it."""
    if context.willLoadLayerOnCompletion(output):
        details = context.layerToLoadOnCompletionDetails(output)
        details.setPostProcessor(_AfterLoading(partial(_show_on_top, layer, details.project)))


def _show_on_top(layer: Layer, project: QgsProject, drawn: QgsVectorLayer) -> None:
    _style(drawn, layer)
    root = project.layerTreeRoot()
    if (placed := root.findLayer(drawn)) is not None:
        root.insertLayer(0, drawn).setExpanded(False)
        placed.parent().removeChildNode(placed)
        _activate(drawn)


def _activate(layer: QgsVectorLayer) -> None:
    """The next dialog starts with the active layer, and the next new layer is put above it."""
    if utils.iface:
        utils.iface.setActiveLayer(layer)


def add_later(
    version: Version, algorithms: list[str], context: QgsProcessingContext, every: bool, hide: str
) -> None:
    """QGIS loads the first layer, in its main thread. The others then share its connection.

    `hide` is the id of the clustered layer, whose symbols would show around the result's.
    """
    layers = [layer for name in algorithms for layer in version.layers(name) if not layer.is_empty]
    groups = [g if every else g._replace(layers=g.shown) for g in grouped(layers)]
    details = QgsProcessingContext.LayerDetails(version.ref, context.project())
    details.setPostProcessor(_AfterLoading(partial(_add, version, groups, context.project(), hide)))
    source = sources.table(version.database.uri, groups[0].key)
    context.addLayerToLoadOnCompletion(f"postgres://{source}", details)


def _add(
    version: Version, groups: list[Group], project: QgsProject, hide: str, first: QgsVectorLayer
) -> None:
    """A group for the version, as in a project. Ticking one algorithm unticks the other."""
    root = project.layerTreeRoot()
    placed = root.findLayer(first)
    for earlier in root.findGroups():
        if earlier.customProperty(_ANALYSIS) == version.analysis:
            earlier.setItemVisibilityChecked(False)
            earlier.setExpanded(False)
    top = QgsLayerTreeGroup(version.analysis if version.follows else version.ref)
    top.setCustomProperty(_ANALYSIS, version.analysis)
    for group in groups:
        node = top.addGroup(title_of(group.algorithm))
        node.setItemVisibilityChecked(group is groups[0])
        for layer in group.layers:
            drawn = first if layer is groups[0].key else _open(version, layer, project)
            _style(drawn, layer)
            drawn.setName(look(layer).title)
            drawn.setReadOnly()
            if version.follows and drawn is not first:  # Each listener would hold a connection.
                drawn.setDependencies([QgsMapLayerDependency(first.id())])
            entry = node.addLayer(drawn)
            entry.setItemVisibilityChecked(layer in group.shown)
            entry.setExpanded(layer is group.expanded)
        node.setExpanded(group is groups[0])
    first.setRefreshOnNotifyEnabled(version.follows)
    top.setIsMutuallyExclusive(True, 0)
    root.insertChildNode(0, top)  # Last, or the panel would expand every legend.
    if placed is not None:
        placed.parent().removeChildNode(placed)
    if (clustered := root.findLayer(hide)) is not None:
        clustered.setItemVisibilityChecked(False)
        _activate(clustered.layer())


def _open(version: Version, layer: Layer, project: QgsProject) -> QgsVectorLayer:
    options = QgsVectorLayer.LayerOptions(project.transformContext(), loadDefaultStyle=False)
    source = sources.table(version.database.uri, layer)
    opened = QgsVectorLayer(source, layer.name, "postgres", options)
    project.addMapLayer(opened, addToLegend=False)
    return opened


def _style(drawn: QgsVectorLayer, layer: Layer) -> None:
    document = QDomDocument()
    document.setContent(qml(layer))
    drawn.importNamedStyle(document)
    drawn.triggerRepaint()
