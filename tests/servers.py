"""A PostGIS server for the tests, and throw-away databases on it."""

import os
import uuid
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import quote, urlencode

import psycopg
import pytest
from platformdirs import site_cache_path, user_cache_path
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from kmeans_pg.embedded import Server
from kmeans_pg.embedded.home import make_open_folder


def embedded_server():
    """The tests' own server, apart from the user's."""
    cache = site_cache_path if os.geteuid() == 0 else user_cache_path
    return Server(cache("kmeans-pg-tests"))


def url_with(url, **changes):
    """The URL with other libpq parameters, such as `dbname` or `user`."""
    parts = conninfo_to_dict(url) | changes
    name = quote(parts.pop("dbname", ""), safe="")
    return f"postgresql:///{name}?{urlencode(parts, quote_via=quote, safe='/')}"


@contextmanager
def running_server():
    """A superuser's URL: KMEANS_PG_TEST_DB, else that of the tests' embedded server.

    That one is stopped afterwards only if it was started here and no other run is using it.
    """
    if url := os.environ.get("KMEANS_PG_TEST_DB"):
        yield url
        return
    import fcntl

    embedded = embedded_server()
    make_open_folder(embedded.home)
    with (embedded.home / "users.lock").open("a") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        was_running = embedded.is_running()
        yield embedded.start()
        if not was_running:
            with suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                embedded.stop()


@pytest.fixture(scope="session")
def server():
    with running_server() as url:
        yield url


@contextmanager
def new_database(server, template="template0"):
    """The URL of a new database: empty, or a copy of the one with this name or URL."""
    name = f"test_{uuid.uuid4().hex}"
    if "://" in template:
        template = conninfo_to_dict(template)["dbname"]

    def execute(statement, *identifiers):
        with psycopg.connect(server, autocommit=True) as admin:
            admin.execute(sql.SQL(statement).format(*map(sql.Identifier, identifiers)))

    execute("CREATE DATABASE {} TEMPLATE {}", name, template)
    try:
        yield url_with(server, dbname=name)
    finally:
        execute("DROP DATABASE IF EXISTS {} WITH (FORCE)", name)


@pytest.fixture(scope="session")
def make_database(server):
    """Makes databases as `new_database` does, and drops them when the tests end."""
    with ExitStack() as made:
        yield lambda template="template0": made.enter_context(new_database(server, template))
