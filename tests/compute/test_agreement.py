from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from kmeans_pg.compute.scores.agreement import adjusted_rand, cross_table, match, mutual_information

labels = st.sampled_from([-1, 0, 1, 2, 3, 7, 2**31 - 1])
labellings = st.lists(st.tuples(labels, labels), min_size=1, max_size=80).map(
    lambda pairs: np.array(pairs, np.int32).T
)


@given(labellings)
def test_the_table_counts_each_pair(both):
    table = cross_table(*both)
    assert {(a, b): n for a, b, n in zip(*table, strict=True)} == Counter(map(tuple, both.T))


@given(labellings)
def test_the_indices_equal_scikit_learn(both):
    table = cross_table(*both)
    assert adjusted_rand(table) == pytest.approx(adjusted_rand_score(*both), abs=1e-9)
    assert mutual_information(table) == pytest.approx(normalized_mutual_info_score(*both), abs=1e-9)


def test_a_million_rows_do_not_overflow():
    a = np.arange(1_000_000, dtype=np.int32) % 2
    b = np.where(np.arange(1_000_000) % 7, a, -1)
    assert adjusted_rand(cross_table(a, b)) == pytest.approx(adjusted_rand_score(a, b), abs=1e-9)


@given(seed=st.integers(0, 10**6), k=st.integers(1, 40), changed=st.floats(0, 1))
def test_the_matching_keeps_the_most_rows(seed, k, changed):
    rng = np.random.default_rng(seed)
    new = rng.integers(-1, k, 300)
    old = np.where(rng.random(300) < changed, rng.integers(-1, 25, 300), (new * 7) % 25)
    overlaps = np.zeros((k + 1, 26), int)
    np.add.at(overlaps, (new, old), 1)
    overlaps[-1] = overlaps[:, -1] = 0
    matches = match(cross_table(new, old))
    assert len(set(matches.values())) == len(matches)
    assert all(overlaps[pair] > 0 for pair in matches.items())
    best = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    assert sum(overlaps[pair] for pair in matches.items()) == best


def test_fifty_thousand_renumbered_clusters_are_matched():
    rng = np.random.default_rng(0)
    names, new = rng.permutation(50_000), np.arange(50_000).repeat(10)
    old = np.where(np.arange(len(new)) % 10 < 4, np.roll(names[new], 10), names[new])
    assert match(cross_table(new, old)) == dict(enumerate(names.tolist()))


def test_nothing_in_common_matches_nothing():
    assert match(cross_table(np.int32([]), np.int32([]))) == {}
    assert match(cross_table(np.int32([0, -1]), np.int32([-1, 0]))) == {}
