"""A filter and a key mean what they meant to their author, in any session and through a worker."""

from contextlib import contextmanager

import pytest

import kmeans_pg
from tests.databases import Sql

# A setting, a value that is not the default, and a filter whose rows depend on it.
FILTERS = [
    ("DateStyle", "SQL, DMY", "day >= '01/03/2025'"),
    ("IntervalStyle", "sql_standard", "id * interval '-1 day' > '-5 48:00:00'"),
    ("TimeZone", "Asia/Tokyo", "moment < '2025-01-01 20:00'"),
    ("timezone_abbreviations", "India", "moment < '2025-01-01 20:00 IST'"),
    ("extra_float_digits", "-12", "id < length(pi()::text)"),
    ("bytea_output", "escape", "id < length('abcde'::bytea::text)"),
    ("xmlbinary", "hex", "id < length(xmlforest('abcdefghi'::bytea AS x)::text)"),
    ("standard_conforming_strings", "off", r"id < length('a\tb\tc')"),
    ("transform_null_equals", "on", "id < 5 OR nullif(id, 9) = NULL"),
    ("array_nulls", "off", "id < 5 OR ('{NULL}'::text[])[1] IS NULL"),
    ("default_text_search_config", "simple", "id < 5 OR to_tsvector('shops') @@ 'shop'::tsquery"),
]
KEYS = [
    ("TimeZone", "Asia/Tokyo", "moment"),
    ("IntervalStyle", "iso_8601", "span"),
    ("extra_float_digits", "-5", "ratio"),
    ("bytea_output", "escape", "code"),
]


@pytest.fixture
def ann(db, sql, make_role):
    """An analyst who may read the table `events`."""
    role = make_role()
    db.init(role.name)
    sql(f"""CREATE TABLE events AS
            SELECT id, ST_Point(id, id % 3, 4326) AS geom, date '2025-01-01' + 4 * id AS day,
                   timestamptz '2025-01-01 00:00Z' + id * interval '1 hour' AS moment,
                   id * interval '1 day' AS span, id / 7::float8 AS ratio,
                   id::text::bytea AS code, (1 + id / 15) * interval '1 day' AS half
            FROM generate_series(0, 29) AS id;
            GRANT SELECT ON events TO {role.name}""")
    return role


@contextmanager
def logged_in(sql, role, setting, value):
    """The role's sessions, with a setting of its own that ends with the block."""
    sql(f"ALTER ROLE {role.name} SET {setting} = '{value}'")
    with kmeans_pg.connect(role.url) as db, Sql(role.url) as psql:
        yield db, psql
    sql(f"ALTER ROLE {role.name} RESET ALL")


def ids(sql, version):
    query = "SELECT source_id FROM kmeans.assignments WHERE analysis = %s AND version = %s"
    return set(sql.column(query, version.analysis, version.number))


def options(**more):
    return {"source": "events", "k": 2, "algorithms": "kmeans"} | more


def as_the_release_stored_them(sql):
    for table in ("versions", "jobs"):
        sql(f"""SET session_replication_role = replica;
                UPDATE kmeans_store.{table} SET settings = jsonb_build_object(
                    'search_path', settings -> 'search_path', 'TimeZone', settings -> 'TimeZone');
                RESET session_replication_role""")


def test_a_filter_selects_the_same_rows_everywhere(db, sql, ann):
    wrong = []
    for setting, value, where in FILTERS:
        query, name = f"SELECT id::text FROM events WHERE {where}", setting.lower()
        with logged_in(sql, ann, setting, value) as (hers, psql):
            expected = set(psql.column(query))
            found = [ids(sql, hers.run(name, **options(where=where)))]
            found.append(set(hers.predict(name, "events", where=where)))
            hers.submit(f"q_{name}", **options(where=where))
        assert expected != set(sql.column(query)), setting
        assert db.worker(once=True) == {"done": 1}
        found += [ids(sql, db.show(f"q_{name}")), ids(sql, db.run(name))]
        if found != [expected] * 4:
            wrong.append(setting)
    assert wrong == []


@pytest.mark.parametrize(("setting", "value", "key"), KEYS)
def test_a_key_keeps_its_spelling(db, sql, ann, setting, value, key):
    with logged_in(sql, ann, setting, value) as (hers, psql):
        psql("SET DateStyle = ISO")
        expected = set(psql.column(f"SELECT {key}::text FROM events"))
        assert ids(sql, hers.run("a", **options(id=key))) == expected
    assert ids(sql, db.run("a", where="id >= 0")) == expected
    assert set(db.predict("a", "events", id=key)) == expected


def test_predict_finds_the_groups_of_another_table(db, sql, ann):
    with logged_in(sql, ann, "IntervalStyle", "iso_8601") as (hers, _):
        hers.run("a", **options(by="half"))
    sql("CREATE TABLE more AS TABLE events")
    assert list(db.predict("a", "more").values()) == sql.labels("a")


def test_a_new_filter_is_read_as_its_own_author_reads_it(db, sql, ann):
    with logged_in(sql, ann, "DateStyle", "ISO, DMY") as (hers, _):
        assert hers.run("a", **options(where="day >= '01/03/2025'")).n_points == 15
    assert db.run("a", where="day >= '01/03/2025'").n_points == 29


def test_quoting_all_identifiers_does_not_make_it_another_source(db, sql, ann):
    with logged_in(sql, ann, "quote_all_identifiers", "on") as (hers, _):
        hers.run("a", **options(where="id < 9"))
    assert db.run("a").n_points == 9


def test_a_job_cannot_carry_any_other_setting(db, sql, ann):
    with Sql(ann.url) as psql:
        psql("""INSERT INTO kmeans_store.jobs (analysis, spec, run_as, settings)
                VALUES ('a', '{"source": "events", "k": 2}', current_user,
                        '{"search_path": "public", "role": "none"}')""")
    assert db.worker(once=True) == {"done": 1}
    assert "role" not in db.show("a").settings


def test_what_the_release_stored_reads_the_rows_that_it_read(db, sql, ann):
    march = options(where="day >= '01/03/2025'")
    with logged_in(sql, ann, "DateStyle", "German") as (hers, _):
        hers.run("direct", **march)
        hers.run("later_by_worker", **march)
        with Sql(ann.url) as psql:
            psql("SET DateStyle = MDY")  # The release's worker read it with its own order.
            psql("""SELECT kmeans.submit('by_worker',
                    '{"source": "events", "k": 2, "where": "day >= ''01/03/2025''"}')""")
        db.worker(once=True)
        hers.submit("queued", **march)
        hers.submit("later_by_worker")
        hers.submit("by_worker")
        as_the_release_stored_them(sql)
        hers.run("direct")
        assert db.worker(once=True) == {"done": 3}
    sizes = {version.analysis: version.n_points for version in db.versions()}
    assert sizes == {"direct": 15, "later_by_worker": 15, "queued": 15, "by_worker": 29}
    assert db.run("direct").n_points == 15
