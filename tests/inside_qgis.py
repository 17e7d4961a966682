"""What runs in QGIS's own Python: questions come as JSON, and answers leave as JSON."""

import json
import os
import subprocess
import sys
import tempfile
import time

from qgis import core, gui
from qgis.PyQt.QtCore import QEventLoop, QSize, QTimer, QUrl
from qgis.PyQt.QtWidgets import QApplication

PROJECT = core.QgsProject.instance


def open_project(path):
    """Read a project as the desktop does, and return what its map canvas then shows."""
    canvas = gui.QgsMapCanvas()
    canvas.setObjectName("theMapCanvas")
    canvas.freeze()
    assert PROJECT().read(path), PROJECT().error()
    settings = core.QgsMapSettings(canvas.mapSettings())
    settings.setDestinationCrs(PROJECT().crs())
    root = PROJECT().layerTreeRoot()
    settings.setLayers([node.layer() for node in root.findLayers() if node.isVisible()])
    return settings


def render(settings, size=(900, 700)):
    settings.setOutputSize(QSize(*size))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    assert not job.errors(), [error.message for error in job.errors()]
    return job.renderedImage(), job.takeLabelingResults()


def context_of(layer, feature):
    context = layer.createExpressionContext()
    context.setFeature(feature)
    return context


def describe(layer):
    if not layer.isValid():
        return {"valid": False}
    first = next(layer.getFeatures(), None)
    renderer = layer.renderer()
    return {
        "valid": True,
        "crs": layer.crs().authid(),
        "count": layer.featureCount(),
        "fetched": sum(1 for _ in layer.getFeatures()),
        "renderer": renderer.type(),
        "legend": {i.label(): i.symbol().color().name() for i in renderer.legendSymbolItems()},
        "tip": first
        and core.QgsExpression.replaceExpressionText(
            layer.mapTipTemplate(), context_of(layer, first)
        ),
    }


def label_offset(settings, label):
    """How many pixels a label's box is from its point."""
    layer = PROJECT().mapLayer(label.layerID)
    point = layer.getFeature(label.featureId).geometry().pointOnSurface().asPoint()
    shown = core.QgsGeometry.fromPointXY(settings.layerToMapCoordinates(layer, point))
    return core.QgsGeometry.fromRect(label.labelRect).distance(shown) / settings.mapUnitsPerPixel()


def project(path, image_path, size=(900, 700)):
    """The layers by group and name, and the labels of the opening view, which is saved."""
    settings = open_project(path)
    image, labels = render(settings, size)
    image.save(image_path)
    ours, *base_maps = PROJECT().layerTreeRoot().children()
    nodes = ours.findLayers()
    beneath = [node for group in base_maps for node in group.findLayers()]
    found = labels.labelsWithinRect(settings.visibleExtent())
    return {
        "crs": PROJECT().crs().description(),
        "opens_on_full_extent": PROJECT().viewSettings().fullExtent().contains(settings.extent()),
        "extent": settings.visibleExtent().toRectF().getCoords(),
        "ellipsoid": PROJECT().ellipsoid(),
        "layers": {f"{n.parent().name()}/{n.name()}": describe(n.layer()) for n in nodes},
        "shown": [node.name() for node in nodes if node.isVisible()],
        "base_maps": {n.name(): [n.layer().isValid(), n.isVisible()] for n in beneath},
        "labels": [label.labelText for label in found],
        "label_fonts": [
            [label.labelFont.family() == QApplication.font().family(), label.labelFont.bold()]
            for label in found
        ],
        "label_offsets": [label_offset(settings, label) for label in found],
    }


def printed(path, pdf_path):
    """Export a project's layout. Returns each page's texts, legend and scale bar."""
    open_project(path)
    (layout,) = PROJECT().layoutManager().printLayouts()
    exporter = core.QgsLayoutExporter(layout)
    assert exporter.exportToPdf(pdf_path, exporter.PdfExportSettings()) == exporter.Success
    pages = []
    for number in range(1, layout.pageCollection().pageCount() + 1):
        legend, bar, frame = (
            layout.itemById(f"{name} {number}") for name in ("Legend", "Scale bar", "Map")
        )
        (node,) = legend.model().rootGroup().children()
        texts = ("Title", "Summary", "Verdict", "Credits")
        pages.append(
            {name: layout.itemById(f"{name} {number}").currentText() for name in texts}
            | {
                "legend": [entry.data(0) for entry in legend.model().layerLegendNodes(node)],
                "legend_fits": legend.rect().height() <= frame.rect().height(),
                "layers": [layer.name() for layer in frame.layers()],
                "segment": [bar.unitsPerSegment(), bar.unitLabel()],
            }
        )
    return pages


def layers(provider, sources):
    """Layers as the browser adds them: with no geometry type, SRID or style given."""
    return [describe(core.QgsVectorLayer(source, "layer", provider)) for source in sources]


def animation(path, name, column):
    """A column of the features that a layer shows in each of the temporal controller's frames."""
    widget = gui.QgsTemporalControllerWidget()
    open_project(path)
    controller = widget.temporalController()
    assert (controller.navigationMode() == controller.Animated) == (column == "iteration")
    (layer,) = PROJECT().mapLayersByName(name)
    context = core.QgsVectorLayerTemporalContext()
    context.setLayer(layer)
    frames = []
    for frame in range(controller.totalFrameCount()):
        during = controller.dateTimeRangeForFrameNumber(frame)
        shown = layer.temporalProperties().createFilterString(context, during)
        frames.append([feature[column] for feature in layer.getFeatures(shown)])
    return frames


def publishing(path, command, image_path):
    """Whether an open project asks to be repainted when a command runs. Saves what it shows."""
    settings = open_project(path)
    render(settings)
    asked, loop = [], QEventLoop()
    settings.layers()[0].repaintRequested.connect(lambda: (asked.append(True), loop.quit()))
    subprocess.run(command, check=True, capture_output=True, timeout=100)
    QTimer.singleShot(10_000, loop.quit)
    loop.exec()
    render(settings)[0].save(image_path)
    return bool(asked)


def zoom(path, table, windows):
    """The seconds to draw each window: of a project's points, and of a table in the same style."""
    settings = open_project(path)
    ours = PROJECT().mapLayersByName("Points")[0]
    source = core.QgsDataSourceUri(ours.source())
    source.setDataSource("public", table, "geom", "", "fid")
    plain = core.QgsVectorLayer(source.uri(), table, "postgres")
    plain.setRenderer(ours.renderer().clone())
    settings.setDestinationCrs(ours.crs())
    settings.setFlag(core.QgsMapSettings.DrawLabeling, False)

    def seconds(layer, window):
        settings.setLayers([layer])
        settings.setExtent(core.QgsRectangle(*window))
        start = time.perf_counter()
        render(settings)
        return time.perf_counter() - start

    rounds = [[(seconds(ours, w), seconds(plain, w)) for _ in range(9)] for w in windows]
    return [list(map(min, zip(*pairs, strict=True))) for pairs in rounds]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as profile:
        application = core.QgsApplication([], True, profile)
        application.initQgis()
        requests = []  # No check may fetch tiles. A request loses its address, and is a failure.
        core.QgsNetworkAccessManager.setRequestPreprocessor(
            lambda request: (requests.append(request.url()), request.setUrl(QUrl()))
        )
        answers = [globals()[name](*arguments) for name, *arguments in json.load(sys.stdin)]
    assert not requests, requests
    print(json.dumps(answers), flush=True)
    os._exit(0)  # QGIS can crash while Python takes it apart.
