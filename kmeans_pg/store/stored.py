"""Reading a version's rows and results back as arrays."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection, Table, select

from kmeans_pg.records import Floats, Header, Ints, Snapshot
from kmeans_pg.store import packed_fetch, tables
from kmeans_pg.store.schema import STORE
from kmeans_pg.store.tables import BLOCK
from kmeans_pg.store.user_queries import directly

# The fields of `Assignments` that are not floats.
_DTYPES = {"cluster_id": "i4", "previous_cluster_id": "i4", "core": "b1"}
_OPTIONAL = "core", "confidence", "strength"
_BLOCKS = SQL("""
    FROM (SELECT block, {} AS entries FROM {} WHERE version = {} AND algorithm = {}) AS labels""")
# Near points mostly share their cluster, so a block of equal entries travels as its first.
_IS_MIXED = SQL("entries[1] <> ANY(entries)")


class Centroids(NamedTuple):
    """A result's m clusters, in fitted order."""

    ids: Ints
    centers: Floats  # (m, d), in the coordinates that were clustered
    colors: list[str]
    groups: NDArray[np.str_]  # Empty text for NULL, and without --by.


def snapshot(connection: Connection, version: Header, *further: str) -> Snapshot:
    """The ids and locations of a version's points, and those further fields that are named."""
    found = _points(connection, version, "ids", "locations", *further)
    return Snapshot(**found, srid=version.srid)


def _points(connection: Connection, version: Header, *names: str) -> dict[str, Any]:
    """These fields of `Snapshot` for a version's points, in their stored order.

    One that the version lacks is None. A missing label is empty.
    """
    width = len(version.spec["features"])
    stored = {
        "ids": packed_fetch.text(SQL("source_id"), "An id"),
        "locations": packed_fetch.point(SQL("geom")),
        "labels": version.spec["label"] and packed_fetch.text(SQL("label"), "A label"),
        "weights": version.spec["weight"] and packed_fetch.number(SQL("weight")),
        "times": version.spec["time"] and packed_fetch.time(SQL("time")),
        "features": width and packed_fetch.array(SQL("features"), "f8", width),
    }
    fields = {name: field for name in names if (field := stored[name])}
    fields["point"] = packed_fetch.number(SQL("point"))
    table = Identifier(STORE, f"{version.analysis}_points")
    rows = SQL("FROM {} WHERE snapshot = {}").format(table, version.snapshot)
    found = packed_fetch.fetch(directly(connection), fields, rows, version.n_points)
    order = np.argsort(found["point"], kind="stable")
    return {name: found[name].take(order, axis=0) if name in found else None for name in names}


def assigned(
    connection: Connection, version: Header, algorithm: str, column: str = "cluster_id"
) -> NDArray[Any] | None:
    """A field of `Assignments` for each point of the snapshot, or None if it was not stored."""
    dtype = _DTYPES.get(column, "f8")
    fields = {
        "block": packed_fetch.number(SQL("block")),
        "first": packed_fetch.number(SQL("entries[1]" if dtype == "f8" else "entries[1]::int")),
        "is_mixed": packed_fetch.number(SQL("({})::int").format(_IS_MIXED)),
        "mixed": packed_fetch.array(
            SQL("CASE WHEN {} THEN entries END").format(_IS_MIXED), dtype, BLOCK
        ),
    }
    entries = SQL(f"coalesce({column}, cluster_id)" if column == "previous_cluster_id" else column)
    table = Identifier(STORE, f"{version.analysis}_labels")
    rows = _BLOCKS.format(entries, table, version.number, algorithm)
    found = packed_fetch.fetch(directly(connection), fields, rows, version.n_points // BLOCK + 1)
    if column in _OPTIONAL and np.isnan(found["is_mixed"]).all():
        return None
    numbers = found["block"].astype(np.intp)
    blocks = np.empty((len(numbers), BLOCK), dtype)
    blocks[numbers] = found["first"][:, None]
    blocks[numbers[found["is_mixed"] == 1]] = found["mixed"]
    return blocks.ravel()[: version.n_points]


def cluster_ids(connection: Connection, version: Header, algorithm: str) -> Ints:
    """The cluster of each point of the snapshot."""
    return cast(Ints, assigned(connection, version, algorithm))


def centroids(connection: Connection, version: Header, algorithm: str) -> Centroids:
    columns = "position", "cluster_id", "center", "color", "group_name"
    found = rows(connection, version, tables.clusters, *columns, algorithm=algorithm)
    found.sort(key=lambda row: row["position"])
    return Centroids(
        np.array([row["cluster_id"] for row in found], np.int32),
        np.array([row["center"] for row in found]),
        [row["color"] for row in found],
        np.array([row["group_name"] or "" for row in found], np.str_),
    )


def rows(
    connection: Connection, version: Header, table: Table, *columns: str, **equal: Any
) -> list[dict[str, Any]]:
    """A version's rows in one of the small tables, in the order of its key."""
    wanted = columns or [c.name for c in table.c if c.name not in ("analysis", "version")]
    query = select(*(table.c[name] for name in wanted)).order_by(*table.primary_key)
    query = query.filter_by(analysis=version.analysis, version=version.number, **equal)
    return [dict(row) for row in connection.execute(query).mappings()]
