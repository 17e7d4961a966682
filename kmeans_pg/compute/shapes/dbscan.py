"""DBSCAN on the gaps between shapes. Apart from the distance, it is that of compute/dbscan."""

import numpy as np

from kmeans_pg.compute.dbscan import DensityFit, nearest, number_clusters
from kmeans_pg.compute.dbscan.cores import WEIGHT_TOLERANCE
from kmeans_pg.compute.dbscan.curve import MOST_PAIRS, KDistanceCurve, knee_of_curve
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import build_grid, systematic
from kmeans_pg.compute.shapes.box_tree import BoxTree
from kmeans_pg.compute.shapes.gap_bounds import FEATURES, LOW, TIME, ShapeRows
from kmeans_pg.compute.shapes.gaps import Positions
from kmeans_pg.records import NOISE, Floats, Ints

_LARGEST_EPS = 1e150  # Its square is finite.
_HALVINGS = 11  # Of the logarithm of a k-distance, which is then known to 1%.
_FINEST = 1e-9  # Of the whole extent. A smaller k-distance shows as this.


def fit(rows: ShapeRows, index: Index, eps: float, min_points: float, within: int) -> DensityFit:
    """`index` has the rows' weights, and the coordinates of their centroids and features."""
    centres, weights = index.points, weights_of(index)
    eps, n = min(float(eps), _LARGEST_EPS), len(weights)
    order = _spatial_order(rows, centres, eps, within)
    core, need = np.empty(n, bool), min_points * (1 - WEIGHT_TOLERANCE)
    tree = BoxTree(rows.take(order), within)
    core[order] = tree.has_weight(np.arange(n), np.full(n, eps), weights[order], need)
    core &= weights > 0
    labels, cores, rest = np.full(n, NOISE, np.int32), order[core[order]], order[~core[order]]
    if len(cores):
        tree = BoxTree(rows.take(cores), within)
        roots, firsts = tree.components(eps), np.full(len(cores), n)
        np.minimum.at(firsts, roots, cores)
        labels[cores] = number_clusters(firsts[roots], weights[cores])
        radii = np.full(len(rest), eps)
        found = _nearest(tree, centres[cores], rows.take(rest), centres[rest], radii)
        labels[rest] = np.append(labels[cores], NOISE)[found]
    return DensityFit(labels, core)


def predict(
    cores: ShapeRows,
    core_centres: Floats,
    core_labels: Ints,
    eps: float,
    within: int,
    rows: ShapeRows,
    centres: Floats,
) -> Ints:
    """The label of each row's nearest core shape within eps, else NOISE, just as in `fit`."""
    eps = min(float(eps), _LARGEST_EPS)
    order = _spatial_order(cores, core_centres, eps, within)
    cores, core_centres = cores.take(order), core_centres[order]
    # Any one core shape bounds the search, which a large eps would not.
    guess, every = nearest(core_centres, centres)[0], np.arange(len(centres))
    radii = np.sqrt(rows.squares(cores, np.column_stack([every, guess]), 1)) * (1 + 1e-9)
    is_timely = np.abs(_times(rows) - _times(cores)[guess]) <= within
    radii = np.where(is_timely, np.minimum(radii, eps), eps)
    found = _nearest(BoxTree(cores, within), core_centres, rows, centres, radii)
    return np.append(core_labels[order], np.int32(NOISE))[found]


def k_distances(rows: ShapeRows, index: Index, min_points: float, within: int) -> KDistanceCurve:
    """As for points, at an even sample of the shapes, and by bisection."""
    centres, weights = index.points, weights_of(index)
    vertices = rows.extents.vertices
    features = np.ptp(rows.extents.boxes[:, LOW, FEATURES:], axis=0)
    extent = 2 * float(np.linalg.norm([*map(np.ptp, vertices.T), *features])) or 1.0
    order = _spatial_order(rows, centres, extent / np.sqrt(len(weights)), within)
    tree, weights = BoxTree(rows.take(order), within), weights[order]
    queries, masses = np.flatnonzero(weights), weights[weights > 0]
    if len(queries) > MOST_PAIRS:
        queries, masses = systematic(weights, MOST_PAIRS).astype(np.intp), np.ones(MOST_PAIRS)
    need = min(min_points, weights.sum()) * (1 - WEIGHT_TOLERANCE)
    low, high = np.full(len(queries), extent * _FINEST), np.full(len(queries), extent)
    high[tree.has_weight(queries, np.zeros(len(queries)), weights, need)] = 0
    high[~tree.has_weight(queries, high, weights, need)] = np.inf
    rest = np.flatnonzero(high == extent)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low[rest]) * np.sqrt(high[rest])
        reached = tree.has_weight(queries[rest], middle, weights, need)
        high[rest[reached]], low[rest[~reached]] = middle[reached], middle[~reached]
    return curve_of(high, masses)


def curve_of(distances: Floats, masses: Floats) -> KDistanceCurve:
    """The curve of these k-distances. Its knee is 0 if most shapes are core just by touching."""
    order = np.argsort(distances, kind="stable")[: np.count_nonzero(np.isfinite(distances))]
    distances, shares = distances[order], np.cumsum(masses[order]) / masses.sum()
    mostly_touch = shares[distances == 0].max(initial=0) > 0.5
    return KDistanceCurve(
        shares, distances, 0.0 if mostly_touch else knee_of_curve(shares, distances)
    )


def weights_of(index: Index) -> Floats:
    return np.ones(len(index.points)) if index.weights is None else index.weights


def _times(rows: ShapeRows) -> Floats:
    return rows.extents.boxes[:, LOW, TIME]


def _spatial_order(rows: ShapeRows, centres: Floats, eps: float, within: int) -> Positions:
    """An order in which near rows lie together. `within` is as long in time as eps is in space."""
    times = _times(rows) - _times(rows).min()
    if times.any():
        length = min(eps, float(np.ptp(centres, axis=0).max()) * 1e6)
        centres = np.column_stack([centres, times * length / max(within, 1e-9 * times.max())])
    return build_grid(Index(centres))[1].rows.astype(np.intp)


def _nearest(
    tree: BoxTree, tree_centres: Floats, rows: ShapeRows, centres: Floats, radii: Floats
) -> Positions:
    """Each row's nearest shape of the tree within its radius, or -1.

    Of equally near shapes, such as those that it touches, it takes the one with the nearest
    centre, then the nearest in time, then the one with the lowest coordinates.
    """
    best, least = np.full(len(radii), -1), radii**2
    for pairs in tree.near(rows, radii):
        squares, known = rows.squares(tree.rows, pairs), np.flatnonzero(best >= 0)
        near = squares <= least[pairs[:, 0]]
        i, j = np.append(pairs[near, 0], known), np.append(pairs[near, 1], best[known])
        squares = np.append(squares[near], least[known])
        np.minimum.at(least, i, squares)
        i, j = (ends[squares == least[i]] for ends in (i, j))
        apart = np.square(centres[i] - tree_centres[j]).sum(axis=1)
        then = _times(tree.rows)[j]
        order = np.lexsort(
            (then, *tree_centres[j].T[::-1], np.abs(_times(rows)[i] - then), apart, i)
        )
        winners = order[np.diff(i[order], prepend=-1) > 0]
        best[i[winners]] = j[winners]
    return best
