"""What the layers `shapes` and `zones` need of a result."""

from typing import NamedTuple

import numpy as np
import shapely

from kmeans_pg.algorithms.interface import Capability, Clustering
from kmeans_pg.compute.shapes.cleaning import single_parts
from kmeans_pg.pipeline.fitting import Fit
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.records import Flags, Shapes

_OF_DIMENSION = Capability.MULTIPOINTS, Capability.LINES, Capability.POLYGONS


class Zones(NamedTuple):
    capabilities: tuple[Capability, ...] = ()
    zone: Shapes | None = None  # As in `Clusters`.
    stands_alone: Flags | None = None  # As in `Assignments`.


def zones(inputs: Inputs, fit: Fit) -> Zones:
    """Shapes are dissolved by cluster. Points have zones only if the algorithm says so."""
    found, shapes = fit.whole, inputs.rows.shapes
    if shapes is None and Capability.ZONES in fit.algorithm.capabilities:
        return Zones(zone=np.concatenate(list(map(_of_points, inputs.groups, fit.parts))))
    if shapes is None:
        return Zones()
    from kmeans_pg.compute.shapes.dissolve import dissolve

    return Zones(_kinds(shapes), *dissolve(shapes, found.labels, found.n_clusters))


def _of_points(group: Inputs, found: Clustering) -> Shapes:
    from kmeans_pg.compute.maps.cells import dissolved_cells

    geodesic = group.transform.geodesic
    return dissolved_cells(group.rows.locations, found.labels, found.n_clusters, geodesic)


def _kinds(shapes: Shapes) -> tuple[Capability, ...]:
    collections = shapes[shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION]
    parts = shapes, single_parts(collections)[0]
    dimensions = {d for part in parts for d in shapely.get_dimensions(part).tolist()}
    return Capability.SHAPES, *(_OF_DIMENSION[dimension] for dimension in sorted(dimensions))
