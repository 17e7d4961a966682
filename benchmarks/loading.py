"""Loading files, and starting up: whole processes, beside their peers."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import pandas
import psycopg
from harness import data, header, race, row

from tests.servers import new_database, running_server

PLACES = "points/geonames-postal.csv.gz"
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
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


def timed(command):
    """Run a process. Returns its seconds."""
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def python(*arguments):
    return timed([sys.executable, *arguments])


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


def postal_files(folder, copies=1):
    """The postal places as a CSV file and as a GeoPackage."""
    table = pandas.read_csv(data(PLACES), dtype={"postal_code": str}, keep_default_na=False)
    table = pandas.concat([table] * copies, ignore_index=True)
    table["id"] = table.index + 1
    table.to_csv(folder / "places.csv", index=False)
    points = geopandas.points_from_xy(table.pop("longitude"), table.pop("latitude"), crs=4326)
    frame = geopandas.GeoDataFrame(table, geometry=points)
    frame.to_file(folder / "places.gpkg", SPATIAL_INDEX=False)
    return folder / "places.csv", folder / "places.gpkg"


def load_command(path, url, *options):
    return "-m", "kmeans_pg", "load", path, "--into", "places", "--db", url, *options


def loading_tables(url, geopackage, rounds=3):
    """Each contestant makes a new table with a spatial index."""
    ogr2ogr = [os.environ.get("OGR2OGR", "ogr2ogr"), "--config", "PG_USE_COPY", "YES", "-q"]
    ogr2ogr += ["-f", "PostgreSQL", f"PG:{url}", geopackage, "-nln", "peer"]
    script = [sys.executable, "-c", IMPORTS + READ_CSV + TO_POSTGIS, data(PLACES), url]
    cases = {"CSV": (data(PLACES), "read_csv + to_postgis", script)}
    if shutil.which(ogr2ogr[0]):
        cases["GeoPackage"] = geopackage, "ogr2ogr with PG_USE_COPY", ogr2ogr
    header("516,935 postal places", "load --into (s)", "Peer", "Peer (s)", "Times as fast")
    with psycopg.connect(url, autocommit=True) as connection:
        for case, (path, name, command) in cases.items():
            ours, peer = [], []
            for _ in range(rounds):
                connection.execute("DROP TABLE IF EXISTS places, peer")
                ours.append(python(*load_command(path, url)))
                peer.append(timed(command))
            row(case, min(ours), name, min(peer), min(peer) / min(ours))


def memory(url, files):
    header("Rows", "File", "load --into (s)", "Largest process (MB)")
    for copies, paths in files.items():
        for path in paths:
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("DROP TABLE IF EXISTS places")
            start = time.perf_counter()
            command = [sys.executable, "-c", PEAK, sys.executable, *load_command(path, url)]
            kilobytes = int(subprocess.check_output(command).split()[-1])
            row(
                f"{516_935 * copies:,}", path.suffix, time.perf_counter() - start, kilobytes // 1000
            )


def start_up():
    programs = {"ours": ("-m", "kmeans_pg", "--help"), "click": ("-c", "import click")}
    best = race({name: lambda words=words: python(*words) for name, words in programs.items()}, 15)
    (ours, _), (click, _) = best.values()
    header("Start-up", "kmeans-pg --help (s)", "import click (s)", "Times as long")
    row("Help", ours, click, ours / click)


if __name__ == "__main__":
    with running_server() as server, new_database(server) as url:
        loading(url)
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            files = {1: postal_files(Path(small)), 10: postal_files(Path(large), 10)}
            loading_tables(url, files[1][1])
            memory(url, files)
    start_up()
