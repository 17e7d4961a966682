import re
import sys
from collections import Counter
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
from matplotlib.image import imread
from psycopg.conninfo import conninfo_to_dict

import kmeans_pg
from kmeans_pg.errors import DatabaseError
from kmeans_pg.outputs.qgis import styles
from kmeans_pg.outputs.qgis.view import opening_view
from kmeans_pg.store import layers
from tests.headless import ask_qgis, needs_qgis

KINDS = {
    "Points": "points",
    "Centroids": "centroids",
    "Outlines": "outlines",
    "Territories": "territories",
    "Centroid paths": "paths",
    "Centroids by iteration": "history",
    "Changed cluster": "changes",
}


@pytest.fixture
def version(db, blobs):
    return db.run("a", source="blobs", k=3, eps="30km", init="random")


@pytest.fixture
def reader(db, version, make_role, monkeypatch):
    """A role that can only read. QGIS finds its password in the environment."""
    role = make_role()
    db.grant("a", role.name)
    monkeypatch.setenv("PGPASSWORD", role.password)
    return role


def xml_of(path):
    with ZipFile(path) as archive:
        return archive.read("project.qgs").decode()


def colours(sql, version, algorithm="kmeans"):
    query = "SELECT cluster_id, color FROM kmeans.clusters WHERE (version, algorithm) = (%s, %s)"
    return dict(sql(query, version, algorithm))


def painted(image):
    """The colours that fill at least a few dots' worth of an image."""
    pixels = (imread(image)[..., :3].reshape(-1, 3) * 255).round().astype(int) @ [65536, 256, 1]
    return {f"#{value:06x}" for value, count in Counter(pixels.tolist()).items() if count > 30}


@needs_qgis
def test_a_reader_opens_projects_that_follow_or_stay(db, sql, reader, tmp_path):
    with kmeans_pg.connect(reader.url) as theirs:
        theirs.qgis("a", tmp_path / "2.qgz")
        theirs.qgis("a@1", tmp_path / "1.qgz")
        theirs.qgis("a:dbscan", tmp_path / "dbscan.qgs")
    db.run("a", k=5, where="id > 9")
    *projects, dbscan = ask_qgis(
        *(("project", tmp_path / f"{n}.qgz", tmp_path / f"{n}.png") for n in (1, 2)),
        ("project", tmp_path / "dbscan.qgs", tmp_path / "dbscan.png"),
    )
    for number, project in enumerate(projects, 1):
        assert len(project["layers"]) == (9 if number == 1 else 11)
        assert project["crs"].startswith("Lambert azimuthal")
        assert project["ellipsoid"] == "EPSG:7030"
        assert project["opens_on_full_extent"]
        assert project["shown"] == ["Centroids", "Points", "Territories"]
        assert sorted(map(int, project["labels"])) == sorted(colours(sql, number))
        assert painted(tmp_path / f"{number}.png") >= set(colours(sql, number).values())
        for place, layer in project["layers"].items():
            group, title = place.split("/")
            algorithm = group.replace("-", "").lower()
            rows = f"SELECT 1 FROM kmeans.map_{KINDS[title]} WHERE (version, algorithm) = (%s, %s)"
            assert (layer["valid"], layer["crs"]) == (True, "EPSG:4326")
            assert layer["count"] == layer["fetched"] == len(sql(rows, number, algorithm))
            for cluster, color in colours(sql, 1, algorithm).items():
                assert layer["legend"][f"Cluster {cluster}"] == color
    assert dbscan["shown"] == ["Points", "Outlines"]
    assert dbscan["layers"]["DBSCAN/Points"]["legend"]["Noise"] == styles.GREY
    assert sql.value("SELECT DISTINCT color FROM kmeans.map_points WHERE role = 'noise'") == (
        styles.GREY
    )


@needs_qgis
def test_a_project_plays_each_iteration_and_repaints_for_a_new_version(
    db, url, sql, version, tmp_path
):
    db.qgis("a", path := tmp_path / "a.qgz")
    iterations = sql.column("SELECT DISTINCT iteration FROM kmeans.centroid_history ORDER BY 1")
    rerun = [sys.executable, "-m", "kmeans_pg", "run", "a", "-k", "5", "--db", url]
    frames, repainted = ask_qgis(
        ("animation", path, "Centroids by iteration", "iteration"),
        ("publishing", path, rerun, tmp_path / "a.png"),
    )
    assert [frame for frame in frames if frame] == [[i] * 3 for i in iterations]
    assert repainted
    assert painted(tmp_path / "a.png") >= set(colours(sql, 2).values())


@needs_qgis
def test_each_view_opens_from_the_browser_with_its_stored_style(db, sql, reader, tmp_path):
    names = db.qgis("a", tmp_path / "a.qgz", store_styles=True)
    address = " ".join(f"{key}={value}" for key, value in conninfo_to_dict(reader.url).items())
    sources = [f'{address} key=fid table="kmeans_layers"."{name}" (geom)' for name in names]
    (opened,) = ask_qgis(("layers", "postgres", sources))
    assert len(opened) == 11
    for name, layer in zip(names, opened, strict=True):
        assert (layer["valid"], layer["renderer"]) == (True, "categorizedSymbol")
        assert layer["fetched"] == len(sql(f"TABLE kmeans_layers.{name}"))


@needs_qgis
def test_users_text_stays_text_in_a_project_without_an_srid(db, sql, tmp_path):
    odd = "<b>\x01&'\\ [% 1 %]"
    sql.points("plan", [(0, 0), (0, 1), (9, 0), (9, 1)], srid=0, name=[odd] * 4)
    sql("""ALTER TABLE plan ADD "it's <\\>" text; UPDATE plan SET "it's <\\>" = name""")
    db.run("a", source="plan", algorithms=["column:it's <\\>"])
    db.qgis("a@1", tmp_path / "a.qgz")
    (project,) = ask_qgis(("project", tmp_path / "a.qgz", tmp_path / "a.png"))
    points = project["layers"]["column “it's <\\>”/Points"]
    assert points["fetched"] == 4
    assert points["tip"].startswith("<b>&lt;b>\x01&amp;'\\ [% 1 %]</b>")
    assert "<b>\ufffd&'\\ [ % 1 %]" in points["legend"]
    assert sql.value("SELECT color FROM kmeans.clusters") in painted(tmp_path / "a.png")


def test_a_project_names_only_public_relations_and_no_password(reader, tmp_path, monkeypatch):
    parts = conninfo_to_dict(reader.url)
    (services := tmp_path / "services").write_text(
        "[maps]\n" + "".join(f"{key}={value}\n" for key, value in parts.items())
    )
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    for target, ref in [(reader.url, "a"), ("service=maps", "a@1")]:
        with kmeans_pg.connect(target) as db:
            db.qgis(ref, tmp_path / "a.qgz", overwrite=True)
        text = xml_of(tmp_path / "a.qgz")
        assert not re.search(f"{reader.password}|password|kmeans_store", text)
        source = ElementTree.fromstring(text).findtext(".//datasource")
        assert (f"user='{reader.name}'" in source) == ("host=" in source) == (ref == "a")
        assert ("service='maps'" in source) == (ref == "a@1")


def test_storing_styles_leaves_the_users_own_and_their_default(db, sql, reader, tmp_path):
    db.qgis("a", tmp_path / "a.qgz", store_styles=True)
    sql("UPDATE layer_styles SET stylename = 'mine' WHERE f_table_name = 'a_kmeans_points'")
    mine = sql("SELECT l::text FROM layer_styles AS l WHERE stylename = 'mine'")
    db.qgis("a", tmp_path / "a.qgz", store_styles=True, overwrite=True)
    assert sql("SELECT l::text FROM layer_styles AS l WHERE stylename = 'mine'") == mine
    assert sql("SELECT count(*), count(*) FILTER (WHERE useasdefault) AS n FROM layer_styles") == [
        (12, 11)
    ]
    with (
        kmeans_pg.connect(reader.url) as theirs,
        pytest.raises(DatabaseError, match="layer_styles"),
    ):
        theirs.qgis("a", tmp_path / "b.qgz", store_styles=True)
    assert not (tmp_path / "b.qgz").exists()


def test_drop_takes_our_styles_along_and_no_others(db, sql, version, tmp_path):
    db.run("a_b", source="blobs", k=2)
    for name in ("a", "a_b"):
        db.qgis(name, tmp_path / f"{name}.qgz", store_styles=True)
    sql("UPDATE layer_styles SET stylename = 'mine' WHERE f_table_name = 'a_kmeans_points'")
    db.drop("a")
    left = sql.column("SELECT f_table_name FROM layer_styles")
    assert sorted(left) == sorted(
        ["a_kmeans_points", *sql.column("SELECT name FROM kmeans.layers")]
    )


def test_a_project_that_stays_lists_no_empty_layer(db, sql, version, tmp_path):
    db.run("a", k=5)
    names = db.qgis("a@1", tmp_path / "a.qgz")
    assert "a_kmeans_points" in names and "a_kmeans_changes" not in names


def test_a_window_found_from_few_points_still_holds_a_stray(db, sql, blobs, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "MOST_SAMPLED", 3)
    db.run("a", source="blobs", k=3, space="planar")
    db.qgis("a", path := tmp_path / "a.qgz")
    window = ElementTree.fromstring(xml_of(path)).find(".//DefaultViewExtent").attrib
    low, high = ([float(window[axis + end]) for axis in "xy"] for end in ("min", "max"))
    assert (blobs > low).all() and (blobs < high).all()
    assert (np.subtract(high, low) < 2 * np.ptp(blobs, axis=0)).all()


@pytest.mark.parametrize(
    ("inhabited", "edge"),
    [(range(-175, 180, 10), 180), ([*range(-175, -90, 10), *range(95, 180, 10)], 0),
     ([*range(25, 180, 10), -175], 330)],
    ids=["everywhere", "around the Pacific", "from Europe to Fiji"],
)  # fmt: skip
def test_the_edge_of_a_world_map_lies_where_no_points_are(inhabited, edge):
    places = [(x, y) for x in inhabited for y in range(-50, 70, 20)]
    places += [(x, -75) for x in range(-175, 180, 10) if edge]  # Antarctica goes all round.
    crs = opening_view(np.array(places, float), "EPSG:4326", True).crs
    assert (crs.coordinate_operation.params[0].value + 180) % 360 == edge


def test_the_command_refuses_to_overwrite_and_names_what_is_wrong(cli, version, tmp_path):
    path = tmp_path / "a.qgz"
    assert "11 layers" in cli("qgis", "a", "-o", path).stdout
    assert "--overwrite" in cli("qgis", "a", "-o", path, status=1).stderr
    assert "no version 7" in cli("qgis", "a@7", "-o", path, "--overwrite", status=1).stderr
    assert ".qgz or .qgs" in cli("qgis", "a", "-o", tmp_path / "a.txt", status=2).stderr
    assert "without @1" in cli("qgis", "a@1", "-o", path, "--store-styles", status=2).stderr
    assert "a_kmeans_points" in xml_of(path)


@pytest.mark.parametrize(
    ("places", "projection", "widest"),
    [
        ([(179, 52), (-179, 52)], "Lambert", 200e3),
        ([(0, -89), (120, -89), (-120, -89)], "Lambert", 300e3),
        ([(10, 50)], "Lambert", 3e3),
        ([(0, 0), (180, 0)], "Equal Earth", 40_000e3),
        ([(100, 0), (179, 0), (-179, 0), (-90, 0)], "Equal Earth", 20_000e3),
        ([(-100, 40), (10, 50), (150, -30)], "Equal Earth", 40_000e3),
    ],
)
def test_a_project_opens_on_its_data_anywhere_on_the_globe(places, projection, widest):
    crs, (west, south, east, north) = opening_view(np.array(places, float), "EPSG:4326", True)
    assert projection in crs.name
    assert 0 < east - west < widest
    assert 0 < north - south < widest
