"""Glauber dynamics against maximal correlations, dense matrices and closed forms."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

import fokkerplanck as fp

PLANE = fp.Box.space(2)


def gaussian(rho):
    return stats.multivariate_normal([5e9, 0], np.array([[4, 2 * rho], [2 * rho, 1]]) * 1e18)


def spin_glass(n, strength):
    rng = np.random.default_rng(n)
    couplings = np.triu(rng.normal(0, strength, (n, n)), 1)
    law = fp.Ising(couplings + couplings.T, rng.normal(0, 1, n))
    flips = (law.points[:, None] != law.points).sum(axis=2) == 1
    rates = flips * law.weights / np.add.outer(law.weights, law.weights)
    return law, rates - np.diag(rates.sum(axis=1))


@pytest.mark.parametrize("rho", [0, -0.6, 0.98])
def test_the_constants_of_a_gaussian(rho):
    chain = fp.glauber(gaussian(rho))
    assert abs(chain.gap - (1 - abs(rho))) <= chain.gap.error < 1e-4 * chain.gap
    constant = chain.modified_log_sobolev
    assert abs(constant - 1 / (1 - abs(rho))) < constant.error < 1e-5 * constant


def test_gaps_with_walls_in_three_dimensions_and_from_a_solve():
    simplex = fp.Box(x=(0, 1), y=(0, 1), inside=lambda x, y: 1 - x - y)
    precision = np.array([[1, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 1]])
    shear = fp.Problem(fp.SDE(lambda x, y: (y - x, -y), diffusion=1), PLANE)
    cases = [
        (fp.Density(lambda x, y: 1 + 0 * x, simplex), 1 / 2),
        (stats.multivariate_normal(cov=np.linalg.inv(precision)), 1 - np.hypot(0.5, 0.3)),
        (fp.stationary(shear), 1 - 0.5 / np.sqrt(1.5)),
    ]
    for law, truth in cases:
        gap = fp.glauber(law).gap
        assert abs(gap - truth) < gap.error < 1e-3


def test_a_constant_that_is_only_bounded_says_so():
    law = fp.Density(lambda x, y: 1 + 0.3 * x * y, fp.Box(x=(-1, 1), y=(-1, 1)))
    chain = fp.glauber(law)
    assert chain.gap == pytest.approx(0.9)
    constant = chain.modified_log_sobolev
    assert 1 <= constant.lower < constant.upper < 1.1 * 1.3 / 0.7
    assert constant.error == pytest.approx(constant.upper - constant.lower)


def test_a_gap_that_the_tails_set_is_refused():
    banana = fp.Density(lambda x, y: np.exp(-(x**2) / 2 - (y - x**2 / 2) ** 2 / 2), PLANE)
    with pytest.raises(fp.AccuracyError, match="far out"):
        fp.glauber(banana).gap  # noqa: B018


@pytest.mark.parametrize(("n", "strength"), [(3, 1), (9, 0.4)])
def test_the_gap_of_spins(n, strength):
    law, generator = spin_glass(n, strength)
    truth = np.sort(-np.linalg.eigvals(generator).real)[1]
    assert fp.glauber(law).gap == pytest.approx(truth, rel=1e-9)


def test_a_tiny_gap_and_none():
    pair = fp.glauber(fp.Ising([[0, 18], [18, 0]]))
    assert pair.gap == pytest.approx(2 / (1 + np.exp(36)), rel=1e-6, abs=0)
    apart = fp.glauber(fp.Atoms([[0, 0], [1, 1]]))
    assert (apart.gap, apart.modified_log_sobolev) == (0, np.inf)


def test_the_modified_constant_of_spins():
    assert fp.glauber(fp.Ising(np.zeros((4, 4)))).modified_log_sobolev == pytest.approx(1 / 2)
    law, generator = spin_glass(3, 0.7)

    def loss(logs):
        masses = law.weights * np.exp(logs)
        return masses @ (logs - np.log(masses.sum())) / (masses @ generator @ logs)

    starts = np.random.default_rng(0).normal(0, 3, (8, 8))
    best = max(-optimize.minimize(loss, x, bounds=[(-30, 30)] * 8).fun for x in starts)
    chain = fp.glauber(law)
    assert chain.modified_log_sobolev == pytest.approx(best, rel=1e-5)
    assert best > 1.05 / (2 * chain.gap)


def test_paths_of_spins_follow_the_matrix_exponential():
    law, generator = spin_glass(3, 0.5)
    run = fp.glauber(law).simulate(fp.Point(-1, -1, -1), [2, 0.7], particles=20_000, seed=0)
    for t, spins in zip(run.times, run.positions, strict=True):
        counts = np.bincount((spins > 0) @ [4, 2, 1], minlength=8)
        assert stats.chisquare(counts, 20_000 * linalg.expm(t * generator)[0]).pvalue > 0.01


def test_paths_under_a_gaussian_relax_at_the_gap():
    chain = fp.glauber(stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]]))
    run = chain.simulate(fp.Point(9, 9), [1, 20], particles=4000, seed=0)
    np.testing.assert_allclose(run.positions[0].mean(axis=0), 9 * np.exp(-0.5), atol=0.15)
    assert stats.ks_1samp(run.positions[1].sum(axis=1), stats.norm(0, 3**0.5).cdf).pvalue > 0.01
    with pytest.raises(ValueError, match="no mass"):
        chain.simulate(fp.Point(1e3, 0), 1, particles=1)
