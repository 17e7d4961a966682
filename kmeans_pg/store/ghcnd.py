"""Merge the rows of files into the tables of schema ghcnd."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np
from psycopg import sql
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.records import Rows
from kmeans_pg.store.connection import driver, lock
from kmeans_pg.store.loading import Changes, append, column_names

# One join finds the few rows that differ, and only those are written. It uses no name of
# PostGIS's, since a worker has those off its search path.
_MERGE = """
WITH differing AS MATERIALIZED (
    SELECT fresh.*, stored.{first_key} IS NULL AS is_new, {is_swapped} AS is_swapped
    FROM {fresh} AS fresh LEFT JOIN {table} AS stored USING ({key})
    WHERE ROW({fresh_columns})::record *<> ROW({stored_columns})::record
), changed AS (
    UPDATE {table} AS stored SET ({columns}) = ROW({fresh_columns})
    FROM differing AS fresh WHERE NOT is_new AND ({stored_key}) = ({fresh_key})
), added AS (
    INSERT INTO {table} ({columns}) SELECT {columns} FROM differing WHERE is_new
)
SELECT batch, count(*) FILTER (WHERE is_new), count(*) FILTER (WHERE NOT is_new),
       count(*) FILTER (WHERE is_swapped)
FROM differing GROUP BY batch
"""
_IS_SWAPPED = """(fresh.geom::point)[0] = (stored.geom::point)[1]
    AND (fresh.geom::point)[1] = (stored.geom::point)[0]
    AND (fresh.geom::point)[0] <> (fresh.geom::point)[1]"""
_LATEST = "(SELECT DISTINCT ON ({key}) * FROM {staged} ORDER BY {key}, batch DESC)"


def merge(connection: Connection, name: str, batches: Iterable[Rows], sync: bool) -> Changes:
    """Add new rows, and update the columns that a batch has. Of two batches, the later wins.

    With `sync`, rows that are in no batch are removed.
    """
    lock(connection, "load")
    return _Merge(connection, name).run(iter(batches), sync)


def count_stations(connection: Connection, state: str) -> int:
    query = "SELECT count(*) FROM ghcnd.stations WHERE state = %s"
    [(count,)] = driver(connection).execute(query, [state])
    return count


class _Merge:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = name
        self.table = sql.Identifier("ghcnd", name)
        self.key: tuple[str, ...] = ()
        self.staged: list[sql.Identifier] = []
        self.sizes: list[int] = []

    def run(self, batches: Iterator[Rows], sync: bool) -> Changes:
        (before,) = self.execute("SELECT count(*) FROM {table}").fetchone()
        added = changed = unseen = 0
        if not before:
            for first in islice(batches, 1):
                append(self.connection, self.table, first)
                self.sizes.append(len(first))
                added = len(first)
        for columns, alike in groupby(batches, column_names):
            for batch, new, different, swapped in self.apply(self.stage(columns, alike), columns):
                _check_swaps(swapped, known=self.sizes[batch] - new)
                added, changed = added + new, changed + different
        # If the table is no longer than one batch, it holds just that batch's rows.
        if before and self.sizes and before + added > max(self.sizes):
            unseen = self.find_unseen(remove=sync)
        table = f"ghcnd.{self.name}"
        removed = unseen if sync else 0
        return Changes(table, sum(self.sizes), added, changed, unseen, removed, stored=before)

    def stage(self, columns: tuple[str, ...], batches: Iterable[Rows]) -> sql.Composable:
        """Copy batches into a temporary table. Returns a relation with one row for each key."""
        staged = sql.Identifier("pg_temp", f"fresh_{self.name}_{len(self.staged)}")
        self.staged.append(staged)
        self.execute(
            "CREATE TEMP TABLE {staged} ON COMMIT DROP AS "
            "SELECT {columns}, 0 AS batch FROM {table} WITH NO DATA",
            staged=staged,
            columns=_listed(columns),
        )
        first = len(self.sizes)
        for number, batch in enumerate(batches, first):
            append(self.connection, staged, batch, {"batch": np.int32(number)})
            self.key = batch.key
            self.sizes.append(len(batch))
        latest = sql.SQL(_LATEST).format(key=_listed(self.key), staged=staged)
        return latest if number > first else staged

    def apply(self, fresh: sql.Composable, columns: tuple[str, ...]) -> list[tuple[int, ...]]:
        """Write the rows that differ. Counts each batch's added, changed and swapped ones."""
        return self.execute(
            _MERGE,
            fresh=fresh,
            first_key=sql.Identifier(self.key[0]),
            is_swapped=sql.SQL(_IS_SWAPPED if "geom" in columns else "false"),
            key=_listed(self.key),
            fresh_key=_listed(self.key, "fresh"),
            stored_key=_listed(self.key, "stored"),
            columns=_listed(columns),
            fresh_columns=_listed(columns, "fresh"),
            stored_columns=_listed(columns, "stored"),
        ).fetchall()

    def find_unseen(self, remove: bool) -> int:
        absent = sql.SQL("NOT EXISTS (SELECT FROM {} AS fresh WHERE ({}) = ({}))")
        keys = _listed(self.key, "fresh"), _listed(self.key, "stored")
        unseen = sql.SQL(" AND ").join(absent.format(staged, *keys) for staged in self.staged)
        rows = "FROM {table} AS stored WHERE {unseen}"
        if remove:
            return self.execute(f"DELETE {rows}", unseen=unseen).rowcount
        return self.execute(f"SELECT count(*) {rows}", unseen=unseen).fetchone()[0]

    def execute(self, template: str, **parts: sql.Composable) -> Any:
        return driver(self.connection).execute(sql.SQL(template).format(table=self.table, **parts))


def _check_swaps(swapped: int, known: int) -> None:
    """A few among the stations that were known are corrections. More are the file's fault."""
    if swapped > known / 20:
        raise DataError(
            f"The file has latitude and longitude swapped for {swapped:,} stored stations.",
            "Swap the two columns' names. If the stored ones are wrong, delete them first.",
        )
    if swapped:
        progress.warn(f"Stations that had their latitude and longitude swapped: {swapped:,}.")


def _listed(names: Iterable[str], *table: str) -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier(*table, name) for name in names)
