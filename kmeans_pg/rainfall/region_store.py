"""A version's regional frequency analysis.

A region is a row of `regions` with its cluster's `name`, and lists of rows under `fits`,
`growth_curve` and `stations`. Each station has its `return_levels`.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

from kmeans_pg.rainfall import region_tables
from kmeans_pg.records import Header
from kmeans_pg.store import reporting, stored, tables
from kmeans_pg.store.connection import driver

Row = dict[str, Any]

_MEMBERS = """
    SELECT a.cluster_id, a.source_id, coalesce(a.label, a.source_id), a.geom::text, m.years, m.rain
    FROM kmeans.assignments AS a,
    LATERAL (SELECT array_agg(year ORDER BY year) AS years, array_agg(rain ORDER BY year) AS rain
             FROM ghcnd.annual_maxima WHERE id = a.source_id) AS m
    WHERE (a.analysis, a.version, a.algorithm) = (%s, %s, %s) AND m.years IS NOT NULL
    ORDER BY a.source_id COLLATE "C"
"""


class Member(NamedTuple):
    """A point of a version that is a station with annual maxima."""

    cluster_id: int | None
    source_id: str
    label: str
    geom: str
    years: list[int]
    maxima: list[float]


def members(connection: Connection, version: Header, algorithm: str) -> list[Member]:
    key = version.analysis, version.number, algorithm
    return [Member(*row) for row in driver(connection).execute(_MEMBERS, key, binary=True)]


def write(connection: Connection, version: Header, algorithm: str, regions: list[Row]) -> None:
    stations = _children(regions, "stations", "cluster_id")
    stations = [station | {"station": number} for number, station in enumerate(stations)]
    key = {"analysis": version.analysis, "version": version.number, "algorithm": algorithm}
    for table, rows in (
        (region_tables.regions, regions),
        (region_tables.region_fits, _children(regions, "fits", "cluster_id")),
        (region_tables.growth_curves, _children(regions, "growth_curve", "cluster_id")),
        (region_tables.region_stations, stations),
        (region_tables.return_levels, _children(stations, "return_levels", "station")),
    ):
        names = [column.name for column in table.c if column.server_default is None]
        if rows:
            connection.execute(table.insert(), [{n: r.get(n) for n in names} | key for r in rows])


def read(connection: Connection, version: Header) -> list[Row]:
    """The regions that are stored, by algorithm and cluster."""

    def grouped(table: Table, parent: str) -> dict[tuple[str, int], list[Row]]:
        names = [c.name for c in table.c if c.name not in ("analysis", "version", "geom")]
        groups = defaultdict(list)
        for row in stored.rows(connection, version, table, *names):
            groups[row.pop("algorithm"), row.pop(parent)].append(row)
        return groups

    regions = stored.rows(connection, version, region_tables.regions)
    clusters = stored.rows(connection, version, tables.clusters, "algorithm", "cluster_id", "name")
    names = {(row["algorithm"], row["cluster_id"]): row["name"] for row in clusters}
    given = reporting.names(connection, version)
    fits = grouped(region_tables.region_fits, "cluster_id")
    curves = grouped(region_tables.growth_curves, "cluster_id")
    stations = grouped(region_tables.region_stations, "cluster_id")
    levels = grouped(region_tables.return_levels, "station")
    for region in regions:
        key = region["algorithm"], region["cluster_id"]
        region["name"] = given.get(region["algorithm"], {}).get(region["cluster_id"], names[key])
        region |= {"fits": fits[key], "growth_curve": curves[key], "stations": stations[key]}
        for station in stations[key]:
            station["return_levels"] = levels[region["algorithm"], station.pop("station")]
    return sorted(regions, key=lambda region: version.algorithms.index(region["algorithm"]))


def _children(parents: Iterable[Row], name: str, link: str) -> list[Row]:
    return [child | {link: parent[link]} for parent in parents for child in parent.get(name, ())]
