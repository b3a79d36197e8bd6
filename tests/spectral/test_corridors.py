"""Gaps at or near the edge of the continuous spectrum, in two dimensions."""

import numpy as np
import pytest
from numpy import inf

import fokkerplanck as fp
from fokkerplanck import SDE, AccuracyError, Box, Langevin, Problem

PLANE = Box.space(2)


def logistic(x):
    return 2 * np.logaddexp(x / 2, -x / 2)


def gibbs(potential, domain=PLANE, **options):
    return Problem(Langevin(potential, **options), domain)


def turned_logistic(x, y):
    along, across = -np.tanh(0.4 * x + 0.3 * y), -1.5 * np.tanh(0.6 * y - 0.45 * x)
    return [0.8 * along - 0.6 * across, 0.6 * along + 0.8 * across]


AT_THE_EDGE = {
    "logistic": (gibbs(lambda x, y: logistic(x) + logistic(y)), 4),
    "turned, by its drift": (Problem(SDE(turned_logistic, diffusion=1), PLANE), 4),
    "Laplace": (gibbs(lambda x, y: abs(x) / 2 + abs(y - 1)), 16),
    "a formula that underflows": (fp.Density(lambda x, y: np.exp(-logistic(x) - y**2), PLANE), 4),
    "along a wall": (gibbs(lambda x, y: logistic(x) + 3 * y, Box(x=(-inf, inf), y=(0, inf))), 4),
    "logistic growth": (
        Problem(
            SDE(lambda x, y: [x * (2 - x), -y], diffusion=lambda x, y: [x**2, 1]),
            Box(x=(0, inf), y=(-inf, inf)),
        ),
        4,
    ),
    "SI units": (
        gibbs(
            lambda x, y: 4e-21 * (logistic((x - 3e-6) / 1e-7) + (y / 2e-8) ** 2),
            temperature=4e-21,
            mobility=1e8,
        ),
        0.1,
    ),
}


@pytest.mark.parametrize(("problem", "truth"), AT_THE_EDGE.values(), ids=AT_THE_EDGE)
def test_a_product_has_the_constant_of_its_heaviest_factor(problem, truth):
    found = fp.poincare_constant(problem)
    assert abs(found - truth) <= found.error <= 1e-3 * truth
    assert (found.candidate, found.attained) == ("tail", False)


@pytest.mark.parametrize("a", [1.1, 1.4])
def test_a_weakly_bound_mode(a):
    """A power of sech is Pöschl and Teller's well, whose first rate is (2a − 1)/4."""
    found = fp.poincare_constant(gibbs(lambda x, y: a * logistic(x) + y**2))
    assert abs(found - 4 / (2 * a - 1)) <= found.error <= 1e-3 * found
    assert found.attained


def test_a_force_of_long_range_binds_a_mode_far_wider_than_the_law():
    def potential(x):
        return np.sqrt(1 + x**2) - (1 + x**2) ** 0.25 / 160

    line = fp.spectral_gap(gibbs(potential, Box.space(1)))
    found = fp.spectral_gap(gibbs(lambda x, y: potential(x) + y**2))
    assert abs(found - line) <= found.error < 1e-3 * line


def test_a_weakly_bound_mode_across_the_axes():
    found = fp.spectral_gap(
        gibbs(lambda x, y: 1.1 * logistic(0.8 * x + 0.6 * y) + (4 * y - 3 * x) ** 2)
    )
    assert abs(found - 0.3) <= found.error < 3e-4


def test_a_gamma_law_beside_a_gaussian():
    """The gamma law is a radial hydrogen atom, with the gap k/(k + 1)²."""
    problem = gibbs(lambda x, y: x - 2 * np.log(x) + y**2, Box(x=(0, inf), y=(-inf, inf)))
    found = fp.spectral_gap(problem)
    assert abs(found - 3 / 16) <= found.error < 1e-6


def test_the_exponential_of_the_radius():
    found = fp.spectral_gap(gibbs(np.hypot), tol=1e-3)
    assert abs(found - 2 / 9) <= found.error < 1e-3 * found


def test_no_eigenvalues_inside_the_continuous_spectrum():
    with pytest.raises(AccuracyError, match=r"continuous spectrum, which begins at 0\.25"):
        fp.spectrum(gibbs(lambda x, y: logistic(x) + y**2), 2)


def test_the_witness_of_a_tail_comes_near_the_constant():
    found = fp.poincare_constant(gibbs(lambda x, y: logistic(x) + y**2))
    x = np.linspace(-60, 60, 6001)
    f, weights = found.witness(x, 0 * x), np.exp(-logistic(x))
    variance = np.average((f - np.average(f, weights=weights)) ** 2, weights=weights)
    assert 3.9 < variance / np.average(np.gradient(f, x) ** 2, weights=weights) < 4
