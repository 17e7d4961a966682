"""DBSCAN on polygons beside ST_ClusterDBSCAN, in a warm process; and how whole runs grow."""

import numpy as np
import psycopg
import shapely
from harness import clumped, header, race, row, uniform
from whole_runs import python

import kmeans_pg
from tests.servers import new_database, running_server

N, MIN_POINTS = 100_000, 5
ORIGIN = 480_000, 5_500_000  # In UTM zone 32.

PEER = """
CREATE TABLE peer AS
SELECT id, ST_ClusterDBSCAN(geom, {eps}, {min_points}) OVER () AS cluster_id FROM {table}"""
# PostGIS does not say which shapes are core, so they are counted apart.
DIFFERENCES = """
WITH both_ AS (
    SELECT a.cluster_id AS ours, p.cluster_id AS theirs, a.role = 'core' AS is_core,
           (SELECT count(*) >= {min_points} FROM (
                SELECT FROM {table} AS other WHERE ST_DWithin(t.geom, other.geom, {eps})
                LIMIT {min_points}) AS near) AS should_be_core
    FROM kmeans_layers.bench_dbscan_points AS a
    JOIN peer AS p ON p.id = a.source_id::int JOIN {table} AS t USING (id))
SELECT count(*) FILTER (WHERE is_core <> should_be_core OR (ours IS NULL) <> (theirs IS NULL)),
       count(DISTINCT ours), count(DISTINCT (ours, theirs)) FILTER (WHERE is_core),
       count(DISTINCT theirs)
FROM both_"""


def buildings(n):
    """L-shaped, turned at random, in towns of unequal size."""
    rng = np.random.default_rng(1)
    corners = np.array([0, 2, 2 + 1j, 1 + 1j, 1 + 2j, 2j])
    turned = corners * rng.uniform(3, 9, (n, 1)) * np.exp(2j * np.pi * rng.random((n, 1)))
    centres = clumped(n)[:, None] * 150 * n**0.5
    return shapely.polygons(centres + np.stack([turned.real, turned.imag], axis=-1) + ORIGIN)


def parcels(n):
    """Voronoi cells, of which three in ten are left out."""
    sites = shapely.multipoints(uniform(n * 10 // 7) * 100 * n**0.5 + ORIGIN)
    cells = shapely.get_parts(shapely.voronoi_polygons(sites, ordered=True))
    return shapely.intersection(cells[:n], sites.envelope)


def load(sql, make, n):
    table = f"{make.__name__}_{n}"
    sql(f"CREATE TABLE {table} (id int PRIMARY KEY, geom geometry(Polygon, 32632))")
    shapes = shapely.to_wkb(make(n)).tolist()
    sql(
        f"""INSERT INTO {table} SELECT id, ST_GeomFromWKB(wkb, 32632)
            FROM unnest(%b::bytea[]) WITH ORDINALITY AS given(wkb, id)""",
        [shapes],
    )
    sql(f"CREATE INDEX ON {table} USING gist (geom); ANALYZE {table}")
    return table


def beside_postgis(db, sql, table, eps):
    names = {"table": table, "eps": eps, "min_points": MIN_POINTS}
    fits = {"geodesic": [], "planar": []}

    def ours(space):
        if db.versions():
            db.drop("bench")
        options = {"algorithms": "dbscan", "eps": eps, "min_points": MIN_POINTS, "space": space}
        fits[space].append(db.run("bench", source=table, **options).metrics["dbscan"]["seconds"])

    work = {space: lambda space=space: ours(space) for space in fits}
    work["peer"] = lambda: sql("DROP TABLE IF EXISTS peer; " + PEER.format(**names))
    seconds = {name: best for name, (best, _) in race(work, rounds=2).items()}
    [(wrong, *clusters)] = sql(DIFFERENCES.format(**names))
    times = [*map(min, fits.values()), seconds["geodesic"], seconds["planar"]]
    row(table, eps, seconds["peer"], *times, wrong, " / ".join(map(str, clusters)))


def main():
    with (
        running_server() as server,
        new_database(server) as url,
        kmeans_pg.connect(url) as db,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        db.init()
        sql = connection.execute
        tables = [load(sql, make, n) for make in (buildings, parcels) for n in (N // 10, N)]
        header(
            *("Polygons", "eps (m)", "ST_ClusterDBSCAN (s)", "Fit, geodesic (s)"),
            *("Fit, planar (s)", "Run, geodesic (s)", "Run, planar (s)"),
            *("Other core shapes or noise", "Clusters: ours / matched / theirs"),
        )
        for table, eps in (tables[1], 25), (tables[1], 100), (tables[3], 0):
            beside_postgis(db, sql, table, eps)
        header("Polygons", "`run -k 20`, as a process (s)")
        for table in tables:
            run = "-m", "kmeans_pg", "--db", url, "run", table, "--from", table, "-k", 20
            row(table, python(*run)[0])


if __name__ == "__main__":
    main()
