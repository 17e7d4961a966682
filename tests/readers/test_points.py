import csv
import io

import pytest

from kmeans_pg.errors import KMeansPGError
from tests.station_lists import as_csv, noaa_list

SHOPS = (
    "id,Shop Name,zip,sales,staff,lat,lon\n007,A,02134,1200.5,3,30.5,-97\n8,NA,78701,NA,,-1,2.25\n"
)
CLEAN = {
    "id": ["007", "8"],
    "shop_name": ["A", "NA"],
    "zip": ["02134", "78701"],
    "sales": [1200.5, None],
    "staff": [3, None],
    "geom": [(-97.0, 30.5), (2.25, -1.0)],
}
EUROPEAN = SHOPS.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        SHOPS,
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
        SHOPS.replace("1200.5", '"1,200.5"'),
        SHOPS.replace(",", " | "),
        SHOPS.replace("-", "−"),
        SHOPS.replace("\n", ",\r"),
        "\ufeffOur shops, by latitude and longitude\n\n" + SHOPS.replace("\n", "\n,,,,,,\n"),
        SHOPS.replace("lat,lon", "Latitude (°N),decimalLongitude"),
    ],
)
def test_points_read_the_same_however_they_were_saved(read_points, content):
    assert read_points(content) == CLEAN


@pytest.mark.parametrize(
    "cells",
    [("1", "+44123"), ("1", "1234567890123456789012"), ("12E3", "7"), ("1,234", "5"), ("1", "inf")],
)
def test_what_is_not_plainly_a_number_stays_as_typed(read_points, cells):
    rows = [(cell, 1.5, 2.5) for cell in cells]
    assert read_points(as_csv(rows, ["code", "lat", "lon"]))["code"] == list(cells)


def test_a_stray_word_among_numbers_is_pointed_out(read_points, caplog):
    assert read_points("v,lat,lon\n1,0,0\n2,0,0\nten,0,0\n")["v"] == ["1", "2", "ten"]
    assert 'line 4: "ten"' in caplog.text


def test_noaas_missing_elevation_is_null(read_points):
    found = read_points("elevation,lat,lon\n100,0,0\n200,0,0\n-999.9,0,0\n")
    assert found["elevation"] == [100, 200, None]


def test_rows_are_numbered_when_there_are_no_ids_or_on_request(read_points):
    assert read_points("lat,lon\n1,2\n1,2\n")["id"] == [1, 2]
    assert read_points("id,lat,lon\n5,1,2\n5,3,4\n", id="row_number")["row_number"] == [1, 2]


def test_a_row_without_coordinates_is_kept_and_announced(read_points, caplog):
    assert read_points("id,lat,lon\n1,1,2\n2,,\n")["geom"] == [(2, 1), (None, None)]
    assert "line 3: a coordinate is missing" in caplog.text


def test_named_columns_and_an_srid_take_any_coordinates(read_points):
    found = read_points("Rechts,Hoch,lat\n500000,5500000,1\n", x="Rechts", y="Hoch", srid=25832)
    assert found == {"id": [1], "lat": [1], "geom": [(500000, 5500000)]}


def test_names_that_postgresql_reserves_are_renamed(read_points):
    found = read_points(",xmin,geom,geom_,lat,lon\n1,2,3,4,5,6\n")
    assert list(found) == ["id", "column_1", "xmin_", "geom__", "geom_", "geom"]


def test_noaas_format_gives_the_columns_of_ghcnd_stations(read, read_points):
    assert read_points(noaa_list()) == read(noaa_list())[1]
    assert list(read_points(noaa_list()[:30] + b"\n")) == list(read(noaa_list())[1])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("id,lat,lon\n1,-97,30\n", {}, "swapped"),
        ("id,lat,lon\n1,1,2\n1,3,4\n", {}, 'line 3: id "1" repeats line 2.*--id'),
        ("id,lat,lon\n1,1,2\n,3,4\n", {}, "line 3: id is missing"),
        ("lat,latitude,lon\n1,2,3\n", {}, "ambiguous.*--x"),
        ("a,A,lat,lon\n1,2,3,4\n", {}, 'two columns are named "a"'),
        ("x,y\n1,2\n", {}, "--srid"),
        ("lat,lon\n30,5,-97,5\n", {}, "line 2: the header has 2 cells, but this row has 4"),
        ("lat;lon\n30,5;1\n1.234;2\n", {}, "line 3: .*decimal commas"),
        ('a,lat,lon\n"two\nlines",1,2\nb,north,2\n', {}, 'line 4: lat "north"'),
        ("lat,lon\n1_0,2\n", {}, "not a number"),
        ("lat,lon\n" + "30.1234,-97.1234\n" * 30 + "30.1234,-9", {}, "line 32: .*cut off"),
        ("lat,lon\n", {}, "no rows"),
        ('x,y\n"530,123","1,180,456"\n', {"srid": 27700}, "thousands or decimals"),
        ("code,lat,lon\n1,2,3\n", {"id": "cod"}, 'Did you mean "code"'),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(read_points, content, options, cause):
    with pytest.raises(KMeansPGError, match=cause):
        read_points(content, **options)


def test_a_comma_that_cannot_set_off_thousands_is_decimal(read_points):
    assert read_points("x;y\n530123,456;180,250\n", srid=27700)["geom"] == [(530123.456, 180.25)]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Column 2,,lat,lon", ["column_2", "column_2_"]),
        ('"Shop\nname",lat,lon,"Sales\r\n(net)"', ["shop_name", "sales_net"]),
        ("a,lat,lon,%", ["a", "column_4"]),
    ],
)
def test_no_column_is_lost_to_an_odd_title(read_points, header, names):
    assert list(read_points(f"{header}\n1,2,3,4\n")) == ["id", *names, "geom"]


def test_longitudes_may_run_to_360_as_in_a_run(read_points):
    assert read_points("lat,lon\n30,262.5\n")["geom"] == [(262.5, 30)]
    with pytest.raises(KMeansPGError, match="between -360 and 360"):
        read_points("lat,lon\n30,361\n")


BARE = "48.5,2.25,bakery\n48.75,-2.5,\n"


@pytest.mark.parametrize(
    "content",
    [
        BARE,
        BARE.replace(",", ";").replace(".", ","),
        BARE.replace(",", "\t"),
        "Our shops\n\n" + BARE,
    ],
)
def test_a_file_with_no_header_is_read_by_column_numbers(read_points, content):
    assert read_points(content, x="2", y="1") == {
        "id": [1, 2],
        "column_3": ["bakery", None],
        "geom": [(2.25, 48.5), (-2.5, 48.75)],
    }
    with pytest.raises(KMeansPGError, match=r"has no header: line \d holds data.*--x 2 --y 1"):
        read_points(content)


@pytest.mark.parametrize(
    ("content", "places"),
    [
        ("1,2,a\n3,4,b\n", [(2, 1), (4, 3)]),
        ("0,1\n3,4\n", [(1, 0), (4, 3)]),
        ("NA,,a\n3,4,b\n", [(None, None), (4, 3)]),
        ("1 2\n3   4\n", [(2, 1), (4, 3)]),
        ('1\t2\t"a\n3\t4\tb"\n', [(2, 1), (4, 3)]),
        ("lat,lon\n,\n3,4\n", [(4, 3)]),
        ("0,1\n3.5,4.5\n", [(4.5, 3.5)]),
    ],
)
def test_column_numbers_keep_every_row_and_no_header(read_points, content, places):
    assert read_points(content, x="2", y="1", srid=0)["geom"] == places


def test_the_numbers_that_pandas_writes_as_a_header_are_names(read_points):
    assert read_points(",0,1\n0,3.5,4.5\n", x="0", y="1", srid=0)["geom"] == [(3.5, 4.5)]


def test_the_key_may_be_a_column_number(read_points):
    assert read_points("k7,1,2\n", x="3", y="2", id="1") == {"column_1": ["k7"], "geom": [(2, 1)]}


@pytest.mark.parametrize(
    ("content", "x", "y", "cause"),
    [
        (BARE, "2_25", "48_5", "has no header"),
        ("48,20\n49,21\n", "20", "48", "no row with numbers in columns 20 and 48"),
        (BARE, "1", "0", "counted from 1"),
        (BARE, "1", "1", "same column"),
        ("4B.5,2.25\n1,2\n", "2", "1", 'line 1: column_1 "4B.5" is not a number'),
        ("500000,5500000\n", "1", "2", "--srid"),
    ],
)
def test_no_row_is_taken_for_a_header(read_points, content, x, y, cause):
    with pytest.raises(KMeansPGError, match=cause):
        read_points(content, x=x, y=y)


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    ("notes", "quoting"),
    [
        (['"Big oak', "elm", 'girth 40"', "ash"], None),
        (["elm", '"Big" oak', '"ash"'], None),
        (["elm", '"Big oak'], None),
        (['"Big" oak', "a\tb|c", "two\n\nlines", 'girth 40"'], csv.QUOTE_MINIMAL),
        (["two\nlines", "elm"], csv.QUOTE_ALL),
    ],
)
def test_tab_files_are_read_with_or_without_quoting(
    read_points, separator, position, notes, quoting
):
    rows = [["lat", "lon"], *([str(n), "5"] for n in range(len(notes)))]
    for row, note in zip(rows, ["note", *notes], strict=True):
        row.insert(position, note)
    text = io.StringIO()
    if quoting is None:
        text.writelines(separator.join(row) + "\n" for row in rows)
    else:
        csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    found = read_points(text.getvalue())
    assert (found["note"], found["geom"]) == (notes, [(5, n) for n in range(len(notes))])


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("elevation", ["+0033.0", "+2100.5", "-0999.9"], [33, 2100.5, None]),
        ("elevation", ["0033", "2100"], [33, 2100]),
        ("v", ["+0033", "+2100", "+0000", "NA"], [33, 2100, 0, None]),
        ("v", ["0033", "-007"], [33, -7]),
        ("v", ["+3", "-4", "0"], [3, -4, 0]),
        ("v", ["+1.5", "+000.25", "+1.0E+02"], [1.5, 0.25, 100]),
        ("v", ["012.5", "-12.5"], [12.5, -12.5]),
        ("zip", ["02134", "78701", "-9999"], None),
        ("phone", ["+4930123456", "+15125550100", "-1"], None),
        ("phone", ["+1.5125550100", "+44.2079460000"], None),
        ("phone", ["+004930123456", "+15125550100"], None),
        ("dial", ["+49", "+1"], None),
        ("nace", ["01.10", "01.1"], None),
    ],
)
def test_signs_and_padding_are_read_in_numbers_but_kept_in_codes(read_points, name, cells, values):
    rows = [(cell, "+01.5", "-002.5") for cell in cells]
    found = read_points(as_csv(rows, [name, "lat", "lon"]))
    assert (found[name], found["geom"][0]) == (values or cells, (-2.5, 1.5))


def test_whole_ids_that_pandas_wrote_as_decimals_are_the_same_ids(read_points):
    assert read_points("id,lat,lon\n7.0,1,2\n30.0,3,4\n")["id"] == [7, 30]
    assert read_points("id,lat,lon\n7.0,1,2\n7,3,4\n")["id"] == ["7.0", "7"]
