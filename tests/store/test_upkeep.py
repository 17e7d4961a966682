"""Disk space, locks, replication, backups and what a query plan gives away."""

import re
import subprocess

import numpy as np
import pytest

import kmeans_pg
from tests.databases import Sql, postgres_program
from tests.servers import new_database
from tests.store.test_plans import explain, handled

SIZE = "SELECT sum(pg_total_relation_size(t))::float8 FROM kmeans_store.tables_of('a') AS t"


def run(db, name="a", **options):
    return db.run(name, **{"source": "blobs", "k": 3, "algorithms": "kmeans"} | options)


def test_prune_returns_the_space_and_schedule_states_what_a_version_takes(db, sql, caplog):
    def stated():
        caplog.clear()
        db.schedule("a", "@daily")
        return [1e6 * float(mb) for mb in re.findall(r"([\d.]+) MB", caplog.text)]

    caplog.set_level("INFO", "kmeans_pg")
    sql.points("blobs", np.random.default_rng(0).uniform(0, 10, (20_000, 2)))
    run(db)
    first = sql.value(SIZE)
    sql("UPDATE blobs SET geom = ST_Translate(geom, 0.1, 0) WHERE id % 100 = 0")
    run(db)
    second = sql.value(SIZE) - first
    assert second < 0.3 * first
    for _ in range(3):
        sql("UPDATE blobs SET geom = ST_Translate(geom, 0.1, 0)")
        run(db)
    labels = sql.labels("a")
    with sql.connection.transaction():
        sql("SELECT FROM kmeans_layers.a_kmeans_points LIMIT 1")
        db.prune("a", keep=1)
    assert "it is in use" in caplog.text
    assert stated() == pytest.approx([second, first], rel=0.25)
    db.prune("a", keep=1)
    assert sql.value(SIZE) < 1.1 * first
    assert sql.labels("a") == labels


def test_a_reader_of_one_analysis_holds_up_no_drop_of_another(db, sql, blobs, make_role):
    reader = make_role()
    for name in "abc":
        run(db, name)
    db.grant("a", reader.name)
    with sql.connection.transaction():
        sql.labels("b")
        db.drop("a")
        db.drop("c")
        run(db, "a", where="id < 50")
    assert len(sql.labels("a")) == 50
    assert not sql.value(
        "SELECT has_table_privilege(%s, 'kmeans_store.a_points', 'SELECT')", reader.name
    )
    db.drop("b")
    assert not sql("SELECT FROM pg_class WHERE relname ~ '^[bc]_'")
    assert len(sql.labels("a")) == 50


def test_a_publication_of_all_tables_stops_no_prune_and_is_reported(server, caplog):
    with new_database(server) as url, kmeans_pg.connect(url) as db, Sql(url) as sql:
        sql("CREATE PUBLICATION everything FOR ALL TABLES")
        db.init()
        assert "FOR TABLES IN SCHEMA" in caplog.text
        sql.points("blobs", np.random.default_rng(0).uniform(0, 10, (99, 2)))
        run(db, where="id < 9")
        run(db, where="true")
        assert db.prune("a", keep=1) == [1]
        assert [finding.subject for finding in db.doctor() if not finding.ok] == ["replication"]
        assert db.drop("a") == 1


def test_a_member_of_pg_read_all_data_reads_all_and_is_told_how_to_dump(
    server, db, sql, blobs, make_role, caplog
):
    backup = make_role()
    sql(f"GRANT pg_read_all_data TO {backup.name}")
    run(db, label="name")
    db.submit("a")
    views = "SELECT schemaname || '.' || viewname FROM pg_views WHERE schemaname ~ '^kmeans(_l|$)'"
    with Sql(backup.url) as theirs:
        for view in sql.column(views):
            assert len(theirs(f"TABLE {view}")) == len(sql(f"TABLE {view}")), view
    dump = [postgres_program(sql, "pg_dump"), backup.url]
    assert "place 302" in subprocess.check_output([*dump, "--enable-row-security"], text=True)
    with new_database(server) as url, kmeans_pg.connect(url) as other:
        other.init()
    sql(re.search(f"ALTER ROLE {backup.name} .*?;", caplog.text)[0])
    assert "place 302" in subprocess.check_output(dump, text=True)


def test_explain_tells_a_reader_nothing_of_another_analysis(db, sql, blobs, make_role):
    reader = make_role()
    run(db, "shared")
    run(db, "secret", by="side", k=2)
    db.grant("shared", reader.name)
    sql("ANALYZE")
    with Sql(reader.url) as theirs:
        theirs("SET enable_seqscan = off")
        for table, column, right, wrong in [
            ("kmeans_store.groups", "group_name", "west", "wess"),
            ("kmeans_store.clusters", "group_name", "west", "wess"),
            ("kmeans.group_metrics", "group_name", "west", "wess"),
            ("kmeans_store.points", "source_id", "77", "77x"),
        ]:
            query = f"SELECT FROM {table} WHERE analysis = 'secret' AND {column} = '{{}}'"
            plans = (explain(theirs, query.format(guess)) for guess in (right, wrong))
            seen = [[(node["Plan Rows"], handled(node)) for node in plan] for plan in plans]
            assert seen[0] == seen[1], table
