"""Projecting the points, and the graticule under them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pyproj import Proj

from kmeans_pg.outputs.glossary import degrees
from kmeans_pg.outputs.projection import equal_area, wrap
from kmeans_pg.records import Floats

# Degrees between the lines of a graticule.
STEPS = np.array([*np.outer(10.0 ** np.arange(-6, 1), [1, 2, 5]).flat, 10, 20, 30, 60])


class Line(NamedTuple):
    name: str
    is_meridian: bool
    path: Floats  # (v, 2), projected


class Projection:
    """A map of these locations (n, 2)."""

    def __init__(self, locations: Floats) -> None:
        crs, self.meridian, self.is_regional = equal_area(locations)
        self.name, self._proj = crs.name, Proj(crs)

    def __call__(self, locations: Floats) -> Floats:
        """Metres on the map for locations (..., 2)."""
        return np.stack(self._proj(locations[..., 0], locations[..., 1]), axis=-1)

    def graticule(self, low: Floats, high: Floats) -> Iterator[Line]:
        """A few round meridians and parallels that cross the window between two corners."""
        x, y = np.meshgrid(*np.linspace(low, high, 41).T)
        lon, lat = self._proj(x, y, inverse=True)
        known = np.isfinite(lon)
        lon, lat = wrap(lon[known], self.meridian), lat[known]
        for is_meridian, values in ((True, lon), (False, lat)):
            step = STEPS[min(np.searchsorted(STEPS, np.ptp(values) / 6.5), len(STEPS) - 1)]
            lons, lats = _widened(lon, self.meridian, 180 - 1e-9), _widened(lat, 0, 90)
            own = lons if is_meridian else lats
            for value in np.arange(np.ceil(own[0] / step), np.floor(own[-1] / step) + 1) * step:
                ends = np.broadcast_arrays(*((value, lats) if is_meridian else (lons, value)))
                name = degrees(value, "EW" if is_meridian else "NS")
                yield Line(name, is_meridian, self(np.stack(ends, axis=-1)))

    def rim(self) -> Floats:
        """The edge of a map of the world."""
        lat = np.linspace(-90, 90, 61)
        sides = np.repeat([-180 + 1e-9, 180 - 1e-9], len(lat)) + self.meridian
        return self(np.stack([sides, np.concatenate([lat, lat[::-1]])], axis=-1))


def _widened(values: Floats, centre: float, half_width: float) -> Floats:
    margin = np.ptp(values) / 10
    low, high = np.clip(
        [values.min() - margin, values.max() + margin], centre - half_width, centre + half_width
    )
    return np.linspace(low, high, 120)
