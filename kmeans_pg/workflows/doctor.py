"""Checking a set-up, and saying how to mend it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Engine

from kmeans_pg.errors import DatabaseError
from kmeans_pg.store import health, schema
from kmeans_pg.store.connection import transaction


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    text: str
    mend: str = ""


def examine(engine: Engine) -> Iterator[Finding]:
    """Each check in turn, up to the first whose failure leaves nothing more to see."""
    subject = "server"
    try:
        with transaction(engine, read_only=True) as connection:
            versions = schema.server_versions(connection)
            schema.check_server(versions)
            yield Finding(
                subject, True, ", ".join(" ".join(item) for item in versions.items()) + "."
            )
            yield _search_path(health.of_role(connection))
            yield from _side_effects(health.side_effects(connection))
            subject = "schema"
            schema.check(schema.revision(connection))
            yield Finding(subject, True, f"At revision {schema.REVISION}, as this client needs.")
            work = health.of_work(connection)
            yield _rights(work)
            yield _workers(work)
    except DatabaseError as error:
        yield Finding(subject, False, error.message, error.hint)


def _search_path(role: dict[str, Any]) -> Finding:
    home, name = role["postgis_schema"], role["quoted"]
    if role["postgis_on_path"]:
        return Finding("search_path", True, f"It reaches PostGIS, in {home}.")
    mend = f"ALTER ROLE {name} SET search_path = {role['search_path'] or 'public'}, {home};"
    if not role["may_use_postgis"]:
        mend = f"GRANT USAGE ON SCHEMA {home} TO {name}; {mend}"
    return Finding(
        "search_path", False, f"It misses PostGIS, in {home}: QGIS would show no features.", mend
    )


def _side_effects(found: dict[str, tuple[str, str]]) -> Iterator[Finding]:
    if "replication" in found:
        yield Finding("replication", False, *found["replication"])
    if "backups" in found:  # No fault, as these roles may never run pg_dump.
        yield Finding("backups", True, " To avoid that: ".join(found["backups"]))


def _rights(work: dict[str, Any]) -> Finding:
    seen = f"This role sees {work['analyses']:,} of the analyses"
    if not work["is_analyst"]:
        return Finding("rights", True, f"{seen}. To make its own, it needs `init --analyst`.")
    if not work["may_confine"]:
        mend = f"GRANT TEMPORARY ON DATABASE {work['database']} TO {work['role']};"
        return Finding("rights", False, "Workers cannot run this role's jobs safely.", mend)
    return Finding("rights", True, f"{seen}, and may make its own.")


def _workers(work: dict[str, Any]) -> Finding:
    alive, unserved = work["workers"], ", ".join(work["unserved"])
    if not unserved:
        return Finding("workers", True, f"{len(alive)} alive, and nothing waits for another.")
    start = f"Start one with `kmeans-pg worker`, as a role that has been granted {unserved}."
    mend = f"GRANT {unserved} TO {alive[0]};" if alive else start
    return Finding(
        "workers", False, f"No worker serves the jobs and schedules of {unserved}.", mend
    )
