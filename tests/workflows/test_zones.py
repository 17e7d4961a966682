import shutil

import geopandas
import numpy as np
import pytest
import shapely

import kmeans_pg
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.outputs import glossary
from tests.test_docs import ROOT, follow

# What each cluster reaches from its first row, by PostGIS's own predicates.
UNREACHED = """
WITH RECURSIVE rows AS (
    SELECT id, t.geom, cluster_id FROM {table} AS t
    JOIN kmeans.current_assignments ON source_id = id::text WHERE algorithm = 'contiguous'),
pairs AS (SELECT a.id, b.id AS other FROM rows AS a JOIN rows AS b USING (cluster_id) WHERE {meet}),
reached AS (SELECT min(id) AS id FROM rows GROUP BY cluster_id
            UNION SELECT other FROM reached JOIN pairs USING (id))
SELECT id FROM rows EXCEPT SELECT id FROM reached"""
MEET = {"queen": "ST_Intersects(a.geom, b.geom)", "rook": "ST_Relate(a.geom, b.geom, '****1****')"}
ZONES = "kmeans_layers.a_contiguous_zones"


@pytest.fixture
def cells(sql):
    """A grid of 10 by 10 squares at 50° north, with a noisy income."""
    sql("""SELECT setseed(0.1);
           CREATE TABLE cells AS
           SELECT 10 * x + y AS id, ST_MakeEnvelope(10 + x, 50 + y, 11 + x, 51 + y, 4326) AS geom,
                  sin(x) + 2 * random() AS income, ceil(9 * random()) AS people,
                  CASE WHEN y < 4 THEN 'south' ELSE 'north' END AS side
           FROM generate_series(0, 9) AS x, generate_series(0, 9) AS y""")


def run(db, source="cells", **options):
    return db.run("a", source=source, **{"algorithms": "contiguous"} | options)


def unreached(sql, table="cells", adjacency="queen"):
    return sql.column(UNREACHED.format(table=table, meet=MEET[adjacency]))


def labels(sql):
    return sql.labels("a", "contiguous")


def predicted(db, sql, table):
    """What Python and SQL both give, in the order of the ids."""
    found = dict(
        sql(f"""SELECT id::text, kmeans.predict('a', geom, NULL, 'contiguous', to_jsonb(t) - 'geom')
                FROM {table} AS t ORDER BY t.id""")
    )
    assert db.predict("a:contiguous", table) == found
    return list(found.values())


@pytest.mark.parametrize("adjacency", MEET)
def test_zones_are_in_one_piece_and_the_verdict_gives_the_cost(db, sql, cells, adjacency):
    options = {"features": "income", "location_share": 0.1, "adjacency": adjacency}
    version = run(db, algorithms="kmeans,contiguous", k=5, **options)
    free, zones = version.metrics["kmeans"], version.metrics["contiguous"]
    assert unreached(sql, adjacency=adjacency) == []
    assert zones["n_pieces"] == 5 < free["n_pieces"]
    assert zones["contiguity_cost"] == pytest.approx(zones["wcss"] / free["wcss"] - 1)
    assert f"form {free['n_pieces']:.0f} pieces" in version.verdict
    assert f"the WCSS {zones['contiguity_cost']:.0%} higher" in version.verdict
    if adjacency == "rook":
        assert sql.column(f"SELECT ST_NumGeometries(geom) FROM {ZONES}") == [1] * 5
        assert "cost of contiguity" in version.report().html
    else:
        assert free["n_pieces"] == sql.value(
            """SELECT count(DISTINCT (cluster_id, piece)) FROM (
                   SELECT cluster_id, ST_ClusterDBSCAN(geom, 0, 1) OVER (PARTITION BY cluster_id)
                   FROM kmeans_layers.a_kmeans_shapes) AS pieces(cluster_id, piece)"""
        )


def test_clusters_in_pieces_lead_to_zones_with_the_same_k(db, sql, cells):
    first = run(db, algorithms="kmeans", features="income", location_share=0.1)
    assert first.verdict.endswith("--algorithms kmeans,contiguous`")
    assert "zones of k-means" not in first.verdict
    both = db.run("a", algorithms="kmeans,contiguous").metrics
    assert both["contiguous"]["n_clusters"] == first.metrics["kmeans"]["n_clusters"]


@pytest.mark.parametrize("algorithms", ["kmeans,contiguous", "contiguous"])
def test_the_zones_are_the_default_everywhere(db, sql, cells, algorithms):
    run(db, algorithms=algorithms, features="income", location_share=0.1, k=5)
    assert list(db.predict("a", "cells").values()) == list(
        db.predict("a:contiguous", "cells").values()
    )
    assert sql.column("SELECT kmeans.predict('a', geom) FROM cells ORDER BY id") == labels(sql)
    sql("SELECT kmeans.name('a', 1, 'One')")
    assert db.name("a", 2, "Two").names["contiguous"] == {1: "One", 2: "Two"}
    assert db.compare("a", "a:contiguous")["adjusted_rand"] == 1
    query = "SELECT count(*) FROM kmeans.diff('a', 1, 1, to_algorithm => 'contiguous')"
    assert sql.value(query) == 0


def test_the_verdict_and_the_report_lead_with_the_zones(db, cli, cells):
    version = run(db, algorithms="kmeans,contiguous", features="income", location_share=0.1)
    k = version.metrics["contiguous"]["n_clusters"]
    assert version.verdict.startswith(f"Use the {k:.0f} zones of contiguous clustering to divide")
    assert "natural groups" in version.verdict
    assert "No result" not in version.verdict and "zones of k-means" not in version.verdict
    assert f"{k:.0f} contiguous zones" in version.report().html
    assert "share 100 shapes" in cli("compare", "a", "a:kmeans").stdout


def test_a_run_by_groups_labels_its_figures_and_names_its_islands(db, sql, cli, cells):
    sql("INSERT INTO cells VALUES (100, ST_MakeEnvelope(21, 50, 22, 51, 4326), 1, 1, 'south')")
    version = run(db, by="side", k=2, min_size=5)
    assert "of the variation within groups." in version.verdict
    assert any("south" in note and "row 100 (to 9" in note for note in version.notes)
    shown = cli("show", "a").stdout
    assert "at least 5 shapes" in shown and "Points" not in shown


def test_a_cost_that_rounds_to_zero_has_no_sign():
    assert glossary.share(-1e-9) == "0.0%"


def test_a_shapefile_keeps_a_large_wcss_as_a_number(db, sql, cells, tmp_path):
    sql("UPDATE cells SET people = people * 1e6")
    wcss = run(db, k=2, weight="people").metrics["contiguous"]["wcss"]
    db.export("a", tmp_path / "a.shp", layer="centroids")
    found = geopandas.read_file(tmp_path / "a.shp")["wcss"]
    assert found.min() > 1e17 and found.sum() == pytest.approx(wcss)


@pytest.mark.parametrize(("state", "k"), [("Virginia", 10), ("Tennessee", 9)])
def test_max_p_finds_as_many_zones_as_a_given_k(data, state, k):
    where = f"STATE_NAME = '{state}'"
    frame = geopandas.read_file(data / "areas/us-counties.zip", where=where)
    found = kmeans_pg.cluster(frame, algorithms="contiguous", weight="PO90", min_weight=5e5)
    totals = frame["PO90"].groupby(found.labels["contiguous"]).sum()
    assert len(totals) >= k and totals.min() >= 5e5


def test_each_arm_of_a_u_is_a_zone(db, sql):
    sql("""CREATE TABLE u AS SELECT 10 * x + y AS id, ST_MakeEnvelope(x, y, x + 1, y + 1) AS geom
           FROM generate_series(0, 2) AS x, generate_series(0, 4) AS y WHERE x <> 1 OR y = 0""")
    run(db, "u", k=2, min_size=5)
    found = labels(sql)
    assert found[:5] == [found[0]] * 5 and found[6:] == [1 - found[0]] * 5


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({"k": 6, "balance": "2%"}, "max(abs(weight / (total / 6) - 1)) <= 0.02"),
        ({"min_weight": 40}, "min(weight) >= 40 AND count(*) = floor(min(total) / 40)"),
        ({"max_size": 15}, "max(size) <= 15 AND count(*) = 7"),
        ({"k": "3..6", "min_size": 20}, "min(size) >= 20 AND count(*) BETWEEN 3 AND 5"),
        ({"k": 3, "by": "side", "stability": 2}, "count(jaccard) = 6"),
    ],
    ids=str,
)
def test_options_combine_and_a_rerun_changes_nothing(db, sql, cells, options, holds):
    run(db, features="income", weight="people", **options)
    assert sql.value(f"""SELECT {holds} FROM kmeans.current_clusters,
                         (SELECT sum(people) FROM cells) AS cells(total)""")
    assert unreached(sql) == []
    before = labels(sql)
    assert db.run("a").parent == 1
    assert labels(sql) == before


def test_a_rerun_on_changed_rows_keeps_the_ids_and_mends_the_zones(db, sql, cells):
    run(db, k=4, features="income", weight="people", balance="5%")
    sql("""DELETE FROM cells WHERE id IN (33, 34, 44, 66);
           UPDATE cells SET people = people + 3 WHERE id < 5;
           INSERT INTO cells SELECT id + 10, ST_Translate(geom, 1, 0), income, 1, side
           FROM cells WHERE id >= 97""")
    assert db.run("a").metrics["contiguous"]["points_changed"] < 15
    assert sorted(set(labels(sql))) == [0, 1, 2, 3]
    assert unreached(sql) == []


def test_faulty_shapes_and_an_island_get_zones_and_predict_agrees(db, sql, cells):
    sql("""INSERT INTO cells (id, geom) VALUES
           (100, 'SRID=4326;POLYGON((21 50, 22 50, 22 51, 21 51, 21 50))'),
           (101, 'SRID=4326;POLYGON((20 57, 22 58, 22 57, 20 58, 20 57))'),
           (102, ST_MakeEnvelope(14.5, 54.6, 16, 56, 4326)),
           (103, ST_MakeEnvelope(10, 50, 11, 51, 4326)),
           (104, ST_MakeEnvelope(12.2, 52.2, 12.8, 52.8, 4326));
           UPDATE cells SET geom = ST_Difference(geom, (SELECT geom FROM cells WHERE id = 104))
           WHERE id = 22; UPDATE cells SET income = 3 * random() WHERE id >= 100""")
    version = run(db, k=8, features="income", location_share=0)
    found = labels(sql)
    assert "Joined 1 island" in (note := " ".join(version.notes)) and "row 100 (to 9" in note
    assert found[0] == found[103]
    sql("CREATE VIEW valid AS SELECT id, ST_MakeValid(geom) AS geom FROM cells")
    assert set(unreached(sql, "valid")) <= {100}
    assert predicted(db, sql, "cells") == found


@pytest.mark.parametrize("kind", ["geometry", "geography"])
def test_a_new_shape_joins_the_zone_that_it_lies_in_or_beside(db, sql, cells, kind):
    run(db, k=100)
    sql(f"""CREATE TABLE new AS SELECT id, geom::geometry::{kind} FROM (VALUES
            (0, 'SRID=4326;POINT(12.99 53.99)'), (1, 'SRID=4326;POINT(5 50.2)'),
            (2, 'SRID=4326;POLYGON((11.2 51.2, 13.8 51.2, 13.8 51.3, 11.3 51.3, 11.3 53.7,
                                    13.8 53.7, 13.8 53.8, 11.2 53.8, 11.2 51.2))')
            ) AS given(id, geom)""")
    assert predicted(db, sql, "new") == [labels(sql)[cell] for cell in (23, 0, 12)]


@pytest.mark.parametrize("by", [None, "side"])
def test_zones_of_points_across_the_antimeridian_are_polygons(db, sql, by):
    rng = np.random.default_rng(0)
    places = rng.uniform((175, 60), (185, 65), (160, 2))
    height, side = places[:, 1] + rng.normal(size=160), np.where(places[:, 1] < 62, "s", "n")
    sql.points("spots", (places + 180) % 360 - 180, height=height, side=side)
    sql("CREATE TABLE new AS SELECT * FROM spots WHERE id >= 140")
    sql("DELETE FROM spots WHERE id >= 140")
    run(db, "spots", k=3, features="height", by=by)
    covering = f"""SELECT (SELECT cluster_id FROM {ZONES} AS z WHERE ST_Covers(z.geom, t.geom)
                           AND coalesce(group_name, side) = side) FROM {{}} AS t ORDER BY id"""
    assert sql.column(covering.format("spots")) == labels(sql) == predicted(db, sql, "spots")
    pairs = list(zip(sql.column(covering.format("new")), predicted(db, sql, "new"), strict=True))
    assert sum(zone == label for zone, label in pairs) >= 18
    assert all(zone in (label, None) for zone, label in pairs)
    # Shifted to longitudes from 0 to 360, each zone's cells are one polygon.
    assert set(
        sql.column(f"""SELECT ST_NumGeometries(ST_Union(ST_Translate(
                           part.geom, 360 * (ST_XMin(part.geom) < 0)::int, 0), 1e-7))
                       FROM {ZONES} AS z, ST_Dump(z.geom) AS part GROUP BY cluster_id""")
    ) == {1}


def test_the_tutorial_runs_and_lists_the_zones(data, cli, db, sql, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(data / "areas/chicago-community-areas.zip", "chicago.zip")
    assert follow(ROOT / "docs/zones.md", cli, sql) == 5
    shown = cli("show", "districts@2").stdout
    assert "Each contiguous zone has a weight within 10%" in shown
    assert "The clusters of contiguous clustering" in shown
    assert "--unset" not in db.show("districts@1").verdict
    assert "The most zones found for --min-weight 200000: 13." in db.show("districts").notes
    assert unreached(sql, "districts") == []


def frame_of(shapes, **columns):
    return geopandas.GeoDataFrame(columns, geometry=shapes)


def test_a_frame_gets_the_zones_of_its_table_in_any_order(db, sql, cells):
    options = {"algorithms": "contiguous", "features": "income", "k": 5}
    run(db, **options)
    ids, shapes, income = zip(*sql("SELECT id, geom::text, income FROM cells"), strict=True)
    frame = frame_of(shapely.from_wkb(shapes), id=ids, income=income).set_crs(4326)
    found = kmeans_pg.cluster(frame.sample(frac=1, random_state=0), id="id", **options)
    assert found.labels["contiguous"].sort_index().tolist() == labels(sql)


def test_a_regular_grid_has_no_natural_zones():
    x, y = np.indices((10, 10)).reshape(2, -1)
    found = kmeans_pg.cluster(frame_of(shapely.box(x, y, x + 1, y + 1)), algorithms="contiguous")
    assert any(note.startswith("There is no natural k") for note in found.notes)


def test_shapes_that_stand_apart_are_triangulated():
    frame = frame_of([shapely.box(x, 0, x + 0.5, 1) for x in range(9)], value=[0, 1, 0] * 3)
    found = kmeans_pg.cluster(frame, algorithms="contiguous", features="value", k=3)
    assert np.count_nonzero(np.diff(found.labels["contiguous"])) == 2
    assert any("triangulation" in note for note in found.notes)


def test_what_cannot_be_done_is_refused_with_the_reason(monkeypatch):
    frame = frame_of(shapely.points([(1, 1)] * 5 + [(2, 2), (3, 1)]))
    for options, error, words in [
        ({"k": 4}, DataError, "the rows are in 3 places"),
        ({"max_size": 4}, DataError, "the same geometry stay together, and 5 have one"),
        ({"max_radius": 1}, OptionError, "--max-radius"),
    ]:
        with pytest.raises(error, match=words):
            kmeans_pg.cluster(frame, algorithms="contiguous", **options)
    monkeypatch.setattr("kmeans_pg.algorithms.contiguous.MAX_AREAS", 6)
    with pytest.raises(DataError, match="limit for contiguous zones is 6"):
        kmeans_pg.cluster(frame, algorithms="contiguous")
