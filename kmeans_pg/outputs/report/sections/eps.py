"""What other values of eps would give."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from kmeans_pg.algorithms import Capability
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import NARROW, Chart, Key, Section
from kmeans_pg.outputs.report.style import ACCENT, ALERT, DASHES, GREY, name_axes
from kmeans_pg.records import Header

Candidates = list[dict[str, Any]]

# The name, title and caption of each chart of the candidates, and its lines by column.
_SWEEP = [
    (
        "eps-score",
        "Score",
        "High where several large clusters last over a wide range of eps. The highest wins.",
        {"score": Key(ACCENT, "Score")},
    ),
    (
        "eps-clusters",
        "Clusters",
        "A flat stretch is a result that hardly depends on eps.",
        {"n_clusters": Key(ACCENT, "Clusters")},
    ),
    (
        "eps-shares",
        "Share of the points",
        "Too small an eps leaves most points as noise. Too large a one joins them all.",
        {"noise_share": Key(GREY, "Noise"), "largest_share": Key(ACCENT, "Largest cluster")},
    ),
]


def of_eps(found: ReportData) -> Section | None:
    result, version = found.having(Capability.CORE_POINTS), found.version
    if not result or not result.k_distances:
        return None
    own = found.groups[found.largest_group][result.algorithm] if found.groups else result.metrics
    eps, least, core = (own[name] or 0.0 for name in ("eps", "min_points", "core_share"))
    charts = [
        Chart(
            name,
            f"{title} by eps",
            caption,
            partial(_draw_sweep, version, result.eps_candidates, eps, title, lines),
            (NARROW, 2.5),
            legend=list(lines.values()) if len(lines) > 1 else [],
        )
        for name, title, caption, lines in _SWEEP
        if len(result.eps_candidates) > 1
    ]
    if (curve := result.k_distances[0])["share"]:
        enough = "a weight of " * bool(version.spec["weight"]) + glossary.number(least)
        caption = (
            f"The radius around each point that holds {enough}, itself included. "
            "A slow bend means that density varies, and that no one eps suits the whole map."
        )
        draw = partial(_draw_k_distances, version, curve["share"], curve["distance"], eps)
        charts.append(Chart("k-distance", "The k-distance curve", caption, draw))
    if result.clusters:
        caption = "A jump at the start is one giant cluster. What the curve lacks of 100% is noise."
        draw = partial(_draw_sizes, version, result)
        charts.append(Chart(f"sizes-{result.algorithm}", "What the clusters hold", caption, draw))
    given = str(version.options.get("eps", ".."))
    origin = "was chosen automatically" if ".." in given else "was given"
    origin += "" if eps else " (shapes that touch)"
    text = (
        f"{found.which_group}The eps of {glossary.radius(eps, version)} {origin}, and makes "
        f"{glossary.share(core)} of the points core points."
    )
    return Section(f"{result.title}'s eps", [text], charts)


def _unit(version: Header, largest: float) -> tuple[float, str]:
    if not (version.frame["geodesic"] and version.frame["locates"]):
        return 1, ""
    return (1000, " (km)") if largest >= 2000 else (1, " (m)")


def _draw_sweep(
    version: Header, rows: Candidates, eps: float, title: str, lines: dict[str, Key], axes: Axes
) -> None:
    unit, unit_name = _unit(version, rows[-1]["eps"])
    values = np.array([row["eps"] for row in rows]) / unit
    values[0] = values[0] or values[1] / 1.5  # A logarithmic axis has no 0.
    for column, key in lines.items():
        axes.plot(values, [row[column] for row in rows], c=key.color)
    axes.axvline(max(eps / unit, values[0]), c=ALERT, lw=1, ls=DASHES)
    name_axes(axes, f"eps{unit_name}", title)
    axes.set(xscale="log", ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:g}")
    if (ratio := values[-1] / values[0]) < 300:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if ratio > 8 else MaxNLocator(4))
    axes.xaxis.set_minor_formatter(NullFormatter())
    if len(lines) > 1:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_k_distances(
    version: Header, shares: list[float], distances: list[float], eps: float, axes: Axes
) -> None:
    # The most isolated few points would flatten the rest of the curve.
    top = max(1.6 * eps, float(np.interp(0.99, shares, distances))) or 1.0
    unit, unit_name = _unit(version, top)
    axes.plot([0, *shares], np.r_[distances[0], distances] / unit, c=ACCENT)
    axes.axhline(eps / unit, c=ALERT, lw=1, ls=DASHES)
    shown = f"eps = {glossary.radius(eps, version)}"
    axes.text(0.02, (eps + top / 40) / unit, shown, c=ALERT, weight="bold")
    axes.set(xlim=(0, 1.01), ylim=(0, top * 1.05 / unit))
    name_axes(axes, "Points, from dense to sparse", f"k-distance{unit_name}")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_sizes(version: Header, result: ResultData, axes: Axes) -> None:
    held = np.cumsum([0, *result.column("size")]) / version.n_points
    axes.plot(held, "o-", c=ACCENT, ms=3 if len(held) < 50 else 0, clip_on=False)
    axes.set_ylim(0, 1)
    name_axes(axes, "Clusters, from the largest", "Points held", whole_x=True)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
