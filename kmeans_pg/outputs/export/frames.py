"""Preparing a layer's table: which columns it has, and under which names."""

import gc
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from geopandas.array import GeometryArray

from kmeans_pg.records import Layer, Shapes

_KEPT_IF_EMPTY = "cluster_id", "previous_cluster_id"  # If all is noise, that is the result.
_OF_FILES = "fid", "geom"  # A GeoPackage's own columns.


def without_empty_columns(layer: Layer, frame: pd.DataFrame) -> tuple[Layer, pd.DataFrame]:
    """The layer and its table, less those of our columns that have no value."""
    ours = [name for name in frame if name in layer.columns and name not in _KEPT_IF_EMPTY]
    empty = [name for name in ours if len(frame) and frame[name].isna().all()]
    columns = [name for name in layer.columns if name not in empty]
    return replace(layer, columns=columns), frame.drop(columns=empty)


def with_source_columns(frame: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    """The table with the source's columns, which are indexed by id, if its rows have ids."""
    if "source_id" not in frame:
        return frame
    ids = frame["source_id"].to_numpy(object)
    if not np.array_equal(ids, source.index):
        source = source.reindex(ids)
    source = source.set_axis(frame.index).set_axis(_beside(source, [*frame, *_OF_FILES]), axis=1)
    return pd.concat([frame.drop(columns="geometry"), source, frame["geometry"]], axis=1)


def with_coordinates(layer: Layer, frame: pd.DataFrame) -> pd.DataFrame:
    """For formats with no geometry: two columns for a point, and else well-known text."""
    wkb, frame = frame["geometry"].to_numpy(), frame.drop(columns="geometry")
    if layer.geometry_type == "Point":
        names = ("longitude", "latitude") if layer.srid == 4326 else ("x", "y")
        points = np.frombuffer(b"".join(wkb), [("header", "V5"), ("xy", "<f8", 2)])
        added = dict(zip(names, points["xy"].T, strict=True))
    else:
        added = {"wkt": pd.array(shapely.to_wkt(_shapes(wkb), rounding_precision=-1), "string")}
    return frame.set_axis(_beside(frame, added), axis=1).assign(**added)


def as_geodataframe(layer: Layer, frame: pd.DataFrame) -> GeoDataFrame:
    shapes = GeometryArray(_shapes(frame.pop("geometry").to_numpy()), layer.crs)
    return GeoDataFrame(frame, geometry=shapes, copy=False)


def _beside(names: Collection[str], ours: Iterable[str]) -> list[str]:
    """The names, with source_ before any that is one of ours, whatever its case."""
    reserved = {name.lower() for name in ours}
    taken, found = reserved | {name.lower() for name in names}, []
    for name in names:
        if name.lower() in reserved:
            while name.lower() in taken:
                name = f"source_{name}"
            taken.add(name.lower())
        found.append(name)
    return found


def _shapes(wkb: Shapes) -> Shapes:
    collecting = gc.isenabled()
    gc.disable()  # Or it would search the new shapes again and again, and double the time.
    try:
        return shapely.from_wkb(wkb)
    finally:
        if collecting:
            gc.enable()
