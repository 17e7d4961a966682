"""The unit in which a space measures."""

import re

from sqlalchemy import Connection

from kmeans_pg.options import METRES
from kmeans_pg.store.connection import driver


def metres_per_unit(connection: Connection, space: str | None, srid: int) -> float | None:
    """The length of a space's unit. None for a plane of degrees, and for an unknown system."""
    if space == "geodesic":
        return 1.0
    [(definition,)] = driver(connection).execute("SELECT kmeans_store.proj(%s::int)", [srid])
    match = re.search(r"\+(units|to_meter)=(\S+)", definition or "")
    if not match:
        return None
    return (
        float(match[2])
        if match[1] == "to_meter"
        else (METRES | {"us-ft": 1200 / 3937}).get(match[2])
    )
