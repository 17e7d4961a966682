"""Bringing an existing table up to date in place, so that its views and grants stay."""

from psycopg import errors, sql
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.store import crs
from kmeans_pg.store.connection import driver
from kmeans_pg.store.create_table import Filling, Shape
from kmeans_pg.store.loading import Changes
from kmeans_pg.store.row_ids import RowIds
from kmeans_pg.tabular import GEOMETRY, Table, Target

_STAGED = sql.Identifier("pg_temp", "kmeans_pg_fresh")
_INTEGERS = ["smallint", "integer", "bigint"]
_WIDENINGS = (  # Each type holds the values of those before it.
    [*_INTEGERS, "double precision", "numeric"],
    ["smallint", "real", "double precision", "numeric"],
    ["date", "timestamp", "timestamptz"],
)
_REPLACE = "Correct the file, or make the table anew with --replace."
_COLUMNS = """
    SELECT attname, CASE WHEN typname IN ('time', 'timestamp', 'timestamptz', 'geometry', 'bpchar')
                         THEN typname::text ELSE format_type(atttypid, NULL) END,
           EXISTS (SELECT FROM pg_constraint
                   WHERE conrelid = attrelid AND contype = 'p' AND conkey = ARRAY[attnum])
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_SHAPE = """
    SELECT CASE WHEN atttypmod >= 0 THEN postgis_typmod_type(atttypmod) END,
           postgis_typmod_srid(atttypmod)
    FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'geom'"""
_MARK = "From the file."  # A column without this comment is the user's own.
_COMMENTS = """
    SELECT attname, col_description(attrelid, attnum) FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"""
_PRIMARY_KEY = "SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'"
_CHANGE = """
    UPDATE {table} AS stored SET ({columns}) = ROW({fresh}) FROM {staged} AS fresh
    WHERE stored.{key} = fresh.{key} AND ROW({stored})::record *<> ROW({fresh})::record"""
_ADD = """
    INSERT INTO {table} ({key}, {columns}) OVERRIDING SYSTEM VALUE
    SELECT {key}, {columns} FROM {staged} AS fresh
    WHERE NOT EXISTS (SELECT FROM {table} AS stored WHERE stored.{key} = fresh.{key})"""
_REMOVE = """
    DELETE FROM {table} AS stored
    WHERE NOT EXISTS (SELECT FROM {staged} AS fresh WHERE stored.{key} = fresh.{key})"""


def describe(connection: Connection, name: str) -> Target:
    """The key and the columns of a table. `name` is as SQL writes it."""
    columns = driver(connection).execute(_COLUMNS, [name]).fetchall()
    types = {column: kind for column, kind, _ in columns}
    keys = [column for column, _, is_key in columns if is_key]
    if not keys or types.pop(GEOMETRY, None) != "geometry":
        raise DataError(
            f"{name} cannot be updated: that needs a table with a primary key of one column, "
            f'and a geometry column "{GEOMETRY}".',
            "Choose another name, or make it anew with --replace.",
        )
    return Target(keys[0], types)


def update(connection: Connection, name: str, table: Table, sync: bool, mirror: bool) -> Changes:
    """Add new rows and write those that differ. With `sync`, remove those that the file lacks.

    With `mirror`, the table also gives up the columns, types, key and SRID that the file lacks.
    """
    query, stored = driver(connection).execute, sql.SQL(name)
    query("SET LOCAL lock_timeout = '15s'")
    query(sql.SQL("LOCK {} IN SHARE ROW EXCLUSIVE MODE").format(stored))  # Readers go on.
    [(count,)] = query(sql.SQL("SELECT count(*) FROM {}").format(stored))
    srid, definition = crs.srid_for(connection, table)
    if mirror:
        _mirror_columns(connection, name, table)
        _mirror_srid(connection, name, table, srid)
    target = describe(connection, name)
    if table.key != target.key:
        hint = "Leave out --id, or make the table anew with --replace."
        raise OptionError(f'The key of {name} is "{target.key}", not "{table.key}".', hint)
    row_ids = RowIds(connection, name, table)
    types = {column: _fit_column(connection, name, table, target, column) for column in table.types}
    filling = Filling(table, types, _fit_shape(connection, name, table, srid), srid, definition)
    if new := [column for column in types if column not in target.types]:
        progress.note(f"Added to {name}: {', '.join(new)}.")
    cleared = _marked(connection, name) if mirror else []
    if absent := [column for column in target.types if column not in (*types, *cleared)]:
        progress.note(f"{table.source} lacks {', '.join(absent)}. Their stored values are kept.")
    before = row_ids.in_table()
    filling.fill(connection, _STAGED)
    row_ids.renumber(filling, _STAGED, before, follow_edits=sync)
    query(sql.SQL("ANALYZE {} ({})").format(_STAGED, sql.Identifier(table.key)))

    def execute(template: str) -> int:
        columns = [column for column in (*types, GEOMETRY) if column != table.key]
        lists = {
            part: sql.SQL(", ").join(sql.Identifier(*prefix, column) for column in columns)
            for part, prefix in (("columns", ()), ("fresh", ["fresh"]), ("stored", ["stored"]))
        }
        key = sql.Identifier(table.key)
        return query(
            sql.SQL(template).format(table=stored, staged=_STAGED, key=key, **lists)
        ).rowcount

    if sync:
        execute(_REMOVE)
    changed, added = execute(_CHANGE), execute(_ADD)
    query(sql.SQL("DROP TABLE {}").format(_STAGED))
    unseen = count + added - table.n_rows
    if table.is_numbered and unseen and not sync:
        row_ids.record_table()
    return Changes(name, table.n_rows, added, changed, unseen, unseen * sync, stored=count)


def mark_columns(connection: Connection, name: str, table: Table) -> None:
    """Note which columns came from the file, so that a later one drops no other."""
    query = driver(connection).execute
    for column, comment in query(_COMMENTS, [name]).fetchall():
        if column in table.types and comment is None:
            statement = sql.SQL("COMMENT ON COLUMN {}.{} IS {}")
            query(statement.format(sql.SQL(name), sql.Identifier(column), _MARK))


def _marked(connection: Connection, name: str) -> list[str]:
    comments = driver(connection).execute(_COMMENTS, [name])
    return [column for column, comment in comments if comment == _MARK]


def _mirror_columns(connection: Connection, name: str, table: Table) -> None:
    """Drop the columns that the file lacks or has in another type, and take the file's key."""
    query, target = driver(connection).execute, describe(connection, name)
    absent = [column for column in _marked(connection, name) if column not in table.types]
    for column, stored in target.types.items():
        if column not in (*table.types, *absent):
            continue
        given = table.types.get(column, "").partition("(")[0]
        is_whole_key = column == target.key and {given, stored} <= set(_INTEGERS)
        if given != stored and column not in table.empty and not is_whole_key:
            _try_alter(connection, name, sql.SQL("DROP {}").format(sql.Identifier(column)))
    left = [column for column, _, _ in query(_COLUMNS, [name])]
    constraint = query(_PRIMARY_KEY, [name]).fetchone()
    if table.key != target.key or not constraint:
        query(sql.SQL("DELETE FROM {}").format(sql.SQL(name)))
        if constraint:
            old = map(sql.Identifier, (*constraint, target.key))
            change = sql.SQL("DROP CONSTRAINT {}, ALTER {} DROP NOT NULL").format(*old)
            if not _try_alter(connection, name, change):
                raise DataError(
                    f'The key of {table.source} is "{table.key}", but a view or a foreign key '
                    f'needs "{target.key}" as the key of {name}.',
                    "Drop that, load the file, and then create it again.",
                )
        adding = sql.SQL("ADD IF NOT EXISTS {0} {1}, ADD PRIMARY KEY ({0})")
        kind = sql.SQL(table.types[table.key])
        _alter(connection, name, adding.format(sql.Identifier(table.key), kind))
    if table.key != target.key:
        progress.warn(
            f'The key of {name} is now "{table.key}", not "{target.key}". '
            "Its rows no longer match those of earlier versions."
        )
    if dropped := [column for column in absent if column not in left]:
        progress.warn(f"Dropped from {name}, as {table.source} lacks them: {', '.join(dropped)}.")
    for column in filter(left.__contains__, absent):
        clear = sql.SQL("UPDATE {0} SET {1} = NULL WHERE {1} IS NOT NULL")
        query(clear.format(sql.SQL(name), sql.Identifier(column)))
        progress.warn(f'{table.source} lacks "{column}". A view uses it, so it stays, as NULL.')


def _mirror_srid(connection: Connection, name: str, table: Table, srid: int) -> None:
    """If a view uses the geometry, its SRID stays, and the file is transformed to it."""
    if _stored_shape(connection, name, srid).srid != srid:
        kind = sql.SQL(Shape.of(table.geometry_types, srid, table.promote).type)
        _try_alter(connection, name, sql.SQL("ALTER geom TYPE {} USING NULL").format(kind))


def _fit_column(
    connection: Connection, name: str, table: Table, target: Target, column: str
) -> str:
    """The type that the table has for a column, once that is added or widened."""
    given, stored = table.types[column], target.types.get(column)
    if stored is None:
        _alter(
            connection, name, sql.SQL("ADD {} {}").format(sql.Identifier(column), sql.SQL(given))
        )
        return given
    is_text = stored in ("text", "character varying", "bpchar")
    if is_text or column in table.empty or given.partition("(")[0] == stored:
        return stored
    if given in _INTEGERS and stored in _INTEGERS:  # A value that does not fit is refused.
        return stored
    for chain in _WIDENINGS:
        if given in chain and stored in chain:
            if chain.index(given) < chain.index(stored):
                return stored
            _widen(connection, name, column, given, sql.Identifier(column))
            return given
    problem = f'Column "{column}" holds {stored} in {name}, but {given} in {table.source}.'
    raise DataError(problem, _REPLACE)


def _stored_shape(connection: Connection, name: str, srid: int) -> Shape:
    """`srid` stands in where neither the column nor a row has one."""
    [(kind, stored_srid)] = driver(connection).execute(_SHAPE, [name])
    if kind is None:
        statement = sql.SQL("SELECT ST_SRID(geom) FROM {} WHERE geom IS NOT NULL LIMIT 1")
        (stored_srid,) = driver(connection).execute(statement.format(sql.SQL(name))).fetchone() or [
            srid
        ]
    return Shape(kind, stored_srid)


def _fit_shape(connection: Connection, name: str, table: Table, srid: int) -> Shape:
    stored = _stored_shape(connection, name, srid)
    kind, stored_srid = stored.kind, stored.srid
    if stored_srid != srid:
        if not (srid and stored_srid):
            problem = f"{name} has SRID {stored_srid}, but {table.source} has {srid}."
            raise DataError(problem, f"Pass --srid {stored_srid}, or use --replace.")
        progress.note(
            f"Transforming {table.source} from SRID {srid} to the table's, {stored_srid}."
        )
    shape = (
        Shape.of({kind, *table.geometry_types}, stored_srid) if kind else Shape(None, stored_srid)
    )
    if shape.kind != kind:
        _widen(connection, name, GEOMETRY, shape.type, shape.fitted(sql.Identifier(GEOMETRY)))
    return shape


def _widen(
    connection: Connection, name: str, column: str, kind: str, value: sql.Composable
) -> None:
    change = sql.SQL("ALTER {} TYPE {} USING {}").format(
        sql.Identifier(column), sql.SQL(kind), value
    )
    try:
        _alter(connection, name, change)
    except errors.FeatureNotSupported as error:
        reason = (error.diag.message_detail or "something uses it").removeprefix("rule _RETURN on ")
        raise DataError(
            f'Column "{column}" of {name} must become {kind} for this file, but {reason}.',
            "Drop that, load the file, and then create it again.",
        ) from None
    progress.note(f'Column "{column}" of {name} is now {kind}.')


def _try_alter(connection: Connection, name: str, change: sql.Composable) -> bool:
    """False if a view or the like depends on what would change."""
    try:
        with driver(connection).transaction():
            _alter(connection, name, change)
    except (errors.DependentObjectsStillExist, errors.FeatureNotSupported):
        return False
    return True


def _alter(connection: Connection, name: str, change: sql.Composable) -> None:
    driver(connection).execute(sql.SQL("ALTER TABLE {} {}").format(sql.SQL(name), change))
