"""The plugin, in one real QGIS, on one database with one worker."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from psycopg.conninfo import conninfo_to_dict

import kmeans_pg
from kmeans_pg.cli import cli as program
from kmeans_pg.outputs.qgis import sources
from kmeans_pg.spec import all_options, check_name
from tests.databases import Sql
from tests.headless import PYTHON, needs_qgis
from tests.plugin.session import Qgis, working
from tests.servers import url_with

CLUSTER, OPEN, COMPARE = (f"kmeans_pg:{name}" for name in ("cluster", "open", "compare"))
GIVEN = {"K": "3", "EPS": "30km"}
SUBMITTED = "Waiting for a worker|Clustering|Writing"


@pytest.fixture(scope="module")
def url(make_database, template):
    return make_database(template)


@pytest.fixture(scope="module")
def places(url):
    """Three round groups of 100, and 3 strays, with `group` 3. Also the table "My Places"."""
    rng = np.random.default_rng(1)
    centres = np.repeat([[-100, 30], [-97, 33], [-95, 29]], 100, axis=0)
    xy = np.vstack([centres + rng.normal(0, 0.15, (300, 2)), [[-102, 31], [-96, 35], [-93, 28]]])
    frame = gpd.GeoDataFrame(
        {
            "n": range(303),
            "group": np.arange(303) // 100,
            "name": [f"O'Place\\{i}" for i in range(303)],
        },
        geometry=gpd.points_from_xy(*xy.T),
        crs=4326,
    )
    with kmeans_pg.connect(url) as db:
        db.load(frame, into='"My Places"', id="n")
    return frame


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plugin")


@pytest.fixture(scope="module")
def geopackage(places, folder):
    places.to_crs(3083).to_file(path := folder / "places.gpkg", VERSION="1.3")
    return path


@pytest.fixture(scope="module")
def archive(url, folder):
    path, secret = folder / "kmeans_pg.zip", conninfo_to_dict(url).get("password", "a secret")
    arguments = ["qgis-plugin", "-o", str(path), "--db", url_with(url, password=secret)]
    assert "Install from ZIP" in CliRunner().invoke(program, arguments).output
    assert "password" not in ZipFile(path).read("kmeans_pg_qgis/declarations.json").decode()
    return path


@pytest.fixture(scope="module")
def qgis(url, archive, folder):
    with pytest.MonkeyPatch.context() as patch:
        if password := conninfo_to_dict(url).get("password"):
            patch.setenv("PGPASSWORD", password)
        with Qgis(folder) as qgis, working(url):
            qgis.parameters, qgis.connections = qgis.install(archive)
            yield qgis


def address(url, *left_out):
    return sources.connection({k: v for k, v in conninfo_to_dict(url).items() if k not in left_out})


def table(url):
    return f"""{address(url)} key='n' table="public"."My Places" (geom)"""


def succeeded(run):
    assert run["ok"], run["error"]
    return run


def spec_of(sql, analysis):
    return sql.value(
        "SELECT spec FROM kmeans.versions WHERE analysis = %s AND is_current", analysis
    )


def copies(sql, analysis):
    return sql.column("SELECT tablename FROM pg_tables WHERE tablename ~ %s", f"^{analysis}_copy")


def test_the_zip_needs_only_qgis_and_python_3_9(cli, tmp_path):
    path = tmp_path / "plugin.zip"
    cli("qgis-plugin", "-o", path, "--no-connection", "--db", "postgresql:///not_there")
    assert "--overwrite" in cli("qgis-plugin", "-o", path, status=1).output
    archive, imported = ZipFile(path), set()
    for name in (name for name in archive.namelist() if name.endswith(".py")):
        for node in ast.parse(archive.read(name), feature_version=(3, 9)).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(getattr(node, "module", node.names[0].name).partition(".")[0])
    assert imported - sys.stdlib_module_names == {"qgis", "kmeans_pg_qgis"}
    assert json.loads(archive.read("kmeans_pg_qgis/declarations.json"))["connection"] is None


@needs_qgis
def test_it_brings_a_connection_and_a_parameter_for_each_option(qgis):
    assert qgis.connections == ["kmeans_pg"]
    found = qgis.parameters["cluster"]
    assert {name for name in all_options() if name.upper() not in found} == {
        "source",
        "where",
        "geometry",
        "algorithms",
    }
    assert [found[name] for name in ("WEIGHT", "INIT", "EPS")] == ["field", "enum", "string"]


@needs_qgis
def test_a_geopackage_is_copied_clustered_styled_and_run_again(qgis, geopackage, db, sql):
    layer = qgis.open_layer(geopackage, "ogr", "Cafés 2")
    run = succeeded(qgis.run(CLUSTER, {"INPUT": layer, **GIVEN, "MIN_SIZE": 50, "OUTPUT": ""}))
    version = db.show("qgis_cafes_2@1")
    assert run["outputs"]["VERSION"] == version.ref
    assert version.verdict[:40] in run["log"]
    rows = qgis.features(run["outputs"]["OUTPUT"], "group", "kmeans", "dbscan")
    assert len({tuple(row) for row in rows[:300]}) == 3
    assert [row[2] for row in rows[300:]] == [None] * 3
    assert sql.value("SELECT min(label) FROM kmeans.assignments") == "O'Place\\0"
    points = qgis.tree()["qgis_cafes_2@1/k-means/Points"]
    query = (
        "SELECT cluster_id, color FROM kmeans.clusters WHERE analysis = %s AND algorithm = 'kmeans'"
    )
    colours = {f"Cluster {id_}": color for id_, color in sql(query, version.analysis)}
    assert colours.items() < points["legend"].items()
    assert points["count"] == 303

    succeeded(qgis.run(CLUSTER, {"INPUT": layer, "K": 4, "EPS": "30km", "DBSCAN": False}))
    assert spec_of(sql, "qgis_cafes_2")["min_size"] is None  # What the dialog shows is what runs.
    assert [name for name, entry in qgis.tree().items() if entry["shown"] and "/" in name] == [
        f"qgis_cafes_2@2/k-means/{kind}" for kind in ("Centroids", "Points", "Territories")
    ]
    assert not qgis.tree()["Cafés 2"]["shown"]
    assert copies(sql, "qgis_cafes_2") == ["qgis_cafes_2_copy"]
    db.drop("qgis_cafes_2")
    assert copies(sql, "qgis_cafes_2") == []


@needs_qgis
@pytest.mark.parametrize(
    ("name", "layer", "more", "count"),
    [
        ("whole", {}, {}, 303),
        ("filtered", {"subset": "\"group\" < 2 AND name LIKE 'O%'"}, {}, 200),
        ("selected", {"subset": '"group" < 2', "selection": "n >= 50"}, {}, 150),
        ("edited", {"deleted": "n < 10"}, {}, 293),
        ("calculated", {"calculated": {"twice": "n * 2 + 1"}}, {"WEIGHT": "twice"}, 303),
    ],
)
def test_a_table_is_read_in_place_if_it_has_what_qgis_shows(
    qgis, url, places, sql, name, layer, more, count
):
    given = {"INPUT": qgis.open_layer(table(url), "postgres", "x", **layer), "ANALYSIS": name}
    given |= GIVEN | more | {"OUTPUT": "", "LAYERS": 2}
    run = succeeded(qgis.run(CLUSTER, given, selected="selection" in layer))
    is_in_place = name in ("whole", "filtered")
    assert spec_of(sql, name)["source"] == (
        'public."My Places"' if is_in_place else f"public.{name}_copy"
    )
    assert sql.value("SELECT n_points FROM kmeans.versions WHERE analysis = %s", name) == count
    labels = qgis.features(run["outputs"]["OUTPUT"], "kmeans")
    assert len(labels) == count and [None] not in labels


@needs_qgis
def test_shapes_with_no_key_odd_fields_and_a_system_of_their_own(qgis, places, folder, sql):
    odd = {
        "xmin": places.n + 1.0,
        'a,"{}"': places.n % 7,
        "geom": "x",
        "fid": 1,
        " é" * 30: places.group,
    }
    squares = places.to_crs("+proj=laea +lat_0=31 +lon_0=-97").buffer(500, cap_style="square")
    frame = gpd.GeoDataFrame(odd | {"day": pd.Timestamp("2020-01-02 03:04")}, geometry=squares)
    frame.loc[0, "geometry"], frame.loc[1, "xmin"] = None, np.nan
    frame.to_file(folder / "odd.fgb", SPATIAL_INDEX=False)
    fields = {"WEIGHT": "xmin", "DESCRIBE": ['a,"{}"', "geom", "fid", "day"], "COLUMN": " é" * 30}
    layer = qgis.open_layer(folder / "odd.fgb", "ogr", "odd")
    succeeded(qgis.run(CLUSTER, {"INPUT": layer, **GIVEN, **fields, "MIN_POINTS": 5}))
    assert sorted(
        sql.column("SELECT source_id FROM kmeans.skipped WHERE analysis = 'qgis_odd'")
    ) == ["0", "1"]
    assert qgis.tree()["qgis_odd@1/k-means/Shapes"]["count"] == 301
    query = """SELECT ST_X(geom) FROM kmeans.assignments
               WHERE (analysis, source_id) = ('qgis_odd', '302')"""
    assert sql.column(query) == pytest.approx([-93] * 3)


@needs_qgis
def test_versions_are_opened_and_compared(qgis, geopackage, db):
    db.run("two", source='"My Places"', k=3, eps="30km")
    db.run("two", k=4, where="n >= 10")
    qgis.open_layer(geopackage, "ogr", "places")
    assert "two@2" in succeeded(qgis.run(OPEN, {"LAYERS": 1}))["log"]
    old = succeeded(qgis.run(OPEN, {"ANALYSIS": "two@1:dbscan", "OUTPUT": ""}))
    assert Counter(map(tuple, qgis.features(old["outputs"]["OUTPUT"], "role")))["noise",] == 3
    found = succeeded(qgis.run(COMPARE, {"FIRST": "two@1", "SECOND": "two", "OUTPUT": ""}))[
        "outputs"
    ]
    assert found["ADJUSTED_RAND"] == pytest.approx(db.compare("two@1", "two@2")["adjusted_rand"])
    changes = Counter(change for (change,) in qgis.features(found["OUTPUT"], "change"))
    assert changes == {"removed": 10, "changed": found["CHANGED"]}
    db.run("two", where="n >= 20")
    layers = qgis.tree()
    assert qgis.repainted() == [name for name in layers if name.startswith("two/")]
    assert layers["two/k-means/Points"]["count"] == 283
    assert layers["two@1/DBSCAN/Points"]["count"] == 303
    assert "two/k-means/Centroid paths" in layers
    assert "Cluster 3" in layers["Differences"]["legend"]
    assert 'Did you mean "two"?' in qgis.run(OPEN, {"ANALYSIS": "twoo"})["error"]
    assert "3, 2, 1" in qgis.run(OPEN, {"ANALYSIS": "two@9"})["error"]


@needs_qgis
@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"K": "many"}, "“Number of clusters” takes a whole number"),
        ({"ID": "group"}, "group"),
        ({"KMEANS": False, "DBSCAN": False}, "at least one algorithm"),
        ({"WEIGHT": "nmae"}, 'no field "nmae". Did you mean "name"?'),
        ({"CONNECTION": "kmeans"}, 'Did you mean "kmeans_pg"?'),
        ({"ANALYSIS": "a'; b"}, "cannot name an analysis"),
    ],
)
def test_a_failure_is_explained_and_leaves_nothing(qgis, geopackage, sql, given, error):
    run = qgis.run(CLUSTER, {"INPUT": qgis.open_layer(geopackage, "ogr", "bad"), **given})
    assert error in run["error"] and "Traceback" not in run["error"]
    assert copies(sql, "qgis_bad") == []
    assert sql("SELECT FROM kmeans.jobs WHERE finished_at IS NULL") == []


@needs_qgis
def test_the_users_own_tables_and_views_are_kept(qgis, geopackage, db, sql):
    sql("CREATE TABLE qgis_mine_copy AS SELECT 1 AS kept")
    succeeded(qgis.run(CLUSTER, {"INPUT": qgis.open_layer(geopackage, "ogr", "mine"), **GIVEN}))
    assert sql.value("SELECT kept FROM qgis_mine_copy") == 1
    sql("CREATE VIEW on_the_copy AS TABLE qgis_mine_copy_2")
    error = qgis.run(CLUSTER, {"INPUT": qgis.open_layer(geopackage, "ogr", "mine")})["error"]
    assert "view on_the_copy depends on" in error
    assert "Traceback" not in error and "SELECT" not in error
    db.drop("qgis_mine")
    assert sorted(copies(sql, "qgis_mine")) == ["qgis_mine_copy", "qgis_mine_copy_2"]


@pytest.fixture(scope="module")
def small(places, folder):
    """Two files of 12 features."""
    for name in "ab":
        places[::26].to_file(folder / f"{name}.geojson")
    return folder / "a.geojson", folder / "b.geojson"


def quickly(qgis, layer, selected=False, **given):
    given = {"INPUT": layer, "K": 3, "DBSCAN": False, "LAYERS": 2} | given
    return qgis.run(CLUSTER, given, selected=selected)


def version_of(run):
    return succeeded(run)["outputs"]["VERSION"]


@needs_qgis
def test_a_copy_that_is_renamed_or_read_by_another_analysis_is_kept(qgis, small, db, sql):
    layer = qgis.open_layer(small[0], "ogr", "stores")
    succeeded(quickly(qgis, layer))
    db.run("reader", source="qgis_stores_copy", id="fid", k=3, algorithms="kmeans")
    succeeded(quickly(qgis, layer))
    sql("ALTER TABLE qgis_stores_copy_2 RENAME TO qgis_stores_copy_2026")
    sql("CREATE TABLE qgis_stores_copy_2_old_0123abcd ()")
    comment = sql.value("SELECT obj_description('qgis_stores_copy_2026'::regclass)")
    sql(f"COMMENT ON TABLE qgis_stores_copy_2_old_0123abcd IS '{comment}'")  # Left by a crash.
    db.drop("qgis_stores")
    assert sorted(copies(sql, "qgis_stores")) == ["qgis_stores_copy", "qgis_stores_copy_2026"]


@needs_qgis
def test_a_selection_leaves_a_scheduled_analysis_on_its_table(qgis, url, places, db, sql):
    layer = qgis.open_layer(table(url), "postgres", "sites", "n % 26 = 0", "n < 250")
    assert [version_of(quickly(qgis, layer)) for _ in "12"] == ["qgis_sites@1", "qgis_sites@2"]
    db.schedule("qgis_sites", "0 0 29 2 *")
    assert version_of(quickly(qgis, layer, selected=True)) == "qgis_sites_selected@1"
    assert "has a schedule" in quickly(qgis, layer, selected=True, ANALYSIS="qgis_sites")["error"]
    assert spec_of(sql, "qgis_sites")["source"] == 'public."My Places"'


@needs_qgis
def test_a_default_name_stays_with_its_file(qgis, small):
    layers = [(small[0], ""), (small[1], ""), (small[0], "n > 0")]
    runs = [quickly(qgis, qgis.open_layer(path, "ogr", "points", only)) for path, only in layers]
    assert list(map(version_of, runs)) == ["qgis_points@1", "qgis_points_2@1", "qgis_points@2"]


def test_any_layer_name_gives_a_name_of_its_own():
    path = Path(kmeans_pg.__file__).with_name("qgis_plugin") / "names.py"
    of_analysis = runpy.run_path(str(path))["of_analysis"]
    layers = "Магазины", "学校", "学校 2", "Cafés", "x" * 40, "x" * 40 + "学"
    found = [of_analysis(layer, is_whole) for layer in layers for is_whole in (True, False)]
    assert len({check_name(f"{name}_999") for name in found}) == 12
    assert found[2] == f"qgis_{sha256('学校'.encode()).hexdigest()[:6]}"


@needs_qgis
def test_a_copy_is_private_and_outlasts_a_run_that_fails(qgis, url, small, make_role, sql):
    other, layer = make_role().name, qgis.open_layer(small[0], "ogr", "good", selection="n < 220")
    sql(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {other}")
    run = quickly(qgis, layer, DESCRIBE=["group"])
    sql(f"ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM {other}")
    assert version_of(run) == "qgis_good@1"
    assert not sql.value("SELECT has_table_privilege(%s, 'qgis_good_copy', 'SELECT')", other)
    assert "whole number" in quickly(qgis, layer, True, K="abc", ANALYSIS="qgis_good")["error"]
    with Sql(url) as holder, holder.connection.transaction():  # The job cannot publish.
        holder("SELECT pg_advisory_xact_lock(hashtextextended('kmeans_pg analysis qgis_good', 0))")
        given = {"INPUT": layer, **GIVEN, "ANALYSIS": "qgis_good"}
        assert not qgis.run(CLUSTER, given, selected=True, cancel_at=SUBMITTED)["ok"]
    assert copies(sql, "qgis_good") == ["qgis_good_copy"]
    assert sql.value('SELECT count("group") FROM qgis_good_copy') == 12


@needs_qgis
def test_cancel_ends_the_copy(qgis, url, geopackage, sql):
    given = {"INPUT": qgis.open_layer(geopackage, "ogr", "halted"), **GIVEN}
    with Sql(url) as other, other.connection.transaction():
        other("LOCK spatial_ref_sys")
        assert not qgis.run(CLUSTER, given, cancel_at="Copying")["ok"]
    assert copies(sql, "qgis_halted") == []
    assert sql("SELECT FROM kmeans.jobs WHERE analysis = 'qgis_halted'") == []


@needs_qgis
def test_cancel_ends_the_job(qgis, url, places, sql):
    slow = qgis.open_layer(table(url), "postgres", "slow")
    with Sql(url) as other, other.connection.transaction():  # The job cannot publish.
        other("SELECT pg_advisory_xact_lock(hashtextextended('kmeans_pg analysis qgis_slow', 0))")
        run = qgis.run(CLUSTER, {"INPUT": slow, **GIVEN}, cancel_at=SUBMITTED)
        assert not run["ok"]
        assert (
            sql.value("SELECT state FROM kmeans.jobs WHERE analysis = 'qgis_slow'") == "cancelled"
        )


@needs_qgis
def test_an_ordinary_role_with_its_password_in_the_auth_store(
    qgis, url, geopackage, make_role, db, sql
):
    role = make_role()
    qgis.save_connection("theirs", address(url, "user", "password"), role.name, role.password)
    layer = qgis.open_layer(geopackage, "ogr", "taken")
    db.run("qgis_taken", source='"My Places"', k=2, algorithms="kmeans")
    given = {"INPUT": layer, **GIVEN, "CONNECTION": "theirs"}
    assert f"init --analyst {role.name}" in qgis.run(CLUSTER, given)["error"]
    db.init(role.name)
    assert f"CREATE SCHEMA AUTHORIZATION {role.name}" in qgis.run(CLUSTER, given)["error"]
    sql(f"CREATE SCHEMA AUTHORIZATION {role.name}")
    succeeded(qgis.run(CLUSTER, given))
    assert spec_of(sql, "qgis_taken_2")["source"] == f"{role.name}.qgis_taken_2_copy"
    points = qgis.tree()["qgis_taken_2@1/k-means/Points"]
    assert points["count"] == 303
    assert "authcfg=" in points["source"] and role.password not in points["source"]


@needs_qgis
def test_a_database_that_cannot_serve_says_why(
    qgis, url, geopackage, make_database, template, folder
):
    layer = qgis.open_layer(geopackage, "ogr", "places")
    for uri, error in [
        (address(make_database(template)), "No worker is running"),
        (address(make_database()), "kmeans-pg init"),
        (f"host={folder} dbname=kmeans", "kmeans-pg db start"),
    ]:
        qgis.save_connection("other", uri)
        assert error in qgis.run(CLUSTER, {"INPUT": layer, "CONNECTION": "other"})["error"]


@needs_qgis
def test_a_model_uses_its_output(qgis, geopackage, folder):
    output = qgis.write_model(model := folder / "noise.model3")
    given = {"places": qgis.open_layer(geopackage, "ogr", "places"), output: ""}
    run = succeeded(qgis.run(model, given))
    assert qgis.features(run["outputs"][output], "n") == [[300], [301], [302]]


@needs_qgis
def test_qgis_process_runs_it(qgis, geopackage, folder):
    program = shutil.which("qgis_process", path=Path(PYTHON).parent)
    path = {"PATH": f"{Path(PYTHON).parent}{os.pathsep}{os.defpath}"}  # To its own Python.

    def call(*words):
        command = [program, *words]
        return subprocess.run(command, env=qgis.environment | path, capture_output=True, text=True)

    if not program or call("--version").returncode:
        pytest.skip("qgis_process is missing, or does not start")
    given = {
        "INPUT": geopackage,
        **GIVEN,
        "KMEANS": "false",
        "HDBSCAN": "true",
        "OUTPUT": folder / "o.gpkg",
    }
    done = call("run", CLUSTER, "--", *(f"{name}={value}" for name, value in given.items()))
    assert done.returncode == 0, done.stderr
    assert "qgis_places@1" in done.stdout
    assert gpd.read_file(folder / "o.gpkg")[["dbscan", "hdbscan"]].nunique().tolist() == [3, 3]
