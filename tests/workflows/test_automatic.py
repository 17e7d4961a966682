"""What a run chooses when it is given no k."""

import numpy as np
import pytest

from benchmarks.choosing import blobs as round_clusters
from benchmarks.harness import uniform

KMEANS = {"source": "t", "algorithms": "kmeans"}


def said(version, words):
    return any(words in note for note in version.notes)


def metric(sql, name):
    query = "SELECT value FROM kmeans.current_metrics WHERE algorithm = 'kmeans' AND name = %s"
    return sql.value(query, name)


def test_a_natural_k_above_20_is_found_and_kept(db, sql):
    sql.points("t", round_clusters(27, 1), srid=0)
    assert db.run("a", **KMEANS).spec["k"] == 27
    assert sql.column("SELECT k FROM kmeans.candidates WHERE 'auto' = ANY(picked_by)") == [27]
    assert said(db.run("a"), "Kept k = 27")
    assert metric(sql, "natural_k") == 1 and metric(sql, "k_evidence") > 3
    assert said(db.run("a", k="2..5"), "k = 27 is a natural number of clusters here, but")
    db.run("a", k=27)
    assert metric(sql, "k_evidence") > 3


def test_without_a_natural_k_the_ends_of_the_range_do_not_matter(db, sql):
    sql.points("t", uniform(800) * (8, 3), srid=0)
    versions = [db.run("a", k=k, **KMEANS) for k in (None, "1..14", "4..30")]
    assert len({version.spec["k"] for version in versions}) == 1
    assert all(said(version, "no natural k") for version in versions)
    assert metric(sql, "natural_k") == 0 and 0.9 <= metric(sql, "explained_variation") < 0.92
    assert versions[0].metrics["kmeans"]["iterations"] > 5


def test_a_stray_row_is_named_and_labelled_and_decides_nothing(db, sql):
    towns = np.array([(5, 45), (5.3, 45), (5.1, 45.3)]).repeat(9, axis=0) + uniform(27) / 100
    sql.points("t", np.vstack([towns, [(45, 5)]]))
    version = db.run("a", stability=5, **KMEANS)
    assert said(version, "row 27.") and metric(sql, "stability") == 1
    assert sorted(sql.column("SELECT size FROM kmeans.current_clusters")) == [9, 9, 10]
    db.run("a", k=2)
    assert sorted(sql.column("SELECT size FROM kmeans.current_clusters")) == [1, 27]


@pytest.mark.parametrize(
    "options",
    [{"min_size": 20}, {"metric": "manhattan"}, {"restarts": 2}, {"init": "random", "restarts": 9}],
)
def test_the_automatic_choice_combines_with_other_options(db, sql, options):
    sql.points("t", np.array([(0, 0), (9, 0), (4, 9)]).repeat(30, axis=0) + uniform(90), srid=0)
    assert db.run("a", **KMEANS, **options).spec["k"] == 3


def test_slow_growth_makes_k_and_eps_be_chosen_again(db, sql):
    sql.points("t", uniform(400), srid=0)
    versions = [db.run("a", source="t", where=f"id < {n}") for n in (100, 120, 140, 160, 180)]
    for option in ("k", "eps"):
        again = [said(version, f"Chose {option} again") for version in versions]
        assert again == [False, False, False, True, False]
    assert said(db.run("a", where="id >= 220"), "Chose k again")


def test_only_a_group_that_has_changed_chooses_again(db, sql):
    sql.points("t", uniform(300), srid=0, side=["east"] * 100 + ["west"] * 200)
    db.run("a", by="side", where="id < 150", **KMEANS)
    assert said(db.run("a", where=None), "Chose k again in group west,")
