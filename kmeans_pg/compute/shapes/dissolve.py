"""Each cluster's shapes as one."""

from contextlib import suppress

import numpy as np
import shapely

from kmeans_pg.compute.maps.geometries import multipolygons
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.compute.shapes.box_tree import BoxTree
from kmeans_pg.compute.shapes.cleaning import single_parts
from kmeans_pg.compute.shapes.gap_bounds import ShapeRows
from kmeans_pg.records import NOISE, Flags, Ints, Shapes

# It is far quicker on scattered polygons.
_union_all = (
    shapely.disjoint_subset_union_all if shapely.geos_version >= (3, 12) else shapely.union_all
)


def dissolve(shapes: Shapes, labels: Ints, m: int) -> tuple[Shapes, Flags]:
    """For each of m clusters, the union of its polygons that meet; and the rows that stand alone.

    Those are lines, points, and polygons that surely meet no other of their cluster. A zone is its
    union together with them. The rows should come in an order of place.
    """
    areas = np.flatnonzero((labels != NOISE) & (shapely.get_dimensions(shapes) == 2))
    alone, zones = labels != NOISE, np.full(m, None, object)
    if len(areas):
        areas = areas[np.argsort(labels[areas], kind="stable")]
        # With labels in place of times, only shapes of one cluster are neighbours.
        rows = ShapeRows.of(
            shapes[areas], False, np.empty((len(areas), 0)), labels[areas].astype(int)
        )
        meets = shapely.get_type_id(rows.shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
        meets[BoxTree(rows).overlaps(1)[:, 0]] = True
        alone[areas := areas[meets]] = False
        clusters, starts = np.unique(labels[areas], return_index=True)
        zones[clusters] = in_threads(_union, np.split(shapes[areas], starts)[1:])
    return multipolygons(zones), alone


def _union(shapes: Shapes) -> shapely.Geometry:
    """Polygons that share their edges exactly are dissolved ten times as fast as others."""
    parts = single_parts(shapes)[0]
    parts = parts[shapely.get_dimensions(parts) == 2]
    with suppress(shapely.errors.GEOSException):
        union = shapely.coverage_union_all(parts)
        if union.is_valid and np.isclose(union.area, shapely.area(parts).sum(), 1e-9, 0):
            return union
    return _union_all(parts)
