"""A table of the user's own, made from a file of points."""

import dataclasses

import numpy as np
from psycopg import errors, sql
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.records import Rows
from kmeans_pg.store.connection import driver, lock
from kmeans_pg.store.loading import Changes, append
from kmeans_pg.store.row_ids import Ids, RowIds, counts_rows

_TYPES = {"b": "boolean", "i": "bigint", "f": "double precision", "S": "text", "T": "text"}
_OUR_SCHEMAS = {"ghcnd", "kmeans", "kmeans_store", "kmeans_layers"}
_MAX_NAME_BYTES = 63
_FILE_ENDINGS = ".csv", ".tsv", ".txt", ".xlsx", ".json", ".geojson", ".gpkg", ".shp"


def check_name(
    connection: Connection,
    name: str,
    replace: bool,
    if_taken: str = "Choose another name, or add --replace.",
) -> tuple[str, str]:
    """The schema and table that a name such as `shops` or `gis."My Shops"` stands for."""
    if name.lower().endswith(_FILE_ENDINGS):
        raise OptionError(
            f"--into makes a table, and {name} looks like a file.",
            "Leave the ending out. For a file from `predict`, write `> FILE.csv` instead.",
        )
    query = driver(connection).execute
    try:
        [(parts, current_schema)] = query("SELECT parse_ident(%s), current_schema()", [name])
    except errors.InvalidParameterValue:
        parts = []
    if len(parts) not in (1, 2) or any(len(part.encode()) > _MAX_NAME_BYTES for part in parts):
        raise OptionError(
            f"--into {name!r} is not a table's name.",
            f"Write TABLE or SCHEMA.TABLE, each of at most {_MAX_NAME_BYTES} bytes, as in SQL.",
        )
    schema, table = [current_schema or "public", *parts][-2:]
    if schema in _OUR_SCHEMAS:
        raise OptionError(f'Schema "{schema}" belongs to kmeans_pg.', f"Use --into public.{table}.")
    if not replace and _exists(connection, schema, table):
        raise DataError(f"Table {schema}.{table} already exists.", if_taken)
    return schema, table


def create(connection: Connection, name: str, batch: Rows, replace: bool) -> Changes:
    """Make the table, and its schema if need be, with a primary key and a spatial index."""
    schema, table = check_name(connection, name, replace)
    lock(connection, f"table {schema}.{table}")
    check_name(connection, name, replace)  # Another load may have made it meanwhile.
    target = sql.Identifier(schema, table)
    query = driver(connection).execute
    if batch.srid:
        _check_srid(connection, batch)
    # Even with IF NOT EXISTS, CREATE SCHEMA needs a right that most roles lack.
    if not query("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        lock(connection, f"schema {schema}")
        query(sql.SQL("CREATE SCHEMA IF NOT EXISTS {}").format(sql.Identifier(schema)))
    [(shown,)] = query("SELECT quote_ident(%s) || '.' || quote_ident(%s)", [schema, table])
    (key,) = batch.key
    row_ids = RowIds(connection, shown, batch)
    replaced = row_ids.in_table() if batch.is_numbered or counts_rows(batch.columns[key]) else None
    removed = _drop(connection, schema, table) if _exists(connection, schema, table) else 0
    columns = sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(column), sql.SQL(_TYPES[values.dtype.kind]))
        for column, values in batch.columns.items()
    )
    query(
        sql.SQL("CREATE TABLE {} ({}, geom geometry(Point, {}))").format(
            target, columns, batch.srid
        )
    )
    append(connection, target, batch)
    if batch.is_numbered:
        _renumber(connection, target, batch, row_ids.assign(replaced))
    elif replaced and (renumbered := row_ids.count_renumbered(replaced)):
        progress.warn(
            f'Column "{key}" looks like row numbers, and {renumbered:,} of the rows had another '
            "before. They no longer match their stored clusters. For ids that stay with their "
            "rows, load and run with --id row_number."
        )
    query(sql.SQL("ALTER TABLE {} ADD PRIMARY KEY ({})").format(target, sql.Identifier(key)))
    query(sql.SQL("CREATE INDEX ON {} USING gist (geom)").format(target))
    return Changes(shown, len(batch), added=len(batch), removed=removed)


def _renumber(connection: Connection, target: sql.Identifier, batch: Rows, ids: Ids) -> None:
    """Put these ids in place of the row numbers. To copy again is quicker than to update."""
    (key,) = batch.key
    if not np.array_equal(ids, batch.columns[key]):
        driver(connection).execute(sql.SQL("TRUNCATE {}").format(target))
        append(connection, target, dataclasses.replace(batch, columns=batch.columns | {key: ids}))


def _check_srid(connection: Connection, batch: Rows) -> None:
    """Refuse an unknown SRID, and warn of a projection whose coordinates look like degrees."""
    query = "SELECT srtext LIKE '%%PROJCS[%%' FROM spatial_ref_sys WHERE srid = %s"
    found = driver(connection).execute(query, [batch.srid]).fetchone()
    if found is None:
        raise OptionError(f"SRID {batch.srid} is not in spatial_ref_sys.", "Give an EPSG code.")
    (is_projected,) = found
    if (
        is_projected
        and batch.locations is not None
        and not (np.abs(batch.locations) > (360, 90)).any()
    ):
        progress.warn(
            f"SRID {batch.srid} is a projection, but all the coordinates look like degrees. "
            "If they are, load again with --srid 4326 --replace."
        )


def _exists(connection: Connection, schema: str, table: str) -> bool:
    found = driver(connection).execute(
        """SELECT FROM pg_class JOIN pg_namespace AS space ON space.oid = relnamespace
           WHERE nspname = %s AND relname = %s""",
        [schema, table],
    )
    return bool(found.rowcount)


def _drop(connection: Connection, schema: str, table: str) -> int:
    """Drop a table on which nothing depends. Returns how many rows it had."""
    query, target = driver(connection).execute, sql.Identifier(schema, table)
    query("SET LOCAL lock_timeout = '15s'")  # Readers queue behind a waiting DROP.
    [(count,)] = query(sql.SQL("SELECT count(*) FROM {}").format(target))
    try:
        query(sql.SQL("DROP TABLE {}").format(target))
    except errors.DependentObjectsStillExist as error:
        reason = (error.diag.message_detail or "an extension needs it").partition("\n")[0]
        raise DataError(
            f"Table {schema}.{table} cannot be replaced: {reason}.", "Choose another name."
        ) from None
    return count
