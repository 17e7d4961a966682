"""Exact DBSCAN in linear memory. Ester et al. (1996), with the cells of Gan and Tao (2015)."""

import sys
from dataclasses import dataclass

import numpy as np

from kmeans_pg.compute.dbscan.blocks import in_blocks
from kmeans_pg.compute.dbscan.borders import nearest_labels
from kmeans_pg.compute.dbscan.cores import FORGIVEN, weigh_neighbours
from kmeans_pg.compute.dbscan.curve import Curve, k_distances
from kmeans_pg.compute.dbscan.linking import link
from kmeans_pg.compute.dbscan.neighbours import NeighbourSearch
from kmeans_pg.compute.dbscan.workload import check_workload, may_be_too_much
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import build_grid
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.records import NOISE, Flags, Floats, Ints

__all__ = ["Curve", "DensityFit", "fit", "k_distances", "predict"]

# A point with this many neighbours is soon linked. One with fewer costs a whole search.
LINKED_NEIGHBOURS = 16


@dataclass(frozen=True)
class DensityFit:
    """A border point has a label and is not core."""

    labels: Ints  # (n,): NOISE, or from 0, starting with the cluster whose core is heaviest
    core: Flags  # (n,)


def fit(index: Index, eps: float, min_points: float) -> DensityFit:
    """DBSCAN of indexed points. Neither row order nor threads change the result.

    A border point joins its nearest core point. A place of no weight is never core.
    Raises DataError at once if the search would take too long, as with very many coordinates.
    """
    index, eps_squared = _magnified(index, eps)
    need = float(min_points) * (1 - FORGIVEN)
    grid, row_map, columns = in_blocks(*build_grid(index), eps_squared)
    if may_be_too_much(grid):
        plenty = LINKED_NEIGHBOURS * float(row_map.cell_weights[0]) / len(grid.points)
        search = NeighbourSearch(grid, columns, row_map.weights, max(need, plenty))
        check_workload(search, min(eps_squared, sys.float_info.max))
    around = weigh_neighbours(grid, row_map, eps_squared, need, columns)
    core = (around + row_map.weights >= need) & (row_map.weights > 0)
    labels = np.full(len(core), NOISE, np.int32)
    labels[core] = _number(link(grid, columns, core, eps_squared)[core], row_map.weights[core])
    fringe = np.flatnonzero(~core & (around > 0))
    labels[fringe] = nearest_labels(
        grid, columns, labels, eps_squared, grid.points.take(fringe, axis=0)
    )
    return DensityFit(row_map.spread(labels), row_map.spread(core))


def predict(core_points: Floats, core_labels: Ints, eps: float, points: Floats) -> Ints:
    """The label of each point's nearest core point within eps, else NOISE, just as in `fit`."""
    if not len(core_points):
        return np.full(len(points), NOISE, np.int32)
    cores, eps_squared = _magnified(Index(core_points), eps)
    grid, row_map, columns = in_blocks(*build_grid(cores), eps_squared)
    labels = np.asarray(core_labels, np.int32)[row_map.rows[row_map.starts[:-1]]]
    return nearest_labels(
        grid, columns, labels, eps_squared, _magnified(Index(points), eps)[0].points
    )


def _magnified(index: Index, eps: float) -> tuple[Index, float]:
    """The points and the square of eps, scaled exactly if that square would underflow."""
    eps = float(eps)
    if eps < 1e-140:
        index, eps = Index(index.points * 2.0**600, index.weights), eps * 2.0**600
    return index, eps * eps


def _number(roots: Indices, weights: Floats) -> Ints:
    """Turn each core place's root into a label, giving the heaviest cluster 0."""
    totals = np.bincount(roots, weights)
    clusters = np.flatnonzero(totals)
    numbers = np.empty(len(totals), np.int32)
    numbers[clusters[np.argsort(-totals[clusters], kind="stable")]] = np.arange(len(clusters))
    return numbers[roots]
