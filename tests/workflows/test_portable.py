"""A GeoPackage's own project, its base maps and its print layout, in a real QGIS."""

import numpy as np
from matplotlib.image import imread
from pyproj import CRS, Transformer

from kmeans_pg.outputs.qgis.base_maps import LAND
from tests.headless import ask_qgis, needs_qgis

pytestmark = needs_qgis

ODD = "<b>Gulf</b> & 'co' [% 1 %]"


def uri(path):
    return f"geopackage:{path}?projectName=a"


def test_a_moved_geopackage_opens_and_prints_with_no_database(db, sql, blobs, tmp_path):
    version = db.run("a", source="blobs", k=3, eps="30km", where="name <> '[% 7 %]'")
    db.name("a:dbscan", 0, ODD)
    db.name("a:kmeans", 0, ODD)
    sizes = dict(sql("SELECT cluster_id, size FROM kmeans.clusters WHERE algorithm = 'dbscan'"))
    counts = db.export("a", tmp_path / "a b.gpkg")
    db.drop("a")
    (tmp_path / "elsewhere").mkdir()
    path = (tmp_path / "a b.gpkg").rename(tmp_path / "elsewhere" / "a b.gpkg")

    project, pages = ask_qgis(
        ("project", uri(path), tmp_path / "a.png"), ("printed", uri(path), tmp_path / "a.pdf")
    )
    assert [layer["valid"] for layer in project["layers"].values()] == [True] * len(counts)
    assert sorted(each["fetched"] for each in project["layers"].values()) == sorted(counts.values())
    assert sorted(project["labels"]) == ["1", "2", ODD]
    assert project["label_fonts"] == [[True, True]] * 3  # The system's own, in bold.
    assert project["base_maps"].pop("OpenStreetMap") == [True, False]
    assert list(project["base_maps"].values()) == [[True, True]] * 3
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")

    titles = {"kmeans": "a: k-means", "dbscan": "a: DBSCAN"}
    assert pages[0]["Title"] == titles[version.featured]
    page = next(page for page in pages if page["Title"] == titles["dbscan"])
    assert page["legend"] == [
        f"<b>Gulf</b> & 'co' [ % 1 … ({sizes[0]})",
        *(f"Cluster {i} ({sizes[i]})" for i in (1, 2)),
        f"Noise ({303 - sum(sizes.values())})",
    ]
    assert "303 rows of public.blobs where name <> '[ % 7 %]'" in page["Summary"]
    assert page["Verdict"] == version.verdict.partition(" Next, ")[0]
    assert page["layers"] == ["Points", "Outlines", "Countries", "States", "Land"]
    assert 50_000 <= page["segment"][0] <= 200_000 and page["segment"][1] == "km"


def test_a_live_layout_shows_its_words_only_beside_their_own_version(db, sql, tmp_path):
    sql.points("plan", np.random.default_rng(0).random((200, 2)), srid=0)
    db.run("a", source="plan", k=2, algorithms="kmeans")
    db.qgis("a", tmp_path / "old.qgz")
    db.run("a", k=40, where="'[% 1 %]\\' <> ''")
    db.qgis("a", tmp_path / "new.qgz")
    (old,), (new,) = ask_qgis(
        *(("printed", tmp_path / f"{n}.qgz", tmp_path / f"{n}.pdf") for n in ("old", "new"))
    )
    assert (old["Verdict"], "another version" in old["Summary"]) == ("", True)
    assert "40 clusters in 200 rows of public.plan where '[% 1 %]\\' <> ''." in new["Summary"]
    assert new["legend"][30].startswith("10 smaller clusters") and new["legend_fits"]
    assert new["layers"] == ["Centroids", "Points", "Territories"]  # It is nowhere on Earth.
    assert 0.1 <= new["segment"][0] <= 0.25


def test_a_map_of_the_pacific_is_whole_and_labels_keep_to_their_points(db, sql, tmp_path):
    russia = [(x, y) for x in range(30, 181, 10) for y in (55, 65)]
    fiji = [(x, y) for x in (178, 179, -179, -178) for y in (-17, -19)]
    sql.points("far", [*russia, *fiji, *((x, -75) for x in range(-175, 180, 10))])
    db.run("a", source="far", k=5, algorithms="kmeans")
    db.export("a", path := tmp_path / "a.gpkg")
    (project,) = ask_qgis(("project", uri(path), tmp_path / "a.png"))
    assert project["crs"] == "Equal Earth projection, centred on 150°E"
    assert len(project["labels"]) == 5 and max(project["label_offsets"]) < 15

    image, (west, south, east, north) = imread(tmp_path / "a.png"), project["extent"]
    onto = Transformer.from_crs(4326, CRS(proj="eqearth", lon_0=150), always_xy=True).transform

    def colour(*place):
        x, y = onto(*place)
        row, column = (north - y) / (north - south) * 700, (x - west) / (east - west) * 900
        return "#" + bytes(round(255 * c) for c in image[int(row), int(column), :3]).hex()

    assert colour(-100, 40) == LAND
    # Greenland and Antarctica's cluster cross the edge, and are not drawn across the map.
    assert colour(-140, 77) == colour(-120, -55) == "#ffffff"
