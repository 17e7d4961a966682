"""Density-based clustering beside its fastest peers, on the same coordinates.

    python density.py                  # everything
    python density.py --quick          # a subset, in under five minutes
    python density.py tree hdbscan     # some of the comparisons

Our times include building the index. Nobody's include compiling.
"""

import argparse
import statistics
import tracemalloc
from functools import cache, partial

import numpy as np
import pandas as pd
from harness import clumped, data, header, postal_places, race, row, stations, uniform

from kmeans_pg.compute import dbscan, density
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.index import Index

MIN_POINTS = 5
REACHES = (1, 5, 25, 100, 500)  # km
NEIGHBOURS, SMALLEST = 10, 50  # HDBSCAN's min_points and min_cluster_size.
SIDE = 5e6  # Of the generated sets, in metres.
DAY = 86_400_000_000
QUICK_POINTS = 200_000


@cache
def earthquakes(period):
    """Coordinates, and times in microseconds."""
    table = pd.read_csv(data(f"events/earthquakes-{period}.csv.gz")).rename(columns=str.lower)
    when = pd.to_datetime(table.get("time", table.get("date")), format="mixed", utc=True)
    times = when.dt.as_unit("us").astype("int64").to_numpy()
    return globe.to_xyz(table[["longitude", "latitude"]].to_numpy()), times


def inputs(quick):
    """Name and coordinates."""
    yield "Earthquakes, a month", earthquakes("one-month")[0]
    yield "Earthquakes, 52 years", earthquakes("1965-2016")[0]
    yield "Stations", globe.to_xyz(stations())
    if not quick:
        yield "Postal places", globe.to_xyz(postal_places())
    for n in (5000, 50_000, QUICK_POINTS if quick else 1_000_000):
        yield "Clumped plane", clumped(n) * SIDE
        yield "Uniform plane", uniform(n) * SIDE


def compare(name, points, ours, peer):
    """Returns both results, after the first cells: input, points, times, and their ratio."""
    rounds = 5 if len(points) < 50_000 else 2 if len(points) <= QUICK_POINTS else 1
    (mine, found), (theirs, expected) = race({"ours": ours, "peer": peer}, rounds).values()
    return (name, f"{len(points):,}", mine, theirs, theirs / mine), found, expected


def start(title, *more):
    print(f"\n## {title}")
    header("Input", "Points", "Ours, s", "Peer, s", "Ratio", *more)


def bytes_a_point(work, points):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / len(points))


def our_dbscan(points, eps, *window):
    return dbscan.fit(Index(points), eps, MIN_POINTS, *window)


def our_tree(points):
    return density.spanning_tree(Index(points), NEIGHBOURS)


def our_hdbscan(points):
    return density.hdbscan.fit(our_tree(points), SMALLEST).labels


def our_sweep(points, values):
    return density.sweep(density.spanning_tree(Index(points), MIN_POINTS), values)


def single_fits(quick):
    import dbscan as peer

    metres = [km * 1000.0 for km in REACHES]
    cases = [
        ("Texas", globe.to_xyz(stations("TX")), metres),
        ("Stations", globe.to_xyz(stations()), metres),
    ]
    if not quick:
        cases += [
            ("Postal places", globe.to_xyz(postal_places()), metres),
            ("Clumped plane", clumped(1_000_000) * SIDE, metres),
            ("Uniform plane", uniform(1_000_000) * SIDE, metres),
            ("Clumped, 6 dimensions", clumped(100_000, 6) * SIDE, [25e3, 100e3, 500e3]),
            ("Clumped, 12 dimensions", clumped(20_000, 12) * SIDE, [100e3, 500e3]),
        ]
    start("DBSCAN, beside PyPI's dbscan", "eps, km", "Clusters", "Same cores", "Bytes a point")
    ratios = []
    for name, points, reaches in cases:
        for eps in reaches:
            ours = partial(our_dbscan, points, eps)
            cells, fit, (_, core) = compare(
                name, points, ours, partial(peer.DBSCAN, points, eps, MIN_POINTS)
            )
            ratios.append(cells[-1])
            same = (core == fit.core).all()
            row(
                *cells,
                round(eps / 1000),
                f"{fit.labels.max() + 1:,}",
                same,
                bytes_a_point(ours, points),
            )
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")


def hdbscan(quick):
    from fast_hdbscan import HDBSCAN
    from sklearn.metrics import adjusted_rand_score

    peer = HDBSCAN(min_cluster_size=SMALLEST, min_samples=NEIGHBOURS - 1).fit_predict
    start("HDBSCAN, beside fast_hdbscan (target: 5)", "Adjusted Rand index", "Bytes a point")
    for name, points in inputs(quick):
        ours = partial(our_hdbscan, points)
        cells, found, expected = compare(name, points, ours, partial(peer, points))
        row(*cells, adjusted_rand_score(found, expected), bytes_a_point(ours, points))


def tree(quick):
    from quitefastmst import mst_euclid

    start("The spanning tree, beside quitefastmst (target: 0.67)", "Same weight")
    for name, points in inputs(quick):
        peer = partial(mst_euclid, points, NEIGHBOURS - 1)
        cells, found, expected = compare(name, points, partial(our_tree, points), peer)
        # The peer joins each duplicate by an edge of its core distance.
        copies = np.diff(found.row_map.starts) - 1
        weight = np.sqrt(found.edges.squares).sum() + copies @ np.sqrt(found.core_squares)
        row(*cells, np.isclose(weight, expected[0].sum()))


def sweep(quick):
    import dbscan as peer

    def loop(points, values):
        return [peer.DBSCAN(points, eps, MIN_POINTS)[0].max() + 1 for eps in values]

    values = density.log_scale(1e3, 500e3)
    start("50 values of eps, beside a loop of PyPI's dbscan (target: 5)", "Equal counts")
    for name, points in inputs(quick):
        ours = partial(our_sweep, points, values)
        cells, found, expected = compare(name, points, ours, partial(loop, points, values))
        row(*cells, np.count_nonzero(found.clusters == expected))
    print("\nThe last column says at how many values of eps both count the same clusters.")


def scikit_learn_in_time(points, eps, times, within):
    """The neighbours in space, less those too far apart in time, as a sparse matrix."""
    from sklearn.cluster import DBSCAN
    from sklearn.neighbors import radius_neighbors_graph

    graph = radius_neighbors_graph(points, eps, include_self=True, n_jobs=-1)
    graph.data[np.abs(times.repeat(np.diff(graph.indptr)) - times[graph.indices]) > within] = 0
    graph.eliminate_zeros()
    return DBSCAN(eps=1, min_samples=MIN_POINTS, metric="precomputed").fit(graph)


def spacetime(quick):
    start(
        "Space-time DBSCAN, beside scikit-learn (target: 10)",
        "eps, km",
        "Days",
        "Clusters",
        "Same cores",
        "Bytes a point",
    )
    real = {
        "Earthquakes, a month": (earthquakes("one-month")[1], 5e3, 1),
        "Earthquakes, 52 years": (earthquakes("1965-2016")[1], 100e3, 14),
    }
    for name, points in inputs(quick):
        # The others get times within a year, and an eps at which the peer's matrix fits in memory.
        year = np.random.default_rng(0).integers(0, 365 * DAY, len(points))
        eps = dbscan.k_distances(Index(points), 50).distance[100]
        times, eps, days = real.get(name, (year, eps, 30))
        case = points, eps, times, days * DAY
        ours = partial(our_dbscan, *case)
        cells, fit, model = compare(name, points, ours, partial(scikit_learn_in_time, *case))
        same = np.array_equal(np.flatnonzero(fit.core), model.core_sample_indices_)
        row(
            *cells, eps / 1000, days, f"{fit.labels.max() + 1:,}", same, bytes_a_point(ours, points)
        )


COMPARISONS = {
    "dbscan": single_fits,
    "hdbscan": hdbscan,
    "tree": tree,
    "sweep": sweep,
    "spacetime": spacetime,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"Any of: {', '.join(COMPARISONS)}.")
    parser.add_argument("--quick", action="store_true", help="Leave out the largest inputs.")
    options = parser.parse_args()
    for name in options.names or COMPARISONS:
        COMPARISONS[name](options.quick)


if __name__ == "__main__":
    main()
