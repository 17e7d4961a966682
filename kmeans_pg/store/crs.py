"""The SRID for a file's coordinate reference system."""

import re
import warnings
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.store.connection import driver, lock
from kmeans_pg.tabular import Table

if TYPE_CHECKING:
    from pyproj import CRS

_FIRST_OWN, _LAST_OWN = 910_000, 998_999  # PostGIS leaves these to users, and dumps them.
_NAMES_A_FILE = re.compile(r"PARAMETERFILE|(grids|init|file|model)=(?!@null\b)", re.IGNORECASE)
_SAY_SRID = "Pass its EPSG code as --srid, or save the file in another system."


def srid_for(connection: Connection, table: Table) -> tuple[int, str | None]:
    """The SRID to store in, and the definition to transform from if that is another system.

    A system that spatial_ref_sys lacks is added to it, if the role may.
    """
    query = driver(connection).execute
    known = "SELECT FROM spatial_ref_sys WHERE srid = %s"
    if isinstance(table.crs, int) and (not table.crs or query(known, [table.crs]).rowcount):
        return table.crs, None
    crs = _parsed(table)
    if crs.is_engineering:
        progress.note(f"{table.source} is on a local plane, which is SRID 0.")
        return 0, None
    if srid := _standard(connection, crs):
        return srid, None
    definition = crs.to_wkt()
    _check_names_no_file(table, definition)
    lock(connection, "spatial_ref_sys")
    if srid := _added(connection, crs):
        return srid, None
    [(may_add,)] = query("SELECT has_table_privilege('spatial_ref_sys', 'INSERT')")
    if not may_add:
        progress.warn(
            f"The coordinate system of {table.source} is not in spatial_ref_sys, and this role may "
            "not add it. The geometries are transformed to SRID 4326. To keep the system, have "
            "an administrator load the file once."
        )
        return 4326, definition
    with warnings.catch_warnings(action="ignore"):  # That a PROJ string says less than WKT.
        proj = crs.to_proj4()
    [(srid,)] = query(
        """INSERT INTO spatial_ref_sys (srid, srtext, proj4text)
           SELECT coalesce(max(srid) + 1, %(first)s), %(wkt)s, %(proj)s FROM spatial_ref_sys
           WHERE srid BETWEEN %(first)s AND %(last)s RETURNING srid""",
        {"first": _FIRST_OWN, "last": _LAST_OWN, "wkt": _short_wkt(crs), "proj": proj},
    )
    progress.note(f"Added the coordinate system of {table.source} to spatial_ref_sys as {srid}.")
    return srid, None


def _parsed(table: Table) -> "CRS":
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    _check_names_no_file(table, str(table.crs))
    try:
        return CRS(table.crs)
    except CRSError:
        if isinstance(table.crs, int):
            problem = f"SRID {table.crs} is not in spatial_ref_sys."
            raise OptionError(problem, "Give an EPSG code.") from None
        raise DataError(f"The coordinate system of {table.source} is unknown.", _SAY_SRID) from None


def _check_names_no_file(table: Table, definition: str) -> None:
    """PROJ would open it, here or on the server."""
    if _NAMES_A_FILE.search(definition):
        raise DataError(f"The coordinate system of {table.source} needs another file.", _SAY_SRID)


def _standard(connection: Connection, crs: "CRS") -> int | None:
    """The SRID of an authority's system that is the same. PostGIS always has x first."""
    from pyproj import CRS

    if crs.equals("EPSG:4326", ignore_axis_order=True):
        return 4326
    for match in crs.list_authority(min_confidence=25)[:10]:
        known = CRS.from_authority(match.auth_name, match.code)
        if match.confidence >= 70 or crs.equals(known, ignore_axis_order=True):
            found = driver(connection).execute(
                """SELECT min(srid) FROM spatial_ref_sys
                   WHERE upper(auth_name) = %s AND auth_srid::text = %s""",
                [match.auth_name, match.code],
            )
            if srid := found.fetchall()[0][0]:
                return srid
    return None


def _added(connection: Connection, crs: "CRS") -> int | None:
    found = driver(connection).execute(
        "SELECT min(srid) FROM spatial_ref_sys WHERE srtext = %s", [_short_wkt(crs)]
    )
    return found.fetchall()[0][0]


def _short_wkt(crs: "CRS") -> str:
    """In the version that spatial_ref_sys has, if that can say it."""
    from pyproj.exceptions import CRSError

    try:
        return crs.to_wkt("WKT1_GDAL")
    except CRSError:
        return crs.to_wkt()
