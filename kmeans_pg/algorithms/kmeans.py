"""k-means, with or without limits: for one k, the best of a range, or the fewest clusters."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.interface import Capability, Centroids, Clustering, Model, WarmStart
from kmeans_pg.algorithms.limits import Limits
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.input_limits import MAX_HISTORY
from kmeans_pg.messages import Finding
from kmeans_pg.options import Span, flag, number, one_of, option, span, spell, whole
from kmeans_pg.words import count

if TYPE_CHECKING:
    from kmeans_pg.compute.constraints.prices import Pricing
    from kmeans_pg.compute.index import Index
    from kmeans_pg.compute.kmeans import Dataset, Fit
    from kmeans_pg.compute.kmeans import KMeans as Estimator
    from kmeans_pg.compute.scores.stability import Refit, Sample
    from kmeans_pg.compute.selection import AutomaticChoice, Sweep
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Flags, Floats, Ints, Snapshot
    from kmeans_pg.spec import Spec

DEFAULT_RANGE = Span(2, 20)  # The automatic choice looks further.
MOST_SPLIT = 0.05  # The share of rows that may lie outside their territory.


@dataclass
class _Solved:
    """A fit, and how its k came about."""

    fit: Fit
    swept: Sweep | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class KMeans(Limits):
    title = "k-means"
    capabilities = Capability.CENTROIDS, Capability.HISTORY, Capability.TERRITORIES

    k: Span | None = option(
        None,
        span,
        "K|LOW..HIGH",
        "How many clusters, or a range to try. By default chosen, or the fewest under a limit.",
        depends_on=("weight", "location_share", "metric", *Limits.NAMES),
        chosen_by=("choose",),
    )
    choose: str = option(
        "auto",
        one_of("auto", "silhouette", "elbow", "gap"),
        "CRITERION",
        "How to choose k: auto, silhouette, elbow or gap.",
    )
    init: str = option(
        "search",
        one_of("search", "k-means++", "random", "farthest"),
        "START",
        "search, or plain Lloyd from k-means++, random or farthest.",
    )
    restarts: int = option(1, whole(1, 1000), "N", "Keep the best of this many fits.")
    tol: float | None = option(
        None,
        number(0, 1e100),
        "X",
        "Stop when the centroids' shifts sum to less than this.",
        is_length=True,
    )
    max_iter: int = option(500, whole(1, MAX_HISTORY), "N", "Stop after this many steps.")
    metric: str = option(
        "euclidean",
        one_of("euclidean", "manhattan"),
        "METRIC",
        "euclidean, or on the plane manhattan (k-medians).",
    )

    @property
    def seeks_fewest(self) -> bool:
        return self.has_upper_limit and not self.k

    @property
    def chooses_k(self) -> bool:
        """Whether k is picked from a range."""
        return self.k.low < self.k.high if self.k else not self.seeks_fewest

    def check(self, spec: Spec) -> None:
        self.check_limits(weighted=bool(spec.weight))
        if self.k and self.k.high * self.max_iter > MAX_HISTORY:
            raise OptionError(
                f"k times --max-iter may be at most {MAX_HISTORY:,}, as every step is stored.",
                f"Give a --max-iter of at most {MAX_HISTORY // self.k.high:,}.",
            )
        if self.limits and self.chooses_k and self.choose == "gap":
            limit = flag(next(iter(self.limits)))
            raise OptionError(
                f"The gap statistic compares with uniform points, to which {limit} does not apply.",
                "Choose by auto, silhouette or elbow.",
            )
        if self.seeks_fewest and self.init != "search":
            raise OptionError(
                f"--init {self.init} needs a -k: only the search finds the fewest clusters."
            )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        findings: list[Finding] = []
        # Outliers take part where k is given, where limits must hold for every row, and where a
        # kept k was chosen with them.
        is_kept_with = "k" in start.chosen and "outliers_ignored" not in start.metrics
        may_ignore = self.chooses_k and not self.limits and not is_kept_with
        ignores_outliers = may_ignore and inputs.outliers.any()
        with self.asking_for_the_unit(inputs):
            index = inputs.index.ignoring(inputs.outliers) if ignores_outliers else inputs.index
            model = self._estimator(inputs, index)
            solved = self._solve(inputs, model, start, findings)
        fit, k = solved.fit, len(solved.fit.centroids)
        if self.init == "search" and self.metric == "euclidean":
            fit = compute.kmeans.with_first_iterations(model.dataset, fit)
        if "k_evidence" not in solved.metrics:
            dataset = self._without_outliers(inputs, model)
            solved.metrics["k_evidence"] = compute.selection.k_evidence(
                dataset, k, inputs.spec.seed
            )
        if may_ignore:
            solved.metrics["outliers_ignored"] = int(inputs.outliers.sum())
        refit: Refit = model.refitter(k)
        if ignores_outliers:
            refit = partial(_refit_without, inputs.outliers, model.refitter(k))
        has_territories = not inputs.spec.features and self.metric == "euclidean"
        per_cluster = {}
        if self.limits:
            assert isinstance(model, compute.constraints.ConstrainedKMeans)
            pricing = model.pricing(fit)
            per_cluster["price"] = pricing.prices.values
            if pricing.prices.weight:
                solved.metrics["price_weight"] = pricing.prices.weight
            if pricing.misses:
                findings.append(messages.SPLIT_ROWS(rows=count(pricing.misses, "row")))
            if has_territories and (reason := _why_no_territories(pricing, len(fit.labels))):
                has_territories = False
                findings.append(messages.NO_TERRITORIES(reason=reason))
        return Clustering(
            fit.labels,
            Centroids(fit.history, self.metric, fit.converged, has_territories, fit.warm_started),
            per_cluster=per_cluster,
            tables={"candidates": _candidates(solved.swept)} if solved.swept else {},
            chosen={"k": k},
            metrics=self.measured_limits(inputs) | solved.metrics,
            findings=[*findings, *self._remarks(inputs, fit)],
            refit=refit,
        )

    def measure(self, found: Clustering) -> dict[str, float | None]:
        assert found.centroids
        steps = len(found.centroids.history)
        return {"iterations": steps - 1, "converged": float(found.centroids.converged)}

    def predict(self, model: Model, points: Floats, rows: Snapshot) -> Ints:
        transform, centers, ids, metrics, *_ = model
        if model.prices is None or not (model.prices.any() or "max_radius" in metrics):
            return ids[compute.kmeans.nearest(points, centers, self.metric)]
        prices = compute.constraints.Prices(model.prices, metrics.get("price_weight"))
        space = transform, metrics.get("max_radius"), self.metric
        return compute.constraints.predict(points, rows.weights, centers, ids, prices, *space)

    def _estimator(self, inputs: Inputs, index: Index) -> Estimator:
        transform = inputs.transform
        options = compute.kmeans.FitOptions(
            self.init, inputs.spec.seed, self.restarts, self.tol, self.max_iter, self.metric
        )
        if not self.limits:
            return compute.kmeans.KMeans(index, options, surface=transform.surface)
        return compute.constraints.ConstrainedKMeans(
            index,
            options,
            self.constraints(inputs),
            surface=transform.surface,
            n_features=len(transform.scales),
            ids=inputs.rows.ids,
        )

    def _without_outliers(self, inputs: Inputs, model: Estimator) -> Dataset:
        if not inputs.outliers.any():
            return model.dataset
        return compute.kmeans.Dataset.of(inputs.inliers.index, surface=inputs.transform.surface)

    def _solve(
        self, inputs: Inputs, model: Estimator, start: WarmStart, findings: list[Finding]
    ) -> _Solved:
        centroids, labels = start.centroids, start.labels
        warm = None if centroids is None else compute.kmeans.WarmStart(centroids, labels)
        if self.seeks_fewest:
            fit = model.fit(None, warm)
            findings.append(
                messages.FEWEST_CLUSTERS(limits=spell(self.limits), k=len(fit.centroids))
            )
            return _Solved(fit)
        ks = self._range(inputs, model, findings)
        if self.chooses_k and (kept := start.chosen.get("k")) in ks:
            try:
                fit = model.fit(kept, warm)
            except compute.kmeans.NoSolutionError:
                findings.append(messages.KEPT_K_FAILS(k=kept))
            else:
                findings.append(messages.KEPT(option="k", value=kept))
                natural = start.metrics.get("natural_k")
                return _Solved(fit, None, {} if natural is None else {"natural_k": natural})
        if len(ks) == 1:
            return _Solved(model.fit(ks[0], warm))
        # The gap statistic would take most of the time of a small group.
        with_gap = self.choose == "gap" or not (self.limits or inputs.is_group)
        sweep = partial(
            compute.selection.sweep,
            model,
            choose=self.choose,
            with_gap=with_gap,
            index=inputs.index,
            warm_start=warm,
        )
        if self.choose != "auto":
            swept = sweep(ks)
            findings += _how_chosen(swept, self.choose, model.dataset.n_unique)
            return _Solved(swept.fit, swept)
        dataset = self._without_outliers(inputs, model)
        auto = compute.selection.AutomaticChoice(dataset, inputs.spec.seed)
        shown = auto.most_parts if inputs.is_group else DEFAULT_RANGE.high - 1
        swept = sweep(auto.worth_fitting(ks, len(ks) if self.k else shown), automatic=auto)
        findings += _how_chosen_automatically(swept, auto, len(inputs.rows))
        metrics = {
            "natural_k": float(swept.k in auto.natural),
            "k_evidence": auto.evidence(swept.k),
        }
        return _Solved(swept.fit, swept, dict(metrics))

    def _range(self, inputs: Inputs, model: Estimator, findings: list[Finding]) -> Sequence[int]:
        """The values of k to try. A range, and the k of a small group, shrink to what can be."""
        low, high = self.k or DEFAULT_RANGE
        if not self.k and self.choose == "auto":
            high = max(high, min(compute.selection.HIGHEST_K, MAX_HISTORY // self.max_iter))
        splits_duplicates = self.limits and self.constraints(inputs).has_capacity
        most = model.max_k if splits_duplicates else inputs.n_unique
        if self.chooses_k and not self.limits:
            most = inputs.inliers.n_unique if inputs.transform.scales else model.max_k
        if self.k and low > most and not inputs.is_group:
            model.feasible_k(low, high)  # Where it refuses, it knows more of the reason.
            raise DataError(
                f"k is {low:,}, but the attributes have only {most:,} distinct values.",
                f"Give a k of at most {most:,}.",
            )
        if self.k and high > most:
            findings.append(messages.FEW_UNIQUE_POINTS(n=most))
        if not self.k or inputs.is_group:
            possible = model.feasible_k()
            below = possible[: bisect_right(possible, high)]
            low = min(low, most, *below[-1:])
        high = max(low, min(high, most))
        ks = model.feasible_k(low, high)
        if self.k and len(ks) <= high - low:
            has_gaps = len(ks) <= ks[-1] - ks[0]
            allowed = ", ".join(map(str, ks)) if has_gaps else Span(ks[0], ks[-1]).json()
            findings.append(messages.LIMITS_NARROW_K(span=self.k.json(), allowed=allowed))
        return ks

    def _remarks(self, inputs: Inputs, fit: Fit) -> Iterator[Finding]:
        k, has_others = len(fit.centroids), len(inputs.spec.algorithms) > 1
        if self.k and k < self.k.low:
            yield messages.FEWER_CLUSTERS(k=self.k.low)
        if not fit.converged:
            yield messages.NOT_CONVERGED(max_iter=self.max_iter)
        if self.may_lack_unit(inputs) and not self.k and k > max(1, len(fit.labels) / 2):
            yield messages.MOSTLY_ALONE()
        if has_others and self.limits:
            yield messages.LIMITS_OF_KMEANS()
        if has_others and self.metric != "euclidean":
            yield messages.METRIC_OF_KMEANS()


def _why_no_territories(pricing: Pricing, n: int) -> str | None:
    if pricing.prices.weight:
        return messages.LIGHT_ROWS_MOVE
    if pricing.needs_radius:
        return messages.RADIUS_BENDS
    return messages.MANY_SPLIT_ROWS if pricing.misses > MOST_SPLIT * n else None


def _how_chosen(swept: Sweep, criterion: str, n_unique: int) -> Iterator[Finding]:
    k, low, high = swept.k, swept.candidates[0].k, swept.candidates[-1].k
    facts = {"k": k, "span": f"{low}..{high}", "criterion": criterion}
    if swept.picks[criterion] is None:
        yield messages.CANNOT_CHOOSE_K(**facts)
        return
    yield messages.CHOSE_K(**facts)
    if set(swept.picks.values()) - {k, None}:
        each = ", ".join(f"{name} {pick}" for name, pick in swept.picks.items() if pick)
        yield messages.CRITERIA_DISAGREE(picks=each)
    if k == high < n_unique - 1:
        yield messages.K_AT_TOP(k=k)
    elif k == low > 2:
        yield messages.K_AT_BOTTOM(k=k)


def _how_chosen_automatically(swept: Sweep, auto: AutomaticChoice, rows: int) -> Iterator[Finding]:
    k, wcss = swept.k, {candidate.k: candidate.wcss for candidate in swept.candidates}
    if (best := next(iter(auto.natural), k)) != k:
        yield messages.NATURAL_K_ELSEWHERE(k=best)
    if k in auto.natural:
        ratio = auto.natural[k]
        gains = messages.GAINS_MORE.format(ratio=f"{ratio:.1f}" if ratio < 100 else "over 100")
        by_gain = ratio > compute.selection.NATURAL
        yield messages.NATURAL_K(k=k, reason=gains if by_gain else messages.ALL_SEPARATED)
        return
    reason = messages.NEAREST_ALLOWED
    if k <= auto.most_parts and auto.explains_enough(wcss[k]) and (k == 2 or k - 1 in wcss):
        reason = messages.EXPLAINS_ENOUGH
    elif k == auto.most_parts:
        reason = messages.MOST_PARTS.format(rows=rows)
    yield messages.NO_NATURAL_K(k=k, reason=reason, among=" to choose" * bool(auto.natural))


def _refit_without(
    outliers: Flags, refit: Callable[[Index, int], Ints], sample: Sample, seed: int
) -> Ints:
    return refit(sample.ignoring(outliers[sample.held]), seed)


def _candidates(swept: Sweep) -> list[dict[str, Any]]:
    return [
        candidate._asdict()
        | {
            "chosen": candidate.k == swept.k,
            "picked_by": [name for name, k in swept.picks.items() if k == candidate.k],
        }
        for candidate in swept.candidates
    ]
