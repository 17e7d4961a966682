"""Joining each island, or group of shapes that touches no other, to its nearest neighbour."""

import numpy as np
import shapely

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.neighbours.pairs import Pairs, components, distinct, pair_keys
from kmeans_pg.compute.neighbours.triangulation import triangulate
from kmeans_pg.records import Floats, Ints, Shapes

DEGREE = globe.POLAR_RADIUS * np.pi / 180 * 0.99  # In metres, and less than any of latitude.


def island_links(shapes: Shapes, places: Floats, touching: Pairs) -> Pairs:
    """The shortest gaps that connect all shapes: one for each island, whose own end comes first.

    `places` are the shapes' centroids, on the plane or in Earth-centred coordinates.
    """
    islands, geodesic = components(touching, len(shapes)), places.shape[1] == 3
    if not islands.any():
        return touching[:0]
    links, gaps = _shortest(shapes, islands, triangulate(places), geodesic)
    # A large shape may be nearer than its centre is, so look all round the ends of each link.
    ends, boxes = links.ravel(), shapely.bounds(shapes[links.ravel()])
    dx = dy = gaps.repeat(2)
    if geodesic:
        dy = dy / DEGREE
        dx = dy / np.cos(np.radians(np.minimum(np.abs(boxes[:, 1::2]).max(axis=1) + dy, 89.9)))
    which, near = shapely.STRtree(shapes).query(
        shapely.box(*boxes.T + np.array([-dx, -dy, dx, dy]))
    )
    candidates = np.vstack([links, np.column_stack([ends[which], near])])
    links = _shortest(shapes, islands, candidates, geodesic)[0]
    sizes = np.bincount(islands)[islands[links]]
    return np.take_along_axis(links, sizes.argsort(axis=1, kind="stable"), axis=1)


def _shortest(shapes: Shapes, islands: Ints, pairs: Pairs, geodesic: bool) -> tuple[Pairs, Floats]:
    """Of these pairs, the minimum spanning tree of the islands, and its gaps."""
    from scipy.sparse import csgraph, csr_array

    pairs, ground = distinct(pairs[np.not_equal(*islands[pairs.T])]), FeatureTransform(geodesic)
    ends = ground.embed(shapely.get_coordinates(shapely.shortest_line(*shapes[pairs.T])))
    gaps = ground.distance(ends[::2], ends[1::2])
    order = np.argsort(gaps, kind="stable")
    ranks = np.unique(pair_keys(islands[pairs[order]]), return_index=True)[1]
    # The weights are ranks from 1, as a gap of 0 would count as no link.
    matrix = csr_array((ranks + 1, tuple(islands[pairs[order[ranks]].T])), (islands.max() + 1,) * 2)
    chosen = order[np.sort(csgraph.minimum_spanning_tree(matrix).data).astype(int) - 1]
    return pairs[chosen], gaps[chosen]
