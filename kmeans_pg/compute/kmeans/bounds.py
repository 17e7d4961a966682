"""Assign places one by one, skipping the search wherever a bound shows that nothing changed.

This needs only the triangle inequality, so it serves where boxes prune little: in many
dimensions, and for Manhattan distance. Hamerly (2010), doi:10.1137/1.9781611972801.12.
"""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.arrays import Floats, Ints
from kmeans_pg.compute.kmeans.tally import Signature, add_place, mark
from kmeans_pg.compute.kmeans.tree import Tree, squared_distance
from kmeans_pg.compute.runtime import inline, kernel

# Bounds give way by this share at every step, so that rounding never hides a tie.
SLACK = 1e-12


class Bounds(NamedTuple):
    """What one step hands to the next."""

    labels: Ints  # (m,)
    clearances: Floats  # (m,): no other centroid was nearer to a place than this
    manhattan: bool
    axes: tuple[int, ...]


def encroachments(before: Floats, after: Floats, manhattan: bool) -> Floats:
    """For each cluster, the farthest that any other centroid has moved."""
    moves = np.linalg.norm(after - before, 1 if manhattan else 2, axis=1) * (1 + SLACK)
    farthest = moves.argmax()
    others = np.full(len(moves), moves[farthest])
    moves[farthest] = 0
    others[farthest] = moves.max()
    return others


@kernel
def scan(
    tree: Tree,
    start: int,
    end: int,
    centroids: Floats,
    encroached: Floats,
    bounds: Bounds,
    tally: Floats,
) -> Signature:
    """Relabel places `start` to `end` and add them to the tally. A tie goes to the first."""
    points, weights, starts = tree.points, tree.weights, tree.starts
    labels, clearances, manhattan, axes = bounds
    width = len(axes) or points.shape[1]
    columns, distances = np.empty((width, len(centroids))), np.empty(len(centroids))
    for cluster in range(len(centroids)):
        for axis in range(width):
            columns[axis, cluster] = centroids[cluster, axis]
    signature = np.uint64(0)
    for i in range(max(start, 0), end):
        cluster = max(labels[i], 0)
        error = squared_distance(points, i, centroids, cluster, width)
        clearance = clearances[i] * (1 - SLACK) - encroached[cluster]
        distance = _blocks(points, i, centroids, cluster) if manhattan else math.sqrt(error)
        if distance >= clearance:
            _measure(points, i, columns, manhattan, width, distances)
            cluster, second = _two_least(distances)
            clearance = second if manhattan else math.sqrt(second)
            error = squared_distance(points, i, centroids, cluster, width)
            labels[i] = cluster
        clearances[i] = clearance
        add_place(points, weights, starts, i, tally, cluster, error, width)
        signature += mark(i, i + 1, cluster)
    return signature


@inline
def _blocks(points: Floats, i: int, centroids: Floats, cluster: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += abs(points[i, axis] - centroids[cluster, axis])
    return total


@inline
def _measure(
    points: Floats, i: int, columns: Floats, manhattan: bool, width: int, distances: Floats
) -> None:
    """From a place to every centroid, squared unless Manhattan. Columns make it vectorise."""
    for cluster in range(len(distances)):
        total = 0.0
        for axis in range(width):
            apart = points[i, axis] - columns[axis, cluster]
            total += abs(apart) if manhattan else apart * apart
        distances[cluster] = total


@inline
def _two_least(values: Floats) -> tuple[int, float]:
    """The position of the least, and the value of the next."""
    position, least, second = 0, np.inf, np.inf
    for i in range(len(values)):
        value = values[i]
        if value < second:
            position = i if value < least else position
            second = max(least, value)
            least = min(least, value)
    return position, second
