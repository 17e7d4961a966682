"""Rain that was reported as a total over several days (MDPR and DAPR)."""

from datetime import date, timedelta
from itertools import permutations, product

import numpy as np
import pytest

from tests.daily_records import AUSTIN, as_csv, as_dly, stormy_years, with_total, year_of
from tests.station_lists import STATIONS, noaa_list

JUNE = date(2001, 6, 10)


def showers(*years):
    """Dry years, each with 50 mm on 1 March."""
    records = {}
    for year in years:
        records |= year_of(year, lambda day: 500 * ((day.month, day.day) == (3, 1)))
    return records


def only(records, element=None, year=None):
    return {
        key: cell
        for key, cell in records.items()
        if element in (None, key[1]) and year in (None, key[2].year)
    }


def without_dapr(records):
    return {key: cell for key, cell in records.items() if key[1] != "DAPR"}


@pytest.fixture
def load(db, tmp_path):
    def load(content):
        (tmp_path / "records").write_bytes(content)
        return db.load(tmp_path / "records")

    return load


def years(sql):
    """Each complete year's maximum, if it has one, and its total, in mm."""
    rows = sql("""SELECT year, rain, round((mean * 365)::numeric, 6)::float8
                  FROM ghcnd.yearly LEFT JOIN ghcnd.annual_maxima USING (id, year)
                  WHERE complete""")
    return {year: (maximum, total) for year, maximum, total in rows}


@pytest.mark.parametrize("write", [as_dly, as_csv])
def test_a_year_has_a_maximum_only_if_no_total_could_hold_a_wetter_day(load, sql, write):
    def add(year, value, n_days=2, q=""):
        return with_total(showers(year), JUNE.replace(year), value, n_days, q=q)

    def day(year, number, value, m=""):
        return {(AUSTIN, "PRCP", date(year, 6, number)): (value, m, "")}

    cases = [
        (add(2001, 3000), (None, 350)),  # One of the two days had 150 mm or more.
        (add(2002, 501, 5), (None, 100.1)),  # It may have fallen in one day.
        (add(2003, 500), (50, 100)),
        (add(2005, 3000, q="L"), (50, 50)),
        (without_dapr(add(2006, 900, 3)), (None, 140)),
        (add(2007, 900) | day(2007, 9, 0, "P") | day(2007, 10, 0, "P"), (None, 140)),
        (add(2009, 900) | day(2009, 9, 600), (60, 140)),  # The other day had 30 mm.
        (add(2010, 901) | day(2010, 9, 600) | day(2010, 10, 300), (60, 140)),  # Rounded.
        (add(2011, 3000) | day(2011, 9, 0) | day(2011, 10, 0), (None, 350)),
        (add(2013, 25_000, 9), (None, 2550)),
    ]
    load(write({key: cell for records, _ in cases for key, cell in records.items()}))
    assert years(sql) == {min(records)[2].year: expected for records, expected in cases}
    assert sql.column("SELECT DISTINCT element FROM ghcnd.daily") == ["PRCP"]
    assert sql.column("SELECT DISTINCT element FROM ghcnd.yearly") == ["PRCP"]
    row = "SELECT maximum, maximum_on, multiday_total, n_days FROM ghcnd.yearly WHERE year = 2001"
    assert sql(row) == [(None, None, 300, 363)]


@pytest.mark.parametrize("has_dapr", [True, False])
def test_a_total_over_new_year_counts_in_both_years_in_any_order_of_files(load, sql, has_dapr):
    records = with_total(showers(2001, 2002, 2003), date(2003, 1, 1), 1200, 4)
    total = only(records, "MDPR") | (only(records, "DAPR") if has_dapr else {})
    files = [only(records, "PRCP", 2002), only(records, "PRCP", 2003), total]
    for order in permutations(files):
        sql("TRUNCATE ghcnd.daily_years, ghcnd.yearly")
        for part in (showers(2001), *order):
            load(as_csv(part))
        assert years(sql) == {2001: (50, 50), 2002: (None, 140), 2003: (None, 80)}


def test_loading_again_adds_the_totals_and_a_flag_takes_one_back(load, sql):
    def normals():
        return sql("SELECT rain_years, wettest_day, annual_rain FROM ghcnd.climate")[0]

    wet = {(AUSTIN, "PRCP", date(2002, 9, 9)): (700, "", "")}
    records = with_total(showers(2001, 2002) | wet, JUNE, 3000, 2)
    load(as_dly(only(records, "PRCP")))
    before = normals()
    assert before == pytest.approx((2, 60, 85), rel=1e-3)
    assert str(load(as_dly(records))) == "ghcnd.daily: 1 station read, 0 added, 1 changed."
    assert normals() == pytest.approx((2, 70, 235), rel=1e-3)
    assert str(load(as_csv(records))) == "ghcnd.daily: 1 station read, 0 added, 0 changed."
    load(as_csv({(AUSTIN, "MDPR", JUNE): (3000, "", "L")}))
    assert normals() == before


def test_every_maximum_is_the_true_one_wherever_the_totals_fall(load, sql):
    rng, records, truth = np.random.default_rng(0), {}, {}
    for id, year in product((AUSTIN, "USW00000002"), range(1997, 2005)):
        days = year_of(year, lambda _: int(rng.exponential(4) ** 2), id=id)
        wettest = max(days, key=days.get)
        truth[id, year] = days[wettest][0] / 10
        last = wettest[2] if year % 3 == 0 else date(year, rng.integers(1, 13), 15)
        n_days = min(last.day, int(rng.integers(2, 6)))
        total = sum(days[id, "PRCP", last - timedelta(back)][0] for back in range(n_days))
        records |= with_total(days, last, total, n_days, id)
    load(as_dly(records))
    found = {(row.id, row.year): row.rain for row in sql("SELECT * FROM ghcnd.annual_maxima")}
    assert found.items() <= truth.items()
    assert len(found) >= 8


def test_regions_use_only_the_known_maxima(db, load, sql):
    ids = [f"USW0000000{number}" for number in (1, 2)]
    load(noaa_list([(id, *station[1:]) for id, station in zip(ids, STATIONS, strict=False)]))
    load(b"".join(stormy_years(id, [20, *range(60, 71)], 2001) for id in ids))
    load(as_csv({(AUSTIN, "MDPR", JUNE): (3000, "", ""), (AUSTIN, "DAPR", JUNE): (2, "", "")}))
    db.run("rain", k=1, algorithms="kmeans")
    db.regions("rain")
    used = sql("SELECT n_years, mean FROM kmeans.region_stations ORDER BY source_id")
    assert used == [pytest.approx((11, 65)), pytest.approx((12, 61.25))]
