"""Working on each group of rows, and joining the groups' clusterings into one."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import messages, progress
from kmeans_pg.algorithms.interface import Centroids, Clustering
from kmeans_pg.compute.kmeans import History, kept_steps
from kmeans_pg.compute.runtime.threads import run_tasks
from kmeans_pg.errors import DataError
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.records import NOISE
from kmeans_pg.words import group_title

T = TypeVar("T")
R = TypeVar("R")


def for_each(inputs: Inputs, function: Callable[[Inputs, T], R], items: Sequence[T]) -> list[R]:
    """`function` of each group and its item, in parallel."""
    tasks = list(zip(inputs.groups, items, strict=True))
    # The largest go first, so that the threads finish together.
    order = np.argsort([-len(group.rows) for group, _ in tasks], kind="stable")
    results = run_tasks(_in_group, function, [tasks[i] for i in order])
    return [results[i] for i in order.argsort()]


def _in_group(function: Callable[[Inputs, T], R], task: tuple[Inputs, T]) -> R:
    group, item = task
    if not group.is_group:
        return function(group, item)
    try:
        if group.rows.weights is not None and not group.rows.weights.any():
            raise DataError("Every weight is 0.", "Leave the group out with --where.")
        with progress.muted():
            return function(group, item)
    except DataError as error:
        where = f"In group {group_title(group.group_name)}"
        raise DataError(f"{where}: {error.message}", error.hint) from None


def join_points(inputs: Inputs, values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Put the values of each group's rows in the order of all rows."""
    if len(values) == 1:
        return values[0]
    joined = np.empty(len(inputs.rows), values[0].dtype)
    for group, own in zip(inputs.groups, values, strict=True):
        joined[group.positions] = own
    return joined


def join(inputs: Inputs, parts: list[Clustering]) -> Clustering:
    """One clustering of all rows. Of metrics and choices, it has those that all groups share."""
    first, names = parts[0], [group.group_name for group in inputs.groups]
    if not inputs.spec.by:
        return first
    counts = [part.n_clusters for part in parts]
    labels = [
        np.where(part.labels == NOISE, NOISE, part.labels + offset).astype(np.int32)
        for part, offset in zip(parts, np.cumsum([0, *counts[:-1]]), strict=True)
    ]
    per_cluster = {
        column: np.concatenate([part.per_cluster[column] for part in parts])
        for column in first.per_cluster
    }
    tables: dict[str, list[dict[str, Any]]] = {}
    for name, part in zip(names, parts, strict=True):
        for table, rows in part.tables.items():
            tables.setdefault(table, []).extend(row | {"group_name": name} for row in rows)
    return Clustering(
        join_points(inputs, labels),
        first.centroids and _join_centroids([part.centroids for part in parts if part.centroids]),
        {c: join_points(inputs, [part.per_point[c] for part in parts]) for c in first.per_point},
        per_cluster | {"group_name": np.repeat(names, counts)},
        tables,
        chosen=_shared([part.chosen for part in parts]),
        metrics=_shared([part.metrics for part in parts]) | {"n_groups": len(parts)},
        findings=messages.merge_groups({n: p.findings for n, p in zip(names, parts, strict=True)}),
        is_warm_started=any(part.is_warm_started for part in parts),
    )


def _shared(values: list[dict[str, Any]]) -> dict[str, Any]:
    first = values[0]
    return {name: first[name] for name in first if all(v.get(name) == first[name] for v in values)}


def _join_centroids(parts: list[Centroids]) -> Centroids:
    """All groups step together, and one that has finished stays where it is."""
    histories = [part.history for part in parts]
    turns = kept_steps(max(map(len, histories)), sum(len(part.final) for part in parts))
    kinds = [{h.steps[turn] for h in histories if turn < len(h.steps)} for turn in turns.tolist()]
    arrays = [
        np.concatenate([getattr(h, field)[turns.clip(max=len(h) - 1)] for h in histories], axis=1)
        for field in ("centroids", "sizes", "wcss")
    ]
    steps = tuple("relocate" if "relocate" in kind else min(kind) for kind in kinds)
    return Centroids(
        History(steps, *arrays),
        parts[0].metric,
        converged=all(part.converged for part in parts),
    )
