"""Project a centroid onto the region from which all its rows are within the radius."""

import math

import numpy as np

from kmeans_pg.compute.constraints.costs import Costs
from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.kmeans.cluster_sums import project_to_surface
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

MAX_ACTIVE = 24
PASSES = 60
MAX_MULTIPLIER = 300.0  # The target's is 1. This is reached only if no point covers all the rows.
SLACK = 1e-4  # If aiming at the limit falls short, aim this far inside it.


@kernel
def project_centroids(
    costs: Costs, order: Ints, starts: Ints, surface: bool, means: Floats
) -> None:
    """Project `means` in place. A centroid that covered its rows moves only to a better cover."""
    points, _, before, (_, _, axes, radius, _) = costs
    for cluster in range(len(means)):
        rows = order[starts[cluster] : starts[cluster + 1]]
        old, mean = before[cluster : cluster + 1], means[cluster : cluster + 1]
        new, covers = project_onto_radius(points, rows, mean, axes, radius, surface)
        worse = squared_distance(new, 0, mean, 0, axes) > squared_distance(old, 0, mean, 0, axes)
        if (worse or not covers) and _farthest(points, rows, old, axes)[1] <= radius**2:
            new = old
        for axis in range(axes):
            means[cluster, axis] = new[0, axis]


@kernel
def project_onto_radius(
    points: Floats, rows: Ints, target: Floats, map_axes: int, radius: float, surface: bool
) -> tuple[Floats, bool]:
    """The point (1, d) nearest to a target that covers these rows, and whether it does.

    It is a weighted mean of the target and the few rows whose constraints are active. The weights
    are Lagrange multipliers, found one at a time (Hildreth, doi:10.1002/nav.3800040113).
    """
    point, mean = target.copy(), target.copy()
    active, multipliers = np.empty(MAX_ACTIVE, np.int32), np.zeros(MAX_ACTIVE)
    count, total, aim = 0, 1.0, radius
    for _ in range(MAX_ACTIVE):
        row, squared = _farthest(points, rows, point, map_axes)
        if squared <= radius**2:
            return point, True
        if row not in active[:count]:
            active[count] = row
            count += 1
        elif aim == radius:
            aim = radius * (1 - SLACK)
        else:
            break
        for _ in range(PASSES):
            change = 0.0
            for i in range(count):
                squared = squared_distance(points, active[i], point, 0, map_axes)
                overshoot = math.sqrt(squared) / aim - 1
                step = min(max(total * overshoot, -multipliers[i]), MAX_MULTIPLIER - multipliers[i])
                multipliers[i] += step
                total += step
                change = max(change, abs(step) / total)
                for axis in range(map_axes):
                    mean[0, axis] += step / total * (points[active[i], axis] - mean[0, axis])
                    point[0, axis] = mean[0, axis]
                if surface:
                    project_to_surface(point, 0)
            if change < SLACK / 4:
                break
    return point, _farthest(points, rows, point, map_axes)[1] <= radius**2


@inline
def _farthest(points: Floats, rows: Ints, point: Floats, map_axes: int) -> tuple[int, float]:
    farthest, most = 0, -1.0
    for row in rows:
        squared = squared_distance(points, row, point, 0, map_axes)
        if squared > most:
            farthest, most = row, squared
    return farthest, most
