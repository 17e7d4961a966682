"""What a run takes over from the version before it."""

import pytest


def colours(sql, version):
    query = (
        "SELECT algorithm, cluster_id, color FROM kmeans.clusters WHERE version = %s ORDER BY 1, 2"
    )
    return sql(query, version)


def test_options_are_inherited_aloud_until_unset(db, blobs):
    db.run("a", source="blobs", where="id < 200", k=4, eps="30km")
    second = db.run("a", k=2)
    assert (second.n_points, second.spec["eps"], second.spec["k"]) == (200, "30km", 2)
    assert "Inherited from a@1: --from public.blobs --where 'id < 200' --eps 30km" in second.notes
    assert db.run("a", where=None).n_points == 303


def test_a_slip_that_starts_a_new_analysis_is_pointed_out(db, cli, blobs):
    db.run("texas", source="blobs", k=3)
    said = cli("run", "texs", status=1).output
    assert "texs is a new analysis, of ghcnd.stations" in said and '"texas"' in said
    assert "check its path" in cli("run", "texas", "--from", "shops.csv", status=1).output


def test_a_new_source_drops_the_options_that_name_columns(db, sql, blobs):
    db.run(
        "a",
        source="blobs",
        where="height > 9",
        features="height",
        k=4,
        algorithms="kmeans,column:side",
    )
    assert db.run("a", source="PUBLIC.blobs").spec["features"] == ["height"]
    sql("CREATE VIEW bare AS SELECT id, geom FROM blobs")
    assert db.run("a", source="bare").options == {
        "source": "public.bare",
        "k": 4,
        "algorithms": ["kmeans"],
    }


def test_a_chosen_k_and_eps_are_kept_until_fresh(db, sql, blobs):
    first = db.run("a", source="blobs", where="id < 300")
    assert first.spec["k"] == 3
    sql("UPDATE blobs SET geom = ST_Translate(geom, 0, 9) WHERE id < 50")
    sql("UPDATE blobs SET geom = ST_Translate(geom, 1, 0) WHERE id BETWEEN 100 AND 199")
    for kept in (db.run("a"), db.run("a")):
        assert (kept.spec["k"], kept.spec["eps"]) == (3, first.spec["eps"])
    fresh = db.run("a", fresh=True)
    assert fresh.spec["k"] != 3 and fresh.spec["eps"] != first.spec["eps"]
    assert "fresh" not in db.run("a").options


def test_k_and_eps_are_chosen_again_for_a_new_weight_but_not_for_the_same(db, sql, blobs):
    def choices(**options):
        version = db.run("a", **options)
        return version.spec["k"], version.spec["eps"]

    sql("UPDATE blobs SET height = (id < 200)::int * (1 + id % 2 * 99)")
    plain, weighted = choices(source="blobs", where="id < 300"), choices(weight="height")
    assert weighted == choices(fresh=True) and not set(weighted) & set(plain)
    sql("UPDATE blobs SET height = 1")
    assert choices(weight="height", metric="euclidean") == weighted


def test_eps_is_chosen_again_when_its_unit_changes(db, blobs):
    db.run("a", source="blobs", k=3)
    assert db.run("a", space="planar").spec["eps"] < 5  # Degrees.


@pytest.mark.parametrize(
    ("change", "parent"),
    [
        ({}, 1),
        ({"where": "id > 5"}, 1),
        ({"k": 3}, 1),
        ({"k": 4}, None),
        ({"seed": 0}, None),
        ({"fresh": True}, None),
        ({"init": "random"}, None),
        ({"space": "planar"}, None),
        ({"features": "height"}, None),
    ],
)
def test_the_search_starts_from_the_current_centroids_only_on_the_same_ground(
    db, sql, blobs, change, parent
):
    db.run("a", source="blobs", k=3)
    assert db.run("a", **change).parent == parent
    query = "SELECT cluster_id, geom FROM kmeans.{} AND algorithm = 'kmeans' ORDER BY 1"
    start = sql(query.format("centroid_history WHERE version = 2 AND iteration = 0"))
    assert (start == sql(query.format("clusters WHERE version = 1"))) == bool(parent)


def test_ids_and_colours_survive_a_new_point_and_a_new_seed(db, sql, blobs):
    db.run("a", source="blobs", k=3, eps="30km")
    before = {algorithm: sql.labels("a", algorithm) for algorithm in ("kmeans", "dbscan")}
    sql("INSERT INTO blobs (id, geom) VALUES (999, ST_Point(-95, 29, 4326))")
    for seed in range(1, 4):
        version = db.run("a", seed=seed)
        assert {algorithm: sql.labels("a", algorithm)[:-1] for algorithm in before} == before
        assert colours(sql, version.number) == colours(sql, 1)


def test_ids_and_colours_survive_a_reload_with_new_keys(db, sql, blobs):
    db.run("a", source="blobs", k=3, eps="30km")
    before = sql.labels("a"), sql.labels("a", "dbscan")
    sql("UPDATE blobs SET id = id + 1000")
    db.run("a", seed=5)
    assert (sql.labels("a"), sql.labels("a", "dbscan")) == before
    assert colours(sql, 2) == colours(sql, 1)


def test_a_bare_length_is_not_carried_into_another_space(db, blobs):
    db.run("a", source="blobs", k=3, eps=30_000)
    assert "eps" not in db.run("a", space="planar").options
    db.run("a", eps=0.5)
    assert "eps" not in db.run("a", space=None).options


def test_a_retired_id_is_never_given_again(db, sql, blobs):
    first = db.run("a", source="blobs", where="id < 300", k=3)
    west = sql.labels("a")[0]
    db.run("a", where="id BETWEEN 100 AND 299", k=2)
    assert set(sql.labels("a")) == {0, 1, 2} - {west}
    db.run("a", where="id < 300", k=3)
    assert sql.labels("a")[0] == 3
    db.rollback(first)
    db.prune("a", keep=1)
    assert db.run("a", k=4).number == 4
    assert set(sql.labels("a")) == {0, 1, 2, 4}


def test_a_version_stores_its_drift(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    sql("DELETE FROM blobs WHERE id IN (1, 2)")
    sql("UPDATE blobs SET geom = ST_Point(-97, 33, 4326) WHERE id IN (3, 4, 5, 100)")
    sql("INSERT INTO blobs (id, geom) VALUES (999, ST_Point(-95, 29, 4326))")
    drift = db.run("a").metrics["kmeans"]
    assert [drift[f"points_{what}"] for what in ("added", "removed", "moved", "changed")] == [
        1,
        2,
        4,
        3,
    ]
    assert drift["previous_adjusted_rand"] == pytest.approx(
        db.compare("a@1", "a@2")["adjusted_rand"]
    )
    assert drift["max_drift"] == pytest.approx(
        sql.value("SELECT max(shift) FROM kmeans.centroid_shifts('a', 1, 2)"), rel=1e-4
    )
    again = db.run("a").metrics["kmeans"]
    assert (again["points_changed"], again["max_drift"], again["previous_adjusted_rand"]) == (
        0,
        0,
        1,
    )


def test_a_stored_spec_that_lacks_newer_options_gets_their_defaults(db, sql, blobs):
    before = db.run("a", source="blobs").spec
    sql("""SET session_replication_role = replica;
           UPDATE kmeans_store.versions SET spec = spec - '{by,metric,weight,max_size}'::text[]""")
    assert db.show("a").spec == before
    assert db.show("a").report().summary
    assert len(db.predict("a", "blobs")) == 303
    assert db.run("a", metric="euclidean").spec == before
