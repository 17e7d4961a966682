"""The queue and its workers."""

import json
import signal
from contextlib import suppress

import psycopg
import pytest

from kmeans_pg import KMeansPGError, pipeline
from kmeans_pg.store import jobs, schema
from kmeans_pg.store.connection import transaction
from tests.processes import finish, posix_only, until

SLOW = {"source": "blobs", "k": 3, "where": "(SELECT pg_advisory_xact_lock_shared(7)) IS NOT NULL"}


def submit(sql, name, **spec):
    return sql.value("SELECT kmeans.submit(%s, %s)", name, json.dumps(spec) if spec else None)


def job(sql, id_, columns="state"):
    (row,) = sql(f"SELECT {columns} FROM kmeans.jobs WHERE id = %s", id_)
    return row[0] if len(row) == 1 else row


@pytest.fixture
def stalled(sql, blobs, spawn):
    """A job, and a worker that is stuck in its filter until `release` is called."""
    sql("SELECT pg_advisory_lock(7)")
    id_, worker = submit(sql, "a", **SLOW), spawn("worker")
    until(lambda: job(sql, id_, "progress") == "Reading public.blobs")
    return id_, worker


def release(sql):
    sql("SELECT pg_advisory_unlock(7)")


def test_sql_alone_makes_and_changes_an_analysis(db, sql, blobs):
    sql("LISTEN kmeans_jobs")
    ids = [
        submit(sql, "a", **{"from": "blobs"}, k=3, eps="9km"),
        submit(sql, "a", eps=None, fresh=True),
    ]
    ids.append(submit(sql, "a"))
    assert job(sql, ids[0], "state, worker_alive") == ("queued", False)
    assert db.worker(once=True) == {"done": 3}
    heard = [json.loads(n.payload) for n in sql.connection.notifies(timeout=60, stop_after=3)]
    assert heard == [{"id": id_, "state": "done"} for id_ in ids]
    assert [job(sql, id_, "version") for id_ in ids] == [1, 2, 3]
    assert [(v.options.get("eps"), v.parent) for v in db.versions()] == [
        ("9km", None),
        (None, None),
        (None, 2),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("'Texas', '{}'", "cannot name"), ("'a'", "no analysis"), ("'a', '[1]'", "JSON object")],
)
def test_submit_refuses_what_can_never_run(sql, arguments, words):
    with pytest.raises(psycopg.Error, match=words):
        sql(f"SELECT kmeans.submit({arguments})")


def test_a_failure_is_stored_and_retried_later_up_to_a_cap(db, sql, blobs):
    id_, waits = submit(sql, "a", source="blobs"), []
    sql("DROP TABLE blobs")
    while job(sql, id_) == "queued":
        sql("UPDATE kmeans_store.jobs SET run_at = now()")
        assert db.worker(once=True) == {"failed": 1}
        waits.append(job(sql, id_, "run_at - started_at"))
    assert len(waits) == 5 and waits[0] < waits[1] < waits[2] < waits[3]
    assert job(sql, id_) == "failed" and 'no table or view "blobs"' in job(sql, id_, "error")


def test_a_bad_value_is_not_retried(db, sql):
    id_ = submit(sql, "a", k="many")
    db.worker(once=True)
    assert job(sql, id_) == "failed" and "-k takes a whole number" in job(sql, id_, "error")


def test_a_retry_never_undoes_a_later_job(db, sql, blobs):
    first, _ = submit(sql, "a", source="blobs", k=5000), submit(sql, "a", source="blobs", k=3)
    assert db.worker(once=True) == {"failed": 1, "done": 1}
    assert job(sql, first) == "failed"


def test_a_retry_never_undoes_a_run_or_a_rollback(db, sql, blobs):
    first = db.run("a", source="blobs", k=3)
    failing = submit(sql, "a", k=5000)
    db.worker(once=True)
    db.run("a", k=4)
    waiting = submit(sql, "a")
    db.rollback(first)
    assert (job(sql, failing), job(sql, waiting)) == ("failed", "cancelled")


def test_a_change_does_not_make_the_analysis_that_the_job_before_it_could_not(db, sql):
    first, second = submit(sql, "a", where="false"), submit(sql, "a", eps="9km")
    assert db.worker(once=True) == {"failed": 2}
    assert job(sql, second, "error").startswith(f"Job {first}, which was to make a, did not.")


def test_a_run_does_not_bring_back_an_analysis_that_was_dropped(db, blobs, monkeypatch):
    db.run("a", source="blobs", k=3)
    fit = pipeline.fit
    monkeypatch.setattr(pipeline, "fit", lambda *given: db.drop("a") and fit(*given))
    with pytest.raises(KMeansPGError, match="dropped during the run"):
        db.run("a")
    assert db.versions() == []


def test_a_queued_job_can_be_cancelled_once(db, sql, blobs):
    id_ = db.submit("a", source="blobs", k=3)
    assert (db.cancel(id_), db.cancel(id_), db.worker(once=True)) == (True, False, {})


def test_cancelling_stops_a_running_job_and_the_worker_goes_on(db, sql, stalled):
    id_, _ = stalled
    assert job(sql, id_, "state, worker_alive") == ("running", True)
    sql("SELECT kmeans.cancel(%s)", id_)
    following = submit(sql, "b", source="blobs", k=2)
    until(lambda: job(sql, following) == "done")
    assert (job(sql, id_), [v.ref for v in db.versions()]) == ("cancelled", ["b@1"])


def test_init_admits_a_role_while_a_job_reads(db, sql, stalled, make_role, spawn):
    id_, _ = stalled
    init = spawn("init", "--analyst", make_role().name)
    until(lambda: init.poll() is not None, seconds=20)
    finish(init)
    release(sql)
    until(lambda: job(sql, id_) == "done")


def test_the_hold_on_a_job_keeps_neither_an_upgrade_nor_vacuum_waiting(db, sql):
    submit(sql, "a", k=3)
    with jobs.claim(db.engine, "me") as claimed:
        assert claimed.attempts == 1
        assert sql("""SELECT backend_xmin FROM pg_stat_activity JOIN pg_locks USING (pid)
                      WHERE locktype = 'advisory' AND datname = current_database()""") == [(None,)]
        with transaction(db.engine) as connection:
            schema.upgrade(connection)


def test_the_hold_on_a_job_outlasts_the_servers_timeouts(db, sql):
    id_, database = submit(sql, "a", k=3), sql.value("SELECT current_database()")
    for name in sql.column("SELECT name FROM pg_settings WHERE name ~ 'transaction_.*timeout'"):
        sql(f"ALTER DATABASE {database} SET {name} = '1s'")
    with jobs.claim(db.engine, "me"):
        sql("SELECT pg_sleep(1.3)")
        assert job(sql, id_, "state, worker_alive") == ("running", True)


def test_a_worker_of_an_older_release_spends_no_attempt(db, sql):
    id_ = db.submit("a", k=3)
    sql("UPDATE kmeans_store.alembic_version SET version_num = '9999'")
    with pytest.raises(KMeansPGError, match="newer kmeans-pg"):
        db.worker(once=True)
    assert job(sql, id_, "state, attempts") == ("queued", 0)


@posix_only
def test_sigterm_puts_the_job_back(db, sql, stalled):
    id_, worker = stalled
    worker.send_signal(signal.SIGTERM)
    assert "put back" in finish(worker)
    assert job(sql, id_, "state, worker_alive") == ("queued", False)
    release(sql)
    assert db.worker(once=True) == {"done": 1}


def test_a_worker_goes_on_when_its_log_is_closed(sql, blobs, spawn):
    worker = spawn("worker")
    assert "waiting for jobs" in worker.stdout.readline()
    worker.stdout.close()
    ids = [submit(sql, name, source="blobs", k=2) for name in "ab"]
    until(lambda: worker.poll() is not None or job(sql, ids[1]) == "done")
    assert [job(sql, id_) for id_ in ids] == ["done", "done"]


def test_a_killed_workers_job_goes_to_the_next(db, sql, stalled):
    id_, worker = stalled
    assert db.worker(once=True) == {}
    worker.kill()
    until(lambda: not job(sql, id_, "worker_alive"))
    until(lambda: not sql.value("SELECT kmeans.has_worker('a')"), seconds=2)
    release(sql)
    assert db.worker(once=True) == {"done": 1}
    assert job(sql, id_, "attempts, version") == (2, 1)


def test_four_workers_finish_200_jobs_each_exactly_once(db, sql, blobs, spawn):
    for i in range(200):
        submit(sql, f"a{i % 10}", source="blobs", k=2, algorithms="kmeans", seed=i)
    for worker in [spawn("worker", "--once") for _ in range(4)]:
        finish(worker)
    assert sql("SELECT DISTINCT state, attempts FROM kmeans.jobs") == [("done", 1)]
    made = sql("""SELECT (v.spec -> 'seed')::int, version FROM kmeans.jobs AS j
                  FULL JOIN kmeans.versions AS v USING (analysis, version) ORDER BY j.id""")
    assert made == [(i, i // 10 + 1) for i in range(200)]
    assert sql.value("SELECT count(DISTINCT worker) FROM kmeans.jobs") > 1


def test_eight_simultaneous_runs_make_eight_whole_consecutive_versions(db, sql, blobs, spawn):
    sql("SELECT pg_advisory_lock(7)")
    runs = [
        spawn("run", "a", "--from", "blobs", "-k", 2 + i, "--where", SLOW["where"])
        for i in range(8)
    ]
    until(lambda: sql.value("SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted") >= 8)
    release(sql)
    for process in runs:
        finish(process)
    assert [(v.number, v.previous) for v in db.versions()] == [(n + 1, n or None) for n in range(8)]
    assert sorted(v.spec["k"] for v in db.versions()) == list(range(2, 10))
    counts = """SELECT count(cluster_id) FROM kmeans.assignments WHERE algorithm = 'kmeans'
                GROUP BY version"""
    assert sql.column(counts) == [303] * 8


def test_a_worker_stops_even_if_the_interrupt_itself_is_lost(db, blobs, monkeypatch):
    def fit_unaware(*given):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return fit(*given)

    fit = pipeline.fit
    monkeypatch.setattr(pipeline, "fit", fit_unaware)
    for name in ("a", "b"):
        db.submit(name, source="blobs", k=3)
    assert db.worker(once=True) == {"done": 1}
