"""The search for contiguous zones. It is multilevel, as graph partitioners are.

A cycle merges neighbours into ever smaller graphs, and at last into zones. Then it anneals the
borders on each graph in turn, so that large parts move first. A cycle that starts from zones
merges only within them, but for the last steps: these may split some zones and join others.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.zones.annealing import LEAST, MOST, PER_UNIT, Energy, Zones, anneal, rank
from kmeans_pg.compute.zones.graph import MASS, Graph
from kmeans_pg.compute.zones.merging import merge, project
from kmeans_pg.records import Ints

SHRINK = 3  # From one graph to the next.
NODES_A_ZONE = 4  # On the smallest graph of a cycle.
SMALL = 1400  # A large graph is merged to no fewer nodes than this, where cycles are cheap.
# A search from nothing often meets tight limits on so few nodes, or with so many in a zone.
FEW_NODES, MANY_NODES_A_ZONE = 300, 50
MOST_CYCLES = 40
WORK_A_NODE = 200  # In one of several cycles.
HEAT = 0.45


@dataclass(frozen=True)
class Search:
    graph: Graph
    energy: Energy
    work: int  # About what each method spends. See `annealing`.
    rng: Generator

    def best(self, k: int) -> Zones:
        """k zones, from nothing."""
        graphs, merges, _ = _coarsen(self.graph, max(SMALL, 10 * k), None, None)
        work = self.work // 2 if merges else self.work
        found = self._best_cycle(graphs[-1], k, work)
        if merges:
            found = self._refine(graphs[:-1], merges, found.labels[merges[-1]], work)
        if found.violation:  # Compact zones meet limits more easily.
            even = self._even(merge(self._by_load(), k, evenly=True)[1])
            return min(found, even, key=rank) if even.violation else self._improve(even.labels)
        return found

    def near(self, labels: Ints, k: int, heat: float = 0.0) -> Zones:
        """k zones that differ little from any clusters, whose pieces are merged or split."""
        pieces = self.graph.pieces(labels)
        if pieces.max() + 1 >= k:
            labels = merge(self.graph.contracted(pieces), k)[1][pieces]
        elif self.energy.limits[PER_UNIT].any():
            labels = merge(self._by_load(), k, pieces, evenly=True)[1]
        else:
            labels = merge(self.graph, k, pieces)[1]
        return anneal(self.graph, labels, self.energy, heat, self.work // 4, self.rng)

    def most(self, k: int) -> Zones:
        """As many zones as meet the lower limits, up to k. Those that fall short are merged."""
        limits, graph = self.energy.limits, self._by_load()
        zones, labels = graph, np.arange(graph.n, dtype=np.int32)
        while True:
            labels = self._even(merge(zones, k, evenly=True)[1][labels]).labels
            zones = graph.contracted(labels)
            short = np.maximum(limits[LEAST] - zones.loads[:, :2], 0) @ limits[PER_UNIT]
            if k == 1 or not short.any():
                break
            zones.loads[short > 0, MASS] *= 1e-3  # So that they are the first to merge.
            k -= min(math.ceil(max(0.7 * short.sum(), np.count_nonzero(short) / 20)), k // 2)
        found = self._improve(labels)
        is_promising = graph.n < FEW_NODES or graph.n >= MANY_NODES_A_ZONE * k
        return min(found, self.best(k), key=rank) if is_promising else found

    def _even(self, labels: Ints) -> Zones:
        """Zones that meet the limits if that can be, with short borders and whatever WCSS."""
        graph = self._by_load()
        spread = 1 / float(graph.loads[:, MASS].mean()) ** 2
        energy = Energy(self.energy.limits, wcss=0.0, border=1.0, spread=spread)
        return anneal(graph, labels, energy, 0.5, self.work // 10, self.rng)

    def _improve(self, labels: Ints) -> Zones:
        """From zones that meet the limits. The heat falls, as hot zones may not meet them again."""
        for heat in (0.5, 0.2):
            found = anneal(self.graph, labels, self.energy, heat, self.work // 4, self.rng)
            labels = found.labels
        return found

    def _best_cycle(self, graph: Graph, k: int, work: int) -> Zones:
        """The first cycles start from nothing, and the others from the best so far."""
        cycles = min(max(work // (WORK_A_NODE * graph.n), 1), MOST_CYCLES)
        best = self._cycle(graph, k, None, None, work // cycles)
        for turn in range(1, cycles):
            start = best.labels if turn > 0.4 * cycles else None
            best = min(best, self._cycle(graph, k, start, self.rng, work // cycles), key=rank)
        return best

    def _cycle(
        self, graph: Graph, k: int, start: Ints | None, rng: Generator | None, work: int
    ) -> Zones:
        graphs, merges, within = _coarsen(graph, NODES_A_ZONE * k, start, rng)
        parts, labels = merge(graphs[-1], k + 1 + int(self.rng.integers(2 + k // 3)), within, rng)
        return self._refine(graphs, merges, merge(parts, k, None, rng)[1][labels], work)

    def _refine(self, graphs: list[Graph], merges: list[Ints], labels: Ints, work: int) -> Zones:
        """Anneal on each graph, from the last to the first."""
        shares = np.sqrt([graph.n for graph in graphs])
        for level in reversed(range(len(graphs))):
            graph, own = graphs[level], int(work * shares[level] / shares.sum())
            found = anneal(graph, labels, self._energy_on(graph), HEAT, own, self.rng)
            labels = found.labels[merges[level - 1]] if level else labels
        return found

    def _energy_on(self, graph: Graph) -> Energy:
        """Merged nodes cannot meet limits closely, so these are wider by half a node."""
        if graph.n == self.graph.n:
            return self.energy
        limits, slack = self.energy.limits.copy(), graph.loads[:, :2].mean(axis=0) / 2
        limits[LEAST] -= slack
        limits[MOST] += slack
        return self.energy._replace(limits=limits)

    def _by_load(self) -> Graph:
        """The graph in which an area's mass is the part of a zone that it fills."""
        loads = self.graph.loads.copy()
        loads[:, MASS] = loads[:, :2] @ self.energy.limits[PER_UNIT] + 1e-6
        return self.graph._replace(loads=loads)


def _coarsen(
    graph: Graph, fewest: int, within: Ints | None, rng: Generator | None
) -> tuple[list[Graph], list[Ints], Ints | None]:
    """Ever smaller graphs, the labels that lead from each to the next, and `within` on the last."""
    graphs, merges = [graph], []
    while graph.n // SHRINK >= fewest:
        graph, merged = merge(graph, graph.n // SHRINK, within, rng)
        graphs.append(graph)
        merges.append(merged)
        within = None if within is None else project(within, merged)
    return graphs, merges, within
