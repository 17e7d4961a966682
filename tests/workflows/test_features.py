"""Attributes, weights and the classic options, through the database."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from kmeans_pg.errors import DataError, OptionError


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_location_has_its_share_of_the_variance(db, sql, share):
    rng = np.random.default_rng(0)
    places, a, b = rng.normal(0, [10, 1], (200, 2)), rng.normal(5, 300, 200), rng.random(200)
    sql.points("t", places, srid=0, a=a, b=b)
    db.run("x", source="t", k=3, features="a,b", location_share=share)
    scales = np.array(sql.value("SELECT scaling -> 'scales' FROM kmeans.versions"))
    variances = np.var([a, b], axis=1) * scales**2
    assert variances[0] == pytest.approx(variances[1])
    assert places.var(axis=0).sum() / (places.var(axis=0).sum() + variances.sum()) == pytest.approx(
        share
    )


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_centroids_give_attributes_in_their_own_units(db, sql, blobs, share):
    db.run("a", source="blobs", k=4, features="height", location_share=share, algorithms="kmeans")
    rows = sql("""
        SELECT (c.features -> 'height')::float8, (h.features -> 'height')::float8, avg(b.height),
               ST_Distance(c.geom::geography, ST_Centroid(ST_Collect(b.geom)::geography))
        FROM kmeans.clusters AS c
        JOIN kmeans.centroid_history AS h USING (cluster_id)
        JOIN kmeans.assignments AS a USING (cluster_id) JOIN blobs AS b ON b.id::text = a.source_id
        WHERE h.iteration = (SELECT max(iteration) FROM kmeans.centroid_history)
        GROUP BY 1, 2, c.geom""")
    of_cluster, of_history, mean, metres_off = np.transpose(rows)
    np.testing.assert_allclose([of_cluster, of_history], [mean, mean], rtol=1e-9)
    assert len(rows) == 4 and metres_off.max() < 200


def test_a_share_of_0_ignores_place_and_of_1_the_attributes(db, sql, blobs):
    db.run("alone", source="blobs", k=3, features="height", location_share=0)
    by_height = np.array(sql.labels("alone"))[
        np.argsort(sql.column("SELECT height FROM blobs ORDER BY id"))
    ]
    assert np.count_nonzero(np.diff(by_height)) == 2
    with pytest.raises(OptionError, match="standard deviations"):
        db.run("alone", eps="5km")
    db.run("place", source="blobs", k=3, features="height", location_share=1)
    db.run("plain", source="blobs", k=3)
    assert adjusted_rand_score(sql.labels("place"), sql.labels("plain")) == 1


def test_attributes_alone_count_their_own_distinct_values(db, sql, blobs):
    sql("UPDATE blobs SET height = id % 3")
    with pytest.raises(DataError, match="3 distinct"):
        db.run("a", source="blobs", k=4, features="height", location_share=0)
    assert db.run("a", source="blobs", features="height", location_share=0).spec["k"] == 3


def test_a_constant_attribute_is_named_and_eps_explained(db, sql, blobs):
    sql("ALTER TABLE blobs ADD flat float8 DEFAULT 0.1")
    notes = "\n".join(db.run("a", source="blobs", k=3, features="flat,height").notes)
    assert '"flat" is the same in every row' in notes
    assert "a difference of 1 in height counts as" in notes


@pytest.mark.parametrize(("factor", "share"), [(1e-200, 0.5), (1e90, 0.5), (1, 1e-300)])
def test_extreme_scales_overflow_nothing(db, sql, blobs, factor, share):
    sql("UPDATE blobs SET height = height * %s", factor)
    version = db.run("a", source="blobs", k=4, features="height", location_share=share)
    assert 0.5 < version.metrics["kmeans"]["explained_variation"] < 1


def test_a_weight_of_3_is_three_copies(db, sql, blobs):
    sql("ALTER TABLE blobs ADD w int; UPDATE blobs SET w = id % 4")
    sql(
        """CREATE VIEW copies AS SELECT id || '.' || n AS id, geom, height
           FROM blobs, generate_series(1, w) n"""
    )
    options = {"k": 6, "eps": "60km", "min_points": 9, "features": "height"}
    weighted = db.run("weighted", source="blobs", weight="w", **options)
    copied = db.run("copied", source="copies", **options)
    for algorithm in ("kmeans", "dbscan"):
        for name in ("wcss", "n_clusters", "noise_share", "silhouette"):
            assert weighted.metrics[algorithm][name] == pytest.approx(
                copied.metrics[algorithm][name]
            )
    assert None not in sql.labels("weighted")
    assert db.run("weighted", min_points=None).spec["min_points"] == pytest.approx(7.5, abs=0.05)


def test_manhattan_centres_are_medians(db, sql):
    sql.points("t", [(0, 0), (1, 5), (9, 1), (100, 0), (101, 0), (150, 7)], srid=0)
    db.run("a", source="t", k=2, metric="manhattan", algorithms="kmeans")
    assert sql("SELECT ST_X(geom), ST_Y(geom) FROM kmeans.clusters ORDER BY 1") == [
        (1, 1),
        (101, 0),
    ]


def test_the_textbook_exercise_runs_on_raw_degrees(db, sql, blobs):
    db.run("a", source="blobs", k=5, space="planar", init="random", tol=1e-5, algorithms="kmeans")
    labels = np.array(sql.labels("a"))
    centroids = sql("SELECT ST_X(geom), ST_Y(geom) FROM kmeans.clusters ORDER BY cluster_id")
    np.testing.assert_allclose(
        centroids, [blobs[labels == i].mean(axis=0) for i in range(5)], atol=1e-5
    )


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan"])
def test_attributes_alone_make_no_clusters_of_place(db, sql, blobs, algorithm):
    sql("UPDATE blobs SET height = id % 3 + id % 2 / 1000.0")
    options = {"features": "height", "location_share": 0, "stability": 2}
    metrics = db.run("a", source="blobs", algorithms=algorithm, **options).metrics[algorithm]
    assert (metrics["noise_share"], metrics["stability"]) == (0, 1)
    assert adjusted_rand_score(sql.labels("a", algorithm), np.arange(303) % 3) == 1


def test_limits_count_only_the_places_that_differ_in_what_counts(db, sql, blobs):
    sql("UPDATE blobs SET height = id % 3")
    with pytest.raises(DataError, match="3 distinct"):
        db.run("a", source="blobs", k=4, features="height", location_share=0, min_size=2)


def test_hdbscans_smallest_clusters_survive_its_refits(db, sql):
    jitter = np.random.default_rng(0).random((500, 2))
    sql.points("t", jitter + np.arange(500)[:, None] % 5 * 100, srid=0)
    version = db.run("a", source="t", algorithms="hdbscan", min_points=85, stability=5)
    assert version.metrics["hdbscan"]["stability"] > 0.95


@pytest.mark.parametrize("options", [{}, {"max_size": 20, "k": "2..12"}, {"by": "chain"}])
def test_heavy_rows_are_not_chosen_as_clusters_of_their_own(db, sql, options):
    rng = np.random.default_rng(0)
    places = rng.normal(size=(12, 2)) + np.arange(12)[:, None] % 3 * 20
    sql.points("t", places, srid=0, sales=rng.lognormal(12, 0.7, 12), chain=[1.0] * 12)
    version = db.run("a", source="t", weight="sales", algorithms="kmeans", **options)
    assert version.metrics["kmeans"]["n_clusters"] == 3


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan"])
def test_a_min_points_that_most_rows_outweigh_is_given_as_a_weight(db, sql, blobs, algorithm):
    sql("UPDATE blobs SET height = 200000")
    version = db.run("a", source="blobs", algorithms=algorithm, weight="height", min_points=10)
    assert "For 10 average rows, give --min-points 2000000." in " ".join(version.notes)
    assert "average rows" not in " ".join(db.run("a", min_points=2000000).notes)


@pytest.mark.parametrize("by", [None, "side"])
def test_an_eps_that_finds_only_noise_is_asked_for_its_unit(db, blobs, by):
    notes = " ".join(db.run("a", source="blobs", algorithms="dbscan", eps=25, by=by).notes)
    assert "only noise at eps 25 m. Does --eps lack a unit, as in 25km?" in notes
    assert "lack a unit" not in " ".join(db.run("a", eps="25m").notes)
