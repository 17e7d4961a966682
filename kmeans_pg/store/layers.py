"""What a map needs to know: its layers, and where on Earth they lie."""

from datetime import datetime

from psycopg.sql import SQL, Identifier
from pyproj import CRS
from pyproj.exceptions import CRSError
from sqlalchemy import Connection

from kmeans_pg.algorithms import Capability
from kmeans_pg.errors import DataError
from kmeans_pg.options import duration
from kmeans_pg.records import Floats, Header, Layer, LegendEntry
from kmeans_pg.store import packed_fetch, reporting, stored, tables
from kmeans_pg.store.connection import driver
from kmeans_pg.store.user_queries import directly

MOST_SAMPLED = 20_000

_LAYERS = """
    SELECT name, kind, CASE WHEN k.geometry_type = 'Geometry' THEN kmeans_store.shape_type(%s)
                            ELSE l.geometry_type END, srid
    FROM kmeans.layers AS l JOIN kmeans_store.layer_kinds AS k USING (kind)
    WHERE analysis = %s AND algorithm = %s ORDER BY kind <> 'points', kind"""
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
    query = driver(connection).execute
    crs = crs_of(connection, version.srid)
    rows = stored.rows(
        connection, version, tables.clusters, *LegendEntry._fields, algorithm=algorithm
    )
    clusters = [LegendEntry(**row) for row in reporting.named(connection, version, algorithm, rows)]
    this_result = SQL("analysis = {} AND version = {} AND algorithm = {}").format(
        version.analysis, version.number, algorithm
    )
    unused = set() if version.spec["time"] else {"time", "first_time", "last_time"}
    if Capability.HIERARCHY not in version.capabilities[algorithm]:
        unused |= {"strength", "persistence"}
    within = version.spec["within"] and duration(version.spec["within"]).microseconds / 1e6
    found = []
    listed = query(
        _LAYERS, [version.capabilities[algorithm], version.analysis, algorithm]
    ).fetchall()
    for name, kind, geometry_type, srid in listed:
        relation = every_version = Identifier("kmeans", f"map_{kind}")
        if following:
            relation = Identifier("kmeans_layers", name)
        elif (kind, srid) == ("points", version.srid):  # Only this view has the spatial index.
            relation = Identifier("kmeans_layers", f"{version.analysis}_point_versions")
        first = query(SQL("SELECT * FROM {} WHERE {} LIMIT 1").format(every_version, this_result))
        layer = Layer(
            name=name,
            algorithm=algorithm,
            capabilities=version.capabilities[algorithm],
            kind=kind,
            geometry_type=geometry_type,
            srid=version.srid,
            crs=crs,
            geodesic=version.spec["space"] == "geodesic",
            relation=relation.as_string(),
            filter="" if following else this_result.as_string(),
            columns=[c.name for c in first.description or () if c.name not in unused],
            is_empty=not first.rowcount,
            within=within,
            clusters=clusters,
        )
        found.append(layer)
    return found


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
