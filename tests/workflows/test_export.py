import csv
import json

import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
import shapely

from kmeans_pg.errors import DataError, NotFoundError
from tests.headless import ask_qgis, needs_qgis


@pytest.fixture
def version(db, blobs):
    return db.run("a", source="blobs", k=3, eps="30km", init="random")


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_geodataframe_has_the_rows_of_its_own_version(db, sql, blobs):
    first = db.run("a", source="blobs", k=3, features="height", eps=0.5e5)
    expected = {name: sql.labels("a", name) for name in first.algorithms}
    db.run("a", k=4, where="id > 9")
    for algorithm, labels in expected.items():
        frame = first.to_geodataframe(algorithm=algorithm)
        frame = frame.iloc[frame.source_id.astype(int).argsort()]
        assert frame.cluster_id.to_numpy(object, na_value=None).tolist() == labels
        assert frame.feature_height.tolist() == sql.column("SELECT height FROM blobs ORDER BY id")
        assert np.array_equal(frame.get_coordinates(), blobs)
        assert frame.crs == "EPSG:4326"
    assert first.to_geodataframe("outlines")["size"].sum() == 303
    assert first.to_geodataframe("territories").empty
    with pytest.raises(NotFoundError, match='Did you mean "outlines"'):
        first.to_geodataframe("outline")


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "height", "features": "height", "eps": 9e4}, {"by": "side", "label": "id"}],
    ids=str,
)
def test_points_read_as_arrays_are_the_rows_of_their_view(db, sql, blobs, tmp_path, options):
    sql("UPDATE blobs SET name = CASE id % 3 WHEN 1 THEN 'Zürich' WHEN 2 THEN name END")
    algorithms = "kmeans", "dbscan", "hdbscan", "column:side"
    db.run("a", source="blobs", k=5, algorithms=algorithms, **options)
    version = db.run("a", k=2)  # Leaves gaps among the ids.
    db.export(version, path := tmp_path / "a.gpkg", layer="points", columns=[])
    for algorithm, name in sql("SELECT algorithm, name FROM kmeans.layers WHERE kind = 'points'"):
        rows = sql(f"SELECT *, ST_AsBinary(geom) FROM kmeans_layers.{name} ORDER BY fid")
        left_out = {"fid", "version", "features", "geom", "time", "st_asbinary"}
        left_out |= set() if algorithm == "hdbscan" else {"strength"}
        expected = [
            {name: value for name, value in row._asdict().items() if name not in left_out}
            | {f"feature_{key}": value for key, value in (row.features or {}).items()}
            | {"geometry": shapely.from_wkb(row[-1])}
            for row in rows
        ]
        filled = [key for key in expected[0] if any(row[key] is not None for row in expected)]
        for frame, keys in (
            (version.to_geodataframe(algorithm=algorithm), expected[0]),
            (geopandas.read_file(path, layer=name), {*filled, "cluster_id"}),
        ):
            cells = pandas.DataFrame(frame).astype(object).where(frame.notna(), None)
            assert cells.to_dict("records") == [{key: row[key] for key in keys} for row in expected]


def test_a_geopackage_holds_every_layer_that_has_features(db, sql, version, tmp_path):
    counts = db.export("a", path := tmp_path / "a.gpkg")
    names = sql.column("SELECT name FROM kmeans.layers WHERE kind <> 'changes'")
    assert set(pyogrio.list_layers(path)[:, 0]) == {*names, "layer_styles"}
    for name in names:
        shapes = sql.column(f"SELECT ST_AsBinary(geom) FROM kmeans_layers.{name} ORDER BY fid")
        assert list(geopandas.read_file(path, layer=name).geometry) == list(
            shapely.from_wkb(shapes)
        )
        assert counts[name] == len(shapes)
    assert db.export("a:dbscan", path, layer="points", overwrite=True) == {"a_dbscan_points": 303}
    assert len(pyogrio.list_layers(path)) == 2


@needs_qgis
def test_qgis_opens_a_geopackage_with_its_styles(db, sql, version, tmp_path):
    counts = db.export("a", path := tmp_path / "a.gpkg")
    (layers,) = ask_qgis(("layers", "ogr", [f"{path}|layername={name}" for name in counts]))
    for (name, count), layer in zip(counts.items(), layers, strict=True):
        assert (layer["valid"], layer["fetched"], layer["crs"]) == (True, count, "EPSG:4326")
        assert set(layer["legend"].values()) > set(
            sql.column(f"SELECT color FROM kmeans_layers.{name}")
        )
        assert "Cluster: " in layer["tip"]


def test_geojson_is_in_degrees_and_needs_an_srid(db, sql, blobs, tmp_path):
    sql("CREATE TABLE flat AS SELECT id, ST_Transform(geom, 3083) AS geom FROM blobs")
    sql("CREATE TABLE bare AS SELECT id, ST_SetSRID(geom, 0) AS geom FROM flat")
    for name in ("flat", "bare"):
        db.run(name, source=name, space="planar", k=3, algorithms="kmeans")
    db.export("flat", path := tmp_path / "a.geojson")
    features = json.loads(path.read_text())["features"]
    features.sort(key=lambda feature: int(feature["properties"]["source_id"]))
    assert np.allclose([f["geometry"]["coordinates"] for f in features], blobs, rtol=0, atol=1e-4)
    assert [f["properties"]["cluster_id"] for f in features] == sql.labels("flat")
    with pytest.raises(DataError, match="no SRID"):
        db.export("bare", tmp_path / "b.geojson")
    assert db.export("bare", tmp_path / "b.gpkg")["bare_kmeans_points"] == 303
    sql("UPDATE spatial_ref_sys SET auth_name = NULL, srtext = 'junk' WHERE srid = 3083")
    with pytest.raises(DataError, match="SRID 3083"):
        db.export("flat", tmp_path / "c.gpkg")


def test_text_in_a_csv_is_no_formula_and_numbers_stay_numbers(db, sql, tmp_path):
    names = ["=1+1", "@SUM(A1)", "a\r=1", 'Zürich, "HB"']
    sql.points("odd", [(-1.5, -2), (-1.25, -2), (9, 0), (9, 1)], name=names)
    db.run("a", source="odd", algorithms="dbscan", eps="50km", min_points=2)
    db.export("a", path := tmp_path / "a.csv")
    rows = sorted(read_csv(path), key=lambda row: row["source_id"])
    assert [row["label"] for row in rows] == ["'=1+1", "'@SUM(A1)", *names[2:]]
    assert [row["cluster_id"] for row in rows] == ["0", "0", "", ""]
    assert (rows[0]["longitude"], rows[0]["latitude"]) == ("-1.5", "-2.0")
    db.export("a", path, layer="outlines", overwrite=True)
    assert shapely.from_wkt(read_csv(path)[0]["wkt"]).contains(shapely.Point(-1.5, -2))


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "csv"])
def test_the_command_writes_an_empty_layer_and_overwrites_only_if_asked(
    cli, version, tmp_path, suffix
):
    command = "export", "a:kmeans", "-o", (path := tmp_path / f"a.{suffix}"), "--json"
    assert json.loads(cli(*command, "--layer", "changes").stdout)["layers"] == {
        "a_kmeans_changes": 0
    }
    before = path.read_bytes()
    assert "--overwrite" in cli(*command, status=1).stderr
    assert "no layer" in cli(*command, "--overwrite", "--layer", "roads", status=1).stderr
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    assert json.loads(cli(*command, "--overwrite").stdout)["layers"]["a_kmeans_points"] == 303


def test_an_id_that_looks_like_json_stays_text(db, sql, blobs, tmp_path):
    sql("CREATE TABLE odd AS SELECT '[' || id || ']' AS id, geom FROM blobs")
    db.run("a", source="odd", id="id", k=2, algorithms="kmeans")
    db.export("a", path := tmp_path / "a.geojson")
    assert "[12]" in [
        f["properties"]["source_id"] for f in json.loads(path.read_text())["features"]
    ]


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_features_whose_names_differ_only_by_case_each_get_a_column(
    db, sql, blobs, tmp_path, suffix
):
    sql('ALTER TABLE blobs ADD "Height" float8; UPDATE blobs SET "Height" = -height')
    db.run("a", source="blobs", k=2, algorithms="kmeans", features=["height", "Height"])
    db.export("a", path := tmp_path / f"a.{suffix}")
    points = geopandas.read_file(path, layer="a_kmeans_points")
    assert (points.feature_height > 0).all()
    assert np.allclose(points.feature_Height_, -points.feature_height)


def test_an_empty_layer_comes_with_its_reason(cli, db, blobs, tmp_path):
    db.run("a", source="blobs", k=2, algorithms="kmeans", features="height")
    said = cli("export", "a", "--layer", "territories", "-o", tmp_path / "a.geojson").stderr
    assert "is empty" in said and "--features" in said
