"""A PostGIS server for the tests, and throw-away databases on it."""

import os
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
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
def stopped_afterwards(embedded):
    """Use an embedded server. The last process to leave such a block stops it.

    A watcher in a session of its own does that, as Ctrl-C or xdist may kill this process.
    """
    import fcntl

    make_open_folder(embedded.home)
    with (embedded.home / "users.lock").open("a") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        watcher = Path(__file__).with_name("server_watcher.py")
        with subprocess.Popen(
            [sys.executable, watcher, embedded.home, str(users.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[users.fileno()],
            start_new_session=True,
        ) as process:
            try:
                yield embedded
            finally:
                process.communicate()


@contextmanager
def running_server(fsync="on"):
    """A superuser's URL: KMEANS_PG_TEST_DB, else that of the tests' embedded server.

    Benchmarks leave `fsync` on, as users have it.
    """
    if url := os.environ.get("KMEANS_PG_TEST_DB"):
        yield url
        return
    with stopped_afterwards(embedded_server()) as embedded:
        with psycopg.connect(url := embedded.start(), autocommit=True) as admin:
            admin.execute(f"ALTER SYSTEM SET fsync = {fsync}")
            admin.execute("SELECT pg_reload_conf()")
        yield url


@pytest.fixture(scope="session")
def server():
    with running_server(fsync="off") as url:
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

    execute("CREATE DATABASE {} TEMPLATE {} STRATEGY file_copy", name, template)
    try:
        yield url_with(server, dbname=name)
    finally:
        execute("DROP DATABASE IF EXISTS {} WITH (FORCE)", name)


@pytest.fixture(scope="session")
def make_database(server):
    """Makes databases as `new_database` does, and drops them when the tests end."""
    with ExitStack() as made:
        yield lambda template="template0": made.enter_context(new_database(server, template))
