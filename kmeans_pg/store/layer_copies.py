"""The tables into which the QGIS plugin copies layers."""

from psycopg import errors
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.store.connection import driver

# A copy's comment. A table without it is the user's own, and is never changed.
MARK = (
    "A layer that QGIS copied. The next run of {0} from QGIS replaces it, and drop {0} removes it."
)

_MARKED = """
    SELECT nspname, relname FROM pg_description
    JOIN pg_class AS c ON (c.tableoid, c.oid, 0) = (classoid, objoid, objsubid)
    JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE description = %s AND relkind = 'r'
      AND pg_get_userbyid(relowner) IN (current_user, kmeans_store.owner_of(%s))"""


def of(connection: Connection, analysis: str) -> list[tuple[str, str]]:
    """The schema and name of an analysis's copy, and of any that a crash of QGIS left behind."""
    return driver(connection).execute(_MARKED, [MARK.format(analysis), analysis]).fetchall()


def remove(connection: Connection, copies: list[tuple[str, str]]) -> None:
    """Drop the copies that are not in use."""
    raw = driver(connection)
    for schema, table in copies:
        try:
            with raw.transaction():
                raw.execute(SQL("DROP TABLE {}").format(Identifier(schema, table)))
            progress.note(f"Removed {schema}.{table}, the copy of its layer.")
        except (errors.DependentObjectsStillExist, errors.LockNotAvailable):
            progress.note(f"Kept {schema}.{table}, the copy of its layer, as it is in use.")
