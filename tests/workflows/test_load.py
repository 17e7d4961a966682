import json
from concurrent.futures import ThreadPoolExecutor

import geopandas
import pytest
from click.testing import CliRunner

from kmeans_pg.cli import cli
from kmeans_pg.errors import DataError, NotFoundError, OptionError
from kmeans_pg.readers.synthetic import write_synthetic_stations
from tests.station_lists import FIELDS, STATIONS, as_csv, noaa_list, save

MOVED = (STATIONS[0][0], 31.0, *STATIONS[0][2:])
NEW = ("USW00000005", *STATIONS[0][1:])
NEXT_YEAR = noaa_list([MOVED, STATIONS[1], NEW])
SHOPS = "id,name,staff,lat,lon\n007,Café 🏪,3,30.5,-97\n8,,,,\n"


@pytest.fixture
def load(db, tmp_path):
    """Loads each content as a file."""
    return lambda *contents, **options: db.load(
        *(save(tmp_path, content, f"file{n}") for n, content in enumerate(contents)), **options
    )


def counts(report):
    return report.added, report.changed, report.unseen, report.removed


def stored(sql, table="ghcnd.stations"):
    return sql(f'SELECT *, ST_AsEWKT(geom) AS place FROM {table} ORDER BY id COLLATE "C"')


def test_stations_are_stored_with_nulls_for_what_is_missing(load, sql):
    assert counts(load(noaa_list())) == (4, 0, 0, 0)
    pole, _, texan, _ = stored(sql)
    assert pole[:8] == ("AYW00000003", "POLE", None, "AY", 2835, True, None, None)
    assert texan[:8] == ("US1TXab-_02", "ESPAÑOLA 5.4 WNW", "TX", "US", None, False, "CRN", "01001")
    assert texan.place == "SRID=4326;POINT(-98.25 29.5)"


def test_a_reload_writes_only_what_differs_and_removes_only_with_sync(load, sql):
    load(noaa_list())
    versions = "SELECT xmin::text FROM ghcnd.stations ORDER BY id"
    before = sql(versions)
    assert counts(load(noaa_list())) == (0, 0, 0, 0)
    assert sql(versions) == before
    assert counts(load(NEXT_YEAR)) == (1, 1, 2, 0)
    assert len(stored(sql)) == 5
    assert counts(load(NEXT_YEAR, sync=True)) == (0, 0, 2, 2)
    assert [row.id for row in stored(sql)] == [STATIONS[1][0], MOVED[0], NEW[0]]


def test_a_list_with_fewer_columns_blanks_nothing(load, sql):
    load(noaa_list())
    assert counts(load(as_csv([MOVED[:3], NEW[:3]], FIELDS[:3]))) == (1, 1, 3, 0)
    *_, moved, new = stored(sql)
    assert (moved.name, moved.gsn, moved.place) == (MOVED[5], True, "SRID=4326;POINT(-97.68 31)")
    assert (new.name, new.gsn, new.country) == (None, False, "US")


@pytest.mark.parametrize("earlier", [[], [noaa_list()]])
def test_of_several_files_the_later_wins_and_sync_keeps_them_all(load, sql, earlier):
    for content in earlier:
        load(content)
    load(noaa_list(STATIONS[:1]), NEXT_YEAR, as_csv([STATIONS[2][:3]], FIELDS[:3]), sync=True)
    latitudes = dict(sql("SELECT id, ST_Y(geom) FROM ghcnd.stations"))
    assert latitudes == {s[0]: s[1] for s in (MOVED, STATIONS[1], STATIONS[2], NEW)}


def test_one_bad_line_undoes_every_file(load, sql):
    with pytest.raises(DataError, match="file2, line 3"):
        load("TX TEXAS\n", noaa_list(), NEXT_YEAR.replace(b"USW00000005  30", b"USW00000005  3x"))
    assert sql("SELECT id FROM ghcnd.stations UNION SELECT code FROM ghcnd.states") == []


def test_a_swap_within_range_is_caught_by_the_stored_places(load, sql):
    place = [("GM000000001", 51.95, 7.59)]
    load(as_csv(place, FIELDS[:3]))
    with pytest.raises(DataError, match="swapped"):
        load(as_csv(place, ["id", "longitude", "latitude"]))
    assert sql.value("SELECT ST_Y(geom) FROM ghcnd.stations") == 51.95


def test_a_list_may_correct_a_station_that_was_swapped(load, sql, caplog):
    places = [(f"GM{n:09}", 51.95, 7.59) for n in range(30)]
    load(as_csv([(places[0][0], 7.59, 51.95), *places[1:]], FIELDS[:3]))
    assert load(as_csv(places, FIELDS[:3])).changed == 1
    assert sql.column("SELECT DISTINCT ST_Y(geom) FROM ghcnd.stations") == [51.95]
    assert "swapped" in caplog.text


def test_a_folder_may_hold_files_that_are_not_text(db, tmp_path, caplog):
    for name, content in {"list": noaa_list(), "a.png": b"\x89PNG", "b.zip": b"PK\3\4"}.items():
        save(tmp_path, content, name)
    assert db.load(tmp_path, sync=True).added == 4
    assert "a.png is no GHCND file" in caplog.text and "b.zip is a zip" in caplog.text
    save(tmp_path, "id,latitude,longitude,name\nGM000000001,52,8,Münster\n".encode("latin-1"), "c")
    with pytest.raises(DataError, match="not UTF-8"):
        db.load(tmp_path)


def test_a_long_list_does_not_hide_a_short_one_that_is_swapped(db, tmp_path):
    places = [(f"GM{n:09}", 51.95, 7.59) for n in range(100)]
    db.load(whole := save(tmp_path, as_csv(places, FIELDS[:3]), "whole"))
    turned = save(tmp_path, as_csv([(places[0][0], 7.59, 51.95)], FIELDS[:3]), "turned")
    with pytest.raises(DataError, match="swapped"):
        db.load(whole, turned)


def test_simultaneous_loads_add_each_station_once(db, tmp_path):
    path = save(tmp_path, noaa_list())
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: db.load(path).added, range(4))) == [0, 0, 0, 4]


def test_a_folder_loads_what_it_knows_and_names_the_rest(db, tmp_path, caplog):
    (tmp_path / "codes").mkdir()
    save(tmp_path, "TX TEXAS\n", "codes/states")
    save(tmp_path, noaa_list())
    save(tmp_path, NEXT_YEAR, ".hidden")
    save(tmp_path, "Read me.", "readme.txt")
    assert {c.table: c.added for c in db.load(tmp_path).tables} == {
        "ghcnd.states": 1,
        "ghcnd.stations": 4,
    }
    assert "readme.txt" in caplog.text
    with pytest.raises(NotFoundError):
        db.load(tmp_path / "absent")


def test_synthetic_stations_go_only_into_a_table_of_their_own(db, sql, tmp_path):
    path = write_synthetic_stations(tmp_path / "demo", 50)
    with pytest.raises(DataError, match="synthetic"):
        db.load(path)
    assert db.load(path, into="kmeans_demo.stations", replace=True).added == 50
    shape = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
    assert sql(shape, "kmeans_demo.stations") == sql(shape, "ghcnd.stations")


def test_points_keep_their_columns_and_any_name_stays_a_name(load, sql):
    table = '"My; maps"."100% \'shops\' {}"'
    assert load(SHOPS, into=table).tables[0].table == table
    first, second = stored(sql, table)
    assert (*first[:3], first.place) == ("007", "Café 🏪", 3, "SRID=4326;POINT(-97 30.5)")
    assert second == ("8", None, None, None, None)


@pytest.mark.parametrize("srid", [0, 3857])
def test_points_are_stored_in_their_srid(load, sql, srid):
    load("x,y\n1000,2000\n", into="plane", srid=srid)
    assert sql("SELECT ST_SRID(geom) AS s, ST_X(geom) AS x FROM plane") == [(srid, 1000)]


def test_a_table_is_replaced_only_when_asked_and_only_by_a_good_file(load, sql):
    load(SHOPS, into="shops")
    before = stored(sql, "shops")
    with pytest.raises(DataError, match="--replace"):
        load("lat,lon\n1,2\n", into="Shops")
    with pytest.raises(DataError, match="line 2"):
        load("lat,lon\nx,2\n", into="shops", replace=True)
    sql("CREATE VIEW mine AS SELECT id FROM shops")
    with pytest.raises(DataError, match="view mine depends"):
        load("lat,lon\n1,2\n", into="shops", replace=True)
    assert stored(sql, "shops") == before
    sql("DROP VIEW mine")
    assert counts(load("lat,lon\n1,2\n", into="shops", replace=True)) == (1, 0, 0, 2)


def test_options_that_make_no_sense_are_refused(load):
    for options in [
        {"replace": True},
        {"srid": 0},
        {"into": "t", "sync": True},
        {"into": "t", "x": "lon"},
        {"into": "t", "srid": 123},
        {"into": "t", "srid": 10**30},
        {"into": "ghcnd.stations", "replace": True},
        {"into": "t; DROP TABLE x"},
        {"into": "t" * 64},
        {"into": ""},
    ]:
        with pytest.raises(OptionError):
            load(SHOPS, **options)


def test_the_command_prints_counts_or_a_cause(url, tmp_path):
    def run(*words):
        return CliRunner().invoke(cli, ["load", "--db", url, *map(str, words)])

    path = save(tmp_path, noaa_list())
    assert run(path).stdout == "ghcnd.stations: 4 rows read, 4 added, 0 changed.\n"
    assert json.loads(run(save(tmp_path, NEXT_YEAR), "--json").stdout)["unseen"] == 2
    failed = run(save(tmp_path, "<html>"))
    assert (failed.exit_code, failed.stdout) == (1, "")
    assert "web page" in failed.stderr
    assert run().exit_code == 2


def test_the_real_lists_and_a_year_of_changes(db, sql, data):
    names = ("stations-2024.txt.gz", "inventory.txt.gz", "countries.txt", "states.txt")
    report = db.load(*(data / f"ghcnd/ghcnd-{name}" for name in names))
    assert [changes.added for changes in report.tables] == [128_024, 756_739, 219, 74]
    assert sql.value("SELECT count(*) FROM ghcnd.stations WHERE elevation IS NULL") == 4620
    texas = "SELECT count(*), round(avg(elevation)::numeric, 1)::float8 FROM ghcnd.stations"
    assert sql(f"{texas} WHERE state = 'TX'") == [(6350, 319.5)]
    report = db.load(data / "ghcnd/ghcnd-stations-2025.txt.gz", sync=True)
    assert (report.added, report.removed) == (1692, 58)


@pytest.mark.parametrize(("suffix", "what"), [("gpkg", "GeoPackage"), ("shp", "shapefile")])
def test_what_is_not_a_ghcnd_file_is_named_with_its_way_in(db, tmp_path, suffix, what):
    frame = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy([1], [2]), crs=4326)
    frame.to_file(path := tmp_path / f"a.{suffix}")
    with pytest.raises(DataError, match=f"{what}.*--into"):
        db.load(path)
    with pytest.raises(OptionError, match=r"GeoDataFrame.*into="):
        db.load(frame)


def test_coordinates_that_do_not_suit_their_srid_point_to_another(cli, sql, tmp_path):
    def said(row, srid, status=0):
        path = save(tmp_path, f"x,y\n{row}\n")
        return cli("load", path, "--into", "t", "--replace", "--srid", srid, status=status).stderr

    assert "--srid" in said("620000,3350000", "4326", status=1)
    assert "EPSG:32614" in said("620000,3350000", "UTM14", status=2)
    assert not said("620000,3350000", "EPSG:32614")
    assert sql.value("SELECT ST_SRID(geom) FROM t") == 32614
    assert "look like degrees" in said("-97,30", "32614")
    assert not said("-97,30", "4269") + said("-97,30", "0")


def inventory(stations):
    return b"".join(line[:30] + b" PRCP 1950 2020\n" for line in noaa_list(stations).splitlines())


@pytest.mark.parametrize(
    ("table", "whole", "part"),
    [
        ("stations", noaa_list(), noaa_list([NEW, STATIONS[0]])),
        ("inventory", inventory(STATIONS), inventory(STATIONS[:1])),
        ("states", "OH OHIO\nTX TEXAS\nUT UTAH\n", "TX TEXAS\n"),
        ("countries", "FR France\nGM Germany\nSP Spain\n", "SP Spain\n"),
    ],
)
def test_sync_removes_most_rows_only_with_yes(load, sql, table, whole, part):
    load(whole)
    before = sql(f"TABLE ghcnd.{table}")
    with pytest.raises(DataError, match=rf"{len(before) - 1} of the {len(before)} rows.*--yes"):
        load(part, sync=True)
    assert sql(f"TABLE ghcnd.{table}") == before
    assert load(part, sync=True, yes=True).removed == len(before) - 1


def test_sync_asks_only_at_a_terminal(cli, load, sql, tmp_path, monkeypatch):
    load(noaa_list(), "OH OHIO\nTX TEXAS\nUT UTAH\n")
    command = "load", save(tmp_path, noaa_list(STATIONS[:1])), save(tmp_path, "TX TEXAS\n", "tx")
    assert "--yes" in cli(*command, "--sync", status=1).stderr
    monkeypatch.setattr("kmeans_pg.cli.load._is_interactive", lambda: True)
    question = cli(*command, "--sync", input="\n", status=1).stderr
    assert "ghcnd.stations" in question and "ghcnd.states" in question
    assert len(stored(sql)) == 4
    assert "3 removed" in cli(*command, "--sync", input="y\n").stdout
    load(noaa_list())
    assert "3 removed" in cli(*command, "--sync", "--yes").stdout
