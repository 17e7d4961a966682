"""Look past the nearest local optimum by moving centroids to where they are needed more.

Each round splits some clusters of high error, descends, merges as many pairs of neighbours as
can best be spared, and descends again. It is kept if the WCSS fell. This follows Fritzke's
breathing k-means (arXiv:2006.15666), with random splits, and Ward's cost to choose the merges.
"""

import numpy as np

from kmeans_pg.compute.arrays import Flags, Floats, Ints
from kmeans_pg.compute.kmeans.cloud import Cloud
from kmeans_pg.compute.kmeans.filtering import NO_LABELS, Sieve, sift
from kmeans_pg.compute.kmeans.lloyd import PACE
from kmeans_pg.compute.kmeans.seeding import plus_plus
from kmeans_pg.compute.kmeans.sketch import sketch
from kmeans_pg.compute.kmeans.tally import advance
from kmeans_pg.compute.kmeans.tree import ERROR, WEIGHT, Tree, squared_distance
from kmeans_pg.compute.runtime import checkpoint, kernel

P = {
    "base": 1500,
    "per": 40,
    "tol1": 0.003,
    "tol2": 0.0003,
    "patience": 20,
    "frac": 0.1,
    "gain": 0.0002,
    "power": 3.0,
}
WORK_A_CALL = 30_000_000


def search(cloud: Cloud, k: int, rng: np.random.Generator) -> list[tuple[str, Floats]]:
    """The centroids that led to the best that were found, each with the kind of its step."""
    tree = sketch(cloud.tree, int(P["base"] + P["per"] * k))
    surface = cloud.surface
    start = plus_plus(tree, k, rng)
    best, tally = _settle(tree, surface, start, P["tol2"])
    path = [("start", start), ("lloyd", best)]
    spare = min(k, len(tree.points) - k)
    depth, failures = 2 + k * P["frac"], 0
    while failures < P["patience"] and k > 1 and spare:
        moves = min(spare, int(rng.integers(1, int(depth) + 1)))
        more = _split(best, tally, moves, rng)
        more, counted = _settle(tree, surface, more, P["tol1"])
        trial, counted = _settle(tree, surface, _merge(more, counted, moves), P["tol2"])
        gain = 1 - counted[:, ERROR].sum() / tally[:, ERROR].sum()
        failures = 0 if gain > P["gain"] else failures + 1
        if gain > 1e-6:
            best, tally = trial, counted
            path.append(("relocate", best))
        else:
            depth = max(3, depth * 0.8)
    return path


def _settle(tree: Tree, surface: bool, start: Floats, tolerance: float) -> tuple[Floats, Floats]:
    checkpoint()
    centroids, sieve = start.copy(), Sieve.of(*start.shape)
    _glide(tree, surface, tolerance, start.copy(), centroids, sieve, NO_LABELS)
    return centroids, sieve.tally


@kernel
def _glide(
    tree: Tree,
    surface: bool,
    tolerance: float,
    means: Floats,
    centroids: Floats,
    sieve: Sieve,
    labels: Ints,
) -> None:
    tally = sieve.tally
    before, work, pace = np.inf, 0, 0.0
    while True:
        work += sift(tree, 0, centroids, sieve, labels)[1]
        wcss = 0.0
        for cluster in range(len(centroids)):
            wcss += tally[cluster, ERROR]
        if not wcss < before * (1 - tolerance) or work > WORK_A_CALL:
            if pace == 0:
                return
            pace = 0.0
        elif before < np.inf:
            pace = PACE
        advance(tally, surface, pace, means, centroids)
        before = wcss


def _split(centroids: Floats, tally: Floats, count: int, rng: np.random.Generator) -> Floats:
    errors = tally[:, ERROR]
    chosen = np.argsort(
        -errors * rng.exponential(size=len(errors)) ** (-1 / P["power"]), kind="stable"
    )[:count]
    spread = np.sqrt(errors[chosen] / np.maximum(tally[chosen, WEIGHT], 1e-300))
    offsets = 0.1 * spread[:, None] * rng.normal(size=(count, centroids.shape[1]))
    more = np.concatenate([centroids, centroids[chosen] + offsets])
    more[chosen] -= offsets
    return more


def _merge(centroids: Floats, tally: Floats, count: int) -> Floats:
    weights = tally[:, WEIGHT] + 1e-300
    kept = np.ones(len(centroids), bool)
    _ward(centroids, weights, count, kept)
    return centroids[kept]


@kernel
def _ward(centroids: Floats, weights: Floats, count: int, kept: Flags) -> None:
    k, width = centroids.shape
    costs, partners = np.empty(k), np.empty(k, np.int64)
    for a in range(k):
        partners[a] = -1
    for _ in range(count):
        first = -1
        for a in range(k):
            if kept[a] and partners[a] < 0:
                costs[a] = np.inf
                for b in range(k):
                    if kept[b] and b != a:
                        cost = squared_distance(centroids, a, centroids, b, width) * (
                            weights[a] / (weights[a] + weights[b]) * weights[b]
                        )
                        if cost < costs[a]:
                            costs[a], partners[a] = cost, b
            if kept[a] and (first < 0 or costs[a] < costs[first]):
                first = a
        second = partners[first]
        share = weights[second] / (weights[first] + weights[second])
        for axis in range(width):
            centroids[first, axis] += share * (centroids[second, axis] - centroids[first, axis])
        weights[first] += weights[second]
        kept[second] = False
        for a in range(k):
            if a == first or partners[a] == first or partners[a] == second:
                partners[a] = -1
