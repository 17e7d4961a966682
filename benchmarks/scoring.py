"""The exact silhouette and a sweep of k beside scikit-learn, and what a run's scoring costs."""

from functools import partial

import numpy as np
from harness import clumped, header, race, row, stations
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

import kmeans_pg
from kmeans_pg.compute import dbscan, kmeans
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.scores import score
from kmeans_pg.compute.selection.k_sweep import sweep


def side_by_side(ours, theirs):
    """(seconds, result) of each. The peer takes so long that once is enough."""
    return race({"": ours})[""], race({"": theirs}, rounds=1)[""]


def exact_silhouettes(points):
    header("Exact silhouette, 30,000 stations", "Ours, s", "scikit-learn, s", "Ratio", "Difference")
    points = np.random.default_rng(0).permutation(points)[:30_000]
    for k in (2, 10, 100):
        labels = kmeans_pg.kmeans(points, k, space="planar").labels
        (ours, value), (theirs, expected) = side_by_side(
            partial(kmeans_pg.silhouette, points, labels, space="planar"),
            partial(silhouette_score, points, labels),
        )
        row(f"k = {k}", ours, theirs, theirs / ours, abs(value - expected))


def sweeps(points, ks):
    def by_hand(k):
        labels = KMeans(k, random_state=0).fit_predict(points)
        return silhouette_score(points, labels, sample_size=10_000, random_state=0)

    header("Sweep of all stations", "Ours, s", "scikit-learn, s", "Ratio", "Our k", "Its k")
    (ours, result), (theirs, k) = side_by_side(
        lambda: sweep(kmeans.KMeans(Index(points)), ks, choose="silhouette"),
        lambda: max(ks, key=by_hand),
    )
    row(f"k = {ks[0]}..{ks[-1]}", ours, theirs, theirs / ours, result.k, k)


def scored(points, labels):
    return score(Index(points), labels, surface=True)


def all_scores(inputs):
    header("All scores", "Labels", "Clusters", "Seconds", "Silhouette", "Its error bound")
    for name, points in inputs.items():
        model = kmeans.KMeans(Index(points), surface=True)
        labellings = [("k-means", model.fit(k).labels) for k in (2, 10, 100)]
        eps = dbscan.k_distances(Index(points), 5).knee
        labellings.append(("DBSCAN", dbscan.fit(Index(points), eps, 5).labels))
        for algorithm, labels in labellings:
            seconds, scores = race({"": partial(scored, points, labels)})[""]
            figures = scores.overall["silhouette"], scores.overall["silhouette_error"]
            row(name, algorithm, f"{len(scores.sizes):,}", seconds, *figures)


def main():
    points = globe.to_xyz(stations())
    exact_silhouettes(points)
    sweeps(points, range(2, 31))
    million = globe.to_xyz((clumped(1_000_000) - 0.5) * (300, 100))
    all_scores({"Stations": points, "A million clumped points": million})


if __name__ == "__main__":
    main()
