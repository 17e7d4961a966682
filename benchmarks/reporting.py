"""How long `kmeans-pg report` takes as a process, how large its page is, and what profiles cost."""

import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import header, race, row, stations

import kmeans_pg
from tests.databases import Sql
from tests.servers import new_database, running_server

# A million points around the stations, and the same shrunk to the size of Texas and of a city.
MILLION = """
    CREATE TABLE million AS
    SELECT row_number() OVER () AS id, ST_Point(x, y, 4326)::geometry(Point, 4326) AS world,
           ST_Point(-99 + x / 30, 31 + y / 15, 4326)::geometry(Point, 4326) AS state,
           ST_Point(-87.7 + x / 900, 41.8 + y / 400, 4326)::geometry(Point, 4326) AS city,
           exp(5 * random()) AS price, y + 20 * random() AS height,
           'kind ' || floor(20 * random() ^ 2) AS kind, date '2020-01-01' + i * 100 AS opened,
           md5(random()::text) AS code
    FROM stations, generate_series(1, 8) AS i,
         LATERAL (SELECT 0.99 * ST_X(geom) + random() - 0.5 + 0 * i AS x,
                         0.99 * ST_Y(geom) + random() - 0.5 AS y) AS moved"""
DESCRIBED = "price,kind,opened"


def reporting(url, page):
    alone = {"features": "price,height", "location_share": 0}
    runs = {
        "Texas stations": {"source": "texas", "k": 10},
        "All stations": {"source": "stations", "k": 30},
        "The world": {"geometry": "world"},
        "A state": {"geometry": "state"},
        "A city": {"geometry": "city"},
        "Attributes alone": {"geometry": "state", **alone},
    }
    header("Input", "Points", "Seconds", "MB")
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        db.init()
        sql.points("texas", stations("TX"))
        sql.points("stations", stations())
        sql("SELECT setseed(0);" + MILLION)
        for number, (title, options) in enumerate(runs.items()):
            if "source" not in options:
                options |= {"source": "million", "describe": DESCRIBED}
            version = db.run(name := f"input_{number}", **options)
            command = [sys.executable, "-m", "kmeans_pg", "report", name, "--db", url]
            command += ["-o", page, "--overwrite"]
            report = partial(subprocess.run, command, check=True, capture_output=True)
            seconds = race({"": report}, rounds=1)[""][0]
            row(title, f"{version.n_points:,}", seconds, page.stat().st_size / 1e6)
        profiling(db)


def profiling(db):
    header("--describe", "Seconds for the run")
    options = {"source": "million", "geometry": "state", "k": 20, "algorithms": "kmeans"}
    names = (f"run_{number}" for number in count())
    runs = {
        columns or "none": lambda columns=columns: db.run(next(names), describe=columns, **options)
        for columns in (None, "price", "kind", "code")
    }
    for columns, (seconds, _) in race(runs, rounds=2).items():
        row(columns, seconds)


if __name__ == "__main__":
    with running_server() as server, new_database(server) as url, TemporaryDirectory() as folder:
        reporting(url, Path(folder, "report.html"))
