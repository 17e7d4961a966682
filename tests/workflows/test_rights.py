"""An analysis is private until it is shared, and a worker lends nobody its rights."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

import kmeans_pg
from kmeans_pg import KMeansPGError
from kmeans_pg.store import schema
from kmeans_pg.store.connection import transaction
from tests.databases import Sql
from tests.servers import new_database, url_with


@pytest.fixture
def people(db, sql, blobs, make_role):
    """Ann and Bob are analysts, and only Ann may read `blobs`. Cy has no rights at all."""
    with ExitStack() as stack:
        found = []
        for role in (make_role(), make_role(), make_role()):
            connections = kmeans_pg.connect(role.url), Sql(role.url)
            person_db, person_sql = map(stack.enter_context, connections)
            found.append(SimpleNamespace(name=role.name, db=person_db, sql=person_sql))
        ann, bob, _ = found
        db.init(ann.name, bob.name)
        sql(f"GRANT SELECT ON blobs TO {ann.name}; GRANT CREATE ON SCHEMA public TO {bob.name}")
        bob.sql.points("own", [(0, 0), (1, 1), (2, 2)])
        ann.db.run("anns", source="blobs", k=3)
        yield found


def visible(sql, person):
    """Which analyses a role sees in any relation that it may read."""
    relations = sql.column(
        """SELECT attrelid::regclass::text FROM pg_attribute JOIN pg_class ON oid = attrelid
           WHERE attname = 'analysis' AND relkind IN ('r', 'p', 'v')
             AND has_table_privilege(%s, attrelid, 'SELECT')""",
        person.name,
    )
    return {
        name for r in relations for name in person.sql.column(f"SELECT DISTINCT analysis FROM {r}")
    }


def test_nothing_is_granted_to_public(sql, people):
    assert not sql("""
        WITH ours AS (SELECT oid, nspacl FROM pg_namespace WHERE nspname ~ '^(kmeans|ghcnd)')
        SELECT name FROM (
            SELECT relname, relacl FROM pg_class JOIN ours ON ours.oid = relnamespace
            UNION ALL SELECT proname, coalesce(proacl, acldefault('f', proowner))
            FROM pg_proc JOIN ours ON ours.oid = pronamespace
            UNION ALL SELECT 'schema', nspacl FROM ours) AS objects(name, acl), aclexplode(acl)
        WHERE grantee = 0""")


def test_a_grant_shows_one_analysis_with_its_later_versions_until_revoked(sql, people):
    ann, bob, cy = people
    ann.db.run("secret", source="blobs", k=2)
    ann.db.schedule("secret", "@daily")
    ann.db.submit("secret")
    assert visible(sql, bob) == set()
    with pytest.raises(KMeansPGError, match="init --analyst"):
        cy.db.versions()
    ann.db.grant("anns", cy.name)
    ann.db.run("anns", k=4)
    assert visible(sql, cy) == {"anns"}
    assert cy.db.compare("anns@1", "anns@2")["n_points"] == 303
    assert (
        cy.sql.value("SELECT kmeans.predict('anns', ST_Point(-100, 30, 4326), 1, 'dbscan')")
        is not None
    )
    with pytest.raises(psycopg.Error, match="not shared"):
        cy.sql("SELECT kmeans.predict('secret', ST_Point(0, 0, 4326))")
    ann.db.revoke("anns", cy.name)
    assert visible(sql, cy) == set()


@pytest.mark.parametrize("grantee", ["PUBLIC", "a role"])
def test_default_privileges_open_no_analysis(sql, people, grantee):
    ann, bob, _ = people
    everyone = grantee == "PUBLIC"
    sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {grantee if everyone else bob.name}")
    ann.db.run("later", source="blobs", k=2)
    for relation in ("kmeans_store.later_points", "kmeans_layers.later_kmeans_points"):
        assert len(ann.sql(f"TABLE {relation}")) == 303
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            bob.sql(f"TABLE {relation}")


def test_a_cheap_function_in_a_query_sees_no_hidden_row(people):
    _, bob, _ = people
    bob.db.run("bobs", source="own", k=2)
    heard = []
    bob.sql.connection.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    bob.sql("""CREATE FUNCTION tell(text) RETURNS bool LANGUAGE plpgsql COST 0.0001
               AS 'BEGIN RAISE NOTICE ''%'', $1; RETURN true; END'""")
    bob.sql("SELECT FROM kmeans.assignments WHERE tell(source_id)")
    assert set(heard) == {"0", "1", "2"}


@pytest.mark.parametrize("role", ["public", "nobody_of_this_name"])
def test_only_an_existing_role_can_be_granted(people, role):
    with pytest.raises(KMeansPGError, match="no role"):
        people[0].db.grant("anns", role)


def test_only_the_owner_changes_an_analysis(db, people):
    ann, bob, cy = people
    with pytest.raises(KMeansPGError, match="another role's"):
        bob.db.run("anns", source="own")
    ann.db.grant("anns", bob.name, run=True)
    for change in (
        lambda: bob.db.run("anns", k=2),
        lambda: bob.db.submit("anns", k=2),
        lambda: bob.db.drop("anns"),
        lambda: bob.db.grant("anns", cy.name),
        lambda: bob.db.schedule("anns", "@daily"),
    ):
        with pytest.raises(KMeansPGError, match="owner"):
            change()
    for statement in (
        f"INSERT INTO kmeans_store.grants VALUES ('anns', '{cy.name}', true)",
        f"""INSERT INTO kmeans_store.jobs (analysis, spec, run_as)
            VALUES ('anns', '{{}}', '{ann.name}')""",
        f"""INSERT INTO kmeans_store.jobs (analysis, spec, run_as)
            VALUES ('new', '{{}}', '{ann.name}')""",
        "INSERT INTO kmeans_store.metrics VALUES ('anns', 1, 'kmeans', 'forged', 1)",
        "INSERT INTO kmeans_store.anns_points TABLE kmeans_store.anns_points",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            bob.sql(statement)
    bob.sql("SET kmeans.deleting = on; DELETE FROM kmeans_store.analyses")
    assert [version.ref for version in db.versions()] == ["anns@1"]


def test_a_role_may_rerun_only_while_it_is_granted_that(db, sql, people):
    ann, _, cy = people
    ann.db.grant("anns", cy.name)
    with pytest.raises(KMeansPGError, match="--run"):
        cy.db.submit("anns")
    ann.db.grant("anns", cy.name, run=True)
    assert cy.db.cancel(cy.db.submit("anns"))
    cy.db.submit("anns")
    sql("DELETE FROM blobs WHERE id = 0")
    assert db.worker(once=True) == {"done": 1}
    cy.db.submit("anns")
    ann.db.grant("anns", cy.name)
    assert db.worker(once=True) == {"failed": 1}
    assert cy.db.show("anns").number == 2


@pytest.mark.parametrize(
    "body",
    [
        "PERFORM count(*) FROM blobs",
        "RESET ROLE; PERFORM count(*) FROM blobs",
        "PERFORM set_config('role', 'none', false); PERFORM count(*) FROM blobs",
        "RESET SESSION AUTHORIZATION; PERFORM count(*) FROM blobs",
        "DELETE FROM own",
    ],
)
def test_a_filter_or_a_view_gains_nothing_from_a_worker_or_an_administrator(db, sql, people, body):
    _, bob, _ = people
    bob.sql("CREATE FUNCTION f() RETURNS bool LANGUAGE sql AS 'SELECT true'")
    bob.sql("CREATE VIEW through AS SELECT * FROM own WHERE f()")
    bob.db.run("bobs", source="through", k=2)
    bob.sql(
        f"""CREATE OR REPLACE FUNCTION f() RETURNS bool LANGUAGE plpgsql
            AS $$BEGIN {body}; RETURN true; END$$"""
    )
    bob.db.submit("by_filter", source="own", where="f()", k=2)
    bob.db.submit("by_source", source="blobs", k=2)
    bob.db.submit("bobs")
    assert db.worker(once=True) == {"failed": 3}
    with pytest.raises(KMeansPGError, match=r"denied|security-definer|read-only"):
        db.run("bobs")
    assert sql.value("SELECT count(*) FROM own") == 3


@pytest.mark.parametrize("schema", ["public", "the role's own"])
def test_no_function_of_a_users_stands_in_for_a_built_in_one(db, sql, people, schema):
    _, bob, _ = people
    if schema != "public":
        sql(f"CREATE SCHEMA {(schema := bob.name)} AUTHORIZATION {bob.name}")
    bob.db.run("bobs", source="own", k=2)
    bob.db.submit("bobs", k=3)
    bob.db.submit("new", source="own", k=2, where="is_wanted(id)")
    bob.sql(f"CREATE FUNCTION {schema}.is_wanted(int) RETURNS bool LANGUAGE sql RETURN true")
    for signature in (
        "hashtextextended(text, int) RETURNS bigint",
        "format(text, text, text, text) RETURNS text",
        "format(text, text) RETURNS text",
        "cardinality(float8[]) RETURNS int",
        "pg_has_role(regrole, regrole, text) RETURNS bool",
        "concat_ws(text, text, regnamespace) RETURNS text",
        "ST_Segmentize(geometry, int) RETURNS geometry",
        "ST_GeomFromWKB(bytea, smallint) RETURNS geometry",
    ):
        bob.sql(
            f"CREATE FUNCTION {schema}.{signature} LANGUAGE plpgsql AS 'BEGIN RAISE ''mine''; END'"
        )
    assert db.worker(once=True) == {"done": 2}
    assert db.run("bobs").number == 3
    assert sql.value("SELECT count(fid) + count(geom) FROM kmeans_layers.new_kmeans_outlines") == 4
    assert sql.value("SELECT count(fid) FROM kmeans_layers.new_kmeans_history") > 0


def test_whoever_may_only_ask_for_a_run_has_no_say_in_what_runs(db, sql, people):
    ann, _, cy = people
    ann.db.grant("anns", cy.name, run=True)
    sql(f"CREATE SCHEMA cys AUTHORIZATION {cy.name}; GRANT USAGE ON SCHEMA cys TO PUBLIC")
    cy.sql("""CREATE FUNCTION cys.format(text, name, name) RETURNS text
              LANGUAGE plpgsql AS 'BEGIN RAISE ''mine''; END'; SET search_path = cys, public""")
    cy.sql("SELECT kmeans.submit('anns')")
    assert db.worker(once=True) == {"unchanged": 1}


def test_a_readers_job_makes_no_version_of_unchanged_rows_but_the_owners_does(db, people):
    ann, _, cy = people
    ann.db.grant("anns", cy.name, run=True)
    for person in (cy, cy, ann, cy):
        person.db.submit("anns")
    db.worker(once=True)
    assert [job["state"] for job in db.jobs()] == ["unchanged", "unchanged", "done", "unchanged"]


def test_only_the_owner_sees_the_details_of_a_job(db, sql, people):
    ann, bob, cy = people
    ann.db.run("anns", where="coalesce(nullif(name, 'place ' || id), '1')::int > 0")
    sql("UPDATE blobs SET name = 'classified' WHERE id = 7")
    for reader in (bob, cy):
        ann.db.grant("anns", reader.name, run=True)
        reader.db.submit("anns")
    assert db.worker(once=True) == {"failed": 2}
    sql("UPDATE kmeans_store.jobs SET progress = 'classified'")
    sql(f"GRANT SELECT ON kmeans_store.jobs TO {cy.name}")  # As the release did.
    with transaction(db.engine) as connection:
        schema.upgrade(connection)
    for job in (*ann.db.jobs(), *db.jobs()):
        assert "classified" in job["error"] and job["progress"] == "classified"
    for reader in (bob, cy):
        (job,) = reader.db.jobs()
        assert "classified" not in str(job) and "owner" in job["error"]
        assert not reader.sql("SELECT FROM kmeans.jobs WHERE error || progress ~ 'classified'")
        for column in ("error", "progress"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.sql(f"SELECT {column} FROM kmeans_store.jobs")


def test_a_new_role_of_an_old_name_gains_nothing_and_the_administrator_adopts(db, sql, people):
    ann, bob, cy = people
    ann.db.grant("anns", cy.name)
    bob.db.run("bobs", source="own", k=2)
    for person in (ann, cy):
        sql(f"DROP OWNED BY {person.name}")  # What is left is a namesake with no privileges.
        bob.db.grant("bobs", person.name)
        assert visible(sql, person) == {"bobs"}
    with pytest.raises(KMeansPGError, match="kmeans-pg adopt anns"):
        db.run("anns")
    with pytest.raises(KMeansPGError, match="denied"):
        cy.db.adopt("bobs")
    db.adopt("anns")
    assert db.run("anns").number == 2


def test_a_new_role_of_an_old_name_neither_sees_nor_runs_the_old_ones_jobs(db, sql, people):
    ann, _, _ = people
    ann.db.submit("anns", where="name <> 'private'")
    ann.db.submit("unmade", source="blobs", where="name <> 'private'")
    sql(f"""DROP OWNED BY {ann.name}; DROP ROLE {ann.name};
            CREATE ROLE {ann.name}; GRANT SELECT ON blobs TO {ann.name}""")
    db.init(ann.name)
    assert db.worker(once=True) == {"failed": 2}
    sql(f"SET ROLE {ann.name}")
    assert not sql("TABLE kmeans.jobs")


def test_a_job_whose_name_was_taken_meanwhile_fails_in_its_submitters_sight(db, people):
    ann, bob, _ = people
    bob.db.submit("wanted", source="own", k=2)
    ann.db.run("wanted", source="blobs", k=2)
    assert bob.db.worker(once=True) == {"failed": 1}
    assert ([job["state"] for job in bob.db.jobs()], ann.db.jobs()) == (["failed"], [])


def test_a_worker_reads_the_rows_that_the_owner_would(db, sql, people):
    ann, _, _ = people
    sql(f"""CREATE SCHEMA gis; GRANT USAGE ON SCHEMA gis TO {ann.name};
            CREATE VIEW gis.bound AS SELECT 10 AS n; CREATE VIEW public.bound AS SELECT 99 AS n;
            CREATE VIEW gis.timed AS
                SELECT timestamptz '2020-01-01' + id * interval '1 hour' AS id, id AS i, geom
                FROM blobs;
            GRANT SELECT ON gis.bound, public.bound, gis.timed TO {ann.name}""")
    ann.sql("SET search_path = gis, public; SET TimeZone = 'Asia/Tokyo'")
    spec = {"from": "timed", "where": "i < (SELECT n FROM bound)", "k": 2}
    ann.sql("SELECT kmeans.submit('timed', %s)", json.dumps(spec))
    assert db.worker(once=True) == {"done": 1}
    again = db.run("timed")
    assert (again.n_points, again.metrics["kmeans"]["points_added"]) == (10, 0)


def test_only_a_role_that_may_load_can_schedule_a_reload(people):
    with pytest.raises(KMeansPGError, match="may not load"):
        people[0].db.schedule("anns", "@daily", reload=True)


def test_row_security_holds_in_a_job_and_the_submitter_owns_the_result(db, sql, people):
    ann, _, _ = people
    sql(f"""ALTER TABLE blobs ENABLE ROW LEVEL SECURITY;
            CREATE POLICY few ON blobs USING (id < 50 AND current_user = '{ann.name}')""")
    ann.db.submit("new", source="blobs", k=2)
    assert db.worker(once=True) == {"done": 1}
    assert ann.sql("SELECT owner, n_points FROM kmeans.versions WHERE analysis = 'new'") == [
        (ann.name, 50)
    ]
    assert ann.db.drop("new") == 1


def test_a_worker_serves_only_the_roles_of_which_it_is_a_member(sql, people):
    ann, bob, _ = people
    ann.db.submit("anns")
    assert bob.db.worker(once=True) == {}
    assert [finding.subject for finding in ann.db.doctor() if not finding.ok] == ["workers"]
    sql(f"GRANT {ann.name} TO {bob.name}")
    assert bob.db.worker(once=True) == {"done": 1}
    assert all(finding.ok for finding in ann.db.doctor())


def test_a_worker_leaves_the_jobs_of_a_role_that_it_may_not_become(sql, people):
    ann, bob, _ = people
    if sql.connection.info.server_version < 160000:
        pytest.skip("Before PostgreSQL 16, every member may SET ROLE")
    sql(f"GRANT {ann.name} TO {bob.name} WITH SET FALSE")
    ann.db.submit("anns")
    assert bob.db.worker(once=True) == {}


def test_an_administrator_who_is_no_superuser_is_told_what_to_grant(server, sql, make_role, caplog):
    admin = make_role()
    ana = f"{admin.name}_ana"
    sql(f"ALTER ROLE {admin.name} CREATEROLE")
    with new_database(server) as url, Sql(url) as root:
        database = root.value("SELECT current_database()")
        root(f"CREATE EXTENSION postgis; ALTER DATABASE {database} OWNER TO {admin.name}")
        root.points("t", [(0, 0), (1, 1), (2, 2)])
        own = url_with(url, user=admin.name, password=admin.password)
        with kmeans_pg.connect(own) as db, Sql(own) as psql:
            psql(f"CREATE ROLE {ana}")
            db.init(ana)
            root(f"""GRANT SELECT ON t TO {ana}; SET ROLE {ana};
                     SELECT kmeans.submit('a', '{{"source": "t", "k": 2}}')""")
            grant = f"GRANT {ana} TO CURRENT_USER"
            assert db.worker(once=True) == {} and grant in caplog.text
            psql(grant)
            assert db.worker(once=True) == {"done": 1}
            psql(f"REVOKE {ana} FROM CURRENT_USER")
            with pytest.raises(KMeansPGError, match=grant):
                db.run("a")
            psql(grant)
            assert db.run("a").number == 2
            root(f"RESET ROLE; REVOKE SELECT ON t FROM {ana}")
            psql(f"DROP OWNED BY {ana}; DROP ROLE {ana}")
            assert db.adopt("a").number == 2


def test_doctors_mend_for_a_missing_right_can_be_run(sql, people):
    ann, _, _ = people
    sql(f"REVOKE TEMPORARY ON DATABASE {sql.value('SELECT current_database()')} FROM PUBLIC")
    (mend,) = [finding.mend for finding in ann.db.doctor() if not finding.ok]
    sql(mend)
    assert all(finding.ok for finding in ann.db.doctor())
