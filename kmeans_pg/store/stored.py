"""Reading a version's rows and results back as arrays."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from psycopg.sql import SQL
from sqlalchemy import Connection, Table, select

from kmeans_pg.records import Floats, Header, Ints, Snapshot
from kmeans_pg.store import layout, packed_fetch, tables
from kmeans_pg.store.connection import postgis_schema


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
    # A worker has no PostGIS on its search path.
    wkb = SQL(f"{postgis_schema(connection)}.ST_AsBinary(shape)" if "shapes" in names else "")
    stored = {
        "ids": packed_fetch.text(SQL("source_id"), "An id"),
        "locations": packed_fetch.point(SQL("geom")),
        "labels": version.spec["label"] and packed_fetch.text(SQL("label"), "A label"),
        "weights": version.spec["weight"] and packed_fetch.number(SQL("weight")),
        "times": version.spec["time"] and packed_fetch.time(SQL("time")),
        "features": width and packed_fetch.array(SQL("features"), "f8", width),
        "shape_hashes": version.has_shapes and packed_fetch.integer(SQL("shape_hash")),
        "shapes": version.has_shapes and packed_fetch.present_bytes(wkb, SQL("true"), 10_000),
    }
    fields = {name: field for name in names if (field := stored[name])}
    found = layout.read_points(connection, version, fields)
    if "shapes" in found:
        import shapely  # Points do not wait for it.

        found["shapes"] = shapely.from_wkb(found["shapes"])
    return {name: found.get(name) for name in names}


def assigned(
    connection: Connection, version: Header, algorithm: str, column: str = "cluster_id"
) -> NDArray[Any] | None:
    """A field of `Assignments` for each point of the snapshot, or None if it was not stored."""
    return layout.read_labels(connection, version, algorithm, column)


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
