"""Loading daily records beside pandas, and simulating regions. Commands are whole processes.

pandas' plain `to_sql` needs minutes for all 46 records, so it gets four unless --all is given.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
from harness import data, header, race, row
from loading import python

import kmeans_pg
from tests.servers import new_database, running_server

# It keeps the same three elements, and is spared the flags of measurement and source.
PANDAS = """
import sys
import pandas, psycopg, sqlalchemy

def copy(table, connection, names, rows):
    with connection.connection.cursor().copy("COPY peer FROM STDIN") as stream:
        for values in rows:
            stream.write_row(values)

def from_dly(path):
    keys = {"id": (0, 11), "year": (11, 15), "month": (15, 17), "element": (17, 21)}
    values = {day: (13 + 8 * day, 18 + 8 * day) for day in range(1, 32)}
    flags = {f"q{day}": (19 + 8 * day, 20 + 8 * day) for day in values}
    fields = keys | values | flags
    wide = pandas.read_fwf(path, colspecs=list(fields.values()), names=list(fields),
                           compression="gzip")
    wide = wide[wide.element.isin(["PRCP", "TMAX", "TMIN"])]
    long = wide.melt(list(keys), list(values), "day")
    return long[(long.value != -9999) & wide[list(flags)].isna().to_numpy().ravel("F")]

def from_csv(path):
    names = ["id", "date", "element", "value", "q"]
    long = pandas.read_csv(path, usecols=[0, 1, 2, 3, 5], names=names)
    return long[long.element.isin(["PRCP", "TMAX", "TMIN"]) & long.pop("q").isna()]

url, method, *paths = sys.argv[1:]
engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url))
for path in paths:
    (from_csv if path.endswith(".csv") else from_dly)(path).to_sql(
        "peer", engine, if_exists="append", index=False, method=copy if method == "COPY" else None)
"""


def loading(url, paths, method):
    """Prints a row, and returns our seconds."""
    ours = []
    with psycopg.connect(url, autocommit=True) as connection:
        for _ in range(3):
            connection.execute("TRUNCATE ghcnd.daily_years, ghcnd.yearly, ghcnd.normals")
            ours.append(python("-m", "kmeans_pg", "load", *paths, "--db", url))
        connection.execute("DROP TABLE IF EXISTS peer")
        peer = python("-c", PANDAS, url, method, *paths)
        counts = "SELECT (SELECT count(*) FROM ghcnd.daily), (SELECT count(*) FROM peer)"
        loaded, expected = connection.execute(counts).fetchone()
    assert loaded == expected
    row(
        f"{len(paths)} {paths[0].suffixes[0]}",
        f"{loaded:,}",
        method,
        min(ours),
        peer,
        peer / min(ours),
    )
    return min(ours)


def as_csv(url, path):
    """The stored values since 1970, in the format and order of NOAA's by-year files."""
    query = """COPY (SELECT id, to_char(date, 'YYYYMMDD'), element, round(value * 10), NULL, NULL,
                            7, '0700' FROM ghcnd.daily WHERE year >= 1970 ORDER BY date, id)
               TO STDOUT (FORMAT csv)"""
    with psycopg.connect(url) as connection, connection.cursor().copy(query) as lines:
        path.write_bytes(b"".join(map(bytes, lines)))
    return path


def simulating(db, url, load_seconds):
    def run():
        features = ["annual_rain", "seasonality"]
        return db.run("texas", source="ghcnd.climate", features=features, k=4, algorithms="kmeans")

    regions = db.regions(run())
    names = "n_years", "mean", "t", "t3", "t4"
    arrays = [[[s[name] for s in region["stations"]] for name in names] for region in regions]
    tests = race({"": lambda: [kmeans_pg.regional_frequency(*own) for own in arrays]})[""][0]
    version, start = run(), time.perf_counter()
    db.regions(version)
    stored = time.perf_counter() - start
    whole = min(python("-m", "kmeans_pg", "regions", run(), "--db", url) for _ in range(3))
    header(f"{len(regions)} regions", "Seconds", "Share of the load's time")
    for name, seconds in (
        ("500 simulations of each, with H and Z", tests),
        ("With 500 more for the error bounds, read and stored", stored),
        ("`kmeans-pg regions`, from start to exit", whole),
    ):
        row(name, seconds, seconds / load_seconds)


if __name__ == "__main__":
    paths = sorted(data("ghcnd/daily").iterdir())
    with running_server() as server, new_database(server) as url, kmeans_pg.connect(url) as db:
        db.init()
        db.load(data("ghcnd/ghcnd-stations-2024.txt.gz"))
        header("Files", "Values", "to_sql by", "kmeans-pg load (s)", "pandas (s)", "Times as fast")
        loading(url, paths if "--all" in sys.argv else paths[:4], "INSERT")
        seconds = loading(url, paths, "COPY")
        with TemporaryDirectory() as folder:
            loading(url, [as_csv(url, Path(folder, "years.csv"))], "COPY")
        db.load(*paths)
        simulating(db, url, seconds)
