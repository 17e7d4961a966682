"""Setting a version's algorithms against each other."""

from itertools import permutations

import numpy as np

from kmeans_pg.algorithms.interface import Capability, Clustering
from kmeans_pg.compute.scores import Scores, agreement, score
from kmeans_pg.pipeline.fitting import Fit
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.records import NOISE, Ints, Result

_FAIR_METRICS = ("wcss", "explained_variation", "silhouette", "calinski_harabasz", "davies_bouldin")


def scores_of(inputs: Inputs, found: Clustering, only: Ints | None = None) -> Scores:
    """The scores that every algorithm gets. With `only`, of these labels about their means."""
    centroids = found.centroids
    return score(
        inputs.index,
        found.labels if only is None else only,
        centroids=centroids.final if centroids and only is None else None,
        surface=inputs.transform.surface,
        metric=centroids.metric if centroids else "euclidean",
        seed=inputs.spec.seed,
    )


def compare(inputs: Inputs, fits: dict[str, Fit], results: dict[str, Result]) -> None:
    """Add to each result how it compares with each of the others."""
    for (name, one), (other_name, other) in permutations(results.items(), 2):
        table = agreement.cross_table(one.assignments.cluster_id, other.assignments.cluster_id)
        ids, other_ids, counts = (column.astype(np.int32) for column in table)
        one.tables.setdefault("agreements", []).append(
            {
                "other_algorithm": other_name,
                "adjusted_rand": agreement.adjusted_rand(table),
                "mutual_information": agreement.mutual_information(table),
                "cluster_id": ids,
                "other_cluster_id": other_ids,
                "n_points": counts,
            }
        )
        if Capability.CONTIGUOUS in one.capabilities and Capability.CENTROIDS in other.capabilities:
            one.metrics["contiguity_cost"] = _contiguity_cost(one, other)
        # Dropping noise flatters an algorithm, so the other is also scored on the points it kept.
        if (
            Capability.CENTROIDS in one.capabilities
            and Capability.CORE_POINTS in other.capabilities
        ):
            found = fits[name].whole
            fair = scores_of(inputs, found, _without_noise(found, fits[other_name].whole)).overall
            one.metrics.update({f"{m}_on_{other_name}_points": fair[m] for m in _FAIR_METRICS})


def _contiguity_cost(zones: Result, free: Result) -> float | None:
    """The share by which the WCSS is higher. None unless each group has as many clusters."""
    groups = [
        sorted(one.clusters.group_name or [""] * len(one.clusters.size)) for one in (zones, free)
    ]
    own, least = zones.metrics["wcss"] or 0.0, free.metrics["wcss"]
    if groups[0] != groups[1] or (own and not least):
        return None
    return own / least - 1 if least else 0.0


def _without_noise(found: Clustering, other: Clustering) -> Ints:
    """The labels, with the other's noise as noise, and numbered again."""
    labels = np.where(other.labels == NOISE, NOISE, found.labels)
    survives = np.bincount(labels + 1)[1:] > 0
    return np.append(np.cumsum(survives) - 1, NOISE).astype(np.int32)[labels]
