"""Would the same clusters come out again?"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key, Section
from kmeans_pg.outputs.report.style import ACCENT, ALERT, DASHES, GREY, INK, name_axes, name_bars
from kmeans_pg.words import count

STABLE = 0.75  # Hennig's (2008) least Jaccard score for a cluster to trust.
MOST_BARS = 20
_EDGES = (0.5, 0.75, 0.9)
_BANDS = [
    Key(ALERT, "Under 50%"),
    Key("#ee8a2b", "50–75%"),
    Key("#e5c84a", "75–90%"),
    Key("#a9c1e0", "90–100%"),
    Key(GREY, "In no refit"),
]


def stability(found: ReportData) -> Section | None:
    refitted = [o for o in found.results.values() if o.metrics.get("stability") is not None]
    if not refitted:
        return None
    refits = count(found.version.spec["stability"], "refit")
    charts = []
    for result in refitted:
        charts += [_confidence(found.window, result)]
        charts += [_jaccard(result, found.window.height)] * bool(result.clusters)
    kept = [
        f"{o.title} keeps {(o.column('jaccard') >= STABLE).sum():,} of {len(o.clusters):,}"
        for o in refitted
        if o.clusters
    ]
    summary = f"Over {refits} on resamples, {' and '.join(kept)} clusters."
    return Section(
        "Stability",
        [
            f"The result is compared with {refits}, each with a new seed and without a fifth of "
            "the unique points. "
            f"A cluster counts as kept if its Jaccard score is at least {STABLE}."
        ],
        charts,
        summary=[summary] * bool(kept),
    )


def _confidence(window: MapWindow, result: ResultData) -> Chart:
    assert result.confidence is not None
    unknown = np.isnan(result.confidence)
    bands = np.where(unknown, len(_BANDS) - 1, np.digitize(result.confidence, _EDGES))
    colors = [key.color for key in _BANDS]
    return window.chart(
        f"confidence-{result.algorithm}",
        f"{result.title}: each point's confidence",
        "How often a point stayed in its cluster, or stayed noise. Low values are on top.",
        lambda axes: window.dots(axes, colors, bands, raised=bands < len(_EDGES)),
        _BANDS if unknown.any() else _BANDS[:-1],
    )


def _jaccard(result: ResultData, height: float) -> Chart:
    def draw(axes: Axes) -> None:
        (_bars if len(result.clusters) <= MOST_BARS else _by_size)(result, axes)
        axes.axhline(STABLE, c=INK, lw=1, ls=DASHES)
        axes.set(ylim=(0, 1.03), yticks=np.linspace(0, 1, 5))

    return Chart(
        f"jaccard-{result.algorithm}",
        f"{result.title}: each cluster's Jaccard score",
        "Its mean overlap with the refitted cluster most like it. Over all points, the adjusted "
        f"Rand index is {glossary.score(result.metrics['stability'] or 0)}.",
        draw,
        (WIDE, height),
    )


def _bars(result: ResultData, axes: Axes) -> None:
    positions = np.arange(len(result.clusters))
    axes.bar(positions, result.column("jaccard"), 0.7, color=result.colors)
    slack = max(0.7, (8 - len(positions)) / 2)  # Keeps a few bars from growing too wide.
    axes.set_xlim(-slack, positions[-1] + slack)
    name_axes(axes, "Clusters, from the largest", "Jaccard score")
    name_bars(axes, positions, 1, map(name_of, result.clusters))


def _by_size(result: ResultData, axes: Axes) -> None:
    sizes, scores = result.column("size"), result.column("jaccard")
    many = len(sizes) > 500
    for which, color in ((scores >= STABLE, ACCENT), (scores < STABLE, ALERT)):
        style: dict[str, Any] = {"ms": 2.5, "alpha": 0.3} if many else {"ms": 4, "alpha": 0.6}
        axes.plot(sizes[which], scores[which], "o", c=color, mew=0, rasterized=many, **style)
    name_axes(axes, "Points in the cluster", "Jaccard score", whole_x=True)
    if sizes[0] > 30 * sizes[-1]:
        axes.set_xscale("log", subs=[])
    axes.xaxis.set_major_formatter("{x:,.10g}")
