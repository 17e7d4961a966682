"""Writing a QGIS project, or the QGIS plugin."""

from collections.abc import Callable

from sqlalchemy import Connection, Engine

from kmeans_pg.errors import OptionError
from kmeans_pg.outputs.files import suffix_of, writing
from kmeans_pg.outputs.qgis import plugin, project, service, sources
from kmeans_pg.outputs.qgis.styles import public_qml
from kmeans_pg.outputs.qgis.view import opening_view
from kmeans_pg.paths import Place
from kmeans_pg.records import Header, Layer
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, layers, schema, stored, styles, tables
from kmeans_pg.store.address import address
from kmeans_pg.store.connection import transaction


def write_project(
    engine: Engine, ref: Ref, path: Place, overwrite: bool, store_styles: bool
) -> list[str]:
    """A project that stays on the version that `ref` names, or else follows the current one."""
    suffix = suffix_of(path, (".qgz", ".qgs"))
    following = ref.version is None
    if store_styles and not following:
        raise OptionError(
            "Stored styles belong to the layers that follow the current version.",
            f"Write {ref.analysis} without @{ref.version}.",
        )
    with writing(path, overwrite) as file:
        with transaction(engine, read_only=True) as connection:
            version = catalog.header(connection, ref)
            shown = [
                layer
                for algorithm in version.picked(ref.algorithm)
                for layer in layers.of_result(connection, version, algorithm, following=following)
                if following or not layer.is_empty  # A later version may fill it.
            ]
            described = describe(connection, str(ref), version, shown)
            parameters = address(connection)
        source = sources.database(service.for_qgis(parameters))
        if suffix == ".qgs":
            file.write_text(project.qgs(described, source), encoding="utf-8")
        else:
            file.write_bytes(project.qgz(described, source))
        if store_styles:
            with transaction(engine) as connection:
                typed = (layer for layer in shown if layer.geometry_type != "Geometry")
                styles.store(connection, {layer.name: public_qml(layer) for layer in typed})
    return [layer.name for layer in shown]


def describe(
    connection: Connection, title: str, version: Header, shown: list[Layer]
) -> project.Project:
    """The project of these layers, wherever they are to be read from."""
    view = opening_view(layers.extent_sample(connection, version), shown[0].crs, shown[0].geodesic)
    if version.spec["time"]:
        animation = project.through_time(*layers.period(connection, version))
    else:
        steps = stored.rows(connection, version, tables.history, "iteration")
        animation = project.through_iterations(len(steps))
    return project.Project(title, version, shown, view, animation)


def write_plugin(engine: Callable[[], Engine] | None, path: Place, overwrite: bool) -> None:
    """The zip of the QGIS plugin. With an engine, the plugin saves a connection to its database."""
    suffix_of(path, (".zip",))
    with writing(path, overwrite) as file:
        uri = None
        if engine:
            with transaction(engine(), read_only=True) as connection:
                uri = sources.connection(service.for_qgis(address(connection)))
        file.write_bytes(plugin.zipped(schema.REVISION, uri))
