"""Lines, polygons and multipoints, as shapely geometries."""
