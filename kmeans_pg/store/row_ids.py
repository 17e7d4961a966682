"""Ids for the rows of a file that has none, which stay with their rows from load to load.

Versions name rows by id, and outlive the table. So each load records a fingerprint of its rows in
`kmeans_store.row_ids`, and the next load into a table of that name is matched against it.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.store.connection import driver
from kmeans_pg.store.create_table import Filling, Ids
from kmeans_pg.tabular import Table

Fingerprints = NDArray[np.void]  # Each row's id, and hashes of its content and of its location.

_LAYOUT = np.dtype([("id", ">i8"), ("content", ">i8"), ("location", ">i8")])
_NO_LOCATION = 0
_INDEX_NAMES = re.compile(r"column_1|unnamed_\d+|index|level_0|x|1")  # From pandas and R.
_TIMES = "date", "timestamp", "timestamptz"

_FINGERPRINTS = sql.SQL("""
    SELECT string_agg(int8send(id) || int8send(hashtextextended(content, location))
                      || int8send(location), '')
    FROM (SELECT {key} + {shift} AS id, ROW({content})::text AS content,
                 coalesce(hashtextextended(encode(ST_AsBinary(geom), 'hex'), 0), 0) AS location
          FROM {rows} AS given OFFSET 0) AS parts""")
_RECORD = sql.SQL("""
    INSERT INTO kmeans_store.row_ids (table_name, last_id, columns, fingerprints)
    VALUES ({}, {}, {}, ({})) ON CONFLICT (table_name, owner) DO UPDATE
    SET (last_id, columns, fingerprints, loaded_at) =
        (excluded.last_id, excluded.columns, excluded.fingerprints, excluded.loaded_at)""")
_COLUMNS_IF_COMPARABLE = """
    SELECT json_object_agg(attname, typname) FROM pg_attribute
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p' AND conkey = ARRAY[attnum]
    WHERE attrelid = to_regclass(%(table)s) AND attnum > 0 AND NOT attisdropped
    HAVING bool_or(attname = %(key)s AND contype = 'p'
                   AND atttypid IN ('int4'::regtype, 'int8'::regtype))
       AND bool_or(attname = 'geom' AND atttypid = 'geometry'::regtype)"""
_CLUSTERED_ROWS = sql.SQL("""(
    SELECT DISTINCT ON (source_id) source_id::bigint AS id, geom
    FROM (SELECT analysis, source_id, geom FROM kmeans.current_assignments
          UNION ALL
          SELECT analysis, source_id, NULL FROM kmeans.skipped WHERE is_current) AS known
    WHERE analysis = ANY ({}) AND source_id ~ '^[0-9]{{1,15}}$' ORDER BY source_id, geom)""")


@dataclass(frozen=True)
class Previous:
    """The rows that a table had, with their content hashed over `columns`."""

    rows: Fingerprints
    columns: list[str]


class RowIds:
    """The ids of rows that are loaded into a table. `name` is its name as SQL writes it."""

    def __init__(self, connection: Connection, name: str, rows: Table) -> None:
        self.connection, self.query = connection, driver(connection).execute
        self.table, self.rows, self.key = name, rows, rows.key
        self.columns = [
            column
            for column in rows.types
            if column != rows.key and not _is_row_index(rows, column)
        ]
        self.last_id = 0  # The highest that was ever given.
        self.query("SET LOCAL extra_float_digits = 1")  # The same number hashes the same.

    def in_table(self) -> Previous | None:
        """The rows of the table as it is now, if it has the same key and they are needed."""
        if not self.rows.is_numbered and self.key not in self.rows.counters:
            return None
        found = self.query(
            _COLUMNS_IF_COMPARABLE, {"table": self.table, "key": self.key}
        ).fetchone()
        if found is None:
            return None
        types, stored = self.rows.types, found[0]
        shared = [
            name
            for name in self.columns
            # The same day is spelled otherwise as text, as a date and as a timestamp.
            if name in stored
            and (types[name] == stored[name] or not {types[name], stored[name]} & set(_TIMES))
        ]
        return Previous(self._fingerprints(sql.SQL(self.table), self.key, shared), shared)

    def renumber(
        self,
        filling: Filling,
        filled: sql.Identifier,
        before: Previous | None,
        follow_edits: bool = True,
    ) -> None:
        """Give the rows that were just copied the ids that they had. A file's own ids stay."""
        if self.rows.is_numbered:
            ids = self._assign(filled, before, follow_edits)
            if (ids != np.arange(len(ids)) + 1).any():  # To copy again is quicker than to update.
                self.query(sql.SQL("DROP TABLE {}").format(filled))
                filling.fill(self.connection, filled, ids)
        elif before:
            rows = self._fingerprints(filled, self.key, before.columns)
            old, new = _equal_rows(before.rows, rows)
            if renumbered := int((before.rows["id"][old] != rows["id"][new]).sum()):
                progress.warn(
                    f'Column "{self.key}" looks like row numbers, and {renumbered:,} of the rows '
                    "had another before. They no longer match their stored clusters. For ids "
                    "that stay with their rows, load and run with --id row_number."
                )

    def record_table(self) -> None:
        """Record all the table's rows, where it has more than the file."""
        self._record(self._hashing(sql.SQL(self.table), self.key, self.columns))

    def _assign(self, filled: sql.Identifier, before: Previous | None, follow_edits: bool) -> Ids:
        recorded, self.last_id = self._recorded(with_rows=before is None)
        previous = before or recorded or self._clustered()
        if not len(previous.rows):  # Nothing to match, so the hashes need not leave the server.
            first, self.last_id = self.last_id + 1, self.last_id + self.rows.n_rows
            self._record(self._hashing(filled, self.key, self.columns, shift=first - 1))
            return np.arange(first, self.last_id + 1)
        compared = [name for name in previous.columns if name in self.rows.types]
        rows = self._fingerprints(filled, self.key, compared)
        ids = _match(previous.rows, rows, follow_edits)
        last_id = max(self.last_id, int(previous.rows["id"].max(initial=0)))
        is_new = ids < 0
        ids[is_new] = last_id + 1 + np.arange(is_new.sum())
        self.last_id = last_id + int(is_new.sum())
        if compared != self.columns:
            rows = self._fingerprints(filled, self.key, self.columns)
        rows["id"] = ids
        self._record(sql.SQL("''::bytea"))
        self.query(
            """UPDATE kmeans_store.row_ids SET fingerprints = %b
               WHERE table_name = %s AND owner = CURRENT_USER""",
            [rows.view(np.uint8).data, self.table],
        )
        return ids

    def _record(self, fingerprints: sql.Composable) -> None:
        self.query(_RECORD.format(self.table, self.last_id, self.columns, fingerprints))

    def _recorded(self, with_rows: bool) -> tuple[Previous | None, int]:
        """The rows of the last load, and the highest id that was ever given."""
        found = self.query(
            """SELECT CASE WHEN %s THEN fingerprints ELSE '' END, columns, max(last_id) OVER ()
               FROM kmeans_store.row_ids WHERE table_name = %s ORDER BY loaded_at DESC LIMIT 1""",
            [with_rows, self.table],
            binary=True,
        ).fetchone()
        return (Previous(_unpack(found[0]), found[1]), found[2]) if found else (None, 0)

    def _clustered(self) -> Previous:
        """For a table that is gone with no record: the locations that analyses have of it."""
        [(analyses,)] = self.query(
            """SELECT array_agg(analysis) FROM kmeans.versions
               WHERE is_current AND spec ->> 'source' = %s AND spec ->> 'id' = %s""",
            [self.table, self.key],
        )
        if not analyses:
            return Previous(_unpack(b""), self.columns)
        rows = _CLUSTERED_ROWS.format(analyses)
        return Previous(self._fingerprints(rows, "id", []), self.columns)

    def _fingerprints(self, rows: sql.Composable, key: str, columns: list[str]) -> Fingerprints:
        [(packed,)] = self.query(self._hashing(rows, key, columns), binary=True)
        return _unpack(packed or b"")

    @staticmethod
    def _hashing(
        rows: sql.Composable, key: str, columns: list[str], shift: int = 0
    ) -> sql.Composed:
        content = sql.SQL(", ").join(map(sql.Identifier, columns))
        return _FINGERPRINTS.format(
            key=sql.Identifier(key), shift=shift, content=content, rows=rows
        )


def _is_row_index(rows: Table, name: str) -> bool:
    """Such a column changes when rows above it are removed, so it does not identify a row."""
    return name in rows.counters or (
        rows.types[name] in ("integer", "bigint") and bool(_INDEX_NAMES.fullmatch(name))
    )


def _unpack(packed: bytes) -> Fingerprints:
    """In the order of their ids."""
    rows = np.frombuffer(packed, _LAYOUT)
    return rows[np.argsort(rows["id"])]


def _match(old: Fingerprints, new: Fingerprints, follow_edits: bool) -> Ids:
    """Each new row's old id, or -1.

    Equal rows are paired in order. An edited row is known by a location that no other row has,
    but only in a whole file: in a part, it may be a new event at an old place.
    """
    ids = np.full(len(new), -1, np.int64)
    in_old, in_new = _equal_rows(old, new)
    ids[in_new] = old["id"][in_old]
    if not follow_edits or len(in_new) in (len(old), len(new)):
        return ids
    old = old[np.setdiff1d(_alone(old), in_old, True)]
    unmatched = np.setdiff1d(_alone(new), in_new, True)
    _, in_old, in_new = np.intersect1d(old["location"], new["location"][unmatched], True, True)
    ids[unmatched[in_new]] = old["id"][in_old]
    return ids


def _equal_rows(old: Fingerprints, new: Fingerprints) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of the pairs of rows that have the same content."""
    if np.array_equal(old["content"], new["content"]):
        return np.arange(len(old)), np.arange(len(new))
    _, in_old, in_new = np.intersect1d(_with_occurrence(old), _with_occurrence(new), True, True)
    return in_old, in_new


def _with_occurrence(rows: Fingerprints) -> Ids:
    """Content hashes made unique: the second of equal rows has 1 added, the third 2, and so on."""
    hashes = rows["content"].astype(np.int64)
    order = np.argsort(hashes, stable=True)
    ordered = hashes[order]
    hashes[order] += np.arange(len(rows)) - np.searchsorted(ordered, ordered)
    return hashes


def _alone(rows: Fingerprints) -> NDArray[np.intp]:
    """The rows that have a location to themselves."""
    locations, first, counts = np.unique(rows["location"], return_index=True, return_counts=True)
    return first[(counts == 1) & (locations != _NO_LOCATION)]
