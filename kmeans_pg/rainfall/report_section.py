"""Are the clusters homogeneous rainfall regions? Shown once `kmeans-pg regions` has been run."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key, Row, Section, Table
from kmeans_pg.outputs.report.style import ACCENT, ALERT, GREY, name_axes
from kmeans_pg.rainfall import region_text as words

MOST_CURVES = 12
MOST_ROWS = 500
MOST_CAUTIONS = 12

_VERDICTS = [
    Key(ACCENT, "Acceptably homogeneous"),
    Key("#ee8a2b", "Possibly heterogeneous"),
    Key(ALERT, "Definitely heterogeneous"),
    Key(GREY, "Not tested"),
]


def regions(found: ReportData) -> Section | None:
    summary, paragraphs, charts, tables = [], [], [], []
    for result in found.results.values():
        own = [region for region in found.regions if region["algorithm"] == result.algorithm]
        if not own:
            continue
        summary.append(f"With {result.title}, {words.headline(own)}")
        paragraphs.append(" ".join([summary[-1], *words.cautions(own)[-MOST_CAUTIONS:]]))
        colors = {name_of(cluster): cluster["color"] for cluster in result.clusters}
        charts.append(_map(found.window, result, own))
        if tested := [region for region in own if region["growth_curve"]]:
            charts.append(_curves(result, tested, found.window.height))
        tables += [
            _table(f"{result.title}: the tests", words.verdicts(own), colors),
            _table(f"{result.title}: {words.GROWTH}", words.growth(own), colors),
            _table(f"{result.title}: {words.LEVELS}", _narrowed(words.levels(own)), colors),
        ]
    if not summary:
        return None
    method = "Each cluster's annual maxima of daily rainfall are pooled, after Hosking and Wallis."
    return Section(
        "Rainfall regions",
        [" ".join([method, *words.LEGEND]), *paragraphs],
        charts,
        [table for table in tables if table.rows],
        summary=summary,
    )


def _map(window: MapWindow, result: ResultData, own: list[dict[str, Any]]) -> Chart:
    positions = {key.text.lower(): i for i, key in enumerate(_VERDICTS)}
    untested = len(_VERDICTS) - 1
    shades = {region["cluster_id"]: positions.get(region["verdict"], untested) for region in own}
    by_rank = np.array([*(shades[cluster["cluster_id"]] for cluster in result.clusters), untested])

    def draw(axes: Axes) -> None:
        window.dots(axes, [key.color for key in _VERDICTS], by_rank[result.rank])
        named = [cluster | {"color": GREY} for cluster in result.clusters[:MOST_CURVES]]
        window.label(axes, named, map(name_of, named))

    title = f"{result.title}: which regions are homogeneous"
    caption = "Each station has its region's verdict, by H1."
    return window.chart(f"regions-{result.algorithm}", title, caption, draw, _VERDICTS)


def _curves(result: ResultData, tested: list[dict[str, Any]], height: float) -> Chart:
    longest = sorted(tested, key=lambda region: -region["n_years"])[:MOST_CURVES]
    colors = {cluster["cluster_id"]: cluster["color"] for cluster in result.clusters}
    shown = [(colors[region["cluster_id"]], region) for region in tested if region in longest]

    def draw(axes: Axes) -> None:
        for color, region in shown:
            periods, growth, lower, upper = (
                np.array([point[column] for point in region["growth_curve"]], float)
                for column in ("return_period", "growth", "lower", "upper")
            )
            axes.fill_between(periods, lower, upper, color=color, alpha=0.1, lw=0)
            axes.plot(periods, growth, c=color)
        name_axes(axes, "Return period (years)", "Multiple of the mean wettest day")
        axes.set_xscale("log", subs=[])
        axes.set_xticks(periods, [f"{period:g}" for period in periods])

    some = " These are the regions with most years of record." * (len(shown) < len(tested))
    return Chart(
        f"growth-{result.algorithm}",
        f"{result.title}: growth curves",
        f"The bands are 90% error bounds.{some}",
        draw,
        (WIDE, height),
        legend=[Key(color, f"Region {name_of(region)}") for color, region in shown],
    )


def _narrowed(table: words.TextTable) -> words.TextTable:
    """Without the return periods for which the page has no room."""
    kept = [head not in ("5 years", "25 years", "50 years") for head in table.head]
    rows = [list(compress(row, kept)) for row in table.rows]
    return table._replace(head=list(compress(table.head, kept)), rows=rows)


def _table(caption: str, table: words.TextTable, colors: Mapping[str, str]) -> Table:
    rows = [Row(region, cells, color=colors[region]) for region, *cells in table.rows[:MOST_ROWS]]
    if len(rows) < len(table.rows):
        caption += f" (the first {MOST_ROWS} of {len(table.rows):,}; `kmeans-pg regions` has all)"
    return Table(table.head, rows, caption)
