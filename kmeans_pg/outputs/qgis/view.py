"""The projection and the window with which a project opens."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from pyproj import CRS, Transformer

from kmeans_pg.compute.coordinates.outliers import remote_locations
from kmeans_pg.outputs.projection import equal_area
from kmeans_pg.records import Floats

MARGIN = 0.06


class View(NamedTuple):
    crs: CRS | None
    extent: tuple[float, ...]  # xmin, ymin, xmax, ymax


def opening_view(
    locations: Floats, own_crs: str | None, geodesic: bool, uncut: Iterable[int] = ()
) -> View:
    """A view of the locations (n, 2), less outliers. On the globe it is equal-area and centred.

    `uncut` are the longitudes that shapes cover: QGIS smears one that crosses the edge of the map.
    """
    locations = locations[~remote_locations(locations, geodesic)]
    crs = CRS(own_crs) if own_crs else None
    if geodesic:
        crs = equal_area(locations, uncut).crs
        onto = Transformer.from_crs(own_crs, crs, always_xy=True)
        locations = np.column_stack(onto.transform(*locations.T))
    low, high = locations.min(axis=0), locations.max(axis=0)
    margin = MARGIN * (high - low).max() or (1000 if geodesic else 1)
    return View(crs, (*(low - margin).tolist(), *(high + margin).tolist()))
