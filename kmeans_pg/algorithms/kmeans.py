"""k-means, with or without limits: for one k, the best of a range, or the fewest clusters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.interface import Capability, Centroids, Clustering, Model, WarmStart
from kmeans_pg.algorithms.limits import Limits
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.input_limits import MAX_HISTORY
from kmeans_pg.messages import Finding
from kmeans_pg.options import Span, flag, number, one_of, option, span, spell, whole

if TYPE_CHECKING:
    from kmeans_pg.compute.kmeans import Fit
    from kmeans_pg.compute.kmeans import KMeans as Estimator
    from kmeans_pg.compute.selection.k_sweep import Sweep
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Floats, Ints, Times
    from kmeans_pg.spec import Spec

DEFAULT_RANGE = Span(2, 20)


@dataclass(frozen=True)
class KMeans(Limits):
    title = "k-means"
    capabilities = Capability.CENTROIDS, Capability.HISTORY, Capability.TERRITORIES

    k: Span | None = option(
        None,
        span,
        "K|LOW..HIGH",
        "How many clusters, or a range to try. By default 2..20, or the fewest under a limit.",
        depends_on=("weight", "location_share", "metric", *Limits.NAMES),
        chosen_by=("choose",),
    )
    choose: str = option(
        "silhouette",
        one_of("silhouette", "elbow", "gap"),
        "CRITERION",
        "Pick k from a range by silhouette, elbow or gap.",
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
                "Choose by silhouette or elbow.",
            )
        if self.seeks_fewest and self.init != "search":
            raise OptionError(
                f"--init {self.init} needs a -k: only the search finds the fewest clusters."
            )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        findings: list[Finding] = []
        with self.asking_for_the_unit(inputs):
            model = self._estimator(inputs)
            fit, swept = self._solve(inputs, model, start, findings)
        k = len(fit.centroids)
        has_territories = not inputs.spec.features and self.metric == "euclidean"
        if has_territories and self.limits:
            nearest = compute.kmeans.nearest(inputs.points, fit.centroids)
            has_territories = bool((fit.labels == nearest).all())
        return Clustering(
            fit.labels,
            Centroids(fit.history, self.metric, fit.converged, has_territories, fit.warm_started),
            tables={"candidates": _candidates(swept)} if swept else {},
            chosen={"k": k},
            metrics=dict(self.measured_limits(inputs)),
            findings=[*findings, *self._remarks(inputs, fit)],
            refit=model.refitter(k),
        )

    def measure(self, found: Clustering) -> dict[str, float | None]:
        assert found.centroids
        steps = len(found.centroids.history)
        return {"iterations": steps - 1, "converged": float(found.centroids.converged)}

    def predict(self, model: Model, points: Floats, times: Times | None) -> Ints:
        transform, centers, ids, metrics, *_ = model
        if "max_radius" not in metrics:
            return ids[compute.kmeans.nearest(points, centers, self.metric)]
        within = transform, metrics["max_radius"], self.metric
        return compute.constraints.nearest_within(points, centers, ids, *within)

    def _estimator(self, inputs: Inputs) -> Estimator:
        transform, index = inputs.transform, inputs.index
        options = compute.kmeans.FitOptions(
            self.init, inputs.spec.seed, self.restarts, self.tol, self.max_iter, self.metric
        )
        if not self.limits:
            return compute.kmeans.KMeans(index, options, surface=transform.surface)
        return compute.constraints.ConstrainedKMeans(
            index,
            options,
            compute.constraints.Constraints(**self.measured_limits(inputs)),
            surface=transform.surface,
            n_features=len(transform.scales),
            ids=inputs.rows.ids,
        )

    def _solve(
        self, inputs: Inputs, model: Estimator, start: WarmStart, findings: list[Finding]
    ) -> tuple[Fit, Sweep | None]:
        _, centroids, labels = start
        warm = None if centroids is None else compute.kmeans.WarmStart(centroids, labels)
        if self.seeks_fewest:
            fit = model.fit(None, warm)
            findings.append(
                messages.FEWEST_CLUSTERS(limits=spell(self.limits), k=len(fit.centroids))
            )
            return fit, None
        ks = self._range(inputs, model, findings)
        if self.chooses_k and (kept := start.chosen.get("k")) in ks:
            try:
                fit = model.fit(kept, warm)
            except compute.kmeans.NoSolutionError:
                findings.append(messages.KEPT_K_FAILS(k=kept))
            else:
                findings.append(messages.KEPT(option="k", value=kept))
                return fit, None
        if len(ks) == 1:
            return model.fit(ks[0], warm), None
        # The gap statistic would take most of the time of a small group.
        with_gap = self.choose == "gap" or not (self.limits or inputs.is_group)
        swept = compute.selection.sweep(
            model, ks, choose=self.choose, with_gap=with_gap, index=inputs.index, warm_start=warm
        )
        findings += _how_chosen(swept, self.choose, model.dataset.n_unique)
        return swept.fit, swept

    def _range(self, inputs: Inputs, model: Estimator, findings: list[Finding]) -> range:
        """The values of k to try. A range, and the k of a small group, shrink to what can be."""
        low, high = self.k or DEFAULT_RANGE
        most = model.max_k if self.max_size or self.max_weight else inputs.n_unique
        if self.k and low > most and not inputs.is_group:
            model.feasible_k(low, high)  # Where it refuses, it knows more of the reason.
            raise DataError(
                f"k is {low:,}, but the attributes have only {most:,} distinct values.",
                f"Give a k of at most {most:,}.",
            )
        if self.k and high > most:
            findings.append(messages.FEW_UNIQUE_POINTS(n=most))
        if not self.k or inputs.is_group:
            low = min(low, most, model.feasible_k()[-1])
        high = max(low, min(high, most))
        ks = model.feasible_k(low, high)
        if self.k and len(ks) <= high - low:
            allowed = Span(ks[0], ks[-1]).json()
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
    elif k == low >= 2:
        yield messages.K_AT_BOTTOM(k=k) if k > 2 else messages.K_IS_TWO(high=high)


def _candidates(swept: Sweep) -> list[dict[str, Any]]:
    return [
        candidate._asdict()
        | {
            "chosen": candidate.k == swept.k,
            "picked_by": [name for name, k in swept.picks.items() if k == candidate.k],
        }
        for candidate in swept.candidates
    ]
