"""For each edge between clusters, a queue of the rows that are cheapest to move along it."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints.cluster_graph import NO_ROW, Edges, MemberLists, move
from kmeans_pg.compute.constraints.costs import Costs, Counts, cost
from kmeans_pg.compute.constraints.pieces import Pieces, shift
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

UNKNOWN = -np.inf


class CandidateQueues(NamedTuple):
    """A queue holds a few rows of its edge's source, the cheapest last. Some may have left."""

    starts: Counts  # (k + 1,): each source's edges
    targets: Counts  # (edges,)
    deltas: Floats  # (edges,): what the cheapest move costs, or UNKNOWN
    cutoffs: Floats  # (edges,): no row outside the queue costs less to move
    counts: Counts  # (edges,)
    rows: Ints  # (edges, depth)
    keys: Floats  # (edges, depth): what it costs to move each

    @classmethod
    def of(cls, edges: Edges, k: int, n: int) -> "CandidateQueues":
        """Empty queues. Each is filled when it is first needed."""
        shape = len(edges), min(max(math.isqrt(n // k) // 2, 3), 64)
        starts = edges.searchsorted(np.arange(k + 1) * k)
        deltas, cutoffs = np.full((2, len(edges)), UNKNOWN)
        storage = np.zeros(len(edges), np.int64), np.empty(shape, np.int32), np.empty(shape)
        return cls(starts, edges % k, deltas, cutoffs, *storage)


@kernel
def find_cheapest(
    costs: Costs, members: MemberLists, queues: CandidateQueues, source: int, edge: int
) -> None:
    """Set an edge's cost in `deltas`. An empty queue is refilled from the rows of its source."""
    points, weights, centroids, model = costs
    _, targets, deltas, cutoffs, counts, rows, keys = queues
    labels, _, first, after, _ = members
    while counts[edge] and labels[rows[edge, counts[edge] - 1]] != source:
        counts[edge] -= 1
    if not counts[edge]:
        cutoffs[edge], row, target = np.inf, first[source], targets[edge]
        while row != NO_ROW:
            delta = cost(points, weights, row, centroids, target, model)
            delta -= cost(points, weights, row, centroids, source, model)
            if delta < cutoffs[edge]:
                _enqueue(counts, cutoffs, rows, keys, edge, row, delta)
            row = after[row]
    deltas[edge] = keys[edge, counts[edge] - 1] if counts[edge] else np.inf


@kernel
def move_cheapest(
    costs: Costs,
    members: MemberLists,
    queues: CandidateQueues,
    pieces: Pieces,
    along: int,
    mass: int,
) -> None:
    """Move the cheapest row along an edge of known cost, or some of its mass, to its new queues."""
    points, weights, centroids, model = costs
    starts, targets, deltas, cutoffs, counts, rows, keys = queues
    row, cluster = rows[along, counts[along] - 1], targets[along]
    source = members.labels[row]
    for edge in range(starts[source], starts[source + 1]):
        if counts[edge] and rows[edge, counts[edge] - 1] == row:
            deltas[edge] = UNKNOWN
    if not len(pieces.masses):
        move(members, row, cluster)
    else:
        row = shift(costs, members, pieces, row, cluster, mass)
        if row == NO_ROW:
            return
    here = cost(points, weights, row, centroids, cluster, model)
    for edge in range(starts[cluster], starts[cluster + 1]):
        delta = cost(points, weights, row, centroids, targets[edge], model) - here
        if delta < cutoffs[edge]:
            _enqueue(counts, cutoffs, rows, keys, edge, row, delta)
            deltas[edge] = min(deltas[edge], delta)


@inline
def _enqueue(
    counts: Counts, cutoffs: Floats, rows: Ints, keys: Floats, edge: int, row: int, delta: float
) -> None:
    """Insert in order. A full queue drops its most expensive row, and lowers its cutoff."""
    slot = counts[edge]
    if slot < rows.shape[1]:
        counts[edge] += 1
        while slot and keys[edge, slot - 1] < delta:
            rows[edge, slot], keys[edge, slot] = rows[edge, slot - 1], keys[edge, slot - 1]
            slot -= 1
    else:
        slot = 0
        while slot + 1 < rows.shape[1] and keys[edge, slot + 1] > delta:
            rows[edge, slot], keys[edge, slot] = rows[edge, slot + 1], keys[edge, slot + 1]
            slot += 1
    rows[edge, slot], keys[edge, slot] = row, delta
    if counts[edge] == rows.shape[1]:
        cutoffs[edge] = keys[edge, 0]
