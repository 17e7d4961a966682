"""A worker's standing connection: it shows that the worker is alive, and wakes it for a job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Engine

from kmeans_pg.store import schema
from kmeans_pg.store.connection import driver, transaction, translated_errors

POLL = 1.0  # Seconds between looks at the queue, when no notification can be expected.

_LOCK = "SELECT {}(kmeans_store.worker_lock(current_user))"


def lasting(local: bool) -> str:
    """SQL after which no timeout ends a lock, but a silent machine loses it within a minute."""
    return f"""
        SELECT pg_catalog.set_config(name, value, {local})
        FROM (VALUES ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
                     ('idle_session_timeout', '0'), ('tcp_keepalives_idle', '30'),
                     ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3')
             ) AS wanted(name, value)
        WHERE pg_catalog.current_setting(name, true) IS NOT NULL"""


@contextmanager
def present(engine: Engine) -> Iterator[Callable[[float], object]]:
    """Count as a worker for the block, by a lock that ends with the process.

    Gives a function that sleeps for some seconds, or until the queue may have changed.
    """
    with transaction(engine, read_only=True) as connection:
        schema.check(schema.revision(connection))
    with translated_errors(), engine.connect() as connection:
        raw = driver(connection.execution_options(isolation_level="AUTOCOMMIT"))

        def poll(seconds: float) -> None:
            time.sleep(min(seconds, POLL))
            raw.execute("SELECT")

        try:
            [(pid,)] = raw.execute("SELECT pg_catalog.pg_backend_pid()")
            if pid == raw.info.backend_pid:
                lock = _LOCK.format("pg_catalog.pg_advisory_lock_shared")
                raw.execute(f"{lasting(local=False)}; LISTEN kmeans_queue; {lock}")
                yield lambda seconds: list(raw.notifies(timeout=seconds, stop_after=1))
            else:
                # A pooler lends its server only for a transaction, and passes on no notification.
                lock = _LOCK.format("pg_catalog.pg_advisory_xact_lock_shared")
                raw.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {lasting(local=True)}; {lock}")
                yield poll
        finally:
            connection.invalidate()
