"""The cost of a row in a cluster, and the cheapest cluster of each row at given prices."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.index.unique_points import Axes
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

Counts = NDArray[np.int64]

# Consecutive rows rule out far centroids together: first a region, then each of its blocks.
REGION = 256
BLOCK = 16


class CostModel(NamedTuple):
    """A row costs its weight times its distance, plus a penalty if it is outside the radius.

    The penalty outweighs all else, so it is paid only where these centroids leave no other way.
    """

    axes: Axes
    manhattan: bool
    map_axes: int  # How many leading coordinates the radius applies to: 0 if there is no radius.
    radius: float
    penalty: float


# Points, weights above 0, centroids and model. Kernels unpack it first, as a tuple of arrays in an
# inner loop costs reference counts.
Costs = tuple[Floats, Floats, Floats, CostModel]


class BoundingBalls(NamedTuple):
    """One for each run of consecutive rows."""

    centres: Floats  # (b, d)
    radii: Floats  # (b,), in the metric
    min_weights: Floats  # (b,)

    @classmethod
    def of(cls, points: Floats, weights: Floats, manhattan: bool, rows: int) -> "BoundingBalls":
        starts = np.arange(0, len(points), rows)
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        radii = np.linalg.norm(high - low, 1 if manhattan else 2, axis=1) / 2
        return cls((low + high) / 2, radii * (1 + 1e-6), np.minimum.reduceat(weights, starts))


@inline
def metric_distance(a: Floats, i: int, b: Floats, j: int, model: CostModel) -> float:
    """The squared Euclidean distance, or the Manhattan distance."""
    total = 0.0
    for axis in range(len(model.axes) or a.shape[1]):
        gap = abs(a[i, axis] - b[j, axis])
        total += gap * (1.0 if model.manhattan else gap)
    return total


@inline
def radius_penalty(squared: float, model: CostModel) -> float:
    return model.penalty * math.sqrt(squared) / model.radius if squared > model.radius**2 else 0.0


@inline
def cost(
    points: Floats, weights: Floats, row: int, centres: Floats, c: int, model: CostModel
) -> float:
    distance = metric_distance(points, row, centres, c, model)
    total = weights[row] * distance
    if model.map_axes and distance > (model.radius * 0.99 if model.manhattan else model.radius**2):
        total += radius_penalty(squared_distance(points, row, centres, c, model.map_axes), model)
    return total


@kernel
def assign_cheapest(
    costs: Costs,
    balls: tuple[BoundingBalls, BoundingBalls],
    span: tuple[int, int],
    prices: Floats,
    slack: float,
    labels: Ints,
) -> None:
    """Move the rows of some regions to where cost plus price is least, if that saves enough."""
    (points, weights, centroids, model), (regions, blocks) = costs, balls
    paid, candidates = np.empty(REGION), np.empty(len(prices), np.int64)
    for region in range(span[0], span[1]):
        start = region * REGION
        size, count = min(REGION, len(labels) - start), 0
        for i in range(size):
            own = labels[start + i]
            paid[i] = cost(points, weights, start + i, centroids, own, model) + prices[own] - slack
        highest = paid[:size].max()
        for cluster in range(len(prices)):
            bound = _lower_bound(regions, region, centroids, cluster, model)
            candidates[count] = cluster
            count += bound + prices[cluster] < highest
        for first in range(0, size, BLOCK):
            last, block = min(first + BLOCK, size), (start + first) // BLOCK
            highest, owner = -np.inf, labels[start + first]
            for i in range(first, last):
                highest, owner = max(highest, paid[i]), owner if labels[start + i] == owner else -1
            for cluster in candidates[:count]:
                price = prices[cluster]
                bound = _lower_bound(blocks, block, centroids, cluster, model)
                if bound + price >= highest or cluster == owner:
                    continue
                highest = -np.inf
                for i in range(first, last):
                    total = cost(points, weights, start + i, centroids, cluster, model) + price
                    if total < paid[i]:
                        paid[i], labels[start + i] = total, cluster
                    highest = max(highest, paid[i])


@inline
def _lower_bound(balls: BoundingBalls, i: int, centres: Floats, c: int, model: CostModel) -> float:
    """The least that a row in ball i can cost in cluster c."""
    distance = metric_distance(balls.centres, i, centres, c, model)
    gap = max((distance if model.manhattan else math.sqrt(distance)) - balls.radii[i], 0.0)
    bound: float = balls.min_weights[i] * gap * (1.0 if model.manhattan else gap)
    if gap > model.radius and model.map_axes == centres.shape[1] and not model.manhattan:
        bound += model.penalty * gap / model.radius
    return bound
