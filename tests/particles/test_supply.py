"""Sources, and walls that move."""

import numpy as np
import pytest
from scipy import stats

from fokkerplanck import SDE, Absorbing, Box, Langevin, Point, Problem
from fokkerplanck.particles import simulate


def test_a_steady_source_against_killing():
    # The mass obeys m′ = 3 − 2m, and the variance of a particle grows with its age.
    source = stats.norm(5).pdf
    problem = Problem(SDE(0, noise=1), Box.space(1), killing=2, source=lambda x: 3 * source(x))
    run = simulate(problem, Point(5), [0, 0.5, 4], particles=100_000, dt=0.05, seed=0)
    assert run.mass == pytest.approx(1.5 - 0.5 * np.exp(-2 * run.times), rel=0.04)
    assert np.nanvar(run.positions[-1]) == pytest.approx(1.5, rel=0.05)
    there = (run.birth_times <= 0.5) & (run.exit_times > 0.5)
    assert (there == ~np.isnan(run.positions[1, :, 0])).all()


def test_a_source_that_moves_and_is_switched_off():
    def source(x, t):
        return np.exp(-((x - 4 * t) ** 2) / 2) if t < 1 else 0 * x

    problem = Problem(SDE(1, noise=1), Box.space(1), source=source, breaks={"t": [1]})
    run = simulate(problem, None, [0.5, 2], particles=40_000, dt=0.1, seed=0)
    assert run.mass == pytest.approx(np.sqrt(2 * np.pi) * np.array([0.5, 1]), rel=0.02)
    assert run.positions[1].mean() == pytest.approx(2 + 1.5, abs=0.04)


@pytest.mark.parametrize("opaque", [False, True])
def test_a_wall_that_moves_at_constant_speed(opaque):
    def wall(t):
        return 1 - 2 * (float(t) if opaque else t)

    problem = Problem(SDE(0, noise=1), Box(x=(-np.inf, wall)), Absorbing())
    run = simulate(problem, Point(0), [0.3, 10], particles=20_000, dt=0.1, seed=0)
    assert run.compiled != opaque
    assert stats.kstest(run.exit_times, stats.invgauss(0.5).cdf).pvalue > 1e-3
    assert 0.39 < np.nanmax(run.positions[0]) < 0.4


def test_walls_that_close_in():
    """Between ±(1 − t), a Brownian motion with drift μ leaves upward with known odds."""
    problem = Problem(SDE(0.5, noise=1), Box(x=(lambda t: t - 1, lambda t: 1 - t)), Absorbing())
    run = simulate(problem, Point(0), 2, particles=40_000, seed=0)
    assert run.exit_times.max() < 1
    # By Girsanov's theorem the odds at the time t are exp(2μ(1 − t)).
    expected = np.mean(1 / (1 + np.exp(run.exit_times - 1)))
    assert np.mean(run.exit_walls == "x+") == pytest.approx(expected, abs=0.01)


def test_a_piston_that_moves_slowly_keeps_the_gibbs_law():
    problem = Problem(Langevin(lambda x: x, mobility=20), Box(x=(0, lambda t: 1 + np.tanh(t))))
    x = simulate(problem, Point(0.5), 4, particles=5000, dt=5e-4, seed=0).positions
    assert stats.kstest(x.ravel(), stats.truncexpon(1 + np.tanh(4)).cdf).pvalue > 1e-3
