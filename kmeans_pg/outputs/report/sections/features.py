"""The clusters among their attributes."""

from functools import partial
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import WIDE, Chart, Section
from kmeans_pg.outputs.report.style import GREY, INK, name_axes
from kmeans_pg.records import NOISE, Floats
from kmeans_pg.words import printable

MOST_POINTS = 5000
MOST_FEATURES = 3
MOST_ROWS = 20  # Of clusters, beside a single feature.


def scatter(found: ReportData) -> Section | None:
    result, names = found.results[found.version.featured], found.version.spec["features"]
    if found.features is None or not result.clusters:
        return None
    n = len(found.features)
    rows = np.linspace(0, n - 1, min(n, MOST_POINTS)).astype(int)
    rows = rows[np.argsort(result.rank[rows] != NOISE, kind="stable")]  # Noise is drawn first.
    values, ranks = found.features[rows], result.rank[rows]
    colors = np.array([*result.colors, GREY])[ranks]
    centres = np.array([cluster["features"] for cluster in result.clusters])
    # The features on which the clusters differ most, for their spread.
    between = np.average((centres - values.mean(axis=0)) ** 2, 0, result.column("size"))
    best = np.argsort(-between / np.maximum(values.var(axis=0), 1e-300))[:MOST_FEATURES]
    titles = [printable(name, 40) for name in names]
    charts = [
        Chart(
            f"features-{a + 1}-{b + 1}",
            f"{titles[b]} by {titles[a]}",
            "A diamond marks each centroid.",
            partial(
                _draw_pair,
                values[:, [a, b]],
                colors,
                centres[:, [a, b]],
                result,
                titles[a],
                titles[b],
            ),
            (WIDE, 3.4),
        )
        for a, b in combinations(sorted(best), 2)
    ] or [
        Chart(
            "features-1",
            f"{titles[0]} by cluster",
            "A diamond marks each centroid. The points are spread up and down, to be seen.",
            partial(_draw_one, values[:, 0], ranks, centres[:, 0], result, titles[0]),
            (WIDE, 3.4),
        )
    ]
    text = f"The points in the colours of {result.title}."
    text += f" An even sample of {MOST_POINTS:,} is drawn." * (n > MOST_POINTS)
    text += f" These {MOST_FEATURES} features differ most." * (len(names) > MOST_FEATURES)
    return Section("The attributes", [text], charts)


def _draw_pair(
    values: Floats, colors: Floats, centres: Floats, result: ResultData, x: str, y: str, axes: Axes
) -> None:
    _points(axes, values.T, list(colors), centres[:100].T, result.colors[:100])
    name_axes(axes, x, y)


def _draw_one(
    values: Floats, ranks: Floats, centres: Floats, result: ResultData, x: str, axes: Axes
) -> None:
    order = centres[:MOST_ROWS].argsort()
    shown = (ranks != NOISE) & (ranks < len(order))
    own = ranks[shown].astype(int)
    heights = order.argsort()[own] + np.random.default_rng(0).uniform(-0.3, 0.3, len(own))
    colors = np.array(result.colors)
    marks = np.array([centres[order], np.arange(len(order))])
    _points(axes, np.array([values[shown], heights]), list(colors[own]), marks, list(colors[order]))
    name_axes(axes, x, "Cluster")
    axes.set_yticks(marks[1], [printable(name_of(result.clusters[i]), 8) for i in order], size=7)


def _points(axes: Axes, xy: Floats, colors: list[str], marks: Floats, own: list[str]) -> None:
    size = float(np.clip(6000 / max(len(colors), 1), 3, 18))
    axes.scatter(xy[0], xy[1], size, colors, lw=0, alpha=0.7, rasterized=True)
    axes.scatter(marks[0], marks[1], 30, own, marker="D", edgecolors=INK, lw=0.7)
