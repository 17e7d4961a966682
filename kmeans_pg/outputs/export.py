"""Layers as files: GeoPackage and GeoJSON by GDAL, and CSV by pandas."""

import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyogrio
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from kmeans_pg.errors import DataError
from kmeans_pg.outputs.qgis.styles import qml
from kmeans_pg.outputs.spreadsheet import inert
from kmeans_pg.records import Layer

Writer = Callable[[Path, Layer, GeoDataFrame], None]


def add_to_geopackage(path: Path, layer: Layer, frame: GeoDataFrame) -> None:
    """Add the layer, and its style to the table from which QGIS takes a layer's default."""
    # GDAL before 3.7 warns of any later GeoPackage than 1.3, and QGIS 3.22 comes with such.
    options = {"driver": "GPKG", "dataset_options": {"VERSION": "1.3"}}
    _write(frame, path, layer=layer.name, geometry_type=layer.geometry_type, **options)
    style = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer.name,
        "f_geometry_column": "geom",
        "styleName": layer.name,
        "styleQML": qml(layer),
        "styleSLD": "",
        "useAsDefault": True,
        "description": "",
        "owner": "",
        "ui": "",
        "update_time": pd.Timestamp.now("UTC").floor("s"),
    }
    _write(pd.DataFrame([style]), path, layer="layer_styles", append=True, **options)


def write_geojson(path: Path, layer: Layer, frame: GeoDataFrame) -> None:
    if layer.crs is None:
        raise DataError(
            "GeoJSON holds longitude and latitude, and these points have no SRID.",
            "Write a .gpkg or a .csv.",
        )
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": 9, "AUTODETECT_JSON_STRINGS": "NO"}
    _write(frame, path, layer=layer.name, driver="GeoJSON", layer_options=options)


def write_csv(path: Path, layer: Layer, frame: GeoDataFrame) -> None:
    table = pd.DataFrame(frame.drop(columns="geometry"))
    for name in table.select_dtypes("string"):
        table[name] = table[name].map(inert, na_action="ignore")
    if layer.geometry_type == "Point":
        x, y = ("longitude", "latitude") if layer.srid == 4326 else ("x", "y")
        table[x], table[y] = frame.geometry.x, frame.geometry.y
    else:
        table["wkt"] = frame.geometry.to_wkt(rounding_precision=-1)
    table.to_csv(path, index=False, lineterminator="\r\n")  # So a lone \r in a text is quoted too.


WRITERS: dict[str, Writer] = {
    ".gpkg": add_to_geopackage,
    ".geojson": write_geojson,
    ".csv": write_csv,
}


def _write(frame: pd.DataFrame, path: Path, **options: object) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_dataframe(frame, path, **options)
    except (DataLayerError, DataSourceError) as error:
        raise DataError(f"{path.name} could not be written: {error}") from error
