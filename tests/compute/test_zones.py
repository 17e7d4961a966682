from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from kmeans_pg.compute.constraints import Constraints
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions, NoSolutionError, WarmStart
from kmeans_pg.compute.zones import Areas, ZoneChoice, Zoning

SEEDS = range(5)


def zoning(values, weights=None, location_share=0.0, **limits):
    """For a grid of values (height, width, d), whose neighbours have a side in common."""
    cells = np.arange(values[..., 0].size, dtype=np.int32).reshape(values.shape[:2])
    pairs = np.hstack([[c[1:].ravel(), c[:-1].ravel()] for c in (cells, cells.T)]).T
    index = Index(values.reshape(cells.size, -1), weights)
    n_features = values.shape[2] - 2 * bool(location_share)
    areas = Areas(cells.ravel(), pairs, n_features, location_share)
    return Zoning(index, FitOptions(), areas, Constraints(**limits))


def is_contiguous(labels, shape):
    return all(ndimage.label(labels.reshape(shape) == one)[1] == 1 for one in set(labels))


@cache
def all_zonings():
    """Every division of 3 by 4 cells into connected zones, as lists of bit masks."""
    connected = [m for m in range(1, 2**12) if ndimage.label(bits(m).reshape(3, 4))[1] == 1]

    @cache
    def divisions(left):
        fitting = (m for m in connected if m & left == m and m & left & -left)
        return [[m, *rest] for m in fitting for rest in divisions(left - m)] if left else [[]]

    return np.array([masks + [0] * (12 - len(masks)) for masks in divisions(2**12 - 1)])


def bits(masks):
    return np.asarray(masks)[..., None] >> np.arange(12) & 1


def tiny_map(seed, lightest=0, heaviest=np.inf):
    """Values and weights; and the least WCSS for each k that the limits allow."""
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(12, 2)), rng.integers(1, 10, 12).astype(float)
    members = bits(np.arange(1, 2**12)) * weights
    totals = members.sum(axis=1)
    errors = members @ (values**2).sum(axis=1) - ((members @ values) ** 2).sum(axis=1) / totals
    errors[(totals < lightest) | (totals > heaviest)] = np.inf
    wcss, ks = np.append(0, errors)[all_zonings()].sum(axis=1), (all_zonings() > 0).sum(axis=1)
    best = {k: wcss[ks == k].min() for k in set(ks[wcss < np.inf].tolist())}
    return values.reshape(3, 4, 2), weights, best


@pytest.mark.parametrize("limits", [{}, {"min_weight": 10, "max_weight": 35}], ids=str)
def test_tiny_maps_get_the_optimum(limits):
    for seed, k in product(SEEDS, (3, 4)):
        values, weights, best = tiny_map(seed, *limits.values())
        fit = zoning(values, weights, **limits).fit(k)
        assert fit.wcss == pytest.approx(best[k]), (seed, k)
        assert is_contiguous(fit.labels, (3, 4))


@pytest.mark.parametrize(
    ("limits", "bounds", "pick"),
    [({"min_weight": 12}, (12, np.inf), max), ({"max_weight": 18}, (0, 18), min)],
    ids=["most", "fewest"],
)
def test_with_no_k_tiny_maps_get_the_most_or_the_fewest_zones(limits, bounds, pick):
    for seed in SEEDS:
        values, weights, best = tiny_map(seed, *bounds)
        fit = zoning(values, weights, **limits).fit(None)
        assert len(fit.centroids) == pick(best), seed
        assert fit.wcss == pytest.approx(best[pick(best)]), seed


@pytest.mark.parametrize(
    ("k", "limits"),
    [
        (7, {}),
        (400, {}),
        (9, {"balance": 0.01}),
        (12, {"min_size": 350, "max_weight": 1000}),
        (None, {"min_weight": 60}),
    ],
    ids=str,
)
def test_zones_of_a_large_noisy_map_are_connected_and_meet_the_limits(k, limits):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(70, 70, 2)), rng.lognormal(0, 1, 4900)
    labels = zoning(values, weights, **limits).fit(k).labels
    totals = np.bincount(labels, weights)
    assert len(totals) == k if k else len(totals) > 0.9 * weights.sum() / 60
    assert is_contiguous(labels, (70, 70))
    assert np.abs(totals / totals.mean() - 1).max() <= limits.get("balance", np.inf)
    assert limits.get("min_weight", 0) <= totals.min()
    assert totals.max() <= limits.get("max_weight", np.inf)
    assert np.bincount(labels).min() >= limits.get("min_size", 1)


def test_limits_that_no_zones_meet_are_an_error_that_gives_the_closest():
    model = zoning(np.zeros((1, 3, 2)), np.array([1.0, 2, 1]), balance=0.0)
    with pytest.raises(NoSolutionError, match="closest 2 have 1 to 2 rows, and weigh 1 to 3"):
        model.fit(2)


def test_location_keeps_borders_short():
    rng = np.random.default_rng(0)
    places = np.indices((30, 30)).T / np.sqrt(2 * np.arange(30).var())
    values = np.dstack([places, rng.normal(size=(30, 30, 2)) / 2**0.5])

    def border(model):
        labels = model.fit(4).labels.reshape(30, 30)
        return sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in (0, 1))

    assert border(zoning(values, location_share=0.5)) < 0.75 * border(zoning(values))


def test_limits_on_uneven_weights_keep_borders_short(monkeypatch):
    places, weights = np.indices((40, 40)).T * 1.0, np.random.default_rng(0).lognormal(0, 2, 1600)

    def border():
        model = zoning(places, weights, location_share=1.0, min_weight=weights.sum() / 12.2)
        return model.graph.cut(model.fit(None).labels)

    short = border()
    monkeypatch.setattr("kmeans_pg.compute.zones.estimator.BORDER_UNDER_LIMITS", 0)
    assert short < 0.8 * border()


def test_threads_change_nothing(monkeypatch):
    model = zoning(np.random.default_rng(0).normal(size=(9, 9, 2)))
    model.options, found = FitOptions(restarts=3), []
    for threads in "13":
        monkeypatch.setenv("KMEANS_PG_THREADS", threads)
        found.append(model.fit(5).labels.tolist())
    assert found[0] == found[1]


def striped():
    stripes = np.arange(12).repeat(12) // 4
    values = np.random.default_rng(0).normal(stripes[:, None], 0.05, (144, 2))
    return stripes, values.reshape(12, 12, 2)


def test_a_warm_start_mends_a_zone_in_pieces_and_takes_in_new_rows():
    stripes, values = striped()
    labels = stripes.astype(np.int32)
    labels[[0, 70, 71]] = 2, -1, -1
    fit = zoning(values).fit(3, WarmStart(np.zeros((3, 2)), labels))
    assert fit.warm_started
    assert fit.labels.tolist() == stripes.tolist()


def test_a_warm_start_splits_a_zone_when_another_has_gone():
    stripes, values = striped()
    fit = zoning(values).fit(3, WarmStart(np.zeros((3, 2)), stripes.clip(max=1).astype(np.int32)))
    assert fit.warm_started
    assert fit.labels.tolist() == stripes.tolist()


def test_a_warm_start_keeps_borders_that_a_balance_has_shaped():
    places, rng = np.indices((30, 30)).T.astype(float), np.random.default_rng(0)
    weights = np.exp(places[..., 0] / 6).ravel() * rng.lognormal(0, 1, 900)
    first = zoning(places, weights, balance=0.02).fit(6)
    again = zoning(places, weights * rng.uniform(0.9, 1.1, 900), balance=0.02)
    fit = again.fit(6, WarmStart(first.centroids, first.labels))
    assert fit.warm_started
    assert sum(np.bincount(fit.labels[first.labels == one]).max() for one in range(6)) > 830


def natural(values):
    model = zoning(values)
    return list(ZoneChoice(model.dataset, 0, model.graph).natural)


def test_four_fields_of_two_kinds_are_four_natural_zones():
    x, y = np.indices((16, 16))
    noise = np.random.default_rng(0).normal(0, 0.1, (16, 16, 2))
    assert natural(((x < 8) ^ (y < 6))[..., None] + noise)[0] == 4


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_no_natural_zones(seed):
    assert natural(np.random.default_rng(seed).normal(size=(30, 30, 2))) == []
