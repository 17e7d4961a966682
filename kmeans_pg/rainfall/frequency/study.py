"""From a cluster's annual maxima to all that is stored of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kmeans_pg.rainfall.frequency import bounds, samples
from kmeans_pg.rainfall.frequency.region import regional_frequency, untestable_reason
from kmeans_pg.records import Floats

MIN_YEARS = 10
RETURN_PERIODS = (2, 5, 10, 25, 50, 100)

Row = dict[str, Any]


def is_usable(maxima: Sequence[float]) -> bool:
    """Whether a station's record has L-moment ratios worth pooling."""
    return len(maxima) >= MIN_YEARS and min(maxima) < max(maxima)


def analyse_region(
    years: Sequence[Sequence[int]], maxima: Sequence[Sequence[float]], seed: int
) -> Row:
    """A region's row, with its `fits`, its `growth_curve`, and `stations` in the order given."""
    records = [np.array(record) for record in maxima]
    n = np.array(list(map(len, records)), int)
    moments = np.array([samples.lmoments(np.sort(record)) for record in records]).reshape(-1, 4)
    mean, (t, t3, t4) = moments[:, 0], samples.ratios(moments)
    stations = {"n_years": n, "mean": mean, "t": t, "t3": t3, "t4": t4}
    counts = {"n_stations": len(n), "n_years": int(n.sum())}
    if reason := untestable_reason(n, t3):
        return counts | {"verdict": reason, "stations": _rows(**stations)}

    region = regional_frequency(n, mean, t, t3, t4, seed)
    correlation = samples.mean_correlation(list(map(np.array, years)), records)
    growth, levels = bounds.return_levels(region, np.array(RETURN_PERIODS), correlation, seed)
    return counts | {
        "verdict": region.verdict,
        **dict(zip(("t", "t3", "t4"), region.ratios.tolist(), strict=True)),
        **region.heterogeneity._asdict(),
        "distribution": region.distribution,
        "correlation": correlation,
        "fits": [
            {"distribution": family, "z": region.goodness_of_fit[family], "t4": curve.t4}
            | {"location": curve.location, "scale": curve.scale, "shape": curve.shapes[0]}
            for family, curve in region.curves.items()
        ],
        "growth_curve": _by_period("growth", growth),
        "stations": _rows(
            **stations,
            discordancy=region.discordancy,
            discordant=region.discordant,
            return_levels=[_by_period("rain", own) for own in levels.swapaxes(0, 1)],
        ),
    }


def _by_period(name: str, bounded: Floats) -> list[Row]:
    estimate, lower, upper = np.where(np.isnan(bounded), np.array(None), bounded)
    return _rows(return_period=RETURN_PERIODS, **{name: estimate}, lower=lower, upper=upper)


def _rows(**columns: Any) -> list[Row]:
    values = (np.asarray(column).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
