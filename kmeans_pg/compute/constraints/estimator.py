"""Constrained k-means from end to end. A fit that breaks a constraint is never returned."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.constraints import strategies
from kmeans_pg.compute.constraints.feasibility import Constraints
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
        self.problem = ConstrainedProblem(
            index.points[rows],
            np.ones(len(rows)) if index.weights is None else index.weights[rows],
            surface,
            manhattan=options.metric == "manhattan",
            min_size=int(constraints.min_size or 1),
            max_size=int(min(constraints.max_size or len(rows), len(rows))),
            max_weight=constraints.bounds(len(rows), index.weights).max_weight,
            map_axes=map_axes,
            radius=radius,
        )
        if strict and map_axes and self.problem.min_size > 1:
            self._refuse_isolated_rows(ids)

    def feasible_k(self, low: int = 1, high: int | None = None) -> Sequence[int]:
        return self.constraints.feasible_k(len(self.problem), self.problem.weights, low, high)

    def _refuse_isolated_rows(self, ids: Texts | None) -> None:
        """No cluster is wider than twice the radius, so each row needs enough others that near."""
        self.feasible_k()  # That error is easier to understand.
        problem, least = self.problem, self.problem.min_size
        grid, row_map = build_grid(Index(problem.points[:, : problem.map_axes]))
        others = weigh_neighbours(grid, row_map, (2 * problem.radius) ** 2, float(least))
        nearby = row_map.spread(others + row_map.weights)
        if isolated := int(np.count_nonzero(nearby < least)):
            row = self.rows[nearby.argmin()]
            raise NoSolutionError(
                f"The constraints are impossible: row {row if ids is None else ids[row].decode()} "
                f"has {count(int(nearby.min()), 'point')} within twice the radius, itself "
                f"included, too few for a cluster of {least:,}. "
                f"That is true of {count(isolated, 'row')}.",
                "Lower the minimum size, widen the radius, or leave such rows out.",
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
            if is_whole and not self.problem.violating_rows(free, labels[self.rows]).any():
                return run.with_labels(labels)
        return self._or_warm(best_run(self._restarts(partial(self._attempt, k, free))), warm_start)

    def _attempt(self, k: int, free: Floats, rng: Generator) -> LloydRun:
        if self.options.searches:
            return strategies.search(self.problem, free, k, self.schedule, rng)
        start = strategies.add_centroids(self.problem, self._seeds(len(free), rng), k)
        return strategies.from_centroids(self.problem, start, self.schedule)

    def _or_warm(self, run: LloydRun, warm_start: WarmStart | None) -> LloydRun:
        """This run or one from the warm start, with its labels in the order of the input."""
        if warm_start:
            centroids, labels = warm_start
            too_many = run.feasible and len(centroids) > run.k
            if len(centroids) in self.feasible_k() and not too_many:
                labels = np.full_like(run.last.labels, -1) if labels is None else labels[self.rows]
                warm = strategies.from_labels(self.problem, centroids, labels, self.schedule)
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
        if self.problem.map_axes:
            found = self._restarts(partial(strategies.fewest, self.problem, ks[-1], self.schedule))
            best = min(filter(None, found), key=lambda run: (run.k, run.last.rank), default=None)
            best = best and self._or_warm(best, warm_start)
        else:  # Try the least k, then ever larger ones, and bisect. For sizes, the first works.
            failed, succeeded, stride = ks[0] - 1, ks[-1] + 1, 1
            while succeeded - failed > 1:
                k = min(failed + stride, ks[-1]) if best is None else (failed + succeeded) // 2
                if (run := self._solve(k, self._usable(warm_start, k))).feasible:
                    best, succeeded = run, k
                else:
                    failed, stride = k, k - ks[0] + 1
        if best is None:
            raise NoSolutionError.at(f"k up to {ks[-1]:,}")
        return best

    def _result(self, run: LloydRun, warm_start: WarmStart | None = None) -> Fit:
        labels = run.last.labels[self.rows]
        if self.strict and self.problem.violating_rows(run.last.centroids, labels).any():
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
