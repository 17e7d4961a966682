"""What each cluster's rows are like, in the features and in the columns of --describe."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.compute.scores import profiles
from kmeans_pg.compute.scores.profiles import Columns, Partition
from kmeans_pg.pipeline import groups
from kmeans_pg.pipeline.fitting import Fit
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.records import NOISE, PROFILE_NUMBERS, Floats, Result, is_time


def add_profiles(inputs: Inputs, fits: dict[str, Fit], results: dict[str, Result]) -> None:
    """Give each result its table "profiles": for each column, a row of arrays."""
    rows = inputs.rows
    features = () if rows.features is None else rows.features.T
    columns = dict(zip(inputs.spec.features, features, strict=True))
    columns |= {name: values for name, values in rows.described.items() if name not in columns}
    if not columns:
        return
    progress.step("Profiling the clusters")
    names = np.array([group.group_name or None for group in inputs.groups], object)
    numbers = [np.full(len(group.rows), i, np.int32) for i, group in enumerate(inputs.groups)]
    whole = Partition(groups.join_points(inputs, numbers), np.arange(len(names)))
    partitions = [_partition(fit, whole) for fit in fits.values()]
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    found = in_threads(partial(_profile, weights, whole, partitions), list(columns.values()))
    for result, partition, *own in zip(results.values(), partitions, *found, strict=True):
        of_parts = {
            "cluster_id": np.append(result.clusters.cluster_id, np.full(len(names), NOISE, "i4")),
            "group_name": names[partition.groups],
            "size": np.bincount(partition.parts, minlength=len(partition.groups)).astype(np.int32),
        }
        result.tables["profiles"] = [
            {"position": i, "column_name": name, "kind": kind} | _stored(entries, of_parts)
            for i, (name, (kind, entries)) in enumerate(zip(columns, own, strict=True))
        ]


def _partition(fit: Fit, whole: Partition) -> Partition:
    """The clusters, and after them the noise of each group."""
    labels, counts = fit.whole.labels, [part.n_clusters for part in fit.parts]
    parts = np.where(labels == NOISE, fit.whole.n_clusters + whole.parts, labels)
    return Partition(parts, np.append(whole.groups.repeat(counts), whole.groups))


def _profile(
    weights: Floats, whole: Partition, partitions: list[Partition], values: NDArray[Any]
) -> list[tuple[str, Columns]]:
    """The column's kind and entries, for each partition."""
    if values.dtype.kind == "S":
        texts, codes = np.unique(values, return_inverse=True)
        commonest = list(profiles.of_categories(codes, weights, whole, partitions))
        for entries in commonest:
            entries["category"] = _decoded(texts[entries.pop("code")])
        return [("category", entries) for entries in commonest]
    kind = "number"
    if values.dtype.kind == "i":
        kind, values = "time", np.where(is_time(values), values / 1e6, np.nan)
    found = profiles.of_numbers(np.ascontiguousarray(values), weights, whole, partitions)
    return [(kind, entries) for entries in found]


def _decoded(texts: NDArray[np.bytes_]) -> NDArray[np.object_]:
    return np.array([text.decode(errors="replace") or None for text in texts.tolist()], object)


def _stored(entries: Columns, of_parts: Columns) -> dict[str, Any]:
    """The entries of those parts that have rows. Text goes in lists."""
    parts = entries["part"]
    arrays = {name: values[parts] for name, values in of_parts.items()} | entries
    kept = {name: values[arrays["size"] > 0] for name, values in arrays.items() if name != "part"}
    lists = {name: values.tolist() for name, values in kept.items() if values.dtype == object}
    return dict.fromkeys(("category", *PROFILE_NUMBERS)) | kept | lists
