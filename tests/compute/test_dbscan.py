import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

import kmeans_pg
from benchmarks.harness import clumped, stations
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import PASSIVE
from kmeans_pg.compute.dbscan import fit, k_distances, predict, workload
from kmeans_pg.compute.index import Index
from kmeans_pg.errors import DataError, OptionError


def same_partition(a, b):
    pairs = len(set(zip(a.tolist(), b.tolist(), strict=True)))
    return pairs == len(set(a.tolist())) == len(set(b.tolist()))


def assert_is_dbscan(result, points, eps, min_points, weights):
    """The definition, by brute force."""
    squares = cdist(points, points, "sqeuclidean")
    near = squares <= eps * eps
    core = (near @ weights >= min_points) & ((squares == 0) @ weights > 0)
    assert np.array_equal(result.core, core)
    assert np.array_equal(result.labels >= 0, near[:, core].any(axis=1))
    if core.any():
        components = connected_components(near[core][:, core])[1]
        assert same_partition(result.labels[core], components)
        for row in np.flatnonzero(~core & (result.labels >= 0)):
            nearest = squares[row, core] == squares[row, core].min()
            assert result.labels[row] in result.labels[core][nearest]


@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([1, 2, 30, 200, 700]),
    width=st.sampled_from([1, 2, 3, 5, 12]),
    shape=st.sampled_from(["clumps", "lattice", "line", "outlier"]),
    offset=st.sampled_from([0, 1e12]),
    share=st.sampled_from([0.002, 0.01, 0.05, 0.3, 1]),
    min_points=st.sampled_from([1, 2, 5, 40]),
    weighted=st.booleans(),
)
def test_equals_the_definition(seed, n, width, shape, offset, share, min_points, weighted):
    rng = np.random.default_rng(seed)
    points = offset + {
        "clumps": clumped(n, width, seed, clumps=8) * 100,
        "lattice": rng.integers(0, 12, (n, width)),
        "line": rng.integers(0, 500, (n, 1)) * np.ones(width),
        "outlier": np.vstack([rng.random((n - 1, width)), np.full(width, 1e15)]),
    }[shape].astype(float)
    eps = np.quantile(cdist(points, points), share, method="lower") or 1.0
    weights = rng.integers(0, 4, n) / 2 if weighted else np.ones(n)
    result = fit(Index(points, weights if weighted else None), eps, min_points)
    assert_is_dbscan(result, points, eps, min_points, weights)
    labels = predict(points[result.core], result.labels[result.core], eps, points)
    assert np.array_equal(labels, result.labels)


def assert_equals_scikit_learn(result, points, eps, min_points):
    theirs = DBSCAN(eps=eps, min_samples=min_points, algorithm="kd_tree").fit(points)
    assert np.array_equal(np.flatnonzero(result.core), theirs.core_sample_indices_)
    assert np.array_equal(result.labels < 0, theirs.labels_ < 0)
    assert same_partition(result.labels[result.core], theirs.labels_[result.core])


@pytest.mark.parametrize(("width", "eps"), [(2, 0.002), (3, 0.008), (12, 0.025)])
def test_equals_scikit_learn(width, eps):
    points = clumped(60_000 if width < 12 else 8000, width)
    assert_equals_scikit_learn(fit(Index(points), eps, 5), points, eps, 5)


@pytest.mark.parametrize(("eps", "min_points"), [(6.6, 1), (7.0, 3), (7.5, 5)])
def test_many_coordinates_give_the_definition(eps, min_points):
    points = np.random.default_rng(0).normal(size=(3300, 50))
    points[::3, 0] += 12
    result = fit(Index(points), eps, min_points)
    assert_is_dbscan(result, points, eps, min_points, np.ones(len(points)))
    labels = predict(points[result.core], result.labels[result.core], eps, points)
    assert np.array_equal(labels, result.labels)


def test_too_much_work_is_refused_by_its_estimate_and_not_by_size(monkeypatch):
    monkeypatch.setattr(workload, "MOST_DISTANCES", 20e6)
    scattered = Index(np.random.default_rng(0).normal(size=(8000, 50)))
    for min_points in (1, 5):
        with pytest.raises(DataError, match=r"8,000 unique points with 50 coord.*fewer --features"):
            fit(scattered, 6, min_points)
    assert fit(scattered, 12, 5).core.all()
    assert fit(Index(clumped(8000, 50)), 0.1, 5).core.any()


@pytest.mark.parametrize("metres", [1000, 50_000])
def test_equals_scikit_learn_on_the_stations(data, metres):
    degrees = stations()
    result = kmeans_pg.dbscan(degrees, metres, 5, space="geodesic")
    assert_equals_scikit_learn(result, globe.to_xyz(degrees), globe.chord(metres), 5)


@pytest.mark.parametrize("threads", ["1", "2", "8"])
def test_row_order_and_threads_change_nothing(monkeypatch, threads):
    rng = np.random.default_rng(0)
    points, weights = (clumped(50_000) * 1500).round(), rng.integers(0, 20, 50_000) / 10
    expected, curve = fit(Index(points, weights), 2, 4), k_distances(Index(points, weights), 4)
    monkeypatch.setenv("KMEANS_PG_THREADS", threads)
    order = rng.permutation(len(points))
    result = fit(Index(points[order], weights[order]), 2, 4)
    assert np.array_equal(result.labels, expected.labels[order])
    assert np.array_equal(result.core, expected.core[order])
    assert np.array_equal(
        k_distances(Index(points[order], weights[order]), 4).distance, curve.distance
    )


def test_clusters_are_numbered_from_the_heaviest():
    result = kmeans_pg.dbscan([0, 1, 10, 11, 12, 13, 20, 21, 22], 1, 2, space="planar")
    assert result.labels.tolist() == [2, 2, 0, 0, 0, 0, 1, 1, 1]


def test_weights_equal_copies():
    points = clumped(2000)
    copies = np.random.default_rng(0).integers(0, 4, len(points))
    weighted = fit(Index(points, copies.astype(float)), 0.01, 6)
    repeated = fit(Index(points.repeat(copies, axis=0)), 0.01, 6)
    assert same_partition(weighted.labels.repeat(copies), repeated.labels)
    assert np.array_equal(weighted.core.repeat(copies), repeated.core)


def test_a_weightless_point_is_labelled_but_bridges_nothing():
    result = kmeans_pg.dbscan([0, 1, 2, 3, 4], 1, 2, space="planar", weights=[1, 1, 0, 1, 1])
    assert result.labels.tolist() == [0, 0, 0, 1, 1]


def test_ten_tenths_make_one():
    assert fit(Index(np.arange(10.0)[:, None], np.full(10, 0.1)), 20, 1).core.all()


def test_passive_columns_are_harmless():
    points = clumped(3000)
    extra = np.random.default_rng(0).normal(size=(3000, 3)) * 6e6 * PASSIVE
    assert same_partition(
        fit(Index(np.hstack([extra, points])), 0.01, 5).labels, fit(Index(points), 0.01, 5).labels
    )


def test_eps_is_metres_on_the_ground():
    points = [(20, 0), (20.01, 0), (20, 60), (20.01, 60)]
    assert kmeans_pg.dbscan(points, 1000, 2, space="geodesic").labels.tolist() == [-1, -1, 0, 0]


def test_a_cluster_crosses_the_antimeridian():
    result = kmeans_pg.dbscan([(179.9, 0), (-179.9, 0)], 25_000, 2, space="geodesic")
    assert result.labels.tolist() == [0, 0]


def test_a_point_at_exactly_eps_is_within_it():
    assert kmeans_pg.dbscan([(0, 0), (3, 4)], 5, 2, space="planar").labels.tolist() == [0, 0]


@pytest.mark.parametrize(("eps", "label"), [(1e-3, -1), (5e-324, -1), (1e300, 0), (np.inf, 0)])
def test_any_eps_works(eps, label):
    points = [(27 * i, 0) for i in range(5)]
    assert kmeans_pg.dbscan(points, eps, 2, space="geodesic").labels.tolist() == [label] * 5


def test_distances_too_small_to_square_are_told_apart():
    result = kmeans_pg.dbscan([0, 1e-200, 5e-200, 1e90], 2e-200, 2, space="planar")
    assert result.labels.tolist() == [0, 0, -1, -1]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_border_point_joins_its_nearest_core_point(direction):
    line = np.array([-1.6, -1.4, -1.2, -0.9, 0, 0.95, 1.2, 1.4, 1.6])
    result = kmeans_pg.dbscan(line[::direction], 1, 4, space="planar")
    labels = result.labels[::direction]
    assert not result.core[4]
    assert labels[4] == labels[0] != labels[8]


@pytest.mark.parametrize("eps", [1e-4, 0.1, 2.5])
def test_memory_is_linear_whatever_eps(eps):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(180_000, 3)) + np.arange(12).repeat(15_000)[:, None] * 100
    fit(Index(points[:1000]), 1, 5)
    tracemalloc.start()
    result = fit(Index(points), eps, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(points)
    assert eps < 2 or result.labels.max() == 11


@pytest.mark.parametrize("bad", [0, -1, np.nan, "5km", None, True])
def test_bad_options_are_named(bad):
    with pytest.raises(OptionError, match="eps takes"):
        kmeans_pg.dbscan([1, 2], bad, 2, space="planar")
    with pytest.raises(OptionError, match="min_points takes"):
        kmeans_pg.dbscan([1, 2], 1, bad, space="planar")


def test_bad_data_is_refused():
    with pytest.raises(DataError, match="swapped"):
        kmeans_pg.dbscan([(30, -97)], 1, 2, space="geodesic")
    with pytest.raises(DataError, match="negative"):
        kmeans_pg.dbscan([1, 2], 1, 2, space="planar", weights=[1, -1])


def test_predict_without_core_points_gives_noise():
    assert predict(np.empty((0, 2)), np.empty(0, np.int32), 1, np.ones((2, 2))).tolist() == [-1, -1]


@pytest.mark.parametrize("width", [3, 12])
@pytest.mark.parametrize("min_points", [2, 5, 60])
def test_the_curve_holds_each_points_k_distance(min_points, width):
    points = clumped(400, width)
    expected = NearestNeighbors(n_neighbors=min_points).fit(points).kneighbors(points)[0][:, -1]
    curve = k_distances(Index(points), min_points)
    assert curve.distance == pytest.approx(np.sort(expected))
    assert curve.share == pytest.approx(np.arange(1, 401) / 400)


def test_a_sampled_curve_tells_the_share_of_core_weight():
    points, weights = clumped(40_000), np.random.default_rng(0).random(40_000)
    curve = k_distances(Index(points, weights), 3)
    assert len(curve.share) == 500
    for i in (100, 250, 480):
        core = fit(Index(points, weights), curve.distance[i], 3).core
        assert np.average(core, weights=weights) == pytest.approx(curve.share[i], abs=0.02)


def test_the_knee_parts_blobs_from_background():
    rng = np.random.default_rng(0)
    blobs = rng.normal(size=(3000, 2)) + np.array([(20, 20), (50, 80), (80, 30)]).repeat(1000, 0)
    points = np.vstack([blobs, rng.random((150, 2)) * 100])
    labels = fit(Index(points), k_distances(Index(points), 5).knee, 5).labels
    assert labels.max() == 2
    assert (labels[:3000] >= 0).mean() > 0.98
    assert (labels[3000:] < 0).mean() > 0.9


@pytest.mark.parametrize(
    ("line", "clusters"),
    [([7], 0), ([7] * 9, 1), ([0, 1, 5], 0), ([0, 10, 30] * 9, 3), ([0] * 999 + [4], 1)],
)
def test_the_knee_is_usable_on_duplicates_and_few_points(line, clusters):
    points = np.array(line, float)[:, None]
    knee = k_distances(Index(points), 5).knee
    assert 0 < knee < 100
    assert fit(Index(points), knee, 5).labels.max() + 1 == clusters
