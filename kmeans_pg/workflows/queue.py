"""Submitting, listing and cancelling jobs."""

from typing import Any

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.options import Options
from kmeans_pg.store import jobs
from kmeans_pg.store.connection import transaction


def submit(engine: Engine, name: str, options: Options, fresh: bool) -> int:
    spec = options | {"fresh": True} if fresh else options
    with transaction(engine, own_settings=True) as connection:
        job = jobs.submit(connection, name, spec or None)
        if not jobs.listed(connection, name, 1)[0]["worker_alive"]:
            progress.note("No worker is running for this job yet. Start one: `kmeans-pg worker`.")
    return job


def listed(engine: Engine, name: str | None, limit: int | None) -> list[dict[str, Any]]:
    with transaction(engine, read_only=True) as connection:
        return jobs.listed(connection, name, limit)


def cancel(engine: Engine, job: int) -> bool:
    with transaction(engine) as connection:
        return jobs.cancel(connection, job)
