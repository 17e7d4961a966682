import numpy as np
import pytest
from scipy.cluster.vq import kmeans2
from sklearn.metrics import silhouette_score

import kmeans_pg
from benchmarks.harness import clumped, uniform
from kmeans_pg.compute import kmeans
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.selection.k_sweep import sweep
from kmeans_pg.compute.selection.uniform_references import references
from kmeans_pg.errors import DataError


def swept(points, low, high, choose="silhouette", weights=None, surface=False, **options):
    model = kmeans.KMeans(Index(points, weights), kmeans.FitOptions(**options), surface=surface)
    return sweep(model, range(low, high + 1), choose=choose)


def descend(points, k, seed):
    centroids, labels = kmeans2(points, k, 30, minit="++", seed=seed)
    return ((points - centroids[labels]) ** 2).sum()


def blobs(n=400):
    corners = np.array([(0, 0), (30, 2), (3, 14), (33, 17)])
    return np.random.default_rng(0).normal(size=(n, 2)) + corners[np.arange(n) % 4]


def on_the_globe(n, west, east, south, north, seed=0):
    sines = np.sin(np.radians([south, north]))
    drawn = np.random.default_rng(seed).uniform((west, sines[0]), (east, sines[1]), (n, 2))
    return globe.to_xyz(np.column_stack([drawn[:, 0], np.degrees(np.arcsin(drawn[:, 1]))]))


def test_the_sweep_finds_the_fifteen_clusters_of_s1(data):
    result = swept(np.loadtxt(data / "points/s1.txt.gz"), 2, 30)
    assert result.k == result.picks["silhouette"] == result.picks["elbow"] == 15


def test_every_criterion_finds_plain_clusters():
    assert swept(blobs(), 1, 9).picks == {"silhouette": 4, "elbow": 4, "gap": 4}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("region", ["square", "cube", "world", "antimeridian", "pole"])
def test_the_gap_finds_no_clusters_in_uniform_points(region, seed):
    points = {
        "square": uniform(5000, 2, seed),
        "cube": uniform(5000, 3, seed) * (1, 2, 3),
        "world": on_the_globe(5000, -180, 180, -90, 90, seed),
        "antimeridian": on_the_globe(5000, 160, 200, 50, 60, seed),
        "pole": on_the_globe(5000, -180, 180, 80, 90, seed),
    }[region]
    assert swept(points, 1, 4, "gap", surface=region not in ("square", "cube"), seed=seed).k == 1


@pytest.mark.parametrize("turn", [[(1, 0), (0, 1)], [(0.6, 0.8), (-0.8, 0.6)]])
def test_the_gap_equals_a_plain_computation(turn):
    corners = np.array([(0, 0), (30, 0), (0, 14), (30, 14)])
    points = uniform(1500) + corners[np.arange(1500) % 4]
    sets = np.random.default_rng(1).uniform((0, 0), (31, 15), (6, 1500, 2))
    for candidate in swept(points @ turn, 1, 6).candidates:
        wcss = [min(descend(one, candidate.k, seed) for seed in range(2)) for one in sets]
        expected = np.log(wcss).mean() - np.log(candidate.wcss)
        assert candidate.gap == pytest.approx(expected, abs=0.05 + candidate.gap_se)
        assert 0 < candidate.gap_se < 0.1


def test_references_lie_on_the_surface_where_the_data_are():
    places = on_the_globe(2000, 170, 190, 50, 55)
    points = np.column_stack([places, np.linspace(3, 8, 2000)])
    drawn = references(points, True, (2, 500), 0).reshape(-1, 4)
    degrees = globe.to_degrees(drawn[:, :3])
    assert globe.to_xyz(degrees) == pytest.approx(drawn[:, :3], abs=1e-3)
    assert (np.abs(degrees[:, 0]) > 167).all()
    assert degrees[:, 1] == pytest.approx(52.5, abs=3.5)
    assert (drawn[:, 3].min(), drawn[:, 3].max()) == pytest.approx((3, 8), abs=0.1)


@pytest.mark.parametrize("options", [{"restarts": 2}, {"init": "random", "metric": "manhattan"}])
def test_candidates_are_the_fits_that_each_k_gives_alone(options):
    points = clumped(600)
    result = swept(points, 2, 6, **options)
    for candidate in result.candidates:
        alone = kmeans.KMeans(Index(points), kmeans.FitOptions(**options)).fit(candidate.k)
        expected = silhouette_score(points, alone.labels, metric=options.get("metric", "l2"))
        assert candidate.wcss == alone.wcss
        assert candidate.silhouette == pytest.approx(expected, abs=1e-9)
        assert (candidate.k == result.k) == np.array_equal(result.fit.labels, alone.labels)


def test_short_searches_come_close_and_the_chosen_k_gets_a_full_one():
    points = clumped(20_000, 3)
    result = swept(points, 2, 12)
    for candidate in result.candidates:
        alone = kmeans.KMeans(Index(points)).fit(candidate.k)
        assert candidate.wcss == pytest.approx(alone.wcss, rel=0.02)
        if candidate.k == result.k:
            assert candidate.wcss == result.fit.wcss == alone.wcss
            assert np.array_equal(result.fit.labels, alone.labels)


def test_a_range_beyond_the_places_is_refused():
    with pytest.raises(DataError, match="3 unique points"):
        swept(uniform(3), 2, 4)


def test_sampled_silhouettes_are_close_to_the_exact_ones():
    points = clumped(25_000)
    for candidate in swept(points, 18, 20, init="farthest").candidates:
        labels = kmeans.KMeans(Index(points), kmeans.FitOptions("farthest")).fit(candidate.k).labels
        exact = kmeans_pg.silhouette(points, labels, space="planar")
        assert candidate.silhouette == pytest.approx(exact, abs=0.003)


def test_row_order_and_threads_change_nothing(monkeypatch):
    points, weights = clumped(9000), uniform(9000)[:, 0].round(1)
    expected = swept(points, 2, 5, weights=weights)
    monkeypatch.setenv("KMEANS_PG_THREADS", "5")
    result = swept(points[::-1], 2, 5, weights=weights[::-1])
    assert result.candidates == expected.candidates
    assert np.array_equal(result.fit.labels[::-1], expected.fit.labels)


@pytest.mark.parametrize("choose", ["silhouette", "elbow", "gap"])
@pytest.mark.parametrize("line", [[0, 1], [0, 1, 5], [0, 0, 1, 1, 5, 5]])
def test_a_range_up_to_every_place_is_swept(choose, line):
    points = np.array(line, float)[:, None]
    result = swept(points, 1, len(set(line)), choose)
    assert len(set(result.fit.labels)) == result.k
    assert (result.candidates[-1].wcss, result.candidates[-1].gap) == (0, None)


def shops(n=25, seed=0):
    """Points round six cities, and their sales."""
    rng = np.random.default_rng(seed)
    cities = np.array([(0, 0), (30, 2), (3, 24), (33, 27), (60, 0), (62, 30)])
    return rng.normal(size=(n, 2)) + cities[np.arange(n) % 6], rng.lognormal(12, 0.7, n)


@pytest.mark.parametrize("n", [25, 4000])
@pytest.mark.parametrize("unit", [1e-3, 1e6, 1e9])
def test_no_criterion_depends_on_the_unit_of_the_weights(n, unit):
    points, sales = shops(n)
    dollars, other = (swept(points, 2, 20, weights=w) for w in (sales, sales / unit))
    assert dollars.k == 6
    assert other.picks == dollars.picks
    for one, same in zip(dollars.candidates, other.candidates, strict=True):
        assert same == pytest.approx(one._replace(wcss=one.wcss / unit))


def test_a_weight_of_3_chooses_as_three_copies_do():
    points, weights = shops(120)[0], np.arange(120) % 4
    weighted = swept(points, 2, 8, weights=weights.astype(float))
    assert weighted.candidates == swept(points.repeat(weights, axis=0), 2, 8).candidates


@pytest.mark.parametrize("weight", [1e-6, 1, 1e6])
def test_rows_that_repeat_at_three_places_are_three_clusters(weight):
    points = np.array([[0.0], [1], [50]]).repeat(4, axis=0)
    result = swept(points, 2, 3, weights=np.full(12, float(weight)))
    assert (result.k, result.candidates[-1].silhouette) == (3, pytest.approx(1))


def test_a_heavy_row_alone_scores_0_however_often_it_is_sampled():
    points, weights = np.vstack([blobs(4000), [(1e4, 0)]]), np.append(np.ones(4000), 4000)
    assert swept(points, 2, 3, weights=weights).candidates[0].silhouette == pytest.approx(0.5, 0.01)
