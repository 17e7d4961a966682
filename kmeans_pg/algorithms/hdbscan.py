"""HDBSCAN, for data whose density varies too much for one eps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.density import DensityAlgorithm
from kmeans_pg.algorithms.interface import Capability, Clustering, Model, WarmStart
from kmeans_pg.options import option, positive

if TYPE_CHECKING:
    from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
    from kmeans_pg.compute.density.hdbscan import HdbscanFit
    from kmeans_pg.compute.index import Index
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Floats, Ints, Snapshot


@dataclass(frozen=True)
class HDBSCAN(DensityAlgorithm):
    title = "HDBSCAN"
    capabilities = Capability.NOISE, Capability.HIERARCHY

    min_cluster_size: float | None = option(
        None,
        positive,
        "N",
        "HDBSCAN's smallest cluster; with --weight, its weight. "
        "By default --min-points, or else the square root of the number of rows.",
    )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        transform, min_points = inputs.transform, self.core_weight(inputs.mean_weight)
        fit, findings = self.fit_index(inputs.active, min_points), list(self.check_weights(inputs))
        if not len(fit.birth_eps):
            advice = "a smaller --min-cluster-size"
            findings.append(messages.ONLY_NOISE(title=self.title, at="", advice=advice))
        return Clustering(
            fit.labels,
            per_point={"strength": fit.strengths},
            per_cluster={"persistence": fit.persistence, "birth_eps": fit.birth_eps},
            metrics={"min_points": min_points, "min_cluster_size": fit.min_cluster_size},
            findings=findings,
            refit=partial(_refit, transform, min_points, fit.min_cluster_size),
        )

    def fit_index(self, index: Index, min_points: float) -> HdbscanFit:
        tree = compute.density.spanning_tree(index, min_points)
        return compute.density.hdbscan.fit(tree, self.min_cluster_size or self.min_points)

    def predict(self, model: Model, points: Floats, rows: Snapshot) -> Ints:
        assert model.radii is not None
        fitted, new = map(model.transform.active, (model.points, points))
        return compute.density.hdbscan.predict(fitted, model.cluster_id, model.radii, new)


def _refit(
    transform: FeatureTransform, min_points: float, smallest: float, sample: Index, seed: int
) -> Ints:
    share, index = compute.scores.SHARE_HELD, sample.of(transform.active(sample.points))
    tree = compute.density.spanning_tree(index, min_points * share)
    return compute.density.hdbscan.fit(tree, smallest * share).labels
