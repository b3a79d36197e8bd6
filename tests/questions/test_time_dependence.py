"""Coefficients that depend on time."""

import numpy as np
import pytest
from exact import assert_honest, gaussian, mehler
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad

import fokkerplanck as fp

LINE = fp.Box.space(1)


def forced(force, marks=()):
    """The law of dX = (force(t) − X) dt + dB from 0."""

    def law(t):
        points = [mark for mark in marks if mark < t] or None
        mean = quad(lambda s: force(s) * np.exp(s - t), 0, t, points=points, limit=500)[0]
        return gaussian(mean, (1 - np.exp(-2 * t)) / 2)

    return law


FORCES = {
    "sine": (lambda t: np.sin(3 * t), ()),
    "square wave": (lambda t: np.sign(np.sin(4 * t)), np.arange(1, 13) * np.pi / 4),
    "ramp": (lambda t: 8 * np.minimum(t / 5, 1), [5]),
    "narrow bell": (lambda t: 200 * np.exp(-(((t - 3.3) / 0.002) ** 2)), [3.28, 3.3, 3.32]),
    "written with if": (lambda t: 200 if 3.3 < t < 3.305 else 0, [3.3, 3.305]),
}


@pytest.mark.parametrize("name", FORCES)
def test_a_forced_well(name):
    force, marks = FORCES[name]
    problem = fp.Problem(fp.SDE(lambda x, t: force(t) - x, noise=1), LINE)
    assert_honest(fp.evolve(problem, fp.Point(0), [4, 10]), forced(force, marks), 1e-6)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(begin=st.floats(0.01, 1.99), kick=st.floats(-2, 2))
def test_a_pulse_of_a_two_thousandth_of_the_run_is_found(begin, kick):
    def force(t):
        return 1e3 * kick * (np.abs(t - begin - 5e-4) < 5e-4)

    problem = fp.Problem(fp.SDE(lambda x, t: force(t) - x, noise=1), LINE)
    run = fp.evolve(problem, fp.Point(0), 2, tol=1e-5)
    assert_honest(run, forced(force, [begin, begin + 1e-3]), 1e-5)


@pytest.mark.parametrize("begin", [1e-5, 1.9989])
def test_a_pulse_at_either_end_of_the_run(begin):
    def force(t):
        return 1e3 * ((t > begin) & (t < begin + 1e-3))

    run = fp.evolve(fp.Problem(fp.SDE(force, noise=1), LINE), fp.Point(0), 2, tol=1e-4)
    assert_honest(run, lambda t: gaussian(1, 2), 1e-4)


def test_breaks_name_a_briefer_one():
    def force(t):
        return 1e7 * ((t > 1) & (t < 1 + 1e-7))

    model, marks = fp.SDE(lambda x, t: force(t) - x, noise=1), [1, 1 + 1e-7]
    run = fp.evolve(fp.Problem(model, LINE, breaks={"t": marks}), fp.Point(0), 2)
    assert_honest(run, forced(force, marks), 1e-6)


@pytest.mark.parametrize(
    ("diffusion", "variance"),
    [(lambda t: t, lambda t: t**2), (lambda t: 200 * (abs(t - 3) < 0.0025), lambda t: 2 * (t > 4))],
    ids=["growing from zero", "one burst"],
)
def test_noise_that_comes_and_goes(diffusion, variance):
    run = fp.evolve(fp.Problem(fp.SDE(0, diffusion=diffusion), LINE), stats.norm(0, 0.3), [1, 10])
    assert_honest(run, lambda t: gaussian(0, 0.09 + variance(t)), 1e-6)


def test_annealing():
    model = fp.Langevin(lambda x: x**2 / 2, temperature=lambda t: np.exp(-t))
    run = fp.evolve(fp.Problem(model, LINE), stats.norm(), [1, 5])
    assert_honest(run, lambda t: gaussian(0, 2 * np.exp(-t) - np.exp(-2 * t)), 1e-6)


def test_a_well_that_moves_ten_million_times_slower_than_it_relaxes():
    model = fp.Langevin(lambda x, t: (x - 3 * np.sin(t / 1e7)) ** 2 / 2)
    run = fp.evolve(fp.Problem(model, LINE), fp.Point(0), 5e7)
    assert_honest(run, lambda t: gaussian(3 * np.sin(5) - 3e-7 * np.cos(5), 1), 1e-6)


def test_killing_and_a_source():
    problem = fp.Problem(
        fp.SDE(0, noise=1), fp.Box(x=(0, 1)), killing=lambda t: t, source=lambda t: t
    )
    run = fp.evolve(problem, None, [1, 2])
    assert_honest(run, lambda t: lambda x: 1 - np.exp(-(t**2) / 2) + 0 * x, 1e-6)
    assert run.inflow == pytest.approx([0.5, 2])
    assert run.mass + run.outflow["killing"] == pytest.approx(run.inflow, abs=1e-12)


@pytest.mark.parametrize("d", [2, 3])
def test_more_dimensions(d):
    model = fp.Langevin(
        lambda t, *x: sum(y**2 for y in x) / 2 - x[0] * np.sin(3 * t), temperature=0.5
    )
    run = fp.evolve(fp.Problem(model, fp.Box.space(d)), fp.Point([0] * d), 1, tol=3e-3)
    first, rest = (
        forced(FORCES["sine"][0])(1),
        mehler(np.eye(d - 1), np.eye(d - 1) / 2, [0] * (d - 1))(1),
    )
    assert_honest(run, lambda t: lambda x, *y: first(x) * rest(*y), 3e-3)
