"""The tables into which the QGIS plugin copies layers."""

from psycopg import errors
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.store.connection import driver

Copy = tuple[str, str, str | None]  # Its schema, its name, and another analysis that reads it.


def of(connection: Connection, analysis: str) -> list[Copy]:
    query = "SELECT * FROM kmeans_store.copies_of(%s)"
    return driver(connection).execute(query, [analysis]).fetchall()


def remove(connection: Connection, copies: list[Copy]) -> None:
    """Drop the copies that are not in use."""
    raw = driver(connection)
    for schema, table, other in copies:
        if other:
            progress.note(f"Kept {schema}.{table}, the copy of its layer, as {other} reads it.")
            continue
        try:
            with raw.transaction():
                raw.execute(SQL("DROP TABLE {}").format(Identifier(schema, table)))
            progress.note(f"Removed {schema}.{table}, the copy of its layer.")
        except (errors.DependentObjectsStillExist, errors.LockNotAvailable):
            progress.note(f"Kept {schema}.{table}, the copy of its layer, as it is in use.")
