"""The kd-tree filtering algorithm: pass ever fewer candidate centroids down the tree.

A node with one candidate left is assigned whole, so only points near cluster borders are visited.
Kanungo et al. (2002), doi:10.1109/TPAMI.2002.1017616.

Loops first decide, and only then write where their decisions point. Many cloud processors make
every load wait until the address of each earlier store is known.
"""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.index.tree import (
    END,
    ERROR,
    HALF,
    LEVEL,
    MIDDLE,
    MOST_LEVELS,
    SKIP,
    START,
    SUM,
    WEIGHT,
    Tree,
    is_leaf,
    squared_distance,
)
from kmeans_pg.compute.index.unique_points import LEAF_SIZE, Axes, Indices, unrolled
from kmeans_pg.compute.kmeans.cluster_sums import Signature, add_point, empty_sums, label_hash
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

# A candidate is dropped only if it loses by more than rounding could explain.
SLACK = 1e-12


class FilterWorkspace(NamedTuple):
    """The working memory for one subtree."""

    root: int
    sums: Floats
    candidates: Indices  # (levels, k): those that reach each level, in ascending order
    counts: Indices  # (levels,)
    distances: Floats  # One for each candidate of a node, or each point of a leaf.
    choices: Indices  # Likewise.
    axes: Axes

    @staticmethod
    def of(tree: Tree, k: int, root: int = 0) -> "FilterWorkspace":
        return FilterWorkspace(
            root,
            empty_sums(k, tree.points.shape[1]),
            np.empty((MOST_LEVELS + 1, k), np.uint32),
            np.empty(MOST_LEVELS + 1, np.uint32),
            np.empty(k + LEAF_SIZE),
            np.empty(k + LEAF_SIZE, np.uint32),
            unrolled(tree.points),
        )


@kernel
def filter_tree(
    tree: Tree, centroids: Floats, workspace: FilterWorkspace, labels: Ints
) -> tuple[Signature, int]:
    """Sum the points under the workspace's root, and label them unless `labels` is empty.

    A tie goes to the first centroid. Returns a hash of the assignment, and the number of
    distances computed.
    """
    points, weights, starts, links, boxes, moments = tree
    root, sums, candidates, counts, distances, choices, axes = workspace
    width = len(axes) or points.shape[1]
    for cluster in range(len(centroids)):
        candidates[links[root, LEVEL], cluster] = cluster
        for column in range(sums.shape[1]):
            sums[cluster, column] = 0
    counts[links[root, LEVEL]] = len(centroids)
    node, signature, work = root, np.uint64(0), 0
    while node < links[root, SKIP]:
        level, start, end = links[node, LEVEL], links[node, START], links[node, END]
        count = _prune(
            boxes, node, centroids, candidates, level, counts[level], distances, choices, width
        )
        below = level + 1
        counts[below] = count
        work += counts[level]
        if count == 1:
            cluster = candidates[below, 0]
            _add_node(moments, node, centroids, sums, cluster, width)
            sums[cluster, SUM + width] += starts[end] - starts[start]
            signature += label_hash(start, end, cluster)
            for i in range(start, end if len(labels) else start):
                labels[i] = cluster
            node = links[node, SKIP]
            continue
        if is_leaf(links, node):
            work += count * (end - start)
            _assign_leaf(
                points, start, end, centroids, candidates, below, count, distances, choices, width
            )
            for slot, i in enumerate(range(start, end)):
                cluster = choices[slot]
                add_point(points, weights, starts, i, sums, cluster, distances[slot], width, 1)
                signature += label_hash(i, i + 1, cluster)
                if len(labels):
                    labels[i] = cluster
        node += 1
    return signature, work


@inline
def _prune(
    boxes: Floats,
    node: int,
    centroids: Floats,
    candidates: Indices,
    level: int,
    count: int,
    distances: Floats,
    keep: Indices,
    width: int,
) -> int:
    """Pass down all but the candidates that lose everywhere in the box to the middle's nearest."""
    best, least = candidates[level, 0], np.inf
    for slot in range(count):
        candidate, distance = candidates[level, slot], 0.0
        for axis in range(width):
            distance += (boxes[node, MIDDLE, axis] - centroids[candidate, axis]) ** 2
        distances[slot] = distance
        best = candidate if distance < least else best
        least = min(least, distance)
    for axis in range(width):
        least += SLACK * boxes[node, HALF, axis] ** 2
    for slot in range(count):
        candidate, gain = candidates[level, slot], 0.0  # What it gains at its best corner.
        for axis in range(width):
            apart = centroids[candidate, axis] - centroids[best, axis]
            gain += boxes[node, HALF, axis] * abs(apart)
        keep[slot] = distances[slot] * (1 - SLACK) <= least + 2 * gain
    kept = 0
    for slot in range(count):
        candidates[level + 1, np.uint32(kept)] = candidates[level, slot]
        kept += keep[slot]
    return kept


@inline
def _assign_leaf(
    points: Floats,
    start: int,
    end: int,
    centroids: Floats,
    candidates: Indices,
    level: int,
    count: int,
    distances: Floats,
    choices: Indices,
    width: int,
) -> None:
    """The nearest candidate of each point in a leaf, and its squared distance."""
    first, second = candidates[level, 0], candidates[level, 1]
    for i in range(np.int64(end - start)):
        a = squared_distance(points, start + i, centroids, first, width)
        b = squared_distance(points, start + i, centroids, second, width)
        distances[i], choices[i] = min(a, b), second if b < a else first
    for slot in range(2, count):
        candidate = candidates[level, slot]
        for i in range(np.int64(end - start)):
            distance = squared_distance(points, start + i, centroids, candidate, width)
            choices[i] += (distance < distances[i]) * (candidate - choices[i])
            distances[i] = min(distances[i], distance)


@inline
def _add_node(
    moments: Floats, node: int, centroids: Floats, sums: Floats, cluster: int, width: int
) -> None:
    weight, apart = moments[node, WEIGHT], 0.0
    for axis in range(width):
        apart += (moments[node, SUM + axis] / weight - centroids[cluster, axis]) ** 2
        sums[cluster, SUM + axis] += moments[node, SUM + axis]
    sums[cluster, WEIGHT] += weight
    sums[cluster, ERROR] += moments[node, ERROR] + weight * apart
