"""On a real Dask cluster of separate processes."""

import os
import signal
import socket
import threading
from collections import Counter

import pytest
from distributed import Client, LocalCluster, get_task_stream

from kmeans_pg import KMeansPGError
from kmeans_pg.workflows import dask
from tests.processes import until

WORK = {"source": "many", "k": "2..14", "restarts": 2, "stability": 25}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def local(db, sql):
    sql("""SELECT setseed(0); CREATE TABLE many AS
           SELECT id, ST_Point(random() ^ 2, random() ^ 3, 4326) AS geom
           FROM generate_series(1, 4000) AS id""")
    db.run("here", **WORK)
    return contents(sql, "here")


def contents(sql, name):
    query = """SELECT to_jsonb(r) - 'analysis' FROM kmeans.{} AS r
               WHERE analysis = %s AND NOT to_jsonb(r) @> '{{"name": "seconds"}}' ORDER BY 1"""
    views = "assignments", "clusters", "centroid_history", "candidates", "metrics"
    return [sql.column(query.format(view), name) for view in views]


def test_a_workers_job_equals_the_local_run_and_ships_each_array_once(db, sql, client, local):
    db.submit("there", **WORK)
    with get_task_stream(client) as stream:
        assert db.worker(once=True, dask=client.scheduler.address) == {"done": 1}
    assert contents(sql, "there") == local
    kinds = Counter(task["key"].partition("-")[0] for task in stream.data)
    assert kinds["_perform"] >= 13 + 2 * 25 > 2 * kinds["loads"] > 0


def test_a_worker_that_is_killed_midway_changes_no_bit(db, sql, client, local):
    pids = client.run(os.getpid)
    killed = []

    def kill_a_busy_worker():
        busy = until(lambda: [w for w, keys in client.processing().items() if len(keys) > 1])
        os.kill(pids[busy[0]], getattr(signal, "SIGKILL", signal.SIGTERM))
        killed.append(busy[0])

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    db.run("there", dask=client.scheduler.address, **WORK)
    assert killed and contents(sql, "there") == local


def test_a_scheduler_that_is_not_there_is_named(db, blobs, monkeypatch):
    monkeypatch.setattr(dask, "PATIENCE", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(KMeansPGError, match="No Dask scheduler answers"):
            db.run("a", source="blobs", dask=address)
    assert db.versions() == []
