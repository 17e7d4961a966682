"""Ids for the rows of a file that has none, which stay with their rows from load to load.

Versions name rows by id, and outlive the table. So each load records a fingerprint of its rows in
`kmeans_store.row_ids`, and the next load into a table of that name is matched against it.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from sqlalchemy import Connection

from kmeans_pg.records import Rows
from kmeans_pg.store.connection import driver

Ids = NDArray[np.int64]
Fingerprints = NDArray[np.void]  # Each row's id, and hashes of its content and of its location.

_LAYOUT = np.dtype([("id", ">i8"), ("content", ">i8"), ("location", ">i8")])
_NO_LOCATION = 0
_INDEX_NAMES = re.compile(r"column_1|unnamed_\d+|index|level_0|x|1")  # From pandas and R.

_FINGERPRINTS = sql.SQL("""
    SELECT string_agg(
        int8send({key}) || int8send(hashtextextended(ROW({content})::text, 0))
        || int8send(coalesce(hashtextextended(encode(ST_AsBinary(geom), 'hex'), 0), 0)), '')
    FROM {rows} AS given""")
_COLUMNS_IF_COMPARABLE = """
    SELECT array_agg(attname::text) FROM pg_attribute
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
    """The ids of a batch that is loaded into a table. `table` is its name as SQL writes it."""

    def __init__(self, connection: Connection, table: str, batch: Rows) -> None:
        self.query = driver(connection).execute
        self.table = table
        (self.key,) = batch.key
        self.available = set(batch.columns)
        self.columns = [
            name
            for name, values in batch.columns.items()
            if name != self.key and not _is_row_index(name, values)
        ]
        self.query("SET LOCAL extra_float_digits = 1")  # The same number hashes the same.

    def in_table(self) -> Previous | None:
        """The rows of the table as it is now, if it exists and has the same key."""
        found = self.query(
            _COLUMNS_IF_COMPARABLE, {"table": self.table, "key": self.key}
        ).fetchone()
        if found is None:
            return None
        shared = [name for name in self.columns if name in found[0]]
        return Previous(self._of_table(shared), shared)

    def assign(self, replaced: Previous | None) -> Ids:
        """Ids for the rows that the table now holds under their row numbers."""
        recorded, last_id = self._recorded()
        previous = replaced or recorded or self._clustered()
        compared = [name for name in previous.columns if name in self.available]
        rows = self._of_table(compared)
        ids = _match(previous.rows, rows)
        last_id = max(last_id, int(previous.rows["id"].max(initial=0)))
        is_new = ids < 0
        ids[is_new] = last_id + 1 + np.arange(is_new.sum())
        if compared != self.columns:
            rows = self._of_table(self.columns)
        rows["id"] = ids
        self.query(
            """INSERT INTO kmeans_store.row_ids (table_name, last_id, columns, fingerprints)
               VALUES (%s, %s, %s, %b) ON CONFLICT (table_name, owner) DO UPDATE
               SET (last_id, columns, fingerprints, loaded_at) = (excluded.last_id,
                   excluded.columns, excluded.fingerprints, excluded.loaded_at)""",
            [self.table, last_id + int(is_new.sum()), self.columns, rows.tobytes()],
        )
        return ids

    def count_renumbered(self, replaced: Previous) -> int:
        """How many rows of the table had another id in the one that it replaced."""
        rows = self._of_table(replaced.columns)
        old, new = _equal_rows(replaced.rows, rows)
        return int((replaced.rows["id"][old] != rows["id"][new]).sum())

    def _recorded(self) -> tuple[Previous | None, int]:
        """The rows of the last load, and the highest id that was ever given."""
        found = self.query(
            """SELECT fingerprints, columns, max(last_id) OVER () FROM kmeans_store.row_ids
               WHERE table_name = %s ORDER BY loaded_at DESC LIMIT 1""",
            [self.table],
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

    def _of_table(self, columns: list[str]) -> Fingerprints:
        return self._fingerprints(sql.SQL(self.table), self.key, columns)

    def _fingerprints(self, rows: sql.Composable, key: str, columns: list[str]) -> Fingerprints:
        content = sql.SQL(", ").join(
            [sql.SQL("encode(ST_AsBinary(geom), 'hex')"), *map(sql.Identifier, columns)]
        )
        statement = _FINGERPRINTS.format(key=sql.Identifier(key), content=content, rows=rows)
        [(packed,)] = self.query(statement, binary=True)
        return _unpack(packed or b"")


def counts_rows(values: NDArray[Any]) -> bool:
    """Whether a column runs 0, 1, 2... or 1, 2, 3..."""
    if values.dtype.kind != "i" or np.ma.is_masked(values) or len(values) < 2:
        return False
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _is_row_index(name: str, values: NDArray[Any]) -> bool:
    """Such a column changes when rows above it are removed, so it does not identify a row."""
    return counts_rows(values) or (values.dtype.kind == "i" and bool(_INDEX_NAMES.fullmatch(name)))


def _unpack(packed: bytes) -> Fingerprints:
    """In the order of their ids."""
    rows = np.frombuffer(packed, _LAYOUT)
    return rows[np.argsort(rows["id"])]


def _match(old: Fingerprints, new: Fingerprints) -> Ids:
    """Each new row's old id, or -1.

    Equal rows are paired in order. An edited row is known by a location that no other row has.
    """
    ids = np.full(len(new), -1, np.int64)
    in_old, in_new = _equal_rows(old, new)
    ids[in_new] = old["id"][in_old]
    old = old[np.setdiff1d(_alone(old), in_old, True)]
    unmatched = np.setdiff1d(_alone(new), in_new, True)
    _, in_old, in_new = np.intersect1d(old["location"], new["location"][unmatched], True, True)
    ids[unmatched[in_new]] = old["id"][in_old]
    return ids


def _equal_rows(old: Fingerprints, new: Fingerprints) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of the pairs of rows that have the same content."""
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
