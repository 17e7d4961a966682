"""Finding map layers, and storing their styles where QGIS looks for them."""

from psycopg import errors
from psycopg.sql import SQL, Identifier
from pyproj import CRS
from pyproj.exceptions import CRSError
from sqlalchemy import Connection

from kmeans_pg.errors import DatabaseError, DataError
from kmeans_pg.records import Header, Layer, LegendEntry
from kmeans_pg.spec import Ref
from kmeans_pg.store import stored, tables
from kmeans_pg.store.connection import driver, lock

STYLE_NAME = "kmeans-pg"

_LAYERS = """
    SELECT name, kind, geometry_type FROM kmeans.layers
    WHERE analysis = %s AND algorithm = %s ORDER BY kind <> 'points', kind"""
_CRS = """
    SELECT CASE auth_name WHEN 'EPSG' THEN 'EPSG:' || auth_srid
           ELSE coalesce(nullif(srtext, ''), proj4text) END
    FROM spatial_ref_sys WHERE srid = %s"""

# The table as QGIS itself makes it.
_CREATE_STYLES = """
    CREATE TABLE public.layer_styles (
        id serial PRIMARY KEY, f_table_catalog varchar, f_table_schema varchar,
        f_table_name varchar, f_geometry_column varchar, stylename text, styleqml xml,
        stylesld xml, useasdefault boolean, description text,
        owner varchar(63) DEFAULT CURRENT_USER, ui xml,
        update_time timestamp DEFAULT CURRENT_TIMESTAMP, type varchar);
    GRANT SELECT ON public.layer_styles TO PUBLIC"""
_OF_LAYER = """(f_table_catalog, f_table_schema, f_table_name)
             = (current_database(), 'kmeans_layers', %(layer)s::text)"""
_DELETE_STYLE = f"DELETE FROM public.layer_styles WHERE {_OF_LAYER} AND stylename = %(style)s"
_INSERT_STYLE = f"""
    INSERT INTO public.layer_styles (f_table_catalog, f_table_schema, f_table_name,
                                     f_geometry_column, stylename, styleqml, useasdefault)
    SELECT current_database(), 'kmeans_layers', %(layer)s::text, 'geom', %(style)s, %(qml)s::xml,
           NOT EXISTS (SELECT FROM public.layer_styles WHERE {_OF_LAYER} AND useasdefault)"""


def algorithms(version: Header, ref: Ref) -> list[str]:
    """The one that the reference names, or else all, with the main one first."""
    every = dict.fromkeys([version.main_algorithm, *version.algorithms])
    return [ref.algorithm] if ref.algorithm else list(every)


def of_result(
    connection: Connection, version: Header, algorithm: str, *, following: bool = False
) -> list[Layer]:
    """The layers of one result: those that stay on it, or those that follow the current version."""
    query = driver(connection).execute
    crs = _crs(connection, version.srid)
    rows = stored.rows(
        connection, version, tables.clusters, *LegendEntry._fields, algorithm=algorithm
    )
    clusters = [LegendEntry(**row) for row in rows]
    this_result = SQL("analysis = {} AND version = {} AND algorithm = {}").format(
        version.analysis, version.number, algorithm
    )
    found = []
    for name, kind, geometry_type in query(_LAYERS, [version.analysis, algorithm]).fetchall():
        every_version = Identifier("kmeans", f"map_{kind}")
        relation = Identifier("kmeans_layers", name) if following else every_version
        first = query(SQL("SELECT * FROM {} WHERE {} LIMIT 1").format(every_version, this_result))
        layer = Layer(
            name=name,
            algorithm=algorithm,
            kind=kind,
            geometry_type=geometry_type,
            srid=version.srid,
            crs=crs,
            geodesic=version.spec["space"] == "geodesic",
            relation=relation.as_string(),
            filter="" if following else this_result.as_string(),
            columns=[column.name for column in first.description or ()],
            is_empty=not first.rowcount,
            clusters=clusters,
        )
        found.append(layer)
    return found


def _crs(connection: Connection, srid: int) -> str | None:
    (definition,) = driver(connection).execute(_CRS, [srid]).fetchone() or (None,)
    try:
        return definition and CRS(definition).srs
    except CRSError:
        raise DataError(
            f"PROJ cannot read the definition of SRID {srid}.", "Mend it in spatial_ref_sys."
        ) from None


def address(connection: Connection) -> dict[str, str]:
    """The libpq parameters with which QGIS reaches this database. No secret is among them."""
    info = driver(connection).info
    given = info.get_parameters()
    if "service" in given:
        return {"service": given["service"], "dbname": info.dbname}
    found = {"dbname": info.dbname, "host": info.host, "port": str(info.port), "user": info.user}
    return found | {key: given[key] for key in given.keys() & {"sslmode"}}


def store_styles(connection: Connection, styles: dict[str, str]) -> None:
    """Replace our own style of each layer. It is the default unless the user has chosen one."""
    lock(connection, "styles")
    query = driver(connection).execute
    try:
        if query("SELECT to_regclass('public.layer_styles')").fetchone() == (None,):
            query(_CREATE_STYLES)
        for name, qml in styles.items():
            row = {"layer": name, "style": STYLE_NAME, "qml": qml}
            query(_DELETE_STYLE, row)
            query(_INSERT_STYLE, row)
    except errors.InsufficientPrivilege:
        raise DatabaseError(
            "This role may not create or change public.layer_styles.",
            "Have an administrator store the styles, or leave out --store-styles.",
        ) from None
