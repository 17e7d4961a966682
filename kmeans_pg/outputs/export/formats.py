"""GeoJSON, CSV, XLSX and GeoParquet."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS

from kmeans_pg.errors import DataError
from kmeans_pg.outputs.export import arrow
from kmeans_pg.outputs.export.cells import as_text, check_size, exceeds, objects
from kmeans_pg.outputs.export.frames import with_coordinates
from kmeans_pg.outputs.spreadsheet import csv_lines
from kmeans_pg.records import Layer

XLSX_ROWS = 2**20 - 1  # Below the header.

_CSV_BATCH = 20_000  # Rows that are Python objects at one time.
_XLSX_COLUMNS, _XLSX_TEXT, _XLSX_LARGEST = 2000, 32_767, 1e15  # It keeps 15 digits.
_XLSX_FIRST_DAY = np.datetime64("1900-03-01")
# What XML cannot hold, and text that Excel would take for the escape of that.
_XLSX_ESCAPED = re.compile("[\x01-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_geojson(path: Path, layer: Layer, frame: pd.DataFrame) -> None:
    if layer.crs is None:
        raise DataError(
            "GeoJSON holds longitude and latitude, and these points have no SRID.",
            "Write a .gpkg or a .csv.",
        )
    for name, cells in frame.items():
        if exceeds(cells, np.inf):  # JSON has no such number.
            frame[name] = as_text(cells)
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": 9, "AUTODETECT_JSON_STRINGS": "NO"}
    arrow.write(path, layer, frame, driver="GeoJSON", layer_options=options)


def write_csv(path: Path, layer: Layer, frame: pd.DataFrame) -> None:
    frame = with_coordinates(layer, frame)
    for name, cells in frame.items():
        if cells.dtype.kind == "M":  # As a whole, so that all batches spell them alike.
            frame[name] = as_text(cells)
    with path.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, len(frame) or 1, _CSV_BATCH):
            batch = frame.iloc[start : start + _CSV_BATCH]
            lines = csv_lines({name: objects(cells) for name, cells in batch.items()})
            file.write("\r\n".join([*lines[start > 0 :], ""]))


def write_xlsx(path: Path, layer: Layer, frame: pd.DataFrame) -> None:
    """Text is stored as text, which Excel never runs as a formula."""
    check_size("The layer", len(frame), XLSX_ROWS, "rows", "a sheet")
    frame = with_coordinates(layer, frame)
    check_size("The layer", frame.shape[1], _XLSX_COLUMNS, "columns", "a sheet")
    for name, cells in frame.items():
        is_early = cells.dtype.kind == "M" and (cells.to_numpy("M8[us]") < _XLSX_FIRST_DAY).any()
        if is_early or exceeds(cells, _XLSX_LARGEST if cells.dtype.kind == "i" else np.inf):
            frame[name] = as_text(cells)
        elif cells.dtype == "string":
            longest = max(map(len, cells.dropna().tolist()), default=0)
            check_size(f'A value of "{name}"', longest, _XLSX_TEXT, "characters", "a cell")
            frame[name] = cells.str.replace(
                _XLSX_ESCAPED, lambda found: f"_x{ord(found[0]):04X}_", regex=True
            )
    arrow.write(path, replace(layer, name=layer.kind), frame, driver="XLSX")


def write_parquet(path: Path, layer: Layer, frame: pd.DataFrame) -> None:
    try:
        from pyarrow import parquet, table
    except ImportError:
        raise DataError(
            "Writing GeoParquet needs pyarrow.", 'Run: pip install "kmeans-pg[parquet]"'
        ) from None
    column = {
        "encoding": "WKB",
        "geometry_types": [] if layer.geometry_type == "Geometry" else [layer.geometry_type],
        "crs": layer.crs and CRS(layer.crs).to_json_dict(),
    }
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    rows = table(arrow.table(frame)).replace_schema_metadata({"geo": json.dumps(geo)})
    with path.open("wb") as file:  # A path could be taken for a URL.
        parquet.write_table(rows, file)
