"""What a run stores."""

import numpy as np
import psycopg
import pytest
from pyproj import Transformer
from sklearn import metrics
from sklearn.cluster import DBSCAN

from kmeans_pg.errors import DatabaseError, DataError, NotFoundError

RELATIONS = ("assignments", "clusters", "centroid_history", "metrics", "candidates", "k_distances")


def earth_centred(places):
    to_xyz = Transformer.from_crs(4979, 4978, always_xy=True).transform
    return np.column_stack(to_xyz(*places.T, np.zeros(len(places))))


def contents(sql, version):
    return [
        sql.column(
            f"""SELECT to_jsonb(r) - 'is_current' FROM kmeans.{name} AS r
                WHERE version = {version} ORDER BY 1"""
        )
        for name in RELATIONS
    ]


def test_distances_radii_and_shifts_are_those_of_postgis(db, sql, blobs):
    db.run("a", source="blobs", k=7, init="random")
    pairs = sql("""
        SELECT a.distance, ST_Distance(a.geom::geography, c.geom::geography)
        FROM kmeans.assignments AS a JOIN kmeans.clusters AS c USING (algorithm, cluster_id)
        UNION ALL
        SELECT c.radius, max(ST_Distance(a.geom::geography, c.geom::geography))
        FROM kmeans.assignments AS a JOIN kmeans.clusters AS c USING (algorithm, cluster_id)
        GROUP BY algorithm, cluster_id, c.radius
        UNION ALL
        SELECT shift, coalesce(ST_Distance(geom::geography, lag(geom::geography)
                                           OVER (PARTITION BY cluster_id ORDER BY iteration)), 0)
        FROM kmeans.centroid_history""")
    np.testing.assert_allclose(*np.transpose(pairs), rtol=1e-5, atol=1e-3)


def test_the_history_ends_at_the_stored_clusters(db, sql, blobs):
    version = db.run("a", source="blobs", k=7)
    last = int(version.metrics["kmeans"]["iterations"])
    query = "SELECT cluster_id, size, geom FROM kmeans.{} AND algorithm = 'kmeans' ORDER BY 1"
    assert sql(query.format(f"centroid_history WHERE iteration = {last}")) == sql(
        query.format("clusters WHERE true")
    )
    totals = sql(
        """SELECT min(step), sum(wcss) FROM kmeans.centroid_history GROUP BY iteration
           ORDER BY iteration"""
    )
    assert (len(totals), totals[0][0]) == (last + 1, "start")
    assert totals[-1][1] == pytest.approx(version.metrics["kmeans"]["wcss"], rel=1e-9)


def test_stored_scores_are_those_of_scikit_learn(db, sql, blobs):
    version = db.run("a", source="blobs", k=4, eps="20km", algorithms="kmeans,dbscan,column:side")
    xyz = earth_centred(blobs)
    labels = {
        name: np.array([-1 if label is None else label for label in sql.labels("a", name)])
        for name in version.algorithms
    }
    kept = labels["dbscan"] >= 0
    scorers = {
        "silhouette": metrics.silhouette_score,
        "calinski_harabasz": metrics.calinski_harabasz_score,
        "davies_bouldin": metrics.davies_bouldin_score,
    }
    centred = xyz - xyz.mean(axis=0)
    for name, scorer in scorers.items():
        for algorithm, found in labels.items():
            expected = scorer(centred[found >= 0], found[found >= 0])
            assert version.metrics[algorithm][name] == pytest.approx(expected, rel=1e-9)
        fair = scorer(centred[kept], labels["kmeans"][kept])
        assert version.metrics["kmeans"][f"{name}_on_dbscan_points"] == pytest.approx(
            fair, rel=1e-9
        )
    for pair in version.agreement:
        both = labels[pair["algorithm"]], labels[pair["other_algorithm"]]
        assert pair["adjusted_rand"] == pytest.approx(metrics.adjusted_rand_score(*both))
        assert pair["mutual_information"] == pytest.approx(
            metrics.normalized_mutual_info_score(*both)
        )
    assert len(version.agreement) == 3
    by_point = """SELECT silhouette FROM kmeans.assignments WHERE algorithm = 'kmeans'
                  ORDER BY source_id::int"""
    np.testing.assert_allclose(
        sql.column(by_point), metrics.silhouette_samples(centred, labels["kmeans"]), atol=1e-9
    )


def test_core_border_and_noise_are_told_apart(db, sql, blobs):
    db.run("a", source="blobs", algorithms="dbscan", eps="10km")
    oracle = DBSCAN(eps=10_000, min_samples=5).fit(earth_centred(blobs))
    expected = np.where(oracle.labels_ < 0, "noise", "border").astype(object)
    expected[oracle.core_sample_indices_] = "core"
    assert set(expected) == {"core", "border", "noise"}
    assert sql.column("SELECT role FROM kmeans.assignments ORDER BY source_id::int") == list(
        expected
    )


def test_a_column_is_scored_under_its_values_with_null_as_noise(db, sql, blobs):
    sql("UPDATE blobs SET side = NULL WHERE id >= 300")
    db.run("a", source="blobs", algorithms="column:side")
    assert sql("SELECT name, size FROM kmeans.clusters ORDER BY 1") == [
        ("east", 200),
        ("west", 100),
    ]
    assert sql.labels("a", "column:side")[300:] == [None] * 3


def test_a_version_outlives_later_runs_and_its_source(db, sql, blobs):
    db.run("a", source="blobs")
    before = contents(sql, 1)
    assert all(before)
    sql("UPDATE blobs SET geom = ST_Translate(geom, 1, 0), name = 'x' WHERE id % 2 = 0")
    assert db.run("a", k=5).number == 2
    sql("ALTER TABLE blobs DROP height; DROP TABLE blobs")
    assert contents(sql, 1) == before
    assert sql("SELECT version, is_current FROM kmeans.versions ORDER BY 1") == [
        (1, False),
        (2, True),
    ]
    assert sql.column("SELECT DISTINCT version FROM kmeans.current_assignments") == [2]


def test_versions_of_the_same_rows_share_them(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    sql("CREATE INDEX by_height ON blobs (height); CLUSTER blobs USING by_height")
    db.run("a", k=4)
    assert sql.value("SELECT count(*) FROM kmeans_store.points") == 303
    assert sql.value("SELECT count(*) FROM kmeans.assignments") == 4 * 303


def test_neither_row_order_nor_threads_change_a_bit(db, sql, blobs, monkeypatch):
    sql("INSERT INTO blobs SELECT id + 1000, geom, name, height, side FROM blobs WHERE id % 9 = 0")
    sql("CREATE TABLE shuffled AS SELECT * FROM blobs ORDER BY md5(id::text)")
    found = []
    for threads, source in ((1, "blobs"), (2, "shuffled"), (8, "shuffled")):
        monkeypatch.setenv("KMEANS_PG_THREADS", str(threads))
        db.run("a", source=source, k="5..9", features="height", stability=3)
        found.append(
            [[row for row in rows if row.get("name") != "seconds"] for rows in contents(sql, 1)]
        )
        db.drop("a")
    assert found[0] == found[1] == found[2]


def test_a_run_that_hits_max_iter_says_so(db, sql, blobs):
    version = db.run("a", source="blobs", k=20, init="random", max_iter=1)
    assert version.metrics["kmeans"]["converged"] == 0
    assert any("--max-iter" in note for note in version.notes)
    assert sql.value("""SELECT bool_and(kmeans.predict('a', geom) = cluster_id)
                        FROM kmeans.assignments WHERE algorithm = 'kmeans'""")


def test_a_range_stores_its_candidates_and_publishes_the_pick(db, blobs):
    version = db.run("a", source="blobs", k="1..6")
    assert [c["k"] for c in version.candidates] == [1, 2, 3, 4, 5, 6]
    (chosen,) = [c for c in version.candidates if c["chosen"]]
    assert chosen["k"] == version.spec["k"] == version.metrics["kmeans"]["n_clusters"]
    assert chosen["silhouette"] == max(c["silhouette"] or -1 for c in version.candidates)
    assert version.candidates[0]["silhouette"] is None


def test_stability_is_high_for_true_groups_and_lower_for_invented_ones(db, sql, blobs):
    true, invented = (db.run(f"k{k}", source="blobs", k=k, stability=8) for k in (3, 12))
    assert true.metrics["kmeans"]["stability"] > 0.98 > invented.metrics["kmeans"]["stability"]
    assert (
        sql.value(
            """SELECT min(jaccard) FROM kmeans.clusters WHERE analysis = 'k3'
               AND algorithm = 'kmeans'"""
        )
        > 0.9
    )
    assert sql.value("SELECT min(confidence) FROM kmeans.assignments WHERE analysis = 'k12'") < 0.9


def test_a_write_that_fails_midway_leaves_nothing(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    sql("DELETE FROM blobs WHERE id = 0")
    sql("ALTER TABLE kmeans_store.metrics ADD CHECK (algorithm <> 'dbscan') NOT VALID")
    for name in ("a", "b"):
        with pytest.raises(DatabaseError):
            db.run(name, source="blobs", k=4)
    assert [(v.ref, v.options["k"]) for v in db.versions()] == [("a@1", 3)]
    assert sql.value("SELECT count(*) FROM kmeans_store.points") == 303
    assert sql.column("SELECT DISTINCT version FROM kmeans_store.labels") == [1]
    assert sql.value("SELECT to_regclass('kmeans_store.b_points')") is None


def test_nothing_usable_is_an_error_and_the_current_version_stays(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    with pytest.raises(DataError, match=r"No row of public\.blobs matches id < 0"):
        db.run("a", where="id < 0")
    sql("UPDATE blobs SET geom = 'SRID=4326;POINT EMPTY'")
    with pytest.raises(DataError, match="empty geometry: 303"):
        db.run("a")
    assert db.show("a").number == 1


@pytest.mark.parametrize(
    "table", ["versions", "points", "a_points", "a_labels", "clusters", "metrics"]
)
def test_published_rows_refuse_update_and_delete(db, sql, blobs, table):
    db.run("a", source="blobs", k=3)
    for statement in ("UPDATE {} SET analysis = analysis", "DELETE FROM {}", "TRUNCATE {} CASCADE"):
        with pytest.raises(psycopg.IntegrityError, match="never change"):
            sql(statement.format(f"kmeans_store.{table}"))


def test_a_wrong_reference_names_the_mend(db, blobs):
    db.run("texas", source="blobs", k=3)
    for ref, words in {
        "texsa": '"texas"',
        "texas@2": "current one is 1",
        "texas:dbsan": '"dbscan"',
    }.items():
        with pytest.raises(NotFoundError, match=words):
            db.show(ref)


def test_a_column_of_too_many_values_is_refused_before_it_is_scored(db, sql):
    sql("""CREATE TABLE t AS SELECT id, ST_Point(id % 400, id / 400) AS geom
           FROM generate_series(1, 100001) AS id""")
    with pytest.raises(DataError, match=r"column:id has 100,001 clusters; the limit .* 100,000"):
        db.run("a", source="t", algorithms="column:id")


@pytest.mark.parametrize(
    ("algorithm", "option", "owner"),
    [("dbscan", "max_size", "kmeans"), ("kmeans", "eps", "dbscan")],
)
def test_an_option_that_no_algorithm_uses_is_named_and_saved(db, blobs, algorithm, option, owner):
    first = db.run("a", source="blobs", algorithms=algorithm, **{option: 5000})
    warning = f"--{option.replace('_', '-')} has no effect, as it is only for {owner}"
    assert any(note.startswith(warning) for note in first.notes)
    assert not any("no effect" in note for note in db.run("a").notes)
    assert db.run("a", algorithms=owner).metrics[owner][option] == 5000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": "2..9"}, "Chose k = 3 from 2..9, by the silhouette."),
        ({"k": "3..8"}, "low end"),
        ({"k": "2..3"}, "top end"),
        ({"k": "1..6", "choose": "gap", "where": "id < 100"}, "disagree on k: silhouette "),
    ],
)
def test_a_run_says_how_it_chose_k(db, blobs, options, words):
    options = {"where": "id < 300", "choose": "silhouette"} | options
    version = db.run("a", source="blobs", algorithms="kmeans", **options)
    assert words in " ".join(version.notes)
