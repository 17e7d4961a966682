"""The default initialisation: a genetic algorithm with local search, on coresets.

The one move is to add centroids, merge as many, and run Lloyd iterations. The added ones come from
splitting clusters of high error (Fritzke's breathing k-means, arXiv:2006.15666), or from another
solution (Fränti's crossover, doi:10.1016/S0167-8655(99)00133-6). Effort is set by counts alone, so
results repeat.
"""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kmeans_pg.compute.index.tree import ERROR, WEIGHT, Tree
from kmeans_pg.compute.kmeans.cluster_sums import MOMENTUM, move_centroids
from kmeans_pg.compute.kmeans.coreset import coreset
from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.compute.kmeans.kdtree_filtering import FilterWorkspace, filter_tree
from kmeans_pg.compute.kmeans.seeding import kmeans_plus_plus
from kmeans_pg.compute.kmeans.ward_merging import copy_row, ward_merge
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import checkpoint, in_threads
from kmeans_pg.records import Floats

SearchPath = list[tuple[str, Floats]]  # Centroids, each with the kind of step that led to them.


class SearchStage(NamedTuple):
    """A search on one coreset, of `points + points_per_cluster * k` points."""

    points: int
    points_per_cluster: int
    tolerance: float  # Lloyd stops when an iteration gains less than this fraction of the WCSS.
    population: int
    generations: int


# Explore on a small coreset, then refine the best few solutions on a larger one.
STAGES = (SearchStage(2_000, 100, 2e-4, 8, 10), SearchStage(12_000, 300, 2e-5, 3, 1))
FEW_RELOCATIONS = 3
ROUGH_TOLERANCE = 6e-3  # For a run that only shows which centroids to merge.
MIN_GAIN = 2e-4  # A fraction of the WCSS.
LOOKAHEAD = 3  # A run stops if this many more gains like its last would not reach the cutoff.
APPROXIMATE_TOLERANCE = 2e-4
APPROXIMATE_STARTS = 3
DISTANCES_PER_RUN = 30_000_000
DISTANCES_PER_CALL = 3_000_000  # Then the kernel returns, so that Ctrl-C works.


class Solution(NamedTuple):
    path: SearchPath
    sums: Floats
    wcss: float

    @property
    def centroids(self) -> Floats:
        return self.path[-1][1]


def search(dataset: Dataset, k: int, rng: Generator) -> SearchPath:
    """The path from a seeding to the best centroids that were found."""
    paths: list[SearchPath] = []
    for stage in STAGES:
        moves = _moves(stage, dataset, k)
        if paths:
            population = in_threads(partial(moves.lloyd, "lloyd"), paths[: stage.population])
        else:
            population = in_threads(moves.start, rng.spawn(_population_size(stage, dataset, k)))
        paths = [solution.path for solution in _evolve(moves, population, stage.generations, rng)]
    return paths[0]


def approximate_fit(dataset: Dataset, tree: Tree | None, k: int, rng: Generator) -> Solution:
    """A short search on the coreset `tree`, or with None k-means++ alone, then Lloyd iterations.

    The short search takes a quarter of a full one's time, and seldom ends 1% above its WCSS.
    """
    whole = LocalSearch(dataset.tree, dataset.surface, k, APPROXIMATE_TOLERANCE)
    if tree is None:
        return whole.lloyd("lloyd", [("start", kmeans_plus_plus(dataset.tree, k, rng))])
    moves = whole._replace(tree=tree)
    best = moves.start(rng)
    for _ in range(APPROXIMATE_STARTS - 1):
        other = moves.start(rng)
        best = min(best, other, moves.crossover(best, other, rng), key=lambda found: found.wcss)
    return whole.lloyd("lloyd", best.path)


def first_iterations(dataset: Dataset, seeds: Floats, most: int) -> Floats:
    """The centroids (t, k, d) after each Lloyd iteration that `search` made from these seeds."""
    moves, trace = _moves(STAGES[0], dataset, len(seeds)), np.full((most, *seeds.shape), np.nan)
    workspace = FilterWorkspace.of(moves.tree, len(seeds))
    _traced_lloyd(moves, moves.tolerance, np.inf, seeds.copy(), workspace, trace)
    return trace[~np.isnan(trace[:, 0, 0])]


def _moves(stage: SearchStage, dataset: Dataset, k: int) -> "LocalSearch":
    tree = coreset(dataset.tree, stage.points + stage.points_per_cluster * k)
    return LocalSearch(tree, dataset.surface, k, stage.tolerance)


def _population_size(stage: SearchStage, dataset: Dataset, k: int) -> int:
    """Larger for a small dataset or more clusters, until chance averages out over the clusters."""
    size = stage.population
    wanted = max(size * (2 if dataset.n_unique < 20_000 else 1), size + k // 16)
    return min(wanted, 2 + 2_000 // k)


def _evolve(
    moves: "LocalSearch", population: list[Solution], generations: int, rng: Generator
) -> list[Solution]:
    """Cross the best pairs and keep the best solutions, until that twice gains nothing."""
    size, idle = len(population), 0
    population = _ranked(population, moves.tolerance)
    for _ in range(generations):
        pairs = [(a, b) for i, b in enumerate(population) for a in population[:i]][:size]
        tasks = zip(pairs, rng.spawn(len(pairs)), strict=True)
        children = in_threads(lambda task: moves.crossover(*task[0], task[1]), tasks)
        best_wcss = population[0].wcss
        population = _ranked(population + children, moves.tolerance)[:size]
        idle += population[0].wcss >= best_wcss * (1 - MIN_GAIN)
        if idle == 2:
            break
    return population


def _ranked(solutions: list[Solution], tolerance: float) -> list[Solution]:
    """Best first, without repeats."""
    ranked = sorted(solutions, key=lambda solution: solution.wcss)
    return ranked[:1] + [b for a, b in pairwise(ranked) if b.wcss > a.wcss * (1 + tolerance / 10)]


class LocalSearch(NamedTuple):
    """The moves of a search, on one coreset."""

    tree: Tree
    surface: bool
    k: int
    tolerance: float

    def start(self, rng: Generator) -> Solution:
        first = self.lloyd("lloyd", [("start", kmeans_plus_plus(self.tree, self.k, rng))])
        return self._improve(first, FEW_RELOCATIONS + self.k // 4, 2, rng)

    def crossover(self, a: Solution, b: Solution, rng: Generator) -> Solution:
        centroids = np.concatenate([a.centroids, b.centroids])
        weights = np.concatenate([a.sums[:, WEIGHT], b.sums[:, WEIGHT]])
        child = self.lloyd("relocate", a.path, ward_merge(centroids, weights, self.k))
        return self._improve(child, FEW_RELOCATIONS, 1, rng)

    def lloyd(self, step: str, path: SearchPath, start: Floats | None = None) -> Solution:
        checkpoint()
        centroids = (path[-1][1] if start is None else start).copy()
        workspace = FilterWorkspace.of(self.tree, len(centroids))
        wcss, _ = rough_lloyd(self, self.tolerance, np.inf, centroids, workspace)
        return Solution([*path, (step, centroids)], workspace.sums, wcss)

    def _improve(self, best: Solution, depth: int, patience: int, rng: Generator) -> Solution:
        """Relocate up to `depth` centroids at a time, until that has failed `patience` times."""
        spare = min(self.k, len(self.tree.points) - self.k)
        workspace = FilterWorkspace.of(self.tree, self.k + spare)
        while patience and spare:
            checkpoint()
            before = best.centroids, best.sums, best.wcss
            moves, sums, wcss, depth, patience = _relocate(
                self, before, depth, patience, workspace, rng
            )
            best = Solution(best.path + [("relocate", move) for move in moves], sums, wcss)
        return best


@kernel
def _relocate(
    local: LocalSearch,
    before: tuple[Floats, Floats, float],
    depth: int,
    patience: int,
    workspace: FilterWorkspace,
    rng: Generator,
) -> tuple[list[Floats], Floats, float, int, int]:
    """Try some relocations. The workspace has room for as many centroids as may be added.

    Returns the centroids after each accepted move, the last sums and WCSS, and what is left of the
    depth and the patience.
    """
    centroids, sums, wcss = before
    k, moves, work = len(centroids), [], 0
    while patience and work < DISTANCES_PER_CALL:
        count = min(len(workspace.sums) - k, int(rng.integers(1, depth + 1)))
        more = _split(centroids, sums, count, rng)
        work += rough_lloyd(local, ROUGH_TOLERANCE, np.inf, more, workspace)[1]
        trial = ward_merge(more, workspace.sums[: len(more), WEIGHT].copy(), k)
        error, more_work = rough_lloyd(local, local.tolerance, wcss, trial, workspace)
        work += more_work
        if error >= wcss * (1 - MIN_GAIN):
            patience, depth = patience - 1, max(FEW_RELOCATIONS, depth // 3)
        if error < wcss * (1 - local.tolerance / 10):
            centroids, sums, wcss = trial, workspace.sums[:k].copy(), error
            moves.append(trial)
    return moves, sums, wcss, depth, patience


@inline
def _split(centroids: Floats, sums: Floats, count: int, rng: Generator) -> Floats:
    """The centroids, with `count` of them split in two: those drawn by the cube of their error."""
    k, width = centroids.shape
    more, ranks = np.empty((k + count, width)), np.empty(k)
    for cluster in range(k):
        copy_row(centroids, cluster, more, cluster)
        ranks[cluster] = -sums[cluster, ERROR] / rng.standard_exponential() ** (1 / 3)
    chosen = np.argsort(ranks, kind="mergesort")
    for extra in range(count):
        cluster = chosen[extra]
        radius = math.sqrt(sums[cluster, ERROR] / (sums[cluster, WEIGHT] + 1e-300))
        for axis in range(width):
            offset = 0.3 * radius * rng.standard_normal()
            more[k + extra, axis] = centroids[cluster, axis] + offset
            more[cluster, axis] -= offset
    return more


@kernel
def rough_lloyd(
    local: LocalSearch,
    tolerance: float,
    cutoff: float,
    centroids: Floats,
    workspace: FilterWorkspace,
) -> tuple[float, int]:
    """Lloyd iterations with momentum, in place, for kernels. The sums stay in the workspace.

    Returns the WCSS, and the number of distances computed.
    """
    return _traced_lloyd(local, tolerance, cutoff, centroids, workspace, np.empty((0, 0, 0)))


@kernel
def _traced_lloyd(
    local: LocalSearch,
    tolerance: float,
    cutoff: float,
    centroids: Floats,
    workspace: FilterWorkspace,
    trace: Floats,
) -> tuple[float, int]:
    """`rough_lloyd`, which copies each iteration's centroids to `trace` while that has room."""
    means, no_labels = centroids.copy(), np.empty(0, np.int32)
    before, momentum, steps, work = np.inf, 0.0, 0, 0
    while True:
        work += filter_tree(local.tree, centroids, workspace, no_labels)[1]
        wcss = 0.0
        for cluster in range(len(centroids)):
            wcss += workspace.sums[cluster, ERROR]
        if steps > 1:  # The start may lie off the surface, where its WCSS means nothing.
            stalled = not wcss < before * (1 - tolerance)
            hopeless = wcss - LOOKAHEAD * abs(before - wcss) > cutoff
            if (stalled and not momentum) or hopeless or work > DISTANCES_PER_RUN:
                return wcss, work
            momentum = 0.0 if stalled else MOMENTUM
        move_centroids(workspace.sums, local.surface, momentum, means, centroids)
        if steps < len(trace):
            for cluster in range(len(centroids)):
                copy_row(centroids, cluster, trace[steps], cluster)
        before, steps = wcss, steps + 1
