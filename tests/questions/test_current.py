"""Currents against closed forms. The true error must be within `.error`."""

import numpy as np
import pytest
from scipy.stats import norm

import fokkerplanck as fp

RING = fp.Box(x=(0, 2 * np.pi), periodic="x")
WASHBOARD = fp.SDE(lambda x: 0.5 - np.sin(x), diffusion=0.5)
WASHBOARD_CURRENT = 0.1755934060369706 / (2 * np.pi)  # Stratonovich's formula, by quadrature
SPRING = fp.Problem(fp.SDE(lambda x: -x, diffusion=1), fp.Box.space(1))
TENSOR = np.array([[1, 0.6], [0.6, 1]])


def check(problem, density, exact, tol=1e-6):
    field = fp.current(problem, density, tol=tol)
    rng = np.random.default_rng(0)
    points = [np.append(rng.uniform(*pair, 2000), pair) for pair in field.grid.box.bounds]
    assert np.abs(field(*points) - exact(*points)).max() <= field.error * field.scale
    assert field.error <= tol
    return field


def spring_current(mean, variance):
    return lambda x: ((x - mean) / variance - x) * norm.pdf(x, mean, np.sqrt(variance))


def test_a_tilted_washboard():
    problem = fp.Problem(WASHBOARD, RING)
    field = check(problem, fp.stationary(problem), lambda x: WASHBOARD_CURRENT)
    assert field.scale == pytest.approx(WASHBOARD_CURRENT)
    assert field([1, 2, 100]).shape == (1, 3)


@pytest.mark.parametrize("t", [0.01, 0.5, 5])
def test_a_relaxing_gaussian(t):
    density = fp.evolve(SPRING, fp.Point(1), [t])[0]
    field = check(SPRING, density, spring_current(np.exp(-t), -np.expm1(-2 * t)))
    assert field(50.0) == 0


@pytest.mark.parametrize(
    "problem",
    [
        SPRING,
        fp.Problem(fp.Langevin(lambda x, y: (x**2 - 1) ** 2 + (y - x) ** 2), fp.Box.space(2)),
        fp.Problem(fp.SDE(lambda x: 0.2 - x, noise=np.sqrt), fp.Box(x=(0, np.inf))),
    ],
    ids=["spring", "double well", "square root"],
)
def test_equilibrium_has_none(problem):
    field = check(problem, fp.stationary(problem), lambda *x: 0)
    assert field.scale < 1e-2


def test_a_rotating_gaussian():
    problem = fp.Problem(fp.SDE(lambda x, y: (-x - 2 * y, 2 * x - y), diffusion=1), fp.Box.space(2))
    density = fp.stationary(problem, tol=1e-4)
    check(problem, density, lambda x, y: 2 * np.array([-y, x]) * norm.pdf(x) * norm.pdf(y), 1e-3)


def test_correlated_noise_along_a_reflecting_wall():
    problem = fp.Problem(fp.SDE([0, 1], diffusion=TENSOR), fp.Box(x=(0, 1), y=(0, 1), periodic="x"))
    check(problem, fp.stationary(problem), lambda x, y: [-0.6 * np.exp(y) / (np.e - 1), 0 * x])


def test_correlated_noise_from_a_point():
    def exact(x, y):
        return np.array([x, y]) / 2 * norm.pdf(x, 0, 2**0.5) * norm.pdf(y, 0.6 * x, 1.28**0.5)

    problem = fp.Problem(fp.SDE(0, diffusion=TENSOR), fp.Box.space(2))
    check(problem, fp.evolve(problem, fp.Point(0, 0), [1], tol=1e-4)[0], exact, 1e-4)


def test_a_particle_that_bounces_between_walls():
    def exact(x, v):
        return np.array([v, -np.ones_like(v)]) * norm.pdf(v) * np.exp(-x) / -np.expm1(-1)

    box = fp.Box(x=(0, 1), v=(-np.inf, np.inf))
    problem = fp.Problem(fp.Kramers(lambda x: x, friction=1), box)
    check(problem, fp.stationary(problem), exact, 1e-4)


def test_the_outflow_at_an_absorbing_wall_is_the_passage_density():
    problem = fp.Problem(fp.SDE(-0.5, noise=1), fp.Box(x=(0, np.inf)), walls=fp.Absorbing())
    field = fp.current(problem, fp.evolve(problem, fp.Point(1), [0.4])[0])
    inverse_gaussian = norm.pdf(0.8 / np.sqrt(0.4)) / 0.4**1.5
    assert abs(field(0.0)[0] + inverse_gaussian) <= field.error * field.scale < 1e-6


def test_what_is_put_back_flows_from_its_point_to_the_wall():
    walls = {"x-": fp.Absorbing(reinject=fp.Point(0.7))}
    problem = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 2)), walls)
    check(problem, fp.stationary(problem), lambda x: (x < 0.7) / -(0.7**2 / 2 + 0.7 * 1.3))


def test_a_density_from_elsewhere():
    check(SPRING, fp.Density(norm(1, 0.5), SPRING.box), spring_current(1, 0.25))
    free = fp.evolve(SPRING.replace(model=fp.SDE(0, noise=1)), fp.Point(1), [0.3])[0]
    check(SPRING, free, spring_current(1, 0.3), 1e-4)
    walled = SPRING.replace(domain=fp.Box(x=(0, 2)))
    inside = fp.Density(norm(1, 0.5), walled.box)
    check(walled, inside, lambda x: spring_current(1, 0.25)(x) / (2 * norm.cdf(2) - 1))


def test_coefficients_are_taken_at_the_time_of_the_density():
    problem = SPRING.replace(model=fp.SDE(lambda t: t**2, diffusion=1))
    check(problem, fp.Density(norm(), problem.box, time=3), lambda x: (9 + x) * norm.pdf(x))
    with pytest.raises(ValueError, match=r"problem\.at"):
        fp.current(problem, fp.Density(norm(), problem.box))


def test_on_a_grid_the_stationary_current_is_constant_to_rounding():
    edges = 2 * np.pi * np.linspace(0, 1, 201) ** 1.3
    problem = fp.Problem(WASHBOARD, fp.Grid(x=edges, periodic="x"))
    field = fp.current(problem, fp.stationary(problem))
    assert field.error is None
    assert np.ptp(field.values) < 1e-12
    assert field.values.mean() == pytest.approx(WASHBOARD_CURRENT, rel=1e-3)


def test_what_has_no_current_is_refused():
    run = fp.evolve(SPRING, fp.Point(1), [0])
    with pytest.raises(ValueError, match="one point"):
        fp.current(SPRING, run[0])
    with pytest.raises(TypeError, match="Density"):
        fp.current(SPRING, run)
    with pytest.raises(ValueError, match="axes"):
        fp.current(SPRING, fp.Density(norm(), fp.Box(y=(-5, 5))))


def test_a_disc_that_turns_carries_its_uniform_law_round():
    disc = fp.Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    problem = fp.Problem(fp.SDE(lambda x, y: (-y, x), diffusion=0.5), disc)
    field = fp.current(problem, fp.stationary(problem, tol=1e-3), tol=1e-2)
    x, y = np.array([0, 0.3, -0.6, 1]), np.array([0.2, 0.5, 0.6, 1])
    exact = np.array([-y, x]) / np.pi * (x < 1)
    assert np.abs(field(x, y) - exact).max() <= field.error * field.scale
