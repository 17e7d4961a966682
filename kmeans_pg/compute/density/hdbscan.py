"""HDBSCAN: the clusters of the condensed tree that have the most excess of mass."""

from dataclasses import dataclass

import numpy as np

from kmeans_pg.compute import dbscan
from kmeans_pg.compute.density.hierarchy import (
    ROOT,
    CondensedTree,
    condense_tree,
    default_min_cluster_size,
)
from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree
from kmeans_pg.records import NOISE, Flags, Floats, Ints

TIED = 1e-12  # Stabilities that differ by less than this share differ only by rounding.


@dataclass(frozen=True)
class HdbscanFit:
    labels: Ints  # (n,): NOISE, or from 0, starting with the heaviest cluster
    strengths: Floats  # (n,): from 1 in the densest part of a cluster to 0 for noise
    exemplars: Flags  # (n,): the rows that `predict` needs, which are those at a point with weight
    birth_eps: Floats  # (clusters,): below this eps, the cluster is apart from the others
    persistence: Floats  # (clusters,): from 0 to 1
    min_cluster_size: float


def fit(tree: SpanningTree, min_cluster_size: float | None = None) -> HdbscanFit:
    """Select clusters of at least `min_cluster_size` in weight. The root is never one.

    A point leaves the hierarchy at some eps. Its strength is the eps at which its cluster ends,
    over that one, and at most 1. A cluster's persistence is the mean of `1 - eps / birth_eps` over
    its points. A point with no weight is labelled as a new point is.
    """
    if min_cluster_size is None:
        min_cluster_size = default_min_cluster_size(tree)
    condensed, weights = condense_tree(tree, min_cluster_size), tree.row_map.weights
    exits, deaths = np.sqrt(condensed.exits), np.sqrt(condensed.deaths)
    owners = _select(condensed, _stabilities(condensed, weights, exits))[condensed.clusters]
    selected, totals = _heaviest_first(owners, weights, len(deaths))
    numbers = np.full(len(deaths), NOISE, np.int32)
    numbers[selected] = np.arange(len(selected))
    labels, births = numbers[owners], np.sqrt(condensed.births[selected])
    inside = np.flatnonzero(labels != NOISE)
    own, strengths = labels[inside], np.zeros(len(labels))
    ends = deaths[owners[inside]]
    leaves = np.maximum(exits[inside], ends)
    strengths[inside] = ends / leaves
    # Past a split, a point is still in the selected cluster, so its own exit counts.
    lost = np.bincount(own, weights[inside] * exits[inside], len(selected))
    weighted, points = weights > 0, tree.index.unique.points
    if not weighted.all() and len(selected):
        nearest, distances = dbscan.nearest(points[weighted], points[~weighted])
        nearest = np.flatnonzero(weighted).astype(np.int32)[nearest]
        labels[~weighted] = found = _within_birth(labels[nearest], distances, births)
        ratios = deaths[owners[nearest]] / np.maximum(distances, exits[nearest])
        strengths[~weighted] = np.where(found == NOISE, 0, np.minimum(ratios, 1))
    spread, persistence = tree.row_map.spread, 1 - lost / totals / births
    return HdbscanFit(
        spread(labels), spread(strengths), spread(weighted), births, persistence, min_cluster_size
    )


def predict(exemplars: Floats, labels: Ints, birth_eps: Floats, points: Floats) -> Ints:
    """The label of each point's nearest exemplar, if it is nearer than that cluster's birth eps.

    The exemplars include those that are noise. `birth_eps` is indexed by label.
    """
    nearest, distances = dbscan.nearest(exemplars, points)
    return _within_birth(np.asarray(labels, np.int32)[nearest], distances, birth_eps)


def _within_birth(labels: Ints, distances: Floats, birth_eps: Floats) -> Ints:
    return np.where(distances < np.append(birth_eps, 0.0)[labels], labels, np.int32(NOISE))


def _stabilities(condensed: CondensedTree, weights: Floats, exits: Floats) -> Floats:
    """For each cluster, the sum over its weight of how long it stays, in 1 / eps."""
    count, born = len(condensed.parents), 1 / np.sqrt(condensed.births)
    own = weights * (1 / np.maximum(exits, 1e-170) - born[condensed.clusters])
    passed_on = condensed.weights * (born - born[condensed.parents])
    stabilities: Floats = np.bincount(condensed.clusters, own, count).astype(np.float64)
    return stabilities + np.bincount(condensed.parents, passed_on, count)


def _select(condensed: CondensedTree, stabilities: Floats) -> Ints:
    """For each cluster, the selected one that holds it, or ROOT. A tie goes to the parent."""
    parents, own = condensed.parents.tolist(), stabilities.tolist()
    below, owners = [0.0] * len(parents), [ROOT] * len(parents)
    for cluster in range(len(parents) - 1, ROOT, -1):
        if own[cluster] >= below[cluster] * (1 - TIED):
            owners[cluster] = cluster
        below[parents[cluster]] += max(own[cluster], below[cluster])
    for cluster, parent in enumerate(parents):
        owners[cluster] = owners[parent] or owners[cluster]
    return np.array(owners, np.int32)


def _heaviest_first(owners: Ints, weights: Floats, count: int) -> tuple[Ints, Floats]:
    """The selected clusters and their weights. Equal ones stand in the order of their points."""
    totals, firsts = np.bincount(owners, weights, count), np.full(count, len(owners))
    np.minimum.at(firsts, owners, np.arange(len(owners)))
    totals[ROOT] = 0
    selected = np.lexsort((firsts, -totals))[: np.count_nonzero(totals)].astype(np.int32)
    return selected, totals[selected].astype(np.float64)
