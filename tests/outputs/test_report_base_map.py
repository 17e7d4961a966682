"""Land and water must lie where they are on the Earth, in every projection."""

import io

import geopandas
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from pyproj import Transformer

import kmeans_pg
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.style import LAND, WATER

TEXAS = [(-101, 33), (-96.3, 31.3)], [(-94.3, 27.3)]
# Places on land, places on water, and the CRS of a planar version.
CASES = {
    "Texas": (*TEXAS, None),
    "in feet": (*TEXAS, "EPSG:2277"),
    "Lake Michigan": ([(-89.3, 43.3), (-84.6, 43.3)], [(-87.1, 43.4), (-87.2, 42.3)], None),
    "Chukotka": ([(177, 67.3), (-178.5, 67.3)], [(-178, 62.3), (178, 61.3)], None),
    "degrees past 180": ([(177, 67.3), (181.5, 67.3)], [(182, 62.3)], "EPSG:4326"),
    "the South Pole": ([(100, -85), (-100, -85), (15, -78)], [(-170, -63), (33, -58)], None),
    "polar stereographic": ([(100, -85), (-100, -85), (15, -78)], [(-170, -63)], "EPSG:3031"),
    "the world": ([(10, 20), (-55, -10), (135, -25), (-100, 45)], [(-150, 5), (80, -20)], None),
    "the Pacific": ([(100, 40), (135, -25), (-55, -10), (-100, 45)], [(-170, -10)], None),
    "Web Mercator": ([(10, 20), (135, -25), (-100, 45)], [(-175, -40), (178, 20)], "EPSG:3857"),
    "as far as an antipode on land": (
        [(-65, -33), (115, -80)],
        [(-65, 30), (10, -15), (-139, -12)],
        None,
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("land", "water", "crs"), CASES.values(), ids=CASES)
def test_land_and_water_are_in_their_places(land, water, crs):
    places = np.array(land + water, float)
    if crs:
        places = np.transpose(Transformer.from_crs(4326, crs, always_xy=True).transform(*places.T))
    window = MapWindow(places, crs is None, crs)
    figure = window.chart("", "", "", lambda axes: None).figure(titled=False)
    figure.savefig(file := io.BytesIO(), format="png")
    image = imread(io.BytesIO(file.getvalue()))[::-1, :, :3]
    for i, (x, y) in enumerate(figure.axes[0].transData.transform(window.places).astype(int)):
        color = np.median(image[y - 3 : y + 4, x - 3 : x + 4], axis=(0, 1))
        assert color == pytest.approx(to_rgb(LAND if i < len(land) else WATER), abs=0.02), i


@pytest.mark.parametrize("crs", [None, "EPSG:32614", "IAU_2015:49900", 'LOCAL_CS["site"]'])
def test_a_plane_that_is_not_on_the_earth_has_no_base_map(crs):
    assert MapWindow(np.array([(1e12, 0), (2e12, 1e11)]), False, crs).base is None


@pytest.mark.parametrize(
    ("centre", "space", "words"),
    [
        ((-97.74, 30.27), "geodesic", "km from Austin (Texas, United States)"),
        ((-97.74, 30.27), "planar", "km from Austin (Texas, United States)"),
        ((-149.2, -17.0), "geodesic", "French Polynesia"),
    ],
)
def test_a_local_map_says_where_it_is(centre, space, words):
    places = np.random.default_rng(0).uniform(-0.02, 0.02, (60, 2)) + centre
    frame = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(*places.T), crs=4326)
    report = kmeans_pg.cluster(frame.to_crs(3857), k=2, algorithms="kmeans", space=space).report()
    assert words in report.sections[0].paragraphs[0]
    [axes] = report.figures["map-kmeans"].figure().axes
    assert any(text.get_text().endswith((" m", " km")) for text in axes.texts)
    assert len(axes.child_axes) == 1  # The map of its surroundings.
    assert ("Austin" in [text.get_text() for text in axes.texts]) == ("Austin" in words)
