"""Engines and transactions. Whatever goes wrong in one comes out as a DatabaseError."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection, Engine, create_engine
from sqlalchemy.exc import DBAPIError

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError, OptionError

# PostGIS may live in any schema. The setting ends with the transaction, so it suits a pooler and
# leaves a caller's own engine as it was.
_FIND_POSTGIS = """
SELECT set_config('search_path', pg_catalog.concat_ws(
    ', ', nullif(current_setting('search_path'), ''), extnamespace::regnamespace), true)
FROM pg_catalog.pg_extension WHERE extname = 'postgis'
"""
# What our own SQL relies on, whatever the session has set. Floats are read with all their digits.
_ALWAYS = """SET LOCAL jit = off; SET LOCAL DateStyle = ISO; SET LOCAL client_encoding = UTF8;
             SET LOCAL quote_all_identifiers = off"""
_DEFAULTS = """SET LOCAL extra_float_digits = 1; SET LOCAL array_nulls = on;
               SET LOCAL standard_conforming_strings = on; SET LOCAL IntervalStyle = postgres"""
_HINTS = {
    "42501": "Ask its owner for that right; `kmeans-pg doctor` says what this role may do.",
    "42P07": "Choose another name.",
    "53100": "First free some space on the database's disk, as even deleting needs a little. "
    "Then `kmeans-pg prune` or `kmeans-pg drop` can free more.",
    "55P03": "A job, a backup or an open QGIS layer may be using the tables. Try again after it.",
}


def make_engine(target: str | Engine) -> Engine:
    """An engine on psycopg for a libpq URL, conninfo or database name; or the caller's own."""
    if isinstance(target, Engine):
        # One made anew from its URL would lack its other arguments, such as sslmode.
        if target.dialect.driver != "psycopg":
            raise OptionError(
                f"The engine is for {target.dialect.name}+{target.dialect.driver}.",
                "Make it with postgresql+psycopg://, or pass the database's URL instead.",
            )
        return target
    defaults = {"fallback_application_name": "kmeans-pg", "connect_timeout": 15}
    # A pooler in transaction mode may hand each statement to a server that never prepared it.
    arguments = defaults | _parse(target) | {"client_encoding": "utf8", "prepare_threshold": None}
    return create_engine(
        "postgresql+psycopg://",
        connect_args=arguments,
        execution_options={"kmeans_pg_target": _parse(target)},
        json_serializer=partial(json.dumps, ensure_ascii=False),
        use_native_hstore=False,
        pool_pre_ping=True,
    )


@contextmanager
def transaction(
    engine: Engine,
    *,
    read_only: bool = False,
    latest: bool = False,
    own_settings: bool = False,
    first: str = "",
) -> Iterator[Connection]:
    """A transaction that commits unless the block raises.

    A read-only one may write only in the statement that it runs `first`. It sees a single moment,
    unless each statement is to see the `latest`. It keeps the session's `own_settings` if it is to
    run a user's SQL, or to save them for that.
    """
    role = borrowed_role(engine)
    opening = [
        _ALWAYS,
        "" if own_settings else _DEFAULTS,
        _FIND_POSTGIS,
        SQL("SET LOCAL ROLE {}").format(Identifier(role)).as_string() if role else "",
        first,
        "SET LOCAL search_path = pg_catalog, pg_temp" if _is_guarded(engine) else "",
        "SET TRANSACTION READ ONLY" if read_only else "",
    ]
    with translated_errors(), engine.connect() as connection, _our_warnings(driver(connection)):
        level = "REPEATABLE READ" if read_only and not latest else "READ COMMITTED"
        with connection.execution_options(isolation_level=level).begin():
            driver(connection).execute(";".join(filter(None, opening)))
            yield connection


@contextmanager
def _our_warnings(raw: psycopg.Connection[Any]) -> Iterator[None]:
    """Pass on the warnings that sql/ raises for users. They have a code of their own."""

    def report(notice: psycopg.errors.Diagnostic) -> None:
        if notice.sqlstate == "01KM0":
            progress.warn(f"{notice.message_primary} {notice.message_hint}")

    raw.add_notice_handler(report)
    try:
        yield
    finally:
        raw.remove_notice_handler(report)


def guarded(engine: Engine) -> Engine:
    """The engine, for work on others' behalf: no schema of theirs is on its search path.

    A function there could otherwise stand in for a built-in one, and run with the engine's rights.
    """
    return engine.execution_options(kmeans_pg_guarded=True)


def _is_guarded(engine: Engine) -> bool:
    return bool(engine.get_execution_options().get("kmeans_pg_guarded"))


def acting_as(engine: Engine, role: str) -> Engine:
    """The engine, with each transaction in another role, of which its own must be a member."""
    return guarded(engine).execution_options(kmeans_pg_role=role)


def borrowed_role(engine: Engine) -> str | None:
    return engine.get_execution_options().get("kmeans_pg_role")


def driver(connection: Connection) -> psycopg.Connection[Any]:
    """The psycopg connection underneath, in the same transaction."""
    return cast("psycopg.Connection[Any]", connection.connection.driver_connection)


def lock(connection: Connection, subject: str) -> None:
    """Wait for other transactions that work on this subject, and keep later ones waiting."""
    driver(connection).execute(
        "SELECT pg_advisory_xact_lock(pg_catalog.hashtextextended(%s, 0))", [f"kmeans_pg {subject}"]
    )


@contextmanager
def translated_errors() -> Iterator[None]:
    """Turn the driver's errors into ours, with the server's own words and no SQL."""
    try:
        yield
    except (DBAPIError, psycopg.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        if not isinstance(cause, psycopg.Error):
            raise
        raise DatabaseError(*explain(cause)) from cause


def explain(error: psycopg.Error) -> tuple[str, str]:
    """The cause of a driver's error, and a mend."""
    message = error.diag.message_primary or str(error).strip().partition("\n")[0]
    hint = error.diag.message_hint or _HINTS.get(error.sqlstate or "", "")
    if isinstance(error, psycopg.OperationalError) and not error.sqlstate:
        hint = "Check that the server is running, and that --db or KMEANS_PG_DB names it."
    return message[:1].upper() + message[1:].rstrip(".!") + ".", hint


def _parse(target: str) -> dict[str, Any]:
    # libpq quotes what it cannot parse, password and all, so its words are not passed on.
    refusal = OptionError(
        "The database address cannot be read.",
        "Write postgresql://user:password@host:5432/name, with any @ / % in the password as "
        "%40 %2F %25, or service=NAME.",
    )
    if re.fullmatch(r"[\w.-]+", target):
        return {"dbname": target}
    target = re.sub(r"^postgresql\+\w+://", "postgresql://", target)
    try:
        parts = conninfo_to_dict(target)
    except (psycopg.Error, UnicodeError):
        raise refusal from None
    spilled = "://" in target and re.search(r"://[^@/]*@[^/?]*@|://[^@/]*/[^?]*@", target)
    if spilled or not re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):
        raise refusal
    return parts


def postgis_schema(connection: Connection) -> str:
    """As SQL writes it. A worker does not have it on its search path."""
    query = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'"
    [(schema,)] = driver(connection).execute(query)
    return schema
