"""Profiles, against PostgreSQL's own aggregates and against counting."""

from collections import Counter
from datetime import UTC, datetime

import geopandas
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kmeans_pg
from kmeans_pg.compute.scores.profiles import Partition, of_categories, of_numbers
from kmeans_pg.errors import KMeansPGError

DESCRIBED = "price,kind,is_open,opened,name,nothing"
JOINED = "blobs JOIN kmeans_layers.a_assignments USING (id)"


@pytest.fixture
def shops(sql, blobs):
    """The first hundred are dear bars that opened late. The second hundred mostly lack a price."""
    sql("""ALTER TABLE blobs ADD price numeric, ADD kind text, ADD is_open boolean,
               ADD opened date, ADD nothing integer, ADD w integer;
           UPDATE blobs SET
               price = CASE WHEN id < 100 THEN 500 + id WHEN id > 189 THEN id % 50 END,
               kind = CASE WHEN id < 90 THEN '<bar>' WHEN id % 3 > 0 THEN 'shop ' || id % 2 END,
               is_open = id % 2 = 0, w = id % 4,
               opened = date '2000-01-01' + id % 100 + CASE WHEN id < 100 THEN 3653 ELSE 0 END""")


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 7.5, np.nan]), st.integers(0, 3), st.integers(0, 3)),
        min_size=1,
        max_size=25,
    )
)
def test_statistics_are_those_of_the_rows_repeated_by_their_weights(rows):
    values, weights, parts = map(np.array, zip(*rows, strict=True))
    values, groups = values.astype(float), np.array([0, 0, 1, 1])
    arguments = weights * 1.0, Partition(groups[parts], np.arange(2)), [Partition(parts, groups)]
    [numbers] = of_numbers(values, *arguments)
    codes = np.nan_to_num(values, nan=3).astype(int)
    [categories] = of_categories(codes, *arguments)
    for part in range(4):
        masks = parts == part, groups[parts] == groups[part]
        own, every = (Counter(codes[m].repeat(weights[m])) for m in masks)
        listed = categories["part"] == part
        assert dict(
            zip(categories["code"][listed], categories["difference"][listed], strict=True)
        ) == pytest.approx({c: own[c] / own.total() - every[c] / every.total() for c in own})
        own, every = (values[m].repeat(weights[m] * ~np.isnan(values[m])) for m in masks)
        if not len(own):
            assert np.isnan(numbers["median"][part])
            continue
        assert numbers["difference"][part] == pytest.approx(np.sign(own[:, None] - every).mean())
        for prefix, known in (("", own), ("overall_", every)):
            quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
            found = [numbers[prefix + name][part] for name in ("q1", "median", "q3", "mean", "sd")]
            assert found == pytest.approx([*quartiles, known.mean(), known.std()])


@pytest.mark.parametrize("by", [None, "side"])
def test_the_view_agrees_with_plain_sql(db, sql, shops, by):
    options = {"k": 3, "eps": "30km", "min_points": 5, "weight": "w", "by": by}
    version = db.run("a", source="blobs", describe=DESCRIBED, **options)
    assert version.n_points == 303  # A described column may be NULL.
    group = by or "NULL::text"
    rows = f"{JOINED}, generate_series(1, w)"
    for algorithm in ("kmeans", "dbscan"):
        expected = sql(f"""
            SELECT {algorithm}, {group}, count(price)::float8 / count(*), avg(price)::float8,
                   stddev_pop(price)::float8, percentile_cont(0.5) WITHIN GROUP (ORDER BY price),
                   (sum(sum(price)) OVER g / sum(count(price)) OVER g)::float8
            FROM {rows} GROUP BY 1, 2 WINDOW g AS (PARTITION BY {group}) ORDER BY 1, 2""")
        found = sql(f"""
            SELECT cluster_id, group_name, share, mean, sd, median, overall_mean
            FROM kmeans.profiles
            WHERE (algorithm, column_name) = ('{algorithm}', 'price') AND share IS NOT NULL
            ORDER BY 1, 2""")
        assert list(map(tuple, found)) == [pytest.approx(tuple(row)) for row in expected]
    expected = sql(f"""
        SELECT kmeans, kind, (count(*) / sum(count(*)) OVER (PARTITION BY kmeans))::real
        FROM {rows} GROUP BY 1, 2 ORDER BY 1, 2""")
    assert expected == sql("""SELECT cluster_id, category, share::real FROM kmeans.profiles
                              WHERE (algorithm, column_name) = ('kmeans', 'kind') ORDER BY 1, 2""")
    in_python = version.profiles
    in_sql = sql(f"SELECT {', '.join(in_python[0])} FROM kmeans.profiles")
    assert Counter(map(tuple, in_sql)) == Counter(tuple(row.values()) for row in in_python)
    names = Counter(
        e["cluster_id"] for e in in_python if e["column_name"] == "name" and e["size"] > 20
    )
    assert max(names.values()) <= 2 * 5


def test_sentences_name_what_was_planted(db, sql, shops):
    db.run("a", source="blobs", k=3, algorithms="kmeans", where="id < 300")
    labels = sql.labels("a")
    db.name("a", labels[0], "West")
    version = db.run("a", describe=DESCRIBED)
    assert sql.labels("a") == labels
    report = version.report()
    sentences = [item.text for section in report.sections for item in section.items]
    west, middle, _ = (next(s for s in sentences if f"Cluster {i} " in s) for i in labels[::100])
    assert west == (
        f"Cluster {labels[0]} (West) has much later opened (median 2010-02-19 against 2000-03-15), "
        "more rows with kind “<bar>” (90% against 30%) and higher price (median 549.5 against 48)."
    )
    assert middle.split(" has ")[1].startswith("more rows with no price (90% against 30%)")
    assert west in " ".join(version.text().split())
    assert {
        "profile-kmeans-price",
        "profile-kmeans-kind",
        "profile-kmeans-opened",
    } <= report.figures.keys()
    assert "&lt;bar&gt;" in report.html and "<bar>" not in report.html


def test_a_change_to_a_described_column_alone_makes_a_scheduled_version(db, sql, shops):
    db.run("a", source="blobs", k=3, algorithms="kmeans", describe="price")
    sql("UPDATE blobs SET price = 1")
    request = kmeans_pg.workflows.plan.Request("a", {})
    assert kmeans_pg.workflows.run.run(db.engine, request, only_if_changed=True).number == 2
    assert sql("SELECT DISTINCT mean, sd FROM kmeans.profiles WHERE is_current") == [(1, 0)]
    assert len(db.predict("a", "blobs")) == 303


def test_a_frame_has_the_profiles_of_a_table(db, shops):
    frame = geopandas.read_postgis("TABLE blobs", db.engine, index_col="id")
    frame["nothing"] = frame["nothing"].astype(float)
    options = {"k": 3, "algorithms": "kmeans", "features": "height", "describe": DESCRIBED}
    found = kmeans_pg.cluster(frame, **options)
    stored = db.run("a", source="blobs", **options)
    pd.testing.assert_frame_equal(pd.DataFrame(found.profiles), pd.DataFrame(stored.profiles))
    opened = next(entry for entry in found.profiles if entry["kind"] == "time")
    assert datetime.fromtimestamp(opened["overall_q1"], UTC).year == 2000
    assert "profile-kmeans-height" in found.report().figures and "higher height" in str(found)


def test_a_run_on_attributes_alone_has_no_figures_of_moving_centroids(db, shops):
    options = {"features": "height", "location_share": 0, "algorithms": "kmeans"}
    figures = db.run("a", source="blobs", k=4, **options).report().figures
    assert set(figures) == {
        "map-kmeans",
        "profile-kmeans-height",
        "silhouettes-kmeans",
        "wcss-by-iteration",
    }


def test_columns_that_cannot_be_described_are_refused(db, shops):
    too_many = [f"c{i}" for i in range(101)]
    for columns, cause in [
        ("prise", '"price"'),
        ("geom", "no profile"),
        (too_many, "limit is 100"),
    ]:
        with pytest.raises(KMeansPGError, match=cause):
            db.run("a", source="blobs", describe=columns)
