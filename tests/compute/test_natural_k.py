import numpy as np
import pytest

from benchmarks.choosing import blobs
from benchmarks.harness import uniform
from kmeans_pg.compute import kmeans
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.selection import NATURAL, GainCurve, k_evidence


def natural(points, weights=None):
    found = GainCurve(kmeans.Dataset.of(Index(points, weights)), seed=0).natural()
    return found[0].k if found else None


@pytest.mark.parametrize("k", [2, 3, 9, 33, 200])
def test_round_clusters_are_counted(k):
    assert natural(blobs(k, 11, sizes=3, spreads=1.5)) == k


@pytest.mark.parametrize("n", [100, 2000, 30_000])
@pytest.mark.parametrize("sides", [(1, 1), (2, 1), (30, 1), (1, 1, 1)])
def test_points_without_clusters_have_no_natural_k(n, sides):
    rng = np.random.default_rng(n)
    assert natural(rng.random((n, len(sides))) * sides) is None
    assert natural(rng.normal(size=(n, len(sides))) * sides) is None


def test_repeated_rows_are_clusters_only_if_their_places_form_none():
    assert natural(np.array([[0, 0], [0.01, 0], [70, 0], [70.01, 0]]).repeat(6, axis=0)) == 2
    assert natural(np.array([[0.0, 0], [5, 0], [2, 4]]).repeat(6, axis=0)) == 3
    assert natural(uniform(300).repeat(20, axis=0)) is None


@pytest.mark.parametrize("n", range(1, 9))
def test_a_few_points_have_no_natural_k(n):
    assert natural(np.column_stack([np.arange(n), np.zeros(n)])) is None


def test_the_unit_of_the_weights_changes_nothing():
    points = blobs(6, 3)
    weights = uniform(len(points))[:, 0]
    assert natural(points, weights * 1e-9) == natural(points, weights * 1e9) == 6


def test_only_the_true_k_has_evidence():
    dataset = kmeans.Dataset.of(Index(blobs(7, 5)))
    assert [k for k in range(2, 15) if k_evidence(dataset, k, 0) >= NATURAL] == [7]
    assert k_evidence(dataset, 1, 0) is None


@pytest.mark.parametrize("weights", [None, np.arange(5000.0) % 3])
def test_the_first_iterations_are_added_to_the_history_and_change_no_result(weights):
    points = uniform(5000)
    model = kmeans.KMeans(Index(points, weights))
    short = model.fit(9)
    fit = kmeans.with_first_iterations(model.dataset, short)
    history, added = fit.history, len(fit.history) - len(short.history)
    assert added >= 4
    assert np.array_equal(history.centroids[1 + added :], short.history.centroids[1:])
    assert (np.diff(history.wcss.sum(axis=1)[: added + 2]) < 0).all()
    for centroids, sizes, wcss in zip(history.centroids, history.sizes, history.wcss, strict=True):
        squares = ((points[:, None] - centroids) ** 2).sum(axis=2)
        assert sizes.tolist() == np.bincount(squares.argmin(axis=1)).tolist()
        errors = squares.min(axis=1) * (1 if weights is None else weights)
        assert wcss.sum() == pytest.approx(errors.sum())
