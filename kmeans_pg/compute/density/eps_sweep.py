"""DBSCAN at many values of eps, from one pass over the spanning tree."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kmeans_pg.compute.dbscan import DensityFit, label_points
from kmeans_pg.compute.dbscan.linking import find_root
from kmeans_pg.compute.dbscan.search_layout import search_space
from kmeans_pg.compute.density.boruvka import Edges
from kmeans_pg.compute.density.hierarchy import (
    CondensedTree,
    condense_tree,
    default_min_cluster_size,
)
from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Floats, Ints

CANDIDATES = 50
LARGEST_EPS = 1e150  # Every point is within it, and its square is finite.


@dataclass(frozen=True)
class EpsSweep:
    """One entry for each eps. Shares are of the weight, and count border points.

    The score, from 0 to 1, adds up `share * (1 - share) * lifetime` over the large clusters,
    which are those of HDBSCAN's default size, times the root of their share of all clusters.
    So one cluster that holds everything scores 0, and many tiny ones lower the score.
    """

    eps: Floats
    clusters: NDArray[np.intp]
    small_clusters: NDArray[np.intp]  # How many of them are too small to score.
    noise_share: Floats
    largest_share: Floats  # A border point of two clusters counts for the one it joined first.
    score: Floats
    best: int


def log_scale(low: float, high: float, count: int = CANDIDATES) -> Floats:
    """Up to `count` values from `low` to `high`. Those between have three significant digits."""
    between = np.array([float(f"{value:.3g}") for value in np.geomspace(low, high, count)[1:-1]])
    return np.unique([low, *between[(low < between) & (between < high)], high])


def cut(tree: SpanningTree, eps: float) -> DensityFit:
    """What `dbscan.fit` gives at this eps and the tree's min_points. Only borders are searched."""
    m, square = len(tree.core_squares), float(np.square(min(eps, LARGEST_EPS), dtype=np.float64))
    roots = np.arange(m, dtype=np.int32)
    _join(tree.edges, 0, int(tree.edges.squares.searchsorted(square, "right")), roots, np.ones(m))
    while not np.array_equal(above := roots[roots], roots):
        roots = above
    firsts = np.full(m, m, np.uint32)
    np.minimum.at(firsts, roots, np.arange(m, dtype=np.uint32))
    core, candidates = tree.core_squares <= square, tree.border_squares <= square
    return label_points(search_space(tree.index, eps), square, core, firsts[roots], candidates)


def sweep(tree: SpanningTree, eps: ArrayLike, condensed: CondensedTree | None = None) -> EpsSweep:
    """Describe and score DBSCAN at each `eps`, which is in ascending order.

    Of equal scores, the middle one is best.
    """
    values = np.asarray(eps, np.float64)
    squares = np.minimum(values, LARGEST_EPS) ** 2
    if condensed is None:
        condensed = condense_tree(tree, default_min_cluster_size(tree))
    weights, m = tree.row_map.weights, len(tree.core_squares)
    steps = squares.searchsorted(tree.border_squares).astype(np.min_scalar_type(len(values)))
    order = steps.argsort(kind="stable").astype(np.int32)
    arrivals = np.bincount(steps, minlength=len(values) + 1).cumsum()
    joins = tree.edges.squares.searchsorted(squares, "right")
    # From the far end, so that no noise is exactly 0.
    outside = np.bincount(steps, weights, len(values) + 1)[::-1].cumsum()[::-1]
    total, lifetimes = outside[0], condensed.lifetimes
    roots, sizes = np.arange(m, dtype=np.int32), np.zeros(m)
    largest, score, arrived, joined = np.zeros(len(values)), np.zeros(len(values)), 0, 0
    large = np.zeros(len(values), np.intp)
    for step, square in enumerate(squares):
        alive = np.flatnonzero((condensed.deaths <= square) & (square < condensed.births))
        shares, large[step] = np.empty(len(alive)), len(alive)
        largest[step] = max(
            largest[step - 1] if step else 0.0,
            _attach(order[arrived : arrivals[step]], tree.anchors, weights, roots, sizes),
            _join(tree.edges, joined, joins[step], roots, sizes),
        )
        arrived, joined = arrivals[step], joins[step]
        _look_up(condensed.members[alive], roots, sizes, shares)
        shares /= total
        score[step] = np.sum(shares * (1 - shares) * lifetimes[alive])
    clusters = np.sort(tree.core_squares).searchsorted(squares, "right") - joins
    noise = outside[1:] / total
    score *= np.sqrt(large / np.maximum(clusters, 1))
    tied = np.flatnonzero(score == score.max())
    best = tied[len(tied) // 2]
    return EpsSweep(
        values, clusters, clusters - large, noise, np.minimum(largest / total, 1), score, int(best)
    )


@kernel
def _attach(points: Ints, anchors: Ints, weights: Floats, roots: Ints, sizes: Floats) -> float:
    """Add the points to their anchors' clusters. Returns the largest size that this gives."""
    largest = 0.0
    for i in points:
        root = find_root(roots, anchors[i])
        sizes[root] += weights[i]
        largest = max(largest, sizes[root])
    return largest


@kernel
def _join(edges: Edges, first: int, last: int, roots: Ints, sizes: Floats) -> float:
    """Join clusters by edges `first` to `last`. Returns the largest size that this gives."""
    largest = 0.0
    for edge in range(first, last):
        one, other = find_root(roots, edges.ends[edge, 0]), find_root(roots, edges.ends[edge, 1])
        if sizes[one] < sizes[other]:
            one, other = other, one
        roots[other] = one
        sizes[one] += sizes[other]
        largest = max(largest, sizes[one])
    return largest


@kernel
def _look_up(points: Ints, roots: Ints, sizes: Floats, found: Floats) -> None:
    for slot in range(len(points)):
        found[slot] = sizes[find_root(roots, points[slot])]
