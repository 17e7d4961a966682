"""The curves from which k was chosen."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs.report.data import ReportData
from kmeans_pg.outputs.report.parts import NARROW, Chart, Section
from kmeans_pg.outputs.report.style import ACCENT, ALERT, DASHES, MUTED, name_axes, wcss_scale
from kmeans_pg.records import Floats
from kmeans_pg.words import and_list

# By criterion: the column that it reads, and its chart's title and caption.
_CRITERIA = {
    "auto": (
        "wcss",
        "Gain of each cluster",
        "How fast WCSS falls, on logarithmic axes. A natural k is followed by a lasting drop.",
    ),
    "elbow": (
        "wcss",
        "Elbow",
        "Where more clusters stop paying. The pick is the bend on logarithmic axes.",
    ),
    "silhouette": (
        "silhouette",
        "Silhouette",
        "The highest wins. Large inputs are scored on a sample.",
    ),
    "gap": (
        "gap",
        "Gap statistic",
        "The gain over evenly spread points. The first k that the next does not beat by a "
        "standard error (the band) wins.",
    ),
}


def of_k(found: ReportData) -> Section | None:
    if not found.candidates:
        return None
    picks = {name: c["k"] for c in found.candidates for name in c["picked_by"]}
    charts = [
        Chart(
            name,
            f"{title}: k = {picks[name]}" if name in picks else title,
            caption,
            partial(_criterion, found, name, picks.get(name)),
            (NARROW, 2.5),
        )
        for name, (column, title, caption) in _CRITERIA.items()
        if any(candidate[column] is not None for candidate in found.candidates)
        if name != "auto" or name in picks
    ]
    verdict = _verdict(found, picks)
    legend = "A ring marks each criterion's pick, and the dashed line the k that was published."
    text = f"{found.which_group}{verdict} {legend}"
    return Section("Choosing k", [text], charts, summary=[] if found.groups else [verdict])


def _chosen_k(found: ReportData) -> int:
    return next(candidate["k"] for candidate in found.candidates if candidate["chosen"])


def _verdict(found: ReportData, picks: dict[str, int]) -> str:
    k, by = _chosen_k(found), found.version.spec["choose"]
    low, high = found.candidates[0]["k"], found.candidates[-1]["k"]
    if by == "auto":
        return _automatic_verdict(found, picks)
    if by not in picks:
        return f"The {by} could not choose from {low} to {high}, so k is the lowest."
    sentence = f"Of k from {low} to {high}, the {by} chose {k}"
    if k == high:
        sentence += ", the highest that was tried"
    elif 1 < k == low:
        sentence += ", the lowest that was tried"
    others = {name: pick for name, pick in picks.items() if name != by}
    if set(others.values()) == {k}:
        return f"{sentence}, and the {' and the '.join(others)} agree{'s' * (len(others) == 1)}."
    if others:
        each = ", ".join(f"the {name} picks {pick}" for name, pick in others.items())
        return f"{sentence}. The criteria disagree: {each}."
    return f"{sentence}."


def _automatic_verdict(found: ReportData, picks: dict[str, int]) -> str:
    k = _chosen_k(found)
    sentence = f"No natural k was found, so numbers of clusters other than {k} are just as valid."
    if _metrics(found).get("natural_k"):
        sentence = f"{k} is a natural number of clusters, and they are separated."
    others = [f"the {name} picks {pick}" for name, pick in picks.items() if pick != k]
    return sentence + f" Among the k that are shown, {and_list(others)}." * bool(others)


def _gains(found: ReportData, ks: Floats, wcss: Floats) -> Floats:
    """The slope of WCSS from k - 1 to k on logarithmic axes. NaN where k - 1 was not fitted."""
    metrics = _metrics(found)
    with np.errstate(all="ignore"):
        left = 1 - np.float64(metrics["explained_variation"] or np.nan)
        total = np.float64(metrics["wcss"] or np.nan) / left  # That of one cluster.
        # Where outliers were left out of the fits, the metrics and the candidates differ.
        if not np.isclose(metrics["wcss"] or 0, wcss[ks == _chosen_k(found)][0], 0.02, 0):
            total = np.float64(np.nan)
        gains = -np.diff(np.log(np.r_[total, wcss])) / np.log(ks / (ks - 1))
    return np.where(np.isfinite(gains) & (np.diff(ks, prepend=1) == 1), gains, np.nan)


def _metrics(found: ReportData) -> dict[str, float | None]:
    """Those of the result, or of the group, whose candidates are shown."""
    metrics = found.groups[found.largest_group] if found.groups else found.metrics
    return metrics[found.candidates[0]["algorithm"]]


def _criterion(found: ReportData, name: str, pick: int | None, axes: Axes) -> None:
    column, title, _ = _CRITERIA[name]
    ks, values, errors = np.array(
        [(c["k"], c[column], c["gap_se"]) for c in found.candidates], float
    ).T
    if name == "auto":
        values, title = _gains(found, ks, values), "Gain"
    if name == "elbow":
        unit, title = wcss_scale(values.max(), found.version)
        values /= unit
    if name == "gap":
        axes.fill_between(ks, values - errors, values + errors, color=ACCENT, alpha=0.15, lw=0)
    axes.axvline(_chosen_k(found), c=MUTED, lw=0.8, ls=DASHES)
    axes.plot(ks, values, "o-", c=ACCENT, ms=3 if len(ks) < 50 else 0)
    axes.margins(y=0.08)
    if name == "auto":  # Gains are compared by their ratio.
        axes.set_ylim(bottom=0)
    name_axes(axes, "k", title, whole_x=True)
    if pick:
        axes.plot(
            pick, values[ks == pick], "o", ms=9, mfc="none", mec=ALERT, mew=1.6, clip_on=False
        )
