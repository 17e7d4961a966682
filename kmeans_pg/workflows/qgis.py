"""Writing a QGIS project."""

from sqlalchemy import Engine

from kmeans_pg.errors import OptionError
from kmeans_pg.outputs.files import suffix_of, writing
from kmeans_pg.outputs.qgis import project, service
from kmeans_pg.outputs.qgis.styles import public_qml
from kmeans_pg.outputs.qgis.view import opening_view
from kmeans_pg.paths import Place
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, layers, stored, styles, tables
from kmeans_pg.store.address import address
from kmeans_pg.store.connection import transaction


def write_project(
    engine: Engine, ref: Ref, path: Place, overwrite: bool, store_styles: bool
) -> list[str]:
    """A project that stays on the version that `ref` names, or else follows the current one."""
    suffix_of(path, (".qgz", ".qgs"))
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
            locations = layers.extent_sample(connection, version)
            uncut = layers.longitudes(connection, version) if shown[0].geodesic else []
            if version.spec["time"]:
                animation = project.through_time(*layers.period(connection, version))
            else:
                steps = stored.rows(connection, version, tables.history, "iteration")
                animation = project.through_iterations(len(steps))
            parameters = address(connection)
        view = opening_view(locations, shown[0].crs, shown[0].geodesic, uncut)
        project.write(file, str(ref), shown, service.for_qgis(parameters), view, animation)
        if store_styles:
            with transaction(engine) as connection:
                styles.store(connection, {s.name: public_qml(s) for s in shown})
    return [layer.name for layer in shown]
