"""Laws of `scipy.stats` whose formulas fail at an end or in a tail."""

import numpy as np
import pytest
from numpy import inf
from scipy import linalg, special, stats

import fokkerplanck as fp


def beta_poincare(a, b):
    """By Galerkin's method with Jacobi's polynomials, for the law on (0, 1)."""
    x, weights = special.roots_jacobi(60, b - 1, a - 1)
    n = np.arange(1, 25)[:, None]
    values = special.eval_jacobi(n, b - 1, a - 1, x)
    slopes = (n + a + b - 1) * special.eval_jacobi(n - 1, b, a, x)
    return linalg.eigh(values * weights @ values.T, slopes * weights @ slopes.T)[0][-1]


@pytest.mark.parametrize(("loc", "scale"), [(0, 1), (-1, 1), (-37.3, 0.013), (1e6, 2)])
@pytest.mark.parametrize(("a", "b"), [(2, 0.5), (0.5, 0.5), (2, 3)])
def test_a_pole_or_a_zero_away_from_the_origin(a, b, loc, scale):
    law, truth = stats.beta(a, b, loc, scale), beta_poincare(a, b) * scale**2
    found = fp.poincare_constant(law)
    assert abs(found - truth) <= found.error < 1e-6 * truth
    assert truth in fp.muckenhoupt(law)
    assert found.witness(loc + scale / 10) * found.witness(loc + scale * 0.95) < 0


def test_a_shifted_law_with_a_support():
    found = fp.log_sobolev_constant(stats.rayleigh(loc=-37.3, scale=0.013), support=(-37.29, inf))
    assert abs(found - 0.013**2) <= found.error < 1e-9


@pytest.mark.parametrize(
    ("law", "truth"),
    [(stats.moyal(), 16), (stats.jf_skew_t(8, 4), inf), (stats.ncf(27, 27, 0.42), inf)],
)
def test_a_formula_that_fails_in_a_tail(law, truth):
    found = fp.poincare_constant(law)
    assert found == truth or abs(found - truth) <= found.error < 1e-5


@pytest.mark.parametrize(
    ("law", "truth"),
    [(stats.halfcauchy(), -0.25), (stats.levy(3.7, 0.4), -3.125), (stats.kappa3(1), -2)],
)
def test_the_curvature_of_a_heavy_tail_beside_a_wall(law, truth):
    found = fp.curvature(law)
    assert abs(found - truth) <= found.error < 1e-5


def test_a_curvature_that_fades_slowly():
    assert fp.curvature(stats.weibull_min(1.95)) == 0


def test_the_kls_ratio_of_a_product_with_a_continuous_spectrum():
    found = fp.kls_ratio([stats.expon(), stats.norm(0, 1.5)])
    assert abs(found - 4 / 2.25) <= found.error < 1e-5


def test_the_law_of_a_linear_drift_under_correlated_noise():
    pull, noise = np.array([[1, 0.5], [0, 2]]), np.array([[1, 0.9], [0.9, 1]])
    problem = fp.Problem(fp.SDE(lambda *x: -pull @ x, diffusion=noise), fp.Box.space(2))
    found, truth = fp.brascamp_lieb(problem, lambda x, y: x), 89 / 120
    assert linalg.solve_continuous_lyapunov(pull, 2 * noise)[0, 0] == pytest.approx(truth)
    assert abs(found - truth) <= found.error < 1e-5


def test_brascamp_lieb_where_the_hessian_vanishes():
    found = fp.brascamp_lieb(stats.gennorm(4), np.square, tol=1e-3)
    assert abs(found - 1 / 3) <= found.error


def test_the_energy_of_a_cusp():
    found = fp.dirichlet_form(stats.uniform(-1, 2), lambda x: abs(x) ** 0.7, tol=1e-1)
    assert abs(found - 0.7**2 / 0.4) <= found.error


def test_a_function_that_is_not_periodic_has_no_energy():
    ring = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 2 * np.pi), periodic="x"))
    assert fp.dirichlet_form(ring, lambda x: abs(x - np.pi)) == pytest.approx(1, rel=1e-4)
    with pytest.raises(ValueError, match="periodic axis x closes"):
        fp.dirichlet_form(ring, lambda x: x)


def test_a_power_tail_that_loses_its_digits_at_any_scale():
    rng = np.random.default_rng(0)
    for loc, scale in [(-37.3, 0.013), *rng.uniform([-50, 0.01], [50, 10], (10, 2))]:
        assert fp.poincare_constant(stats.jf_skew_t(8, 4, loc, scale)) == inf


def test_the_variance_of_a_shifted_power_law():
    law = stats.pareto(2.62, 3.7, 0.4)
    found = fp.variance(law, lambda x: x)
    assert abs(found - law.var()) <= found.error < 1e-6
