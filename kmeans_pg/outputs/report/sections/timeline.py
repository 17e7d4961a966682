"""When the clusters happened."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from kmeans_pg.algorithms import Capability
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key, Section
from kmeans_pg.outputs.report.style import ACCENT, GREY, LETTER, name_axes
from kmeans_pg.records import NOISE, Floats
from kmeans_pg.words import printable

MOST_BARS = 20
BINS = 100


def timeline(found: ReportData) -> Section | None:
    result = found.having(Capability.TIME)
    if found.times is None or not result:
        return None
    days, m = date2num(found.times.view("M8[us]")), len(result.clusters)
    longest = max((len(name_of(cluster)) for cluster in result.clusters[:MOST_BARS]), default=0)
    charts = [
        Chart(
            "points-by-time",
            "Points by time",
            "Each bar is a hundredth of the whole period.",
            partial(_draw_counts, days, result),
            (WIDE, 3.4),
            legend=[Key(ACCENT, "In a cluster"), Key(GREY, "Noise")],
        ),
        Chart(
            "timeline",
            "The clusters in time" if m <= MOST_BARS else f"The {MOST_BARS} largest clusters",
            "Each runs from its first point to its last. The number on the right is its size.",
            partial(_draw_periods, days, result),
            (WIDE, 3.4),
            (0.4 + LETTER * min(longest, 20), 0.44, 0.55, 0.1),
        ),
    ]
    within = glossary.period(result.metrics["within"] or 0)
    text = f"Two points are neighbours only if they are also within {within} of each other."
    return Section("Timeline", [text], charts if m else charts[:1])


def _draw_counts(days: Floats, result: ResultData, axes: Axes) -> None:
    edges = np.histogram_bin_edges(days, BINS)
    for which, color in ((days, GREY), (days[result.cluster_id != NOISE], ACCENT)):
        axes.stairs(np.histogram(which, edges)[0], edges, fill=True, color=color)
    name_axes(axes, "", "Points")
    _date_axis(days, axes)


def _draw_periods(days: Floats, result: ResultData, axes: Axes) -> None:
    clusters = sorted(result.clusters[:MOST_BARS], key=lambda cluster: cluster["first_time"])
    for row, cluster in enumerate(clusters):
        ends = date2num([cluster["first_time"], cluster["last_time"]])
        axes.plot(ends, [row, row], "o-", c=cluster["color"], lw=5, ms=4, clip_on=False)
        beside = axes.get_yaxis_transform()
        axes.text(1.01, row, f"{cluster['size']:,}", transform=beside, va="center", size=7)
    axes.set_yticks(range(len(clusters)), [printable(name_of(c), 20) for c in clusters], size=7)
    axes.set(ylim=(len(clusters) - 0.4, -0.6), ylabel="Cluster")
    _date_axis(days, axes)


def _date_axis(days: Floats, axes: Axes) -> None:
    margin = np.ptp(days) / 50 or 1
    earliest, latest = date2num(np.array(["0001-01-02", "9999-12-31"], "M8[us]"))
    axes.set_xlim(max(days.min() - margin, earliest), min(days.max() + margin, latest))
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
