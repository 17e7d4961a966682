"""The rain that was reported only as a total over several days."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.rainfall.daily_arrays import (
    MAX_TOTAL_DAYS,
    MISSING,
    RAIN_ELEMENTS,
    SLOTS,
    Days,
    Years,
)
from kmeans_pg.records import Floats
from kmeans_pg.tabular import days_in


class Totals(NamedTuple):
    """Tenths of a mm for each day. NaN where no total covers the day."""

    share: Floats  # Its equal share of the total, for means.
    upper_bound: Floats  # The most that it can have had.


def spread(rain: Years, records: Years) -> Totals:
    """The totals (n, SLOTS) of n rows of PRCP.

    `records` has these rows, and their stations' PRCP, MDPR and DAPR of the same and adjacent
    years, since a total may cover New Year. Both are sorted by station.
    """
    found = np.full((2, *rain.days.shape), np.nan)
    for id_ in np.unique(rain.id):
        own = records[records.id.searchsorted(id_) : records.id.searchsorted(id_, "right")]
        years = np.arange(own.year.min() - 1, own.year.max() + 1)
        grids = np.full((len(RAIN_ELEMENTS), len(years), SLOTS), MISSING, np.int16)
        for grid, element in zip(grids, RAIN_ELEMENTS, strict=True):
            rows = own[own.element == element]
            grid[rows.year - years[0]] = rows.days
        lengths = days_in(years[:, None], np.arange(1, 13))
        exists = (np.arange(31) < lengths[..., None]).reshape(-1, SLOTS)
        totals = np.full((2, *exists.shape), np.nan)
        totals[0, exists], totals[1, exists] = _spread_series(*(grid[exists] for grid in grids))
        wanted = slice(rain.id.searchsorted(id_), rain.id.searchsorted(id_, "right"))
        found[:, wanted] = totals[:, rain.year[wanted] - years[0]]
    return Totals(*found)


def _spread_series(prcp: Days, mdpr: Days, dapr: Days) -> Totals:
    """The totals of consecutive days. MDPR and DAPR stand on the last day that they cover."""
    found = Totals(*np.full((2, len(prcp)), np.nan))
    measured = prcp >= 0  # A presumed zero is not: the total may hold that day's rain.
    end = 0
    for last in np.flatnonzero(mdpr >= 0).tolist():
        start = max(end, last + 1 - (int(dapr[last]) if dapr[last] > 0 else MAX_TOTAL_DAYS))
        if dapr[last] <= 0 and len(earlier := np.flatnonzero(measured[start:last])):
            start += earlier[-1] + 1  # With no count of days, it runs from the last measurement.
        end = last + 1
        days = np.arange(start, end)
        unknown = days[~measured[days]]
        rest = int(mdpr[last]) - int(prcp[days].sum(where=measured[days]))
        if not len(unknown) and rest > len(days):  # The daily values fall short beyond rounding.
            unknown, rest = days, int(mdpr[last])
        if len(unknown) and rest >= 0:
            found.share[unknown], found.upper_bound[unknown] = rest / len(unknown), rest
    return found
