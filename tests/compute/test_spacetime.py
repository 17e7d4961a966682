import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import clumped
from kmeans_pg.compute.dbscan import fit, k_distances, predict
from kmeans_pg.compute.index import Index
from kmeans_pg.errors import DataError

DAY = 86_400_000_000


@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([1, 2, 40, 700]),
    shape=st.sampled_from(["clumps", "lattice", "one location", "features"]),
    step=st.sampled_from([1, DAY]),
    ancient=st.booleans(),
    steps=st.sampled_from([0, 1, 7, 10**9]),
    share=st.sampled_from([0.01, 0.1, 1]),
    min_points=st.sampled_from([1, 2, 5]),
    weighted=st.booleans(),
)
def test_equals_the_definition(seed, n, shape, step, ancient, steps, share, min_points, weighted):
    rng = np.random.default_rng(seed)
    points = {
        "clumps": clumped(n, 2, seed, clumps=8),
        "lattice": rng.integers(0, 6, (n, 2)),
        "one location": np.ones((n, 2)),
        "features": rng.normal(size=(n, 17)),
    }[shape].astype(float)
    times, within = 20_000 * DAY + rng.integers(0, 200, n) * step, steps * step
    times[: n // 2] -= ancient * 10**6 * DAY  # Too long ago for a float to hold microseconds.
    weights = rng.integers(0, 4, n) / 2 if weighted else np.ones(n)
    squares, waits = cdist(points, points, "sqeuclidean"), np.abs(times - times[:, None])
    eps = np.sqrt(np.quantile(squares, share, method="lower")) or 1.0

    result = fit(Index(points, weights if weighted else None), eps, min_points, times, within)

    near = (squares <= eps * eps) & (waits <= min(within, 2**62))
    core = (near @ weights >= min_points) & (((squares == 0) & (waits == 0)) @ weights > 0)
    assert np.array_equal(result.core, core)
    assert np.array_equal(result.labels >= 0, near[:, core].any(axis=1))
    if core.any():
        components = connected_components(near[core][:, core])[1]
        assert adjusted_rand_score(components, result.labels[core]) == 1
    for row in np.flatnonzero(~core & (result.labels >= 0)):
        cores = np.flatnonzero(near[row] & core)
        first = min(cores, key=lambda j: (squares[row, j], waits[row, j], *points[j], times[j]))
        assert result.labels[row] == result.labels[first]
    labels = predict(points[core], result.labels[core], eps, points, times[core], within, times)
    assert np.array_equal(labels, result.labels)


def events(n):
    rng = np.random.default_rng(0)
    return (clumped(n) * 300).round(), rng.integers(0, 365, n) * DAY


@pytest.mark.parametrize("threads", ["1", "8"])
def test_row_order_and_threads_change_nothing(monkeypatch, threads):
    points, times = events(40_000)
    expected = fit(Index(points), 2, 4, times, 3 * DAY).labels
    knee = k_distances(Index(points), 4, times, 3 * DAY).knee
    monkeypatch.setenv("KMEANS_PG_THREADS", threads)
    order = np.random.default_rng(1).permutation(len(points))
    index = Index(points[order])
    assert np.array_equal(fit(index, 2, 4, times[order], 3 * DAY).labels, expected[order])
    assert k_distances(index, 4, times[order], 3 * DAY).knee == knee


def test_rows_at_one_location_take_linear_memory():
    n = 200_000
    points, times = np.zeros((n, 2)), np.arange(n) + np.arange(n) // (n // 2) * n
    fit(Index(points[:50]), 1, 5, times[:50], 5)
    predict(points[:50], np.zeros(50, np.int32), 1, points[:5], times[:50], 5, times[:5])
    tracemalloc.start()
    result = fit(Index(points), 1, 5, times, n // 2)
    labels = predict(points, result.labels, 1, points + 0.5, times, n // 2, times)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * n
    assert np.bincount(result.labels).tolist() == [n // 2, n // 2]
    assert np.array_equal(labels, result.labels)


def test_the_curve_counts_only_rows_within_the_span():
    rng = np.random.default_rng(0)
    points, times = rng.random((400, 2)), rng.integers(0, 600, 400)
    distances = np.where(np.abs(times - times[:, None]) <= 4, cdist(points, points), np.inf)
    expected = np.sort(np.sort(distances)[:, 4])
    curve = k_distances(Index(points), 5, times, 4)
    assert curve.distance == pytest.approx(expected[np.isfinite(expected)])
    assert curve.share[-1] == pytest.approx(np.isfinite(expected).mean())
    assert curve.share[-1] < 1


@pytest.mark.parametrize(("within", "clusters"), [(0, 0), (4, 3)])
def test_the_knee_is_usable_for_rows_at_a_few_locations(within, clusters):
    points, times = np.array([(0.0, 0), (9, 0), (0, 30)] * 10), np.arange(30) // 3
    knee = k_distances(Index(points), 5, times, within).knee
    assert 0 < knee < 9
    assert fit(Index(points), knee, 5, times, within).labels.max() + 1 == clusters


def test_a_time_that_could_overflow_is_refused():
    with pytest.raises(DataError, match="A time is missing"):
        fit(Index(np.zeros((2, 2))), 1, 2, np.array([0, -(2**63)]), 1)
