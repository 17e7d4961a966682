"""Outlines, territories and colours: their time, beside GEOS's concave hull, which PostGIS uses."""

import numpy as np
import shapely
from harness import clumped, header, postal_places, race, row, stations
from scipy.spatial import cKDTree
from sklearn.cluster import DBSCAN

from kmeans_pg.compute import maps
from kmeans_pg.compute.coordinates import globe

PEER_LIMIT = 200_000  # Points. GEOS takes too long on more.


def nearest_centres(points, k, geodesic):
    """Labels and centres for k cells round randomly drawn points."""
    embed = globe.to_xyz if geodesic else np.asarray
    centres = np.random.default_rng(0).choice(points, k, replace=False)
    return cKDTree(embed(centres)).query(embed(points))[1].astype(np.int32), centres


def dense_clusters(points, metres):
    """DBSCAN's labels, and a member of each cluster to stand for its centre."""
    labels = DBSCAN(metres).fit_predict(globe.to_xyz(points)).astype(np.int32)
    return labels, points[np.unique(labels, return_index=True)[1][1:]]


def geos_hulls(points, labels):
    order = np.argsort(labels)[(labels < 0).sum() :]
    groups = np.unique(labels[order], return_inverse=True)[1]
    return shapely.concave_hull(shapely.multipoints(points[order], indices=groups), ratio=0.2)


def measure(name, points, labels, centres, geodesic, tiled=True):
    work = {
        "outlines": lambda: maps.outlines(points, labels, len(centres), geodesic),
        "colours": lambda: maps.colours(centres, geodesic),
    }
    if tiled:
        work["territories"] = lambda: maps.territories(points, labels, centres, geodesic)
    results = race(work)
    seconds = {part: best for part, (best, _) in results.items()}
    ratio = ""
    if len(points) <= PEER_LIMIT:
        peer = race({"GEOS": lambda: geos_hulls(points, labels)}, rounds=2)
        ratio = peer["GEOS"][0] / seconds["outlines"]
    vertices = shapely.get_num_coordinates(results["outlines"][1]).mean()
    times = [seconds.get(part, "") for part in ("territories", "outlines", "colours")]
    row(name, f"{len(centres):,}", *times, round(vertices), ratio)


def main():
    header(
        *("Points", "Clusters", "Territories (s)", "Outlines (s)", "Colours (s)"),
        *("Vertices an outline", "Outlines: times GEOS's speed"),
    )
    world, million = stations(), clumped(1_000_000)
    measure("Stations, DBSCAN at 50 km", world, *dense_clusters(world, 50_000), True, tiled=False)
    for name, points, geodesic, ks in [
        ("Texas", stations("TX"), True, [12]),
        ("Stations", world, True, [100, 1000, 10_000]),
        ("Postal places", postal_places(), True, [100]),
        ("A million, planar", million, False, [100]),
    ]:
        for k in ks:
            measure(name, points, *nearest_centres(points, k, geodesic), geodesic)
    measure("A million, planar", million, *nearest_centres(million, 30_000, False), False, False)


if __name__ == "__main__":
    main()
