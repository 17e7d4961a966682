"""A table of the user's own, made from a file or a GeoDataFrame."""

from typing import Literal

from psycopg import errors, sql
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.store import crs, update_table
from kmeans_pg.store.connection import driver, lock
from kmeans_pg.store.create_table import Filling, Shape
from kmeans_pg.store.loading import Changes
from kmeans_pg.store.row_ids import RowIds
from kmeans_pg.tabular import Table, Target

# Each makes a table that is not there. "mirror" is "sync" for the columns, key and SRID as well.
Mode = Literal["create", "replace", "update", "sync", "mirror"]

_OUR_SCHEMAS = {"ghcnd", "kmeans", "kmeans_store", "kmeans_layers"}
_MAX_NAME_BYTES = 63
_FILE_ENDINGS = ".csv", ".tsv", ".txt", ".xlsx", ".json", ".geojson", ".gpkg", ".shp", ".zip"


def check_name(
    connection: Connection,
    name: str,
    replace: bool,
    if_taken: str = "Choose another name, or add --update or --replace.",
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


def target_of(connection: Connection, name: str, mode: Mode) -> Target | None:
    """The table that a load would update, if any. Refuses a name that the load could not have."""
    schema, table = check_name(connection, name, mode != "create")
    if mode in ("update", "sync") and _exists(connection, schema, table):
        return update_table.describe(connection, _spelling(connection, schema, table))
    return None


def store(connection: Connection, name: str, rows: Table, mode: Mode) -> Changes:
    """Update the table, or make it, and its schema if need be, with a key and a spatial index."""
    schema, table = check_name(connection, name, mode != "create")
    lock(connection, f"table {schema}.{table}")
    check_name(connection, name, mode != "create")  # Another load may have made it meanwhile.
    query = driver(connection).execute
    shown, exists = _spelling(connection, schema, table), _exists(connection, schema, table)
    query("SET LOCAL TimeZone = UTC")  # For casts and hashes that are the same in any session.
    if exists and mode != "replace":
        changes = update_table.update(connection, shown, rows, mode != "update", mode == "mirror")
    else:
        changes = _make(connection, schema, table, rows, exists)
    if mode == "mirror":
        update_table.mark_columns(connection, shown, rows)
    return changes


def _make(connection: Connection, schema: str, table: str, rows: Table, exists: bool) -> Changes:
    query, target = driver(connection).execute, sql.Identifier(schema, table)
    shown = _spelling(connection, schema, table)
    srid, definition = crs.srid_for(connection, rows)
    # Even with IF NOT EXISTS, CREATE SCHEMA needs a right that most roles lack.
    if not query("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        lock(connection, f"schema {schema}")
        query(sql.SQL("CREATE SCHEMA IF NOT EXISTS {}").format(sql.Identifier(schema)))
    row_ids = RowIds(connection, shown, rows)
    replaced = row_ids.in_table()
    removed = _drop(connection, schema, table) if exists else 0
    shape = Shape.of(rows.geometry_types, srid, rows.promote)
    filling = Filling(rows, rows.types, shape, srid, definition)
    filling.fill(connection, target)
    row_ids.renumber(filling, target, replaced)
    progress.step(f"Indexing {shown}")
    query(sql.SQL("ALTER TABLE {} ADD PRIMARY KEY ({})").format(target, sql.Identifier(rows.key)))
    query(sql.SQL("CREATE INDEX ON {} USING gist (geom)").format(target))
    return Changes(shown, rows.n_rows, added=rows.n_rows, removed=removed)


def is_free(connection: Connection, name: str, mark: str) -> bool:
    """Whether no relation has this name, or only this role's own table with this comment."""
    others = driver(connection).execute(
        """SELECT FROM pg_class WHERE oid = to_regclass(%s) AND (
               obj_description(oid) IS DISTINCT FROM %s OR NOT pg_has_role(relowner, 'USAGE'))""",
        [spelling(connection, name), mark],
    )
    return not others.rowcount


def comment(connection: Connection, name: str, text: str) -> None:
    table = sql.Identifier(*check_name(connection, name, replace=True))
    driver(connection).execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(table, text))


def spelling(connection: Connection, name: str) -> str:
    """The name with its schema, as SQL writes it."""
    return _spelling(connection, *check_name(connection, name, replace=True))


def _spelling(connection: Connection, schema: str, table: str) -> str:
    query = "SELECT quote_ident(%s) || '.' || quote_ident(%s)"
    [(spelled,)] = driver(connection).execute(query, [schema, table])
    return spelled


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
