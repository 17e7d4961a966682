"""The default start: how tight its clusters are, and how they carry over to a new version."""

import gzip

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from sklearn import cluster

from benchmarks.harness import clumped, uniform
from kmeans_pg import kmeans
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import PASSIVE
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions, KMeans, WarmStart
from kmeans_pg.compute.kmeans.coreset import coreset
from kmeans_pg.compute.kmeans.estimator import CLEARLY_BETTER
from kmeans_pg.compute.kmeans.ward_merging import ward_merge


@pytest.mark.parametrize(
    ("name", "k", "reference"),
    [
        ("s1", 15, 8.917650e12),
        ("s4", 15, 1.570557e13),
        ("a3", 50, 2.893742e10),
        ("unbalance", 8, 2.144921e11),
        ("birch1", 100, 9.277286e13),
    ],
)
def test_every_seed_finds_the_true_clusters(data, name, k, reference):
    index = Index(np.loadtxt(data / f"points/{name}.txt.gz"))
    assert (
        max(KMeans(index, FitOptions(seed=seed)).fit(k).wcss for seed in range(10))
        <= reference * 1.0005
    )


@pytest.mark.parametrize(("shape", "width"), [(uniform, 2), (clumped, 3), (clumped, 6)])
@pytest.mark.parametrize("k", [4, 40])
def test_the_result_is_a_fixed_point_as_tight_as_ten_starts_of_scikit_learn(shape, width, k):
    points = shape(10_000, width)
    result = kmeans(points, k, space="planar")
    assert result.wcss <= cluster.KMeans(k, n_init=10, random_state=0).fit(points).inertia_ * 1.0005
    again = kmeans(points, k, space="planar", init=result.centroids)
    assert again.iterations == 1
    np.testing.assert_array_equal(again.labels, result.labels)


def test_stray_points_do_not_blur_the_rest():
    points = uniform(50_000).round(3)
    strayed = np.concatenate([points, [(1e9, 1e9), (-1e18, 0)]])
    result = kmeans(strayed, 18, space="planar")
    assert result.wcss < 1.001 * kmeans(points, 16, space="planar").wcss
    np.testing.assert_array_equal(result.labels, cdist(strayed, result.centroids).argmin(axis=1))
    np.testing.assert_array_equal(result.history.sizes[-1], np.bincount(result.labels))


def test_the_history_marks_relocations_and_ends_with_lloyds_steps():
    history = kmeans(clumped(10_000), 300, space="planar").history
    assert history.steps[:3] == ("start", "lloyd", "relocate")
    assert history.steps.count("relocate") > 5 and history.steps[-1] == "lloyd"
    assert history.wcss[-1].sum() < 0.95 * history.wcss[1].sum()


def test_a_coreset_keeps_the_weight_and_the_mean():
    points = clumped(50_000)
    tree = coreset(Index(points).tree, 3000)
    assert 3000 <= len(tree.points) < 3100
    assert tree.weights.sum() == len(points)
    np.testing.assert_allclose(np.average(tree.points, 0, tree.weights), points.mean(axis=0))


def test_merging_equals_wards_method_and_leaves_the_rest_in_place():
    points = uniform(80)
    labels = fcluster(ward(points), 60, "maxclust")
    merged = ward_merge(points, np.ones(80), 60)
    means = [points[labels == label].mean(axis=0).tolist() for label in set(labels)]
    np.testing.assert_allclose(sorted(merged.tolist()), sorted(means))
    alone = np.flatnonzero(np.bincount(labels)[labels][:60] == 1)
    np.testing.assert_array_equal(merged[alone], points[alone])


def test_unchanged_points_keep_their_previous_result_to_the_bit():
    index = Index(globe.to_xyz(uniform(20_000) * 60))
    first = KMeans(index, FitOptions(seed=1), surface=True).fit(25)
    second = KMeans(index, surface=True).fit(25, WarmStart(first.centroids))
    assert second.warm_started
    assert second.converged
    np.testing.assert_array_equal(second.centroids, first.centroids)
    np.testing.assert_array_equal(second.labels, first.labels)


def test_a_warm_start_follows_a_change_in_a_column_that_only_rides_along():
    places = uniform(2000)
    first = KMeans(Index(np.c_[places, np.full(2000, PASSIVE)])).fit(5)
    changed = KMeans(Index(np.c_[places, np.full(2000, 2 * PASSIVE)]))
    second = changed.fit(5, WarmStart(first.centroids))
    assert (second.centroids[:, 2] / PASSIVE).tolist() == [2] * 5


def test_a_warm_start_is_left_for_a_clearly_better_solution():
    index = Index(clumped(10_000))
    search, random = KMeans(index), KMeans(index, FitOptions(init="random"))
    poor, fresh = random.fit(50), search.fit(50)
    assert fresh.wcss < poor.wcss * (1 - CLEARLY_BETTER)
    assert search.fit(50, WarmStart(poor.centroids)).wcss == fresh.wcss
    assert not random.fit(50, WarmStart(fresh.centroids)).warm_started
    assert not search.fit(49, WarmStart(fresh.centroids)).warm_started


def read_stations(path, state):
    lines = gzip.decompress(path.read_bytes()).splitlines()
    lines = [line for line in lines if line[38:40].startswith(state)]
    degrees = np.array([(float(line[21:30]), float(line[12:20])) for line in lines])
    return [line[:11] for line in lines], KMeans(Index(globe.to_xyz(degrees)), surface=True)


@pytest.mark.parametrize(("state", "k"), [(b"TX", 10), (b"", 100)])
def test_stations_keep_their_cluster_from_one_year_to_the_next(data, state, k):
    old_ids, old = read_stations(data / "ghcnd/ghcnd-stations-2024.txt.gz", state)
    new_ids, new = read_stations(data / "ghcnd/ghcnd-stations-2025.txt.gz", state)
    _, in_old, in_new = np.intersect1d(old_ids, new_ids, return_indices=True)
    before = old.fit(k)
    after = new.fit(k, WarmStart(before.centroids))
    assert np.mean(before.labels[in_old] == after.labels[in_new]) >= 0.97
    assert after.wcss <= 1.02 * new.fit(k).wcss
