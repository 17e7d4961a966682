"""What a report reads of a version: clusters without their shapes, and a part of the history."""

from typing import Any

import numpy as np
from sqlalchemy import Connection, LargeBinary, column, exists, func, select

from kmeans_pg.records import Floats, Header
from kmeans_pg.store import stored, tables
from kmeans_pg.store.connection import driver

_HISTORY = """
    SELECT step, (SELECT sum(part) FROM unnest(wcss) AS part), cluster_id[:%(most)s],
           x[:%(most)s], y[:%(most)s]
    FROM kmeans_store.history
    WHERE analysis = %(analysis)s AND version = %(version)s AND algorithm = %(algorithm)s
    ORDER BY iteration"""


def clusters(
    connection: Connection, version: Header, algorithm: str, most: int | None = None
) -> list[dict[str, Any]]:
    """One algorithm's clusters, the largest first, with each centroid as `x` and `y`."""
    c, geom = tables.clusters.c, column("geom", LargeBinary)
    query = (
        select(c.cluster_id, c.size, c.weight, c.radius, c.silhouette, c.jaccard, c.color)
        .add_columns(c.features, func.ST_X(geom).label("x"), func.ST_Y(geom).label("y"))
        .add_columns(c.name, c.group_name, c.persistence, c.first_time, c.last_time)
        .filter_by(analysis=version.analysis, version=version.number, algorithm=algorithm)
        .order_by(c.size.desc(), c.cluster_id)
        .limit(most)
    )
    rows = connection.execute(query)
    keys = list(rows.keys())
    found = [dict(zip(keys, row, strict=True)) for row in rows.all()]
    renamed = zip(found, named(connection, version, algorithm, found), strict=True)
    return [row | {"is_named": row["name"] != stored_row["name"]} for stored_row, row in renamed]


def profiles(connection: Connection, version: Header, algorithm: str) -> list[dict[str, Any]]:
    """One algorithm's profiles: a row of arrays for each column."""
    if not (version.spec["features"] or version.spec["describe"]):
        return []
    return stored.rows(connection, version, tables.profiles, algorithm=algorithm)


def names(connection: Connection, version: Header) -> dict[str, dict[int, str]]:
    """{algorithm: {cluster id: name}}: the names that the owner gave to a version's clusters."""
    same = (tables.clusters.c[key.name] == key for key in tables.names.primary_key)
    is_there = exists().where(*same, tables.clusters.c.version == version.number)
    given = select(tables.names).filter_by(analysis=version.analysis).where(is_there)
    found: dict[str, dict[int, str]] = {}
    for row in connection.execute(given.order_by(*tables.names.primary_key)):
        found.setdefault(row.algorithm, {})[row.cluster_id] = row.name
    return found


def named(
    connection: Connection, version: Header, algorithm: str, rows: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Rows of the table `clusters`, with the owner's names in place of those that a run gave."""
    given = names(connection, version).get(algorithm, {})
    return [row | {"name": given.get(row["cluster_id"], row["name"])} for row in rows]


def history(
    connection: Connection, version: Header, algorithm: str, most: int
) -> tuple[tuple[str, ...], Floats, list[int], Floats] | None:
    """Each of t steps' kind and total WCSS, and the ids and places (t, m, 2) of `most` clusters."""
    key = {"analysis": version.analysis, "version": version.number, "algorithm": algorithm}
    rows = driver(connection).execute(_HISTORY, key | {"most": most}, binary=True).fetchall()
    if not rows:
        return None
    steps, wcss, ids, x, y = zip(*rows, strict=True)
    return steps, np.array(wcss), ids[0], np.stack([x, y], axis=-1)
