import pickle
import subprocess
import sys

import numpy as np
import pytest
from pyproj import Geod
from scipy import sparse
from scipy.optimize import linprog, minimize

from kmeans_pg import kmeans
from kmeans_pg.compute.constraints import ConstrainedKMeans, Constraints, min_cost_flow, strategies
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions, NoSolutionError
from kmeans_pg.compute.runtime.threads import executor
from kmeans_pg.errors import DataError, OptionError

LINE = np.array([[0.0, 0], [1, 0], [2, 0], [3, 0], [4, 0], [100, 0]])


def towns(rng, n):
    """Clumps of unequal size, rounded so that some points share a place."""
    centres = rng.uniform(0, 100, (6, 2))
    clump = rng.choice(6, n, p=rng.dirichlet(np.ones(6)))
    return (centres[clump] + rng.normal(0, 6, (n, 2))).round(rng.integers(-1, 2))


def parts(fit):
    return sorted(np.flatnonzero(fit.labels == c).tolist() for c in range(len(fit.centroids)))


def cheapest_by_linear_program(costs, least, most, allowed=True):
    n, k = costs.shape
    each_row, sizes = sparse.kron(sparse.eye(n), np.ones(k)), sparse.kron(np.ones(n), sparse.eye(k))
    upper = np.broadcast_to(allowed, costs.shape).ravel()
    return linprog(
        costs.ravel(),
        A_ub=sparse.vstack([sizes, -sizes]),
        b_ub=np.repeat([most, -least], k),
        A_eq=each_row,
        b_eq=np.ones(n),
        bounds=np.column_stack([np.zeros(n * k), upper]),
    ).fun


def test_a_size_limit_moves_the_cheapest_points():
    assert parts(kmeans(LINE, 2, space="planar", max_size=3)) == [[0, 1, 2], [3, 4, 5]]
    assert parts(kmeans(LINE, 2, space="planar", min_size=2)) == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("k", "limits", "arithmetic"),
    [
        (2, {"max_size": 2}, "impossible.*6 points, with at most 2 in a cluster, need at least 3"),
        (3, {"min_size": 3}, "impossible.*fill at most 2 clusters"),
        (None, {"min_size": 4, "max_size": 5}, "need at least 2 clusters, but .* at most 1"),
        (1, {"min_size": 7}, "fill no cluster"),
        (2, {"max_weight": 5}, "One point weighs 6"),
        (2, {"max_weight": 10}, "21 in all.*at least 3 clusters"),
        (7, {"max_size": 1}, "there are 6 points"),
    ],
)
def test_what_arithmetic_rules_out_is_refused_with_the_arithmetic(k, limits, arithmetic):
    with pytest.raises(DataError, match=arithmetic):
        kmeans(LINE, k, space="planar", weights=np.arange(1, 7), **limits)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 2, "max_size": 0},
        {"k": 2, "max_size": 3.5},
        {"k": 2, "max_radius": float("nan")},
        {"k": 2, "max_radius": "5km"},
        {"k": 2, "min_size": 3, "max_size": 2},
        {"k": 2, "max_weight": 3},
        {"k": 2.5, "max_size": 3},
        {"min_size": 2},
        {"max_size": 3, "init": "random"},
        {},
    ],
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(OptionError):
        kmeans(LINE, space="planar", **options)


def test_a_failed_search_claims_no_impossibility():
    with pytest.raises(DataError, match=r"^The search found no clusters .* with k = 2\."):
        kmeans(LINE, 2, space="planar", max_radius=1)


@pytest.mark.parametrize("seed", range(40))
def test_the_assignment_is_a_linear_programs_optimum(seed):
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(60, 250)), int(rng.integers(2, 25))
    points, metric = towns(rng, n), "manhattan" if seed % 4 == 3 else "euclidean"
    weights = rng.lognormal(size=n) * (rng.random(n) > 0.1) if seed % 2 else np.ones(n)
    least, most = max(1, n // k - int(rng.integers(4))), -(-n // k) + int(rng.integers(4))
    # One step from a poor start leaves prices far from even.
    steps = {"max_iter": 1} if seed % 3 == 0 else {}
    limits = {"min_size": least, "max_size": most}
    init = "random" if steps else "search"
    fit = kmeans(
        points, k, space="planar", weights=weights, metric=metric, init=init, **limits, **steps
    )
    gaps = np.abs(points[:, None] - fit.centroids)
    costs = weights[:, None] * (gaps if metric == "manhattan" else gaps**2).sum(axis=2)
    sizes = np.bincount(fit.labels, minlength=k)
    assert least <= sizes.min() <= sizes.max() <= most
    optimum = cheapest_by_linear_program(costs, least, most)
    assert costs[np.arange(n), fit.labels].sum() == pytest.approx(optimum, rel=1e-7, abs=1e-6)


def test_prices_from_samples_lead_to_the_optimum_too():
    points = towns(np.random.default_rng(5), 2400)
    fit = kmeans(points, 4, space="planar", init=points[:4], max_iter=1, max_size=610)
    costs = ((points[:, None] - fit.centroids) ** 2).sum(axis=2)
    assert fit.wcss == pytest.approx(cheapest_by_linear_program(costs, 1, 610), rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_within_a_radius_too_the_assignment_is_optimal(seed):
    points = towns(np.random.default_rng(seed), 200)
    fit = kmeans(points, space="planar", max_size=17, max_radius=12)
    costs = ((points[:, None] - fit.centroids) ** 2).sum(axis=2)
    optimum = cheapest_by_linear_program(costs, 1, 17, allowed=costs <= 144)
    assert fit.wcss == pytest.approx(optimum, rel=1e-7, abs=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_every_mix_of_limits_holds_and_the_history_ends_at_the_result(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 400))
    points, weights = towns(rng, n), rng.integers(0, 10, n) + np.eye(n)[0]
    offers = {
        "max_size": int(rng.integers(5, 80)),
        "max_weight": float(rng.integers(10, 300)),
        "max_radius": rng.uniform(3, 40),
    }
    limits = {name: v for bit, (name, v) in enumerate(offers.items()) if seed % 7 + 1 >> bit & 1}
    metric = "manhattan" if seed % 5 == 4 else "euclidean"
    fewest = kmeans(points, space="planar", weights=weights, metric=metric, **limits)
    k = min(len(fewest.centroids) + 3, len(np.unique(points[weights > 0], axis=0)))
    k = max(k, len(fewest.centroids))
    given = kmeans(points, k, space="planar", weights=weights, metric=metric, **limits)
    for fit in (fewest, given):
        squares = ((points - fit.centroids[fit.labels]) ** 2).sum(axis=1)
        sizes = np.bincount(fit.labels, minlength=len(fit.centroids))
        assert 1 <= sizes.min() <= sizes.max() <= limits.get("max_size", n)
        assert np.bincount(fit.labels, weights).max() <= limits.get("max_weight", np.inf)
        assert np.sqrt(squares.max()) <= limits.get("max_radius", np.inf)
        assert fit.wcss == pytest.approx(weights @ squares, abs=1e-9)
        assert np.array_equal(fit.history.sizes[-1], sizes)
    assert len(given.centroids) == k


@pytest.mark.parametrize("radius", [50.0, 300e3, 4000e3, 15_000e3])
@pytest.mark.parametrize("centre", [(0, 0), (180, 40), (0, 90)])
def test_a_radius_holds_on_the_ellipsoid(radius, centre):
    rng, ground = np.random.default_rng(0), Geod(ellps="WGS84")
    starts = np.tile(np.array(centre, float), (300, 1)).T
    points = np.transpose(
        ground.fwd(*starts, rng.uniform(0, 360, 300), rng.uniform(0, 3 * radius, 300))[:2]
    )
    fit = kmeans(points, space="geodesic", max_radius=radius)
    metres = ground.inv(*points.T, *fit.centroids[fit.labels].T)[2]
    assert radius / 2 < metres.max() <= radius
    assert len(fit.centroids) <= 16


def test_a_centroid_leaves_the_mean_only_as_far_as_the_radius_demands():
    points = np.vstack([np.random.default_rng(0).normal(0, 0.3, (50, 2)), [[5, 1], [4, -3]]])
    fit = kmeans(points, 1, space="planar", max_radius=3.5)
    in_reach = {"type": "ineq", "fun": lambda c: 3.5**2 - ((points - c) ** 2).sum(axis=1)}
    best = minimize(lambda c: ((points - c) ** 2).mean(), [2, 0], constraints=in_reach)
    assert fit.centroids[0] == pytest.approx(best.x, abs=2e-3)


def test_converged_centroids_are_the_means_of_their_points():
    points = towns(np.random.default_rng(1), 3000)
    fit = kmeans(points, 7, space="planar", min_size=420, max_size=440)
    assert fit.converged
    means = [points[fit.labels == cluster].mean(axis=0) for cluster in range(7)]
    assert fit.centroids == pytest.approx(np.array(means))


def test_the_fewest_clusters_are_found_where_they_are_known():
    line = np.column_stack([np.arange(100.0), np.zeros(100)])
    assert len(kmeans(line, space="planar", max_size=9).centroids) == 12
    assert len(kmeans(line, space="planar", max_radius=5.2).centroids) == 10
    assert len(kmeans(line[:3], space="planar", max_radius=1).centroids) == 1
    pairs = np.repeat([7.0, 3.0], 10)  # Only a far partner fits.
    assert len(kmeans(line[:20], space="planar", weights=pairs, max_weight=10).centroids) == 10
    tenths = np.full(6, 0.1)
    assert len(kmeans(LINE, space="planar", weights=tenths, max_weight=0.3).centroids) == 2


def test_light_points_do_not_keep_heavy_ones_from_moving():
    rng = np.random.default_rng(4)
    points, weights = towns(rng, 1200), rng.integers(0, 3, 1200)
    limits = {"max_size": 125, "max_weight": weights.sum() / 9.6}
    assert len(kmeans(points, space="planar", weights=weights, **limits).centroids) == 10


def test_points_at_one_place_are_parted_if_they_must_be():
    fit = kmeans(np.ones((10, 2)), space="planar", max_size=3)
    assert (len(fit.centroids), np.bincount(fit.labels).max(), fit.wcss) == (4, 3, 0)


def test_limits_that_do_not_bind_change_nothing():
    points = towns(np.random.default_rng(2), 500)
    free = kmeans(points, 5, space="planar")
    loose = kmeans(points, 5, space="planar", min_size=1, max_size=499, max_radius=1000)
    assert np.array_equal(free.history.centroids, loose.history.centroids)


@pytest.mark.parametrize("limit", [{"max_size": 310}, {"max_weight": 160}, {"max_radius": 0.2}])
def test_order_and_threads_change_no_bit(limit, monkeypatch):
    rng = np.random.default_rng(3)
    points, weights, order = rng.random((3000, 2)), rng.random(3000), rng.permutation(3000)
    monkeypatch.setenv("KMEANS_PG_THREADS", "1")
    first = kmeans(points, space="planar", weights=weights, **limit)
    monkeypatch.setenv("KMEANS_PG_THREADS", "8")
    second = kmeans(points[order], space="planar", weights=weights[order], **limit)
    assert np.array_equal(first.labels[order], second.labels)
    assert np.array_equal(first.centroids, second.centroids)


def test_a_run_without_limits_loads_none_of_their_kernels():
    code = "import sys, kmeans_pg.pipeline; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [name for name in modules if ".constraints" in name]


def test_given_centroids_may_outnumber_the_places():
    points, start = [0, 0, 0, 0, 9, 9], [0, 0, 9]
    result = kmeans(points, 3, space="planar", init=start, max_size=2)
    assert np.bincount(result.labels).tolist() == [2, 2, 2]
    with pytest.raises(OptionError, match="k = 3 rows"):
        kmeans(points, 3, space="planar", init=start[1:], max_size=2)


@pytest.mark.parametrize(("init", "batches"), [("random", [3, 3]), ("farthest", [])])
def test_restarts_are_tasks_of_their_own_if_they_can_differ(init, batches):
    sent = []

    def elsewhere(function, shared, items):
        sent.append(len(items))
        return [function(pickle.loads(pickle.dumps(shared)), item) for item in items]

    token = executor.set(elsewhere)
    try:
        result = kmeans(LINE, 2, space="planar", init=init, restarts=3, max_size=3)
    finally:
        executor.reset(token)
    assert (parts(result), sent) == ([[0, 1, 2], [3, 4, 5]], batches)


@pytest.mark.parametrize("seed", range(6))
def test_a_fit_on_many_duplicates_converges(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform((5, 47), (15, 55), (40, 2)).repeat(rng.integers(20, 80, 40), axis=0)
    fit = kmeans(points, 10, space="geodesic", max_size=-(-len(points) // 10), max_iter=60)
    assert fit.converged
    assert fit.iterations < 20


@pytest.mark.parametrize(
    ("limit", "visits_per_row"),
    [({"max_size": 8}, 170), ({"max_weight": 20}, 900), ({"min_size": 7}, 350)],
)
def test_many_small_clusters_take_few_steps_for_each_row(limit, visits_per_row, monkeypatch):
    """One corner is dense, so the unconstrained centroids are far from where they are needed."""
    visits, search = [], min_cost_flow._augment
    monkeypatch.setattr(
        min_cost_flow, "_augment", lambda *a: visits.append(search(*a)) or visits[-1]
    )
    rng, n = np.random.default_rng(0), 4000
    points = rng.random((n, 2)) ** 3
    kmeans(points, n // 8, space="planar", weights=rng.uniform(1, 3.5, n), **limit)
    assert sum(visits) < visits_per_row * n


def test_a_sweep_scores_each_k_that_has_a_solution_and_returns_the_chosen_fit():
    model = ConstrainedKMeans(Index(LINE), FitOptions(), Constraints(max_radius=1.2))
    scores, fit = model.sweep(range(2, 6), lambda trial: len(set(trial.labels)), max)
    assert scores == [3, 4, 5]
    assert parts(fit) == parts(model.fit(5))
    with pytest.raises(NoSolutionError, match="k from 1 to 2"):
        model.sweep(range(1, 3), len, max)


def test_a_radius_with_a_size_limit_starts_with_enough_centroids(monkeypatch):
    """The room in the clusters of remote rows must not count as room for the cities' rows."""
    starts, run = [], strategies.from_centroids
    monkeypatch.setattr(strategies, "from_centroids", lambda *a: starts.append(a[1]) or run(*a))
    cities = np.random.default_rng(0).normal(size=(20, 19, 2)) + 100 * np.arange(20)[:, None, None]
    points = np.vstack([*cities, np.c_[np.arange(30) * 100, np.full(30, -500)]])
    assert len(kmeans(points, space="planar", max_size=10, max_radius=9).centroids) <= 75
    assert len(starts[0]) >= 68
