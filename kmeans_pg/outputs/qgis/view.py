"""The projection and the window with which a project opens."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import CRS, Transformer

from kmeans_pg.compute.coordinates.outliers import remote_locations
from kmeans_pg.outputs.projection import equal_area, wrap
from kmeans_pg.records import Floats

MARGIN = 0.06


class View(NamedTuple):
    crs: CRS | None
    extent: tuple[float, ...]  # xmin, ymin, xmax, ymax

    @property
    def edge(self) -> str | None:
        """Where the projection tears the globe, if not at the antimeridian: an area, as WKT."""
        operation = self.crs.coordinate_operation if self.crs else None
        if operation is None:
            return None
        origin: dict[str, Any] = {each.name: each.value for each in operation.params}
        x = float(wrap(np.array(origin.get("Longitude of natural origin", 0) + 180)))
        y = -origin.get("Latitude of natural origin", 0)
        if operation.method_name == "Equal Earth" and x != -180:
            area = shapely.box(x - 1e-5, -90, x + 1e-5, 90)
        elif operation.method_name == "Lambert Azimuthal Equal Area":  # Around the antipode.
            half = 360 if abs(y) > 60 else 10
            area = shapely.box(max(x - half, -180), y - 10, min(x + half, 180), y + 10)
        else:
            return None
        return shapely.to_wkt(shapely.segmentize(area, 2))  # So that its sides bend on the map.

    @property
    def is_world(self) -> bool:
        return bool(self.crs and self.crs.name.startswith("Equal Earth"))

    def filling(self, aspect: float) -> tuple[float, ...]:
        """The extent, widened about its middle to this ratio of width to height."""
        low, high = np.reshape(self.extent, (2, 2))
        half = np.array([aspect, 1]) * ((high - low) / (aspect, 1)).max() / 2
        return (*((low + high) / 2 - half).tolist(), *((low + high) / 2 + half).tolist())


def opening_view(locations: Floats, own_crs: str | None, geodesic: bool) -> View:
    """A view of the locations (n, 2), less outliers. On the globe it is equal-area and centred."""
    locations = locations[~remote_locations(locations, geodesic)]
    crs = CRS(own_crs) if own_crs else None
    if geodesic:
        crs = equal_area(locations).crs
        onto = Transformer.from_crs(own_crs, crs, always_xy=True)
        locations = np.column_stack(onto.transform(*locations.T))
    low, high = locations.min(axis=0), locations.max(axis=0)
    margin = MARGIN * (high - low).max() or (1000 if geodesic else 1)
    return View(crs, (*(low - margin).tolist(), *(high + margin).tolist()))
