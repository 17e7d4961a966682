"""The source's own columns in exports."""

import csv
import json
from datetime import UTC, date, datetime

import geopandas
import pandas
import pyogrio
import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook

import kmeans_pg
from kmeans_pg.errors import DatabaseError, DataError, NotFoundError, OptionError
from kmeans_pg.outputs.export import formats

QUICK = {"k": 2, "algorithms": "kmeans"}


def exported(db, tmp_path, ref="a", **options):
    """The rows of a CSV export, by id."""
    db.export(ref, path := tmp_path / "a.csv", overwrite=True, **options)
    with path.open(newline="", encoding="utf-8") as file:
        return {row["source_id"]: row for row in csv.DictReader(file)}


@pytest.fixture
def shops(sql):
    """Twelve shops. The last four share a place."""
    places = [(10 + i, 50) for i in range(8)] + [(30, 40)] * 4
    names = [f"shop {i}" for i in range(12)]
    sql.points("shops", places, name=names, owner=[f"owner {i}" for i in range(12)])


def test_every_format_has_each_rows_own_values_and_no_empty_column(db, sql, shops, tmp_path):
    db.run("a", source="shops", **QUICK)
    clusters = sql.labels("a")
    for suffix in "gpkg", "geojson", "csv", "xlsx", "shp", "parquet":
        db.export("a", path := tmp_path / f"a.{suffix}", layer="points")
        if suffix == "parquet":
            frame = geopandas.read_parquet(path)
        else:
            frame = geopandas.read_file(path, layer=0)
        assert frame.notna().all(axis=None)
        rows = zip(frame.id, frame.source_id, frame.owner, frame.cluster_id, strict=True)
        assert sorted((int(i), s, o, int(c)) for i, s, o, c in rows) == [
            (i, str(i), f"owner {i}", clusters[i]) for i in range(12)
        ]
        x = frame.longitude.astype(float) if suffix in ("csv", "xlsx") else frame.geometry.x
        assert x.tolist() == [10 + i if i < 8 else 30 for i in frame.id.astype(int)]
    assert "owner" not in db.show("a").to_geodataframe()
    assert db.show("a").to_geodataframe(columns="*").owner.nunique() == 12


def test_columns_can_be_chosen(cli, db, shops, tmp_path):
    db.run("a", source="shops", **QUICK)
    assert {"owner", "name", "id"} & exported(db, tmp_path, columns="OWNER")["3"].keys() == {
        "owner"
    }
    cli("export", "a", "-o", tmp_path / "none.csv", "--columns", "")
    assert "owner" not in (tmp_path / "none.csv").read_text()
    with pytest.raises(NotFoundError, match='Did you mean "owner"'):
        exported(db, tmp_path, columns=["ownr"])
    with pytest.raises(OptionError, match="has clusters"):
        exported(db, tmp_path, columns="owner", layer="outlines")


def test_a_changed_source_is_said_and_no_row_gets_anothers_values(db, sql, shops, tmp_path, caplog):
    db.run("a", source="shops", where="name <> 'closed'", **QUICK)
    sql("""DELETE FROM shops WHERE id = 0;
           UPDATE shops SET id = -id WHERE id IN (1, 2, 8, 9);
           UPDATE shops SET id = CASE WHEN id > -3 THEN 3 ELSE 17 END + id WHERE id < 0;
           UPDATE shops SET owner = 'sold' WHERE id = 3;
           INSERT INTO shops SELECT 20, geom, 'new', 'newcomer' FROM shops WHERE id = 4""")
    assert {id_: row["owner"] for id_, row in exported(db, tmp_path).items()} == {
        str(i): "" if i in (0, 1, 2, 8, 9) else "sold" if i == 3 else f"owner {i}"
        for i in range(12)
    }
    assert "role: row 0. Moved or edited: rows 1, 2, 8 and 1 more." in caplog.text
    assert "empty in 5 rows. New, and not exported: row 20." in caplog.text

    sql("ALTER TABLE shops RENAME name TO title")  # The filter and the label are gone.
    assert exported(db, tmp_path)["5"]["title"] == "shop 5"
    sql("UPDATE shops SET id = -id; UPDATE shops SET id = -id - 1")  # Only the pile still agrees.
    assert {row["owner"] for row in exported(db, tmp_path).values()} == {""}
    sql("DROP TABLE shops")
    assert "owner" not in exported(db, tmp_path)["5"]
    assert 'left out. There is no table or view "public.shops"' in caplog.text
    with pytest.raises(NotFoundError):
        exported(db, tmp_path, columns="owner")


def test_an_unchanged_source_gives_no_warning_in_any_time_zone(db, url, sql, tmp_path, caplog):
    sql("""CREATE TABLE pings AS
           SELECT i % 3 AS device, timestamptz '2024-01-01Z' + i * interval '1h' AS at,
                  nullif(i, 4) * 1.5 AS speed, ST_Point(355 + i / 2.0, 50, 4326) AS geom
           FROM generate_series(0, 9) AS i""")
    db.run("a", source="pings", id="device,at", features="speed", **QUICK)
    sql(f"ALTER DATABASE {sql.value('SELECT current_database()')} SET timezone = 'Asia/Tokyo'")
    caplog.clear()
    with kmeans_pg.connect(url) as elsewhere:
        rows = exported(elsewhere, tmp_path).values()
    assert sorted((row["at"], float(row["speed"])) for row in rows) == [
        (f"2024-01-01 0{i}:00:00Z", i * 1.5) for i in range(10) if i != 4
    ]
    assert "changed" not in caplog.text


def test_a_reader_gets_only_what_it_may_read(db, sql, shops, make_role, tmp_path, caplog):
    db.run("a", source="shops", where="id < 11", **QUICK)
    db.grant("a", (role := make_role()).name)
    with kmeans_pg.connect(role.url) as theirs:
        assert "owner" not in exported(theirs, tmp_path)["1"]
        assert "may not read public.shops" in caplog.text
        sql(f"""GRANT SELECT (id, geom, name) ON shops TO {role.name};
                ALTER TABLE shops ENABLE ROW LEVEL SECURITY;
                CREATE POLICY odd ON shops USING (id % 2 = 1)""")
        rows = exported(theirs, tmp_path)
        assert (rows["1"]["name"], rows["2"]["name"], rows["1"].get("owner")) == (
            "shop 1",
            "",
            None,
        )
        assert "columns of public.shops: owner." in caplog.text
        with pytest.raises((DataError, DatabaseError), match="ermission denied"):
            exported(theirs, tmp_path, columns="owner")


def test_the_filter_tells_rows_of_one_id_apart_and_runs_only_as_the_owner(
    db, sql, shops, make_role, tmp_path, caplog
):
    owner, reader = make_role(), make_role()
    db.init(owner.name)
    sql("""CREATE VIEW yearly AS SELECT id, geom, year, current_user::text AS who
           FROM shops, generate_series(2023, 2025) AS year; GRANT SELECT ON yearly TO PUBLIC""")
    with kmeans_pg.connect(owner.url) as theirs:
        theirs.run("a", source="yearly", where="year = 2024", **QUICK)
        theirs.grant("a", reader.name)
    rows = exported(db, tmp_path).values()  # As the administrator.
    assert {(row["year"], row["who"]) for row in rows} == {("2024", owner.name)}
    with kmeans_pg.connect(reader.url) as theirs:
        assert "year" not in exported(theirs, tmp_path)["1"]
    assert "Only the filter tells" in caplog.text


def test_a_name_that_is_taken_gets_a_prefix(db, sql, shops, tmp_path):
    taken = ["fid", "Color", "source_id", "source_color", "geometry", "longitude", "=1", "time"]
    for name in taken:
        sql(f"""ALTER TABLE shops ADD "{name}" text DEFAULT 'my {name}'""")
    db.run("a", source="shops", **QUICK)
    db.export("a", path := tmp_path / "a.gpkg")
    in_file = geopandas.read_file(path, layer="a_kmeans_points").iloc[0].to_dict()
    names = ["source_fid", "source_source_Color", "source_source_id", "source_color"]
    for row, rest in (
        (in_file, ["source_geometry", "longitude", "=1", "time"]),
        (exported(db, tmp_path)["0"], ["source_geometry", "source_longitude", "'=1", "time"]),
    ):
        assert [row[name] for name in names + rest] == [f"my {name}" for name in taken]
        assert row["color"].startswith("#")


ODD = {  # A value in SQL, in a CSV file, and in Python.
    "big": ("9007199254740993::int8", "9007199254740993", 9007199254740993),
    "huge": ("1e25::numeric", "1" + "0" * 25, "1" + "0" * 25),
    "price": ("12.30::numeric(6, 2)", "12.3", 12.3),
    "exact": ("1234567890123456.78", "1234567890123456.78", "1234567890123456.78"),
    "single": ("0.1::real", "0.1", 0.1),
    "endless": ("'-inf'::float8", "-inf", float("-inf")),
    "flag": ("false", "False", False),
    "day": ("date '1850-02-03'", "1850-02-03", date(1850, 2, 3)),
    "never": ("date 'infinity'", "infinity", "infinity"),
    "ides": ("timestamp '0044-03-15 BC'", "0044-03-15 00:00:00 BC", "0044-03-15 00:00:00 BC"),
    "seen": (
        "timestamp '2024-02-03 04:05:06.5'",
        "2024-02-03 04:05:06.500000",
        datetime(2024, 2, 3, 4, 5, 6, 500000),
    ),
    "blank": ("''::text", "", ""),
    "code": ("'007'::varchar(9)", "007", "007"),
    "formula": ("E'=A1,\"ü\"\\x01_x0041_'", '\'=A1,"ü"\x01_x0041_', '=A1,"ü"\x01_x0041_'),
    "tags": ("ARRAY['a', 'b c']", '{a,"b c"}', '{a,"b c"}'),
    "doc": ("'[1]'::jsonb", "[1]", "[1]"),
    "raw": ("'\\x00ff'::bytea", "\\x00ff", "\\x00ff"),
    "door": ("ST_Point(1, 2, 4326)", "SRID=4326;POINT(1 2)", "SRID=4326;POINT(1 2)"),
}


def test_values_of_any_type_come_out_unchanged(db, sql, shops, tmp_path):
    values = ", ".join(f"CASE id WHEN 0 THEN {v[0]} END AS {name}" for name, v in ODD.items())
    sql(f"CREATE TABLE odd AS SELECT id, geom, {values} FROM shops")
    db.run("a", source="odd", geometry="geom", **QUICK)
    expected = {name: value for name, (_, _, value) in ODD.items()}
    rows = exported(db, tmp_path)
    assert [rows["0"][name] for name in ODD] == [text for _, text, _ in ODD.values()]
    assert {rows["1"][name] for name in ODD} == {""}

    def in_file(suffix, rows_of):
        db.export("a", path := tmp_path / f"a.{suffix}")
        found = {row["source_id"]: {name: row[name] for name in ODD} for row in rows_of(path)}
        assert all(pandas.isna(v) or (v == "" and suffix == "xlsx") for v in found["1"].values())
        return found["0"]

    def sheet(path):
        names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_name("points").to_python()
        return [dict(zip(names, row, strict=True)) for row in rows]

    def by_gdal(path):
        return pyogrio.read_arrow(path, layer=0)[1].to_pylist()

    def geojson(path):
        return [feature["properties"] for feature in json.loads(path.read_bytes())["features"]]

    assert in_file("parquet", lambda path: parquet.read_table(path).to_pylist()) == expected
    assert in_file("gpkg", by_gdal) == expected | {"seen": expected["seen"].replace(tzinfo=UTC)}
    texts = {name: ODD[name][1] for name in ("big", "endless", "day", "seen")}
    assert in_file("xlsx", sheet) == expected | texts | {"seen": expected["seen"]}
    del texts["big"]
    assert in_file("shp", by_gdal) == expected | texts | {"day": expected["day"], "blank": None}
    assert in_file("geojson", geojson) == expected | texts | {"seen": "2024-02-03T04:05:06.500"}


def test_a_shapefile_and_a_sheet_keep_within_their_limits(db, sql, shops, tmp_path, monkeypatch):
    sql("""ALTER TABLE shops ADD population_1990 int DEFAULT 1, ADD population_2000 int DEFAULT 2,
           ADD population int DEFAULT 3, ADD "größenklasse" text DEFAULT repeat('ß', 127),
           ADD essay text DEFAULT repeat('x', 32768)""")
    db.run("a", source="shops", **QUICK)
    for suffix, limit in ("shp", "254"), ("xlsx", "32,767"):
        with pytest.raises(DataError, match=f'"essay" has 32,768 .* at most {limit}'):
            db.export("a", tmp_path / f"a.{suffix}")
    assert not list(tmp_path.iterdir())
    sql("ALTER TABLE shops DROP essay")
    (tmp_path / "a.qix").write_text("An index of other rows")
    with pytest.raises(DataError, match=r"a\.qix already exists"):
        db.export("a", tmp_path / "a.shp")
    db.export("a", tmp_path / "a.shp", overwrite=True)
    assert {file.suffix for file in tmp_path.iterdir()} == {".shp", ".shx", ".dbf", ".prj", ".cpg"}
    row = geopandas.read_file(tmp_path / "a.shp").iloc[0]
    assert (row.populati_2, row.populati_3, row.population) == (1, 2, 3)
    assert row["größenkl"] == "ß" * 127
    monkeypatch.setattr(formats, "XLSX_ROWS", 11)
    with pytest.raises(DataError, match="has 12 rows"):
        db.export("a", tmp_path / "a.xlsx")
