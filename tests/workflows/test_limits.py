import numpy as np
import pytest

from kmeans_pg.errors import DataError, OptionError


def clusters(sql, column, algorithm="kmeans"):
    return sql.column(
        f"SELECT {column} FROM kmeans.current_clusters WHERE algorithm = %s ORDER BY cluster_id",
        algorithm,
    )


def territories(sql):
    return sql.value("SELECT count(*) FROM kmeans_layers.a_kmeans_territories")


def test_sizes_are_kept_and_an_impossible_limit_publishes_nothing(db, sql):
    sql.points("line", [(x, 0) for x in (0, 1, 2, 3, 4, 100)], srid=0)
    db.run("a", source="line", k=2, max_size=3)
    left, *_, right = labels = sql.labels("a")
    assert labels == [left] * 3 + [right] * 3
    with pytest.raises(DataError, match="impossible"):
        db.run("a", max_size=2)
    assert [version.number for version in db.versions("a")] == [1]


def test_all_limits_hold_together_as_postgis_measures_them(db, sql, blobs):
    limits = {"max_size": 40, "max_weight": 15_000, "max_radius": "25km"}
    version = db.run("a", source="blobs", weight="height", features="height", **limits)
    found = sql(
        """SELECT count(*) AS size, sum(a.weight) AS weight, max(c.radius) AS radius,
                  max(ST_Distance(a.geom::geography, c.geom::geography)) AS farthest
           FROM kmeans.current_assignments AS a
           JOIN kmeans.current_clusters AS c USING (algorithm, cluster_id)
           WHERE algorithm = 'kmeans' GROUP BY cluster_id"""
    )
    assert (np.max(found, axis=0) <= [40, 15_000, 25_000, 25_000]).all()
    assert version.spec["k"] == len(found)
    last = sql.column(
        "SELECT size FROM kmeans.centroid_history WHERE iteration = %s ORDER BY cluster_id",
        int(version.metrics["kmeans"]["iterations"]),
    )
    assert last == clusters(sql, "size")


def test_there_are_territories_only_if_location_alone_decides_the_cluster(db, sql, blobs):
    db.run("a", source="blobs", k=3, max_size=200)
    assert territories(sql) == 3
    db.run("a", k=4, max_size=80)
    assert territories(sql) == 4
    assert "moves light rows" in str(db.run("a", weight="height").notes)
    assert territories(sql) == 0


def test_the_fewest_clusters_follow_the_data_and_keep_their_ids(db, sql, blobs):
    first = db.run("a", source="blobs", algorithms="kmeans", max_size=101)
    again = db.run("a")
    assert (first.spec["k"], again.parent, again.metrics["kmeans"]["points_changed"]) == (3, 1, 0)
    sql("INSERT INTO blobs (id, geom) VALUES (1000, ST_Point(-97, 33, 4326))")
    assert db.run("a").spec["k"] == 4
    assert clusters(sql, "cluster_id") == [0, 1, 2, 3]


@pytest.mark.parametrize("by", [None, "side"])
@pytest.mark.parametrize(
    "limits", [{"max_size": 22}, {"max_weight": 9000}, {"max_weight": 9000, "max_radius": "20km"}]
)
def test_a_rerun_on_the_same_rows_moves_no_point(db, sql, blobs, limits, by):
    sql("UPDATE blobs SET geom = ST_SnapToGrid(geom, 0.1)")  # Ties, among points at one place.
    db.run("a", source="blobs", algorithms="kmeans", weight="height", by=by, **limits)
    sql("DELETE FROM blobs WHERE id % 50 = 7")
    db.run("a")
    assert db.run("a").metrics["kmeans"]["points_changed"] == 0


def test_a_range_of_k_shrinks_to_what_the_limits_allow(db, blobs):
    version = db.run("a", source="blobs", k="2..9", min_size=50, max_size=150, stability=3)
    assert [candidate["k"] for candidate in version.candidates] == [3, 4, 5, 6]
    assert version.spec["k"] == 3
    assert version.metrics["kmeans"]["stability"] > 0.9
    assert db.run("b", source="blobs", min_size=200).spec["k"] == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"max_weight": 5}, "needs weights: --weight"),
        ({"min_size": 9, "max_size": 5, "where": "false"}, "at least 9 points and at most 5"),
        ({"min_size": 5, "choose": "gap"}, "gap statistic"),
        ({"max_size": 5, "init": "random"}, "needs a -k"),
        ({"max_radius": 5, "features": "height", "location_share": 0}, "location has no part"),
    ],
)
def test_options_that_cannot_combine_are_refused(db, blobs, options, reason):
    with pytest.raises(OptionError, match=reason):
        db.run("a", source="blobs", **options)


@pytest.mark.parametrize("features", [None, "height"])
def test_predict_gives_a_centroid_within_the_radius_or_none(db, sql, blobs, features):
    db.run("a", source="blobs", algorithms="kmeans", max_radius="30km", features=features)
    sql("INSERT INTO blobs (id, geom, height) VALUES (303, ST_Point(0, 0, 4326), 1)")
    in_sql = sql.column(
        "SELECT kmeans.predict('a', geom, features => to_jsonb(blobs)) FROM blobs ORDER BY id"
    )
    found = db.predict("a", "blobs")
    assert in_sql == [found[str(i)] for i in range(304)] == [*sql.labels("a"), None]


def test_show_states_the_limits(cli, blobs):
    shown = cli("run", "a", "--from", "blobs", "--max-size", 150, "--max-radius", "400km").stdout
    assert "at most 150 points, a radius of at most 400 km" in shown


def test_a_radius_is_converted_to_the_planes_unit(db, sql):
    sql.points("feet", [(2e6 + 1000 * i, 1e7) for i in range(20)], srid=2277)
    options = {"space": "planar", "metric": "manhattan", "algorithms": "kmeans"}
    version = db.run("a", source="feet", max_radius="700m", **options)
    assert version.metrics["kmeans"]["max_radius"] == pytest.approx(2296.58, abs=0.01)
    assert clusters(sql, "size") == [5, 5, 5, 5]
    assert db.predict("a", "feet") == {str(i): id_ for i, id_ in enumerate(sql.labels("a"))}


def test_clusters_may_share_a_place_or_have_no_weight(db, sql, tmp_path):
    sql.points("flats", [(10, 50)] * 9 + [(20, 50)], people=[1.0] * 9 + [0.0])
    version = db.run("a", source="flats", weight="people", max_size=3, max_radius=9, stability=2)
    assert sorted(clusters(sql, "size")) == [1, 3, 3, 3]
    assert "at most 3 points" in version.report().html
    assert db.run("a", k=4).metrics["kmeans"]["points_changed"] == 0


def test_a_kept_k_that_no_longer_meets_the_limits_is_chosen_again(db, sql):
    sql.points("line", [(x + d, 0) for x in (0, 100) for d in range(4)], srid=0)
    assert (
        db.run(
            "a", source="line", algorithms="kmeans", k="2..4", max_radius=5, choose="silhouette"
        ).spec["k"]
        == 2
    )
    sql("INSERT INTO line (id, geom) VALUES (99, ST_Point(500, 0))")
    assert db.run("a").spec["k"] == 3


def test_refits_can_keep_to_a_limit_on_weight_that_the_fit_kept_to(db, sql):
    sql.points("t", [(100 * (i // 2) + i % 2, 0) for i in range(40)], srid=0, w=[3.0] * 40)
    options = {"weight": "w", "max_weight": 6, "algorithms": "kmeans", "stability": 5}
    assert db.run("a", source="t", **options).metrics["kmeans"]["stability"] > 0.9
    sql("UPDATE t SET w = 1 + 3 * (id % 10 = 0)::int")
    assert db.run("b", source="t", min_size=10, **options | {"max_weight": 13}).spec["k"] == 4


def test_a_radius_that_cannot_be_met_is_asked_for_its_unit(db, blobs):
    with pytest.raises(DataError, match="lack a unit"):
        db.run("a", source="blobs", k=3, max_radius=100)


@pytest.mark.parametrize("k", [None, 2, "2..3"])
def test_a_row_too_remote_to_fill_a_cluster_is_named(db, sql, k):
    sql.points("t", [(x, 0) for x in (0, 1, 2, 3, 4, 5, 100, 109)], srid=0)
    options = {"source": "t", "min_size": 3, "max_radius": 5, "algorithms": "kmeans"}
    with pytest.raises(DataError, match=r"row [67] has 2 points within .* true of 2 rows"):
        db.run("a", k=k, **options)
    sql("INSERT INTO t (id, geom) VALUES (8, ST_Point(109, 0))")
    db.run("a", k=k, **options)
    assert sql.labels("a").count(sql.labels("a")[-1]) == 3
