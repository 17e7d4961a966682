"""From any algorithm's labels to the result that is stored: scores, ids, colours and shapes."""

import numpy as np

from kmeans_pg.compute import lineage, maps
from kmeans_pg.compute.frame import Frame
from kmeans_pg.compute.kmeans import History
from kmeans_pg.compute.lineage import Earlier
from kmeans_pg.compute.problem import Clustering, Problem, in_pieces
from kmeans_pg.compute.scores import Scores, score
from kmeans_pg.records import NOISE, Assignments, CentroidHistory, Clusters, Floats, Ints, Result


def assess(problem: Problem, found: Clustering, earlier: Earlier | None, next_id: int) -> Result:
    """Describe a clustering. Clusters that continue no earlier one get ids from next_id on."""
    frame, rows, labels = problem.frame, problem.rows, found.labels
    scores = scored(problem, labels, found.centroids, found.metric)
    count = len(scores.sizes)
    ids = lineage.cluster_ids(labels, count, earlier, next_id)
    assigned = lineage.relabel(labels, ids)
    centres = frame.locations(scores.centroids)
    distance = _distances(problem, labels, scores.centroids)
    drift = lineage.centroid_drift(frame, ids, centres, earlier)
    history = found.history and _on_the_map(found.history, frame)
    metrics = scores.overall | found.metrics
    if earlier:
        metrics |= lineage.drift_metrics(assigned, drift, earlier)
    steady = None
    if problem.spec.stability and found.refit:
        from kmeans_pg.compute.stability import stability

        spec = problem.spec
        steady = stability(
            problem.points, rows.weights, labels, found.refit, spec.stability, spec.seed
        )
        metrics["stability"] = steady.adjusted_rand

    kept = {
        now: earlier.colors[then]
        for now, then in lineage.forerunners(ids, earlier).items()
        if earlier
    }
    shape = rows.locations, labels
    clusters = Clusters(
        cluster_id=ids,
        size=scores.sizes.astype(np.int32),
        weight=np.bincount(labels + 1, rows.weights, count + 1)[1:].astype(float),
        radius=_largest(distance, labels, count),
        wcss=scores.wcss,
        silhouette=scores.silhouette,
        color=maps.colours(centres, frame.geodesic, kept),
        locations=centres,
        center=scores.centroids,
        features=frame.features(scores.centroids),
        name=found.names,
        jaccard=steady and steady.jaccard,
        drift=drift,
        outline=maps.outlines(*shape, count, frame.geodesic),
        territory=maps.territories(*shape, centres, frame.geodesic)
        if found.by_nearest_centroid
        else None,
        path=maps.paths(history.locations, frame.geodesic) if history else None,
    )
    assignments = Assignments(
        cluster_id=assigned,
        distance=distance,
        silhouette=scores.point_silhouette,
        core=found.core,
        confidence=steady and steady.confidence,
        previous_cluster_id=earlier and earlier.assigned,
    )
    return Result(assignments, clusters, metrics | _extremes(clusters), history, dict(found.tables))


def scored(
    problem: Problem, labels: Ints, centroids: Floats | None = None, metric: str = "euclidean"
) -> Scores:
    return score(
        problem.points,
        labels,
        problem.rows.weights,
        centroids=centroids,
        surface=problem.frame.surface,
        metric=metric,
        seed=problem.spec.seed,
    )


def _distances(problem: Problem, labels: Ints, centroids: Floats) -> Floats:
    if not len(centroids):
        return np.full(len(labels), np.nan)

    def measure(part: slice) -> Floats:
        return problem.frame.distance(problem.points[part], centroids.take(labels[part], axis=0))

    return np.where(labels == NOISE, np.nan, in_pieces(measure, len(labels)))


def _largest(values: Floats, labels: Ints, count: int) -> Floats:
    largest = np.zeros(count + 1)  # The last is for noise.
    np.maximum.at(largest, labels, np.nan_to_num(values))
    return largest[:count]


def _extremes(clusters: Clusters) -> dict[str, float | None]:
    summaries = {
        "smallest_size": (np.min, clusters.size),
        "largest_size": (np.max, clusters.size),
        "mean_radius": (np.mean, clusters.radius),
        "largest_radius": (np.max, clusters.radius),
    }
    return {n: float(take(v)) if len(v) else None for n, (take, v) in summaries.items()}  # type: ignore[operator]


def _on_the_map(history: History, frame: Frame) -> CentroidHistory:
    now = history.centroids
    return CentroidHistory(
        steps=history.steps,
        locations=frame.locations(now),
        features=frame.features(now),
        size=history.sizes.astype(np.int32),
        wcss=history.wcss,
        shift=frame.distance(now, np.concatenate([now[:1], now[:-1]])),
    )
