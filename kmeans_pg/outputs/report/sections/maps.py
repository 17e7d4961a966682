"""What each algorithm found, on the map and in a sentence."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import Chart, Key, Section
from kmeans_pg.outputs.report.style import GREY, INK
from kmeans_pg.records import NOISE, Header
from kmeans_pg.words import count

MOST_NAMES = 30
LARGEST_NAMED = 8  # Where there are more clusters than that.
MOST_CENTROIDS = 500


def clusters(found: ReportData) -> Section:
    results, projection = found.results.values(), found.window.projection
    srid = found.version.srid
    plane = f"the plane of SRID {srid}" if srid else "the source's own coordinates"
    return Section(
        "The clusters",
        [f"The points are drawn in {f'the {projection.name}' if projection else plane}."],
        [_map(found.window, result) for result in results],
        summary=[_sentence(found.version, result) for result in results],
    )


def _map(window: MapWindow, result: ResultData) -> Chart:
    m, noise = len(result.clusters), int((result.cluster_id == NOISE).sum())
    caption = (
        "Names stand at the centroids, or at the end of a line from them, where there is room."
    )
    if m > MOST_NAMES:
        caption = "The largest clusters are named. Clusters far apart may share a colour."
    return window.chart(
        f"map-{result.algorithm}",
        f"{result.title}: {count(m, 'cluster')}",
        caption if m else "",
        partial(_draw, window, result),
        [Key(GREY, f"Noise: {count(noise, 'point')}")] if noise else [],
    )


def _draw(window: MapWindow, result: ResultData, axes: Axes) -> None:
    clustered = result.rank != NOISE
    # Among noise, a wash would make small clusters look larger than they are.
    window.dots(axes, [*result.colors, GREY], result.rank, raised=clustered, wash=clustered.all())
    centroids = window.project(np.stack([result.column("x"), result.column("y")], axis=-1))
    m = len(centroids)
    if result.paths and m <= MOST_CENTROIDS:
        axes.plot(*centroids.T, "o", ms=2.4, c=INK, mec="w", mew=0.4, zorder=4)
    named = result.clusters[: m if m <= MOST_NAMES else LARGEST_NAMED]
    window.label(axes, named, map(name_of, named))


def _sentence(version: Header, result: ResultData) -> str:
    sizes, is_column = result.column("size"), ":" in result.algorithm
    who = f"The {result.title} holds" if is_column else f"{result.title} finds"
    if eps := result.metrics.get("eps"):
        who = f"At an eps of {glossary.radius(eps, version)}, {who}"
    if not len(sizes):
        return f"{who} no cluster: every point is noise."
    sentence = f"{who} {count(len(sizes), 'cluster')}"
    if noise := 1 - sizes.sum() / version.n_points:
        sentence += f" and leaves {glossary.share(noise)} of the points as noise"
        if version.spec["weight"]:
            sentence += f" ({glossary.share(result.metrics['noise_share'] or 0)} of the weight)"
    elif len(sizes) > 1 and (explained := result.metrics["explained_variation"]):
        sentence += f", which explain {glossary.share(explained)} of the variation"
    if len(sizes) > 1 and (largest := sizes[0] / version.n_points) > 0.5:
        sentence += f". The largest holds {glossary.share(largest)} of all points"
    return sentence + "."
