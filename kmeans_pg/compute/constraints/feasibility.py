"""The constraints, the bounds that they come to for a k, and the values of k that they allow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmeans_pg.errors import DataError
from kmeans_pg.input_limits import MAX_K
from kmeans_pg.records import Floats
from kmeans_pg.words import count

ROUNDING = 1e-12  # Three weights of 0.1 fit in 0.3, though their sum in doubles is a little more.


class Bounds(NamedTuple):
    """The least and the most rows and weight in a cluster. Compare as they are: both ends count."""

    min_size: int  # 1 if there is no limit.
    max_size: int  # All rows if there is none.
    min_weight: float = 0.0
    max_weight: float = math.inf

    @property
    def limits_weight(self) -> bool:
        return self.min_weight > 0 or self.max_weight < math.inf


class Constraints(NamedTuple):
    """What every cluster must meet. Sizes count rows, whatever they weigh."""

    min_size: int | None = None
    max_size: int | None = None
    min_weight: float | None = None
    max_weight: float | None = None
    balance: float | None = None  # A share of the mean weight, or without weights of the mean size.
    max_radius: float | None = None  # Metres on the ground, or the plane's unit.

    @property
    def has_capacity(self) -> bool:
        """Whether rows at one point may have to be split."""
        return bool(self.max_size or self.max_weight) or self.balance is not None

    @property
    def has_upper_limit(self) -> bool:
        """Whether there is an upper limit, so that "the fewest clusters" has a meaning."""
        return bool(self.max_size or self.max_weight or self.max_radius)

    def bounds(self, n: int, weights: Floats | None, k: int | None = None) -> Bounds:
        """All limits but the radius, for k clusters of n rows. With no k, `balance` is left out."""
        return self._bounds(n, None if weights is None else math.fsum(weights), k)

    def _bounds(self, n: int, total: float | None, k: int | None) -> Bounds:
        sizes = [self.min_size or 1, min(self.max_size or n, n)]
        loads = [self.min_weight or 0.0, self.max_weight or math.inf]
        if k and self.balance is not None:
            mean = (n if total is None else total) / k
            low, high = mean * (1 - self.balance), mean * (1 + self.balance)
            if total is None:
                fewest, most = math.ceil(low * (1 - ROUNDING)), math.floor(high * (1 + ROUNDING))
                sizes = [max(sizes[0], fewest), min(sizes[1], most)]
            else:
                loads = [max(loads[0], low), min(loads[1], high)]
        light, heavy = float(loads[0]) * (1 - ROUNDING), float(loads[1]) * (1 + ROUNDING)
        return Bounds(int(sizes[0]), int(sizes[1]), light, heavy)

    def feasible_k(
        self, n: int, weights: Floats | None, low: int = 1, high: int | None = None
    ) -> Sequence[int]:
        """The k from low to high that the numbers allow for n rows. If none, an error shows why.

        They are in ascending order. Only with `balance` may there be gaps.
        """
        least, why_least = max(self._fewest_clusters(n, weights))
        most, why_most = min(self._most_clusters(n, weights), key=lambda bound: bound[0])
        if not most:
            raise DataError(f"The constraints are impossible: {why_most}.", "Lower the minimum.")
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
        ks = range(max(low, least), min(high or most, most, max(low, MAX_K)) + 1)
        return ks if self.balance is None else self._balanced(ks, self.balance, n, weights)

    def for_subset(
        self, m: int, weights: Floats | None, n: int, total: float, k: int
    ) -> "Constraints":
        """The constraints for k clusters of m rows, out of n rows that weigh `total`.

        Each is scaled to the subset and loosened by up to one row, so that every feasible k up to
        m stays feasible.
        """
        whole = self._bounds(n, None if weights is None else total, k)
        min_weight = max_weight = 0.0
        if weights is not None:
            share, heaviest = weights.sum() / total, weights.max()
            min_weight = max(whole.min_weight * share - heaviest, 0.0)
            max_weight = min(whole.max_weight, whole.max_weight * share + heaviest)
        return Constraints(
            max(1, whole.min_size * m // n),
            -(-whole.max_size * m // n) if whole.max_size < n else None,
            min_weight or None,
            max_weight if 0 < max_weight < math.inf else None,
            max_radius=self.max_radius,
        )

    def _fewest_clusters(self, n: int, weights: Floats | None) -> list[tuple[int, str]]:
        """Lower bounds on k, each with its reason."""
        bounds = [(1, "Points")]
        if self.max_size:
            each = f"with at most {self.max_size:,} in a cluster"
            bounds.append((-(-n // self.max_size), f"{count(n, 'point')}, {each},"))
        if self.max_weight and weights is not None:
            limit, total = f"{self.max_weight:,.10g}", math.fsum(weights)
            capacity = self.max_weight * (1 + ROUNDING)
            if weights.max() > capacity:
                raise DataError(
                    f"One point weighs {weights.max():,.10g}, and a cluster at most {limit}.",
                    "Raise the maximum weight, or leave that point out.",
                )
            shared = f"weights of {total:,.10g} in all, with at most {limit} in a cluster,"
            heavy = int(np.count_nonzero(weights > capacity / 2))
            bounds.append((math.ceil(total / capacity), shared))
            bounds.append((heavy, f"{count(heavy, 'point')} that each weigh over half of {limit}"))
        return [(k, f"{what} need at least {count(k, 'cluster')}") for k, what in bounds]

    def _most_clusters(self, n: int, weights: Floats | None) -> list[tuple[int, str]]:
        """Upper bounds on k, each with its reason."""
        bounds = []
        if self.min_size:
            each = f"with at least {self.min_size:,} in a cluster"
            bounds.append((n // self.min_size, f"{count(n, 'point')}, {each},"))
        if self.min_weight and weights is not None:
            need, total = self.min_weight * (1 - ROUNDING), math.fsum(weights)
            what = f"weights of {total:,.10g} in all, with at least {self.min_weight:,.10g} in a "
            bounds.append((int(min(total / need, n)), what + "cluster,"))
            # A row that fills a cluster alone fills only one, and any other cluster takes two.
            light = weights[weights < need]
            others = min(int(math.fsum(light) / need), int(np.count_nonzero(light)) // 2)
            bounds.append((n - len(light) + others, what + "cluster and no point divided,"))
        return [
            (k, f"{what} fill " + (f"at most {count(k, 'cluster')}" if k else "no cluster"))
            for k, what in bounds
        ] + [(n, f"there {'is 1 point' if n == 1 else f'are {n:,} points'}")]

    def _balanced(self, ks: range, balance: float, n: int, weights: Floats | None) -> list[int]:
        """Those k for which whole rows may come near enough to the mean."""
        total = None if weights is None else math.fsum(weights)
        heaviest = 0.0 if weights is None else float(weights.max())

        def allows(k: int) -> bool:
            bounds = self._bounds(n, total, k)
            return k * bounds.min_size <= n <= k * bounds.max_size and heaviest <= bounds.max_weight

        if found := list(filter(allows, ks)):
            return found
        k, mean = ks[0], (n if total is None else total) / ks[0]
        if total is None:
            needed = max(math.ceil(mean) / mean - 1, 1 - math.floor(mean) / mean)
            why = f"{count(n, 'point')} make clusters of {n // k:,} and {n // k + 1:,} at best"
        else:
            needed, why = heaviest / mean - 1, f"one point weighs {heaviest:,.10g}"
        raise DataError(
            f"The constraints are impossible with k = {k:,}: {why}, "
            f"which is not within {100 * balance:.10g}% of the mean of {mean:,.7g}.",
            f"Lower k, or give a balance of at least {math.ceil(needed * 1e4) / 100:g}%.",
        )
