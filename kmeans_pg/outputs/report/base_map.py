"""Land, water, borders and towns in a window on the Earth."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from pyproj import CRS
from pyproj.exceptions import ProjError

from kmeans_pg.outputs.projection import wrap
from kmeans_pg.outputs.report import base_data
from kmeans_pg.outputs.report.base_data import RESOLUTIONS, Box
from kmeans_pg.outputs.report.projection import GEOD, Transform
from kmeans_pg.outputs.report.style import BORDER, LAND, PAPER, WATER
from kmeans_pg.records import Floats, Shapes

# Widths of a window, in km.
LEAST_FOR_COASTS = 30  # They may be a kilometre off, which would put a town's streets in the sea.
LEAST_FOR_BORDERS = 100  # They are less exact still.
MOST_FOR_STATES = 12_000
MOST_FOR_TOWNS = 3_000
MOST_LOCAL = 400  # A smaller window may show no coast or border that tells where it is.

STEPS = 1000  # Across the window: the finest detail.
MOST_VERTICES = 6000  # Of land, and of each kind of border. Every map of a page repeats them.
_NEAR_THE_ANTIPODE = 12  # Degrees. An azimuthal map stretches that point around its whole edge.


class Town(NamedTuple):
    name: str
    place: Floats  # On the map.


class BaseMap:
    """What lies in the window between two corners of a map."""

    def __init__(self, transform: Transform, low: Floats, high: Floats, size: float = 1) -> None:
        """`size` is its width, as a share of that of a page's maps."""
        self._transform, self._low, self._high = transform, low, high
        self._steps = STEPS * size
        self._box = transform.box(low, high)
        self.kilometres = transform.metres_across(low, high) / 1000
        self.most_vertices = MOST_VERTICES
        self._paths: dict[tuple[str, int], Path] = {}

    @property
    def has_coasts(self) -> bool:
        return self.kilometres >= LEAST_FOR_COASTS

    @property
    def is_local(self) -> bool:
        return self.kilometres <= MOST_LOCAL

    def draw(self, axes: Axes) -> None:
        """Land goes under the points, and borders over them, where a crowd cannot hide them."""
        axes.set_facecolor(WATER if self.has_coasts else PAPER)
        if not self.has_coasts:
            return
        axes.add_artist(PathPatch(self.path("land"), fc=LAND, lw=0, zorder=0.2))
        if self.kilometres < LEAST_FOR_BORDERS:
            return
        widths = {"countries": float(np.interp(self.kilometres, (2000, 20_000), (0.6, 0.18)))}
        if self.kilometres < MOST_FOR_STATES:
            widths["states"] = widths["countries"] / 2
        for kind, width in widths.items():
            line = {"ec": BORDER, "lw": width, "joinstyle": "round", "zorder": 2.5}
            axes.add_artist(PathPatch(self.path(kind), fill=False, **line))

    def path(self, kind: str) -> Path:
        """The "land", or the borders of "countries" or "states", in the map's coordinates."""
        if (key := (kind, self.most_vertices)) not in self._paths:
            self._paths[key] = self._simplified(self._projected(kind), kind == "land")
        return self._paths[key]

    @cached_property
    def towns(self) -> list[Town]:
        """Those in the window, the largest first."""
        if self.kilometres > MOST_FOR_TOWNS:
            return []
        towns, (west, south, east, north) = base_data.towns(), self._box
        lon, lat = wrap(towns.locations[:, 0], self._transform.meridian), towns.locations[:, 1]
        near = np.flatnonzero((lon > west) & (lon < east) & (lat > south) & (lat < north))
        places = self._transform(np.column_stack([lon[near], lat[near]]))
        inside = ((places > self._low) & (places < self._high)).all(axis=1)
        return list(map(Town, towns.names[near[inside]], places[inside]))

    @property
    def centre(self) -> Floats:
        """Its longitude and latitude."""
        lon, lat = self._transform.inverse((self._low + self._high) / 2)
        return np.array([wrap(lon), lat])

    def landmark(self) -> tuple[str, float]:
        """A town that is both large and near, with its region, and the km to it from the centre."""
        towns = base_data.towns()
        centres = np.broadcast_to(self.centre, towns.locations.shape)
        distances = GEOD.inv(*centres.T, *towns.locations.T)[2] / 1000
        i = np.argmax(towns.populations / np.maximum(distances, max(self.kilometres / 4, 3)) ** 3)
        return f"{towns.names[i]} ({towns.regions[i]})", float(distances[i])

    def _projected(self, kind: str) -> Shapes:
        step = self.kilometres / self._steps
        resolution = next((r for r, error in RESOLUTIONS.items() if error <= 1.5 * step), "i")
        read: Callable[[Box], Shapes] = partial(base_data.borders, kind, resolution)
        if kind == "land":
            read = partial(base_data.land, resolution, smallest=step / 111)
        lines = np.concatenate(list(map(read, self._boxes())))
        # Edges that are straight in degrees bend on the map.
        vertices, owners = shapely.get_coordinates(
            shapely.segmentize(lines, min(1, step / 3)), return_index=True
        )
        places = self._transform(vertices)
        known = np.isfinite(places).all(axis=1)
        known &= np.bincount(owners, known)[owners] > 1
        return shapely.linestrings(places[known], indices=np.unique_inverse(owners[known])[1])

    def _boxes(self) -> list[Box]:
        west, south, east, north = self._box
        antipode = self._transform.antipode
        if antipode is None or east - west < 360 - 2 * _NEAR_THE_ANTIPODE:
            return [self._box]
        below, above = np.clip(antipode + np.array([-1, 1]) * _NEAR_THE_ANTIPODE, south, north)
        beside = west + _NEAR_THE_ANTIPODE, below, east - _NEAR_THE_ANTIPODE, above
        boxes = (west, south, east, below), beside, (west, above, east, north)
        return [box for box in boxes if box[1] < box[3]]

    def _simplified(self, lines: Shapes, are_rings: bool) -> Path:
        tolerance = (self._high[0] - self._low[0]) / self._steps / 2
        while True:
            simple = shapely.simplify(lines, tolerance, preserve_topology=False)
            # A ring that has shrunk to a line has no area.
            simple = simple[shapely.get_num_coordinates(simple) > (3 if are_rings else 1)]
            vertices, owners = shapely.get_coordinates(simple, return_index=True)
            if len(vertices) <= self.most_vertices + 2 * len(lines) * (not are_rings):
                return Path(
                    vertices, np.where(np.diff(owners, prepend=-1), Path.MOVETO, Path.LINETO)
                )
            tolerance *= 1.3


def base_map(system: Transform | str | None, low: Floats, high: Floats) -> BaseMap | None:
    """For a projection or a CRS. None if the window cannot be placed on the Earth."""
    if isinstance(system, str):
        try:
            system = Transform(CRS(system), (low[0] + high[0]) / 2)
        except ProjError:
            return None
    if system is None or not system.metres_across(low, high) > 0:
        return None
    return BaseMap(system, low, high)
