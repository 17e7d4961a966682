"""How the centroids got to where they are."""

from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from kmeans_pg.algorithms import Capability
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.glossary import degrees
from kmeans_pg.outputs.projection import wrap
from kmeans_pg.outputs.report.data import Paths, ReportData, ResultData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key, Section
from kmeans_pg.outputs.report.style import ACCENT, ALERT, FAINT, INK, name_axes, wcss_scale
from kmeans_pg.records import Flags, Floats, Header
from kmeans_pg.words import count

MOST_LINES = 30  # Of centroids, in a chart of a coordinate.
MOST_VERTICES = 4000  # Of all paths on the map.


def convergence(found: ReportData) -> Section | None:
    result = found.having(Capability.HISTORY)
    if not result or not (history := result.paths) or len(history.steps) < 2:
        return None
    version, window, k = found.version, found.window, len(result.clusters)
    color_of = {cluster["cluster_id"]: cluster["color"] for cluster in result.clusters}
    colors = [color_of[id_] for id_ in history.cluster_id]
    relocated = "relocate" in history.steps
    jumps = "; a dotted leg is a jump" if k <= MOST_LINES else ", since its last jump"
    paths = window.chart(
        "centroid-paths",
        "The centroids' paths",
        f"Each runs from a ring to a dot{jumps if relocated else ''}." + _only(len(colors), k),
        partial(_draw_paths, window, history, colors),
    )
    wcss = Chart(
        "wcss-by-iteration",
        "WCSS by iteration",
        "The sum of squared distances from the points to their centroids.",
        partial(_draw_wcss, version, history),
        (WIDE, window.height),
        legend=[Key(ACCENT, "Lloyd's step"), Key(ALERT, "Relocation")] * relocated,
    )
    coordinates = [
        Chart(
            f"{name.lower()}-by-iteration",
            f"{name} by iteration",
            "A line for each centroid." + _only(MOST_LINES, k),
            partial(_draw_coordinate, window, history, colors, axis),
        )
        for axis, name in enumerate(["Longitude", "Latitude"] if window.projection else "xy")
    ]
    stopped = f"{result.title} stopped at --max-iter before it had converged."
    return Section(
        f"How {result.title} converged",
        [_describe(version, result, history)],
        [paths, wcss, *coordinates] if version.frame["locates"] else [wcss],
        summary=[] if result.metrics["converged"] else [stopped],
    )


def _only(shown: int, k: int) -> str:
    return f" {shown} of the {k:,} are shown." * (shown < k)


def _describe(version: Header, result: ResultData, history: Paths) -> str:
    start = f"the centroids of version {version.parent}" if version.parent else "its start"
    first, last = history.wcss[[0, -1]]
    fall = 1 - last / first if first else 0
    change = f", and WCSS {'fell' if fall > 0 else 'rose'} by {glossary.share(abs(fall))}"
    if abs(fall) < 0.001:
        change = ", and WCSS hardly changed"
    elif fall < 0 and glossary.limits(version, result.metrics):
        change = f". Keeping to the limits added {glossary.share(-fall)} to WCSS"
    end = "converged" if result.metrics["converged"] else "stopped at --max-iter"
    steps = count(len(history.steps) - 1, "iteration")
    sentence = f"From {start}, {result.title} {end} after {steps}{change}."
    if "relocate" in history.steps:
        sentence += (
            " In a relocation, centroids jump from where they add little to a loose cluster."
        )
    return sentence


def _draw_paths(window: MapWindow, history: Paths, colors: list[str], axes: Axes) -> None:
    window.dots(axes, [FAINT], np.zeros(len(window.places), int))
    t, m, _ = history.locations.shape
    kept = np.unique(np.linspace(0, t - 1, min(t, MOST_VERTICES // m)).round().astype(int))
    positions = window.project(history.locations[kept])
    relocations = np.diff(np.cumsum(np.array(history.steps) == "relocate")[kept]) > 0
    jumps = relocations[:, None] & _is_jump(positions)
    lengths = np.linalg.norm(np.diff(window.shares(positions), axis=0), axis=-1)
    # A leg that crosses the edge of a world map would be drawn right across it.
    drawn = (lengths > 5e-4) & ~(window.is_world & (lengths > 0.5))
    starts, weight = np.zeros(m, int), 1.0
    if m > MOST_LINES:  # So many jumps would hide the map.
        numbers = np.arange(1, len(positions))[:, None]
        starts, weight = (numbers * jumps).max(axis=0), 0.55
        drawn &= numbers > starts
    legs = np.stack([positions[:-1], positions[1:]], axis=2)
    shades = np.broadcast_to(colors, drawn.shape)
    for which, dashes, width in ((drawn & jumps, ":", 1.0), (drawn & ~jumps, "-", 1.6)):
        lines = LineCollection(legs[which], colors=shades[which], ls=dashes, lw=width * weight)
        lines.set(zorder=3, capstyle="round")
        axes.add_collection(lines, autolim=False)
    (x0, y0), (x1, y1) = positions[starts, np.arange(m)].T, positions[-1].T
    axes.scatter(x0, y0, 20 * weight**2, "w", edgecolors=colors, lw=weight, zorder=4)
    axes.scatter(x1, y1, 34 * weight**2, colors, edgecolors=INK, lw=0.6 * weight, zorder=5)


def _is_jump(positions: Floats) -> Flags:
    """Whether each leg of the paths (t, m, 2) ends nearer to where another centroid stood."""
    nearest = [
        np.linalg.norm(now[:, None] - then, axis=-1).argmin(1) for then, now in pairwise(positions)
    ]
    return np.array(nearest) != np.arange(positions.shape[1])


def _draw_wcss(version: Header, history: Paths, axes: Axes) -> None:
    unit, name = wcss_scale(history.wcss.max(), version)
    axes.plot(history.wcss / unit, "o-", c=ACCENT, ms=3 if len(history.wcss) < 80 else 0)
    relocations = np.flatnonzero(np.array(history.steps) == "relocate")
    axes.plot(relocations, history.wcss[relocations] / unit, "o", c=ALERT, ms=4)
    name_axes(axes, "Iteration", name, whole_x=True)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0.99 * high), high * 1.001)  # A tiny change must not look like a cliff.


def _draw_coordinate(
    window: MapWindow, history: Paths, colors: list[str], axis: int, axes: Axes
) -> None:
    values: Floats = history.locations[:, :MOST_LINES, axis]
    if window.projection:
        values = values if axis else wrap(values, window.projection.meridian)
        axes.yaxis.set_major_formatter(lambda value, _: degrees(value, ("EW", "NS")[axis]))
    axes.set_prop_cycle(color=colors)
    axes.plot(values, lw=1.3)
    name_axes(axes, "Iteration", "", whole_x=True)
