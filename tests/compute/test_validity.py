"""DBCV against a plain reference, and the test of borders against chance."""

from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import cdist

from kmeans_pg.compute import density
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.scores.border_density import borders
from kmeans_pg.compute.scores.dbcv import dbcv
from kmeans_pg.compute.scores.labelled_sample import labelled_sample


def sample(points, labels, weights=None, size=2000):
    return labelled_sample(Index(points, weights), np.asarray(labels, np.int32), size)


def reference_dbcv(points, labels, weights, d):
    """The paper's definitions, with Kruskal's algorithm. The points are distinct."""
    distances, cores, sparseness, internal = cdist(points, points), np.zeros(len(points)), {}, {}
    clusters = {c: np.flatnonzero(labels == c) for c in set(labels) - {-1}}
    for own in clusters.values():
        for i in own:
            others = own[own != i]
            cores[i] = np.average(distances[i, others] ** -d, weights=weights[others]) ** (-1 / d)
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    for c, own in clusters.items():
        sets = DisjointSet(own)
        pairs = sorted(combinations(own, 2), key=lambda pair: (reach[pair], min(cores[[*pair]])))
        tree = [pair for pair in pairs if sets.merge(*pair)]
        internal[c] = [i for i in own if np.ravel(tree).tolist().count(i) > 1] or own
        inner = [pair for pair in tree if set(pair) <= set(internal[c])] or tree
        sparseness[c] = max(reach[pair] for pair in inner)
    total = 0
    for c, own in clusters.items():
        gap = min(reach[np.ix_(internal[c], internal[o])].min() for o in clusters if o != c)
        total += weights[own].sum() * (gap - sparseness[c]) / max(gap, sparseness[c])
    return total / weights.sum()


@pytest.mark.parametrize("width", [1, 2, 5, "globe"])
@pytest.mark.parametrize("weighted", [False, True])
def test_dbcv_equals_the_plain_reference(width, weighted):
    rng, d = np.random.default_rng(3), 2 if width == "globe" else width
    labels = np.repeat([0, 1, 2, 3, -1], [50, 30, 3, 2, 10])
    points = rng.normal(size=(95, d)) + 3 * labels[:, None]
    points = globe.to_xyz(np.add(points, (178, 60))) if width == "globe" else points
    weights = rng.uniform(0.1, 5, 95) if weighted else np.ones(95)
    expected = reference_dbcv(points, labels, weights, float(d))
    assert dbcv(sample(points, labels, weights), d) == pytest.approx(expected)


@pytest.mark.parametrize("size", [2000, 150])
def test_duplicates_are_weights_and_row_order_changes_nothing(size):
    rng = np.random.default_rng(0)
    labels, copies = rng.integers(-1, 3, 400), rng.integers(1, 4, 400)
    points = (rng.normal(size=(400, 2)) + 3 * labels[:, None]).round(1)
    weighted = sample(points, labels, copies.astype(float), size)
    rows = rng.permutation(np.arange(400).repeat(copies))
    repeated = sample(points[rows], labels[rows], size=size)
    assert dbcv(weighted, 2) == dbcv(repeated, 2) and borders(weighted) == borders(repeated)


def rings(n):
    rng = np.random.default_rng(0)
    labels, angles = np.arange(n) % 2, rng.uniform(0, 2 * np.pi, n)
    radii = 1 + 2 * labels + rng.uniform(0, 0.3, n)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), labels


def test_rings_beat_their_halves_in_a_sample_too():
    points, labels = rings(30_000)
    right, halves = sample(points, labels), sample(points, points[:, 0] > 0)
    assert len(right.weights) == 2000
    assert dbcv(right, 2) > 0.4 > 0 > dbcv(halves, 2)
    assert borders(right).distinct_share == pytest.approx(1)
    assert borders(right).density < borders(right).by_chance
    assert borders(halves).distinct_share == 0
    assert borders(halves).density >= borders(halves).by_chance


def test_one_cluster_has_neither_score():
    one = sample(np.eye(3), [0, 0, -1])
    assert dbcv(one, 3) is None and borders(one) is None


def test_very_many_clusters_are_tested_in_a_part_of_the_area():
    labels = np.arange(60_000) % 1600
    points = np.column_stack(divmod(labels, 40)) + np.random.default_rng(0).normal(
        0, 0.05, (60_000, 2)
    )
    assert borders(sample(points, labels)).distinct_share > 0.9


def test_the_chosen_eps_makes_few_tiny_clusters():
    rng = np.random.default_rng(0)
    centres = (0, 0), (4, 0), (2, 4)
    towns = [rng.normal(at, 0.05, (12, 2)) for at in rng.uniform(-12, 16, (60, 2))]
    sweep = density.choose(
        Index(np.vstack([*towns, *(rng.normal(at, 1, (900, 2)) for at in centres)]))
    ).sweep
    assert sweep.clusters[sweep.best] <= 8
