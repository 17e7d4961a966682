"""Daily records in NOAA's formats, from {(id, element, date): (value, M flag, Q flag)}."""

from datetime import date, timedelta

import numpy as np

AUSTIN = "USW00000001"


def days_of(year):
    first = date(year, 1, 1)
    return [first + timedelta(day) for day in range((date(year + 1, 1, 1) - first).days)]


def year_of(year, value=0, id=AUSTIN, element="PRCP"):
    """Every day of a year. `value` is in tenths, or a function of the date."""
    at = value if callable(value) else lambda _: value
    return {(id, element, day): (at(day), "", "") for day in days_of(year)}


def as_csv(records):
    return "".join(
        f"{id},{day:%Y%m%d},{element},{value},{m},{q},7,0700\n"
        for (id, element, day), (value, m, q) in records.items()
    ).encode()


def as_dly(records):
    months = {}
    for (id, element, day), (value, m, q) in records.items():
        cells = months.setdefault(f"{id}{day:%Y%m}{element}", ["-9999   "] * 31)
        cells[day.day - 1] = f"{value:5}{m:1}{q:1}7"
    return "".join(f"{key}{''.join(cells)}\n" for key, cells in months.items()).encode()


def stormy_years(id, storms, first_year=1980):
    """A .dly file of dry years, each with one storm of so many millimetres, on 1 June."""
    dry = {leap: as_dly(year_of(year, id=id)) for leap, year in ((True, 2000), (False, 2001))}
    lines = []
    for year, storm in enumerate(np.rint(10 * np.asarray(storms)), first_year):
        for month, line in enumerate(dry[year % 4 == 0].splitlines(), 1):
            first_day = b"%5d" % storm if month == 6 else line[21:26]
            lines.append(b"%s%d%s%s%s\n" % (line[:11], year, line[15:21], first_day, line[26:]))
    return b"".join(lines)


def with_total(records, last, value, n_days, id=AUSTIN, q=""):
    """These records, with the rain of the days up to `last` reported only as one total."""
    covered = {(id, "PRCP", last - timedelta(back)) for back in range(n_days)}
    total = {(id, "MDPR", last): (value, "", q), (id, "DAPR", last): (n_days, "", "")}
    return {key: cell for key, cell in records.items() if key not in covered} | total
