"""The one window on the ground that all maps of a report share, and what is drawn in it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.dots import Canvas
from kmeans_pg.outputs.report.parts import WIDE, Chart, Key
from kmeans_pg.outputs.report.projection import Line, Projection
from kmeans_pg.outputs.report.style import INK, MUTED, PAPER, RULE, printable
from kmeans_pg.records import Floats

ASPECTS = (0.42, 0.86)  # The least and most height for a width of 1.
PLANE_MARGINS = (0.62, 0.24, 0.12, 0.16)
SMALL = 7  # Points of type.


class Atlas:
    def __init__(self, locations: Floats, geodesic: bool) -> None:
        self.projection = Projection(locations) if geodesic else None
        self.places = self.project(locations)
        self.is_world = bool(self.projection and not self.projection.is_regional)
        low, high = (np.array([end(v) for v in self.places.T]) for end in (np.min, np.max))
        # One place has no extent: show a kilometre of ground around it, or a unit of the plane.
        least = 100.0 if geodesic else float(np.abs(low).max()) * 1e-9
        width, height = (
            np.maximum(high - low, least) if (high > low).any() else [max(least * 10, 1)] * 2
        )
        self.aspect = float(np.clip(height / width if width else 1, *ASPECTS))
        half = max(width, height / self.aspect) * (0.53 if self.is_world else 0.56)
        reach = np.array([half, half * self.aspect])
        self.low, self.high = (low + high) / 2 - reach, (low + high) / 2 + reach

    def project(self, locations: Floats) -> Floats:
        return self.projection(locations) if self.projection else locations

    @cached_property
    def canvas(self) -> Canvas:
        return Canvas(self.shares(self.places), self.aspect)

    def shares(self, places: Floats) -> Floats:
        """Projected places as shares of the window's width and height."""
        return (places - self.low) / (self.high - self.low)

    def chart(
        self,
        name: str,
        title: str,
        caption: str,
        draw: Callable[[Axes], None],
        legend: Sequence[Key] = (),
    ) -> Chart:
        """A map: `draw` adds its subject, in projected coordinates."""
        left, below, right, above = margins = (0, 0, 0, 0) if self.projection else PLANE_MARGINS
        height = (WIDE - left - right) * self.aspect + below + above

        def on_the_map(axes: Axes) -> None:
            axes.set(xlim=(self.low[0], self.high[0]), ylim=(self.low[1], self.high[1]))
            self._ground(axes)
            draw(axes)

        return Chart(name, title, caption, on_the_map, (WIDE, height), margins, legend)

    def dots(self, axes: Axes, colors: Sequence[str], shades: NDArray[Any], **how: Any) -> None:
        """Draw every point in `colors[shades[i]]`. `how` goes to `Canvas.paint`."""
        extent = self.low[0], self.high[0], self.low[1], self.high[1]
        image = self.canvas.paint(colors, shades, **how)
        axes.imshow(image, extent=extent, interpolation="none", aspect="auto", zorder=2)

    def label(
        self, axes: Axes, places: Floats, names: Iterable[str], colors: Iterable[str]
    ) -> None:
        """Name projected places, but for those whose names would cover an earlier one."""
        room = _Room(self.aspect)
        for place, whole_name, color in zip(places, names, colors, strict=True):
            name = printable(whole_name, 18)
            if room.take(self.shares(place), name):
                box = {"boxstyle": "round,pad=0.22,rounding_size=0.55", "fc": "w", "ec": color}
                axes.text(
                    *place,
                    name,
                    size=SMALL,
                    weight="bold",
                    ha="center",
                    va="center_baseline",
                    bbox=box,
                    zorder=6,
                )

    def _ground(self, axes: Axes) -> None:
        axes.set_facecolor(PAPER)
        if not self.projection:
            axes.grid(axis="both")
            axes.locator_params(nbins=4)
            axes.ticklabel_format(scilimits=(-4, 7), useOffset=False)
            return
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        if self.is_world:
            axes.set_facecolor("w")
            axes.add_patch(Polygon(self.projection.rim(), fc=PAPER, ec=RULE, lw=0.6, zorder=0))
        else:
            self._scale_bar(axes)
        paths = [line.path[:: 1 + self.projection.is_regional] for line in self._graticule]
        axes.add_collection(LineCollection(paths, colors=RULE, lw=0.6, zorder=1), autolim=False)
        room = _Room(self.aspect)
        for line in self._graticule:
            self._name_line(axes, line, room)

    @cached_property
    def _graticule(self) -> list[Line]:
        return list(self.projection.graticule(self.low, self.high)) if self.projection else []

    def _name_line(self, axes: Axes, line: Line, room: "_Room") -> None:
        """Name a meridian at its lowest place in the window, and a parallel at its leftmost."""
        shares = self.shares(line.path)
        inset = np.array([0.04, 0.025 / self.aspect])
        shares = shares[((shares > inset) & (shares < 1 - inset)).all(axis=1)]
        if not len(shares):
            return
        spot = shares[shares[:, int(line.is_meridian)].argmin()]
        strays = spot[int(line.is_meridian)] > 0.12 and (line.is_meridian or not self.is_world)
        if not strays and room.take(spot, line.name):
            axes.text(
                *spot,
                line.name,
                transform=axes.transAxes,
                size=SMALL - 0.5,
                color=MUTED,
                ha="center",
                va="center",
                zorder=3,
            )

    def _scale_bar(self, axes: Axes) -> None:
        width = self.high[0] - self.low[0]
        length = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, width * 0.7)[1]
        name = f"{glossary.number(length / 1000)} km" if length >= 1000 else f"{length:g} m"
        right, top = 0.97, 1 - 0.05 / self.aspect
        left = right - length / width
        axes.plot(
            [left, right], [top, top], "|-", c=INK, lw=0.8, ms=4, transform=axes.transAxes, zorder=5
        )
        axes.text(
            (left + right) / 2,
            top + 0.012 / self.aspect,
            name,
            transform=axes.transAxes,
            size=SMALL,
            ha="center",
            zorder=5,
        )


class _Room:
    """The parts of a map that no name covers yet."""

    def __init__(self, aspect: float) -> None:
        self._points = np.array([1, aspect]) * WIDE * 72
        self._taken: list[tuple[Floats, Floats]] = []

    def take(self, shares: Floats, name: str) -> bool:
        """Whether there was room for the name there."""
        centre, half = shares * self._points, np.array([len(name) * 0.33 + 0.3, 0.8]) * SMALL
        free = (shares > 0).all() and (shares < 1).all()
        if not free or any((abs(centre - c) < half + h).all() for c, h in self._taken):
            return False
        self._taken.append((centre, half))
        return True
