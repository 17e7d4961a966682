"""How long `kmeans-pg report` takes as a whole process, and how large its page is."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import clumped, header, race, row, stations

import kmeans_pg
from tests.databases import Sql
from tests.servers import new_database, running_server


def reporting(url, page):
    inputs = {
        "Texas stations": (stations("TX"), 10),
        "All stations": (stations(), 30),
        "Synthetic clumps": (clumped(1_000_000) * (45, 25) + (-120, 25), 100),
    }
    header("Input", "Points", "Seconds", "MB")
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        db.init()
        for number, (title, (places, k)) in enumerate(inputs.items()):
            sql.points(name := f"input_{number}", places)
            db.run(name, source=name, k=k)
            command = [sys.executable, "-m", "kmeans_pg", "report", name, "--db", url]
            command += ["-o", page, "--overwrite"]
            best = race({"": partial(subprocess.run, command, check=True, capture_output=True)})
            row(title, f"{len(places):,}", best[""][0], page.stat().st_size / 1e6)


if __name__ == "__main__":
    with running_server() as server, new_database(server) as url, TemporaryDirectory() as folder:
        reporting(url, Path(folder, "report.html"))
