import numpy as np
import pytest

from kmeans_pg.compute.coordinates.outliers import find_outliers, remote_locations
from kmeans_pg.pipeline import prepare
from kmeans_pg.records import Snapshot
from kmeans_pg.spec import Spec


def normal(n, width=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n, width))


def inputs_of(points, columns=None, values=None, **options):
    ids = np.arange(len(points)).astype("S")
    rows = Snapshot(ids, points, 0, features=values, columns=columns or {})
    return prepare(rows, Spec.parse(options).in_space_of(0), None)


@pytest.mark.parametrize(("n", "strays"), [(15, 1), (300, 6), (120_000, 80)])
def test_scattered_strays_are_outliers(n, strays):
    points = np.vstack([normal(n), 100 + 1000 * abs(normal(strays, seed=1))])
    assert np.flatnonzero(find_outliers(points)).tolist() == list(range(n, n + strays))


def test_a_remote_town_is_no_outlier():
    assert not find_outliers(np.vstack([normal(5000), 400 + normal(25)])).any()


def test_a_long_tail_loses_few_rows():
    assert 0 < find_outliers(np.exp(2 * normal(20_000, 1))).mean() < 0.005


def test_values_that_are_mostly_zero_are_judged_by_the_others():
    values = np.r_[np.zeros(5000), 1:31, 5000][:, None]
    assert np.flatnonzero(find_outliers(values)).tolist() == [5030]
    assert not find_outliers(np.zeros((50, 1))).any()


def test_the_antimeridian_makes_nothing_remote():
    locations = np.vstack([normal(200) / 10 + (179.6, 0), [(-179.9, 0), (20, 0)]])
    assert np.flatnonzero(remote_locations(locations, True)).tolist() == [201]


def test_an_extreme_value_is_named_and_sets_no_scale():
    points, values = normal(60), np.r_[normal(59, 1, 1), [[1e6]]]
    every, rest = (inputs_of(points[:n], values=values[:n], features="price") for n in (60, 59))
    assert every.transform.scales == pytest.approx(rest.transform.scales)
    assert "1 outlier" in str(every.findings[0]) and "row 59." in str(every.findings[0])
    assert len(every.inliers.rows) == 59 and rest.inliers is rest


def test_each_group_has_its_own_outliers():
    points = np.vstack([normal(50), 100 + normal(50)])
    names = np.array([b"a"] * 51 + [b"b"] * 49)
    inputs = inputs_of(points, columns={"side": names}, by="side")
    assert inputs.rows.ids[inputs.outliers].tolist() == [b"50"]
    for groups in ([group.inliers for group in inputs.groups], inputs.inliers.groups):
        assert [len(group.rows) for group in groups] == [50, 49]
        assert groups[0].points.max() < 10
