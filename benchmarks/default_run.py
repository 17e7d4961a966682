"""What the automatic choices and the verdict cost: `run world` beside the last release."""

import sys
from pathlib import Path
from subprocess import DEVNULL, run
from tempfile import gettempdir
from time import perf_counter

from harness import data, header, row

from tests.databases import Sql
from tests.servers import new_database, running_server
from tests.upgrade.test_upgrade import RELEASES, install

ROUNDS = 5
CASES = {
    "No options": ((), 1.5),
    "k, eps and min-points given": (("-k", "30", "--eps", "50km", "--min-points", "5"), 1.15),
}


def seconds(python, url, *words):
    """Run `kmeans-pg` of that Python's environment, and not that of the current folder."""
    start = perf_counter()
    command = python, "-I", "-m", "kmeans_pg", *words, "--db", url
    run(command, stdout=DEVNULL, stderr=DEVNULL, check=True)
    return perf_counter() - start


def first_run(python, url, options):
    with Sql(url) as sql:
        sql("CHECKPOINT")
    taken = seconds(python, url, "run", "world", *options)
    seconds(python, url, "drop", "world", "--yes")
    return taken


def main(programs):
    for python, url in programs:
        seconds(python, url, "init")
        seconds(python, url, "load", data("ghcnd/ghcnd-stations-2024.txt.gz"))
    header("All stations", "Now (s)", "Release (s)", "Times as long", "Aim")
    for name, (options, aim) in CASES.items():
        rounds = [[first_run(*program, options) for program in programs] for _ in range(ROUNDS)]
        now, release = map(min, zip(*rounds, strict=True))
        row(name, now, release, now / release, aim)


if __name__ == "__main__":
    commit = RELEASES[max(RELEASES)]
    (folder := Path(gettempdir()) / f"kmeans-pg-{commit}").mkdir(exist_ok=True)
    with running_server() as server, new_database(server) as new, new_database(server) as old:
        main([(sys.executable, new), (install(commit, folder), old)])
