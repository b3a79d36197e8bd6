"""Deep, uneven wells, against the two-state chain that they tend to."""

import numpy as np
import pytest
from scipy import integrate

import fokkerplanck as fp
from fokkerplanck import SDE, Box, Langevin, Point, Problem


def potential(x):
    return 75 * (x**2 - 1) ** 2 + x


def force(x):
    return -300 * x * (x**2 - 1) - 1


def integral(sign, *bounds):
    return integrate.quad(lambda x: np.exp(sign * potential(x)), *bounds, epsrel=1e-12)[0]


LEFT, RIGHT = integral(-1, -2, 0), integral(-1, 0, 2)
GAP, WEIGHT = (1 / LEFT + 1 / RIGHT) / integral(1, -0.9, 0.9), LEFT / (LEFT + RIGHT)
LINE = Problem(SDE(force, diffusion=1), Box.space(1))
PLANE = Problem(Langevin(lambda x, y: potential(x) + 20 * y**2), Box.space(2))
# Not reversible, but x moves on its own.
DRAGGED = Problem(SDE(lambda x, y: [force(x), 12 * x - 40 * y], diffusion=1), Box.space(2))


def left_of(density):
    return density.marginal("x").cdf(0)


@pytest.mark.parametrize("problem", [LINE, DRAGGED])
def test_the_gap_and_the_weights_of_the_wells(problem):
    gap, law = fp.spectral_gap(problem, tol=1e-3), fp.stationary(problem, tol=1e-3)
    assert GAP < 1e-30
    assert abs(gap - GAP) <= gap.error <= 1e-3 * GAP
    assert abs(left_of(law) - WEIGHT) <= law.error


@pytest.mark.parametrize(("problem", "start"), [(LINE, Point(1)), (PLANE, Point(1, 0))])
def test_a_run_for_as_long_as_the_exchange_takes(problem, start):
    run = fp.evolve(problem, start, [1 / GAP], tol=1e-3)
    assert abs(left_of(run[0]) - WEIGHT * (1 - np.exp(-1))) <= run.error
