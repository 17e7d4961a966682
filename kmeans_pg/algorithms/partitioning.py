"""A base for algorithms that divide all rows into k clusters, and how they come to a k."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.interface import Clustering, WarmStart
from kmeans_pg.algorithms.limits import Limits
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.input_limits import MAX_HISTORY
from kmeans_pg.messages import Finding
from kmeans_pg.options import Span, flag, one_of, option, span, spell, whole

if TYPE_CHECKING:
    from kmeans_pg.compute.kmeans import Dataset, Fit
    from kmeans_pg.compute.kmeans import KMeans as Estimator
    from kmeans_pg.compute.selection import AutomaticChoice, Sweep
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Flags
    from kmeans_pg.spec import Spec

DEFAULT_RANGE = Span(2, 20)  # The automatic choice looks further.


@dataclass
class Solved:
    """A fit, and how its k came about."""

    model: Estimator
    fit: Fit
    findings: list[Finding]
    swept: Sweep | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)
    ignored: Flags | None = None  # The rows that had no part in it.

    @property
    def k(self) -> int:
        return len(self.fit.centroids)

    def clustering(self, **more: Any) -> Clustering:
        found = Clustering(
            self.fit.labels,
            tables={"candidates": _candidates(self.swept)} if self.swept else {},
            chosen={"k": self.k},
            metrics=self.metrics,
            is_warm_started=self.fit.warm_started,
        )
        return replace(found, **more)


@dataclass(frozen=True)
class Partitioning(Limits):
    k: Span | None = option(
        None,
        span,
        "K|LOW..HIGH",
        "How many clusters, or a range to try. By default chosen, or the fewest under a limit.",
        depends_on=("weight", "location_share", "metric", "adjacency", *Limits.NAMES),
        chosen_by=("choose",),
    )
    choose: str = option(
        "auto",
        one_of("auto", "silhouette", "elbow", "gap"),
        "CRITERION",
        "How to choose k: auto, silhouette, elbow or gap.",
    )
    restarts: int = option(1, whole(1, 1000), "N", "Keep the best of this many fits.")

    @property
    def seeks_most(self) -> bool:
        """Whether k is as high as the lower limits allow."""
        return False

    @property
    def seeks_fewest(self) -> bool:
        return self.has_upper_limit and not (self.k or self.seeks_most)

    @property
    def chooses_k(self) -> bool:
        """Whether k is picked from a range."""
        return self.k.low < self.k.high if self.k else not (self.seeks_fewest or self.seeks_most)

    def check(self, spec: Spec) -> None:
        self.check_limits(weighted=bool(spec.weight))
        if self.limits and self.chooses_k and self.choose == "gap":
            limit = flag(next(iter(self.limits)))
            raise OptionError(
                f"The gap statistic compares with uniform points, to which {limit} does not apply.",
                "Choose by auto, silhouette or elbow.",
            )

    def solve(self, inputs: Inputs, start: WarmStart) -> Solved:
        # Outliers take part where k is given, where limits must hold for every row, and where a
        # kept k was chosen with them.
        is_kept_with = "k" in start.chosen and "outliers_ignored" not in start.metrics
        may_ignore = self.chooses_k and not self.limits and not is_kept_with
        ignored = inputs.outliers if may_ignore and inputs.outliers.any() else None
        with self.asking_for_the_unit(inputs):
            solved = self._solve(inputs, self._estimator(inputs, ignored), start)
        metrics = self.measured_limits(inputs) | solved.metrics
        if "k_evidence" not in metrics:
            dataset = self._without_outliers(inputs, solved.model)
            metrics["k_evidence"] = compute.selection.k_evidence(
                dataset, solved.k, inputs.spec.seed
            )
        if self.balance:
            metrics["balance_mean"] = inputs.mean_weight * len(inputs.rows) / solved.k
        if may_ignore:
            metrics["outliers_ignored"] = int(inputs.outliers.sum())
        if self.k and solved.k < self.k.low:
            solved.findings.append(messages.FEWER_CLUSTERS(k=self.k.low))
        return replace(solved, metrics=metrics, ignored=ignored)

    def _estimator(self, inputs: Inputs, ignored: Flags | None) -> Estimator:
        raise NotImplementedError

    def _most_clusters(self, inputs: Inputs, model: Estimator) -> int:
        """How many clusters the rows could form, if there were no limits."""
        raise NotImplementedError

    def _automatic(self, dataset: Dataset, model: Estimator) -> AutomaticChoice:
        return compute.selection.AutomaticChoice(dataset, model.options.seed)

    def _without_outliers(self, inputs: Inputs, model: Estimator) -> Dataset:
        if not inputs.outliers.any():
            return model.dataset
        return compute.kmeans.Dataset.of(inputs.inliers.index, surface=inputs.transform.surface)

    def _solve(self, inputs: Inputs, model: Estimator, start: WarmStart) -> Solved:
        findings: list[Finding] = []
        centroids, labels = start.centroids, start.labels
        warm = None if centroids is None else compute.kmeans.WarmStart(centroids, labels)
        if self.seeks_fewest or self.seeks_most:
            fit = model.fit(None, warm)
            said = messages.MOST_ZONES if self.seeks_most else messages.FEWEST_CLUSTERS
            return Solved(model, fit, [said(limits=spell(self.limits), k=len(fit.centroids))])
        ks = self._range(inputs, model, findings)
        if self.chooses_k and (k := start.settled.get("k", start.chosen.get("k"))) in ks:
            try:
                fit = model.fit(k, warm)
            except compute.kmeans.NoSolutionError:
                findings.append(messages.KEPT_K_FAILS(k=k))
            else:
                if "k" in start.settled:
                    return Solved(model, fit, [messages.SAME_K(k=k, title=self.title)])
                findings.append(messages.KEPT(option="k", value=k))
                natural = start.metrics.get("natural_k")
                metrics = {} if natural is None else {"natural_k": natural}
                return Solved(model, fit, findings, None, dict(metrics))
        if len(ks) == 1:
            return Solved(model, model.fit(ks[0], warm), findings)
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
            return Solved(model, swept.fit, findings, swept)
        auto = self._automatic(self._without_outliers(inputs, model), model)
        shown = auto.most_parts if inputs.is_group else DEFAULT_RANGE.high - 1
        swept = sweep(auto.worth_fitting(ks, len(ks) if self.k else shown), automatic=auto)
        findings += _how_chosen_automatically(swept, auto)
        metrics = {
            "natural_k": float(swept.k in auto.natural),
            "k_evidence": auto.evidence(swept.k),
        }
        return Solved(model, swept.fit, findings, swept, dict(metrics))

    def _range(self, inputs: Inputs, model: Estimator, findings: list[Finding]) -> Sequence[int]:
        """The values of k to try. A range, and the k of a small group, shrink to what can be."""
        low, high = self.k or DEFAULT_RANGE
        if not self.k and self.choose == "auto":
            high = max(
                high, min(compute.selection.HIGHEST_K, MAX_HISTORY // model.options.max_iter)
            )
        most = self._most_clusters(inputs, model)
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


def _how_chosen_automatically(swept: Sweep, auto: AutomaticChoice) -> Iterator[Finding]:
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
        reason = messages.MOST_PARTS
    yield messages.NO_NATURAL_K(k=k, reason=reason, among=" to choose" * bool(auto.natural))


def _candidates(swept: Sweep) -> list[dict[str, Any]]:
    return [
        candidate._asdict()
        | {
            "chosen": candidate.k == swept.k,
            "picked_by": [name for name, k in swept.picks.items() if k == candidate.k],
        }
        for candidate in swept.candidates
    ]
