"""Writing a version. The caller holds the analysis's lock, and commits all of it or nothing."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from psycopg.sql import SQL, Identifier, Placeholder
from sqlalchemy import Connection, insert, select, update

from kmeans_pg.records import CentroidHistory, Clusters, Result, Reuse, Snapshot
from kmeans_pg.store import bulk, catalog, layout, tables
from kmeans_pg.store.schema import STORE, server_versions

Key = dict[str, Any]

# Each column of `clusters` travels as one array. Rows of vectors are laid end to end.
_INSERT_CLUSTERS = """
INSERT INTO kmeans_store.clusters (
    analysis, version, algorithm, cluster_id, position, name, size, weight, radius, wcss,
    silhouette, jaccard, drift, color, center, features, geom, outline, territory, path, group_name,
    persistence, birth_eps, first_time, last_time, zone, price)
SELECT %(analysis)s, %(version)s, %(algorithm)s, cluster_id, n, name, size, weight, radius, wcss,
       nullif(silhouette, 'NaN'), nullif(jaccard, 'NaN'), nullif(drift, 'NaN'), color,
       (%(center)b::float8[])[(n - 1) * %(d)s + 1 : n * %(d)s],
       nullif((%(features)b::float8[])[(n - 1) * %(f)s + 1 : n * %(f)s], '{}'),
       geom, outline, territory, path, nullif(group_name, ''),
       persistence, birth_eps, first_time, last_time, zone, price
FROM unnest(%(cluster_id)b::int[], %(name)b::text[], %(size)b::int[], %(weight)b::float8[],
            %(radius)b::float8[], %(wcss)b::float8[], %(silhouette)b::float8[],
            %(jaccard)b::float8[], %(drift)b::float8[], %(color)s::text[], %(group_name)b::text[],
            %(geom)b::bytea[], %(outline)b::bytea[], %(territory)b::bytea[], %(path)b::bytea[],
            %(persistence)b::float8[], %(birth_eps)b::float8[], %(first_time)s::timestamp[],
            %(last_time)s::timestamp[], %(zone)b::bytea[], %(price)b::float8[])
    WITH ORDINALITY AS c(cluster_id, name, size, weight, radius, wcss, silhouette, jaccard, drift,
                         color, group_name, geom, outline, territory, path, persistence, birth_eps,
                         first_time, last_time, zone, price, n)
"""


def publish(
    connection: Connection,
    analysis: str,
    rows: Snapshot,
    results: dict[str, Result],
    header: dict[str, Any],
    source_key: layout.Key,
    reuse: Reuse | None,
    held_for: float | None,
) -> int:
    """Write an analysis's next version. Returns its number.

    `header` has those columns of `versions` that do not follow from the rows. The version becomes
    current, unless it is `held_for` the share of the rows that it changes.
    """
    number = _advance(connection, analysis, results, held_for is None)
    key = {"analysis": analysis, "version": number}
    same_rows = select(tables.versions.c.snapshot).filter_by(
        analysis=analysis, digest=header["digest"]
    )
    placement = layout.write_points(connection, analysis, number, rows, source_key, reuse)
    version = header | {
        "n_points": len(rows),
        "n_skipped": sum(map(len, rows.skipped.values())),
        "srid": rows.srid,
        "software": header["software"] | server_versions(connection),
        "snapshot": connection.scalar(same_rows.limit(1)) or number,
        "pool": placement.pool,
        "members": placement.members,
    }
    _insert(connection, "versions", key, [version])
    skipped = [{"reason": reason, "source_ids": ids} for reason, ids in rows.skipped.items()]
    _insert(connection, "skipped", key, skipped)
    for algorithm, result in results.items():
        own = key | {"algorithm": algorithm}
        _write_result(connection, own, result, rows.srid)
        layout.write_labels(connection, own, result.assignments, placement.points)
    if held_for is not None:
        _insert(connection, "holds", key, [{"share": held_for}])
    return number


def _advance(
    connection: Connection, analysis: str, results: dict[str, Result], is_current: bool
) -> int:
    """Take the next number."""
    before = catalog.analysis(connection, analysis)
    number = before.last_version + 1 if before else 1
    next_ids = dict(before.next_cluster_ids) if before else {}
    for algorithm, result in results.items():
        used = int(result.clusters.cluster_id.max(initial=-1)) + 1
        next_ids[algorithm] = max(next_ids.get(algorithm, 0), used)
    values = {"last_version": number, "next_cluster_ids": next_ids}
    if is_current:
        values["current_version"] = number
    if before:
        connection.execute(update(tables.analyses).filter_by(analysis=analysis), values)
    else:
        connection.execute(insert(tables.analyses), values | {"analysis": analysis})
    return number


def _write_result(connection: Connection, key: Key, result: Result, srid: int) -> None:
    _insert(connection, "results", key, [{"capabilities": list(map(str, result.capabilities))}])
    if len(result.clusters.cluster_id):
        bulk.execute(connection, _INSERT_CLUSTERS, key | _cluster_arrays(result.clusters, srid))
    if result.history:
        _insert(connection, "history", key, _iterations(result.history, result.clusters))
    _insert(
        connection, "metrics", key, ({"name": n, "value": v} for n, v in result.metrics.items())
    )
    for table, rows in result.tables.items():
        _insert(connection, table, key, rows)


def _cluster_arrays(clusters: Clusters, srid: int) -> dict[str, Any]:
    import shapely  # Not before a run has asked for its rows.

    arrays = vars(clusters) | {"geom": shapely.points(clusters.locations)}
    for name in ("geom", "outline", "territory", "path", "zone"):
        if arrays[name] is not None:
            shapes = shapely.set_srid(arrays[name], srid)
            arrays[name] = shapely.to_wkb(shapes, include_srid=True).tolist()
    return arrays | {"d": clusters.center.shape[1], "f": clusters.features.shape[1]}


def _iterations(history: CentroidHistory, clusters: Clusters) -> Iterable[dict[str, Any]]:
    for i, step in enumerate(history.steps):
        yield {
            "iteration": i,
            "step": step,
            "cluster_id": clusters.cluster_id,
            "size": history.size[i],
            "wcss": history.wcss[i],
            "shift": history.shift[i],
            "x": history.locations[i, :, 0],
            "y": history.locations[i, :, 1],
            "features": history.features[i] if history.features.size else None,
        }


def _insert(connection: Connection, name: str, key: Key, rows: Iterable[dict[str, Any]]) -> None:
    """Insert rows that share a key. NumPy arrays go as they are, which Core would not allow."""
    table = getattr(tables, name)
    keyed = [row | key for row in rows]
    if not keyed:
        return
    if not any(isinstance(value, np.ndarray) for value in keyed[0].values()):
        connection.execute(insert(table), keyed)
        return
    statement = SQL("INSERT INTO {} ({}) VALUES ({})").format(
        Identifier(STORE, name),
        SQL(", ").join(map(Identifier, keyed[0])),
        SQL(", ").join(map(Placeholder, keyed[0])),
    )
    bulk.execute(connection, statement, *keyed)
