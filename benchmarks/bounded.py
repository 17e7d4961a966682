"""k-means under limits, against k-means-constrained and PostGIS's ST_ClusterKMeans."""

from functools import partial

import numpy as np
from harness import clumped, header, race, row, stations
from k_means_constrained import KMeansConstrained

import kmeans_pg
from kmeans_pg.compute.constraints import ConstrainedKMeans, Constraints
from kmeans_pg.compute.coordinates.globe import to_xyz
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions

POSTGIS = """
    SELECT count(DISTINCT cluster) FROM (
        SELECT ST_ClusterKMeans(ST_Transform(ST_PointZ(x, y, 0, 4979), 4978), 1, %s)
               OVER () AS cluster
        FROM unnest(%s::float8[], %s::float8[]) AS point(x, y)) AS clustered"""


def sizes_against_the_peer(texas):
    points = to_xyz(texas)
    peer = KMeansConstrained(20, size_min=300, size_max=330, random_state=0)
    ours = {"space": "planar", "min_size": 300, "max_size": 330}
    theirs, fitted = race({"peer": lambda: peer.fit(points)}, rounds=1)["peer"]
    seconds, fit = race({"ours": lambda: kmeans_pg.kmeans(points, 20, **ours)})["ours"]
    header("Sizes", "Seconds", "k-means-constrained", "Times as fast", "WCSS over the peer's")
    share = f"{fit.wcss / fitted.inertia_:.4f}"
    row("Texas, k=20, 300 to 330", seconds, theirs, theirs / seconds, share)


def sizes_against_no_limits(world, k=100):
    mean = len(world) / k
    limits = {"min_size": int(np.ceil(0.95 * mean)), "max_size": int(1.05 * mean)}
    timed = race(
        {
            "free": lambda: kmeans_pg.kmeans(world, k, space="geodesic"),
            "limited": lambda: kmeans_pg.kmeans(world, k, space="geodesic", **limits),
        }
    )
    (free, _), (limited, _) = timed.values()
    header("Sizes", "Seconds", "Without limits", "Times as long")
    row(f"All stations, k={k}, within 5%", limited, free, limited / free)


def balance_by_weight(name, points, k):
    """The weights are made up: log-normal, like the sales of customers."""
    weights = np.random.default_rng(0).lognormal(size=len(points))
    rows = Index(to_xyz(points), weights)
    model = partial(ConstrainedKMeans, rows, FitOptions(), Constraints(balance=0.05), surface=True)
    timed = race(
        {
            "free": lambda: kmeans_pg.kmeans(points, k, space="geodesic", weights=weights),
            "balanced": lambda: model().fit(k),
        },
        rounds=2,
    )
    (free, plain), (seconds, fit) = timed.values()
    farthest = np.abs(np.bincount(fit.labels, weights) * k / weights.sum() - 1).max()
    misses = model().pricing(fit).misses
    row(f"{name}, k={k}", seconds, free, f"{farthest:.2%}", fit.wcss / plain.wcss, misses)


def growth_under_a_weight():
    header("Rows weighing 1 to 99, at most 600", "Clusters", "Least possible", "Seconds")
    for n in (2_000, 20_000, 100_000):
        weights = np.random.default_rng(0).integers(1, 100, n)
        fit = partial(kmeans_pg.kmeans, clumped(n), space="planar", weights=weights, max_weight=600)
        seconds, found = race({"ours": fit}, rounds=2 if n < 10_000 else 1)["ours"]
        row(f"{n:,}", len(found.centroids), -(-weights.sum() // 600), seconds)


def radius_against_postgis(connection, name, points, metres):
    ours = partial(kmeans_pg.kmeans, points, space="geodesic", max_radius=metres)
    peer = partial(connection.execute, POSTGIS, [metres, *points.T.tolist()])
    seconds, fit = race({"ours": ours}, rounds=2)["ours"]
    theirs, answer = race({"peer": peer}, rounds=1)["peer"]
    (count,) = answer.fetchone()
    row(f"{name}, {metres / 1000:.0f} km", len(fit.centroids), count, seconds, theirs)


def main():
    texas, world = stations("TX"), stations()
    sizes_against_the_peer(texas)
    sizes_against_no_limits(world)
    header(
        *("Weights within 5%", "Seconds", "Without limits", "Farthest from the mean"),
        *("WCSS over that without", "Rows outside their territory"),
    )
    for name, points, k in ("Texas", texas, 8), ("Texas", texas, 50), ("All stations", world, 100):
        balance_by_weight(name, points, k)
    growth_under_a_weight()
    header("Radius", "Clusters", "ST_ClusterKMeans", "Seconds", "Its seconds")
    with kmeans_pg.connect() as db, db.engine.connect() as connection:
        driver = connection.connection.driver_connection
        radius_against_postgis(driver, "Texas", texas, 50_000.0)
        radius_against_postgis(driver, "All stations", world, 500_000.0)


if __name__ == "__main__":
    main()
