"""The weight, error and coordinate sums of each cluster, and the means that follow from them."""

import math

import numpy as np

from kmeans_pg.compute.coordinates.globe import EQUATORIAL_RADIUS, POLAR_RADIUS
from kmeans_pg.compute.index.tree import ERROR, SUM, WEIGHT
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats

# Cluster sums are (k, 3 + d): the columns of a tree node's moments, with the squared error taken
# about the centroid, and then the number of rows.
ROWS = -1

MOMENTUM = 0.85

Signature = np.uint64  # A hash of an assignment: equal hashes mean that no label has changed.


def empty_sums(k: int, width: int) -> Floats:
    return np.zeros((k, SUM + width + 1))


@inline
def add_point(
    points: Floats,
    weights: Floats,
    starts: Indices,
    i: int,
    sums: Floats,
    cluster: int,
    error: float,
    width: int,
    sign: int,
) -> None:
    """Add point i to a cluster's sums, or with a `sign` of -1 remove it."""
    weight = sign * weights[i]
    sums[cluster, WEIGHT] += weight
    sums[cluster, ERROR] += weight * error
    for axis in range(width):
        sums[cluster, SUM + axis] += weight * points[i, axis]
    sums[cluster, SUM + width] += sign * np.int64(starts[i + 1] - starts[i])


@inline
def label_hash(start: int, end: int, cluster: int) -> Signature:
    """What points `start` to `end` add to a signature. Splitting the range keeps the sum."""
    return np.uint64(cluster) * (_mix_bits(end) - _mix_bits(start))


@inline
def _mix_bits(position: int) -> Signature:
    mixed = np.uint64(position) * np.uint64(0x2545F4914F6CDD1D)
    return mixed ^ mixed >> np.uint64(29)


@kernel
def move_centroids(
    sums: Floats, surface: bool, momentum: float, means: Floats, centroids: Floats
) -> None:
    """Update the clusters' `means`, and move the centroids to them. An empty cluster's stays.

    A centroid that keeps its direction goes past its mean, by `momentum` times the mean's own
    move (O'Donoghue and Candès's momentum with adaptive restart).
    """
    for cluster in range(len(centroids)):
        weight, alignment = sums[cluster, WEIGHT], 0.0
        if weight == 0:
            continue
        for axis in range(centroids.shape[1]):
            mean = sums[cluster, SUM + axis] / weight
            alignment += (mean - centroids[cluster, axis]) * (mean - means[cluster, axis])
        for axis in range(centroids.shape[1]):
            mean = sums[cluster, SUM + axis] / weight
            move, means[cluster, axis] = mean - means[cluster, axis], mean
            centroids[cluster, axis] = mean + momentum * (alignment > 0) * move
        if surface:
            project_to_surface(centroids, cluster)


def recentre(sums: Floats, before: Floats, after: Floats) -> Floats:
    """The sums of the same clusters about other centroids."""
    weights, shifts = sums[:, WEIGHT, None], after - before
    residuals = sums[:, SUM:ROWS] - weights * before
    result = sums.copy()
    result[:, ERROR] += np.einsum("ij,ij->i", shifts, weights * shifts - 2 * residuals)
    return result


def means_of(sums: Floats, surface: bool, centroids: Floats) -> Floats:
    """The centroids after one Lloyd iteration without momentum."""
    moved = centroids.copy()
    move_centroids(sums, surface, 0.0, centroids.copy(), moved)
    return moved


@kernel
def to_surface(centroids: Floats) -> None:
    """Move each centroid to the nearest point of the ellipsoid."""
    for cluster in range(len(centroids)):
        project_to_surface(centroids, cluster)


@inline
def project_to_surface(points: Floats, i: int) -> None:
    """Move a point to the nearest one of the ellipsoid. For a mean, that has the least error.

    Newton's method on the Lagrange multiplier s, from below, where it cannot overshoot
    (Eberly, "Distance from a point to an ellipse, an ellipsoid, or a hyperellipsoid").
    """
    a, b = EQUATORIAL_RADIUS, POLAR_RADIUS
    focal = a * a - b * b
    across = a * math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2)
    up = b * points[i, 2]
    if across <= focal and abs(up) < 1e-3:  # At the Earth's core, north and south are as near.
        up = 1e-3
    s = max(abs(up), math.sqrt(across**2 + up**2) - focal)
    for _ in range(100):
        u, v = (across / (s + focal)) ** 2, (up / s) ** 2
        step = (u + v - 1) / (2 * (u / (s + focal) + v / s))
        s += step
        if step < 1e-9 * s:
            break
    points[i, 0] *= a * a / (s + focal)
    points[i, 1] *= a * a / (s + focal)
    points[i, 2] = b * up / s
