"""Exporting a million points with their source's columns, beside GeoPandas.

The peer reads the same columns with `read_postgis`, and writes them with `to_file` or `to_csv`.
It is slow, so it is timed once.
"""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
from harness import header, race, row
from whole_runs import Bench

from tests.servers import new_database, running_server

SHOPS = """
CREATE TABLE shops AS
SELECT id, 'Shop ' || id AS name, (ARRAY['food', 'fuel', 'books'])[1 + id % 3] AS kind,
       round((random() * 1e5)::numeric, 2)::float8 AS sales,
       date '2000-01-01' + id % 9000 AS opened, geom
FROM {};
ALTER TABLE shops ADD PRIMARY KEY (id)
"""
SAME_COLUMNS = """
SELECT source_id, label, cluster_id, color, distance, silhouette,
       id, name, kind, sales, opened, p.geom
FROM kmeans_layers.shops_kmeans_points AS p JOIN shops ON source_id = id::text
"""


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def ours(bench, folder):
    export = partial(bench.db.export, "shops", layer="points", overwrite=True)
    work = {"GeoDataFrame": partial(bench.db.show("shops").to_geodataframe, columns="*")}
    work |= {
        ending: partial(export, folder / f"a.{ending}") for ending in ("gpkg", "csv", "parquet")
    }
    return {name: race({"": each}, 2)[""][0] for name, each in work.items()}


def peer(bench, folder):
    reading, frame = timed(geopandas.read_postgis, SAME_COLUMNS, bench.db.engine)
    return {
        "GeoDataFrame": reading,
        "gpkg": reading + timed(frame.to_file, folder / "b.gpkg")[0],
        "csv": reading + timed(frame.to_csv, folder / "b.csv", index=False)[0],
        "parquet": reading + timed(frame.to_parquet, folder / "b.parquet")[0],
    }


def prepare(bench):
    bench.db.init()
    bench.sql(SHOPS.format(bench.towns(1_000_000)))
    bench.db.run("shops", source="shops", k=100, algorithms="kmeans")
    bench.sql("VACUUM ANALYZE")


def compare(bench, folder):
    fast, slow = ours(bench, folder), peer(bench, folder)
    header("A million points to", "kmeans_pg, s", "GeoPandas, s", "Times as fast")
    for name in fast:
        row(name, fast[name], slow[name], slow[name] / fast[name])


if __name__ == "__main__":
    with running_server() as server, new_database(server) as url, TemporaryDirectory() as out:
        prepare(bench := Bench(url))
        compare(bench, Path(out))
