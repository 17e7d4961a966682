"""docs/regions.md on the Texas records, checked against pandas."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

PAGE = (Path(__file__).parents[2] / "docs/regions.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def rain_in_dly(path):
    lines = pd.read_csv(path, header=None, names=["line"]).line
    lines = lines[lines.str[17:21].isin(["PRCP", "MDPR"])]
    return pd.concat(
        pd.DataFrame(
            {
                "id": lines.str[:11],
                "element": lines.str[17:21],
                "date": lines.str[11:17] + f"{day:02}",
                "value": lines.str[start : start + 5].astype(int),
                "m": lines.str[start + 5],
                "q": lines.str[start + 6],
            }
        ).query("value != -9999 and q == ' '")
        for day, start in enumerate(range(21, 269, 8), 1)
    )


def rain_in_csv(path):
    names = ["id", "date", "element", "value", "m", "q", "s", "time"]
    table = pd.read_csv(path, names=names, dtype=dict.fromkeys(["date", *"mqs"], str))
    return table[table.element.isin(["PRCP", "MDPR"]) & table.q.isna()]


def annual_maxima(rain):
    rain = rain.assign(year=rain.date.str[:4].astype(int), month=rain.date.str[4:6])
    days = rain[rain.element == "PRCP"]
    years = days.assign(measured=days.m != "P").groupby(["id", "year"])
    months = days.groupby(["id", "year", "month"]).size().unstack(fill_value=0)
    complete = (years.size() >= 330) & (months.min(axis=1) >= 15) & years.measured.any()
    maxima = years.value.max()
    is_known = maxima == rain.groupby(["id", "year"]).value.max()[maxima.index]
    return (maxima[complete & is_known] / 10).to_dict()


def stored_maxima(sql):
    return {(row.id, row.year): row.rain for row in sql("SELECT * FROM ghcnd.annual_maxima")}


def test_the_tutorial_goes_from_files_to_return_levels(data, cli, sql, tmp_path, monkeypatch):
    (tmp_path / "ghcnd-stations.txt").symlink_to(data / "ghcnd/ghcnd-stations-2024.txt.gz")
    (tmp_path / "daily").symlink_to(data / "ghcnd/daily")
    monkeypatch.chdir(tmp_path)
    shown = ""
    download, *steps = blocks("sh")
    assert "--download" in download
    from_files = re.search(r"`(kmeans-pg load ghcnd.*?)`", PAGE)[1]
    for line in [from_files, *"".join(steps).replace("\\\n", "").splitlines()]:
        program, *arguments = shlex.split(line, comments=True)
        assert program == "kmeans-pg"
        shown += cli(*arguments).stdout
    assert blocks("text")[0].splitlines()[0] in shown
    assert all(sql(query) for query in blocks("sql"))

    wettest, *_, driest = levels = sql("""
        SELECT rain, ST_X(geom) AS longitude FROM kmeans.return_levels
        WHERE return_period = 100 AND algorithm = 'kmeans' AND is_current ORDER BY rain DESC""")
    assert len(levels) == 46
    assert wettest.longitude > -96 and driest.longitude < -102  # The Gulf coast and the desert.
    assert wettest.rain > 2 * driest.rain

    rain = pd.concat(map(rain_in_dly, (data / "ghcnd/daily").iterdir()))
    assert stored_maxima(sql) == annual_maxima(rain)
    totals = rain.groupby(["id", rain.date.str[:4].astype(int)]).value.sum() / 10
    complete = sql("SELECT id, year FROM ghcnd.yearly WHERE element = 'PRCP' AND complete")
    means = totals[list(map(tuple, complete))].groupby("id").mean().to_dict()
    assert dict(sql("SELECT id, annual_rain FROM ghcnd.climate")) == pytest.approx(means, rel=0.03)


def test_the_maxima_of_noaas_csv_files_equal_those_of_pandas(data, db, sql):
    db.load(data / "ghcnd/daily-csv")
    expected = annual_maxima(pd.concat(map(rain_in_csv, (data / "ghcnd/daily-csv").iterdir())))
    assert len(expected) > 50
    assert stored_maxima(sql) == expected
