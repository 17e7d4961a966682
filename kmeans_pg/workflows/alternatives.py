"""Fitting a stored version again at the next best values of k and eps, for its report."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kmeans_pg import progress
from kmeans_pg.algorithms.interface import WarmStart
from kmeans_pg.outputs.report.data import Alternative, ResultData
from kmeans_pg.records import NOISE, Header, Snapshot
from kmeans_pg.spec import Spec

OTHERS = 2
MOST_POINTS = 2_000_000  # More would make the report take minutes.
APART = 1.4  # Values nearer than this ratio give much the same map.

Rows = list[dict[str, Any]]


class Values(NamedTuple):
    algorithm: str
    option: str
    values: list[float]  # The published one comes first.


def choose(version: Header, results: dict[str, ResultData], k_candidates: Rows) -> list[Values]:
    """For each option that was chosen from a range, its published value and the best others."""
    spec = Spec.parse(version.spec)
    if spec.by or version.n_points > MOST_POINTS:
        return []
    return [
        Values(name, option, values)
        for name, result in results.items()
        if not getattr(spec.algorithm(name), "limits", None)  # Each such fit may take minutes.
        for option, values in _best(result, [c for c in k_candidates if c["algorithm"] == name])
    ]


def fit(
    version: Header,
    rows: Snapshot,
    metres_per_unit: float | None,
    results: dict[str, ResultData],
    wanted: list[Values],
) -> list[Alternative]:
    from kmeans_pg import pipeline
    from kmeans_pg.compute import maps
    from kmeans_pg.pipeline.rows import positions

    progress.step("Fitting the other good choices")
    inputs = pipeline.prepare(rows, Spec.parse(version.spec), metres_per_unit)
    order, found = positions(rows.ids, inputs.rows.ids), []
    for name, option, (published, *others) in wanted:
        result = results[name]
        own = [Alternative(name, option, published, True, np.int32(1) * result.rank, result.colors)]
        for value in others:
            algorithm = Spec.parse(version.spec | {option: value}).algorithm(name)
            labels = algorithm.fit(inputs, WarmStart({})).labels[order]
            clusters, first, sizes = np.unique(labels, return_index=True, return_counts=True)
            real = clusters != NOISE  # One point of each cluster tells which are neighbours.
            places, geodesic = rows.locations[first[real]], inputs.transform.geodesic
            colors = maps.colours(places, geodesic, None, sizes[real].astype(np.int32))
            own.append(Alternative(name, option, value, False, labels, colors))
        found += sorted(own, key=lambda alternative: alternative.value)
    return found


def _best(result: ResultData, ks: Rows) -> Iterator[tuple[str, list[float]]]:
    """Each option with its published value first. What a criterion picks comes before the rest."""
    ks = sorted(ks, key=lambda c: (not c["chosen"], not c["picked_by"], -(c["silhouette"] or -1)))
    epses = sorted(result.eps_candidates, key=lambda c: (not c["chosen"], -c["score"]))
    for option, ranked, size in (("k", ks, "k"), ("eps", epses, "n_clusters")):
        values: list[float] = []
        for value in (c[option] for c in ranked if c["chosen"] or c[size] > 1):
            if all(max(value, other) >= APART * min(value, other) for other in values):
                values.append(value)
        if len(values) > 1:
            yield option, values[: 1 + OTHERS]
