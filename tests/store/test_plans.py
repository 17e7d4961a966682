"""How PostgreSQL plans and runs queries on a version, right after it is published."""

import numpy as np
import pytest

import kmeans_pg
from tests.databases import Sql

ROWS = 20_000


def scatter(sql, table, west):
    """Uniform points in a square of 10 degrees."""
    sql.points(table, np.random.default_rng(0).uniform([west, 0], [west + 10, 10], (ROWS, 2)))


def nodes(plan):
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


def explain(sql, query):
    return list(nodes(sql.value(f"EXPLAIN (ANALYZE, FORMAT json) {query}")[0]["Plan"]))


def window(sql, *corners):
    """The points that a map window finds, and those that the index made it read."""
    query = f"SELECT * FROM kmeans_layers.a_kmeans_points WHERE geom && ST_MakeEnvelope{corners}"
    plan = explain(sql, query)
    (scan,) = (node for node in plan if node.get("Relation Name") == "a_points")
    assert scan["Node Type"] == "Bitmap Heap Scan"
    return plan[0]["Actual Rows"], scan["Actual Rows"] + scan["Rows Removed by Index Recheck"]


@pytest.fixture(scope="module")
def published(template, make_database):
    """Two versions of a large analysis, and a small one beside it."""
    url = make_database(template)
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        scatter(sql, "spots", 0)
        for where in ("id > 9", "true"):
            db.run("a", source="spots", where=where, k=3, eps="10km")
        db.run("small", source="spots", where="id < 50", k=2, algorithms="kmeans")
        yield sql


@pytest.mark.parametrize("which", ["analysis = 'a' AND", ""])
def test_joins_are_never_planned_as_if_a_version_had_a_few_rows(published, which):
    query = f"SELECT cluster_id FROM kmeans.current_assignments WHERE {which} algorithm = 'dbscan'"
    plan = explain(published, query)
    assert plan[0]["Actual Rows"] == ROWS
    assert plan[0]["Plan Rows"] > ROWS / 20
    discarded = (n.get("Rows Removed by Join Filter", 0) * n["Actual Loops"] for n in plan)
    assert sum(discarded) < 5 * ROWS


def test_a_map_window_reads_a_small_part_of_the_points(published):
    found, read = window(published, 1, 1, 1.5, 1.5, 4326)
    assert 0 < found < read < ROWS / 2


def test_the_index_forgets_pruned_points_when_their_space_is_used_again(db, sql):
    scatter(sql, "west", 0)
    scatter(sql, "east", 40)
    db.run("a", source="west", k=2, algorithms="kmeans")
    db.run("a", source="east", where="id < 100")
    db.prune("a", keep=1)
    sql("VACUUM kmeans_store.a_points")
    db.run("a", where="true")
    assert sql("SELECT FROM kmeans_store.a_points WHERE snapshot = 3 AND ctid < '(1,0)'")
    sql("SET enable_seqscan = off")
    assert window(sql, 40, 0, 50, 10, 4326)[0] == ROWS
    found, read = window(sql, 0, 0, 10, 10, 4326)
    assert found == 0 and read < ROWS / 2
