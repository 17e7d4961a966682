"""The assignment under limits on weight: a flow that may split rows, and its rounding.

A price is then for a unit of weight, so it is the same for every row, and the clusters form a power
diagram. At most k - 1 rows are split, each on a border
(Brieden and Gritzmann, doi:10.1137/110832707).
"""

import math
from collections.abc import Iterator

import numpy as np

from kmeans_pg.compute.constraints.assigner import fill_empty
from kmeans_pg.compute.constraints.min_cost_flow import Capacities, FlowAssigner, FlowHints
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.kmeans.lloyd import Assignment
from kmeans_pg.records import Floats, Ints

MASS_BITS = 50  # Of the total, so that sums of masses are exact in doubles too.
BUDGET = 0.02  # Of a cluster's mean cost: the most that a tighter limit may add.
MOST_FIXED = 3  # Rows for each cluster.
REPAIRS = 16  # In one assignment.
GROWTH = 1.25


class WeightAssigner(FlowAssigner):
    """A split row goes to the cluster that has most of it. Limits on size are not looked at."""

    def __init__(self, problem: ConstrainedProblem, hints: FlowHints) -> None:
        super().__init__(problem, hints)
        k, weights = len(hints.prices), problem.counted_weights
        self.unit = 2.0 ** max(math.frexp(weights.sum())[1] - MASS_BITS, -1074)
        masses = np.rint(weights / self.unit).astype(np.int64).clip(1)
        total = int(masses.sum())
        low = max(1, min(math.ceil(problem.min_weight / self.unit), total // k))
        high = max(math.floor(min(problem.max_weight / self.unit, total)), -(-total // k))
        self.rows = problem.unweighted
        self.capacities = Capacities(np.full(k, low), np.full(k, high), masses)

    def samples(self, k: int) -> Iterator[ConstrainedProblem]:
        return self.problem.with_unit_weights(k).subsamples(k)

    def relabel(self, centroids: Floats) -> Ints:
        return fill_empty(super().relabel(centroids), len(centroids))


class RelaxedAssigner(WeightAssigner):
    """Its cost is that of the split rows, which falls steadily. Rounding counts as no violation."""

    def assign(self, centroids: Floats) -> Assignment:
        whole, (labels, rows, clusters, masses) = super().assign(centroids), self.allocation
        # A split row pays the same in both clusters, so its costs differ as their prices do.
        extra = masses * self.unit @ (self.hints.prices[labels[rows]] - self.hints.prices[clusters])
        return whole._replace(cost=whole.cost + float(extra))

    def violation(self, sums: Floats) -> float:
        return 0.0


class RoundingAssigner(WeightAssigner):
    """Where rounding breaks a cluster's limit, the flow is solved again with one of two changes.

    A tighter limit for that cluster keeps every row on its side of the borders. If that would cost
    too much, the heaviest of its split rows is fixed where it is, and that row's cluster may spend
    twice as much from then on, so that few rows end up across a border. Both changes last.
    """

    def __init__(self, problem: ConstrainedProblem, hints: FlowHints, cost: float) -> None:
        super().__init__(problem, hints)
        k, (lows, highs, masses) = len(hints.prices), self.capacities
        self.given, self.margins = self.capacities, np.zeros((2, k), np.int64)
        self.fixed: dict[int, int] = {}
        mean = masses.sum() / k
        with np.errstate(divide="ignore", invalid="ignore"):
            self.affordable = BUDGET * cost / k / np.abs(hints.prices) / self.unit
        self.room = np.array([mean - lows, highs - mean])

    def relabel(self, centroids: Floats) -> Ints:
        for _ in range(REPAIRS):
            labels = super().relabel(centroids)
            labels[list(self.fixed)] = list(self.fixed.values())
            if not self._repair(labels):
                break
        return fill_empty(labels, len(centroids))

    def _repair(self, labels: Ints) -> bool:
        """Whether a limit was broken, and something was changed that may mend it."""
        problem, (lows, highs, masses), k = self.problem, self.given, len(self.given.lows)
        loads = np.bincount(labels, problem.weights, k)
        excess = np.array([problem.min_weight - loads, loads - problem.max_weight]) / self.unit
        wanted = np.where(excess > 0, np.ceil(self.margins * GROWTH + excess), self.margins)
        doublings = np.bincount(np.fromiter(self.fixed.values(), int), minlength=k).clip(max=30)
        widest = np.fmin(self.room, self.affordable * 2.0**doublings)
        margins = np.where(wanted <= widest, wanted, self.margins).astype(np.int64)
        fixed, (_, split, others, _) = dict(self.fixed), self.allocation
        for cluster in np.flatnonzero((wanted > widest).any(axis=0)):
            if len(own := split[(others == cluster) | (labels[split] == cluster)]):
                row = int(own[masses[own].argmax()])
                fixed[row] = int(labels[row])
        # A fixed row stays in the flow with a mass of 1. The rest is taken from its cluster.
        rows, masses = list(fixed), masses.copy()
        taken = np.bincount(labels[rows], masses[rows] - 1, k).astype(np.int64)
        masses[rows] = 1
        lows, highs = (lows + margins[0] - taken).clip(1), highs - margins[1] - taken
        has_room = (lows <= highs).all() and lows.sum() <= masses.sum() <= highs.sum()
        is_new = fixed != self.fixed or (margins != self.margins).any()
        if not (has_room and is_new) or len(fixed) > MOST_FIXED * k:
            return False
        self.margins, self.fixed, self.capacities = margins, fixed, Capacities(lows, highs, masses)
        return True
