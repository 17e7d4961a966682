from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kmeans_pg import kmeans
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions, KMeans


def start_of(index, k, **options):
    return KMeans(index, FitOptions(max_iter=1, **options)).fit(k).history.centroids[0]


@pytest.mark.parametrize("init", ["random", "k-means++", "farthest"])
def test_seeds_are_distinct_places_that_have_weight(init):
    points = np.random.default_rng(0).integers(0, 12, (2000, 2)).astype(float)
    weights = 1.0 * (points[:, 0] > 2)
    places = np.unique(points[weights > 0], axis=0)
    start = start_of(Index(points, weights), len(places), init=init)
    assert sorted(start.tolist()) == places.tolist()


@pytest.mark.parametrize("shape", ["cube", "ball", "sphere", "far"])
@pytest.mark.parametrize("width", [2, 3, 6])
def test_farthest_equals_brute_force(shape, width):
    rng = np.random.default_rng(width)
    cube, ball = rng.random((1500, width)), rng.normal(size=(1500, width))
    sphere = ball / np.linalg.norm(ball, axis=1)[:, None]
    points = {"cube": cube, "ball": ball, "sphere": sphere, "far": cube + 1e9}[shape]
    apart = cdist(points, points)
    chosen = list(np.unravel_index(apart.argmax(), apart.shape))
    while len(chosen) < 30:
        chosen.append(apart[chosen].min(axis=0).argmax())
    start = start_of(Index(points), 30, init="farthest")
    assert sorted(start[:2].tolist()) == sorted(points[chosen[:2]].tolist())
    np.testing.assert_array_equal(start[2:], points[chosen[2:]])


@pytest.mark.parametrize(("init", "power"), [("k-means++", 2), ("random", 0)])
def test_seeds_are_drawn_with_the_right_odds(init, power):
    x, weights = np.array([0.0, 1, 3]), np.array([1.0, 4, 2])
    index = Index(np.c_[x, 0 * x], weights)
    starts = (start_of(index, 2, init=init, seed=seed)[:, 0] for seed in range(1500))
    drawn = Counter(frozenset(start) for start in starts)
    second = weights * np.abs(x[:, None] - x) ** power * (1 - np.eye(3))
    odds = (weights / weights.sum())[:, None] * second / second.sum(axis=1)[:, None]
    for a, b in [(0, 1), (0, 2), (1, 2)]:
        share = drawn[frozenset(x[[a, b]])] / 1500
        assert share == pytest.approx(odds[a, b] + odds[b, a], abs=0.04)


def test_more_restarts_never_do_worse_and_soon_do_better():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    wcss = [kmeans(points, 20, space="planar", init="random", restarts=n).wcss for n in (1, 4, 64)]
    assert wcss[0] >= wcss[1] >= wcss[2] < wcss[0]
