"""Return levels, with error bounds by simulation (Hosking and Wallis 1997, section 6.4)."""

import numpy as np

from kmeans_pg.rainfall.frequency import samples
from kmeans_pg.rainfall.frequency.distributions import FAMILIES, fit
from kmeans_pg.rainfall.frequency.region import SIMULATIONS, RegionalFrequency
from kmeans_pg.records import Floats

COVERAGE = 0.9

_TAILS = (1 + COVERAGE) / 2, (1 - COVERAGE) / 2  # An estimate that ran high gives the lower bound.


def return_levels(
    region: RegionalFrequency, periods: Floats, correlation: float, seed: int
) -> tuple[Floats, Floats]:
    """Growth factors (3, periods) and levels (3, stations, periods): estimate, lower, upper.

    The estimation, with the choice of a distribution, is repeated on regions like this one: with
    its record lengths, its correlation between stations and its spread of L-CV. Leaving out the
    last two would make the bounds far too narrow.
    """
    rng = np.random.default_rng([seed, 1])
    curve = region.curves[region.distribution]
    moments = samples.simulate(curve, region.n, SIMULATIONS, rng, correlation)
    # Scaling a curve about its mean of 1 changes its L-CV, and no other ratio.
    variance = np.log1p((region.spread / region.ratios[0]) ** 2)
    scaling = rng.lognormal(-variance / 2, np.sqrt(variance), moments.shape[:2])
    moments *= scaling[..., None]
    moments[..., 0] += 1 - scaling
    t, t3, t4 = samples.ratios(moments) @ (region.n / region.n.sum())
    refits = [fit(family, t, t3) for family in FAMILIES]
    unbiased = t4 - (t4.mean() - curve.t4)
    best = np.argmin([np.abs(refit.t4 - unbiased) for refit in refits], axis=0)

    growth, levels = np.empty((3, len(periods))), np.empty((3, len(region.n), len(periods)))
    for index, probability in enumerate(1 - 1 / periods):
        factor = curve.quantile(probability)
        estimates = np.choose(best, [refit.quantile(probability) for refit in refits])
        errors = estimates[:, None] / (1 + scaling * (factor - 1))
        growth[:, index] = _bounded(factor, errors.ravel())
        levels[..., index] = _bounded(factor * region.mean, errors * moments[..., 0])
    return growth, levels


def _bounded(estimate: Floats, errors: Floats) -> Floats:
    """An estimate and its bounds, from simulated ratios of estimate to truth along axis 0."""
    tails = np.quantile(errors, _TAILS, axis=0)
    return np.array([estimate, *(estimate / np.where(tails > 0, tails, np.nan))])
