import sys

import numpy as np
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import clumped
from kmeans_pg.compute import hdbscan
from kmeans_pg.errors import OptionError


@pytest.fixture
def library():
    pytest.importorskip("hdbscan")


def test_agrees_with_scikit_learn(library):
    points = clumped(2000, clumps=12)
    theirs = HDBSCAN(min_cluster_size=10, copy=True).fit_predict(points)
    assert adjusted_rand_score(hdbscan.fit(points, 10), theirs) > 0.99


def test_row_order_changes_nothing(library):
    points = clumped(2000).round(2)
    assert np.array_equal(hdbscan.fit(points[::-1], 5)[::-1], hdbscan.fit(points, 5))


@pytest.mark.parametrize("n", [1, 5, 6])
def test_too_few_points_are_noise(library, n):
    assert hdbscan.fit(clumped(n), 5).tolist() == [-1] * n


def test_a_missing_library_is_named_with_its_mend(monkeypatch):
    monkeypatch.setitem(sys.modules, "hdbscan", None)
    with pytest.raises(OptionError, match=r"pip install .kmeans-pg\[hdbscan\]"):
        hdbscan.fit(clumped(50), 5)
