from collections import Counter

import psycopg
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score


def labelling(sql, ref):
    rows = sql(
        """SELECT source_id, cluster_id FROM kmeans.assignments
           WHERE analysis || '@' || version || ':' || algorithm = %s""",
        ref,
    )
    return dict(rows)


@pytest.fixture
def results(db, sql, blobs):
    db.run("a", source="blobs", k=5, eps="10km")
    db.run("a", k=1)
    db.run("a", k=7, where="id % 10 > 0")
    db.run("b", source="blobs", k=5, eps="10km", seed=3, where="id > 20")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a@1:kmeans", "a@1:dbscan"),
        ("a@1:kmeans", "a@2:kmeans"),
        ("a@2:kmeans", "a@2:kmeans"),
        ("a@1:dbscan", "a@3:dbscan"),
        ("a@3:kmeans", "b@1:dbscan"),
    ],
)
def test_agreement_is_that_of_scikit_learn(db, sql, results, first, second):
    x, y = labelling(sql, first), labelling(sql, second)
    pairs = [(x[id_], y[id_]) for id_ in x.keys() & y.keys()]
    both = [[str(pair[side]) for pair in pairs] for side in (0, 1)]
    found = db.compare(first, second)
    assert found["n_points"] == len(pairs)
    assert found["adjusted_rand"] == pytest.approx(adjusted_rand_score(*both), abs=1e-9)
    assert found["mutual_information"] == pytest.approx(
        normalized_mutual_info_score(*both), abs=1e-9
    )
    assert {
        (c["from_cluster"], c["to_cluster"]): c["n_points"] for c in found["cross_table"]
    } == Counter(pairs)


@pytest.mark.parametrize("algorithm", ["kmeans", "dbscan"])
def test_a_diff_lists_what_came_left_and_changed(db, sql, results, algorithm):
    x, y = labelling(sql, f"a@3:{algorithm}"), labelling(sql, f"a@1:{algorithm}")
    expected = dict.fromkeys(y.keys() - x.keys(), "added")
    expected |= {id_: "changed" for id_ in x if x[id_] != y[id_]}
    found = db.diff(f"a@3:{algorithm}", f"a@1:{algorithm}")
    assert {point["source_id"]: point["change"] for point in found["points"]} == expected
    assert (
        db.diff(f"a@1:{algorithm}", f"a@3:{algorithm}", limit=2)["removed"] == found["added"] == 31
    )


def test_between_analyses_clusters_are_paired_by_overlap(db, sql, blobs):
    sql("ALTER TABLE blobs ADD code int; UPDATE blobs SET code = (id / 100 + 1) % 3")
    sql("UPDATE blobs SET code = 0 WHERE id = 7")
    db.run("a", source="blobs", where="id < 300", k=3)
    db.run("b", source="blobs", where="id < 300", algorithms="column:code")
    found = db.diff("a", "b")
    assert [point["source_id"] for point in found["points"]] == ["7"]
    assert len(found["centroids"]) == 3 and max(c["shift"] for c in found["centroids"]) < 10_000


def test_results_with_nothing_in_common_have_no_agreement(db, blobs):
    db.run("a", source="blobs", k=2, where="id < 100")
    db.run("a", where="id >= 100")
    found = db.compare("a@1", "a@2")
    assert (found["n_points"], found["adjusted_rand"], found["cross_table"]) == (0, None, [])


def test_sql_names_a_missing_version(db, sql, blobs):
    db.run("a", source="blobs", k=2)
    for function in ("diff", "compare", "cross_table", "centroid_shifts"):
        with pytest.raises(psycopg.Error, match="no result a@9:kmeans"):
            sql(f"SELECT * FROM kmeans.{function}('a', 1, 9)")
