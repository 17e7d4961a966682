"""The prices that describe a finished fit, for territories and for new points.

They are the dual variables of the assignment that has the fit's own sizes. So they depend only on
the centroids and the labels, however those were found.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints import candidate_queues, cluster_graph
from kmeans_pg.compute.constraints.candidate_queues import CandidateQueues
from kmeans_pg.compute.constraints.cluster_graph import MemberLists, undirected_edges, union
from kmeans_pg.compute.constraints.costs import Costs, Counts
from kmeans_pg.compute.constraints.min_cost_flow import ROUNDING, Capacities, FlowHints, solve
from kmeans_pg.compute.constraints.pieces import NONE, Allocation
from kmeans_pg.compute.constraints.prediction import Prices
from kmeans_pg.compute.constraints.problem import FINER, ConstrainedProblem
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Floats, Ints

ROUNDS = 12
MANY_ROWS = 1000
HOPELESS = 0.25  # With so many rows, and this share, across a border, leaving some out is no use.
NEIGHBOURS = 8
SWEEPS = 200
MARGIN = 0.05  # Of the cost of going to the nearest other centroid: more is not sought.
TIE_BREAK = 1e-7  # Of that margin.


class Pricing(NamedTuple):
    prices: Prices
    misses: int  # The rows to which these prices give another cluster.
    needs_radius: bool  # Whether the prices alone would put some row beyond the radius.


def fit_prices(problem: ConstrainedProblem, centroids: Floats, labels: Ints) -> Pricing:
    """The simplest prices that give the most rows their labels."""
    exact, found = replace(problem.unweighted, hardness=np.inf), []
    for prices, is_final in _candidates(problem, centroids, labels):
        rule = replace(exact, weights=prices.factors(problem.weights, len(problem)))
        cheapest = rule.cheapest_labels(centroids, prices.values)
        needs_radius = False
        if problem.map_axes:
            anywhere = rule.without_radius.cheapest_labels(centroids, prices.values)
            needs_radius = not np.array_equal(cheapest, anywhere)
        found.append(Pricing(prices, int((cheapest != labels).sum()), needs_radius))
        if is_final or not found[-1].misses:
            break
    return min(found, key=lambda pricing: pricing.misses)


def _candidates(
    problem: ConstrainedProblem, centroids: Floats, labels: Ints
) -> Iterator[tuple[Prices, bool]]:
    """Ever less simple prices, and whether they miss only rows that no prices can tell apart."""
    none = Prices(np.zeros(len(centroids)))
    yield none, False
    by_row = problem.limits_size and bool(np.ptp(problem.weights))
    kinds = [none] * (problem.limits_weight or not by_row)
    kinds += [none._replace(weight=float(problem.weights.mean()))] * by_row
    for kind in kinds:
        rows = replace(problem, weights=kind.factors(problem.weights, len(problem)))
        for costs in [rows.without_radius] + [rows] * bool(problem.map_axes):
            values, is_final = _separate(costs, centroids, labels)
            yield kind._replace(values=values - values.min()), is_final


def _separate(problem: ConstrainedProblem, centroids: Floats, labels: Ints) -> tuple[Floats, bool]:
    """Prices that give the labels, and whether that took no leaving out of rows."""
    k, rows = len(centroids), _majorities(problem, labels)
    firsts, hints = np.unique(labels, return_index=True)[1], FlowHints.none(k)

    def fit(rows: Counts) -> tuple[ConstrainedProblem, Counts, FlowHints]:
        rows = np.sort(np.append(rows, firsts[np.bincount(labels[rows], minlength=k) == 0]))
        part, sizes = problem.take(rows), np.bincount(labels[rows])
        start = Allocation(part.cheapest_labels(centroids, hints.prices, labels[rows]))
        return part, rows, solve(part, Capacities(sizes, sizes, NONE), centroids, start, hints)[1]

    stride = FINER ** int(np.log(max(len(rows) / k / 2, 1)) / np.log(FINER))
    while stride > 1:  # In a sample, far fewer rows must move to put the prices about right.
        hints, stride = fit(rows[::stride])[2], stride // FINER
    is_exact = True
    for _ in range(ROUNDS):
        part, rows, hints = fit(rows)
        own, prices = labels[rows], hints.prices
        wanted = part.cheapest_labels(centroids, prices, own, ROUNDING * np.abs(prices).max())
        missed = np.flatnonzero(wanted != own)
        is_exact &= not len(missed)
        if not 0 < len(missed) < max(HOPELESS * len(rows), MANY_ROWS):
            break
        # A row that lies deep in another cluster pushes rows across the borders. Leave it out.
        depths = part.paid(missed, own, centroids, prices)
        depths -= part.paid(missed, wanted, centroids, prices)
        rows = np.delete(rows, missed[depths >= np.median(depths)])
    return _centred(part, centroids, wanted, hints), is_exact


def _majorities(problem: ConstrainedProblem, labels: Ints) -> Counts:
    """Of equal rows, one that has their most frequent label. They come one after another."""
    differs = np.diff(problem.points, axis=0).any(axis=1) | (np.diff(problem.weights) != 0)
    runs = np.append(0, differs.cumsum())
    _, rows, counts = np.unique(runs << 32 | labels, return_index=True, return_counts=True)
    rows = rows[np.lexsort((-counts, runs[rows]))]
    return rows[np.diff(runs[rows], prepend=-1) != 0]


def _centred(
    problem: ConstrainedProblem, centroids: Floats, labels: Ints, hints: FlowHints
) -> Floats:
    """A flow leaves a row exactly on most borders. Move those into the gaps between the rows."""
    k, costs = len(centroids), problem.costs(centroids)
    edges = union(cluster_graph.neighbour_edges(centroids, NEIGHBOURS), hints.edges)
    members = MemberLists.of(labels, k)
    for _ in range(ROUNDS):
        (sources, targets), margins = np.divmod(edges, k), np.full(k, np.inf)
        gaps = np.abs(centroids[sources] - centroids[targets])
        np.minimum.at(margins, sources, MARGIN * (gaps if problem.manhattan else gaps**2).sum(1))
        prices, reverse = hints.prices.copy(), edges.searchsorted(targets * k + sources)
        _centre(costs, members, CandidateQueues.of(edges, k, k), reverse, margins, prices)
        wanted = problem.cheapest_labels(centroids, prices, labels, ROUNDING * np.abs(prices).max())
        lost = wanted != labels
        if len(more := union(edges, undirected_edges(labels[lost], wanted[lost], k))) == len(edges):
            break
        edges = more
    # On the globe, SQL rounds coordinates in its own way, so no tie may be left to rounding.
    ties = problem.surface and not np.ptp(problem.weights)
    return prices + ties * TIE_BREAK * margins * np.random.default_rng(0).random(k)


@kernel
def _centre(
    costs: Costs,
    members: MemberLists,
    queues: CandidateQueues,
    reverse: Counts,
    margins: Floats,
    prices: Floats,
) -> None:
    """Move each price in turn away from those at which its cluster would gain or lose a row."""
    starts, targets, deltas = queues.starts, queues.targets, queues.deltas
    for cluster in range(len(prices)):
        for edge in range(starts[cluster], starts[cluster + 1]):
            candidate_queues.find_cheapest(costs, members, queues, cluster, edge)
    for _ in range(SWEEPS):
        for cluster in range(len(prices)):
            low, high = -np.inf, np.inf
            for edge in range(starts[cluster], starts[cluster + 1]):
                low = max(low, prices[targets[edge]] - deltas[reverse[edge]])
                high = min(high, prices[targets[edge]] + deltas[edge])
            margin = min(margins[cluster], (high - low) / 2)
            prices[cluster] = min(max(prices[cluster], low + margin), high - margin)
