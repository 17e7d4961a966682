"""Density-based clustering validation. Moulavi, Jaskowiak, Campello, Zimek and Sander (2014)."""

import numpy as np

from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.scores.labelled_sample import LabelledSample
from kmeans_pg.compute.scores.pairwise import squares_from
from kmeans_pg.records import Flags, Floats, Ints


def dbcv(sample: LabelledSample, dimension: int) -> float | None:
    """From -1 to 1, in O(m²). It is undefined for fewer than two clusters.

    Each cluster's separation from the others is set against the widest gap inside it. Clusters
    count by their weight. Noise, and a cluster of one point, count as 0.
    """
    columns, weights, starts, labels, _ = sample
    if len(labels) < 2:
        return None
    m = int(starts[-1])
    gaps, separations = np.zeros(len(labels)), np.full(len(labels), np.inf)
    _measure(
        columns,
        weights,
        starts,
        dimension,
        np.zeros((4, m)),
        np.zeros((2, m), np.int32),
        np.zeros(m, bool),
        gaps,
        separations,
    )
    gaps, separations = np.sqrt(gaps), np.sqrt(separations)
    larger = np.maximum(gaps, separations)
    scored = (np.diff(starts) > 1) & (larger > 0)
    return float((sample.shares[scored] * (separations - gaps)[scored] / larger[scored]).sum())


@kernel
def _measure(
    columns: Floats,
    weights: Floats,
    starts: Ints,
    dimension: int,
    floats: Floats,
    ints: Ints,
    joined: Flags,
    gaps: Floats,
    separations: Floats,
) -> None:
    """Each cluster's sparseness and separation, as squared mutual reachabilities."""
    cores, squares, edges, ties = floats[0], floats[1], floats[2], floats[3]
    parents, degrees = ints[0], ints[1]
    for cluster in range(len(gaps)):
        a, b = starts[cluster], starts[cluster + 1]
        for i in range(a, b):
            squares_from(columns[:, i], columns, a, b, squares)
            cores[i] = _core_square(squares[: b - a], weights[a:b], dimension)
        _prim(columns, a, b, cores, squares, edges, ties, parents, joined)
        for i in range(a + 1, b):
            degrees[i] += 1
            degrees[parents[i]] += 1
        inner, widest = 0.0, 0.0
        for i in range(a + 1, b):
            widest = max(widest, edges[i])
            if degrees[i] > 1 and degrees[parents[i]] > 1:
                inner = max(inner, edges[i])
        gaps[cluster] = inner or widest
        for i in range(a, b):  # Leaves take no part in the separation, unless there is no other.
            if degrees[i] < 2 and b - a > 2:
                cores[i] = np.inf
    for cluster in range(len(gaps)):
        for i in range(starts[cluster], starts[cluster + 1]):
            if cores[i] == np.inf:
                continue
            squares_from(columns[:, i], columns, 0, starts[cluster], squares)
            for other in range(cluster):
                least = np.inf
                for j in range(starts[other], starts[other + 1]):
                    least = min(least, max(squares[j], cores[j]))
                least = max(least, cores[i])
                separations[cluster] = min(separations[cluster], least)
                separations[other] = min(separations[other], least)


@inline
def _core_square(squares: Floats, weights: Floats, dimension: int) -> float:
    """The all-points core distance: the power mean, of order -dimension, of those to the others."""
    nearest, total, weight = np.inf, 0.0, 0.0
    for j in range(len(squares)):
        nearest = min(nearest, squares[j] if squares[j] > 0 else np.inf)
    for j in range(len(squares)):
        if squares[j] > 0:
            ratio = nearest / squares[j]  # At most 1, so that no power overflows.
            total += weights[j] * (ratio if dimension == 2 else np.sqrt(ratio) ** dimension)
            weight += weights[j]
    return nearest * (weight / total) ** (2 / dimension) if total else 0.0


@inline
def _prim(
    columns: Floats,
    a: int,
    b: int,
    cores: Floats,
    squares: Floats,
    edges: Floats,
    ties: Floats,
    parents: Ints,
    joined: Flags,
) -> None:
    """The minimum spanning tree of points a to b, as each point's parent and the edge to it.

    Many edges are equal, and the paper leaves their order open. Here the one with the denser end
    comes first, so that the tree does not depend on the order of the points.
    """
    for j in range(a, b):
        edges[j] = np.inf
    i = a
    for _ in range(b - a - 1):
        joined[i] = True
        squares_from(columns[:, i], columns, a, b, squares)
        best, least, least_tie = a, np.inf, np.inf
        for j in range(a, b):
            if joined[j]:
                continue
            edge, tie = max(squares[j - a], cores[i], cores[j]), min(cores[i], cores[j])
            if edge < edges[j] or (edge == edges[j] and tie < ties[j]):
                edges[j], ties[j], parents[j] = edge, tie, i
            if edges[j] < least or (edges[j] == least and ties[j] < least_tie):
                best, least, least_tie = j, edges[j], ties[j]
        i = best
