"""What stored versions cost: to query, to draw, to make and to keep.

It takes 10,000 and 1,000,000 rows, with 1 and with 100 versions whose rows differ by 1%.
With --quick, the million has 8 versions. With --reader, queries run under row security.
"""

import logging
import sys
import time
from functools import partial
from tempfile import TemporaryDirectory

import psycopg
from harness import header, race, row
from whole_runs import POSTGIS, python

import kmeans_pg
from kmeans_pg.spec import Spec
from kmeans_pg.store import relation, source, user_queries
from tests.databases import Sql
from tests.headless import ask_qgis, has_qgis
from tests.servers import new_database, running_server

QUICK, AS_READER = "--quick" in sys.argv, "--reader" in sys.argv

CUSTOMERS = """
    SELECT setseed(0.1);
    CREATE TABLE cust AS
    SELECT i::bigint AS id, i % 1000 AS store, random() * 1000 AS sales,
           ST_Point(-106 + 12 * random(), 26 + 10 * random(), 4326)::geometry(Point, 4326) AS geom
    FROM generate_series(1, {n}) AS i;
    ALTER TABLE cust ADD PRIMARY KEY (id); CREATE INDEX ON cust (store); ANALYZE cust"""
CHANGE = """
    UPDATE cust SET geom = ST_Point(-106 + 12 * random(), 26 + 10 * random(), 4326)
    WHERE id % 100 = {} % 100"""
PLAIN = """
    DROP TABLE IF EXISTS plain_old, plain_new, plain_map;
    CREATE TABLE plain_old AS
        SELECT analysis, version, algorithm, source_id, cluster_id, role
        FROM kmeans.current_assignments ORDER BY algorithm;
    CREATE UNIQUE INDEX ON plain_old (algorithm, source_id);
    CREATE TABLE plain_new AS TABLE kmeans_layers.cust_assignments ORDER BY id;
    ALTER TABLE plain_new ADD PRIMARY KEY (id);
    CREATE TABLE plain_map AS TABLE kmeans_layers.cust_kmeans_points ORDER BY geom;
    ALTER TABLE plain_map ADD PRIMARY KEY (fid); CREATE INDEX ON plain_map USING gist (geom)"""

# Joins as people write them: through kmeans.current_assignments, and through the typed view.
OURS = "analysis = 'cust' AND algorithm = 'kmeans'"
ON = f"a.source_id = c.id::text AND {OURS}"
OLD = f"(SELECT c.*, cluster_id FROM cust c JOIN {{a}} a ON {ON}) v"
NEW = "(SELECT c.*, kmeans AS cluster_id FROM cust c JOIN {a} USING (id)) v"


def both(query):
    return query.replace("VIEW", OLD), query.replace("VIEW", NEW)


QUERIES = {
    "1 Group by cluster": both("SELECT cluster_id, avg(sales) FROM VIEW GROUP BY 1"),
    "2 Cast the other way": (
        f"""SELECT cluster_id, avg(sales) FROM {{a}} a JOIN cust c ON source_id::bigint = id
            WHERE {OURS} GROUP BY 1""",
        "SELECT kmeans, avg(sales) FROM {a} JOIN cust USING (id) GROUP BY 1",
    ),
    "3 Left join": (
        f"SELECT count(cluster_id) FROM cust c LEFT JOIN {{a}} a ON {ON}",
        "SELECT count(kmeans) FROM cust LEFT JOIN {a} USING (id)",
    ),
    "4 One id": (
        f"SELECT cluster_id FROM {{a}} WHERE {OURS} AND source_id = '7777'",
        "SELECT kmeans FROM {a} WHERE id = 7777",
    ),
    "5 One row": both("SELECT * FROM VIEW WHERE id = 7777"),
    "6 First page": both("SELECT * FROM VIEW ORDER BY id LIMIT 100"),
    "7 One store": both("SELECT sum(cluster_id) FROM VIEW WHERE store = 7"),
    "8 A subquery for each row": (
        f"SELECT sum((SELECT cluster_id FROM {{a}} a WHERE {ON})) FROM cust c WHERE store = 7",
        "SELECT sum((SELECT kmeans FROM {a} a WHERE a.id = c.id)) FROM cust c WHERE store = 7",
    ),
    "9 One cluster": both("SELECT count(*), avg(sales) FROM VIEW WHERE cluster_id = 3"),
    "10 Noise": (
        """SELECT count(*) FROM cust WHERE id::text IN (SELECT source_id FROM {a}
           WHERE analysis = 'cust' AND algorithm = 'dbscan' AND role = 'noise')""",
        "SELECT count(*) FROM cust WHERE id IN (SELECT id FROM {a} WHERE dbscan IS NULL)",
    ),
    "11 Not exists": (
        f"SELECT count(*) FROM cust c WHERE NOT EXISTS (SELECT FROM {{a}} a WHERE {ON})",
        "SELECT count(*) FROM cust c WHERE NOT EXISTS (SELECT FROM {a} a WHERE a.id = c.id)",
    ),
    "12 Two algorithms": (
        """SELECT sum(a.cluster_id + b.cluster_id) FROM {a} a JOIN {a} b USING (analysis, source_id)
           WHERE analysis = 'cust' AND a.algorithm = 'kmeans' AND b.algorithm = 'dbscan'""",
        "SELECT sum(kmeans + dbscan) FROM {a}",
    ),
    "13 With clusters": (
        f"""SELECT count(*), max(color) FROM cust c JOIN {{a}} a ON source_id = c.id::text
            JOIN kmeans.current_clusters USING (analysis, version, algorithm, cluster_id)
            WHERE {OURS}""",
        f"""SELECT count(*), max(color) FROM cust JOIN {{a}} USING (id)
            JOIN kmeans.current_clusters ON cluster_id = kmeans AND {OURS}""",
    ),
    "14 Any ten": both("SELECT * FROM VIEW LIMIT 10"),
    "15 A few ids": both("SELECT sum(cluster_id) FROM VIEW WHERE id BETWEEN 1000 AND 1020"),
}
RELATIONS = (
    ("kmeans.current_assignments", "plain_old"),
    ("kmeans_layers.cust_assignments", "plain_new"),
)
WINDOWS = [(-100, 30, -100 + side, 30 + side) for side in (0.1, 0.4, 1.5)]
STORED = """
    SELECT sum(pg_total_relation_size(oid))::float8 FROM pg_class
    WHERE relnamespace = 'kmeans_store'::regnamespace AND relkind = 'r'"""


def judged(ratio, is_met):
    return f"{ratio:.3g}" if is_met else f"**{ratio:.3g}**"


def timed(sql, queries):
    """The best milliseconds of each. Slow ones run fewer times."""
    work = {query: partial(sql, query) for query in queries}
    try:
        first = [seconds for seconds, _ in race(work, 1).values()]
    except psycopg.errors.QueryCanceled:
        return [float("inf"), 1.0]
    again = race(work, min(9, int(1 / sum(first))))
    return [1e3 * min(a, b) for a, (b, _) in zip(first, again.values(), strict=True)]


def queries(sql, title):
    figures = "(ms)", "plain (ms)", "times as long"
    header(title, *(f"{view} {figure}" for view in ("Old views", "New view") for figure in figures))
    for name, pair in QUERIES.items():
        cells = []
        for query, relations in zip(pair, RELATIONS, strict=True):
            ours, plain = timed(sql, [query.format(a=one) for one in relations])
            cells += [ours, plain, judged(ours / plain, ours <= 3 * plain + 3)]
        row(name, *cells)


def zoom(db, sql, number):
    header("QGIS project", "Points", "Layer (ms)", "Table (ms)", "Times as long")
    for ref in ("cust", f"cust@{min(number, 3)}"):
        with TemporaryDirectory() as folder:
            db.qgis(ref, path := f"{folder}/zoom.qgz")
            [drawn] = ask_qgis(("zoom", path, "plain_map", WINDOWS))
        for window, (ours, plain) in zip(WINDOWS, drawn, strict=True):
            count = sql.value(
                f"SELECT count(*) FROM plain_map WHERE geom && ST_MakeEnvelope{window}"
            )
            row(ref, count, ours * 1e3, plain * 1e3, judged(ours / plain, ours <= 3 * plain))


def reading(db, sql, n, number):
    sql(PLAIN)
    sql("VACUUM ANALYZE plain_old, plain_new, plain_map, cust")  # Ours stay as they were published.
    if AS_READER:
        sql("GRANT SELECT ON plain_old, plain_new, cust TO pg_monitor; SET ROLE pg_monitor")
    sql("SET statement_timeout = '12s'")
    queries(sql, f"{n:,} rows, version {number}")
    sql("RESET statement_timeout; RESET ROLE")
    if has_qgis() and (number > 1 or not QUICK):
        zoom(db, sql, number)


def writing(db, sql, url):
    """k-means alone, as whole processes."""
    command = "-m", "kmeans_pg", "run", "cust", "--db", url, "--from", "cust", "-k", 100
    python(*command, "--algorithms", "kmeans", "--where", "id < 9999")  # Compiles, if need be.
    db.drop("cust")
    empty = sql.value(STORED)
    first, _ = python(*command, "--algorithms", "kmeans")
    one = sql.value(STORED)
    sql(CHANGE.format(0))
    sql("VACUUM cust")
    again, _ = python(*command[:6])
    share = (sql.value(STORED) - one) / (one - empty)

    def job():
        sql("UPDATE kmeans_store.schedules SET next_run = now()")
        assert db.worker(once=True) == {"unchanged": 1}

    def read():
        with user_queries.reading(db.engine) as (connection, ask):
            table = relation.find(ask, "cust")
            source.read(connection, ask, table, table.resolve(Spec()), {"search_path": "public"})

    db.schedule("cust", "@daily", keep=9)
    (unchanged, _), (reading, _) = race({"job": job, "read": read}).values()
    db.drop("cust")
    start = time.perf_counter()
    sql(POSTGIS.format(table="cust", k=100))
    postgis = time.perf_counter() - start
    header("Work", "Ours", "Beside", "Ratio", "Aim")
    row("A first version (s)", first, postgis, judged(postgis / first, postgis >= 2 * first), "2")
    row("1% changed (s)", again, postgis, judged(postgis / again, postgis >= 3 * again), "3")
    megabytes = (one - empty) / 1e6
    row("What that stores (MB)", share * megabytes, megabytes, judged(share, share <= 0.3), "0.3")
    ratio = unchanged / reading
    row("An unchanged job (s)", unchanged, reading, judged(ratio, ratio <= 1.5), "1.5")


def main(url, n, versions):
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        sql.connection.prepare_threshold = None  # Planning counts too.
        db.init()
        sql(CUSTOMERS.format(n=n))
        if n >= 1_000_000:
            writing(db, sql, url)
        db.run("cust", source="cust", k=100, eps=f"{2e6 / n**0.5}m")
        if AS_READER:
            db.grant("cust", "pg_monitor")  # A role that every server has, and that owns nothing.
        reading(db, sql, n, 1)
        for number in range(1, versions):
            sql(CHANGE.format(number))
            db.run("cust")
        reading(db, sql, n, versions)


if __name__ == "__main__":
    logging.getLogger("kmeans_pg").setLevel(logging.ERROR)
    with running_server() as server:
        for n, versions in ((10_000, 100), (1_000_000, 8 if QUICK else 100)):
            with new_database(server) as url:
                main(url, n, versions)
