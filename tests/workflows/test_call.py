"""CALL kmeans.run, and what it and kmeans.submit refuse at once."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg import errors

import kmeans_pg
from kmeans_pg import KMeansPGError
from kmeans_pg.spec import all_options, normalise
from kmeans_pg.store import presence, relation
from kmeans_pg.store.connection import transaction
from kmeans_pg.store.user_queries import directly
from tests.databases import Sql
from tests.processes import until


def call(sql, name, **spec):
    return sql.value("CALL kmeans.run(%s, %s)", name, json.dumps(spec) if spec else None)


@pytest.fixture
def served(db, sql):
    """Runs a function in a thread, while this one is a worker for the job that it submits."""

    def serve(function, *arguments, **options):
        with presence.present(db.engine) as sleep, ThreadPoolExecutor(1) as pool:
            calling = pool.submit(function, *arguments, **options)
            while not (calling.done() or db.worker(once=True)):
                sleep(0.05)
        return calling.result()

    return serve


def test_it_returns_the_version_and_says_what_came_of_it(db, sql, blobs, served):
    said = []
    sql.connection.add_notice_handler(lambda notice: said.append(notice.message_primary))
    sql("SET default_transaction_isolation = serializable")
    assert served(call, sql, "a", **{"from": "blobs", "k": 3}) == 1
    assert said[-2:] == [db.show("a").verdict, "The first version, with 303 rows."]
    assert served(sql, "CALL kmeans.run('a')")[0].version == 2
    loop = """DO $$ DECLARE v int; BEGIN
              CALL kmeans.run('a', '{"k": 4}', v); ASSERT v = 3; END $$"""
    served(sql, loop)
    assert db.show("a").spec["k"] == 4


def test_it_raises_the_jobs_error_which_only_the_owner_reads(db, sql, blobs, served, make_role):
    db.run("a", source="blobs", k=3)
    with pytest.raises(errors.RaiseException, match=r'Column "hieght" .* Did you mean "height"'):
        served(call, sql, "a", weight="hieght")
    assert sql("SELECT state, attempts FROM kmeans.jobs") == [("failed", 1)]

    db.run("a", where="CASE WHEN id < 900 THEN true ELSE name::int = 1 END")
    db.grant("a", (reader := make_role()).name, run=True)
    with Sql(reader.url) as theirs:
        assert served(call, theirs, "a") == 2  # Unchanged.
        sql("INSERT INTO blobs (id, name) VALUES (900, 'classified')")
        with pytest.raises(errors.RaiseException, match="owner of the analysis") as raised:
            served(call, theirs, "a")
    assert "classified" in db.jobs()[-1]["error"] and "classified" not in str(raised.value)


@pytest.mark.parametrize("statement_timeout", [0, 200])
def test_cancelling_the_call_cancels_the_job(db, sql, url, blobs, statement_timeout):
    with presence.present(db.engine), Sql(url) as caller, ThreadPoolExecutor(1) as pool:
        caller(f"SET statement_timeout = {statement_timeout}")
        calling = pool.submit(call, caller, "a", source="blobs")
        if not statement_timeout:
            pid = caller.connection.info.backend_pid
            asleep = "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'"
            until(lambda: sql(asleep, pid))
            caller.connection.cancel_safe()
        with pytest.raises(errors.QueryCanceled, match="Job 1 is cancelled"):
            calling.result()
    assert (sql.column("SELECT state FROM kmeans.jobs"), db.worker(once=True)) == (
        ["cancelled"],
        {},
    )


def test_a_job_that_another_session_cancels_ends_the_call(db, sql, url, blobs):
    with presence.present(db.engine), Sql(url) as caller, ThreadPoolExecutor(1) as pool:
        calling = pool.submit(call, caller, "a", source="blobs")
        until(lambda: sql("SELECT kmeans.cancel(id) FROM kmeans.jobs"))
        with pytest.raises(psycopg.Error, match="cancelled by another session"):
            calling.result()


def test_with_no_worker_or_inside_a_transaction_it_says_so_and_queues_nothing(db, sql, blobs):
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="kmeans-pg worker"):
        call(sql, "a", source="blobs")
    with presence.present(db.engine):
        assert sql.value("SELECT kmeans.has_worker()")
        with pytest.raises(errors.ActiveSqlTransaction), sql.connection.transaction():
            call(sql, "a", source="blobs")
        with pytest.raises(errors.ActiveSqlTransaction, match="autocommit"):
            sql("""SELECT 1; CALL kmeans.run('a', '{"from": "blobs"}')""")
    until(lambda: not sql.value("SELECT kmeans.has_worker()"), seconds=2)
    assert not sql("TABLE kmeans.jobs")


def test_a_worker_counts_only_for_the_roles_that_it_may_serve(db, sql, blobs, make_role):
    ann, ben = make_role(), make_role()
    db.init(ann.name, ben.name)
    with kmeans_pg.connect(ann.url) as hers, presence.present(hers.engine):
        for role, expected in (ann, True), (ben, False):
            with Sql(role.url) as own:
                assert own.value("SELECT kmeans.has_worker('new')") is expected


@contextmanager
def refusal():
    """Gathers the text of the error, from SQL or from Python, if there is one."""
    said = []
    try:
        yield said
    except psycopg.Error as error:
        said.append(f"{error.diag.message_primary}. {error.diag.message_hint}")
    except KMeansPGError as error:
        said.append(str(error))


def test_options_are_refused_as_in_python(sql):
    assert set(sql.column("SELECT name FROM kmeans.options")) == all_options().keys()
    slips = "kk", "esp", "minpoints", "algorithm", "feature", "wieght", "Where", "max_raduis"
    for key in (*all_options(), "from", "--min-points", "-k", *slips):
        with refusal() as in_python:
            normalise({key: None})
        with refusal() as in_sql:
            sql("SELECT kmeans.submit('a', %s)", json.dumps({key: None}))
        assert in_sql == in_python and bool(in_sql) == (key in slips)
    with pytest.raises(errors.InvalidParameterValue, match=r"kmeans\.options lists them"):
        call(sql, "a", zzz=1)


def test_a_table_is_found_or_refused_as_in_python(db, sql, blobs):
    sql("""CREATE SCHEMA "My.GIS"; CREATE SCHEMA hidden; CREATE VIEW hidden.far AS TABLE blobs;
           CREATE VIEW "My.GIS"."a""b.c" AS TABLE blobs; CREATE VIEW "Shops" AS TABLE blobs""")
    found = "blobs", "BLOBS", "Public.blobs", "Shops", '"Shops"', '"My.GIS"."a""b.c"', "hidden.far"
    for name in (*found, 'My.GIS.a"b.c', "shops", "far", "blobs_pkey", "a.b.c.d", "x';--", '"'):
        with refusal() as in_python, transaction(db.engine) as connection:
            relation.find(directly(connection), name)
        with refusal() as in_sql:
            sql("SELECT kmeans.submit('a', %s)", json.dumps({"from": name}))
        assert bool(in_sql) == bool(in_python), name
        assert not (in_sql and name in found)
    sql("CREATE TEMP TABLE mine AS TABLE blobs")
    for name, words in ("blosb", '"public.blobs"'), ("far", '"hidden.far"'), ("mine", "temporary"):
        with pytest.raises(errors.UndefinedTable, match=words):
            call(sql, "b", source=name)


def test_a_saved_source_that_is_gone_is_refused(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    sql("ALTER TABLE blobs RENAME TO blobs_2")
    with pytest.raises(errors.UndefinedTable, match=r"public\.blobs_2"):
        sql("SELECT kmeans.submit('a')")
    db.submit("a", source="blobs_2")
    db.submit("a", k=4)
    assert db.worker(once=True) == {"done": 2}


def test_a_filter_leaves_nothing_in_a_session_that_the_worker_keeps(db, sql, blobs):
    db.submit("a", source="blobs", k=3, where="(SELECT pg_advisory_lock(7)) IS NOT NULL")
    assert db.worker(once=True) == {"done": 1}
    assert sql.value("SELECT pg_try_advisory_lock(7)")
