"""The queue of jobs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Engine, exists, func, select, text, update

from kmeans_pg.options import Options
from kmeans_pg.records import Header
from kmeans_pg.store import schema
from kmeans_pg.store.connection import driver, transaction
from kmeans_pg.store.presence import lasting
from kmeans_pg.store.tables import jobs

_NOW = func.clock_timestamp()
_IS_DUE = jobs.c.finished_at.is_(None) & (jobs.c.run_at <= _NOW)


class Job(NamedTuple):
    """One attempt at a job."""

    id: int
    analysis: str
    spec: Options | None
    fresh: bool
    settings: dict[str, str]
    scheduled: bool
    submitted_by: str
    submitter: int
    run_as: str
    attempts: int
    failures: int
    awaited: bool


def submit(connection: Connection, name: str, spec: Options | None) -> int:
    query = text("SELECT kmeans.submit(:name, CAST(:spec AS jsonb))")
    return connection.scalar(
        query,
        {"name": name, "spec": None if spec is None else json.dumps(spec, ensure_ascii=False)},
    )


def cancel(connection: Connection, job: int) -> bool:
    return bool(connection.scalar(select(func.kmeans.cancel(job))))


def cancel_all(connection: Connection, name: str, **equal: Any) -> list[int]:
    """Cancel an analysis's unfinished jobs. Returns their ids."""
    unfinished = update(jobs).filter_by(analysis=name, finished_at=None, **equal)
    cancelling = unfinished.values(state="cancelled", finished_at=_NOW).returning(jobs.c.id)
    return sorted(connection.scalars(cancelling))


def listed(connection: Connection, name: str | None, limit: int | None) -> list[dict[str, Any]]:
    """The newest rows of kmeans.jobs, oldest first."""
    query = """SELECT * FROM kmeans.jobs WHERE analysis = coalesce(:name, analysis)
               ORDER BY id DESC LIMIT :limit"""
    found = connection.execute(text(query), {"name": name, "limit": limit}).mappings()
    return [dict(row) for row in found][::-1]


@contextmanager
def claim(engine: Engine, worker: str) -> Iterator[Job | None]:
    """Take the next job that is due, or one whose worker has died, and hold it for the block.

    The hold is a lock of an open transaction. It ends with the process, and suits a pooler. That
    transaction reads no table, or an upgrade would wait for it, and the job for the upgrade.
    """
    if candidates := _candidates(engine):
        with transaction(engine, first=lasting(local=True)) as hold:
            for id_ in candidates:
                if _try_lock(hold, id_) and (job := _start(engine, id_, worker)):
                    yield job
                    return
    yield None


def _candidates(engine: Engine) -> Sequence[int]:
    earlier = jobs.alias()
    # An analysis's jobs run in order, since each inherits from the one before.
    waits_its_turn = exists(earlier.c.id).where(
        earlier.c.analysis == jobs.c.analysis,
        earlier.c.run_as == jobs.c.run_as,
        earlier.c.id < jobs.c.id,
        earlier.c.finished_at.is_(None),
        earlier.c.run_at <= _NOW,
    )
    query = select(jobs.c.id).where(_IS_DUE, may_serve(jobs.c.run_as), ~waits_its_turn)
    with transaction(engine) as connection:
        return connection.scalars(query.order_by(jobs.c.id)).all()


def may_serve(owner: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether this role may run jobs with the owner's rights."""
    return func.kmeans_store.may_serve(func.current_user(), owner)


def out_of_reach(connection: Connection) -> list[str]:
    """The owners, quoted for SQL, of the waiting jobs that this role sees but may not serve."""
    owners = select(func.quote_ident(jobs.c.run_as)).distinct()
    return sorted(connection.scalars(owners.where(_IS_DUE, ~may_serve(jobs.c.run_as))))


def next_due(connection: Connection) -> timedelta | None:
    """How long until a job that this role may serve is due. One under way was due in the past."""
    unfinished = select(func.min(jobs.c.run_at) - _NOW).where(jobs.c.finished_at.is_(None))
    return connection.scalar(unfinished.where(may_serve(jobs.c.run_as)))


def has_worker(connection: Connection) -> bool:
    """Whether a worker is alive that serves this role."""
    return bool(connection.scalar(select(func.kmeans.has_worker())))


class Mark(NamedTuple):
    """The queue at one moment."""

    time: datetime
    failures: dict[int, int]  # By unfinished job: those that are not to be counted again.


def mark(connection: Connection) -> Mark:
    """A failure that waits for its retry is left to be counted, if another worker is alive.

    That one may fail a job sooner than the next command of a script can start.
    """
    time, is_shared = connection.execute(select(_NOW)).scalar_one(), has_worker(connection)
    unfinished = select(jobs.c.id, jobs.c.failures, jobs.c.run_at).filter_by(finished_at=None)
    failures = {
        id_: max(0, count - (is_shared and run_at > time))
        for id_, count, run_at in connection.execute(unfinished)
    }
    return Mark(time, failures)


def outcomes_since(connection: Connection, start: Mark) -> Counter[str]:
    """How the attempts of all workers have ended, at the jobs that this role may serve."""
    is_recent = func.coalesce(jobs.c.finished_at, _NOW) >= start.time
    was_unfinished = jobs.c.id == func.any(list(start.failures) or [0])
    query = select(*jobs.c["id", "state", "attempts", "failures"]).where(is_recent | was_unfinished)
    found: Counter[str] = Counter()
    for job in connection.execute(query.where(may_serve(jobs.c.run_as)).order_by(jobs.c.id)):
        found["failed"] += job.failures - start.failures.get(job.id, 0)
        if job.state not in ("queued", "running", "failed") and job.attempts > job.failures:
            found[job.state] += 1
    return +found


def _try_lock(hold: Connection, id_: int) -> bool:
    # A query with parameters would leave its snapshot open, and so hold vacuum back.
    query = f"SELECT pg_try_advisory_xact_lock(kmeans_store.job_lock({id_:d}))"
    [(locked,)] = driver(hold).execute(query, prepare=False)
    return bool(locked)


def _start(engine: Engine, id_: int, worker: str) -> Job | None:
    start = update(jobs).filter_by(id=id_).where(_IS_DUE).returning(*jobs.c[Job._fields])
    start = start.values(
        state="running", attempts=jobs.c.attempts + 1, started_at=_NOW, worker=worker, progress=None
    )
    with transaction(engine) as connection:
        row = connection.execute(start).first()
        schema.check(schema.revision(connection))  # A worker that is out of date spends no attempt.
    return Job(*row) if row else None


def change(connection: Connection, job: Job, **values: Any) -> bool:
    """Returns False, and changes nothing, if the job was cancelled or taken by another worker."""
    mine = update(jobs).filter_by(id=job.id, attempts=job.attempts, state="running")
    return bool(connection.execute(mine.values(**values)).rowcount)


def report(connection: Connection, job: Job, doing: str | None) -> bool:
    """Store what a job is at. Returns whether it has been cancelled, or taken by another worker."""
    change(connection, job, progress=doing)
    ours = select(jobs.c.id).filter_by(id=job.id, attempts=job.attempts)
    return connection.scalar(ours.where(jobs.c.state != "cancelled")) is None


def finish(connection: Connection, job: Job, state: str, **values: Any) -> bool:
    return change(connection, job, state=state, finished_at=_NOW, progress=None, **values)


def requeue(connection: Connection, job: Job, wait: timedelta, **values: Any) -> bool:
    return change(connection, job, state="queued", run_at=_NOW + wait, progress=None, **values)


def give_up_retries(connection: Connection, name: str) -> None:
    """End the failed jobs that a new version has overtaken, lest a retry undo its spec."""
    overtaken = update(jobs).filter_by(analysis=name, state="queued", finished_at=None)
    connection.execute(
        overtaken.where(jobs.c.failures > 0).values(state="failed", finished_at=_NOW)
    )


def queued_behind(connection: Connection, job: Job) -> int | None:
    """The job of the same analysis that was still unfinished when this one was submitted."""
    submitted = select(jobs.c.submitted_at).filter_by(id=job.id).scalar_subquery().correlate(None)
    earlier = select(func.max(jobs.c.id)).filter_by(analysis=job.analysis).where(jobs.c.id < job.id)
    return connection.scalar(earlier.where(func.coalesce(jobs.c.finished_at, _NOW) > submitted))


def still_allowed(connection: Connection, job: Job) -> bool:
    """Whether the rights that let the job be submitted still hold."""
    query = text("""
        WITH allowed AS (
            SELECT CAST(:run_as AS text) AS role
            UNION SELECT role FROM kmeans_store.grants WHERE analysis = :analysis AND may_run)
        SELECT coalesce(kmeans_store.owner_of(:analysis) = :run_as, :creates)
           AND bool_or(:scheduled OR submitter = CAST(:submitter AS oid)
                       AND pg_has_role(submitter, to_regrole(quote_ident(role)), 'USAGE'))
        FROM allowed, to_regrole(quote_ident(:submitted_by)) AS submitter""")
    return bool(connection.scalar(query, job._asdict() | {"creates": job.spec is not None}))


def is_owners(connection: Connection, job: Job) -> bool:
    """Whether its submitter has the owner's rights, and is not just a reader who may re-run."""
    query = text(
        "SELECT pg_has_role(CAST(:submitter AS oid), to_regrole(quote_ident(:run_as)), 'USAGE')"
    )
    return bool(connection.scalar(query, job._asdict()))


def made(connection: Connection, version: Header) -> bool:
    """Whether a job is known to have made this version."""
    query = select(jobs.c.id).filter_by(analysis=version.analysis, version=version.number)
    return connection.scalar(query.limit(1)) is not None
