"""Lines, polygons and multipoints, as shapely geometries. A module is imported on first use."""

from typing import TYPE_CHECKING

from kmeans_pg import lazy

if TYPE_CHECKING:
    from kmeans_pg.compute.shapes import cleaning, dbscan, gap_bounds, spanning

    __all__ = ["cleaning", "dbscan", "gap_bounds", "spanning"]
else:
    __getattr__ = lazy.submodules(__name__)
