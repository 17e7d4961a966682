"""What the layers `shapes` and `zones` need of a result."""

from typing import NamedTuple

import shapely

from kmeans_pg.algorithms.interface import Capability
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
    """Shapes are dissolved by cluster."""
    found, shapes = fit.whole, inputs.rows.shapes
    if shapes is None:
        return Zones()
    from kmeans_pg.compute.shapes.dissolve import dissolve

    return Zones(_kinds(shapes), *dissolve(shapes, found.labels, found.n_clusters))


def _kinds(shapes: Shapes) -> tuple[Capability, ...]:
    collections = shapes[shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION]
    parts = shapes, single_parts(collections)[0]
    dimensions = {d for part in parts for d in shapely.get_dimensions(part).tolist()}
    return Capability.SHAPES, *(_OF_DIMENSION[dimension] for dimension in sorted(dimensions))
