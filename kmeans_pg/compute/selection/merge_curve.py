"""The WCSS of every k at once, roughly: fit many centroids, then merge them pair by pair."""

import numpy as np

from kmeans_pg.compute.index.tree import WEIGHT, squared_distance
from kmeans_pg.compute.kmeans.kdtree_filtering import FilterWorkspace
from kmeans_pg.compute.kmeans.local_search import LocalSearch, rough_lloyd
from kmeans_pg.compute.kmeans.ward_merging import copy_row
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats


def merge_curve(local: LocalSearch, start: Floats) -> tuple[Floats, Floats, Floats]:
    """By k, up to the number of centroids: the WCSS, what the next merge adds, and the centroids.

    The centroids of k are the first k rows of their entry.
    """
    top, width = start.shape
    wcss, costs = np.zeros(top + 1), np.zeros(top + 1)
    centroids = np.empty((top + 1, top, width))
    _merge_all(local, start.copy(), FilterWorkspace.of(local.tree, top), wcss, costs, centroids)
    return wcss, costs, centroids


@kernel
def _merge_all(
    local: LocalSearch,
    centroids: Floats,
    workspace: FilterWorkspace,
    wcss: Floats,
    costs: Floats,
    found: Floats,
) -> None:
    """Lloyd iterations follow whenever an eighth of the centroids have gone."""
    due, error, weights = len(centroids), 0.0, np.empty(len(centroids))
    for k in range(len(centroids), 0, -1):
        if k == due:
            error = rough_lloyd(local, local.tolerance, np.inf, centroids[:k], workspace)[0]
            due -= max(1, k // 8)
            for cluster in range(k):
                weights[cluster] = workspace.sums[cluster, WEIGHT] + 1e-300
        for cluster in range(k):
            copy_row(centroids, cluster, found[k], cluster)
        wcss[k] = error
        if k > 1:
            costs[k] = _merge_cheapest(centroids, weights, k)
            error += costs[k]


@inline
def _merge_cheapest(centroids: Floats, weights: Floats, k: int) -> float:
    """Ward's merge among the first k, which leaves the first k - 1."""
    a, b, least, width = 0, 1, np.inf, centroids.shape[1]
    for i in range(k):
        for j in range(i + 1, k):
            cost = weights[i] / (weights[i] + weights[j]) * weights[j]
            cost *= squared_distance(centroids, i, centroids, j, width)
            if cost < least:
                a, b, least = i, j, cost
    weights[a] += weights[b]
    for axis in range(width):
        centroids[a, axis] += weights[b] / weights[a] * (centroids[b, axis] - centroids[a, axis])
    copy_row(centroids, k - 1, centroids, b)
    weights[b] = weights[k - 1]
    return least
