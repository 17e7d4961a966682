"""Vector files, workbooks and GeoDataFrames, each into a table."""

import gzip
import json
import shutil
import sqlite3
import struct
import threading
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import kmeans_pg
from kmeans_pg.errors import DataError, NotFoundError
from kmeans_pg.readers import archives
from kmeans_pg.workflows.load import is_data_file
from tests.station_lists import save

pytestmark = pytest.mark.filterwarnings("ignore")  # GDAL's, while it writes the inputs.

SHOPS = geopandas.GeoDataFrame(
    {"name": [f"Café {n}" for n in range(40)]},
    geometry=geopandas.points_from_xy(np.arange(40) / 4, np.arange(40) / 2),
    crs=4326,
)
LOCAL = "+proj=laea +lat_0=47.25 +lon_0=8.5 +ellps=GRS80 +units=m"
DRIVERS = {"gdb": "OpenFileGDB", "kml": "KML"}


def write(frame, path, **options):
    ending = path.suffix[1:]
    if ending == "parquet":
        pytest.importorskip("pyarrow")
        frame.to_parquet(path)
    elif ending in ("xlsx", "ods"):
        places = frame.get_coordinates().set_axis(["lon", "lat"], axis=1)
        pyogrio.write_dataframe(
            pd.DataFrame(frame.drop(columns="geometry")).join(places), path, **options
        )
    else:
        frame.to_file(path, driver=DRIVERS.get(ending), **options)
    return path


def types(sql, table="t"):
    return dict(
        sql(
            """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
            table,
        )
    )


@pytest.mark.parametrize(
    "ending", ["gpkg", "shp", "geojson", "fgb", "kml", "gpx", "gdb", "xlsx", "ods", "parquet"]
)
def test_each_format_loads_and_is_refused_when_cut_off(db, sql, tmp_path, ending):
    path = write(SHOPS, tmp_path / f"shops.{ending}")
    assert is_data_file(path) and not is_data_file(tmp_path / f"other.{ending}")
    db.load(path, into="t")
    assert types(sql) == {"id": "bigint", "name": "text", "geom": "geometry(Point,4326)"}
    stored = "SELECT name, round(ST_X(geom)::numeric, 6)::float8 AS x FROM t ORDER BY x"
    assert sql(stored) == list(zip(SHOPS.name, SHOPS.geometry.x, strict=True))
    part = max(path.glob("*.gdbtable")) if path.is_dir() else path
    part.write_bytes(part.read_bytes()[:-150])
    with pytest.raises(DataError, match="damaged or cut off"):
        db.load(path, into="t", update=True, sync=True, yes=True)
    assert len(sql(stored)) == 40


def test_a_layer_keeps_its_types_and_its_nulls(db, sql, tmp_path):
    columns = {
        "Small": pd.array([1, None], "Int16"),
        "whole": pd.array([2**60 + 1, None], "Int64"),
        "single": np.array([0.5, np.nan], "f4"),
        "open": pd.array([True, None], "boolean"),
        "zip": ["78701", ""],
        "local": [datetime(1965, 1, 2, 3, 4), None],
        "utc": [datetime(2024, 1, 2, 3, tzinfo=UTC), None],
    }
    frame = geopandas.GeoDataFrame(columns, geometry=[shapely.Point(5e5, 4e6, 7), None], crs=32614)
    for source in (write(frame, tmp_path / "a.gpkg"), frame):
        db.load(source, into="t", replace=True)
        assert list(types(sql).values()) == [
            *("bigint", "smallint", "bigint", "real", "boolean", "text"),
            *("timestamp without time zone", "timestamp with time zone", "geometry(PointZ,32614)"),
        ]
        first, second = sql("SELECT * FROM t ORDER BY id")
        assert list(first[1:-1]) == [values[0] for values in columns.values()]
        assert second == (2, None, None, None, None, "", None, None, None)


def test_a_frame_keeps_its_objects_and_a_named_index(db, sql):
    columns = {
        "day": [date(2024, 1, 2), None],
        "at": [time(3, 4), None],
        "price": [Decimal("1.10"), None],
        "tags": [{"a": [1]}, None],
        "photo": [b"\0\1\0", None],
        "kind": pd.Categorical(["shop", None]),
        "wait": pd.to_timedelta(["36h", None]),
    }
    frame = SHOPS[["geometry"]][:2].assign(**columns).set_axis(pd.Index(["a", "b"], name="Code"))
    db.load(frame, into="t")
    first, second = sql("SELECT * FROM t ORDER BY code")
    assert list(first[:-1]) == ["a", *(values[0] for values in columns.values())]
    assert set(second[1:-1]) == {None}


@pytest.mark.parametrize(
    ("shapes", "kind", "changed"),
    [
        (["LINESTRING(0 0,1 1)", "MULTILINESTRING((0 0,2 2))"], "(MultiLineString,4326)", 1),
        (["POINT(1 2)", "POLYGON((0 0,1 0,1 1,0 0))", "POINT EMPTY"], "(Geometry,4326)", 0),
        (["POINT Z (1 2 3)", "POINT(1 2)"], "", 0),
        (["POINT ZM (1 2 3 4)"], "(PointZM,4326)", 0),
        ([f"LINESTRING({','.join(f'{n % 90} 1' for n in range(40_000))})"], "(LineString,4326)", 0),
    ],
    ids=["multi", "mixed", "some z", "zm", "long"],
)
def test_any_geometry_is_kept(db, sql, tmp_path, shapes, kind, changed):
    db.load(save(tmp_path, "wkt\n" + "".join(f'"{s}"\n' for s in shapes)), into="t", srid=4326)
    assert types(sql)["geom"] == f"geometry{kind}"
    same = """SELECT count(*) FROM t
              WHERE ST_AsEWKB(geom) = ST_AsEWKB(ST_GeomFromText((%s::text[])[id], 4326))"""
    assert sql.value(same, shapes) == len(shapes) - changed


def test_measures_and_curves_survive_a_geopackage(db, sql, tmp_path):
    arc = struct.pack("<BII9d", 1, 2008, 3, 0, 0, 5, 1, 1, 6, 2, 0, 7)
    options = {"geometry_type": "Unknown", "crs": "EPSG:4326"}
    pyogrio.raw.write(tmp_path / "a.gpkg", np.array([arc], object), [], [], **options)
    db.load(tmp_path / "a.gpkg", into="t")
    assert sql.value("SELECT ST_AsText(geom) FROM t") == "CIRCULARSTRING M (0 0 5,1 1 6,2 0 7)"


def test_a_system_with_no_code_is_added_once_or_else_transformed(db, sql, make_role, caplog):
    analyst, frame = make_role(), SHOPS.to_crs(LOCAL)
    db.init(analyst.name)
    sql(f"GRANT CREATE ON SCHEMA public TO {analyst.name}")
    with kmeans_pg.connect(analyst.url) as theirs:
        theirs.load(frame, into="a")
        assert "transformed to SRID 4326" in caplog.text
        db.load(frame, into="b")
        theirs.load(frame, into="c")
    last = "SELECT ST_SRID(geom) AS s, ST_X(ST_Transform(geom, 4326)) AS x FROM {} WHERE id = 40"
    found = [sql(last.format(table))[0] for table in "abc"]
    assert found == [(srid, pytest.approx(9.75)) for srid in (4326, 910000, 910000)]


def test_a_missing_or_impossible_system_asks_for_one(db, sql):
    with pytest.raises(DataError, match=r"no coordinate reference system.*--srid"):
        db.load(SHOPS.set_crs(None, allow_override=True), into="t")
    mislabelled = SHOPS.to_crs(3857).set_crs(4326, allow_override=True)
    with pytest.raises(DataError, match=r"should be in degrees.*--srid"):
        db.load(mislabelled, into="t")
    db.load(mislabelled, into="t", srid=3857)
    assert types(sql)["geom"] == "geometry(Point,3857)"


@pytest.mark.parametrize("ending", ["gpkg", "xlsx"])
def test_several_layers_are_listed(db, tmp_path, ending):
    path = write(SHOPS, tmp_path / f"a.{ending}", layer="Shops")
    write(SHOPS[:3], path, layer="Few", **{"append": True} if ending == "xlsx" else {"mode": "a"})
    with pytest.raises(DataError, match=r'"Shops", "Few".*--layer'):
        db.load(path, into="t")
    assert db.load(path, into="t", layer="few").added == 3


def test_a_zip_may_hold_folders_and_clutter_within_a_limit(db, sql, tmp_path, monkeypatch):
    write(SHOPS.set_geometry(SHOPS.buffer(0.1)), tmp_path / "a.shp")
    with ZipFile(path := tmp_path / "areas!.zip", "w") as archive:
        archive.writestr("__MACOSX/data/._areas.shp", "x")
        archive.writestr("fields.csv", "a,b")
        archive.writestr("../../escaped.txt", "x")
        for part in tmp_path.glob("a.*"):
            archive.write(part, f"data/areas{part.suffix.upper()}")
    assert db.load(path, into="t").added == 40
    assert types(sql)["geom"] == "geometry(MultiPolygon,4326)"
    with ZipFile(path, "a") as archive:
        archive.writestr("more.gpkg", "x")
    with pytest.raises(DataError, match=r'"data/areas.SHP", "more.gpkg".*--layer'):
        db.load(path, into="u")
    assert db.load(path, into="u", layer="areas").added == 40
    monkeypatch.setattr(archives, "MAX_MEGABYTES", 0)
    with pytest.raises(DataError, match="the limit"):
        db.load(path, into="v")


def test_a_workbook_keeps_its_dates_and_names_its_rows(db, sql, tmp_path):
    cells = {"note": ["two\nlines", "b"], "at": [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]}
    db.load(write(SHOPS[:2].assign(**cells), tmp_path / "a.xlsx"), into="t")
    assert sql("SELECT note, at FROM t ORDER BY id") == list(zip(*cells.values(), strict=True))
    with pytest.raises(DataError, match='row 3: id "1" repeats row 2'):
        db.load(write(SHOPS[:2].assign(**cells, id=1), tmp_path / "b.xlsx"), into="u")


@pytest.mark.parametrize("ending", ["gpkg", "geojson"])
def test_a_feature_number_is_no_identity(db, sql, tmp_path, ending):
    for shops in (SHOPS, SHOPS[1:].reset_index(drop=True)):
        path = tmp_path / f"{len(shops)}.{ending}"
        path.write_text(shops.to_json()) if ending == "geojson" else write(shops, path)
        report = db.load(path, into="t", update=True, sync=True)
    assert (report.added, report.changed, report.removed) == (0, 0, 1)
    assert sql.value("SELECT id FROM t WHERE name = 'Café 1'") == 2


def test_a_layer_with_an_unusable_id_gets_a_generated_key(db, sql):
    db.load(SHOPS.assign(id=0), into="t")
    assert sql.value("SELECT count(DISTINCT row_number) FROM t WHERE id = 0") == 40


@pytest.fixture
def listener():
    """A server on loopback that records what it is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/a"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_makes_us_fetch_no_url(db, tmp_path, listener, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    link = {"type": "link", "properties": {"href": listener.url, "type": "ogcwkt"}}
    linked = json.dumps({"type": "FeatureCollection", "crs": link} | json.loads(SHOPS.to_json()))
    with pytest.raises(DataError, match="--srid"):
        db.load(save(tmp_path, gzip.compress(linked.encode()), "a.geojson.gz"), into="t")
    kml = write(SHOPS, tmp_path / "a.kml")
    network = f"<NetworkLink><Link><href>{listener.url}</href></Link></NetworkLink><Placemark"
    kml.write_text(kml.read_text("utf-8").replace("<Placemark", network, 1), "utf-8")
    assert db.load(kml, into="t").added == 40
    with pytest.raises(NotFoundError):
        db.load(f"/vsicurl/{listener.url}.gpkg", into="u")
    assert not listener.asked


def test_a_file_makes_us_read_no_other_file(db, tmp_path):
    other = write(SHOPS, tmp_path / "other.gpkg")
    layer = f'<OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>'
    vrt = f"<OGRVRTDataSource><!-- <gpx -->{layer}</OGRVRTDataSource>"
    assert len(pyogrio.read_dataframe(save(tmp_path, vrt, "a.gpx"))) == 40  # GDAL would follow it.
    with pytest.raises(DataError):
        db.load(tmp_path / "a.gpx", into="t")
    with closing(sqlite3.connect(shutil.copy(other, tmp_path / "a.gpkg"))) as database:
        statement = f"CREATE VIRTUAL TABLE v USING VirtualOGR('{other}')"
        database.execute("PRAGMA writable_schema = on")
        database.execute("INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, ?)", [statement])
        database.commit()
    with pytest.raises(DataError, match="virtual table"):
        db.load(tmp_path / "a.gpkg", into="t")
    assert (
        db.load(
            write(SHOPS[:1], tmp_path / "b.gpkg").rename(tmp_path / "b!other.gpkg"), into="t"
        ).added
        == 1
    )


def test_the_published_zips_and_earthquakes_load_as_they_are(db, sql, data):
    for name, count in (("chicago-community-areas", 77), ("guerry", 85)):
        assert db.load(data / f"areas/{name}.zip", into="t", replace=True).added == count
    db.load(data / "events/earthquakes-1965-2016.csv.gz", into="quakes")
    assert sql.value("SELECT min(date) FROM quakes") == datetime(1965, 1, 2, tzinfo=UTC)


def test_no_feature_of_geojson_is_passed_over(db, tmp_path):
    text = SHOPS.assign(area=[{"geometry": 1}] * 40).to_json()
    assert db.load(save(tmp_path, text), into="t").added == 40
    with pytest.raises(DataError, match="only 39 of its 40 features"):
        db.load(save(tmp_path, text.replace('"Feature"', '"feature"', 1)), into="u")


def test_whole_ids_in_a_column_of_decimals_are_whole(db, sql):
    db.load(SHOPS.assign(id=np.arange(40.0) * 2), into="t")
    assert types(sql)["id"] == "bigint"


@pytest.mark.parametrize("ending", ["geojson", "shp"])
def test_a_coordinate_system_may_name_no_file(db, tmp_path, ending):
    other = save(tmp_path, "<1> +proj=longlat +datum=WGS84 <>", "other")
    path, name = write(SHOPS, tmp_path / f"a.{ending}"), f"+init={other.as_posix()}:1"
    if ending == "shp":
        path.with_suffix(".prj").write_text(f'PROJCS["a",EXTENSION["PROJ4","{name}"]]')
    else:
        crs = {"crs": {"type": "name", "properties": {"name": name}}}
        text = json.dumps(crs | json.loads(SHOPS.to_json()))
        path.write_text(text.replace("+init", r"+\u0069nit"))
    with pytest.raises(DataError, match="names another file"):
        db.load(path, into="t", srid=4326)


@pytest.mark.parametrize("part", [".shp", ".dbf"])
def test_a_shapefile_that_ends_in_zeros_is_refused(db, tmp_path, part):
    path = write(SHOPS, tmp_path / "a.shp").with_suffix(part)
    path.write_bytes(path.read_bytes()[:-200] + bytes(200))
    with pytest.raises(DataError, match="damaged"):
        db.load(path, into="t")


def test_text_ids_that_count_the_rows_stay_text(db, sql):
    for _ in range(2):
        db.load(SHOPS.assign(id=list(map(str, range(40)))), into="t", update=True)
    assert types(sql)["id"] == "text"
