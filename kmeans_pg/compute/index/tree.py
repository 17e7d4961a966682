"""A kd-tree whose nodes know their box and their moments, so a whole node can join a cluster."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.index.unique_points import (
    CELL_BITS,
    LEAF_SIZE,
    ROW_BITS,
    Indices,
    Keys,
    UniquePoints,
)
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats

MOST_LEVELS = CELL_BITS + 2 * ROW_BITS + 1  # One for each bit of a cell, then for each halving.

# Columns of `Tree.links`. A node holds points START to END, and its subtree ends before node SKIP.
START, END, SKIP, LEVEL = range(4)
# Columns of `Tree.moments`: weight, squared error about the mean, and weighted sums from SUM on.
WEIGHT, ERROR, SUM = range(3)
# Rows of a box: its middle, and half of each side.
MIDDLE, HALF = range(2)


class Tree(NamedTuple):
    """Nodes stand in preorder: the children of node i are i + 1 and links[i + 1, SKIP]."""

    points: Floats  # (m, d)
    weights: Floats  # (m,)
    starts: Indices  # (m + 1,): how many rows come before each point
    links: Indices  # (nodes, 4)
    boxes: Floats  # (nodes, 2, d)
    moments: Floats  # (nodes, 2 + d)


def build_tree(unique: UniquePoints) -> Tree:
    """Build the tree in O(m): the curve has already put each node's points side by side."""
    m, width = unique.points.shape
    links = np.empty((2 * m, 4), np.uint32)  # Only the pages that are written take memory.
    links = links[: _branch(unique.cells, links, np.empty((MOST_LEVELS + 1, 3), np.int64))].copy()
    boxes, moments = np.empty((len(links), 2, width)), np.empty((len(links), SUM + width))
    tree = Tree(unique.points, unique.weights, unique.starts, links, boxes, moments)
    _measure(tree)
    return tree


def subtrees(tree: Tree, count: int) -> list[int]:
    """The roots of `count` subtrees, if there are so many, that share out the points."""
    links, roots = tree.links, [0]
    while len(roots) < count:
        largest = max(roots, key=lambda node: links[node, END] - links[node, START])
        if links[largest, SKIP] == largest + 1:
            break
        roots.remove(largest)
        roots += largest + 1, int(links[largest + 1, SKIP])
    return roots


@inline
def is_leaf(links: Indices, node: int) -> bool:
    return bool(links[node, END] - links[node, START] <= LEAF_SIZE)


@inline
def squared_distance(a: Floats, i: int, b: Floats, j: int, width: int) -> float:
    """Between rows a[i] and b[j]. Every choice of a nearest centroid rounds as this does."""
    total = 0.0
    for axis in range(width):
        apart = a[i, axis] - b[j, axis]
        total += apart * apart
    return total


@inline
def to_box(points: Floats, i: int, boxes: Floats, node: int) -> float:
    """The squared distance from points[i] to a node's box, up to rounding."""
    total = 0.0
    for axis in range(points.shape[1]):
        apart = abs(points[i, axis] - boxes[node, MIDDLE, axis]) - boxes[node, HALF, axis]
        total += max(apart, 0.0) ** 2
    return total


@kernel
def _branch(cells: Keys, links: Indices, stack: Keys) -> int:
    """Split each range where its cells first differ, or in half within one cell."""
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(cells), 0
    waiting, nodes = 1, 0
    while waiting:
        waiting -= 1
        start, end, level = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
        links[nodes, START], links[nodes, END], links[nodes, LEVEL] = start, end, level
        if not is_leaf(links, nodes):
            cut = _cut(cells, start, end)
            stack[waiting, 0], stack[waiting, 2] = cut, level + 1
            waiting += 1
            stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = start, cut, level + 1
            waiting += 1
        nodes += 1
    return nodes


@inline
def _cut(cells: Keys, start: int, end: int) -> int:
    first, last = cells[start], cells[end - 1]
    if first == last:
        return (start + end) // 2
    count = end - start
    while count > 1:
        half = count // 2
        cell = cells[start + half]
        start += half if cell ^ first < cell ^ last else 0
        count -= half
    return start + 1


@kernel
def _measure(tree: Tree) -> None:
    """Fill in the skips, boxes and moments, children first."""
    points, weights, _, links, boxes, moments = tree
    for node in range(len(links) - 1, -1, -1):
        if is_leaf(links, node):
            links[node, SKIP] = node + 1
            _measure_leaf(
                points, weights, links[node, START], links[node, END], boxes, moments, node
            )
        else:
            right = links[node + 1, SKIP]
            links[node, SKIP] = links[right, SKIP]
            _join(boxes, moments, node, node + 1, right)
    for node in range(len(links)):  # Until now, a box was its low and high corners.
        for axis in range(points.shape[1]):
            low, high = boxes[node, 0, axis], boxes[node, 1, axis]
            middle = (low + high) / 2
            boxes[node, MIDDLE, axis] = middle
            boxes[node, HALF, axis] = max(high - middle, middle - low)


@inline
def _measure_leaf(
    points: Floats, weights: Floats, start: int, end: int, boxes: Floats, moments: Floats, node: int
) -> None:
    weight = error = 0.0
    for axis in range(points.shape[1]):
        low, high, weight, total = np.inf, -np.inf, 0.0, 0.0
        for i in range(start, end):
            low, high = min(low, points[i, axis]), max(high, points[i, axis])
            weight += weights[i]
            total += weights[i] * points[i, axis]
        mean = total / weight
        for i in range(start, end):
            error += weights[i] * (points[i, axis] - mean) ** 2
        boxes[node, 0, axis], boxes[node, 1, axis], moments[node, SUM + axis] = low, high, total
    moments[node, WEIGHT], moments[node, ERROR] = weight, error


@inline
def _join(boxes: Floats, moments: Floats, node: int, left: int, right: int) -> None:
    a, b = moments[left, WEIGHT], moments[right, WEIGHT]
    apart = 0.0
    for axis in range(boxes.shape[2]):
        boxes[node, 0, axis] = min(boxes[left, 0, axis], boxes[right, 0, axis])
        boxes[node, 1, axis] = max(boxes[left, 1, axis], boxes[right, 1, axis])
        moments[node, SUM + axis] = moments[left, SUM + axis] + moments[right, SUM + axis]
        apart += (moments[left, SUM + axis] / a - moments[right, SUM + axis] / b) ** 2
    moments[node, WEIGHT] = a + b
    moments[node, ERROR] = moments[left, ERROR] + moments[right, ERROR] + a / (a + b) * b * apart
