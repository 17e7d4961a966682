"""Which fitted row a new one lies in or beside. sql/51_zones.sql does the same."""

import numpy as np
import shapely
from numpy.typing import NDArray

from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.shapes import dbscan
from kmeans_pg.compute.shapes.gap_bounds import ShapeRows
from kmeans_pg.records import Floats, Shapes


def nearest_areas(
    fitted: Floats, fitted_shapes: Shapes | None, locations: Floats, shapes: Shapes | None
) -> NDArray[np.integer]:
    """For each new row, the position of the nearest fitted point, or of the shape that it is in.

    `fitted` are locations on the plane, or Earth-centred.
    A new shape is where a point on its surface is, as its centroid may lie outside of it.
    """
    from scipy.spatial import KDTree

    geodesic = fitted.shape[1] == 3
    centres = FeatureTransform(geodesic).embed(locations)
    if fitted_shapes is None:
        return KDTree(fitted).query(centres)[1]
    spots = shapely.points(locations) if shapes is None else shapely.point_on_surface(shapes)
    areas, new = (ShapeRows.of(s, geodesic, np.empty((len(s), 0))) for s in (fitted_shapes, spots))
    positions = np.arange(len(fitted), dtype=np.int32)
    return dbscan.predict(areas, fitted, positions, np.inf, 0, new, centres)
