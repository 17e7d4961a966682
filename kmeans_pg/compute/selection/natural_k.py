"""Whether the data have a natural k: one whose last cluster gains far more than the next ones do.

The gain of the k-th cluster is the slope of WCSS against k on logarithmic axes. It is about the
same at every k for points without clusters. The evidence for k is its gain over the largest of the
next three. That can also be high where k fits the outline of the data, as 4 fits a square. So
neighbouring clusters must also be better separated than parts of evenly spread points are.

Among many clusters of unequal size, halving a large one may gain as much as finding a small one.
There, it is evidence enough that every cluster is clearly separated.
"""

from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index.tree import ERROR, WEIGHT
from kmeans_pg.compute.kmeans.coreset import coreset
from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.compute.kmeans.kdtree_filtering import FilterWorkspace, filter_tree
from kmeans_pg.compute.kmeans.local_search import LocalSearch, Solution
from kmeans_pg.compute.kmeans.seeding import kmeans_plus_plus
from kmeans_pg.compute.kmeans.ward_merging import ward_merge
from kmeans_pg.compute.selection.merge_curve import merge_curve
from kmeans_pg.records import Floats

NATURAL = 1.5  # The least evidence for a natural k.
WEAK = 2.0  # Less evidence may be the luck of one seed, so it is averaged with that of another.
HIGHEST_K = 250
AHEAD = 3  # How many later gains a gain is compared with.
PROMISING = 1.25  # A k with this much evidence on the rough curve is fitted more closely.
MOST_CHECKED = 6
# Separation is the distance between two centroids over the sum of their clusters' standard
# deviations along it. In evenly spread points it is from 1.73, for boxes, to 1.9, for hexagons.
EVEN_SEPARATION = 1.85
MANY = 10  # So many clusters are not all clearly separated by chance.
CLEARLY = 1.3  # Times the separation that chance gives.
FEW_PLACES = 20  # If the rows repeat at no more places than this, each place may be a cluster.


class Evidence(NamedTuple):
    k: int
    ratio: float  # At most 1 if the clusters are not separated.
    all_separated: bool = False  # Whether every cluster is, and not only most.


def k_evidence(dataset: Dataset, k: int, seed: int) -> float | None:
    """How natural this k is: NATURAL or more if it is. None for 1, and above HIGHEST_K."""
    if not 2 <= k <= min(HIGHEST_K, dataset.n_unique):
        return None
    # A curve that ends at k is quick, and rules out most. The rest get what `auto` would give them.
    quick = GainCurve(dataset, seed, k).plain_evidence(k)
    return (quick or GainCurve(dataset, seed).evidence(k)).ratio


class GainCurve:
    """The gain of each k up to `highest`, on a coreset. Its cost hardly depends on the points."""

    def __init__(self, dataset: Dataset, seed: int, highest: int = HIGHEST_K) -> None:
        self._dataset, self._seed, self._n = dataset, seed, (n := dataset.n_unique)
        self._tree = tree = coreset(dataset.tree, 1000 + 20 * highest)
        self._dimensions = dataset.width - dataset.surface
        self._most = min(highest, n // 3 if n > 5 else n // 2)
        self._is_piled = n <= FEW_PLACES and len(dataset.rows) >= 3 * n
        shares = dataset.tree.weights / dataset.tree.moments[0, WEIGHT]
        self._effective_n = 1 / float(np.einsum("i,i", shares, shares))
        total = dataset.tree.moments[0, ERROR]
        # The error within the coreset's pieces. It is never 0, so that logarithms are finite.
        self._hidden = max(total - tree.moments[0, ERROR], 1e-12 * total, 1e-300)
        self._local = LocalSearch(tree, dataset.surface, 0, 5e-4)

        top = min(len(tree.points), n if self._is_piled else self._most + 2 * AHEAD)
        seeds = kmeans_plus_plus(tree, min(len(tree.points), 2 * top), np.random.default_rng(seed))
        many = self._local._replace(tolerance=2e-2).lloyd("lloyd", [("start", seeds)])
        start = ward_merge(many.centroids, many.sums[:, WEIGHT].copy(), top)
        wcss, costs, self._centroids = merge_curve(self._local._replace(tolerance=2e-3), start)
        ks = np.arange(2, top + 1)
        gains = np.zeros(top + 1 + AHEAD)
        gains[ks] = np.log1p(costs[ks] / (wcss[ks] + self._hidden)) / np.log(ks / (ks - 1))
        self._rough = self._ratios(gains, 0)
        self.total = float(wcss[1] + self._hidden)  # The WCSS of one cluster.

    def natural(self) -> list[Evidence]:
        """The natural values of k, the best first.

        That is the one of most evidence, unless all clusters are separated at a higher one too.
        """
        ks = np.argsort(-self._rough[: self._most + 1], kind="stable")[:MOST_CHECKED].tolist()
        found = [one for one in map(self.evidence, ks) if one.ratio >= NATURAL]
        found.sort(key=lambda one: -one.ratio)
        strongest = found[0].k if found else 0
        found.sort(key=lambda one: -one.k if one.all_separated and one.k > strongest else 0)
        while found and found[0].all_separated and found[0].k >= MANY:
            finer = self.evidence(found[0].k + 1)
            if not finer.all_separated or finer.ratio < NATURAL:
                break
            found.insert(0, finer)
        if self._is_piled and (piles := self.evidence(self._n)).ratio >= NATURAL:
            found.append(piles)
        return found

    def evidence(self, k: int) -> Evidence:
        if (plain := self.plain_evidence(k)) is not None:
            return plain
        fit, ratio = self._refitted(k)
        separations = self._separations(fit.centroids)
        if np.median(separations) < 1:
            return Evidence(k, min(ratio, 1.0))
        if k >= MANY and separations.min() >= CLEARLY:
            ratio = max(ratio, NATURAL)
        elif NATURAL <= ratio < WEAK:
            ratio = sqrt(ratio * self._second._refitted(k)[1])
        return Evidence(k, ratio, bool(separations.min() >= 1))

    def plain_evidence(self, k: int) -> Evidence | None:
        """The evidence if the rough curve settles it, and None if k deserves a closer fit."""
        if self._is_piled and k == self._n:
            return Evidence(k, float(self._rough[k]), True)
        if k > self._most:  # Too few points in a cluster to tell.
            return Evidence(k, 0.0)
        if self._rough[k] < PROMISING and (
            k < MANY or np.median(self._separations(self._centroids[k, :k])) < CLEARLY
        ):
            return Evidence(k, float(self._rough[k]))
        return None

    @cached_property
    def _second(self) -> "GainCurve":
        return GainCurve(self._dataset, self._seed + 1)

    def _ratios(self, gains: Floats, first_k: int) -> Floats:
        """Each gain over the largest of the next, or over an eighth of even points' gain."""
        # A cluster for every place leaves no error at all, which says nothing against a lower k.
        later = np.where(first_k + np.arange(len(gains)) < self._n, gains, 0)[1:]
        ahead = np.lib.stride_tricks.sliding_window_view(later, AHEAD).max(axis=1)
        ratios: Floats = gains[:-AHEAD] / np.maximum(ahead, 0.25 / self._dimensions)
        return ratios

    def _refitted(self, k: int) -> tuple[Solution, float]:
        """The fit at k and its ratio, with Lloyd iterations at every k from k - 1 to k + 3."""

        def fitted(centroids: Floats) -> Solution:
            return self._local.lloyd("lloyd", [("start", centroids)])

        def merged(fit: Solution, count: int) -> Solution:
            weights = fit.sums[:, WEIGHT].copy()
            return fitted(ward_merge(fit.centroids, weights, min(count, len(weights))))

        first, rng = fitted(self._centroids[k, :k]), np.random.default_rng([self._seed, k])
        extra = kmeans_plus_plus(self._tree, min(k + 2 * AHEAD, len(self._tree.points)), rng)
        fit, fits = fitted(np.vstack([first.centroids, extra])), {}
        for count in range(k + AHEAD, k - 1, -1):
            fit = fits[count] = merged(fit, count)
        fits[k] = min(first, fit, key=lambda one: one.wcss)
        fits[k - 1] = merged(fits[k], k - 1)
        ks, wcss = np.array([(count, fits[count].wcss) for count in sorted(fits)]).T
        gains = -np.diff(np.log(wcss + self._hidden)) / np.diff(np.log(ks))
        # Merging alone misses some gains, and fits differ by luck. Their mean is the steadiest.
        return fits[k], sqrt(self._rough[k] * max(self._ratios(gains, k)[0], 0))

    def _separations(self, centroids: Floats) -> Floats:
        """Of each cluster from the one whose centroid is nearest, over what chance gives."""
        tree, k = self._tree, len(centroids)
        labels = np.empty(len(tree.points), np.int32)
        filter_tree(tree, centroids, FilterWorkspace.of(tree, k), labels)
        distances = np.linalg.norm(centroids[:, None] - centroids, axis=2)
        np.fill_diagonal(distances, np.inf)
        offsets, in_piece = tree.points - centroids[labels], self._hidden / len(labels)
        members = [np.flatnonzero(labels == cluster) for cluster in range(k)]

        def deviation(own: NDArray[np.intp], direction: Floats) -> float:
            weights, along = tree.weights[own], (offsets[own] * direction).sum(axis=1)
            error = (weights * along**2).sum() + in_piece * len(own) / self._dimensions
            return float(np.sqrt(error / weights.sum())) if len(own) else np.inf

        def separation(a: int, b: int) -> float:
            direction = (centroids[b] - centroids[a]) / (distances[a, b] or 1)
            return float(distances[a, b] / sum(deviation(members[c], direction) for c in (a, b)))

        # Few points seem separated by chance: in all, and in each cluster.
        chance = EVEN_SEPARATION * (1 + 2 / self._effective_n**0.5 + 1.5 * k / self._effective_n)
        return np.array([separation(a, b) for a, b in enumerate(distances.argmin(axis=1))]) / chance
