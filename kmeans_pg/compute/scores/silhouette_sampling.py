"""Silhouettes within a budget of distances: of every member if it allows, else of a sample."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.scores.members import Members, Positions
from kmeans_pg.compute.scores.silhouette_exact import SEARCH_COST, Neighbours, measure
from kmeans_pg.records import Floats

ALWAYS_EXACT = 30_000  # members
BUDGET = 120_000_000  # distances
FEWEST_DRAWS = 4  # from any cluster
STANDARD_ERRORS = 4
OVERRUN = 20  # How many budgets it may take to draw from every cluster.
PROBES = 64  # Clusters that show what that would take.
FEWEST_STRATA = 100


class Silhouettes(NamedTuple):
    of_members: Floats  # NaN where not sampled
    of_clusters: Floats
    overall: float
    error: float  # 0 when exact


def silhouettes(
    members: Members, neighbours: Neighbours, manhattan: bool, seed: int | None
) -> Silhouettes:
    """Score two or more clusters. With no seed, nothing is sampled, whatever the cost."""
    sizes, shares = np.diff(members.starts), members.totals / members.totals.sum()
    costs, draws = 2.0 * sizes + SEARCH_COST, sizes
    if seed is not None and len(members.weights) > ALWAYS_EXACT:
        # One member of each cluster shows what the others cost. If clusters overlap, that is far
        # more than their size, so these tasks are cut smaller than the forecast would have them.
        pilots, cautious = members.starts[:-1] + sizes // 2, costs + len(members.weights) / 64
        least = np.minimum(sizes, FEWEST_DRAWS).sum() + len(sizes)
        if least * len(members.weights) > OVERRUN * BUDGET:
            probes = pilots[:: 1 + len(sizes) // PROBES]
            cost = measure(members, neighbours, manhattan, probes, cautious, sizes == 1)[1].mean()
            if least * cost > OVERRUN * BUDGET:
                return _across_clusters(members, neighbours, manhattan, cost, seed)
        costs = measure(members, neighbours, manhattan, pilots, cautious, sizes == 1)[1]
        draws = _allocate(sizes, shares, costs)
    owners = np.arange(len(sizes)).repeat(draws)
    firsts, sampled = np.cumsum(draws) - draws, draws < sizes
    ranks = np.arange(len(owners)) - firsts[owners]
    chosen = members.starts[owners] + ranks
    masses = members.weights[chosen] / members.totals[owners]
    if sampled.any():
        drawn = sampled[owners]
        masses[drawn] = 1 / draws[owners[drawn]]
        along = (ranks[drawn] + np.random.default_rng(seed).random(drawn.sum())) * masses[drawn]
        chosen[drawn] = _locate(members, owners[drawn], along)

    widths = measure(members, neighbours, manhattan, chosen, costs, ~sampled)[0]
    of_members = np.full(len(members.weights), np.nan)
    of_members[chosen] = widths
    of_clusters = np.add.reduceat(widths * masses, firsts)
    steps = np.add.reduceat(np.diff(widths, prepend=0) ** 2 * (ranks > 0), firsts)
    error = _bound(shares[sampled], draws[sampled], steps[sampled]) if sampled.any() else 0.0
    return Silhouettes(of_members, of_clusters, float((of_clusters * shares).sum()), error)


def _across_clusters(
    members: Members, neighbours: Neighbours, manhattan: bool, cost: float, seed: int
) -> Silhouettes:
    """One sample of all members, at about `cost` each. It gives no cluster a score of its own."""
    m, count = len(members.totals), max(FEWEST_STRATA, int(BUDGET / cost))
    running = np.cumsum(members.weights)
    along = (np.arange(count) + np.random.default_rng(seed).random(count)) / count
    chosen = running.searchsorted(along * running[-1])
    widths = measure(members, neighbours, manhattan, chosen, np.full(m, cost), np.zeros(m, bool))[0]
    of_members = np.full(len(running), np.nan)
    of_members[chosen] = widths
    error = _bound(np.ones(1), np.array([count]), np.square(np.diff(widths)).sum(keepdims=True))
    return Silhouettes(of_members, np.full(m, np.nan), float(widths.mean()), error)


def _allocate(sizes: Positions, shares: Floats, costs: Floats) -> Positions:
    """How many members to score in each cluster: more if it is heavy, fewer if it is expensive.

    What a cluster cannot use, because all its members are scored, goes to the others.
    """
    claims = np.maximum(shares, 1e-100) / np.sqrt(costs)
    whole = np.zeros(len(sizes), bool)
    while not whole.all():
        left = BUDGET - (sizes * costs)[whole].sum()
        draws = np.where(whole, sizes, left * (claims / (claims * costs)[~whole].sum()))
        if np.array_equal(draws >= sizes, whole):
            return np.minimum(np.maximum(draws.astype(np.int64), FEWEST_DRAWS), sizes)
        whole = draws >= sizes
    return sizes


def _locate(members: Members, owners: Positions, along: Floats) -> Positions:
    """The member of each owner that lies a share `along` the way through its weight.

    Members stand in the order of the map, so equal steps of weight are compact strata.
    """
    running = np.cumsum(members.weights / members.totals.repeat(np.diff(members.starts)))
    found = np.searchsorted(running, owners + along)
    return np.clip(found, members.starts[owners], members.starts[owners + 1] - 1)


def _bound(shares: Floats, draws: Positions, steps: Floats) -> float:
    """How far the sample's mean may be off, from the squared steps between neighbouring strata.

    Those steps hold the trend across strata as well as the variance within them, so they err on
    the high side. One more stratum's share allows for rare values that no draw has met.
    """
    variance = (shares**2 * steps / (2 * draws * (draws - 1))).sum()
    return float(STANDARD_ERRORS * np.sqrt(variance) + (shares / draws).max())
