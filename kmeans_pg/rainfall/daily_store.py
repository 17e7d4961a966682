"""Daily records and their summaries, in schema ghcnd."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection

from kmeans_pg.errors import OptionError
from kmeans_pg.rainfall.daily_arrays import MISSING, SLOTS, Days, Years
from kmeans_pg.records import Flags
from kmeans_pg.store import bulk
from kmeans_pg.store.connection import driver, explain
from kmeans_pg.store.user_queries import Ask

_KEYS = "unnest(%b::text[], %b::text[], %b::int2[]) WITH ORDINALITY AS k(id, element, year, nth)"
_FIND = f"""
    SELECT string_agg(int8send(nth - 1), ''), string_agg(array_send(days), '')
    FROM {_KEYS} JOIN ghcnd.daily_years USING (id, element, year)"""
_NEAR_TOTALS = """
    SELECT DISTINCT t.id, kept.element, t.year - back
    FROM ghcnd.daily_years AS t,
         (VALUES ('MDPR', 0), ('DAPR', 0), ('PRCP', 0), ('PRCP', 1)) AS kept(element, back)
    WHERE t.id = ANY(%s) AND t.element = 'MDPR' AND t.year BETWEEN %s AND %s
    ORDER BY t.id"""
_DELETE = SQL(f"""
    DELETE FROM {{}} AS stored USING {_KEYS}
    WHERE (stored.id, stored.element, stored.year) = (k.id, k.element, k.year)""")
# The filter ends its own line, so that a comment in it ends there too.
_SELECT = SQL("SELECT convert_to(id, 'UTF8') FROM ghcnd.coverage WHERE ({}\n) ORDER BY id")


def find(connection: Connection, years: Years) -> tuple[Flags, Days]:
    """Which of these rows are stored, and the days that they have there."""
    positions, packed = driver(connection).execute(_FIND, _keys(years), binary=True).fetchall()[0]
    rows = bulk.numbers(positions, "i8")
    exists, days = np.zeros(len(years), bool), np.full_like(years.days, MISSING)
    exists[rows], days[rows] = True, bulk.arrays(packed or b"", "i2", SLOTS)
    return exists, days


def with_records(connection: Connection, ids: Collection[str]) -> list[str]:
    """Those of these stations that have stored records."""
    query = """SELECT given FROM unnest(%s::text[]) AS given,
               LATERAL (SELECT FROM ghcnd.daily_years WHERE id = given LIMIT 1) AS one"""
    return [id_ for (id_,) in driver(connection).execute(query, [list(ids)])]


def near_totals(connection: Connection, ids: Collection[str], first: int, last: int) -> Years:
    """These stations' PRCP, MDPR and DAPR of the years that a multi-day total may cover.

    Only totals that end in the years `first` to `last` count. The rows are sorted by station.
    """
    found = driver(connection).execute(_NEAR_TOTALS, [list(ids), first, last], binary=True)
    keys = np.array(found.fetchall(), [("id", "S11"), ("element", "S4"), ("year", "i2")])
    years = Years(keys["id"], keys["element"], keys["year"], np.empty((len(keys), SLOTS), "i2"))
    exists, days = find(connection, years)
    return replace(years, days=days)[exists]


def write_days(connection: Connection, years: Years, exists: Flags) -> None:
    """Store these rows, in place of those that exist."""
    _write(connection, "daily_years", years, {"days": years.days}, exists)


def write_summaries(
    connection: Connection, years: Years, summaries: Mapping[str, NDArray[Any]], exists: Flags
) -> None:
    """Store the summaries of these rows, in place of those that exist."""
    _write(connection, "yearly", years, summaries, exists)


def summarise_stations(connection: Connection, ids: Collection[str]) -> list[str]:
    """Bring these stations' climates up to date. Returns those that ghcnd.stations lacks."""
    execute = driver(connection).execute
    execute("CALL ghcnd.summarise(%s)", [list(ids)])
    unlisted = "SELECT unnest(%s::text[]) EXCEPT SELECT id FROM ghcnd.stations ORDER BY 1"
    return [id_ for (id_,) in execute(unlisted, [list(ids)])]


def stations(ask: Ask, where: str) -> list[str]:
    """The ids of the rows of ghcnd.coverage that a user's filter selects."""
    try:
        return [id_.decode() for (id_,) in ask(_SELECT.format(SQL(where)), 1)]
    except (psycopg.ProgrammingError, psycopg.DataError) as error:
        cause, hint = explain(error)
        hint = hint or "It may use the columns of ghcnd.coverage, such as state and rain_years."
        raise OptionError(f"--where cannot be used: {cause}", hint) from error


def _write(
    connection: Connection, name: str, years: Years, columns: Mapping[str, Any], exists: Flags
) -> None:
    table = Identifier("ghcnd", name)
    if exists.any():
        driver(connection).execute(_DELETE.format(table), _keys(years[exists]))
    key = {"id": years.id, "element": years.element, "year": years.year}
    bulk.copy(connection, table, {**key, **columns})


def _keys(years: Years) -> list[list[Any]]:
    return [years.id.astype(str).tolist(), years.element.astype(str).tolist(), years.year.tolist()]
