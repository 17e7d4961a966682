"""Would the same clusters come out again?"""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.atlas import Atlas
from kmeans_pg.outputs.report.findings import Findings, Outcome, name_of
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key, Section
from kmeans_pg.outputs.report.style import ALERT, GREY, INK, name_axes
from kmeans_pg.outputs.text import count

STABLE = 0.75  # Hennig's (2008) least Jaccard score for a cluster to trust.
MOST_BARS = 200
MOST_NAMES = 20
_EDGES = (0.5, 0.75, 0.9)
_BANDS = [
    Key(ALERT, "Under 50%"),
    Key("#ee8a2b", "From 50%"),
    Key("#e5c84a", "From 75%"),
    Key("#a9c1e0", "From 90%"),
    Key(GREY, "Never refitted"),
]


def stability(found: Findings) -> Section | None:
    refitted = [o for o in found.outcomes.values() if o.metrics.get("stability") is not None]
    if not refitted:
        return None
    refits = count(found.version.spec["stability"], "refit")
    charts = []
    for outcome in refitted:
        charts += [_confidence(found.atlas, outcome)]
        charts += [_jaccard(outcome, max(2.6, charts[-1].size[1]))] * bool(outcome.clusters)
    tallies = [
        f"{(o.column('jaccard') >= STABLE).sum():,} of {len(o.clusters):,} for {o.title}"
        for o in refitted
        if o.clusters
    ]
    summary = (
        f"Over {refits} on resamples, the clusters that come back are {' and '.join(tallies)}."
    )
    return Section(
        "Stability",
        [
            f"The result is compared with {refits}, each with a new seed and without a fifth of "
            f"the places. A cluster comes back if its Jaccard score is at least {STABLE}."
        ],
        charts,
        summary=[summary] * bool(tallies),
    )


def _confidence(atlas: Atlas, outcome: Outcome) -> Chart:
    assert outcome.confidence is not None
    unknown = np.isnan(outcome.confidence)
    bands = np.where(unknown, len(_BANDS) - 1, np.digitize(outcome.confidence, _EDGES))
    colors = [key.color for key in _BANDS]
    return atlas.chart(
        f"confidence-{outcome.algorithm}",
        f"{outcome.title}: each point's confidence",
        "How often a point stayed in its cluster, or stayed noise.",
        lambda axes: atlas.dots(axes, colors, bands, raised=bands < len(_EDGES)),
        _BANDS if unknown.any() else _BANDS[:-1],
    )


def _jaccard(outcome: Outcome, height: float) -> Chart:
    only = f" These are the {MOST_BARS} largest." * (len(outcome.clusters) > MOST_BARS)
    return Chart(
        f"jaccard-{outcome.algorithm}",
        f"{outcome.title}: each cluster's Jaccard score",
        f"Its mean overlap with the refitted cluster most like it.{only} Over all points, the "
        f"adjusted Rand index is {glossary.score(outcome.metrics['stability'] or 0)}.",
        partial(_draw_jaccard, outcome),
        (WIDE, height),
    )


def _draw_jaccard(outcome: Outcome, axes: Axes) -> None:
    scores = outcome.column("jaccard")[:MOST_BARS]
    places, width = np.arange(1, len(scores) + 1), min(16, 210 / len(scores))
    axes.vlines(places, 0, np.nan_to_num(scores), outcome.colors[:MOST_BARS], lw=width)
    axes.axhline(STABLE, c=INK, lw=1, ls=(0, (3, 3)))
    axes.set(xlim=(0.3, len(scores) + 0.7), ylim=(0, 1))
    name_axes(axes, "Clusters, from the largest", "Jaccard score", whole_x=True)
    named = outcome.clusters if len(scores) <= MOST_NAMES else []
    axes.set_xticks(places[: len(named)], list(map(name_of, named)))
