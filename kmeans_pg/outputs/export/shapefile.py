"""A shapefile, within the limits of its dBASE table."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

import pandas as pd
import shapely

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.outputs.export import arrow
from kmeans_pg.outputs.export.cells import as_text, check_size, exceeds
from kmeans_pg.records import Layer
from kmeans_pg.words import printable

# Those that GDAL writes, and the indexes and metadata that would be wrong for new rows.
SIDECARS = ".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj"

_NAME_BYTES, _TEXT_BYTES, _MOST_COLUMNS = 10, 254, 255
# With its sign, an integer has 18 characters and a float has 24.
_LARGEST_INTEGER, _LARGEST_FLOAT = 1e17, 1e23


def write(path: Path, layer: Layer, frame: pd.DataFrame) -> None:
    geometry, frame = frame["geometry"], frame.drop(columns="geometry")
    check_size("The layer", frame.shape[1], _MOST_COLUMNS, "columns", "a shapefile")
    if layer.geometry_type == "Geometry":
        _check_one_kind(geometry)
    for name, cells in frame.items():
        largest = _LARGEST_FLOAT if cells.dtype.kind == "f" else _LARGEST_INTEGER
        if exceeds(cells, largest) or (cells.dtype.kind == "M" and cells.dtype != arrow.DATE):
            frame[name] = as_text(cells)
        elif cells.dtype == "string":
            longest = max((len(text.encode()) for text in cells.dropna().tolist()), default=0)
            check_size(f'A value of "{name}"', longest, _TEXT_BYTES, "bytes", "a shapefile")
    names = _short_names(frame)
    frame = frame.rename(columns=names).assign(geometry=geometry)
    options = {"ENCODING": "UTF-8", "RESIZE": "YES", "2GB_LIMIT": "YES"}
    arrow.write(path, layer, frame, driver="ESRI Shapefile", layer_options=options)
    path.with_suffix(".shp").replace(path)  # GDAL writes the ending in lower case.
    if cut := [f"{name} is {short}" for name, short in names.items() if short != name]:
        progress.note(printable(f"A shapefile has short column names: {', '.join(cut)}."))


def _check_one_kind(geometry: pd.Series) -> None:
    if len(set(shapely.get_type_id(shapely.from_wkb(geometry.to_numpy())))) > 1:
        raise DataError(
            "The layer mixes points, lines or polygons, and a shapefile holds one kind.",
            "Write a .gpkg.",
        )


def _short_names(names: Iterable[str]) -> dict[str, str]:
    """Names that fit stay. Others are cut, and numbered if they would be the same."""
    found: dict[str, str] = {}
    taken = set()
    for name in sorted(names, key=lambda name: len(name.encode()) > _NAME_BYTES):
        for number in count(1):
            ending = f"_{number}" if number > 1 else ""
            stem = name.encode()[: _NAME_BYTES - len(ending)].decode(errors="ignore")
            short = stem.replace(" ", "_").replace(":", "_") + ending
            if short.lower() not in taken:
                break
        found[name] = short
        taken.add(short.lower())
    return found
