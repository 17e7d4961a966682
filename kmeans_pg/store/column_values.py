"""A user's column of any type, as a pandas array. What has no exact counterpart stays text."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg.sql import SQL, Identifier

from kmeans_pg.input_limits import MAX_TEXT_BYTES
from kmeans_pg.store import packed_fetch
from kmeans_pg.store.dataframes import TEXT
from kmeans_pg.store.relation import TIME_TYPES

_INTEGERS = {"int2": "i4", "int4": "i4", "int8": "i8"}
_AS_TEXT = {
    "timestamptz": "({} AT TIME ZONE 'UTC')::text",
    "geometry": "ST_AsEWKT({})",
    "geography": "ST_AsEWKT({})",
}
_SHORT = {*_INTEGERS, *TIME_TYPES, "bool", "float4", "numeric", "uuid"}
_YEARS = np.array(["0001", "10000"], "M8[s]")


def field(name: str, kind: str, raw: bool) -> packed_fetch.Field:
    """`kind` is the type's name in pg_type, and `raw` is as in `packed_fetch.text`."""
    if kind == "float8":
        return packed_fetch.number(Identifier(name))
    text = SQL(_AS_TEXT.get(kind, "{}::text")).format(Identifier(name))
    send = SQL("convert_to({}, 'SQL_ASCII')" if raw else "textsend({})").format(text)
    # Each value starts with a zero byte, which no text holds, and then a letter unless it is NULL.
    packed = SQL("coalesce({} || {}, {})").format(b"\0v", send, b"\0")
    return packed_fetch.Field(packed, _texts, 40 if kind in _SHORT else MAX_TEXT_BYTES)


def _texts(piece: bytes) -> NDArray[np.object_]:
    starts = np.flatnonzero(np.frombuffer(piece, np.uint8) == 0)
    texts = np.array(piece.replace(b"\0v", b"\0").decode(errors="replace").split("\0")[1:], object)
    texts[np.diff(starts, append=len(piece)) == 1] = None
    return texts


def typed(cells: NDArray[Any], kind: str) -> Any:
    """What `field` fetched. A date is datetime64[s], and a timestamp datetime64[us]."""
    null = pd.isna(cells)
    with suppress(ValueError, OverflowError):
        if kind == "bool":
            return pd.arrays.BooleanArray(cells == "true", null)
        if kind in _INTEGERS or (kind == "numeric" and "".join(cells[~null]).find(".") < 0):
            whole = np.where(null, "0", cells).astype(_INTEGERS.get(kind, "i8"))
            return pd.arrays.IntegerArray(whole, null)
        if kind in ("float4", "float8", "numeric"):
            numbers = cells.astype(np.float64)
            # From here on, a double cannot hold four decimals.
            if kind != "numeric" or not (np.abs(numbers) >= 1e11).any():
                return pd.arrays.NumpyExtensionArray(numbers)
        if kind in TIME_TYPES and "C" not in "".join(cells[~null]):  # As in 0044-03-15 BC.
            times = cells.astype("M8[s]" if kind == "date" else "M8[us]")
            if not ((times < _YEARS[0]) | (times >= _YEARS[1])).any():
                return (
                    pd.array(times) if kind != "timestamptz" else pd.array(times).tz_localize("UTC")
                )
    return pd.array(cells, TEXT)
