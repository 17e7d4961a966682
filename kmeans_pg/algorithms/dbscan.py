"""DBSCAN in space, or in space and time, at a given eps or at the best of a range."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.dbscan_rows import Gaps, Points, rows_of, shape_rows
from kmeans_pg.algorithms.density import DensityAlgorithm
from kmeans_pg.algorithms.interface import Capability, Clustering, Model, WarmStart
from kmeans_pg.errors import OptionError
from kmeans_pg.messages import Finding
from kmeans_pg.options import (
    Duration,
    Length,
    LengthRange,
    duration,
    length_or_range,
    option,
)
from kmeans_pg.words import digits

if TYPE_CHECKING:
    from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
    from kmeans_pg.compute.density import Choice
    from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree
    from kmeans_pg.compute.scores.stability import Sample
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Floats, Ints, Snapshot
    from kmeans_pg.spec import Spec

GAPS = "measures_gaps"  # A metric: 1 where eps is a gap between shapes.


@dataclass(frozen=True)
class DBSCAN(DensityAlgorithm):
    title = "DBSCAN"
    capabilities = Capability.NOISE, Capability.CORE_POINTS, Capability.TIME

    eps: Length | LengthRange | None = option(
        None,
        length_or_range,
        "DISTANCE|LOW..HIGH",
        "DBSCAN's radius, such as 25km, or a range to try. Between lines or polygons it is the "
        "gap, and 0 means touching. By default from the data.",
        is_length=True,
        depends_on=("weight", "location_share", "min_points", "within"),
    )
    within: Duration | None = option(
        None,
        duration,
        "SPAN",
        "DBSCAN: neighbours must also be this close in --time, such as 14d.",
        of_source=True,
    )

    def check(self, spec: Spec) -> None:
        if spec.time and not self.within:
            raise OptionError(
                "--time needs --within: how close in time two neighbours must be.",
                "Add a span such as --within 14d.",
            )
        if self.within and not spec.time:
            raise OptionError(
                "--within needs --time: the column that holds each row's time.",
                "Add --time COLUMN, or --unset within.",
            )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        findings = list(self.check_weights(inputs))
        if inputs.spec.features:
            findings.append(_meaning_of_eps(inputs))
        min_points = self.core_weight(inputs.mean_weight)
        rows = rows_of(inputs, self.within.microseconds if self.within else None)
        if isinstance(rows, Gaps):
            findings.append(messages.MEASURES_GAPS())
        if isinstance(self.eps, Length):
            found = self._at(inputs, rows, self.eps, min_points)
        elif kept := self._kept(rows, start):
            findings.append(messages.KEPT(option="eps", value=kept[0].json()))
            found = self._at(inputs, rows, *kept)
        elif self.within:
            found = self._in_time(inputs, rows, min_points)
        else:
            found = self._best(inputs, rows)
        return replace(found, findings=findings + found.findings)

    def measure(self, found: Clustering) -> dict[str, float | None]:
        return {"core_share": float(found.per_point["core"].mean())}

    def predict(self, model: Model, points: Floats, rows: Snapshot) -> Ints:
        transform, metrics = model.transform, model.metrics
        cores, new = transform.active(model.points), transform.active(points)
        eps, within = transform.to_straight(metrics["eps"]), round(metrics.get("within", 0) * 1e6)
        if model.shapes is not None:
            stored = shape_rows(transform, model.shapes, model.points, model.times)
            given = shape_rows(
                transform,
                compute.shapes.cleaning.shapes_of(rows, transform.geodesic),
                points,
                rows.times,
            )
            return compute.shapes.dbscan.predict(
                stored, cores, model.cluster_id, eps, within, given, new
            )
        times = model.times, within, rows.times
        return compute.dbscan.predict(cores, model.cluster_id, eps, new, *times)

    def _range(self, inputs: Inputs) -> tuple[float, float] | None:
        if not isinstance(self.eps, LengthRange):
            return None
        return inputs.measure(self.eps.low), inputs.measure(self.eps.high)

    def _kept(self, rows: Points | Gaps, start: WarmStart) -> tuple[Length, float] | None:
        """The eps and min_points that were chosen before, if eps still measures the same."""
        min_points, eps = self.min_points or start.chosen.get("min_points"), start.chosen.get("eps")
        if not min_points or eps is None or isinstance(rows, Gaps) != (GAPS in start.metrics):
            return None
        return cast(Length, length_or_range(eps)), min_points

    def _in_time(self, inputs: Inputs, rows: Points | Gaps, min_points: float) -> Clustering:
        """The spanning tree knows no time. A short span must not stretch eps across the map."""
        transform, span = inputs.transform, self._range(inputs)
        knee = compute.density.round_up(transform.from_straight(rows.k_distances(min_points).knee))
        timeless = rows_of(inputs, None).choose(self.min_points, span, transform).eps
        eps = max(min(knee, timeless), span[0] if span else 0)
        found = self._at(inputs, rows, _length(inputs, eps), min_points)
        how = messages.CHOSE_EPS_AT_KNEE if eps >= knee else messages.CHOSE_EPS_WITHOUT_TIME
        findings = [how(eps=found.chosen["eps"])]
        findings += [messages.EPS_AT_END(eps=found.chosen["eps"])] * (eps in (span or ()))
        return replace(found, findings=findings + found.findings)

    def _best(self, inputs: Inputs, rows: Points | Gaps) -> Clustering:
        span = self._range(inputs)
        choice = rows.choose(self.min_points, span, inputs.transform)
        eps, sweep = _length(inputs, choice.eps), choice.sweep
        found = self._at(inputs, rows, eps, choice.min_points, choice.tree)
        how = messages.CHOSE_EPS if sweep.score.any() else messages.CHOSE_EPS_AT_KNEE
        how = how if choice.eps else messages.CHOSE_TOUCHING
        findings = [how(eps=eps.json(), min_points=choice.min_points)]
        if span and sweep.best in (0, len(sweep.eps) - 1):
            findings.append(messages.EPS_AT_END(eps=eps.json()))
        tables = found.tables | {"eps_candidates": _candidates(choice)}
        return replace(found, tables=tables, findings=findings + found.findings)

    def _at(
        self,
        inputs: Inputs,
        rows: Points | Gaps,
        eps: Length,
        min_points: float,
        tree: SpanningTree | None = None,
    ) -> Clustering:
        transform, measured = inputs.transform, inputs.measure(eps)
        radius = transform.to_straight(measured)
        fit, curve = rows.fit(radius, min_points, tree), rows.k_distances(min_points)
        distances = list(map(transform.from_straight, curve.distance.tolist()))
        metrics: dict[str, float | None] = {"eps": measured, "min_points": min_points}
        metrics |= {"within": rows.within / 1e6} if self.within else {}
        return Clustering(
            fit.labels,
            per_point={"core": fit.core},
            tables={"k_distances": [{"share": curve.share.tolist(), "distance": distances}]},
            chosen={"eps": eps.json(), "min_points": min_points},
            metrics=metrics | ({GAPS: 1.0} if isinstance(rows, Gaps) else {}),
            findings=[] if fit.core.any() else [self._only_noise(inputs, eps)],
            refit=partial(_refit, transform, rows, radius, min_points),
        )

    def _only_noise(self, inputs: Inputs, eps: Length) -> Finding:
        is_bare = self.eps and eps.value and not eps.unit
        if is_bare and inputs.transform.locates and inputs.metres_per_unit:
            metres = eps.value * inputs.metres_per_unit
            return messages.EPS_LACKS_UNIT(metres=metres, value=eps.value)
        advice = "a larger --eps" + " or --within" * bool(self.within)
        return messages.ONLY_NOISE(title=self.title, at=f" at eps {eps.json()}", advice=advice)


def _length(inputs: Inputs, value: float) -> Length:
    """A distance in the unit of the space, as a user would type it."""
    if inputs.transform.surface and value >= 1000:
        return Length(float(Decimal(repr(value)) / 1000), "km")
    return Length(value, "m" if inputs.transform.surface else "")


def _candidates(choice: Choice) -> list[dict[str, Any]]:
    sweep = choice.sweep
    columns = {
        "eps": sweep.eps,
        "n_clusters": sweep.clusters,
        "noise_share": sweep.noise_share,
        "largest_share": sweep.largest_share,
        "score": sweep.score,
    }
    return [
        {name: values[i].item() for name, values in columns.items()}
        | {"min_points": choice.min_points, "chosen": i == sweep.best}
        for i in range(len(sweep.eps))
    ]


def _meaning_of_eps(inputs: Inputs) -> Finding:
    transform = inputs.transform
    if not transform.locates:
        return messages.EPS_IN_DEVIATIONS()
    unit = "m on the ground" if transform.geodesic else "units on the map"
    rates = ", ".join(
        messages.EXCHANGE_RATE.format(name=name, scale=digits(scale), unit=unit)
        for name, scale in zip(inputs.spec.features, transform.scales, strict=True)
        if transform.counts(scale)
    )
    return messages.EPS_WITH_FEATURES(rates=rates or "here, place alone")


def _refit(
    transform: FeatureTransform,
    rows: Points | Gaps,
    radius: float,
    min_points: float,
    sample: Sample,
    seed: int,
) -> Ints:
    held = rows.take(sample, sample.of(transform.active(sample.points)))
    return held.fit(radius, min_points * compute.scores.SHARE_HELD).labels
