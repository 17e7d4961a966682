"""The starts and assigners of constrained runs, and the search for the fewest clusters."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.constraints import starts
from kmeans_pg.compute.constraints.assigner import ConstrainedAssigner, fill_empty
from kmeans_pg.compute.constraints.bin_packing import PackingAssigner, heaviest_first
from kmeans_pg.compute.constraints.disk_cover import disk_cover
from kmeans_pg.compute.constraints.min_cost_flow import FlowAssigner, FlowHints
from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.constraints.weight_flow import RelaxedAssigner, RoundingAssigner
from kmeans_pg.compute.kmeans.estimator import prefer_warm
from kmeans_pg.compute.kmeans.lloyd import LloydRun, Schedule, best_run, lloyd
from kmeans_pg.records import Floats, Ints

ROWS_PER_ROUND = 400_000  # Times iterations, between one addition of centroids and the next.
MANY_CLUSTERS = 1000
ROUNDING_ITERATIONS = 15
FEW_ROWS = 32  # In a cluster.


def from_centroids(
    problem: ConstrainedProblem, start: Floats, schedule: Schedule, hints: FlowHints | None = None
) -> LloydRun:
    k, hints = len(start), hints or FlowHints.none(len(start))
    if not problem.limits_weight:
        return lloyd(FlowAssigner(problem, hints), start, schedule)
    if _is_bin_packing(problem, k):
        run = _packed(problem, problem.with_unit_weights(k), start, schedule, hints)
    else:
        run = _by_weight(problem, start, schedule, hints)
    if problem.limits_size and not run.feasible:
        return best_run([run, _packed(problem, problem.with_sizes_only, start, schedule)])
    return run


def _is_bin_packing(problem: ConstrainedProblem, k: int) -> bool:
    """Whether clusters are so many and so small that a flow would split a large share of rows."""
    return k > starts.VISITS_PER_ROW and len(problem) < FEW_ROWS * k


def _by_weight(
    problem: ConstrainedProblem, start: Floats, schedule: Schedule, hints: FlowHints
) -> LloydRun:
    """Iterate with split rows, and then with whole ones. Bin packing is the last resort."""
    relaxed = RelaxedAssigner(problem, hints)
    run = lloyd(relaxed, start, schedule._replace(max_iter=schedule.max_iter // 2))
    if not problem.with_sizes_only.excess(np.bincount(run.last.labels), np.zeros(1)).any():
        plain = schedule._replace(momentum=False, min_gain=None)
        rounding = RoundingAssigner(problem, relaxed.hints, run.last.cost)
        run = _go_on(run, rounding, plain, ROUNDING_ITERATIONS)
        if run.feasible and run.converged:
            return run
        if run.feasible:  # Rounding sends a few rows to and fro.
            return _go_on(run, ConstrainedAssigner(problem, run.last.labels), plain)
    return _go_on(run, PackingAssigner(problem, run.last.labels, relaxed.hints.prices), schedule)


def _packed(
    problem: ConstrainedProblem,
    relaxed: ConstrainedProblem,
    start: Floats,
    schedule: Schedule,
    hints: FlowHints | None = None,
) -> LloydRun:
    """Bin packing, from the assignment of a problem that has only limits on size."""
    flow = FlowAssigner(relaxed, hints or FlowHints.none(len(start)))
    labels, prices = flow.relabel(start), flow.hints.prices / relaxed.mean_weight
    if relaxed.points is not problem.points:  # A whole row goes where one unit of it would.
        labels = fill_empty(problem.unweighted.cheapest_labels(start, prices), len(start))
    return lloyd(PackingAssigner(problem, labels, prices), start, schedule)


def _go_on(
    run: LloydRun, assigner: ConstrainedAssigner, schedule: Schedule, most: int | None = None
) -> LloydRun:
    """Continue from a run's last centroids, for the iterations that are left."""
    left = schedule.max_iter - len(run.path) + 1
    rest = lloyd(assigner, run.last.centroids, schedule._replace(max_iter=min(left, most or left)))
    return rest._replace(path=run.path[:-1] + rest.path)


def from_labels(
    problem: ConstrainedProblem,
    start: Floats,
    labels: Ints,
    schedule: Schedule,
    is_published: bool = False,
) -> LloydRun:
    """From centroids and their labels (-1 for a new row), which stay unless others are better.

    Rounding and packing find slightly different clusters from each start. So under limits on
    weight, published clusters stay for as long as they meet the limits and no centroid moves.
    """
    start, k = np.array(start, order="C"), len(start)
    labels = fill_empty(np.where(labels < 0, problem.cheapest_labels(start), labels), k)
    fixed = ConstrainedAssigner(problem, labels)
    given = fixed.assign(start)
    kept = LloydRun([given], converged=True).with_labels(labels)
    if not problem.limits_weight:
        run = from_centroids(problem, start, schedule)
        is_better = run.feasible and run.last.cost < given.cost * (1 - 1e-12)
        return run if given.violation or is_better else kept
    is_still = np.abs(fixed.update(given) - start).max() <= 1e-12 * np.abs(start).max()
    if is_published and is_still and kept.feasible:
        return kept
    packed = partial(lloyd, PackingAssigner(problem, labels, np.zeros(k)), start, schedule)
    if not (_is_bin_packing(problem, k) and (run := packed()).feasible):
        run = from_centroids(problem, start, schedule)
    if not run.feasible:
        run = best_run([run, packed()])
    return prefer_warm(run, kept) if is_still else run


def search(
    problem: ConstrainedProblem, free: Floats, k: int, schedule: Schedule, rng: Generator
) -> LloydRun:
    """The best run that was found for k clusters. `free` are good unconstrained centroids."""
    free, runs = add_centroids(problem, free, k), []
    if problem.map_axes:
        runs.append(from_centroids(problem, free, schedule))
        if few := _cover_and_add(problem, k, k, rng):
            start = add_centroids(problem, few.last.centroids, k)
            runs.append(from_labels(problem, start, few.last.labels, schedule))
        return best_run(runs)
    if not problem.limits_weight:
        start, hints = starts.best_start(problem, free, rng, is_final=True)
        return from_centroids(problem, start, schedule, hints)
    if k <= starts.REGION_CLUSTERS:
        start, hints = starts.best_start(problem.with_unit_weights(k), free, rng, is_final=False)
        runs.append(from_centroids(problem, start, schedule, hints))
    else:
        start, labels, prices = starts.start_by_region(problem, free, rng)
        if _is_bin_packing(problem, k):
            runs.append(
                lloyd(PackingAssigner(problem, fill_empty(labels, k), prices), start, schedule)
            )
        else:
            runs.append(from_centroids(problem, start, schedule))
    sizes = np.bincount(runs[0].last.labels)
    if problem.limits_size and not problem.min_size < sizes.min() <= sizes.max() < problem.max_size:
        start, hints = starts.best_start(problem.with_sizes_only, free, rng, is_final=False)
        runs.append(_packed(problem, problem.with_sizes_only, start, schedule, hints))
    if not any(run.feasible for run in runs):
        labels = heaviest_first(problem.weights, k)
        fixed = ConstrainedAssigner(problem, labels)
        start = fixed.update(fixed.assign(free))
        runs.append(lloyd(PackingAssigner(problem, labels, np.zeros(k)), start, schedule))
    return best_run(runs)


def fewest(
    problem: ConstrainedProblem, max_k: int, schedule: Schedule, rng: Generator
) -> LloydRun | None:
    """The fewest clusters that were found to meet a radius, and any other constraints."""
    few = _cover_and_add(problem, 1, max_k, rng)
    if few is None or not few.feasible:
        return None
    return from_labels(problem, few.last.centroids, few.last.labels, schedule)


def _cover_and_add(
    problem: ConstrainedProblem, enough: int, max_k: int, rng: Generator
) -> LloydRun | None:
    """Cover the rows with disks, and add centroids where a constraint is still broken."""
    has_capacity = problem.max_size < len(problem) or problem.max_weight < problem.weights.sum()
    has_minimum = problem.min_size > 1 or problem.min_weight > 0
    disks = disk_cover(problem, 1 if has_capacity or has_minimum else enough, max_k, rng)
    if disks is None or len(disks) > max_k:
        return None
    on_map = replace(problem, points=np.ascontiguousarray(problem.points[:, : problem.map_axes]))
    labels = on_map.cheapest_labels(disks)
    used, members = np.unique(labels, return_index=True)
    centroids = problem.points[members]
    centroids[:, : problem.map_axes] = disks[used]
    fullness = _fullness(problem, labels)[used]
    # Spare room in a remote disk is of no use to the others.
    needed = math.ceil(fullness.clip(1).sum() - 1e-9)
    if needed > MANY_CLUSTERS:  # With too few, rows move across the map, in O(n k) time.
        needed = min(int(np.ceil(fullness).clip(1).sum()), int(needed * 1.03))
    centroids = add_centroids(problem, centroids, min(needed, max_k))
    brief = Schedule(min(1 + ROWS_PER_ROUND // len(problem), 25), min_gain=1e-2)
    while True:
        run = from_centroids(problem, centroids, brief)
        rows = np.flatnonzero(problem.violating_rows(run.last.centroids, run.last.labels))
        if not len(rows) or run.k == max_k or not has_capacity:
            return run
        share = max(len(rows) / problem.max_size, problem.weights[rows].sum() / problem.max_weight)
        # Expensive rounds add more at once, and none adds more than the violating rows can use.
        stride = min(max(share / 2, run.k / (4 * brief.max_iter)), max(share, len(rows) / 4))
        count = min(math.ceil(stride), len(rows), max_k - run.k)
        centroids = np.vstack(
            [run.last.centroids, starts.stratified(problem.points[rows], count, rng)]
        )


def _fullness(problem: ConstrainedProblem, labels: Ints) -> Floats:
    """How many clusters the rows of each would fill."""
    sizes, loads = np.bincount(labels), np.bincount(labels, problem.weights)
    return np.maximum(sizes / problem.max_size, loads / problem.max_weight)


def add_centroids(problem: ConstrainedProblem, centroids: Floats, k: int) -> Floats:
    """Add rows of the fullest clusters until there are k, apportioned by D'Hondt's method."""
    if len(centroids) >= k:
        return centroids
    labels = problem.cheapest_labels(centroids)
    fullness = _fullness(problem, labels)
    counts, rng = np.ones(len(fullness), int), np.random.default_rng(0)
    for _ in range(k - len(centroids)):
        counts[np.argmax(fullness / counts)] += 1
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
    more = [rng.choice(members[c], counts[c] - 1) for c in np.flatnonzero(counts > 1)]
    return np.vstack([centroids, problem.points[np.concatenate(more)]])
