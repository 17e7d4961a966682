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
TABLES = {  # The rows, and a projection in metres.
    "texas": ("state = 'TX'", 3083),
    "usa": ("country = 'US' AND state NOT IN ('AK', 'HI') ORDER BY md5(id) LIMIT 15000", 5070),
}
POSTGIS = """CREATE TABLE {name} AS
             SELECT id, geom, ST_ClusterKMeans(place, 10) OVER () AS kmeans,
                    ST_ClusterDBSCAN(place, {eps}, 5) OVER () AS dbscan
             FROM (SELECT *, {place} AS place FROM {table} OFFSET 0) AS placed"""


@contextmanager
def worker(url, sql):
    command = [sys.executable, "-m", "kmeans_pg", "worker", "--db", url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: sql("SELECT kmeans.has_worker()").fetchone()[0])
            yield
        finally:
            process.terminate()


def make_table(sql, name, rows):
    sql(f"""CREATE TABLE {name} AS SELECT id, geom FROM ghcnd.stations WHERE {rows};
            ALTER TABLE {name} ADD PRIMARY KEY (id); ANALYZE {name}""")
    return sql(f"SELECT count(*) FROM {name}").fetchone()[0]


def calls(sql, table, srid, km, rounds):
    """The median seconds of PostGIS, and of each kind of CALL, taken in turn."""
    spec = {"from": table, "k": 10, "eps": f"{km}km", "min_points": 5}

    def peer(name, place, eps):
        sql(POSTGIS.format(name=name, table=table, place=place, eps=eps))

    def call(name):
        sql("CALL kmeans.run(%s, %s)", [name, json.dumps(spec)])

    contestants = [
        lambda name: peer(f"{name}_degrees", "geom", km / 111.2),
        lambda name: peer(f"{name}_metres", f"ST_Transform(geom, {srid})", km * 1000),
        lambda _: call(f"{table}_{km}"),
        call,
    ]
    seconds = [[] for _ in contestants]
    for turn in range(rounds + 2):  # The first two warm the worker up.
        for times, work in zip(seconds, contestants, strict=True):
            time.sleep(0.02)
            start = time.perf_counter()
            work(f"{table}_{km}_{turn}")
            times.append(time.perf_counter() - start)
    return [statistics.median(times[2:]) for times in seconds]


def beside_postgis(url, sql, rounds=9):
    peers = "PostGIS in degrees (ms)", "In metres (ms)"
    header("Table", "Rows", "eps (km)", *peers, "CALL, next version", "CALL, new analysis")
    with worker(url, sql):
        for table, (rows, srid) in TABLES.items():
            n = make_table(sql, table, rows)
            for km in (25, 100):
                degrees, metres, *ours = calls(sql, table, srid, km, rounds)
                cells = (f"{1000 * own:.0f} ms ({own / degrees:.1f} times)" for own in ours)
                row(table, f"{n:,}", km, degrees * 1000, metres * 1000, *cells)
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
