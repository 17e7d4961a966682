"""The main job, on NOAA's own lists."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import kmeans_pg
from tests.databases import Sql

ANALYSES = {"texas": {"where": "state = 'TX'", "k": 10}, "world": {"k": 100, "eps": "50km"}}


@pytest.fixture(scope="module")
def two_years(data, template, make_database):
    """Version 1 of each analysis is on the 2024 list, 2 follows it to 2025, and 3 is fresh."""
    url = make_database(template)
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        db.load(data / "ghcnd/ghcnd-stations-2024.txt.gz")
        loaded = sql("SELECT count(*), count(*) - count(elevation) FROM ghcnd.stations")
        assert loaded == [(128_024, 4_620)]
        for name, options in ANALYSES.items():
            db.run(name, **options)
        db.load(data / "ghcnd/ghcnd-stations-2025.txt.gz", sync=True)
        for name in ANALYSES:
            db.run(name)
            db.run(name, fresh=True)
        yield db, sql


def test_every_station_has_its_nearest_centroid(two_years):
    db, sql = two_years
    assert db.show("texas@1").n_points == 6_350
    # The sphere is within 1% of the spheroid, which rules most centroids out cheaply.
    excess = sql("""
        WITH c AS MATERIALIZED (
            SELECT analysis, cluster_id, geom::geography AS place FROM kmeans.clusters
            WHERE version = 1 AND algorithm = 'kmeans'
        ), rivals AS MATERIALIZED (
            SELECT c.analysis, c.cluster_id, c.place AS own, r.place AS rival,
                   ST_Distance(c.place, r.place, false) AS apart
            FROM c JOIN c AS r USING (analysis) WHERE r.cluster_id <> c.cluster_id)
        SELECT analysis, max(ST_Distance(geom::geography, own) / ST_Distance(geom::geography, rival))
        FROM kmeans.assignments JOIN rivals USING (analysis, cluster_id)
        WHERE version = 1 AND algorithm = 'kmeans' AND apart < 2.05 * distance GROUP BY 1""")
    assert len(excess) == 2 and all(0.99 < ratio < 1.001 for _, ratio in excess)


@pytest.mark.parametrize("name", ANALYSES)
def test_dbscan_equals_scikit_learns(two_years, name):
    db, sql = two_years
    rows = sql(
        """SELECT ST_X(p), ST_Y(p), ST_Z(p), role, coalesce(cluster_id, -1)
           FROM kmeans.assignments, ST_Transform(ST_Force3D(geom), 4978) AS p
           WHERE analysis = %s AND version = 1 AND algorithm = 'dbscan'""",
        name,
    )
    *xyz, roles, labels = map(np.array, zip(*rows, strict=True))
    radius = 6_371_008.8
    chord = 2 * radius * np.sin(db.show(f"{name}@1").metrics["dbscan"]["eps"] / radius / 2)
    oracle = DBSCAN(eps=chord, min_samples=5).fit(np.transpose(xyz))
    core = oracle.core_sample_indices_
    assert np.array_equal(np.flatnonzero(roles == "core"), core)
    assert np.array_equal(roles == "noise", oracle.labels_ < 0)
    assert adjusted_rand_score(labels[core], oracle.labels_[core]) == 1


@pytest.mark.parametrize("name", ANALYSES)
def test_a_year_later_stations_keep_their_ids_at_little_cost(two_years, name):
    db, _ = two_years
    followed, fresh = db.show(f"{name}@2"), db.show(f"{name}@3")
    changes = db.diff(f"{name}@1", followed, limit=0)
    assert changes["changed"] <= 0.03 * (followed.n_points - changes["added"])
    assert followed.metrics["kmeans"]["wcss"] <= 1.02 * fresh.metrics["kmeans"]["wcss"]
    if name == "world":
        drift = followed.metrics["kmeans"]
        assert [drift[f"points_{what}"] for what in ("added", "removed", "moved")] == [1692, 58, 33]
