"""Outlines: a shape round each cluster's points."""

import numpy as np
import shapely

from kmeans_pg.compute.maps import geometries
from kmeans_pg.compute.maps.concave_hull import hull
from kmeans_pg.compute.maps.geometries import Positions
from kmeans_pg.records import NOISE, Floats, Ints, Shapes

POLAR_LATITUDE = 65  # A cluster this far out that spans half the longitudes surrounds its pole.
SMALLEST_DEGREES = 1e-6


def outlines(locations: Floats, labels: Ints, m: int, geodesic: bool) -> Shapes:
    """A MultiPolygon for each of m clusters that covers its locations (n, 2) and follows its bays.

    That of a cluster with no points is empty. Time and memory are linear in n.
    """
    # The narrowest type makes NumPy use a radix sort.
    groups = (labels - NOISE).astype(np.min_scalar_type(m))
    counts = np.bincount(groups, minlength=m + 1)
    points = locations.take(np.argsort(groups, kind="stable")[counts[0] :], axis=0)
    filled = counts[1:] > 0
    sizes = counts[1:][filled]
    shapes = np.full(m, None, dtype=object)
    if len(points):
        shapes[filled] = enclose(points, sizes, geodesic)
    return geometries.multipolygons(shapes)


def enclose(points: Floats, sizes: Positions, geodesic: bool) -> Shapes:
    """A shape round each run of `sizes` points. Longitudes are moved in place, by 360."""
    starts = np.cumsum(sizes) - sizes
    runs = [points[start : start + size] for start, size in zip(starts, sizes, strict=True)]
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    aspect = np.ones_like(low)
    polar = []
    if geodesic:
        middle = (low + high)[:, 1] / 2
        aspect[:, 0] = 1 / np.cos(np.radians(np.clip(middle, -85, 85)))
        for i in np.flatnonzero(high[:, 0] - low[:, 0] > 180):
            low[i, 0], high[i, 0] = _unwrap(runs[i][:, 0])
            if high[i, 0] - low[i, 0] > 180 and abs(middle[i]) > POLAR_LATITUDE:
                polar.append(i)
    detail = np.clip(5 * np.sqrt(sizes), 20, 600)  # Cells across: five between nearby points.
    cell = _cell_sizes(low, high, aspect, detail, geodesic)[:, None] * aspect
    grids = ((high - low) / cell + 1.5).astype(np.intp)
    rings = list(map(hull, runs, low, cell, grids))
    owners = np.repeat(np.arange(len(rings)), list(map(len, rings)))
    vertices = np.concatenate(rings).view(np.float64).reshape(-1, 2) * cell[owners] + low[owners]
    shapes = shapely.polygons(shapely.linearrings(vertices, indices=owners))
    for i in polar:
        shapes[i] = _cap(runs[i], cell[i, 1])
    return geometries.wrap(shapes) if geodesic else shapes


def _unwrap(longitudes: Floats) -> tuple[float, float]:
    """Move the map's seam to the widest gap in the longitudes. Returns their new range."""
    taken = np.flatnonzero(np.bincount((longitudes + 180).astype(np.intp)))
    west = taken[np.diff(taken, prepend=taken[-1] - 360).argmax()] - 180
    if west > taken[0] - 180:
        longitudes[longitudes < west - 0.5] += 360
    return longitudes.min(), longitudes.max()


def _cell_sizes(
    low: Floats, high: Floats, aspect: Floats, detail: Floats, geodesic: bool
) -> Floats:
    """Each cluster's cell height. The smallest clusters take theirs from the typical one."""
    extents = ((high - low) / aspect).max(axis=1)
    cells = extents / detail
    if extents.any():
        least = np.median(cells[extents > 0])
    else:
        least = np.ptp(low, axis=0).max() / 200 or (0.001 if geodesic else 1.0)
    precision = SMALLEST_DEGREES if geodesic else 1e-11 * np.abs([low, high]).max()
    return np.maximum(np.where(extents > least, np.maximum(cells, least / 4), least), precision)


def _cap(points: Floats, margin: float) -> shapely.Polygon:
    """The outline of points that surround a pole: all between it and the outermost of them."""
    side = np.sign(points[0, 1])
    meridians = np.linspace(-180, 180, 73)
    sectors = ((points[:, 0] + 180) // 5).astype(np.intp)
    outermost = np.full(72, np.inf)
    for shift in range(-1, 3):  # A sector's own two meridians, and one more each way to smooth it.
        np.minimum.at(outermost, (sectors + shift) % 72, side * points[:, 1])
    known = np.isfinite(outermost)
    latitudes = np.interp(meridians, meridians[:-1][known], outermost[known], period=360) - margin
    rim = np.column_stack([meridians, side * latitudes])
    return shapely.Polygon([*rim, (180, side * 90), (-180, side * 90)])
