"""Areas and their neighbours, and the smaller graph that merging some of them gives."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.neighbours import Pairs
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

# The columns of `loads`. Limits apply to the first two. MASS is the weight in the WCSS, never 0.
SIZE, WEIGHT, MASS = range(3)


class Graph(NamedTuple):
    """n nodes, each an area or a connected set of areas. Each edge is listed from both ends."""

    starts: Ints  # (n + 1,): where each node's edges begin
    neighbours: Ints
    contacts: Ints  # How many pairs of areas each edge stands for.
    means: Floats  # (n, d)
    loads: Floats  # (n, 3)

    @classmethod
    def of(cls, pairs: Pairs, means: Floats, loads: Floats) -> "Graph":
        ends = np.sort(np.concatenate([pairs @ [2**32, 1], pairs @ [1, 2**32]]))
        starts = ends.searchsorted(np.arange(len(means) + 1) << 32).astype(np.int32)
        return cls(starts, ends.astype(np.int32), np.ones(len(ends), np.int32), means, loads)

    @property
    def n(self) -> int:
        return len(self.means)

    def sums(self, labels: Ints) -> tuple[Floats, Floats]:
        """The means and the loads of the sets of nodes with each label."""
        k = int(labels.max()) + 1
        means, loads = np.zeros((k, self.means.shape[1])), np.zeros((k, 3))
        _add_up(self.means, self.loads, labels, means, loads)
        return means, loads

    def cut(self, labels: Ints) -> float:
        """How many pairs of neighbouring areas have different labels."""
        differ = labels.repeat(np.diff(self.starts)) != labels[self.neighbours]
        return float(self.contacts[differ].sum()) / 2

    def contracted(self, labels: Ints) -> "Graph":
        """The graph with one node for each label."""
        means, loads = self.sums(labels)
        found = Graph(
            np.zeros(len(means) + 1, np.int32),
            np.empty_like(self.neighbours),
            np.empty_like(self.contacts),
            means,
            loads,
        )
        last = np.full((2, len(means)), -1, np.int32)
        m = _contract(self, labels, found, last[0], last[1], np.empty_like(labels))
        return found._replace(neighbours=found.neighbours[:m], contacts=found.contacts[:m])

    def pieces(self, labels: Ints) -> Ints:
        """A new label for each connected piece of each label."""
        found = np.full_like(labels, -1)
        _flood(self.starts, self.neighbours, labels, found, np.empty_like(labels))
        return found


@inline
def add(
    means: Floats, loads: Floats, to: int, of_means: Floats, of_loads: Floats, of: int, sign: float
) -> None:
    """Add one set of areas to another, or with a sign of -1 take it away."""
    for column in range(3):
        loads[to, column] += sign * of_loads[of, column]
    share = sign * of_loads[of, MASS] / loads[to, MASS]
    for axis in range(means.shape[1]):
        means[to, axis] += share * (of_means[of, axis] - means[to, axis])


@kernel
def _add_up(of_means: Floats, of_loads: Floats, labels: Ints, means: Floats, loads: Floats) -> None:
    for node in range(len(labels)):
        add(means, loads, labels[node], of_means, of_loads, node, 1.0)


@kernel
def _contract(
    graph: Graph, labels: Ints, into: Graph, last: Ints, slots: Ints, before: Ints
) -> int:
    """Fill in the edges, and count them. `last` and `before` link the nodes of each label."""
    for node in range(len(labels)):
        before[node], last[labels[node]] = last[labels[node]], node
    m = 0
    for label in range(len(last)):
        node, first = last[label], m
        while node >= 0:
            for edge in range(graph.starts[node], graph.starts[node + 1]):
                other = labels[graph.neighbours[edge]]
                if other != label:
                    if slots[other] < first:
                        slots[other], into.neighbours[m], into.contacts[m] = m, other, 0
                        m += 1
                    into.contacts[slots[other]] += graph.contacts[edge]
            node = before[node]
        into.starts[label + 1] = m
    return m


@kernel
def _flood(starts: Ints, neighbours: Ints, labels: Ints, pieces: Ints, stack: Ints) -> None:
    count = 0
    for first in range(len(labels)):
        if pieces[first] < 0:
            pieces[first], stack[0], height = count, first, 1
            while height:
                height -= 1
                node = stack[height]
                for edge in range(starts[node], starts[node + 1]):
                    other = neighbours[edge]
                    if pieces[other] < 0 and labels[other] == labels[first]:
                        pieces[other], stack[height] = count, other
                        height += 1
            count += 1
