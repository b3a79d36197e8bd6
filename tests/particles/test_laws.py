"""Each kind of model, in free space, against a closed form."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

from fokkerplanck import SDE, Box, Kramers, Langevin, Point, Problem, Vectorized
from fokkerplanck.particles import simulate

LINE, PLANE = Box.space(1), Box.space(2)


def final(model, box, start, time, dt=None, particles=40_000):
    ensemble = simulate(Problem(model, box), start, time, particles=particles, dt=dt, seed=1)
    assert ensemble.compiled
    return ensemble.positions[0]


def assert_gaussian(x, mean, covariance):
    """Within 4.5 standard errors, entry by entry."""
    covariance = np.atleast_2d(covariance)
    variances, root = np.diag(covariance), np.sqrt(len(x))
    assert (np.abs(x.mean(axis=0) - mean) <= 4.5 * np.sqrt(variances) / root).all()
    errors = np.sqrt(np.outer(variances, variances) + covariance**2) / root
    assert (np.abs(np.cov(x.T) - covariance) <= 4.5 * errors).all()


def test_a_given_step_is_exactly_euler_maruyama():
    x = final(SDE(lambda x: -x, noise=1), LINE, Point(2), 2, dt=0.5)
    assert_gaussian(x, 2 / 16, 0.5 * (1 - 0.25**4) / 0.75)


def test_the_weak_order_is_one():
    steps = np.array([0.1, 0.05, 0.025])
    model = SDE(lambda x: -x, noise=1e-6)
    errors = [abs(final(model, LINE, Point(1), 1, dt, 100).mean() - np.exp(-1)) for dt in steps]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "covariance"),
    [
        ({"noise": [1, 2]}, [[1, 0], [0, 4]]),
        ({"noise": [[1], [2]]}, [[1, 2], [2, 4]]),
        ({"noise": [[1, 0, 1], [0, 2, 1]]}, [[2, 1], [1, 5]]),
        ({"noise": [1, 2], "correlation": -0.99}, [[1, -1.98], [-1.98, 4]]),
        ({"noise": [[1, 1], [0, 1]], "correlation": 0.5}, [[3, 1.5], [1.5, 1]]),
        ({"diffusion": [[1, 0.5], [0.5, 2]]}, [[2, 1], [1, 4]]),
        ({"diffusion": [[1, 1], [1, 1]]}, [[2, 2], [2, 2]]),
        ({"diffusion": lambda t: [[2, 1 + 0 * t], [1, 2]]}, [[4, 2], [2, 4]]),
    ],
)
def test_forms_of_noise(arguments, covariance):
    x = final(SDE([1, -1], **arguments), PLANE, Point(0, 0), 1, dt=0.25)
    assert_gaussian(x, [1, -1], covariance)


@pytest.mark.parametrize(("convention", "mean"), [("ito", -0.125), ("stratonovich", 0.0)])
def test_geometric_brownian_motion(convention, mean):
    model = SDE(0, noise=lambda x: x / 2, convention=convention)
    assert_gaussian(np.log(final(model, Box(x=(0, np.inf)), Point(1), 1)), mean, 0.25)


def test_stratonovich_rotation_keeps_its_radius():
    model = SDE([0, 0], noise=lambda x, y: [[-y], [x]], convention="stratonovich")
    x = final(model, PLANE, Point(1, 0), 1, dt=1e-3, particles=5000)
    assert np.mean(x**2) * 2 == pytest.approx(1, abs=0.005)  # Itô would give e


def test_gibbs_whatever_the_mobility():
    model = Langevin(lambda x: x**2 / 2, temperature=0.5, mobility=lambda x: 1 / (1 + x**2))
    assert_gaussian(final(model, LINE, Point(0), 12), 0, 0.5)


def test_gibbs_with_a_varying_diffusion_matrix():
    def diffusion(x, y):
        return [[2 + np.tanh(y), np.tanh(x)], [np.tanh(x), 2]]

    model = Langevin(lambda x, y: (x**2 + y**2) / 2, temperature=0.5, diffusion=diffusion)
    assert_gaussian(final(model, PLANE, Point(0, 0), 3, 0.002, 10_000), 0, np.eye(2) / 2)


def test_force_and_temperature_that_depend_on_time():
    model = Langevin(0, temperature=lambda t: 1 + t, force=lambda t: np.cos(t), mobility=2)
    problem = Problem(model, LINE)
    x = simulate(problem, Point(0), 2, t0=1, particles=20_000, seed=1).positions[0]
    assert_gaussian(x, 2 * (np.sin(2) - np.sin(1)), 10)


def test_a_pulse_named_by_breaks_is_not_stepped_over():
    model = SDE(lambda t: np.where((t >= 0.3) & (t < 0.3 + 1e-6), 1e6, 0), noise=1)
    problem = Problem(model, LINE, breaks={"t": [0.3, 0.3 + 1e-6]})
    assert_gaussian(simulate(problem, Point(0), 1, particles=5000, seed=1).positions[0], 1, 1)


def test_a_brief_pulse_is_found_unaided():
    problem = Problem(SDE(lambda t: 1000 * (np.abs(t - 0.3141) < 0.00063), noise=1), LINE)
    assert_gaussian(simulate(problem, Point(0), 1, particles=2000, seed=1).positions[0], 1.26, 1)


def test_kramers_reaches_equipartition():
    model = Kramers(lambda x: 2 * x**2, friction=2, temperature=0.5, mass=2)
    x = final(model, Box(x=(-np.inf, np.inf), v=(-np.inf, np.inf)), Point(1, 0), 10)
    assert_gaussian(x, 0, np.diag([0.125, 0.25]))


@pytest.mark.parametrize("opaque", [False, True])
def test_a_bead_in_si_units(opaque):
    def potential(x):
        return 1e-6 * (np.asarray(x, float) if opaque else x) ** 2 / 2

    problem = Problem(Langevin(potential, temperature=4.1e-21, mobility=1 / 1.9e-8), LINE)
    ensemble = simulate(problem, Point(0), 0.1, particles=10_000, seed=1)
    assert ensemble.compiled != opaque
    assert_gaussian(ensemble.positions[0], 0, 4.1e-15)


@pytest.mark.parametrize("particles", [1000, 100_000])
def test_the_chosen_step_has_less_bias_than_statistical_error(particles):
    problem = Problem(SDE(lambda x: -50 * x, noise=10), LINE)
    dt = simulate(problem, Point(0), 0.2, particles=particles, seed=2).dt
    bias, error = 1 / (1 - 25 * dt) - 1, np.sqrt(2 / particles)
    assert error / 20 < bias < error


def test_a_hundred_dimensions():
    model = Langevin(Vectorized(lambda x: (x**2).sum(axis=0) / 2))
    x = final(model, Box.space(100), Point(np.zeros(100)), 6, dt=0.1, particles=500)
    assert x.var() == pytest.approx(1 / 0.95, rel=0.03)


def test_a_dense_drift_too_large_to_compile():
    matrix = np.eye(60) + 0.01
    problem = Problem(SDE(Vectorized(lambda x: -matrix @ x), noise=1), Box.space(60))
    ensemble = simulate(problem, Point(np.ones(60)), 1, particles=200, dt=0.1, seed=0)
    assert not ensemble.compiled
    assert ensemble.positions.mean() == pytest.approx(0.84**10, abs=0.025)


def test_a_kink_in_the_potential():
    problem = Problem(Langevin(np.abs), LINE, breaks={"x": [0]})
    x = simulate(problem, Point(0), 40, particles=5000, seed=0).positions
    assert stats.kstest(x.ravel(), stats.laplace.cdf).pvalue > 1e-4


def test_a_spline_for_a_potential():
    nodes = np.linspace(-8, 8, 9)
    spline = CubicSpline(nodes, nodes**2 / 2)
    problem = Problem(Langevin(lambda x: spline(x)), LINE)
    x = simulate(problem, Point(0), 5, particles=5000, dt=0.01, seed=0).positions[0]
    assert_gaussian(x, 0, 1)


def test_every_kind_of_start():
    def first(start, box):
        problem = Problem(SDE(0, noise=1), box)
        return simulate(problem, start, 0, particles=5000, seed=0).positions[0]

    assert_gaussian(first(lambda x: np.exp(-((x - 1) ** 2) / 2), LINE), 1, 1)
    assert_gaussian(first([stats.norm(1), stats.Normal()], PLANE), [1, 0], np.eye(2))
    assert_gaussian(first(stats.multivariate_normal(np.ones(12)), Box.space(12)), 1, np.eye(12))
    half = first(stats.norm(), Box(x=(0, np.inf)))
    assert stats.kstest(half[:, 0], stats.halfnorm.cdf).pvalue > 1e-3
    disc = Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    assert stats.kstest((first(lambda x, y: 1, disc) ** 2).sum(1), stats.uniform.cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="outside the domain"):
        first(stats.norm(9), Box(x=(0, 1)))


def test_a_start_drawn_from_a_law():
    problem = Problem(SDE(0, noise=1), LINE)
    ensemble = simulate(problem, stats.norm(3, 2), [0, 5], particles=20_000, dt=1, seed=0)
    assert_gaussian(ensemble.positions[0], 3, 4)
    assert_gaussian(ensemble.positions[1], 3, 9)
