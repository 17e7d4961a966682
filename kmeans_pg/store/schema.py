"""Creating, upgrading and checking the schemas."""

from collections.abc import Iterable

from psycopg import errors
from sqlalchemy import Connection, delete, insert, select

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError
from kmeans_pg.options import to_json
from kmeans_pg.paths import shipped
from kmeans_pg.spec import all_options
from kmeans_pg.store import health
from kmeans_pg.store.connection import driver, lock, postgis_schema
from kmeans_pg.store.tables import options

# The newest migration. A release that changes sql/ adds a migration too, even an empty one.
REVISION = "0009"
STORE = "kmeans_store"

_OLDEST = {"PostgreSQL": (15,), "PostGIS": (3, 3)}


def revision(connection: Connection) -> str | None:
    """The migration at which the database stands, if any."""
    query = driver(connection).execute
    if not query("SELECT FROM pg_tables WHERE schemaname = %s", [STORE]).rowcount:
        return None
    try:
        row = query("SELECT version_num FROM kmeans_store.alembic_version").fetchone()
    except errors.InsufficientPrivilege:
        role = driver(connection).info.user
        raise DatabaseError(
            f'Role "{role}" may not use kmeans_pg in this database.',
            f"Whoever set it up can run `kmeans-pg init --analyst {role}`, "
            f"or an analysis's owner `kmeans-pg grant NAME {role}`.",
        ) from None
    return row[0] if row else None


def check(found: str | None) -> None:
    """Refuse a schema that this client was not written for."""
    if found is None:
        raise DatabaseError("kmeans_pg is not set up in this database.", "Run `kmeans-pg init`.")
    if found < REVISION:
        raise DatabaseError(
            f"The database has schema {found}, older than this client's {REVISION}.",
            "Run `kmeans-pg init` to upgrade it. Stored versions are kept.",
        )
    if found > REVISION:
        raise DatabaseError(
            f"The database has schema {found}, newer than this client's {REVISION}.",
            "Install a newer kmeans-pg.",
        )


def server_versions(connection: Connection) -> dict[str, str]:
    """The versions of PostgreSQL and, where it is installed, PostGIS."""
    rows = driver(connection).execute("""
        SELECT 'PostgreSQL', substring(current_setting('server_version') FROM '^[0-9.]+')
        UNION ALL
        SELECT 'PostGIS', substring(extversion FROM '^[0-9.]*[0-9]')
        FROM pg_extension WHERE extname = 'postgis'""")
    return dict(rows.fetchall())


def check_server(versions: dict[str, str]) -> None:
    """Refuse a server that is too old."""
    for product, oldest in _OLDEST.items():
        if product not in versions:
            raise DatabaseError(f"{product} is not in this database.", "Run `kmeans-pg init`.")
        if tuple(map(int, versions[product].split("."))) < oldest:
            raise DatabaseError(
                f"{product} {versions[product]} is too old.",
                f"Upgrade to {'.'.join(map(str, oldest))} or newer.",
            )


def install(connection: Connection, analysts: Iterable[str] = ()) -> None:
    """Create or upgrade the schemas if need be, and let these roles make analyses."""
    lock(connection, "schema")
    found = revision(connection)
    if found is None or found < REVISION:
        for effect, fix in health.side_effects(connection).values():
            progress.warn(f"{effect} To avoid that: {fix}")
    if found is None:
        _create_postgis(connection)
        _create_store(connection)
    if found is None or found < REVISION:
        upgrade(connection)
    check(revision(connection))
    _declare_options(connection)
    for role in analysts:
        driver(connection).execute("CALL kmeans_store.admit(%s, analyst => true)", [role])


def upgrade(connection: Connection) -> None:
    """Run the migrations, and then sql/. This locks every table."""
    from alembic import command
    from alembic.config import Config

    check_server(server_versions(connection))
    execute = driver(connection).execute
    execute("SET LOCAL lock_timeout = '3s'")  # While it waits for one reader, all others wait too.
    postgis = postgis_schema(connection)
    execute(f"SET LOCAL search_path = pg_catalog, {postgis}, pg_temp")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    command.upgrade(config, REVISION)

    # Views and functions bind names as they are made, and others may create in PostGIS's schema.
    execute("SET LOCAL search_path = pg_catalog, pg_temp")
    for script in sorted(shipped("sql").glob("*.sql")):
        execute(script.read_text("ascii").replace("@postgis@", postgis))


def _declare_options(connection: Connection) -> None:
    """Copy the declarations of the options, if they are new or an algorithm has been added."""
    declared = {
        name: (name, option.metavar, to_json(option.default), option.help)
        for name, option in all_options().items()
    }
    if {row.name: tuple(row) for row in connection.execute(select(options))} != declared:
        connection.execute(delete(options))
        connection.execute(insert(options).values(list(declared.values())))


def _create_store(connection: Connection) -> None:
    """Whoever may use this schema counts as admitted, so default privileges must not apply."""
    execute = driver(connection).execute
    execute("CREATE SCHEMA IF NOT EXISTS kmeans_store")
    for (role,) in execute("""
        SELECT DISTINCT grantee::regrole::text FROM pg_namespace, pg_catalog.aclexplode(nspacl)
        WHERE nspname = 'kmeans_store' AND grantee NOT IN (nspowner, 0)""").fetchall():
        execute(f"REVOKE ALL ON SCHEMA kmeans_store FROM {role}")


def _create_postgis(connection: Connection) -> None:
    if "PostGIS" in server_versions(connection):
        return
    try:
        driver(connection).execute("CREATE EXTENSION postgis")
    except errors.InsufficientPrivilege:
        raise DatabaseError(
            "PostGIS is not in this database, and this role may not add it.",
            "Have an administrator run: CREATE EXTENSION postgis;",
        ) from None
