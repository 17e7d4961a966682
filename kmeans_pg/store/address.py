"""The libpq parameters with which another program reaches the same database."""

from pathlib import Path

from sqlalchemy import Connection

from kmeans_pg.store.connection import driver

_SERVER = {"host", "hostaddr", "port"}
_FILES = {"passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"}
_SETTINGS = """
    dbname user options target_session_attrs require_auth requirepeer channel_binding
    sslmode sslnegotiation sslcertmode sslsni ssl_min_protocol_version ssl_max_protocol_version
    gssencmode gsslib gssdelegation krbsrvname oauth_issuer oauth_client_id oauth_scope"""
# Only what is listed is passed on, so a secret that a later libpq adds is not.
_PUBLIC = _SERVER | _FILES | set(_SETTINGS.split())


def address(connection: Connection) -> dict[str, str]:
    """The parameters, from the URL, a service or the environment. No secret is among them."""
    info = driver(connection).info
    used = info.get_parameters()
    given = connection.get_execution_options().get("kmeans_pg_target", connection.engine.url.query)
    named = _PUBLIC & given.keys()
    if "service" in used and named <= {"dbname", "user", "sslmode"}:
        service = {"service": used["service"], "dbname": info.dbname}
        return service | {key: given[key] for key in sorted(named)}
    # psycopg picks one of the hosts and resolves it, and libpq fills in this default.
    used.pop("hostaddr", None)
    if used.get("sslcertmode") == "allow":
        del used["sslcertmode"]
    found = {"dbname": info.dbname, "host": info.host, "port": str(info.port), "user": info.user}
    found |= {key: used[key] for key in sorted(_PUBLIC & used.keys()) if used[key]}
    found |= {key: given[key] for key in sorted(_SERVER & named) if isinstance(given[key], str)}
    # Not every value is a path: sslrootcert may be `system`.
    paths = {key: Path(found[key]) for key in _FILES & found.keys()}
    return found | {key: str(path.absolute()) for key, path in paths.items() if path.exists()}
