"""The names that owners give clusters."""

import csv
import json
import zipfile
from xml.etree import ElementTree

import psycopg
import pytest

import kmeans_pg
from kmeans_pg.errors import KMeansPGError
from tests.databases import Sql

ODD = "=1+1 <b>'Gulf' & \"Côte\"</b> $x$ [% 1 %]; --"
NAMED = """SELECT version, algorithm, cluster_id, name FROM kmeans.clusters
           WHERE name IS NOT NULL ORDER BY 1, 2, 3"""


def test_a_name_follows_its_id_and_changes_no_stored_result(db, sql, cli, blobs):
    db.run("a", source="blobs", k=3)
    stored, west = sql("TABLE kmeans_store.clusters"), sql.labels("a")[0]
    assert '"West"' in cli("name", "a", west, " West ").output
    assert sql("TABLE kmeans_store.clusters") == stored
    db.run("a", seed=5, where="id <> 7")
    assert sql(NAMED) == [(1, "kmeans", west, "West"), (2, "kmeans", west, "West")]
    assert f"{west} West" in cli("diff", "a@1", "a@2").output
    assert f"{west} West" in cli("compare", "a:dbscan", "a").output
    db.prune("a", keep=1)
    assert sql.value("SELECT kmeans.name('a', %s, 'Far west')", west) == "Far west"
    assert db.name("a:dbscan", 1, "Dense").names == {
        "kmeans": {west: "Far west"},
        "dbscan": {1: "Dense"},
    }
    cli("name", "a", west, "--remove")
    assert json.loads(cli("show", "a", "--json").stdout)["names"] == {"dbscan": {"1": "Dense"}}
    db.drop("a")
    db.run("a", source="blobs", k=3)
    assert sql(NAMED) == []


def test_a_name_shows_everywhere_as_text(db, sql, cli, blobs, tmp_path):
    db.run("a", source="blobs", k=3, algorithms="kmeans")
    version = db.name("a", west := sql.labels("a")[0], ODD)
    for kind in ("centroids", "outlines", "territories", "paths"):
        assert (
            sql.value(f"SELECT name FROM kmeans_layers.a_kmeans_{kind} WHERE fid = {west}") == ODD
        )
    points = "SELECT cluster_name FROM kmeans_layers.a_kmeans_points WHERE source_id = '0'"
    assert sql.value(points) == ODD
    assert set(version.to_geodataframe().cluster_name.dropna()) == {ODD}
    assert ODD[:30] in cli("show", "a").output
    page = version.report().html
    assert "&lt;b&gt;&#39;Gulf&#39;" in page and "<b>'Gulf'" not in page
    db.export("a", tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert {row["cluster_name"] for row in csv.DictReader(file)} == {"", "'" + ODD}
    db.qgis("a", tmp_path / "a.qgz")
    with zipfile.ZipFile(tmp_path / "a.qgz") as archive:
        project = ElementTree.fromstring(archive.read(archive.namelist()[0]))
    assert ODD.replace("[%", "[ %") in {entry.get("label") for entry in project.iter("category")}


def test_removing_a_name_restores_that_of_the_column(db, sql, blobs):
    db.run("a", source="blobs", algorithms="column:side")
    names = "SELECT name FROM kmeans.clusters ORDER BY cluster_id"
    before = sql.column(names)
    db.name("a", 0, "Mine")
    assert sql.column(names) == ["Mine", before[1]]
    db.name("a", 0, None)
    assert sql.column(names) == before


def test_only_the_owner_names_and_only_readers_see(db, sql, blobs, make_role):
    owner, reader, stranger = make_role(), make_role(), make_role()
    db.init(owner.name, reader.name, stranger.name)
    sql(f"GRANT SELECT ON blobs TO {owner.name}")
    with kmeans_pg.connect(owner.url) as own:
        own.run("a", source="blobs", k=3)
        own.grant("a", reader.name)
        own.name("a", 0, "First")
    with Sql(reader.url) as other, kmeans_pg.connect(reader.url) as shared:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="Only its owner"):
            other("SELECT kmeans.name('a', 0, 'Mine')")
        with pytest.raises(KMeansPGError, match="Only its owner"):
            shared.name("a", 0, None)
        assert other("DELETE FROM kmeans_store.names RETURNING name") == []
        assert other(NAMED) == [(1, "kmeans", 0, "First")]
    with Sql(stranger.url) as other:
        assert other("TABLE kmeans_store.names") == []


def test_bad_names_and_ids_are_refused_with_the_cause(db, cli, blobs):
    db.run("a", source="blobs", k=3)
    for cluster, text, cause in [
        (3, "x", "no cluster 3 from kmeans"),
        (2**40, "x", "not a cluster's id"),
        ("0", "x", "not a cluster's id"),
        (0, "x" * 101, "at most 100"),
        (0, "two\nlines", "one line"),
        (0, "a\0b", "must be text"),
        (0, "\udcff", "must be text"),
        (0, 7, "must be text"),
    ]:
        with pytest.raises(KMeansPGError, match=cause):
            db.name("a", cluster, text)
    assert "--remove" in cli("name", "a", 0, status=2).output
