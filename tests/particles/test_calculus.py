"""Stochastic integrals and couplings, against Itô's calculus."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from fokkerplanck import SDE, Absorbing, Box, Langevin, Point, Problem
from fokkerplanck.particles import (
    brownian_paths,
    couple,
    ito_integral,
    simulate,
    stratonovich_integral,
)

TIMES = np.linspace(0, 1, 201)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < 4 * stats.sem(values)


def test_brownian_paths_in_any_order():
    paths = brownian_paths([6, 2, 3, 6], t0=2, particles=20_000, seed=0).positions[..., 0]
    assert (paths[0] == paths[3]).all()
    assert not paths[1].any()
    assert np.cov(paths[[2, 0]]) == pytest.approx(np.array([[1, 1], [1, 4]]), rel=0.05)


def test_the_ito_isometry():
    paths = brownian_paths(TIMES, particles=5000, dimension=2, seed=0)
    integral = ito_integral(lambda x, y, t: [[x, t], [1, y], [0, x]], paths)[-1]
    assert integral.shape == (5000, 3)
    assert_mean(integral[:, 0], 0)
    assert_mean((integral**2).sum(axis=1), 3 / 2 + 1 / 3 + 1)
    # Given by its values, an integrand may look at the past: E max B² = t.
    line = brownian_paths(TIMES, particles=5000, seed=1)
    peak = np.maximum.accumulate(line.positions[..., 0])
    assert_mean(ito_integral(peak, line)[-1] ** 2 - (peak[:-1] ** 2).mean(axis=0), 0)


def test_itos_lemma_and_its_martingale():
    problem = Problem(SDE(lambda x: x - x**3, noise=0.8), Box.space(1))
    paths = simulate(problem, Point(0.5), TIMES, particles=5000, dt=0.001, seed=0)
    x = paths.positions[..., 0]
    change, bend = np.sin(x[-1]) - np.sin(0.5), -0.32 * np.sin(x)
    assert np.std(stratonovich_integral(np.cos, paths)[-1] - change) < 1e-3
    residual = ito_integral(np.cos, paths)[-1] + np.trapezoid(bend, TIMES, axis=0) - change
    assert residual.std() < 0.03
    generated = cumulative_trapezoid((x - x**3) * np.cos(x) + bend, TIMES, axis=0, initial=0)
    martingale = np.sin(x) - generated
    assert_mean(martingale[-1], np.sin(0.5))
    assert_mean((martingale[-1] - martingale[100]) * x[100], 0)


def test_integrals_wind_round_a_circle_and_stop_at_a_wall():
    box = Box(x=(0, 1), y=(0, 1), periodic="x")
    problem = Problem(SDE([5, 1], noise=1e-6), box, Absorbing())
    paths = simulate(problem, Point(0, 0.2975), TIMES[::-1], particles=2, dt=0.005, seed=0)
    assert ito_integral(1, paths)[0] == pytest.approx(np.array([[3.5, 0.7]] * 2), abs=1e-4)
    assert ito_integral([1, -1], paths)[0] == pytest.approx(2.8, abs=1e-4)


@pytest.mark.parametrize(
    ("integrand", "message"), [([1, 2], "shape"), (np.log, "not finite"), (lambda x, y: x, "takes")]
)
def test_a_bad_integrand(integrand, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ito_integral(integrand, brownian_paths(TIMES, particles=2, seed=0))


def test_every_pair_contracts_at_the_rate_of_the_curvature():
    model = Langevin(lambda x, y: x**2 + y**2 + (x - y) ** 4)  # α = 2
    starts = Point(1, -1), [stats.norm(0, 0.3), stats.norm(1, 0.3)]
    pair = couple(Problem(model, Box.space(2)), *starts, [0, 0.5, 1], particles=2000, seed=0)
    ratios = pair.distances / pair.distances[0] * np.exp(2 * pair.times[:, None])
    assert 0.2 < ratios[1:].max() <= 1
    assert len(pair.plot(Figure().subplots()).lines) == 2


def test_a_coupling_outlasts_losses_reflections_and_numpy():
    box, options = Box(x=(0, 1)), {"particles": 3000, "dt": 0.01, "seed": 0}
    leaky = Problem(SDE(lambda x: -x, noise=1), box, {"x+": Absorbing()})
    closed = Problem(SDE(lambda x: -np.asarray(x, float), noise=1), box)
    pair = couple(leaky, Point(0.2), Point(0.2), 0.5, against=closed, **options)
    assert 0.3 < pair.first.survival[0] < 0.9
    assert np.nanmax(pair.distances) < 1e-12
    with pytest.raises(ValueError, match="Brownian motions"):
        couple(leaky, *[Point(0)] * 2, 1, against=Problem(SDE(0, noise=[[1, 1]]), box), **options)
