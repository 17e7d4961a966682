"""The base of the constrained assigners: the cluster sums, and the centroid update."""

from functools import cached_property

import numpy as np

from kmeans_pg.compute.constraints.costs import Costs, metric_distance, radius_penalty
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.constraints.radius_projection import project_centroids
from kmeans_pg.compute.index.tree import ERROR, SUM, WEIGHT, squared_distance
from kmeans_pg.compute.kmeans.cluster_sums import ROWS
from kmeans_pg.compute.kmeans.lloyd import Assigner, Assignment
from kmeans_pg.compute.kmeans.medians import Medians
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Floats, Ints


class ConstrainedAssigner(Assigner):
    """Keeps `labels`. This class never changes them, and no subclass leaves a cluster empty."""

    def __init__(self, problem: ConstrainedProblem, labels: Ints) -> None:
        self.problem, self.labels, self.surface = problem, labels, problem.surface
        self.allows_momentum = not (problem.manhattan or problem.map_axes)

    @cached_property
    def medians(self) -> Medians:
        return Medians(self.problem.points)

    def relabel(self, centroids: Floats) -> Ints:
        return self.labels

    def violation(self, sums: Floats) -> float:
        """The penalty for the limits on size and weight."""
        excess = self.problem.excess(sums[:, ROWS], sums[:, WEIGHT]).sum()
        return float(excess * (self.problem.model.penalty or 1))

    def assign(self, centroids: Floats) -> Assignment:
        problem, costs = self.problem, self.problem.costs(centroids)
        labels = self.labels = self.relabel(centroids)
        sums, cost, violation = _add_up(costs, problem.weights, labels)
        violation += self.violation(sums)
        if not sums[:, WEIGHT].all():  # A cluster with no weight has a plain mean, and no error.
            plain = _add_up(costs, np.ones(len(labels)), labels)[0]
            plain[:, ERROR] = 0
            sums = np.where(sums[:, [WEIGHT]] > 0, sums, plain)
        return Assignment(centroids, sums, hash(labels.tobytes()), cost, violation)

    def update(self, assignment: Assignment) -> Floats:
        problem, labels, before = self.problem, self.labels, assignment.centroids
        if problem.manhattan:
            has_weight = np.bincount(labels, problem.weights)[labels] > 0
            centroids = self.medians.of(np.where(has_weight, problem.weights, 1.0), labels, before)
        else:
            centroids = super().update(assignment)
        if problem.map_axes:
            order = np.argsort(labels, kind="stable").astype(np.int32)
            starts = np.append(0, np.bincount(labels).cumsum())
            project_centroids(problem.costs(before), order, starts, self.surface, centroids)
        return centroids

    def finish(self, assignment: Assignment) -> Assignment:
        return assignment._replace(labels=self.labels)


def fill_empty(labels: Ints, k: int) -> Ints:
    """The labels, with a row of the largest cluster for each that has none."""
    labels = labels.copy()
    for cluster in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        labels[np.argmax(labels == np.bincount(labels).argmax())] = cluster
    return labels


@kernel
def _add_up(costs: Costs, weights: Floats, labels: Ints) -> tuple[Floats, float, float]:
    """The cluster sums, the cost in the metric, and the penalties for the radius."""
    points, _, centroids, model = costs
    width, cost, penalties = len(model.axes) or points.shape[1], 0.0, 0.0
    sums = np.zeros((len(centroids), SUM + width + 1))
    for row in range(len(points)):
        cluster, weight = labels[row], weights[row]
        cost += weight * metric_distance(points, row, centroids, cluster, model)
        on_map = squared_distance(points, row, centroids, cluster, model.map_axes)
        penalties += radius_penalty(on_map, model)
        sums[cluster, ERROR] += weight * squared_distance(points, row, centroids, cluster, width)
        sums[cluster, WEIGHT] += weight
        sums[cluster, SUM + width] += 1
        for axis in range(width):
            sums[cluster, SUM + axis] += weight * points[row, axis]
    return sums, cost, penalties
