"""DBSCAN on gaps, and dissolving, against the full table of distances."""

import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.shapes import dbscan, gap_bounds, spanning
from kmeans_pg.compute.shapes.cleaning import clean, single_parts
from kmeans_pg.compute.shapes.dissolve import dissolve
from kmeans_pg.compute.shapes.gap_bounds import ShapeRows
from tests.compute.test_balance import TO_XYZ
from tests.shapes import PLACES, mixed_shapes


def plain_rows(shapes, geodesic):
    return ShapeRows.of(shapes, geodesic, np.empty((len(shapes), 0)))


def centres_of(shapes):
    return shapely.get_coordinates(shapely.centroid(shapes))


@pytest.mark.parametrize("seed", range(24))
def test_dbscan_and_predict_are_those_of_the_table_of_distances(seed):
    rng = np.random.default_rng(seed)
    n, eps, least = int(rng.integers(1, 200)), [0, 0.02, 0.1, 5][seed % 4], rng.integers(1, 7)
    shapes = mixed_shapes(rng, n)
    shapes[n // 2] = shapes[0]
    weights = rng.integers(0, 3, n) + (np.arange(n) == 0.0) * 1.0 if seed % 3 == 1 else np.ones(n)
    features = rng.normal(0, eps, (n, int(seed % 3 == 2)))
    times = rng.integers(0, 4, n) * (seed % 5 == 0)
    rows = ShapeRows.of(shapes, False, features, times)
    centres = np.column_stack([centres_of(shapes), features])
    fit = dbscan.fit(rows, Index(centres, weights), eps, least, 1)

    squares = shapely.distance(shapes[:, None], shapes) ** 2
    squares += np.square(features[:, None] - features).sum(axis=2)
    squares[np.abs(times[:, None] - times) > 1] = np.inf
    near = squares <= eps**2
    core = (near @ weights >= least) & (weights > 0)
    assert fit.core.tolist() == core.tolist()
    assert (fit.labels >= 0).tolist() == near[:, core].any(axis=1).tolist()
    if core.any():
        m, parts = connected_components(near[np.ix_(core, core)])
        assert len({*zip(parts, fit.labels[core], strict=True)}) == m == fit.labels.max() + 1
        to_own = np.where(fit.labels[:, None] == fit.labels[core], squares[:, core], np.inf)
        labelled = fit.labels >= 0
        assert to_own[labelled].min(axis=1) == pytest.approx(squares[labelled][:, core].min(axis=1))
        model = rows.take(core), centres[core], fit.labels[core]
        assert dbscan.predict(*model, eps, 1, rows, centres).tolist() == fit.labels.tolist()


@pytest.mark.parametrize("place", PLACES)
def test_on_the_globe_a_gap_is_that_between_close_points_along_the_edges(place):
    (middle, sides), n = PLACES[place], 24
    given = mixed_shapes(np.random.default_rng(1), n, middle, sides)
    shapes = clean(given, shapely.is_valid(given), True)
    pairs = np.column_stack(np.triu_indices(n, 1))
    rows = plain_rows(shapes, True)
    found = np.sqrt(rows.squares(rows, pairs))

    dense = shapely.segmentize(mixed_shapes(np.random.default_rng(1), n), 1 / 400)
    dense = [shapely.get_coordinates(shape) * sides + middle for shape in dense]
    xyz = [np.transpose(TO_XYZ.transform(*xy.T, 0 * xy[:, 0])) for xy in dense]
    trees = list(map(KDTree, xyz))
    expected = np.array([trees[i].query(xyz[j])[0].min() for i, j in pairs])
    expected[shapely.intersects(*given[pairs.T])] = 0
    assert found == pytest.approx(expected, rel=2e-3, abs=min(sides) * 50)

    for eps in np.quantile(found[found > 0], [0.02, 0.1]) * 1.0001:
        neighbours = np.bincount(pairs[found <= eps].ravel(), minlength=n) + 1
        fit = dbscan.fit(rows, Index(np.array([each[0] for each in xyz])), eps, 3, 0)
        assert fit.core.tolist() == (neighbours >= 3).tolist()


def test_the_order_of_the_rows_and_threads_change_no_label(monkeypatch):
    rng = np.random.default_rng(5)
    shapes, found = mixed_shapes(rng, 3000, size=0.02), []
    for threads, order in (("1", np.arange(3000)), ("8", rng.permutation(3000))):
        monkeypatch.setenv("KMEANS_PG_THREADS", threads)
        own = shapes[order]
        labels = dbscan.fit(plain_rows(own, False), Index(centres_of(own)), 0.002, 4, 0).labels
        found.append(labels[order.argsort()])
    assert len({*zip(*found, strict=True)}) == found[0].max() + 2 == found[1].max() + 2 > 20


def test_a_gap_to_a_large_shape_is_measured_once(monkeypatch):
    plain = mixed_shapes(np.random.default_rng(6), 40)
    index, asked, measure = Index(centres_of(plain)), [], gap_bounds.gaps
    expected = dbscan.fit(plain_rows(plain, False), index, 0.1, 3, 0).labels
    rows = plain_rows(shapely.segmentize(plain, 1e-4), False)
    monkeypatch.setattr(gap_bounds, "gaps", lambda *a: asked.append(len(a[2])) or measure(*a))
    counts = []
    for _ in range(2):
        assert dbscan.fit(rows, index, 0.1, 3, 0).labels.tolist() == expected.tolist()
        counts.append(sum(asked))
    assert counts[1] < 1.3 * counts[0]


def chosen(shapes, min_points=None):
    rows, index = plain_rows(shapes, False), Index(centres_of(shapes))
    choice = spanning.choose(rows, index, min_points, None, float, float)
    return choice, dbscan.fit(rows, index, choice.eps, choice.min_points, 0).labels


def cells(sites):
    sites = shapely.multipoints(sites)
    return shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(sites)), sites.envelope)


def test_the_default_keeps_adjoining_polygons_together_whatever_their_sizes():
    rng = np.random.default_rng(0)
    choice, labels = chosen(cells(rng.normal(rng.integers(0, 2, (900, 2)), 0.1)))
    assert (choice.eps, {*labels}) == (0, {0})


def test_the_default_joins_blocks_across_streets_into_towns():
    x, y, town = np.mgrid[:18, :18, :3].reshape(3, -1)
    x, y = x + x // 3 * 0.5 + 100 * town, y + y // 3 * 0.5
    labels = chosen(shapely.box(x, y, x + 1, y + 1))[1]
    assert len({*zip(labels, town, strict=True)}) == len({*labels} - {-1}) == 3


def test_the_sweep_holds_where_it_lists_fewer_pairs_than_min_points(monkeypatch):
    monkeypatch.setattr(spanning, "MOST_LISTED", 20 * 1500)
    shapes = cells(np.random.default_rng(0).random((1500, 2)))
    choice, labels = chosen(shapely.buffer(shapes, -1e-4), 80)
    assert (labels < 0).mean() == pytest.approx(
        choice.sweep.noise_share[choice.sweep.best], abs=0.25
    )


@pytest.mark.parametrize("is_coverage", [True, False])
def test_a_zone_is_the_union_of_its_polygons(is_coverage):
    rng = np.random.default_rng(2)
    shapes = mixed_shapes(rng, 150)
    if is_coverage:
        shapes = cells(centres_of(shapes))
    labels = rng.integers(-1, 3, 150).astype(np.int32)
    zones, alone = dissolve(shapes, labels, 3)
    assert not alone[labels < 0].any()
    for cluster, zone in enumerate(zones):
        parts = single_parts(np.append(shapes[alone & (labels == cluster)], zone))[0]
        whole = shapely.MultiPolygon(parts[shapely.get_dimensions(parts) == 2])
        assert whole.is_valid
        assert whole.symmetric_difference(shapely.union_all(shapes[labels == cluster])).area < 1e-12
