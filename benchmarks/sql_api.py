"""What SQL users wait for: a worker, and a lookup among many versions."""

import statistics
import subprocess
import sys
import time

import psycopg
from harness import data, header, race, row

import kmeans_pg
from tests.servers import new_database, running_server

LOOKUP = """SELECT cluster_id FROM kmeans.current_assignments
            WHERE analysis = '{}' AND algorithm = 'kmeans' AND source_id = 'USC00410120'"""
TEXAS = {"where": "state = 'TX'", "k": 10}


def worker_delay(url, db, sql):
    db.run("queued", **TEXAS)
    command = [sys.executable, "-m", "kmeans_pg", "worker", "--db", url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as worker:
        sql("LISTEN kmeans_jobs")
        for turn in range(21):
            sql("SELECT kmeans.submit('queued')")
            list(sql.__self__.notifies(timeout=120, stop_after=1))
            time.sleep(0.05 * turn)
        worker.terminate()
    jobs = db.jobs()[1:]  # The first waited for the worker to start.
    header("An idle worker, 20 jobs", "Median (ms)", "Longest (ms)")
    for title, end in (
        ("From submit to start", "started_at"),
        ("To the end, for Texas", "finished_at"),
    ):
        waits = [(job[end] - job["submitted_at"]).total_seconds() * 1000 for job in jobs]
        row(title, statistics.median(waits), max(waits))


def lookups(db, sql):
    db.run("one", **TEXAS)
    for _ in range(500):
        db.run("same", **TEXAS)
        db.run("changing", k=10, where="state = 'TX' AND (random() < 0.99 OR id = 'USC00410120')")
    asks = {
        name: lambda name=name: sql(LOOKUP.format(name)).fetchall()
        for name in ("one", "same", "changing")
    }
    (one, _), (same, _), (changing, _) = race(asks, 50).values()
    header("One station's cluster in Texas", "Milliseconds", "Times one version's")
    row("1 version", one * 1000, 1.0)
    row("500 versions of the same rows", same * 1000, same / one)
    row("500 versions of different rows", changing * 1000, changing / one)


if __name__ == "__main__":
    with running_server() as server, new_database(server) as url, kmeans_pg.connect(url) as db:
        db.init()
        db.load(data("ghcnd/ghcnd-stations-2024.txt.gz"))
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
            worker_delay(url, db, connection.execute)
            lookups(db, connection.execute)
