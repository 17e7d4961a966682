"""A database with kmeans_pg set up in it, for each test."""

import shutil
import uuid
from collections import namedtuple
from pathlib import Path

import numpy as np
import psycopg
import pytest
from click.testing import CliRunner

import kmeans_pg
from kmeans_pg.cli import cli as program
from tests.servers import embedded_server, new_database, url_with

Role = namedtuple("Role", "name password url")


def named_row(cursor):
    names = [column.name for column in cursor.description or []]
    return namedtuple("Row", names, rename=True)._make


class Sql:
    """Plain SQL beside the product, as a user's psql would be."""

    def __init__(self, url):
        self.connection = psycopg.connect(url, autocommit=True, row_factory=named_row)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def __call__(self, query, *parameters):
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description is not None else None

    def column(self, query, *parameters):
        return [row[0] for row in self(query, *parameters)]

    def value(self, query, *parameters):
        (value,) = self.column(query, *parameters)
        return value

    def points(self, table, rows, srid=4326, **columns):
        """A table (id, geom, columns...) with ids from 0."""
        xs, ys = ([float(row[axis]) for row in rows] for axis in (0, 1))
        values = [
            list(column.tolist() if hasattr(column, "tolist") else column)
            for column in columns.values()
        ]
        kinds = [
            "text" if any(isinstance(v, str) for v in column) else "float8" for column in values
        ]
        self(
            f"""CREATE TABLE {table} AS
                SELECT (n - 1)::int AS id, ST_Point(x, y, {srid})::geometry(Point, {srid}) AS geom
                       {"".join(f", {name}" for name in columns)}
                FROM unnest(%s::float8[], %s::float8[] {"".join(f", %s::{k}[]" for k in kinds)})
                WITH ORDINALITY AS given(x, y, {"".join(f"{name}, " for name in columns)} n)""",
            xs,
            ys,
            *values,
        )
        self(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")

    def labels(self, analysis, algorithm="kmeans"):
        """The current cluster of each row of a table made by `points`."""
        return self.column(
            """SELECT cluster_id FROM kmeans.current_assignments
               WHERE analysis = %s AND algorithm = %s ORDER BY source_id::int""",
            analysis,
            algorithm,
        )


def postgres_program(sql, name):
    """pg_dump or pg_restore, no older than the server."""
    folder = Path(sql.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'"))
    found = shutil.which(name, path=folder) or shutil.which(name, path=embedded_server().programs)
    return found or pytest.skip(f"{name} of the server's version is not on this machine")


@pytest.fixture(scope="session")
def template(make_database):
    url = make_database()
    with kmeans_pg.connect(url) as db:
        db.init()
    return url


@pytest.fixture
def url(server, template):
    """The URL of a database that no other test sees."""
    with new_database(server, template) as url:
        yield url


@pytest.fixture
def db(url):
    with kmeans_pg.connect(url) as db:
        yield db


@pytest.fixture
def sql(url):
    with Sql(url) as sql:
        yield sql


@pytest.fixture
def blobs(sql):
    """The table `blobs`: three round groups of 100 points, and 3 strays. Returns the places."""
    rng = np.random.default_rng(1)
    centres = np.repeat([[-100, 30], [-97, 33], [-95, 29]], 100, axis=0)
    places = np.vstack(
        [centres + rng.normal(0, 0.15, (300, 2)), [[-102, 31], [-96, 35], [-93, 28]]]
    )
    sql.points(
        "blobs",
        places,
        name=[f"place {i}" for i in range(303)],
        height=rng.uniform(0, 1000, 303),
        side=["west" if x < -98.5 else "east" for x in places[:, 0]],
    )
    return places


@pytest.fixture
def cli(url):
    """Calls `kmeans-pg` in this process, and checks its exit status."""

    def call(*arguments, status=0, input=None):
        environment = {"KMEANS_PG_DB": url}
        result = CliRunner().invoke(
            program, list(map(str, arguments)), input, environment, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return call


@pytest.fixture
def make_role(server, url):
    """Makes a role that may log in. Returns its name and its URL for this test's database."""
    made = []

    def make():
        made.append(name := f"role_{uuid.uuid4().hex[:12]}")
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'pw_{name}'")
        return Role(name, f"pw_{name}", url_with(url, user=name, password=f"pw_{name}"))

    with psycopg.connect(url, autocommit=True) as admin:
        yield make
        for name in made:
            admin.execute(f"REASSIGN OWNED BY {name} TO CURRENT_USER; DROP OWNED BY {name}")
            admin.execute(f"DROP ROLE {name}")
