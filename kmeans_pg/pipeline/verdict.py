"""Which result to use, if any, and what to try next. It follows from the results' metrics."""

from collections import Counter
from dataclasses import replace
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from kmeans_pg import algorithms, verdict_text
from kmeans_pg.algorithms.interface import Capability
from kmeans_pg.algorithms.limits import Limits
from kmeans_pg.compute.selection import NATURAL
from kmeans_pg.errors import OptionError
from kmeans_pg.options import flag, options_of, spell
from kmeans_pg.pipeline import validity
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.records import Floats, Result
from kmeans_pg.spec import Spec
from kmeans_pg.verdict_text import Decision, NextStep, Purpose, Standing

FEWEST_POINTS = 10
SURE = log(1000)  # The border evidence that is strong.
SURE_OF_K = 2 * NATURAL
MOST = 2 / 3  # Zones are real if this share of the rows is in distinct ones.
NEARLY_ALL = 0.9
ONE_MASS = 0.8  # Of the clustered rows.
CLEARLY_HIGHER, FAR_HIGHER = 0.1, 0.5  # Of DBCV.
SAME_NOISE = 0.01
SAME_CLUSTERS = 0.99  # The adjusted Rand index.
MUCH_NOISE = 0.25
READABLE = 20  # So many clusters are never dust.
RESAMPLES = 20


class Verdict(NamedTuple):
    recommended: str | None  # An algorithm's name, or None if none finds real clusters.
    verdict: str


def judge(inputs: Inputs, results: dict[str, Result], analysis: str | None = None) -> Verdict:
    """The verdict on scored results. Its last sentence has a command, if the analysis is named."""
    decision = decide(inputs, results)
    return Verdict(decision.best and decision.best.name, verdict_text.write(decision, analysis))


def decide(inputs: Inputs, results: dict[str, Result]) -> Decision:
    """The verdict as data."""
    spec, n = inputs.spec, len(inputs.rows)
    winners: dict[str, str | None] = {}
    if spec.by:
        best, standings, winners = _by_groups(inputs, results)
    else:
        standings = [
            _Judge(spec, name).standing(result.metrics, result.clusters.weight, n)
            for name, result in results.items()
        ]
        best = _best(standings)
    is_too_small = not best and not spec.by and inputs.n_unique < FEWEST_POINTS
    step = _LOOK if is_too_small else _next_step(spec, best, standings)
    twins = [
        row["other_algorithm"]
        for row in (results[best.name].tables.get("agreements", []) if best else [])
        if row["adjusted_rand"] >= SAME_CLUSTERS
    ]
    outliers = int(inputs.outliers.sum())
    return Decision(
        best, standings, n, bool(spec.weight), is_too_small, step, winners, twins, outliers
    )


class _Judge:
    """Judges the results of one algorithm."""

    def __init__(self, spec: Spec, name: str) -> None:
        self.name, self.title, self.algorithm = (
            name,
            algorithms.title_of(name),
            spec.algorithm(name),
        )
        self.uses_time = bool(spec.time) and Capability.TIME in self.algorithm.capabilities
        self.has_limits = isinstance(self.algorithm, Limits) and bool(self.algorithm.limits)

    def standing(self, metrics: validity.Metrics, weights: Floats, rows: int) -> Standing:
        """`weights` are those of the clusters."""
        if "silhouette_without_outliers" in metrics:
            metrics = metrics | {"silhouette": metrics["silhouette_without_outliers"]}

        def figure(name: str) -> float:
            return metrics.get(name) or 0.0

        divides, k = validity.divides(self.algorithm), len(weights)
        # A kept k is as natural as when it was chosen.
        is_natural = bool(metrics.get("natural_k", figure("k_evidence") >= NATURAL))
        is_natural &= figure("silhouette") > figure("silhouette_by_chance")
        is_distinct = figure("distinct_share") > (MOST if divides else 0)
        is_sure = is_distinct and figure("border_evidence") > SURE
        is_sure |= is_natural and figure("k_evidence") > SURE_OF_K and rows >= FEWEST_POINTS
        largest = float(weights.max() / weights.sum()) if weights.any() else 0.0
        return Standing(
            self.name,
            self.title,
            metrics,
            k,
            divides,
            is_column=bool(self.algorithm.column),
            is_natural=is_natural,
            is_real=is_natural or is_distinct,
            is_sure=is_sure,
            is_dust=not divides and k > max(READABLE, sqrt(rows)),
            largest_share=largest * (1 - figure("noise_share")),
            is_one_mass=not divides and largest > ONE_MASS,
            uses_time=self.uses_time,
            has_limits=self.has_limits,
            is_contiguous=Capability.CONTIGUOUS in self.algorithm.capabilities,
            # Where most shapes touch no other, pieces mean nothing.
            is_in_pieces=Capability.CENTROIDS in self.algorithm.capabilities
            and k < figure("n_pieces") < 0.9 * rows,
        )


def _best(standings: list[Standing]) -> Standing | None:
    """Of the real results: one that does what was asked, is readable, and separates best."""
    real = [one for one in standings if one.is_real]
    real = [one for one in real if one.uses_time or one.has_limits] or real
    real = [one for one in real if one.is_contiguous] or real
    real = [one for one in real if not one.is_dust] or real
    real = [one for one in real if not one.is_one_mass] or real
    # Noise flatters every score, so of the dense results, that with the least comes first.
    least = min((one.figure("noise_share") for one in real if not one.divides), default=0)
    fullest = [o for o in real if not o.divides and o.figure("noise_share") <= least + SAME_NOISE]
    dense = max(fullest, key=_dbcv, default=None)
    zones = max((one for one in real if one.divides), key=_dbcv, default=None)
    if not (dense and zones):
        return dense or zones
    lead = _dbcv(dense) - _dbcv(zones)
    if not zones.is_natural or lead > FAR_HIGHER:
        return dense if lead > 0 else zones
    # Round clusters that touch have a low DBCV. So density must find them all, and do better.
    finds_all = dense.n_clusters >= zones.n_clusters or zones.figure("distinct_share") <= MOST
    finds_all &= dense.figure("distinct_share") > NEARLY_ALL
    return dense if finds_all and lead > CLEARLY_HIGHER else zones


def _dbcv(one: Standing) -> float:
    return round(one.figure("dbcv"), 2)


def _by_groups(
    inputs: Inputs, results: dict[str, Result]
) -> tuple[Standing | None, list[Standing], dict[str, str | None]]:
    """The algorithm that is best in the groups with the most rows, all standings, and winners."""
    names, sizes = zip(*((g.group_name, len(g.rows)) for g in inputs.groups), strict=True)
    table, overall = [], []
    for name, result in results.items():
        judge, clusters = _Judge(inputs.spec, name), result.clusters
        own = [row["metrics"] for row in result.tables["groups"]]
        counts = Counter(clusters.group_name or ())
        weights = np.split(
            clusters.weight, np.cumsum([counts[group] for group in names[:-1]], dtype=int)
        )
        table.append(list(map(judge.standing, own, weights, sizes)))
        means = {
            m: validity.mean(m, own, list(sizes)) for m in ("silhouette", "explained_variation")
        }
        overall.append(judge.standing(result.metrics | means, clusters.weight, len(inputs.rows)))
    bests = [_best(list(standings)) for standings in zip(*table, strict=True)]
    rows: Counter[str] = Counter()
    for one, size in zip(bests, sizes, strict=True):
        if one:
            rows[one.name] += size
    # Among many groups, some pass by chance. So it takes many of them, or one that is beyond doubt.
    beyond_doubt = {
        one.name
        for one in bests
        if one and one.is_sure and one.figure("border_evidence") > SURE + log(len(names))
    }
    overall = [
        one._replace(is_real=one.name in rows, is_sure=one.name in beyond_doubt, is_dust=False)
        for one in overall
    ]
    best = None
    if beyond_doubt or 2 * rows.total() > len(inputs.rows):
        best = max(overall, key=lambda one: rows[one.name])
    return best, overall, {g: one and one.name for g, one in zip(names, bests, strict=True)}


_LOOK = NextStep(Purpose.LOOK, "", command="report")


def _next_step(spec: Spec, best: Standing | None, standings: list[Standing]) -> NextStep:
    """The first that applies. A run inherits its options, so only the change is given."""
    has_zones = any(one.is_contiguous for one in standings)
    for one in sorted(standings, key=lambda one: one.divides):  # An eps is more often wrong.
        is_poor = not one.is_real or one.is_dust or one.is_one_mass
        # Zones that were asked for are no fault, if another result has the real clusters or the
        # aim is to divide the map.
        if (
            is_poor
            and not one.has_limits
            and not (one.divides and (best or has_zones))
            and (given := _given(spec, one))
        ):
            arguments = " ".join(f"--unset {flag(name).lstrip('-')}" for name in given)
            return NextStep(
                Purpose.CHOOSE, arguments, " and ".join(flag(n).lstrip("-") for n in given)
            )
    wanted = []
    if has_zones:  # Zones were asked for, and no other kind.
        wanted.append((Capability.CENTROIDS, Purpose.COST_CONTIGUITY))
    elif any(one.is_in_pieces for one in standings) and not (best and not best.divides):
        wanted.append((Capability.CONTIGUOUS, Purpose.JOIN_PIECES))
    elif all(one.divides for one in standings):
        wanted += [
            (Capability.CORE_POINTS, Purpose.FIND_DENSE),
            (Capability.HIERARCHY, Purpose.FIND_DENSE),
        ]
    elif not best:
        wanted.append((Capability.HIERARCHY, Purpose.FIND_UNEVEN))
    elif not (best.divides or best.uses_time) and _suits_few(best):
        wanted.append((Capability.HIERARCHY, Purpose.VARY_DENSITY))
    if not (best and best.is_sure) and "k" not in spec.algorithm_options:
        wanted.append((Capability.CENTROIDS, Purpose.FIND_ZONES))
    for capability, purpose in wanted:
        if names := _with_one_more(spec, capability):
            return NextStep(purpose, spell({"algorithms": names}))
    if best and not (best.is_sure or best.is_column or spec.stability):
        return NextStep(Purpose.RESAMPLE, spell({"stability": RESAMPLES}))
    return _LOOK


def _suits_few(one: Standing) -> bool:
    """Whether its level of density seems to suit only a part of the rows."""
    return one.figure("noise_share") > MUCH_NOISE or one.is_dust or one.is_one_mass


def _given(spec: Spec, one: Standing) -> list[str]:
    """The algorithm's options that were given, and that a run could choose."""
    declared = options_of(type(spec.algorithm(one.name)))
    return [
        name
        for name, option in declared.items()
        if option.depends_on and name in spec.algorithm_options
    ]


def _with_one_more(spec: Spec, capability: Capability) -> list[str] | None:
    """The algorithms, and one with a capability that they lack, if it suits the options."""
    if any(capability in spec.algorithm(name).capabilities for name in spec.algorithms):
        return None
    for name, kind in algorithms.REGISTERED.items():
        if capability in kind.capabilities and not kind.takes_column:
            names = *spec.algorithms, name
            try:
                spec.algorithm(name).check(replace(spec, algorithms=names))
            except OptionError:
                continue
            return list(names)
    return None
