"""What predicting asks of the database, and the user's table that holds its result."""

from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection

from kmeans_pg.records import Header, Ints, Texts
from kmeans_pg.store import bulk, points_table
from kmeans_pg.store.connection import driver


def covers(connection: Connection, version: Header, algorithm: str, x: float, y: float) -> bool:
    """Whether a row at (0 0), which comes to x and y in the version's space, is a real location."""
    [(found,)] = driver(connection).execute(
        "SELECT kmeans_store.covers(kmeans_store.find_run(%s, %s::int, %s), %s, %s)",
        [version.analysis, version.number, algorithm, x, y],
    )
    return bool(found)


def check_name(connection: Connection, name: str) -> tuple[str, str]:
    """The schema and name of a table that is yet to be made."""
    return points_table.check_name(connection, name, False, "Choose another name, or drop it.")


def write(connection: Connection, name: str, source_ids: Texts, cluster_ids: Ints) -> None:
    """Make the table. One of that name is never replaced."""
    table = Identifier(*check_name(connection, name))
    execute = driver(connection).execute
    execute(SQL("CREATE TABLE {} (source_id text, cluster_id integer)").format(table))
    bulk.copy(connection, table, {"source_id": source_ids, "cluster_id": cluster_ids})
    execute(SQL("ALTER TABLE {} ADD PRIMARY KEY (source_id)").format(table))
