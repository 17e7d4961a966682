"""Fit every k of a range, and choose one by the silhouette, the elbow or the gap statistic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from kmeans_pg import progress
from kmeans_pg.compute import kmeans
from kmeans_pg.compute.arrays import Floats, Ints
from kmeans_pg.compute.grid import systematic
from kmeans_pg.compute.kmeans.search import Arena
from kmeans_pg.compute.kmeans.seeding import plus_plus
from kmeans_pg.compute.knee import knee_of
from kmeans_pg.compute.references import references
from kmeans_pg.compute.runtime import run_tasks
from kmeans_pg.compute.scores import score

# Every k is judged on one even sample, so that its luck hardly touches their differences.
SAMPLE_SIZE = 3000
# The gap statistic compares errors for each point, so its references can be smaller than the data.
REFERENCE_SETS = 10
REFERENCE_SIZE = 1000
REFERENCE_TOLERANCE = 5e-4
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
    picks: dict[str, int | None]  # by criterion: silhouette, elbow and gap
    k: int
    fit: kmeans.Fit


class _Job(NamedTuple):
    cloud: kmeans.Cloud
    sample: Floats
    sample_weights: Floats
    references: list[kmeans.Cloud]
    options: dict[str, Any]


def sweep(
    cloud: kmeans.Cloud, points: Floats, ks: Sequence[int], *, choose: str, **options: Any
) -> Sweep:
    """Fit the cloud of `points` for each of the rising `ks`, with the options of `kmeans.fit`.

    The chosen fit is the one that its k would have given by itself.
    """
    least = POINTS_A_CLUSTER * ks[-1]
    sample, sample_weights = _sample(cloud, max(SAMPLE_SIZE, least))
    shape = REFERENCE_SETS, min(cloud.n_places, max(REFERENCE_SIZE, least))
    uniform = references(sample, cloud.surface, shape, options.get("seed", 0))
    clouds = [kmeans.prepare(one, surface=cloud.surface) for one in uniform]
    progress.step(f"Trying k from {ks[0]} to {ks[-1]}")
    # The dearest go first, so that the threads finish together.
    tried = run_tasks(_try, _Job(cloud, sample, sample_weights, clouds, options), ks[::-1])[::-1]

    candidates = [candidate for candidate, _ in tried]
    picks = {name: criterion(candidates) for name, criterion in CRITERIA.items()}
    k = picks[choose] or ks[0]
    _explain(picks, choose, k, ks, cloud.n_places)
    fit = tried[ks.index(k)][1]
    labels = kmeans.nearest(points, fit.centroids, options.get("metric", "euclidean"))
    return Sweep(candidates, picks, k, replace(fit, labels=labels))


def _sample(cloud: kmeans.Cloud, size: int) -> tuple[Floats, Floats]:
    """Places and weights that stand for the cloud: all of them, if they are few."""
    places, weights = cloud.tree.points, cloud.tree.weights
    if len(places) <= size:
        return places, weights
    return places[systematic(weights, size)], np.full(size, len(places) / size)


def _try(job: _Job, k: int) -> tuple[Candidate, kmeans.Fit]:
    """A candidate, and its fit without the labels, which would take memory for every k."""
    fit = replace(kmeans.fit(job.cloud, k, **job.options), labels=np.empty(0, np.int32))
    metric, seed = job.options.get("metric", "euclidean"), job.options.get("seed", 0)
    labels: Ints = kmeans.nearest(job.sample, fit.centroids, metric)
    scores = score(job.sample, labels, job.sample_weights, metric=metric, seed=seed)
    gap = _gap(job, k, fit.wcss / job.cloud.tree.weights.sum(), seed)
    return Candidate(k, fit.wcss, scores.overall["silhouette"], *gap), fit


def _gap(job: _Job, k: int, error: float, seed: int) -> tuple[float, float] | tuple[None, None]:
    """How much lower the log of the mean squared `error` is than the references', ± its error."""
    if not error or k >= min(reference.n_places for reference in job.references):
        return None, None
    rng = np.random.default_rng([seed, k])
    logs = np.log([_quick_wcss(one, k, rng) / one.n_rows for one in job.references])
    return float(logs.mean() - np.log(error)), float(logs.std() * np.sqrt(1 + 1 / len(logs)))


def _quick_wcss(cloud: kmeans.Cloud, k: int, rng: np.random.Generator) -> float:
    """One descent from k-means++. Uniform points have no clusters for a search to find."""
    arena = Arena(cloud.tree, cloud.surface, k, REFERENCE_TOLERANCE)
    return arena.descend("lloyd", [("start", plus_plus(cloud.tree, k, rng))]).wcss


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


CRITERIA = {"silhouette": _by_silhouette, "elbow": _by_elbow, "gap": _by_gap}


def _explain(
    picks: dict[str, int | None], choose: str, k: int, ks: Sequence[int], places: int
) -> None:
    span = f"{ks[0]}..{ks[-1]}"
    if picks[choose] is None:
        progress.warn(f"The {choose} cannot choose from {span} here, so k is {k}, the lowest.")
        return
    progress.note(f"Chose k = {k} from {span}, by the {choose}.")
    if set(picks.values()) - {k, None}:
        each = ", ".join(f"{name} {pick}" for name, pick in picks.items() if pick)
        progress.note(f"The criteria disagree on k: {each}.")
    if k == ks[-1] < places - 1:
        progress.note(f"k = {k} is at the top end of the range. A higher k may be better.")
    elif k == ks[0] > 2:
        progress.note(f"k = {k} is at the low end of the range. A lower k may be better.")
    elif k == ks[0] == 2:
        progress.note(
            f"k = 2 is at the low end of the range. To ask whether there are clusters at all, "
            f"use -k 1..{ks[-1]} --choose gap."
        )
