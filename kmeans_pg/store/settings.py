"""The session settings that decide what a filter or a key means.

A version and a job save them, so that every session reads the same rows. The function
kmeans_store.settings() has the list.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine

from kmeans_pg.store.connection import driver, transaction

Settings = dict[str, str]

# These decide how a key or a group's name is written as text.
_OF_KEYS = ("TimeZone", "IntervalStyle", "extra_float_digits", "bytea_output", "lc_monetary")

_APPLY = """
SELECT set_config(name, CASE name
           WHEN 'search_path' THEN concat_ws(', ', nullif(value, ''), extnamespace::regnamespace)
           ELSE value END, true)
FROM unnest(%s::text[], %s::text[]) AS wanted(name, value),
     (SELECT extnamespace FROM pg_extension WHERE extname = 'postgis') AS postgis
"""
# The most specific comes last.
_AT_LOGIN = """
SELECT lower(split_part(entry, '=', 1)), substr(entry, strpos(entry, '=') + 1)
FROM pg_db_role_setting, unnest(setconfig) AS entry
WHERE setrole IN (0, {role})
  AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
ORDER BY setrole <> 0, setdatabase <> 0
"""


def of_session(engine: Engine) -> Settings:
    """The settings of the engine's own sessions."""
    with transaction(engine, read_only=True, own_settings=True) as connection:
        return current(connection)


def current(connection: Connection) -> Settings:
    [(found,)] = driver(connection).execute("SELECT kmeans_store.settings()")
    return found


def of_owners_login(connection: Connection) -> Settings:
    """What ALTER ROLE and ALTER DATABASE set for the current role. Names are in lower case."""
    role = "to_regrole(quote_ident(current_user))::oid"
    return dict(driver(connection).execute(_AT_LOGIN.format(role=role)).fetchall())


def of_actual_login(connection: Connection) -> Settings:
    """The same for the role that logged in."""
    role = "(SELECT usesysid FROM pg_stat_get_activity(pg_backend_pid()))"
    return dict(driver(connection).execute(_AT_LOGIN.format(role=role)).fetchall())


def completed(connection: Connection, saved: Settings, *, by_owner: bool) -> Settings:
    """Saved settings, with a value for each one that an earlier release did not save.

    That is the value of this session. If the owner's session chose the rows (`by_owner`) and this
    is another role's, it is the value that the owner gets at login.
    """
    values = current(connection)
    if by_owner and values.keys() - saved.keys() and _owner_can_log_in(connection):
        owners, actual = of_owners_login(connection), of_actual_login(connection)
        built_in = dict(driver(connection).execute("SELECT name, boot_val FROM pg_settings"))
        for name, value in values.items():
            if owners.get(key := name.lower()) != actual.get(key):
                values[name] = owners.get(key, built_in.get(name) or value)
    # Anyone who submits a job can write its settings, so other names are left out.
    return {name: saved.get(name, value) for name, value in values.items()}


def _owner_can_log_in(connection: Connection) -> bool:
    query = "SELECT FROM pg_roles WHERE rolname = current_user AND rolcanlogin"
    return bool(driver(connection).execute(query).rowcount)


def with_keys_of(saved: Settings, others: Settings) -> Settings:
    """The `others`, but keys and groups' names are written as under the `saved` settings."""
    return others | {name: saved[name] for name in _OF_KEYS if name in saved}


@contextmanager
def under(connection: Connection, settings: Settings) -> Iterator[None]:
    """Run a user's SQL under these settings. Nothing else may be done in the block."""
    now = current(connection)
    changes = [(name, value) for name, value in settings.items() if now.get(name, value) != value]
    # The second DateStyle keeps the order of day and month, and has dates written in one way.
    changes += [("DateStyle", "ISO"), ("search_path", settings.get("search_path", ""))]
    raw = driver(connection)
    with raw.transaction(force_rollback=True):
        raw.execute(_APPLY, [list(column) for column in zip(*changes, strict=True)])
        yield
