"""Each method's weak and strong order, and the laws that the samplers keep."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

from fokkerplanck import SDE, Absorbing, Box, Kramers, Langevin, Point, Problem, Vectorized
from fokkerplanck.particles import couple, simulate, stratonovich_integral
from fokkerplanck.particles.calculus import Differences
from fokkerplanck.particles.equation import Equation, interior
from fokkerplanck.particles.schemes import SCHEMES

LINE, PLANE = Box.space(1), Box.space(2)
PHASE = Box(x=(-np.inf, np.inf), v=(-np.inf, np.inf))
BROWNIAN = Problem(SDE(0, noise=1), LINE)


def order(steps, errors):
    return np.polyfit(np.log(steps), np.log(errors), 1)[0]


def second_moments(problem, method, dt):
    """E[XXᵀ] at t = 1 from (1, 1), for a scheme that is linear in X, without sampling error."""
    equation, scheme = Equation(problem, Differences(*interior(PLANE))), SCHEMES[method]
    count = scheme.normals(equation.sources)
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    index = np.indices([4] * count).reshape(count, -1)
    z, weights = nodes[index], (weights / weights.sum())[index].prod(axis=0)

    def step(*point):
        x = np.outer(point, np.ones(len(weights)))
        return x + sum(scheme.move(equation, x, 0.0, dt, z))

    offset, moments = step(0, 0), np.ones((2, 2))
    matrix = np.stack([step(1, 0) - offset, step(0, 1) - offset], axis=1)
    for _ in range(round(1 / dt)):
        moments = np.einsum("ijn,jk,lkn,n->il", matrix, moments, matrix, weights)
        moments += (offset * weights) @ offset.T
    return moments


SPIN = np.array([[0, 1], [-1, -0.5]])
SHEARS = np.array([[[0, 0.8], [0, 0]], [[0, 0], [0.6, 0.3]]])  # these do not commute
SCALES = np.array([np.diag([0.8, 0]), np.diag([0, 0.6])])


def linear(noises):
    drift, noise = (
        Vectorized(lambda x: SPIN @ x),
        Vectorized(lambda x: (noises @ x).transpose(1, 0, 2)),
    )
    return Problem(SDE(drift, noise=noise), PLANE)


@pytest.mark.parametrize(
    ("method", "noises", "expected"),
    [("euler", SHEARS, 1), ("milstein", SCALES, 1), ("platen", SHEARS, 2), ("baoab", None, 2)],
)
def test_weak_order(method, noises, expected):
    oscillator = Problem(Kramers(lambda x: x**2 / 2, friction=0.5), PHASE)
    problem = oscillator if noises is None else linear(noises)

    def rate(t, flat):
        m = flat.reshape(2, 2)
        heat = np.diag([0, 1]) if noises is None else sum(b @ m @ b.T for b in noises)
        return (SPIN @ m + m @ SPIN.T + heat).ravel()

    exact = solve_ivp(rate, (0, 1), np.ones(4), rtol=1e-11, atol=1e-13).y[:, -1].reshape(2, 2)
    steps = [1 / 16, 1 / 32, 1 / 64]
    errors = [np.abs(second_moments(problem, method, dt) - exact).max() for dt in steps]
    assert order(steps, errors) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("method", "expected"), [("euler", 0.5), ("milstein", 1), ("platen", 1)])
def test_strong_order(method, expected):
    growth = Problem(SDE(lambda x: 0.2 * x, noise=lambda x: x), LINE)
    steps, errors = [1 / 32, 1 / 128, 1 / 512], []
    for dt in steps:
        options = {"particles": 10_000, "dt": dt, "method": method, "seed": 0}
        x, b = couple(growth, Point(1), Point(0), 1, against=BROWNIAN, **options)
        errors.append(np.abs(x.positions - np.exp(b.positions - 0.3)).mean())
    assert order(steps, errors) == pytest.approx(expected, abs=0.1)


def test_strong_order_of_baoab():
    """With a constant force g, v + γx − gt − σB keeps its first value."""
    falling = Problem(Kramers(lambda x: -x, friction=2), PHASE)
    steps, errors = [1 / 16, 1 / 64, 1 / 256], []
    for dt in steps:
        options = {"particles": 2000, "dt": dt, "seed": 0}
        x, v = couple(falling, *[Point(0, 0)] * 2, 1, method="baoab", **options).first.positions.T
        b = couple(BROWNIAN, Point(0), Point(0), 1, **options).first.positions.T[0]
        errors.append(np.abs(v + 2 * x - 1 - 2 * b).mean())
    assert order(steps, errors) > 0.9


def test_strong_order_of_mala():
    """In the mean square, where its rare rejections count."""
    well, flat = (Problem(Langevin(v), LINE) for v in (lambda x: x**2 / 2, 0))
    steps, errors = [1 / 8, 1 / 32, 1 / 128], []
    for dt in steps:
        times = np.arange(0, 1 + dt, dt)
        options = {"against": flat, "particles": 20_000, "dt": dt, "method": "mala", "seed": 0}
        x, noise = couple(well, Point(0), Point(0), times, **options)
        exact = stratonovich_integral(lambda t: np.exp(t - 1), noise)[-1]
        errors.append(np.std(x.positions[-1, :, 0] - exact))
    assert order(steps, errors) == pytest.approx(0.75, abs=0.1)


def test_the_unadjusted_algorithm_is_biased_and_mala_is_not():
    problem = Problem(Langevin(lambda x: x**2 / 2), LINE)
    options = {"particles": 100_000, "dt": 0.5, "seed": 0}
    ula, mala = (simulate(problem, Point(0), 20, method=m, **options) for m in ("euler", "mala"))
    assert mala.compiled
    assert ula.positions.var() == pytest.approx(4 / 3, rel=0.02)
    assert stats.kstest(mala.positions.ravel(), stats.norm.cdf).pvalue > 1e-3


def test_mala_follows_the_dynamics_at_first_order():
    problem = Problem(Langevin(lambda x: x**2 / 2), LINE)
    steps, errors = [1 / 4, 1 / 8, 1 / 16], []
    for dt in steps:
        run = simulate(problem, Point(2), 1, particles=1_000_000, dt=dt, method="mala", seed=0)
        errors.append(abs(run.positions.var() - (1 - np.exp(-2))))
    assert order(steps, errors) > 0.8


def test_mala_with_walls_a_jump_and_a_varying_mobility():
    model = Langevin(lambda x: np.where(x > 0, np.log(3), 0), mobility=lambda x: 1.5 + x)
    problem = Problem(model, Box(x=(-1, 1)), breaks={"x": [0]})
    x = simulate(problem, Point(0.5), 10, particles=20_000, dt=0.2, method="mala", seed=0).positions
    assert stats.kstest(x.ravel(), lambda x: np.interp(x, [-1, 0, 1], [0, 0.75, 1])).pvalue > 1e-3


def test_mala_in_a_disc_with_a_full_matrix():
    model = Langevin(0, diffusion=lambda x, y: [[1 + x * x, 0.5], [0.5, 1 + y / 2]])
    disc = Box(x=(0, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
    options = {"particles": 20_000, "dt": 0.05, "method": "mala", "seed": 0}
    x, y = simulate(Problem(model, disc), Point(0.5, 0), 4, **options).positions[0].T
    for uniform in (x**2 + y**2, np.arctan2(y, x) / np.pi + 0.5):
        assert stats.kstest(uniform, stats.uniform.cdf).pvalue > 1e-3


def test_baoab_has_the_exact_law_of_positions_in_a_harmonic_well():
    model = Kramers(lambda x: 2 * x**2, friction=lambda x: 1 + 0 * x, temperature=0.5, mass=2)
    options = {"particles": 50_000, "dt": 1, "method": "baoab", "seed": 0}
    run = simulate(Problem(model, PHASE), Point(1, 0), 40, **options)
    assert run.compiled
    assert stats.kstest(run.positions[0, :, 0], stats.norm(0, 0.125**0.5).cdf).pvalue > 1e-3


def test_a_second_order_scheme_is_given_longer_steps():
    problem = Problem(SDE(lambda x: 1 - x, noise=1), LINE)
    first, second = (
        simulate(problem, Point(0), 2, particles=200_000, method=method, seed=0)
        for method in ("euler", "platen")
    )
    assert second.dt > 3 * first.dt
    law = stats.norm(1 - np.exp(-2), np.sqrt((1 - np.exp(-4)) / 2))
    assert stats.kstest(second.positions.ravel(), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("method", ["milstein", "platen"])
def test_trial_points_stay_where_the_noise_is_defined(method):
    problem = Problem(SDE(lambda x: 0.2 - x, noise=np.sqrt), Box(x=(0, np.inf)))
    x = simulate(problem, Point(1), 10, particles=5000, dt=0.01, method=method, seed=0).positions
    assert stats.kstest(x.ravel(), stats.gamma(0.4, scale=0.5).cdf).pvalue > 1e-3


def test_a_gradient_saves_differencing_in_many_dimensions():
    calls = []

    def potential(x):
        calls.append(x.shape)
        return np.einsum("in,in->n", x, np.asarray(x, float)) / 2

    problem = Problem(Langevin(Vectorized(potential)), Box.space(100))
    options = {"particles": 500, "dt": 0.1, "method": "mala", "seed": 0}
    start = stats.multivariate_normal(np.zeros(100))
    run = simulate(problem, start, 6, gradient=Vectorized(lambda x: x), **options)
    assert run.positions.var() == pytest.approx(1, rel=0.025)
    assert len(calls) < 200
    with pytest.raises(ValueError, match="not the force"):
        simulate(problem, start, 6, gradient=Vectorized(lambda x: -x), **options)


@pytest.mark.parametrize(
    ("problem", "method", "message"),
    [
        (BROWNIAN, "mala", "needs Langevin"),
        (Problem(Langevin(0), Box(x=(0, 2)), Absorbing()), "mala", "reflecting walls"),
        (Problem(Langevin(lambda x: x), Box(x=(0, 2), periodic="x")), "mala", "periodic in x"),
        (BROWNIAN, "baoab", "for Kramers"),
        (linear(SHEARS), "milstein", "commute"),
    ],
)
def test_a_method_that_does_not_suit(problem, method, message):
    with pytest.raises(ValueError, match=message):
        simulate(problem, Point([1] * problem.box.dimension), 1, particles=1, method=method)
