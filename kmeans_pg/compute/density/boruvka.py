"""Borůvka's algorithm: in each round, components join along their lightest edges."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.dbscan.linking import find_root
from kmeans_pg.compute.density.edge_search import NO_COMPONENT, Candidates, EdgeSearch
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Floats, Ints


class Edges(NamedTuple):
    ends: Ints  # (edges, 2): unique points
    squares: Floats  # (edges,): their squared mutual reachability


def boruvka(search: EdgeSearch) -> Edges:
    """The minimum spanning tree of the points with a finite core distance, lightest edge first."""
    m, member = len(search.cores), np.isfinite(search.cores)
    total = count = int(np.count_nonzero(member))
    components = np.where(member, member.cumsum(dtype=np.int32) - 1, NO_COMPONENT)
    candidates = Candidates(
        components, search.cores.copy(), np.full(m, np.inf), np.arange(m, dtype=np.int32)
    )
    edges = Edges(np.empty((max(count - 1, 0), 2), np.int32), np.empty(max(count - 1, 0)))
    bounds, sources, sizes = np.empty(count), np.empty(count, np.int32), np.ones(count, np.int32)
    while count > 1:
        search.from_lists(candidates)
        _lightest(candidates, bounds[:count], sources)
        # The largest component is the slowest to search from. The others will find it.
        largest = sizes[:count].argmax()
        bounds[largest] = 0.0
        search.from_tree(candidates, bounds)
        _lightest(candidates, bounds[:count], sources)
        sources[largest] = -1
        roots = np.arange(count, dtype=np.int32)
        count = _merge(candidates, sources, roots, sizes, edges, total - count)
    order = edges.squares.argsort()
    return Edges(edges.ends.take(order, axis=0), edges.squares[order])


@kernel
def _lightest(candidates: Candidates, bounds: Floats, sources: Ints) -> None:
    """The weight of each component's best candidate, and the point that has it."""
    components, _, squares, _ = candidates
    for component in range(len(bounds)):
        bounds[component], sources[component] = np.inf, -1
    for i in range(len(components)):
        if squares[i] < np.inf and squares[i] < bounds[components[i]]:
            bounds[components[i]], sources[components[i]] = squares[i], i


@kernel
def _merge(
    candidates: Candidates, sources: Ints, roots: Ints, sizes: Ints, edges: Edges, found: int
) -> int:
    """Add the edges, and number the new components. Returns how many there are.

    Edges can only form a cycle if their weights are equal, so any one of them may be left out.
    """
    components, _, squares, targets = candidates
    for component in range(len(roots)):
        i = sources[component]
        if i < 0:
            continue
        one, other = find_root(roots, components[i]), find_root(roots, components[targets[i]])
        if one != other:
            roots[max(one, other)] = min(one, other)
            edges.ends[found, 0], edges.ends[found, 1] = i, targets[i]
            edges.squares[found] = squares[i]
            found += 1
    count = 0
    for component in range(len(roots)):  # A parent comes first, so it has its new number already.
        if roots[component] == component:
            roots[component], sizes[count] = count, sizes[component]
            count += 1
        else:
            roots[component] = roots[roots[component]]
            sizes[roots[component]] += sizes[component]
    for i in range(len(components)):
        if components[i] != NO_COMPONENT:
            components[i] = roots[components[i]]
    return count
