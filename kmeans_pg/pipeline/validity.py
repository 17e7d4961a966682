"""The metrics that say whether a result's clusters are real. Outliers take no part in them."""

import numpy as np

from kmeans_pg.algorithms.interface import Algorithm, Capability, Clustering
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.scores import score
from kmeans_pg.compute.scores.border_density import borders
from kmeans_pg.compute.scores.dbcv import dbcv
from kmeans_pg.compute.scores.labelled_sample import LabelledSample, labelled_sample
from kmeans_pg.compute.selection import baselines
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.records import NOISE

Metrics = dict[str, float | None]

# Unique points. The cost grows with the square, so groups share it by the root of their share.
DBCV_SAMPLE = 2000
BORDER_SAMPLE = 4000
LEAST_PART = 0.25  # Of those sizes, for the smallest group.
_BORDER_METRICS = "border_evidence", "distinct_share", "border_density", "border_density_by_chance"
_AVERAGED = "dbcv", "distinct_share", "kmeans_silhouette", "kmeans_explained_variation"


def measure(algorithm: Algorithm, group: Inputs, found: Clustering, share: float) -> Metrics:
    """The metrics of one group, which has this share of all rows."""
    surface, seed, part = group.transform.surface, group.spec.seed, max(share**0.5, LEAST_PART)
    index, k = _as_clustered(algorithm, group, found), found.n_clusters
    sample = labelled_sample(index, found.labels, int(part * BORDER_SAMPLE))
    metrics: Metrics = dict(
        zip(_BORDER_METRICS, borders(sample) or (None, 0.0, None, None), strict=True)
    )
    if len(sample.weights) > part * DBCV_SAMPLE:
        sample = labelled_sample(index, found.labels, int(part * DBCV_SAMPLE))
    metrics["dbcv"] = dbcv(sample, len(sample.columns) - surface)
    if divides(algorithm) and not group.is_group:
        points, weights = index.unique[:2]
        step, metric = 1 + len(points) // BORDER_SAMPLE, found.centroids and found.centroids.metric
        metrics["silhouette_by_chance"] = baselines.silhouette_by_chance(
            points[::step][weights[::step] > 0],
            k,
            surface=surface,
            metric=metric or "euclidean",
            seed=seed,
        )
    if found.centroids and divides(algorithm) and group.outliers.any():
        metrics["silhouette_without_outliers"] = _silhouette(sample, found.centroids.metric, seed)
        if len(np.unique(found.labels[~group.outliers])) < k:
            metrics["natural_k"] = 0.0  # Outliers took a cluster, so the rest are too few.
    if algorithm.column:
        rival = baselines.kmeans_scores(
            group.index, found.labels == NOISE, k, surface=surface, seed=seed
        )
        for name in ("silhouette", "explained_variation"):
            metrics[f"kmeans_{name}"] = rival.overall[name] if rival else None
    return metrics


def join(inputs: Inputs, parts: list[Metrics]) -> Metrics:
    """The metrics of all rows. With --by, those that can be averaged over the groups."""
    if not inputs.spec.by:
        return parts[0]
    sizes = [len(group.rows) for group in inputs.groups]
    return {name: mean(name, parts, sizes) for name in _AVERAGED if name in parts[0]}


def mean(name: str, parts: list[Metrics], sizes: list[int]) -> float | None:
    """A metric's mean over the groups that have it, by their rows."""
    pairs = [
        (v, n) for part, n in zip(parts, sizes, strict=True) if (v := part.get(name)) is not None
    ]
    return sum(v * n for v, n in pairs) / sum(n for _, n in pairs) if pairs else None


def divides(algorithm: Algorithm) -> bool:
    """Whether it divides all rows into zones, rather than picking out the dense places."""
    return bool(algorithm.column) or Capability.NOISE not in algorithm.capabilities


def _silhouette(sample: LabelledSample, metric: str, seed: int) -> float | None:
    """Of a sample with no noise."""
    labels = np.repeat(np.arange(len(sample.labels), dtype=np.int32), np.diff(sample.starts))
    index = Index(sample.columns.T, sample.weights * len(labels))
    return score(index, labels, metric=metric, seed=seed).overall["silhouette"]


def _as_clustered(algorithm: Algorithm, group: Inputs, found: Clustering) -> Index:
    """The coordinates that count. If time does, `within` is as long in it as eps is in space."""
    index, times = group.active, group.rows.times
    eps, within = found.metrics.get("eps"), found.metrics.get("within")
    if (
        Capability.TIME in algorithm.capabilities
        and times is not None
        and eps
        and within is not None
    ):
        spans = (times - times.min()) / max(within * 1e6, 1.0)
        index = index.of(np.column_stack([index.points, spans * group.transform.to_straight(eps)]))
    return index.ignoring(group.outliers) if group.outliers.any() else index
