"""One attempt at a job, and what comes of it."""

from datetime import timedelta

from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import KMeansPGError, OptionError
from kmeans_pg.outputs import job_summary
from kmeans_pg.spec import Ref, check_name, normalise
from kmeans_pg.store import catalog, jobs, schedules
from kmeans_pg.store.connection import acting_as, transaction
from kmeans_pg.store.jobs import Job
from kmeans_pg.store.login_checks import IdentityError
from kmeans_pg.workflows.load import load
from kmeans_pg.workflows.plan import Request
from kmeans_pg.workflows.run import Published, run
from kmeans_pg.workflows.version_admin import prune_within

BACK_OFF = [timedelta(seconds=s) for s in (10, 60, 300, 1800)]  # One more failure is the last.
MOST_ATTEMPTS = 25  # A job that kills its workers, by their memory say, must not do so for ever.


class Withdrawn(KeyboardInterrupt):
    """The job was cancelled. As an interrupt, it also stops a query that is under way."""


class Refused(KMeansPGError):
    """The job is not to be run, now or later."""


def attempt(engine: Engine, job: Job, dask: str | None) -> str:
    """Do a claimed job and record how it went: done, held, unchanged, cancelled or failed.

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
        # Otherwise a reader could fill the history with copies, and `keep` would prune the rest.
        only_if_changed = job.scheduled or not jobs.is_owners(connection, job)
        # A reader's job is held too, or it would publish the load that the schedule held back.
        plans = schedules.listed(connection, job.analysis) if only_if_changed else []
    limit = plans[0]["hold_above"] if plans else None
    plan = plans[0] if plans and job.scheduled else {}
    owner, summary = acting_as(engine, job.run_as), ""

    def conclude(connection: Connection, made: Published) -> None:
        nonlocal summary
        version = catalog.header(connection, Ref(job.analysis, made.number))
        summary = job_summary.of_version(version, made.changes)
        if made.is_held:
            summary += " " + job_summary.of_hold(version.ref, limit or 0)
        ending = {"summary": summary, "changes": made.changes and made.changes.json()}
        if not jobs.finish(
            connection, job, _state(made), version=made.number, error=None, **ending
        ):
            raise Withdrawn
        if plan.get("keep"):
            prune_within(connection, job.analysis, plan["keep"])

    if plan.get("reload"):
        load(owner, download=True)
    outcome = run(
        owner,
        request,
        settings=job.settings,
        dask=dask,
        only_if_changed=only_if_changed,
        hold_above=limit,
        along=conclude,
    )
    ref, say = (
        f"{job.analysis}@{outcome.number}",
        progress.warn if outcome.is_held else progress.note,
    )
    if isinstance(outcome, Published):
        say(f"Job {job.id}: {'stored' if outcome.is_held else 'published'} {ref}. {summary}")
        return _state(outcome)
    summary = f"The rows are unchanged since {ref}, so there is no new version."
    if outcome.is_held:
        summary += " " + job_summary.of_hold(ref, limit or 0)
    with transaction(engine) as connection:
        jobs.finish(connection, job, "unchanged", error=None, summary=summary)
    say(f"Job {job.id}: {summary}")
    return "unchanged"


def _state(made: Published) -> str:
    return "held" if made.is_held else "done"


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
        raise Refused(
            f"{MOST_ATTEMPTS} workers died while running this job.",
            "They may be running out of memory.",
        )


def _record_failure(engine: Engine, job: Job, error: Exception) -> str:
    cause = str(error) if isinstance(error, KMeansPGError) else f"{type(error).__name__}: {error}"
    outcome = {"error": cause, "failures": job.failures + 1}
    is_permanent = isinstance(error, OptionError | Refused | IdentityError)
    is_last = is_permanent or job.awaited or job.failures >= len(BACK_OFF)
    with transaction(engine) as connection:
        if is_last:
            jobs.finish(connection, job, "failed", **outcome)
        else:
            jobs.requeue(connection, job, BACK_OFF[job.failures], **outcome)
    then = "" if is_last else f" It is tried again in {BACK_OFF[job.failures].seconds} s."
    progress.warn(f"Job {job.id} failed: {cause}{then}")
    return "failed"
