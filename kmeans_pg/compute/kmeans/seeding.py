"""The ways to choose k unique points as initial centroids."""

from collections.abc import Callable

import numpy as np

from kmeans_pg.compute.index.tree import END, SKIP, START, Tree, is_leaf, squared_distance, to_box
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.kmeans.farthest_pair import farthest_pair
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.records import Floats

# Columns of a node's potentials: the largest squared distance to a seed, and their weighted sum.
LARGEST, TOTAL = range(2)
FARTHEST = -1.0  # Instead of a draw: take the point farthest from every seed.
POINTS_PER_CALL = 50_000_000


def random_points(tree: Tree, k: int, rng: np.random.Generator) -> Floats:
    """Drawn by weight, without replacement."""
    arrivals = rng.exponential(size=len(tree.weights)) / tree.weights
    return tree.points[arrivals <= np.partition(arrivals, k - 1)[k - 1]][:k]


def kmeans_plus_plus(tree: Tree, k: int, rng: np.random.Generator) -> Floats:
    """Each is drawn by weight times squared distance to those before (Arthur and Vassilvitskii)."""
    totals = np.cumsum(tree.weights)
    first = np.searchsorted(totals[:-1], rng.random() * totals[-1], side="right")
    return _seed_by_distance(tree, int(first), rng.random(k))


def farthest_first(tree: Tree, k: int, rng: np.random.Generator) -> Floats:
    """The two points farthest apart, then each time the one farthest from those chosen."""
    return _seed_by_distance(tree, min(farthest_pair(tree)), np.full(k, FARTHEST))


SEEDINGS: dict[str, Callable[[Tree, int, np.random.Generator], Floats]] = {
    "k-means++": kmeans_plus_plus,
    "random": random_points,
    "farthest": farthest_first,
}


def _seed_by_distance(tree: Tree, first: int, draws: Floats) -> Floats:
    k, m, nodes = len(draws), len(tree.points), len(tree.links)
    seeds = np.full(k, first, np.uint32)
    distances, potentials = np.full(m, np.inf), np.full((nodes, 2), np.inf)
    visited = np.empty(nodes, np.uint32)
    batch = 1 + POINTS_PER_CALL // m
    for done in range(1, k, batch):
        checkpoint()
        _add_seeds(tree, seeds, done, min(done + batch, k), draws, distances, potentials, visited)
    return tree.points[seeds]


@kernel
def _add_seeds(
    tree: Tree,
    seeds: Indices,
    done: int,
    wanted: int,
    draws: Floats,
    distances: Floats,
    potentials: Floats,
    visited: Indices,
) -> None:
    """`distances` are squared, to each point's nearest seed. A new seed visits only its area."""
    for turn in range(done, wanted):
        _update_distances(tree, seeds[turn - 1], distances, potentials, visited)
        if draws[turn] == FARTHEST:
            seeds[turn] = _farthest(tree.links, distances, potentials)
        else:
            seeds[turn] = _draw(tree.links, tree.weights, distances, potentials, draws[turn])


@inline
def _update_distances(
    tree: Tree, seed: int, distances: Floats, potentials: Floats, visited: Indices
) -> None:
    points, weights, _, links, boxes, _ = tree
    node = count = 0
    while node < len(links):
        if to_box(points, seed, boxes, node) > potentials[node, LARGEST] * (1 + 1e-9):
            node = links[node, SKIP]
            continue
        if is_leaf(links, node):
            largest = total = 0.0
            for i in range(links[node, START], links[node, END]):
                squared = squared_distance(points, i, points, seed, points.shape[1])
                distances[i] = min(distances[i], squared)
                largest = max(largest, distances[i])
                total += weights[i] * distances[i]
            potentials[node, LARGEST], potentials[node, TOTAL] = largest, total
        else:
            visited[count] = node
            count += 1
        node += 1
    for turn in range(count - 1, -1, -1):
        node = visited[turn]
        left, right = node + 1, links[node + 1, SKIP]
        potentials[node, LARGEST] = max(potentials[left, LARGEST], potentials[right, LARGEST])
        potentials[node, TOTAL] = potentials[left, TOTAL] + potentials[right, TOTAL]


@inline
def _farthest(links: Indices, distances: Floats, potentials: Floats) -> int:
    node = 0
    while not is_leaf(links, node):
        is_left = potentials[node + 1, LARGEST] == potentials[0, LARGEST]
        node = node + 1 if is_left else links[node + 1, SKIP]
    point = int(links[node, START])
    while distances[point] < potentials[0, LARGEST]:
        point += 1
    return point


@inline
def _draw(
    links: Indices, weights: Floats, distances: Floats, potentials: Floats, draw: float
) -> int:
    """The point at a share `draw` of the total potential. Rounding never leads to one with none."""
    node, remaining = 0, draw * potentials[0, TOTAL]
    while not is_leaf(links, node):
        left, right = node + 1, links[node + 1, SKIP]
        if remaining < potentials[left, TOTAL] or potentials[right, TOTAL] == 0:
            node = left
        else:
            node, remaining = right, remaining - potentials[left, TOTAL]
    point = int(links[node, START])
    for i in range(links[node, START], links[node, END]):
        if distances[i] > 0 and remaining >= 0:
            point, remaining = i, remaining - weights[i] * distances[i]
    return point
