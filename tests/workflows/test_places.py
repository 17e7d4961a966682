"""Where a row is placed, and which rows have no place: in runs and in both kinds of predict."""

import re
import shlex
import uuid

import numpy as np
import psycopg
import pytest
from pyproj import Geod

import kmeans_pg
from kmeans_pg.errors import DataError
from tests.databases import Sql
from tests.servers import url_with

TOWN = np.random.default_rng(3).normal([-98, 31], 0.1, (24, 2))
GLOBE = [(x + d / 100, y) for x in range(-170, 180, 40) for y in (-50, 45) for d in range(9)]
GEOCODE = "at (0 0), probably a failed geocode"
ONLY = {"algorithms": "kmeans"}


def table(sql, shapes, stored="geom", srid=4326):
    sql(
        f"""CREATE TABLE t AS SELECT n - 1 AS id, {stored} AS geom
            FROM unnest(%s::text[]) WITH ORDINALITY AS given(wkt, n),
                 ST_GeomFromText(wkt, {srid}) AS geom""",
        list(shapes),
    )


def points(rows):
    return [f"POINT({x} {y})" for x, y in rows]


def skipped(sql):
    return dict(sql("SELECT source_id::int, reason FROM kmeans.skipped"))


def predicted(db, sql, source="t"):
    """What both kinds of predict say."""
    found = db.predict("a", source)
    assert found == dict(sql(f"SELECT id::text, kmeans.predict('a', geom) FROM {source}"))
    return {int(id_): cluster for id_, cluster in found.items() if cluster is not None}


def placed(db, sql, k=1, **options):
    """The locations that a run stores. Both kinds of predict must give its clusters."""
    db.run("a", source="t", k=k, **ONLY, **options)
    rows = sql("""SELECT source_id::int, cluster_id, ST_X(geom), ST_Y(geom)
                  FROM kmeans.current_assignments ORDER BY 1""")
    assert predicted(db, sql) == {row[0]: row[1] for row in rows}
    return np.array([row[2:] for row in rows])


def metres(found, expected):
    return Geod(ellps="WGS84").inv(*np.transpose(found), *np.transpose(list(expected)))[2]


@pytest.mark.parametrize(
    ("stored", "space"),
    [("geom", "geodesic"), ("geom", "planar"), ("geom::geography", "geodesic")],
)
def test_invalid_polygons_are_repaired(db, sql, stored, space):
    expected = {
        "POLYGON((20 0, 22 1, 22 0, 20 1.01, 20 0))": (20.993, 0.503),
        "POLYGON((30 0, 32 1, 32 0, 30 1, 30 0))": (31, 0.5),
        "POLYGON((40 0, 42 0, 41 0, 40 0))": (41, 0),
        "POLYGON((45 1, 45 1, 45 1, 45 1))": (45, 1),
        "MULTIPOLYGON(((50 0, 53 0, 53 1, 50 1, 50 0)), ((50 0, 51 0, 51 1, 50 1, 50 0)))": (
            51.5,
            0.5,
        ),
        "GEOMETRYCOLLECTION(POINT(0 9), POLYGON((60 0, 62 1, 62 0, 60 1.01, 60 0)))": (
            60.993,
            0.503,
        ),
        "GEOMETRYCOLLECTION(POLYGON EMPTY, LINESTRING(70 0, 72 0))": (71, 0),
        "LINESTRING(80 1, 80 1)": (80, 1),
    }
    table(sql, expected, stored)
    found = placed(db, sql, k=len(expected), space=space)
    np.testing.assert_allclose(found, list(expected.values()), atol=0.003)


@pytest.mark.parametrize("space", ["geodesic", "planar"])
def test_geography_has_great_circles_for_edges(db, sql, space):
    shapes = [
        "LINESTRING(2.5 49, -123 49)",
        "MULTILINESTRING((140 36, -150 61), (-150 61, -74 41))",
        "POLYGON((10 50, 100 50, 60 70, 10 50))",
        "POLYGON((160 -50, -150 -50, -150 -30, 160 -30, 160 -50))",
        "MULTIPOINT(-60 -60, 40 -60)",
        "POINT(-60 49)",
    ]
    table(sql, shapes, "geom::geography")
    centroids = sql("""SELECT ST_X(c::geometry), ST_Y(c::geometry)
                       FROM t, ST_Centroid(geom) AS c ORDER BY id""")
    assert metres(placed(db, sql, k=len(shapes), space=space), centroids).max() < 1


def test_holes_and_parts_of_a_geography_count_by_their_area(db, sql):
    expected = {
        "POLYGON((10 -1, 12 -1, 12 1, 10 1, 10 -1), "
        "(10.2 -.5, 11.2 -.5, 11.2 .5, 10.2 .5, 10.2 -.5))": (11.1, 0),
        "MULTIPOLYGON(((179 -1, 180 -1, 180 1, 179 1, 179 -1)), "
        "((-178 -1, -175 -1, -175 1, -178 1, -178 -1)))": (-177.5, 0),
    }
    table(sql, expected, "geom::geography")
    assert metres(placed(db, sql), expected.values()).max() < 500


def box(west, south, east, north):
    return f"(({west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}))"


SPLIT = f"MULTIPOLYGON({box(100, -10, 180, 10)}, {box(-180, -10, -60, 10)})"
WIDE = {
    SPLIT: (-160, 0),
    "POLYGON((100 -9, 175 -9, -175 -9, -60 -9, -60 9, -175 9, 175 9, 100 9, 100 -9))": (-160, 0),
    f"POLYGON{box(100, 0, 300, 20)}": (-160, 10),
    f"MULTIPOLYGON({box(250, 0, 360, 20)}, {box(0, 0, 90, 20)})": (-10, 10),
    f"POLYGON{box(350, 0, 20, 20)}": (5, 10),
    f"POLYGON{box(-180, -20, 180, 30)}": (0, 5),
    "LINESTRING(140 30, -120 40)": (-170, 35),
    "LINESTRING(170 5, 180 5, -180 5, -160 5)": (-175, 5),
    f"POLYGON{box(-180, 70, 180, 90)}": (0, 90),
    f"POLYGON{box(0, -80, 360, -70)}": (0, -90),
    "POLYGON((45 75, 135 75, -135 75, -45 75, 45 75))": (0, 90),
}


@pytest.mark.parametrize("srid", [4326, 4269, 0])
def test_wide_shapes_stand_in_their_middle(db, sql, srid):
    table(sql, WIDE, srid=srid)
    assert metres(placed(db, sql, k=6, space="geodesic"), WIDE.values()).max() < 5000


@pytest.mark.parametrize("srid", [3857, 3832, 6933])
def test_a_wide_shape_stands_there_in_any_projection(db, sql, srid):
    table(sql, [SPLIT], f"ST_Transform(geom, {srid})")
    assert metres(placed(db, sql), [(-160, 0)]).max() < 1


@pytest.mark.parametrize("shape", ["geom", "ST_Expand(geom, 50)"])
def test_a_row_that_cannot_be_transformed_is_skipped(db, sql, shape):
    good = np.random.default_rng(4).uniform([3e5, 3e6], [7e5, 4e6], (1200, 2))
    good = good if shape == "geom" else good[:20]
    bad = [(1e9, 1e9), (5e7, 4e6), (5e5, 6e7), (5e5, -99999999)]
    table(sql, points([*bad, *good]), shape, srid=32615)
    expected = sql("""SELECT ST_X(p), ST_Y(p)
                      FROM (SELECT * FROM t ORDER BY id OFFSET 4) AS good,
                           ST_Centroid(ST_Transform(geom, 4326)) AS p""")
    np.testing.assert_array_equal(placed(db, sql, k=2), expected)
    assert skipped(sql) == dict.fromkeys(range(4), "coordinates cannot be transformed")


def test_a_worker_skips_such_a_row_for_the_owner(db, sql, make_role):
    owner = make_role()
    db.init(owner.name)
    shapes = ["LINESTRING(5e7 4e6, 5e7 5e6)", *points([(5e7, 4e6), (5e5, 4e6)])]
    table(sql, shapes, srid=32615)
    sql(f"GRANT SELECT ON t TO {owner.name}")
    with Sql(owner.url) as own:
        own("""SELECT kmeans.submit('a', '{"source": "t", "k": 1}')""")
    db.worker(once=True)
    assert skipped(sql).keys() == {0, 1}


def test_a_row_beyond_the_projection_of_a_version_has_no_cluster(db, sql):
    table(sql, points(TOWN), "ST_Transform(geom, 32614)")
    db.run("a", source="t", k=1, space="planar", **ONLY)
    sql.points("new", [(-98, 31), (-9, 0)])
    assert predicted(db, sql, "new") == {0: 0}


def test_an_unknown_srid_is_named(db, sql):
    table(sql, points(TOWN), srid=998)
    with pytest.raises(DataError, match=r"SRID \(998\)"):
        db.run("a", source="t")


def test_one_impossible_latitude_is_skipped(db, sql):
    table(sql, points([(9, 95), *TOWN + np.array([107, 17])]))
    db.run("a", source="t", k=1, **ONLY)
    assert skipped(sql) == {0: "longitude or latitude is out of range"}
    assert db.predict("a", "t")["0"] is None
    with pytest.raises(psycopg.Error, match="swapped"):  # It sees a table of one row.
        sql("SELECT kmeans.predict('a', geom) FROM t")


@pytest.mark.parametrize(
    "longitudes", [np.linspace(-90.1, -70, 50), [*range(40), 100, 120, 140]], ids=["near", "many"]
)
def test_a_swapped_table_is_refused_though_few_rows_show_it(db, sql, longitudes):
    table(sql, points((35, x) for x in longitudes))
    with pytest.raises(DataError, match="swapped"):
        db.run("a", source="t")


ZERO_IN_FEET = "CASE WHEN n = 1 THEN ST_Point(0, 0, 2277) ELSE ST_Transform(geom, 2277) END"


@pytest.mark.parametrize(
    ("others", "n", "stored", "space"),
    [
        (TOWN, 1, "geom", None),
        (TOWN, 40, "geom::geography", None),
        ([*TOWN, (0.01, 0), (0, 31)], 3, "geom", "planar"),
        (TOWN, 2, ZERO_IN_FEET, None),
        (TOWN, 2, ZERO_IN_FEET, "planar"),
        (GLOBE, 9, "geom", None),
    ],
)
def test_failed_geocodes_are_skipped(db, sql, others, n, stored, space):
    table(sql, points([*[(0, 0)] * n, *others]), stored)
    assert len(placed(db, sql, k=2, space=space)) == len(others)
    assert skipped(sql) == dict.fromkeys(range(n), GEOCODE)


@pytest.mark.parametrize(
    ("others", "srid"),
    [
        ([(x, y) for x in range(6) for y in range(6)], 4326),
        (GLOBE, 4326),
        ([*TOWN, (0.02, 0), (0, 0.03)], 4326),
        (TOWN, 0),
    ],
    ids=["corner of a grid", "global", "small cluster", "no SRID"],
)
def test_a_real_point_at_the_origin_is_kept(db, sql, others, srid):
    table(sql, points([(0, 0), *others]), srid=srid)
    assert len(placed(db, sql, k=3)) == 1 + len(others)


@pytest.mark.parametrize(("centre", "expected"), [((-98, 31), {}), ((0, 0), {0: 0})])
def test_predict_labels_the_origin_only_among_the_versions_rows(db, sql, centre, expected):
    table(sql, points(TOWN - TOWN.mean(axis=0) + centre))
    db.run("a", source="t", k=1, **ONLY)
    sql.points("new", [(0, 0)])
    assert predicted(db, sql, "new") == expected


@pytest.mark.parametrize(
    "stored", ["geom::geometry(PointZ, 4326)", "geom::geography", "ST_SetSRID(ST_Multi(geom), 0)"]
)
def test_the_advice_on_height_works(cli, db, sql, stored):
    floors = [f"POINT({7 + x / 1e5} 46 {z})" for z in (0, 90) for x in (0, 0.1, 3, 3.1)]
    table(sql, floors, stored)
    [note] = [n for n in db.run("a", source="t", k=2, **ONLY).notes if "Z values" in n]
    query, options = re.search(r"`(.*)`.* with (.*) \(", note).groups()
    sql(f"CREATE VIEW v AS {query}")
    assert "Z values" not in cli("run", "a", "--from", "v", *shlex.split(options)).output
    labels = sql.labels("a")
    assert labels == [labels[0]] * 4 + [labels[4]] * 4 != labels[::-1]


def test_a_constant_height_is_not_mentioned(db, sql):
    table(sql, points(TOWN), "ST_Force3D(geom, 5)")
    assert "Z values" not in str(db.run("a", source="t", k=2, **ONLY).notes)


def test_text_of_a_sql_ascii_database(server):
    name = f"test_{uuid.uuid4().hex}"
    url = url_with(server, dbname=name, client_encoding="utf8")
    with Sql(server) as admin:
        locale = "LOCALE 'C' LOCALE_PROVIDER libc"
        admin(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING SQL_ASCII {locale}")
        try:
            with kmeans_pg.connect(url) as db, Sql(url) as sql:
                db.init()
                sql.points("t", TOWN[:3], name=["x" + "ж" * 70, "y" * 70, None])
                sql(r"UPDATE t SET name = E'K\xf6ln' WHERE id = 2")
                db.run("a", source="t", k=1, **ONLY)
                labels = sql.column("SELECT label FROM kmeans.assignments ORDER BY source_id")
                assert labels == ["x" + "ж" * 59, "y" * 60, "K\ufffdln"]
                for option in ("id", "by"):
                    with pytest.raises(DataError, match=r'"name".*K\\xf6ln') as refusal:
                        db.run("b", source="t", k=1, **{option: "name"})
                fix = re.search(r"convert_from.*\)", str(refusal.value))[0].replace(
                    "COLUMN", "name"
                )
                sql(f"CREATE VIEW v AS SELECT {fix} AS id, geom FROM t WHERE id = 2")
                assert db.predict("a", "v").keys() == {"Köln"}
        finally:
            admin(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("kind", ["geometry", "geography"])
def test_a_worker_places_an_invalid_polygon_and_runs_again(db, sql, kind):
    """PostGIS is not on a worker's search path."""
    sql(f"""CREATE TABLE t AS SELECT id, ST_Translate(
                'SRID=4326;POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))'::geometry, 2 * id, 5)::{kind} AS geom
            FROM generate_series(1, 6) AS id""")
    db.submit("a", source="t", k=2, algorithms="kmeans")
    db.submit("a", where="id > 1")
    assert db.worker(once=True) == {"done": 2}
    assert db.show("a").n_points == 5
