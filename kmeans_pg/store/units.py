"""The unit in which a space measures."""

import re

from sqlalchemy import Connection

from kmeans_pg.spec import METRES
from kmeans_pg.store.connection import driver


def metres_per_unit(connection: Connection, srid: int) -> float | None:
    """The length of a projected system's unit. None for degrees, and for an unknown system."""
    query = "SELECT proj4text FROM spatial_ref_sys WHERE srid = %s"
    row = driver(connection).execute(query, [srid]).fetchone()
    match = re.search(r"\+(units|to_meter)=(\S+)", row[0] or "") if row else None
    if not match:
        return None
    return (
        float(match[2])
        if match[1] == "to_meter"
        else (METRES | {"us-ft": 1200 / 3937}).get(match[2])
    )
