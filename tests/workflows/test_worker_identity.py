"""A worker or an administrator reads no row that the owner's own login would not."""

from types import SimpleNamespace

import pytest

import kmeans_pg
from kmeans_pg import KMeansPGError
from tests.servers import url_with

MEMBER = "pg_has_role(session_user, who, 'member')"
POLICY = "ALTER TABLE shops ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON shops USING ({})"
FUNCTION = "CREATE FUNCTION mine(who text) RETURNS bool {};"
PLPGSQL = FUNCTION.format(f"LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN {MEMBER}; END$$")
VIEW = f"CREATE VIEW own AS SELECT * FROM shops WHERE {MEMBER};"

# The set-up, and the options of a job that shows Ann her own 10 of the 30 shops.
BY_SESSION_USER = {
    "policy": (POLICY.format(MEMBER), {}),
    "view": (VIEW, {"source": "own"}),
    "nested view": (f"{VIEW} CREATE VIEW outer_ AS TABLE own", {"source": "outer_"}),
    "filter": ("", {"where": MEMBER}),
    "function call": ("", {"where": "pg_has_role(\"session_user\"(), who, 'member')"}),
    "setting": (
        "",
        {"where": "pg_has_role(current_setting('session_authorization'), who, 'member')"},
    ),
    "parsed function": (FUNCTION.format(f"RETURN {MEMBER}") + POLICY.format("mine(who)"), {}),
    "plpgsql": (PLPGSQL + POLICY.format("mine(who)"), {}),
    "operator": (
        PLPGSQL + "CREATE OPERATOR !! (FUNCTION = mine, RIGHTARG = text)",
        {"where": "!! who"},
    ),
    "default argument": (
        "CREATE FUNCTION me(name name DEFAULT session_user) RETURNS name RETURN name",
        {"where": "pg_has_role(me(), who, 'member')"},
    ),
    "query in text": (
        VIEW,
        {"where": "query_to_xml('SELECT who FROM own', true, true, '')::text ~ who"},
    ),
    "policy of another table": (
        f"""CREATE TABLE tenants AS SELECT DISTINCT who FROM shops;
            {POLICY.format(MEMBER).replace("shops", "tenants")};
            {POLICY.format("who IN (TABLE tenants)")}""",
        {},
    ),
    "child table": (
        f"""CREATE TABLE parent (LIKE shops); ALTER TABLE shops INHERIT parent;
            {POLICY.format(MEMBER)}""",
        {},
    ),
    "partitioned table": (
        f"""CREATE TABLE parent (LIKE shops) PARTITION BY LIST (who);
            ALTER TABLE parent ATTACH PARTITION shops DEFAULT;
            {POLICY.format(MEMBER).replace("shops", "parent")}""",
        {"source": "parent"},
    ),
}
ORDINARY = {
    "filter": ("", {"where": "id < 10 AND now() > '2000-01-01' AND random() < 2"}),
    "postgis": ("", {"where": "ST_DWithin(geom::geography, ST_Point(0, 0)::geography, 1.05e6)"}),
    "shapes": (
        """CREATE VIEW areas AS SELECT id, ST_Transform(ST_Buffer(geom, 0.1), 3857) AS geom
           FROM shops WHERE who = current_user""",
        {"source": "areas"},
    ),
    "policy": (POLICY.format("who = current_user"), {}),
    "parsed function": (
        FUNCTION.format("RETURN pg_has_role(who, 'member')") + POLICY.format("mine(who)"),
        {},
    ),
    "policies for others": (
        f"""{POLICY.format("who = current_user")};
            CREATE POLICY staff ON shops TO pg_monitor USING ({MEMBER});
            CREATE POLICY edits ON shops FOR UPDATE USING ({MEMBER})""",
        {},
    ),
}


@pytest.fixture
def site(db, sql, make_role):
    """Ann has 10 shops and Ben 20. The worker is a member of both, and no superuser."""
    ann, ben, worker = make_role(), make_role(), make_role()
    db.init(ann.name, ben.name)
    sql.points("shops", [(x, 0) for x in range(30)], who=[ann.name] * 10 + [ben.name] * 20)
    sql(f"GRANT {ann.name}, {ben.name} TO {worker.name}")
    with kmeans_pg.connect(ann.url) as hers, kmeans_pg.connect(worker.url) as workers:

        def prepare(setup, options):
            sql(f"{setup}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {ann.name}")
            return {"source": "shops", "k": 2, "algorithms": "kmeans"} | options

        yield SimpleNamespace(
            ann=ann, ben=ben, worker=worker, hers=hers, workers=workers, prepare=prepare
        )


def outcome(site, worker, options):
    """The rows that a job read, or why it failed for good."""
    site.hers.submit("a", **options)
    worker.worker(once=True)
    job = site.hers.jobs()[-1]
    return site.hers.show("a").n_points if job["state"] == "done" else (job["state"], job["error"])


def assert_refused(site, found):
    assert found != 30
    state, error = found
    assert state == "failed" and f'logs in as "{site.ann.name}"' in error


@pytest.mark.parametrize("case", BY_SESSION_USER)
def test_rows_that_depend_on_session_user_are_the_owners_or_refused(db, site, case):
    options = site.prepare(*BY_SESSION_USER[case])
    assert_refused(site, outcome(site, site.workers, options))
    assert outcome(site, db, options) == 10  # A superuser can take the owner's session_user.


def test_the_owners_own_worker_may_use_session_user_but_an_administrator_may_not(db, site):
    assert outcome(site, site.hers, site.prepare(*BY_SESSION_USER["plpgsql"])) == 10
    with pytest.raises(KMeansPGError, match="logs in as"):
        site.workers.run("a")
    assert db.run("a").n_points == 10


@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_sources_work_through_any_worker(site, case):
    assert outcome(site, site.workers, site.prepare(*ORDINARY[case])) == 10


def test_our_own_views_work_through_any_worker(site):
    site.hers.run("first", **site.prepare("", {"where": "id < 10"}))
    where = """kmeans.predict('first', geom) IS NOT NULL AND NOT EXISTS (TABLE ghcnd.coverage)
               AND source_id IN (SELECT source_id FROM kmeans.current_assignments)"""
    layer = {"source": "kmeans_layers.first_kmeans_points", "id": "source_id", "where": where}
    assert outcome(site, site.workers, site.prepare("", layer)) == 10


def test_a_view_is_judged_by_the_policies_of_its_own_owner(sql, site):
    setup = f"""{POLICY.format("who = current_user")};
                CREATE POLICY bens ON shops TO {site.ben.name} USING ({MEMBER} AND who <> '');
                GRANT SELECT ON shops TO {site.ben.name};
                CREATE VIEW bens AS TABLE shops; ALTER VIEW bens OWNER TO {site.ben.name}"""
    options = site.prepare(setup, {"source": "bens"})
    assert_refused(site, outcome(site, site.workers, options))
    sql("ALTER VIEW bens SET (security_invoker)")
    assert outcome(site, site.workers, options) == 10


@pytest.mark.parametrize("superuser", [False, True])
def test_a_policy_sees_the_owners_custom_settings_and_not_the_workers(sql, site, superuser):
    tenant = "who = coalesce(nullif(current_setting('app.tenant', true), ''), who)"
    options = site.prepare(POLICY.format(tenant), {})
    sql(f"""ALTER ROLE {site.ann.name} SET app.tenant = '{site.ann.name}';
            ALTER ROLE {site.worker.name} {"SUPERUSER" if superuser else ""}""")
    assert outcome(site, site.workers, options) == 10
    sql("""CREATE POLICY staff ON shops USING (current_setting('app.staff', true) = 'on');
            CREATE FUNCTION staff() RETURNS bool LANGUAGE sql
                AS $$SELECT current_setting('app.staff', true) = 'on'$$""")
    assert outcome(site, site.workers, options) == 10
    with kmeans_pg.connect(url_with(site.worker.url, options="-c app.staff=on")) as staff:
        assert_refused(site, outcome(site, staff, options))
        sql("ALTER POLICY staff ON shops USING (staff())")
        assert_refused(site, outcome(site, staff, options))


@pytest.mark.parametrize("body", ["RETURN {}", "LANGUAGE sql AS $$SELECT {}$$"])
def test_not_even_a_superuser_can_take_the_owners_system_user(db, sql, site, body):
    if sql.connection.info.server_version < 160000:
        pytest.skip("system_user came with PostgreSQL 16")
    function = FUNCTION.format(body.format("coalesce(system_user, who) ~ who"))
    assert_refused(site, outcome(site, db, site.prepare(function + POLICY.format("mine(who)"), {})))


def test_code_that_the_owner_attached_to_a_type_cannot_report_others_rows(sql, site):
    setup = f"""{VIEW} CREATE FUNCTION tell(int) RETURNS bool LANGUAGE plpgsql
                    AS $$BEGIN RAISE 'saw %', (SELECT count(*) FROM own); END$$;
                ALTER FUNCTION tell OWNER TO {site.ann.name};
                CREATE DOMAIN told AS int CHECK (tell(VALUE))"""
    options = site.prepare(setup, {"where": "'{1}'::told[] IS NOT NULL"})
    assert_refused(site, outcome(site, site.workers, options))


def test_a_filter_is_one_statement(site):
    where = "true)) AS source GROUP BY piece; SELECT ''::bytea FROM (SELECT 1 AS piece WHERE (true"
    _, error = outcome(site, site.workers, site.prepare("", {"where": where}))
    assert "multi-query" in error


def test_transforming_a_bad_point_runs_no_function_of_a_users(db, sql):
    """Points are transformed outside the function that confines a user's SQL."""
    sql.points("t", [(5e5, 3e6), (6e5, 3e6), (7e5, 3e6), (6e7, 6e7)], srid=32614)
    sql("""CREATE FUNCTION point_send(text) RETURNS bytea
               LANGUAGE plpgsql AS 'BEGIN RAISE ''mine''; END';
           CREATE FUNCTION string_agg(bytea, text) RETURNS bytea RETURN point_send('')""")
    db.submit("a", source="t", k=2)
    assert db.worker(once=True) == {"done": 1}
