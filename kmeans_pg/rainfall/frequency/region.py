"""Hosking and Wallis's tests of one region, and its growth curve.

Regional Frequency Analysis: An Approach Based on L-Moments (1997), chapters 3 to 6.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from kmeans_pg.errors import DataError, OptionError, suggest
from kmeans_pg.options import read_argument, whole
from kmeans_pg.rainfall.frequency import samples
from kmeans_pg.rainfall.frequency.distributions import (
    FAMILIES,
    MAX_SKEWNESS,
    GrowthCurve,
    fit,
    fit_kappa,
)
from kmeans_pg.records import Floats

MIN_STATIONS = 5  # With fewer, every station has the same discordancy.
MAX_YEARS = 10_000
SIMULATIONS = 500
MAX_SIMULATIONS = 100_000


class Heterogeneity(NamedTuple):
    """How many standard deviations more its stations differ than a homogeneous region's would."""

    h1: float  # In L-CV.
    h2: float  # In L-CV and L-skewness.
    h3: float  # In L-skewness and L-kurtosis.


@dataclass(frozen=True)
class RegionalFrequency:
    """What the method says of a region. Arrays have an entry for each station."""

    n: NDArray[np.int64]
    mean: Floats
    ratios: Floats  # (3,): the region's L-CV, L-skewness and L-kurtosis.
    discordancy: Floats
    heterogeneity: Heterogeneity
    goodness_of_fit: dict[str, float]  # Z for glo, gev, gno, pe3 and gpa. Within 1.64 is a fit.
    curves: dict[str, GrowthCurve]
    kappa: GrowthCurve  # From which homogeneous regions were simulated.
    spread: float  # The standard deviation of L-CV that sampling does not explain.

    @property
    def discordant(self) -> NDArray[np.bool_]:
        """Which stations exceed the critical value: 3, and less below 15 stations."""
        count = len(self.n)
        f = special.fdtri(3, count - 4, 1 - 0.1 / count)
        return self.discordancy > min(3, (count - 1) * f / (count - 4 + 3 * f))

    @property
    def verdict(self) -> str:
        """H1 in words."""
        if self.heterogeneity.h1 < 1:
            return "acceptably homogeneous"
        return f"{'possibly' if self.heterogeneity.h1 < 2 else 'definitely'} heterogeneous"

    @property
    def distribution(self) -> str:
        """The family that fits best."""
        return min(self.goodness_of_fit, key=lambda family: abs(self.goodness_of_fit[family]))

    def growth_curve(self, probability: ArrayLike, distribution: str | None = None) -> Floats:
        """The multiples of a station's mean that are not exceeded with these probabilities."""
        family = distribution or self.distribution
        if family not in self.curves:
            raise OptionError(f'There is no distribution "{family}".', suggest(family, self.curves))
        return self.curves[family].quantile(probability)


def regional_frequency(
    n: ArrayLike,
    mean: ArrayLike,
    t: ArrayLike,
    t3: ArrayLike,
    t4: ArrayLike,
    seed: int = 0,
    *,
    simulations: int = SIMULATIONS,
) -> RegionalFrequency:
    """Test a region, from each station's years of record, mean, L-CV, L-skewness and L-kurtosis.

    Time grows with `simulations` times the sum of n.
    """
    seed = read_argument("seed", seed, whole(0, 2**64 - 1))
    simulations = read_argument("simulations", simulations, whole(2, MAX_SIMULATIONS))
    years, means, observed = _checked(n=n, mean=mean, t=t, t3=t3, t4=t4)
    weights = years / years.sum()
    regional = observed @ weights
    if reason := untestable_reason(years, observed[1]):
        raise DataError(
            f"The region cannot be tested: {reason}.",
            f"It needs {MIN_STATIONS} stations or more, and an L-skewness within ±{MAX_SKEWNESS}.",
        )
    kappa = fit_kappa(*regional)
    rng = np.random.default_rng(seed)
    simulated = samples.ratios(samples.simulate(kappa, years, simulations, rng))
    v_observed, v_simulated = _dispersion(observed, weights), _dispersion(simulated, weights)
    heterogeneity = (v_observed - v_simulated.mean(axis=1)) / v_simulated.std(axis=1, ddof=1)

    curves = {family: fit(family, *regional[:2]) for family in FAMILIES}
    kurtosis = simulated[2] @ weights
    # Equation 5.3: against the region's t4, even where the simulated curve could not match it.
    bias = kurtosis.mean() - regional[2]
    unbiased = regional[2] - bias
    z = {name: float((c.t4 - unbiased) / kurtosis.std(ddof=1)) for name, c in curves.items()}
    return RegionalFrequency(
        n=years,
        mean=means,
        ratios=regional,
        discordancy=_discordancy(observed),
        heterogeneity=Heterogeneity(*heterogeneity.tolist()),
        goodness_of_fit=z,
        curves=curves,
        kappa=kappa,
        spread=float(np.sqrt(max(0, v_observed[0] ** 2 - np.mean(v_simulated[0] ** 2)))),
    )


def untestable_reason(n: NDArray[Any], t3: Floats) -> str | None:
    """Why a region cannot be tested, if so."""
    if len(n) < MIN_STATIONS:
        return "too few stations"
    return "too skewed" if abs(np.average(t3, weights=n)) > MAX_SKEWNESS else None


def _discordancy(ratios: Floats) -> Floats:
    """D is a multiple of a station's leverage, which singular vectors give even at low rank."""
    vectors, lengths, _ = np.linalg.svd(ratios.T - ratios.mean(axis=1), full_matrices=False)
    return len(vectors) / 3 * (vectors[:, lengths > 1e-9] ** 2).sum(axis=1)


def _dispersion(ratios: Floats, weights: Floats) -> Floats:
    """V1, V2 and V3 (3, ...) of regions' ratios (3, ..., stations)."""
    t, t3, t4 = (ratios - (ratios @ weights)[..., None]) ** 2
    return np.array([np.sqrt(t @ weights), np.sqrt(t + t3) @ weights, np.sqrt(t3 + t4) @ weights])


def _checked(**given: ArrayLike) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The years, the means and the ratios (3, stations)."""
    try:
        table = np.array(list(given.values()), float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2:
        raise DataError("n, mean, t, t3 and t4 must each have one number for each station.")
    n, mean, t, t3, t4 = table
    rules = (
        ((n >= 4) & (n <= MAX_YEARS) & (n == n.round()), f"whole years, from 4 to {MAX_YEARS:,}"),
        ((mean > 0) & np.isfinite(mean), "a number above 0"),
        ((t > 0) & (t <= 1 + 1e-9), "an L-CV (l2 / l1), from 0 to 1"),
        (np.abs(t3) <= 1 + 1e-9, "an L-skewness (l3 / l2), from -1 to 1"),
        (np.abs(t4) <= 1.5, "an L-kurtosis (l4 / l2)"),  # That of a short sample can be -1.5.
    )
    for name, values, (good, wanted) in zip(given, table, rules, strict=True):
        if not good.all():
            raise DataError(f"{name}[{good.argmin()}] is {values[good.argmin()]:g}, not {wanted}.")
    return n.astype(np.int64), mean, table[2:]
