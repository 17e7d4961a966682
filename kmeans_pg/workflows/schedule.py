"""Schedules: when they are due, and changing them."""

from datetime import UTC, datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError, NotFoundError, OptionError, suggest
from kmeans_pg.options import read_argument, share
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, layout, schedules
from kmeans_pg.store.connection import transaction
from kmeans_pg.workflows.version_admin import changing, check_keep

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


@cache
def _zone(name: str) -> ZoneInfo:
    """Found in the list, and not as a file: Windows would open names that Linux does not."""
    known = {each.lower(): each for each in sorted(available_timezones())}
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    cities = (known[each] for each in known if each.endswith(f"/{name.lower()}"))
    hint = suggest(next(cities, name), known.values())
    raise OptionError(f'There is no time zone "{name}".', hint)


def next_tick(cron: str, timezone: str, after: datetime) -> datetime:
    """The first time that a schedule is due after a moment, in UTC."""
    zone = _zone(timezone)
    hint = 'Write minute, hour, day, month and weekday, in quotes: "0 3 * * *" is 03:00 each day.'
    if len(cron.split()) != 5:
        raise OptionError(f'"{cron}" does not have five fields.', hint)
    try:
        # In the hour that comes twice, the next time on the clock may already have passed.
        ticks = (tick.astimezone(UTC) for tick in CronSim(cron, after.astimezone(zone)))
        return next(tick for tick in ticks if tick > after)
    except CronSimError as error:
        raise OptionError(f'"{cron}" is not a schedule: {str(error).lower()}.', hint) from None
    except StopIteration:
        raise OptionError(f'"{cron}" never comes due.', hint) from None


def schedule(
    engine: Engine,
    name: str,
    cron: str,
    timezone: str,
    keep: int | None,
    reload: bool,
    hold_above: object,
) -> dict[str, Any]:
    cron = _SHORTHANDS.get(cron.strip().lower(), " ".join(cron.split()))
    limit = None if hold_above is None else read_argument("--hold-above", hold_above, share).value
    with changing(engine, name) as connection:
        owner = catalog.owned(connection, name).owner
        if reload and not schedules.may_reload(connection, owner):
            raise DatabaseError(
                f'Role "{owner}" may not load stations, so its jobs cannot --reload them.',
                "Leave that to a schedule of the role that ran `kmeans-pg init`.",
            )
        schedules.save(
            connection,
            name,
            cron=cron,
            timezone=_zone(timezone).key,
            keep=keep if keep is None else check_keep(keep),
            reload=reload,
            hold_above=limit,
            paused=False,
            next_run=next_tick(cron, timezone, schedules.now(connection)),
        )
        if keep is None:
            current = catalog.header(connection, Ref(name))
            results, rows = layout.bytes_per_version(connection, current)
            progress.note(
                f"Each version takes about {results / 1e6:,.2f} MB, or up to "
                f"{(results + rows) / 1e6:,.2f} MB if many rows have changed. All are kept: "
                "--keep N sets a limit."
            )
        return _existing(connection, name)


def listed(engine: Engine, name: str | None) -> list[dict[str, Any]]:
    with transaction(engine, read_only=True) as connection:
        if name:
            catalog.existing(connection, name)
        return schedules.listed(connection, name)


def pause(engine: Engine, name: str) -> dict[str, Any]:
    with changing(engine, name) as connection:
        schedules.pause(connection, name)
        return _existing(connection, name)


def resume(engine: Engine, name: str) -> dict[str, Any]:
    with changing(engine, name) as connection:
        saved = _existing(connection, name)
        due = saved["next_run"] or next_tick(
            saved["cron"], saved["timezone"], schedules.now(connection)
        )
        schedules.change(connection, name, paused=False, next_run=due)
        return _existing(connection, name)


def remove(engine: Engine, name: str) -> None:
    with changing(engine, name) as connection:
        _existing(connection, name)
        schedules.remove(connection, name)


def queue_due(engine: Engine) -> None:
    """Queue a job for each schedule that is due. The ticks that it has missed merge into one."""
    with transaction(engine) as connection:
        for due in schedules.due(connection):
            try:
                following = next_tick(due.cron, due.timezone, schedules.now(connection))
            except OptionError as error:  # One bad schedule must not stop the others.
                progress.warn(f"Paused the schedule of {due.analysis}: {error}")
                schedules.change(connection, due.analysis, paused=True)
            else:
                schedules.queue(connection, due.analysis, due.owner)
                schedules.change(connection, due.analysis, next_run=following)


def _existing(connection: Connection, name: str) -> dict[str, Any]:
    if found := schedules.listed(connection, name):
        return found[0]
    raise NotFoundError(
        f"{name} has no schedule.", f'Make one: kmeans-pg schedule {name} "0 3 * * *"'
    )
