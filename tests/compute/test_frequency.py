import json

import numpy as np
import pytest
from scipy import integrate, special, stats

import kmeans_pg
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.rainfall.frequency import bounds, distributions, samples

# SciPy's own quantile functions. Its "genlogistic" is another distribution.
SCIPY = {
    "glo": lambda p, k: stats.kappa4.ppf(p, -1, k),
    "gev": stats.genextreme.ppf,
    "gno": lambda p, k: (1 - stats.lognorm.ppf(p if k < 0 else 1 - p, abs(k))) / k,
    "pe3": stats.pearson3.ppf,
    "gpa": lambda p, k: stats.genpareto.ppf(p, -k),
    "kappa": lambda p, k, h: stats.kappa4.ppf(p, h, k),
}


def scipy_quantile(curve, p):
    return curve.location + curve.scale * SCIPY[curve.family](p, *curve.shapes)


def integrated(curve):
    """The mean, L-CV, L-skewness and L-kurtosis by their definition."""

    def integrand(p, order):
        return scipy_quantile(curve, p) * special.eval_sh_legendre(order, p)

    l1, l2, l3, l4 = integrate.tanhsinh(integrand, 0, 1 - 1e-15, args=(np.arange(4),)).integral
    return l1, l2 / l1, l3 / l2, l4 / l2


def summarised(records):
    """The arguments of `regional_frequency`, by SciPy."""
    mean, l2, t3, t4 = stats.lmoment(records, axis=1)
    return np.full(len(records), records.shape[1]), mean, l2 / mean, t3, t4


def rainfall(rng, stations, years, scale=0.3, correlation=0):
    scores = np.sqrt(1 - correlation) * rng.normal(size=(stations, years))
    scores += np.sqrt(correlation) * rng.normal(size=years)
    return stats.genextreme.ppf(special.ndtr(scores), -0.1, 1, scale)


@pytest.fixture(scope="module")
def cascades(data):
    table = np.genfromtxt(data / "frequency/cascades.csv", delimiter=",", skip_header=1)
    return table.T[1:6], json.loads((data / "frequency/cascades-expected.json").read_text())


def test_the_published_discordancy_and_quantiles_are_reproduced(cascades):
    arrays, expected = cascades
    found = kmeans_pg.regional_frequency(*arrays)
    assert found.discordancy == pytest.approx(list(expected["D"].values()), abs=0.01)
    assert not found.discordant.any()
    assert found.ratios == pytest.approx(expected["regional_t_t3_t4"], abs=1e-4)
    kappa = found.kappa.location, found.kappa.scale, *found.kappa.shapes
    assert kappa == pytest.approx(expected["kappa"], abs=1e-3)
    assert {f: c.t4 for f, c in found.curves.items()} == pytest.approx(expected["t4_fit"], abs=1e-3)
    for family in ("gno", "pe3"):
        quantiles = found.growth_curve(expected["quantiles"]["F"], family)
        assert quantiles == pytest.approx(expected["quantiles"][family], abs=0.002)


def test_the_published_h_and_z_are_within_simulation_error(cascades):
    arrays, expected = cascades
    runs = [kmeans_pg.regional_frequency(*arrays, seed=seed) for seed in range(20)]
    ours = np.array([[*run.heterogeneity, *run.goodness_of_fit.values()] for run in runs])
    published = [*expected["H"], *expected["Z"].values()]
    assert (np.abs(ours.mean(axis=0) - published) < 3 * ours.std(axis=0)).all()
    assert {run.verdict for run in runs} == {"acceptably homogeneous"}


@pytest.mark.parametrize("family", distributions.FAMILIES)
@pytest.mark.parametrize("t3", [-0.3, 0.01, 0.17, 0.5])
def test_a_fitted_curve_has_the_l_moments_that_were_asked_for(family, t3):
    curve = distributions.fit(family, 0.2, t3)
    assert integrated(curve) == pytest.approx([1, 0.2, t3, curve.t4], abs=3e-4)
    p = np.array([0.01, 0.5, 0.99])
    assert curve.quantile(p) == pytest.approx(scipy_quantile(curve, p))


@pytest.mark.parametrize("family", distributions.FAMILIES)
def test_every_family_reaches_the_greatest_skewness(family):
    t3s = distributions._table(family)[1][2]
    assert (np.diff(t3s) > 0).all()
    assert min(-t3s[0], t3s[-1]) > distributions.MAX_SKEWNESS


@pytest.mark.parametrize(
    ("t3", "t4"), [(0.2, 0.16), (0, 0), (0.45, 0.32), (-0.2, 0.1), (0.3, 0.05)]
)
def test_the_kappa_matches_all_four_l_moments(t3, t4):
    curve = distributions.fit_kappa(0.2, t3, t4)
    assert integrated(curve) == pytest.approx([1, 0.2, t3, t4], abs=1e-4)


def test_above_every_kappa_the_logistic_is_used():
    assert integrated(distributions.fit_kappa(0.2, 0.2, 0.4)) == pytest.approx([1, 0.2, 0.2, 0.2])


@pytest.mark.parametrize("t4", [0.18, 0.21, 0.25])  # The logistic has 0.185, and no kappa more.
def test_z_measures_the_bias_against_the_regions_own_kurtosis(t4):
    """Hosking and Wallis's equations 5.3 to 5.6, with SciPy's samples and L-moments."""
    found = kmeans_pg.regional_frequency(*np.tile([50, 80, 0.2, 0.15, t4], (8, 1)).T)
    records = scipy_quantile(found.kappa, np.random.default_rng(6).random((500, 8, 50)))
    simulated = stats.lmoment(records.reshape(-1, 50), 4, axis=1).reshape(500, 8).mean(axis=1)
    bias, deviation = np.mean(simulated - t4), simulated.std(ddof=1)
    expected = {name: (curve.t4 - t4 + bias) / deviation for name, curve in found.curves.items()}
    assert found.goodness_of_fit == pytest.approx(expected, rel=0.1, abs=0.2)


@pytest.mark.parametrize("years", [4, 5, 120])
def test_sample_l_moments_equal_scipys(years):
    records = rainfall(np.random.default_rng(years), 3, years)
    expected = stats.lmoment(records, axis=1, standardize=False).T
    assert samples.lmoments(np.sort(records)) == pytest.approx(expected)


def test_h_is_standard_for_homogeneous_regions_and_high_for_mixed_ones():
    rng = np.random.default_rng(0)
    regions = [summarised(rainfall(rng, 10, 30)) for _ in range(60)]
    h1 = [kmeans_pg.regional_frequency(*r, simulations=100).heterogeneity.h1 for r in regions]
    assert np.mean(h1) == pytest.approx(0, abs=0.35)
    assert np.std(h1) == pytest.approx(1, abs=0.3)
    mixed = np.vstack([rainfall(rng, 5, 60, 0.15), rainfall(rng, 5, 60, 0.4)])
    assert kmeans_pg.regional_frequency(*summarised(mixed)).verdict == "definitely heterogeneous"


def test_an_odd_station_is_discordant_and_equal_ones_are_not():
    records = rainfall(np.random.default_rng(1), 20, 80)
    records[7] = records[7] ** 3
    found = kmeans_pg.regional_frequency(*summarised(records))
    assert found.discordant[7]
    assert found.discordancy.mean() == pytest.approx(1)
    assert not kmeans_pg.regional_frequency(*summarised(records[[0] * 7])).discordancy.any()


def test_the_seed_alone_decides_the_result():
    arrays = summarised(rainfall(np.random.default_rng(2), 6, 30))
    first, again, other = (kmeans_pg.regional_frequency(*arrays, seed=s) for s in (1, 1, 2))
    assert first.heterogeneity == again.heterogeneity != other.heterogeneity


def test_the_correlation_between_stations_is_recovered_from_shared_years():
    records = rainfall(np.random.default_rng(3), 8, 900, correlation=0.4)
    years = [np.arange(30 * station, 900) for station in range(8)]
    values = [record[kept] for record, kept in zip(records, years, strict=True)]
    assert samples.mean_correlation(years, values) == pytest.approx(0.4, abs=0.04)


def test_the_bounds_hold_the_true_level_about_nine_times_in_ten():
    rng, hits = np.random.default_rng(4), []
    for seed in range(60):
        scales = 0.3 * rng.lognormal(0, 0.15, (10, 1))
        records = rainfall(rng, 10, 40, scales, correlation=0.3)
        region = kmeans_pg.regional_frequency(*summarised(records), simulations=100)
        correlation = samples.mean_correlation([np.arange(40)] * 10, records)
        _, (_, lower, upper) = bounds.return_levels(region, np.array([2, 100]), correlation, seed)
        truth = stats.genextreme.ppf([0.5, 0.99], -0.1, 1, scales)
        hits.append((lower < truth) & (truth < upper))
    assert np.mean(hits, axis=(0, 1)) == pytest.approx([0.9, 0.9], abs=0.06)


GOOD = {"n": [30] * 5, "mean": [80] * 5, "t": [0.2] * 5, "t3": [0.2] * 5, "t4": [0.15] * 5}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({name: values[:4] for name, values in GOOD.items()}, "too few stations"),
        ({"t3": [0.9] * 5}, "too skewed"),
        ({"n": [30] * 4}, "one number for each station"),
        ({"n": [30, 3, 30, 30, 30]}, r"n\[1\] is 3"),
        ({"t": [16] * 5}, "not an L-CV"),
        ({"t4": [np.nan] * 5}, r"t4\[0\] is nan"),
        ({"seed": -1}, "seed takes"),
        ({"simulations": 10**9}, "simulations takes"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(change, cause):
    with pytest.raises((DataError, OptionError), match=cause):
        kmeans_pg.regional_frequency(**GOOD | change)
