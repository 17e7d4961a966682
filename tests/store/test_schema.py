import subprocess
import uuid

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from geoalchemy2 import Geometry

import kmeans_pg
from kmeans_pg.errors import DatabaseError
from kmeans_pg.paths import shipped
from kmeans_pg.rainfall import region_tables  # noqa: F401
from kmeans_pg.store import schema
from kmeans_pg.store.connection import transaction
from kmeans_pg.store.tables import (
    ghcnd,  # noqa: F401
    parts,
)
from tests.databases import Sql, postgres_program
from tests.servers import new_database, url_with

SQUARE = [(0, 0), (0, 0.01), (5, 0), (5, 0.01)]


def test_the_migrations_add_up_to_the_declared_tables(db):
    options = {
        "include_schemas": True,
        "include_name": lambda name, kind, _: kind != "schema" or name in ("ghcnd", "kmeans_store"),
        "version_table_schema": "kmeans_store",
        "compare_type": lambda *both: False if isinstance(both[-1], Geometry) else None,
    }
    with transaction(db.engine) as connection:
        context = MigrationContext.configure(connection, opts=options)
        differences = compare_metadata(context, parts.metadata)
    # Comments are sql/'s to make.
    flat = [one for found in differences for one in (found if isinstance(found, list) else [found])]
    assert [one for one in flat if "comment" not in one[0]] == []


def upgrade(db):
    with transaction(db.engine) as connection:
        schema.upgrade(connection)


def test_an_upgrade_keeps_versions_rights_and_users_views(db, sql, blobs, make_role):
    analyst, reader = make_role(), make_role()
    db.init(analyst.name)
    db.run("a", source="blobs", k=3)
    db.grant("a", reader.name)
    sql("CREATE VIEW mine AS TABLE kmeans.current_assignments")
    sql("CREATE VIEW my_layer AS TABLE kmeans_layers.a_kmeans_points")
    rights = """SELECT oid::text, '', (aclexplode(relacl)).* FROM pg_class UNION ALL
                SELECT attrelid::text, attname, (aclexplode(attacl)).* FROM pg_attribute"""
    before = set(sql(rights))
    upgrade(db)
    assert set(sql(rights)) == before
    assert (len(sql("TABLE mine")), len(sql("TABLE my_layer"))) == (2 * 303, 303)


def test_an_upgrade_gives_old_versions_the_layers_that_it_adds(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    db.run("a", algorithms="dbscan")
    sql("""DROP VIEW kmeans_layers.a_kmeans_paths;
           DELETE FROM kmeans_store.layers WHERE kind = 'paths'""")
    upgrade(db)
    db.rollback("a@1")
    assert sql.value("SELECT name FROM kmeans.layers WHERE kind = 'paths'") == "a_kmeans_paths"


def test_a_reader_holds_up_no_init_and_an_upgrade_gives_way_to_it(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    sql("BEGIN; TABLE kmeans_layers.a_kmeans_points")
    with pytest.raises(DatabaseError, match=r"lock timeout.*QGIS"):
        upgrade(db)
    assert db.init()["schema"] == schema.REVISION


def test_init_takes_up_no_default_privilege_and_no_function_of_a_users(server):
    with new_database(server) as url, kmeans_pg.connect(url) as db, Sql(url) as sql:
        sql("CREATE EXTENSION postgis; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
        for signature in (
            "format(text, text) RETURNS text",
            "format(text, regnamespace) RETURNS text",
            "hashtextextended(text, int) RETURNS bigint",
            "unnest(float8[]) RETURNS SETOF float8",
        ):
            sql(f"CREATE FUNCTION {signature} LANGUAGE plpgsql AS 'BEGIN RAISE ''mine''; END'")
        db.init()
        assert not sql("""SELECT objid FROM pg_depend JOIN pg_proc ON oid = refobjid
                          WHERE refclassid = 'pg_proc'::regclass AND prosrc ~ 'mine'""")
        assert not sql("""SELECT relname FROM pg_class, aclexplode(relacl)
                          WHERE relnamespace = 'kmeans_store'::regnamespace AND grantee = 0""")


def test_default_privileges_make_nobody_an_analyst(server, make_role):
    role = make_role().name
    with new_database(server) as url, kmeans_pg.connect(url) as db, Sql(url) as sql:
        for kind in ("TABLES", "SCHEMAS"):
            sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {role}")
        db.init()
        assert not sql.value(
            "SELECT has_table_privilege(%s, 'kmeans_store.analyses', 'INSERT')", role
        )


def test_predict_takes_geography_and_text_as_it_takes_geometry(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    for shape in (
        "geom::geography",
        "ST_Buffer(geom::geography, 99)",
        "ST_AsEWKT(geom)",
        "ST_AsEWKB(geom)",
    ):
        query = f"SELECT kmeans.predict('a', {shape}) FROM blobs ORDER BY id"
        assert sql.column(query) == sql.labels("a")
    assert sql("SELECT kmeans.predict('a', 'POINT(-100 30)'), kmeans.predict('a', NULL)") == [
        (sql.labels("a")[0], None)
    ]


@pytest.mark.parametrize(
    ("revision", "mend"), [("0000", "kmeans-pg init"), ("9999", "newer kmeans-pg")]
)
def test_another_revision_is_refused_with_the_mend(url, sql, revision, mend):
    sql("UPDATE kmeans_store.alembic_version SET version_num = %s", revision)
    with kmeans_pg.connect(url) as db, pytest.raises(DatabaseError, match=mend):
        db.versions()


def test_an_empty_database_asks_for_init(server):
    with new_database(server) as url, kmeans_pg.connect(url) as db:
        with pytest.raises(DatabaseError, match="kmeans-pg init"):
            db.versions()
        assert [finding.mend for finding in db.doctor()] == ["Run `kmeans-pg init`."]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_other_encodings_and_date_styles_work(server, encoding):
    name = f"test_{uuid.uuid4().hex}"
    with Sql(server) as admin:
        locale = "LOCALE 'C' LOCALE_PROVIDER libc"
        admin(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding} {locale}")
        try:
            admin(f"ALTER DATABASE {name} SET DateStyle = German")
            url = url_with(server, dbname=name, client_encoding="utf8")
            with kmeans_pg.connect(url) as db, Sql(url) as sql:
                db.init()
                sql.points("t", SQUARE, name=["é", "ü", "ß", "x"])
                version = db.run("a", source="t", id="name", where="name <> 'ß'", k=2)
                assert version.created_at.year > 2000
                assert db.predict("a", "t", id="name").keys() == {"é", "ü", "ß", "x"}
        finally:
            admin(f"DROP DATABASE {name} WITH (FORCE)")


def test_the_sql_is_ascii_so_that_it_suits_every_encoding():
    scripts = list(shipped("sql").glob("*.sql"))
    assert (
        scripts and [script.name for script in scripts if not script.read_bytes().isascii()] == []
    )


def test_everything_public_has_a_comment(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    assert not sql("""
        SELECT c.oid::regclass::text, attname FROM pg_class AS c
        JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
        WHERE relnamespace::regnamespace::text IN ('kmeans', 'kmeans_layers', 'ghcnd')
          AND relkind IN ('r', 'v', 'm')
          AND (obj_description(c.oid) IS NULL OR col_description(c.oid, attnum) IS NULL)
        UNION ALL
        SELECT proname, NULL FROM pg_proc
        WHERE pronamespace = 'kmeans'::regnamespace AND obj_description(oid) IS NULL""")


@pytest.mark.parametrize("schemas", [[], ["kmeans*", "ghcnd"]], ids=["whole", "our schemas alone"])
def test_an_ordinary_role_with_postgis_elsewhere_can_work_dump_and_restore(
    server, make_role, tmp_path, schemas
):
    role = make_role()
    with new_database(server) as first, new_database(server) as second:
        with (
            Sql(first) as admin,
            kmeans_pg.connect(url_with(first, user=role.name, password=role.password)) as db,
        ):
            database = admin.value("SELECT current_database()")
            admin(f"GRANT CREATE ON DATABASE {database} TO {role.name}")
            with pytest.raises(DatabaseError, match="CREATE EXTENSION postgis"):
                db.init()
            admin('CREATE SCHEMA "G is"; CREATE EXTENSION postgis SCHEMA "G is"')
            admin('GRANT USAGE ON SCHEMA "G is" TO PUBLIC; SET search_path = public, "G is"')
            admin.points("square", SQUARE)
            admin(f"GRANT SELECT ON square TO {role.name}")
            db.init()
            db.run("a", source="square", k=2, eps="2km", min_points=2)
            db.run("a", where="ST_X(geom) < 9 AND id > 0")
            assert f'ALTER ROLE {role.name} SET search_path = "$user", public, "G is";' in [
                finding.mend for finding in db.doctor()
            ]
            before = admin("SELECT * FROM kmeans.assignments ORDER BY 1, 2, 3, 4")
            dump, restore = (postgres_program(admin, name) for name in ("pg_dump", "pg_restore"))
        only = [f"--schema={name}" for name in schemas]
        subprocess.run([dump, "-Fc", *only, "-f", tmp_path / "dump", first], check=True)

        with Sql(second) as sql, kmeans_pg.connect(second) as db:
            if schemas:
                sql('CREATE SCHEMA "G is"; CREATE EXTENSION postgis SCHEMA "G is"')
                sql('GRANT USAGE ON SCHEMA "G is" TO PUBLIC')
            subprocess.run(
                [restore, "--exit-on-error", "-d", second, tmp_path / "dump"], check=True
            )
            sql("SET search_path = ''")
            assert sql("SELECT * FROM kmeans.assignments ORDER BY 1, 2, 3, 4") == before
            assert sql("SELECT source_id, change FROM kmeans.diff('a', 1, 2)") == [("0", "removed")]
            assert sql.value("SELECT adjusted_rand FROM kmeans.compare('a', 1, 2)") == 1
            for algorithm in ("kmeans", "dbscan"):
                assert sql.value(
                    """SELECT bool_and(kmeans.predict('a', geom, 1, algorithm) = cluster_id)
                       FROM kmeans.assignments WHERE version = 1 AND algorithm = %s""",
                    algorithm,
                )
            if not schemas:
                sql("SELECT kmeans.submit('a')")
                assert db.worker(once=True) == {"done": 1}
            assert db.prune("a", keep=1)[0] == 1
            assert db.drop("a") == 1
