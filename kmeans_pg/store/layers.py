"""What a map needs to know: its layers, and where on Earth they lie."""

from datetime import datetime

from psycopg.rows import dict_row
from psycopg.sql import SQL
from pyproj import CRS
from pyproj.exceptions import CRSError
from sqlalchemy import Connection

from kmeans_pg.errors import DataError
from kmeans_pg.records import Floats, Header, Layer, LegendEntry
from kmeans_pg.store import packed_fetch, reporting, stored, tables
from kmeans_pg.store.connection import driver
from kmeans_pg.store.user_queries import directly

MOST_SAMPLED = 20_000

_LAYERS = "SELECT * FROM kmeans_store.layers_of(kmeans_store.find_run(%s, %s, %s), %s)"
_CRS = """
    SELECT CASE auth_name WHEN 'EPSG' THEN 'EPSG:' || auth_srid
           ELSE coalesce(nullif(srtext, ''), proj4text) END
    FROM spatial_ref_sys WHERE srid = %s"""
_EXTENT_SAMPLE = SQL("""
    FROM (SELECT geom FROM kmeans.map_points
          WHERE (analysis, version, algorithm) = ({analysis}, {number}, {algorithm})
            AND fid % {step} = 0
          UNION ALL
          SELECT (ST_DumpPoints(ST_BoundingDiagonal(geom, true))).geom FROM kmeans.map_shapes
          WHERE (analysis, version, algorithm) = ({analysis}, {number}, {algorithm})
            AND fid % {step} = 0
          UNION ALL
          (SELECT (ST_DumpPoints(outline)).geom
           FROM (SELECT outline FROM kmeans_store.clusters
                 WHERE (analysis, version, algorithm) = ({analysis}, {number}, {algorithm})
                   AND {step} > 1
                 ORDER BY radius DESC LIMIT 1000) AS widest)) AS extent_sample""")


def of_result(
    connection: Connection, version: Header, algorithm: str, *, following: bool = False
) -> list[Layer]:
    """The layers of one result: those that stay on it, or those that follow the current version."""
    crs = crs_of(connection, version.srid)
    rows = stored.rows(
        connection, version, tables.clusters, *LegendEntry._fields, algorithm=algorithm
    )
    clusters = [LegendEntry(**row) for row in reporting.named(connection, version, algorithm, rows)]
    with driver(connection).cursor(row_factory=dict_row) as cursor:
        cursor.execute(_LAYERS, [version.analysis, version.number, algorithm, following])
        return [Layer(**row, crs=crs, clusters=clusters) for row in cursor]


def crs_of(connection: Connection, srid: int) -> str | None:
    (definition,) = driver(connection).execute(_CRS, [srid]).fetchone() or (None,)
    try:
        return definition and CRS(definition).srs
    except CRSError:
        raise DataError(
            f"PROJ cannot read the definition of SRID {srid}.", "Mend it in spatial_ref_sys."
        ) from None


def extent_sample(connection: Connection, version: Header) -> Floats:
    """Some places (m, 2) that span a version's points.

    Among many points, they are a sample, and the main outlines, which reach the strays.
    """
    step = 1 + version.n_points // MOST_SAMPLED
    rows = _EXTENT_SAMPLE.format(
        step=step,
        analysis=version.analysis,
        number=version.number,
        algorithm=version.main_algorithm,
    )
    fields = {"places": packed_fetch.point(SQL("geom"))}
    return packed_fetch.fetch(directly(connection), fields, rows, MOST_SAMPLED)["places"]


def period(connection: Connection, version: Header) -> tuple[datetime, datetime]:
    """The first and the last time of a version's points."""
    query = """SELECT min(time), max(time) FROM kmeans.assignments
               WHERE (analysis, version, algorithm) = (%s, %s, %s)"""
    result = [version.analysis, version.number, version.main_algorithm]
    [(first, last)] = driver(connection).execute(query, result)
    return first, last
