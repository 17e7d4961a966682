"""The classic algorithm, against plain NumPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from kmeans_pg import kmeans
from kmeans_pg.compute.kmeans import nearest

SCIPY_NAMES = {"euclidean": "sqeuclidean", "manhattan": "cityblock"}


@st.composite
def awkward_points(draw):
    """Whole numbers, whose sums are exact, so that the oracle meets the very same ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, width = draw(st.sampled_from([5, 40, 700])), draw(st.sampled_from([2, 3, 6]))
    points = rng.integers(0, draw(st.sampled_from([3, 12, 1000])), (n, width)).astype(float)
    if draw(st.booleans()):
        points = points[:, :1] * rng.integers(0, 3, width)
    if draw(st.booleans()):
        points[0] = 1e12  # So far out that all the others share one cell of the curve.
    points += draw(st.sampled_from([0, -1e6, 1e12]))
    places = np.unique(points, axis=0)
    return points, rng.permutation(places)[: draw(st.integers(1, 12))]


def plain_lloyd(points, start, metric):
    centre = np.median if metric == "manhattan" else np.mean
    path, labels = [start], None
    while True:
        before, labels = labels, cdist(points, path[-1], SCIPY_NAMES[metric]).argmin(axis=1)
        assume(len(set(labels)) == len(start) and len(path) < 200)
        if np.array_equal(before, labels):
            return np.array(path), labels
        path.append(np.array([centre(points[labels == c], axis=0) for c in range(len(start))]))


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@given(case=awkward_points())
def test_every_step_equals_plain_lloyd(case, metric):
    points, start = case
    path, labels = plain_lloyd(points, start, metric)
    fit = kmeans(points, len(start), space="planar", init=start, metric=metric)
    assert fit.converged
    np.testing.assert_array_equal(fit.history.centroids, path)
    np.testing.assert_array_equal(fit.labels, labels)
    assert fit.wcss == pytest.approx(((points - path[-1][labels]) ** 2).sum(), rel=1e-3)


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@given(case=awkward_points())
def test_the_first_of_the_nearest_centroids_wins(case, metric):
    points, centroids = case
    expected = cdist(points, centroids, SCIPY_NAMES[metric]).argmin(axis=1)
    np.testing.assert_array_equal(nearest(points, centroids, metric), expected)


@pytest.mark.parametrize("width", [2, 3, 6, 20])
def test_labels_equal_scikit_learns_from_the_same_start(width):
    rng = np.random.default_rng(width)
    points = rng.normal(size=(40_000, width)) + 3 * rng.integers(0, 3, (40_000, width))
    weights, start = rng.random(len(points)), points[:40]
    peer = KMeans(40, init=start, tol=0, max_iter=30).fit(points, sample_weight=weights)
    fit = kmeans(points, 40, space="planar", init=start, weights=weights, max_iter=30)
    np.testing.assert_array_equal(fit.labels, peer.labels_)
    np.testing.assert_allclose(fit.centroids, peer.cluster_centers_, atol=1e-9)
    assert fit.wcss == pytest.approx(peer.inertia_, rel=1e-10)


@pytest.mark.parametrize("metric", SCIPY_NAMES)
def test_an_empty_cluster_is_refilled(metric):
    fit = kmeans([0, 1, 10, 11], 3, space="planar", init=[0, 100, 200], metric=metric)
    assert fit.wcss == 0.5
    assert fit.centroids[fit.labels].ravel().tolist() == [0.5, 0.5, 10, 11]


def test_tol_stops_at_the_first_step_whose_shifts_sum_to_less():
    points = np.random.default_rng(0).random((5000, 2))
    fit = kmeans(points, 10, space="planar", init="random", tol=0.02)
    shifts = np.linalg.norm(np.diff(fit.history.centroids, axis=0), axis=2).sum(axis=1)
    assert fit.converged
    assert 0 < shifts[-1] < 0.02 <= shifts[:-1].min()


@pytest.mark.parametrize("init", ["search", "random"])
def test_a_fit_cut_short_says_so_and_its_labels_belong_to_its_centroids(init, caplog):
    points = np.random.default_rng(0).random((50_000, 2))
    fit = kmeans(points, 10, space="planar", init=init, max_iter=2)
    assert not fit.converged
    assert "max_iter = 2" in caplog.text
    np.testing.assert_array_equal(fit.labels, cdist(points, fit.centroids).argmin(axis=1))
