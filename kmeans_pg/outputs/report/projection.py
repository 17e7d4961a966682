"""Projecting the points, and the graticule under them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pyproj import CRS, Geod, Transformer

from kmeans_pg.outputs.glossary import degrees
from kmeans_pg.outputs.projection import equal_area, wrap
from kmeans_pg.records import Floats

# Degrees between the lines of a graticule.
STEPS = np.array([*np.outer(10.0 ** np.arange(-6, 1), [1, 2, 5]).flat, 10, 20, 30, 60])


EDGE = 180 - 1e-6  # Degrees from the central meridian.
GEOD = Geod(ellps="WGS84")


class Line(NamedTuple):
    name: str
    is_meridian: bool
    path: Floats  # (v, 2), projected


class Transform:
    """Between longitude and latitude and a map, which is cut opposite its central meridian."""

    def __init__(self, crs: CRS, centre: float = 0) -> None:
        """A map in degrees has no meridian of its own, and gets `centre`."""
        operation = (
            crs.source_crs if crs.is_bound and crs.source_crs else crs
        ).coordinate_operation
        origin = {
            one.name.split()[0]: np.degrees(float(one.value) * one.unit_conversion_factor)
            for one in (operation.params if operation else [])
            if one.name.endswith(("origin", "centre"))
        }
        self.name = crs.name
        self.meridian = origin.get("Longitude", centre if crs.is_geographic else 0)
        is_azimuthal = operation and "Azimuthal" in operation.method_name
        self.antipode = -origin.get("Latitude", 0) if is_azimuthal else None  # Its latitude.
        self._transform = Transformer.from_crs(4326, crs, always_xy=True).transform

    def __call__(self, locations: Floats) -> Floats:
        """Places on the map for locations (..., 2)."""
        return np.stack(self._transform(locations[..., 0], locations[..., 1]), axis=-1)

    def inverse(self, places: Floats) -> Floats:
        found = self._transform(places[..., 0], places[..., 1], direction="INVERSE")
        return np.stack(found, axis=-1)

    def visible(self, low: Floats, high: Floats) -> Floats:
        """The locations (m, 2) of a grid over the window between two corners."""
        grid = np.stack(np.meshgrid(*np.linspace(low, high, 41).T), axis=-1).reshape(-1, 2)
        found = self.inverse(grid)
        found = found[np.isfinite(found[:, 0]) & (np.abs(found[:, 1]) <= 90)]
        return np.column_stack([wrap(found[:, 0], self.meridian), found[:, 1]])

    def box(self, low: Floats, high: Floats) -> tuple[float, float, float, float]:
        """West, south, east and north, around all that the window shows."""
        poles = np.array([(self.meridian + x, y) for x in (-EDGE, EDGE) for y in (-90, 90)])
        shown = ((self(poles) > low) & (self(poles) < high)).all(axis=1)
        lon, lat = np.concatenate([self.visible(low, high), poles[shown]]).T
        lons, lats = _widened(lon, self.meridian, EDGE), _widened(lat, 0, 90)
        return lons[0], lats[0], lons[-1], lats[-1]

    def metres_across(self, low: Floats, high: Floats) -> float:
        """The window's width, at the scale of its centre. NaN if that is not on the Earth."""
        ends = self.inverse((low + high) / 2 + np.array([(0, 0), (high[0] - low[0], 0)]) / 1000)
        return float(GEOD.inv(*ends.ravel())[2]) * 1000


class Projection(Transform):
    """A map of these locations (n, 2), in metres."""

    def __init__(self, locations: Floats) -> None:
        crs, meridian, self.is_regional = equal_area(locations)
        super().__init__(crs)
        self.meridian = meridian

    def metres_across(self, low: Floats, high: Floats) -> float:
        return float(high[0] - low[0])

    def graticule(self, low: Floats, high: Floats) -> Iterator[Line]:
        """A few round meridians and parallels that cross the window between two corners."""
        lon, lat = self.visible(low, high).T
        for is_meridian, values in ((True, lon), (False, lat)):
            step = STEPS[min(np.searchsorted(STEPS, np.ptp(values) / 6.5), len(STEPS) - 1)]
            lons, lats = _widened(lon, self.meridian, EDGE), _widened(lat, 0, 90)
            own = lons if is_meridian else lats
            for value in np.arange(np.ceil(own[0] / step), np.floor(own[-1] / step) + 1) * step:
                ends = np.broadcast_arrays(*((value, lats) if is_meridian else (lons, value)))
                name = degrees(value, "EW" if is_meridian else "NS")
                yield Line(name, is_meridian, self(np.stack(ends, axis=-1)))

    def rim(self) -> Floats:
        """The edge of a map of the world."""
        lat = np.linspace(-90, 90, 61)
        sides = np.repeat([-EDGE, EDGE], len(lat)) + self.meridian
        return self(np.stack([sides, np.concatenate([lat, lat[::-1]])], axis=-1))


def _widened(values: Floats, centre: float, half_width: float) -> Floats:
    margin = np.ptp(values) / 10
    low, high = np.clip(
        [values.min() - margin, values.max() + margin], centre - half_width, centre + half_width
    )
    return np.linspace(low, high, 120)
