"""Bringing a source's shapes into the one form that `Snapshot.shapes` has."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry
from shapely.affinity import translate

from kmeans_pg.records import Flags, Floats, Shapes, Snapshot, is_finite

# An edge that spans more degrees of longitude goes the other way round the globe. A box may well
# be wider than half the world. kmeans_store.lonlat_centroid in sql/49_places.sql has the same.
_LONGEST_LINE, _LONGEST_BORDER = 180, 269.9


def attach(rows: Snapshot, geodesic: bool) -> Snapshot:
    """The rows with their shapes and hashes, or with neither if each is one point.

    The shapes must be `clean`. None stands for the row's location.
    """
    if rows.shapes is None or (shapely.get_num_coordinates(rows.shapes) <= 1).all():
        return replace(rows, shapes=None)
    shapes = shapes_of(rows, geodesic)
    hashes = b"".join(
        hashlib.sha1(wkb).digest()[:8] for wkb in shapely.to_wkb(shapes, byte_order=1)
    )
    return replace(rows, shapes=shapes, shape_hashes=np.frombuffer(hashes, "<i8"))


def shapes_of(rows: Snapshot, geodesic: bool) -> Shapes:
    """Each row's shape, which is a point where it has none."""
    shapes = np.empty(len(rows), object) if rows.shapes is None else rows.shapes.copy()
    missing = shapely.is_missing(shapes)
    shapes[missing] = clean(shapely.points(rows.locations[missing]), missing[missing], geodesic)
    return shapes


def transformed(shapes: Shapes, transform: Callable[[Floats], Floats]) -> Shapes:
    """The shapes in 2D, with every vertex moved. None for a shape if one of its vertices fails."""
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    xy = transform(xy)
    failed = ~(is_finite(xy[:, 0]) & is_finite(xy[:, 1]))
    xy[failed] = 0
    shapes = shapely.set_coordinates(shapes.copy(), xy)
    shapes[owners[failed]] = None
    return shapes


def clean(shapes: Shapes, valid: Flags, geodesic: bool) -> Shapes:
    """The shapes, repaired where they are not `valid`, and on the globe cut at the antimeridian."""
    west, south, east, north = shapely.bounds(shapes).T
    crosses = geodesic & ((west < -180) | (east > 180) | (east - west > 180))
    crosses &= (np.maximum(-west, east) <= 361) & (np.maximum(-south, north) <= 91)
    shapes, invalid = shapes.copy(), ~valid & ~crosses
    shapes[invalid] = repaired(shapes[invalid])
    for i in np.flatnonzero(crosses):
        shapes[i] = _cut_at_antimeridian(shapes[i])
    return shapes


def repaired(shapes: Shapes) -> Shapes:
    """Parts that overlap are merged. A shape with no area or length gets a very little."""
    mended = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    for i in np.flatnonzero(shapely.is_empty(mended) & ~shapely.is_empty(shapes)):
        xy = shapely.get_coordinates(shapes[i])
        little = 1e-11 * max(1, np.abs(xy).max())
        if shapely.get_dimensions(shapes[i]) == 2:
            mended[i] = shapely.buffer(shapes[i].convex_hull, little, cap_style="square")
        else:
            mended[i] = shapely.LineString([xy[0], xy[0] + little])
    return mended


def single_parts(shapes: Shapes) -> tuple[Shapes, NDArray[np.intp]]:
    """The points, lines and polygons that shapes are made of, and whose each one is."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
    filled = ~shapely.is_empty(shapes)
    return shapes[filled], owners[filled]


def _cut_at_antimeridian(shape: Geometry) -> Geometry:
    pieces = []
    for part in single_parts(np.array([shape]))[0]:
        if part.geom_type == "Polygon":
            shell, *holes = (_folded(_area(ring)) for ring in shapely.get_rings(part))
            pieces.append(shapely.difference(shell, shapely.union_all(holes)) if holes else shell)
        else:
            xy = _unwrapped(shapely.get_coordinates(part), _LONGEST_LINE)
            pieces.append(_folded(shapely.LineString(xy) if len(xy) > 1 else shapely.Point(xy[0])))
    return shapely.union_all(pieces) if len(pieces) > 1 else pieces[0]


def _unwrapped(xy: Floats, longest: float) -> Floats:
    """Vertices with whole turns added, so that no edge jumps across the map."""
    steps = np.diff(xy[:, 0], prepend=xy[0, 0])
    turns = np.cumsum(np.where(np.abs(steps) > longest, np.round(steps / 360), 0))
    return xy - np.outer(turns, (360, 0))


def _area(ring: Geometry) -> Geometry:
    """What a ring encloses. One that goes round the globe encloses the nearer pole."""
    given = shapely.get_coordinates(ring)
    xy = _unwrapped(given, _LONGEST_BORDER)
    is_open = abs(xy[-1, 0] - xy[0, 0]) > 180
    if (is_open or np.ptp(xy[:, 0]) < 1e-9) and np.abs(np.diff(given[:, 0])).max() > 359.999:
        xy = given  # Its edge does run from one side of the map to the other.
    elif is_open:
        pole = np.copysign(90, xy[:, 1].mean())
        xy = np.vstack([xy, (xy[-1, 0], pole), (xy[0, 0], pole)])
    return shapely.Polygon(xy)


def _folded(shape: Geometry) -> Geometry:
    """A connected shape, with what lies beyond ±180° moved to the other side of the map."""
    [shape] = [shape] if shape.is_valid else repaired(np.array([shape]))
    west, _, east, _ = shape.bounds
    first = int((west + 180) // 360)
    turns = range(first, max(first + 1, int(np.ceil((east + 180) / 360))))
    if west >= -180 and east <= 180:
        return shape
    moved = [translate(shape, -360 * turn) for turn in turns]
    parts, _ = single_parts(shapely.intersection(moved, shapely.box(-180, -91, 180, 91)))
    return shapely.union_all(parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shape)])
