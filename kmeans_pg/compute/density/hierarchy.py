"""From the spanning tree to the tree of clusters. Campello, Moulavi and Sander (2013)."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.dbscan.cores import WEIGHT_TOLERANCE
from kmeans_pg.compute.dbscan.linking import find_root
from kmeans_pg.compute.density.boruvka import Edges
from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Floats, Ints

ROOT = 0


class Dendrogram(NamedTuple):
    """Merge i is made by edge i of the spanning tree. The last merge holds every point."""

    parents: Ints  # (merges,): the next merge of the same points, or -1
    weights: Floats  # (merges,)
    first_merges: Ints  # (m,): that of each unique point, or -1


class CondensedTree(NamedTuple):
    """The clusters as eps falls. Cluster 0 is the root, and a parent comes before its children.

    Each value of eps is squared.
    """

    parents: Ints  # (clusters,)
    births: Floats  # (clusters,): below this eps, the cluster is apart from its siblings
    deaths: Floats  # (clusters,): below this eps, it has split or become too small
    weights: Floats  # (clusters,): at birth
    members: Ints  # (clusters,): a unique point that stays in the cluster until its death
    clusters: Ints  # (m,): the last cluster that holds each unique point
    exits: Floats  # (m,): below this eps, the point is in no cluster

    @property
    def lifetimes(self) -> Floats:
        """How much of the way from its birth eps down to 0 each cluster lasts. The root has 0."""
        return np.append(0.0, 1 - np.sqrt(self.deaths[1:] / self.births[1:]))


def mean_weight(index: Index) -> tuple[int, float]:
    """How many rows have weight, and their mean weight, which row order does not change."""
    n = len(index.points) if index.weights is None else int(np.count_nonzero(index.weights))
    return n, float(index.unique.weights.sum()) / n


def default_min_cluster_size(tree: SpanningTree) -> float:
    """The weight of √n average rows, and at least `min_points`."""
    n, each = mean_weight(tree.index)
    return max(tree.min_points, round(math.sqrt(n)) * each)


def condense_tree(tree: SpanningTree, min_cluster_size: float) -> CondensedTree:
    """Keep only the splits that leave two or more parts of `min_cluster_size` in weight.

    A part needs two unique points, so duplicates alone are not a cluster. Edges of equal weight
    are cut together, so their order changes nothing.
    """
    m, merges = len(tree.core_squares), len(tree.edges.squares)
    dendrogram = Dendrogram(
        np.full(merges, -1, np.int32), np.empty(merges), np.full(m, -1, np.int32)
    )
    roots, tops = np.arange(m, dtype=np.int32), np.full(m, -1, np.int32)
    _single_linkage(tree.edges, tree.row_map.weights, roots, tops, dendrogram)
    least = float(min_cluster_size) * (1 - WEIGHT_TOLERANCE)
    most = 1 + 2 * int(min(merges, tree.row_map.cell_weights[0] / least))
    condensed = CondensedTree(
        np.zeros(most, np.int32),
        np.full(most, np.inf),
        np.full(most, np.inf),
        np.full(most, tree.row_map.cell_weights[0]),
        np.zeros(most, np.int32),
        np.zeros(m, np.int32),
        np.full(m, np.inf),
    )
    parts, owners = np.zeros(merges, np.int32), np.zeros(merges, np.int32)
    count = _condense(tree.edges, dendrogram, least, parts, owners, np.empty(merges), condensed)
    return CondensedTree._make(
        [*(column[:count].copy() for column in condensed[:5]), *condensed[5:]]
    )


@kernel
def _single_linkage(
    edges: Edges, weights: Floats, roots: Ints, tops: Ints, dendrogram: Dendrogram
) -> None:
    """Kruskal's merges. `tops` holds the latest merge of each set of points."""
    for merge in range(len(edges.squares)):
        one, other = find_root(roots, edges.ends[merge, 0]), find_root(roots, edges.ends[merge, 1])
        total = 0.0
        for root in (one, other):
            if tops[root] < 0:
                dendrogram.first_merges[root] = merge
                total += weights[root]
            else:
                dendrogram.parents[tops[root]] = merge
                total += dendrogram.weights[tops[root]]
        if tops[one] < tops[other]:  # The set that grew last is most often the larger.
            one, other = other, one
        roots[other], tops[one], dendrogram.weights[merge] = one, merge, total


@kernel
def _condense(
    edges: Edges,
    dendrogram: Dendrogram,
    least: float,
    parts: Ints,
    owners: Ints,
    exits: Floats,
    condensed: CondensedTree,
) -> int:
    """Fill in `condensed`, and return how many clusters it has.

    A merge at the same eps as its parent belongs to the parent's split. `parts` counts the
    large parts of each split, `owners` holds each merge's cluster, and `exits` its points' exit.
    """
    above, weights, first_merges = dendrogram
    levels, top = edges.squares, len(above) - 1
    for merge in range(top):
        if weights[merge] >= least:
            parts[above[merge]] += parts[merge] if levels[merge] == levels[above[merge]] else 1
    count = 1
    for merge in range(top, -1, -1):
        parent, cluster = above[merge], ROOT
        if merge < top:
            cluster = owners[parent]
            if levels[merge] == levels[parent]:
                owners[merge], exits[merge], parts[merge] = cluster, exits[parent], parts[parent]
                continue
            if weights[merge] < least:
                owners[merge], exits[merge] = cluster, exits[parent]
                continue
            if parts[parent] > 1:
                condensed.parents[count], condensed.births[count] = cluster, levels[parent]
                condensed.weights[count] = weights[merge]
                cluster, count = count, count + 1
        owners[merge], exits[merge] = cluster, levels[merge]
        condensed.deaths[cluster], condensed.members[cluster] = levels[merge], edges.ends[merge, 0]
    for i in range(len(first_merges)):
        if first_merges[i] >= 0:
            condensed.clusters[i] = owners[first_merges[i]]
            condensed.exits[i] = exits[first_merges[i]]
    return count
