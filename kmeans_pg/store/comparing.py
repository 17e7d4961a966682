"""Calling the comparison functions of sql/."""

from typing import Any

from sqlalchemy import Connection, text

from kmeans_pg.spec import Ref

_PAIR = "(:analysis, :from_version, :to_version, :algorithm, :to_analysis, :to_algorithm)"


def compare(connection: Connection, first: Ref, second: Ref) -> dict[str, Any]:
    return _call(connection, f"SELECT * FROM kmeans.compare{_PAIR}", first, second)[0]


def centroid_shifts(connection: Connection, first: Ref, second: Ref) -> list[dict[str, Any]]:
    return _call(connection, f"SELECT * FROM kmeans.centroid_shifts{_PAIR}", first, second)


def diff(connection: Connection, first: Ref, second: Ref, limit: int | None) -> dict[str, Any]:
    """How many points were added, were removed and changed cluster, and the first of them."""
    query = f"""
        WITH diff AS (SELECT source_id, change, from_cluster, to_cluster FROM kmeans.diff{_PAIR})
        SELECT count(*) FILTER (WHERE change = 'added') AS added,
               count(*) FILTER (WHERE change = 'removed') AS removed,
               count(*) FILTER (WHERE change = 'changed') AS changed,
               (SELECT coalesce(json_agg(first), '[]')
                FROM (SELECT * FROM diff
                      ORDER BY change = 'changed' DESC, change, source_id COLLATE "C"
                      LIMIT :limit) AS first) AS points
        FROM diff"""
    return _call(connection, query, first, second, limit=limit)[0]


def _call(
    connection: Connection, query: str, first: Ref, second: Ref, **more: Any
) -> list[dict[str, Any]]:
    names = "analysis", "from_version", "algorithm", "to_analysis", "to_version", "to_algorithm"
    parameters = dict(zip(names, first + second, strict=True)) | more
    return [dict(row) for row in connection.execute(text(query), parameters).mappings()]
