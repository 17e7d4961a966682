"""The counts of a load, and the way in for the rows of GHCND's lists."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from sqlalchemy import Connection

from kmeans_pg.records import Flags, Rows
from kmeans_pg.store import bulk


@dataclass(frozen=True)
class Changes:
    """What a load did to one table."""

    table: str
    read: int
    added: int
    changed: int = 0
    unseen: int = 0  # Stored rows that no file had. They were kept, unless they were removed.
    removed: int = 0
    stored: int = 0  # How many rows the table had before, unless it was replaced.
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
    columns = {
        name: _with_nulls(values, values == b"") if values.dtype.kind == "S" else values
        for name, values in batch.columns.items()
    }
    if batch.locations is not None:
        columns["geom"] = bulk.geometry_points(batch.locations, 4326)
    bulk.copy(connection, table, columns | (constants or {}))


def _with_nulls(values: NDArray[Any], null: Flags) -> NDArray[Any]:
    return np.ma.array(values, mask=null) if null.any() else values
