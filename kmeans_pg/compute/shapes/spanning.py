"""The spanning tree of shapes, from which eps is chosen. It is an estimate; the fit is exact.

Only some pairs are measured: those with near centres, those whose boxes overlap, and those that
the centres' own spanning tree joins.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.spatial import KDTree

from kmeans_pg.compute import density
from kmeans_pg.compute.dbscan.cores import WEIGHT_TOLERANCE
from kmeans_pg.compute.density.boruvka import Edges
from kmeans_pg.compute.density.eps_choice import Choice, Convert, usual_min_points
from kmeans_pg.compute.density.eps_sweep import EpsSweep
from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree, spanning_tree
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import RowMap
from kmeans_pg.compute.neighbours.pairs import distinct
from kmeans_pg.compute.runtime.threads import thread_count
from kmeans_pg.compute.shapes.box_tree import BoxTree
from kmeans_pg.compute.shapes.dbscan import curve_of, fit, weights_of
from kmeans_pg.compute.shapes.gap_bounds import ShapeRows
from kmeans_pg.compute.shapes.gaps import TOUCH, Positions
from kmeans_pg.records import Floats

TOLERANCE = 0.1  # A gap that boxes and vertices give to within this share is not measured.
OVERLAPS = 12  # Listed for each shape.
FEWEST_LISTED = 8  # Near centres, for each shape.
MOST_LISTED = 2_000_000  # For all shapes.


def choose(
    rows: ShapeRows,
    index: Index,
    min_points: float | None,
    eps_range: tuple[float, float] | None,
    to_straight: Convert,
    from_straight: Convert,
) -> Choice:
    """As for points. With no range, an eps that gives no more than touching does becomes 0.

    It is also 0 if most shapes adjoin in one cluster. A higher min_points could split those, but
    only by how small the shapes are.
    """
    graph, usual = _GapGraph(rows, index), min_points or usual_min_points(index)
    adjoin = not eps_range and _largest_share(rows, index, usual) > 0.5
    how = usual if adjoin else min_points, eps_range, to_straight, from_straight
    choice = density.choose(index, *how, graph.spanning_tree)
    tried, zero = choice.sweep, density.sweep(choice.tree, [graph.touch])
    if eps_range or not zero.clusters[0]:
        return choice
    is_more = (tried.noise_share < zero.noise_share - 1e-12) | (tried.clusters != zero.clusters)
    is_more = np.logical_or.accumulate(is_more & (tried.eps > graph.touch))
    columns = {
        name: np.append(getattr(zero, name), values[is_more])
        for name, values in vars(tried).items()
        if name != "best"
    }
    columns["eps"][0], best = 0, 0 if adjoin else int(is_more[: tried.best + 1].sum())
    return replace(choice, eps=float(columns["eps"][best]), sweep=EpsSweep(**columns, best=best))


def _largest_share(rows: ShapeRows, index: Index, min_points: float) -> float:
    """Of the weight, in one cluster of shapes that touch."""
    labels, weights = fit(rows, index, 0, min_points, 0).labels, weights_of(index)
    return float(np.bincount(labels + 1, weights)[1:].max(initial=0) / weights.sum())


class _GapGraph:
    """`index` has the rows' centres and weights."""

    def __init__(self, rows: ShapeRows, index: Index) -> None:
        self.rows, self.index, n = rows, index, len(rows.shapes)
        self.weights = weights_of(index)
        # The logarithmic scale of eps starts here, in place of 0.
        self.touch = TOUCH if rows.geodesic else 1e-6 * max(map(np.ptp, rows.extents.vertices.T))
        self.touch = self.touch or 1e-6
        self._listed, self._keys, self._squares = 0, np.empty(0, np.int64), np.empty(0)
        centres = spanning_tree(index, self.weights[self.weights > 0].min())
        order, firsts = centres.row_map.rows.astype(np.intp), centres.row_map.starts[:-1]
        is_repeat = np.ones(n, bool)
        is_repeat[firsts] = False
        repeats = np.column_stack([order, np.roll(order, 1)])[is_repeat]
        overlaps = order[BoxTree(rows.take(order)).overlaps(OVERLAPS)]
        self._add(np.vstack([order[firsts][centres.edges.ends], repeats, overlaps]))

    def spanning_tree(self, index: Index, min_points: float) -> SpanningTree:
        n, weights = len(self.weights), self.weights
        self._list_nearest(min_points / weights[weights > 0].mean())
        (i, j), squares = np.divmod(self._keys, n), self._squares
        cores = self._core_squares(min_points * (1 - WEIGHT_TOLERANCE))
        knee = curve_of(np.sqrt(cores[weights > 0]), weights[weights > 0]).knee
        cores = np.maximum(cores, self.touch**2)
        reach = np.maximum(squares, np.maximum(cores[i], cores[j]))
        real = np.isfinite(reach)
        tree = csgraph.minimum_spanning_tree(csr_array((reach[real], (i[real], j[real])), (n, n)))
        tree = tree.tocoo()
        order = np.argsort(tree.data, kind="stable")
        edges = Edges(np.column_stack(tree.coords).astype(np.int32)[order], tree.data[order])
        borders, anchors = cores.copy(), np.arange(n, dtype=np.int32)
        for own, other in ((i, j), (j, i)):
            through = np.maximum(squares, cores[other])
            np.minimum.at(borders, own, through)
            is_best = (through == borders[own]) & (through < cores[own])
            anchors[own[is_best]] = other[is_best]
        every = np.arange(n + 1, dtype=np.uint32)
        row_map = RowMap(every[:-1], every, weights, weights.sum(keepdims=True))
        knee = max(knee, self.touch)
        return SpanningTree(index, min_points, row_map, cores, edges, borders, anchors, knee)

    def _list_nearest(self, rows_needed: float) -> None:
        """Add the pairs with near centres: somewhat more than a core shape needs."""
        n, heavy = len(self.weights), np.flatnonzero(self.weights)
        count = min(
            len(heavy), max(FEWEST_LISTED, min(math.ceil(1.2 * rows_needed), MOST_LISTED // n))
        )
        if count > self._listed:
            points, self._listed = self.index.points, count
            near = KDTree(points[heavy]).query(points, count, workers=thread_count())[1]
            self._add(np.column_stack([np.arange(n).repeat(count), heavy[near.ravel()]]))

    def _add(self, pairs: Positions) -> None:
        n, (i, j) = len(self.weights), distinct(pairs).T.astype(np.int64)
        keys = i * n + j
        keys = keys[~np.isin(keys, self._keys, assume_unique=True)]
        squares = self.rows.squares(self.rows, np.column_stack(np.divmod(keys, n)), TOLERANCE)
        self._keys, self._squares = np.append(self._keys, keys), np.append(self._squares, squares)

    def _core_squares(self, need: float) -> Floats:
        """Where the listed pairs lack the weight, the rest is taken to be as dense as they are."""
        n, weights = len(self.weights), self.weights
        if weights.sum() < need:
            return np.full(n, np.inf)
        order, every = np.argsort(self._squares, kind="stable"), np.arange(n)
        pairs = np.column_stack(np.divmod(self._keys[order], n))
        own, other = np.append(every, pairs), np.append(every, pairs[:, ::-1])
        squares = np.append(np.zeros(n), self._squares[order].repeat(2))
        order = np.argsort(own * len(own) + np.arange(len(own)))
        totals, ends = np.cumsum(weights[other[order]]), np.cumsum(np.bincount(own))
        before = np.append(0, totals[ends[:-1] - 1])
        at = np.minimum(totals.searchsorted(before + need), ends - 1)
        # The distance between centres grows with the root of the weight, and the gap by as much.
        last, points = order[at], self.index.points
        apart = np.linalg.norm(points - points[other[last]], axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            growth = np.sqrt(need / (totals[at] - before)) - 1
            found = np.where(
                growth > 0, (np.sqrt(squares[last]) + apart * growth) ** 2, squares[last]
            )
        return np.where(weights > 0, found, np.inf)
