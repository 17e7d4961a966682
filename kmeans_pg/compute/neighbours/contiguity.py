"""Neighbours among shapes: queen (any contact) or rook (a length of border), across slivers.

Most neighbours have a vertex or a side in common, which sorting finds. GEOS tests the others.
"""

import numpy as np
import shapely

from kmeans_pg.compute.neighbours.pairs import Pairs, distinct, pair_keys
from kmeans_pg.compute.runtime.threads import CHUNK, in_chunks
from kmeans_pg.errors import DataError
from kmeans_pg.records import Flags, Floats, Shapes

SLIVER = 1e-3  # The widest gap between neighbours, as a share of the smaller one's width.
SHORTEST_BORDER = 10  # In slivers. A shorter contact is a corner, unless it is a side of both.
MOST_TILES = 8  # More shapes at one spot overlap, and would be slow to measure.
MOST_PAIRS = 5_000_000  # Of shapes whose boxes overlap; or this many for each shape:
MOST_PAIRS_EACH = 20


class TooManyNeighboursError(DataError):
    """So many shapes overlap that their pairs would not fit in memory."""


def touching(shapes: Shapes, *, geodesic: bool, rook: bool) -> Pairs:
    """The pairs of neighbours among valid shapes. Those that overlap are neighbours too."""
    areas = shapely.area(shapes)
    slivers = SLIVER * np.where(areas > 0, np.sqrt(areas), shapely.length(shapes))
    boxes = shapely.bounds(shapes) + slivers[:, None] * [-1, -1, 1, 1]
    original = np.arange(len(shapes))
    if geodesic:  # A shape at the antimeridian gets a copy on its other side.
        east = np.flatnonzero(boxes[:, 2] - 360 >= boxes[:, 0].min())
        shapes = np.append(shapes, shapely.transform(shapes[east], lambda xy: xy - [360, 0]))
        boxes = np.vstack([boxes, boxes[east] - [360, 0, 360, 0]])
        original = np.append(original, east)
    tree = shapely.STRtree(shapely.box(*boxes.T))
    pairs, slivers = _candidates(tree), slivers[original]
    is_sure = np.isin(pair_keys(pairs), pair_keys(_with_common_part(shapes, sides=rook)))
    others = pairs[~is_sure]
    gaps = in_chunks(lambda part: shapely.distance(*shapes[others[part].T]), len(others))
    widest = slivers[others].min(axis=1)
    others, gaps, widest = (values[gaps <= widest] for values in (others, gaps, widest))
    keep = gaps == 0
    keep[~keep] = _is_gap_empty(shapes, tree, others[~keep], gaps[~keep])
    if rook:
        tested = keep & (areas[original][others] > 0).all(axis=1)  # Lines have no border.
        keep[tested] = _has_border(shapes, slivers, others[tested])
    return distinct(original[np.vstack([pairs[is_sure], others[keep]])])


def _candidates(tree: shapely.STRtree) -> Pairs:
    """The pairs whose boxes overlap."""
    boxes, found = tree.geometries, []
    room = max(MOST_PAIRS, MOST_PAIRS_EACH * len(boxes))
    step = min(CHUNK, room // len(boxes) * 4)
    for start in range(0, len(boxes), step):
        a, b = tree.query(boxes[start : start + step])
        found.append(np.column_stack([a + start, b])[a + start < b])
        if (room := room - len(found[-1])) < 0:
            raise TooManyNeighboursError(
                "Too many of the shapes overlap to list their neighbours.",
                "Use shapes that tile the map, or a view that has their centroids.",
            )
    return np.vstack(found)


def _with_common_part(shapes: Shapes, *, sides: bool) -> Pairs:
    """Most pairs with a common vertex, or with a common side of their first rings."""
    if sides:
        shapes = shapely.get_exterior_ring(shapely.get_geometry(shapes, 0))
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    parts = xy
    if sides:
        is_side = (owners[1:] == owners[:-1]) & (xy[1:] != xy[:-1]).any(axis=1)
        ends = np.sort(np.hstack([xy[:-1], xy[1:]]).view(complex), axis=1).view(float)
        parts, owners = ends[is_side], owners[1:][is_side]
    # Equal parts have equal sums, and sorting one number is quick.
    order = np.argsort(sum(column * np.exp(i) for i, column in enumerate(parts.T)))
    parts, owners, found = parts[order], owners[order], []
    for ahead in range(1, 3 if sides else 6):
        same = np.logical_and.reduce([c[ahead:] == c[:-ahead] for c in parts.T])
        found.append(np.column_stack([owners[ahead:][same], owners[:-ahead][same]]))
    return np.vstack(found)


def _is_gap_empty(shapes: Shapes, tree: shapely.STRtree, pairs: Pairs, gaps: Floats) -> Flags:
    """A gap is no sliver if the shapes around it tile it exactly: it is another's narrow part."""
    middles = shapely.centroid(shapely.shortest_line(*shapes[pairs.T]))
    which, near = tree.query(middles)
    around = which[shapely.distance(middles[which], shapes[near]) < gaps[which] / 4]
    doubtful, counts = np.unique(around, return_counts=True)
    doubtful = doubtful[counts <= MOST_TILES]
    patches = shapely.buffer(middles[doubtful], gaps[doubtful], quad_segs=2)
    which, near = tree.query(patches)
    parts = shapely.area(shapely.intersection(patches[which], shapes[near]))
    areas, is_empty = shapely.area(patches), np.ones(len(pairs), bool)
    is_empty[doubtful] = np.abs(np.bincount(which, parts, len(areas)) - areas) >= 1e-3 * areas
    return is_empty


def _has_border(shapes: Shapes, slivers: Floats, pairs: Pairs) -> Flags:
    """Whether the larger shape runs along the smaller for more than a corner."""
    small, large = np.take_along_axis(pairs, np.argsort(slivers[pairs], axis=1), axis=1).T
    widened, used = shapes.copy(), np.unique(small)
    widened[used] = shapely.buffer(shapes[used], slivers[used], quad_segs=1)

    def perimeters(part: slice) -> Floats:
        return shapely.length(shapely.intersection(widened[small[part]], shapes[large[part]]))

    return in_chunks(perimeters, len(pairs)) > 2 * SHORTEST_BORDER * slivers[small]
