import gzip
import re

import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgba_array
from scipy.spatial import ConvexHull, Delaunay, cKDTree

from kmeans_pg.compute.maps import colours, outlines, paths, territories

WORLD = shapely.box(-180, -90, 180, 90)
GEOCENTRIC = pyproj.Transformer.from_crs(4979, 4978, always_xy=True)


def xyz(degrees):
    return np.column_stack(GEOCENTRIC.transform(*degrees.T, np.zeros(len(degrees))))


def nearest(points, centres, geodesic=True):
    embed = xyz if geodesic else np.asarray
    return cKDTree(embed(centres)).query(embed(points))[1].astype(np.int32)


def all_over(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [rng.uniform(-180, 180, n), np.degrees(np.arcsin(rng.uniform(-1, 1, n)))]
    )


def one_outline(points, geodesic=True):
    points = np.array(points, dtype=float)
    return checked_outlines(points, np.zeros(len(points), np.int32), 1, geodesic)[0]


def check_shapes(shapes, m, geodesic):
    assert [shape.geom_type for shape in shapes] == ["MultiPolygon"] * m
    assert shapely.is_valid(shapes).all()
    if geodesic:
        assert (shapely.covers(WORLD, shapes) | shapely.is_empty(shapes)).all()
    shapely.prepare(shapes)


def checked_outlines(points, labels, m, geodesic):
    before = points.copy()
    shapes = outlines(points, labels, m, geodesic)
    check_shapes(shapes, m, geodesic)
    assert shapely.intersects_xy(shapes[labels[labels >= 0]], points[labels >= 0]).all()
    assert np.array_equal(points, before)
    return shapes


def checked_territories(points, centres, geodesic, tolerance=100):
    labels = nearest(points, centres, geodesic)
    shapes = territories(points, labels, centres, geodesic)
    check_shapes(shapes, len(centres), geodesic)
    assert shapely.coverage_is_valid(shapes)
    outside = ~shapely.intersects_xy(shapes[labels], points)
    for point, label in zip(points[outside], labels[outside], strict=True):
        assert not shapes[label].is_empty
        if geodesic:
            rim = shapely.get_coordinates(shapes[label].segmentize(0.1))
            line = shapely.shortest_line(shapely.Point(point), shapes[label])
            near = np.vstack([rim, line.coords[1]])
            assert np.linalg.norm(xyz(near) - xyz(point[None]), axis=1).min() <= tolerance
        else:
            assert shapes[label].distance(shapely.Point(point)) <= tolerance
    return shapes


@pytest.fixture(scope="module")
def stations(data):
    lines = gzip.decompress((data / "ghcnd/ghcnd-stations-2025.txt.gz").read_bytes()).splitlines()
    return np.array([(float(line[21:30]), float(line[12:20])) for line in lines])


# Round numbers make ties: duplicates, points in line or on one circle, poles and the antimeridian.
longitudes = st.one_of(st.integers(-4, 4).map(lambda i: 45.0 * i), st.floats(-180, 180, width=32))
latitudes = st.one_of(st.integers(-3, 3).map(lambda i: 30.0 * i), st.floats(-90, 90, width=32))
places = st.lists(st.tuples(longitudes, latitudes), min_size=1, max_size=30).map(np.array)


@given(places, st.integers(1, 5), st.booleans())
def test_outlines_are_valid_and_cover_their_points(points, m, geodesic):
    labels = (np.arange(len(points), dtype=np.int32) + 1) % (m + 1) - 1
    shapes = checked_outlines(points, labels, m, geodesic)
    assert [not shape.is_empty for shape in shapes] == [i in labels for i in range(m)]


@given(places)
def test_territories_tile_the_globe_for_any_centres(centres):
    centres = centres.round(3)
    distinct = np.unique(xyz(centres).round() + 0.0, axis=0, return_index=True)[1]
    checked_territories(np.vstack([all_over(2000), centres]), centres[distinct], True)


@given(places, st.sampled_from([(1e-9, 0), (1, 0), (0.01, 5e6), (1e12, -1e15)]))
def test_planar_shapes_hold_in_any_unit_and_at_any_offset(centres, frame):
    unit, offset = frame
    points, centres = all_over(1000) * unit + offset, centres.round(3) * unit + offset
    checked_territories(points, centres, False, tolerance=unit * 1e-4)
    checked_outlines(points, nearest(points, centres, False), len(centres), False)


@pytest.mark.parametrize("k", [1, 2, 3, 12, 100, 1000])
def test_every_station_lies_in_its_own_territory_and_outline(stations, k):
    centres = stations[np.random.default_rng(k).choice(len(stations), k, replace=False)]
    checked_territories(stations, centres, True)
    checked_outlines(stations, nearest(stations, centres), k, True)


@pytest.mark.parametrize("k", [2, 3, 30])
def test_territories_of_a_town_are_true_to_a_metre_and_stay_near_it(k):
    points = np.random.default_rng(0).uniform((10, 60), (10.04, 60.02), (20_000, 2))
    shapes = checked_territories(points, points[:k], True, tolerance=1)
    assert shapely.covers(shapely.box(9.99, 59.99, 10.05, 60.03), shapes).all()


@pytest.mark.parametrize("geodesic", [True, False])
@pytest.mark.parametrize("seed", [3, 4, 11])
def test_centres_on_one_circle_keep_their_territories(seed, geodesic):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 7, 150)
    centres = 2 * np.column_stack([np.cos(angles), np.sin(angles)]) + (-170, 85)
    points = rng.uniform(-2, 2, (3000, 2)) + np.array([-170, 85])
    checked_territories(points, centres, geodesic, tolerance=100 if geodesic else 1e-5)


def test_of_centres_that_coincide_the_one_with_points_has_the_territory():
    centres = np.array([(0.0, 0), (0, 0), (5, 5)])
    shapes = territories(centres[1:], np.array([1, 2], np.int32), centres, True)
    assert shapely.is_empty(shapes).tolist() == [True, False, False]


def test_shapes_at_the_antimeridian_do_not_cross_the_map():
    points = np.array([(179.9, 0), (-179.9, 0)])
    for shape in one_outline(points), checked_territories(points, np.array([(180.0, 0)]), True)[0]:
        assert len(shape.geoms) == 2
        assert not shape.intersects(shapely.box(-179, -90, 179, 90))


@pytest.mark.parametrize("side", [1, -1])
def test_the_outline_of_points_round_a_pole_covers_the_pole(side):
    shape = one_outline([(longitude, side * 80) for longitude in (-120, 0, 120)])
    assert shape.covers(shapely.box(-180, side * 80, 180, side * 90))
    assert not shape.intersects(shapely.box(-180, side * 70, 180, -side * 90))


def test_an_outline_leaves_its_bay_to_others():
    angles = np.linspace(0.5, 2 * np.pi - 0.5, 500)
    shape = one_outline(np.column_stack([np.cos(angles), np.sin(angles)]), geodesic=False)
    assert not shape.intersects(shapely.Point(0, 0).buffer(0.8))
    assert shapely.get_num_coordinates(shape) < 300


@pytest.mark.parametrize("points", [[(5, 5)], [(5, 5)] * 3, [(5, 5), (5.1, 5.1), (5.2, 5.2)]])
def test_points_with_no_area_get_a_small_shape(points):
    assert 0 < one_outline(points).area < 0.02


def test_noise_alone_has_no_outlines_or_colours():
    assert len(outlines(all_over(5), np.full(5, -1, np.int32), 0, True)) == 0
    assert colours(np.empty((0, 2)), True, {}) == []


def test_paths_break_at_the_antimeridian_and_skip_standstills():
    history = np.array([[(179, 0), (5, 5), (0, 0)], [(-179, 2), (5, 5), (0, 0)]], dtype=float)
    history = np.concatenate([history, [[(-178, 2), (5, 5), (1, 1)]]])
    assert [path.wkt for path in paths(history, True)] == [
        "MULTILINESTRING ((179 0, 180 1), (-180 1, -179 2, -178 2))",
        "MULTILINESTRING EMPTY",
        "MULTILINESTRING ((0 0, 1 1))",
    ]
    assert paths(history, False)[0].wkt == "MULTILINESTRING ((179 0, -179 2, -178 2))"
    assert shapely.is_empty(paths(history[:1], True)).all()


@given(places)
def test_paths_are_valid_and_take_the_short_way(steps):
    (path,) = paths(steps[:, None], True)
    assert path.is_valid
    assert all((np.abs(np.diff(part.xy[0])) <= 180).all() for part in path.geoms)


def cielab(texts):
    """CIELAB, as a judge that owes nothing to the Oklab in which the colours are chosen."""
    rgb = to_rgba_array(texts)[:, :3]
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    primaries = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    x, y, z = np.cbrt(linear @ primaries.T / primaries.sum(axis=1)).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("geodesic", [True, False])
@pytest.mark.parametrize("m", [5, 40, 3000])
def test_neighbours_differ_clearly_and_none_is_grey(m, geodesic):
    centres = all_over(m)
    chosen = colours(centres, geodesic, {})
    assert all(re.fullmatch("#[0-9a-f]{6}", colour) for colour in chosen)
    lab = cielab(chosen)
    directions = xyz(centres) / np.linalg.norm(xyz(centres), axis=1, keepdims=True)
    triangles = (ConvexHull(directions) if geodesic else Delaunay(centres)).simplices
    assert np.linalg.norm(lab[triangles] - lab[np.roll(triangles, 1, axis=1)], axis=2).min() > 20
    assert np.hypot(lab[:, 1], lab[:, 2]).min() > 25


@given(places, st.booleans())
def test_a_few_clusters_all_get_their_own_colour(centres, geodesic):
    assert len(set(colours(centres, geodesic, {}))) == len(centres)


def test_no_cluster_looks_like_a_giant_one():
    sizes = np.where(np.arange(300) == 7, 10_000, 5)
    lab = cielab(colours(all_over(300), True, {}, sizes))
    assert np.linalg.norm(np.delete(lab, 7, axis=0) - lab[7], axis=1).min() > 20


def test_kept_colours_stay_and_new_ones_avoid_them():
    centres = all_over(4)
    kept = {2: colours(centres, True, {})[0], 3: "#ed8b2c"}
    chosen = colours(centres, True, kept)
    assert chosen[2:] == list(kept.values())
    assert np.linalg.norm(cielab(chosen[:2])[:, None] - cielab(chosen[2:]), axis=2).min() > 20
