"""Spectra behind curved walls, and on an unstructured mesh."""

import numpy as np
import pytest
from numpy import inf, pi
from scipy import special

import fokkerplanck as fp
from fokkerplanck import SDE, Absorbing, Box, Langevin, Problem

FREE, TURNING = SDE(0, diffusion=1), SDE(lambda x, y: [-y, x], diffusion=1)
DISC = Box(x=(-1, 1), y=(-1, 1), inside=lambda x, y: 1 - x**2 - y**2)
NEUMANN = [3.389957716671889, 9.328363213746359, 14.681970642123893, 17.64998851974964]
ROOT = special.jn_zeros(0, 1)[0]


@pytest.mark.parametrize(
    ("problem", "truth"),
    [
        (Problem(FREE, DISC), [0, *np.repeat(NEUMANN, [2, 2, 1, 2])]),
        (Problem(TURNING, DISC), [0, NEUMANN[0] + 1j, NEUMANN[0] - 1j]),
        (Problem(FREE, DISC, Absorbing()), [ROOT**2]),
        (Problem(FREE, Box(x=(-inf, inf), y=(-inf, inf), inside=DISC.inside)), [0, NEUMANN[0]]),
        (Problem(FREE, Box(x=(0, 3), inside=np.cos)), [0, 4, 16]),
        (
            Problem(
                Langevin(lambda x, y: (x * x + y * y) / 2),
                Box(x=(-inf, inf), y=(-inf, inf), inside=lambda x, y: x + 2 * y),
                Absorbing(),
            ),
            [1, 2],
        ),
    ],
)
def test_eigenvalues(problem, truth):
    found = fp.spectrum(problem, len(truth), tol=1e-3)
    assert (np.abs(found.eigenvalues - truth) <= found.errors).all()
    assert (found.errors <= 1e-3 * np.abs(truth)).all()


def test_the_constants_of_a_disc():
    poincare = fp.poincare_constant(Problem(FREE, DISC))
    assert abs(poincare - 0.29498893012204175) <= poincare.error <= 1e-6
    sobolev = fp.log_sobolev_constant(Problem(FREE, DISC), tol=1e-3)
    assert poincare.lower <= sobolev + sobolev.error


def test_survivors_in_a_disc():
    law, r = fp.quasi_stationary(Problem(TURNING, DISC, Absorbing()), tol=1e-3), np.arange(10) / 10
    truth = ROOT * special.j0(ROOT * r) / (2 * pi * special.j1(ROOT))
    np.testing.assert_allclose(law.pdf(0.6 * r, 0.8 * r), truth, atol=1e-3)


def test_triangles():
    import fipy

    problem = Problem(FREE, fipy.Tri2D(nx=20, ny=10, dx=0.1, dy=0.1))
    found = fp.spectrum(problem, 2, estimate_error=True)
    assert abs(found.eigenvalues[1] - pi**2 / 4) <= found.errors[1] < 3e-3
    assert abs(found.right[1](0.5, 0.5)) == pytest.approx(1, rel=1e-2)
    assert fp.log_sobolev_constant(problem) == pytest.approx(4 / pi**2, rel=1e-3)
    leaking = problem.replace(walls=Absorbing())
    assert fp.decay_rate(leaking) == pytest.approx(1.25 * pi**2, rel=5e-3)
    assert fp.quasi_stationary(leaking).pdf(1, 0.5) == pytest.approx(pi**2 / 8, rel=2e-2)
