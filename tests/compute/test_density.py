import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import clumped
from kmeans_pg.compute import dbscan, density
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.dbscan import workload
from kmeans_pg.compute.dbscan.core_distances import NeighbourSearch
from kmeans_pg.compute.dbscan.search_layout import search_space
from kmeans_pg.compute.density import hdbscan, spanning_tree
from kmeans_pg.compute.index import Index
from kmeans_pg.errors import DataError


@st.composite
def inputs(draw):
    """An index with ties, duplicates, remote points or weights of 0, and a min_points."""
    seed, n = draw(st.integers(0, 10**6)), draw(st.sampled_from([1, 2, 30, 200, 600]))
    rng, width = np.random.default_rng(seed), draw(st.sampled_from([2, 3, 12]))
    points = {
        "clumps": clumped(n, width, seed, clumps=8) * 100,
        "lattice": rng.integers(0, 14, (n, width)),
        "line": rng.integers(0, 500, (n, 1)) * np.ones(width),
        "outlier": np.vstack([rng.random((n - 1, width)), np.full(width, 1e15)]),
    }[draw(st.sampled_from(["clumps", "lattice", "line", "outlier"]))].astype(float)
    weights = np.append(1, rng.integers(0, 4, n - 1) / 2) if draw(st.booleans()) else None
    return Index(points, weights), draw(st.sampled_from([1, 2, 5, 40]))


def mutual_reachability(index, min_points):
    """Among the unique points that can be core, by brute force."""
    points, weights = index.unique.points, index.unique.weights
    distances = cdist(points[weights > 0], points[weights > 0])
    enough = weights[weights > 0][distances.argsort(axis=1)].cumsum(axis=1) >= min_points
    if not enough.any():
        return np.empty((0, 0))
    cores = np.sort(distances)[np.arange(len(distances)), enough.argmax(axis=1)]
    return np.maximum(distances, np.maximum(cores, cores[:, None]))


def towns(size, seed=0):
    """Three tight groups of rows, far apart."""
    offsets = np.random.default_rng(seed).uniform(-100, 100, (3 * size, 2))
    return offsets + np.array([(0, 0), (9000, 0), (4000, 12_000)]).repeat(size, axis=0)


def chosen_labels(points, weights=None):
    index = Index(points, weights)
    choice = density.choose(index)
    return dbscan.fit(index, choice.eps, choice.min_points).labels


@given(inputs())
def test_the_tree_is_as_light_as_brute_force(given):
    tree, reachability = spanning_tree(*given), mutual_reachability(*given)
    expected = np.sort(minimum_spanning_tree(reachability).data) if reachability.size else []
    assert np.sqrt(tree.edges.squares) == pytest.approx(expected, rel=1e-12)
    cores = np.sqrt(tree.core_squares[np.isfinite(tree.core_squares)])
    assert cores == pytest.approx(reachability.diagonal(), rel=1e-12)


def assert_cuts_are_dbscan(index, min_points, values):
    tree = spanning_tree(index, min_points)
    found = density.sweep(tree, values)
    for i, eps in enumerate(values):
        expected, cut = dbscan.fit(index, eps, min_points), density.cut(tree, eps)
        labels, core, noise = expected.labels, expected.core, expected.labels < 0
        assert np.array_equal(cut.labels, labels)
        assert np.array_equal(cut.core, core)
        assert found.clusters[i] == labels.max() + 1
        assert found.noise_share[i] == pytest.approx(np.average(noise, weights=index.weights))
        weights = np.ones(len(core)) if index.weights is None else index.weights
        cores = np.bincount(labels[core], weights[core], 1).max() / weights.sum()
        borders = np.average(~core & ~noise, weights=weights)
        assert cores - 1e-9 <= found.largest_share[i] <= cores + borders + 1e-9
    assert ((found.score >= 0) & (found.score < 1)).all()


@given(inputs())
def test_each_cut_is_dbscan(given):
    edges = np.sqrt(spanning_tree(*given).edges.squares)
    exact = edges[:: len(edges) // 4 + 1]  # Ties with eps are the hardest.
    assert_cuts_are_dbscan(*given, np.unique([1e-3, *exact, 1e20, np.inf]))


def test_cuts_of_many_points_are_dbscan():
    assert_cuts_are_dbscan(Index(clumped(30_000)), 5, np.geomspace(5e-4, 0.1, 6))


def test_the_largest_share_counts_border_points():
    tree = spanning_tree(Index(np.array([(x, 0.0) for x in (0, 1, 2, 3, 10, 11, 12, 30)])), 3)
    found = density.sweep(tree, [0.5, 1, 8])
    assert found.largest_share.tolist() == [0, 4 / 8, 7 / 8]
    assert found.noise_share.tolist() == [1, 1 / 8, 1 / 8]


@pytest.mark.parametrize("threads", ["1", "8"])
def test_row_order_and_threads_change_nothing(monkeypatch, threads):
    rng = np.random.default_rng(0)
    points, weights = (clumped(20_000) * 900).round(), rng.integers(0, 20, 20_000) / 10
    expected = density.choose(Index(points, weights))
    monkeypatch.setenv("KMEANS_PG_THREADS", threads)
    order = rng.permutation(len(points))
    choice = density.choose(Index(points[order], weights[order]))
    assert np.array_equal(choice.tree.edges.ends, expected.tree.edges.ends)
    assert np.array_equal(choice.sweep.score, expected.sweep.score)
    one, other = hdbscan.fit(choice.tree), hdbscan.fit(expected.tree)
    assert np.array_equal(one.labels, other.labels[order])
    assert np.array_equal(one.strengths, other.strengths[order])
    assert np.array_equal(one.persistence, other.persistence)


def test_memory_is_linear():
    points = clumped(100_000, 3)
    hdbscan.fit(spanning_tree(Index(points[:500]), 40))
    tracemalloc.start()
    hdbscan.fit(spanning_tree(Index(points), 40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(points)


@pytest.mark.parametrize(
    ("width", "min_points", "hint"),
    [(50, 5, "fewer --features"), (2, 2000, "smaller --min-points")],
)
def test_too_much_work_is_refused(monkeypatch, width, min_points, hint):
    monkeypatch.setattr(workload, "MOST_DISTANCES", 10e6)
    with pytest.raises(DataError, match=hint):
        spanning_tree(Index(np.random.default_rng(0).normal(size=(5000, width))), min_points)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("min_points", [1, 2])
def test_hdbscan_equals_scikit_learn_where_no_edges_tie(seed, min_points):
    points = clumped(1200, 2, seed, clumps=20)
    theirs = HDBSCAN(min_cluster_size=15, min_samples=min_points, copy=True).fit(points)
    ours = hdbscan.fit(spanning_tree(Index(points), min_points), 15)
    assert np.array_equal(ours.labels < 0, theirs.labels_ < 0)
    assert adjusted_rand_score(ours.labels, theirs.labels_) == 1
    assert ours.strengths == pytest.approx(theirs.probabilities_)


@pytest.mark.parametrize(("width", "min_points", "size"), [(2, 5, 40), (3, 10, 25), (12, 20, 20)])
def test_hdbscan_agrees_with_both_libraries_apart_from_ties(width, min_points, size):
    import hdbscan as library

    points = clumped(2000, width, clumps=20)
    ours = hdbscan.fit(spanning_tree(Index(points), min_points), size).labels
    for model in (
        HDBSCAN(min_cluster_size=size, min_samples=min_points, copy=True),
        library.HDBSCAN(size, min_points - 1, approx_min_span_tree=False, core_dist_n_jobs=1),
    ):
        theirs = model.fit_predict(points)
        both = (ours >= 0) & (theirs >= 0)
        assert adjusted_rand_score(ours[both], theirs[both]) == 1
        assert np.mean((ours < 0) != (theirs < 0)) < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_ties_do_not_depend_on_the_order_of_the_points(seed):
    points = (clumped(3000, 2, seed, clumps=30) * 150).round()
    one, other = (hdbscan.fit(spanning_tree(Index(p), 5), 12) for p in (points, -points[:, ::-1]))
    assert np.array_equal(one.labels < 0, other.labels < 0)
    assert adjusted_rand_score(one.labels, other.labels) == 1
    assert np.array_equal(one.strengths, other.strengths)


@given(inputs(), st.sampled_from([None, 1, 4, 25]))
def test_hdbscan_predicts_its_own_labels_and_keeps_its_bounds(given, size):
    index = given[0]
    fit = hdbscan.fit(spanning_tree(*given), size)
    known = index.points[fit.exemplars], fit.labels[fit.exemplars], fit.birth_eps
    assert np.array_equal(hdbscan.predict(*known, index.points), fit.labels)
    assert hdbscan.predict(*known, index.points[:1] - 1e18).tolist() == [-1]
    sizes = np.bincount(fit.labels + 1, index.weights)[1:]
    assert len(sizes) == len(fit.persistence)
    assert (sizes >= fit.min_cluster_size - 1e-9).all()
    assert (np.diff(sizes) <= 0).all()
    assert np.array_equal(fit.strengths > 0, fit.labels >= 0)
    assert (fit.strengths <= 1).all()
    assert ((fit.persistence >= 0) & (fit.persistence <= 1)).all()


def test_hdbscan_weights_equal_copies():
    points, copies = clumped(2000), np.random.default_rng(0).integers(0, 4, 2000)
    weighted = hdbscan.fit(spanning_tree(Index(points, copies.astype(float)), 6), 20)
    repeated = hdbscan.fit(spanning_tree(Index(points.repeat(copies, axis=0)), 6), 20)
    assert adjusted_rand_score(weighted.labels.repeat(copies), repeated.labels) == 1
    assert np.array_equal(weighted.strengths.repeat(copies), repeated.strengths)
    assert np.sort(weighted.persistence) == pytest.approx(np.sort(repeated.persistence))


def test_points_with_no_weight_are_labelled_but_bridge_nothing():
    bridge = np.column_stack([np.arange(50.0, 9000, 20), np.zeros(448)])
    weights = np.append(np.ones(60), np.zeros(len(bridge)))
    index = Index(np.vstack([towns(20), bridge]), weights)
    labels = hdbscan.fit(spanning_tree(index, 5), 12).labels
    assert adjusted_rand_score(labels[:60], np.arange(60) // 20) == 1
    assert (labels[60], labels[-1]) == (labels[0], labels[20])


def test_piles_of_duplicates_are_not_clusters_by_themselves():
    points = np.array([(0.0, 0), (3, 0), (5000, 0), (5000, 4)]).repeat(6, axis=0)
    for labels in (hdbscan.fit(spanning_tree(Index(points), 5)).labels, chosen_labels(points)):
        assert labels.tolist() == [0] * 12 + [1] * 12


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("strays", [0, 1, 2])
def test_remote_rows_do_not_decide_eps(seed, strays):
    labels = chosen_labels(np.vstack([towns(7, seed), np.array([(-3e6, 0), (1e9, 1e9)])[:strays]]))
    assert adjusted_rand_score(labels[:21], np.arange(21) // 7) == 1
    assert (labels < 0).tolist() == [False] * 21 + [True] * strays


def test_a_remote_group_does_not_make_one_cluster_of_the_rest():
    moons, truth = make_moons(2000, noise=0.06, random_state=0)
    island = np.random.default_rng(0).normal(1e4, 0.05, (60, 2))
    assert adjusted_rand_score(chosen_labels(np.vstack([moons, island]))[:2000], truth) > 0.95


def test_the_unit_of_weight_does_not_change_the_choice():
    points = clumped(3000, clumps=12)
    assert (
        adjusted_rand_score(chosen_labels(points, np.full(3000, 0.3)), chosen_labels(points)) == 1
    )


def test_hot_spots_among_addresses_are_not_dust():
    rng = np.random.default_rng(0)
    points = np.vstack([clumped(20_000, clumps=25), rng.random((40_000, 2))])
    choice = density.choose(Index((points * 150).round()))
    assert 10 <= choice.sweep.clusters[choice.sweep.best] <= 130
    assert choice.sweep.largest_share[choice.sweep.best] < 0.5


@pytest.mark.parametrize("line", [[7], [7] * 9, [0, 1, 5], [0, 10, 30] * 9, list(range(40))])
def test_points_that_never_split_get_the_knee(line):
    index = Index(np.column_stack([line, line]).astype(float))
    choice = density.choose(index)
    assert not choice.sweep.score.any()
    assert choice.eps == pytest.approx(dbscan.k_distances(index, 5).knee, rel=0.011)


def test_a_range_is_swept_in_the_callers_unit():
    index = Index(globe.to_xyz(towns(20) / 300))
    choice = density.choose(index, 5, (50.0, 2e6), globe.chord, globe.arc)
    found = choice.sweep
    assert (len(found.eps), found.eps[0], found.eps[-1]) == (50, 50, 2e6)
    assert choice.eps == float(f"{choice.eps:.3g}") == found.eps[found.best]
    assert dbscan.fit(index, globe.chord(choice.eps), 5).labels.max() + 1 == 3


def test_the_defaults_find_the_reference_clusters(data):
    scores = []
    for path in sorted((data / "labelled").iterdir()):
        table = pd.read_csv(path)
        points = table[["x", "y"]].to_numpy(float)
        found = chosen_labels(points), hdbscan.fit(spanning_tree(Index(points), 5)).labels
        scores.append([adjusted_rand_score(table["label"], labels) for labels in found])
    assert (np.mean(scores, axis=0) > 0.7).all()


def test_points_with_no_weight_cost_no_search():
    points = np.random.default_rng(0).random((20_000, 2))
    weights = (points[:, 0] < 0.05).astype(float)
    search = NeighbourSearch(search_space(Index(points, weights)), 5)
    assert search.run(np.arange(20_000, dtype=np.uint32), 4096).work < 400 * weights.sum()


def test_points_with_too_many_neighbours_to_list_give_the_same_cuts(monkeypatch):
    monkeypatch.setattr(density.minimum_spanning_tree, "MOST_LISTED", 0)
    assert_cuts_are_dbscan(Index(clumped(3000)), 40, np.geomspace(5e-3, 0.1, 6))
