"""Indices that set the clusters' spread against the distances between their means."""

import math

import numpy as np

from kmeans_pg.compute.index.grid import Grid, cell_maxima, to_cell
from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.compute.scores.members import Members
from kmeans_pg.compute.scores.silhouette_exact import Neighbours
from kmeans_pg.records import Floats

CLUSTERS_PER_TASK = 1024


def calinski_harabasz(members: Members, between_clusters: float, copies: float) -> float | None:
    """Variance between clusters over variance within. Caliński and Harabasz (1974)."""
    m, within = len(members.totals), float(members.scatters.sum())
    return between_clusters / within * (copies - m) / (m - 1) if within else None


def davies_bouldin(members: Members, neighbours: Neighbours) -> float:
    """The mean of each cluster's highest similarity to another. Davies and Bouldin (1979).

    As in scikit-learn, two clusters with the very same mean are not compared.
    """
    grid = neighbours.grid
    means, spreads = members.means[neighbours.clusters], members.spreads[neighbours.clusters]
    widest = np.maximum.reduceat(spreads, neighbours.starts[:-1])
    cell_widest = cell_maxima(grid, widest)
    similarity = np.empty(len(means))

    def task(first: int) -> None:
        part = slice(first, first + CLUSTERS_PER_TASK)
        _max_similarity(grid, widest, cell_widest, means[part], spreads[part], similarity[part])

    in_threads(task, range(0, len(means), CLUSTERS_PER_TASK))
    return float(similarity.mean())


@kernel
def _max_similarity(
    grid: Grid,
    widest: Floats,
    cell_widest: Floats,
    means: Floats,
    spreads: Floats,
    similarity: Floats,
) -> None:
    """Walk from the last cluster's match around the grid, past cells too far to hold a better."""
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    match = 0
    for cluster in range(len(means)):
        most, first = 0.0, match
        for cell, last in ((first, len(skip)), (0, first)):
            while cell < last:
                nearest = math.sqrt(to_cell(means, cluster, boxes, cell, width))
                if spreads[cluster] + cell_widest[cell] <= most * nearest:
                    cell = skip[cell]
                    continue
                if skip[cell] == cell + 1:
                    for i in range(start[cell], end[cell]):
                        apart = math.sqrt(squared_distance(means, cluster, points, i, width))
                        if apart > 0 and spreads[cluster] + widest[i] > most * apart:
                            most, match = (spreads[cluster] + widest[i]) / apart, cell
                cell += 1
        similarity[cluster] = most
