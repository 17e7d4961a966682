"""Would the same clusters come out again? Refit on most of the points, and compare.

Hennig (2007), doi:10.1016/j.csda.2006.11.025, with subsets rather than bootstrap samples, whose
repeated points would look dense to DBSCAN.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import RowMap, build_grid
from kmeans_pg.compute.runtime.threads import run_tasks
from kmeans_pg.compute.scores import agreement
from kmeans_pg.records import NOISE, Flags, Floats, Ints


class Sample(Index):
    """Some of an index's rows."""

    def __init__(self, points: Floats, weights: Floats | None, held: Flags) -> None:
        super().__init__(points[held], None if weights is None else weights[held])
        self.held = held


Refit = Callable[[Sample, int], Ints]  # (points, seed) -> labels

# Each resample leaves out one of this many folds, so that all points are left out equally often.
FOLDS = 5
SHARE_HELD = (FOLDS - 1) / FOLDS
RESAMPLES_AT_ONCE = 20


class Stability(NamedTuple):
    """Means over the resamples. NaN marks a cluster or a point that none of them held."""

    adjusted_rand: float
    jaccard: Floats  # (m,): each cluster's overlap with the refitted one that is most like it
    confidence: Floats  # (n,): how often each point stayed in its cluster, or stayed noise


class _Job(NamedTuple):
    points: Floats
    weights: Floats | None
    labels: Ints
    row_map: RowMap
    refit: Refit
    seed: int


class _Resample(NamedTuple):
    adjusted_rand: float
    jaccard: Floats
    held: NDArray[np.uint8]  # A bit for each row.
    stayed: NDArray[np.uint8]


def stability(index: Index, labels: Ints, refit: Refit, n: int, seed: int) -> Stability:
    """Compare `labels` with n refits, each on four fifths of the unique points, with a new seed.

    `refit` must be picklable. It scales what depends on the number of points, such as a density.
    """
    points = index.points
    job = _Job(points, index.weights, labels, build_grid(index)[1], refit, seed)
    held, stayed = np.zeros((2, len(points)), np.int32)
    jaccard, present = np.zeros((2, labels.max() + 1))
    indices = []
    for done in range(0, n, RESAMPLES_AT_ONCE):
        progress.step("Refitting on resamples", done, n)
        for resample in run_tasks(_resample, job, range(done, min(n, done + RESAMPLES_AT_ONCE))):
            indices.append(resample.adjusted_rand)
            jaccard += np.nan_to_num(resample.jaccard)
            present += ~np.isnan(resample.jaccard)
            held += np.unpackbits(resample.held, count=len(points))
            stayed += np.unpackbits(resample.stayed, count=len(points))
    with np.errstate(invalid="ignore"):
        return Stability(float(np.mean(indices)), jaccard / present, stayed / held)


def _resample(job: _Job, turn: int) -> _Resample:
    held = _subset(job.row_map, job.seed, turn)
    seed = int(np.random.SeedSequence([job.seed, turn]).generate_state(1)[0])
    before = job.labels[held]
    after = job.refit(Sample(job.points, job.weights, held), seed)
    table = agreement.cross_table(after, before)

    # A refitted cluster with no match stands for no label at all. The last entry is for noise.
    matched = np.full(after.max() + 2, NOISE - 1)
    matches = agreement.match(table)
    matched[list(matches)], matched[NOISE] = list(matches.values()), NOISE
    stayed = held.copy()
    stayed[held] = matched[after] == before
    jaccard = _jaccard(table, job.labels.max() + 1)
    return _Resample(
        agreement.adjusted_rand(table), jaccard, np.packbits(held), np.packbits(stayed)
    )


def _subset(row_map: RowMap, seed: int, turn: int) -> Flags:
    """The rows of one resample. Duplicates stay or go together, whatever their order."""
    repeat, fold = divmod(turn, FOLDS)
    weighted = np.flatnonzero(row_map.weights)
    held = np.ones(len(row_map.weights), bool)
    if len(weighted) > 1:
        held[np.random.default_rng([seed, repeat]).permutation(weighted)[fold::FOLDS]] = False
    return row_map.spread(held)


def _jaccard(table: agreement.CrossTable, m: int) -> Floats:
    """The best overlap of each of b's m clusters with one of a's, or NaN if it has no rows."""
    after, before, counts = table
    unions = agreement.label_sizes(after, counts) + agreement.label_sizes(before, counts) - counts
    best = np.full(m + 1, np.nan)  # The last is for noise.
    np.fmax.at(best, before, np.where(after == NOISE, 0, counts / unions))
    return best[:m]
