"""What k-means scores at a given k: on points with no clusters, and on the rows themselves."""

import numpy as np

from kmeans_pg.compute import kmeans
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans.coreset import coreset
from kmeans_pg.compute.scores import Scores, score
from kmeans_pg.compute.selection.uniform_references import references
from kmeans_pg.records import NOISE, Flags, Floats

REFERENCE_SETS = 3
REFERENCE_SIZE = 500
POINTS_A_CLUSTER = 10
MOST_CLUSTERS = 250  # Of a baseline by chance; and above this, one on the rows has no search.


def silhouette_by_chance(
    points: Floats, k: int, *, surface: bool, metric: str, seed: int
) -> float | None:
    """The mean silhouette of k-means on uniform points over the area of these unique points."""
    if not 1 < k <= min(MOST_CLUSTERS, len(points) - 1):
        return None
    shape = REFERENCE_SETS, min(len(points), max(REFERENCE_SIZE, POINTS_A_CLUSTER * k))
    rng, found = np.random.default_rng([seed, k]), []
    for index in map(Index, references(points, surface, shape, seed)):
        if (dataset := kmeans.Dataset.of(index, surface=surface)).n_unique <= k:
            return None
        labels = kmeans.nearest(
            index.points, kmeans.approximate_fit(dataset, None, k, rng).centroids
        )
        found.append(score(index, labels, metric=metric, seed=seed).overall["silhouette"] or 0.0)
    return float(np.mean(found))


def kmeans_scores(
    index: Index, left_out: Flags, k: int, *, surface: bool, seed: int
) -> Scores | None:
    """The scores of an approximate k-means fit of the other rows, if they have k unique points."""
    weights = np.where(left_out, 0.0, 1.0 if index.weights is None else index.weights)
    if k < 2 or not weights.any():
        return None
    dataset = kmeans.Dataset.of(
        Index(index.points, weights) if left_out.any() else index, surface=surface
    )
    if k > dataset.n_unique:
        return None
    tree = coreset(dataset.tree, max(3000, 100 * k)) if k <= MOST_CLUSTERS else None
    fit = kmeans.approximate_fit(dataset, tree, k, np.random.default_rng([seed, k]))
    labels = kmeans.nearest(index.points, fit.centroids)
    labels[left_out] = NOISE
    return score(index, labels, centroids=fit.centroids, surface=surface, seed=seed)
