"""Naming, pinning, rolling back, pruning, dropping and sharing, under the analysis's lock."""

from sqlalchemy import Connection, delete, func, insert, select, text, update
from sqlalchemy.dialects.postgresql import insert as upsert

from kmeans_pg.records import Header
from kmeans_pg.store.tables import analyses, grants, jobs, pins, pools, versions


def name(
    connection: Connection, analysis: str, algorithm: str, cluster_id: int, given: str | None
) -> None:
    connection.execute(select(func.kmeans.name(analysis, cluster_id, given, algorithm)))


def pin(connection: Connection, version: Header, pinned: bool) -> None:
    key = {"analysis": version.analysis, "version": version.number}
    keep, release = upsert(pins).values(key).on_conflict_do_nothing(), delete(pins).filter_by(**key)
    connection.execute(keep if pinned else release)


def make_current(connection: Connection, version: Header) -> None:
    change = update(analyses).filter_by(analysis=version.analysis)
    connection.execute(change.values(current_version=version.number))


def accept(connection: Connection, name: str, number: int | None) -> int:
    return connection.execute(select(func.kmeans.accept(name, number))).scalar_one()


def delete_versions(connection: Connection, name: str, numbers: list[int]) -> None:
    connection.execute(text("SET LOCAL kmeans.deleting = on"))
    connection.execute(
        delete(versions).filter_by(analysis=name).where(versions.c.version.in_(numbers))
    )


def delete_analysis(connection: Connection, name: str) -> None:
    # This waits for the analysis's own readers, and later ones would queue up behind the wait.
    connection.execute(text("SET LOCAL kmeans.deleting = on; SET LOCAL lock_timeout = '3s'"))
    connection.execute(delete(jobs).filter_by(analysis=name))
    connection.execute(delete(analyses).filter_by(analysis=name))


def adopt(connection: Connection, name: str) -> None:
    connection.execute(text("CALL kmeans_store.adopt(:name)"), {"name": name})


def revoke(connection: Connection, name: str, role: str) -> bool:
    return bool(connection.execute(delete(grants).filter_by(analysis=name, role=role)).rowcount)


def grant(connection: Connection, name: str, role: str, may_run: bool) -> None:
    revoke(connection, name, role)
    connection.execute(insert(grants).values(analysis=name, role=role, may_run=may_run))


def compact(connection: Connection, name: str) -> None:
    """Return the space of deleted versions to the disk. Their deletion must be committed."""
    newest = select(func.max(pools.c.pool)).filter_by(analysis=name).correlate(None)
    change = update(pools).filter_by(analysis=name, pool=newest.scalar_subquery())
    connection.execute(change.values(compacted_at=func.now()))
