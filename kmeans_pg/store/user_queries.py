"""Running a user's SQL: a source may be a view, and a filter may call any function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg.sql import SQL, Composable, Composed
from sqlalchemy import Connection, Engine

from kmeans_pg.store.connection import borrowed_role, driver, transaction
from kmeans_pg.store.login_checks import Impersonation

# Runs a query whose columns, of the given number, are all bytea.
Ask = Callable[[Composable, int], list[tuple[Any, ...]]]

# SET ROLE alone is no boundary, as a filter can call a function that resets it. Inside a SECURITY
# DEFINER function it cannot. These are never committed, so nobody else can see or alter them.
# The second gives a query's parse tree. Its cursor is never read: it refuses a second statement.
_FUNCTIONS = """
CREATE FUNCTION pg_temp.kmeans_pg_ask(query pg_catalog.text) RETURNS SETOF pg_catalog.record
LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN RETURN QUERY EXECUTE query; END';

CREATE FUNCTION pg_temp.kmeans_pg_parse(explain pg_catalog.text, create_view pg_catalog.text)
RETURNS pg_catalog.text LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    single pg_catalog.refcursor;
BEGIN
    OPEN single FOR EXECUTE explain;
    CLOSE single;
    EXECUTE create_view;
    SET LOCAL search_path = pg_catalog, pg_temp;
    RETURN (SELECT ev_action FROM pg_rewrite WHERE ev_class = 'pg_temp.kmeans_pg_query'::regclass);
END $$
"""


@contextmanager
def reading(engine: Engine) -> Iterator[tuple[Connection, Ask]]:
    """A transaction that changes nothing, and how to run a user's SQL in it as that user.

    A query sees the moment at which it has its locks. From an earlier one, a table that was being
    reloaded after TRUNCATE would look empty.
    """
    if borrowed_role(engine) is None:
        with transaction(engine, read_only=True, latest=True, own_settings=True) as connection:
            yield connection, directly(connection)
        return
    with transaction(engine, own_settings=True, first=_FUNCTIONS) as connection:
        raw, is_clean = driver(connection), False
        threshold, raw.prepare_threshold = raw.prepare_threshold, None
        try:
            [(is_owners_login,)] = raw.execute("SELECT session_user = current_user")
            if is_owners_login:
                yield connection, partial(_confined, raw)
                # It read with its own rights, so it is kept: a new one would cost a small run 15%.
                raw.execute("DEALLOCATE ALL; SELECT pg_advisory_unlock_all()")
                raw.prepare_threshold, is_clean = threshold, True
            else:
                yield connection, partial(_checked, raw, Impersonation(connection))
        finally:
            # Prepared statements and session locks outlive a rollback, so the session ends too.
            if not is_clean:
                connection.invalidate()
            connection.rollback()


def directly(connection: Connection) -> Ask:
    """Ask with the connection's own rights."""
    # A binary result needs the extended protocol, which takes one statement and no more.
    return lambda query, _: driver(connection).execute(Composed([query]), binary=True).fetchall()


def _checked(
    raw: psycopg.Connection[Any], impersonation: Impersonation, query: Composable, width: int
) -> list[tuple[Any, ...]]:
    impersonation.check_implicit_code()
    text, columns = query.as_string(raw), ", ".join(f"value{index}" for index in range(width))
    statements = [f"EXPLAIN {text}", f"CREATE TEMP VIEW kmeans_pg_query ({columns}) AS {text}"]
    with raw.transaction(force_rollback=True):
        [(tree,)] = raw.execute("SELECT pg_temp.kmeans_pg_parse(%s, %s)", statements)
    impersonation.check(tree)
    try:
        return _confined(raw, query, width)
    finally:
        # A policy may be added while the query waits for a lock. An error can show rows too.
        if raw.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS:
            impersonation.check(tree)


def _confined(raw: psycopg.Connection[Any], query: Composable, width: int) -> list[tuple[Any, ...]]:
    columns = ", ".join(f"value{index} pg_catalog.bytea" for index in range(width))
    call = SQL(f"SELECT * FROM pg_temp.kmeans_pg_ask(%s) AS answer({columns})")
    with raw.transaction(force_rollback=True):  # Whatever settings it changed are put back.
        raw.execute("SET TRANSACTION READ ONLY")
        return raw.execute(call, [query.as_string(raw)], binary=True).fetchall()
