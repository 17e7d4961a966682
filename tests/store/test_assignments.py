"""kmeans_layers.NAME_assignments, and versions that share their unchanged rows."""

import numpy as np
import pytest

from tests.databases import Sql

VIEW = "kmeans_layers.a_assignments"
POINTS = "SELECT count(*) FROM kmeans_store.points"


def run(db, **options):
    return db.run("a", **{"source": "blobs", "k": 3, "algorithms": "kmeans"} | options)


def columns(sql):
    query = """SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = %s::regclass ORDER BY attnum"""
    return ", ".join(sql.column(query, VIEW))


def joined(sql, key="id"):
    return sql.column(f"SELECT kmeans FROM blobs JOIN {VIEW} USING ({key}) ORDER BY blobs.id")


def test_it_has_a_column_for_each_algorithm_and_follows_the_current_version(db, sql, blobs):
    run(db, algorithms="dbscan,kmeans,column:side", eps="30km")
    assert columns(sql) == "id integer, kmeans integer, dbscan integer, column_side integer"
    first = sql(f"TABLE {VIEW} ORDER BY id")
    assert [row.dbscan for row in first] == sql.labels("a", "dbscan")
    assert None in sql.labels("a", "dbscan")
    run(db, k=5, where="id >= 10")
    assert joined(sql) == sql.labels("a") and len(joined(sql)) == 293
    db.rollback("a@1")
    sql("DROP TABLE blobs")
    assert sql(f"TABLE {VIEW} ORDER BY id") == first


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("md5(id::text)::uuid", "uuid"),
        ("(id / 8.0)::numeric(9, 3)", "numeric(9,3)"),
        ("""format('a "%s", (\\)', id)::varchar(20)""", "character varying(20)"),
        ("id::text::char(5)", "character(5)"),
        ("id / 7::float8", "double precision"),
        ("int4send(id)", "bytea"),
        ("make_interval(days => -id, hours => -2)", "interval"),
        ("ARRAY[id, 1]", "integer[]"),
        ("timestamptz '2020-01-01' + id * interval '7.5 hours'", "timestamp with time zone"),
        ("id::code", "numeric(5,0)"),
    ],
)
def test_a_key_keeps_its_type_in_any_session(db, sql, blobs, value, stored):
    name = sql.value("SELECT current_database()")
    sql(f"""CREATE DOMAIN digits AS numeric(5); CREATE DOMAIN code AS digits;
            ALTER TABLE blobs RENAME TO plain;
            CREATE TABLE blobs AS SELECT *, {value} AS "Key" FROM plain;
            ALTER DATABASE {name} SET TimeZone = 'Asia/Kathmandu';
            ALTER DATABASE {name} SET IntervalStyle = sql_standard""")
    db.engine.dispose()
    run(db, id="Key")
    assert columns(sql) == f"Key {stored}, kmeans integer"
    alone = joined(sql, '"Key"')
    run(db, id="side,Key")
    assert columns(sql) == f"side text, Key {stored}, kmeans integer"
    assert len(alone) == len(joined(sql, 'side, "Key"')) == 303
    assert len(set(zip(alone, joined(sql, 'side, "Key"'), strict=True))) == 3
    sql("DROP TABLE blobs; DROP DOMAIN code, digits")


def test_a_users_own_type_and_one_with_no_order_become_text(db, sql, blobs):
    sql("""CREATE TYPE way AS ENUM ('west', 'east'); ALTER TABLE blobs ADD kmeans json;
           ALTER TABLE blobs ALTER side TYPE way USING side::way;
           UPDATE blobs SET kmeans = to_json(id)""")
    run(db, id="side,id")
    assert columns(sql) == "side text, id integer, kmeans integer"
    run(db, id="kmeans")
    assert columns(sql) == "kmeans text, kmeans_2 integer"
    sql("DROP TABLE blobs; DROP TYPE way")
    assert len(sql(f"TABLE {VIEW}")) == 303


def test_a_users_view_survives_another_key_and_another_algorithm(db, sql, blobs, caplog):
    run(db)
    sql(f"CREATE VIEW mine AS TABLE {VIEW}")
    run(db, algorithms="kmeans,dbscan", eps="30km")
    assert sql.column("SELECT kmeans FROM mine ORDER BY id") == sql.labels("a")
    run(db, id="name")
    assert "columns of the old key stay" in caplog.text
    assert columns(sql) == "id integer, kmeans integer, dbscan integer, name text"
    assert (len(joined(sql)), len(joined(sql, "name"))) == (0, 303)
    sql("ALTER TABLE blobs ALTER id TYPE bigint")
    run(db, id="id")
    assert columns(sql).endswith("name text, id_2 bigint")
    assert sql.column("SELECT kmeans FROM mine ORDER BY id") == sql.labels("a")
    assert len(joined(sql)) == 303
    db.rollback("a@1")
    assert sql.column("SELECT kmeans FROM mine ORDER BY id") == sql.labels("a")
    run(db)
    sql("DROP VIEW mine")
    run(db)
    assert columns(sql) == "id bigint, kmeans integer, dbscan integer"


def test_a_reader_of_it_holds_up_no_run_and_never_sees_another_key(db, sql, blobs, caplog):
    sql("ALTER TABLE blobs ADD other int; UPDATE blobs SET other = 302 - id")
    run(db)
    with sql.connection.transaction():
        sql(f"TABLE {VIEW}")
        run(db, id="other")
    assert "is in use" in caplog.text
    assert joined(sql) == []
    run(db)
    assert len(joined(sql, "other")) == 303


def test_only_those_who_may_read_the_analysis_may_read_it(db, sql, blobs, make_role):
    reader = make_role()
    sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
    run(db)
    db.grant("a", reader.name)
    run(db, id="name")
    may_read = """SELECT count(*) FROM kmeans_store.tables_of('a') AS t
                  WHERE has_table_privilege(%s, t, 'SELECT')"""
    with Sql(reader.url) as theirs:
        assert len(theirs(f"TABLE {VIEW}")) == 303
    db.revoke("a", reader.name)
    assert sql.value(may_read, reader.name) == 0


def test_a_version_stores_only_what_changed_and_each_reads_back_whole(db, sql, blobs):
    source = "SELECT id::text, geom, name, jsonb_build_object('height', height) FROM blobs"
    stored = "SELECT source_id, geom, label, features FROM kmeans.assignments WHERE version = %s"
    changes = [
        ("SELECT", 303),
        ("UPDATE blobs SET geom = ST_Point(-120, 45, 4326) WHERE id = 1", 304),
        ("UPDATE blobs SET name = NULL WHERE id = 2; DELETE FROM blobs WHERE id IN (3, 302)", 305),
        ("UPDATE blobs SET height = 5 WHERE id = 4", 306),
        ("INSERT INTO blobs SELECT id + 1000, geom, name, height FROM blobs WHERE id > 261", 346),
        ("SELECT", 346),
        ("UPDATE blobs SET height = height + 1 WHERE id < 100", 346 + 341),  # A new pool.
    ]
    sql("SET extra_float_digits = 1")
    expected = []
    for change, n_stored in changes:
        sql(change)
        version = run(db, features="height")
        assert sql.value(POINTS) == n_stored
        assert joined(sql) == sql.labels("a")
        predicted = db.predict("a", "blobs")
        assert [predicted[key] for key in sorted(predicted, key=int)] == sql.labels("a")
        expected.append((version, sorted(map(tuple, sql(source)))))
    db.pin("a@3")
    db.prune("a", keep=2)
    for version, rows in (expected[2], *expected[-2:]):
        assert sorted(map(tuple, sql(stored, version.number))) == rows
        query = "SELECT source_id, cluster_id FROM kmeans.assignments WHERE version = %s"
        frame = version.to_geodataframe()
        labels = dict(zip(frame.source_id, frame.cluster_id, strict=True))
        assert labels == dict(sql(query, version.number))
    assert sql.value("SELECT n_points FROM kmeans.compare('a', 3, 6)") == 301
    assert sql.value("SELECT n_points FROM kmeans.compare('a', 6, 6)") == 341


def test_results_do_not_depend_on_how_the_rows_came_to_be_stored(db, sql):
    sql.points("spots", np.random.default_rng(0).uniform(0, 10, (500, 2)))
    query = """SELECT source_id, cluster_id, distance FROM kmeans.current_assignments
               WHERE analysis = %s ORDER BY 1"""
    db.run("a", source="spots", where="id > 50", k=2, algorithms="kmeans")
    db.run("a", where="true", k=7, fresh=True)
    db.run("b", source="spots", k=7, algorithms="kmeans")
    for _ in range(2):
        a, b = sql(query, "a"), sql(query, "b")
        assert [row.distance for row in a] == [row.distance for row in b]
        assert db.run("a").metrics["kmeans"]["points_changed"] == 0
        db.run("b")


def test_a_job_on_untouched_rows_does_not_sort_them(db, sql, blobs, monkeypatch):
    run(db)
    db.schedule("a", "@daily")

    def tick():
        sql("UPDATE kmeans_store.schedules SET next_run = now()")
        return db.worker(once=True)

    sql("UPDATE blobs SET id = id WHERE id < 9")  # The same rows in another order.
    with monkeypatch.context() as patch:
        patch.delattr("kmeans_pg.pipeline.inputs.arrange")
        assert tick() == {"unchanged": 1}
    sql("UPDATE blobs SET name = 'place ' || 1 - id WHERE id < 2")  # Two rows swap a value.
    assert tick() == {"done": 1}
