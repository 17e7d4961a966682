"""DBSCAN, with eps from the k-distance curve unless it is given."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_UP, Context
from functools import partial
from typing import TYPE_CHECKING

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.density import DensityAlgorithm
from kmeans_pg.algorithms.interface import Capability, Clustering, Model, WarmStart
from kmeans_pg.messages import Finding
from kmeans_pg.options import Length, length, option

if TYPE_CHECKING:
    from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
    from kmeans_pg.compute.index import Index
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Floats, Ints


@dataclass(frozen=True)
class DBSCAN(DensityAlgorithm):
    title = "DBSCAN"
    capabilities = Capability.NOISE, Capability.CORE_POINTS

    eps: Length | None = option(
        None,
        length,
        "DISTANCE",
        "DBSCAN's radius, such as 25km. By default from the data.",
        is_length=True,
        depends_on=("weight", "location_share", "min_points"),
    )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        transform, min_points = inputs.transform, self.core_weight(inputs)
        findings = list(self.check_weights(inputs))
        if inputs.spec.features:
            findings.append(_meaning_of_eps(inputs))
        curve = compute.dbscan.k_distances(inputs.active, min_points)
        if self.eps:
            eps = self.eps
        elif kept := start.chosen.get("eps"):
            eps = length(kept)
            findings.append(messages.KEPT(option="eps", value=kept))
        else:
            eps = _rounded(transform, curve.knee)
            findings.append(messages.CHOSE_EPS(eps=eps.json()))
        radius = transform.to_straight(inputs.measure(eps))
        fit = compute.dbscan.fit(inputs.active, radius, min_points)
        if not fit.core.any():
            findings.append(self._only_noise(inputs, eps))
        chosen = {"eps": eps.json(), "min_points": min_points}
        if inputs.is_group and not self.eps and inputs.active.unique.weights.sum() < min_points:
            del chosen["eps"]  # So small a group has no knee, and must choose again once it grows.
        distances = list(map(transform.from_straight, curve.distance.tolist()))
        return Clustering(
            fit.labels,
            per_point={"core": fit.core},
            tables={"k_distances": [{"share": curve.share.tolist(), "distance": distances}]},
            chosen=chosen,
            metrics={"eps": inputs.measure(eps), "min_points": min_points},
            findings=findings,
            refit=partial(_refit, transform, radius, min_points),
        )

    def measure(self, found: Clustering) -> dict[str, float | None]:
        return {"core_share": float(found.per_point["core"].mean())}

    def predict(self, model: Model, points: Floats) -> Ints:
        transform, cores, ids, metrics = model
        radius = transform.to_straight(metrics["eps"])
        return compute.dbscan.predict(
            transform.active(cores), ids, radius, transform.active(points)
        )

    def _only_noise(self, inputs: Inputs, eps: Length) -> Finding:
        if self.eps and not eps.unit and inputs.transform.locates and inputs.metres_per_unit:
            metres = eps.value * inputs.metres_per_unit
            return messages.EPS_LACKS_UNIT(metres=metres, value=eps.value)
        at = f" at eps {eps.json()}"
        return messages.ONLY_NOISE(title=self.title, at=at, advice="a larger --eps")


def _rounded(transform: FeatureTransform, radius: float) -> Length:
    """Three digits can be typed back in. Rounding up keeps the points at the radius within it."""
    rounded = Context(3, ROUND_UP).create_decimal(transform.from_straight(radius))
    if transform.surface and rounded >= 1000:
        return Length(float(rounded / 1000), "km")
    return Length(float(rounded), "m" if transform.surface else "")


def _meaning_of_eps(inputs: Inputs) -> Finding:
    transform = inputs.transform
    if not transform.locates:
        return messages.EPS_IN_DEVIATIONS()
    unit = "m on the ground" if transform.geodesic else "units on the map"
    rates = ", ".join(
        messages.EXCHANGE_RATE.format(name=name, scale=scale, unit=unit)
        for name, scale in zip(inputs.spec.features, transform.scales, strict=True)
        if transform.counts(scale)
    )
    return messages.EPS_WITH_FEATURES(rates=rates or "here, place alone")


def _refit(
    transform: FeatureTransform, radius: float, min_points: float, sample: Index, seed: int
) -> Ints:
    min_points *= compute.scores.SHARE_HELD
    return compute.dbscan.fit(sample.of(transform.active(sample.points)), radius, min_points).labels
