"""Constrained k-means from end to end. A fit that breaks a constraint is never returned."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.constraints import strategies
from kmeans_pg.compute.constraints.feasibility import Constraints
from kmeans_pg.compute.constraints.prices import Pricing, fit_prices
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.dbscan.cores import weigh_neighbours
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import build_grid
from kmeans_pg.compute.kmeans import Fit, FitOptions, KMeans, NoSolutionError, WarmStart, kept_steps
from kmeans_pg.compute.kmeans.estimator import prefer_warm, refit
from kmeans_pg.compute.kmeans.lloyd import LloydRun, best_run
from kmeans_pg.compute.kmeans.nearest_centroid import nearest_labels
from kmeans_pg.errors import OptionError
from kmeans_pg.records import Floats, Ints, Texts
from kmeans_pg.words import count

# On the globe, fits stay this fraction inside the radius: more than `ground_distance` can be off.
MARGIN = 1e-5
ROUNDING = 1e-12  # Of the cost. Duplicate points can swap clusters forever, for such gains.
FULL_CLUSTERS = 2000
TRIED_IN_TURN = 6


class ConstrainedKMeans(KMeans):
    """`KMeans` under constraints. The radius ignores the last `n_features` columns.

    `ids` name the rows in errors. Unless `strict`, a fit that breaks a constraint is returned.
    """

    approximates = False  # The best clusters without constraints say little about those with them.

    def __init__(
        self,
        index: Index,
        options: FitOptions,
        constraints: Constraints,
        *,
        surface: bool = False,
        n_features: int = 0,
        ids: Texts | None = None,
        strict: bool = True,
    ) -> None:
        super().__init__(index, options, surface=surface)
        self.constraints, self.n_features, self.strict = constraints, n_features, strict
        self.rows = rows = index.unique.rows  # The input rows, in the order of the problem.
        self.max_k = len(rows) if constraints.has_capacity else self.max_k
        self.schedule = self.schedule._replace(min_gain=ROUNDING)
        map_axes, radius = 0, np.inf
        if constraints.max_radius:
            map_axes, radius = self.dataset.width - n_features, float(constraints.max_radius)
            radius = globe.sure_chord(radius * (1 - MARGIN)) if surface else radius
        self.weights, self.ids = None if index.weights is None else index.weights[rows], ids
        self.problem = ConstrainedProblem(  # Without the balance, which depends on k.
            index.points[rows],
            np.ones(len(rows)) if self.weights is None else self.weights,
            surface,
            options.metric == "manhattan",
            *constraints.bounds(len(rows), self.weights),
            map_axes=map_axes,
            radius=radius,
        )

    def feasible_k(self, low: int = 1, high: int | None = None) -> Sequence[int]:
        return self.constraints.feasible_k(len(self.problem), self.weights, low, high)

    def pricing(self, fit: Fit) -> Pricing:
        """The prices with which `predict` gives a fit's labels."""
        centroids = np.array(fit.centroids, order="C")
        return fit_prices(self._problem(len(centroids)), centroids, fit.labels[self.rows])

    def _problem(self, k: int | None) -> ConstrainedProblem:
        if self.constraints.balance is None:
            return self.problem
        bounds = self.constraints.bounds(len(self.problem), self.weights, k)
        return replace(self.problem, **bounds._asdict())

    def _check(self, k: int | None) -> None:
        super()._check(k)
        if self.strict and self.problem.map_axes:
            problem = self._problem(k)
            if problem.min_size > 1:
                self._refuse_isolated_rows(problem.min_size, None)
            if problem.min_weight:
                self._refuse_isolated_rows(problem.min_weight, problem.weights)

    def _refuse_isolated_rows(self, least: float, weights: Floats | None) -> None:
        """No cluster is wider than twice the radius, so each row needs enough others that near."""
        problem = self.problem
        grid, row_map = build_grid(Index(problem.points[:, : problem.map_axes], weights))
        others = weigh_neighbours(grid, row_map, (2 * problem.radius) ** 2, float(least))
        nearby = row_map.spread(others + row_map.weights)
        if isolated := int(np.count_nonzero(nearby < least)):
            row, fewest = self.rows[nearby.argmin()], nearby.min()
            has, few = count(int(fewest), "point"), "few"
            if weights is not None:
                has, few = f"a weight of {fewest:,.10g}", "little"
            raise NoSolutionError(
                "The constraints are impossible: "
                f"row {row if self.ids is None else self.ids[row].decode()} has {has} within twice "
                f"the radius, itself included, too {few} for a cluster of {least:,.10g}. "
                f"That is true of {count(isolated, 'row')}.",
                "Lower the minimum, widen the radius, or leave such rows out.",
            )

    def refitter(self, k: int) -> Callable[[Index, int], Ints]:
        whole = len(self.problem), float(self.problem.weights.sum()), k
        space: Any = {"surface": self.problem.surface, "n_features": self.n_features}
        return partial(refit, partial(_scaled, self.constraints, whole, **space), self.options, k)

    def _solve(self, k: int, warm_start: WarmStart | None) -> LloydRun:
        """The unconstrained fit, if that meets the constraints."""
        free = self.dataset.tree.points
        if k <= len(free) or not self.constraints.has_capacity:  # Else duplicates must be split.
            super().feasible_k(k)
            run = super()._solve(k, warm_start)
            free = run.last.centroids
            labels = nearest_labels(self.dataset, free, self.metric)
            is_whole = np.bincount(labels, minlength=k).all()
            if is_whole and not self._problem(k).violating_rows(free, labels[self.rows]).any():
                return run.with_labels(labels)
        return self._or_warm(best_run(self._restarts(partial(self._attempt, k, free))), warm_start)

    def _attempt(self, k: int, free: Floats, rng: Generator) -> LloydRun:
        problem = self._problem(k)
        if self.options.searches:
            return strategies.search(problem, free, k, self.schedule, rng)
        start = strategies.add_centroids(problem, self._seeds(len(free), rng), k)
        return strategies.from_centroids(problem, start, self.schedule)

    def _or_warm(self, run: LloydRun, warm_start: WarmStart | None) -> LloydRun:
        """This run or one from the warm start, with its labels in the order of the input."""
        if warm_start:
            centroids, labels = warm_start
            too_many = run.feasible and len(centroids) > run.k
            if len(centroids) in self.feasible_k() and not too_many:
                labels = np.full_like(run.last.labels, -1) if labels is None else labels[self.rows]
                problem = self._problem(len(centroids))
                warm = strategies.from_labels(problem, centroids, labels, self.schedule, True)
                run = prefer_warm(run, warm)
        in_order = np.empty_like(run.last.labels)
        in_order[self.rows] = run.last.labels
        return run.with_labels(in_order)

    def _fewest(self, warm_start: WarmStart | None) -> LloydRun:
        if not self.constraints.has_upper_limit:
            return super()._fewest(warm_start)
        if not self.options.searches:
            raise OptionError(
                "Only the search finds the fewest clusters.", "Give a k, or use the default start."
            )
        ks, best = self.feasible_k(), None
        highest = ks[-1]
        if self.problem.map_axes:
            found = self._restarts(partial(strategies.fewest, self.problem, highest, self.schedule))
            best = min(filter(None, found), key=lambda run: (run.k, run.last.rank), default=None)
            if self.constraints.balance is None:
                best = best and self._or_warm(best, warm_start)
            else:  # A balance takes at least as many.
                best = best and self._first_feasible(ks[bisect_left(ks, best.k) :], warm_start)
        else:
            # To fill thousands of clusters exactly, rows would cross the whole map.
            spare = max(ks[0] - FULL_CLUSTERS, 0) // 250 if self.constraints.max_weight else 0
            best = self._first_feasible(ks[min(spare, len(ks) - 1) :], warm_start)
        if best is None:
            raise NoSolutionError.at(f"k up to {highest:,}")
        return best

    def _first_feasible(self, ks: Sequence[int], warm_start: WarmStart | None) -> LloydRun | None:
        """Try the least k, then ever larger ones, and bisect. For sizes, the first works.

        Under a balance, one k may work where the next does not, so the first few are all tried.
        """
        best, failed, succeeded, stride = None, -1, len(ks), 1
        in_turn = 0 if self.constraints.balance is None else TRIED_IN_TURN
        while succeeded - failed > 1:
            i = min(failed + stride, len(ks) - 1) if best is None else (failed + succeeded) // 2
            if (run := self._solve(ks[i], self._usable(warm_start, ks[i]))).feasible:
                best, succeeded = run, i
            else:
                failed, stride = i, max(1, i + 1 - in_turn)
        return best

    def _result(self, run: LloydRun, warm_start: WarmStart | None = None) -> Fit:
        labels = run.last.labels[self.rows]
        if self.strict and self._problem(run.k).violating_rows(run.last.centroids, labels).any():
            raise NoSolutionError.at(f"k = {run.k:,}")
        if run.steps == ("start",):  # The fewest clusters may be too many to store every step.
            run = run._replace(path=[run.path[step] for step in kept_steps(len(run.path), run.k)])
        return super()._result(run, warm_start)


def _scaled(
    given: Constraints,
    whole: tuple[int, float, int],
    rows: Index,
    options: FitOptions,
    **space: Any,
) -> KMeans:
    scaled = given.for_subset(len(rows.points), rows.weights, *whole)
    return ConstrainedKMeans(rows, options, scaled, strict=False, **space)
