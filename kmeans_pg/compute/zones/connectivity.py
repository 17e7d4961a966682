"""What must leave a zone together with a node, for the zone to stay in one piece."""

import numpy as np

from kmeans_pg.compute.dbscan.linking import find_root
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.zones.graph import Graph
from kmeans_pg.records import Ints

SEARCHED = 100  # The search gives up after this many nodes.


def workspace(graph: Graph) -> tuple[Ints, Ints]:
    """The `marks` and the `scratch` of `moving_nodes`."""
    room = SEARCHED + 2 * int(np.diff(graph.starts).max()) + 2
    return np.full(graph.n, -1, np.int32), np.zeros((3, room), np.int32)


@kernel
def moving_nodes(
    starts: Ints, neighbours: Ints, labels: Ints, node: int, marks: Ints, scratch: Ints
) -> tuple[int, int]:
    """Put the node in `scratch[0]`, with the parts of its zone that it alone joins to the rest.

    Searches spread from its neighbours, and unite when they meet, until only one goes on.
    Returns how many nodes move, or 0 if that is unknown; and how many were visited.
    """
    queue, parents, waiting = scratch[0], scratch[1], scratch[2]
    zone, end = labels[node], 1
    queue[0], labels[node] = node, -1
    for edge in range(starts[node], starts[node + 1]):
        other = neighbours[edge]
        if labels[other] == zone:
            queue[end], marks[other], parents[end], waiting[end] = other, end, end, 1
            end += 1
    live, head, most = end - 1, 1, end + SEARCHED
    while live > 1 and end <= most:
        current = queue[head]
        own = find_root(parents, marks[current])
        head += 1
        for edge in range(starts[current], starts[current + 1]):
            other = neighbours[edge]
            if labels[other] != zone:
                continue
            if marks[other] < 0:
                queue[end], marks[other] = other, own
                end += 1
                waiting[own] += 1
                continue
            met = find_root(parents, marks[other])
            if met != own:
                parents[met] = own
                waiting[own] += waiting[met]
                live -= 1
        if live > 1:
            waiting[own] -= 1
            live -= waiting[own] == 0
    count = 1
    for i in range(1, end):
        other = queue[i]
        own = find_root(parents, marks[other])
        if not waiting[own]:
            queue[count] = other
            count += 1
        marks[other] = -1
    labels[node] = zone
    return count if live == 1 else 0, end
