"""Each kind of wall against a closed form, mostly with steps far too long for a naive test."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from fokkerplanck import SDE, Absorbing, Box, Kramers, Langevin, Point, Problem, Robin
from fokkerplanck.particles import simulate

HALF_LINE = Box(x=(0, np.inf))
DISC = Box(x=(-2, 2), y=(-2, 2), inside=lambda x, y: 1 - x**2 - y**2)


def run(problem, start, times, dt, particles=40_000):
    return simulate(problem, start, times, particles=particles, dt=dt, seed=3)


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) <= 4.5 * np.std(values) / np.sqrt(len(values))


def assert_law(values, cdf):
    assert stats.kstest(np.ravel(values), cdf).pvalue > 1e-4


def test_exit_times_are_exact_for_constant_coefficients():
    ensemble = run(Problem(SDE(-1, noise=1), HALF_LINE, Absorbing()), Point(1), [1, 60], 1)
    assert_law(ensemble.exit_times, stats.invgauss(1).cdf)
    assert (np.isnan(ensemble.positions[0, :, 0]) == (ensemble.exit_times <= 1)).all()


def test_which_wall():
    ensemble = run(Problem(SDE(1, noise=1), Box(x=(0, 2)), Absorbing()), Point(0.75), 20, 0.05)
    assert_mean(ensemble.exit_walls == "x+", np.expm1(-1.5) / np.expm1(-4))
    assert_mean(ensemble.exit_times, 2 * np.expm1(-1.5) / np.expm1(-4) - 0.75)


def test_a_start_on_an_absorbing_wall_leaves_at_once():
    ensemble = run(Problem(SDE(1, noise=1), Box(x=(1, 2)), Absorbing()), Point(1), [0, 1], 0.1, 99)
    assert ensemble.survival.tolist() == [1, 0]
    assert ensemble.exit_times.max() < 1e-12


def test_reflection_against_a_drift():
    ensemble = run(Problem(SDE(-2, diffusion=1), HALF_LINE), Point(0), 20, 0.5)
    assert_law(ensemble.positions, stats.expon(scale=0.5).cdf)


def test_a_step_longer_than_the_box_stays_inside():
    x = run(Problem(SDE(0, noise=30), Box(x=(0, 1))), Point(0.5), 3, 1).positions
    assert 0 <= x.min() < x.max() <= 1


def test_reflection_is_along_the_conormal():
    # Along the normal, this law would be far from uniform.
    problem = Problem(SDE([0, 0], noise=1, correlation=0.8), Box(x=(0, 1), y=(0, 1)))
    x, y = run(problem, Point(0.5, 0.5), 5, 0.002, 10_000).positions[0].T
    assert_mean((x - 0.5) * (y - 0.5), 0)
    assert_law(x, stats.uniform.cdf)


@pytest.mark.parametrize("opaque", [False, True])
def test_robin(opaque):
    model = SDE(0, diffusion=(lambda x: np.full(len(x), 0.5)) if opaque else 0.5)
    ensemble = run(Problem(model, HALF_LINE, Robin(2)), Point(0), 1, 0.25)
    assert_mean(np.isinf(ensemble.exit_times), special.erfcx(2 / np.sqrt(0.5)))


def test_reinjection():
    problem = Problem(SDE(0, diffusion=1), Box(x=(0, 1)), {"x-": Absorbing(reinject=Point(0.5))})
    ensemble = run(problem, Point(0.5), 2, 0.001, 10_000)
    assert np.isinf(ensemble.exit_times).all()
    assert_law(ensemble.positions, lambda x: np.where(x < 0.5, x * x / 2, x / 2 - 0.125) / 0.375)


def test_periodic():
    problem = Problem(Langevin(lambda x: -2 * np.cos(x)), Box(x=(-np.pi, np.pi), periodic="x"))
    x = run(problem, Point(9), [0, 8], None, 10_000).positions
    assert x[0] == pytest.approx(9 - 2 * np.pi)
    assert np.abs(x).max() <= np.pi
    assert_law(x[1], stats.vonmises(2).cdf)


def test_killing():
    problem = Problem(SDE(0, noise=1), Box.space(1), killing=2)
    ensemble = run(problem, Point(0), 20, 1)
    assert_law(ensemble.exit_times, stats.expon(scale=0.5).cdf)
    assert set(ensemble.exit_walls) == {"killing"}
    # Cameron and Martin's formula.
    ensemble = run(problem.replace(killing=lambda x: x**2 / 2), Point(0), 2, None)
    assert_mean(np.isinf(ensemble.exit_times), np.cosh(2) ** -0.5)


@pytest.mark.parametrize("opaque", [False, True])
def test_absorbing_disc(opaque):
    box = Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: np.asarray(1 - x**2 - y**2, float))
    problem = Problem(SDE([0, 0], noise=1), box if opaque else DISC, Absorbing())
    ensemble = run(problem, Point(0, 0), 8, 0.002, 8000)
    assert_mean(ensemble.exit_times, 0.5)
    assert set(ensemble.exit_walls) == {"edge"}


def test_absorbing_triangle():
    def sides(x, y):
        return y, (np.sqrt(3) * x - y) / 2, (np.sqrt(3) * (1 - x) - y) / 2

    def inside(x, y):
        a, b, c = sides(x, y)
        return np.minimum(a, np.minimum(b, c))

    problem = Problem(SDE([0, 0], noise=1), Box(x=(-1, 2), y=(-1, 2), inside=inside), Absorbing())
    ensemble = run(problem, Point(0.5, 0.2), 2, 2e-4, 10_000)
    assert_mean(ensemble.exit_times, 4 / np.sqrt(3) * np.prod(sides(0.5, 0.2)))


def test_reflecting_disc_with_anisotropic_noise():
    x, y = run(Problem(SDE([0, 0], noise=[2, 1]), DISC), Point(0, 0), 3, 0.002, 8000).positions[0].T
    assert (x**2 + y**2).max() <= 1
    assert_law(x**2 + y**2, stats.uniform.cdf)
    assert_mean(x**2 - y**2, 0)


def test_robin_disc():
    problem = Problem(SDE([0, 0], diffusion=1), DISC, {"edge": Robin(2)})
    assert_mean(run(problem, Point(0, 0), 10, 0.002, 10_000).exit_times, 1 / 4 + 1 / 4)


def test_robin_with_a_varying_diffusivity():
    # From the closed end, the mean exit time is ∫x dx/D + 1/k.
    problem = Problem(Langevin(0, diffusion=lambda x: 1 + x), Box(x=(0, 1)), {"x+": Robin(3)})
    assert_mean(run(problem, Point(0), 15, 0.004).exit_times, 1 - np.log(2) + 1 / 3)


@pytest.mark.parametrize("level", [0.2, 1.5])
def test_square_root_noise_on_both_sides_of_feller(level):
    problem = Problem(SDE(lambda x: level - x, noise=np.sqrt), HALF_LINE)
    x = run(problem, Point(0), 10, 0.01, 10_000).positions
    assert_law(x, stats.gamma(2 * level, scale=0.5).cdf)


@pytest.mark.parametrize("start", [0, 1])
def test_a_drift_that_is_infinite_at_the_wall(start):
    # The distance from the origin of a Brownian motion in 3D.
    x = run(Problem(SDE(lambda x: 1 / x, noise=1), HALF_LINE), Point(start), 1, 0.005).positions
    assert_mean(x**2, start**2 + 3)
    assert x.max() < 8


def test_feller_branching_dies_out():
    problem = Problem(SDE(0, noise=np.sqrt), HALF_LINE, Absorbing())
    assert_mean(np.isfinite(run(problem, Point(0.5), 1, 0.02).exit_times), np.exp(-1))


def test_wright_fisher():
    model = SDE(lambda x: 0.25 * (1 - x) - 0.4 * x, noise=lambda x: np.sqrt(x * (1 - x)))
    x = run(Problem(model, Box(x=(0, 1))), Point(0.5), 10, 0.01, 10_000).positions
    assert_law(x, stats.beta(0.5, 0.8).cdf)


def test_heston_keeps_its_correlation_where_the_variance_touches_zero():
    model = SDE(lambda x, v: [0, 0.2 - v], noise=lambda x, v: np.sqrt(v), correlation=-0.7)
    problem = Problem(model, Box(x=(-np.inf, np.inf), v=(0, np.inf)))
    x, v = run(problem, Point(0, 0.2), 1, 0.01).positions[0].T
    assert_mean(x * (v - 0.2), -0.7 * 0.2 * (1 - np.exp(-1)))


def test_kramers_between_mirrors():
    problem = Problem(Kramers(lambda x: x, friction=1), Box(x=(0, 2), v=(-np.inf, np.inf)))
    x, v = run(problem, Point(1, 0), 10, 0.005, 10_000).positions[0].T
    assert_law(x, stats.truncexpon(2).cdf)
    assert_law(v, stats.norm.cdf)


def test_kramers_is_absorbed_on_arrival():
    model = Kramers(0, friction=1, temperature=1e-12)
    problem = Problem(model, Box(x=(0, 1), v=(-np.inf, np.inf)), Absorbing())
    ensemble = run(problem, Point(0, 2), 1, 1e-4, 10)
    arrival = optimize.brentq(lambda t: 2 * (1 - np.exp(-t)) - 1, 0, 1)
    assert ensemble.exit_times == pytest.approx(arrival, abs=1e-4)


def test_a_noiseless_axis_cannot_reflect():
    problem = Problem(SDE([1, 0], noise=[0, 1]), Box(x=(0, 1), y=(0, 1)))
    run(problem, Point(0, 0), 0.5, 0.1, 10)
    with pytest.raises(ValueError, match="no noise across it"):
        run(problem, Point(0, 0), 2, 0.1, 10)


def test_a_mesh_with_a_reflex_corner():
    from fipy import Tri2D

    cells = {"dx": 0.25, "dy": 0.25, "ny": 4}
    upper = Tri2D(nx=4, **cells) + np.array([[0], [1]])
    problem = Problem(SDE(0, noise=1), Tri2D(nx=8, **cells) + upper)
    run = simulate(problem, lambda x, y: 1, 0.5, particles=20_000, dt=0.005, seed=0)
    assert run.compiled
    counts = np.histogram2d(*run.positions[0].T, 8, [(0, 2)] * 2)[0]
    assert not counts[4:, 4:].any()
    assert stats.chisquare(np.r_[counts[:4].ravel(), counts[4:, :4].ravel()]).pvalue > 1e-3
