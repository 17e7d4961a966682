"""The projection and the window with which a project opens."""

from typing import NamedTuple

import numpy as np
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion

from kmeans_pg.records import Floats

EQUAL_EARTH = "EPSG:8857"
REGION_DEGREES = 65  # Points that lie farther than this from their middle get a map of the world.
MARGIN = 0.06


class View(NamedTuple):
    crs: CRS | None
    extent: tuple[float, ...]  # xmin, ymin, xmax, ymax


def opening_view(locations: Floats, own_crs: str | None, geodesic: bool) -> View:
    """A view of all the locations (n, 2). On the globe it is equal-area and centred on them."""
    crs = CRS(own_crs) if own_crs else None
    if geodesic:
        crs = _projection(locations)
        onto = Transformer.from_crs(own_crs, crs, always_xy=True)
        locations = np.column_stack(onto.transform(*locations.T))
    low, high = locations.min(axis=0), locations.max(axis=0)
    margin = MARGIN * (high - low).max() or (1000 if geodesic else 1)
    return View(crs, (*(low - margin).tolist(), *(high + margin).tolist()))


def _projection(locations: Floats) -> CRS:
    longitude, latitude = np.radians(locations.T)
    around = np.cos(latitude)
    directions = np.array(
        [around * np.cos(longitude), around * np.sin(longitude), np.sin(latitude)]
    )
    x, y, z = middle = (directions.min(axis=1) + directions.max(axis=1)) / 2
    if (middle @ directions).min() <= np.linalg.norm(middle) * np.cos(np.radians(REGION_DEGREES)):
        return CRS(EQUAL_EARTH)
    east, north = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round().tolist()
    name = f"Lambert equal-area at {north:g}, {east:g}"
    return ProjectedCRS(LambertAzimuthalEqualAreaConversion(north, east), name)
