"""Lines and polygons, from the table to the layers, exports and predict."""

import geopandas
import numpy as np
import pytest
import shapely

import kmeans_pg
from tests.headless import ask_qgis, needs_qgis
from tests.shapes import PLACES, mixed_shapes
from tests.workflows.test_predict import in_sql
from tests.workflows.test_qgis import colours, painted

UTM = (500_000, 5_500_000), (2000, 2000)


def make_table(sql, name, shapes, srid=4326, stored="geom"):
    shapes = shapely.from_wkt(shapes) if isinstance(shapes[0], str) else shapes
    sql(
        f"""CREATE TABLE {name} AS SELECT (n - 1)::int AS id, n %% 2 AS side, {stored} AS geom
            FROM unnest(%s::bytea[]) WITH ORDINALITY AS given(wkb, n),
                 ST_GeomFromWKB(wkb, {srid}) AS geom""",
        shapely.to_wkb(shapes).tolist(),
    )


def dbscan(db, sql, eps, min_points=2, **options):
    db.run("a", source="t", algorithms="dbscan", eps=eps, min_points=min_points, **options)
    return sql.labels("a", "dbscan")


@pytest.fixture
def fields(sql):
    """The table t: two blocks of 5 by 4 fields, 300 m apart, and a hut far from both."""
    x, y = (np.mgrid[:10, :4] * 100.0).reshape(2, -1) + np.array(UTM[0])[:, None]
    x[20:] += 300
    hut = shapely.box(500_000, 5_501_000, 500_030, 5_501_030)
    make_table(sql, "t", np.append(shapely.box(x, y, x + 100, y + 100), hut), 32632)


@pytest.mark.parametrize("space", ["geodesic", "planar"])
def test_eps_is_the_gap_and_zero_means_touching(db, sql, fields, space):
    for eps in (0, "10m", "299m"):
        *labels, hut = dbscan(db, sql, eps, space=space)
        assert (len({*labels[:20]}), len({*labels[20:]}), len({*labels}), hut) == (1, 1, 2, None)
    *labels, hut = dbscan(db, sql, "301m")
    assert (len({*labels}), hut) == (1, None)


def test_by_default_adjoining_polygons_are_clusters(db, sql, fields):
    version = db.run("a", source="t")
    assert version.metrics["dbscan"]["eps"] == 0
    assert version.metrics["dbscan"]["n_clusters"] == 2
    assert sql.labels("a", "dbscan").count(None) == 1
    assert db.run("a").metrics["dbscan"]["points_changed"] == 0


@pytest.mark.parametrize(("eps", "least"), [(0, 2), (60, 4), (150, 7)])
def test_core_shapes_and_noise_are_those_of_postgis(db, sql, eps, least):
    make_table(sql, "t", mixed_shapes(np.random.default_rng(eps), 250, *UTM, size=0.07), 32632)
    dbscan(db, sql, eps, least, space="planar")
    rows = sql(f"""
        SELECT cluster_id AS ours, role, ST_ClusterDBSCAN(t.geom, {eps}, {least}) OVER () AS theirs,
               (SELECT count(*) FROM t AS o WHERE ST_DWithin(o.geom, t.geom, {eps})) AS near
        FROM t JOIN kmeans.current_assignments ON source_id = id::text""")
    assert len(rows) == 250
    assert all((row.role == "core") == (row.near >= least) for row in rows)
    assert all((row.ours is None) == (row.theirs is None) for row in rows)
    ours, theirs = zip(*{(r.ours, r.theirs) for r in rows if r.role == "core"}, strict=True)
    assert len(ours) == len({*ours}) == len({*theirs}) > 3


@pytest.mark.parametrize(
    ("place", "eps", "stored"),
    [
        ("town", 500, "ST_Transform(geom, 3857)"),
        ("equator", 50_000, "geom::geography"),
        ("antimeridian", 15_000, "geom"),
        ("arctic", 40_000, "geom"),
    ],
)
def test_gaps_are_metres_on_the_ground_and_predict_measures_them_too(db, sql, place, eps, stored):
    rng = np.random.default_rng(3)
    make_table(sql, "t", mixed_shapes(rng, 40, *PLACES[place]), stored=stored)
    make_table(sql, "new", mixed_shapes(rng, 25, *PLACES[place]), stored=stored)
    labels = dbscan(db, sql, eps, 3)
    ground = "ST_Segmentize(ST_Transform(geom, 4326), 0.5)::geography"
    ground = "geom" if "geography" in stored else ground
    for table in ("t", "new"):
        sql(f"CREATE TABLE {table}_ground AS SELECT id, {ground} AS g FROM {table}")
    core = sql.column(f"""SELECT count(*) >= 3 FROM t_ground AS a JOIN t_ground AS b
                          ON ST_DWithin(a.g, b.g, {eps}) GROUP BY a.id ORDER BY a.id""")
    roles = sql.column("SELECT role FROM kmeans.current_assignments ORDER BY source_id::int")
    assert [role == "core" for role in roles] == core
    assert 3 < sum(core) < 38
    stored_labels = {str(i): label for i, label in enumerate(labels)}
    assert db.predict("a", "t") == in_sql(sql, "t", "dbscan") == stored_labels

    found = db.predict("a", "new")
    assert found == in_sql(sql, "new", "dbscan")
    gaps = sql("SELECT ST_Distance(a.g, b.g) FROM new_ground a, t_ground b ORDER BY a.id, b.id")
    for i, row in enumerate(np.where(core, np.reshape(gaps, (25, 40)), np.inf)):
        nearest = {labels[j] for j in np.flatnonzero(row <= min(eps, row.min() * 1.01))}
        assert found[str(i)] in (nearest or {None})


def test_predict_keeps_to_groups_and_features(db, sql):
    make_table(sql, "t", mixed_shapes(np.random.default_rng(4), 60, *UTM), 32632)
    sql("CREATE VIEW new AS SELECT id + 1 AS id, side, ST_Translate(geom, 90, 40) AS geom FROM t")
    labels = dbscan(db, sql, "500m", by="side", features="id", location_share=0.9)
    assert db.predict("a", "t") == {str(i): label for i, label in enumerate(labels)}
    assert db.predict("a", "new") == in_sql(sql, "new", "dbscan")
    assert len({*labels}) > 4


ODD = [
    "POLYGON((179.9 0, -179.9 0, -179.9 0.1, 179.9 0.1, 179.9 0))",
    "LINESTRING(-179.9 0.05, -179.5 0.05)",
    "POLYGON((10 10, 12 11, 12 10, 10 11, 10 10))",  # A bow tie, and a hut inside one half.
    "POLYGON((10.1 10.4, 10.2 10.4, 10.2 10.5, 10.1 10.4))",
    "POLYGON((20 20, 21 21, 22 22, 20 20))",  # No area.
    "MULTIPOINT(21 21, 23 20)",
    "GEOMETRYCOLLECTION(POINT(30 5), POLYGON((31 5, 32 5, 32 6, 31 5)))",
    "LINESTRING(30 5, 30 5)",
    "POLYGON((0 80, 90 80, 170 80, -170 80, -90 80, 0 80))",  # Round the pole.
    "POINT(50 89)",
    "POLYGON Z((0 0.05 1, 1 0.05 1, 1 1 1, 0 0.05 1))",  # The first does not reach across the map.
    "POLYGON EMPTY",
]


def test_no_odd_shape_vanishes_and_each_is_stored_valid(db, sql):
    make_table(sql, "t", ODD)
    db.run("a", source="t", k=3, eps="1m", min_points=2)
    *paired, alone = labels = sql.labels("a", "dbscan")
    assert (paired[::2], len({*paired} - {None}), alone) == (paired[1::2], 5, None)
    assert sql.column("SELECT source_id FROM kmeans.skipped") == ["11"]
    for algorithm in ("kmeans", "dbscan"):
        assert db.predict(f"a:{algorithm}", "t") == in_sql(sql, "t", algorithm)
        assert (
            sql.column(f"""SELECT ST_IsValid(geom) AND ST_XMin(geom) >= -180
                              FROM kmeans_layers.a_{algorithm}_shapes""")
            == [True] * 11
        )
    assert [db.predict("a:dbscan", "t")[str(i)] for i in range(11)] == labels


def test_a_shape_is_stored_once_for_as_long_as_it_does_not_change(db, sql, fields):
    def stored():
        return sql.value("SELECT count(shape) FROM kmeans_store.points")

    def area(version):
        query = (
            "SELECT ST_Area(geom) FROM kmeans.map_shapes WHERE (version, source_id) = (%s, '40')"
        )
        return sql.value(query + " AND algorithm = 'kmeans'", version)

    db.run("a", source="t", k=2, eps=0, space="planar")
    db.run("a", k=3, fresh=True)
    assert stored() == 41
    sql("UPDATE t SET geom = ST_Expand(geom, 5) WHERE id = 40")  # Its centroid stays.
    db.run("a")
    assert (stored(), area(2), area(3)) == (42, 900, 1600)
    db.prune("a", keep=1)
    db.run("a", k=4)
    assert stored() <= 42
    assert area(4) == 1600
    sql("UPDATE t SET geom = ST_Centroid(geom)")
    db.run("a", eps="150m")
    db.prune("a", keep=1)
    assert stored() == 0
    assert not sql("SELECT FROM kmeans_layers.a_kmeans_shapes")


def test_zones_are_the_union_of_the_shapes(db, sql, fields):
    db.run("a", source="t", k=4, eps=0, space="planar")
    for algorithm, m in (("kmeans", 4), ("dbscan", 2)):
        layer = f"kmeans_layers.a_{algorithm}"
        assert sql.column(f"""
            SELECT ST_IsValid(z.geom) AND ST_Equals(z.geom, u.geom)
                   AND ST_NumGeometries(z.geom) = ST_NumGeometries(u.geom)
            FROM {layer}_zones AS z JOIN (
                SELECT {algorithm} AS cluster_id, ST_Union(geom) AS geom
                FROM t JOIN kmeans_layers.a_assignments USING (id) GROUP BY 1
            ) AS u USING (cluster_id)""") == [True] * m  # fmt: skip
        assert (
            sql.column(f"""SELECT ST_Equals(s.geom, t.geom) FROM {layer}_shapes AS s
                              JOIN t ON source_id = id::text""")
            == [True] * 41
        )


def test_exports_have_the_shapes_and_a_frame_gets_the_same_clusters(db, sql, fields, tmp_path):
    db.run("a", source="t", k=2, eps=0)
    db.export("a", tmp_path / "a.gpkg")
    db.export("a:dbscan", tmp_path / "a.geojson")
    types = dict(geopandas.list_layers(tmp_path / "a.gpkg").values)
    assert types["a_kmeans_shapes"] == types["a_dbscan_zones"] == "MultiPolygon"
    frame = geopandas.read_file(tmp_path / "a.geojson")
    assert frame.to_crs(32632).area.sum() == pytest.approx(40 * 100**2 + 30**2, rel=1e-3)
    labels = kmeans_pg.cluster(frame, k=2, eps="1m").labels["dbscan"]
    assert len({*zip(labels.fillna(-1), frame["cluster_id"].fillna(-1), strict=True)}) == 3


@needs_qgis
def test_qgis_draws_each_type_of_shape_in_its_clusters_colour(db, sql, fields, tmp_path):
    db.run("a", source="t", k=3, eps=0)
    db.qgis("a@1", tmp_path / "fields.qgz")
    make_table(sql, "mixed", mixed_shapes(np.random.default_rng(1), 50, *UTM), 32632)
    db.run("a", source="mixed")
    db.qgis("a", tmp_path / "mixed.qgz")
    polygons, mixed = ask_qgis(
        *(("project", tmp_path / f"{n}.qgz", tmp_path / f"{n}.png") for n in ("fields", "mixed"))
    )
    assert {"Zones", "Shapes"} <= {*polygons["shown"]}
    assert [polygons["layers"][f"k-means/{name}"]["fetched"] for name in ("Shapes", "Zones")] == [
        41,
        3,
    ]
    kinds = "polygons", "lines", "multipoints"
    assert [mixed["layers"][f"k-means/Shapes ({kind})"]["fetched"] for kind in kinds] == [
        20,
        10,
        20,
    ]
    assert painted(tmp_path / "mixed.png") >= set(colours(sql, 2).values())
