"""Weighted medians, axis by axis: the centres that minimise Manhattan distances."""

import numpy as np

from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Floats, Ints


class Medians:
    """Sorts each axis once. After that, the medians of all clusters take one scan of it."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        self.orders = in_threads(
            lambda column: np.argsort(column, kind="stable").astype(np.uint32), points.T
        )

    def of(self, weights: Floats, labels: Ints, centroids: Floats) -> Floats:
        """The median of each cluster. An empty one keeps its centroid."""
        halves = np.bincount(labels, weights, len(centroids)) / 2
        medians = centroids.copy()
        for axis, order in enumerate(self.orders):
            _scan(self.points, weights, labels, order, axis, halves.copy(), medians)
        return medians


@kernel
def _scan(
    points: Floats,
    weights: Floats,
    labels: Ints,
    order: Indices,
    axis: int,
    remaining: Floats,
    medians: Floats,
) -> None:
    """Stop at half of each cluster's weight. If that falls between two values, go midway."""
    for i in order:
        cluster = labels[i]
        if remaining[cluster] == 0 and weights[i]:
            medians[cluster, axis] = (medians[cluster, axis] + points[i, axis]) / 2
        elif 0 < remaining[cluster] <= weights[i]:
            medians[cluster, axis] = points[i, axis]
        remaining[cluster] -= weights[i]
