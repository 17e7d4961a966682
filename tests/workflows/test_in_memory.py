"""`kmeans_pg.cluster`, and files and frames as the source of a run."""

from decimal import Decimal

import geopandas
import numpy as np
import pandas as pd
import psycopg
import pytest
import shapely

import kmeans_pg
from kmeans_pg.errors import DataError, KMeansPGError, NotFoundError, OptionError


@pytest.fixture
def frame():
    rng = np.random.default_rng(2)
    xy = np.repeat([[8, 47], [9, 46], [7, 46.5]], 40, axis=0) + rng.normal(0, 0.03, (120, 2))
    columns = {
        "sales": rng.uniform(1, 9, 120),
        "chain": ["a", "b"] * 60,
        "opened": pd.date_range("2024-03-01", periods=120, freq="7h", tz="Europe/Zurich"),
    }
    index = pd.Index([f"shop {i}" for i in range(120)], name="shop")
    found = geopandas.GeoDataFrame(columns, index, geometry=shapely.points(xy), crs=4326)
    found.loc["shop 3", "geometry"], found.loc["shop 4", "sales"] = None, np.nan
    found.loc["shop 5", "geometry"] = shapely.Point(0, 0)
    return found


@pytest.mark.parametrize(
    ("crs", "options"),
    [
        (4326, {"algorithms": "kmeans,dbscan,hdbscan,column:chain"}),
        (3857, {"features": "sales", "k": 3, "stability": 2}),
        (2056, {"space": "planar", "eps": "3km", "by": "chain", "weight": "sales"}),
        (4326, {"time": "opened", "within": "1d", "eps": "5km", "min_points": 3, "k": 2}),
    ],
)
def test_a_frame_gets_what_a_run_of_it_stores(db, sql, frame, crs, options):
    frame = frame.drop("shop 5").to_crs(crs) if crs == 2056 else frame.to_crs(crs)
    before = frame.copy()
    found, version = kmeans_pg.cluster(frame, **options), db.run("a", source=frame, **options)
    assert frame.equals(before) and found.labels.index.equals(frame.index)
    assert list(found.labels) == version.algorithms
    for name, labels in found.labels.items():
        query = """SELECT source_id, coalesce(cluster_id, -1) FROM kmeans.assignments
                   WHERE algorithm = %s"""
        assert labels.dropna().to_dict() == dict(sql(query, name))
        own, stored = (r.metrics[name] | {"seconds": 0} for r in (found, version))
        assert own == pytest.approx(stored, rel=1e-6)
    assert (found.recommended, found.n_skipped) == (version.recommended, version.n_skipped)
    assert found.report().figures.keys() == version.report().figures.keys()
    assert "The clusters" in found.report().html and "Silhouette" in str(found)


@pytest.mark.parametrize(
    "wkt",
    [
        "POLYGON((10 10, 12 11, 12 10, 10 11.02, 10 10))",
        "MULTIPOLYGON(((170 0, 180 0, 180 9, 170 9, 170 0)), "
        "((-180 0, -150 0, -150 9, -180 9, -180 0)))",
        "LINESTRING(179 5, -178 6)",
        "POLYGON((-100 0, 100 0, 100 20, -100 20, -100 0))",
        "POLYGON((-180 -90, 180 -90, 180 -70, -180 -70, -180 -90))",
    ],
)
def test_a_shape_stands_where_a_run_puts_it(db, sql, wkt):
    frame = geopandas.GeoDataFrame(geometry=[shapely.from_wkt(wkt)], crs=4326)
    x, y = kmeans_pg.cluster(frame, algorithms="kmeans").inputs.rows.locations[0]
    db.run("a", source=frame, algorithms="kmeans")
    query = "SELECT ST_Distance(geom::geography, ST_Point(%s, %s, 4326)) FROM kmeans.assignments"
    assert sql.value(query, x, y) < 1000


def test_an_index_with_repeats_and_no_crs_is_kept():
    points = shapely.points([(0, 0), (9, 9), (0, 1), (9, 8)])
    found = kmeans_pg.cluster(geopandas.GeoDataFrame(geometry=points).set_axis([7, 7, 1, 1]), k=2)
    a, b, *rest = found.labels.kmeans
    assert (rest, list(found.labels.index)) == ([a, b], [7, 7, 1, 1]) and a != b
    assert "taken as planar" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"where": "sales > 1"}, OptionError, "Filter the frame"),
        ({"features": "sale"}, NotFoundError, 'Did you mean "sales"'),
        ({"weight": "chain"}, DataError, "not numbers"),
        ({"time": "sales", "within": "1d"}, DataError, "not times"),
        ({"geometry": "chain"}, DataError, "no geometries"),
        ({"id": "chain"}, DataError, "not unique"),
    ],
)
def test_a_bad_option_for_a_frame_is_named(frame, options, error, words):
    with pytest.raises(error, match=words):
        kmeans_pg.cluster(frame, **options)


def test_a_file_is_loaded_and_clustered_and_then_refreshed_in_place(cli, db, sql, frame, tmp_path):
    frame.to_file(path := tmp_path / "shops.gpkg")
    cli("run", "shops", "--from", path, "-k", 3)
    sql("CREATE VIEW mine AS SELECT shop FROM shops")
    frame.iloc[90:].to_file(path, mode="w")
    cli("run", "shops", "--from", path, "--queue")
    assert sql.value("SELECT spec ->> 'source' FROM kmeans.jobs") == "public.shops"
    assert db.worker(once=True) == {"done": 1}
    assert (db.show("shops").n_points, db.show("shops").spec["k"], len(sql("TABLE mine"))) == (
        30,
        3,
        30,
    )


def test_a_table_of_the_users_is_never_overwritten_and_a_job_reads_no_file(
    db, sql, frame, tmp_path
):
    frame.to_file(path := tmp_path / "shops.gpkg")
    sql("CREATE TABLE shops AS SELECT 'mine' AS id")
    with pytest.raises(KMeansPGError):
        db.run("shops", source=path, k=5000)
    assert db.run("shops", source=path, k=3).spec["source"] == "public.shops_file"
    assert sql("TABLE shops") == [("mine",)]
    with pytest.raises(psycopg.Error, match="cannot read files"):
        sql("SELECT kmeans.submit('other', jsonb_build_object('from', %s::text))", str(path))


def columns_of(sql, table):
    query = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"""
    return dict(sql(query, table))


def test_a_column_that_the_file_lost_is_not_clustered_by_its_old_values(db, sql, frame):
    db.run("a", source=frame, features="sales", k=3)
    with pytest.raises(NotFoundError, match='"sales" is not in'):
        db.run("a", source=frame.drop(columns="sales"))
    db.run("a", source=frame)
    sql("CREATE VIEW mine AS SELECT shop, sales FROM a")
    with pytest.raises(DataError, match="sales is missing"):
        db.run("a", source=frame.drop(columns="sales"))
    assert sql("SELECT count(*), count(sales) FROM mine") == [(120, 0)]


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(sales="many", chain=1.5, opened=True),
        lambda frame: frame.drop("shop 5").to_crs(2056),
        lambda frame: frame.reset_index(drop=True),
        lambda frame: frame.set_axis(pd.Index(range(120), name="shop")),
        lambda frame: frame.set_axis(pd.Index(["twice"] * 120, name="shop")),
    ],
)
def test_the_table_of_a_changed_file_is_that_of_a_first_load(db, sql, frame, change):
    options = {"algorithms": "kmeans", "k": 2}
    db.run("a", source=frame, **options)
    oid = sql.value("SELECT 'a'::regclass::oid")  # Its grants go with it.
    for source in (change(frame), frame[["geometry"]].reset_index(drop=True)):
        sql("DROP TABLE IF EXISTS b")
        db.run("a", source=source, **options)
        db.load(source, into="b")
        assert columns_of(sql, "a") == columns_of(sql, "b")
        rows = "SELECT to_jsonb(t) - 'id' FROM {} AS t ORDER BY 1"
        assert sql(rows.format("a")) == sql(rows.format("b"))
    assert sql.value("SELECT 'a'::regclass::oid") == oid


def test_the_id_of_a_run_is_the_key_of_its_file(db, tmp_path):
    (path := tmp_path / "a.csv").write_text("site_id,visit,lon,lat\n1,a,8,47\n1,b,9,46\n")
    db.run("a", source=path, id="visit", algorithms="kmeans", k=1)
    assert db.run("a", source=path).spec["id"] == "visit"
    db.run("b", source=path, id="row_number", algorithms="kmeans", k=1)
    assert db.run("b", source=path).n_points == 2


def test_a_frame_is_not_sent_to_the_command_line(db, frame):
    with pytest.raises(DataError) as caught:
        db.run("a", source=frame.set_crs(None, allow_override=True))
    assert "db.load(" in caught.value.hint and "kmeans-pg" not in caught.value.hint


def test_columns_of_a_frame_are_read_as_a_load_reads_them(frame):
    frame = frame.assign(sales=frame.sales.round(), place=range(120))
    options = {"k": 3, "eps": "9km", "within": "2d"}
    plain = kmeans_pg.cluster(
        frame, features="sales", weight="place", time="opened", by="chain", **options
    )
    frame[0], frame[1] = frame.sales.astype("category"), frame.place.map(Decimal)
    frame["opened"], frame["chain"] = frame.opened.astype("category"), frame.chain.map(list)
    odd = kmeans_pg.cluster(
        frame, features="0", weight="1", time="opened", by="chain", id="chain,place", **options
    )
    assert odd.labels.equals(plain.labels)
    assert "kmeans.skipped" not in " ".join(odd.notes)


def test_a_local_plane_is_planar_and_another_planet_is_named(frame):
    local = frame.set_crs('LOCAL_CS["site",UNIT["metre",1]]', allow_override=True)
    assert kmeans_pg.cluster(local, k=3).spec["space"] == "planar"
    mars = frame.set_crs("IAU_2015:49900", allow_override=True)
    assert kmeans_pg.cluster(mars, k=3, space="planar").n_points > 100
    with pytest.raises(DataError, match="cannot be transformed to longitude and latitude"):
        kmeans_pg.cluster(mars, k=3)


def test_a_frame_says_that_height_is_ignored(frame):
    frame = frame.drop("shop 3")
    found = kmeans_pg.cluster(frame.set_geometry(frame.force_3d(range(119))), k=3)
    assert "Z values" in " ".join(found.notes)


def test_a_column_that_the_user_added_outlives_a_refresh(db, sql, frame):
    db.run("a", source=frame, algorithms="kmeans", k=2)
    sql("ALTER TABLE a ADD visited boolean; UPDATE a SET visited = true")
    db.run("a", source=frame.drop(columns="chain").iloc[1:])
    assert sql.value("SELECT count(visited) FROM a") == 119 and "chain" not in columns_of(sql, "a")
