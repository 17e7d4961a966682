"""The distributions of regional frequency analysis, fitted by their L-moments.

Each is known only by its quantile function, written in terms of the normal score z of a
probability. Its L-moments are then integrals against the normal density, for which evenly spaced
nodes converge very fast, with no special case where a shape is 0. Parameters are those of Hosking
and Wallis (1997), appendix A.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from kmeans_pg.records import Floats

MAX_SKEWNESS = 0.8  # Of an L-skewness that every family can fit.

_STEP = 0.25
_NODES = np.arange(-24, 24 + _STEP, _STEP)  # Wide enough for a tail whose mean barely exists.
_WEIGHTS = (
    special.eval_sh_legendre(np.arange(4), special.ndtr(_NODES)[:, None])
    * (np.exp(-(_NODES**2) / 2) * _STEP / np.sqrt(2 * np.pi))[:, None]
)


def _kappa(z: Any, k: Any, h: Any) -> Floats:
    log_probability = special.log_ndtr(z)
    return -special.boxcox(-log_probability * special.exprel(h * log_probability), k)


def _generalised_normal(z: Any, k: Any) -> Floats:
    return z * special.exprel(-k * z)


def _pearson3(z: Any, skew: Any) -> Floats:
    # Below this skew the gamma's shape overflows, and the result is normal to six digits.
    skew = np.copysign(np.maximum(np.abs(skew), 1e-6), skew)
    shape = 4 / skew**2
    above = special.ndtr(-np.clip(z * np.sign(skew), -8, None))
    return (special.gammainccinv(shape, above) - shape) * skew / 2


# Each quantile function of (z, shape), and the shapes from least to most skewed.
FAMILIES: dict[str, tuple[Callable[[Any, Any], Floats], tuple[float, float]]] = {
    "glo": (partial(_kappa, h=-1), (0.9, -0.9)),
    "gev": (partial(_kappa, h=0), (3.5, -0.9)),
    "gno": (_generalised_normal, (2.5, -2.5)),
    "pe3": (_pearson3, (-8, 8)),
    "gpa": (partial(_kappa, h=1), (18, -0.9)),
}


@dataclass(frozen=True)
class GrowthCurve:
    """A growth curve: a distribution whose mean is 1. Arrays of parameters make many curves."""

    family: str  # A key of FAMILIES, or "kappa".
    location: Any
    scale: Any
    shapes: tuple[Any, ...]
    t4: Any  # Its L-kurtosis.

    def quantile(self, probability: ArrayLike) -> Floats:
        """The multiple of the mean that is not exceeded with this probability."""
        return self.at_score(special.ndtri(probability))

    def at_score(self, z: ArrayLike) -> Floats:
        standard: Callable[..., Floats]
        standard = _kappa if self.family == "kappa" else FAMILIES[self.family][0]
        return self.location + self.scale * standard(z, *self.shapes)


def fit(family: str, t: Any, t3: Any) -> GrowthCurve:
    """The curve of a family that has this L-CV and L-skewness, or one for each of many pairs."""
    shapes, (l1s, l2s, t3s, t4s) = _table(family)
    shape, l1, l2, t4 = (np.interp(t3, t3s, column) for column in (shapes, l1s, l2s, t4s))
    return GrowthCurve(family, 1 - t * l1 / l2, t / l2, (shape,), t4)


def fit_kappa(t: float, t3: float, t4: float) -> GrowthCurve:
    """The kappa curve that has these ratios, or comes nearest.

    Above the generalised logistic's L-kurtosis there is none, and that distribution is used.
    """

    def residuals(shapes: Floats) -> Floats:
        return _ratios(_kappa(_NODES, *shapes))[2:] - (t3, t4)

    shapes = -t3, -1.0
    if t4 < (1 + 5 * t3**2) / 6:
        start = fit("gev", t, t3).shapes[0], 0.1
        with np.errstate(all="ignore"):  # The solver backs away from shapes that overflow.
            shapes = tuple(optimize.least_squares(residuals, start, bounds=((-0.9, -1), (8, 8))).x)
    l1, l2, _, reached = _ratios(_kappa(_NODES, *shapes))
    return GrowthCurve("kappa", 1 - t * l1 / l2, t / l2, shapes, reached)


def _ratios(quantiles: Floats) -> Floats:
    """The mean, L-scale, L-skewness and L-kurtosis, from quantiles at the nodes."""
    l1, l2, l3, l4 = (quantiles @ _WEIGHTS).T
    return np.array([l1, l2, l3 / l2, l4 / l2])


@cache
def _table(family: str) -> tuple[Floats, Floats]:
    """Shapes and their L-moments, so that refitting thousands of simulations is a look-up."""
    standard, (first, last) = FAMILIES[family]
    shapes = np.sinh(np.linspace(np.arcsinh(first), np.arcsinh(last), 200))  # Dense near 0.
    return shapes, _ratios(standard(_NODES, shapes[:, None]))
