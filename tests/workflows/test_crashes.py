"""Whatever dies, and whenever, readers see only whole versions."""

import configparser
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

import kmeans_pg
from kmeans_pg.embedded import Server
from tests.databases import Sql
from tests.processes import finish, posix_only, until
from tests.servers import stopped_afterwards, url_with

# Rows that differ from one run to the next, so that each version writes a snapshot.
MOVING = """CREATE VIEW moving AS SELECT id, ST_Point(random(), random(), 4326) AS geom
            FROM generate_series(1, 3000) AS id"""
FAULTS = """
    SELECT 'partial version', version FROM kmeans.versions AS v
    WHERE ARRAY[2 * n_points, n_points, 2] <> ARRAY[
        (SELECT count(coalesce(cluster_id::text, role)) FROM kmeans.assignments AS a
         WHERE (a.analysis, a.version) = (v.analysis, v.version)),
        (SELECT coalesce(sum(size), 0) FROM kmeans.clusters AS c
         WHERE (c.analysis, c.version, c.algorithm) = (v.analysis, v.version, 'kmeans')),
        (SELECT count(*) FROM kmeans.metrics AS m
         WHERE (m.analysis, m.version, m.name) = (v.analysis, v.version, 'wcss'))]::int[]
    UNION ALL
    SELECT 'orphan points', pool FROM (SELECT DISTINCT analysis, pool
        FROM kmeans_store.points
        EXCEPT SELECT analysis, pool FROM kmeans_store.versions) AS orphans
    UNION ALL
    SELECT 'orphan labels', version FROM (SELECT DISTINCT analysis, version FROM kmeans_store.labels
        EXCEPT SELECT analysis, version FROM kmeans_store.versions) AS orphans"""


def run_for_ever(url):
    with kmeans_pg.connect(url) as db:
        while True:
            db.run("a")


def work_for_ever(url):
    with kmeans_pg.connect(url) as db:
        db.worker()


@posix_only
def test_sigkill_at_50_random_moments_leaves_only_whole_versions(url, db, sql):
    sql(MOVING)
    db.run("a", source="moving", k=5)
    start = time.monotonic()
    db.run("a")
    a_run = time.monotonic() - start  # Only to spread the kills over all parts of a run.
    jobs = [db.submit("a") for _ in range(25)]
    db.close()
    seen, done = [], threading.Event()

    def poll():
        with Sql(url) as reader:
            while not done.wait(0.5):
                seen.append(reader(FAULTS))

    # A forked child has its kernels loaded, so it spends its short life on the work.
    moments, forking = random.Random(0), multiprocessing.get_context("fork")
    reader = threading.Thread(target=poll)
    reader.start()
    try:
        for turn in range(50):
            process = forking.Process(target=[run_for_ever, work_for_ever][turn % 2], args=[url])
            process.start()
            time.sleep(moments.uniform(0.2, 3) * a_run)
            process.kill()
            process.join()
    finally:
        done.set()
        reader.join()

    until(
        lambda: (
            db.worker(once=True) is not None
            and not sql("SELECT FROM kmeans.jobs WHERE finished_at IS NULL")
        )
    )
    assert seen and not any(seen) and not sql(FAULTS)
    assert sql("SELECT count(DISTINCT version) FROM kmeans.jobs WHERE state = 'done'") == [
        (len(jobs),)
    ]
    numbers = [version.number for version in db.versions()]
    assert numbers == list(range(1, len(numbers) + 1))
    assert sql.value("SELECT max(attempts) FROM kmeans.jobs") > 1


@pytest.fixture
def own_server():
    """A server that the test may stop."""
    if os.environ.get("KMEANS_PG_TEST_DB"):
        pytest.skip("This stops its server, so it runs with the embedded one only")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with stopped_afterwards(Server(Path(folder) / "home")) as server:
            yield server


def test_a_worker_outlives_an_immediate_stop_in_the_middle_of_a_write(own_server, spawn):
    url = own_server.start()
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        db.init()
        sql(MOVING)
        db.run("a", source="moving", k=5)
        jobs = [db.submit("a") for _ in range(3)]
        postmaster = int(sql.value("SELECT pg_read_file('postmaster.pid')").split()[0])
        sql("BEGIN; LOCK kmeans_store.metrics IN SHARE MODE")
        worker = spawn("worker", db=url)
        until(lambda: sql("SELECT FROM pg_locks WHERE NOT granted"))
        os.kill(postmaster, signal.SIGQUIT)  # What `pg_ctl stop -m immediate` sends.
    until(lambda: not own_server.is_running())
    with Sql(own_server.start()) as sql:
        assert not sql(FAULTS)
        until(lambda: sql.value("SELECT count(version) FROM kmeans.jobs") == len(jobs))
        assert sql.column("SELECT version FROM kmeans.versions ORDER BY 1") == [1, 2, 3, 4]
        assert not sql(FAULTS)
    worker.terminate()
    assert "Trying again" in finish(worker)


@pytest.fixture
def pooled(url, db, sql, make_role):
    """The URL of an analyst behind PgBouncer in transaction mode."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    # PgBouncer refuses to run as root, and the folder of the server's socket may be private.
    socket_folder = Path(conninfo_to_dict(url).get("host", ""))
    is_private = socket_folder.is_absolute() and socket_folder.owner() != "root"
    owner = socket_folder.owner() if is_private else "nobody"
    role = make_role()
    db.init(role.name)
    target = conninfo_to_dict(role.url)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        settings = configparser.ConfigParser()
        settings["databases"] = {"pooled": " ".join(f"{k}={v}" for k, v in target.items())}
        settings["pgbouncer"] = {
            "unix_socket_dir": name,
            "auth_type": "any",
            "pool_mode": "transaction",
            "default_pool_size": "8",
            "server_round_robin": "1",
        }
        with (folder / "pgbouncer.ini").open("w") as file:
            settings.write(file)
        as_user = ["-u", owner] if os.geteuid() == 0 else []
        with subprocess.Popen([program, "-q", *as_user, folder / "pgbouncer.ini"]) as pooler:
            try:
                until((folder / ".s.PGSQL.6432").exists)
                yield role, url_with(role.url, host=name, port=6432, dbname="pooled")
            finally:
                pooler.kill()


def test_runs_and_workers_are_right_behind_pgbouncer(pooled, sql, spawn):
    role, url = pooled
    sql(f"{MOVING}; GRANT SELECT ON moving TO {role.name}")
    workers = [spawn("worker", db=url) for _ in range(2)]
    with kmeans_pg.connect(url) as db:
        for _ in range(6):
            db.run("a", source="moving", k=3)
            for name in "ab":
                db.submit(name, source="moving", k=4)
    until(lambda: sql.value("SELECT count(version) FROM kmeans.jobs") == 12)
    with Sql(url) as pooled_sql:
        assert pooled_sql.value("CALL kmeans.run('b')") == 7
        workers[0].terminate()
        assert "WARNING" not in finish(workers[0])
        assert pooled_sql.value("SELECT kmeans.has_worker()")
        workers[1].kill()
        until(lambda: not pooled_sql.value("SELECT kmeans.has_worker()"), seconds=2)
    assert sql("SELECT DISTINCT state, attempts FROM kmeans.jobs") == [("done", 1)]
    counts = "SELECT analysis, count(*), max(version) FROM kmeans.versions GROUP BY 1 ORDER BY 1"
    assert sql(counts) == [("a", 12, 12), ("b", 7, 7)]
    assert not sql(FAULTS)
