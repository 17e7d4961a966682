"""What a report reads of a version: clusters without their shapes, and a part of the history."""

from typing import Any

import numpy as np
from sqlalchemy import Connection, LargeBinary, column, func, select

from kmeans_pg.records import Floats, Header
from kmeans_pg.store import tables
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
        select(c.cluster_id, c.name, c.size, c.weight, c.radius, c.silhouette, c.jaccard, c.color)
        .add_columns(c.features, func.ST_X(geom).label("x"), func.ST_Y(geom).label("y"))
        .add_columns(c.persistence, c.first_time, c.last_time)
        .filter_by(analysis=version.analysis, version=version.number, algorithm=algorithm)
        .order_by(c.size.desc(), c.cluster_id)
        .limit(most)
    )
    rows = connection.execute(query)
    names = list(rows.keys())
    return [dict(zip(names, row, strict=True)) for row in rows.all()]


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
