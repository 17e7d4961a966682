"""How near two shapes may be, and how near they surely are, by their boxes and vertices.

That settles most pairs, so few are left for GEOS to measure.

On the globe a place is its longitude, its distance r from the axis and its height z along it. The
straight distance is then √(Δr² + Δz² + 4 r r' sin²(Δlongitude / 2)), which has no seam.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_chunks, in_threads
from kmeans_pg.compute.shapes.gaps import TOUCH, Positions, gaps
from kmeans_pg.records import Flags, Floats, Shapes, Times

LOW, HIGH = range(2)
TIME, LONGITUDE, X, Y, FEATURES = range(5)  # A box's columns. On the globe, X is r and Y is z.

_MOST_VERTICES = 500  # Of one shape, that are tried.


class Extents(NamedTuple):
    """What kernels know of n shapes."""

    boxes: Floats  # (n, 2, columns)
    spans: Positions  # (n, 2): where each one's vertices start and end
    bulges: Floats  # (n,): how far each may reach out of its vertices' hull, as the globe is round
    vertices: Floats  # (v, 3)


class ShapeRows(NamedTuple):
    """Shapes with all else that sets how near they are."""

    shapes: Shapes
    extents: Extents
    geodesic: bool
    known: dict[tuple[int, int], float]  # Gaps to large shapes, by their first vertices.

    @classmethod
    def of(
        cls, shapes: Shapes, geodesic: bool, features: Floats, times: Times | None = None
    ) -> "ShapeRows":
        """`features` (n, f) are scaled, so that their differences count like distances."""
        xy, counts = shapely.get_coordinates(shapes), shapely.get_num_coordinates(shapes)
        ends = np.cumsum(counts, dtype=np.intp)
        starts, boxes = ends - counts, np.zeros((len(shapes), 2, FEATURES + features.shape[1]))
        boxes[:, :, FEATURES:] = features[:, None]
        boxes[:, :, TIME] = 0 if times is None else times[:, None]
        embed = globe.to_xyz if geodesic else partial(np.pad, pad_width=((0, 0), (0, 1)))
        vertices = in_chunks(lambda part: embed(xy[part]), len(xy))
        corners = shapely.bounds(shapes).reshape(-1, 2, 2)
        boxes[:, :, LONGITUDE:FEATURES] = _cylindrical(corners) if geodesic else _flat(corners)
        angles = geodesic * np.radians(corners[:, HIGH] - corners[:, LOW]).sum(axis=1)
        bulges, spans = globe.EQUATORIAL_RADIUS / 4 * angles**2, np.column_stack([starts, ends])
        return cls(shapes, Extents(boxes, spans, bulges, vertices), geodesic, {})

    def take(self, rows: Positions | Flags) -> "ShapeRows":
        boxes, spans, bulges, vertices = self.extents
        extents = Extents(boxes[rows], spans[rows], bulges[rows], vertices)
        return self._replace(shapes=self.shapes[rows], extents=extents)

    def squares(self, others: "ShapeRows", pairs: Positions, tolerance: float = 0) -> Floats:
        """Each pair's squared distance. It may be too large by the share `tolerance`."""
        pairs, bounds = np.ascontiguousarray(pairs), np.empty((len(pairs), 3))
        parts = [slice(at, at + 2**16) for at in range(0, len(pairs), 2**16)]
        in_threads(lambda p: _bound(self.extents, others.extents, pairs[p], bounds[p]), parts)
        least, most, features = bounds.T
        unsure = most + features > (least + features) * (1 + tolerance) ** 2
        measured = self._gaps(others, pairs[unsure]) ** 2
        # A flat map may take the second nearest points for the nearest, so a bound can be lower.
        most[unsure] = np.minimum(most[unsure], measured)
        return np.where(most < self.geodesic * TOUCH**2, 0, most) + features

    def _gaps(self, others: "ShapeRows", pairs: Positions) -> Floats:
        """A gap to a large shape is slow to measure and is often asked for again, so it is kept."""
        spans = np.stack([self.extents.spans[pairs[:, 0]], others.extents.spans[pairs[:, 1]]], 1)
        is_large = (np.diff(spans) > _MOST_VERTICES).any(axis=(1, 2))
        kept = np.flatnonzero(is_large & (others.known is self.known))
        keys, found = [(i, j) for i, j in spans[kept, :, 0].tolist()], np.full(len(pairs), np.nan)
        found[kept] = [self.known.get(key, np.nan) for key in keys]
        new = np.isnan(found)
        found[new] = gaps(self.shapes, others.shapes, pairs[new], self.geodesic)
        self.known.update(zip(keys, found[kept].tolist(), strict=True))
        return found


def _flat(corners: Floats) -> Floats:
    return np.pad(corners, ((0, 0), (0, 0), (1, 0)))


def _cylindrical(corners: Floats) -> Floats:
    """Boxes (n, 2, 2) in degrees as boxes of longitude, r and z."""
    meridian = globe.to_xyz(corners.reshape(-1, 2).clip(-90, 90) * (0, 1)).reshape(-1, 2, 3)
    (south, north), z = meridian[..., 0].T, meridian[..., 2]
    widest = np.where(z[:, 0] * z[:, 1] < 0, globe.EQUATORIAL_RADIUS, np.maximum(south, north))
    r = np.column_stack([np.minimum(south, north), widest])
    return np.stack([np.radians(corners[..., 0]), r, z], axis=-1)


@kernel
def _bound(ones: Extents, others: Extents, pairs: Positions, bounds: Floats) -> None:
    """The least and the most that each squared gap may be, and what features add to it."""
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        least, bounds[pair, 1] = vertex_squares(ones, i, others, j, 0.0)
        bounds[pair, 0] = max(least, box_square(ones.boxes, i, others.boxes, j))
        bounds[pair, 2] = feature_square(ones.boxes, i, others.boxes, j)


@inline
def feature_square(a: Floats, i: int, b: Floats, j: int) -> float:
    total = 0.0
    for c in range(FEATURES, a.shape[2]):
        total += max(0.0, a[i, LOW, c] - b[j, HIGH, c], b[j, LOW, c] - a[i, HIGH, c]) ** 2
    return total


@inline
def box_square(a: Floats, i: int, b: Floats, j: int) -> float:
    """No two places in two boxes are nearer than this, squared."""
    dx = max(0.0, a[i, LOW, X] - b[j, HIGH, X], b[j, LOW, X] - a[i, HIGH, X])
    dy = max(0.0, a[i, LOW, Y] - b[j, HIGH, Y], b[j, LOW, Y] - a[i, HIGH, Y])
    east = a[i, LOW, LONGITUDE] - b[j, HIGH, LONGITUDE]
    west = b[j, LOW, LONGITUDE] - a[i, HIGH, LONGITUDE]
    half = max(0.0, min(max(east, west), 2 * np.pi + min(east, west))) / 2
    sine = half - half**3 / 6
    return dx * dx + dy * dy + 4 * sine * a[i, LOW, X] * sine * b[j, LOW, X]


@inline
def vertex_squares(
    ones: Extents, i: int, others: Extents, j: int, enough: float
) -> tuple[float, float]:
    """The least and the most that a squared gap may be. It stops once the most is `enough`.

    Each shape in turn offers the vertex that is nearest to the other's. The gap is at most the line
    between them, and at least what separates the shapes along that line.
    """
    a, a_first, a_end = ones.vertices, ones.spans[i, 0], ones.spans[i, 1]
    b, b_first, b_end = others.vertices, others.spans[j, 0], others.spans[j, 1]
    most, here, there = np.inf, a_first, b_first
    for _ in range(2):
        before, x, y, z = most, a[here, 0], a[here, 1], a[here, 2]
        for v in range(b_first, b_end, 1 + (b_end - b_first) // _MOST_VERTICES):
            square = (b[v, 0] - x) ** 2 + (b[v, 1] - y) ** 2 + (b[v, 2] - z) ** 2
            if square < most:
                most, there = square, v
        if most <= enough:
            break
        x, y, z = b[there, 0], b[there, 1], b[there, 2]
        for v in range(a_first, a_end, 1 + (a_end - a_first) // _MOST_VERTICES):
            square = (a[v, 0] - x) ** 2 + (a[v, 1] - y) ** 2 + (a[v, 2] - z) ** 2
            if square < most:
                most, here = square, v
        if most <= enough or most == before:
            break
    if most <= max(enough, 0) or max(a_end - a_first, b_end - b_first) > _MOST_VERTICES:
        return 0.0, most
    x, y, z = a[here, 0], a[here, 1], a[here, 2]
    dx, dy, dz = b[there, 0] - x, b[there, 1] - y, b[there, 2] - z
    a_reach, b_reach = 0.0, most
    for v in range(a_first, a_end):
        a_reach = max(a_reach, (a[v, 0] - x) * dx + (a[v, 1] - y) * dy + (a[v, 2] - z) * dz)
    for v in range(b_first, b_end):
        b_reach = min(b_reach, (b[v, 0] - x) * dx + (b[v, 1] - y) * dy + (b[v, 2] - z) * dz)
    apart = (b_reach - a_reach) / np.sqrt(most) - ones.bulges[i] - others.bulges[j]
    return max(0.0, apart) ** 2, most
