"""Writing and reading points and labels. sql/25_layout.sql describes the layout, and queries it.

A version's stored order is that of its points' numbers. Its `members` has a bit for each point of
its pool. That is NULL if the version is the pool's first points, in the order that it clustered.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection, Row, insert, select

from kmeans_pg.records import ABSENT, Assignments, Header, Ints, Reuse, Snapshot
from kmeans_pg.store import bulk, packed_fetch
from kmeans_pg.store.connection import driver
from kmeans_pg.store.schema import STORE
from kmeans_pg.store.tables import pools, versions
from kmeans_pg.store.user_queries import directly

BLOCK = 32  # Points in a row of `labels`.
# A pool may grow to this multiple of its first size, and of a new version's. Added points make the
# spatial index less exact. Unused ones slow queries, and labels keep room for them.
MOST_POOLED = 1.25

Key = dict[str, str]  # The type of each of a key's columns.

# The fields of `Assignments` that are not floats.
_DTYPES = {"cluster_id": "i4", "previous_cluster_id": "i4", "group_cluster_id": "i4", "core": "b1"}
_OPTIONAL = "core", "confidence", "strength", "group_cluster_id"
_BLOCKS = SQL("""
    FROM (SELECT block, {} AS entries FROM {}
          WHERE (analysis, version, algorithm) = ({}, {}, {})) AS labels""")
# Near points mostly share their cluster, so a block of equal entries travels as its first.
_IS_MIXED = SQL("entries[1] <> ANY(entries)")
# Measured on the rows themselves, as a table's size counts the space that pruning has freed. The
# numbers are a row's share of its page and indexes. A point's key is in two indexes and two tables.
_SIZES = SQL("""
    SELECT (SELECT sum(bytes) FROM (
                SELECT analysis, version, 1.05 * pg_column_size(l.*) + 60 FROM {labels} AS l
                UNION ALL SELECT analysis, version, pg_column_size(c.*) + 60
                          FROM kmeans_store.clusters AS c
                UNION ALL SELECT analysis, version, pg_column_size(h.*) + 60
                          FROM kmeans_store.history AS h) AS stored(analysis, version, bytes)
            WHERE (analysis, version) = ({name}, {number})),
           (SELECT avg(pg_column_size(p.*) + 3 * octet_length(source_id) + length(analysis) + 95)
            FROM (TABLE {points} LIMIT 1000) AS p)""")


class Placement(NamedTuple):
    """Where a version's n rows are stored."""

    pool: int
    points: Ints  # (n,): their numbers

    @property
    def members(self) -> bytes | None:
        if np.array_equal(self.points, np.arange(len(self.points))):
            return None
        used = np.zeros(self.points.max() + 1, bool)
        used[self.points] = True
        return np.packbits(used, bitorder="little").tobytes()


def write_points(
    connection: Connection, analysis: str, number: int, rows: Snapshot, key: Key, old: Reuse | None
) -> Placement:
    """Add the new and changed rows to the old version's pool, or else begin a pool with all."""
    if old and (pool := _pool(connection, old.version, key)):
        new = np.flatnonzero(old.positions < 0)
        if pool.n_indexed + len(new) <= MOST_POOLED * min(pool.n_sorted, len(rows)):
            points = _placement(connection, old.version).points[old.positions]
            points[new] = pool.n_indexed + np.arange(len(new))
            if len(new):
                _copy_points(connection, analysis, pool.pool, rows.take(new), pool.n_indexed)
            return Placement(pool.pool, points)
    described = {"n_sorted": len(rows), "key_names": list(key), "key_types": list(key.values())}
    connection.execute(insert(pools).values(analysis=analysis, pool=number, **described))
    _copy_points(connection, analysis, number, rows, 0)
    return Placement(number, np.arange(len(rows), dtype=np.int32))


def _pool(connection: Connection, version: Header, key: Key) -> Row[Any] | None:
    """None if the pool has another key, or if the analysis was dropped and made anew meanwhile."""
    own = select(versions.c.pool).filter_by(
        analysis=version.analysis, created_at=version.created_at
    )
    query = select(pools).filter_by(
        analysis=version.analysis, key_names=list(key), key_types=list(key.values())
    )
    return connection.execute(query.where(pools.c.pool.in_(own))).first()


def _copy_points(
    connection: Connection, analysis: str, pool: int, rows: Snapshot, first: int
) -> None:
    points = np.arange(first, first + len(rows), dtype=np.int32)
    columns = {
        "pool": np.int32(pool),
        "point": points,
        "block": points // BLOCK,
        "slot": (points % BLOCK + 1).astype(np.int16),
        "source_id": rows.ids,
        "geom": bulk.geometry_points(rows.locations, rows.srid),
        "label": None if rows.labels is None else np.ma.array(rows.labels, mask=rows.labels == b""),
        "weight": rows.weights,
        "features": rows.features,
        "time": None if rows.times is None else rows.times - bulk.EPOCH,
        "shape": None if rows.shapes is None else bulk.geometries(rows.shapes, rows.srid),
        "shape_hash": rows.shape_hashes,
    }
    bulk.copy(connection, _part(analysis, "points"), columns)


def write_labels(
    connection: Connection, result: Mapping[str, Any], assignments: Assignments, points: Ints
) -> None:
    """`result` has the analysis, the version and the algorithm."""
    n_blocks = int(points.max()) // BLOCK + 1
    blocks: dict[str, NDArray[Any]] = {}
    for name, values in vars(assignments).items():
        if values is not None:
            blank = {"i": ABSENT, "f": np.nan, "b": False}[values.dtype.kind]
            blocks[name] = np.full((n_blocks, BLOCK), blank, values.dtype)
            blocks[name].ravel()[points] = values
    if (before := blocks.get("previous_cluster_id")) is not None:
        blocks["previous_cluster_id"] = np.ma.array(before, mask=before == blocks["cluster_id"])
    columns = {
        "version": np.int32(result["version"]),
        "algorithm": result["algorithm"].encode(),
        "block": np.arange(n_blocks, dtype=np.int32),
    }
    bulk.copy(connection, _part(result["analysis"], "labels"), columns | blocks)


def keeps_order(connection: Connection, version: Header) -> bool:
    """Whether a version's points are stored in the order in which it clustered them."""
    return _stored(connection, version).members is None


def read_points(
    connection: Connection, version: Header, fields: dict[str, packed_fetch.Field]
) -> dict[str, NDArray[Any]]:
    """Fields of the table `points`, for a version's points in their stored order."""
    pool, points = _placement(connection, version)
    size = int(points[-1]) + 1
    rows = SQL("FROM {} WHERE pool = {} AND point < {}").format(
        _part(version.analysis, "points"), pool, size
    )
    driver(connection).execute("SET LOCAL max_parallel_workers_per_gather = 0")  # As in source.py.
    fields = fields | {"point": packed_fetch.number(SQL("point"))}
    found = packed_fetch.fetch(directly(connection), fields, rows, size)
    order = np.empty(size, np.intp)
    order[found.pop("point").astype(np.intp)] = np.arange(size)
    return {name: values.take(order[points], axis=0) for name, values in found.items()}


def read_labels(
    connection: Connection, version: Header, algorithm: str, column: str
) -> NDArray[Any] | None:
    """A field of `Assignments` in the points' stored order, or None if it was not stored."""
    dtype, points = _DTYPES.get(column, "f8"), _placement(connection, version).points
    fields = {
        "block": packed_fetch.number(SQL("block")),
        "first": packed_fetch.number(SQL("entries[1]" if dtype == "f8" else "entries[1]::int")),
        "is_mixed": packed_fetch.number(SQL("({})::int").format(_IS_MIXED)),
        "mixed": packed_fetch.array(
            SQL("CASE WHEN {} THEN entries END").format(_IS_MIXED), dtype, BLOCK
        ),
    }
    entries = SQL(f"coalesce({column}, cluster_id)" if column == "previous_cluster_id" else column)
    table = _part(version.analysis, "labels")
    rows = _BLOCKS.format(entries, table, version.analysis, version.number, algorithm)
    found = packed_fetch.fetch(directly(connection), fields, rows, points[-1] // BLOCK + 1)
    if column in _OPTIONAL and np.isnan(found["is_mixed"]).all():
        return None
    numbers = found["block"].astype(np.intp)
    blocks = np.empty((len(numbers), BLOCK), dtype)
    blocks[numbers] = found["first"][:, None]
    blocks[numbers[found["is_mixed"] == 1]] = found["mixed"]
    return blocks.ravel()[points]


def bytes_per_version(connection: Connection, version: Header) -> tuple[float, float]:
    """What a version's results take on disk, and what all its rows take with their indexes."""
    query = _SIZES.format(
        points=_part(version.analysis, "points"),
        labels=_part(version.analysis, "labels"),
        name=version.analysis,
        number=version.number,
    )
    [(results, row)] = driver(connection).execute(query)
    return float(results), float(row) * version.n_points


def _stored(connection: Connection, version: Header) -> Row[Any, Any]:
    query = select(versions.c.pool, versions.c.members)
    return connection.execute(
        query.filter_by(analysis=version.analysis, version=version.number)
    ).one()


def _placement(connection: Connection, version: Header) -> Placement:
    """In the points' stored order."""
    pool, members = _stored(connection, version)
    if members is None:
        return Placement(pool, np.arange(version.n_points, dtype=np.int32))
    used = np.unpackbits(np.frombuffer(members, np.uint8), bitorder="little")
    return Placement(pool, np.flatnonzero(used).astype(np.int32))


def _part(analysis: str, parent: str) -> Identifier:
    return Identifier(STORE, f"{analysis}_{parent}")
