"""What holds for every fit, whatever its start."""

import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kmeans_pg import kmeans
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import PASSIVE
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions, KMeans, nearest
from kmeans_pg.errors import DataError, OptionError
from tests.processes import posix_only

every_init = pytest.mark.parametrize("init", ["search", "k-means++", "random", "farthest"])


def towns(n, width=2, seed=0):
    """Clumps, rounded so that many rows share a place."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-60, 60, (25, width))
    return (centres[rng.integers(0, 25, n)] + rng.normal(0, 4, (n, width))).round(1)


def assert_same_path(a, b):
    assert a.history.steps == b.history.steps
    np.testing.assert_array_equal(a.history.centroids, b.history.centroids)
    np.testing.assert_array_equal(a.history.wcss, b.history.wcss)


@every_init
@pytest.mark.parametrize(("space", "width"), [("geodesic", 2), ("planar", 6)])
def test_neither_row_order_nor_threads_change_a_bit(init, space, width, monkeypatch):
    rng = np.random.default_rng(0)
    points, weights = towns(40_000, width), rng.random(40_000)
    options = {"space": space, "init": init, "restarts": 2, "max_iter": 20}
    first = kmeans(points, 30, weights=weights, **options)
    for threads in "1", "2", "8":
        monkeypatch.setenv("KMEANS_PG_THREADS", threads)
        order = rng.permutation(len(points))
        again = kmeans(points[order], 30, weights=weights[order], **options)
        assert_same_path(first, again)
        np.testing.assert_array_equal(again.labels, first.labels[order])


@every_init
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_weight_equals_as_many_copies_even_none(init, metric):
    points = towns(6000)
    weights = np.random.default_rng(0).integers(0, 4, len(points))
    points[0], weights[0] = 1e6, 0
    options = {"space": "planar", "init": init, "metric": metric}
    weighted = kmeans(points, 12, weights=weights, **options)
    copied = kmeans(points.repeat(weights, axis=0), 12, **options)
    assert_same_path(weighted, copied)
    np.testing.assert_array_equal(weighted.labels.repeat(weights), copied.labels)
    np.testing.assert_array_equal(weighted.labels, nearest(points, weighted.centroids, metric))


@every_init
@pytest.mark.parametrize("width", [2, 6])
def test_each_entry_of_the_history_agrees_with_itself(init, width):
    points = towns(8000, width)
    weights = np.random.default_rng(0).integers(0, 3, len(points)) / 3
    result = kmeans(points, 15, space="planar", init=init, weights=weights)
    history = result.history
    assert history.steps[0] == "start"
    assert set(history.steps[1:]) <= {"lloyd", "relocate"}
    for centroids, sizes, wcss in zip(history.centroids, history.sizes, history.wcss, strict=True):
        squares = cdist(points, centroids, "sqeuclidean")
        labels = nearest(points, centroids)
        errors = squares[np.arange(len(points)), labels]
        np.testing.assert_allclose(errors, squares.min(axis=1))
        np.testing.assert_array_equal(sizes, np.bincount(labels, minlength=15))
        np.testing.assert_allclose(wcss, np.bincount(labels, weights * errors, 15), atol=1e-9)
    np.testing.assert_array_equal(result.labels, labels)
    means = [np.average(points, 0, weights * (labels == cluster)) for cluster in range(15)]
    np.testing.assert_allclose(result.centroids, means)


@every_init
@pytest.mark.parametrize("space", ["planar", "geodesic"])
def test_as_many_clusters_as_places_have_no_error(init, space):
    result = kmeans(np.indices((5, 5)).reshape(2, -1).T, 25, space=space, init=init)
    assert sorted(result.labels) == list(range(25))
    assert result.converged
    assert result.wcss <= (0 if space == "planar" else 1e-12)


def test_a_centroid_crosses_the_antimeridian():
    [(longitude, latitude)] = kmeans([(179.9, 0), (-179.9, 0)], 1, space="geodesic").centroids
    assert (abs(longitude), latitude) == pytest.approx((180, 0))


def test_a_centroid_reaches_the_pole():
    result = kmeans([(0, 89.9), (180, 89.9)], 1, space="geodesic")
    assert result.centroids[0, 1] == pytest.approx(90)
    assert np.sqrt(result.wcss / 2) == pytest.approx(11_169, abs=1)


@pytest.mark.parametrize(
    "points", [[(0, 0), (180, 0)], [(0, 90), (0, -90)], [(0, 0), (179.7, 0)], [(0, 10), (120, 50)]]
)
def test_no_point_of_the_surface_is_a_better_centroid(points):
    result = kmeans(points, 1, space="geodesic")
    xyz = globe.to_xyz(np.array(points, float))
    around = np.mgrid[-1:1:201j, -1:1:201j].reshape(2, -1).T
    rivals = np.concatenate([around * (180, 90), result.centroids, result.centroids + around / 5])
    wcss = cdist(globe.to_xyz(rivals), xyz, "sqeuclidean").sum(axis=1)
    assert result.wcss == pytest.approx(wcss.min(), rel=1e-12)


@pytest.mark.parametrize("extra", [1, 4])
def test_passive_columns_are_averaged_and_change_nothing(extra):
    places = globe.to_xyz(towns(5000))
    values = np.random.default_rng(0).normal(size=(5000, extra))
    result = KMeans(Index(np.c_[places, values * PASSIVE]), surface=True).fit(8)
    np.testing.assert_array_equal(result.labels, nearest(places, result.centroids[:, :3]))
    means = [values[result.labels == cluster].mean(axis=0) for cluster in range(8)]
    np.testing.assert_allclose(result.centroids[:, 3:] / PASSIVE, means)
    assert result.wcss < 1.01 * KMeans(Index(places), surface=True).fit(8).wcss


def test_an_estimator_survives_pickling_and_no_fit_changes_it_or_the_input():
    points, start = towns(5000), towns(9, seed=1)
    points.flags.writeable = start.flags.writeable = False
    for init in "search", start:
        model = KMeans(Index(points, np.arange(5000.0)), FitOptions(init))
        packed = pickle.dumps(model)
        assert_same_path(model.fit(9), pickle.loads(packed).fit(9))
        assert pickle.dumps(model) == packed


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"k": 5}, DataError, "there are 4 unique points"),
        ({"weights": [1] + [0] * 8}, DataError, "there is 1 unique point with weight"),
        ({"weights": [-1] + [1] * 8}, DataError, "not negative"),
        ({"k": 0}, OptionError, "k takes .* not 0"),
        ({"k": 2.5}, OptionError, "whole number"),
        ({"seed": -1}, OptionError, "seed takes .* not -1"),
        ({"restarts": 0}, OptionError, "restarts takes .* not 0"),
        ({"max_iter": "many"}, OptionError, "max_iter takes .* not 'many'"),
        ({"tol": float("nan")}, OptionError, "tol takes .* not nan"),
        ({"init": "kmeans++"}, OptionError, 'Did you mean "k-means'),
        ({"init": [(0, 0)]}, OptionError, "k = 2 rows"),
        ({"init": [(0, 0), (1, np.inf)]}, DataError, "starting centroids"),
        ({"metric": "manhatan"}, OptionError, 'Did you mean "manhattan"'),
        ({"metric": "manhattan", "space": "geodesic"}, OptionError, "Use planar space"),
        ({"points": [(30, -97)], "space": "geodesic"}, DataError, "swapped"),
    ],
)
def test_a_bad_argument_is_named(options, error, words):
    points = [(0, 0), (0, 1), (1, 0), (1, 1)] * 2 + [(-0.0, 0)]
    with pytest.raises(error, match=words):
        kmeans(**{"points": points, "k": 2, "space": "planar", **options})


@posix_only
def test_ctrl_c_ends_a_fit_that_would_take_hours():
    code = """
import numpy, kmeans_pg, threading
points = numpy.random.default_rng(0).random((100_000, 2))
kmeans_pg.kmeans(points[:9000], 5, space="planar")
threading.Timer(0.5, print, ["fitting"], {"flush": True}).start()
kmeans_pg.kmeans(points, 1000, space="planar", restarts=1000)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-c", handler + code], **pipes) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
