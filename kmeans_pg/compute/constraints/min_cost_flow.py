"""The optimal assignment to given centroids under size constraints, as a minimum-cost flow.

Each cluster has a price (a dual variable). An assignment is optimal if every row is where its cost
plus the price is least, and only clusters at a size limit have a price (complementary slackness).
Surplus rows move along successive shortest paths between neighbouring clusters (Ahuja, Magnanti
and Orlin, "Network Flows", 9.7). Checking every row against every centroid then proves optimality.
Prices are kept for the next Lloyd iteration, which leaves few rows to move.
"""

import heapq
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints import candidate_queues, cluster_graph
from kmeans_pg.compute.constraints.assigner import ConstrainedAssigner
from kmeans_pg.compute.constraints.candidate_queues import UNKNOWN, CandidateQueues
from kmeans_pg.compute.constraints.cluster_graph import Edges, MemberLists, undirected_edges, union
from kmeans_pg.compute.constraints.costs import Costs, Counts
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.records import Floats, Ints

MAX_SURPLUS = 0.1  # The share of surplus rows at which prices are not worth keeping.
NEIGHBOURS = 5
ROUNDS_PER_WIDTH = 12
ROUNDING = 1e-13  # Of the highest price.
FREE = 1e-15  # Of a price: an edge that costs less is free, but for rounding.
VISITS_PER_ROUND = 500_000
VISITS_PER_CALL = 20_000  # Ctrl-C waits for these.


class FlowState(NamedTuple):
    """Node k is a sink, which takes each cluster's quota of rows."""

    min_size: int
    max_size: int
    prices: Floats  # (k + 1,)
    quotas: Counts  # (k,)
    surplus: Counts  # (k + 1,)

    @classmethod
    def of(cls, problem: ConstrainedProblem, labels: Ints, prices: Floats) -> "FlowState":
        low, high = problem.min_size, problem.max_size
        sizes = np.bincount(labels, minlength=len(prices))
        quotas = np.where(prices > 0, high, np.where(prices < 0, low, np.minimum(sizes, high)))
        quotas = np.maximum(quotas, low)
        surplus = np.append(sizes - quotas, quotas.sum() - len(labels))
        return cls(low, high, np.append(prices, 0.0), quotas, surplus)

    def net_prices(self) -> Floats:
        """The clusters' prices over the sink's, which are exactly 0 where no limit binds."""
        prices = self.prices[:-1] - self.prices[-1]
        binds = self.quotas == np.where(prices > 0, self.max_size, self.min_size)
        return np.where(binds, prices, 0.0)


class FlowHints(NamedTuple):
    """What one assignment has learned that shortens the next, also in a finer sample."""

    prices: Floats
    edges: Edges  # Those beyond the nearest neighbours that a check found to be missing.

    @classmethod
    def none(cls, k: int) -> "FlowHints":
        return cls(np.zeros(k), np.empty(0, np.int64))


class FlowAssigner(ConstrainedAssigner):
    def __init__(self, problem: ConstrainedProblem, hints: FlowHints) -> None:
        super().__init__(problem, np.zeros(len(problem), np.int32))
        self.hints = hints

    def relabel(self, centroids: Floats) -> Ints:
        problem, hints = self.problem, self.hints
        labels = problem.cheapest_labels(centroids, hints.prices, self.labels)
        surplus = FlowState.of(problem, labels, hints.prices).surplus
        if surplus.clip(0).sum() > MAX_SURPLUS * len(problem):
            # In a sample, far fewer rows must move to put the prices about right.
            for turn, sample in enumerate(problem.subsamples(len(centroids))):
                prices = hints.prices if turn else np.zeros(len(centroids))
                start = sample.cheapest_labels(centroids, prices)
                _, hints = _solve(sample, centroids, start, hints._replace(prices=prices))
            labels = problem.cheapest_labels(centroids, hints.prices, labels)
        labels, self.hints = _solve(problem, centroids, labels, hints)
        return labels


def _solve(
    problem: ConstrainedProblem, centroids: Floats, labels: Ints, hints: FlowHints
) -> tuple[Ints, FlowHints]:
    """The optimum, from labels that are the cheapest at the hinted prices."""
    k, rounds, (prices, learned) = len(centroids), 0, hints
    nearby = cache(partial(cluster_graph.neighbour_edges, centroids))
    while (state := FlowState.of(problem, labels, prices)).surplus.any():
        # More and more clusters count as neighbours, and with all of them no row can improve.
        count = NEIGHBOURS << rounds // ROUNDS_PER_WIDTH
        edges, before = union(nearby(count), learned), labels.copy()
        members, queues = MemberLists.of(labels, k), CandidateQueues.of(edges, k, len(problem))
        # The longer an edge is missed, the more rows move wrongly, so the first checks come early.
        left = VISITS_PER_ROUND * 2 ** (rounds // 2)
        while left > 0 and state.surplus.any():
            checkpoint()
            left -= _augment(problem.costs(centroids), members, queues, state)
        prices, rounding = state.net_prices(), ROUNDING * np.abs(state.prices).max()
        wanted = problem.cheapest_labels(centroids, prices, labels, rounding)
        improvable = np.flatnonzero(wanted != labels)
        if not state.surplus.any() and (not len(improvable) or count >= k):
            break
        sources = np.append(before[improvable], labels[improvable])
        learned = union(learned, undirected_edges(sources, np.tile(wanted[improvable], 2), k))
        labels, rounds = wanted, rounds + 1
    return labels, FlowHints(prices, learned)


@kernel
def _augment(costs: Costs, members: MemberLists, queues: CandidateQueues, state: FlowState) -> int:
    """Send each surplus row to the nearest node that lacks one, by Dijkstra's search.

    Most edges that have been used cost nothing more, so their ends skip the heap. No search
    starts after VISITS_PER_CALL visits to nodes. Returns the visits made.
    """
    min_size, max_size, prices, quotas, surplus = state
    starts, targets, deltas = queues.starts, queues.targets, queues.deltas
    sink, visits = len(quotas), 0
    distance, heap = np.full(sink + 1, np.inf), [(0.0, 0)]
    parent, parent_edge, settled = np.empty((3, sink + 1), np.int64)
    for source in range(sink + 1):
        while surplus[source] > 0 and visits < VISITS_PER_CALL:
            heap.clear()
            distance[source], settled[0], n_settled, turn, node = 0.0, source, 1, 0, source
            while surplus[node] >= 0:
                here, price = distance[node], prices[node]
                # A cluster's last edge leads to the sink, and the sink's to every cluster.
                first, last = (0, sink - 1) if node == sink else (starts[node], starts[node + 1])
                for edge in range(first, last + 1):
                    if node == sink:
                        target, delta = edge, 0.0 if quotas[edge] > min_size else np.inf
                    elif edge == last:
                        target, delta = sink, 0.0 if quotas[node] < max_size else np.inf
                    else:
                        target, delta = targets[edge], deltas[edge]
                    if distance[target] <= here:
                        continue
                    if delta == UNKNOWN:
                        candidate_queues.find_cheapest(costs, members, queues, node, edge)
                        delta = deltas[edge]
                    reduced_cost = delta + prices[target] - price
                    through = here if reduced_cost <= FREE * abs(price) else here + reduced_cost
                    if through < distance[target]:
                        distance[target], parent[target], parent_edge[target] = through, node, edge
                        if through == here:
                            settled[n_settled] = target
                            n_settled += 1
                        else:
                            heapq.heappush(heap, (through, target))
                turn += 1
                while turn == n_settled:
                    through, settled[turn] = heapq.heappop(heap)
                    n_settled += through == distance[settled[turn]]
                node = settled[turn]
            visits += turn
            length = distance[node]
            for other in settled[:n_settled]:
                prices[other] += length - distance[other]
                distance[other] = np.inf
            for _, other in heap:
                distance[other] = np.inf
            surplus[source] -= 1
            surplus[node] += 1
            while node != source:
                if node == sink:
                    quotas[parent[node]] += 1
                elif parent[node] == sink:
                    quotas[node] -= 1
                else:
                    candidate_queues.move_cheapest(costs, members, queues, parent_edge[node])
                node = parent[node]
    return visits
