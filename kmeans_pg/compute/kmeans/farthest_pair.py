"""The two points farthest apart, found by ruling out pairs of boxes (Har-Peled, 2001)."""

import numpy as np

from kmeans_pg.compute.index.tree import (
    END,
    HALF,
    MIDDLE,
    MOST_LEVELS,
    SKIP,
    START,
    Tree,
    is_leaf,
    squared_distance,
)
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.records import Floats

PAIRS_PER_CALL = 100_000


def farthest_pair(tree: Tree) -> tuple[int, int]:
    """Exact. A pair of nodes is opened only if it could beat the best pair so far."""
    pair = np.zeros(2, np.uint32)
    for _ in range(2):  # Moving twice to the farthest point gives a good first pair.
        pair[:] = pair[1], _squares(tree.points - tree.points[pair[1]]).argmax()
    centre = tree.boxes[0, MIDDLE]
    radii = _radii(tree.links, _squares(tree.points - centre))
    stack, waiting = np.zeros((4 * MOST_LEVELS, 2), np.uint32), 1
    while waiting:
        checkpoint()
        waiting = _open_pairs(tree, radii, stack, waiting, pair)
    return int(pair[0]), int(pair[1])


def _squares(rows: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", rows, rows)
    return squares


def _radii(links: Indices, squares: Floats) -> Floats:
    """The largest of the points' `squares` in each node."""
    spans = links[:, [START, END]].ravel().astype(np.intp)
    return np.maximum.reduceat(np.append(squares, 0), spans)[::2].copy()


@kernel
def _open_pairs(tree: Tree, radii: Floats, stack: Indices, waiting: int, pair: Indices) -> int:
    """Work through some of the stack, improving `pair`. Returns how many pairs still wait."""
    points, links, width = tree.points, tree.links, tree.points.shape[1]
    best = squared_distance(points, pair[0], points, pair[1], width)
    for _ in range(PAIRS_PER_CALL):
        if not waiting:
            break
        waiting -= 1
        a, b = stack[waiting, 0], stack[waiting, 1]
        if _most_apart(tree.boxes, radii, a, b) * (1 + 1e-12) < best:
            continue
        if links[a, END] - links[a, START] < links[b, END] - links[b, START]:
            a, b = b, a
        if is_leaf(links, a):
            for i in range(links[a, START], links[a, END]):
                for j in range(links[b, START], links[b, END]):
                    distance = squared_distance(points, i, points, j, width)
                    if distance > best:
                        best, pair[0], pair[1] = distance, i, j
            continue
        left, right = a + 1, links[a + 1, SKIP]
        if a == b:
            waiting = _push(stack, _push(stack, waiting, left, left), right, right)
            waiting = _push(stack, waiting, left, right)
        else:
            waiting = _push(stack, _push(stack, waiting, left, b), right, b)
    return waiting


@inline
def _push(stack: Indices, waiting: int, a: int, b: int) -> int:
    stack[waiting, 0], stack[waiting, 1] = a, b
    return waiting + 1


@inline
def _most_apart(boxes: Floats, radii: Floats, a: int, b: int) -> float:
    """A bound on the squared distance between the points of two nodes.

    On a globe, the far corners rule out little. There the parallelogram law does better:
    about the centre, |p - q|² = 2|p|² + 2|q|² - |p + q|².
    """
    corners = sums = 0.0
    for axis in range(boxes.shape[2]):
        p = boxes[a, MIDDLE, axis] - boxes[0, MIDDLE, axis]
        q = boxes[b, MIDDLE, axis] - boxes[0, MIDDLE, axis]
        halves = boxes[a, HALF, axis] + boxes[b, HALF, axis]
        corners += (abs(p - q) + halves) ** 2
        sums += max(abs(p + q) - halves, 0.0) ** 2
    return min(corners, float(2 * radii[a] + 2 * radii[b] - sums))
