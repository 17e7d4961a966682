"""A GeoPackage with its layers' styles, and a QGIS project that reads them from the same file."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyogrio

from kmeans_pg.outputs.export import arrow
from kmeans_pg.outputs.qgis import sources
from kmeans_pg.outputs.qgis.project import Project, qgz
from kmeans_pg.outputs.qgis.styles import qml
from kmeans_pg.records import Layer

# GDAL before 3.7 warns of any later GeoPackage than 1.3, and QGIS 3.22 comes with such.
_OPTIONS = {"driver": "GPKG", "dataset_options": {"VERSION": "1.3"}}


def add_layer(path: Path, layer: Layer, frame: pd.DataFrame) -> None:
    """Add the layer, and its style to the table from which QGIS takes a layer's default."""
    arrow.write(path, layer, frame, **_OPTIONS)
    if layer.geometry_type == "Geometry":  # No one style suits mixed shapes. The project has each.
        return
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
    with arrow.through_gdal(path):
        styles = pd.DataFrame([style])
        pyogrio.write_dataframe(styles, path, "layer_styles", append=True, **_OPTIONS)


def add_project(path: Path, project: Project) -> None:
    """Store the project as QGIS does: a .qgz in hexadecimal, in a table that GDAL ignores."""
    content = qgz(project, sources.geopackage(path.name)).hex()
    modified = {
        "last_modified_time": f"{pd.Timestamp.now():%Y-%m-%dT%H:%M:%S}",
        "last_modified_user": "kmeans-pg",
    }
    with closing(sqlite3.connect(path)) as file, file:
        file.execute(
            "CREATE TABLE qgis_projects(name TEXT PRIMARY KEY, metadata BLOB, content BLOB)"
        )
        row = project.version.analysis, json.dumps(modified), content
        file.execute("INSERT INTO qgis_projects VALUES (?, ?, ?)", row)
