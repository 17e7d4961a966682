"""`--choose auto`: the natural k if there is one, and else a k that divides the data usefully."""

from collections.abc import Sequence
from math import isqrt

from kmeans_pg.compute.kmeans import Dataset
from kmeans_pg.compute.selection.k_sweep import Candidate
from kmeans_pg.compute.selection.natural_k import AHEAD, GainCurve

EXPLAINED = 0.9
MOST_PARTS = 12  # About as many as a reader can tell apart on a map.


class AutomaticChoice:
    """A criterion for `sweep`. Neither of its rules depends on the range of k."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self._curve = GainCurve(dataset, seed)
        self.natural = {found.k: found.ratio for found in self._curve.natural()}  # The best first.
        self.most_parts = min(MOST_PARTS, max(2, isqrt(len(dataset.rows) // 2)))

    def worth_fitting(self, allowed: Sequence[int], shown: int) -> list[int]:
        """The first `shown` of the allowed k, and those around the best natural one."""
        best = [k for k in self.natural if k in allowed][:1]
        around = (near for k in best for near in range(k - 2, k + AHEAD + 1) if near in allowed)
        return sorted({*allowed[:shown], *around})

    def evidence(self, k: int) -> float:
        return self.natural.get(k) or self._curve.evidence(k).ratio

    def explains_enough(self, wcss: float) -> bool:
        return wcss <= (1 - EXPLAINED) * self._curve.total

    def __call__(self, candidates: list[Candidate]) -> int:
        """With no natural k: the fewest clusters that explain enough, up to `most_parts`."""
        wcss = {c.k: c.wcss for c in candidates if c.k > 1}
        enough = (k for k in wcss if k >= self.most_parts or self.explains_enough(wcss[k]))
        return next((k for k in self.natural if k in wcss), next(enough, candidates[-1].k))
