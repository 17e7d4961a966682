"""How PostgreSQL plans and runs queries on a version: after a publish, and after a restore.

Work is counted in rows and pages, never by the clock.
"""

import subprocess
import uuid

import numpy as np
import pytest

import kmeans_pg
from kmeans_pg.store import catalog, layers
from kmeans_pg.store.connection import transaction
from tests.databases import Sql, postgres_program
from tests.servers import new_database

ROWS = 20_000
OURS = "analysis = 'a' AND algorithm = 'kmeans'"
OLD = f"spots s JOIN kmeans.current_assignments a ON source_id = s.id::text AND {OURS}"
NEW = "spots JOIN kmeans_layers.a_assignments USING (id)"
LOOKUPS = [
    f"SELECT cluster_id FROM kmeans.current_assignments WHERE {OURS} AND source_id = '777'",
    "SELECT (SELECT kmeans FROM kmeans_layers.a_assignments WHERE id = s.id) "
    "FROM spots s WHERE id < 30",
    f"SELECT id, kmeans, dbscan FROM {NEW} ORDER BY id LIMIT 30",
    f"SELECT id, kmeans FROM {NEW} WHERE id BETWEEN 1000 AND 1020",
]
# Row security can keep a cast of another table's column out of an index's conditions.
CAST_LOOKUPS = [
    f"""SELECT (SELECT cluster_id FROM kmeans.current_assignments
                WHERE {OURS} AND source_id = s.id::text) FROM spots s WHERE id < 30""",
    f"SELECT id, cluster_id FROM {OLD} ORDER BY id LIMIT 30",
    f"SELECT id, cluster_id FROM {OLD} WHERE id BETWEEN 1000 AND 1020",
]
SCANS = [
    "SELECT cluster_id FROM kmeans.current_assignments WHERE algorithm = 'dbscan'",
    f"SELECT cluster_id FROM kmeans.current_assignments WHERE {OURS}",
    f"SELECT id, cluster_id FROM {OLD}",
    f"SELECT id, kmeans, dbscan FROM {NEW}",
    f"""SELECT color FROM kmeans.current_assignments
        JOIN kmeans.current_clusters USING (analysis, version, algorithm, cluster_id)
        WHERE {OURS}""",
    """SELECT a.cluster_id + b.cluster_id FROM kmeans.current_assignments a
       JOIN kmeans.current_assignments b USING (analysis, source_id)
       WHERE analysis = 'a' AND a.algorithm = 'kmeans' AND b.algorithm = 'dbscan'""",
]


def scatter(sql, table, west):
    """Uniform points in a square of 10 degrees."""
    sql.points(table, np.random.default_rng(0).uniform([west, 0], [west + 10, 10], (ROWS, 2)))


def nodes(plan):
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


def explain(sql, query):
    return list(nodes(sql.value(f"EXPLAIN (ANALYZE, TIMING off, FORMAT json) {query}")[0]["Plan"]))


def handled(node):
    """The rows that a step of a plan gave or threw away."""
    removed = sum(value for name, value in node.items() if name.startswith("Rows Removed"))
    return (node["Actual Rows"] + removed) * node["Actual Loops"]


def window(sql, *corners, relation="kmeans_layers.a_kmeans_points", where="true"):
    """The points that a map window finds, and those that the index made it read."""
    query = f"SELECT * FROM {relation} WHERE geom && ST_MakeEnvelope{corners} AND {where}"
    plan = explain(sql, query)
    (scan,) = (node for node in plan if node.get("Relation Name") == "a_points")
    assert scan["Node Type"] == "Bitmap Heap Scan"
    return plan[0]["Actual Rows"], handled(scan)


@pytest.fixture(scope="module")
def published(server, template):
    """A small analysis first. Then a large one, with two pools and some changed rows."""
    reader = f"role_{uuid.uuid4().hex[:12]}"
    with Sql(server) as admin:
        admin(f"CREATE ROLE {reader}")
        try:
            with new_database(server, template) as url, Sql(url) as sql:
                scatter(sql, "spots", 0)
                sql(f"GRANT SELECT ON spots TO {reader}")
                with kmeans_pg.connect(url) as db:
                    db.run("small", source="spots", where="id < 50", k=2, algorithms="kmeans")
                    for where in ("id % 2 = 0", "id > 99", "true"):
                        db.run("a", source="spots", where=where, k=3, eps="10km")
                    db.grant("a", reader)
                sql("ANALYZE spots")
                yield url, reader
        finally:
            admin(f"DROP ROLE {reader}")


@pytest.fixture(scope="module", params=["published", "reader", "restored"])
def session(request, server, published):
    url, reader = published
    with Sql(url) as sql:
        sql("SET statement_timeout = '10s'")
        if request.param != "restored":
            sql(f"SET ROLE {reader if request.param == 'reader' else 'NONE'}")
            yield sql
            return
        with new_database(server) as copy, Sql(copy) as restored:
            dump = subprocess.check_output([postgres_program(sql, "pg_dump"), "-Fc", url])
            subprocess.run(
                [postgres_program(sql, "pg_restore"), "-d", copy], input=dump, check=True
            )
            restored("ANALYZE; SET statement_timeout = '10s'")
            yield restored


def test_a_few_rows_are_found_by_index(session):
    has_row_security = session.value("SELECT row_security_active('kmeans_store.points')")
    for query in LOOKUPS + ([] if has_row_security else CAST_LOOKUPS):
        plan = explain(session, query)
        assert plan[0]["Actual Rows"] > 0 and max(map(handled, plan)) < 500, query


def test_no_join_does_more_than_linear_work(session):
    for query in SCANS:
        plan = explain(session, query)
        assert plan[0]["Actual Rows"] == ROWS, query
        assert max(map(handled, plan)) < 5 * ROWS, query


def test_a_map_window_reads_a_small_part_of_the_points(session, published):
    found, read = window(session, 1, 1, 1.5, 1.5, 4326)
    assert 0 < found < read < ROWS / 3
    with kmeans_pg.connect(published[0]) as db, transaction(db.engine) as connection:
        second = catalog.headers(connection, "a")[1]
        fixed = layers.of_result(connection, second, "kmeans")[0]
    found, read = window(session, 1, 1, 1.5, 1.5, 4326, relation=fixed.relation, where=fixed.filter)
    assert 0 < found < read < ROWS / 3


def test_the_current_version_costs_the_same_among_many(db, sql):
    sql.points("spots", np.random.default_rng(0).uniform(0, 10, (2000, 2)))
    sql("ANALYZE spots")

    def work():
        return [sum(map(handled, explain(sql, query))) for query in (SCANS[1], *LOOKUPS[:2])]

    db.run("a", source="spots", k=2, algorithms="kmeans")
    alone = work()
    for _ in range(30):
        db.run("a")
    for one, many in zip(alone, work(), strict=True):
        assert many < 1.5 * one + 40


def test_the_index_forgets_pruned_points_when_their_space_is_used_again(db, sql):
    scatter(sql, "west", 0)
    scatter(sql, "east", 40)
    db.run("a", source="west", k=2, algorithms="kmeans")
    db.run("a", source="east", where="id < 100")
    with sql.connection.transaction():
        sql("SELECT FROM kmeans_store.a_points LIMIT 1")  # So that it is not compacted.
        db.prune("a", keep=1)
    sql("VACUUM kmeans_store.a_points")
    db.run("a", where="true")
    assert sql("SELECT FROM kmeans_store.a_points WHERE pool = 3 AND ctid < '(1,0)'")
    sql("SET enable_seqscan = off; SET enable_indexscan = off")
    assert window(sql, 40, 0, 50, 10, 4326)[0] == ROWS
    found, read = window(sql, 0, 0, 10, 10, 4326)
    assert found == 0 and read < ROWS / 2


def test_a_result_is_never_planned_as_fewer_clusters_than_it_has(db, sql):
    """The planner would then pair every point with every cluster."""
    sql.points("spots", np.random.default_rng(0).uniform(0, 10, (200, 2)))
    for _ in range(4):
        db.run("a", source="spots", k=10, algorithms="kmeans")
    db.run("b", source="spots", k=2, eps="100km")
    plan = explain(sql, SCANS[4])
    (scan,) = (node for node in plan if node.get("Relation Name") == "clusters")
    assert scan["Plan Rows"] >= 10


def test_rows_of_earlier_pools_are_dropped_before_any_join(db, sql):
    sql.points("spots", np.random.default_rng(0).random((2000, 2)))
    for _ in range(4):
        sql("UPDATE spots SET geom = ST_Translate(geom, 1, 0)")
        db.run("a", source="spots", k=3, algorithms="kmeans")
    assert sql.value("SELECT count(*) FROM kmeans_store.pools") == 4
    sql("SET enable_nestloop = off")  # As for large tables.
    plan = explain(sql, f"SELECT id, cluster_id FROM {OLD}")
    (scan,) = (node for node in plan if node.get("Relation Name") == "a_points")
    assert scan["Actual Rows"] * scan["Actual Loops"] == 2000
