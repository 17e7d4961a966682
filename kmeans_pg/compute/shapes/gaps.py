"""The gap between two shapes, by GEOS. kmeans_store.gap in sql/49_shapes.sql does the same.

GEOS knows only the plane. So on the globe it finds two shapes' nearest points on a flat map that
has true angles where they are, and the distance between those points is then measured in space.
"""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Flags, Floats, Shapes

Positions = NDArray[np.intp]

TOUCH = 0.01  # Metres. On the globe a narrower gap is none, as reprojection moves edges slightly.
_STEP = 0.01  # Between the logarithms of two maps' scales. A gap errs by its square at most.
_BENT = 0.02  # Radians by which meridians turn along a gap, before a polar map suits it better.
_LARGE = 64  # Vertices, from which a shape's edges are worth an index.
_PER_TASK = 4096  # Pairs.


class _Map(NamedTuple):
    """Longitude times `scale` and latitude, in which edges stay straight; or a view of a pole."""

    scale: float = 1.0
    turns: float = 0.0  # Round the globe, by which the second shape of a pair is moved.
    pole: float = 0.0  # 1 or -1, for the stereographic projection.

    def draw(self, shapes: Shapes, turns: float) -> Shapes:
        """New shapes, which this thread alone may prepare."""
        if self.pole:
            return shapely.transform(shapely.segmentize(shapes, 0.25), self._polar)
        return shapely.transform(shapes, lambda xy: np.add(xy, (360 * turns, 0)) * (self.scale, 1))

    def degrees(self, xy: Floats) -> Floats:
        if not self.pole:
            return xy / (self.scale, 1)
        x, y = xy.T
        latitude = self.pole * (np.pi / 2 - 2 * np.arctan(np.hypot(x, y)))
        return np.degrees(np.column_stack([np.arctan2(y, x), latitude]))

    def _polar(self, degrees: Floats) -> Floats:
        longitude, latitude = np.radians(degrees).T
        radius = np.tan(np.minimum(np.pi / 4 - self.pole * latitude / 2, 1.57))
        return np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude)])


def gaps(ones: Shapes, others: Shapes, pairs: Positions, geodesic: bool) -> Floats:
    """The straight distance between `ones[i]` and `others[j]`, for each (i, j) of `pairs`."""
    measure = _on_globe if geodesic else _in_plane
    tasks = np.split(pairs, range(_PER_TASK, len(pairs), _PER_TASK)) if len(pairs) else []
    found = in_threads(lambda part: measure(*_gathered(ones, others, part)), tasks)
    return np.concatenate([np.empty(0), *found])


def _gathered(ones: Shapes, others: Shapes, pairs: Positions) -> tuple[Shapes, Shapes, Positions]:
    """Only the shapes that the pairs use."""
    (firsts, i), (seconds, j) = (np.unique(ends, return_inverse=True) for ends in pairs.T)
    return ones[firsts], others[seconds], np.column_stack([i, j])


def _in_plane(ones: Shapes, others: Shapes, pairs: Positions) -> Floats:
    for shapes in (ones, others):
        large = shapely.get_num_coordinates(shapes) >= _LARGE
        shapes[large] = _Map().draw(shapes[large], 0)
    a, b, apart = _facing(ones, others, pairs)
    found = np.zeros(len(pairs))
    found[apart] = shapely.distance(a[apart], b[apart])
    return found


def _facing(ones: Shapes, others: Shapes, pairs: Positions) -> tuple[Shapes, Shapes, Flags]:
    """Each pair with its larger shape first, and whether they may be apart.

    A large shape is prepared. GEOS then searches an index of its edges, but only if it is a line.
    """
    shapes, pairs = np.append(ones, others), np.add(pairs, (0, len(ones)))
    sizes = shapely.get_num_coordinates(shapes)
    i, j = np.where(sizes[pairs[:, :1]] < sizes[pairs[:, 1:]], pairs[:, ::-1], pairs).T
    large, apart, seconds = sizes[i] >= _LARGE, np.ones(len(pairs), bool), shapes[j]
    used = np.unique(i[large])
    shapely.prepare(shapes[used])
    apart[large] = ~shapely.intersects(shapes[i[large]], seconds[large])
    areas = used[np.isin(shapely.get_type_id(shapes[used]), _POLYGONAL)]
    shapes[areas] = shapely.boundary(shapes[areas])
    shapely.prepare(shapes[areas])
    return shapes[i], seconds, apart


_POLYGONAL = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON


def _on_globe(ones: Shapes, others: Shapes, pairs: Positions) -> Floats:
    a, b = shapely.bounds(ones)[pairs[:, 0]], shapely.bounds(others)[pairs[:, 1]]
    # Wide shapes may be nearest either way round the globe.
    shifts = 360 * np.array([[-1], [0], [1]])
    across = np.maximum(a[:, 0] - b[:, 2] - shifts, b[:, 0] + shifts - a[:, 2])
    way, pair = np.nonzero(across <= 180)
    latitudes = (np.maximum(a[:, 1], b[:, 1]) + np.minimum(a[:, 3], b[:, 3]))[pair] / 2
    maps = np.column_stack([_scale(latitudes), way - 1, np.zeros(len(pair))])
    found, ends = _measure(ones, others, pairs[pair], maps)
    # Now that it is known where the gap lies, a map of that place may find a narrower one.
    latitudes = ends[:, :, 1].mean(axis=1)
    turning = np.radians(np.abs(ends[:, 0, 0] - ends[:, 1, 0])) * np.sin(np.radians(latitudes))
    is_polar = (np.abs(turning) > _BENT) & (np.abs(latitudes) > 30)
    better = np.column_stack([_scale(latitudes), maps[:, 1:]])
    again = (found > 0) & (is_polar | (np.abs(np.log(better[:, 0] / maps[:, 0])) > 1.5 * _STEP))
    better[is_polar] = np.outer(np.sign(latitudes[is_polar]), (0, 0, 1))
    second, _ = _measure(ones, others, pairs[pair[again]], better[again])
    least = np.full(len(pairs), np.inf)
    np.minimum.at(least, np.append(pair, pair[again]), np.append(found, second))
    return np.where(least < TOUCH, 0.0, least)


def _scale(latitudes: Floats) -> Floats:
    """The length of a degree of longitude, in degrees of latitude. Near ones get the same."""
    cosine, e2 = np.cos(np.radians(latitudes.clip(-89.99, 89.99))), globe.ECCENTRICITY_SQUARED
    return np.exp(_STEP * np.round(np.log(cosine * (1 + e2 / (1 - e2) * cosine**2)) / _STEP))


def _measure(ones: Shapes, others: Shapes, pairs: Positions, maps: Floats) -> tuple[Floats, Floats]:
    """Each pair's gap as its map (a row of `_Map`) shows it, and its ends (p, 2, 2) in degrees."""
    ends, keys = np.zeros((len(pairs), 2, 2)), maps @ (1, 10, 100)
    for key in np.unique(keys):
        rows = np.flatnonzero(keys == key)
        flat, (firsts, seconds, own) = _Map(*maps[rows[0]]), _gathered(ones, others, pairs[rows])
        a, b, apart = _facing(flat.draw(firsts, 0), flat.draw(seconds, flat.turns), own)
        xy = shapely.get_coordinates(shapely.shortest_line(a[apart], b[apart]))
        ends[rows[apart]] = flat.degrees(xy).reshape(-1, 2, 2)
    return np.linalg.norm(globe.to_xyz(ends[:, 0]) - globe.to_xyz(ends[:, 1]), axis=1), ends
