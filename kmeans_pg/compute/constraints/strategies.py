"""The starts and assigners of constrained runs, and the search for the fewest clusters."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.constraints.assigner import ConstrainedAssigner, fill_empty
from kmeans_pg.compute.constraints.bin_packing import PackingAssigner, heaviest_first
from kmeans_pg.compute.constraints.disk_cover import disk_cover
from kmeans_pg.compute.constraints.min_cost_flow import FlowAssigner, FlowHints
from kmeans_pg.compute.constraints.problem import FINER, ConstrainedProblem
from kmeans_pg.compute.constraints.weight_flow import RelaxedAssigner, RoundingAssigner
from kmeans_pg.compute.kmeans.estimator import prefer_warm
from kmeans_pg.compute.kmeans.lloyd import LloydRun, Schedule, best_run, lloyd
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Floats, Ints

Start = tuple[Floats, FlowHints]

ROUGH = Schedule(60, momentum=True, min_gain=3e-4)
ROWS_PER_ROUND = 400_000  # Times iterations, between one addition of centroids and the next.
MAX_STARTS = 24
CENTROIDS_IN_ALL = 600  # Chance averages out over many clusters, so a large k needs fewer starts.
VISITS_PER_ROW = 50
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
    return k > VISITS_PER_ROW and len(problem) < FEW_ROWS * k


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
    problem: ConstrainedProblem, start: Floats, labels: Ints, schedule: Schedule
) -> LloydRun:
    """From centroids and their labels (-1 for a new row), which stay unless others are better."""
    start, k = np.array(start, order="C"), len(start)
    labels = fill_empty(np.where(labels < 0, problem.cheapest_labels(start), labels), k)
    fixed = ConstrainedAssigner(problem, labels)
    given = fixed.assign(start)
    kept = LloydRun([given], converged=True).with_labels(labels)
    if not problem.limits_weight:
        run = from_centroids(problem, start, schedule)
        is_better = run.feasible and run.last.cost < given.cost * (1 - 1e-12)
        return run if given.violation or is_better else kept
    # Rounding and packing find slightly different clusters from each start.
    packed = partial(lloyd, PackingAssigner(problem, labels, np.zeros(k)), start, schedule)
    run = packed() if _is_bin_packing(problem, k) else None
    if run is None or not run.feasible:
        run = from_centroids(problem, start, schedule)
    if not run.feasible:
        run = best_run([run, packed()])
    is_still = np.abs(fixed.update(given) - start).max() <= 1e-12 * np.abs(start).max()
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
    relaxed = problem.with_unit_weights(k) if problem.limits_weight else problem
    start, hints = _best_start(relaxed, free, rng, relaxed is problem)
    runs.append(from_centroids(problem, start, schedule, hints))
    if problem.limits_weight and problem.limits_size:
        start, hints = _best_start(problem.with_sizes_only, free, rng, is_final=False)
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
        centroids = np.vstack([run.last.centroids, _stratified(problem.points[rows], count, rng)])


def _best_start(problem: ConstrainedProblem, free: Floats, rng: Generator, is_final: bool) -> Start:
    """Run many starts on a small sample, and the best of them on larger ones."""
    k, labels = len(free), problem.cheapest_labels(free)
    count = min(MAX_STARTS, 1 + CENTROIDS_IN_ALL // k)
    # From `free`, each misplaced row takes a shortest-path search, which may visit every cluster.
    misplaced = problem.excess(np.bincount(labels, minlength=k), np.zeros(k)).sum()
    centroids = [free] if misplaced * k <= VISITS_PER_ROW * len(problem) else []
    centroids += [_stratified(problem.points, k, rng) for _ in range(count)]
    if k > VISITS_PER_ROW:
        centroids[max(count, 2) :] = [_apportion(problem, free, labels, rng)]
    starts = [(start, FlowHints.none(k)) for start in centroids]
    for sample in problem.subsamples(k):
        ranked = sorted(in_threads(partial(_rough_run, sample), starts), key=lambda run: run[0])
        starts = [end for _, end in ranked[: 1 + len(ranked) // FINER]]
    if len(starts) == 1:
        return starts[0]
    runs = in_threads(partial(_rough_run, problem), starts)
    best = min(range(len(runs)), key=lambda i: runs[i][0])
    # The final run repeats the winner's, so that the history shows its way through all the rows.
    return starts[best] if is_final else runs[best][1]


def _rough_run(problem: ConstrainedProblem, start: Start) -> tuple[float, Start]:
    flow = FlowAssigner(problem, start[1])
    last = lloyd(flow, start[0], ROUGH).last
    return last.cost, (last.centroids, flow.hints)


def _apportion(problem: ConstrainedProblem, free: Floats, labels: Ints, rng: Generator) -> Floats:
    """Move centroids from where the size limits allow fewer to where they need more.

    Otherwise the first assignment moves rows across the whole map, which takes O(n k) time.
    """
    k, sizes = len(free), np.bincount(labels)[labels]
    # Each row's share of a centroid. Bisect for the factor at which the shares add up to k.
    low, high, limits = 0.0, float(len(problem)), (1 / problem.max_size, 1 / problem.min_size)
    values, counts = np.unique(sizes, return_counts=True)
    for _ in range(40):
        mid = (low + high) / 2
        low, high = (mid, high) if (mid / values).clip(*limits) @ counts < k else (low, mid)
    # Systematic sampling, with the clusters in curve order and the rows of each together.
    order = np.argsort(np.bincount(labels, np.arange(len(problem)))[labels] / sizes, kind="stable")
    totals = (high / sizes[order]).clip(*limits).cumsum()
    rows = order[totals.searchsorted((np.arange(k) + rng.random()) * totals[-1] / k)]
    is_alone = np.bincount(labels[rows])[labels[rows]] == 1
    return np.where(is_alone[:, None], free[labels[rows]], problem.points[rows])


def _stratified(points: Floats, count: int, rng: Generator) -> Floats:
    """One row at random from each of `count` equal parts of the curve."""
    edges = np.arange(count + 1) * len(points) // count
    return points[rng.integers(edges[:-1], edges[1:])]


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
