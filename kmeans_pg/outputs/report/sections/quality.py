"""Silhouette plots (Rousseeuw, 1987), and what their means say."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.findings import Findings, Outcome, name_of
from kmeans_pg.outputs.report.parts import Chart, Section
from kmeans_pg.outputs.report.style import INK, name_axes, printable
from kmeans_pg.records import Floats

BARS = 600  # Across the plot. Each stands for the same number of points.
NAMED_SHARE = 0.035  # A narrower cluster has no room for its name.
# The bands of Kaufman and Rousseeuw (1990), by their lower ends.
_BANDS = {
    0.7: "well separated",
    0.5: "fairly separated",
    0.25: "weakly separated",
    -2: "not separated",
}


def silhouettes(found: Findings) -> Section | None:
    scored = [o for o in found.outcomes.values() if o.metrics["silhouette"] is not None]
    if not scored:
        return None
    return Section(
        "How well the points fit",
        [
            "A point's silhouette is near 1 deep inside its cluster, near 0 on a border, and below "
            "0 if another cluster is nearer on average. Each cluster is as wide as its share of "
            "the clustered points."
        ],
        list(map(_chart, scored)),
        summary=[_verdict(found, scored)],
    )


def _mean(outcome: Outcome) -> str:
    error = outcome.metrics["silhouette_error"]
    return glossary.score(outcome.metrics["silhouette"] or 0) + (f" ± {error:.1g}" if error else "")


def _verdict(found: Findings, scored: list[Outcome]) -> str:
    first = found.main if any(o is found.main for o in scored) else scored[0]
    band = next(words for low, words in _BANDS.items() if (first.metrics["silhouette"] or 0) > low)
    sentence = f"The {first.title} clusters are {band}, with a silhouette of {_mean(first)}."
    fair = first.metrics.get("silhouette_on_dbscan_points")
    rival = next((o for o in scored if o.algorithm == "dbscan"), None)
    if fair is not None and rival:
        sentence += (
            f" On the points that DBSCAN kept, k-means scores {glossary.score(fair)} and DBSCAN "
            f"{_mean(rival)}; the score favours round clusters."
        )
    return sentence


def _chart(outcome: Outcome) -> Chart:
    sampled = ", from a sample of each cluster" * bool(outcome.metrics["silhouette_error"])
    return Chart(
        f"silhouettes-{outcome.algorithm}",
        f"Silhouettes of {outcome.title}",
        f"The dashed line is the mean, {_mean(outcome)}{sampled}.",
        partial(_draw, outcome),
    )


def profile(outcome: Outcome) -> tuple[Floats, Floats]:
    """For each bar, its cluster's rank and a silhouette. Within a cluster these fall."""
    known = ~np.isnan(outcome.silhouette) & (outcome.rank >= 0)
    ranks, sizes = outcome.rank[known], outcome.column("size")
    ordered = np.sort(4.0 * ranks - outcome.silhouette[known])  # One key sorts faster than two.
    counts = np.bincount(ranks, minlength=len(sizes))
    along = (np.arange(BARS) + 0.5) / BARS * sizes.sum()
    owners = np.searchsorted(sizes.cumsum(), along, "right")
    left = (sizes.cumsum()[owners] - along) / sizes[owners]
    picks = counts.cumsum()[owners] - np.ceil(left * counts[owners]).astype(int)
    heights = 4.0 * owners - ordered.take(picks, mode="clip")
    return owners, np.where(counts[owners], heights, 0)


def _draw(outcome: Outcome, axes: Axes) -> None:
    owners, heights = profile(outcome)
    ranks, starts, widths = np.unique(owners.astype(int), return_index=True, return_counts=True)
    shapes = []
    for start, end in zip(starts, starts + widths, strict=True):
        x = np.arange(start, end + 1).repeat(2)
        shapes.append(np.stack([x, np.r_[0, heights[start:end].repeat(2), 0]], axis=-1))
    shown = [outcome.clusters[rank] for rank in ranks]
    axes.add_collection(PolyCollection(shapes, facecolors=[c["color"] for c in shown], lw=0))
    axes.axhline(outcome.metrics["silhouette"] or 0, c=INK, lw=1, ls=(0, (3, 3)))
    axes.set(xlim=(0, BARS), ylim=(min(-0.1, heights.min() - 0.03), 1))
    name_axes(axes, "Clusters, from the largest", "Silhouette")
    named = np.flatnonzero(widths >= NAMED_SHARE * BARS)
    names = [printable(name_of(shown[i]), max(3, widths[i] // 11)) for i in named]
    axes.set_xticks(starts[named] + widths[named] / 2, names)
