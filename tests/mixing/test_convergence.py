import numpy as np
import pytest
from scipy import optimize, stats

import fokkerplanck as fp

LINE = fp.Box.space(1)
HARMONIC = fp.Problem(fp.Langevin(lambda x: x**2 / 2), LINE)


def kl_at(t):
    variance = 1 - 0.75 * np.exp(-2 * t)
    return (variance - 1 - np.log(variance) + 4 * np.exp(-2 * t)) / 2


@pytest.fixture(scope="module")
def harmonic():
    return fp.convergence(HARMONIC, stats.norm(2, 0.5), [2, 0, 0.5])


def test_curves_and_bounds(harmonic):
    t = harmonic.times
    squares = 4 * np.exp(-2 * t) + (1 - np.sqrt(1 - 0.75 * np.exp(-2 * t))) ** 2
    for decay, truth in (harmonic.kl, kl_at(t)), (harmonic.wasserstein_squared, squares):
        assert (np.abs(decay.values - truth) <= decay.errors).all()
        assert decay.bound == pytest.approx(truth[1] * np.exp(-2 * t), rel=1e-5)
    assert all(decay.holds for decay in harmonic.decays)


def test_entropy_dissipation(harmonic):
    for k in 0, 2:
        t, slope = harmonic.times[k], harmonic.kl_slope[k]
        truth = (kl_at(t + 1e-5) - kl_at(t - 1e-5)) / 2e-5
        assert abs(slope - truth) <= slope.error < 1e-3 * abs(truth)
        assert harmonic.fisher_information[k] == pytest.approx(-truth, rel=1e-6)


def test_warm_start_and_mixing_times(harmonic):
    beta, decay = 2 * np.exp(8 / 3), harmonic.kl
    assert abs(harmonic.warmth - beta) <= harmonic.warmth.error < 1e-5
    true = optimize.brentq(lambda t: kl_at(t) - 0.01, 0, 9)
    assert abs(decay.mixing_time - true) <= decay.mixing_time.error < 1e-3
    assert decay.implied_time == pytest.approx(np.log(kl_at(0) / 0.01) / 2, rel=1e-5)
    assert decay.warm_time == pytest.approx(np.log(np.log(beta) / 0.01) / 2, rel=1e-5)
    assert all(one.mixing_time < one.implied_time for one in harmonic.decays)


def test_tables_and_plot(harmonic):
    assert "KL(t) ≤ exp(−2t/C_LSI) KL(0): holds" in str(harmonic)
    assert harmonic._repr_html_().count("<table>") == 4
    assert len(harmonic.plot().lines) == 9


def test_a_bound_whose_hypothesis_fails_is_left_out():
    well = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2, temperature=0.5), LINE)
    found = fp.convergence(well, stats.norm(-1, 0.2), [1], epsilon=None)
    assert (found.chi2.bound, found.chi2.reason) == (None, "χ²(0) is infinite")
    assert "α is -4" in found.wasserstein_squared.reason
    assert found.kl.holds
    found = fp.convergence(HARMONIC, fp.Point(2), [1], epsilon=None)
    assert [decay.holds for decay in found.decays] == [None, None, True, None]
    heavy = fp.Problem(fp.Langevin(lambda x: np.hypot(x, 1)), LINE)
    found = fp.convergence(heavy, stats.norm(), [1], epsilon=None)
    assert (found.kl.reason, found.chi2.holds) == ("C_LSI is infinite", True)


def test_a_shifted_start_is_not_warm():
    for start in stats.norm(1), lambda x: np.exp(-((x - 1) ** 2) / 2):
        assert fp.convergence(HARMONIC, start, [1], epsilon=None).warmth == np.inf


def test_other_units_and_a_later_start():
    bead = fp.Langevin(lambda x: 0.5e-6 * x**2, temperature=4.1e-21, mobility=1 / 1.9e-8)
    size, rate = 4.1e-15**0.5, 1e-6 / 1.9e-8
    found = fp.convergence(
        fp.Problem(bead, LINE), stats.norm(2 * size, size / 2), [7 + 1 / rate], t0=7
    )
    assert found.kl.values == pytest.approx(kl_at(1), rel=1e-6)
    assert found.kl.mixing_time * rate == pytest.approx(2.649335, rel=1e-4)
    assert found.fisher_information[0] == pytest.approx(-found.kl_slope[0], rel=1e-3)


def test_bad_input():
    leaky = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 1)), walls=fp.Absorbing())
    with pytest.raises(ValueError, match="mass is lost"):
        fp.convergence(leaky, fp.Point(0.5), [1])
    with pytest.raises(ValueError, match="epsilon"):
        fp.convergence(HARMONIC, fp.Point(0), [1], epsilon=0)
