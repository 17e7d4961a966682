"""From any algorithm's labels to the result that is stored: scores, ids, colours and shapes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kmeans_pg import progress
from kmeans_pg.algorithms.interface import Algorithm, Capability, Clustering
from kmeans_pg.compute import maps
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.kmeans import History
from kmeans_pg.compute.runtime.threads import in_chunks, side_by_side
from kmeans_pg.compute.scores.stability import Stability, stability
from kmeans_pg.pipeline import groups, lineage, pieces, validity, zone_shapes
from kmeans_pg.pipeline.comparison import compare, scores_of
from kmeans_pg.pipeline.fitting import Fit
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.pipeline.previous import Previous, PreviousResult
from kmeans_pg.pipeline.profiles import add_profiles
from kmeans_pg.records import (
    NOISE,
    Assignments,
    CentroidHistory,
    Clusters,
    Floats,
    Ints,
    Result,
    Shapes,
)
from kmeans_pg.words import group_title


class _GroupScores(NamedTuple):
    stability: Stability | None
    validity: validity.Metrics
    row: dict[str, Any] | None  # Of the table `groups`.


def score(inputs: Inputs, fits: dict[str, Fit], previous: Previous) -> dict[str, Result]:
    """Each algorithm's result: on its own, beside the previous one, and beside the others."""
    results = {}
    for name, fit in fits.items():
        progress.step(f"Scoring {name}")
        before, next_id = previous.results.get(name), previous.next_ids.get(name, 0)
        results[name] = _result(inputs, fit, before, next_id)
        results[name].metrics.update(previous.drift)
    compare(inputs, fits, results)
    add_profiles(inputs, fits, results)
    return results


def _result(inputs: Inputs, fit: Fit, before: PreviousResult | None, next_id: int) -> Result:
    """Clusters that continue no earlier one get ids from next_id on."""
    transform, found, labels = inputs.transform, fit.whole, fit.whole.labels
    history = found.centroids and _on_the_map(found.centroids.history, transform)
    score_group = partial(_score_group, fit.algorithm, len(labels))
    measured = side_by_side(
        lambda: side_by_side(
            partial(scores_of, inputs, found), partial(_shapes, inputs, fit, history)
        ),
        partial(groups.for_each, inputs, score_group, fit.parts),
    )
    (scores, shapes), of_groups = measured
    zones = zone_shapes.zones(inputs, fit)
    stable = _join_stability(inputs, [group.stability for group in of_groups if group.stability])
    centres, ground = transform.locations(scores.centroids), FeatureTransform(transform.geodesic)
    distances = _distances(inputs, labels, scores.centroids)
    radii = _largest(distances, labels, len(centres))
    ids = lineage.cluster_ids(labels, centres, radii, ground, before, next_id)
    drift = lineage.centroid_drift(ground, ids, centres, before)
    assignments = Assignments(
        cluster_id=lineage.relabel(labels, ids),
        distance=distances,
        silhouette=scores.point_silhouette,
        confidence=stable.confidence if stable else None,
        previous_cluster_id=before.assigned if before else None,
        group_cluster_id=_group_clusters(inputs, fit, ids),
        stands_alone=zones.stands_alone,
        **found.per_point,
    )
    further: dict[str, Any] = _named(found, ids) | shapes | _periods(inputs, found)
    clusters = Clusters(
        cluster_id=ids,
        size=scores.sizes,
        weight=scores.weights,
        radius=radii,
        wcss=scores.wcss,
        silhouette=scores.silhouette,
        color=maps.colours(centres, transform.geodesic, lineage.colors(ids, before), scores.sizes),
        locations=centres,
        center=scores.centroids,
        features=transform.features(scores.centroids),
        jaccard=stable.jaccard if stable else None,
        drift=drift,
        zone=zones.zone,
        **further,
    )
    metrics = scores.overall | found.metrics | _extremes(clusters)
    metrics |= validity.join(inputs, [group.validity for group in of_groups])
    metrics |= pieces.join([group.validity for group in of_groups])
    if stable:
        metrics["stability"] = stable.adjusted_rand
    if before:
        metrics |= lineage.drift_metrics(assignments.cluster_id, drift, before)
    tables = found.tables | {"groups": [group.row for group in of_groups if group.row]}
    capabilities: list[str] = [*fit.algorithm.capabilities, *zones.capabilities]
    return Result(capabilities, assignments, clusters, metrics, history, tables)


def _score_group(
    algorithm: Algorithm, all_rows: int, group: Inputs, found: Clustering
) -> _GroupScores:
    spec, stable = group.spec, None
    valid = validity.measure(algorithm, group, found, len(group.rows) / all_rows)
    valid |= pieces.measure(group, found.labels)
    if spec.stability and found.refit:
        stable = stability(group.index, found.labels, found.refit, spec.stability, spec.seed)
    if not group.is_group:  # Its scores are those of the whole.
        return _GroupScores(stable, valid, None)
    metrics = {"n_points": float(len(group.rows))} | scores_of(group, found).overall
    metrics |= found.metrics | algorithm.measure(found) | valid
    if stable:
        metrics["stability"] = stable.adjusted_rand
    row = {"group_name": group.group_name, "resolved": found.chosen, "metrics": metrics}
    return _GroupScores(stable, valid, row)


def _join_stability(inputs: Inputs, parts: list[Stability]) -> Stability | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    means, jaccards, confidences = zip(*parts, strict=True)
    mean = float(np.average(means, weights=list(map(len, confidences))))
    return Stability(mean, np.concatenate(jaccards), groups.join_points(inputs, confidences))


def _group_clusters(inputs: Inputs, fit: Fit, ids: Ints) -> Ints | None:
    """The first cluster of each point's group, or NOISE. It tells groups apart in predictions."""
    if not inputs.spec.by or Capability.HIERARCHY not in fit.algorithm.capabilities:
        return None
    counts = np.array([part.n_clusters for part in fit.parts])
    firsts = lineage.relabel(np.where(counts > 0, counts.cumsum() - counts, NOISE), ids)
    each = [np.full(len(part.labels), id_) for part, id_ in zip(fit.parts, firsts, strict=True)]
    return groups.join_points(inputs, each)


def _named(found: Clustering, ids: Ints) -> dict[str, Any]:
    """The algorithm's columns for the clusters. With --by, a name starts with the group."""
    columns = {name: values.tolist() for name, values in found.per_cluster.items()}
    if "group_name" in columns:
        own = columns.get("name") or [f"#{id_}" for id_ in ids]
        titles = map(group_title, columns["group_name"])
        columns["name"] = [f"{title} {name}" for title, name in zip(titles, own, strict=True)]
    return columns


def _periods(inputs: Inputs, found: Clustering) -> dict[str, Any]:
    """Each cluster's first and last time."""
    if (times := inputs.rows.times) is None:
        return {}
    first, last = (np.full(found.n_clusters + 1, t) for t in (times.max(), times.min()))
    np.minimum.at(first, found.labels, times)  # The last entry is for noise.
    np.maximum.at(last, found.labels, times)
    ends = {"first_time": first, "last_time": last}
    return {name: values[:-1].view("M8[us]").tolist() for name, values in ends.items()}


def _shapes(inputs: Inputs, fit: Fit, history: CentroidHistory | None) -> dict[str, Shapes]:
    found, geodesic = fit.whole, inputs.transform.geodesic
    outlines = maps.outlines(inputs.rows.locations, found.labels, found.n_clusters, geodesic)
    if not history:
        return {"outline": outlines}
    territories = np.concatenate(list(map(_territories, inputs.groups, fit.parts)))
    paths = maps.paths(history.locations, geodesic)
    return {"outline": outlines, "territory": territories, "path": paths}


def _territories(group: Inputs, found: Clustering) -> Shapes:
    if not (found.centroids and found.centroids.has_territories):
        return np.full(found.n_clusters, None)
    centres = group.transform.locations(found.centroids.final)
    geodesic, prices = group.transform.geodesic, found.per_cluster.get("price")
    return maps.territories(group.rows.locations, found.labels, centres, geodesic, prices)


def _distances(inputs: Inputs, labels: Ints, centroids: Floats) -> Floats:
    if not len(centroids):
        return np.full(len(labels), np.nan)

    def measure(part: slice) -> Floats:
        return inputs.transform.distance(inputs.points[part], centroids.take(labels[part], axis=0))

    return np.where(labels == NOISE, np.nan, in_chunks(measure, len(labels)))


def _largest(values: Floats, labels: Ints, count: int) -> Floats:
    largest = np.zeros(count + 1)  # The last is for noise.
    np.fmax.at(largest, labels, values)
    return largest[:count]


def _extremes(clusters: Clusters) -> dict[str, float | None]:
    names = "smallest_size", "largest_size", "mean_radius", "largest_radius"
    size, radius = clusters.size, clusters.radius
    if not len(size):
        return dict.fromkeys(names)
    values = size.min(), size.max(), radius.mean(), radius.max()
    return dict(zip(names, map(float, values), strict=True))


def _on_the_map(history: History, transform: FeatureTransform) -> CentroidHistory:
    now = history.centroids
    return CentroidHistory(
        steps=history.steps,
        locations=transform.locations(now),
        features=transform.features(now),
        size=history.sizes.astype(np.int32),
        wcss=history.wcss,
        shift=transform.distance(now, np.concatenate([now[:1], now[:-1]])),
    )
