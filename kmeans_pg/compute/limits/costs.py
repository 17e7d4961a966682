"""What it costs to put a row in a cluster, and which cluster is cheapest at given prices."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.arrays import Floats, Ints
from kmeans_pg.compute.kmeans.places import Axes
from kmeans_pg.compute.runtime import inline, kernel

BLOCK = 32  # Rows, side by side on the curve, that rule out far centroids together.


class Tariff(NamedTuple):
    """A row costs its weight times its distance, and a fine if it is out of reach.

    The fine outweighs all else, so it is paid only where these centroids leave no other way.
    """

    axes: Axes
    manhattan: bool
    located: int  # How many leading coordinates the reach concerns: none if there is no radius.
    reach: float
    fine: float


class Blocks(NamedTuple):
    middles: Floats  # (b, d)
    radii: Floats  # (b,), in the metric
    lightest: Floats  # (b,)

    @classmethod
    def of(cls, points: Floats, weights: Floats, manhattan: bool) -> "Blocks":
        starts = np.arange(0, len(points), BLOCK)
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        radii = np.linalg.norm(high - low, 1 if manhattan else 2, axis=1) / 2
        return cls((low + high) / 2, radii * (1 + 1e-6), np.minimum.reduceat(weights, starts))


@inline
def separation(a: Floats, i: int, b: Floats, j: int, tariff: Tariff) -> float:
    """The squared Euclidean distance, or the Manhattan distance."""
    total = 0.0
    for axis in range(len(tariff.axes) or a.shape[1]):
        gap = abs(a[i, axis] - b[j, axis])
        total += gap * (1.0 if tariff.manhattan else gap)
    return total


@inline
def on_map(a: Floats, i: int, b: Floats, j: int, located: int) -> float:
    """The squared distance between two locations."""
    total = 0.0
    for axis in range(located):
        total += (a[i, axis] - b[j, axis]) ** 2
    return total


@inline
def cost(
    points: Floats, weights: Floats, row: int, centroids: Floats, cluster: int, tariff: Tariff
) -> float:
    total = weights[row] * separation(points, row, centroids, cluster, tariff)
    if tariff.located:
        squared = on_map(points, row, centroids, cluster, tariff.located)
        if squared > tariff.reach**2:
            total += tariff.fine * math.sqrt(squared) / tariff.reach
    return total


@kernel
def choose(
    points: Floats,
    weights: Floats,
    blocks: Blocks,
    first: int,
    last: int,
    centroids: Floats,
    prices: Floats,
    tariff: Tariff,
    inertia: float,
    labels: Ints,
) -> None:
    """Move rows of some blocks to where its cost plus the price is least, if that saves enough."""
    middles, radii, lightest = blocks
    paid, floors = np.empty(BLOCK), np.empty(len(centroids))
    for block in range(first, last):
        start = block * BLOCK
        size = min(BLOCK, len(points) - start)
        dearest, owner = -np.inf, labels[start]
        for i in range(size):
            own = labels[start + i]
            paid[i] = (
                cost(points, weights, start + i, centroids, own, tariff) + prices[own] - inertia
            )
            dearest = max(dearest, paid[i])
            owner = owner if own == owner else -1
        for cluster in range(len(centroids)):
            apart = separation(middles, block, centroids, cluster, tariff)
            gap = max((apart if tariff.manhattan else math.sqrt(apart)) - radii[block], 0.0)
            floors[cluster] = lightest[block] * gap * (1.0 if tariff.manhattan else gap)
        for cluster in range(len(centroids)):
            if floors[cluster] + prices[cluster] >= dearest or cluster == owner:
                continue
            dearest = -np.inf
            for i in range(size):
                offer = cost(points, weights, start + i, centroids, cluster, tariff)
                if offer + prices[cluster] < paid[i]:
                    paid[i], labels[start + i] = offer + prices[cluster], cluster
                dearest = max(dearest, paid[i])
