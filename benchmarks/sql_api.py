"""What SQL users wait for: CALL kmeans.run, and with `lookups` one row among many versions."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import psycopg
from harness import data, header, race, row

import kmeans_pg
from tests.processes import until
from tests.servers import new_database, running_server

LOOKUP = """SELECT cluster_id FROM kmeans.current_assignments
            WHERE analysis = '{}' AND algorithm = 'kmeans' AND source_id = 'USC00410120'"""
TEXAS = {"where": "state = 'TX'", "k": 10}
TABLES = [
    ("texas", "state = 'TX'", 3083, 25),
    ("usa", "country = 'US' AND state NOT IN ('AK', 'HI') ORDER BY md5(id) LIMIT 15000", 5070, 25),
]
POSTGIS = """CREATE TABLE peer_{table}_{turn} AS
             SELECT id, geom, ST_ClusterKMeans(geom, 10) OVER () AS kmeans,
                    ST_ClusterDBSCAN(geom, {metres}, 5) OVER () AS dbscan FROM {table}"""


@contextmanager
def worker(url, sql):
    command = [sys.executable, "-m", "kmeans_pg", "worker", "--db", url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: sql("SELECT kmeans.has_worker()").fetchone()[0])
            yield
        finally:
            process.terminate()


def make_table(sql, name, rows, srid):
    """A table of stations in metres, as ST_ClusterDBSCAN needs them."""
    sql(f"""CREATE TABLE {name} AS
            SELECT id, ST_Transform(geom, {srid})::geometry(Point, {srid}) AS geom
            FROM ghcnd.stations WHERE {rows};
            ALTER TABLE {name} ADD PRIMARY KEY (id); ANALYZE {name}""")
    return sql(f"SELECT count(*) FROM {name}").fetchone()[0]


def calls(sql, table, km, rounds):
    """The median seconds of PostGIS, and of each kind of CALL, taken in turn."""
    spec = {"from": table, "k": 10, "eps": f"{km}km", "min_points": 5}

    def call(name, **more):
        sql("CALL kmeans.run(%s, %s)", [name, json.dumps(spec | more)])

    contestants = {
        "PostGIS": lambda turn: sql(POSTGIS.format(table=table, turn=turn, metres=km * 1000)),
        "again": lambda _: call(table),
        "fresh": lambda _: call(table, fresh=True),
        "new": lambda turn: call(f"{table}_{turn}"),
    }
    seconds = {name: [] for name in contestants}
    for turn in range(rounds + 2):  # The first two warm the worker up.
        for name, work in contestants.items():
            time.sleep(0.05)
            start = time.perf_counter()
            work(turn)
            seconds[name].append(time.perf_counter() - start)
    return [statistics.median(times[2:]) for times in seconds.values()]


def beside_postgis(url, sql, rounds=11):
    header("CALL, k=10", "Rows", "PostGIS (ms)", "Next version", "With fresh", "New analysis")
    with worker(url, sql):
        for table, rows, srid, km in TABLES:
            n = make_table(sql, table, rows, srid)
            peer, *ours = calls(sql, table, km, rounds)
            cells = (f"{1000 * own:.0f} ms ({own / peer:.1f} times)" for own in ours)
            row(f"{table}, eps {km} km", f"{n:,}", peer * 1000, *cells)
    waits = "SELECT date_part('epoch', started_at - submitted_at) * 1000 FROM kmeans.jobs"
    waited = statistics.median(wait for (wait,) in sql(waits))
    print(f"\nOf that, {waited:.0f} ms pass before the worker starts.")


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
            if "lookups" in sys.argv:
                lookups(db, connection.execute)
            else:
                beside_postgis(url, connection.execute)
