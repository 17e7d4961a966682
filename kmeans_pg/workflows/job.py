"""One attempt at a job, and what comes of it."""

from datetime import timedelta

from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import KMeansPGError, OptionError
from kmeans_pg.spec import check_name, normalise
from kmeans_pg.store import catalog, jobs, schedules
from kmeans_pg.store.connection import acting_as, transaction
from kmeans_pg.store.jobs import Job
from kmeans_pg.store.login_checks import IdentityError
from kmeans_pg.workflows.load import load
from kmeans_pg.workflows.plan import Request
from kmeans_pg.workflows.run import run
from kmeans_pg.workflows.version_admin import prune_within

BACK_OFF = [timedelta(seconds=s) for s in (10, 60, 300, 1800)]  # One more failure is the last.
MOST_ATTEMPTS = 25  # A job that kills its workers, by their memory say, must not do so for ever.


class Withdrawn(KeyboardInterrupt):
    """The job was cancelled. As an interrupt, it also stops a query that is under way."""


class Refused(KMeansPGError):
    """The job is not to be run, now or later."""


def attempt(engine: Engine, job: Job, dask: str | None) -> str:
    """Do a claimed job and record how it went: done, unchanged, cancelled or failed.

    After an attempt that failed, the job may be queued for another.
    """
    try:
        progress.note(f"Job {job.id}: running {job.analysis}.")
        return _perform(engine, job, dask)
    except Withdrawn:
        progress.note(f"Job {job.id}: cancelled.")
        return "cancelled"
    except KeyboardInterrupt:
        with transaction(engine) as connection:
            if jobs.requeue(connection, job, timedelta(0)):
                progress.note(f"Job {job.id}: put back for another worker.")
        raise
    except Exception as error:
        return _record_failure(engine, job, error)


def _perform(engine: Engine, job: Job, dask: str | None) -> str:
    request = Request(check_name(job.analysis), normalise(job.spec or {}), job.fresh)
    with transaction(engine, read_only=True) as connection:
        _check(connection, job, request)
        plans = schedules.listed(connection, job.analysis) if job.scheduled else []
        # Otherwise a reader could fill the history with copies, and `keep` would prune the rest.
        only_if_changed = job.scheduled or not jobs.is_owners(connection, job)
    plan = plans[0] if plans else {}
    owner = acting_as(engine, job.run_as)

    def conclude(connection: Connection, number: int) -> None:
        if not jobs.finish(connection, job, "done", version=number, error=None):
            raise Withdrawn
        if plan.get("keep"):
            prune_within(connection, job.analysis, plan["keep"])

    if plan.get("reload"):
        load(owner, download=True)
    if number := run(
        owner,
        request,
        settings=job.settings,
        dask=dask,
        only_if_changed=only_if_changed,
        along=conclude,
    ):
        progress.note(f"Job {job.id}: published {job.analysis}@{number}.")
        return "done"
    with transaction(engine) as connection:
        jobs.finish(connection, job, "unchanged", error=None)
    progress.note(
        f"Job {job.id}: the rows of {job.analysis} are unchanged, so there is no new version."
    )
    return "unchanged"


def _check(connection: Connection, job: Job, request: Request) -> None:
    """Refuse, for good, a job that no longer means what it meant when it was submitted."""
    builds_on = not request.given.get("source") and not catalog.analysis(connection, job.analysis)
    if builds_on and (earlier := jobs.queued_behind(connection, job)):
        raise Refused(
            f"Job {earlier}, which was to make {job.analysis}, did not.", "Submit both again."
        )
    if not jobs.still_allowed(connection, job):
        raise Refused(f'Role "{job.submitted_by}" may no longer run {job.analysis}.')
    if job.attempts > MOST_ATTEMPTS:
        raise Refused(f"{MOST_ATTEMPTS} workers ended while on it.", "Is memory short?")


def _record_failure(engine: Engine, job: Job, error: Exception) -> str:
    cause = str(error) if isinstance(error, KMeansPGError) else f"{type(error).__name__}: {error}"
    outcome = {"error": cause, "failures": job.failures + 1}
    is_permanent = isinstance(error, OptionError | Refused | IdentityError)
    is_last = is_permanent or job.failures >= len(BACK_OFF)
    with transaction(engine) as connection:
        if is_last:
            jobs.finish(connection, job, "failed", **outcome)
        else:
            jobs.requeue(connection, job, BACK_OFF[job.failures], **outcome)
    then = "" if is_last else f" It is tried again in {BACK_OFF[job.failures].seconds} s."
    progress.warn(f"Job {job.id} failed: {cause}{then}")
    return "failed"
