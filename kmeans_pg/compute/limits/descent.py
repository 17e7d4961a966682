"""Lloyd's algorithm with an assignment that keeps to limits."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.kmeans.tally import PACE, to_surface
from kmeans_pg.compute.limits.case import Case
from kmeans_pg.compute.limits.centres import centres, errors
from kmeans_pg.compute.limits.packing import Packing
from kmeans_pg.compute.limits.transport import Hints, Transport
from kmeans_pg.records import Floats, Ints

HOPELESS_STEPS = 4  # In a row that break a limit, and by no less than before.


class State(NamedTuple):
    centroids: Floats
    sizes: Ints
    wcss: Floats
    cost: float  # In the metric.
    breach: float  # 0 if every limit holds. Else fines, and weight and rows that are over.

    @property
    def rank(self) -> tuple[float, float]:
        return self.breach, self.cost


class Outcome(NamedTuple):
    path: list[State]
    labels: Ints
    hints: Hints
    converged: bool

    @property
    def centroids(self) -> Floats:
        return self.path[-1].centroids

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better."""
        return self.path[-1].rank

    @property
    def holds(self) -> bool:
        return not self.path[-1].breach


class Stop(NamedTuple):
    """When a descent ends, if points still move."""

    max_iter: int
    tol: float | None = None  # The centroids' shifts sum to less.
    # A step gains less than this share of the cost. By default that is rounding error, which is
    # all that changes when duplicate points swap clusters.
    gain: float = 1e-12
    hurry: bool = True  # Whether the centroids have momentum on the way.


def descend(assigner: Transport | Packing, start: Floats, stop: Stop) -> Outcome:
    """It ends on a plain step, so the centroids of a converged descent are their rows' centres."""
    case = assigner.case
    labels = assigner.assign(start)
    path, means = [state_of(case, start, labels)], start
    plain, converged, stuck = True, False, 0
    while len(path) <= stop.max_iter and not converged and stuck < HOPELESS_STEPS:
        before, earlier_labels, earlier_means = path[-1], labels, means
        centroids = means = centres(case, labels, before.centroids)
        if not plain:
            centroids = _run_on(case, before.centroids, earlier_means, means)
        labels = assigner.assign(centroids)
        path.append(after := state_of(case, centroids, labels))
        stuck = stuck + 1 if after.breach > 0.99 * before.breach > 0 else 0
        shift = np.linalg.norm(centroids - before.centroids, axis=1).sum()
        stalled = after.rank >= (before.breach, before.cost * (1 - stop.gain))
        tol = max(stop.tol or 0, 1e-13 * np.abs(centroids).max())
        settled = stalled or shift < tol or np.array_equal(labels, earlier_labels)
        converged = plain and settled
        plain = settled or not stop.hurry or bool(case.located) or case.manhattan
    return Outcome(path, labels, assigner.hints, converged)


def _run_on(case: Case, centroids: Floats, earlier_means: Floats, means: Floats) -> Floats:
    """Past the means, for those centroids that are still pulled the way they have been going."""
    moves = means - earlier_means
    onward = ((means - centroids) * moves).sum(axis=1, keepdims=True) > 0
    ahead = means + PACE * onward * moves
    if case.surface:
        to_surface(ahead)
    return ahead


def state_of(case: Case, centroids: Floats, labels: Ints) -> State:
    tariff, k = case.tariff, len(centroids)
    costs, breach = wcss, _ = errors(case.points, case.weights, labels, centroids, tariff)
    if case.manhattan:
        squared = tariff._replace(manhattan=False)
        wcss = errors(case.points, case.weights, labels, centroids, squared)[0]
    sizes = np.bincount(labels, minlength=k)
    if case.capacity < np.inf:
        over = (np.bincount(labels, case.weights, k) - case.capacity).clip(0) / case.pulls.mean()
        over += np.abs(sizes - sizes.clip(case.least, case.most))
        breach += over.sum() * (tariff.fine or 1)
    return State(centroids, sizes.astype(np.int32), wcss, float(costs.sum()), float(breach))
