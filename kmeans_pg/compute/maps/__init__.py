"""What a map of clusters shows: outlines, territories, centroid paths and colours.

Geodesic longitudes run from -180 to 180. The shapes are valid when longitude and latitude are read
as flat x and y, as QGIS and PostGIS's geometry type read them.
"""

from kmeans_pg.compute.maps.colour import colours
from kmeans_pg.compute.maps.geometries import paths
from kmeans_pg.compute.maps.outline import outlines
from kmeans_pg.compute.maps.territory import territories

__all__ = ["colours", "outlines", "paths", "territories"]
