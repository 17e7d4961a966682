"""Exact DBSCAN in linear memory. Ester et al. (1996), with the cells of Gan and Tao (2015)."""

import sys
from dataclasses import dataclass

import numpy as np

from kmeans_pg.compute.dbscan.borders import nearest_labels
from kmeans_pg.compute.dbscan.core_distances import NeighbourSearch
from kmeans_pg.compute.dbscan.cores import WEIGHT_TOLERANCE, weigh_neighbours
from kmeans_pg.compute.dbscan.curve import k_distances
from kmeans_pg.compute.dbscan.linking import link
from kmeans_pg.compute.dbscan.search_layout import SearchSpace, search_space
from kmeans_pg.compute.dbscan.spacetime import checked_times
from kmeans_pg.compute.dbscan.workload import check_workload, may_be_too_much
from kmeans_pg.compute.index import Index, plain
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.records import NOISE, Flags, Floats, Ints, Times

__all__ = [
    "DensityFit",
    "fit",
    "k_distances",
    "label_points",
    "nearest",
    "number_clusters",
    "predict",
]

# A point with this many neighbours is soon linked. One with fewer costs a whole search.
LINKED_NEIGHBOURS = 16


@dataclass(frozen=True)
class DensityFit:
    """A border point has a label and is not core."""

    labels: Ints  # (n,): NOISE, or from 0, starting with the cluster whose core is heaviest
    core: Flags  # (n,)


def fit(
    index: Index, eps: float, min_points: float, times: Times | None = None, within: int = 0
) -> DensityFit:
    """DBSCAN of indexed points. Neither row order nor threads change the result.

    With `times`, one for each row, neighbours must also differ in time by `within` or less.
    A border point joins its nearest core point. A point of no weight is never core.
    Raises DataError at once if the search would take too long, as with very many coordinates.
    """
    index, eps = _rescaled(index, eps)
    need, eps_squared = float(min_points) * (1 - WEIGHT_TOLERANCE), eps * eps
    grid, row_map, columns, window = space = search_space(index, eps, times, within)
    if may_be_too_much(grid):
        enough = LINKED_NEIGHBOURS * float(row_map.cell_weights[0]) / len(grid.points)
        search = NeighbourSearch(space, max(need, enough))
        check_workload(search, min(eps_squared, sys.float_info.max))
    around = weigh_neighbours(grid, row_map, eps_squared, need, columns, window)
    core = (around + row_map.weights >= need) & (row_map.weights > 0)
    return label_points(space, eps_squared, core, link(space, core, eps_squared), around > 0)


def label_points(
    space: SearchSpace, eps_squared: float, core: Flags, roots: Indices, candidates: Flags
) -> DensityFit:
    """Number the clusters, and give each border point its nearest core point's.

    `roots` names the first core point of each cluster. Border points are among `candidates`.
    """
    grid, row_map, _, window = space
    labels = np.full(len(core), NOISE, np.int32)
    labels[core] = number_clusters(roots[core], row_map.weights[core])
    borders = np.flatnonzero(~core & candidates)
    queries, when = grid.points.take(borders, axis=0), window.times[borders] if window else None
    labels[borders] = nearest_labels(space, labels, eps_squared, queries, when)
    return DensityFit(row_map.spread(labels), row_map.spread(core))


def predict(
    core_points: Floats,
    core_labels: Ints,
    eps: float,
    points: Floats,
    core_times: Times | None = None,
    within: int = 0,
    times: Times | None = None,
) -> Ints:
    """The label of each point's nearest core point within eps, else NOISE, just as in `fit`.

    With times, only core points within the span count. Equally near ones go by the nearest in
    time, then by the lowest coordinates, then by the earliest.
    """
    if (times is None) != (core_times is None):
        raise ValueError("Give times for both the core points and the new points, or for neither.")
    if not len(core_points):
        return np.full(len(points), NOISE, np.int32)
    cores, scaled = _rescaled(Index(core_points), eps)
    space = search_space(cores, scaled, core_times, within)
    labels = np.asarray(core_labels, np.int32)[space.row_map.rows[space.row_map.starts[:-1]]]
    queries = _rescaled(Index(points), eps)[0].points
    when = None if times is None else checked_times(times)
    return nearest_labels(space, labels, scaled * scaled, queries, when)


def nearest(points: Floats, queries: Floats) -> tuple[Ints, Floats]:
    """Which of the points is nearest to each query, and how far. Ties go as in `predict`."""
    space, queries = search_space(Index(points)), plain(queries)
    rows = space.row_map.rows[space.row_map.starts[:-1]].astype(np.int32)
    found = nearest_labels(space, rows, np.inf, queries, None)
    return found, np.linalg.norm(points[found] - queries, axis=1)


def _rescaled(index: Index, eps: float) -> tuple[Index, float]:
    """The points and eps, scaled exactly if the square of eps would underflow."""
    if eps < 1e-140:
        return Index(index.points * 2.0**600, index.weights), float(eps) * 2.0**600
    return index, float(eps)


def number_clusters(roots: Indices, weights: Floats) -> Ints:
    """Turn each core point's root into a label, giving the heaviest cluster 0."""
    totals = np.bincount(roots, weights)
    clusters = np.flatnonzero(totals)
    numbers = np.empty(len(totals), np.int32)
    numbers[clusters[np.argsort(-totals[clusters], kind="stable")]] = np.arange(len(clusters))
    return numbers[roots]
