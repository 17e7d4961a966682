"""What runs in QGIS's own Python: a call comes on each line, as JSON, and its answer leaves so."""

import json
import os
import re
import sys
import time
import traceback
from pathlib import Path
from zipfile import ZipFile

from qgis import core, utils
from qgis.PyQt.QtCore import QEventLoop, QTimer

PROJECT = core.QgsProject.instance
REGISTRY = core.QgsApplication.processingRegistry


def install(path):
    """Unpack and start a plugin. Returns each algorithm's parameters, and the saved connections."""
    folder = Path(core.QgsApplication.qgisSettingsDirPath(), "python/plugins")
    ZipFile(path).extractall(folder)
    sys.path.append(str(folder))
    utils.plugin_paths = [str(folder)]
    utils.updateAvailablePlugins()
    (name,) = utils.available_plugins
    assert utils.loadPlugin(name) and utils.startProcessingPlugin(name)
    core.QgsSettings().setValue(f"PythonPlugins/{name}", True)
    core.QgsSettings().sync()
    algorithms = REGISTRY().providerById("kmeans_pg").algorithms()
    parameters = {
        a.name(): {p.name(): p.type() for p in a.parameterDefinitions()} for a in algorithms
    }
    return parameters, list(postgres().connections(False))


def postgres():
    return core.QgsProviderRegistry.instance().providerMetadata("postgres")


def save_connection(name, uri, user=None, password=None):
    """A user and a password go to the auth store."""
    if user:
        manager, login = core.QgsApplication.authManager(), core.QgsAuthMethodConfig("Basic")
        assert manager.setMasterPassword("master", True)
        login.setName(name)
        login.setConfigMap({"username": user, "password": password})
        assert manager.storeAuthenticationConfig(login)[0]
        uri += f" authcfg={login.id()}"
    postgres().createConnection(uri, {"saveUsername": True, "savePassword": True}).store(name)


def open_layer(source, provider, name, subset="", selection="", calculated=None, deleted=""):
    """Start a project that has only this layer. `deleted` is an edit that is not saved."""
    PROJECT().clear()
    layer = PROJECT().addMapLayer(core.QgsVectorLayer(source, name, provider))
    assert not subset or layer.setSubsetString(subset)
    for field, expression in (calculated or {}).items():
        layer.addExpressionField(expression, core.QgsField(field, 6))
    if deleted:
        layer.startEditing()
        layer.deleteFeatures([feature.id() for feature in layer.getFeatures(deleted)])
    if selection:
        layer.selectByExpression(selection)
    return layer.id()


class Log(core.QgsProcessingFeedback):
    def __init__(self):
        super().__init__(False)
        self.lines, self.errors = [], []

    def pushInfo(self, text):
        self.lines.append(text)

    def setProgressText(self, text):
        self.lines.append(text)

    def reportError(self, text, fatalError=False):
        self.errors.append(text)


def run(algorithm, parameters, selected=False, cancel_at=None):
    """Run an algorithm as its dialog does: in a task, whose layers are then loaded.

    It is cancelled once a line of its log matches `cancel_at`.
    """
    from processing.gui.Postprocessing import handleAlgorithmResults

    if algorithm.endswith(".model3"):
        path, algorithm = algorithm, core.QgsProcessingModelAlgorithm()
        assert algorithm.fromFile(path)
    else:
        algorithm = REGISTRY().createAlgorithmById(algorithm)
    if selected:
        parameters["INPUT"] = core.QgsProcessingFeatureSourceDefinition(parameters["INPUT"], True)
    for name in {each.name() for each in algorithm.destinationParameterDefinitions()} & {
        *parameters
    }:
        parameters[name] = core.QgsProcessingOutputLayerDefinition("memory:", PROJECT())
    context, log, loop, answer = core.QgsProcessingContext(), Log(), QEventLoop(), {}
    context.setProject(PROJECT())
    ticks, timer = [time.perf_counter()], QTimer()

    def tick():
        ticks.append(time.perf_counter())
        if cancel_at and any(re.match(cancel_at, line) for line in log.lines):
            log.cancel()

    def end(ok, outputs):
        answer.update(ok=ok, outputs={k: v for k, v in outputs.items() if "CHILD" not in k})
        loop.quit()

    timer.timeout.connect(tick)
    timer.start(10)
    task = core.QgsProcessingAlgRunnerTask(algorithm, parameters, context, log)
    task.executed.connect(end)
    core.QgsApplication.taskManager().addTask(task)
    loop.exec()
    if answer["ok"]:
        handleAlgorithmResults(algorithm, context, log)
    tick()
    return answer | {
        "log": "\n".join(log.lines),
        "error": "\n".join(log.errors),
        "seconds": ticks[-1] - ticks[0],
        "longest_freeze": max(ticks[i] - ticks[i - 1] for i in range(1, len(ticks))),
    }


def features(layer_id, *fields):
    layer = PROJECT().mapLayer(layer_id)
    return [[None if f[n] == core.NULL else f[n] for n in fields] for f in layer.getFeatures()]


def path_of(node):
    return f"{path_of(node.parent())}/{node.name()}".lstrip("/") if node.parent() else ""


def repainted():
    """The layers that ask to be repainted for a notification that has come meanwhile."""
    nodes, asked, loop = PROJECT().layerTreeRoot().findLayers(), set(), QEventLoop()
    for node, path in zip(nodes, map(path_of, nodes), strict=True):
        node.layer().repaintRequested.connect(lambda *_, p=path: (asked.add(p), loop.quit()))
    QTimer.singleShot(10_000, loop.quit)
    loop.exec()
    return [path for path in map(path_of, nodes) if path in asked]


def tree():
    """Each layer by its path in the panel, from the top down."""
    return {
        path_of(node): {
            "shown": node.isVisible(),
            "count": len(node.layer().allFeatureIds()),
            "source": node.layer().source(),
            "legend": {
                item.label(): item.symbol().color().name()
                for item in node.layer().renderer().legendSymbolItems()
            },
        }
        for node in PROJECT().layerTreeRoot().findLayers()
    }


def write_model(path):
    """A model that clusters its input, and keeps the features that DBSCAN leaves as noise."""
    sources = core.QgsProcessingModelChildParameterSource
    model = core.QgsProcessingModelAlgorithm("noise")
    model.addModelParameter(
        core.QgsProcessingParameterFeatureSource("places"),
        core.QgsProcessingModelParameter("places"),
    )
    cluster = core.QgsProcessingModelChildAlgorithm("kmeans_pg:cluster")
    cluster.setChildId("cluster")
    cluster.addParameterSources("INPUT", [sources.fromModelParameter("places")])
    for name, value in {"K": 3, "EPS": "30km", "ANALYSIS": "modelled"}.items():
        cluster.addParameterSources(name, [sources.fromStaticValue(value)])
    extract = core.QgsProcessingModelChildAlgorithm("native:extractbyexpression")
    extract.setChildId("extract")
    extract.addParameterSources("INPUT", [sources.fromChildOutput("cluster", "OUTPUT")])
    extract.addParameterSources("EXPRESSION", [sources.fromStaticValue("dbscan IS NULL")])
    output = core.QgsProcessingModelOutput("noise")
    output.setChildId("extract")
    output.setChildOutputName("OUTPUT")
    extract.setModelOutputs({"noise": output})
    model.addChildAlgorithm(cluster)
    model.addChildAlgorithm(extract)
    model.updateDestinationParameters()
    assert model.toFile(path)
    return model.destinationParameterDefinitions()[0].name()


if __name__ == "__main__":
    core.QgsApplication.setOrganizationName("QGIS")  # So that qgis_process has the same settings.
    core.QgsApplication.setApplicationName("QGIS3")
    application = core.QgsApplication([], True)
    application.initQgis()
    sys.path.append(str(Path(application.pkgDataPath(), "python/plugins")))
    from processing.core.Processing import Processing

    Processing.initialize()
    for line in sys.stdin:
        name, arguments, keywords = json.loads(line)
        try:
            reply = {"answer": globals()[name](*arguments, **keywords)}
        except Exception:
            reply = {"failure": traceback.format_exc()}
        print(json.dumps(reply, default=lambda _: None), flush=True)
    os._exit(0)  # QGIS can crash while Python takes it apart.
