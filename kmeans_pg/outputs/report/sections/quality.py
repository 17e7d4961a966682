"""Silhouette plots (Rousseeuw, 1987), and what their means say."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import NDArray

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import Chart, Key, Section
from kmeans_pg.outputs.report.style import ACCENT, DASHES, GREY, INK, name_axes, name_bars
from kmeans_pg.records import NOISE, Floats

BARS = 600  # Across the plot. Each stands for the same number of points.
OWN_SHARE = 0.02  # Narrower clusters would be a blur, and are drawn as one.
FEWEST_POOLED = 5
NAMED_SHARE = 0.035  # A narrower cluster has no room for its name.
_ACROSS_GROUPS = (
    " These plots also compare clusters of different groups, so the silhouettes are low where "
    "groups overlap on the map. Use the scores in the table of groups instead."
)


def silhouettes(found: ReportData) -> Section | None:
    scored = [o for o in found.results.values() if o.metrics["silhouette"] is not None]
    if not scored:
        return None
    return Section(
        "How well the points fit",
        [
            "A point's silhouette is near 1 deep inside its cluster, near 0 on a border, and below "
            "0 if another cluster is nearer on average. Each cluster is as wide as its share of "
            "the clustered points." + _ACROSS_GROUPS * bool(found.groups)
        ],
        list(map(_chart, scored)),
    )


def _mean(result: ResultData) -> str:
    error = result.metrics["silhouette_error"]
    return glossary.score(result.metrics["silhouette"] or 0) + (f" ± {error:.1g}" if error else "")


def _chart(result: ResultData) -> Chart:
    sizes = result.column("size")
    own = int((sizes >= OWN_SHARE * sizes.sum()).sum())
    if len(sizes) - own < FEWEST_POOLED:
        own = len(sizes)
    sampled = ", from a sample of each cluster" * bool(result.metrics["silhouette_error"])
    pooled = Key(GREY, f"The {len(sizes) - own:,} smallest clusters together")
    if not own:
        pooled = Key(ACCENT, f"All {len(sizes):,} clusters together")
    return Chart(
        f"silhouettes-{result.algorithm}",
        f"Silhouettes of {result.title}",
        f"The dashed line is the mean, {_mean(result)}{sampled}.",
        partial(_draw, result, own, pooled.color),
        legend=[pooled] * (own < len(sizes)),
    )


def _profile(result: ResultData, own: int) -> tuple[NDArray[np.intp], Floats]:
    """Each bar's group and silhouette. The first `own` clusters are groups; the rest are one."""
    known = np.flatnonzero(~np.isnan(result.silhouette) & (result.rank != NOISE))
    ranks, widths = result.rank[known], result.silhouette[known]
    groups = np.minimum(ranks, own)
    order = np.argsort(4 * groups - widths)  # One key sorts faster than two.
    # Clusters are sampled unevenly, so each point stands for its part of its cluster.
    ends = np.cumsum((result.column("size")[ranks] / np.bincount(ranks)[ranks])[order])
    picks = order[np.searchsorted(ends, (np.arange(BARS) + 0.5) / BARS * ends[-1])]
    return groups[picks], widths[picks]


def _draw(result: ResultData, own: int, rest: str, axes: Axes) -> None:
    owners, heights = _profile(result, own)
    groups, starts, widths = np.unique(owners, return_index=True, return_counts=True)
    shapes = []
    for start, end in zip(starts, starts + widths, strict=True):
        x = np.arange(start, end + 1).repeat(2)
        shapes.append(np.stack([x, np.r_[0, heights[start:end].repeat(2), 0]], axis=-1))
    colors = np.array([*result.colors[:own], rest])[groups]
    axes.add_collection(PolyCollection(shapes, facecolors=colors, lw=0))
    axes.axhline(result.metrics["silhouette"] or 0, c=INK, lw=1, ls=DASHES)
    axes.set(xlim=(0, BARS), ylim=(min(-0.1, heights.min() - 0.03), 1))
    name_axes(
        axes, "Clusters, from the largest" if own else "Points, from the best fit", "Silhouette"
    )
    named = np.flatnonzero((widths >= NAMED_SHARE * BARS) & (groups < own))
    names = [name_of(result.clusters[groups[i]]) for i in named]
    name_bars(axes, starts[named] + widths[named] / 2, widths[named], names)
