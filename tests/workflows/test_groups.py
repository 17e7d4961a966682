import numpy as np
import pytest
from psycopg.errors import InvalidParameterValue
from sklearn.metrics import adjusted_rand_score

from kmeans_pg.errors import DataError


@pytest.fixture
def sides(sql, blobs):
    """The blobs, whose strays are now a group of one and a group of two NULLs."""
    sql("UPDATE blobs SET side = CASE id WHEN 300 THEN 'o''dd' END WHERE id >= 300")
    return np.array(sql.column("SELECT coalesce(side, '') FROM blobs ORDER BY id"))


def metric(sql, name, algorithm="kmeans"):
    return dict(
        sql(
            """SELECT group_name, value FROM kmeans.current_group_metrics
               WHERE analysis = 'a' AND name = %s AND algorithm = %s""",
            name,
            algorithm,
        )
    )


def test_each_group_gets_what_it_would_get_alone(db, sql, sides):
    names = "kmeans", "dbscan", "hdbscan", "column:name"
    version = db.run("a", source="blobs", by="SIDE", algorithms=names, stability=2)
    for side in ("east", "west"):
        alone = db.run(side, source="blobs", where=f"side = '{side}'", algorithms=names)
        for name in names:
            together = np.array(sql.labels("a", name), str)[sides == side]
            assert adjusted_rand_score(together, np.array(sql.labels(side, name), str)) == 1
            assert metric(sql, "wcss", name)[side] == pytest.approx(alone.metrics[name]["wcss"])
        assert metric(sql, "eps", "dbscan")[side] == alone.metrics["dbscan"]["eps"]
    overall = version.metrics["kmeans"]
    assert overall["wcss"] == pytest.approx(sum(metric(sql, "wcss").values()))
    assert overall["n_clusters"] == sum(metric(sql, "n_clusters").values())
    assert metric(sql, "n_points") == {"east": 200, "west": 100, "o'dd": 1, None: 2}


def test_a_small_group_gets_a_cluster_for_each_place_and_is_named(db, sql, sides):
    version = db.run("a", source="blobs", by="side", k=3)
    assert metric(sql, "n_clusters") == {"east": 3, "west": 3, "o'dd": 1, None: 2}
    assert any("In groups (none), o'dd: Too few" in note for note in version.notes)
    assert not sql(
        """SELECT FROM kmeans.current_assignments AS a JOIN blobs ON blobs.id::text = source_id
           JOIN kmeans.current_clusters AS c USING (algorithm, cluster_id)
           WHERE c.group_name IS DISTINCT FROM blobs.side"""
    )
    history = "SELECT DISTINCT sum(size) FROM kmeans.centroid_history GROUP BY iteration"
    assert sql.column(history) == [303]


def test_a_rerun_keeps_each_groups_choices_ids_and_colours(db, sql, sides):
    colours = "SELECT algorithm, cluster_id, color FROM kmeans.current_clusters"
    db.run("a", source="blobs", by="side")
    before = metric(sql, "n_clusters"), metric(sql, "eps", "dbscan"), set(sql(colours))
    sql(
        """INSERT INTO blobs (id, geom, side)
           SELECT 1000 + id, ST_Translate(geom, 9, 0), 'added' FROM blobs WHERE id < 100
           UNION ALL SELECT 2000 + id, ST_Translate(geom, 0, 9), side FROM blobs WHERE id = 150"""
    )
    version = db.run("a")
    assert metric(sql, "n_clusters").items() > before[0].items()
    assert metric(sql, "eps", "dbscan").items() > before[1].items()
    assert set(sql(colours)) > before[2]
    assert version.parent == 1
    db.run("a", fresh=True)
    assert metric(sql, "eps", "dbscan")["east"] >= before[1]["east"]
    assert db.run("a", by=None).groups == {}


def test_limits_hold_in_each_group(db, sql, sides):
    db.run("a", source="blobs", by="side", max_size=30)
    assert metric(sql, "n_clusters") == {"east": 7, "west": 4, "o'dd": 1, None: 1}
    with pytest.raises(DataError, match=r"In group .*fill no cluster"):
        db.run("a", min_size=10)
    db.run("a", where="id < 300", k=5, min_size=30, max_size=None)
    assert metric(sql, "n_clusters") == {"east": 5, "west": 3}


@pytest.mark.parametrize("algorithm", ["kmeans", "dbscan"])
def test_predict_stays_within_a_points_group(db, sql, sides, algorithm):
    sql("UPDATE blobs SET side = 'mingled' WHERE id % 3 = 0 AND id < 300")
    db.run("a", source="blobs", by="side", k=2)
    sql("INSERT INTO blobs (id, geom, side) VALUES (303, ST_Point(-97, 33, 4326), 'unheard of')")
    in_sql = sql.column(
        "SELECT kmeans.predict('a', geom, NULL, %s, to_jsonb(blobs)) FROM blobs ORDER BY id",
        algorithm,
    )
    found = db.predict(f"a:{algorithm}", "blobs")
    assert in_sql == [found[str(i)] for i in range(304)] == [*sql.labels("a", algorithm), None]
    with pytest.raises(InvalidParameterValue, match='each "side" apart'):
        sql("SELECT kmeans.predict('a', ST_Point(0, 0, 4326))")


def test_the_report_names_the_groups_and_states_the_limits(db, sides):
    report = db.run("a", source="blobs", by="side", max_size=60).report()
    assert "Each k-means cluster has at most 60 points." in report.summary
    assert "Each value of “side” was clustered apart: 4 groups." in report.summary
    (table,) = next(s.tables for s in report.sections if s.title == "The groups")
    assert [row[0] for row in table.rows] == ["east", "west", "(none)", "o'dd"]


def test_show_lists_the_groups(cli, sides):
    lines = cli("run", "a", "--from", "blobs", "--by", "side", "-k", 2).stdout.splitlines()
    assert ["east", "200", "2"] in [line.split()[:3] for line in lines]


def test_a_group_that_was_too_small_to_choose_chooses_once_it_has_grown(db, sql, sides):
    db.run("a", source="blobs", by="side")
    sql("UPDATE blobs SET side = 'o''dd' WHERE side = 'west'")
    db.run("a")
    grown = metric(sql, "n_clusters")["o'dd"], metric(sql, "eps", "dbscan")["o'dd"]
    db.run("a", fresh=True)
    assert grown == (metric(sql, "n_clusters")["o'dd"], metric(sql, "eps", "dbscan")["o'dd"])


def test_names_and_filters_cannot_steer_the_terminal(db, sql, cli, sides):
    sql("UPDATE blobs SET side = %s WHERE id = 300", "x\x1b]0;title\x07")
    ran = cli("run", "a", "--from", "blobs", "--by", "side", "-k", "3", "--where", "name <> '\x07'")
    assert "title" in ran.stderr
    assert not {"\x1b", "\x07"} & set(ran.stdout + ran.stderr)


def test_hdbscans_smallest_cluster_is_the_same_in_light_and_heavy_groups(db, sql, sides):
    sql("UPDATE blobs SET height = CASE side WHEN 'east' THEN 1000 ELSE 1 END")
    db.run("plain", source="blobs", by="side", algorithms="hdbscan")
    db.run("a", source="blobs", by="side", algorithms="hdbscan", weight="height")
    assert sql.labels("a", "hdbscan") == sql.labels("plain", "hdbscan")


def test_what_holds_for_every_group_is_said_once(db, sides):
    options = {"features": "height", "weight": "height", "max_radius": 1}
    version = db.run("a", source="blobs", by="side", algorithms="kmeans,dbscan,hdbscan", **options)
    for words in ("a difference of 1 in height", "HDBSCAN", "lack a unit", "Chose eps for each"):
        assert sum(words in note for note in version.notes) == 1


def test_a_history_of_too_many_centroids_is_thinned(db, sql, sides, monkeypatch):
    monkeypatch.setattr("kmeans_pg.compute.kmeans.result.MAX_HISTORY", 70)
    for options in ({"by": "side", "k": 10, "init": "random"}, {"max_size": 14}):
        name = next(iter(options))
        db.run(name, source="blobs", algorithms="kmeans", **options)
        history = sql(
            """SELECT h.geom = c.geom FROM kmeans.centroid_history AS h
               JOIN kmeans.clusters AS c USING (analysis, cluster_id)
               WHERE analysis = %s ORDER BY iteration""",
            name,
        )
        assert 60 < len(history) <= 70 and all(is_there for (is_there,) in history[-22:])


def test_each_group_has_the_curves_and_territories_that_it_would_have_alone(db, sql, sides):
    report = db.run("a", source="blobs", by="side", k="2..15").report()
    db.run("east", source="blobs", where="side = 'east'", k="2..15")
    for query in (
        "SELECT k, wcss, silhouette, chosen FROM kmeans.candidates",
        "SELECT share, distance FROM kmeans.k_distances",
        "SELECT ST_Area(geom) FROM kmeans.map_territories",
    ):
        alone = sql(f"{query} WHERE analysis = 'east' ORDER BY 1")
        assert alone and alone == sql(f"{query} WHERE group_name = 'east' ORDER BY 1")
    assert {"silhouette", "k-distance"} <= report.figures.keys()
    assert "This is the largest group, east." in report.html
