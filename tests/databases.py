"""A database with kmeans_pg set up in it, for each test."""

import psycopg
import pytest
from psycopg.rows import namedtuple_row

import kmeans_pg
from tests.servers import new_database


class Sql:
    """Plain SQL beside the product, as a user's psql would be."""

    def __init__(self, url):
        self.connection = psycopg.connect(url, autocommit=True, row_factory=namedtuple_row)

    def __call__(self, query, *parameters):
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None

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
    sql = Sql(url)
    with sql.connection:
        yield sql
