from itertools import combinations

import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from shapely import box

from kmeans_pg.compute.maps.cells import dissolved_cells
from kmeans_pg.compute.neighbours import Neighbours, TooManyNeighboursError

POINTS = {
    "the world": lambda rng, n: np.column_stack(
        [rng.uniform(-180, 180, n), np.degrees(np.arcsin(rng.uniform(-1, 1, n)))]
    ),
    "the antimeridian": lambda rng, n: (rng.normal((180, 60), 3, (n, 2)) + 180) % 360 - 180,
    "the pole": lambda rng, n: rng.uniform((-180, 85), (180, 90), (n, 2)),
}


def of_shapes(shapes, geodesic=False, rook=False):
    shapes = np.array(shapes)
    centres = shapely.get_coordinates(shapely.centroid(shapes))
    return Neighbours(centres, shapes, geodesic=geodesic, rook=rook)


def as_set(pairs):
    return {tuple(sorted(pair)) for pair in pairs.tolist()}


def bricks(seed):
    """Rows of bricks of any length. Many borders have no common vertex, and some are corners."""
    rng = np.random.default_rng(seed)
    ends = [np.cumsum([0, *rng.integers(1, 4, 5)]) for _ in range(5)]
    return [box(xs[i], y, xs[i + 1], y + 1) for y, xs in enumerate(ends) for i in range(5)]


def unit_vectors(degrees):
    x, y = np.radians(degrees).T
    return np.column_stack([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("error", [0, 1e-4], ids=["exact", "with slivers"])
@pytest.mark.parametrize(("rook", "pattern"), [(False, "****T****"), (True, "****1****")])
def test_neighbours_are_those_of_the_exact_map(seed, error, rook, pattern):
    exact, rng = bricks(seed), np.random.default_rng(seed)
    expected = {
        (a, b) for a, b in combinations(range(25), 2) if exact[a].relate_pattern(exact[b], pattern)
    }
    drawn = [box(*one.bounds + rng.uniform(-error, error, 4)) for one in exact]
    assert as_set(of_shapes(drawn, rook=rook).touching) == expected


@pytest.mark.parametrize("rook", [False, True])
def test_holes_and_overlaps_make_neighbours_but_streets_and_narrow_shapes_part_them(rook):
    ring, core = box(0, 0, 3, 3) - box(1, 1, 2, 2), box(1, 1, 2, 2)
    overlapping = shapely.Polygon([(2.5, 0), (5, 1), (2.5, 3)])
    narrow = box(4, -1, 5.0001, 4) - overlapping
    behind, across_a_street = box(5.0001, 0, 8, 3), box(8.1, 0, 11, 3)
    found = of_shapes([ring, core, overlapping, narrow, behind, across_a_street], rook=rook)
    assert as_set(found.touching) == {(0, 1), (0, 2), (2, 3), (3, 4)}
    assert found.links.tolist() == [[5, 4]]


@pytest.mark.parametrize("rook", [False, True])
def test_shapes_touch_across_the_antimeridian(rook):
    shapes = [box(179, 0, 180, 1), box(-180, 0, -179, 1), box(-180, 1, -179, 2)]
    corner = set() if rook else {(0, 2)}
    assert as_set(of_shapes(shapes, True, rook).touching) == {(0, 1), (1, 2)} | corner
    assert as_set(of_shapes(shapes, False, rook).touching) == {(1, 2)}


def test_an_island_joins_the_nearest_coast_and_not_the_nearest_centre():
    mainland = [box(0, 0, 100, 1), *(box(x, 1, x + 1, 4) for x in range(6))]
    found = of_shapes([*mainland, box(8, 2, 9, 3)])
    assert found.links.tolist() == [[7, 0]]


def test_the_gap_to_an_island_is_measured_on_the_ground():
    """At 75° north, 2° of longitude are less than 1° of latitude."""
    coast = [box(3, 72, 4, 74), box(3, 74, 4, 76), box(0, 72, 3, 74)]
    shapes = [*coast, box(0, 75, 1, 75.5)]
    assert of_shapes(shapes, geodesic=True).links.tolist() == [[3, 1]]
    assert of_shapes(shapes).links.tolist() == [[3, 2]]


def test_too_many_overlaps_are_refused(monkeypatch):
    monkeypatch.setattr("kmeans_pg.compute.neighbours.contiguity.MOST_PAIRS", 1000)
    with pytest.raises(TooManyNeighboursError, match="overlap"):
        of_shapes(shapely.buffer(shapely.points(np.arange(200), 0), 500)).pairs  # noqa: B018


@pytest.mark.parametrize("where", POINTS)
def test_points_are_triangulated_on_the_globe(where):
    degrees = POINTS[where](np.random.default_rng(0), 40)
    found, xyz = as_set(Neighbours(degrees, None, geodesic=True).pairs), unit_vectors(degrees)
    # A Delaunay triangle has all other points on one side of its plane. The tolerance is for
    # the ellipsoid.
    triples = np.array(list(combinations(range(40), 3)))
    a, b, c = xyz[triples.T]
    normals = np.cross(b - a, c - a)
    heights = np.einsum("ijk,ik->ij", xyz - a[:, None], normals)
    heights /= np.abs(heights).max(axis=1, keepdims=True)
    empty = triples[np.minimum(heights.max(axis=1), -heights.min(axis=1)) < 1e-3]
    assert found <= {pair for triple in empty.tolist() for pair in combinations(triple, 2)}
    assert found >= as_set(np.transpose(minimum_spanning_tree(cdist(xyz, xyz)).nonzero()))
    assert len(found) > 2 * 40


@pytest.mark.parametrize("geodesic", [False, True])
@pytest.mark.parametrize("step", [(1, 0), (0, 1), (1e-5, 0)])
def test_points_in_a_row_are_each_joined_to_the_next(geodesic, step):
    found = Neighbours(np.arange(9)[:, None] * step + (3.0, 40), None, geodesic=geodesic)
    assert as_set(found.pairs) == {(i, i + 1) for i in range(8)}


def test_duplicates_are_one_area_and_a_piece_of_each_of_their_clusters():
    found = of_shapes([box(x, 0, x + 1, 1) for x in (0, 1, 1, 2, 3, 4)])
    assert found.area_of.tolist() == [0, 1, 1, 2, 3, 4]
    assert found.n_pieces(np.array([0, 0, 1, 0, -1, 0])) == 3
    assert found.n_pieces(np.full(6, -1)) == 0


@pytest.mark.parametrize("geodesic", [False, True])
@pytest.mark.parametrize("where", POINTS)
def test_each_point_lies_in_the_cells_of_its_own_cluster_alone(where, geodesic):
    rng = np.random.default_rng(1)
    degrees, labels = POINTS[where](rng, 150), rng.integers(3, size=150)
    zones = dissolved_cells(degrees, labels, 3, geodesic)
    assert shapely.is_valid(zones).all()
    inside = shapely.intersects_xy(zones, *degrees.T[..., None])
    assert (inside == (labels[:, None] == range(3))).all()
