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
TIGHTENINGS = 16  # In one assignment.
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
    """Where rounding breaks a limit, the flow gets a tighter one for that cluster, for good."""

    def __init__(self, problem: ConstrainedProblem, hints: FlowHints) -> None:
        super().__init__(problem, hints)
        self.given, self.margins = self.capacities, np.zeros((2, len(hints.prices)))

    def relabel(self, centroids: Floats) -> Ints:
        for _ in range(TIGHTENINGS):
            labels = super().relabel(centroids)
            if not self._tighten(np.bincount(labels, self.problem.weights)):
                break
        return labels

    def _tighten(self, loads: Floats) -> bool:
        """Whether any limit was broken, and there was room to tighten it."""
        problem, (lows, highs, masses) = self.problem, self.given
        excess = np.array([problem.min_weight - loads, loads - problem.max_weight]) / self.unit
        margins = np.where(excess > 0, np.ceil(self.margins * GROWTH + excess), self.margins)
        lows, highs = lows + margins[0], highs - margins[1]
        has_room = (lows <= highs).all() and lows.sum() <= masses.sum() <= highs.sum()
        if not (has_room and (excess > 0).any()):
            return False
        self.margins = margins
        self.capacities = Capacities(lows.astype(np.int64), highs.astype(np.int64), masses)
        return True
