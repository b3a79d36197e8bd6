"""Densities between walls that move, and the rates behind the compiled loop."""

import numpy as np
import pytest
from exact import assert_honest, gaussian
from scipy import stats

import fokkerplanck as fp
from fokkerplanck.discretisation.generator import assemble
from fokkerplanck.discretisation.line import Line
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.linalg.tridiagonal import rate_table
from grids import Grading, Layout


def behind_a_wall(t):
    """Brownian motion from 0 that has not met the wall 1 + t/2, by an image."""
    return lambda x: (gaussian(0, t)(x) - np.exp(-1) * gaussian(2, t)(x)) * (x < 1 + t / 2)


@pytest.mark.parametrize("model", [fp.SDE(0, noise=1), fp.Langevin(0, temperature=0.5)])
def test_an_absorbing_wall(model):
    problem = fp.Problem(model, fp.Box(x=(-np.inf, lambda t: 1 + t / 2)), fp.Absorbing())
    run = fp.evolve(problem, fp.Point(0), [2, 0.5])
    assert_honest(run, behind_a_wall, 1e-6)
    assert run[0].domain == fp.Box(x=(-np.inf, 2))
    assert_honest(fp.evolve(problem, run[1], [3]), behind_a_wall, 3e-6)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_reflecting_walls_that_part(unit):
    """No flux crosses a fixed quantile of a spreading Gaussian."""

    def wall(t):
        return unit * np.sqrt(t)

    def law(t):
        return stats.truncnorm(-1, 2, scale=wall(t))

    box = fp.Box(x=(lambda t: -wall(t), lambda t: 2 * wall(t)))
    run = fp.evolve(fp.Problem(fp.SDE(0, noise=unit), box), law(1), [1, 3, 10], t0=1)
    assert_honest(run, lambda t: law(t).pdf, 1e-6)
    assert run[2].mean()[0] == pytest.approx(law(10).mean(), rel=1e-5)
    posterior, evidence = run[2].reweight(lambda x: x / unit)
    assert evidence == pytest.approx(np.log(law(10).expect(lambda x: np.exp(x / unit))), abs=1e-5)
    assert posterior.mass == 1


def test_a_source_fills_a_growing_interval():
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(0, lambda t: 1 + t)), source=lambda x: x)
    assert fp.evolve(problem, None, 1).mass == pytest.approx(7 / 6, abs=1e-6)


def test_what_moving_walls_cannot_do():
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(0, lambda t: 1 - t)))
    with pytest.raises(ValueError, match=r"walls meet at t=0\.9999"):
        fp.evolve(problem, fp.Point(0.5), 2)
    with pytest.raises(ValueError, match="stay put"):
        fp.stationary(problem)
    with pytest.raises(ValueError, match="one axis"):
        fp.Box(x=(0, np.exp), y=(0, 1))
    assert fp.stationary(problem.at(0.5)).pdf(0.25) == pytest.approx(2)


@pytest.mark.parametrize(
    "model",
    [
        fp.SDE(lambda x, t: t - x**3, noise=lambda x: 1 + x**2, convention="stratonovich"),
        fp.Langevin(np.sin, temperature=lambda t: 1 + t, mobility=np.cosh, force=lambda t: t),
    ],
)
def test_rates_at_many_times_are_those_of_the_generator(model):
    walls = {"x-": fp.Robin(2), "x+": fp.Absorbing()}
    problem = fp.Problem(model, fp.Box(x=(0, 1)), walls, lambda x, t: x * t, np.exp)
    grid = Layout((Grading("x", 0, 1, clusters=((0.2, 0.1, 3),)),)).grid(8)
    scheme, times = Scheme(("fitted",), (False,), False, (2,)), np.array([0.1, 0.5, 2, 3])
    for t, table in zip(times, Line.of(problem, grid, scheme, False).rates(times), strict=True):
        whole = assemble(problem, grid, scheme, t)
        assert table == pytest.approx(rate_table(whole.chain, whole.source), rel=1e-8)
