"""The summary of each year of daily records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.rainfall.daily_arrays import MISSING, PRESUMED_ZERO, Years
from kmeans_pg.rainfall.multiday_totals import Totals
from kmeans_pg.tabular import days_in

MIN_DAYS = 330
MIN_DAYS_IN_A_MONTH = 15  # A gap of a whole month could hide the wet season.


def summarise(years: Years, totals: Totals | None = None) -> dict[str, NDArray[Any]]:
    """The columns of ghcnd.yearly, in millimetres and degrees. NaN and masked entries are NULL.

    Each month stands for its full length, so a gap does not tilt the year toward other seasons.
    Multi-day totals count in the means. If one could hold a day above the measured maximum, the
    year's maximum is unknown. To drop only the maxima that are certainly too low, or to put the
    total's daily mean in their place, would bias the return levels low.
    """
    days = years.days.reshape(-1, 12, 31)
    known, presumed = days > MISSING, days == PRESUMED_ZERO
    counts = known.sum(axis=2, dtype=np.int16)
    n_days, n_presumed = counts.sum(axis=1, dtype=np.int16), presumed.sum((1, 2), dtype=np.int16)
    measured = n_days > n_presumed
    complete = (n_days >= MIN_DAYS) & (counts.min(axis=1) >= MIN_DAYS_IN_A_MONTH) & measured

    amounts, multiday_total = days * (known & ~presumed), np.full(len(years), np.nan)
    if totals is not None:
        covered = ~np.isnan(totals.share).reshape(days.shape)
        amounts = np.where(covered, totals.share.reshape(days.shape), amounts)
        counts = (known | covered).sum(axis=2)
        multiday_total = np.fmax.reduce(totals.upper_bound, axis=1)
    maximum = years.days.max(axis=1)
    has_maximum = measured & ~(multiday_total > maximum)

    lengths = days_in(years.year[:, None], np.arange(1, 13)).astype(float)
    shares = lengths / lengths.sum(axis=1, keepdims=True)
    angles = 2 * np.pi * (shares.cumsum(axis=1) - shares / 2)
    monthly = amounts.sum(axis=2) / np.maximum(counts, 1) / 10
    mean = np.where(complete, (monthly * shares).sum(axis=1), np.nan)
    departures = (monthly - mean[:, None]) * shares

    month, day = np.divmod(years.days.argmax(axis=1), 31)
    months = (years.year.astype(int) - 1970) * 12 + month
    date = months.astype("M8[M]").astype("M8[D]") + day
    since_2000 = (date - np.datetime64("2000-01-01")).astype(np.int32)  # As PostgreSQL has dates.
    return {
        "n_days": n_days,
        "n_presumed": n_presumed,
        "complete": complete,
        "maximum": np.where(has_maximum, maximum / 10, np.nan),
        "maximum_on": np.ma.array(since_2000, mask=~has_maximum),
        "mean": mean,
        "cosine": (departures * np.cos(angles)).sum(axis=1),
        "sine": (departures * np.sin(angles)).sum(axis=1),
        "multiday_total": multiday_total / 10,
    }
