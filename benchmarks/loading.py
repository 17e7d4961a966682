"""Loading files, and starting up: whole processes, beside their peers."""

import subprocess
import sys
import time

import psycopg
from harness import data, header, race, row

from tests.servers import new_database, running_server

IMPORTS = "import sys, geopandas, pandas, psycopg, sqlalchemy"
READ_FWF = """
fields = {"id": (0, 11), "latitude": (12, 20), "longitude": (21, 30), "elevation": (31, 37),
          "state": (38, 40), "name": (41, 71), "gsn": (72, 75), "hcn_crn": (76, 79),
          "wmo_id": (80, 85)}
table = pandas.read_fwf(sys.argv[1], colspecs=list(fields.values()), names=list(fields),
                        compression="gzip", dtype={"wmo_id": str},
                        na_values={"elevation": [-999.9]})
"""
READ_CSV = """
table = pandas.read_csv(sys.argv[1], dtype={"postal_code": str}, keep_default_na=False)
"""
TO_POSTGIS = """
points = geopandas.points_from_xy(table.pop("longitude"), table.pop("latitude"), crs=4326)
engine = sqlalchemy.create_engine("postgresql+psycopg://",
                                  creator=lambda: psycopg.connect(sys.argv[2]))
geopandas.GeoDataFrame(table, geometry=points).to_postgis("peer", engine, if_exists="replace")
"""


def python(*arguments):
    """Run a Python process. Returns its seconds."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def loading(url, rounds=3):
    lists = {year: data(f"ghcnd/ghcnd-stations-{year}.txt.gz") for year in (2024, 2025)}
    cases = {"First load": 2024, "The same list again": 2024, "The next year's list": 2025}
    python("-m", "kmeans_pg", "init", "--db", url)
    ours, peer = {case: [] for case in cases}, []
    with psycopg.connect(url, autocommit=True) as connection:
        for _ in range(rounds):
            connection.execute("TRUNCATE ghcnd.stations")
            for case, year in cases.items():
                ours[case].append(python("-m", "kmeans_pg", "load", lists[year], "--db", url))
            peer.append(python("-c", IMPORTS + READ_FWF + TO_POSTGIS, lists[2024], url))
    header("Station list", "kmeans-pg load (s)", "read_fwf + to_postgis (s)", "Times as fast")
    for case, seconds in ours.items():
        row(case, min(seconds), min(peer), min(peer) / min(seconds))


def loading_points(url):
    places = data("points/geonames-postal.csv.gz")
    load = ("-m", "kmeans_pg", "load", places, "--into", "places", "--replace", "--db", url)
    script = ("-c", IMPORTS + READ_CSV + TO_POSTGIS, places, url)
    best = race({"ours": lambda: python(*load), "peer": lambda: python(*script)}, 2)
    (ours, _), (peer, _) = best.values()
    header("CSV of points", "load --into (s)", "read_csv + to_postgis (s)", "Times as fast")
    row("516,935 postal places", ours, peer, peer / ours)


def start_up():
    programs = {"ours": ("-m", "kmeans_pg", "--help"), "click": ("-c", "import click")}
    best = race({name: lambda words=words: python(*words) for name, words in programs.items()}, 15)
    (ours, _), (click, _) = best.values()
    header("Start-up", "kmeans-pg --help (s)", "import click (s)", "Times as long")
    row("Help", ours, click, ours / click)


if __name__ == "__main__":
    with running_server() as server, new_database(server) as url:
        loading(url)
        loading_points(url)
    start_up()
