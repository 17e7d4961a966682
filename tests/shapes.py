"""Made-up lines, polygons and multipoints."""

import numpy as np
import shapely

# The middle of a region in degrees, and how far it reaches to each side.
PLACES = {
    "town": ((13.4, 52.5), (0.05, 0.03)),
    "equator": ((-60, 0), (3, 3)),
    "antimeridian": ((180, -17), (1, 1)),
    "arctic": ((40, 84), (120, 4)),
}


def mixed_shapes(rng, n, middle=(0, 0), sides=(1, 1), size=0.15):
    """Concave polygons, rings with many vertices, lines, multipoints and points, in turn."""
    shapes = []
    for i, centre in enumerate(rng.uniform(-1, 1, (n, 2))):
        angles = np.linspace(0, 2 * np.pi, 7, endpoint=False) + rng.random()
        xy = centre + size * rng.uniform(0.2, 1, (7, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        point = shapely.Point(centre)
        ring = point.buffer(size, 20) - point.buffer(size / 2) if i % 5 == 1 else None
        kinds = shapely.Polygon(xy), ring, shapely.LineString(xy[::2]), shapely.MultiPoint(xy[:3])
        shapes.append((*kinds, point)[i % 5])
    return shapely.transform(np.array(shapes), lambda xy: xy * sides + middle)
