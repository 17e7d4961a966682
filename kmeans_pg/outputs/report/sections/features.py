"""The clusters among their attributes."""

from functools import partial
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import WIDE, Chart, Section
from kmeans_pg.outputs.report.style import GREY, INK, name_axes
from kmeans_pg.records import NOISE, Floats
from kmeans_pg.words import printable

MOST_POINTS = 5000
MOST_FEATURES = 3


def scatter(found: ReportData) -> Section | None:
    names = found.version.spec["features"]
    if found.features is None or len(names) < 2 or not found.listed:
        return None
    text = "The points in the colours of their clusters."
    text += f" An even sample of {MOST_POINTS:,} is drawn." * (len(found.features) > MOST_POINTS)
    text += f" These {MOST_FEATURES} features differ most." * (len(names) > MOST_FEATURES)
    charts = [chart for result in found.listed for chart in _charts(found.features, names, result)]
    return Section("The attributes", [text], charts)


def _charts(features: Floats, names: list[str], result: ResultData) -> list[Chart]:
    n = len(features)
    rows = np.linspace(0, n - 1, min(n, MOST_POINTS)).astype(int)
    rows = rows[np.argsort(result.rank[rows] != NOISE, kind="stable")]  # Noise is drawn first.
    values, ranks = features[rows], result.rank[rows]
    colors = np.array([*result.colors, GREY])[ranks]
    centres = np.array([cluster["features"] for cluster in result.clusters])
    # The features on which the clusters differ most, for their spread.
    between = np.average((centres - values.mean(axis=0)) ** 2, 0, result.column("size"))
    best = np.argsort(-between / np.maximum(values.var(axis=0), 1e-300))[:MOST_FEATURES]
    titles = [printable(name, 40) for name in names]
    return [
        Chart(
            f"features-{result.algorithm}-{a + 1}-{b + 1}",
            f"{result.title}: {titles[b]} by {titles[a]}",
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
    ]


def _draw_pair(
    values: Floats, colors: Floats, centres: Floats, result: ResultData, x: str, y: str, axes: Axes
) -> None:
    size = float(np.clip(6000 / len(colors), 3, 18))
    (across, up), marks = values.T, centres[:100].T
    axes.scatter(across, up, size, list(colors), lw=0, alpha=0.7, rasterized=True)
    axes.scatter(marks[0], marks[1], 30, result.colors[:100], marker="D", edgecolors=INK, lw=0.7)
    name_axes(axes, x, y)
