"""`kmeans_pg.cluster`, and files and frames as the source of a run."""

import geopandas
import numpy as np
import pandas as pd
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
    sql("SELECT kmeans.submit('other', jsonb_build_object('from', %s::text))", str(path))
    assert db.worker(once=True) == {"failed": 1}
    assert "cannot read files" in db.jobs()[-1]["error"]
