"""A table as Arrow, in which GDAL takes whole columns in half the time that it takes rows."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nanoarrow as na
import numpy as np
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from kmeans_pg.errors import DataError
from kmeans_pg.records import Layer

DATE = "datetime64[s]"

_NUMBERS = {"Int32": na.int32(), "Int64": na.int64(), "float64": na.float64()}


def write(path: Path, layer: Layer, frame: pd.DataFrame, **options: Any) -> None:
    """Write with GDAL. The options are pyogrio's."""
    if "geometry" in frame:
        kind = "Unknown" if layer.geometry_type == "Geometry" else layer.geometry_type
        options |= {"geometry_name": "geometry", "geometry_type": kind, "crs": layer.crs}
    rows = table(frame.set_axis(_distinct(frame), axis=1))
    with through_gdal(path):
        pyogrio.write_arrow(rows, path, layer.name, **options)


def table(frame: pd.DataFrame) -> na.ArrayStream:
    columns = {name: _column(cells) for name, cells in frame.items()}
    schema = na.struct({name: column.schema for name, column in columns.items()})
    rows = na.c_array_from_buffers(schema, len(frame), [None], children=columns.values())
    return na.ArrayStream(rows)


@contextmanager
def through_gdal(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield
    except (DataLayerError, DataSourceError) as error:
        raise DataError(f"{path.name} could not be written: {error}") from error


def _column(cells: pd.Series) -> Any:
    dtype = cells.dtype
    if dtype.name in _NUMBERS:
        kind, buffers = _NUMBERS[dtype.name], [cells.to_numpy(dtype.name.lower(), na_value=0)]
    elif dtype.name == "boolean":
        kind, buffers = na.bool_(), [_bits(cells.to_numpy(bool, na_value=False))]
    elif dtype.name == DATE:
        kind, buffers = na.date32(), [cells.to_numpy().astype("M8[D]").astype(np.int32)]
    elif dtype.kind == "M":
        kind = na.timestamp("us", "UTC" if cells.dt.tz else None)
        buffers = [cells.to_numpy("M8[us]").view(np.int64)]
    elif dtype.name == "string":
        kind, buffers = na.large_string(), _text_buffers(cells.to_numpy(object, na_value=""))
    else:
        values = cells.tolist()
        ends = np.cumsum(np.fromiter(map(len, [b"", *values]), np.int64))
        kind, buffers = na.large_binary(), [ends, np.frombuffer(b"".join(values), np.uint8)]
    buffers = [_bits(cells.notna()), *map(np.ascontiguousarray, buffers)]
    return na.c_array_from_buffers(kind, len(cells), buffers)


def _text_buffers(texts: Any) -> list[Any]:
    """Their offsets and their bytes, found from a zero byte after each."""
    joined = np.frombuffer("\0".join([*texts.tolist(), ""]).encode(), np.uint8)
    ends = np.flatnonzero(joined == 0)
    return [np.append(0, ends - np.arange(len(ends))), joined[joined != 0]]


def _bits(flags: Any) -> Any:
    return np.packbits(flags, bitorder="little")


def _distinct(names: Iterable[str]) -> list[str]:
    """The names, with underscores after any that GDAL would take for an earlier one."""
    found: dict[str, str] = {}
    for name in names:
        while name.lower() in found:
            name += "_"
        found[name.lower()] = name
    return list(found.values())
