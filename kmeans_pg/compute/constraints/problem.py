"""The rows to cluster with their constraints, and smaller problems that approximate them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.constraints.costs import (
    BLOCK,
    REGION,
    BoundingBalls,
    CostModel,
    Costs,
    Counts,
    assign_cheapest,
)
from kmeans_pg.compute.index.unique_points import unrolled
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Flags, Floats, Ints

ROWS_PER_CLUSTER = 24  # In the coarsest sample. Each of the next is FINER times as large.
FEWEST_ROWS = 1000
FINER = 4
TINY_WEIGHT = 1e-9  # Of the mean weight: enough to draw a row of weight 0 to its nearest centroid.
COSTS_PER_CALL = 50_000  # Regions times centroids.


@dataclass(frozen=True, eq=False)
class ConstrainedProblem:
    """Rows in the order of a space-filling curve. Duplicates stay apart: they may be split."""

    points: Floats  # (n, d)
    weights: Floats  # (n,)
    surface: bool
    manhattan: bool
    min_size: int  # Rows in a cluster.
    max_size: int
    min_weight: float = 0.0
    max_weight: float = math.inf
    map_axes: int = 0  # See `CostModel`.
    radius: float = math.inf
    hardness: float = 1000.0  # The penalty outside the radius, over the highest cost inside it.

    def __len__(self) -> int:
        return len(self.points)

    @property
    def limits_size(self) -> bool:
        return self.min_size > 1 or self.max_size < len(self)

    @property
    def limits_weight(self) -> bool:
        return self.min_weight > 0 or self.max_weight < math.inf

    @property
    def counted_weights(self) -> Floats:
        """The weights as the limits see them: no row does more for a minimum than to meet it."""
        return self.weights.clip(max=self.min_weight if self.max_weight == math.inf else math.inf)

    @cached_property
    def unweighted(self) -> "ConstrainedProblem":
        return replace(self, weights=np.ones(len(self)))

    @property
    def without_radius(self) -> "ConstrainedProblem":
        return replace(self, map_axes=0, radius=math.inf)

    def take(self, rows: Counts) -> "ConstrainedProblem":
        return replace(self, points=self.points[rows], weights=self.weights[rows])

    @cached_property
    def cost_weights(self) -> Floats:
        """The weights by which rows choose a cluster."""
        return np.where(self.weights > 0, self.weights, TINY_WEIGHT * (self.weights.mean() or 1))

    @cached_property
    def mean_weight(self) -> float:
        return float(self.cost_weights.mean())

    @cached_property
    def balls(self) -> tuple[BoundingBalls, BoundingBalls]:
        around = partial(BoundingBalls.of, self.points, self.cost_weights, self.manhattan)
        return around(REGION), around(BLOCK)

    @cached_property
    def model(self) -> CostModel:
        penalty = 0.0
        if self.map_axes:
            sides = np.ptp(self.points, axis=0)
            sides[: self.map_axes] = self.radius
            longest = sides.sum() if self.manhattan else sides @ sides
            penalty = self.hardness * float(self.cost_weights.max() * longest)
        # These kernels are large, and gain too little to be compiled for each number of features.
        axes = unrolled(self.points) if self.points.shape[1] <= 3 else ()
        return CostModel(axes, self.manhattan, self.map_axes, self.radius, penalty)

    def costs(self, centroids: Floats) -> Costs:
        return self.points, self.cost_weights, centroids, self.model

    def cheapest_labels(
        self,
        centroids: Floats,
        prices: Floats | None = None,
        guess: Ints | None = None,
        slack: float = 0.0,
    ) -> Ints:
        """Each row's cluster at these prices. A row leaves its guess only to save over `slack`."""
        prices = np.zeros(len(centroids)) if prices is None else prices
        labels = np.zeros(len(self), np.int32) if guess is None else guess.copy()
        costs, balls = self.costs(centroids), self.balls
        count, step = -(-len(self) // REGION), 1 + COSTS_PER_CALL // max(len(centroids), 500)

        def run(first: int) -> None:
            span = first, min(first + step, count)
            assign_cheapest(costs, balls, span, prices, slack, labels)

        in_threads(run, range(0, count, step))
        return labels

    def paid(self, rows: Counts, labels: Ints, centroids: Floats, prices: Floats) -> Floats:
        """The cost plus the price of some rows in their clusters, without any penalty."""
        gaps = np.abs(self.points[rows] - centroids[labels[rows]])
        distances: Floats = (gaps if self.manhattan else gaps**2).sum(axis=1)
        return self.cost_weights[rows] * distances + prices[labels[rows]]

    def excess(self, sizes: NDArray[Any], loads: NDArray[Any]) -> Floats:
        """By how many rows, of the mean weight, each cluster is outside its limits."""
        rows = np.maximum(np.maximum(sizes - self.max_size, self.min_size - sizes), 0)
        weight = np.maximum(np.maximum(loads - self.max_weight, self.min_weight - loads), 0)
        return weight / self.mean_weight + rows

    def violating_rows(self, centroids: Floats, labels: Ints) -> Flags:
        """The rows that are outside the radius, or in a cluster that breaks a limit."""
        broken = self.excess(np.bincount(labels), np.bincount(labels, self.weights)) > 0
        return broken[labels] | self.outside_radius(centroids, labels)

    def outside_radius(self, centroids: Floats, labels: Ints) -> Flags:
        gaps = self.points[:, : self.map_axes] - centroids[labels, : self.map_axes]
        return ~(np.square(gaps).sum(axis=1) <= self.radius**2)

    def subsamples(self, k: int) -> Iterator["ConstrainedProblem"]:
        """Ever finer samples for k clusters, without the problem itself."""
        size = max(FEWEST_ROWS, ROWS_PER_CLUSTER * k)
        while 2 * size <= len(self):
            yield self._sample(size)
            size *= FINER

    def _sample(self, size: int) -> "ConstrainedProblem":
        """About `size` even rows, with the mean weights of their neighbours, and scaled limits."""
        n = len(self)
        # A limit that had to be rounded would bind less, and mislead.
        if self.max_size < n:
            size = self.max_size * size // n * n // self.max_size
        elif min_size := self.min_size * size // n:
            size = -(-min_size * n // self.min_size)
        edges = np.arange(size + 1) * n // size
        return replace(
            self,
            points=self.points[(edges[:-1] + edges[1:]) // 2],
            weights=np.add.reduceat(self.weights, edges[:-1]) / np.diff(edges),
            min_size=max(1, self.min_size * size // n),
            max_size=-(-self.max_size * size // n),
        )

    def with_unit_weights(self, k: int) -> "ConstrainedProblem":
        """The weight cut into equal units, which turns a limit on weight into one on size."""
        size = k * max(30, -(-len(self) // k))
        totals = np.cumsum(self.counted_weights)
        rows = totals.searchsorted((np.arange(size) + 0.5) * totals[-1] / size)
        max_size = max(size // k, int(min(self.max_weight / totals[-1], 1) * size))
        min_size = min(size // k, max(1, math.ceil(self.min_weight / totals[-1] * size)))
        units = replace(self.with_sizes_only, points=self.points[rows], weights=np.ones(size))
        return replace(units, min_size=min_size, max_size=max_size)

    @property
    def with_sizes_only(self) -> "ConstrainedProblem":
        return replace(self, min_weight=0.0, max_weight=math.inf)
