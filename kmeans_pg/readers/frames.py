"""A GeoDataFrame, or a DataFrame with columns of coordinates."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from kmeans_pg.readers import arrow
from kmeans_pg.readers.delimited import free_name
from kmeans_pg.readers.files import File
from kmeans_pg.readers.raw_table import OWN_GEOMETRY, Source
from kmeans_pg.readers.sheet import Sheet
from kmeans_pg.tabular import Blobs, Column

_ROWS_AT_ONCE = 50_000
_OBJECTS = {  # By what pandas infers.
    "boolean": "boolean",
    "integer": "bigint",
    "floating": "double precision",
    "mixed-integer-float": "double precision",
    "decimal": "numeric",
    "date": "date",
    "time": "time",
    "timedelta": "interval",
    "timedelta64": "interval",
    "bytes": "bytea",
}


def read(frame: pd.DataFrame) -> Source:
    """An index becomes a column if it has a name or holds labels. Row numbers are left out."""
    file = File(Path(), f"The {type(frame).__name__}", "row")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]
    active = getattr(frame, "active_geometry_name", None)
    columns: dict[str, Any] = {}
    for level in levels:
        if level.name not in frame or not np.array_equal(level, frame[level.name]):
            title = "index" if level.name is None else str(level.name)
            columns[free_name(title, [*columns, *frame])] = level.to_series()
    index = next(iter(columns), None) if len(levels) == 1 and "id" not in frame else None
    for title, values in frame.items():
        is_active = active is not None and title == active
        columns[OWN_GEOMETRY if is_active else free_name(str(title), columns)] = values
    columns = {title: _plain(values) for title, values in columns.items()}
    crs = frame.crs.to_wkt() if OWN_GEOMETRY in columns and frame.crs else None
    source = Source(file, {t: _type(values) for t, values in columns.items()}, crs=crs, index=index)
    parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(frame), _ROWS_AT_ONCE))
    lines = np.arange(len(frame)) + 1
    sheets = (
        Sheet(file, lines[rows], {t: _column(values.iloc[rows]) for t, values in columns.items()})
        for rows in parts
    )
    return replace(source, sheets=sheets)


def _plain(values: pd.Series) -> pd.Series:
    """Without categories, and with a dtype of their own where the objects allow it."""
    if isinstance(values.dtype, pd.CategoricalDtype | pd.SparseDtype):
        values = values.astype(object)
    if values.dtype == np.uint64 and values.max() < 2**63:
        return values.astype(np.int64)
    if values.dtype == object and pd.api.types.infer_dtype(values) == "datetime":
        return pd.to_datetime(values, utc=any(time.tzinfo for time in values.dropna()))
    return values


def _number(values: pd.Series) -> tuple[str, str] | None:
    return arrow.NUMBERS.get(getattr(values.dtype, "numpy_dtype", values.dtype).name)


def _is_time(values: pd.Series) -> bool:
    return values.dtype.kind == "M" and not values.dtype.name.startswith("date3")


def _type(values: pd.Series) -> str:
    if values.dtype.name == "geometry":
        crs = values.array.crs
        return f"geometry(Geometry, {(crs and crs.to_epsg()) or 0})"
    if number := _number(values):
        return number[0]
    if _is_time(values):
        return "timestamp" if values.dt.tz is None else "timestamptz"
    values = values.dropna()
    if len(values) and all(isinstance(value, list | tuple | dict | np.ndarray) for value in values):
        return "jsonb"
    kind = _OBJECTS.get(pd.api.types.infer_dtype(values), "text")
    return "numeric" if kind == "bigint" and max(map(abs, values), default=0) >= 2**63 else kind


def _column(values: pd.Series) -> Column:
    null = values.isna().to_numpy()
    if values.dtype.name == "geometry":
        return Blobs.of(shapely.to_wkb(np.asarray(values), flavor="iso").tolist())
    if number := _number(values):
        found = values.to_numpy(number[1], na_value=np.zeros((), number[1]).item())
        return np.ma.array(found, mask=null) if null.any() else found
    if _is_time(values):
        times = values if values.dt.tz is None else values.dt.tz_convert("UTC").dt.tz_localize(None)
        return times.to_numpy("M8[us]", na_value=np.datetime64("NaT", "us"))
    return arrow.from_objects(np.where(null, None, values.to_numpy(object)))
