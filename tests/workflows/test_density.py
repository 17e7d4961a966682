"""A range of eps, and HDBSCAN, in a run."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import kmeans_pg
from kmeans_pg.errors import OptionError
from tests.workflows.test_run import earth_centred


def labels(sql, algorithm, analysis="a"):
    return [-1 if label is None else label for label in sql.labels(analysis, algorithm)]


def test_a_range_stores_its_curve_and_publishes_the_best(db, sql, blobs):
    version = db.run("a", source="blobs", algorithms="dbscan", eps="500m..400km", min_points=4)
    curve = sql("SELECT * FROM kmeans.eps_candidates ORDER BY eps")
    assert (len(curve), curve[0].eps, curve[-1].eps) == (50, 500, 400_000)
    for row in curve[::7]:
        chord = 2 * 6371008.77 * np.sin(row.eps / (2 * 6371008.77))
        expected = DBSCAN(chord, min_samples=4).fit_predict(earth_centred(blobs))
        assert row.n_clusters == expected.max() + 1
        assert row.noise_share == pytest.approx(np.mean(expected < 0))
    (best,) = [row for row in curve if row.chosen]
    assert best.score == max(row.score for row in curve)
    assert (best.n_clusters, best.eps) == (3, version.metrics["dbscan"]["eps"])
    db.run("typed", source="blobs", algorithms="dbscan", eps=version.spec["eps"], min_points=4)
    assert labels(sql, "dbscan") == labels(sql, "dbscan", "typed")
    assert {"eps-score", "eps-clusters", "eps-shares"} <= version.report().figures.keys()


def test_the_choice_from_a_range_is_kept_with_its_min_points(db, sql, blobs):
    first = db.run("a", source="blobs", algorithms="dbscan", eps="1..90km")
    sql("UPDATE blobs SET geom = ST_Translate(geom, id % 3 / 50.0, 0)")
    kept = db.run("a")
    assert (kept.spec, kept.options["eps"]) == (first.spec, "1km..90km")
    assert "at an end of the range" in " ".join(db.run("a", eps="1..3km").notes)


@pytest.mark.parametrize("eps", ["2km..50m", "1km..5", "1..2..3", "..5km"])
def test_a_bad_range_is_refused(db, eps):
    with pytest.raises(OptionError, match="--eps takes a distance"):
        db.run("a", eps=eps)


def test_hdbscan_stores_strength_and_persistence_as_the_array_function_gives_them(db, sql, blobs):
    version = db.run("a", source="blobs", algorithms="hdbscan")
    fit = kmeans_pg.hdbscan(blobs, space="geodesic")
    assert adjusted_rand_score(labels(sql, "hdbscan")[:300], np.arange(300) // 100) == 1
    assert labels(sql, "hdbscan") == fit.labels.tolist()
    strengths = sql.column("SELECT strength FROM kmeans.assignments ORDER BY source_id::int")
    np.testing.assert_allclose(strengths, fit.strengths)
    stored = sql.column("SELECT persistence FROM kmeans.clusters ORDER BY cluster_id")
    np.testing.assert_allclose(stored, fit.persistence)
    assert version.metrics["hdbscan"]["min_cluster_size"] == 17  # √303
    np.testing.assert_allclose(sorted(version.to_geodataframe().strength), sorted(strengths))


def test_min_points_alone_is_also_the_smallest_cluster(db, blobs):
    def sizes(**options):
        found = db.run("a", source="blobs", algorithms="hdbscan", **options).metrics["hdbscan"]
        return found["min_points"], found["min_cluster_size"]

    assert sizes(min_points=8) == (8, 8)
    assert sizes(min_cluster_size=30) == (8, 30)
    assert sizes(min_points=None) == (5, 30)


def test_a_weight_counts_as_copies_in_hdbscan(db, sql, blobs):
    sql("""UPDATE blobs SET height = 1 + id % 3;
           CREATE TABLE copies AS
           SELECT id + 1000 * n AS id, geom FROM blobs, generate_series(0, height::int - 1) AS n""")
    options = {"algorithms": "hdbscan", "min_points": 6, "min_cluster_size": 12}
    db.run("a", source="blobs", weight="height", **options)
    db.run("b", source="copies", **options)
    assert len(set(labels(sql, "hdbscan"))) > 2
    assert labels(sql, "hdbscan") == labels(sql, "hdbscan", "b")[:303]


@pytest.mark.parametrize(
    "options", [{}, {"features": "height"}, {"weight": "height"}, {"by": "side"}], ids=str
)
def test_hdbscan_predicts_its_own_labels_and_the_same_in_sql(db, sql, blobs, options):
    sql("UPDATE blobs SET height = id % 4, side = id / 50 % 2")
    db.run("a", source="blobs", algorithms="hdbscan", min_cluster_size=8, **options)
    sql("""INSERT INTO blobs SELECT id + 1000, ST_Translate(geom, id % 9 * 0.4, 0.01), name, height,
                                    side FROM blobs WHERE id % 7 = 0""")
    found = db.predict("a", "blobs")
    query = (
        "SELECT id::text, kmeans.predict('a', geom, NULL, 'hdbscan', to_jsonb(blobs)) FROM blobs"
    )
    assert dict(sql(query)) == found
    assert [found[str(id_)] for id_ in range(303)] == sql.labels("a", "hdbscan")
    assert len({cluster for id_, cluster in found.items() if int(id_) >= 1000}) > 2


def test_noise_of_another_group_hides_no_cluster(db, sql, blobs):
    sql("""UPDATE blobs SET side = 'towns';
           INSERT INTO blobs (id, geom, side)
           SELECT id + 1000, ST_Translate(geom, 1e-4, 0), 'few'
           FROM blobs WHERE id IN (1, 101, 201);
           CREATE VIEW new AS SELECT id, geom, 'towns' AS side FROM blobs WHERE side = 'few'
           UNION ALL SELECT 2000, geom, side FROM blobs WHERE id = 1001""")
    db.run("a", source="blobs", algorithms="hdbscan", by="side")
    stored = sql.labels("a", "hdbscan")
    expected = {str(1000 + id_): stored[id_] for id_ in (1, 101, 201)} | {"2000": None}
    assert db.predict("a", "new") == expected and len(set(expected.values())) == 4
    query = "SELECT id::text, kmeans.predict('a', geom, NULL, 'hdbscan', to_jsonb(new)) FROM new"
    assert dict(sql(query)) == expected
