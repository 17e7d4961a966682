"""Merging neighbours by Ward's criterion, in rounds that each make the cheapest merges."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kmeans_pg.compute.dbscan.linking import find_root
from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.zones.graph import MASS, Graph, add
from kmeans_pg.records import Floats, Ints

NOISE = 1.0
ROUND = 0.4  # The share of the nodes that may merge in one round.


def merge(
    graph: Graph,
    count: int,
    within: Ints | None = None,
    rng: Generator | None = None,
    *,
    evenly: bool = False,
) -> tuple[Graph, Ints]:
    """A graph of `count` nodes, and each node's place in it. Only equal labels `within` merge.

    With `rng`, the costs are somewhat random. `evenly` merges the lightest nodes instead.
    """
    labels = np.arange(graph.n, dtype=np.int32)
    within = np.zeros_like(labels) if within is None else within
    while graph.n > count:
        n, factors = graph.n, 1 + NOISE * rng.random(graph.n) if rng else np.ones(graph.n)
        costs, edges = np.full(n, np.inf), np.empty(n, np.int32)
        _cheapest_edges(graph, within, factors, evenly, costs, edges)
        tried = min(int(ROUND * n) + 1, int(np.count_nonzero(costs < np.inf)))
        order = np.flatnonzero(costs <= np.partition(costs, tried - 1)[tried - 1])
        order = order[np.argsort(costs[order], kind="stable")]
        merged = np.arange(n, dtype=np.int32)
        sums = graph._replace(means=graph.means.copy(), loads=graph.loads.copy())
        _merge_in_order(sums, order, edges, factors, evenly, costs[order[-1]], n - count, merged)
        graph, labels = graph.contracted(merged), merged[labels]
        within = project(within, merged)
    return graph, labels


def project(labels: Ints, merged: Ints) -> Ints:
    """The labels of merged nodes."""
    found = np.empty(merged.max() + 1, np.int32)
    found[merged] = labels
    return found


@inline
def _cost(means: Floats, loads: Floats, a: int, b: int, contacts: int, evenly: bool) -> float:
    if evenly:  # Long borders go first, which keeps the nodes compact.
        return loads[a, MASS] * loads[b, MASS] / np.sqrt(contacts)
    distance = squared_distance(means, a, means, b, means.shape[1])
    return loads[a, MASS] * loads[b, MASS] / (loads[a, MASS] + loads[b, MASS]) * (distance + 1e-12)


@kernel
def _cheapest_edges(
    graph: Graph, within: Ints, factors: Floats, evenly: bool, costs: Floats, edges: Ints
) -> None:
    starts, neighbours, contacts, means, loads = graph
    for a in range(len(costs)):
        for edge in range(starts[a], starts[a + 1]):
            b = neighbours[edge]
            if within[a] == within[b]:
                cost = _cost(means, loads, a, b, contacts[edge], evenly) * (factors[a] * factors[b])
                if cost < costs[a]:
                    costs[a], edges[a] = cost, edge


@kernel
def _merge_in_order(
    graph: Graph,
    order: NDArray[np.intp],
    edges: Ints,
    factors: Floats,
    evenly: bool,
    highest: float,
    most: int,
    parents: Ints,
) -> None:
    """Merge nodes along their edges, while that still costs little. Leaves labels in `parents`."""
    _, neighbours, contacts, means, loads = graph
    for node in order:
        edge = edges[node]
        a, b = find_root(parents, node), find_root(parents, neighbours[edge])
        cost = _cost(means, loads, a, b, contacts[edge], evenly) * (factors[a] * factors[b])
        if most and a != b and cost <= highest:
            a, b = min(a, b), max(a, b)
            add(means, loads, a, means, loads, b, 1.0)
            parents[b] = a
            most -= 1
    count = 0
    for node in range(len(parents)):  # A parent comes before its children.
        is_root = parents[node] == node
        parents[node] = count if is_root else parents[parents[node]]
        count += is_root
