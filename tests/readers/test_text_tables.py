"""Dates, WKT, named pairs of coordinates, and files that come in many batches."""

import csv
import io
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmeans_pg.errors import KMeansPGError
from kmeans_pg.readers import files, plain_rows, raw_table
from tests.station_lists import as_csv

TIMES = [datetime(1965, 1, 2, 0, 4, 5) + timedelta(days=401 * n, hours=5 * n) for n in range(60)]


@pytest.fixture
def column(read_points):
    def column(cells, name="seen", **options):
        content = as_csv([(cell, 1.5, 2.5) for cell in cells], [name, "lat", "lon"])
        return read_points(content, **options)[name]

    return column


@pytest.mark.parametrize(
    "day", ["%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y"]
)
def test_dates_and_times_are_read_in_their_usual_spellings(column, day):
    assert column([f"{time:{day}}" for time in TIMES] + ["NA"]) == [
        *map(datetime.date, TIMES),
        None,
    ]
    for clock in ("T%H:%M:%S", " %I:%M:%S %p"):
        assert column([f"{time:{day}{clock}}" for time in TIMES]) == TIMES


def test_spellings_may_be_mixed_and_zones_give_utc(column):
    cells = ["1/13/1965", "01/02/1965", "1975-02-23T02:58:41.25Z", "2020-01-01 01:00-05:30"]
    assert column(cells) == [
        datetime(1965, 1, 13),
        datetime(1965, 1, 2),
        datetime(1975, 2, 23, 2, 58, 41, 250_000),
        datetime(2020, 1, 1, 6, 30),
    ]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["01/02/2024", "03/03/2024"], "--day-first"),
        (["01/02/2024", "13.02.2024"], "--day-first"),
        (["13/02/24"], "century"),
        (["13/02/2024", "02/13/2024"], "other cells the month"),
        (["2024-02-28", "2024-02-29", "2023-02-29"], 'line 4: "2023-02-29" is not a date'),
        (["2024-02-28", "2024-02-29", "soon"], 'line 4: "soon" is not a date'),
        (["2024-01-01 10:00+02:00", "2024-01-01 10:00"], "no time zone"),
    ],
)
def test_unclear_dates_stay_text_and_the_cause_is_named(column, caplog, cells, said):
    assert column(cells) == cells
    assert said in caplog.text


def test_the_order_of_day_and_month_can_be_given(column):
    assert column(["01/02/2024", "1/3/99"], day_first=True) == [date(2024, 2, 1), date(1999, 3, 1)]
    assert column(["01/02/2024"], day_first=False) == [date(2024, 1, 2)]
    with pytest.raises(KMeansPGError, match=r"line 3: .* does not have the day first"):
        column(["01/02/2024", "01/13/2024"], day_first=True)


def test_eight_digits_are_a_date_only_under_such_a_name(column, caplog):
    assert column(["20240102"], "start_date") == [date(2024, 1, 2)]
    assert column(["20240102"], "sales") == [20240102]
    assert column(["20240102", "20249999"], "date") == [20240102, 20249999]
    assert not caplog.text


@pytest.mark.parametrize(
    "names", ["pickup_longitude,pickup_latitude", "lng_a,lat_a", "aLongitude,aLatitude"]
)
def test_one_named_pair_is_found_as_degrees(read_points, names):
    assert read_points(f"flat,flon,{names}\n1,2,3,4\n")["geom"] == [(3, 4)]


def test_several_pairs_are_listed(read_points):
    content = "a_lon,a_lat,b_lon,b_lat\n1,2,3,4\n"
    with pytest.raises(KMeansPGError, match="--x a_lon --y a_lat; --x b_lon --y b_lat"):
        read_points(content)
    assert read_points(content, x="b_lon", y="b_lat")["geom"] == [(3, 4)]


def test_wkt_is_found_by_its_values(read_points):
    found = read_points('Shops\n\nname;geom\na;\nb;"SRID=3857;Point(1 2)"\n')
    assert found == {"id": [1, 2], "name": ["a", "b"], "geom": [(None, None), (1, 2)]}
    assert read_points("a,b\nPOINT(1 2),POINT(3 4)\n", wkt="b", srid=0)["geom"] == [(3, 4)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("WKT\nPOINT (1 2)\n", "--srid"),
        ("WKT\nPOINT (1 2)\nPOINT (1\n", "line 3: .* not valid WKT"),
        ("a,b\nPOINT(1 2),POINT(3 4)\n", "a, b.*--wkt"),
        ("a\nSRID=4326;POINT(1 2)\nSRID=3857;POINT(1 2)\n", "line 3: its SRID"),
    ],
)
def test_unclear_wkt_is_refused(read_points, content, cause):
    with pytest.raises(KMeansPGError, match=cause):
        read_points(content)


def test_the_last_batch_counts_for_types_and_keys(read_points, monkeypatch):
    rows = [(n, n, n, "01/02/2024", "two\nlines" * (n % 7 == 0), 1, 2) for n in range(5, 60)]
    rows += [rows[0], ("x", 0.5, "007", "13/02/2024", "", 1, 2)]
    content = as_csv(rows, ["id", "size", "zip", "day", "note", "lat", "lon"])
    whole = read_points(content)
    monkeypatch.setattr(files, "_BLOCK", 90)
    monkeypatch.setattr(raw_table, "_BYTES_IN_MEMORY", 1000)
    assert read_points(content) == whole
    assert [values[0] for values in whole.values()][:4] == ["5", 5.0, "5", date(2024, 2, 1)]
    assert len(whole["id"]) == 56


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(st.text('a,"é \xa0\r\n', max_size=3), min_size=2, max_size=2),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_the_quick_cutter_agrees_with_the_csv_module(rows, quote):
    text = "".join(",".join(f'"{c}"' if quote else c for c in row) + "\n" for row in rows)
    if columns := plain_rows.cut(text, ",", 2, quoting=True):
        parsed = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
        expected = [tuple(cell.strip().encode() or None for cell in row) for row in parsed]
        assert list(zip(*(each.tolist() for each in columns), strict=True)) == expected
