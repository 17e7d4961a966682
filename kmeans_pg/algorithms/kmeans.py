"""k-means, with or without limits: for one k, the best of a range, or the fewest clusters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.interface import Capability, Centroids, Clustering, Model, WarmStart
from kmeans_pg.algorithms.partitioning import Partitioning
from kmeans_pg.errors import OptionError
from kmeans_pg.input_limits import MAX_HISTORY
from kmeans_pg.messages import Finding
from kmeans_pg.options import number, one_of, option, whole
from kmeans_pg.words import count

if TYPE_CHECKING:
    from kmeans_pg.compute.constraints.prices import Pricing
    from kmeans_pg.compute.index import Index
    from kmeans_pg.compute.kmeans import Fit
    from kmeans_pg.compute.kmeans import KMeans as Estimator
    from kmeans_pg.compute.scores.stability import Refit, Sample
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Flags, Floats, Ints, Snapshot
    from kmeans_pg.spec import Spec

MOST_SPLIT = 0.05  # The share of rows that may lie outside their territory.


@dataclass(frozen=True)
class KMeans(Partitioning):
    title = "k-means"
    capabilities = Capability.CENTROIDS, Capability.HISTORY, Capability.TERRITORIES

    init: str = option(
        "search",
        one_of("search", "k-means++", "random", "farthest"),
        "START",
        "search, or plain Lloyd from k-means++, random or farthest.",
    )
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

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if self.k and self.k.high * self.max_iter > MAX_HISTORY:
            raise OptionError(
                f"k times --max-iter may be at most {MAX_HISTORY:,}, as every step is stored.",
                f"Give a --max-iter of at most {MAX_HISTORY // self.k.high:,}.",
            )
        if self.seeks_fewest and self.init != "search":
            raise OptionError(
                f"--init {self.init} needs a -k: only the search finds the fewest clusters."
            )

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        solved = self.solve(inputs, start)
        model, fit, findings = solved.model, solved.fit, solved.findings
        if self.init == "search" and self.metric == "euclidean":
            fit = compute.kmeans.with_first_iterations(model.dataset, fit)
        refit: Refit = model.refitter(solved.k)
        if solved.ignored is not None:
            refit = partial(_refit_without, solved.ignored, model.refitter(solved.k))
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
        return solved.clustering(
            centroids=Centroids(fit.history, self.metric, fit.converged, has_territories),
            per_cluster=per_cluster,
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

    def _estimator(self, inputs: Inputs, ignored: Flags | None) -> Estimator:
        transform = inputs.transform
        index = inputs.index if ignored is None else inputs.index.ignoring(ignored)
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

    def _most_clusters(self, inputs: Inputs, model: Estimator) -> int:
        if self.chooses_k and not self.limits:
            return inputs.inliers.n_unique if inputs.transform.scales else model.max_k
        splits_duplicates = self.limits and self.constraints(inputs).has_capacity
        return model.max_k if splits_duplicates else inputs.n_unique

    def _remarks(self, inputs: Inputs, fit: Fit) -> Iterator[Finding]:
        k, has_others = len(fit.centroids), len(inputs.spec.algorithms) > 1
        if not fit.converged:
            yield messages.NOT_CONVERGED(max_iter=self.max_iter)
        if self.may_lack_unit(inputs) and not self.k and k > max(1, len(fit.labels) / 2):
            yield messages.MOSTLY_ALONE()
        if has_others and self.metric != "euclidean":
            yield messages.METRIC_OF_KMEANS()


def _why_no_territories(pricing: Pricing, n: int) -> str | None:
    if pricing.prices.weight:
        return messages.LIGHT_ROWS_MOVE
    if pricing.needs_radius:
        return messages.RADIUS_BENDS
    return messages.MANY_SPLIT_ROWS if pricing.misses > MOST_SPLIT * n else None


def _refit_without(
    outliers: Flags, refit: Callable[[Index, int], Ints], sample: Sample, seed: int
) -> Ints:
    return refit(sample.ignoring(outliers[sample.held]), seed)
