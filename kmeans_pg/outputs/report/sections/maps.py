"""What each algorithm found, on the map and in a sentence."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.report.base_map import BaseMap
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import Chart, Key, Section
from kmeans_pg.outputs.report.style import GREY, INK
from kmeans_pg.records import NOISE, Header
from kmeans_pg.words import count, printable

MOST_NAMES = 30
LARGEST_NAMED = 8  # Where there are more clusters than that.
MOST_CENTROIDS = 500


def clusters(found: ReportData) -> Section:
    results, projection = found.results.values(), found.window.projection
    srid = found.version.srid
    plane = f"the plane of SRID {srid}" if srid else "the source's own coordinates"
    where = _whereabouts(base) if (base := found.window.base) and base.is_local else ""
    rows = "points" if found.shapes is None else "shapes"
    return Section(
        "The clusters",
        [f"{where}The {rows} are drawn in {f'the {projection.name}' if projection else plane}."],
        [_map(found.window, result, found.version.frame["locates"]) for result in results],
        summary=[_sentence(found.version, result) for result in results],
    )


def _whereabouts(base: BaseMap) -> str:
    town, kilometres = base.landmark()
    return f"The centre of the maps is {max(kilometres, 1):,.0f} km from {town}. "


def _map(window: MapWindow, result: ResultData, locates: bool) -> Chart:
    m, noise = len(result.clusters), int((result.cluster_id == NOISE).sum())
    caption = "Names stand at the centroids, or at the end of a line from them."
    if m > MOST_NAMES:
        caption = "The largest clusters are named. Clusters far apart may share a colour."
    legend = [Key(GREY, f"Noise: {count(noise, 'point')}")] if noise else []
    if not locates:
        caption = "Location had no part in these clusters."
        caption += " Only the largest are listed." * (m > MOST_NAMES)
        listed = sorted(_named(result), key=lambda cluster: cluster["cluster_id"])
        legend[:0] = [Key(cluster["color"], printable(name_of(cluster), 28)) for cluster in listed]
    return window.chart(
        f"map-{result.algorithm}",
        f"{result.title}: {count(m, 'cluster')}",
        caption if m else "",
        partial(_draw if locates else _draw_points, window, result),
        legend,
    )


def _draw(window: MapWindow, result: ResultData, axes: Axes) -> None:
    clustered = result.rank != NOISE
    # Among noise, a wash would make small clusters look larger than they are.
    window.dots(axes, [*result.colors, GREY], result.rank, raised=clustered, wash=clustered.all())
    centroids = window.project(np.stack([result.column("x"), result.column("y")], axis=-1))
    m = len(centroids)
    if result.paths and m <= MOST_CENTROIDS:
        axes.plot(*centroids.T, "o", ms=2.4, c=INK, mec="w", mew=0.4, zorder=4)
    window.label(axes, _named(result), map(name_of, _named(result)))


def _draw_points(window: MapWindow, result: ResultData, axes: Axes) -> None:
    """Clusters that mingle on the map have no place where their name could stand."""
    window.dots(axes, [*result.colors, GREY], result.rank, raised=result.rank != NOISE)
    window.label(axes, [], [])


def _named(result: ResultData) -> list[dict[str, Any]]:
    first = result.foremost(MOST_NAMES)
    by_owner = sum(bool(cluster.get("is_named")) for cluster in first)
    return first[: max(by_owner, LARGEST_NAMED)] if len(result.clusters) > MOST_NAMES else first


def _sentence(version: Header, result: ResultData) -> str:
    sizes, is_column = result.column("size"), ":" in result.algorithm
    who = f"The {result.title} holds" if is_column else f"{result.title} finds"
    if (eps := result.metrics.get("eps")) is not None:
        who = f"At an eps of {glossary.radius(eps, version)}, {who}"
    if not len(sizes):
        return f"{who} no cluster: every point is noise."
    sentence = f"{who} {count(len(sizes), 'cluster')}"
    if noise := 1 - sizes.sum() / version.n_points:
        sentence += f" and leaves {glossary.share(noise)} of the points as noise"
        if version.spec["weight"]:
            sentence += f" ({glossary.share(result.metrics['noise_share'] or 0)} of the weight)"
    elif outliers := result.metrics.get("outliers_ignored"):  # They swamp the variation.
        sentence += f", fitted without {count(int(outliers), 'outlier')}"
    elif len(sizes) > 1 and (explained := result.metrics["explained_variation"]):
        sentence += f", which explain {glossary.share(explained)} of the variation"
        sentence += " across all groups" * bool(version.spec["by"])
    if len(sizes) > 1 and (largest := sizes[0] / version.n_points) > 0.5:
        sentence += f". The largest holds {glossary.share(largest)} of all points"
    return sentence + "."
