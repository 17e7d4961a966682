"""The graph of neighbouring clusters, and the rows that each cluster has."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints.costs import Counts
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

Edges = Counts  # Sorted and distinct, each as source * k + target.

NO_ROW = -1


class MemberLists(NamedTuple):
    """Each cluster's rows, as a doubly linked list."""

    labels: Ints  # (n,)
    sizes: Counts  # (k,)
    first: Ints  # (k,)
    after: Ints  # (n,)
    before: Ints  # (n,)

    @classmethod
    def of(cls, labels: Ints, k: int, count: int | None = None) -> "MemberLists":
        """With a `count`, the labels after that many are room for rows to come."""
        lists = np.full(k, NO_ROW, np.int32), np.empty_like(labels), np.empty_like(labels)
        members = cls(labels, np.zeros(k, np.int64), *lists)
        _fill_lists(members, count or len(labels))
        return members


@kernel
def _fill_lists(members: MemberLists, count: int) -> None:
    labels, sizes, first, after, before = members
    for row in range(count - 1, -1, -1):
        sizes[labels[row]] += 1
        _prepend(first, after, before, row, labels[row])


@kernel
def move(members: MemberLists, row: int, cluster: int) -> None:
    remove(members, row)
    add(members, row, cluster)


@inline
def remove(members: MemberLists, row: int) -> None:
    labels, sizes, first, after, before = members
    if before[row] == NO_ROW:
        first[labels[row]] = after[row]
    else:
        after[before[row]] = after[row]
    if after[row] != NO_ROW:
        before[after[row]] = before[row]
    sizes[labels[row]] -= 1
    labels[row] = NO_ROW


@inline
def add(members: MemberLists, row: int, cluster: int) -> None:
    labels, sizes, first, after, before = members
    sizes[cluster] += 1
    labels[row] = cluster
    _prepend(first, after, before, row, cluster)


@inline
def _prepend(first: Ints, after: Ints, before: Ints, row: int, cluster: int) -> None:
    after[row], before[row] = first[cluster], NO_ROW
    if first[cluster] != NO_ROW:
        before[first[cluster]] = row
    first[cluster] = row


def union(*parts: Edges) -> Edges:
    edges = np.sort(np.concatenate([[-1], *parts]))
    return edges[1:][edges[1:] > edges[:-1]]


def undirected_edges(sources: Ints, targets: Ints, k: int) -> Edges:
    a, b = sources.astype(np.int64), targets.astype(np.int64)
    return union(a * k + b, b * k + a)


def neighbour_edges(centroids: Floats, count: int) -> Edges:
    """Edges to each centroid's nearest few, and a spanning tree to connect them all. O(k²)."""
    k = len(centroids)
    near = _nearest_and_tree(np.ascontiguousarray(centroids.T), min(count, k - 1))
    sources, ranks = np.nonzero(near != NO_ROW)
    return undirected_edges(sources.astype(np.int32), near[sources, ranks], k)


@kernel
def _nearest_and_tree(columns: Floats, count: int) -> Ints:
    """Rows of the `count` nearest, and last the parent in Prim's tree."""
    k = columns.shape[1]
    near = np.full((k, count + 1), NO_ROW, np.int32)
    to_tree, apart, best = np.full(k, np.inf), np.empty(k), np.empty(count + 1)
    newest = 0
    for _ in range(k if count else 0):
        apart[:] = 0.0
        for axis in range(len(columns)):
            for other in range(k):
                apart[other] += (columns[axis, other] - columns[axis, newest]) ** 2
        to_tree[newest], apart[newest], best[:] = -1.0, np.inf, np.inf
        following, least = 0, np.inf
        for other in range(k):
            if apart[other] < to_tree[other]:
                to_tree[other], near[other, count] = apart[other], newest
            if 0 <= to_tree[other] < least:
                following, least = other, to_tree[other]
            rank = count - 1
            if apart[other] < best[rank]:
                while rank and apart[other] < best[rank - 1]:
                    best[rank], near[newest, rank] = best[rank - 1], near[newest, rank - 1]
                    rank -= 1
                best[rank], near[newest, rank] = apart[other], other
        newest = following
    return near
