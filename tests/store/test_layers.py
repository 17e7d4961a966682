import psycopg
import pytest

import kmeans_pg
from kmeans_pg.errors import DatabaseError
from tests.databases import Sql

EVERY = ["centroids", "changes", "outlines", "points"]
LAYERS = sorted(
    [f"a_dbscan_{kind}" for kind in EVERY]
    + [f"a_kmeans_{kind}" for kind in (*EVERY, "history", "paths", "territories")]
    + ["a_assignments", "a_point_versions"]
)


def views(sql):
    query = "SELECT viewname FROM pg_views WHERE schemaname = 'kmeans_layers' ORDER BY 1"
    return sql.column(query)


def run(db, name="a", **options):
    return db.run(name, **{"source": "blobs", "k": 3, "eps": "30km"} | options)


def test_every_layer_has_a_unique_key_first_and_a_typed_geometry(db, sql, blobs):
    run(db, init="random")
    run(db, k=4, eps="8km")
    assert views(sql) == LAYERS
    for layer in sql("SELECT * FROM kmeans.layers"):
        rows = sql(f"SELECT *, pg_typeof(fid)::text AS key FROM kmeans_layers.{layer.name}")
        assert len({row[0] for row in rows}) == len(rows) > 0
        assert {(row.key, row.version) for row in rows} == {("integer", 2)}
        assert sql(
            "SELECT type, srid FROM geometry_columns WHERE f_table_name = %s", layer.name
        ) == [(layer.geometry_type.upper(), 4326)]


def test_points_follow_the_current_version_and_noise_is_grey(db, sql, blobs):
    run(db)
    run(db, k=5, where="id > 9")
    for version in (2, 1):
        db.rollback(f"a@{version}")
        for algorithm in ("kmeans", "dbscan"):
            columns = "source_id, label, cluster_id, distance, a.silhouette, role, a.geom"
            assert sql(
                f"SELECT {columns}, color FROM kmeans_layers.a_{algorithm}_points AS a ORDER BY 1"
            ) == sql(
                f"""SELECT {columns}, coalesce(color, '#9e9e9e') FROM kmeans.assignments AS a
                    LEFT JOIN kmeans.clusters USING (analysis, version, algorithm, cluster_id)
                    WHERE version = %s AND algorithm = %s ORDER BY 1""",
                version,
                algorithm,
            )


@pytest.mark.parametrize("algorithm", ["kmeans", "dbscan"])
def test_changes_are_the_points_of_both_versions_whose_cluster_differs(db, sql, blobs, algorithm):
    run(db, where="id > 9")
    assert not sql(f"TABLE kmeans_layers.a_{algorithm}_changes")
    run(db, k=5, eps="8km", where="id < 290")
    expected = sql(
        """SELECT source_id, old.cluster_id AS was, new.cluster_id
           FROM kmeans.assignments AS old
           JOIN kmeans.assignments AS new USING (algorithm, source_id)
           WHERE (algorithm, old.version, new.version) = (%s, 1, 2)
             AND old.cluster_id IS DISTINCT FROM new.cluster_id ORDER BY 1""",
        algorithm,
    )
    assert expected
    assert expected == sql(f"""SELECT source_id, previous_cluster_id, cluster_id
                               FROM kmeans_layers.a_{algorithm}_changes ORDER BY 1""")


def test_publishing_tells_qgis_and_does_not_wait_for_open_layers(db, url, sql, blobs):
    run(db)
    sql("LISTEN qgis")
    with psycopg.connect(url) as reader:
        for name in LAYERS:
            reader.execute(f"DECLARE {name} CURSOR FOR TABLE kmeans_layers.{name}")
        run(db, k=4, where="id > 0", algorithms="kmeans,dbscan,column:side")
        db.rollback("a@1")
        assert len(reader.execute("FETCH ALL a_kmeans_points").fetchall()) == 303
    assert len(list(sql.connection.notifies(timeout=5, stop_after=2))) == 2


def test_layers_take_a_new_srid_unless_they_are_in_use(db, url, sql, blobs):
    run(db)
    sql("CREATE TABLE flat AS SELECT id, ST_Transform(geom, 3083) AS geom FROM blobs")
    srids = "SELECT DISTINCT srid FROM geometry_columns WHERE f_table_schema = 'kmeans_layers'"
    with psycopg.connect(url) as reader, pytest.raises(DatabaseError, match=r"SRID 3083.*in use"):
        reader.execute("TABLE kmeans_layers.a_kmeans_points")
        run(db, source="flat", space="planar")
    assert run(db, source="flat", space="planar").number == 2
    assert sql.value(srids) == 3083
    db.rollback("a@1")
    assert (sql.value(srids), views(sql)) == (4326, LAYERS)


def test_a_reader_gets_layers_made_before_and_after_the_grant(db, make_role, blobs, sql):
    analyst, reader = make_role(), make_role()
    db.init(analyst.name)
    sql(f"GRANT SELECT ON blobs TO {analyst.name}")
    with kmeans_pg.connect(analyst.url) as own, Sql(reader.url) as read, Sql(analyst.url) as mine:
        run(own, algorithms="dbscan")
        own.grant("a", reader.name)
        run(own, algorithms="kmeans,dbscan")
        for name in LAYERS:
            query = f"TABLE kmeans_layers.{name} ORDER BY 1"
            assert read(query) == mine(query) == sql(query)
        own.revoke("a", reader.name)
        assert not read("TABLE kmeans.layers") + read("TABLE kmeans.map_points")
        for name in LAYERS:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                read(f"TABLE kmeans_layers.{name}")
        own.drop("a")
    assert views(sql) == []


def test_a_users_view_stops_a_drop(db, sql, blobs):
    run(db)
    sql("CREATE VIEW mine AS TABLE kmeans_layers.a_kmeans_points")
    with pytest.raises(DatabaseError, match=r"Cannot drop a, because view public\.mine depends"):
        db.drop("a")
    assert (sql.value("SELECT count(*) FROM mine"), views(sql)) == (303, LAYERS)


def test_long_odd_and_colliding_names_each_get_their_own_layer(db, sql, blobs):
    long = "x" * 50
    sql(f"""CREATE VIEW odd AS SELECT id, geom, side AS kmeans, id % 3 AS "Größe %s'",
                                      id % 4 AS {long}1, id % 5 AS {long}2 FROM blobs""")
    columns = ["kmeans", "Größe %s'", f"{long}1", f"{long}2"]
    db.run("a", source="odd", algorithms=[f"column:{name}" for name in columns])
    run(db, "a_column", k=6, algorithms="kmeans")
    layers = sql("SELECT name FROM kmeans.layers WHERE kind = 'centroids'")
    counts = {name: len(sql(f"TABLE kmeans_layers.{name}")) for (name,) in layers}
    assert counts == {
        "a_column_kmeans_centroids": 2,
        "a_column_gr_e_s_centroids": 3,
        f"a_column_{long[:44]}_centroids": 4,
        f"a_column_{long[:42]}_2_centroids": 5,
        "a_column_kmeans_2_centroids": 6,
    }
