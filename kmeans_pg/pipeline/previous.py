"""The previous version, as the next one needs it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.algorithms.interface import WarmStart
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.options import Options
from kmeans_pg.pipeline.edits import Edits
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.pipeline.kept_choices import CHANGED, ROWS
from kmeans_pg.pipeline.rows import grouped, positions, unchanged
from kmeans_pg.records import ABSENT, Flags, Floats, Ints, Snapshot


@dataclass(frozen=True)
class PreviousResult:
    """One algorithm's result, with m clusters."""

    assigned: Ints  # The cluster id of each row, or NOISE, or ABSENT.
    cluster_id: Ints  # (m,)
    centers: Floats  # (m, d)
    colors: list[str]
    groups: NDArray[np.str_]  # (m,): empty text without --by
    transform: FeatureTransform  # That of `centers`.
    is_same_space: bool
    is_start: bool  # Whether a search may start from `centers`.
    chosen: dict[str, Options]  # By group: the choices that still hold.
    metrics: dict[str, dict[str, float | None]]  # By group, with n_points.
    stayed: Flags | None = None  # Which rows were there, at about that place. None if all.

    @cached_property
    def locations(self) -> Floats | None:
        """The centroids on the map, if that is still the same."""
        usable = self.is_same_space and len(self.cluster_id)
        return self.transform.locations(self.centers) if usable else None

    def warm_start(self, group: Inputs) -> WarmStart:
        chosen = self.chosen.get(group.group_name, {})
        metrics = self._metrics_for(group)
        if not self.is_start or (own := self._clusters.get(group.group_name)) is None:
            return WarmStart(chosen, metrics=metrics)
        centers = self.centers[own]
        if group.transform != self.transform:  # The scaling of attributes follows the rows.
            centers = group.transform.embed(
                self.transform.locations(centers), self.transform.features(centers)
            )
        labels = np.full(self.cluster_id.max() + 3, -1, np.int32)  # And NOISE and ABSENT.
        labels[self.cluster_id[own]] = np.arange(len(own))
        assigned = self.assigned[group.positions] if group.is_group else self.assigned
        return WarmStart(chosen, centers, labels[assigned], metrics)

    def _metrics_for(self, group: Inputs) -> dict[str, float | None]:
        """The group's metrics, with the rows that have now come or gone added to the count."""
        metrics = self.metrics.get(group.group_name, {})
        before, now = int(metrics.get("n_points") or 0), len(group.rows)
        stayed = min(before, now)
        if self.stayed is not None:
            own = self.stayed[group.positions] if group.is_group else self.stayed
            stayed = min(before, int(own.sum()))
        changed = (metrics.get(CHANGED) or 0) + (before - stayed) + (now - stayed)
        return metrics | {ROWS: metrics.get(ROWS) or before, CHANGED: changed}

    @cached_property
    def _clusters(self) -> dict[str, NDArray[np.intp]]:
        return grouped(self.groups)


@dataclass(frozen=True)
class Previous:
    """For a first version, it is empty."""

    results: dict[str, PreviousResult] = field(default_factory=dict)
    next_ids: dict[str, int] = field(default_factory=dict)  # By algorithm: the first unused id.
    drift: dict[str, float | None] = field(default_factory=dict)  # Of the rows themselves.
    unchanged: NDArray[np.intp] | None = None  # Where each row stands in that version, or -1.
    edits: Edits | None = None  # None if the rows are the same.

    def moved_to(
        self, rows: Snapshot, before: Snapshot, find_edits: Callable[[NDArray[np.intp]], Edits]
    ) -> "Previous":
        """The same, for other rows than those `before`, which it was made of."""
        stood = positions(rows.ids, before.ids)
        stayed = stood >= 0
        steps = np.abs(rows.locations - before.locations.take(stood, axis=0))
        shifts = np.maximum(*steps.T)[stayed]
        # A row that moves as far as the rows are spread is, for a choice, another row.
        near = stayed.copy()
        near[stayed] = shifts <= before.locations[:: 1 + len(before) // 50_000].std(axis=0).max()
        drift: dict[str, float | None] = {
            "points_added": int((~stayed).sum()),
            "points_removed": len(before) - int(stayed.sum()),
            "points_moved": int(np.count_nonzero(shifts)) if rows.srid == before.srid else None,
        }
        results = {
            name: replace(
                result, assigned=np.append(result.assigned, np.int32(ABSENT))[stood], stayed=near
            )
            for name, result in self.results.items()
        }
        same = unchanged(rows, before, stood)
        edits = find_edits(np.where(same < 0, stood, -1))
        return Previous(results, self.next_ids, drift, same, edits)
