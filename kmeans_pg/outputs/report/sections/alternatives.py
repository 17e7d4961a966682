"""Small maps of the best few values of k and eps."""

from dataclasses import replace
from functools import partial

from matplotlib.axes import Axes

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.data import Alternative, ReportData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import NARROW, Chart, Section
from kmeans_pg.outputs.report.style import GREY
from kmeans_pg.records import NOISE
from kmeans_pg.words import count


def small_maps(found: ReportData) -> Section | None:
    if not found.alternatives:
        return None
    return Section(
        "Other good choices",
        ["The published result beside those that scored next best, fitted again for this page."],
        [_map(found, alternative) for alternative in found.alternatives],
    )


def _map(found: ReportData, one: Alternative) -> Chart:
    window, noise = found.window, float((one.labels == NOISE).mean())
    value = glossary.radius(one.value, found.version) if one.option == "eps" else f"{one.value:,}"
    chart = window.chart(
        f"map-{one.option}-{value}",
        f"{found.results[one.algorithm].title}, {one.option} = {value}"
        + " (published)" * one.is_published,
        count(len(one.colors), "cluster") + f"; {glossary.share(noise)} noise" * bool(noise) + ".",
        partial(_draw, window, one),
    )
    left, below, right, above = chart.margins
    return replace(chart, size=(NARROW, (NARROW - left - right) * window.aspect + below + above))


def _draw(window: MapWindow, one: Alternative, axes: Axes) -> None:
    window.dots(axes, [*one.colors, GREY], one.labels, raised=one.labels != NOISE)
