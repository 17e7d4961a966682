"""Bringing points to another SRID, in batches, so that a bad one costs the others little."""

import struct

import numpy as np
from sqlalchemy import Connection

from kmeans_pg.records import Floats
from kmeans_pg.store import bulk
from kmeans_pg.store.connection import driver

# kmeans_store.transform in sql/49_places.sql has the same limits.
_FARTHEST = 7e7  # No system puts a place on the Earth farther from its origin.
_TOLERANCE = 1000  # The way back may take another datum shift. Nonsense is off by far more.

_LINE = 1000  # Points that travel as one line, and fail together.
_CALL = "SELECT kmeans_store.transform_vertices(%b, %s, %s)"


def points(connection: Connection, xy: Floats, source: int, target: int) -> Floats:
    """The points (n, 2) in the target SRID. NaN where PROJ fails, or gives nonsense."""

    def checked(given: Floats, found: Floats) -> Floats:
        # Only y has to come back, as x may go round the world.
        back = _unchecked(connection, found, target, source)
        found[~(np.abs(back[:, 1] - given[:, 1]) <= _TOLERANCE)] = np.nan
        return found

    found = np.full_like(xy, np.nan)
    near = (np.abs(xy[:, 0]) <= _FARTHEST) & (np.abs(xy[:, 1]) <= _FARTHEST)
    if not near.any():
        return found
    xy = xy if near.all() else xy[near]
    moved = _unchecked(connection, xy, source, target)
    # If a grid over their box comes back, the points need no check of their own.
    axes = (np.linspace(axis.min(), axis.max(), 17) for axis in xy.T)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    if (
        len(xy) <= len(grid)
        or np.isnan(checked(grid, _unchecked(connection, grid, source, target))).any()
    ):
        moved = checked(xy, moved)
    if len(moved) == len(found):
        return moved
    found[near] = moved
    return found


def _unchecked(connection: Connection, xy: Floats, source: int, target: int) -> Floats:
    lines = np.split(xy, range(_LINE, len(xy), _LINE))
    with driver(connection).cursor(binary=True) as cursor:
        cursor.executemany(_CALL, ((_wkb(line), source, target) for line in lines), returning=True)
        packed = [cursor.fetchall()[0][0]]
        while cursor.nextset():
            packed.append(cursor.fetchall()[0][0])
    return bulk.numbers(b"".join(packed), "f8").reshape(-1, 2)


def _wkb(xy: Floats) -> bytes:
    """A line through the points, or the only point."""
    header = struct.pack("<BII", 1, 2, len(xy)) if len(xy) > 1 else struct.pack("<BI", 1, 1)
    return header + xy.astype("<f8").tobytes()
