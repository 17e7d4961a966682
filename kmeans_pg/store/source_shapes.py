"""A source's lines and polygons: from well-known binary to shapes, and the point for each."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from sqlalchemy import Connection

from kmeans_pg.compute.runtime.threads import side_by_side
from kmeans_pg.compute.shapes.cleaning import clean, transformed
from kmeans_pg.records import Floats, Shapes, is_finite
from kmeans_pg.store import reprojection
from kmeans_pg.store.connection import driver, postgis_schema

_BATCH = 20_000  # Shapes that are worked on together.
_SMALL = 0.1  # Degrees. In a smaller geography, a great circle is a straight line.
_EACH = """
SELECT {postgis}.ST_AsBinary({expression})
FROM unnest(%(shapes)b::bytea[]) WITH ORDINALITY AS given(wkb, n),
     {postgis}.ST_GeomFromWKB(wkb, %(srid)s::integer) AS shape ORDER BY n"""
_PLACE = "kmeans_store.try_place(shape, %(geodesic)s, %(spherical)s, %(target)s)"
_GREAT_CIRCLES = "kmeans_store.with_great_circles(shape)"


class Space(NamedTuple):
    target: int  # The SRID to bring shapes to. 0 leaves them as they are.
    geodesic: bool
    spherical: bool  # They are stored as geography.


class Placed(NamedTuple):
    shapes: Shapes
    locations: Floats  # (n, 2). NaN if it cannot be transformed, and infinite if it is not finite.


def read(
    connection: Connection, wkb: NDArray[np.object_], srids: NDArray[np.float64], space: Space
) -> Placed:
    found = Placed(np.empty(len(wkb), object), np.empty((len(wkb), 2)))
    for srid, rows in _batches(srids):
        shapes = shapely.from_wkb(wkb[rows], on_invalid="fix")
        for whole, part in zip(found, _place(connection, shapes, srid, space), strict=True):
            whole[rows] = part
    return found


def _batches(srids: NDArray[np.float64]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    for srid in np.unique(srids):
        rows = np.flatnonzero(srids == srid)
        yield from ((int(srid), part) for part in np.split(rows, range(_BATCH, len(rows), _BATCH)))


@np.errstate(invalid="ignore")
def _place(connection: Connection, given: Shapes, srid: int, space: Space) -> Placed:
    """An ordinary shape stands at its centroid. kmeans_store.place knows about all others."""

    def ask(expression: str, shapes: Shapes) -> Shapes:
        values = space._asdict() | {"shapes": shapely.to_wkb(shapes).tolist(), "srid": srid}
        postgis = postgis_schema(connection).replace("%", "%%")
        query = _EACH.format(expression=expression, postgis=postgis)
        rows = driver(connection).execute(query, values, binary=True)
        return shapely.from_wkb([wkb for (wkb,) in rows], on_invalid="fix")

    shapes, is_moved = given.copy(), srid not in (0, space.target)
    west, south, east, north = shapely.bounds(given).T
    finite = is_finite(west) & is_finite(east) & is_finite(south) & is_finite(north)
    finite &= is_finite(shapely.length(given))
    shapes[~finite] = None
    is_odd = shapely.get_type_id(given) == shapely.GeometryType.GEOMETRYCOLLECTION
    is_odd |= is_moved and not space.geodesic
    if space.spherical:
        is_large = finite & (np.maximum(east - west, north - south) >= _SMALL)
        shapes[is_large] = ask(_GREAT_CIRCLES, given[is_large])
        is_odd |= is_large | (shapely.get_dimensions(given) < 2)
    if is_moved:
        shapes = transformed(
            shapes, lambda xy: reprojection.points(connection, xy, srid, space.target)
        )
    bounds = shapely.bounds(shapes)  # First, as GEOS may fill in a shape's box on its first use.
    centroids, valid = side_by_side(
        partial(shapely.centroid, shapes), partial(shapely.is_valid, shapes.copy())
    )
    locations = shapely.bounds(centroids)[:, :2]
    is_odd |= ~valid | ((locations < bounds[:, :2]) | (locations > bounds[:, 2:])).any(axis=1)
    if space.geodesic:
        is_odd |= (bounds[:, 2] - bounds[:, 0] > 180) | (np.abs(locations[:, 0]) > 180)
    if (is_odd := is_odd & ~shapely.is_missing(shapes)).any():
        locations[is_odd] = shapely.bounds(ask(_PLACE, given[is_odd]))[:, :2]
    locations[~finite] = np.inf
    return Placed(clean(shapes, valid, space.geodesic), locations)
