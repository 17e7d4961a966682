"""Lloyd's algorithm, with or without constraints: assign the points, move the centroids, repeat."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.index.tree import ERROR, WEIGHT
from kmeans_pg.compute.kmeans.cluster_sums import MOMENTUM, means_of, move_centroids
from kmeans_pg.records import Floats, Ints

NO_LABELS = np.empty(0, np.int32)
INFEASIBLE_ITERATIONS = 4  # Give up after this many in a row that do not reduce a violation.


class Assignment(NamedTuple):
    """Centroids, and the sums of the points that were assigned to each."""

    centroids: Floats
    sums: Floats
    signature: int  # A hash of the labels.
    cost: float  # The WCSS. With Manhattan distance, the last of a run has the sum of distances.
    violation: float = 0.0  # How far the constraints are from being met.
    labels: Ints = NO_LABELS  # Only the last of a constrained run has them.

    @classmethod
    def of(cls, centroids: Floats, sums: Floats, signature: int) -> "Assignment":
        return cls(centroids, sums, signature, float(sums[:, ERROR].sum()))

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better."""
        return self.violation, self.cost

    @property
    def has_empty_cluster(self) -> bool:
        return not self.sums[:, WEIGHT].all()


class Assigner(ABC):
    """The two halves of an iteration. An assigner may keep state between iterations."""

    surface: bool
    allows_momentum = True  # Only if `update` gives the means.

    @abstractmethod
    def assign(self, centroids: Floats) -> Assignment: ...

    def update(self, assignment: Assignment) -> Floats:
        """The best centroids for the latest assignment."""
        return means_of(assignment.sums, self.surface, assignment.centroids)

    def finish(self, assignment: Assignment) -> Assignment:
        """The last assignment, with what was too expensive to add to every one."""
        return assignment


class Schedule(NamedTuple):
    """How to iterate. A run always ends when no label changes."""

    max_iter: int
    tol: float | None = None  # End when the centroids' shifts sum to less.
    momentum: bool = False
    min_gain: float | None = None  # End when an iteration gains less than this part of the cost.


class LloydRun(NamedTuple):
    path: list[Assignment]  # The start, then one entry for each iteration.
    converged: bool
    steps: tuple[str, ...] = ("start",)  # What led to the first entries. The rest are "lloyd".

    @property
    def last(self) -> Assignment:
        return self.path[-1]

    @property
    def k(self) -> int:
        return len(self.last.centroids)

    @property
    def feasible(self) -> bool:
        return not self.last.violation

    def with_labels(self, labels: Ints) -> "LloydRun":
        return self._replace(path=[*self.path[:-1], self.last._replace(labels=labels)])


def best_run(runs: Iterable[LloydRun]) -> LloydRun:
    return min(runs, key=lambda run: run.last.rank)


def lloyd(assigner: Assigner, start: Floats, schedule: Schedule) -> LloydRun:
    """Iterate from centroids (k, d). Momentum saves most iterations; the last one never has it."""
    path = [assigner.assign(np.array(start, np.float64, order="C"))]
    accelerates, means = schedule.momentum and assigner.allows_momentum, path[0].centroids.copy()
    settled, converged, stuck = True, False, 0
    while len(path) <= schedule.max_iter and not converged and stuck < INFEASIBLE_ITERATIONS:
        before, plain = path[-1], True
        if accelerates and not before.has_empty_cluster:
            centroids, plain = before.centroids.copy(), settled
            move_centroids(before.sums, assigner.surface, MOMENTUM * (not plain), means, centroids)
        else:
            centroids = assigner.update(before)
        after = assigner.assign(centroids)
        if not plain and after.rank > before.rank:
            after, plain = assigner.assign(assigner.update(before)), True
        path.append(after)
        stuck = stuck + 1 if after.violation > 0.99 * before.violation > 0 else 0
        settled = _is_settled(before, after, schedule)
        converged = settled and plain
    return LloydRun([*path[:-1], assigner.finish(path[-1])], converged)


def _is_settled(before: Assignment, after: Assignment, schedule: Schedule) -> bool:
    if after.has_empty_cluster:
        return False
    if before.signature == after.signature:
        return not before.has_empty_cluster
    if schedule.min_gain is not None and (
        after.rank >= (before.violation, before.cost * (1 - schedule.min_gain))
        or (abs(after.centroids - before.centroids) <= 1e-12 * abs(before.centroids)).all()
    ):
        return True
    tol = schedule.tol
    return bool(tol and np.linalg.norm(after.centroids - before.centroids, axis=1).sum() < tol)
