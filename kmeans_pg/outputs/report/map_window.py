"""The one window on the ground that all maps of a report share, and what is drawn in it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from kmeans_pg.compute.coordinates.outliers import remote_locations
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.base_map import BaseMap, base_map
from kmeans_pg.outputs.report.dots import Canvas
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key
from kmeans_pg.outputs.report.projection import Line, Projection
from kmeans_pg.outputs.report.shapes import ShapeCanvas, projected
from kmeans_pg.outputs.report.style import ALERT, FAINT, INK, MUTED, PAPER, WATER
from kmeans_pg.records import Floats, Shapes
from kmeans_pg.words import count, printable

PIXELS, FEWEST_PIXELS = 1_000_000, 100_000
ASPECTS = (0.42, 0.86)  # The least and most height for a width of 1.
PLANE_MARGINS = (0.62, 0.24, 0.12, 0.16)
BADGE = "round,pad=0.22,rounding_size=0.55"
SMALL = 7  # Points of type.
MOST_HIDDEN = 0.1  # The points that a name may cover, as a share of its cluster's.
CELLS = 300  # Along each side of the grid in which they are counted.
MOST_TOWNS, TOWN_GAP = 8, 0.16  # The gap is a share of the map's width,
LOCATOR = 0.17  # and so is the side of the small map of the surroundings.
REACH = 900_000  # Metres from its centre to its edge.
_GAPS = (0.015, 0.035, 0.06, 0.09)  # From a centroid to its name, as shares of the map's width.
_AROUND = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])


class MapWindow:
    """The points, projected, and the corners `low` and `high` of the window around them.

    Outliers have no say in the window. `inside` tells which points lie in it.
    """

    def __init__(
        self,
        locations: Floats,
        geodesic: bool,
        crs: str | None = None,
        shapes: Shapes | None = None,
    ) -> None:
        kept = ~remote_locations(locations, geodesic)
        self.projection = Projection(locations[kept]) if geodesic else None
        self.places = self.project(locations)
        self.is_world = bool(self.projection and not self.projection.is_regional)
        self._shapes = None if shapes is None else projected(shapes, self.projection)
        low, high = (np.array([end(v[kept]) for v in self.places.T]) for end in (np.min, np.max))
        if self._shapes is not None:
            bounds = shapely.total_bounds(self._shapes[kept])
            low, high = np.fmin(low, bounds[:2]), np.fmax(high, bounds[2:])
        # One place has no extent: show a kilometre of ground around it, or a unit of the plane.
        spans = high - low if (high > low).any() else np.full(2, 1000.0 if geodesic else 1.0)
        spans = np.maximum(spans, 50 if geodesic else max(np.abs(low).max() * 1e-9, 1e-100))
        width, height = spans + spans.max() * (0.04 if self.is_world else 0.14)
        self.aspect = float(np.clip(height / width, *ASPECTS))
        reach = np.array([1, self.aspect]) * max(width, height / self.aspect) / 2
        self.low, self.high = (low + high) / 2 - reach, (low + high) / 2 + reach
        left, below, right, above = self.margins = (0, 0, 0, 0) if geodesic else PLANE_MARGINS
        self.height = (WIDE - left - right) * self.aspect + below + above  # In inches.
        self.inside = kept | (abs(self.shares(self.places) - 0.5) < 0.49).all(axis=1)
        self.canvas = self._canvas(PIXELS)
        self.base = base_map(self.projection or crs, self.low, self.high)

    def project(self, locations: Floats) -> Floats:
        return self.projection(locations) if self.projection else locations

    def coarsen(self) -> bool:
        """Halve the pixels of the maps to come, unless they are as few as can be read."""
        if can := self.canvas.pixels / 2 >= FEWEST_PIXELS:
            self.canvas = self._canvas(self.canvas.pixels // 2)
            if self.base:
                self.base.most_vertices = self.base.most_vertices * 2 // 3
        return can

    def _canvas(self, pixels: int) -> Canvas:
        if self._shapes is None:
            return Canvas(self._shown, self.aspect, pixels)
        shapes = self._shapes[self.inside]
        return ShapeCanvas(self._shown, self.aspect, pixels, shapes, self.low, self.high)

    def shares(self, places: Floats) -> Floats:
        """Projected places as shares of the window's width and height."""
        return (places - self.low) / (self.high - self.low)

    @property
    def _shown(self) -> Floats:
        return self.shares(self.places[self.inside])

    def chart(
        self,
        name: str,
        title: str,
        caption: str,
        draw: Callable[[Axes], None],
        legend: Sequence[Key] = (),
    ) -> Chart:
        """A map: `draw` adds its subject, in projected coordinates."""

        def on_the_map(axes: Axes) -> None:
            axes.set(xlim=(self.low[0], self.high[0]), ylim=(self.low[1], self.high[1]))
            self._ground(axes)
            draw(axes)

        if outside := int((~self.inside).sum()):
            lie = "lies" if outside == 1 else "lie"
            caption = f"{caption} {count(outside, 'remote point')} {lie} outside the map.".strip()
        return Chart(name, title, caption, on_the_map, (WIDE, self.height), self.margins, legend)

    def dots(self, axes: Axes, colors: Sequence[str], shades: NDArray[Any], **how: Any) -> None:
        """Draw every point or shape in `colors[shades[i]]`. `how` goes to `Canvas.paint`."""
        extent = self.low[0], self.high[0], self.low[1], self.high[1]
        if "raised" in how:
            how["raised"] = how["raised"][self.inside]
        image = self.canvas.paint(colors, shades[self.inside], **how)
        axes.imshow(image, extent=extent, aspect="auto", zorder=2)

    def label(self, axes: Axes, clusters: Sequence[dict[str, Any]], names: Iterable[str]) -> None:
        """Name the clusters that there is room for, near their centroids, and then some towns."""
        room = self._room()
        self._locator(axes, room)
        for cluster, whole_name in zip(clusters, names, strict=True):
            name, color = printable(whole_name, 28), cluster["color"]
            centroid = self.shares(self.project(np.array([cluster["x"], cluster["y"]])))
            spots = self._spots(centroid, room.half(name), MOST_HIDDEN * cluster["size"])
            spot = next((spot for spot in spots if room.take(spot, name)), None)
            if spot is not None:
                leader = np.array([centroid, spot]).T
                axes.plot(*leader, c=MUTED, lw=0.5, transform=axes.transAxes, zorder=3)
                badge = {"boxstyle": BADGE, "fc": "w", "ec": color}
                _write(axes, spot, name, weight="bold", bbox=badge, zorder=6)
        self._towns(axes, room)

    def _room(self) -> "_Room":
        """What the scale bar and the names of the graticule leave free."""
        room = _Room(self.aspect)
        if self._metres:
            room.take(np.array([0.88, 1 - 0.04 / self.aspect]), " " * 14)
        for spot, name in self._line_names:
            room.take(spot, name)
        return room

    def _towns(self, axes: Axes, room: "_Room") -> None:
        """The largest that lie well apart."""
        named = np.empty((0, 2))
        for town in self.base.towns[: 40 * MOST_TOWNS] if self.base else []:
            at, name = self.shares(town.place), printable(town.name, 24)
            if (np.hypot(*((named - at) * (1, self.aspect)).T) < TOWN_GAP).any():
                continue
            half = room.half(name)
            spots = at + _AROUND[:4] * (half + np.array([1, 1 / self.aspect]) * 0.004)
            spots = spots[((spots > half) & (spots < 1 - half)).all(axis=1)]
            if (spot := next((spot for spot in spots if room.take(spot, name)), None)) is not None:
                axes.plot(*town.place, "s", ms=2.4, mfc="w", mec=INK, mew=0.5, zorder=3.5)
                backing = {"boxstyle": "round,pad=0.08", "fc": "w", "alpha": 0.65, "lw": 0}
                _write(axes, spot, name, size=SMALL - 0.5, style="italic", bbox=backing)
            if len(named := np.vstack([named, at])) == MOST_TOWNS:
                return

    def _locator(self, axes: Axes, room: "_Room") -> None:
        """In the emptiest corner of a local map, a small one of the surroundings."""
        if not self._surroundings:
            return
        around, here, half = *self._surroundings, np.array([1, 1 / self.aspect]) * LOCATOR / 2
        corners = 0.5 + np.array([(1, -1), (-1, -1), (-1, 1)]) * (0.5 - 1.12 * half)
        corner = min(corners, key=lambda spot: self._hidden(spot, half))
        room.reserve(corner, half)
        inset = axes.inset_axes((*(corner - half), *(2 * half)), zorder=7, xticks=[], yticks=[])
        inset.set(
            xlim=here[0] + REACH * np.array([-1, 1]), ylim=here[1] + REACH * np.array([-1, 1])
        )
        inset.spines[:].set(visible=True, lw=0.5)
        around.draw(inset)
        inset.plot(*here, "o", c=ALERT, mec="w", mew=0.5, ms=4.5, zorder=3)

    @cached_property
    def _surroundings(self) -> tuple[BaseMap, Floats] | None:
        """For a local map, a wider one, and the place on that of this one's centre."""
        if not self.base or not self.base.is_local:
            return None
        projection = Projection(self.base.centre[None])
        here = projection(self.base.centre)
        return BaseMap(projection, here - REACH, here + REACH, LOCATOR), here

    def _hidden(self, spot: Floats, half: Floats) -> int:
        """How many points lie under a box."""
        (left, low), (right, high) = (np.array([spot - half, spot + half]) * CELLS).astype(int)
        return int(self._crowding[left : right + 1, low : high + 1].sum())

    def _spots(self, centroid: Floats, half: Floats, few: float) -> list[Floats]:
        """Places for a name, the best first. Among those that hide `few` points, the nearest."""
        rings = (
            centroid + _AROUND * (half + np.array([1, 1 / self.aspect]) * gap) for gap in _GAPS
        )
        spots = np.concatenate([[centroid], *rings])
        spots = spots[((spots > half) & (spots < 1 - half)).all(axis=1)]
        return sorted(spots, key=lambda spot: max(few, self._hidden(spot, half)))

    @cached_property
    def _crowding(self) -> NDArray[np.intp]:
        """How many points lie in each cell of a grid over the window."""
        across, up = (self._shown * CELLS).astype(int).T
        return np.bincount(across * CELLS + up, minlength=CELLS**2).reshape(CELLS, CELLS)

    def _ground(self, axes: Axes) -> None:
        axes.set_facecolor(PAPER)
        if self.base:
            self.base.draw(axes)
        if self._metres:
            self._scale_bar(axes, self._metres)
        if not self.projection:
            axes.grid(True, axis="both")
            axes.locator_params(nbins=4)
            axes.ticklabel_format(scilimits=(-4, 7), useOffset=False)
            return
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        if self.is_world:
            axes.set_facecolor("w")
            axes.add_patch(Polygon(self.projection.rim(), fc=WATER, lw=0, zorder=0))
        paths = [line.path for line in self._graticule]
        axes.add_collection(LineCollection(paths, colors=FAINT, lw=0.3, zorder=1), autolim=False)
        for spot, name in self._line_names:
            _write(axes, spot, name, color=MUTED, size=SMALL - 0.5)

    @cached_property
    def _graticule(self) -> list[Line]:
        return list(self.projection.graticule(self.low, self.high)) if self.projection else []

    @cached_property
    def _line_names(self) -> list[tuple[Floats, str]]:
        """Name a meridian at its lowest place in the window, and a parallel at its leftmost."""
        room, found = _Room(self.aspect), []
        for name, is_meridian, path in self._graticule:
            shares = self.shares(path)
            inset = np.array([0.015 + 0.006 * len(name), 0.025 / self.aspect])
            shares = shares[((shares > inset) & (shares < 1 - inset)).all(axis=1)]
            if not len(shares):
                continue
            spot = shares[shares[:, int(is_meridian)].argmin()]
            strays = spot[int(is_meridian)] > 0.12 and (is_meridian or not self.is_world)
            if not strays and room.take(spot, name):
                found.append((spot, name))
        return found

    @property
    def _metres(self) -> float | None:
        """The window's width, if the scale is even enough for a scale bar."""
        if not self.base or self.is_world:
            return None
        return self.base.kilometres * 1000 if self.projection or self.base.is_local else None

    def _scale_bar(self, axes: Axes, width: float) -> None:
        length = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, width * 0.7)[1]
        name = f"{glossary.number(length / 1000)} km" if length >= 1000 else f"{length:g} m"
        right, top = 0.97, 1 - 0.05 / self.aspect
        left = right - length / width
        axes.plot(
            [left, right], [top, top], "|-", c=INK, lw=0.8, ms=4, transform=axes.transAxes, zorder=5
        )
        _write(axes, np.array([(left + right) / 2, top + 0.02 / self.aspect]), name)


def _write(axes: Axes, shares: Floats, name: str, **style: Any) -> None:
    style = {"size": SMALL, "ha": "center", "va": "center_baseline", "zorder": 3, **style}
    axes.text(shares[0], shares[1], name, transform=axes.transAxes, **style)


class _Room:
    """The parts of a map that no name covers yet."""

    def __init__(self, aspect: float) -> None:
        self._points = np.array([1, aspect]) * WIDE * 72
        self._taken: list[tuple[Floats, Floats]] = []

    def half(self, name: str) -> Floats:
        """Half a name's width and height, as shares of the map's."""
        return np.array([len(name) * 0.33 + 0.3, 0.8]) * SMALL / self._points

    def take(self, shares: Floats, name: str) -> bool:
        """Whether there was room for the name there."""
        half = self.half(name)
        free = (shares > 0).all() and (shares < 1).all()
        if not free or any((abs(shares - c) < half + h).all() for c, h in self._taken):
            return False
        self.reserve(shares, half)
        return True

    def reserve(self, shares: Floats, half: Floats) -> None:
        self._taken.append((shares, half))
