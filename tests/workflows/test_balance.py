import json

import numpy as np
import pytest

from kmeans_pg.errors import DataError


@pytest.fixture
def shops(sql):
    """A large town, a small one, and a few shops between them."""
    rng = np.random.default_rng(7)
    places = np.vstack(
        [
            rng.normal(at, spread, (n, 2))
            for at, spread, n in [(0, 0.3, 170), (2, 0.2, 40), (1, 1, 30)]
        ]
    )
    side = ["a", "b"] * 120
    sales = rng.integers(1, 20, 240).astype(float).tolist()
    sql.points("shops", np.add(places, (10, 50)), sales=sales, side=side)


def predicted(db, sql, table="shops", features="to_jsonb(t)"):
    """What Python and SQL both give, in the order of the ids."""
    found = sql.column(
        f"SELECT kmeans.predict('a', geom, features => {features}) FROM {table} AS t ORDER BY id"
    )
    assert db.predict("a", table) == {str(i): cluster for i, cluster in enumerate(found)}
    return np.array(found)


def totals(sql):
    return np.array(
        sql.column("SELECT weight FROM kmeans.current_clusters WHERE algorithm = 'kmeans'")
    )


def run(db, **options):
    return db.run("a", source="shops", algorithms="kmeans", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"balance": "5%"},
        {"balance": "5%", "weight": "sales"},
        {"min_weight": 400, "weight": "sales", "space": "planar"},
        {"max_size": 26, "by": "side"},
    ],
    ids=str,
)
def test_territories_and_predict_give_the_stored_clusters(db, sql, shops, options):
    notes = " ".join(run(db, k=5, **options).notes)
    found = predicted(db, sql)
    misses = (found != sql.labels("a")).sum()
    assert misses <= 5 * ("weight" in options)
    assert (f"{misses} row" in notes) == bool(misses)
    covering = sql.column(
        """SELECT (SELECT cluster_id FROM kmeans_layers.a_kmeans_territories AS t
                   WHERE ST_Covers(t.geom, s.geom) AND coalesce(group_name, side) = side)
           FROM shops AS s ORDER BY id"""
    )
    assert covering == found.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"max_size": 50, "weight": "sales"},
        {"max_size": 50, "features": "sales"},
        {"max_size": 30, "max_radius": "50km", "k": None},
    ],
    ids=str,
)
def test_predict_gives_the_stored_clusters_where_there_are_no_territories(db, sql, shops, options):
    run(db, **{"k": 5} | options)
    assert predicted(db, sql).tolist() == sql.labels("a")
    assert not sql("SELECT FROM kmeans_layers.a_kmeans_territories")


def test_a_new_row_without_a_weight_counts_as_one_of_the_mean_weight(db, sql, shops):
    run(db, k=5, max_size=50, weight="sales")
    sql("""CREATE VIEW bare AS SELECT id, geom FROM shops;
           CREATE VIEW unknown AS SELECT id, geom, NULL::float8 AS sales FROM shops;
           CREATE VIEW mean AS SELECT id, geom, avg(sales) OVER () AS sales FROM shops""")
    expected = predicted(db, sql, "mean").tolist()
    assert predicted(db, sql, "bare", "NULL").tolist() == expected != sql.labels("a")
    assert predicted(db, sql, "unknown").tolist() == expected


def test_a_rerun_keeps_the_balance_and_on_the_same_rows_all_else(db, sql, shops):
    run(db, k=4, weight="sales", balance="3%", stability=2)
    prices = "SELECT price FROM kmeans.current_clusters ORDER BY cluster_id"
    before = sql.column(prices)
    assert db.run("a").metrics["kmeans"]["points_changed"] == 0
    assert sql.column(prices) == before
    sql("UPDATE shops SET sales = 2 * sales WHERE id BETWEEN 170 AND 180")
    assert 0 < db.run("a").metrics["kmeans"]["points_changed"] < 40
    assert np.abs(totals(sql) / totals(sql).mean() - 1).max() <= 0.03 + 1e-9


def test_only_those_k_are_tried_that_can_be_balanced(db, sql, shops):
    version = run(db, k="2..9", balance="0%")
    assert [candidate["k"] for candidate in version.candidates] == [2, 3, 4, 5, 6, 8]
    assert 240 % db.run("a", k=None).spec["k"] == 0
    with pytest.raises(DataError, match="34 and 35 at best"):
        db.run("a", k=7)


def test_a_group_too_small_to_balance_gets_fewer_clusters(db, sql, shops):
    sql("UPDATE shops SET side = 'c' WHERE id < 6")
    version = run(db, k=4, balance="5%", by="side")
    assert [group["kmeans"]["n_clusters"] for group in version.groups.values()] == [4, 4, 3]


def test_the_terminal_and_the_report_show_each_total(cli, db, sql, shops, tmp_path):
    options = "-k", 4, "--weight", "sales", "--balance", "5%", "--eps", "20km"
    shown = cli("run", "a", "--from", "shops", *options).stdout
    page = db.report("a", tmp_path / "a.html")[0].read_text()
    mean = totals(sql).mean()
    for text in (shown, page):
        assert "a weight within 5% of the mean" in text
        assert all(f"{total:,.0f}" in text for total in totals(sql))
        assert all(f"{total / mean - 1:+z.1%}" in text for total in totals(sql))
    assert json.loads(cli("show", "a", "--json").stdout)["metrics"]["kmeans"]["balance"] == 0.05
