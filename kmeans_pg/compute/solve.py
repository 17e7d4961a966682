"""All of a version's results: each algorithm on its own, then against the others."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from kmeans_pg import progress
from kmeans_pg.compute import algorithms, groups
from kmeans_pg.compute.assess import assess, scored
from kmeans_pg.compute.compiling import clock
from kmeans_pg.compute.lineage import Earlier
from kmeans_pg.compute.problem import Clustering, Problem
from kmeans_pg.compute.scores import agreement
from kmeans_pg.errors import DataError
from kmeans_pg.records import NOISE, Result
from kmeans_pg.spec import MAX_CLUSTERS

_FAIR_METRICS = ("wcss", "explained_variation", "silhouette", "calinski_harabasz", "davies_bouldin")


def solve(
    problem: Problem, earlier: dict[str, Earlier], next_ids: dict[str, int]
) -> tuple[dict[str, Clustering], dict[str, Result]]:
    """What each algorithm found, and that as a result to store."""
    found, results = {}, {}
    if problem.spec.limits and len(problem.spec.algorithms) > 1:
        progress.note("The limits hold for k-means only. The other algorithms run without them.")
    if problem.spec.limits and problem.parent is not None:
        problem = replace(problem, heritage=earlier["kmeans"].labels())
    for name in problem.spec.algorithms:
        algorithms.explain(name, problem)
    for name in problem.spec.algorithms:
        progress.step(f"Running {name}")
        start = clock.now()
        if problem.spec.by:
            found[name] = groups.cluster(name, problem, earlier.get(name))
        else:
            found[name] = algorithms.cluster(name, problem)
        found[name].metrics["seconds"] = clock.now() - start
        _check_count(name, found[name])
        for warning in found[name].warnings:
            progress.warn(warning)
        progress.step(f"Scoring {name}")
        results[name] = assess(problem, found[name], earlier.get(name), next_ids.get(name, 0))
    for name, other in permutations(results, 2):
        _record_agreement(results[name], other, results[other])
    if "kmeans" in found and "dbscan" in found:
        results["kmeans"].metrics.update(_without_noise(problem, found["kmeans"], found["dbscan"]))
    return found, results


def _check_count(name: str, found: Clustering) -> None:
    """Each cluster costs as much to describe as a dozen points to cluster."""
    n, clusters = len(found.labels), int(found.labels.max()) + 1
    if clusters > (limit := max(MAX_CLUSTERS, n // 5)):
        raise DataError(
            f"{name} has {clusters:,} clusters; the limit for {n:,} points is {limit:,}.",
            "Most of them would be single points. Use a coarser column, or other options.",
        )


def _record_agreement(result: Result, other_name: str, other: Result) -> None:
    table = agreement.cross_table(result.assignments.cluster_id, other.assignments.cluster_id)
    ids, other_ids, counts = (column.astype(np.int32) for column in table)
    result.tables.setdefault("agreements", []).append(
        {
            "other_algorithm": other_name,
            "adjusted_rand": agreement.adjusted_rand(table),
            "mutual_information": agreement.mutual_information(table),
            "cluster_id": ids,
            "other_cluster_id": other_ids,
            "n_points": counts,
        }
    )


def _without_noise(
    problem: Problem, kmeans: Clustering, dbscan: Clustering
) -> dict[str, float | None]:
    """Dropping noise flatters DBSCAN, so k-means is also scored on the points that DBSCAN kept."""
    labels = np.where(dbscan.labels == NOISE, NOISE, kmeans.labels)
    survives = np.bincount(labels + 1)[1:] > 0
    renumbered = np.append(np.cumsum(survives) - 1, NOISE).astype(np.int32)[labels]
    overall = scored(problem, renumbered, metric=kmeans.metric).overall
    return {f"{name}_on_dbscan_points": overall[name] for name in _FAIR_METRICS}
