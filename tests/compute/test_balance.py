"""Limits on weight, balance, and the prices that describe a constrained fit."""

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from scipy import sparse
from scipy.optimize import linprog

from kmeans_pg import kmeans
from kmeans_pg.compute import maps
from kmeans_pg.compute.constraints import ConstrainedKMeans, Constraints, min_cost_flow, starts
from kmeans_pg.compute.constraints.min_cost_flow import FlowHints
from kmeans_pg.compute.constraints.weight_flow import RelaxedAssigner
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions
from kmeans_pg.errors import DataError, OptionError
from tests.compute.test_limits import LINE, parts, towns

TO_XYZ = Transformer.from_crs(4326, 4978, always_xy=True)


def squares(points, centres):
    return ((points[:, None] - centres) ** 2).sum(axis=2)


def scattered(rng, n):
    """Towns in which no two points share a place."""
    return towns(rng, n) + rng.normal(0, 1, (n, 2))


def test_a_light_group_takes_the_nearest_heavy_point():
    points, people = [0, 1, 2, 3, 4, 50, 51], [30, 30, 30, 30, 30, 8, 8]
    fit = kmeans(points, 2, space="planar", weights=people, min_weight=40)
    assert parts(fit) == [[0, 1, 2, 3], [4, 5, 6]]


def test_a_balance_is_by_weight_and_else_by_count():
    assert parts(kmeans(LINE, 2, space="planar", balance="0%")) == [[0, 1, 2], [3, 4, 5]]
    fit = kmeans(LINE, 2, space="planar", weights=[1, 1, 1, 1, 1, 5], balance=0.05)
    assert parts(fit) == [[0, 1, 2, 3, 4], [5]]


@pytest.mark.parametrize(
    ("k", "weights", "limits", "cause"),
    [
        (4, None, {"balance": "5%"}, "clusters of 1 and 2 at best.* at least 33.34%"),
        (3, [1, 1, 1, 1, 1, 7], {"balance": "5%"}, "one point weighs 7.* mean of 4.* least 75%"),
        (3, [2] * 6, {"min_weight": 5}, "12 in all.* at most 2 clusters"),
        (3, [1, 1, 1, 1, 1, 70], {"min_weight": 5}, "no point divided, fill at most 2"),
        (1, [2] * 6, {"min_weight": 13}, "fill no cluster"),
        (None, [2] * 6, {"min_weight": 7, "max_weight": 8}, "at least 2 clusters, but"),
        (2, [2] * 6, {"min_weight": 4, "max_radius": 9}, "row 5 has a weight of 2 within"),
        (2, None, {"balance": "10%", "max_radius": 9}, "row 5 has 1 point within"),
    ],
)
def test_impossible_limits_are_refused_with_the_cause(k, weights, limits, cause):
    with pytest.raises(DataError, match=cause):
        kmeans(LINE, k, space="planar", weights=weights, **limits)


@pytest.mark.parametrize(
    "limits",
    [
        {"balance": 5},
        {"balance": "-1%"},
        {"balance": "nan%"},
        {"min_weight": 3},
        {"min_weight": 3, "max_weight": 2, "weights": [1] * 6},
    ],
)
def test_limits_that_make_no_sense_are_refused(limits):
    with pytest.raises(OptionError):
        kmeans(LINE, 2, space="planar", **limits)


@pytest.mark.parametrize("seed", range(12))
def test_the_flow_of_split_rows_is_a_linear_programs_optimum(seed):
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(40, 200)), int(rng.integers(2, 16))
    weights = rng.lognormal(size=n) * (rng.random(n) > 0.1)
    low, high = weights.sum() / k * np.array([0.95, 1.02])
    limits = Constraints(min_weight=low, max_weight=high)
    problem = ConstrainedKMeans(Index(towns(rng, n), weights), FitOptions(), limits).problem
    centres = rng.uniform(0, 100, (k, 2))
    found = RelaxedAssigner(problem, FlowHints.none(k)).assign(centres)
    loads = sparse.kron(np.ones(n), sparse.eye(k))
    best = linprog(
        squares(problem.points, centres).ravel(),
        A_ub=sparse.vstack([loads, -loads]),
        b_ub=np.repeat([high, -low], k),
        A_eq=sparse.kron(sparse.eye(n), np.ones(k)),
        b_eq=problem.weights,
    )
    assert found.cost == pytest.approx(best.fun, rel=1e-7)


@pytest.mark.parametrize("seed", range(18))
def test_every_mix_with_a_minimum_weight_or_a_balance_holds(seed):
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(100, 400)), int(rng.integers(2, 9))
    points, weights = towns(rng, n), rng.integers(0, 10, n)
    mean = weights.sum() / k
    limits = [{"balance": 0.05}, {"min_weight": 0.9 * mean}][seed % 2]
    limits |= [{}, {"max_size": int(1.2 * n / k)}, {"max_radius": 70}][seed % 3]
    metric = "manhattan" if seed % 5 == 4 else "euclidean"
    fit = kmeans(points, k, space="planar", weights=weights, metric=metric, **limits)
    loads, slack = np.bincount(fit.labels, weights, k), limits.get("balance", np.inf) * mean
    assert np.abs(loads - mean).max() <= slack + 1e-9
    assert loads.min() >= limits.get("min_weight", 0) - 1e-9
    assert np.bincount(fit.labels).max() <= limits.get("max_size", n)
    assert fit.converged
    if metric == "euclidean" and "max_radius" not in limits:
        sums = np.transpose([np.bincount(fit.labels, weights * axis) for axis in points.T])
        assert fit.centroids == pytest.approx(sums / loads[:, None])


def test_the_fewest_clusters_within_a_radius_can_be_balanced():
    points = np.r_[np.linspace(0, 1, 60), np.linspace(50, 51, 20)]
    fit = kmeans(points, space="planar", max_radius=5, balance="5%")
    assert np.bincount(fit.labels).tolist() == [20] * 4


@pytest.mark.parametrize("seed", range(12))
def test_prices_give_the_rows_their_labels(seed):
    rng = np.random.default_rng(seed)
    n, k = 600, int(rng.integers(2, 9))
    points, weights = scattered(rng, n), rng.lognormal(0, 0.5, n) if seed % 3 else None
    limits = Constraints(max_size=n // k + 2) if seed % 3 == 1 else Constraints(balance=0.05)
    model = ConstrainedKMeans(Index(points, weights), FitOptions(), limits)
    fit = model.fit(k)
    (prices, mean), misses, _ = model.pricing(fit)
    assert bool(mean) == (seed % 3 == 1)
    paid = squares(points, fit.centroids) * (weights[:, None] / mean if mean else 1) + prices
    assert (paid.argmin(axis=1) != fit.labels).sum() == misses <= k * (seed % 3 == 2)
    assert np.diff(np.sort(paid)[:, :2]).min() > 1e-6  # No row is left on a border.


def test_rows_at_one_place_that_had_to_be_split_are_priced_as_their_majority():
    points = np.repeat([[0.0], [5.0], [11.0]], [4, 8, 8], axis=0)
    model = ConstrainedKMeans(Index(points), FitOptions(), Constraints(balance=0.0))
    assert model.pricing(model.fit(2)).misses == 2


def test_many_clusters_under_a_limit_on_weight_take_as_few_steps_for_each_row(monkeypatch):
    visits, search = [], min_cost_flow._augment
    monkeypatch.setattr(starts, "REGION_CLUSTERS", 20)
    monkeypatch.setattr(
        min_cost_flow, "_augment", lambda *a: visits.append(search(*a)) or visits[-1]
    )
    each = []
    for n in (800, 3200):
        rng = np.random.default_rng(0)
        weights = rng.integers(1, 100, n)
        fit = kmeans(rng.random((n, 2)) ** 2, space="planar", weights=weights, max_weight=600)
        assert np.bincount(fit.labels, weights).max() <= 600
        assert len(fit.centroids) <= weights.sum() / 600 + 2
        each.append(sum(visits) / n)
        visits.clear()
    assert each[1] < 1.5 * each[0]


def test_order_and_threads_change_no_bit_of_a_balance(monkeypatch):
    rng = np.random.default_rng(3)
    points, weights, order = towns(rng, 900), rng.integers(1, 4, 900), rng.permutation(900)
    found = []
    for threads, rows in (("1", slice(None)), ("8", order)):
        monkeypatch.setenv("KMEANS_PG_THREADS", threads)
        index = Index(points[rows], weights[rows])
        model = ConstrainedKMeans(index, FitOptions(), Constraints(balance=0.02))
        fit = model.fit(6)
        found.append(np.c_[fit.centroids, model.pricing(fit).prices.values])
    assert np.array_equal(*found)


AREAS = {
    "plane": (False, (5e5, 4e6), (2e4, 1e4)),
    "city": (True, (13.4, 52.5), (0.05, 0.03)),
    "antimeridian": (True, (180, -20), (25, 20)),
    "world": (True, (0, 0), (180, 88)),
}


@pytest.mark.parametrize("k", [2, 3, 9, 60])
@pytest.mark.parametrize("area", AREAS)
def test_priced_territories_tile_the_area_and_hold_the_points_that_they_win(area, k):
    """The prices are so unequal that some cells are empty, and others far from their centre."""
    rng, (geodesic, middle, sides) = np.random.default_rng(k), AREAS[area]
    places = middle + rng.uniform(-1, 1, (1500 + k, 2)) * sides
    xyz = places
    if geodesic:
        places[:, 0] = (places[:, 0] + 180) % 360 - 180
        xyz = np.transpose(TO_XYZ.transform(*places.T, np.zeros(len(places))))
    costs = squares(xyz[k:], xyz[:k])
    prices = rng.random(k) * 4 * costs.min(axis=1).mean()
    labels = (costs + prices).argmin(axis=1).astype(np.int32)
    shapes = maps.territories(places[k:], labels, places[:k], geodesic, prices)
    whole = maps.territories(places[k:], labels * 0, places[:1], geodesic)[0]
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).sum() == pytest.approx(whole.area, rel=1e-9)
    assert shapely.union_all(shapes).area == pytest.approx(whole.area, rel=1e-9)
    assert (~shapely.intersects_xy(shapes[labels], places[k:])).sum() <= geodesic
