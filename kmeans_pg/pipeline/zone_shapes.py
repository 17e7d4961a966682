"""What the layers `shapes` and `zones` need of a result."""

import shapely

from kmeans_pg.algorithms.interface import Capability
from kmeans_pg.compute.shapes.cleaning import single_parts
from kmeans_pg.pipeline.inputs import Inputs

_OF_DIMENSION = Capability.MULTIPOINTS, Capability.LINES, Capability.POLYGONS


def capabilities(inputs: Inputs) -> list[Capability]:
    """Which kinds of shapes the rows have."""
    if (shapes := inputs.rows.shapes) is None:
        return []
    parts, _ = single_parts(
        shapes[shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION]
    )
    dimensions = {*shapely.get_dimensions(shapes).tolist(), *shapely.get_dimensions(parts).tolist()}
    return [Capability.SHAPES, *(_OF_DIMENSION[dimension] for dimension in sorted(dimensions))]
