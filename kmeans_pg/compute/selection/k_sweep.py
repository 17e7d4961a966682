"""Fit every k of a range, and choose one by a criterion, such as the silhouette."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute import kmeans
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import systematic
from kmeans_pg.compute.scores import choosing_silhouette
from kmeans_pg.compute.selection.knee import knee_of
from kmeans_pg.compute.selection.uniform_references import references
from kmeans_pg.records import Ints

# Every k is judged on one even sample, so that its luck hardly touches their differences.
SAMPLE_SIZE = 3000
# The gap statistic compares errors for each point, so its references can be smaller than the data.
REFERENCE_SETS = 10
REFERENCE_SIZE = 1000
POINTS_A_CLUSTER = 20  # Both kinds of set grow to hold this many at the highest k.


class Candidate(NamedTuple):
    """One k. What is undefined is None."""

    k: int
    wcss: float
    silhouette: float | None
    gap: float | None
    gap_se: float | None


@dataclass(frozen=True)
class Sweep:
    candidates: list[Candidate]
    picks: dict[str, int | None]  # by criterion: auto, silhouette, elbow and gap
    k: int
    fit: kmeans.Fit


class _Sample(NamedTuple):
    points: Index
    rows: Ints  # How many stand at each place.
    heaviest: float  # The most weight that is one place's own.


class _Job(NamedTuple):
    rows: Index | None  # All the rows, for trials that have labels of their own.
    sample: _Sample
    references: list[kmeans.Dataset]
    options: kmeans.FitOptions
    weight: float


def sweep(
    model: kmeans.KMeans,
    ks: Sequence[int],
    *,
    choose: str,
    automatic: Callable[[list[Candidate]], int] | None = None,
    with_gap: bool = True,
    index: Index | None = None,
    warm_start: kmeans.WarmStart | None = None,
) -> Sweep:
    """Fit each of the rising `ks`. Under constraints, the `index` is needed to score them.

    `automatic` is the criterion "auto".
    """
    criteria = {"auto": automatic, **CRITERIA} if automatic else CRITERIA
    dataset, least, sets = model.dataset, POINTS_A_CLUSTER * ks[-1], []
    sample = _sample(dataset, max(SAMPLE_SIZE, least))
    if with_gap:
        shape = REFERENCE_SETS, min(dataset.n_unique, max(REFERENCE_SIZE, least))
        uniform = references(sample.points.points, dataset.surface, shape, model.options.seed)
        sets = [kmeans.Dataset.of(Index(one), surface=dataset.surface) for one in uniform]
    job = _Job(index, sample, sets, model.options, dataset.tree.weights.sum())
    candidates, fit = model.sweep(
        ks, partial(_score, job), lambda found: criteria[choose](found) or found[0].k, warm_start
    )
    picks = {name: criterion(candidates) for name, criterion in criteria.items()}
    return Sweep(candidates, picks, len(fit.centroids), fit)


def _sample(dataset: kmeans.Dataset, size: int) -> _Sample:
    """Places that stand for the dataset: all of them, if they are few."""
    places, weights, starts, *_ = dataset.tree
    drawn, heaviest = np.arange(min(len(places), size)), weights.max()
    if len(places) > size:
        drawn, times = np.unique(systematic(weights, size), return_counts=True)
        weights = times * (weights.sum() / size)
        heaviest = weights[times > 1].max(initial=heaviest)
    rows = (starts[drawn + 1] - starts[drawn]).astype(np.int32)
    return _Sample(Index(places[drawn], weights), rows, heaviest)


def _score(job: _Job, trial: kmeans.Trial) -> Candidate:
    k, metric, labels = len(trial.centroids), job.options.metric, trial.labels
    if labels is None or job.rows is None:
        index, rows, heaviest = job.sample
        labels = kmeans.nearest(index.points, trial.centroids, metric)
    else:
        index, heaviest = job.rows, job.rows.unique.weights.max()
        rows = np.ones_like(labels) if index.weights is None else np.int32(1) * (index.weights > 0)
    silhouette = choosing_silhouette(index, labels, rows, heaviest, metric, job.options.seed)
    return Candidate(k, trial.wcss, silhouette, *_gap(job, k, trial.wcss))


def _gap(job: _Job, k: int, wcss: float) -> tuple[float, float] | tuple[None, None]:
    """How far the log of the mean squared error lies below the references', ± its error."""
    if not wcss or k >= min((reference.n_unique for reference in job.references), default=0):
        return None, None
    rng = np.random.default_rng([job.options.seed, k])
    logs = np.log(
        [kmeans.approximate_fit(one, None, k, rng).wcss / one.n_rows for one in job.references]
    )
    gap = logs.mean() - np.log(wcss / job.weight)
    return float(gap), float(logs.std() * np.sqrt(1 + 1 / len(logs)))


def _by_silhouette(candidates: list[Candidate]) -> int | None:
    scored = [(c.silhouette, -c.k) for c in candidates if c.silhouette is not None]
    return -max(scored)[1] if scored else None


def _by_elbow(candidates: list[Candidate]) -> int | None:
    """The knee on logarithmic axes, where the curve of points without clusters is straight."""
    if perfect := [c.k for c in candidates if not c.wcss]:
        return perfect[0]
    if len(candidates) < 3:
        return None
    return candidates[knee_of(*np.log([(c.k, c.wcss) for c in candidates]).T)].k


def _by_gap(candidates: list[Candidate]) -> int | None:
    """The first k that the next does not beat by a standard error. Tibshirani et al. (2001)."""
    gaps = [(c.k, c.gap, c.gap_se or 0.0) for c in candidates if c.gap is not None]
    for (k, gap, _), (_, next_gap, next_error) in pairwise(gaps):
        if gap >= next_gap - next_error:
            return k
    return gaps[-1][0] if gaps else None


CRITERIA: dict[str, Callable[[list[Candidate]], int | None]] = {
    "silhouette": _by_silhouette,
    "elbow": _by_elbow,
    "gap": _by_gap,
}
