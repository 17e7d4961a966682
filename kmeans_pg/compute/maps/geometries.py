"""Shapes on the flat map, which ends at the antimeridian and the poles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate

from kmeans_pg.records import Floats, Shapes

Positions = NDArray[np.intp]

WORLD = shapely.box(-180, -90, 180, 90)


def paths(history: Floats, geodesic: bool) -> Shapes:
    """A MultiLineString for each of k centroids, from their positions (t, k, 2) over time.

    That of a centroid that never moved is empty.
    """
    steps, k, _ = history.shape
    positions = history.transpose(1, 0, 2)
    moved = np.ones((k, steps), dtype=bool)
    moved[:, 1:] = (positions[:, 1:] != positions[:, :-1]).any(axis=2)
    moved[:, 0] = moved[:, 1:].any(axis=1)
    parts, owners = lines(positions[moved], np.nonzero(moved)[0], geodesic)
    return collect(shapely.multilinestrings, parts, owners, k)


def lines(vertices: Floats, owners: Positions, geodesic: bool) -> tuple[Shapes, Positions]:
    """LineStrings through each owner's run of vertices, cut at the antimeridian, and whose."""
    starts = np.diff(owners, prepend=-1) != 0
    if geodesic:
        after = np.flatnonzero(~starts & (np.abs(np.diff(vertices[:, 0], prepend=0)) > 180))
        (x0, y0), (x1, y1) = vertices[after - 1].T, vertices[after].T
        edge = np.copysign(180, x0)
        span = x1 + 2 * edge - x0
        y = y0 + (y1 - y0) * np.divide(edge - x0, span, out=np.zeros_like(span), where=span != 0)
        at = np.repeat(after, 2)
        vertices = np.insert(vertices, at, np.column_stack([edge, y, -edge, y]).reshape(-1, 2), 0)
        owners = np.insert(owners, at, owners[at])
        starts = np.insert(starts, at, np.tile([False, True], len(after)))
    parts = np.empty(starts.sum(), dtype=object)
    shapely.linestrings(vertices, indices=np.cumsum(starts) - 1, out=parts)
    real = shapely.length(parts) > 0
    return parts[real], owners[starts][real]


def wrap(polygons: Shapes) -> Shapes:
    """Polygons with whatever lies past the antimeridian brought round, and cut at the poles."""
    wrapped = polygons.copy()
    for i in np.flatnonzero((np.abs(shapely.bounds(polygons)) > (180, 90, 180, 90)).any(axis=1)):
        turns = [translate(polygons[i], x) for x in (-360, 0, 360)]
        wrapped[i] = shapely.union_all(shapely.intersection(turns, WORLD))
    return wrapped


def multipolygons(shapes: Shapes) -> Shapes:
    """The polygons of each shape, without the lines and points that cutting can leave."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    real = (shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)
    return collect(shapely.multipolygons, parts[real], owners[real], len(shapes))


def jitter(*shape: int) -> Floats:
    """Numbers from 0 to 1 with no pattern, the same everywhere and always, for breaking ties."""
    return (np.arange(np.prod(shape)) ** 1.5 * math.e % 1).reshape(shape)


def collect(build: Callable[..., Any], parts: Shapes, owners: Positions, count: int) -> Shapes:
    """One multi-part geometry for each of `count` owners, empty for those with no parts."""
    collected = np.full(count, build([None]), dtype=object)
    if len(parts):
        build(parts, indices=owners, out=collected)
    return collected
