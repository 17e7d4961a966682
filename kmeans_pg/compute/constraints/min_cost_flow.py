"""The optimal assignment to given centroids under limits, as a minimum-cost flow.

Each cluster has a price (a dual variable). An assignment is optimal if every row is where its cost
plus the price is least, and only clusters at a limit have a price (complementary slackness).
Surplus rows move along successive shortest paths between neighbouring clusters (Ahuja, Magnanti
and Orlin, "Network Flows", 9.7). Checking every row against every centroid then proves optimality.
Prices are kept for the next Lloyd iteration, which leaves few rows to move.
"""

import heapq
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints import candidate_queues, cluster_graph
from kmeans_pg.compute.constraints.assigner import ConstrainedAssigner
from kmeans_pg.compute.constraints.candidate_queues import UNKNOWN, CandidateQueues
from kmeans_pg.compute.constraints.cluster_graph import Edges, MemberLists, undirected_edges, union
from kmeans_pg.compute.constraints.costs import Costs, Counts
from kmeans_pg.compute.constraints.pieces import NONE, Allocation, Pieces, cut, gather
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.records import Flags, Floats, Ints

MAX_SURPLUS = 0.1  # The share of surplus rows at which prices are not worth keeping.
NEIGHBOURS = 5
ROUNDS_PER_WIDTH = 12
ROUNDING = 1e-13  # Of the highest price.
TIE = 1e-9  # Of the highest price: by so much may the pieces of a row differ in what they pay.
FREE = 1e-15  # Of a price: an edge that costs less is free, but for rounding.
STALL = 1e-4  # Of the mean mass. A flow that moves less in a round is given up.
VISITS_PER_ROUND = 500_000
VISITS_PER_CALL = 20_000  # Ctrl-C waits for these.


class Capacities(NamedTuple):
    """The least and the most mass of each cluster, and that of each row."""

    lows: Counts  # (k,)
    highs: Counts  # (k,)
    masses: Counts  # (n,), or empty if each row has 1 and is never split

    @classmethod
    def of_sizes(cls, problem: ConstrainedProblem, k: int) -> "Capacities":
        return cls(np.full(k, problem.min_size), np.full(k, problem.max_size), NONE)


class FlowState(NamedTuple):
    """Node k is a sink, which takes each cluster's quota of mass."""

    lows: Counts
    highs: Counts
    prices: Floats  # (k + 1,)
    quotas: Counts  # (k,)
    surplus: Counts  # (k + 1,)

    @classmethod
    def of(cls, capacities: Capacities, allocation: Allocation, prices: Floats) -> "FlowState":
        low, high, masses = capacities
        loads = allocation.loads(masses, len(prices))
        quotas = np.where(prices > 0, high, np.where(prices < 0, low, np.minimum(loads, high)))
        quotas = np.maximum(quotas, low)
        surplus = np.append(loads - quotas, quotas.sum() - loads.sum())
        return cls(low, high, np.append(prices, 0.0), quotas, surplus)

    def surplus_share(self) -> float:
        return float(self.surplus.clip(0).sum() / (self.quotas + self.surplus[:-1]).sum())

    def net_prices(self) -> Floats:
        """The clusters' prices over the sink's, which are exactly 0 where no limit binds."""
        prices = self.prices[:-1] - self.prices[-1]
        binds = self.quotas == np.where(prices > 0, self.highs, self.lows)
        return np.where(binds, prices, 0.0)


class FlowHints(NamedTuple):
    """What one assignment has learned that shortens the next, also in a finer sample."""

    prices: Floats
    edges: Edges  # Those beyond the nearest neighbours that a check found to be missing.

    @classmethod
    def none(cls, k: int) -> "FlowHints":
        return cls(np.zeros(k), np.empty(0, np.int64))


class FlowAssigner(ConstrainedAssigner):
    """Keeps to the limits on size."""

    def __init__(self, problem: ConstrainedProblem, hints: FlowHints) -> None:
        super().__init__(problem, np.zeros(len(problem), np.int32))
        self.hints, self.allocation = hints, Allocation(self.labels)
        self.rows, self.capacities = problem, Capacities.of_sizes(problem, len(hints.prices))

    def samples(self, k: int) -> Iterator[ConstrainedProblem]:
        """Ever finer problems with limits on size, whose prices come near to this one's."""
        return self.problem.subsamples(k)

    def relabel(self, centroids: Floats) -> Ints:
        rows, hints, k = self.rows, self.hints, len(centroids)
        start = Allocation(rows.cheapest_labels(centroids, hints.prices, self.allocation.labels))
        if FlowState.of(self.capacities, start, hints.prices).surplus_share() > MAX_SURPLUS:
            # In a sample, far fewer rows must move to put the prices about right.
            for turn, sample in enumerate(self.samples(k)):
                hints = hints if turn else hints._replace(prices=np.zeros(k))
                few = Allocation(sample.cheapest_labels(centroids, hints.prices))
                _, hints = solve(sample, Capacities.of_sizes(sample, k), centroids, few, hints)
            start = Allocation(rows.cheapest_labels(centroids, hints.prices, start.labels))
        self.allocation, self.hints = solve(rows, self.capacities, centroids, start, hints)
        return self.allocation.labels


def solve(
    problem: ConstrainedProblem,
    capacities: Capacities,
    centroids: Floats,
    allocation: Allocation,
    hints: FlowHints,
) -> tuple[Allocation, FlowHints]:
    """The optimum, from an allocation that is the cheapest at the hinted prices."""
    k, n, rounds, (prices, learned) = len(centroids), len(problem), 0, hints
    nearby = cache(partial(cluster_graph.neighbour_edges, centroids))
    while (state := FlowState.of(capacities, allocation, prices)).surplus.any():
        # More and more clusters count as neighbours, and with all of them no row can improve.
        count = NEIGHBOURS << rounds // ROUNDS_PER_WIDTH
        edges, before = union(nearby(count), learned), allocation.labels
        costs, members, pieces = cut(problem.costs(centroids), capacities.masses, allocation)
        queues = CandidateQueues.of(edges, k, n)
        # The longer an edge is missed, the more rows move wrongly, so the first checks come early.
        left, visits = VISITS_PER_ROUND * 2 ** (rounds // 2), 1
        goal = state.surplus.clip(0).sum() - STALL * capacities.masses.sum() / n
        while left > 0 and visits and state.surplus.any():
            checkpoint()
            left -= (visits := _augment(costs, members, queues, pieces, state))
        allocation = gather(members.labels, pieces, n)
        prices, rounding = state.net_prices(), ROUNDING * np.abs(state.prices).max()
        wanted = problem.cheapest_labels(centroids, prices, allocation.labels, rounding)
        improvable = np.flatnonzero(wanted != allocation.labels)
        is_stray = _stray_pieces(problem, centroids, prices, allocation)
        if not state.surplus.any() and (not (len(improvable) or is_stray.any()) or count >= k):
            break
        if state.surplus.clip(0).sum() > max(goal, 0):  # Ties pass one tiny piece round and round.
            break
        sources = before[improvable], allocation.labels[improvable], allocation.clusters[is_stray]
        targets = wanted[np.concatenate([improvable, improvable, allocation.rows[is_stray]])]
        learned = union(learned, undirected_edges(np.concatenate(sources), targets, k))
        allocation, rounds = allocation.moved_to(wanted, is_stray), rounds + 1
    return allocation, FlowHints(prices, learned)


def _stray_pieces(
    problem: ConstrainedProblem, centroids: Floats, prices: Floats, allocation: Allocation
) -> Flags:
    """Which of the smaller pieces of split rows would pay less in another cluster."""
    own, slack = allocation.clusters.astype(np.int32), TIE * np.abs(prices).max()
    if not len(own):
        return np.zeros(0, bool)
    return problem.take(allocation.rows).cheapest_labels(centroids, prices, own, slack) != own


@kernel
def _augment(
    costs: Costs, members: MemberLists, queues: CandidateQueues, pieces: Pieces, state: FlowState
) -> int:
    """Send each surplus to the nearest node that lacks some, by Dijkstra's search.

    Most edges that have been used cost nothing more, so their ends skip the heap. No search
    starts after VISITS_PER_CALL visits to nodes, or with no room for pieces. Returns the visits.
    """
    lows, highs, prices, quotas, surplus = state
    starts, targets, deltas = queues.starts, queues.targets, queues.deltas
    sink, visits, masses = len(quotas), 0, pieces.masses
    distance, heap = np.full(sink + 1, np.inf), [(0.0, 0)]
    parent, parent_edge, settled = np.empty((3, sink + 1), np.int64)
    for source in range(sink + 1):
        while surplus[source] > 0 and visits < VISITS_PER_CALL:
            if len(masses) and pieces.used[0] + sink > len(masses):
                return visits
            heap.clear()
            distance[source], settled[0], n_settled, turn, node = 0.0, source, 1, 0, source
            while surplus[node] >= 0:
                here, price = distance[node], prices[node]
                # A cluster's last edge leads to the sink, and the sink's to every cluster.
                first, last = (0, sink - 1) if node == sink else (starts[node], starts[node + 1])
                for edge in range(first, last + 1):
                    if node == sink:
                        target, delta = edge, 0.0 if quotas[edge] > lows[edge] else np.inf
                    elif edge == last:
                        target, delta = sink, 0.0 if quotas[node] < highs[node] else np.inf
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
            mass, step = min(surplus[source], -surplus[node]) if len(masses) else 1, node
            while step != source and mass > 1:  # The most that every edge of the path can carry.
                edge, tail = parent_edge[step], parent[step]
                if step == sink:
                    mass = min(mass, highs[tail] - quotas[tail])
                elif tail == sink:
                    mass = min(mass, quotas[step] - lows[step])
                else:
                    piece = fed_by = queues.rows[edge, queues.counts[edge] - 1]
                    if tail != source and parent[tail] != sink:
                        edge = parent_edge[tail]
                        fed_by = queues.rows[edge, queues.counts[edge] - 1]
                    # A row that only passes through a cluster is not limited by its piece there.
                    if fed_by == piece or pieces.rows[fed_by] != pieces.rows[piece]:
                        mass = min(mass, masses[piece])
                step = tail
            surplus[source] -= mass
            surplus[node] += mass
            while node != source:
                if node == sink:
                    quotas[parent[node]] += mass
                elif parent[node] == sink:
                    quotas[node] -= mass
                else:
                    edge = parent_edge[node]
                    candidate_queues.move_cheapest(costs, members, queues, pieces, edge, mass)
                node = parent[node]
    return visits
