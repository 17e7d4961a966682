"""The embedded database has a worker with no further step, unless KMEANS_PG_WORKER is off."""

import os
import re
import time

from sqlalchemy import Engine

from kmeans_pg import __version__, progress
from kmeans_pg.embedded import Server
from kmeans_pg.store import jobs, schema
from kmeans_pg.store.connection import transaction

PATIENCE = 30.0  # Seconds.


def start() -> None:
    """Start it, or replace one of an older release. This does not wait until it is ready."""
    if os.environ.get("KMEANS_PG_WORKER", "").lower() != "off":
        numbers = re.findall(r"\d+", f"{schema.REVISION} {__version__}")[:4]
        Server().start_worker(list(map(int, numbers)))


def wait_for(engine: Engine) -> None:
    """Wait until it takes jobs, if it has been started."""
    worker, deadline = Server().worker, time.monotonic() + PATIENCE
    while worker.is_running():
        with transaction(engine, read_only=True) as connection:
            if jobs.has_worker(connection):
                return
        if time.monotonic() > deadline:
            progress.warn(f"The embedded database's worker has not started. {worker.log} says why.")
            return
        time.sleep(0.03)
