"""The cheapest assignment to given centroids that keeps every cluster's size within limits.

Each cluster has a price. An assignment is optimal if every row is where its cost plus the price is
least, and only full clusters charge and only the barest pay (complementary slackness). Surplus rows
are passed along shortest paths between neighbouring clusters (Ahuja, Magnanti and Orlin, "Network
Flows", 9.7), and then every row is checked against every centroid, which is the proof. Prices carry
over to the next step of Lloyd's, which leaves few rows to pass.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.arrays import Floats, Ints
from kmeans_pg.compute.limits.case import Case
from kmeans_pg.compute.limits.costs import Tariff, cost
from kmeans_pg.compute.limits.graph import NOBODY, Links, Rosters, link, move, neighbours
from kmeans_pg.compute.runtime import checkpoint, inline, kernel

Counts = NDArray[np.int64]

NEIGHBOURS = 5
ROUNDS_AT_A_WIDTH = 12
ROUNDING = 1e-13  # Of the highest price.
VISITS_A_CALL = 1_000_000


class Shelves(NamedTuple):
    """For each link, the few rows of its source that are cheapest to move, the cheapest last."""

    starts: Counts  # (k + 1,): each source's links
    targets: Counts  # (links,)
    counts: Counts  # (links,)
    floors: Floats  # (links,): no row that is off the shelf costs less to move
    rows: Ints  # (links, depth)
    costs: Floats  # (links, depth)

    @classmethod
    def of(cls, links: Links, k: int, n: int) -> "Shelves":
        shape = len(links), min(max(math.isqrt(n // k) // 2, 3), 64)
        starts = links.searchsorted(np.arange(k + 1) * k)
        empty = np.zeros(len(links), np.int64), np.full(len(links), -np.inf)
        return cls(starts, links % k, *empty, np.empty(shape, np.int32), np.empty(shape))


class Market(NamedTuple):
    """Node k is a sink, which takes each cluster's quota of rows."""

    least: int
    most: int
    prices: Floats  # (k + 1,)
    quotas: Counts  # (k,)
    surplus: Counts  # (k + 1,)


class Transport:
    """Serves one descent."""

    def __init__(self, case: Case, prices: Floats) -> None:
        self.case, self.prices = case, prices
        self.labels: Ints | None = None
        self.learned: Links = np.empty(0, np.int64)  # Links that a check found to be missing.

    def assign(self, centroids: Floats) -> Ints:
        case, k, rounds = self.case, len(centroids), 0
        labels = case.cheapest(centroids, self.prices, self.labels)
        while (market := self._market(labels)).surplus.any():
            # More and more clusters count as neighbours, and with all of them no row is restless.
            count = NEIGHBOURS << rounds // ROUNDS_AT_A_WIDTH
            before = labels.copy()
            self._clear(market, centroids, neighbours(centroids, count, self.learned), labels)
            rounding = ROUNDING * np.abs(market.prices).max()
            wanted = case.cheapest(centroids, self.prices, labels, rounding)
            restless = np.flatnonzero(wanted != labels)
            if not len(restless) or count >= k:
                break
            sources = np.append(before[restless], labels[restless])
            self.learned = link(sources, np.tile(wanted[restless], 2), k, self.learned)
            labels, rounds = wanted, rounds + 1
        self.labels = labels
        return labels

    def _market(self, labels: Ints) -> Market:
        least, most, prices = self.case.least, self.case.most, self.prices
        sizes = np.bincount(labels, minlength=len(prices))
        quotas = np.where(prices > 0, most, np.where(prices < 0, least, sizes.clip(least, most)))
        surplus = np.append(sizes - quotas, quotas.sum() - len(labels))
        return Market(least, most, np.append(prices, 0.0), quotas, surplus)

    def _clear(self, market: Market, centroids: Floats, links: Links, labels: Ints) -> None:
        case, k = self.case, len(centroids)
        rosters, shelves = Rosters.of(labels, k), Shelves.of(links, k, len(case))
        while market.surplus.any():
            checkpoint()
            _pass_on(case.points, case.pulls, centroids, case.tariff, rosters, shelves, market)
        prices = market.prices[:k] - market.prices[k]
        may_charge, may_pay = market.quotas == case.most, market.quotas == case.least
        self.prices = np.where(np.where(prices > 0, may_charge, may_pay), prices, 0.0)


@kernel
def _pass_on(
    points: Floats,
    weights: Floats,
    centroids: Floats,
    tariff: Tariff,
    rosters: Rosters,
    shelves: Shelves,
    market: Market,
) -> None:
    """Send each surplus row to the nearest node that lacks one, by Dijkstra's search."""
    least, most, prices, quotas, surplus = market
    starts, targets, counts, _, rows, costs = shelves
    labels, sink, visits = rosters.labels, len(centroids), 0
    distance, settled = np.full(sink + 1, np.inf), np.zeros(sink + 1, np.bool_)
    parent, carried = np.empty(sink + 1, np.int64), np.empty(sink + 1, np.int64)
    seen = np.empty(sink + 1, np.int64)
    queue = [(0.0, 0)]
    for source in range(sink + 1):
        while surplus[source] > 0 and visits < VISITS_A_CALL:
            queue.clear()
            distance[source], seen[0], n_seen, node = 0.0, source, 1, source
            while surplus[node] >= 0:
                settled[node] = True
                visits += 1
                base = distance[node] - prices[node]
                # A cluster's last way out leads to the sink, and the sink's to every cluster.
                first, last = (0, sink - 1) if node == sink else (starts[node], starts[node + 1])
                for way in range(first, last + 1):
                    row, toll = NOBODY, 0.0
                    if node == sink:
                        target, is_open = way, quotas[way] > least
                    elif way == last:
                        target, is_open = sink, quotas[node] < most
                    else:
                        target, is_open = targets[way], not settled[targets[way]]
                        if is_open:
                            while counts[way] and labels[rows[way, counts[way] - 1]] != node:
                                counts[way] -= 1
                            if not counts[way]:
                                _stock(
                                    points, weights, centroids, tariff, rosters, shelves, node, way
                                )
                            row, toll = rows[way, counts[way] - 1], costs[way, counts[way] - 1]
                    through = max(base + toll + prices[target], distance[node])
                    if is_open and through < distance[target]:
                        if distance[target] == np.inf:
                            seen[n_seen] = target
                            n_seen += 1
                        distance[target], parent[target], carried[target] = through, node, row
                        heapq.heappush(queue, (through, target))
                while settled[node]:
                    node = heapq.heappop(queue)[1]
            length = distance[node]
            for other in seen[:n_seen]:
                prices[other] += max(length - distance[other], 0.0)
                distance[other], settled[other] = np.inf, False
            surplus[source] -= 1
            surplus[node] += 1
            while node != source:
                if node == sink:
                    quotas[parent[node]] += 1
                elif parent[node] == sink:
                    quotas[node] -= 1
                else:
                    move(rosters, carried[node], node)
                    _welcome(points, weights, centroids, tariff, shelves, carried[node], node)
                node = parent[node]


@kernel
def _stock(
    points: Floats,
    weights: Floats,
    centroids: Floats,
    tariff: Tariff,
    rosters: Rosters,
    shelves: Shelves,
    source: int,
    way: int,
) -> None:
    """Fill an empty shelf from all the rows of its source."""
    _, targets, counts, floors, rows, costs = shelves
    floors[way] = np.inf
    row, after, target = rosters.first[source], rosters.after, targets[way]
    while row != NOBODY:
        toll = cost(points, weights, row, centroids, target, tariff)
        toll -= cost(points, weights, row, centroids, source, tariff)
        if toll < floors[way]:
            _shelve(counts, floors, rows, costs, way, row, toll)
        row = after[row]


@kernel
def _welcome(
    points: Floats,
    weights: Floats,
    centroids: Floats,
    tariff: Tariff,
    shelves: Shelves,
    row: int,
    cluster: int,
) -> None:
    """Offer a newcomer to each shelf of its cluster."""
    starts, targets, counts, floors, rows, costs = shelves
    here = cost(points, weights, row, centroids, cluster, tariff)
    for way in range(starts[cluster], starts[cluster + 1]):
        toll = cost(points, weights, row, centroids, targets[way], tariff) - here
        if toll < floors[way]:
            _shelve(counts, floors, rows, costs, way, row, toll)


@inline
def _shelve(
    counts: Counts, floors: Floats, rows: Ints, costs: Floats, way: int, row: int, toll: float
) -> None:
    """Insert in order. From a full shelf the dearest drops off, and sets the floor."""
    slot = counts[way]
    if slot < rows.shape[1]:
        counts[way] += 1
        while slot and costs[way, slot - 1] < toll:
            rows[way, slot], costs[way, slot] = rows[way, slot - 1], costs[way, slot - 1]
            slot -= 1
    else:
        slot = 0
        while slot + 1 < rows.shape[1] and costs[way, slot + 1] > toll:
            rows[way, slot], costs[way, slot] = rows[way, slot + 1], costs[way, slot + 1]
            slot += 1
    rows[way, slot], costs[way, slot] = row, toll
    if counts[way] == rows.shape[1]:
        floors[way] = costs[way, 0]
