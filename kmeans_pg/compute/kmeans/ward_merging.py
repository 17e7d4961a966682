"""Reduce a set of centroids by merging neighbours, always the pair that adds the least error."""

import numpy as np

from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

# Instead of a partner.
UNKNOWN, GONE = -1, -2


@kernel
def ward_merge(centroids: Floats, weights: Floats, k: int) -> Floats:
    """Merge weighted centroids until k are left (Ward, 1963).

    Those of the first k that survive keep their index, so that a history can be followed.
    """
    (n, width), longest = centroids.shape, _longest_axis(centroids)
    order = np.argsort(centroids[:, longest].copy(), kind="mergesort").astype(np.int32)
    points, totals, along = np.empty((n, width)), np.empty(n), np.empty(n)
    partners, position = np.empty(n, np.int32), np.empty(n, np.int32)
    for i in range(n):
        copy_row(centroids, order[i], points, i)
        totals[i], along[i] = weights[order[i]] + 1e-300, points[i, longest]
        partners[i], position[order[i]] = UNKNOWN, i
    _merge(points, totals, along, order, partners, k)
    merged, vacant = np.empty((k, width)), 0
    for i in range(n):
        if partners[i] != GONE:
            slot = order[i]
            while slot >= k:
                slot = vacant if partners[position[vacant]] == GONE else slot
                vacant += 1
            copy_row(points, i, merged, slot)
    return merged


@inline
def copy_row(source: Floats, i: int, target: Floats, j: int) -> None:
    """An assignment of slices would do the same, but takes seconds to compile."""
    for axis in range(source.shape[1]):
        target[j, axis] = source[i, axis]


@inline
def _longest_axis(points: Floats) -> int:
    longest, most = 0, 0.0
    for axis in range(points.shape[1]):
        low, high = np.inf, -np.inf
        for i in range(len(points)):
            low, high = min(low, points[i, axis]), max(high, points[i, axis])
        if high - low > most:
            longest, most = axis, high - low
    return longest


@inline
def _merge(
    points: Floats, weights: Floats, along: Floats, ids: Ints, partners: Ints, k: int
) -> None:
    costs = np.empty(len(points))
    a = b = GONE
    for _ in range(len(points) - k):
        cheapest, least = 0, np.inf
        for i in range(len(points)):
            if partners[i] != GONE:
                if partners[i] in (UNKNOWN, a, b):
                    partners[i], costs[i] = _partner(points, weights, along, partners, i)
                if costs[i] <= least:
                    cheapest, least = i, costs[i]
        a, b = cheapest, partners[cheapest]
        if ids[b] < ids[a]:
            a, b = b, a
        weights[a] += weights[b]
        for axis in range(points.shape[1]):
            points[a, axis] += weights[b] / weights[a] * (points[b, axis] - points[a, axis])
        partners[a], partners[b] = UNKNOWN, GONE


@inline
def _partner(
    points: Floats, weights: Floats, along: Floats, partners: Ints, i: int
) -> tuple[int, float]:
    """Look both ways `along` one axis, for as far as a heavier partner could be the cheapest.

    A lighter one that is missed will find this one itself.
    """
    partner, least = i, np.inf
    for way in range(-1, 2, 2):
        j = i + way
        while 0 <= j < len(points) and (along[j] - along[i]) ** 2 * weights[i] < 2 * least:
            if partners[j] != GONE:
                cost = weights[i] / (weights[i] + weights[j]) * weights[j]
                cost *= squared_distance(points, i, points, j, points.shape[1])
                if cost < least:
                    partner, least = j, cost
            j += way
    return partner, least
