"""k-means on arrays, beside scikit-learn, its Intel extension, faiss and bkmeans.

Everyone gets two threads and the same float64 array, and pays for their own conversions.
`--full` adds the inputs on which the peers take longest; name tables to run only those.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import cache, partial

for variable in "KMEANS_PG_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
    os.environ[variable] = "2"

import numpy as np  # noqa: E402
from harness import (  # noqa: E402
    clumped,
    data,
    header,
    postal_places,
    race,
    row,
    stations,
    uniform,
)

from kmeans_pg import kmeans, progress  # noqa: E402
from kmeans_pg.compute.coordinates.globe import to_xyz  # noqa: E402

# k, and the WCSS that Lloyd reaches from the true centres (Fränti and Sieranoja, 2018).
PLANAR_SETS = {
    "s1": (15, 8.917650e12),
    "s4": (15, 1.570557e13),
    "a3": (50, 2.893742e10),
    "unbalance": (8, 2.144921e11),
    "birch1": (100, 9.277286e13),
}
REAL = {"Texas": partial(stations, "TX"), "stations": stations, "postal places": postal_places}


@cache
def load(name, n=None, width=None):
    if name in REAL:
        return to_xyz(REAL[name]())
    if name in PLANAR_SETS:
        return np.loadtxt(data(f"points/{name}.txt.gz"))
    return {"uniform": uniform, "clumped": clumped}[name](n, width)


def cases(*inputs):
    """(the first cells of a row, points, k) for each of (name, [n, width,] ks)."""
    for *source, ks in inputs:
        points = load(*source)
        for k in ks:
            yield (source[0], f"{len(points):,} × {points.shape[1]}", k), points, k


def wcss(points, labels):
    """From the labels alone, so that every tool is scored alike."""
    sizes = np.maximum(np.bincount(labels), 1)
    means = np.column_stack([np.bincount(labels, column) / sizes for column in points.T])
    return float(((points - means[labels]) ** 2).sum())


def ours(points, k, **options):
    return kmeans(points, k, space="planar", **options).labels


def estimator(kind, points, k, **options):
    return kind(n_clusters=k, random_state=0, **options).fit(points).labels_


def faiss_lloyd(points, start, steps):
    import faiss

    rows = points.astype(np.float32)
    model = faiss.Kmeans(
        rows.shape[1], len(start), niter=steps, max_points_per_centroid=len(rows) // len(start) + 1
    )
    model.train(rows, init_centroids=start.astype(np.float32))
    return model.assign(rows)[1]


def percent(ratio):
    return f"{ratio - 1:+.2%}"


def default_fit(full):
    from bkmeans import BKMeans
    from sklearn.cluster import KMeans

    inputs = [
        ("Texas", [5, 10, 100]),
        ("s4", [15]),
        ("a3", [50]),
        ("uniform", 5_000, 2, [5, 100, 1000]),
        ("clumped", 5_000, 3, [20, 300]),
        ("stations", [5, 10, 100]),
        ("uniform", 100_000, 2, [5, 30]),
        ("clumped", 100_000, 3, [10]),
        ("postal places", [10]),
        ("clumped", 1_000_000, 2, [5]),
    ]
    if full:
        inputs += [("birch1", [100]), ("uniform", 1_000_000, 3, [10]), ("stations", [1000])]
    header(
        *("Default fit", "Size", "k", "Seconds", "Times as fast as the faster peer"),
        *("WCSS beside scikit-learn, 10 starts", "WCSS beside bkmeans"),
    )
    ratios = []
    for cells, points, k in cases(*inputs):
        seconds, labels = race({"ours": partial(ours, points, k)})["ours"]
        peers = {
            "scikit-learn": partial(estimator, KMeans, points, k, n_init=10),
            "bkmeans": partial(estimator, BKMeans, points, k),
        }
        times, labellings = zip(*race(peers, rounds=1).values(), strict=True)
        ratios.append([wcss(points, labels) / wcss(points, theirs) for theirs in labellings])
        row(*cells, seconds, min(times) / seconds, *map(percent, ratios[-1]))
    for name, summary in {"Geometric mean": statistics.geometric_mean, "Worst": max}.items():
        row(name, "", "", "", "", *(percent(summary(column)) for column in np.transpose(ratios)))


def planar_sets(full):
    header("Planar set", "k", "WCSS beside the reference, worst of 10 seeds")
    for name, (k, reference) in PLANAR_SETS.items():
        points = load(name)
        worst = max(wcss(points, ours(points, k, seed=seed)) for seed in range(10))
        row(name, k, percent(worst / reference))


def lloyd_table(title, inputs, peers_of):
    """Everyone takes the same steps from the same start: to convergence, or 100 at most."""
    header(title, "Size", "k", "Steps", "Seconds", "Fastest peer", "Times as fast")
    ratios = []
    for cells, points, k in cases(*inputs):
        start = np.random.default_rng(0).permutation(np.unique(points[::7], axis=0))[:k]
        steps = kmeans(points, k, space="planar", init=start, max_iter=100).iterations
        work = partial(ours, points, k, init=start, max_iter=steps)
        peers = race(peers_of(points, start, steps), rounds=3 if len(points) * k < 2e6 else 1)
        time.sleep(0.3)  # The peers' threads spin for a while after their work is done.
        seconds, _ = race({"ours": work})["ours"]
        fastest = min(peers, key=lambda name: peers[name][0])
        ratios.append(peers[fastest][0] / seconds)
        row(*cells, steps, seconds, fastest, ratios[-1])
    row("Geometric mean", *[""] * 5, statistics.geometric_mean(ratios))
    row("Worst", *[""] * 5, min(ratios))


def plain(kind, points, start, steps):
    return partial(estimator, kind, points, len(start), init=start, tol=0, max_iter=steps)


def lloyd(full):
    from sklearn.cluster import KMeans
    from sklearnex.cluster import KMeans as IntelKMeans

    def peers_of(*task):
        return {
            "scikit-learn": plain(KMeans, *task),
            "intelex": plain(IntelKMeans, *task),
            "faiss": partial(faiss_lloyd, *task),
        }

    inputs = [
        ("stations", [5, 10, 100, 1000] if full else [5, 10, 100]),
        ("birch1", [100]),
        ("uniform", 100_000, 2, [5, 100]),
        ("uniform", 100_000, 3, [10, 100]),
        ("postal places", [30]),
        ("clumped", 1_000_000, 2, [10]),
    ]
    if full:
        inputs += [("uniform", 1_000_000, 2, [100]), ("clumped", 1_000_000, 3, [300])]
    lloyd_table("Lloyd, 2 and 3 dimensions", inputs, peers_of)


def wide_lloyd(full):
    from sklearn.cluster import KMeans

    shapes = [(name, width) for name in ("uniform", "clumped") for width in (5, 8, 12)]
    inputs = [(name, 100_000, width, [10, 100]) for name, width in shapes]
    lloyd_table(
        "Lloyd, 5 to 12 dimensions", inputs, lambda *task: {"scikit-learn": plain(KMeans, *task)}
    )


def memory(full):
    header("Memory", "Size", "k", "Peak bytes a point, beyond the input")
    for cells, points, k in cases(("stations", [10, 1000]), ("clumped", 1_000_000, 3, [10, 1000])):
        ours(points[:20_000], 5)  # Loading the kernels is no cost of the points.
        tracemalloc.start()
        ours(points, k)
        row(*cells, round(tracemalloc.get_traced_memory()[1] / len(points)))
        tracemalloc.stop()


def start_up(full):
    code = "import kmeans_pg, numpy; kmeans_pg.kmeans(numpy.eye(9, 2), 2, space='geodesic')"
    header("A process that makes one small fit", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, [sys.executable, "-c", code], env=env, check=True)
        for name in "The first ever, which compiles", "Any later one":
            row(name, race({name: run}, rounds=1)[name][0])


if __name__ == "__main__":
    tables = {
        f.__name__: f for f in (default_fit, planar_sets, lloyd, wide_lloyd, memory, start_up)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    progress.log.setLevel("ERROR")  # Stopping Lloyd early is meant.
    for name in arguments.tables or tables:
        tables[name](arguments.full)
