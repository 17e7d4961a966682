"""k-means from end to end: restarts, the warm start, the sweep over k, and the result."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from kmeans_pg import progress
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.tree import ERROR, Tree
from kmeans_pg.compute.kmeans.cluster_sums import ROWS
from kmeans_pg.compute.kmeans.coreset import coreset
from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.compute.kmeans.lloyd import LloydRun, Schedule, best_run, lloyd
from kmeans_pg.compute.kmeans.local_search import approximate_fit, search
from kmeans_pg.compute.kmeans.nearest_centroid import nearest_assigner, nearest_labels
from kmeans_pg.compute.kmeans.options import FitOptions
from kmeans_pg.compute.kmeans.result import Fit, History
from kmeans_pg.compute.kmeans.seeding import SEEDINGS
from kmeans_pg.compute.runtime.threads import run_tasks
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.records import Floats, Ints
from kmeans_pg.words import count

T = TypeVar("T")

CLEARLY_BETTER = 0.01  # A warm start is given up only for a result that costs this much less.
DEFAULTS = FitOptions()


class NoSolutionError(DataError):
    """The constraints may be possible, but no clusters that meet them were found."""

    @classmethod
    def at(cls, k: str) -> "NoSolutionError":
        return cls(
            f"The search found no clusters that meet the constraints, with {k}.",
            "Loosen the constraints, or try another k or seed.",
        )


class WarmStart(NamedTuple):
    """A previous result. It is ignored if its k differs, or `init` is not "search"."""

    centroids: Floats
    labels: Ints | None = None  # Each row's, or -1 for a new row. Only constraints use them.


class Trial(NamedTuple):
    """One k of a sweep."""

    centroids: Floats
    wcss: float
    labels: Ints | None  # None if each row belongs to its nearest centroid.


class KMeans:
    """Points and options. No method changes them, and the estimator can be pickled."""

    approximates = True  # Whether a sweep may use approximate fits.

    def __init__(self, index: Index, options: FitOptions = DEFAULTS, *, surface: bool = False):
        self.dataset, self.options = Dataset.of(index, surface=surface), options
        self.metric, self.max_k = options.metric, self.dataset.n_unique
        self.schedule = Schedule(options.max_iter, options.tol, momentum=options.searches)

    def feasible_k(self, low: int = 1, high: int | None = None) -> Sequence[int]:
        """The possible k from low to high. If there is none, the error says why."""
        if low > (most := self.dataset.n_unique):
            there = f"there {'is' if most == 1 else 'are'} {count(most, 'unique point')}"
            raise DataError(
                f"k is {low:,}, but {there}{' with weight' * bool(self.dataset.zero_weight)}.",
                f"Give a k of at most {most:,}.",
            )
        return range(low, min(high or most, most) + 1)

    def fit(self, k: int | None, warm_start: WarmStart | None = None) -> Fit:
        """Cluster into k, or with None into the fewest clusters that an upper limit allows."""
        self._check(k)
        warm_start = self._usable(warm_start, k)
        run = self._fewest(warm_start) if k is None else self._solve(k, warm_start)
        return self._result(run, warm_start)

    def sweep(
        self,
        ks: Sequence[int],
        score: Callable[[Trial], T],
        choose: Callable[[list[T]], int],
        warm_start: WarmStart | None = None,
    ) -> tuple[list[T], Fit]:
        """The scores of the ascending `ks` that have a solution, and the chosen k's `fit`.

        `score` must be picklable. Trials may be approximate, except that of the chosen k.
        """
        self._check(ks[-1])
        progress.step(f"Trying k from {ks[0]} to {ks[-1]}")
        options, tree = self.options, None
        is_default = options.searches and options.restarts == 1 and self.metric == "euclidean"
        if self.approximates and is_default:
            tree = coreset(self.dataset.tree, max(3000, 100 * ks[-1]))
        # The most expensive go first, so that the threads finish together.
        results = reversed(run_tasks(_trial, (self, tree, score, False), reversed(ks)))
        trials = {k: result for k, result in zip(ks, results, strict=True) if result}
        if not trials:
            raise NoSolutionError.at(f"k from {ks[0]:,} to {ks[-1]:,}")
        while True:
            scores = [scored for scored, _ in trials.values()]
            if run := trials[k := choose(scores)][1]:
                break
            # The exact fit's score may change the choice.
            trials[k] = _trial((self, None, score, True), k) or trials[k]
        return scores, self.fit(k, warm_start) if self._usable(warm_start, k) else self._result(run)

    def refitter(self, k: int) -> Callable[[Index, int], Ints]:
        """A picklable function that labels a subset of the points, given a seed."""
        return partial(refit, partial(KMeans, surface=self.dataset.surface), self.options, k)

    def _check(self, k: int | None) -> None:
        self.options.check(self.dataset, 1 if k is None else k)
        self.feasible_k(k or 1, k)

    def _usable(self, warm_start: WarmStart | None, k: int | None) -> WarmStart | None:
        suits = warm_start and self.options.searches and k in (None, len(warm_start.centroids))
        return warm_start if suits else None

    def _fewest(self, warm_start: WarmStart | None) -> LloydRun:
        raise OptionError("k is missing.", "Give k, or a maximum size, weight or radius.")

    def _solve(self, k: int, warm_start: WarmStart | None) -> LloydRun:
        fresh = best_run(self._restarts(partial(self._from_init, k)))
        warm = warm_start and self._from_previous(warm_start.centroids)
        return prefer_warm(fresh, warm) if warm else fresh

    def _restarts(self, attempt: Callable[[Generator], T]) -> list[T]:
        return run_tasks(_restart, (attempt, self.options.seed), self.options.distinct_restarts)

    def _seeds(self, k: int, rng: Generator) -> Floats:
        init = self.options.init
        return SEEDINGS[init](self.dataset.tree, k, rng) if isinstance(init, str) else init

    def _from_init(self, k: int, rng: Generator) -> LloydRun:
        searches, assigner = self.options.searches, nearest_assigner(self.dataset, k, self.metric)
        found = search(self.dataset, k, rng) if searches else [("start", self._seeds(k, rng))]
        steps, centroids = zip(*found, strict=True)
        path = [assigner.assign(entry) for entry in centroids[:-1]]
        run = lloyd(assigner, centroids[-1], self.schedule)
        return LloydRun(path + run.path, run.converged, steps)

    def _from_previous(self, centroids: Floats) -> LloydRun:
        """If only rounding would move the centroids, they stay exactly as they are."""
        assigner = nearest_assigner(self.dataset, len(centroids), self.metric)
        run = lloyd(assigner, centroids, self.schedule._replace(momentum=False))
        first, last = run.path[0], run.last
        is_still = (abs(last.centroids - centroids) <= 1e-13 * abs(centroids).max(axis=0)).all()
        if is_still and first.signature == last.signature:
            return run._replace(path=[first._replace(cost=last.cost)])
        return run

    def _result(self, run: LloydRun, warm_start: WarmStart | None = None) -> Fit:
        dataset, metric, labels = self.dataset, self.metric, run.last.labels
        centroids = np.array([entry.centroids for entry in run.path])
        sums = np.array([entry.sums for entry in run.path])
        sizes = sums[..., ROWS]
        if dataset.zero_weight and sizes[-1].sum() < dataset.n_rows:
            assigner = nearest_assigner(dataset.zero_weight, run.k, metric)
            sizes += [assigner.assign(entry).sums[:, ROWS] for entry in centroids]
        steps = run.steps + ("lloyd",) * (len(run.path) - len(run.steps))
        return Fit(
            labels if len(labels) else nearest_labels(dataset, run.last.centroids, metric),
            History(steps, centroids, sizes.astype(np.int32), sums[..., ERROR].copy()),
            run.converged,
            warm_started=bool(self._usable(warm_start, run.k)),
        )


def prefer_warm(fresh: LloydRun, warm: LloydRun) -> LloydRun:
    """The run from the warm start, unless it is infeasible or the fresh one is clearly better."""
    is_better = fresh.k == warm.k and fresh.last.cost < warm.last.cost * (1 - CLEARLY_BETTER)
    return warm if warm.feasible and not (fresh.feasible and is_better) else fresh


def _restart(job: tuple[Callable[[Generator], T], int], restart: int) -> T:
    attempt, seed = job
    return attempt(np.random.default_rng([seed, restart]))


def _trial(
    job: tuple[KMeans, Tree | None, Callable[[Trial], T], bool], k: int
) -> tuple[T, LloydRun | None] | None:
    """A score, and any exact run. To save memory, one with labels is kept only if chosen."""
    model, tree, score, is_chosen = job
    if tree is not None:
        rng = np.random.default_rng([model.options.seed, k])
        found = approximate_fit(model.dataset, tree, k, rng)
        return score(Trial(found.centroids, float(found.wcss), None)), None
    run = model._solve(k, None)
    labels = run.last.labels if len(run.last.labels) else None
    trial = Trial(run.last.centroids, float(run.last.sums[:, ERROR].sum()), labels)
    return (score(trial), run if is_chosen or labels is None else None) if run.feasible else None


def refit(new: Callable[..., KMeans], options: FitOptions, k: int, rows: Index, seed: int) -> Ints:
    model = new(rows, options._replace(seed=seed))
    return model.fit(min(k, model.max_k)).labels
