"""Reading a version's rows and results back as arrays."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection, Table, select

from kmeans_pg.records import Floats, Header, Ints, Snapshot
from kmeans_pg.store import bulk, packing, tables
from kmeans_pg.store.asking import directly
from kmeans_pg.store.connection import driver
from kmeans_pg.store.schema import STORE

_LABELS = SQL("""
    SELECT string_agg(array_send({}), '' ORDER BY block)
    FROM {} WHERE version = %s AND algorithm = %s
    GROUP BY block / %s ORDER BY min(block)""")
_OR_NAN = SQL("coalesce({}, array_fill('NaN'::float8, ARRAY[{}]))")
_DTYPES = {"cluster_id": "i4", "previous_cluster_id": "i4", "core": "b1"}


def snapshot(connection: Connection, version: Header) -> Snapshot:
    """The ids, locations, weights and features of a version's points, in their stored order."""
    fields = {
        "point": packing.number(SQL("point")),
        "ids": packing.text(SQL("source_id"), "An id"),
        "locations": packing.point(SQL("geom")),
    }
    if version.spec["weight"]:
        fields["weights"] = packing.number(SQL("weight"))
    if width := len(version.spec["features"]):
        fields["features"] = packing.Field(
            SQL("array_send(features)"),
            lambda piece: bulk.arrays(piece, "f8", width),
            20 + 12 * width,
        )
    table = Identifier(STORE, f"{version.analysis}_points")
    rows = SQL("FROM {} WHERE snapshot = {}").format(table, version.snapshot)
    found: dict[str, Any] = packing.fetch(directly(connection), fields, rows, version.n_points)
    order = np.argsort(found.pop("point"), kind="stable")
    return Snapshot(**found, srid=version.srid).take(order)


def assigned(
    connection: Connection, version: Header, algorithm: str, column: str = "cluster_id"
) -> NDArray[Any] | None:
    """A field of `Assignments` for each point of the snapshot, or None if it was not stored."""
    values = (
        Identifier(column)
        if column in _DTYPES
        else _OR_NAN.format(Identifier(column), tables.BLOCK)
    )
    query = _LABELS.format(values, Identifier(STORE, f"{version.analysis}_labels"))
    parameters = [version.number, algorithm, packing.PIECE // (16 * tables.BLOCK)]
    pieces = [row[0] for row in driver(connection).execute(query, parameters, binary=True)]
    if not pieces or pieces[0] is None:
        return None
    blocks = bulk.arrays(b"".join(pieces), _DTYPES.get(column, "f8"), tables.BLOCK)
    found = blocks.ravel()[: version.n_points]
    return None if column == "confidence" and np.isnan(found).all() else found


def cluster_ids(connection: Connection, version: Header, algorithm: str) -> Ints:
    """The cluster of each point of the snapshot."""
    return cast(Ints, assigned(connection, version, algorithm))


def centroids(
    connection: Connection, version: Header, algorithm: str
) -> tuple[Ints, Floats, list[str]]:
    """The clusters' ids, centres (in the coordinates clustered) and colours, in fitted order."""
    columns = "position", "cluster_id", "center", "color"
    found = rows(connection, version, tables.clusters, *columns, algorithm=algorithm)
    found.sort(key=lambda row: row["position"])
    ids = np.array([row["cluster_id"] for row in found], np.int32)
    return ids, np.array([row["center"] for row in found]), [row["color"] for row in found]


def cluster_groups(connection: Connection, version: Header, algorithm: str) -> NDArray[np.str_]:
    """The group of each of the `centroids`. It is empty text for NULL, and without --by."""
    found = rows(
        connection, version, tables.clusters, "position", "group_name", algorithm=algorithm
    )
    found.sort(key=lambda row: row["position"])
    return np.array([row["group_name"] or "" for row in found], np.str_)


def rows(
    connection: Connection, version: Header, table: Table, *columns: str, **equal: Any
) -> list[dict[str, Any]]:
    """A version's rows in one of the small tables, in the order of its key."""
    wanted = columns or [c.name for c in table.c if c.name not in ("analysis", "version")]
    query = select(*(table.c[name] for name in wanted)).order_by(*table.primary_key)
    query = query.filter_by(analysis=version.analysis, version=version.number, **equal)
    return [dict(row) for row in connection.execute(query).mappings()]
