"""HDBSCAN, for data whose density varies too much for one eps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.density import DensityAlgorithm
from kmeans_pg.algorithms.interface import Capability, Clustering, WarmStart

if TYPE_CHECKING:
    from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
    from kmeans_pg.compute.index import Index
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Ints
    from kmeans_pg.spec import Spec


@dataclass(frozen=True)
class HDBSCAN(DensityAlgorithm):
    title = "HDBSCAN"
    capabilities = (Capability.NOISE,)

    def check(self, spec: Spec) -> None:
        compute.hdbscan.library()

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        smallest = max(2, round(self.core_weight(inputs) / inputs.mean_weight))
        refit = partial(_refit, inputs.transform, smallest, len(inputs.rows))
        findings = list(self.check_weights(inputs))
        if inputs.rows.weights is not None:
            findings.append(messages.HDBSCAN_IGNORES_WEIGHT(rows=smallest))
        return Clustering(refit(inputs.index, 0), findings=findings, refit=refit)


def _refit(transform: FeatureTransform, smallest: int, n: int, sample: Index, seed: int) -> Ints:
    """A fit of some or all of the n rows."""
    smallest = max(2, round(smallest * len(sample.points) / n))
    return compute.hdbscan.fit(transform.active(sample.points), smallest)
