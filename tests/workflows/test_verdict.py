"""Which result a run recommends, and what it says."""

import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from benchmarks import generated_sets
from kmeans_pg import pipeline
from kmeans_pg.cli import cli
from kmeans_pg.pipeline.previous import Previous
from kmeans_pg.records import Snapshot
from kmeans_pg.spec import Spec

ALL = "kmeans,dbscan,hdbscan"


def judged(points, srid=0, rows=None, **options):
    snapshot = Snapshot(
        np.arange(len(points)).astype("S"), np.array(points, float), srid, **rows or {}
    )
    inputs = pipeline.prepare(
        snapshot, Spec.parse(options).in_space_of(srid), 1.0 if srid else None
    )
    results = pipeline.score(inputs, pipeline.fit(inputs, Previous()), Previous())
    return *pipeline.judge(inputs, results, "a"), {name: r.metrics for name, r in results.items()}


def blobs(n=600, spread=0.17):
    centres = np.array([(0, 0), (1, 0), (0.5, 0.9), (1.6, 0.9), (2.1, 0)])
    return np.random.default_rng(0).normal(centres[np.arange(n) % 5], spread)


def moons(n=600):
    return np.vstack(generated_sets.moons(np.random.default_rng(2), n))


def uniform(n=600):
    return np.random.default_rng(0).random((n, 2)) * (8, 3)


@pytest.mark.parametrize("kind", ["box", "box_on_the_globe", "state", "ring_road", "gaussian"])
@pytest.mark.parametrize("n", [200, 3000])
def test_points_with_no_clusters_get_no_recommendation(kind, n):
    points = getattr(generated_sets, kind)(np.random.default_rng(0), n)
    recommended, verdict, metrics = judged(points, 4326 * ("globe" in kind), algorithms=ALL)
    assert recommended is None and "no clusters beyond chance" in verdict
    if "box" in kind:
        own = metrics["kmeans"]
        assert own["silhouette"] == pytest.approx(own["silhouette_by_chance"], abs=0.06)


def test_weights_and_duplicates_alone_make_no_clusters():
    weights = np.random.default_rng(0).lognormal(0, 1.5, 600)
    assert judged(uniform(), rows={"weights": weights}, weight="w", algorithms=ALL)[0] is None
    assert judged(uniform(300).repeat(8, axis=0), algorithms=ALL)[0] is None


@pytest.mark.parametrize("options", [{}, {"k": 5, "eps": 0.1}, {"choose": "silhouette"}])
def test_round_clusters_that_touch_go_to_kmeans(options):
    recommended, verdict, metrics = judged(blobs(), algorithms=ALL, **options)
    assert recommended == "kmeans" and "5 natural clusters" in verdict
    assert f"{metrics['kmeans']['silhouette_by_chance']:.2f}" in verdict


def test_shapes_go_to_density_and_the_zones_are_explained():
    recommended, verdict, metrics = judged(moons())
    assert recommended == "dbscan" and "k-means answers another question" in verdict
    assert metrics["dbscan"]["dbcv"] > 0.3 > metrics["kmeans"]["dbcv"]
    assert "Only k-means keeps to the limits" in judged(moons(), max_size=100)[1]


def test_dust_does_not_win_by_its_silhouette():
    recommended, verdict, metrics = judged(blobs(3000), k=5, eps=0.008, min_points=2)
    assert metrics["dbscan"]["silhouette"] > metrics["kmeans"]["silhouette"]
    assert recommended == "kmeans" and "too many" in verdict and "--unset eps" in verdict


def test_a_poor_eps_is_blamed_before_a_given_k():
    recommended, verdict, _ = judged(moons(), k=7, eps=50)
    assert recommended is None and verdict.endswith("run a --unset eps`")
    assert "Clear clusters would show" not in verdict


def test_where_nothing_is_found_hdbscan_is_advised():
    assert judged(uniform())[1].endswith(f"--algorithms {ALL}`")


def test_giving_the_chosen_k_changes_neither_its_evidence_nor_the_recommendation():
    points = blobs(6000, spread=0.25)
    (chosen, _, one), (given, _, other) = judged(points), judged(points, k=5)
    assert chosen == given == "kmeans"
    assert one["kmeans"]["k_evidence"] == other["kmeans"]["k_evidence"]


def test_the_same_clusters_are_called_the_same():
    assert "in the same way" in judged(blobs(spread=0.03))[1]


def test_outliers_decide_nothing():
    assert "leaves out 1 outlier." in judged([*blobs(), (900, 900)])[1]
    recommended, _, metrics = judged([*uniform(), (900, 900), (900, 901)], k=2, eps=2, min_points=2)
    assert metrics["kmeans"]["silhouette"] > 0.9 and recommended is None
    assert "5 natural" not in judged([*blobs(), (900, 900)], k=5, algorithms="kmeans")[1]
    assert "5 natural" in judged([*blobs(), (900, 900)], algorithms="kmeans")[1]


def test_a_column_is_set_beside_kmeans():
    points, right = blobs(spread=0.1), (np.arange(600) % 5).astype("S")
    wrong = np.where(np.arange(600) < 60, b"", (np.arange(600) % 3).astype("S"))
    rows = {"columns": {"right": right, "wrong": wrong}}
    recommended, verdict, metrics = judged(
        points, rows=rows, algorithms="column:wrong,column:right"
    )
    assert recommended == "column:right"
    assert "“right” is about as compact as k-means" in verdict and "“wrong” is less" in verdict
    expected = silhouette_score(
        points[60:], KMeans(3, n_init=20, random_state=0).fit_predict(points[60:])
    )
    assert metrics["column:wrong"]["kmeans_silhouette"] == pytest.approx(expected, abs=0.02)


def test_groups_are_judged_by_their_own_results():
    names = np.repeat([b"a", b"b", b"c", b"d"], [600, 600, 600, 2])
    points = np.vstack([blobs(), blobs() + 0.5, uniform(), uniform(2)])
    recommended, verdict, _ = judged(points, rows={"columns": {"g": names}}, by="g")
    assert recommended == "kmeans" and "2 of the 4 groups" in verdict and "groups c, d" in verdict
    many = {"columns": {"g": (np.arange(1500) % 50).astype("S")}}
    assert judged(uniform(1500), rows=many, by="g", k=3, eps=0.7)[0] is None


def test_clusters_in_time_or_in_a_feature_count():
    phases = np.arange(600) % 2
    times = {
        "times": (phases * 100 + np.random.default_rng(1).integers(0, 3, 600)) * 86_400 * 10**6
    }
    recommended, verdict, _ = judged(uniform(), rows=times, time="t", within="5d", eps=1)
    assert recommended == "dbscan" and "2 clusters in space and time" in verdict
    values = {"features": np.random.default_rng(1).normal(20.0 * phases)[:, None]}
    assert judged(uniform(), rows=values, features="f", location_share=0)[0]


@pytest.mark.parametrize(
    "points", [[(0, 0)], [(0, 0), (1, 1)], [(0, 0), (1, 1), (9, 9)], [(1, 1)] * 30]
)
def test_a_few_points_are_too_few_to_tell(points):
    recommended, verdict, _ = judged(points, algorithms=ALL)
    assert recommended is None and "too few" in verdict


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"k": 1, "algorithms": "kmeans"}, "--unset k"),
        ({"algorithms": "kmeans"}, "--algorithms kmeans,dbscan"),
        ({"eps": 0.001, "min_points": 9}, "--unset min-points --unset eps"),
        ({"algorithms": "column:it's"}, "dbscan"),
        ({}, "--stability"),
        ({"stability": 2}, "report a"),
    ],
)
def test_the_verdict_is_stored_and_its_command_works(
    db, sql, url, options, advice, monkeypatch, tmp_path
):
    sql.points("t", moons(), srid=0, side=["a", "b"] * 300)
    sql('ALTER TABLE t RENAME side TO "it\'s"')
    first, again = db.run("a", source="t", **options), db.run("a")
    stored = sql("SELECT DISTINCT recommended, verdict FROM kmeans.versions")
    assert stored == [(first.recommended, first.verdict)] and again.verdict == first.verdict
    (command,) = re.findall("`kmeans-pg (.*)`$", first.verdict)
    assert advice in command
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, [*shlex.split(command), "--db", url])
    assert result.exit_code == 0, result.output
    assert db.show("a").spec["k"] != 1
