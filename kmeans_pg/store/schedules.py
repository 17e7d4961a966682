"""The table of schedules."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from kmeans_pg.store.jobs import cancel_all, may_serve
from kmeans_pg.store.tables import analyses, jobs, schedules

KEPT_JOBS = 500  # Of each schedule. One of every minute would add half a million a year.


def listed(connection: Connection, name: str | None = None) -> list[dict[str, Any]]:
    """Rows of kmeans.schedules."""
    query = text(
        "SELECT * FROM kmeans.schedules WHERE analysis = coalesce(:name, analysis) ORDER BY 1"
    )
    return [dict(row) for row in connection.execute(query, {"name": name}).mappings()]


def save(connection: Connection, name: str, **values: Any) -> None:
    statement = insert(schedules).values(analysis=name, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["analysis"], set_=values))


def change(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(update(schedules).filter_by(analysis=name).values(**values))


def pause(connection: Connection, name: str) -> bool:
    """Returns whether the schedule was running."""
    cancel_all(connection, name, scheduled=True)
    running = update(schedules).filter_by(analysis=name, paused=False)
    return bool(connection.execute(running.values(paused=True)).rowcount)


def remove(connection: Connection, name: str) -> None:
    cancel_all(connection, name, scheduled=True)
    connection.execute(delete(schedules).filter_by(analysis=name))


def may_reload(connection: Connection, role: str) -> bool:
    """Whether a role may load the station list."""
    return bool(
        connection.scalar(select(func.has_table_privilege(role, "ghcnd.stations", "UPDATE")))
    )


def now(connection: Connection) -> datetime:
    """The server's clock, which all workers share."""
    return connection.execute(select(func.clock_timestamp())).scalar_one()


def due(connection: Connection) -> list[Any]:
    """The schedules that this role may serve and whose time has come, locked."""
    query = (
        select(schedules, analyses.c.owner)
        .join_from(schedules, analyses)
        .where(~schedules.c.paused, schedules.c.next_run <= func.clock_timestamp())
        .where(may_serve(analyses.c.owner))
        .with_for_update(of=schedules, skip_locked=True)
    )
    return list(connection.execute(query))


def next_due(connection: Connection) -> timedelta | None:
    """How long until a schedule that this role may serve is due."""
    query = select(func.min(schedules.c.next_run) - func.clock_timestamp())
    query = query.join_from(schedules, analyses)
    return connection.scalar(query.where(~schedules.c.paused, may_serve(analyses.c.owner)))


def queue(connection: Connection, name: str, owner: str) -> None:
    """Queue a schedule's job, unless the last one is still waiting, and forget its oldest."""
    own = select(jobs.c.id).filter_by(analysis=name, scheduled=True)
    if not connection.scalar(own.filter_by(state="queued", finished_at=None).limit(1)):
        connection.execute(insert(jobs).values(analysis=name, run_as=owner, scheduled=True))
        oldest = own.order_by(jobs.c.id.desc()).offset(KEPT_JOBS)
        connection.execute(
            delete(jobs).where(jobs.c.id.in_(oldest), jobs.c.finished_at.is_not(None))
        )
