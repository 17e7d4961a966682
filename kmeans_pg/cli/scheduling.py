"""Commands for schedules, workers and jobs."""

from typing import Any

import click

from kmeans_pg.cli.cluster import dask_option, limit_option
from kmeans_pg.cli.common import Database, emit, uses_database, wants_json
from kmeans_pg.options import Share, flag


@click.command()
@click.argument("name", required=False)
@click.argument("cron", required=False)
@click.option("--timezone", metavar="ZONE", help="Such as America/Chicago.  [default: UTC]")
@click.option("--keep", type=int, metavar="N", help="Prune to N versions after each new one.")
@click.option("--reload", is_flag=True, help="Download NOAA's station list before each job.")
@click.option(
    "--hold-above",
    metavar="SHARE",
    help="Such as 20%. A version that changes more rows waits for `accept`.",
)
@click.option("--pause", "action", flag_value="pause", help="Pause the schedule.")
@click.option("--resume", "action", flag_value="resume", help="Restart it.")
@click.option("--remove", "action", flag_value="remove", help="Remove it.")
@uses_database
def schedule(
    db: Database, name: str | None, cron: str | None, action: str | None, **typed: Any
) -> None:
    """Set, pause or list the times at which analyses run again.

    CRON is minute, hour, day, month and weekday, in quotes: "0 3 * * *" is 03:00 each day.
    With no CRON, the schedules are listed. A worker serves them: the embedded database's own,
    or `kmeans-pg worker`.
    """
    from kmeans_pg.outputs.text import table

    options = {
        key: value for key, value in typed.items() if value is not None and value is not False
    }
    if action and (cron or not name):
        raise click.UsageError(f"--{action} takes NAME and no CRON.")
    if options and not cron:
        raise click.UsageError(f"{flag(next(iter(options)))} goes with NAME and CRON.")
    if name and action == "remove":
        db.unschedule(name)
        emit({"analysis": name}, f"{name} is no longer scheduled.")
        return
    if name and cron:
        found = [db.schedule(name, cron, **options)]
    elif name and action:
        found = [db.pause(name) if action == "pause" else db.resume(name)]
    else:
        found = db.schedules(name)
    head = [
        "Analysis",
        "Cron",
        "Time zone",
        "Keep",
        "Reload",
        "Paused",
        "Next run (local)",
        "Worker",
        "Hold above",
    ]
    shown = (row | {"hold_above": _percent(row["hold_above"])} for row in found)
    rows = [list(row.values()) for row in shown]
    emit(found, table(head, rows, "<<<><<<<") if found else "Nothing is scheduled.")


def _percent(share: float | None) -> str | None:
    return None if share is None else Share(share).json()


@click.command()
@click.argument("ref")
@uses_database
def accept(db: Database, ref: str) -> None:
    """Make a version current that a schedule has held.

    REF is NAME for the newest held version, or NAME@3. The schedule goes on.
    """
    version = db.accept(ref)
    emit(version.summary(), f"{version.ref} is current.")


@click.command()
@click.option("--once", is_flag=True, help="Do all that is due or queued, then exit.")
@dask_option
@uses_database
def worker(db: Database, once: bool, dask: str | None) -> None:
    """Serve schedules and submitted jobs.

    SIGTERM or Ctrl-C puts the running job back in the queue and exits. With --once, the exit
    status is 1 if an attempt failed.
    """
    from kmeans_pg.cli.terminal import log_with_times

    log_with_times()
    outcomes = db.worker(once=once, dask=dask)
    summary = ", ".join(f"{count} {state}" for state, count in outcomes.items())
    emit(outcomes, f"Attempts: {summary or 'none'}.")
    if once and "failed" in outcomes:
        raise SystemExit(1)


@click.command()
@click.argument("name", required=False)
@click.option("--cancel", type=click.IntRange(1, 2**62), metavar="ID", help="Cancel this job.")
@limit_option
@uses_database
def jobs(db: Database, name: str | None, cancel: int | None, limit: int | None) -> None:
    """List the newest jobs, or cancel one."""
    from kmeans_pg.outputs.text import table

    if cancel and (name or limit is not None):
        raise click.UsageError("--cancel takes a job's id, and no NAME or --limit.")
    if cancel:
        done = db.cancel(cancel)
        emit(
            {"cancelled": done},
            f"Job {cancel} {'is cancelled' if done else 'had already finished'}.",
        )
        return
    found = db.jobs(name, limit=20 if limit is None and not wants_json() else limit)
    head = ["Job", "Analysis", "State", "Submitted", "Attempts", "Version", "Worker", ""]
    rows = [
        (
            str(job["id"]),
            *(job[key] for key in ("analysis", "state", "submitted_at", "attempts", "version")),
            None if job["finished_at"] else "alive" if job["worker_alive"] else "none",
            _remark(job),
        )
        for job in found
    ]
    emit(found, table(head, rows, "><<<>><<") if found else "There are no jobs.")


def _remark(job: dict[str, Any]) -> str | None:
    if job["state"] == "running":
        return job["progress"]
    return job["error"] or (job["summary"] or "").partition(". ")[0].rstrip(".")
