"""Merge daily records into those that are stored, day by day."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.rainfall import daily_store, multiday_totals, yearly_summary
from kmeans_pg.rainfall.daily_arrays import DAILY_ELEMENTS, NOT_IN_FILE, Years
from kmeans_pg.rainfall.readers import by_day, dly
from kmeans_pg.records import Flags
from kmeans_pg.store import user_queries
from kmeans_pg.store.connection import lock, transaction
from kmeans_pg.store.loading import Changes

_ROWS_AT_ONCE = 4096


def merge(connection: Connection, batches: Iterable[Years]) -> Changes:
    """Overwrite the days that the batches cover. Rows that stay the same are not written."""
    lock(connection, "load")
    read = added = changed = 0
    seen: set[str] = set()
    known: set[str] = set()
    touched: set[str] = set()
    touched_years: set[int] = set()
    for batch in batches:
        if new := _stations(batch) - seen:
            known.update(daily_store.with_records(connection, new))
            seen |= new
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            fresh = batch[start : start + _ROWS_AT_ONCE]
            exists, stored = daily_store.find(connection, fresh)
            days = np.where(fresh.days == NOT_IN_FILE, stored, fresh.days)
            differs = (days != stored).any(axis=1)
            if years := replace(fresh, days=days)[differs]:
                _write(connection, years, exists[differs])
                touched |= _stations(years)
                touched_years.update(years.year.tolist())
            read += len(fresh)
            added += int((differs & ~exists).sum())
            changed += int((differs & exists).sum())
    if not read:
        progress.warn("The daily records have no PRCP, TMAX or TMIN. Nothing was loaded from them.")
    progress.step("Summarising the stations' climates")
    if touched:
        _apply_totals(connection, sorted(touched), min(touched_years), max(touched_years))
    if unlisted := daily_store.summarise_stations(connection, touched):
        progress.warn(
            f"Stations with records that are not in ghcnd.stations: {len(unlisted):,}, such as "
            f"{unlisted[0]}. They have no location until ghcnd-stations.txt is loaded."
        )
    stations = Changes("ghcnd.daily", len(seen), len(touched - known), len(touched & known))
    return Changes("ghcnd.daily_years", read, added, changed, stations=stations)


def _write(connection: Connection, years: Years, exists: Flags) -> None:
    daily_store.write_days(connection, years, exists)
    is_daily = np.isin(years.element, DAILY_ELEMENTS)
    if rows := years[is_daily]:
        daily_store.write_summaries(
            connection, rows, yearly_summary.summarise(rows), exists[is_daily]
        )


def _apply_totals(connection: Connection, ids: list[str], first: int, last: int) -> None:
    """Summarise again the rain that has multi-day totals, after changes in these years.

    This reads the stored days, since a total, its count of days and the daily values may come in
    different files. A total may cover New Year, so a change can affect the adjacent years, whose
    summaries in turn depend on theirs.
    """
    step = max(1, _ROWS_AT_ONCE // (last - first + 5))
    for start in range(0, len(ids), step):
        records = daily_store.near_totals(
            connection, ids[start : start + step], first - 2, last + 2
        )
        is_affected = (records.year >= first - 1) & (records.year <= last + 1)
        if rain := records[is_affected & (records.element == b"PRCP")]:
            summaries = yearly_summary.summarise(rain, multiday_totals.spread(rain, records))
            daily_store.write_summaries(connection, rain, summaries, np.ones(len(rain), bool))


def _stations(years: Years) -> set[str]:
    return set(np.unique(years.id).astype(str).tolist())


def select(engine: Engine, where: str) -> list[str]:
    """The stations that a filter on ghcnd.coverage selects."""
    with user_queries.reading(engine) as (_, ask):
        return daily_store.stations(ask, where)


def download(engine: Engine, where: str) -> Changes:
    """Fetch and merge the records of the stations that a filter selects, all or none."""
    if not (ids := select(engine, where)):
        raise DataError(
            "--where selects no station.", "NOAA's lists are loaded: see ghcnd.coverage."
        )
    with transaction(engine) as connection:
        return merge(connection, _download_records(ids))


def _download_records(ids: list[str]) -> Iterator[Years]:
    """The stations' records, with one file on the disk at a time."""
    from kmeans_pg.readers import download as noaa

    with TemporaryDirectory(prefix="kmeans-pg-") as folder:
        for file in noaa.records(ids, Path(folder)):
            file.check_not_a_look_alike()
            reader = dly if file.path.suffix == ".dly" else by_day
            if not reader.recognises(file):
                raise DataError(f"{file.name}, as downloaded, holds no daily records.")
            yield from reader.read(file)
            file.path.unlink()
