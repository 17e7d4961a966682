"""Zooming to a city: a layer of a million points in twenty versions, beside a plain table.

Each version has rows of its own. With the argument `same`, all share theirs.
"""

import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from harness import header, postal_places, race, row

import kmeans_pg
from tests.databases import Sql
from tests.headless import ask_qgis, has_qgis
from tests.servers import new_database, running_server

POINTS, VERSIONS = 1_000_000, 20
CITIES = {
    "Austin": (-97.74, 30.27),
    "Berlin": (13.40, 52.52),
    "Seoul": (126.98, 37.57),
    "Timbuktu": (-3.0, 16.77),
    "Sydney": (151.21, -33.87),
}
WINDOWS = {city: (x - 0.3, y - 0.2, x + 0.3, y + 0.2) for city, (x, y) in CITIES.items()}

# What QGIS sends to draw a layer.
FETCH = """
    BEGIN READ ONLY;
    DECLARE features BINARY CURSOR FOR
    SELECT ST_AsBinary(geom, 'NDR'), fid, cluster_id::text, color FROM {}
    WHERE geom && ST_MakeEnvelope({}, {}, {}, {}, 4326);
    FETCH ALL features;
    COMMIT"""


def make_places(sql):
    rng = np.random.default_rng(0)
    places = rng.choice(postal_places(), POINTS) + rng.normal(0, 0.01, (POINTS, 2))
    sql.points("places", places.clip((-180, -90), (180, 90)))


def make_versions(db, sql, name, differing):
    for version in range(VERSIONS):
        where = f"id >= {version * differing}"
        db.run(name, source="places", where=where, k=20, algorithms="kmeans", max_iter=5)
    sql(f"""CREATE TABLE {name} AS TABLE kmeans_layers.{name}_kmeans_points;
            ALTER TABLE {name} ADD PRIMARY KEY (fid);
            CREATE INDEX ON {name} USING gist (geom); ANALYZE {name}""")


def drawing_times(db, name):
    with TemporaryDirectory() as folder:
        db.qgis(name, path := f"{folder}/zoom.qgz")
        return ask_qgis(("zoom", path, name, list(WINDOWS.values())))[0]


def compare(db, sql, name):
    relations = [f"kmeans_layers.{name}_kmeans_points", f"public.{name}"]
    drawn = drawing_times(db, name) if has_qgis() else [(np.nan, np.nan)] * len(WINDOWS)
    figures = "layer (ms)", "table (ms)", "times as long"
    header("City", "Points", *(f"{a}: {b}" for a in ("QGIS", "SQL") for b in figures))
    for i, (city, window) in enumerate(WINDOWS.items()):
        (count,) = {
            sql.value(f"SELECT count(*) FROM {r} WHERE geom && ST_MakeEnvelope{window}")
            for r in relations
        }
        fetches = {r: partial(sql, FETCH.format(r, *window)) for r in relations}
        (ours, _), (plain, _) = race(fetches, 15).values()
        pairs = [drawn[i], (ours, plain)]
        row(city, count, *(x for a, b in pairs for x in (a * 1e3, b * 1e3, a / b)))


if __name__ == "__main__":
    name = "same" if "same" in sys.argv else "differing"
    with (
        running_server() as server,
        new_database(server) as url,
        kmeans_pg.connect(url) as db,
        Sql(url) as sql,
    ):
        db.init()
        make_places(sql)
        make_versions(db, sql, name, differing=name == "differing")
        compare(db, sql, name)
