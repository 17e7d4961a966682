"""Running each algorithm on each group of rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kmeans_pg import algorithms, messages, progress
from kmeans_pg.algorithms.interface import Algorithm, Capability, Clustering, WarmStart
from kmeans_pg.compute.runtime.compiling import clock
from kmeans_pg.errors import DataError
from kmeans_pg.input_limits import MAX_CLUSTERS
from kmeans_pg.options import Options
from kmeans_pg.pipeline import groups
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.pipeline.kept_choices import fit_with_choices
from kmeans_pg.pipeline.previous import Previous


class Fit(NamedTuple):
    """What one algorithm found."""

    algorithm: Algorithm
    parts: list[Clustering]  # One for each group.
    whole: Clustering


def fit(inputs: Inputs, previous: Previous) -> dict[str, Fit]:
    """What each of the spec's algorithms finds."""
    fits: dict[str, Fit] = {}
    settled: list[Options] = [{} for _ in inputs.groups]
    for name in inputs.spec.algorithms:
        progress.step(f"Running {name}")
        algorithm, before, began = (
            inputs.spec.algorithm(name),
            previous.results.get(name),
            clock.now(),
        )
        starts = [before.warm_start(group) if before else WarmStart({}) for group in inputs.groups]
        starts = [start._replace(settled=own) for start, own in zip(starts, settled, strict=True)]
        parts = groups.for_each(inputs, partial(fit_with_choices, algorithm), starts)
        settled = [part.chosen | own for part, own in zip(parts, settled, strict=True)]
        whole = groups.join(inputs, parts)
        _check_count(name, whole)
        metrics = whole.metrics | algorithm.measure(whole) | {"seconds": clock.now() - began}
        if inputs.spec.time and Capability.TIME not in algorithm.capabilities:
            whole.findings.append(messages.IGNORES_TIME(title=algorithms.title_of(name)))
        fits[name] = Fit(algorithm, parts, replace(whole, metrics=metrics))
    limited = [name for name, one in fits.items() if getattr(one.algorithm, "limits", None)]
    if 0 < len(limited) < len(fits):
        titles = " and ".join(map(algorithms.title_of, limited))
        fits[limited[0]].whole.findings.append(messages.LIMITS_OF_SOME(titles=titles))
    return fits


def _check_count(name: str, found: Clustering) -> None:
    """Each cluster costs as much to describe as a dozen points to cluster."""
    n = len(found.labels)
    if found.n_clusters > (limit := max(MAX_CLUSTERS, n // 5)):
        raise DataError(
            f"{name} has {found.n_clusters:,} clusters; the limit for {n:,} points is {limit:,}.",
            "Most of them would be single points. Use a coarser column, or other options.",
        )
