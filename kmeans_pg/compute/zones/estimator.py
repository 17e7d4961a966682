"""Contiguous zones from end to end. A fit that breaks a limit is never returned."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from kmeans_pg import progress
from kmeans_pg.compute.constraints import ConstrainedKMeans, Constraints
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import (
    Fit,
    FitOptions,
    History,
    KMeans,
    NoSolutionError,
    Trial,
    WarmStart,
    to_surface,
)
from kmeans_pg.compute.neighbours import Pairs
from kmeans_pg.compute.runtime.threads import in_threads, run_tasks
from kmeans_pg.compute.scores.stability import Sample
from kmeans_pg.compute.shapes.dbscan import weights_of
from kmeans_pg.compute.zones.annealing import LEAST, MOST, PER_UNIT, Energy, Zones, rank
from kmeans_pg.compute.zones.graph import MASS, SIZE, Graph
from kmeans_pg.compute.zones.search import HEAT, Search
from kmeans_pg.errors import DataError
from kmeans_pg.records import Flags, Ints
from kmeans_pg.words import count

T = TypeVar("T")

WORK = 1_200_000  # Of a fit: about a tenth of a second. Three times as much gains 1% of the WCSS.
LEAST_WORK, MOST_WORK = 40, 6000  # For each area.
TRIAL = 0.2  # The share of that for each k of a range.
WEIGHTLESS = 1e-7  # The mass of a row with no weight, so that it too joins a zone that suits it.
CLEARLY_BETTER = 0.05  # The current zones are given up only for a WCSS this much lower,
NEARLY_AS_MANY = 0.02  # or for a number of zones that is better by more than this share.
# Zones of so many areas cannot be ragged, and from so many on their borders count in full.
FEW_AREAS, MANY_AREAS = 10, 30
BORDER_UNDER_LIMITS = 4  # On the US counties, this halves the borders at about the same WCSS.


class Areas(NamedTuple):
    of_rows: Ints  # Rows in one area stay together.
    pairs: Pairs  # The neighbours. They connect all areas.
    n_features: int = 0  # The last coordinates are attributes,
    location_share: float = 0.0  # beside which location has this share of the variance.


class Zoning(KMeans):
    """`KMeans` whose clusters are connected.

    Rows that are `ignored` have no part in the WCSS. They connect others, and count for limits.
    """

    def __init__(
        self,
        index: Index,
        options: FitOptions,
        areas: Areas,
        constraints: Constraints,
        *,
        surface: bool = False,
        ignored: Flags | None = None,
    ) -> None:
        self.whole, self.weights, self.ignored = index, index.weights, ignored
        index = index if ignored is None else index.ignoring(ignored)
        super().__init__(index, options, surface=surface)
        self.index, self.areas, self.constraints = index, areas, constraints
        masses = weights_of(index) / weights_of(index).mean()
        loads = np.column_stack(
            [np.ones_like(masses), weights_of(self.whole), np.maximum(masses, WEIGHTLESS)]
        )
        self._origin = np.average(index.points, axis=0, weights=masses)
        centred = index.points - self._origin
        self._unit = float(np.sqrt(np.average((centred**2).sum(axis=1), weights=masses))) or 1.0
        self._rows = Graph.of(areas.pairs[:0], centred / self._unit, loads)
        self.graph = Graph.of(areas.pairs, *self._rows.sums(areas.of_rows))
        self.max_k = self.graph.n

    def feasible_k(self, low: int = 1, high: int | None = None) -> Sequence[int]:
        if low > self.max_k:
            raise DataError(
                f"k is {low:,}, but the rows are in {count(self.max_k, 'place')}.",
                f"Give a k of at most {self.max_k:,}.",
            )
        high = min(high or self.max_k, self.max_k)
        return self.constraints.feasible_k(self._rows.n, self.weights, low, high)

    def fit(self, k: int | None, warm_start: WarmStart | None = None) -> Fit:
        """With no k: the most zones that lower limits allow, or else the fewest for upper ones."""
        self.feasible_k(k or 1, k)
        seeks_most = k is None and bool(self.constraints.min_size or self.constraints.min_weight)
        if k:
            zones = self._zones(k)
        elif seeks_most and not self.constraints.has_capacity:
            zones = self._most()
        else:
            zones = self._first_feasible(self.feasible_k()[:: -1 if seeks_most else 1])
        warm = warm_start and self._from_current(warm_start, zones, k, seeks_most)
        if not warm and zones.violation:
            raise self._failure(zones)
        return self._fit_of(warm or zones, is_warm=bool(warm))

    def sweep(
        self,
        ks: Sequence[int],
        score: Callable[[Trial], T],
        choose: Callable[[list[T]], int],
        warm_start: WarmStart | None = None,
    ) -> tuple[list[T], Fit]:
        """Each k gets a short search, and the chosen one a full fit."""
        progress.step(f"Trying k from {ks[0]} to {ks[-1]}")
        found = zip(ks, run_tasks(_trial, (self, score), ks), strict=True)
        if not (scores := {k: scored for k, scored in found if scored is not None}):
            raise NoSolutionError.at(f"k from {ks[0]:,} to {ks[-1]:,}")
        k = choose(list(scores.values()))
        try:
            fit = self.fit(k, warm_start)
        except NoSolutionError:
            fit = self._fit_of(self._search(k, TRIAL).best(k))
        return list(scores.values()), fit

    def refitter(self, k: int) -> Callable[[Index, int], Ints]:
        return partial(_refit, self, k)

    def _failure(self, closest: Zones) -> NoSolutionError:
        loads = self.graph.sums(closest.labels)[1]
        duplicates = int(self.graph.loads[:, SIZE].max())
        sizes, weights = (f"{c.min():,.10g} to {c.max():,.10g}" for c in loads[:, :2].T)
        together = f" Rows with the same geometry stay together, and {duplicates:,} have one."
        return NoSolutionError(
            f"The search found no contiguous zones that meet the limits. The closest {len(loads):,}"
            f" have {sizes} rows{f', and weigh {weights}' * (self.weights is not None)}."
            + together
            * (duplicates > 1 and self.constraints.has_capacity),
            "Loosen the limits, or try another k or seed.",
        )

    def _search(self, k: int, effort: float = 1.0, stream: int = 0) -> Search:
        n, totals = self.graph.n, self.graph.loads[:, :2].sum(axis=0)
        bounds = self.constraints.bounds(self._rows.n, self.weights, k)
        limits = np.empty((3, 2))
        limits[LEAST] = bounds.min_size * (bounds.min_size > 1), bounds.min_weight
        limits[MOST] = bounds.max_size, bounds.max_weight
        is_limited = (limits[LEAST] > 0) | (limits[MOST] < totals)
        limits[PER_UNIT] = is_limited * k / totals
        work = effort * min(max(WORK, LEAST_WORK * n), MOST_WORK * max(n, 30))
        rng = np.random.default_rng([self.options.seed, k, stream])
        return Search(self.graph, Energy(limits, border=self._border_cost(k)), int(work), rng)

    def _border_cost(self, k: int) -> float:
        """For each pair of neighbours that a border parts. It keeps borders from being ragged."""
        graph, areas = self.graph, self.areas
        part = np.interp(graph.n / k, [FEW_AREAS, MANY_AREAS], [0, 1])
        if not part:
            return 0.0
        if areas.n_features:  # Attributes differ between neighbours.
            cost = areas.location_share * self._neighbour_variance
        elif self.constraints != Constraints():  # Limits send areas to far centroids.
            # What a move across a border changes grows with the width of a zone.
            cost = BORDER_UNDER_LIMITS * self._neighbour_variance * np.sqrt(graph.n / k)
        else:
            return 0.0
        return float(part * cost * graph.loads[:, MASS].mean())

    @cached_property
    def _neighbour_variance(self) -> float:
        """The usual variance of two neighbours: in their attributes, or else in their places."""
        a, b = self.graph.means[:, -self.areas.n_features :][self.areas.pairs.T]
        variances = np.square(a - b).sum(axis=1) / 2
        if not self.areas.n_features:  # The density of places varies widely.
            return float(np.median(variances))
        return float(np.minimum(variances, np.quantile(variances, 0.99)).mean())

    def _zones(self, k: int) -> Zones:
        starts: list[Callable[[int], Zones | None]] = [
            search.best for search in self._restarts_for(k)
        ]
        found = in_threads(lambda start: start(k), [*starts, self._from_kmeans])
        return min(filter(None, found), key=rank)

    def _restarts_for(self, k: int) -> list[Search]:
        return [self._search(k, stream=stream) for stream in range(self.options.restarts)]

    def _from_kmeans(self, k: int) -> Zones | None:
        """Where location counts, the clusters of k-means are often nearly contiguous."""
        options, surface = FitOptions(seed=self.options.seed), self.dataset.surface
        if (self.areas.n_features and not self.areas.location_share) or k > self.dataset.n_unique:
            return None
        model = KMeans(self.index, options, surface=surface)
        if self.constraints != Constraints() and not self.areas.n_features:
            model = ConstrainedKMeans(
                self.index, options, self.constraints, surface=surface, strict=False
            )
        return self._search(k).near(self._of_areas(model.fit(k).labels), k, HEAT / 2)

    def _most(self) -> Zones:
        """An area that fills a zone alone fills only one."""
        least = np.array([self.constraints.min_size or 1, self.constraints.min_weight or 0])
        fills = np.minimum(self.graph.loads[:, :2][:, least > 0] / least[least > 0], 1)
        bound = int(fills.sum(axis=0).min() * (1 + 1e-9))
        found = in_threads(lambda search: search.most(bound), self._restarts_for(bound))
        best = min(found, key=lambda zones: (-zones.labels.max(), rank(zones)))
        # A search for a given k may find more. Steps double until one fails.
        k, stride, too_many = int(best.labels.max()) + 1, 1, bound + 1
        while k + 1 < too_many:
            tried = min(k + stride, too_many - 1)
            if (zones := self._zones(tried)).violation:
                too_many, stride = tried, 1
            else:
                best, k, stride = zones, tried, 2 * stride
        return best

    def _first_feasible(self, ks: Sequence[int]) -> Zones:
        """Try the first k, then take ever longer steps, and bisect."""
        failed, succeeded, stride, best = -1, len(ks), 1, None
        while succeeded - failed > 1:
            at = (failed + succeeded) // 2 if best else min(failed + stride, len(ks) - 1)
            if (zones := self._zones(ks[at])).violation:
                failed, stride = at, at + 1
            else:
                succeeded, best = at, zones
        return best or zones

    def _from_current(
        self, start: WarmStart, fresh: Zones, given: int | None, seeks_most: bool
    ) -> Zones | None:
        """The current zones, adjusted to the rows. None if the fresh ones are clearly better."""
        k, fresh_k = len(start.centroids), int(fresh.labels.max()) + 1
        if start.labels is None or given not in (None, k):
            return None
        labels = self._of_areas(start.labels)
        is_new = labels < 0
        labels[is_new] = k + np.arange(is_new.sum())
        ks = [fresh_k]
        if not given:  # The current number of zones, or one that is easier to reach, may do.
            way = -1 if seeks_most else 1
            worst = min(fresh_k + way * int(NEARLY_AS_MANY * fresh_k), self.max_k)
            stays = k <= self.max_k and (fresh.violation or way * k <= way * worst)
            ks = [k, fresh_k, worst] if stays else [fresh_k, worst]
        attempts = (self._search(one).near(labels, one) for one in dict.fromkeys(ks))
        warm = next((zones for zones in attempts if not zones.violation), None)
        if not warm or fresh.violation or warm.labels.max() + 1 != fresh_k:
            return warm
        wcss = self._fit_of(fresh).wcss, self._fit_of(warm).wcss
        return None if wcss[0] < wcss[1] * (1 - CLEARLY_BETTER) else warm

    def _of_areas(self, labels: Ints) -> Ints:
        found = np.full(self.graph.n, -1, np.int32)
        np.maximum.at(found, self.areas.of_rows, labels)
        return found

    def _fit_of(self, zones: Zones, *, is_warm: bool = False) -> Fit:
        """Zones are numbered in the order of their first areas."""
        labels = self.graph.pieces(zones.labels)[self.areas.of_rows]
        centroids = self._rows.sums(labels)[0] * self._unit + self._origin
        if self.dataset.surface:
            to_surface(centroids)
        errors = np.square(self.index.points - centroids[labels]).sum(axis=1)
        wcss = np.bincount(
            labels, errors if self.index.weights is None else errors * self.index.weights
        )
        sizes = np.bincount(labels).astype(np.int32)
        history = History(("start",), centroids[None], sizes[None], wcss[None].astype(float))
        return Fit(labels, history, converged=True, warm_started=is_warm)


def _trial(job: tuple[Zoning, Callable[[Trial], T]], k: int) -> T | None:
    model, score = job
    if (zones := model._search(k, TRIAL).best(k)).violation:
        return None
    fit = model._fit_of(zones)
    return score(Trial(fit.centroids, fit.wcss, fit.labels))


def _refit(model: Zoning, k: int, sample: Index, seed: int) -> Ints:
    assert isinstance(sample, Sample)
    ignored = ~sample.held if model.ignored is None else ~sample.held | model.ignored
    options, surface = model.options._replace(seed=seed), model.dataset.surface
    again = Zoning(
        model.whole, options, model.areas, model.constraints, surface=surface, ignored=ignored
    )
    return again._search(k, 0.5).best(k).labels[model.areas.of_rows][sample.held]
