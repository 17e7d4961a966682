"""The equal-area projection that suits some points, for the report and for QGIS alike."""

from typing import NamedTuple

import numpy as np
from pyproj import CRS

from kmeans_pg.outputs.glossary import degrees
from kmeans_pg.records import Floats

REGIONAL = np.cos(np.radians(70))  # An azimuthal map bends shapes too much farther from its centre.
LEAST_GAP = 40  # Degrees of longitude with no point, in which the edge of a world map may lie.


class EqualArea(NamedTuple):
    crs: CRS
    meridian: int  # The central one.
    is_regional: bool


def equal_area(locations: Floats) -> EqualArea:
    """Lambert's azimuthal projection around a region, or Equal Earth for points far apart.

    The latter's edge avoids the points if it can.
    """
    # The cells that hold a point, so that crowds do not pull the centre towards themselves.
    cells = np.zeros((361, 181), bool)
    cells[tuple(np.rint(locations + np.array([180, 90])).astype(int).T)] = True
    lon, lat = np.argwhere(cells).T - np.array([[180], [90]])
    east, north = np.radians(lon), np.radians(lat)
    toward = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    x, y, z = middle = (toward.min(axis=1) + toward.max(axis=1)) / 2
    if (middle @ toward).min() > REGIONAL * np.linalg.norm(middle) + 1e-9:
        meridian = round(np.degrees(np.arctan2(y, x)))
        parallel = round(np.degrees(np.arctan2(z, np.hypot(x, y))))
        centre = f"{degrees(parallel, 'NS')} {degrees(meridian, 'EW')}"
        name = f"Lambert azimuthal equal-area projection, centred on {centre}"
        return EqualArea(_named(name, proj="laea", lon_0=meridian, lat_0=parallel), meridian, True)
    meridian = _central_meridian(lon, lat)
    name = f"Equal Earth projection, centred on {degrees(meridian, 'EW')}"
    return EqualArea(_named(name, proj="eqearth", lon_0=meridian), meridian, False)


def wrap(longitudes: Floats, around: float = 0) -> Floats:
    """The same longitudes, within 180° of another."""
    return (longitudes - around + 180) % 360 - 180 + around


def _named(name: str, **parameters: str | int) -> CRS:
    return CRS(CRS(datum="WGS84", **parameters).to_json_dict() | {"name": name})


def _central_meridian(lon: Floats, lat: Floats) -> int:
    """The one that puts the edge of the map in empty space; Greenwich if there is none."""
    taken = np.unique(lon)
    gaps = np.diff(taken, append=taken[0] + 360)
    widest = gaps.argmax()
    if gaps[widest] >= LEAST_GAP:
        return round(float(wrap(taken[widest] + gaps[widest] / 2 + 180)) / 10) * 10
    # Every edge cuts Antarctica, so its points do not count in the choice of an ocean.
    for meridian in (0, 150):  # With the edge in the Pacific, and in the Atlantic.
        if (np.abs(wrap(lon[lat > -60] - meridian)) <= 180 - LEAST_GAP / 2).all():
            return meridian
    return 0
