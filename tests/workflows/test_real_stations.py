"""The main job, on NOAA's own lists."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import BallTree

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
    for name, options in ANALYSES.items():
        sql("DROP TABLE IF EXISTS centres")
        sql(f"""CREATE TABLE centres AS SELECT cluster_id, geom::geography AS place
            FROM kmeans.clusters
                WHERE (analysis, version, algorithm) = ('{name}', 1, 'kmeans')""")
        centres = np.array(
            sql("SELECT cluster_id, ST_X(place::geometry), ST_Y(place::geometry) FROM centres")
        )
        stations = sql(f"""SELECT cluster_id, ST_X(geom), ST_Y(geom) FROM kmeans.assignments
                           WHERE (analysis, version, algorithm) = ('{name}', 1, 'kmeans')""")
        own, places = np.array(stations)[:, 0], np.array(stations)[:, 1:]
        assert len(centres) == options["k"]
        # The sphere is within 1% of the spheroid, so PostGIS need only judge the close calls.
        tree = BallTree(np.radians(centres[:, :0:-1]), metric="haversine")
        angles, rivals = tree.query(np.radians(places[:, ::-1]), k=3)
        row, rank = np.nonzero(
            (angles < 1.02 * angles[:, :1]) & (centres[rivals, 0] != own[:, None])
        )
        worst = sql.value(
            """SELECT max(ST_Distance(station, o.place) / ST_Distance(station, r.place))
               FROM unnest(%s::float8[], %s::float8[], %s::int[], %s::int[])
                   AS close(x, y, own, rival),
                    geography(ST_Point(x, y, 4326)) AS station, centres AS o, centres AS r
               WHERE o.cluster_id = own AND r.cluster_id = rival""",
            *places[row].T.tolist(),
            own[row].tolist(),
            centres[rivals[row, rank], 0].tolist(),
        )
        assert 0.99 < worst < 1.001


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
    used = db.show(f"{name}@1").metrics["dbscan"]
    chord = 2 * radius * np.sin(used["eps"] / radius / 2)
    oracle = DBSCAN(eps=chord, min_samples=int(used["min_points"])).fit(np.transpose(xyz))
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
