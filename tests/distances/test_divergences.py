import numpy as np
import pytest
from scipy import integrate, special, stats

import fokkerplanck as fp

LINE, PLANE = fp.Box.space(1), fp.Box.space(2)
DIVERGENCES = fp.kl, fp.chi2, fp.fisher_information
HARMONIC = fp.Problem(fp.Langevin(lambda x: x**2 / 2), LINE)
SOLVED = fp.Problem(fp.SDE(lambda x: -x, diffusion=1), LINE)


def gaussian(mean, covariance, other_mean, other):
    """KL, χ² and the Fisher information of one Gaussian from another."""
    shift, (own, other) = (
        np.atleast_1d(np.subtract(mean, other_mean)),
        np.atleast_2d(covariance, other),
    )
    det, inverse, room = np.linalg.det, np.linalg.inv(other), 2 * other - own
    kl = (
        np.trace(inverse @ own)
        - len(shift)
        + shift @ inverse @ shift
        + np.log(det(other) / det(own))
    )
    chi2 = np.inf
    if np.linalg.eigvalsh(room).min() > 0:
        factor = det(other) / np.sqrt(det(own) * det(room))
        chi2 = np.expm1(np.log(factor) + shift @ np.linalg.solve(room, shift))
    slope = inverse - np.linalg.inv(own)
    return kl / 2, chi2, np.trace(slope @ own @ slope) + shift @ inverse @ inverse @ shift


def check(p, q, truths, within=1e-6):
    for divergence, truth in zip(DIVERGENCES, truths, strict=False):
        found = divergence(p, q)
        if truth == np.inf:
            assert found == np.inf, divergence
        else:
            assert abs(found - truth) <= found.error + 1e-15 <= within * max(abs(truth), 1e-5), (
                divergence
            )


@pytest.mark.parametrize(
    ("mean", "deviation", "other_mean", "other"),
    [
        (1, 0.7, 0, 1),
        (0, 1.4, 0, 1),
        (0, 1.42, 0, 1),
        (8e-9, 1e-9, 0, 1e-9),
        (1e9 + 1e3, 1e3, 1e9, 2e3),
        (0, 1e-4, 3, 10),
        (1e-4, 1, 0, 1),
    ],
)
def test_gaussians(mean, deviation, other_mean, other):
    truths = gaussian(mean, deviation**2, other_mean, other**2)
    check(stats.norm(mean, deviation), stats.norm(other_mean, other), truths)


def test_correlated_gaussians():
    first, second = ([-0.5, 0.2], [[1, 0.5], [0.5, 0.8]]), ([0.6, 0], [[2, 0.3], [0.3, 1.6]])
    p, q = stats.multivariate_normal(*first), stats.multivariate_normal(*second)
    check(p, q, gaussian(*first, *second))
    assert fp.chi2(q, p) == np.inf
    tensor, shift = np.array([[2, 1], [1, 3]]), np.array([1, -2])
    p, q = stats.multivariate_normal(shift), stats.multivariate_normal([0, 0])
    assert fp.fisher_information(p, q, diffusion=tensor) == pytest.approx(shift @ tensor @ shift)
    found = fp.total_variation(p, q)
    assert abs(found - (2 * stats.norm.cdf(5**0.5 / 2) - 1)) <= found.error < 1e-4


def test_supports_and_heavy_tails():
    normal, infinite = stats.norm(), [np.inf] * 3
    check(normal, stats.uniform(-20, 40), infinite)
    check(stats.uniform(), stats.uniform(2, 1), infinite)
    check(stats.cauchy(), normal, infinite)
    check(stats.cauchy(1), stats.cauchy(), [np.log(5 / 4), 0.5])
    check(stats.laplace(), normal, [np.log(np.pi / 2) / 2, np.inf, 1])
    inverse = integrate.quad(lambda x: 1 / normal.pdf(x), 0, 1)[0]
    check(stats.uniform(), normal, [np.log(2 * np.pi) / 2 + 1 / 6, inverse - 1, np.inf])
    assert fp.total_variation(stats.uniform(), normal) == pytest.approx(1.5 - normal.cdf(1))
    assert fp.total_variation(stats.uniform(), stats.uniform(2, 1)) == 1


@pytest.mark.parametrize(("a", "b"), [(0.4, 0.6), (0.4, 1), (1.5, 1), (3, 2)])
def test_singular_ends(a, b):
    gamma = special.gamma
    kl = (a - b) * special.digamma(a) - np.log(gamma(a) / gamma(b))
    chi2 = gamma(2 * a - b) * gamma(b) / gamma(a) ** 2 - 1 if 2 * a > b else np.inf
    information = (a - b) ** 2 / ((a - 1) * (a - 2)) if a > 2 else np.inf
    check(stats.gamma(a), stats.gamma(b), [kl, chi2, information])


def test_underflow_is_not_a_zero():
    bell = fp.Density(lambda x: np.exp(-(x**2) / 2), LINE)
    for deviation in 1.2, 1.5:
        check(stats.norm(1, deviation), bell, gaussian(1, deviation**2, 0, 1))
    with pytest.raises(fp.AccuracyError, match="underflows"):
        fp.kl(stats.t(3), bell)


@pytest.mark.parametrize("problem", [HARMONIC, SOLVED])
@pytest.mark.parametrize(("mean", "variance"), [(2, 0.25), (6, 1), (0, 4)])
def test_runs_are_right_in_the_tails(problem, mean, variance):
    law, times = fp.stationary(problem), [0.1, 0.7, 3]
    run = fp.evolve(problem, stats.norm(mean, variance**0.5), times)
    for t, p in zip(times, run, strict=True):
        truths = gaussian(mean * np.exp(-t), 1 + (variance - 1) * np.exp(-2 * t), 0, 1)
        check(p, law, truths, within=1e-3)


def test_q_is_solved_for_again_where_p_has_mass():
    q = fp.evolve(HARMONIC, fp.Point(2), [0.3])[0]
    check(stats.norm(), q, gaussian(0, 1, 2 * np.exp(-0.3), -np.expm1(-0.6))[:2], within=1e-3)


def test_a_run_that_cannot_be_solved_again():
    from scipy.linalg import expm

    problem = fp.Problem(fp.Kramers(lambda x: x**2 / 2, friction=1), PLANE)
    p = fp.evolve(problem, stats.multivariate_normal([2, 0], 0.3), [2])[0]
    flow = expm(2 * np.array([[0, 1], [-1, -1]]))
    truths = gaussian(flow @ [2, 0], np.eye(2) - 0.7 * flow @ flow.T, [0, 0], np.eye(2))
    check(p, fp.stationary(problem), truths, within=1e-4)


def test_noise_over_a_tiny_law_does_not_pass_for_chi2():
    problem = HARMONIC.replace(domain=fp.Grid(x=(-45, 45, 3000)))
    p = fp.evolve(problem, stats.norm(2, 0.5), [10])[0]
    found = fp.chi2(p, fp.stationary(problem))
    assert found == pytest.approx(4 * np.exp(-20), rel=0.01)
    assert found.error is None


def test_lost_mass():
    box = fp.Box(x=(0, np.pi))
    problem = fp.Problem(fp.SDE(0, diffusion=1), box, walls=fp.Absorbing())
    p, flat = fp.evolve(problem, np.sin, [1])[0], stats.uniform(0, np.pi)
    mass = np.exp(-1)
    kl = mass * (np.log(mass * np.pi) - 1)
    check(p, flat, [kl, mass**2 * np.pi**2 / 8 - 2 * mass + 1, np.inf])
    assert fp.total_variation(p, flat) == pytest.approx((1 - mass) / 2)
    assert fp.kl(p.normalized(), fp.Density(np.sin, box)) < 1e-10


def test_a_point():
    point = fp.evolve(HARMONIC, fp.Point(3), [0])[0]
    check(point, stats.norm(), [np.inf] * 3)
    assert fp.total_variation(point, stats.norm()) == 1


def test_values_on_grids():
    grid = fp.Grid(x=(0, 3, 3))
    first, second = [0.5, 0.5, 0], [0.25, 0.25, 0.5]
    p, q = fp.Density(first, grid), fp.Density(second, grid)
    assert fp.kl(p, q) == pytest.approx(stats.entropy(first, second))
    assert (fp.chi2(p, q), fp.total_variation(p, q)) == pytest.approx((1, 0.5))
    assert fp.kl(q, p) == np.inf
    p = fp.Density(stats.norm(), fp.Grid(x=(-8, 8, 400)))
    for q in fp.Density(stats.norm(1, 1.2), fp.Grid(x=(-9, 10, 555))), stats.norm(1, 1.2):
        found = [divergence(p, q) for divergence in DIVERGENCES]
        assert found == pytest.approx(gaussian(0, 1, 1, 1.44), rel=1e-3)


def test_circle():
    circle = fp.Box(x=(0, 2 * np.pi), periodic="x")
    p, q = fp.Density(lambda x: np.exp(2 * np.cos(x)), circle), fp.Density(np.ones_like, circle)
    i0, i1 = special.i0, special.i1
    check(p, q, [2 * i1(2) / i0(2) - np.log(i0(2)), i0(4) / i0(2) ** 2 - 1, 2 * i1(2) / i0(2)])
    with pytest.raises(ValueError, match="wrap round"):
        fp.kl(p, fp.Density(np.ones_like, fp.Box(x=(0, 2 * np.pi))))


def test_bad_input():
    normal = stats.norm()
    with pytest.raises(TypeError, match="must be a Density"):
        fp.kl([0.5, 0.5], normal)
    with pytest.raises(TypeError, match="must be a Density"):
        fp.kl(normal, stats.poisson(3))
    with pytest.raises(ValueError, match="axes"):
        fp.chi2(normal, stats.multivariate_normal([0, 0]))
    with pytest.raises(ValueError, match="diffusion"):
        fp.fisher_information(normal, normal, diffusion=-1)
    with pytest.raises(ValueError, match="tol"):
        fp.kl(normal, normal, tol=-1)
    with pytest.raises(fp.AccuracyError) as caught:
        fp.total_variation(fp.evolve(HARMONIC, fp.Point(1), [1], tol=1e-3)[0], normal, tol=1e-11)
    assert 0 < caught.value.best < 1


def test_behind_a_curved_wall():
    """Heat in a disc: late on, one Bessel mode is left."""
    disc = fp.Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    problem, root = fp.Problem(fp.SDE(0, diffusion=1), disc), special.jnp_zeros(1, 1)[0]
    p = fp.evolve(problem, lambda x, y: 1 + x, [0.3], tol=1e-3)[0]
    found = fp.chi2(p, fp.stationary(problem, tol=1e-3))
    truth = 2 / (root**2 * (root**2 - 1)) * np.exp(-0.6 * root**2)
    assert abs(found - truth) <= found.error < 1e-2 * truth


def assert_within(found, truth, most):
    assert abs(found - truth) <= found.error < most


def test_total_variation_at_a_kink():
    mean, deviation = 0.01, 1.00001
    roots = np.roots(
        [deviation**2 - 1, 2 * mean, -(mean**2) - 2 * deviation**2 * np.log(deviation)]
    )
    p, q = stats.norm(2 * mean, 2 * deviation), stats.norm(0, 2)
    truth = abs(np.diff(p.cdf(2 * roots) - q.cdf(2 * roots))[0])
    assert_within(fp.total_variation(p, q), truth, 1e-9)
    crossing = special.gamma(0.6) ** 10 / special.gamma(0.5) ** 10
    p, q = stats.gamma(0.5), stats.gamma(0.6)
    truth = p.cdf(crossing) - q.cdf(crossing)
    assert_within(fp.total_variation(p, q), truth, 1e-8)
    assert_within(fp.total_variation([p, stats.norm()], [q, stats.norm()]), truth, 1e-5)


@pytest.mark.parametrize(("d", "deviation", "most"), [(2, 3, 1e-6), (3, 1.2, 1e-4)])
def test_total_variation_with_a_kink_on_a_sphere(d, deviation, most):
    p, q = (stats.multivariate_normal(np.zeros(d), s**2) for s in (deviation, 1))
    square = 2 * d * np.log(deviation) / (1 - deviation**-2)
    truth = stats.chi2.cdf(square, d) - stats.chi2.cdf(square / deviation**2, d)
    assert_within(fp.total_variation(p, q), truth, most)


def test_total_variation_allows_for_a_trace_beyond_the_cells():
    p = fp.Density(lambda x: stats.norm.pdf(x) + 1e-11 * stats.norm.pdf(x - 12), LINE)
    assert_within(fp.total_variation(p, stats.norm()), 1e-11, 1e-9)


@pytest.mark.parametrize(("a", "b", "c", "d"), [(0.5, 0.5, 1, 1), (0.2, 0.3, 0.25, 0.2)])
def test_poles_at_both_walls(a, b, c, d):
    beta, psi = special.betaln, special.digamma
    kl = beta(c, d) - beta(a, b) + (a - c) * psi(a) + (b - d) * psi(b)
    kl += (c - a + d - b) * psi(a + b)
    chi2 = np.expm1(beta(2 * a - c, 2 * b - d) + beta(c, d) - 2 * beta(a, b))
    check(stats.beta(a, b), stats.beta(c, d), [kl, chi2], within=1e-3)


def test_a_pole_along_a_wall_of_the_plane():
    found = fp.kl([stats.gamma(0.7), stats.norm(1, 2)], [stats.expon(), stats.norm(1, 2)])
    assert_within(found, -0.3 * special.digamma(0.7) - special.gammaln(0.7), 1e-4)


@pytest.mark.parametrize(("a", "b"), [(1, 0.5), (3, 5.8), (3, 6.1)])
def test_power_tails_from_a_wall(a, b):
    chi2 = (a - b) ** 2 / (b * (2 * a - b)) if 2 * a > b else np.inf
    check(stats.pareto(a), stats.pareto(b), [np.log(a / b) + b / a - 1, chi2])


def test_nearly_equal_laws_in_space():
    p, q = (stats.multivariate_normal([x, 0, 0]) for x in (1e-3, 0))
    assert_within(fp.kl(p, q), 5e-7, 1e-10)
