"""Any table or view, in any SRID, with any key; and the faults that other tools have with them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
from sqlalchemy import create_engine

import kmeans_pg
from kmeans_pg.errors import DataError, NotFoundError, OptionError
from kmeans_pg.store import packed_fetch, source
from tests.processes import finish, until

PAIRS = [(20, 0), (20.01, 0), (20, 60), (20.01, 60)]


def shapes(sql, *texts, kind="geometry"):
    sql(f"CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (START 0 MINVALUE 0), geom {kind})")
    sql(f"INSERT INTO t (geom) SELECT unnest(%s::text[])::{kind}", list(texts))


def places(sql, relation="assignments", order="source_id"):
    query = (
        f"SELECT ST_X(geom), ST_Y(geom) FROM kmeans.current_{relation} WHERE algorithm = 'kmeans'"
    )
    return np.array(sql(f"{query} ORDER BY {order}"))


@pytest.mark.parametrize(
    "geom",
    [
        "geom",
        "geom::geography",
        "geom::geography(Point)",
        "ST_Transform(geom, 3857)",
        "ST_Transform(geom, 3857)::geometry(Point, 3857)",
        "ST_Force3D(geom)",
        "ST_Multi(geom)",
        "CASE WHEN id % 2 = 0 THEN geom ELSE ST_Transform(geom, 32634) END",
    ],
)
def test_eps_is_metres_on_the_ground_however_points_are_stored(db, sql, geom):
    sql.points("pairs", PAIRS)
    sql(f"CREATE VIEW v AS SELECT id, {geom} AS shape FROM pairs")
    version = db.run("a", source="v", k=2, eps="1km", min_points=2)
    assert sql.labels("a", "dbscan") == [None, None, 0, 0]
    assert (version.srid, version.spec["space"]) == (4326, "geodesic")
    np.testing.assert_allclose(places(sql), PAIRS, atol=1e-7)


def test_swapped_axes_are_refused_with_the_row(db, sql):
    sql.points("t", [(10, 10), (30, -97)])
    with pytest.raises(DataError, match=r"Row 1 is at \(30 -97\).*swapped"):
        db.run("a", source="t", k=1)


@pytest.mark.parametrize("east", [-179.9, 180.1])
def test_the_antimeridian_splits_nothing(db, sql, east):
    sql.points("t", [(179.9, 0), (east, 0)])
    db.run("a", source="t", k=1, eps="25km", min_points=2)
    assert abs(places(sql, "clusters", "1")[0, 0]) == pytest.approx(180)
    assert sql.labels("a", "dbscan") == [0, 0]
    assert not sql.value(
        "SELECT bool_or(ST_Intersects(outline, ST_Point(0, 0, 4326))) FROM kmeans_store.clusters"
    )


def test_a_centroid_can_stand_on_the_pole(db, sql):
    sql.points("t", [(0, 89.9), (180, 89.9)])
    db.run("a", source="t", k=1, algorithms="kmeans")
    assert places(sql, "clusters", "1")[0, 1] == pytest.approx(90)
    assert sql.column("SELECT distance FROM kmeans.assignments") == pytest.approx(
        [11_169] * 2, abs=1
    )


def test_no_srid_is_planar_and_has_no_kilometres(db, sql):
    sql.points("t", [(0, 0), (3, 4)], srid=0)
    version = db.run("a", source="t", eps=5, min_points=2)
    assert (version.spec["space"], sql.labels("a", "dbscan")) == ("planar", [0, 0])
    with pytest.raises(OptionError, match="5km means nothing"):
        db.run("a", eps="5km")


def test_planar_lengths_follow_the_unit_of_the_projection(db, sql):
    sql.points("feet", [(0, 0), (3280, 0), (9000, 0), (12_281, 0)], srid=2277)
    version = db.run("a", source="feet", space="planar", eps="1km", min_points=2)
    assert (version.srid, sql.labels("a", "dbscan")) == (2277, [0, 0, None, None])


def test_rows_without_an_srid_do_not_mix_with_others(db, sql):
    shapes(sql, "POINT(1 1)", "SRID=4326;POINT(2 2)")
    with pytest.raises(DataError, match="mixes SRID 0"):
        db.run("a", source="t")


def test_unusable_rows_are_listed_with_their_reasons_and_are_never_noise(db, sql):
    sql.points("t", [(i, i) for i in range(8)], z=[1.0, 2.0, 3.0, 4.0, 5.0, None, np.nan, np.inf])
    sql(
        "UPDATE t SET geom = CASE id WHEN 0 THEN 'SRID=4326;POINT EMPTY'::geometry END WHERE id < 2"
    )
    version = db.run("a", source="t", k=2, features="z")
    assert sql("SELECT source_id, reason FROM kmeans.skipped ORDER BY 1") == [
        ("0", "empty geometry"),
        ("1", "no geometry"),
        ("5", "z is missing"),
        ("6", "z is missing"),
        ("7", "z is not finite"),
    ]
    assert (version.n_points, version.n_skipped, len(sql.labels("a", "dbscan"))) == (3, 5, 3)
    assert "Skipped 2 rows: z is missing. See kmeans.skipped." in version.notes


def test_shapes_are_clustered_by_their_centroids(db, sql):
    expected = {
        "MULTIPOINT(0 0, 2 0)": (1, 0),
        "LINESTRING(10 0, 10 4)": (10, 2),
        "POLYGON((20 0, 22 0, 22 2, 20 2, 20 0))": (21, 1),
        "GEOMETRYCOLLECTION(POINT(30 1))": (30, 1),
        "POLYGON((-170 40, 30 40, 30 60, -170 60, -170 40))": (-70, 50),
        "LINESTRING(179 5, -177 5)": (-179, 5),
        "TIN(((50 0, 53 0, 50 3, 50 0)))": (51, 1),
        "CIRCULARSTRING(39 0, 41 0, 39 0)": (40, 0),
        "MULTIPOLYGON(((178 -1, 180 -1, 180 1, 178 1, 178 -1)), "
        "((-180 -1, -179 -1, -179 1, -180 1, -180 -1)))": (179.5, 0),
    }
    shapes(sql, *(f"SRID=4326;{text}" for text in [*expected, "POLYGON EMPTY"]))
    assert db.run("a", source="t", k=2).n_skipped == 1
    np.testing.assert_allclose(places(sql), list(expected.values()), atol=0.01)


@pytest.mark.parametrize("stored", ["ST_Transform(geom, 3413)", "geom::geography"])
def test_a_shape_round_the_pole_stands_at_the_pole(db, sql, stored):
    shapes(sql, "SRID=4326;POLYGON((0 80, 90 80, 180 80, -90 80, 0 80))")
    sql(f"CREATE VIEW v AS SELECT id, {stored} AS geom FROM t")
    db.run("a", source="v", k=1)
    assert places(sql)[0, 1] > 87


def test_as_many_clusters_as_places_but_no_more(db, sql):
    sql.points("grid", [(x, y) for x in range(5) for y in range(5)])
    scores = db.run("a", source="grid", k=25).metrics["kmeans"]
    assert (scores["n_clusters"], scores["wcss"]) == (25, pytest.approx(0, abs=1e-9))
    sql.points("twins", [(i % 4, 0) for i in range(9)])
    with pytest.raises(DataError, match="4 unique points"):
        db.run("b", source="twins", k=5)
    assert [c["k"] for c in db.run("b", source="twins").candidates] == [2, 3, 4]


def test_one_row_is_enough(db, sql):
    sql.points("t", [(5, 5)])
    scores = db.run("a", source="t", stability=2).metrics
    assert (scores["kmeans"]["n_clusters"], scores["kmeans"]["silhouette"]) == (1, None)
    assert scores["dbscan"]["noise_share"] == 1


@pytest.mark.parametrize(
    ("columns", "key", "first"),
    [
        ("md5(id::text)::uuid AS code", "code", "cfcd2084-95d5-65ef-66e7-dff9f98764da"),
        ("DATE '2020-01-01' + id AS day", "day", "2020-01-01"),
        ("repeat('é;''', id) AS word", "word", ""),
        ("id / 2 AS a, id % 2 AS b", "a, b", "(0,0)"),
    ],
)
def test_any_key_becomes_text(db, sql, columns, key, first):
    sql.points("pairs", PAIRS)
    sql(
        f"""CREATE TABLE t AS SELECT {columns}, geom
            FROM pairs; ALTER TABLE t ADD PRIMARY KEY ({key})"""
    )
    db.run("a", source="t", k=2, algorithms="kmeans")
    ids = sql.column("SELECT source_id FROM kmeans.assignments ORDER BY ST_Y(geom), ST_X(geom)")
    assert (ids[0], len(set(ids))) == (first, 4)


def test_odd_names_stay_names(db, sql):
    sql.points("pairs", PAIRS)
    sql("""CREATE SCHEMA "My %s"; CREATE VIEW "My %s"."T""; {x} :y" AS
           SELECT id AS "I%d", geom AS "G {0}", id * 2 AS "Z'", '<b>%' AS "Name" FROM pairs""")
    for spelling in ('"My %s"."T""; {x} :y"', 'My %s.T"; {x} :y'):
        db.run(
            "a", source=spelling, id="I%d", features="Z'", where="\"Name\" LIKE '<%' -- {x}", k=2
        )
    assert sql("SELECT DISTINCT label, jsonb_object_keys(features) FROM kmeans.assignments") == [
        ("<b>%", "Z'")
    ]


@pytest.mark.parametrize(
    ("view", "options", "error", "words"),
    [
        ("*", {"source": "blob"}, NotFoundError, 'Did you mean "public.blobs"'),
        (
            "*",
            {"features": "heigh"},
            NotFoundError,
            'Column "heigh" is not in public.v. Did you mean "height"',
        ),
        ("*", {"weight": "name"}, DataError, "holds text, not numbers"),
        ("*", {"where": "side = west"}, DataError, "single quotes"),
        ("*", {"where": "1 / (id - 5) > 0"}, DataError, "Division by zero"),
        ("geom", {}, DataError, "no primary key"),
        ("id", {}, DataError, "no geometry"),
        ("id / 2 AS id, geom", {}, DataError, "not unique"),
        ("nullif(id, 7) AS id, geom", {}, DataError, "is NULL in 1"),
        ("repeat('x', 300) || id AS id, geom", {}, DataError, "over 255 bytes"),
        ("id, geom, geom AS other", {}, DataError, "--geometry: geom, other"),
        ("id, geom, id - 1 AS w", {"weight": "w"}, DataError, 'Row 0 has a negative "w"'),
        ("id, geom FROM blobs UNION ALL SELECT 1, NULL", {}, DataError, "not unique"),
        ("*", {"metric": "manhattan"}, OptionError, "planar"),
    ],
)
def test_a_source_that_cannot_be_used_says_why(db, sql, blobs, view, options, error, words):
    sql(f"CREATE VIEW v AS SELECT {view} FROM blobs")
    with pytest.raises(error, match=words):
        db.run("a", **{"source": "v", "k": 2} | options)
    assert db.versions() == []


def test_a_filter_cannot_write(db, sql, blobs):
    sql("CREATE FUNCTION wipe() RETURNS bool LANGUAGE sql AS 'DELETE FROM blobs; SELECT true'")
    for where in ("wipe()", "true) LIMIT 1) AS s; COMMIT; DELETE FROM blobs; SELECT (SELECT (1"):
        with pytest.raises(DataError, match="Cannot read"):
            db.run("a", source="blobs", where=where)
    assert sql.value("SELECT count(*) FROM blobs") == 303


def test_rows_are_read_in_pieces_up_to_a_limit(db, sql, blobs, monkeypatch):
    whole = db.run("whole", source="blobs", k=3)
    monkeypatch.setattr(packed_fetch, "PIECE", 30_000)
    assert db.run("pieces", source="blobs", k=3).digest == whole.digest
    monkeypatch.setattr(source, "MAX_POINTS", 302)
    with pytest.raises(DataError, match="more than 302 rows"):
        db.run("a", source="blobs")


def test_a_run_waits_for_a_reload_and_sees_all_of_it(db, sql, blobs):
    sql("""CREATE TABLE parted (LIKE blobs) PARTITION BY LIST (side);
           CREATE TABLE west PARTITION OF parted FOR VALUES IN ('west');
           CREATE TABLE east PARTITION OF parted DEFAULT;
           INSERT INTO parted TABLE blobs""")
    with ThreadPoolExecutor() as pool:
        sql("BEGIN; TRUNCATE west; INSERT INTO west SELECT * FROM blobs WHERE side = 'west'")
        running = pool.submit(db.run, "a", source="parted", k=3)
        until(lambda: sql("SELECT FROM pg_locks WHERE relation = 'west'::regclass AND NOT granted"))
        sql("COMMIT")
        assert running.result().n_points == len(blobs)


def test_text_stays_whole_whatever_the_encoding_of_a_callers_engine(url, sql):
    sql.points("towns", [(8, 47), (9, 48)], name=["Zürich", "Łódź"])
    engine = create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(url, client_encoding="latin1")
    )
    with kmeans_pg.connect(engine) as db:
        db.run("a", source="towns", id="name", k=1, algorithms=["kmeans"])
    engine.dispose()
    assert set(sql.column("SELECT source_id FROM kmeans.assignments")) == {"Zürich", "Łódź"}


def test_a_read_that_fails_at_once_ends_the_process_with_its_message_alone(spawn, blobs):
    assert "nope" in finish(spawn("run", "a", "--from", "blobs", "--where", "nope = 1"), status=1)
