import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics

import kmeans_pg
from benchmarks.harness import clumped, uniform
from kmeans_pg.compute import dbscan
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import PASSIVE
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.scores import score, silhouette_sampling
from kmeans_pg.errors import DataError


def voronoi(points, k):
    return cdist(points, points[:k]).argmin(axis=1).astype(np.int32)


def line(*xs):
    return np.array(xs, float)[:, None]


@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([1, 2, 3, 4, 12]),
    k=st.sampled_from([2, 7, 150]),
    mixed=st.booleans(),
    metric=st.sampled_from(["euclidean", "manhattan"]),
)
def test_equals_scikit_learn(seed, width, k, mixed, metric):
    rng = np.random.default_rng(seed)
    points = rng.random((500, width)) ** 2
    points = np.vstack([points, points[:200]])
    labels = rng.permutation(700).astype(np.int32) % k if mixed else voronoi(points, k)
    labels[rng.random(700) < 0.1] = -1
    scores, kept = score(Index(points), labels, metric=metric), labels >= 0
    points, labels = points[kept], labels[kept]
    distances = cdist(points, points, "cityblock" if metric == "manhattan" else metric)
    widths = metrics.silhouette_samples(distances, labels, metric="precomputed")
    present = np.unique(labels)
    wcss = [points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in present]
    assert scores.point_silhouette[kept] == pytest.approx(widths, abs=1e-9)
    assert np.isnan(scores.point_silhouette[~kept]).all()
    assert scores.silhouette[present] == pytest.approx(
        [widths[labels == c].mean() for c in present]
    )
    assert scores.wcss[present] == pytest.approx(wcss)
    assert scores.sizes.tolist() == np.bincount(labels).tolist()
    # scikit-learn's own distances are off by about 1e-8 where a cluster is a single place.
    davies_bouldin = metrics.davies_bouldin_score(points, labels)
    assert scores.overall.pop("davies_bouldin") == pytest.approx(
        davies_bouldin, rel=1e-9 if k < 100 and min(wcss) > 1e-9 else 1e-5
    )
    assert scores.overall == pytest.approx(
        {
            "wcss": sum(wcss),
            "explained_variation": 1 - sum(wcss) / (points.var(axis=0).sum() * len(points)),
            "silhouette": widths.mean(),
            "silhouette_error": 0,
            "calinski_harabasz": metrics.calinski_harabasz_score(points, labels),
            "n_clusters": len(present),
            "noise_share": 1 - kept.mean(),
        },
        rel=1e-9,
    )


def test_davies_bouldin_of_thousands_of_unequal_clusters_equals_the_definition():
    points = clumped(20_000)
    labels = dbscan.fit(Index(points), 0.002, 2).labels
    scores, kept = score(Index(points), labels), labels >= 0
    distances = np.linalg.norm(points - scores.centroids[labels], axis=1)
    spreads = np.bincount(labels[kept], distances[kept]) / scores.sizes
    apart = cdist(scores.centroids, scores.centroids) + np.diag(np.full(len(spreads), np.inf))
    expected = ((spreads + spreads[:, None]) / apart).max(axis=1).mean()
    assert len(spreads) > 2000
    assert scores.overall["davies_bouldin"] == pytest.approx(expected, rel=1e-9)


def test_weights_equal_copies():
    points = clumped(900, 3)
    labels, copies = voronoi(points, 6) - 1, np.random.default_rng(0).integers(0, 4, 900)
    weighted = score(Index(points, copies.astype(float)), labels)
    repeated = score(Index(points.repeat(copies, axis=0)), labels.repeat(copies))
    assert weighted.overall == pytest.approx(repeated.overall, rel=1e-12)
    assert np.array_equal(weighted.weights, repeated.sizes)
    assert weighted.point_silhouette.repeat(copies) == pytest.approx(
        repeated.point_silhouette, nan_ok=True
    )


def test_equal_weights_below_one_score_as_no_weights_do():
    points = clumped(900)
    light = score(Index(points, np.full(900, 1 / 900)), voronoi(points, 6)).overall
    light["wcss"] *= 900
    assert light == pytest.approx(score(Index(points), voronoi(points, 6)).overall)


def test_a_weightless_cluster_has_a_centroid_and_sways_no_score():
    scores = score(
        Index(line(0, 1, 10, 11, 4, 6), np.r_[1.0, 1, 1, 1, 0, 0]), np.int32([0, 0, 2, 2, 3, 3])
    )
    assert scores.centroids[:, 0] == pytest.approx([0.5, np.nan, 10.5, 5], nan_ok=True)
    assert scores.overall["silhouette"] == pytest.approx(0.8997, abs=1e-4)


def test_noise_is_not_scored_as_a_cluster():
    points, labels = line(0, 1, 10, 11, -100, 100), np.int32([0, 0, 1, 1, -1, -1])
    overall = score(Index(points), labels).overall
    assert overall["silhouette"] == pytest.approx(0.8997, abs=1e-4)
    assert overall["noise_share"] == pytest.approx(1 / 3)
    assert kmeans_pg.silhouette(points, labels, space="planar") == overall["silhouette"]


@pytest.mark.parametrize(
    ("xs", "labels", "defined"),
    [
        ((0, 1, 2), (-1, -1, -1), {}),
        ((0, 1, 2), (0, 0, 0), {"wcss": 2, "explained_variation": 0}),
        ((3, 3, 3), (0, 0, 0), {"wcss": 0}),
        ((0, 1, 2), (0, 1, 2), {"wcss": 0, "explained_variation": 1}),
    ],
)
def test_undefined_scores_are_none(xs, labels, defined):
    overall = score(Index(line(*xs)), np.int32(labels)).overall
    counts = {"n_clusters": max(labels) + 1, "noise_share": labels.count(-1) / 3}
    assert {name: value for name, value in overall.items() if value is not None} == defined | counts


def test_wcss_is_about_the_given_centroids():
    scores = score(Index(line(0, 2, 10)), np.int32([0, 0, 1]), centroids=line(0, 11, 50))
    assert scores.wcss.tolist() == [4, 1, 0]
    assert scores.overall["n_clusters"] == 2


def test_centroids_lie_on_the_surface():
    points = globe.to_xyz(np.array([(0, 89.9), (180, 89.9)]))
    scores = score(Index(points), np.int32([0, 0]), surface=True)
    assert scores.centroids[0] == pytest.approx([0, 0, globe.POLAR_RADIUS], abs=1e-3)
    assert scores.overall["wcss"] == pytest.approx(((points - scores.centroids) ** 2).sum())
    assert scores.overall["explained_variation"] == 0


def test_offsets_and_passive_columns_are_harmless():
    points = (clumped(2000) * 2**20).round()
    labels = voronoi(points, 9)
    moved = np.hstack([uniform(2000, 3) * 6e6 * PASSIVE, points + 1e12])
    assert score(Index(moved), labels).overall == pytest.approx(
        score(Index(points), labels).overall
    )


def test_thirty_thousand_points_are_exact_even_in_two_clusters():
    points = uniform(30_000)
    scores = score(Index(points), voronoi(points, 2))
    assert scores.overall["silhouette_error"] == 0
    assert not np.isnan(scores.point_silhouette).any()


@pytest.mark.parametrize("labelling", ["voronoi", "dbscan", "mixed"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_sampled_silhouette_is_within_its_bound(monkeypatch, labelling, weighted):
    rng, points = np.random.default_rng(0), clumped(8000)
    weights = rng.lognormal(0, 2, 8000) if weighted else None
    labels = {
        "voronoi": voronoi(points, 5),
        "dbscan": dbscan.fit(Index(points), 0.015, 4).labels,
        "mixed": rng.integers(0, 3, 8000, np.int32),
    }[labelling]
    exact = score(Index(points, weights), labels)
    monkeypatch.setattr(silhouette_sampling, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(silhouette_sampling, "BUDGET", 2_000_000)
    for seed in range(30):
        sampled = score(Index(points, weights), labels, seed=seed)
        miss = abs(sampled.overall["silhouette"] - exact.overall["silhouette"])
        assert 0 < miss <= sampled.overall["silhouette_error"] < 0.05
    drawn = ~np.isnan(sampled.point_silhouette)
    assert sampled.point_silhouette[drawn] == pytest.approx(exact.point_silhouette[drawn])


def test_sampling_scores_a_tiny_cluster_beside_a_huge_one():
    points = np.vstack([uniform(200_000), uniform(12) / 100 + 5])
    scores = score(Index(points), np.int32([0, 1]).repeat([200_000, 12]))
    assert scores.overall["silhouette_error"] > 0
    assert (scores.silhouette > 0.9).all()


@pytest.mark.parametrize("threads", ["1", "8"])
def test_row_order_and_threads_change_nothing(monkeypatch, threads):
    rng = np.random.default_rng(0)
    points, weights = (clumped(60_000) * 2000).round() / 7, rng.random(60_000)
    labels = voronoi(points, 5) - rng.integers(0, 2, 60_000, np.int32)
    expected = score(Index(points, weights), labels)
    monkeypatch.setenv("KMEANS_PG_THREADS", threads)
    order = rng.permutation(len(points))
    scores = score(Index(points[order], weights[order]), labels[order])
    assert scores.overall == expected.overall
    assert np.array_equal(scores.centroids, expected.centroids)
    assert np.array_equal(scores.point_silhouette, expected.point_silhouette[order], equal_nan=True)


@pytest.mark.parametrize("names", [[7, -5, 10**12], ["TX", "AK", "HI"], [0.0, 1.0, 2.0]])
def test_the_public_silhouette_takes_degrees_and_any_labels(names):
    degrees = (uniform(300) - 0.5) * (360, 180)
    labels = np.array(names)[voronoi(degrees, 3)]
    expected = metrics.silhouette_score(globe.to_xyz(degrees), labels)
    assert kmeans_pg.silhouette(degrees, labels, space="geodesic") == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([0, 1], "shape"),
        ([0, 0, -1], "2 clusters"),
        ([0, 1, None], "missing"),
        ([0, 1, np.nan], "missing"),
    ],
)
def test_bad_labels_are_refused(labels, cause):
    with pytest.raises(DataError, match=cause):
        kmeans_pg.silhouette([1, 2, 3], labels, space="planar")


def test_very_many_mingled_labels_keep_to_the_budget(monkeypatch):
    points, labels = clumped(20_000), np.arange(20_000, dtype=np.int32) % 2000
    exact = score(Index(points), labels)
    monkeypatch.setattr(silhouette_sampling, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(silhouette_sampling, "BUDGET", 2_000_000)
    for seed in range(5):
        sampled = score(Index(points), labels, seed=seed)
        drawn = ~np.isnan(sampled.point_silhouette)
        assert drawn.sum() < 1000
        assert sampled.point_silhouette[drawn] == pytest.approx(exact.point_silhouette[drawn])
        miss = abs(sampled.overall["silhouette"] - exact.overall["silhouette"])
        assert miss <= sampled.overall["silhouette_error"] < 0.1
