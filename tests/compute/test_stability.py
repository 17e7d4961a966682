import numpy as np
import pytest

from benchmarks.harness import uniform
from kmeans_pg.compute import dbscan, kmeans
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.scores.stability import stability


def three_means(index, seed):
    return kmeans.KMeans(index, kmeans.FitOptions(seed=seed)).fit(3).labels


def by_density(index, seed):
    return dbscan.fit(index, 1, 5).labels


def by_tens(index, seed):
    return (index.points[:, 0] // 10).astype(np.int32)


def blobs():
    return uniform(300) + np.arange(300)[:, None] % 3 * 100


@pytest.mark.parametrize("refit", [three_means, by_density])
def test_plain_clusters_are_wholly_stable(refit):
    points = blobs() if refit is three_means else np.vstack([blobs(), [(50, 0)]])
    result = stability(Index(points), refit(Index(points), 0), refit, 7, 0)
    assert result.adjusted_rand == 1
    assert result.jaccard.tolist() == [1, 1, 1]
    assert (result.confidence == 1).all()


def test_an_arbitrary_cut_is_unstable_and_a_real_cluster_is_not():
    points = np.vstack([np.random.default_rng(0).normal(size=(1500, 2)), uniform(500) + 1000])
    labels = three_means(Index(points), 0)
    result = stability(Index(points), labels, three_means, 25, 0)
    assert result.jaccard[labels[-1]] == 1
    assert np.sort(result.jaccard)[1] < 0.9
    assert result.confidence[:1500].mean() < 0.95
    assert result.adjusted_rand < 0.9


def test_the_scores_follow_their_definitions():
    # The refit merges clusters 0 and 1, calls cluster 2 noise, and makes a cluster of the noise.
    sizes = [3000, 1000, 1000, 1000]
    points = uniform(6000, 1) + np.repeat([0, 5, -5, 15], sizes)[:, None]
    result = stability(Index(points), np.int32([0, 1, 2, -1]).repeat(sizes), by_tens, 5, 0)
    assert result.jaccard == pytest.approx([0.75, 0.25, 0], abs=1e-3)
    assert np.array_equal(result.confidence, np.repeat([1, 0, 0, 0], sizes))


def test_each_refit_gets_a_new_seed_and_four_fifths_of_the_rows():
    calls = []

    def refit(index, seed):
        calls.append((len(index.points), index.weights.sum(), seed))
        return by_tens(index, seed)

    result = stability(Index(blobs(), np.full(300, 2.0)), by_tens(Index(blobs()), 0), refit, 1, 0)
    assert np.isnan(result.confidence).sum() == 60
    stability(Index(blobs(), np.full(300, 2.0)), by_tens(Index(blobs()), 0), refit, 30, 1)
    assert {call[:2] for call in calls} == {(240, 480)}
    assert len({call[2] for call in calls}) == 31


def test_row_order_changes_nothing():
    points = uniform(500).round(2)
    labels = three_means(Index(points), 0)
    forwards = stability(Index(points), labels, three_means, 6, 0)
    backwards = stability(Index(points[::-1]), labels[::-1], three_means, 6, 0)
    assert forwards.adjusted_rand == backwards.adjusted_rand
    assert np.array_equal(forwards.confidence, backwards.confidence[::-1])


def test_one_point_of_noise_is_enough():
    result = stability(Index(np.zeros((1, 2))), np.int32([-1]), by_density, 3, 0)
    assert (result.adjusted_rand, len(result.jaccard), result.confidence[0]) == (1, 0, 1)
