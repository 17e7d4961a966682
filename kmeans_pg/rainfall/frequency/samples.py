"""L-moments of records, real and simulated."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from kmeans_pg.rainfall.frequency.distributions import GrowthCurve
from kmeans_pg.records import Floats

_VALUES_AT_ONCE = 1 << 18
_PER_UNIT, _MAX_SCORE = 256, 7  # Of the normal scores at which a simulated curve is tabulated.


def lmoments(ordered: Floats) -> Floats:
    """Unbiased l1 to l4 of samples (..., n) that are sorted along the last axis: (..., 4)."""
    n = ordered.shape[-1]
    factors = (np.arange(n)[:, None] - np.arange(3)) / (n - 1 - np.arange(3))
    weighted = np.cumprod(np.column_stack([np.ones(n), factors]), axis=1) / n
    legendre = np.array([[1, -1, 1, -1], [0, 2, -6, 12], [0, 0, 6, -30], [0, 0, 0, 20]])
    return ordered @ (weighted @ legendre)


def ratios(moments: Floats) -> Floats:
    """L-CV, L-skewness and L-kurtosis (3, ...) from L-moments (..., 4)."""
    l1, l2, l3, l4 = np.moveaxis(moments, -1, 0)
    return np.array([l2 / l1, l3 / l2, l4 / l2])


def simulate(
    curve: GrowthCurve,
    n: NDArray[Any],
    count: int,
    rng: np.random.Generator,
    correlation: float = 0,
) -> Floats:
    """L-moments (count, stations, 4) of regions whose stations have n years of one curve.

    The records end in the same year, and their normal scores have this correlation. Time grows
    with count times the sum of n, and memory only as the result does.
    """
    table = curve.at_score(np.arange(-_MAX_SCORE, _MAX_SCORE, 1 / _PER_UNIT) + 0.5 / _PER_UNIT)
    shared = rng.normal(0, np.sqrt(correlation), (count, n.max()))
    moments = np.empty((count, len(n), 4))
    for years in np.unique(n):
        alike = np.flatnonzero(n == years)
        step = max(1, _VALUES_AT_ONCE // (count * years))
        for stations in np.split(alike, range(step, len(alike), step)):
            scores = rng.normal(0, np.sqrt(1 - correlation), (count, len(stations), years))
            scores += shared[:, None, :years]
            indices = np.sort(((scores + _MAX_SCORE) * _PER_UNIT).astype(np.int32))
            moments[:, stations] = lmoments(table.take(indices, mode="clip"))
    return moments


def mean_correlation(years: Sequence[NDArray[Any]], values: Sequence[Floats]) -> float:
    """The correlation of normal scores, over every year that any two stations share.

    A year's products sum to (the square of the sum - the sum of squares), so no pair is visited.
    """
    scores = np.concatenate([_normal_scores(record) for record in values])
    year = np.concatenate(years)
    stations = np.bincount(year)
    products = (np.bincount(year, scores) ** 2).sum() - (scores**2).sum()
    return float(np.clip(products / max(1, stations @ (stations - 1)), 0, 0.99))


def _normal_scores(record: Floats) -> Floats:
    ordered = np.sort(record)
    middle = ordered.searchsorted(record, "left") + ordered.searchsorted(record, "right")
    scores = special.ndtri(middle / (2 * len(record)))
    return (scores - scores.mean()) / scores.std()
