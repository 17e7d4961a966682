"""DBSCAN beside PyPI's `dbscan`, on the same coordinates, and the memory that it takes."""

import statistics
import tracemalloc
from functools import partial

import dbscan as peer
from harness import clumped, header, postal_places, race, row, stations, uniform

from kmeans_pg.compute import dbscan
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.index import Index

MIN_POINTS = 5
REACHES = (1, 5, 25, 100, 500)  # km


def inputs():
    """Name, coordinates and the values of eps. The generated sets are 5,000 km across."""
    metres = [km * 1000.0 for km in REACHES]
    yield "Texas", globe.to_xyz(stations("TX")), metres
    yield "Stations", globe.to_xyz(stations()), metres
    yield "Postal places", globe.to_xyz(postal_places()), metres
    yield "Clumped plane", clumped(1_000_000) * 5e6, metres
    yield "Uniform plane", uniform(1_000_000) * 5e6, metres
    yield "Clumped, 6 dimensions", clumped(100_000, 6) * 5e6, [25e3, 100e3, 500e3]
    yield "Clumped, 12 dimensions", clumped(20_000, 12) * 5e6, [100e3, 500e3]


def fit_anew(points, eps):
    return dbscan.fit(Index(points), eps, MIN_POINTS)


def bytes_a_point(points, eps):
    tracemalloc.start()
    fit_anew(points, eps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / len(points))


def main():
    header("Input", "Points", "eps, km", "Clusters", "Ours, s", "Peer, s", "Ratio", "Bytes a point")
    ratios = []
    for name, points, reaches in inputs():
        fit_anew(points[:1000], reaches[0])  # Load the kernels.
        for eps in reaches:
            times = race(
                {
                    "ours": partial(fit_anew, points, eps),
                    "peer": partial(peer.DBSCAN, points, eps, MIN_POINTS),
                }
            )
            (ours, fit), (theirs, (_, core)) = times.values()
            ratios.append(theirs / ours)
            clusters = f"{fit.labels.max() + 1:,}" + ("" if (core == fit.core).all() else " (*)")
            figures = ours, theirs, ratios[-1], bytes_a_point(points, eps)
            row(name, f"{len(points):,}", round(eps / 1000), clusters, *figures)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")
    print("(*) marks a row where the peer's core points differ.")


if __name__ == "__main__":
    main()
