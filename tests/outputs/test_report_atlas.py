import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from kmeans_pg.outputs.glossary import degrees, title_of
from kmeans_pg.outputs.qgis.view import opening_view
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.projection import Projection

places = st.lists(st.tuples(st.floats(-180, 180), st.floats(-90, 90)), min_size=1, max_size=6)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@given(places, st.booleans())
def test_every_point_gets_a_dot_inside_the_window(rows, geodesic):
    window = MapWindow(np.array(rows), geodesic)
    shares = window.shares(window.places)
    assert ((shares > 0.01) & (shares < 0.99)).all()
    assert window.chart("", "", "", lambda axes: None).figure().axes
    image = window.canvas.paint(["#ff0000"], np.zeros(len(rows), int))
    height, width, _ = image.shape
    for across, up in shares:
        assert image[int((1 - up) * height), int(across * width)].tolist() == [255, 0, 0, 255]


@pytest.mark.parametrize(
    "rows",
    [
        [(172.5, 52.9), (-179.9, 51.5), (-130, 55), (-156.8, 71.3)],
        [(0, -90), (10, -80), (170, -78), (-90, -75)],
        [(-97.001, 30), (-97, 30.001), (-97.002, 30.003)],
    ],
    ids=["across the antimeridian", "round a pole", "a few streets"],
)
def test_a_regional_map_keeps_ground_distances(rows):
    rows = np.array(rows, float)
    on_the_map = np.linalg.norm(np.diff(Projection(rows)(rows), axis=0), axis=1)
    assert on_the_map == pytest.approx(Geod(ellps="WGS84").line_lengths(*rows.T), rel=0.01)


def test_a_map_of_the_pacific_is_not_cut_through_it():
    rows = np.array([(100, -30), (179, 0), (-179, 0), (-70, 40)], float)
    projection = Projection(rows)
    assert not projection.is_regional
    assert (np.diff(projection(rows)[:, 0]) > 0).all()


def test_the_scale_bar_is_as_long_as_it_says():
    window = MapWindow(np.array([(-100.0, 30), (-96, 32)]), True)
    axes = window.chart("", "", "", lambda axes: None).figure().axes[0]
    (kilometres,) = (float(t.get_text()[:-3]) for t in axes.texts if t.get_text().endswith(" km"))
    metres = np.ptp(axes.lines[0].get_xdata()) * np.ptp(axes.get_xlim())
    assert metres == pytest.approx(kilometres * 1000)


@pytest.mark.parametrize(
    ("value", "name"), [(-97.5, "97.5°W"), (190, "170°W"), (-180, "180°"), (-1e-12, "0°")]
)
def test_longitudes_are_named_by_their_side(value, name):
    assert degrees(value, "EW") == name


def test_only_a_column_is_called_one():
    titles = list(map(title_of, ["kmeans", "optics", "column:state"]))
    assert titles == ["k-means", "optics", "column “state”"]


@pytest.mark.parametrize("geodesic", [True, False])
def test_a_remote_point_does_not_stretch_a_map(geodesic):
    town = np.random.default_rng(0).random((40, 2)) + np.array([10, 50])
    every = np.vstack([town, [(-150, -40)]])
    window = MapWindow(every, geodesic)
    assert np.array_equal(window.high, MapWindow(town, geodesic).high)
    chart = window.chart(
        "", "", "", lambda axes: window.dots(axes, ["r"], np.zeros(41, int), raised=every[:, 0] > 0)
    )
    assert chart.caption == "1 remote point lies outside the map." and chart.figure().axes
    views = (opening_view(rows, "EPSG:4326", geodesic) for rows in (town, every))
    assert len({view.extent for view in views}) == 1
