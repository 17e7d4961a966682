"""Values as text, for formats that cannot hold them as they are."""

from typing import Any

import numpy as np
import pandas as pd

from kmeans_pg.errors import DataError
from kmeans_pg.outputs.export.arrow import DATE
from kmeans_pg.words import printable


def objects(cells: pd.Series) -> list[Any]:
    """Python's values, with None for NULL and times as ISO 8601 text."""
    if cells.dtype.kind != "M":
        return cells.to_numpy(object, na_value=None).tolist()
    times = cells.to_numpy("M8[us]")
    has_fractions = (times[cells.notna()].view(np.int64) % 1_000_000).any()
    unit: Any = "D" if cells.dtype.name == DATE else "us" if has_fractions else "s"
    texts = np.datetime_as_string(times, unit, "UTC" if cells.dt.tz else "naive").tolist()
    return [None if text == "NaT" else text.replace("T", " ") for text in texts]


def as_text(cells: pd.Series) -> pd.Series:
    texts = [None if value is None else str(value) for value in objects(cells)]
    return pd.Series(texts, cells.index, "string")


def exceeds(cells: pd.Series, limit: float) -> bool:
    """Whether it is a column of numbers, of which one is at least this far from 0."""
    return cells.dtype.kind in "if" and bool(((cells >= limit) | (cells <= -limit)).any())


def check_size(what: str, size: int, limit: int, unit: str, holder: str) -> None:
    if size > limit:
        fewer = "" if unit == "rows" else ", or choose other columns with --columns"
        raise DataError(
            f"{printable(what)} has {size:,} {unit}, and {holder} holds at most {limit:,}.",
            f"Write a .gpkg or a .csv{fewer}.",
        )
