"""What the two ways of loading share: the rows' way in, and the counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from sqlalchemy import Connection

from kmeans_pg.records import Flags, Rows
from kmeans_pg.store import bulk

_BYTES_AT_ONCE = 1 << 25


@dataclass(frozen=True)
class Changes:
    """What a load did to one table."""

    table: str
    read: int
    added: int
    changed: int = 0
    unseen: int = 0  # Stored rows that no file had. They were kept, unless they were removed.
    removed: int = 0
    stored: int = 0  # For a GHCND list: how many rows the table had before.
    stations: "Changes | None" = None  # For daily records: the same, counted in stations.


def column_names(batch: Rows) -> tuple[str, ...]:
    return (*batch.columns, *(() if batch.locations is None else ("geom",)))


def append(
    connection: Connection,
    table: sql.Identifier,
    batch: Rows,
    constants: dict[str, Any] | None = None,
) -> None:
    """Copy the rows into a table, with one value for each of its further columns."""
    # Text is padded to its longest cell on the way, so one long cell makes the pieces short.
    texts = [values for values in batch.columns.values() if values.dtype.kind == "T"]
    padded = sum(int(np.strings.str_len(values).max()) for values in texts)
    step = max(1, _BYTES_AT_ONCE // (1 + padded))
    for start in range(0, len(batch), step):
        piece = slice(start, start + step)
        columns = {name: _for_copy(values[piece]) for name, values in batch.columns.items()}
        if batch.locations is not None:
            places = batch.locations[piece]
            points = bulk.geometry_points(places, batch.srid)
            columns["geom"] = _with_nulls(points, np.isnan(places[:, 0] + places[:, 1]))
        bulk.copy(connection, table, columns | (constants or {}))


def _for_copy(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "T":
        # NumPy's cast to raw bytes gives UTF-8, of at most four bytes for a character.
        room = 4 * max(1, np.strings.str_len(values).max())
        values = values.astype(f"V{room}").view(f"S{room}")
        values = values.astype(f"S{max(1, np.strings.str_len(values).max())}")
    return _with_nulls(values, values == b"") if values.dtype.kind == "S" else values


def _with_nulls(values: NDArray[Any], null: Flags) -> NDArray[Any]:
    return np.ma.array(values, mask=null) if null.any() else values
