"""Having a worker make a version."""

import re
import time
from contextlib import suppress
from typing import Any

from kmeans_pg.errors import DatabaseError, KMeansPGError
from kmeans_pg.qgis_plugin.database import Database, Sql

_JOB = """
    SELECT state, progress, error, version, worker_alive, kmeans_store.patience()
    FROM kmeans.jobs WHERE id = {}"""
_LONGEST_PAUSE = 0.25  # Seconds.


def check_worker(database: Database, analysis: str) -> None:
    if not database.value("kmeans.has_worker({})", analysis):
        raise _no_worker(database)


def run(database: Database, analysis: str, spec: dict[str, Any], first: Sql) -> int:
    """Submit a job in one transaction with the statements `first`. Returns the version's number."""
    submit = "{}; SELECT kmeans.submit({}, {})"
    [[job]] = database.execute(submit, first, analysis, spec, always=True)
    try:
        return _wait(database, job)
    except BaseException:
        with suppress(DatabaseError):  # A failed job would be tried again, with nobody waiting.
            database.execute("SELECT kmeans.cancel({})", job, always=True)
            made = "SELECT version FROM kmeans.jobs WHERE id = {} AND state = 'done'"
            if found := database.execute(made, job, always=True):  # Too late to cancel.
                return found[0][0]
        raise


def _wait(database: Database, id_: int) -> int:
    started = seen = time.monotonic()
    step = None
    while True:
        [job] = database.rows(_JOB, id_) or [{"state": "cancelled", "error": None}]
        if job["state"] == "done":
            return job["version"]
        if job["error"] or job["state"] not in ("queued", "running"):
            raise KMeansPGError(job["error"] or f"Job {id_} ended as {job['state']}.")
        now = time.monotonic()
        seen = now if job["worker_alive"] else seen
        if now - seen > job["patience"]:
            raise _no_worker(database)
        doing = "Waiting for a worker" if job["state"] == "queued" else job["progress"]
        label, *percent = re.split(r": (\d+)%$", doing or "Clustering")
        if label != step:
            database.feedback.setProgressText(step := label)
        database.feedback.setProgress(int(percent[0]) if percent else 0)
        time.sleep(min(0.02 + (now - started) / 20, _LONGEST_PAUSE))


def _no_worker(database: Database) -> DatabaseError:
    return DatabaseError(
        f'No worker is running for your analyses in the database "{database.name}".',
        "Start one with: kmeans-pg worker. For the embedded database: kmeans-pg db start",
    )
