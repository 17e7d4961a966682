"""What `doctor` and `init` ask of a database."""

from typing import Any

from psycopg.rows import dict_row
from sqlalchemy import Connection

from kmeans_pg.store.connection import driver


def of_role(connection: Connection) -> dict[str, Any]:
    """The role, and whether the search path that QGIS and psql start with reaches PostGIS."""
    driver(connection).execute("SET LOCAL search_path TO DEFAULT")
    return _one(
        connection,
        """SELECT current_user AS role, quote_ident(current_user) AS quoted,
                  extnamespace::regnamespace::text AS postgis_schema,
                  current_setting('search_path') AS search_path,
                  has_schema_privilege(extnamespace, 'USAGE') AS may_use_postgis,
                  (SELECT nspname FROM pg_namespace WHERE oid = extnamespace)
                      = ANY (current_schemas(true)) AS postgis_on_path
           FROM pg_extension WHERE extname = 'postgis'""",
    )


def of_work(connection: Connection) -> dict[str, Any]:
    """What the role may do, and whose jobs and schedules no living worker can serve."""
    return _one(
        connection,
        """SELECT has_table_privilege('kmeans_store.analyses', 'INSERT') AS is_analyst,
                  (SELECT count(*) FROM kmeans_store.analyses) AS analyses,
                  ARRAY(SELECT quote_ident(kmeans_store.living_workers())) AS workers,
                  ARRAY(SELECT quote_ident(owner)
                        FROM (SELECT run_as FROM kmeans_store.jobs WHERE finished_at IS NULL
                              UNION SELECT kmeans_store.owner_of(analysis)
                              FROM kmeans_store.schedules WHERE NOT paused) AS waiting(owner)
                        WHERE NOT kmeans_store.has_worker(owner)) AS unserved,
                  quote_ident(current_user) AS role, quote_ident(current_database()) AS database,
                  has_database_privilege(current_database(), 'TEMPORARY') AS may_confine""",
    )


def side_effects(connection: Connection) -> dict[str, tuple[str, str]]:
    """What our schemas do to the database's replication and backups: {subject: (effect, fix)}."""
    found = _one(
        connection,
        """SELECT ARRAY(SELECT quote_ident(pubname) FROM pg_publication
                        WHERE puballtables ORDER BY 1) AS publications,
                  ARRAY(SELECT quote_ident(rolname) FROM pg_roles
                        WHERE rolcanlogin AND NOT (rolsuper OR rolbypassrls)
                          AND pg_has_role(oid, 'pg_read_all_data', 'USAGE')
                          AND NOT pg_has_role(oid, coalesce(
                              (SELECT nspowner FROM pg_namespace WHERE nspname = 'kmeans_store'),
                              to_regrole(quote_ident(current_user))::oid), 'USAGE')
                        ORDER BY 1) AS dumpers""",
    )
    effects = {}
    if publications := ", ".join(found["publications"]):
        effects["replication"] = (
            f"Publication {publications} is FOR ALL TABLES. Each new analysis adds tables, and a "
            "subscriber stops at the first table that it lacks.",
            "Make the publication again, with only your own schemas: FOR TABLES IN SCHEMA public. "
            "See Replication in docs/sql.md.",
        )
    if found["dumpers"]:
        effects["backups"] = (
            f"pg_dump fails for {', '.join(found['dumpers'])} (of pg_read_all_data), because the "
            "tables of kmeans_pg have row security, unless it is given --enable-row-security.",
            " ".join(f"ALTER ROLE {role} BYPASSRLS;" for role in found["dumpers"]),
        )
    return effects


def _one(connection: Connection, query: str) -> dict[str, Any]:
    return driver(connection).cursor(row_factory=dict_row).execute(query).fetchall()[0]
