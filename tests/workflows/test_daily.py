"""Loading daily records, and the summaries that follow."""

import gzip
import math
import threading
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kmeans_pg.errors import DataError, OptionError
from tests.daily_records import AUSTIN, as_csv, as_dly, days_of, year_of
from tests.station_lists import STATIONS, noaa_list

MAY = date(2020, 5, 17)
LIST = noaa_list([(f"USW0000000{n}", *STATIONS[0][1:]) for n in (1, 2, 3)])


@pytest.fixture
def load(db, tmp_path):
    def load(*contents, **options):
        paths = [tmp_path / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return db.load(*paths, **options)

    return load


def rain(day, value, m="", q=""):
    return {(AUSTIN, "PRCP", day): (value, m, q)}


def maxima(sql):
    return {row.year: row.rain for row in sql("SELECT * FROM ghcnd.annual_maxima")}


def test_loading_again_writes_nothing_whatever_the_format(load, sql):
    records = year_of(2020) | rain(MAY, 1234)
    assert load(as_dly(records)).added == 1
    written = sql("SELECT xmin::text FROM ghcnd.daily_years")
    again = load(as_csv(records), as_dly(records))
    assert (again.read, again.added, again.changed) == (2, 0, 0)
    assert str(again) == "ghcnd.daily: 1 station read, 0 added, 0 changed."
    assert sql("SELECT xmin::text FROM ghcnd.daily_years") == written
    assert sql("SELECT * FROM ghcnd.annual_maxima") == [(AUSTIN, 2020, 123.4, MAY, 366, 0)]
    assert sql("SELECT date, value FROM ghcnd.daily WHERE value > 0") == [(MAY, 123.4)]


def test_a_load_counts_stations_and_not_their_years(load):
    for years, said in ((2019, 2020), "1 added, 0 changed"), ((2021, 2022), "0 added, 1 changed"):
        report = load(as_dly(year_of(years[0]) | year_of(years[1])))
        assert str(report) == f"ghcnd.daily: 1 station read, {said}."


def test_a_later_file_changes_only_the_days_that_it_covers(load, sql):
    load(as_dly(year_of(2019, 10) | year_of(2020, 20) | rain(MAY, 900)))
    assert load(as_csv(rain(date(2020, 1, 1), 500)), sync=True).changed == 1
    assert maxima(sql) == {2019: 1, 2020: 90}
    load(as_csv(rain(MAY, 900, q="S")))  # NOAA has since found it to be wrong.
    assert maxima(sql) == {2019: 1, 2020: 50}
    assert sql.value("SELECT count(*) FROM ghcnd.daily") == 365 + 365
    assert sql.value("SELECT wettest_day FROM ghcnd.climate") == 25.5


def test_one_bad_file_loads_nothing(load, sql):
    with pytest.raises(DataError, match="cut off"):
        load(LIST, as_dly(year_of(2019)), as_dly(year_of(2020))[:-50])
    assert not sql("SELECT id FROM ghcnd.yearly UNION SELECT id FROM ghcnd.stations")


def test_a_year_counts_with_330_days_15_in_each_month_and_one_measured(load, sql):
    def without(year, gaps):
        return {key: cell for key, cell in year_of(year, 5).items() if key[2] not in gaps}

    def presumed(year):
        return dict.fromkeys(year_of(year), (0, "P", ""))

    load(
        as_dly(
            without(2001, days_of(2001)[::10][:35])
            | without(2002, days_of(2002)[::10][:36])
            | without(2003, days_of(2003)[:16])
            | without(2004, days_of(2004)[:17])
            | presumed(2005)
            | rain(date(2005, 7, 4), 70)
            | presumed(2006)
        )
    )
    assert maxima(sql) == {2001: 0.5, 2003: 0.5, 2005: 7}
    assert sql.value("SELECT n_presumed FROM ghcnd.annual_maxima WHERE year = 2005") == 364


def test_the_climate_is_that_of_the_weather_that_was_made_up(load, sql, caplog):
    def wave(mean):
        return lambda day: round(mean - 100 * math.cos(day.timetuple().tm_yday * math.tau / 365))

    load(
        LIST,
        as_dly(
            year_of(2001, lambda day: 100 * (day.month == 4))
            | year_of(2001, wave(250), element="TMAX")
            | year_of(2001, wave(130), element="TMIN")
            | year_of(2002, 400, element="TMAX")  # Without TMIN it has no say.
            | year_of(2001, 20, id="USW00000002")
            | year_of(2001, 0, id="USW00000003")
            | {("USW00000099", "TMAX", MAY): (300, "", "")}
        ),
    )
    spring, even, desert, unlisted = sql("SELECT * FROM ghcnd.climate ORDER BY id")
    assert (spring.rain_years, spring.temperature_years, spring.wettest_day) == (1, 1, 10)
    assert spring.annual_rain == pytest.approx(300, rel=1e-3)
    angle = math.tau * 105 / 365
    season = spring.seasonality, spring.season_cos, spring.season_sin
    assert season == pytest.approx((1, math.cos(angle), math.sin(angle)), abs=1e-3)
    warmth = spring.temperature, spring.daily_range, spring.annual_range
    assert warmth == pytest.approx((19, 12, 20), rel=0.015)
    assert (even.annual_rain, even.seasonality) == pytest.approx((730.5, 0))
    assert (desert.annual_rain, desert.seasonality, even.temperature) == (0, None, None)
    assert (unlisted.rain_years, unlisted.geom, bool(spring.geom)) == (0, None, True)
    assert "not in ghcnd.stations: 1, such as USW00000099" in caplog.text


@pytest.fixture
def mirror(tmp_path_factory, monkeypatch):
    """The folder of a mirror on loopback. Stations 1 and 2 have 30 years; only 1 and 3 a file."""
    folder = tmp_path_factory.mktemp("mirror")
    (folder / "all").mkdir()
    files = {
        "ghcnd-stations.txt": LIST,
        "ghcnd-inventory.txt": b"".join(
            b"USW0000000%d  30.1831  -97.6800 PRCP %d 2020\n" % pair
            for pair in enumerate([1991, 1950, 1992], 1)
        ),
        "ghcnd-countries.txt": b"US United States\n",
        "ghcnd-states.txt": b"TX TEXAS\n",
        f"all/{AUSTIN}.dly": as_dly(year_of(2020)),
        "all/USW00000003.dly": as_dly(year_of(2020, id="USW00000003")),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("KMEANS_PG_NOAA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def test_a_filter_picks_the_records_to_download(mirror, cli, sql):
    result = cli("load", "--download", "--where", "rain_years >= 30 AND id LIKE 'US%' -- long")
    assert sql.column("SELECT id FROM ghcnd.climate") == [AUSTIN]
    assert "USW00000002" in result.stderr


def test_a_mirror_may_have_only_by_station_files(mirror, db, sql):
    (mirror / "by_station").mkdir()
    (mirror / f"all/{AUSTIN}.dly").unlink()
    (mirror / f"by_station/{AUSTIN}.csv.gz").write_bytes(gzip.compress(as_csv(year_of(2020))))
    db.load(download=True, where="rain_years > 0")
    assert sql.column("SELECT id FROM ghcnd.climate ORDER BY id") == [AUSTIN, "USW00000003"]


def test_a_download_that_finds_no_records_says_why(mirror, db, sql):
    with pytest.raises(DataError, match="selects no station"):
        db.load(download=True, where="rain_years > 500")
    with pytest.raises(DataError, match="none of the"):
        db.load(download=True, where="rain_years > 50")
    (mirror / "all/USW00000003.dly").write_text("<html>Sign in</html>")
    with pytest.raises(DataError, match="web page"):
        db.load(download=True, where="rain_years > 0")
    assert not sql("SELECT FROM ghcnd.climate")


@pytest.mark.parametrize("where", ["rain > 3", "true); DELETE FROM ghcnd.states; SELECT (1", " "])
def test_a_bad_filter_is_refused_before_any_download(mirror, db, sql, where):
    with pytest.raises(OptionError, match="--where"):
        db.load(download=True, where=where)
    assert not sql("SELECT FROM ghcnd.stations")


def test_a_filter_needs_a_download(load):
    with pytest.raises(OptionError, match="--where goes with --download"):
        load(as_dly(year_of(2020)), where="true")
