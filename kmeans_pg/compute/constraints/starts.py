"""Good starting centroids for a constrained run, from rough runs on samples or on regions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.constraints.costs import Counts
from kmeans_pg.compute.constraints.min_cost_flow import FlowAssigner, FlowHints
from kmeans_pg.compute.constraints.problem import FINER, ConstrainedProblem
from kmeans_pg.compute.kmeans.lloyd import Schedule, lloyd
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Floats, Ints

Start = tuple[Floats, FlowHints]

ROUGH = Schedule(60, momentum=True, min_gain=3e-4)
MAX_STARTS = 24
CENTROIDS_IN_ALL = 600  # Chance averages out over many clusters, so a large k needs fewer starts.
VISITS_PER_ROW = 50
REGION_CLUSTERS = 200


def best_start(problem: ConstrainedProblem, free: Floats, rng: Generator, is_final: bool) -> Start:
    """Run many starts on a small sample, and the best of them on larger ones."""
    k, labels = len(free), problem.cheapest_labels(free)
    count = min(MAX_STARTS, 1 + CENTROIDS_IN_ALL // k)
    # From `free`, each misplaced row takes a shortest-path search, which may visit every cluster.
    misplaced = problem.excess(np.bincount(labels, minlength=k), np.zeros(k)).sum()
    centroids = [free] if misplaced * k <= VISITS_PER_ROW * len(problem) else []
    centroids += [stratified(problem.points, k, rng) for _ in range(count)]
    if k > VISITS_PER_ROW:
        centroids[max(count, 2) :] = [_apportion(problem, free, labels, rng)]
    starts = [(start, FlowHints.none(k)) for start in centroids]
    for sample in problem.subsamples(k):
        ranked = sorted(in_threads(partial(_rough_run, sample), starts), key=lambda run: run[0])
        starts = [end for _, end in ranked[: 1 + len(ranked) // FINER]]
    if len(starts) == 1:
        return starts[0]
    runs = in_threads(partial(_rough_run, problem), starts)
    best = min(range(len(runs)), key=lambda i: runs[i][0])
    # The final run repeats the winner's, so that the history shows its way through all the rows.
    return starts[best] if is_final else runs[best][1]


def _rough_run(problem: ConstrainedProblem, start: Start) -> tuple[float, Start]:
    flow = FlowAssigner(problem, start[1])
    last = lloyd(flow, start[0], ROUGH).last
    return last.cost, (last.centroids, flow.hints)


def _apportion(problem: ConstrainedProblem, free: Floats, labels: Ints, rng: Generator) -> Floats:
    """Move centroids from where the size limits allow fewer to where they need more.

    Otherwise the first assignment moves rows across the whole map, which takes O(n k) time.
    """
    k, counts = len(free), np.bincount(labels, minlength=len(free))
    # Systematic sampling, with the clusters in curve order and the rows of each together.
    sizes = counts[labels]
    order = np.argsort(np.bincount(labels, np.arange(len(problem)))[labels] / sizes, kind="stable")
    totals = _shares(problem, counts)[labels[order]].cumsum()
    rows = order[totals.searchsorted((np.arange(k) + rng.random()) * totals[-1] / k)]
    is_alone = np.bincount(labels[rows])[labels[rows]] == 1
    return np.where(is_alone[:, None], free[labels[rows]], problem.points[rows])


def _shares(problem: ConstrainedProblem, sizes: Counts) -> Floats:
    """For clusters of these sizes, each row's share of a centroid under the limits."""
    low, high, limits = 0.0, float(len(problem)), (1 / problem.max_size, 1 / problem.min_size)
    for _ in range(40):  # Bisect for the factor at which the shares add up to k.
        mid = (low + high) / 2
        is_short = (mid / sizes.clip(1)).clip(*limits) @ sizes < len(sizes)
        low, high = (mid, high) if is_short else (low, mid)
    return (high / sizes.clip(1)).clip(*limits)


def stratified(points: Floats, count: int, rng: Generator) -> Floats:
    """One row at random from each of `count` equal parts of the curve."""
    edges = np.arange(count + 1) * len(points) // count
    return points[rng.integers(edges[:-1], edges[1:])]


def start_by_region(
    problem: ConstrainedProblem, free: Floats, rng: Generator
) -> tuple[Floats, Ints, Floats]:
    """Centroids, labels and prices that nearly meet the limits on weight, for very many clusters.

    A flow over the whole map takes O(n k) time. So each region gets its share of the centroids, and
    a flow of its own.
    """
    k, units = len(free), problem.with_unit_weights(len(free))
    of_units = units.cheapest_labels(free)
    centroids, labels, prices = (
        _apportion(units, free, of_units, rng),
        np.empty(len(problem), np.int32),
        np.empty(k),
    )
    per_unit = _shares(units, np.bincount(of_units, minlength=k))
    shares = problem.counted_weights * per_unit[problem.cheapest_labels(free)]

    def run(region: tuple[Counts, Counts]) -> None:
        rows, clusters = region
        part, start = problem.take(rows), (centroids[clusters], FlowHints.none(len(clusters)))
        few = part.with_unit_weights(len(clusters))
        for sample in (*few.subsamples(len(clusters)), few):
            start = _rough_run(sample, start)[1]
        centroids[clusters], prices[clusters] = start[0], start[1].prices
        labels[rows] = clusters[part.unweighted.cheapest_labels(start[0], start[1].prices)]

    everything = np.arange(len(problem)), np.arange(k)
    in_threads(run, _regions(problem.points, shares, centroids, *everything))
    return centroids, labels, prices


def _regions(
    points: Floats, shares: Floats, centroids: Floats, rows: Counts, clusters: Counts
) -> Iterator[tuple[Counts, Counts]]:
    """Halve the centroids along their widest axis, and the rows where their shares match."""
    if len(clusters) <= REGION_CLUSTERS or np.count_nonzero(shares[rows]) < 2:
        yield np.sort(rows), clusters
        return
    axis, half = np.ptp(centroids[clusters], axis=0).argmax(), len(clusters) // 2
    clusters = clusters[np.argsort(centroids[clusters, axis], kind="stable")]
    rows = rows[np.argsort(points[rows, axis], kind="stable")]
    totals, counting = shares[rows].cumsum(), np.flatnonzero(shares[rows])
    cut = totals.searchsorted(totals[-1] * half / len(clusters))
    cut = cut.clip(counting[0] + 1, counting[-1])  # Each side needs some weight.
    yield from _regions(points, shares, centroids, rows[:cut], clusters[:half])
    yield from _regions(points, shares, centroids, rows[cut:], clusters[half:])
