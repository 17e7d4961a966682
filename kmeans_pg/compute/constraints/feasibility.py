"""The constraints, and the values of k that their numbers allow."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.errors import DataError
from kmeans_pg.input_limits import MAX_K
from kmeans_pg.records import Floats
from kmeans_pg.words import count

ROUNDING = 1e-12  # Three weights of 0.1 fit in 0.3, though their sum in doubles is a little more.


class Constraints(NamedTuple):
    """What every cluster must meet. Sizes count rows, whatever they weigh."""

    min_size: int | None = None
    max_size: int | None = None
    max_weight: float | None = None
    max_radius: float | None = None  # Metres on the ground, or the plane's unit.

    @property
    def has_capacity(self) -> bool:
        """Whether rows at one point may have to be split."""
        return bool(self.max_size or self.max_weight)

    @property
    def has_upper_limit(self) -> bool:
        """Whether there is an upper limit, so that "the fewest clusters" has a meaning."""
        return self.has_capacity or bool(self.max_radius)

    @property
    def capacity(self) -> float:
        return (self.max_weight or math.inf) * (1 + ROUNDING)

    def feasible_k(
        self, n: int, weights: Floats | None, low: int = 1, high: int | None = None
    ) -> range:
        """The k from low to high that the numbers allow for n rows. If none, an error shows why."""
        least, why_least = max(self._lower_bounds(n, weights))
        most, why_most = n, f"there {'is 1 point' if n == 1 else f'are {n:,} points'}"
        if self.min_size:
            most = n // self.min_size
            why_most = f"{count(n, 'point')}, with at least {self.min_size:,} in a cluster, fill "
            why_most += f"at most {count(most, 'cluster')}" if most else "no cluster"
        if not most:
            raise DataError(f"{why_most}.", "Lower the minimum size.")
        if least > most:
            raise DataError(f"{why_least}, but {why_most}.", "Loosen the constraints.")
        if high is not None and high < least:
            raise DataError(
                f"The constraints are impossible with k = {high:,}: {why_least}.",
                "Raise k or the limit, or leave k out to get the fewest clusters.",
            )
        if low > most:
            raise DataError(
                f"The constraints are impossible with k = {low:,}: {why_most}.",
                f"Give a k of at most {most:,}.",
            )
        if least > MAX_K:
            raise DataError(
                f"That takes at least {least:,} clusters, and the limit is {MAX_K:,}.",
                "Loosen the constraints, or cluster the points in groups.",
            )
        return range(max(low, least), min(high or most, most, max(low, MAX_K)) + 1)

    def for_subset(self, m: int, weights: Floats | None, n: int, total: float) -> "Constraints":
        """The constraints for m rows with these weights, out of n rows that weigh `total`.

        Each is scaled to the subset and loosened by up to one row, so that every feasible k up to
        m stays feasible.
        """
        max_weight = self.max_weight
        if max_weight and weights is not None:
            max_weight = min(max_weight, max_weight * weights.sum() / total + weights.max())
        return self._replace(
            min_size=self.min_size and max(1, self.min_size * m // n),
            max_size=self.max_size and -(-self.max_size * m // n),
            max_weight=max_weight,
        )

    def _lower_bounds(self, n: int, weights: Floats | None) -> list[tuple[int, str]]:
        """Lower bounds on k, each with its reason."""
        bounds = [(1, "Points")]
        if self.max_size:
            each = f"with at most {self.max_size:,} in a cluster"
            bounds.append((-(-n // self.max_size), f"{count(n, 'point')}, {each},"))
        if self.max_weight and weights is not None:
            limit, total = f"{self.max_weight:,.10g}", math.fsum(weights)
            if weights.max() > self.capacity:
                raise DataError(
                    f"One point weighs {weights.max():,.10g}, and a cluster at most {limit}.",
                    "Raise the maximum weight, or leave that point out.",
                )
            shared = f"weights of {total:,.10g} in all, with at most {limit} in a cluster,"
            heavy = int(np.count_nonzero(weights > self.capacity / 2))
            bounds.append((math.ceil(total / self.capacity), shared))
            bounds.append((heavy, f"{count(heavy, 'point')} that each weigh over half of {limit}"))
        return [(k, f"{what} need at least {count(k, 'cluster')}") for k, what in bounds]
