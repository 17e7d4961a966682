"""A heuristic assignment of whole rows under limits on weight, which is a kind of bin packing.

Neighbouring clusters move and swap rows while that lowers the cost plus a penalty on any excess. A
cluster's penalty grows for as long as it has an excess (Morris's breakout method, AAAI 1993).
"""

import heapq
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints import cluster_graph
from kmeans_pg.compute.constraints.assigner import ConstrainedAssigner
from kmeans_pg.compute.constraints.cluster_graph import NO_ROW, Edges, MemberLists, move
from kmeans_pg.compute.constraints.costs import Costs, cost
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.records import Floats, Ints

NEIGHBOURS = 8
SHORTLIST = 16  # Rows on each side of a border.
GROWTH = 1.25
PATIENCE = 200  # Rounds that bring the excess to no new low.
PROHIBITIVE = 1e250


class Bins(NamedTuple):
    min_size: int
    max_size: int
    min_weight: float
    max_weight: float
    unit: float  # The weight whose excess is as bad as that of one row.
    loads: Floats  # (k,)
    penalties: Floats  # (k,)


class PackingAssigner(ConstrainedAssigner):
    """Starts from labels that are nearly right, and each cluster's price for a unit of weight."""

    def __init__(self, problem: ConstrainedProblem, labels: Ints, prices: Floats) -> None:
        super().__init__(problem, labels)
        self.prices, self.rng = prices, np.random.default_rng(0)

    def relabel(self, centroids: Floats) -> Ints:
        problem, k, costs = self.problem, len(centroids), self.problem.costs(centroids)
        self.labels = self.labels.copy()
        members = MemberLists.of(self.labels, k)
        edges = cluster_graph.neighbour_edges(centroids, NEIGHBOURS)
        loads = np.bincount(self.labels, problem.weights, k).astype(float)
        limits = problem.min_size, problem.max_size, problem.min_weight, problem.max_weight
        bins = Bins(*limits, problem.mean_weight, loads, np.empty(k))
        self._repair(centroids, edges, members, bins)
        bins.penalties[:] = PROHIBITIVE
        _exchange(costs, problem.weights, edges[edges // k < edges % k], members, bins)
        return self.labels

    def _repair(self, centroids: Floats, edges: Edges, members: MemberLists, bins: Bins) -> None:
        problem, k, lowest, idle = self.problem, len(centroids), np.inf, 0
        if not problem.excess(members.sizes, bins.loads).any():
            return
        gaps = np.abs(problem.points - centroids[self.labels])
        typical = (gaps if problem.manhattan else gaps**2).sum(axis=1).mean() or 1.0
        steps, costs = np.full(k, typical * bins.unit / 100), problem.costs(centroids)
        while idle < PATIENCE and (excess := problem.excess(members.sizes, bins.loads)).any():
            idle = 0 if excess.sum() < lowest * 0.999 else idle + 1
            lowest, over = min(lowest, excess.sum()), np.flatnonzero(excess)
            steps[over] = np.minimum(steps[over] * GROWTH, PROHIBITIVE)
            bins.penalties[:] = np.abs(self.prices) * bins.unit + steps
            # The only room that fits, or the only weight to spare, may be far away.
            loads, is_light = bins.loads, bins.loads[over] < bins.min_weight
            far = self._pick(min(bins.max_weight, loads.sum()) - loads, len(over))
            if is_light.any():
                far[is_light] = self._pick(loads - bins.min_weight, int(is_light.sum()))
            pairs = np.append(edges[excess[edges // k] > 0], (over * k + far)[far != over])
            checkpoint()
            _exchange(costs, problem.weights, self.rng.permutation(pairs), members, bins)

    def _pick(self, spare: Floats, count: int) -> Edges:
        """Clusters at random, the more often the more they have to spare."""
        odds = spare.clip(0) / self.problem.mean_weight + 1e-9
        return self.rng.choice(len(spare), count, p=odds / odds.sum())


def heaviest_first(weights: Floats, k: int) -> Ints:
    """A last resort that ignores the map: each row, heaviest first, joins the lightest cluster."""
    labels, clusters = np.empty(len(weights), np.int32), [(0.0, 0, i) for i in range(k)]
    for row in np.argsort(-weights, kind="stable").tolist():
        load, size, labels[row] = clusters[0]
        heapq.heapreplace(clusters, (load + float(weights[row]), size + 1, clusters[0][2]))
    return labels


@inline
def _excess(limits: tuple[int, int, float, float, float], load: float, size: int) -> float:
    min_size, max_size, min_weight, max_weight, unit = limits
    rows = max(size - max_size, min_size - size, 0)
    return max(load - max_weight, min_weight - load, 0.0) / unit + rows


@kernel
def _exchange(
    costs: Costs, weights: Floats, pairs: Edges, members: MemberLists, bins: Bins
) -> None:
    """For each pair of clusters, shortlist some rows on each side, and move or swap them.

    To fix a size, the rows that are cheapest to move will do. Otherwise it takes those nearest
    the border: the cheapest are merely the lightest.
    """
    points, cost_weights, centroids, model = costs
    rows = np.empty((2, SHORTLIST + 1), np.int32)
    deltas, keys = np.empty((2, SHORTLIST + 1)), np.empty(SHORTLIST)
    _, sizes, first, after, _ = members
    for pair in pairs:
        a, b = divmod(pair, len(sizes))
        smaller, larger = min(sizes[a], sizes[b]), max(sizes[a], sizes[b])
        wrong_size = smaller < bins.min_size or larger > bins.max_size
        deltas[:] = np.inf
        deltas[:, SHORTLIST] = 0.0  # The last slot stands for moving no row.
        for side in range(2):
            source, target = (b, a) if side else (a, b)
            is_wrong = bins.loads[source] > bins.max_weight or bins.loads[target] < bins.min_weight
            needs_weight = is_wrong and not wrong_size
            row, keys[:] = first[source], np.inf
            while row != NO_ROW:
                delta = cost(points, cost_weights, row, centroids, target, model)
                delta -= cost(points, cost_weights, row, centroids, source, model)
                key, rank = delta if wrong_size else delta / cost_weights[row], SHORTLIST - 1
                if key < keys[rank] and (weights[row] or not needs_weight):
                    while rank and key < keys[rank - 1]:
                        keys[rank], rows[side, rank] = keys[rank - 1], rows[side, rank - 1]
                        deltas[side, rank] = deltas[side, rank - 1]
                        rank -= 1
                    keys[rank], rows[side, rank], deltas[side, rank] = key, row, delta
                row = after[row]
        _move_or_swap(weights, a, b, rows, deltas, members, bins)


@kernel
def _move_or_swap(
    weights: Floats, a: int, b: int, rows: Ints, deltas: Floats, members: MemberLists, bins: Bins
) -> None:
    """Make the best move or swap between two shortlists, for as long as one gains."""
    limits, loads, penalties, sizes = bins[:5], bins.loads, bins.penalties, members.sizes
    while True:
        over_a, over_b = _excess(limits, loads[a], sizes[a]), _excess(limits, loads[b], sizes[b])
        relief = penalties[a] * over_a + penalties[b] * over_b
        best, gives, takes, net = -1e-9 * relief, SHORTLIST, SHORTLIST, 0.0
        for i in range(SHORTLIST + 1):
            for j in range(SHORTLIST + 1):
                change = deltas[0, i] + deltas[1, j]
                if change - relief >= best:
                    continue
                out, back = i < SHORTLIST, j < SHORTLIST
                load = (weights[rows[0, i]] if out else 0) - (weights[rows[1, j]] if back else 0)
                count = int(out) - int(back)
                now_a = _excess(limits, loads[a] - load, sizes[a] - count)
                now_b = _excess(limits, loads[b] + load, sizes[b] + count)
                change += penalties[a] * (now_a - over_a) + penalties[b] * (now_b - over_b)
                if change < best and sizes[a] > count and sizes[b] > -count:
                    best, gives, takes, net = change, i, j, load
        if gives == takes == SHORTLIST:
            return
        loads[a] -= net
        loads[b] += net
        for side, rank, target in ((0, gives, b), (1, takes, a)):
            if rank < SHORTLIST:
                move(members, rows[side, rank], target)
                deltas[side, rank] = np.inf
