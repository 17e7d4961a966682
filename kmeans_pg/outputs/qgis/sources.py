"""Where a project's layers read their features: in the database, or in a GeoPackage."""

from collections.abc import Callable

from kmeans_pg.outputs.qgis.shapes import part_of
from kmeans_pg.records import Layer

Source = Callable[[Layer], dict[str, str]]  # Gives a layer's `provider` and `datasource`.


def database(address: dict[str, str]) -> Source:
    return lambda layer: {"provider": "postgres", "datasource": table(connection(address), layer)}


def connection(address: dict[str, str]) -> str:
    return " ".join(f"{key}={_quoted(value)}" for key, value in address.items())


def table(connection: str, layer: Layer) -> str:
    return (
        f"{connection} key='fid' checkPrimaryKeyUnicity='0' srid={layer.srid} "
        f"type={layer.geometry_type} table={layer.relation} (geom) sql={layer.filter}"
    )


def geopackage(file_name: str) -> Source:
    """For a project that is stored in that file, in whatever folder."""
    return lambda layer: {
        "provider": "ogr",
        "datasource": f"./{file_name}|layername={layer.name}"
        + f"|geometrytype={layer.geometry_type.removeprefix('Multi')}" * bool(part_of(layer)),
    }


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
