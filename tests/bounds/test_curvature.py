"""Bakry and Émery's curvature against closed forms."""

import numpy as np
import pytest
from numpy import inf, pi
from scipy import stats

import fokkerplanck as fp
from fokkerplanck import SDE, Box, Grid, Langevin, Problem

LINE, PLANE, HALF = Box.space(1), Box.space(2), Box(x=(0, inf))
SQUARE = {"x": (-1, 1), "y": (-1, 1)}


def gibbs(potential, domain=LINE, **options):
    return Problem(Langevin(potential, **options), domain)


def poincare_disc(x, y):
    return (1 - x * x - y * y) ** 2 / 4


CURVATURES = {
    "normal": (stats.norm(1e3, 0.5), 4),
    "double well": (gibbs(lambda x: (x**2 - 1) ** 2, mobility=3, temperature=0.2), -12),
    "on a Grid": (gibbs(lambda x: (x**2 - 1) ** 2, Grid(x=(-2, 3, 7))), -4),
    "SI units": (gibbs(lambda x: 5e-7 * x**2, temperature=4.1e-21, mobility=5e7), 50),
    "flat point": (gibbs(lambda x: (x - 0.3) ** 4), 0),
    "ripples": (gibbs(lambda x: x**2 + np.cos(3 * x) / 6), 0.5),
    "narrow dip": (gibbs(lambda x: x**2 / 2 + 1e-3 * np.exp(-((x - 1) ** 2) / 2e-4)), -9),
    "at a wall": (gibbs(lambda x: x**4, Box(x=(1, 2))), 12),
    "at infinity": (gibbs(lambda x: x**2 / 2 + np.hypot(1, x)), 1),
    "logistic": (stats.logistic(), 0),
    "Cauchy": (stats.cauchy(), -0.25),
    "gamma": (stats.gamma(3), 0),
    "beta": (stats.beta(2, 2), 8),
    "pole": (stats.gamma(0.5), -inf),
    "convex kink": (gibbs(lambda x: x**2 / 2 + abs(x - 0.1)), 1),
    "concave kink": (gibbs(lambda x: x**2 / 2 - abs(x - 0.1)), -inf),
    "growing ripples": (gibbs(lambda x: x**2 + np.sin(x**2) / 10), -inf),
    "free": (Problem(SDE(0, diffusion=1), LINE), 0),
    "circle": (gibbs(lambda x: 2 * np.cos(x), Box(x=(0, 2 * pi), periodic="x")), -2),
    "Laguerre": (Problem(SDE(lambda x: 2 - x, diffusion=lambda x: x), HALF), 0.5),
    "Jacobi": (Problem(SDE(lambda x: 2 - 4 * x, diffusion=lambda x: x - x * x), Box(x=(0, 1))), 3),
    "correlated": (stats.multivariate_normal([1, 2], [[2, 1], [1, 2]]), 1 / 3),
    "mobility": (gibbs(lambda x, y: x * x + y * y, PLANE, mobility=[[2, 1], [1, 2]]), 2),
    "oblique well": (gibbs(lambda x, y: ((x + y) ** 2 / 2 - 1) ** 2 + (x - y) ** 2, PLANE), -4),
    "oblique kink": (gibbs(lambda x, y: x * x + y * y + abs(x + 2 * y), PLANE), 2),
    "spiral": (
        Problem(SDE(lambda x, y: [-x - 2 * y, x - 2 * y], diffusion=1), PLANE),
        1.5 - 0.5**0.5,
    ),
    "force": (gibbs(lambda x, y: x * x + y * y, PLANE, force=lambda x, y: [y, 0]), 1.5),
    "3D": (gibbs(lambda x, y, z: x**2 + np.cosh(y - x) + z**4 + z**2 / 8, Box.space(3)), 0.25),
    "Kramers": (Problem(fp.Kramers(np.square, friction=1), PLANE), -inf),
    "disc": (
        gibbs(lambda x, y: x * x + y * y, Box(SQUARE, inside=lambda x, y: 1 - x * x - y * y)),
        2,
    ),
    "hole": (gibbs(lambda x, y: x * x, Box(SQUARE, inside=lambda x, y: x * x + y * y - 0.1)), -inf),
    "hyperbolic": (Problem(SDE(0, diffusion=poincare_disc), Box(x=(-0.3, 0.3), y=(-0.1, 0.5))), -1),
    "concave wall": (Problem(SDE(0, diffusion=poincare_disc), Box(x=(0.1, 0.5), y=(0, 0.5))), -inf),
}


@pytest.mark.parametrize(("law", "truth"), CURVATURES.values(), ids=CURVATURES)
def test_curvature(law, truth):
    found = fp.curvature(law)
    assert found == truth or abs(found - truth) <= found.error
    assert found.error <= 1e-6 * (abs(truth) or 1)


def test_stored_values_are_not_differentiated():
    with pytest.raises(fp.AccuracyError, match="second derivatives"):
        fp.curvature(fp.Density([1, 2, 1], Grid(x=(0, 1, 3))))
