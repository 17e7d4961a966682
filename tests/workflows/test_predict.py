import numpy as np
import psycopg
import pytest

from kmeans_pg.errors import DataError, OptionError


def in_sql(sql, table, algorithm):
    call = "kmeans.predict('a', geom, algorithm => %s, features => to_jsonb(t))"
    query = f"SELECT id::text, {call} FROM {table} AS t"
    return dict(sql(query, algorithm))


@pytest.mark.parametrize(
    "options",
    [
        {"eps": "9km"},
        {"features": "height", "eps": "60km"},
        {"features": "height", "location_share": 0, "eps": 0.02},
        {"space": "planar", "metric": "manhattan", "eps": 0.09},
    ],
    ids=str,
)
def test_python_and_sql_give_the_stored_labels_and_agree_on_new_points(db, sql, blobs, options):
    db.run("a", source="blobs", k=12, **options)
    sql("""CREATE TABLE near AS SELECT id, height + 9 AS height,
               ST_Transform(ST_Translate(geom, 0.15, -0.1), 3857) AS geom FROM blobs""")
    for algorithm in ("kmeans", "dbscan"):
        stored = dict(zip(map(str, range(303)), sql.labels("a", algorithm), strict=True))
        assert db.predict(f"a:{algorithm}", "blobs") == in_sql(sql, "blobs", algorithm) == stored
        assert db.predict(f"a:{algorithm}", "near") == in_sql(sql, "near", algorithm) != stored


def test_a_new_point_gets_the_centroid_that_postgis_finds_nearest(db, sql, blobs):
    db.run("a", source="blobs", k=9)
    sql.points("new", np.random.default_rng(2).uniform([-102, 27], [-93, 35], (100, 2)))
    nearest = sql("""
        SELECT id::text, (SELECT cluster_id FROM kmeans.clusters AS c WHERE algorithm = 'kmeans'
                          ORDER BY ST_Distance(c.geom::geography, new.geom::geography)
                              LIMIT 1) FROM new""")
    assert in_sql(sql, "new", "kmeans") == dict(nearest)


def test_ties_go_as_they_did_in_the_fit(db, sql):
    sql.points("grid", [(x, y) for x in range(7) for y in range(7)], srid=0)
    for seed in range(3):
        db.run("a", source="grid", k=4 + seed, metric="manhattan", seed=seed)
        assert list(in_sql(sql, "grid", "kmeans").values()) == sql.labels("a")


def test_a_version_with_no_srid_refuses_rows_that_have_one(db, sql, blobs):
    sql.points("plane", [(0, 0), (9, 9)], srid=0)
    db.run("a", source="plane", k=2)
    with pytest.raises(DataError, match="no SRID"):
        db.predict("a", "blobs")
    with pytest.raises(psycopg.Error, match="no SRID"):
        in_sql(sql, "blobs", "kmeans")


def test_dbscan_reaches_across_the_antimeridian_and_the_pole(db, sql):
    sql.points("t", [(179.95, 0), (179.96, 0), (0, 89.95), (1, 89.95)])
    db.run("a", source="t", k=1, eps="20km", min_points=2)
    sql.points("new", [(-179.95, 0), (180, 89.95), (-179, 0), (180.05, 0)])
    date_line, _, pole, _ = sql.labels("a", "dbscan")
    expected = {"0": date_line, "1": pole, "2": None, "3": date_line}
    assert db.predict("a:dbscan", "new") == in_sql(sql, "new", "dbscan") == expected


def test_what_cannot_be_placed_is_null_and_a_table_is_never_replaced(db, sql, blobs):
    db.run("a", source="blobs", k=3, features="height", algorithms="kmeans,column:side")
    sql("UPDATE blobs SET geom = NULL WHERE id = 0; UPDATE blobs SET height = NULL WHERE id = 1")
    found = db.predict("a", "blobs", where="id < 3", into="labelled")
    assert (
        found
        == dict(sql("TABLE labelled"))
        == in_sql(sql, "(SELECT * FROM blobs WHERE id < 3)", "kmeans")
    )
    assert (found["0"], found["1"], found["2"]) == (None, None, sql.labels("a")[2])
    with pytest.raises(DataError, match=r"already exists.*drop it"):
        db.predict("a", "not_even_read", into="labelled")
    with pytest.raises(OptionError, match="cannot label"):
        db.predict("a:column:side", "blobs")
    with pytest.raises(psycopg.Error, match='also clusters by "height"'):
        sql("SELECT kmeans.predict('a', ST_Point(0, 0, 4326))")
    with pytest.raises(psycopg.Error, match="swapped"):
        sql("""SELECT kmeans.predict('a', ST_Point(30, -97, 4326), features => '{"height": 1}')""")


@pytest.mark.parametrize("by", [None, "side"])
def test_a_result_of_only_noise_labels_nothing(db, blobs, by):
    db.run("a", source="blobs", algorithms="dbscan", eps="1m", by=by)
    assert set(db.predict("a", "blobs").values()) == {None}


@pytest.mark.parametrize("value", ["-Infinity", "-1e200", "NaN"])
def test_a_feature_that_a_run_would_skip_has_no_cluster(db, sql, blobs, value):
    db.run("a", source="blobs", k=3, features="height", algorithms="kmeans")
    query = "SELECT kmeans.predict('a', geom, features => jsonb_build_object('height', %s::text))"
    assert sql.value(f"{query} FROM blobs LIMIT 1", value) is None
