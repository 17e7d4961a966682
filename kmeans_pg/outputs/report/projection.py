"""An equal-area projection that suits the points, and its graticule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pyproj import Proj

from kmeans_pg.records import Floats

REGIONAL = np.cos(np.radians(70))  # An azimuthal map bends shapes too much farther from its centre.
# Degrees between the lines of a graticule.
STEPS = np.array([*np.outer(10.0 ** np.arange(-6, 1), [1, 2, 5]).flat, 10, 20, 30, 60])


class Line(NamedTuple):
    name: str
    is_meridian: bool
    path: Floats  # (v, 2), projected


def wrap(longitudes: Floats, around: float = 0) -> Floats:
    """The same longitudes, within 180° of another."""
    return (longitudes - around + 180) % 360 - 180 + around


def degrees(value: float, sides: str, decimals: int | None = None) -> str:
    """Such as 97.5°W. `sides` is "EW" or "NS". By default no zero trails."""
    value = round((value + 180) % 360 - 180, decimals or 6)
    digits = np.format_float_positional(
        abs(value), min_digits=decimals, trim="k" if decimals else "-"
    )
    return f"{digits}°" + ("" if value % 180 == 0 else sides[int(value < 0)])


class Projection:
    """Lambert's azimuthal projection around a region, or Equal Earth for points far apart."""

    def __init__(self, locations: Floats) -> None:
        # The cells that hold a point, so that crowds do not pull the centre towards themselves.
        cells = np.zeros((361, 181), bool)
        cells[tuple(np.rint(locations + np.array([180, 90])).astype(int).T)] = True
        lon, lat = np.argwhere(cells).T - np.array([[180], [90]])
        east, north = np.radians(lon), np.radians(lat)
        toward = np.stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        )
        x, y, z = middle = (toward.min(axis=1) + toward.max(axis=1)) / 2
        self.is_regional = bool((middle @ toward).min() > REGIONAL * np.linalg.norm(middle) + 1e-9)
        if self.is_regional:
            self.meridian = round(np.degrees(np.arctan2(y, x)))
            parallel = round(np.degrees(np.arctan2(z, np.hypot(x, y))))
            self._proj = Proj(proj="laea", lon_0=self.meridian, lat_0=parallel, ellps="WGS84")
            centre = f"{degrees(parallel, 'NS')} {degrees(self.meridian, 'EW')}"
            self.name = f"Lambert azimuthal equal-area projection, centred on {centre}"
        else:
            self.meridian = _opposite_the_widest_gap(np.unique(lon))
            self._proj = Proj(proj="eqearth", lon_0=self.meridian, ellps="WGS84")
            self.name = f"Equal Earth projection, centred on {degrees(self.meridian, 'EW')}"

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


def _widened(values: Floats, centre: float, reach: float) -> Floats:
    margin = np.ptp(values) / 10
    low, high = np.clip(
        [values.min() - margin, values.max() + margin], centre - reach, centre + reach
    )
    return np.linspace(low, high, 120)


def _opposite_the_widest_gap(longitudes: Floats) -> int:
    """The central meridian that cuts the map in empty space; Greenwich if there is little."""
    gaps = np.diff(longitudes, append=longitudes[0] + 360)
    widest = gaps.argmax()
    if gaps[widest] < 40:
        return 0
    return round(float(wrap(longitudes[widest] + gaps[widest] / 2 + 180)) / 10) * 10
