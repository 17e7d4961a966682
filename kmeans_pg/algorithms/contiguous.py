"""Contiguous zones: as tight as k-means can make them while each stays in one piece on the map."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.interface import Capability, Clustering, Model, WarmStart
from kmeans_pg.algorithms.partitioning import Partitioning
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.input_limits import MAX_AREAS
from kmeans_pg.messages import Finding
from kmeans_pg.words import count, id_list

if TYPE_CHECKING:
    from kmeans_pg.compute.kmeans import Dataset
    from kmeans_pg.compute.kmeans import KMeans as Estimator
    from kmeans_pg.compute.selection import AutomaticChoice
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Flags, Floats, Ints, Snapshot
    from kmeans_pg.spec import Spec


@dataclass(frozen=True)
class Contiguous(Partitioning):
    title = "contiguous clustering"
    capabilities = Capability.CONTIGUOUS, Capability.ZONES

    @property
    def seeks_most(self) -> bool:
        return bool(self.min_size or self.min_weight) and not self.k

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if self.max_radius:
            raise OptionError(
                "Contiguous zones cannot keep to --max-radius.",
                "Limit their size or weight instead, or leave contiguous out of --algorithms.",
            )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        if len(inputs.rows) > MAX_AREAS:
            raise DataError(
                f"There are {len(inputs.rows):,} rows; the limit for contiguous zones is "
                f"{MAX_AREAS:,}.",
                "Cluster them in groups with --by, or use k-means.",
            )
        solved = self.solve(inputs, start)
        findings = [*_how_joined(inputs), *solved.findings]
        return solved.clustering(findings=findings, refit=solved.model.refitter(solved.k))

    def predict(self, model: Model, points: Floats, rows: Snapshot) -> Ints:
        """The zone that a row lies in on the map, whatever its attributes."""
        found = compute.zones.nearest_areas(model.points, model.shapes, rows.locations, rows.shapes)
        return model.cluster_id[found]

    def _estimator(self, inputs: Inputs, ignored: Flags | None) -> Estimator:
        spec, transform, neighbours = inputs.spec, inputs.transform, inputs.neighbours
        options = compute.kmeans.FitOptions(seed=spec.seed, restarts=self.restarts)
        areas = compute.zones.Areas(
            neighbours.area_of, neighbours.pairs, len(transform.scales), spec.location_share
        )
        return compute.zones.Zoning(
            inputs.index,
            options,
            areas,
            self.constraints(inputs),
            surface=transform.surface,
            ignored=ignored,
        )

    def _most_clusters(self, inputs: Inputs, model: Estimator) -> int:
        return model.max_k

    def _automatic(self, dataset: Dataset, model: Estimator) -> AutomaticChoice:
        assert isinstance(model, compute.zones.Zoning)
        if not model.areas.n_features:  # By location alone, natural clusters are contiguous.
            return super()._automatic(dataset, model)
        return compute.zones.ZoneChoice(dataset, model.options.seed, model.graph)


def _how_joined(inputs: Inputs) -> Iterator[Finding]:
    """Where zones may hold shapes that do not touch."""
    neighbours, ids = inputs.neighbours, inputs.rows.ids
    if inputs.rows.shapes is None or not len(neighbours.links):
        return
    if neighbours.is_triangulated:
        yield messages.SHAPES_APART()
        return
    ends = ids[neighbours.first_rows[neighbours.links]].tolist()
    links = id_list([f"{island.decode()} (to {other.decode()})" for island, other in ends])
    yield messages.ISLANDS(islands=count(len(ends), "island"), links=links)
