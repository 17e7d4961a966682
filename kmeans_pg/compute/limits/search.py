"""Where to start a descent under limits, and how few clusters will do."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.limits.case import FINER, Case
from kmeans_pg.compute.limits.centres import centres
from kmeans_pg.compute.limits.cover import cover
from kmeans_pg.compute.limits.descent import Outcome, Stop, descend, state_of
from kmeans_pg.compute.limits.packing import Packing, deal
from kmeans_pg.compute.limits.transport import Hints, Transport
from kmeans_pg.compute.threads import in_threads
from kmeans_pg.records import Floats, Ints

ROUGH = Stop(60, gain=3e-4)
ROWS_A_ROUND = 400_000  # Times steps, between one addition of centroids and the next.
MOST_RIVALS = 24
VISITS_A_ROW = 50
CENTROIDS_IN_ALL = 600  # Luck averages out over many clusters, so a large k needs fewer rivals.


def follow(case: Case, start: Floats, stop: Stop, hints: Hints | None = None) -> Outcome:
    """Descend from given centroids. Any `hints` are those of the case's first guide."""
    outcomes: list[Outcome] = []
    for guide in _guides(case, len(start)):
        known = Hints.none(len(start)) if hints is None or outcomes else hints
        if guide is case:
            return descend(Transport(case, known), start, stop)
        transport = Transport(guide, known)
        labels = transport.assign(start)
        known = known._replace(prices=transport.hints.prices / guide.pulls.mean())
        if guide.points is not case.points:  # Tokens: all of a row pays the price of one.
            labels = replace(case, weights=np.ones(len(case))).cheapest(start, known.prices)
        outcomes.append(descend(Packing(case, _fill(labels, len(start)), known), start, stop))
    return min(outcomes, key=lambda outcome: outcome.rank)


def resume(case: Case, start: Floats, labels: Ints, stop: Stop) -> Outcome:
    """Descend from centroids and the labels that went with them, which stay if none are better.

    A label is -1 for a row that is new.
    """
    hints = Hints.none(len(start))
    labels = np.where(labels < 0, case.cheapest(start, hints.prices), labels)
    labels = _fill(labels, len(start))
    packing = Packing(case, labels, hints)
    outcome = descend(packing, start, stop) if case.capacity < np.inf else None
    if outcome is None or not outcome.holds:
        outcome = follow(case, start, stop)
    standing = state_of(case, start, labels)
    improved = outcome.holds and outcome.path[-1].cost < standing.cost * (1 - 1e-12)
    if improved or case.offenders(start, labels).any():
        return outcome
    return Outcome([standing], labels, hints, converged=True)


def search(case: Case, free: Floats, k: int, stop: Stop, rng: Generator) -> Outcome:
    """The best that was found for k clusters. `free` are good centroids if nothing is limited."""
    free = make_up(case, free, k)
    if case.located:
        outcomes = [follow(case, free, stop)]
        if (few := _fewest_in_reach(case, k, k, rng)) is not None:
            outcomes.append(resume(case, make_up(case, few.centroids, k), few.labels, stop))
        return min(outcomes, key=lambda outcome: outcome.rank)
    outcomes = []
    for guide in _guides(case, k):
        start, hints = _explore(guide, free, rng)
        outcomes.append(follow(case, start, stop, None if outcomes else hints))
    if not any(outcome.holds for outcome in outcomes):
        labels = deal(case.weights, k)
        packing = Packing(case, labels, Hints.none(k))
        outcomes.append(descend(packing, centres(case, labels, free), stop))
    return min(outcomes, key=lambda outcome: outcome.rank)


def fewest_in_reach(case: Case, most: int, stop: Stop, rng: Generator) -> Outcome | None:
    """As few clusters as were found to keep to a radius, and to any other limits."""
    few = _fewest_in_reach(case, 1, most, rng)
    if few is None or not few.holds:
        return None
    return resume(case, few.centroids, few.labels, stop)


def _fewest_in_reach(case: Case, enough: int, most: int, rng: Generator) -> Outcome | None:
    """Cover the rows, and add centroids where a limit is still broken."""
    has_capacity = case.most < len(case) or case.capacity < case.weights.sum()
    places = cover(case, 1 if has_capacity or case.least > 1 else enough, most, rng)
    if places is None or len(places) > most:
        return None
    flat = replace(case, points=np.ascontiguousarray(case.points[:, : case.located]))
    labels = flat.cheapest(places, np.zeros(len(places)))
    used, members = np.unique(labels, return_index=True)
    centroids = case.points[members]
    centroids[:, : case.located] = places[used]
    fullness = _fullness(case, labels)[used]
    needed = max(int(np.floor(fullness).clip(1).sum()), math.ceil(fullness.sum() - 1e-9))
    centroids = make_up(case, centroids, min(needed, most))
    brief = Stop(min(1 + ROWS_A_ROUND // len(case), 25), gain=1e-2)
    while True:
        outcome, k = follow(case, centroids, brief), len(centroids)
        rows = np.flatnonzero(case.offenders(outcome.centroids, outcome.labels))
        if not len(rows) or k == most or not has_capacity:
            return outcome
        share = max(len(rows) / case.most, case.weights[rows].sum() / case.capacity)
        # Dear rounds take longer strides, and no round adds more than the offenders can use.
        stride = min(max(share / 2, k / (4 * brief.max_iter)), max(share, len(rows) / 4))
        count = min(math.ceil(stride), len(rows), most - k)
        centroids = np.vstack([outcome.centroids, _spaced(case.points[rows], count, rng)])


def _guides(case: Case, k: int) -> list[Case]:
    """Cases with limits on size but not on weight, whose solutions lie near to this one's."""
    if case.capacity == np.inf:
        return [case]
    counted = case.least > 1 or case.most < len(case)
    return [case.tokens(k)] + [replace(case, capacity=np.inf)] * counted


def _explore(case: Case, free: Floats, rng: Generator) -> tuple[Floats, Hints]:
    """Many starts descend on a coarse sample, and the best on finer ones."""
    k = len(free)
    count = min(MOST_RIVALS, 1 + CENTROIDS_IN_ALL // k)
    starts = [_spaced(case.points, k, rng) for _ in range(count)]
    starts.append(_apportion(case, free, rng))
    sizes = np.bincount(case.cheapest(free, np.zeros(k)), minlength=k)
    misplaced = np.abs(sizes - sizes.clip(case.least, case.most)).sum()
    # Each misplaced row takes a shortest-path search, which may visit every cluster.
    if misplaced * k <= VISITS_A_ROW * len(case):
        starts.insert(0, free)
    rivals = [(start, Hints.none(k)) for start in starts]
    for sample in case.samples(k):
        outcomes = sorted(in_threads(partial(_rough, sample), rivals), key=lambda o: o.rank)
        rivals = [(o.centroids, o.hints) for o in outcomes[: 1 + len(outcomes) // FINER]]
    if len(rivals) == 1:
        return rivals[0]
    # The winner's start is returned, so that the history shows its way through all the rows.
    ranks = [outcome.rank for outcome in in_threads(partial(_rough, case), rivals)]
    return rivals[ranks.index(min(ranks))]


def _apportion(case: Case, free: Floats, rng: Generator) -> Floats:
    """Move centroids from where the size limits allow fewer to where they need more.

    Otherwise the first assignment moves rows across the whole map, which takes O(n k) time.
    """
    k, labels = len(free), case.cheapest(free, np.zeros(len(free)))
    sizes = np.bincount(labels, minlength=k)[labels]
    # Each row's share of a centroid. Bisect for the factor at which the shares add up to k.
    low, high = 0.0, float(len(case))
    for _ in range(50):
        shares = ((low + high) / 2 / sizes).clip(1 / case.most, 1 / case.least)
        low, high = ((low + high) / 2, high) if shares.sum() < k else (low, (low + high) / 2)
    # Systematic sampling, with the clusters in curve order and the rows of each together.
    middles = np.bincount(labels, np.arange(len(case)), k)[labels] / sizes
    order = np.lexsort((labels, middles))
    totals = shares[order].cumsum()
    rows = order[totals.searchsorted((np.arange(k) + rng.random()) * totals[-1] / k)]
    is_alone = np.bincount(labels[rows], minlength=k)[labels[rows]] == 1
    return np.where(is_alone[:, None], free[labels[rows]], case.points[rows])


def _rough(case: Case, rival: tuple[Floats, Hints]) -> Outcome:
    return descend(Transport(case, rival[1]), rival[0], ROUGH)


def _spaced(points: Floats, count: int, rng: Generator) -> Floats:
    """One row at random from each of `count` equal stretches of the curve."""
    edges = np.arange(count + 1) * len(points) // count
    return points[rng.integers(edges[:-1], edges[1:])]


def _fullness(case: Case, labels: Ints) -> Floats:
    """How many clusters the rows of each would fill."""
    sizes, loads = np.bincount(labels), np.bincount(labels, case.weights)
    return np.maximum(sizes / case.most, loads / case.capacity)


def make_up(case: Case, centroids: Floats, k: int) -> Floats:
    """Make up the number to k, with rows of the fullest clusters. Seats go as by D'Hondt's rule."""
    if len(centroids) >= k:
        return centroids
    labels = case.cheapest(centroids, np.zeros(len(centroids)))
    fullness = _fullness(case, labels)
    seats = np.ones(len(fullness))
    for _ in range(k - len(centroids)):
        seats[np.argmax(fullness / seats)] += 1
    rng = np.random.default_rng(0)
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
    more = [
        rng.choice(case.points[members[cluster]], int(seats[cluster]) - 1)
        for cluster in np.flatnonzero(seats > 1)
    ]
    return np.vstack([centroids, *more])


def _fill(labels: Ints, k: int) -> Ints:
    """The labels, with a row of the largest cluster for each that has none."""
    labels = labels.copy()
    for cluster in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        labels[np.argmax(labels == np.bincount(labels).argmax())] = cluster
    return labels
