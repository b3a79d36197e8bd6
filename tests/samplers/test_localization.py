"""Stochastic localization against closed forms and the identities of the theory."""

import numpy as np
import pytest
from scipy import integrate, stats

import fokkerplanck as fp

LINE = fp.Box.space(1)
WEIGHTS, CENTRES, WIDTHS = np.array([0.3, 0.7]), np.array([-2, 1]), np.array([0.3, 0.6])
SIGMA = np.array([[1, 0.9], [0.9, 1.3]])


def mixture(method, x, noise=0.0):
    """A method of two bells, blurred by Gaussian noise of that variance."""
    bells = stats.norm(CENTRES, np.sqrt(WIDTHS**2 + noise))
    return getattr(bells, method)(np.asarray(x)[..., None]) @ WEIGHTS


@pytest.fixture(scope="module")
def wells():
    return fp.Density(lambda x: mixture("pdf", x), LINE)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 5), (1e9, -1e4)])
@pytest.mark.parametrize("d", [1, 2])
def test_a_gaussian_at_all_widths(d, unit, offset):
    sigma, centre = SIGMA[:d, :d] * unit**2, np.full(d, offset * unit)
    times = np.array([1e10, 0, 0.01, 1, 1, 30, 1e3, 1e5]) / unit**2
    process = fp.localize(stats.multivariate_normal(centre, sigma), times, paths=300, seed=0)
    assert process.error < 1e-4
    for k, t in enumerate(times):
        covariance = np.linalg.inv(np.linalg.inv(sigma) + t * np.eye(d))
        means = centre + (process.observations[k] - t * centre) @ covariance
        size = covariance[0, 0]
        assert np.abs(process.means[k] - means).max() < process.error * np.sqrt(size)
        assert np.abs(process.covariances[k] - covariance).max() < 1e-7 * size


def test_a_singular_wall():
    process = fp.localize(stats.gamma(0.4), [0.5, 1e2, 1e6], paths=200, seed=0)
    for k, t in enumerate(process.times):
        for path in process.means[k, :, 0].argsort()[[0, 5, 20]]:
            c = process.observations[k, path, 0] / t

            def moment(power, c=c, t=t):
                end, rule = max(c, 0) + 10 / np.sqrt(t), {"weight": "alg", "wvar": (power - 0.6, 0)}
                bell = lambda x: np.exp(-x - t * (x - c) ** 2 / 2)  # noqa: E731
                return integrate.quad(bell, 0, end, epsabs=0, **rule)[0]

            assert process.means[k, path, 0] == pytest.approx(moment(1) / moment(0), rel=1e-6)


def test_a_curved_wall():
    disc = fp.Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    process = fp.localize(fp.Density(lambda x, y: 1 + 0 * x, disc), 9, paths=20, seed=0, tol=3e-3)
    r, w = np.polynomial.legendre.leggauss(40)
    z = np.outer((r + 1) / 2, np.exp(2j * np.pi * np.arange(80) / 80))
    for y, mean in zip(process.observations[0] @ [1, 1j], process.means[0] @ [1, 1j], strict=True):
        weights = np.exp(-4.5 * abs(z - y / 9) ** 2) * abs(z) * w[:, None]
        assert abs(mean - (weights * z).sum() / weights.sum()) < process.error / 3 < 1e-3


@pytest.mark.parametrize("kind", ["formula", "solved", "grid"])
def test_tilted_densities_narrower_than_the_cells(kind):
    spring = fp.Problem(fp.Langevin(lambda x: x**2 / 2), LINE)
    law = fp.Density(stats.norm(), fp.Grid(x=(-7, 7, 200)) if kind == "grid" else LINE)
    law = fp.evolve(spring, law, [1])[0] if kind == "solved" else law
    process = fp.localize(law, [0, 2, 1e9], paths=3, seed=0)
    for k, t in enumerate(process.times):
        truth = stats.norm(process.observations[k, 1, 0] / (1 + t), (1 + t) ** -0.5)
        density, x = process.density(k, 1), truth.ppf([0.1, 0.5, 0.8])
        assert density.expect(1) == pytest.approx(1, abs=1e-6)
        np.testing.assert_allclose(density.pdf(x), truth.pdf(x), 2e-3 if kind == "grid" else 1e-5)
        np.testing.assert_allclose(process.covariances[k], truth.var(), rtol=1e-4)


def test_the_mass_of_a_set_is_a_martingale(wells):
    process = fp.localize(wells, [0.5], paths=60, seed=0)
    masses = [process.density(0, path).cdf(-0.5) for path in range(60)]
    assert abs(np.mean(masses) - mixture("cdf", -0.5)) < 3 * stats.sem(masses)
    # On two points the mean is the mass of one of them.
    coin = fp.localize(fp.Atoms([0, 1], [7, 3]), [1, 4], paths=20_000, seed=0, method="sde")
    early, late = coin.means[..., 0]
    assert np.polyfit(early, late, 1) == pytest.approx([1, 0], abs=0.025)
    assert late.mean() == pytest.approx(0.3, abs=0.007)


@pytest.mark.parametrize("method", ["exact", "sde"])
def test_both_constructions_have_the_laws_of_the_theory(wells, method):
    process = fp.localize(wells, [0.3, 3, 1e5], paths=10_000, seed=1, method=method)
    y = process.observations[..., 0]
    assert stats.ks_1samp(process.means[-1, :, 0], lambda x: mixture("cdf", x)).pvalue > 0.01
    for t, values, means in zip(process.times, y, process.means[..., 0], strict=True):
        assert stats.ks_1samp(values / t, lambda x, t=t: mixture("cdf", x, 1 / t)).pvalue > 0.01
        # Tweedie's formula.
        ahead, behind = (np.log(mixture("pdf", values / t + h, 1 / t)) for h in (1e-5, -1e-5))
        np.testing.assert_allclose(means, (values + (ahead - behind) / 2e-5) / t, atol=1e-6)
    # Föllmer's process, less its line to the end point, is a Brownian bridge that ignores it.
    s, end = (process.times / (1 + process.times))[:2], process.means[-1, :, 0]
    bridge = y[:2] / (1 + process.times[:2, None]) - s[:, None] * end
    expected = np.minimum.outer(s, s) - np.outer(s, s)
    np.testing.assert_allclose(np.cov(bridge, end)[:2], np.c_[expected, [0, 0]], atol=0.015)


def test_the_mean_covariance_falls_by_its_mean_square():
    law = fp.Density(lambda x, y: np.exp(-2 * (x**2 - 1) ** 2 - (y - x) ** 2), fp.Box.space(2))
    times = np.linspace(0, 2, 11)
    covariances = fp.localize(law, times, paths=4000, seed=0).covariances
    means, squares = covariances.mean(axis=1), (covariances @ covariances).mean(axis=1)
    assert (np.linalg.eigvalsh(means).max(axis=1) * times < 1).all()
    fall = integrate.simpson(squares, x=times, axis=0)
    np.testing.assert_allclose(means[0] - means[-1], fall, rtol=0.03)


def test_a_log_concave_law_gains_a_poincare_constant_of_one_over_t():
    process = fp.localize(stats.logistic(), [0.5, 4], paths=1, seed=0)
    for k, t in enumerate(process.times):
        assert process.covariances[k].item() < fp.poincare_constant(process.density(k, 0)) < 1 / t


def test_a_users_mean_drives_the_paths():
    spins = fp.Ising(np.zeros((3, 3)), field=0.4)
    mean = fp.Vectorized(lambda y, t: np.tanh(y + 0.4))
    process = fp.localize(spins, [1, 40], paths=3000, seed=0, mean=mean)
    np.testing.assert_allclose(process.means, process.exact_means, atol=1e-12)
    variances = (1 - process.means[0, 0] ** 2) * np.eye(3)
    np.testing.assert_allclose(process.covariances[0, 0], variances, atol=1e-12)
    np.testing.assert_allclose(process.density(0, 0).mean(), process.means[0, 0])
    assert process.means[1].mean() == pytest.approx(np.tanh(0.4), abs=0.03)
    wrong = fp.localize(stats.norm(), 50, paths=100, seed=0, mean=lambda y, t: 2 + 0 * y)
    assert wrong.exact_means.mean() == pytest.approx(100 / 51, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.localize(np.exp, 1, paths=1), "For a function"),
        (lambda: fp.localize(stats.norm(), -1, paths=1), "negative"),
        (lambda: fp.localize(stats.norm(), 1, paths=1e12), "too large"),
        (lambda: fp.localize(stats.norm(), 1, paths=1, method="euler"), "unknown method"),
        (lambda: fp.localize(stats.norm(), 1, paths=1, mean=np.log), "mean is -inf"),
        (lambda: fp.Atoms([0, 1], [1, -1]), "negative"),
        (lambda: fp.Ising([[0, 1], [0, 0]]), "symmetric"),
        (lambda: fp.Ising(np.zeros((50, 50))), "too many"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
