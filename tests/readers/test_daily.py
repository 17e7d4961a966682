import gzip
import random
from contextlib import suppress
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kmeans_pg.errors import DataError
from kmeans_pg.rainfall.daily_arrays import MISSING, PRESUMED_ZERO
from kmeans_pg.rainfall.readers import lines, year_grouping
from kmeans_pg.readers import ghcnd_kinds
from tests.daily_records import AUSTIN, as_csv, as_dly, year_of
from tests.station_lists import save

RECORDS = {
    (AUSTIN, "PRCP", date(2020, 2, 28)): (1234, "", ""),
    (AUSTIN, "PRCP", date(2020, 2, 29)): (0, "T", ""),
    (AUSTIN, "PRCP", date(2020, 3, 1)): (0, "P", ""),
    (AUSTIN, "PRCP", date(2020, 3, 2)): (9000, "", "O"),
    (AUSTIN, "MDPR", date(2020, 3, 9)): (5000, "", ""),
    ("US1txab_0-1", "TMIN", date(1899, 12, 31)): (-183, "", ""),
}
KEPT = {
    (AUSTIN, "PRCP", date(2020, 2, 28)): 1234,
    (AUSTIN, "PRCP", date(2020, 2, 29)): 0,
    (AUSTIN, "PRCP", date(2020, 3, 1)): PRESUMED_ZERO,
    (AUSTIN, "MDPR", date(2020, 3, 9)): 5000,
    ("US1txab_0-1", "TMIN", date(1899, 12, 31)): -183,
}
CSV, DLY = as_csv(RECORDS), as_dly(RECORDS)
HEADER = b"ID,DATE,ELEMENT,DATA_VALUE,M_FLAG,Q_FLAG,S_FLAG,OBS_TIME\n"


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    """The values that `load` finds in this content."""
    folder = tmp_path_factory.mktemp("daily")

    def values(content):
        [(file, kind)] = ghcnd_kinds.recognise([save(folder, content)])
        found = {}
        for years in kind.read(file):
            for row, slot in np.argwhere(years.days > MISSING):
                day = date(years.year[row], slot // 31 + 1, slot % 31 + 1)
                found[years.id[row].decode(), years.element[row].decode(), day] = int(
                    years.days[row, slot]
                )
        return found

    return values


@pytest.mark.parametrize("clean", [CSV, DLY], ids=["csv", "dly"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda content: content,
        gzip.compress,
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
        lambda content: content.replace(b"\n", b"\r"),
        lambda content: b"Austin, 2020\n\n" + content + b"\n# The end\n",
        lambda content: b"\n".join(line.rstrip() for line in content.splitlines()),
        lambda content: content + content,
    ],
)
def test_only_values_that_passed_the_checks_are_read(values, clean, saved):
    assert values(saved(clean)) == KEPT


@pytest.mark.parametrize(
    "content",
    [
        HEADER + CSV + HEADER + CSV,
        CSV.replace(b",", b";") + b";;;;;;;\n",
        CSV.replace(b",", b"\t"),
        CSV.replace(b",", b", "),
        CSV.replace(b",,", b",NA,").replace(b",,", b",NA,"),
        CSV.replace(b"20200228", b"2020-02-28"),
        b"".join(b'"%s"\n' % line.replace(b",", b'","') for line in CSV.splitlines()),
    ],
)
def test_csv_as_people_save_it_gives_the_same(values, content):
    assert values(content) == KEPT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace(b"20200229", b"20210229"), 'line 2: date "20210229" is not a day'),
        (CSV.replace(b"20200228", b"02/03/2020"), "line 1: .* neither YYYYMMDD nor"),
        (CSV.replace(b"1234", b"123.4"), "line 1: .* not in NOAA's whole tenths"),
        (CSV.replace(b",O,", b",0.5,"), "line 4: q_flag"),
        (CSV.replace(b",1234,", b',"1,234",'), "line 1: m_flag"),
        (CSV.replace(b"1234", b"1" * 99), "line 1: .* too much text for its value"),
        (CSV[:-12], "line 6: .* cut off"),
        (CSV + CSV.replace(b"1234", b"1235"), "PRCP of USW00000001 for 2020-02-28 differently"),
        (HEADER.replace(b"M_FLAG,Q", b"Q_FLAG,M") + CSV, "not the sixth column"),
        (b"USW00000001,20200228,PRCP,12\n", "value and three flags"),
        (CSV[2:], "line 1: id"),
        (CSV + bytes(5000), "line 7: .* not a line of daily records"),
        (DLY[:-100], "line 4: .* cut off"),
        (DLY.replace(b" 1234", b"12 34"), 'line 1: value 28, "12 34", is not a whole number'),
        (DLY.replace(b"202002", b"202102"), "line 1: value 29, .* the month does not have"),
        (DLY.replace(b"202003", b"202013"), "line 2: month"),
        (gzip.compress(DLY)[:-9], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_refused_with_its_line(values, content, message):
    with pytest.raises(DataError, match=message):
        values(content)


def test_a_value_outside_its_valid_range_is_left_out_with_a_warning(values, caplog):
    assert 1234 not in values(CSV.replace(b"1234", b"66770")).values()  # 1234 + 2 ** 16
    assert "line 1: 66770 is outside the valid range of PRCP" in caplog.text


@pytest.mark.parametrize("write", [as_csv, as_dly])
def test_neither_the_order_of_lines_nor_the_size_of_blocks_matters(values, monkeypatch, write):
    records = {}
    for year in (1900, 2000, 2001):
        records |= year_of(year, lambda day: day.toordinal() % 999 - 500, element="TMAX")
    texts = write(records).splitlines()
    random.Random(0).shuffle(texts)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1021)
    monkeypatch.setattr(year_grouping, "YEARS_AT_ONCE", 2)
    assert values(b"\r\n".join(texts)) == {key: value for key, (value, _, _) in records.items()}
    with pytest.raises(DataError, match=f"line {len(texts) + 1}:"):
        values(b"\r\n".join([*texts, b"rubbish"]))


@given(st.sampled_from([CSV, DLY]), st.integers(0, 1000), st.binary(max_size=3), st.integers(0, 3))
def test_damage_gives_an_error_or_spares_the_other_lines(values, clean, place, junk, removed):
    place %= len(clean)
    with suppress(DataError):
        found = values(clean[:place] + junk + clean[place + removed :])
        assert len(KEPT.items() & found.items()) >= 1


@pytest.mark.parametrize("name", ["daily_rain_in_inches.csv", "monthly_summary.csv"])
def test_look_alikes_are_refused_for_their_units(data, values, name):
    with pytest.raises(DataError, match="units that it does not state"):
        values((data / "saved-by-users" / name).read_bytes())


ACCESS = f"""\
"STATION","DATE","NAME","PRCP","PRCP_ATTRIBUTES","SNOW","SNOW_ATTRIBUTES","TMIN","TMIN_ATTRIBUTES"
"{AUSTIN}","2020-02-28","AUSTIN, TX US","  254",",,7,0700","    5",",,7","  -11",",,7"
"{AUSTIN}","2020-02-29","AUSTIN, TX US","    0","P,,7,",,,,
"{AUSTIN}","2020-03-01","AUSTIN, TX US"," 9000",",O,7,",,,,
"""


def test_an_access_file_is_read_in_tenths_with_its_flags(values):
    assert values(ACCESS) == {
        (AUSTIN, "PRCP", date(2020, 2, 28)): 254,
        (AUSTIN, "TMIN", date(2020, 2, 28)): -11,
        (AUSTIN, "PRCP", date(2020, 2, 29)): PRESUMED_ZERO,
    }
    with pytest.raises(DataError, match=r"line 4: .*cut off"):
        values(ACCESS[:-9])


@pytest.mark.parametrize("value", ["25.4", "1.00", "25"])
def test_an_export_with_the_same_header_is_refused_for_its_units(values, value):
    with pytest.raises(DataError, match=r"line 2: .*units"):
        values(ACCESS.replace("  254", value))
