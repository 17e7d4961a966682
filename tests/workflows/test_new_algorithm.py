"""One module and one registration give an algorithm all that the others have."""

import os
import subprocess
import sys
from importlib import import_module

import pytest
from sklearn.metrics import silhouette_score

from kmeans_pg.algorithms import REGISTERED
from kmeans_pg.errors import OptionError

MODULE = "tests.workflows.strips"


@pytest.fixture(autouse=True)
def strips(sql):
    sql.points("line", [(x * x, x % 2) for x in range(60)], srid=0, half=["a"] * 30 + ["b"] * 30)
    import_module(MODULE)
    yield
    del REGISTERED["strips"], sys.modules[MODULE]


def test_it_has_its_flag(url, sql, pytestconfig):
    def program(*arguments):
        command = [sys.executable, "-c", f"import {MODULE}, kmeans_pg.__main__", *arguments]
        environment = os.environ | {"KMEANS_PG_DB": url}
        return subprocess.check_output(command, env=environment, cwd=pytestconfig.rootpath)

    assert b"How many strips.  [default: 2]" in program("run", "--help")
    assert b"Silhouette" in program("run", "a", "--from=line", "--algorithms=strips", "--strips=3")
    assert sql.labels("a", "strips") == [0] * 20 + [1] * 20 + [2] * 20


def test_it_has_its_sql_option_scores_layers_and_report(db, sql, tmp_path):
    spec = '{"from": "line", "algorithms": "kmeans,strips", "k": 2, "strips": 4}'
    db.init()  # This tells SQL of the new option.
    sql("SELECT kmeans.submit('a', %s)", spec)
    assert db.worker(once=True) == {"done": 1}
    version, points = db.show("a"), sql("SELECT ST_X(geom), ST_Y(geom) FROM line ORDER BY id")
    expected = silhouette_score(points, [i // 15 for i in range(60)])
    assert version.metrics["strips"]["silhouette"] == pytest.approx(expected)
    assert version.agreement[0]["other_algorithm"] == "strips"
    kinds = sql.column("SELECT kind FROM kmeans.layers WHERE algorithm = 'strips' ORDER BY 1")
    assert kinds == ["centroids", "changes", "outlines", "points"]
    assert len(sql("TABLE kmeans_layers.a_strips_outlines")) == 4
    assert "a_strips_points" in db.qgis("a", tmp_path / "a.qgz")
    assert "Equal strips finds 4 clusters" in version.report().html
    with pytest.raises(OptionError, match="--strips takes a whole number from 1 to 99"):
        db.run("a", strips=0)
    with pytest.raises(OptionError, match="cannot label new points"):
        db.predict("a:strips", "line")


def test_it_has_groups_inherited_options_and_stable_ids(db, sql):
    db.run("a", source="line", algorithms="strips", strips=3, by="half")
    before = sql.labels("a", "strips")
    assert before == [i // 10 for i in range(60)]
    sql("UPDATE line SET geom = ST_Point(-ST_X(geom), ST_Y(geom))")  # The fit counts backwards now.
    assert db.run("a").groups["b"]["strips"]["n_clusters"] == 3
    assert sql.labels("a", "strips") == before
