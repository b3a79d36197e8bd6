"""Tails in two dimensions and up that lie along narrow, bent or walled valleys."""

import numpy as np
import pytest
from numpy import inf
from scipy import stats
from scipy.spatial.transform import Rotation

import fokkerplanck as fp
from fokkerplanck import SDE, AccuracyError, Box, Langevin, Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.spectral.search import Search

PLANE = Box.space(2)
FORMS = ["potential", "drift"]


def placed(potential, form, seed, d=2):
    """The law turned, moved and in other units, with a mobility that keeps its constants."""
    rng = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(rng.normal(size=3) * ([0, 0, 1] if d == 2 else 1)).as_matrix()
    units = 10 ** rng.uniform(-6, 3, d)
    centre = rng.normal(size=d) * units

    def energy(*x):
        y = [(x[a] - centre[a]) / units[a] for a in range(d)]
        return potential(*(sum(turn[a, b] * y[b] for b in range(d)) for a in range(d)))

    def drift(*x):
        moved = ([u + 1e-40j * units[a] * (a == b) for b, u in enumerate(x)] for a in range(d))
        return [-1e40 * unit * energy(*y).imag for unit, y in zip(units, moved, strict=True)]

    if form == "drift":
        return Problem(SDE(drift, diffusion=units**2), Box.space(d))
    return Problem(Langevin(energy, mobility=units**2), Box.space(d))


def banana(k, b):
    """Far out it rises like w/2b, so its continuous spectrum begins at 1/16b²."""
    return lambda u, w, z=0: u**2 / 2 + k * (w - b * u**2) ** 2 + z**2


def outskirts(problem):
    return Search(Solver(problem, None), 1).outskirts


def logistic(x):
    return 2 * np.logaddexp(x / 2, -x / 2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("k", "b"), [(0.5, 1e-3), (1, 0.05), (14, 2.5), (100, 0.4), (200, 0.1)])
def test_a_banana_has_no_log_sobolev_constant(form, k, b):
    for seed in range(2):
        problem = placed(banana(k, b), form, seed)
        assert fp.log_sobolev_constant(problem) == inf
        low, high = outskirts(problem).edge
        assert low <= 1 / (16 * b**2) <= high < 1.05 * low


@pytest.mark.parametrize("form", FORMS)
def test_a_banana_in_three_dimensions(form):
    assert fp.log_sobolev_constant(placed(banana(5, 0.2), form, 1, 3)) == inf


@pytest.mark.parametrize("form", FORMS)
def test_a_valley_that_flattens_has_no_gap(form):
    """Along w = u³/50 the potential rises like a power 2/3 of the distance."""
    problem = placed(lambda u, w: u**2 / 2 + 3 * (w - u**3 / 50) ** 2, form, 4)
    assert fp.spectral_gap(problem) == 0
    assert fp.poincare_constant(problem) == inf


def test_the_mass_of_a_drift_is_found_at_the_end_of_a_stiff_valley():
    def drift(x, y):
        u, across = x - 1.3, y + 3.3 - 0.4 * (x - 1.3) ** 2
        return [-3 * u / np.sqrt(1 + u**2) + 350.4 * u * across, -438 * across]

    assert fp.poincare_constant(Problem(SDE(drift, diffusion=1), PLANE)) == inf


@pytest.mark.parametrize("turn", [0, 1e-3])
@pytest.mark.parametrize("blunt", [0.1, 1e-3, 1e-30])
def test_reversibility_where_cells_are_wider_than_a_bend_of_the_drift(turn, blunt):
    def drift(x, y):
        pull = 0.8 * x + 0.6 * y
        pull = pull / np.sqrt(blunt + pull**2)
        return [-0.8 * pull - x / 50 - turn * y, -0.6 * pull - y / 50 + turn * x]

    assert fp.is_reversible(Problem(SDE(drift, diffusion=1), PLANE)) == (not turn)


def test_a_funnel_has_no_gap():
    funnel = Langevin(lambda x, y: y**2 / 18 + x**2 * np.exp(-y) / 2 + y / 2)
    assert fp.poincare_constant(Problem(funnel, PLANE)) == inf


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("k", "b"), [(2.5, 2.5), (90, 1.4), (16, 0.2)])
def test_a_gaussian_tail_along_a_bent_valley(form, k, b):
    """The potential is a quadratic form in u² and w, whose least value is w² k/(1 + 4kb²)."""
    problem = placed(lambda u, w: u**4 / 4 + k * (w - b * u**2) ** 2, form, 2)
    low, high = outskirts(problem).stiffness
    assert low <= 2 * k / (1 + 4 * k * b**2) <= high < 1.01 * low


def test_a_valley_with_a_kink_given_by_its_drift():
    def drift(x, y):
        along, across = -np.sign(0.8 * x + 0.6 * y), -2 * np.sign(0.8 * y - 0.6 * x)
        return [0.8 * along - 0.6 * across, 0.6 * along + 0.8 * across]

    low, high = outskirts(Problem(SDE(drift, diffusion=1), PLANE)).edge
    assert low <= 0.25 <= high < low + 1e-6


@pytest.mark.parametrize("top", [1, inf])
def test_a_wall_bears_the_slope_across_it(top):
    model = Langevin(lambda x, y: logistic(x) + 3 * y)
    low, high = outskirts(Problem(model, Box(x=(-inf, inf), y=(0, top)))).edge
    assert low <= 0.25 <= high < low + 1e-6


def test_the_heaviest_tail_lies_along_a_wall():
    """On either wall of the quadrant the law is the standard Gaussian."""
    model = Langevin(lambda x, y: (x**2 + 1.6 * x * y + y**2) / 2)
    found = fp.log_sobolev_constant(Problem(model, Box(x=(0, inf), y=(0, inf))))
    assert abs(found - 1) <= found.error < 1e-4
    assert found.candidate == "tail"


VARYING = {
    "square root": (lambda x, y: [2 - x, -2 * y], lambda x, y: [x, 1], (0, inf), (-inf, inf), 2),
    "logistic growth": (
        lambda x, y: [x * (2 - x), -y],
        lambda x, y: [x**2, 1],
        (0, inf),
        (-inf, inf),
        inf,
    ),
    "two remote ends": (
        lambda x, y: [2 * x * (1 - x) * (1 - 2 * x), -y],
        lambda x, y: [(x * (1 - x)) ** 2, 1],
        (0, 1),
        (-1, 1),
        inf,
    ),
}


@pytest.mark.parametrize(("drift", "spread", "x", "y", "truth"), VARYING.values(), ids=VARYING)
def test_independent_axes_whose_noise_varies(drift, spread, x, y, truth):
    """In the metric of the noise the tails along x are Gaussian, or only exponential."""
    found = fp.log_sobolev_constant(Problem(SDE(drift, diffusion=spread), Box(x=x, y=y)))
    assert found == truth or abs(found - truth) <= found.error < 1e-6


def test_a_mobility_that_varies_only_near_the_mass():
    """It is at least 1, so the constant is at most the Gaussian's, which the tail attains."""
    model = Langevin(lambda x, y: x**2 / 2 + y**2, mobility=lambda x, y: 1 + 1 / (1 + x**2 + y**2))
    found = fp.log_sobolev_constant(Problem(model, PLANE))
    assert abs(found - 1) <= found.error < 1e-5


def test_a_drift_that_holds_nothing_in():
    with pytest.raises(ValueError, match="no stationary"):
        fp.poincare_constant(Problem(SDE(lambda x, y: [x, y], diffusion=1), PLANE))


@pytest.mark.parametrize("question", [fp.poincare_constant, fp.log_sobolev_constant])
@pytest.mark.parametrize("correlation", [0.95, -0.999999])
def test_a_thin_gaussian_across_the_axes(question, correlation):
    found = question(stats.multivariate_normal([0, 1], [[1, correlation], [correlation, 1]]))
    assert abs(found - 1 - abs(correlation)) <= found.error < 1e-5


@pytest.mark.parametrize("form", FORMS)
def test_the_spectrum_along_a_thin_ridge(form):
    found = fp.spectrum(placed(lambda u, w: u**2 + 5000 * w**2, form, 0), 3)
    assert (np.abs(found.eigenvalues - [0, 2, 4]) <= found.errors).all()


def test_the_modes_and_witness_along_a_thin_ridge_are_in_the_users_coordinates():
    problem = Problem(Langevin(lambda x, y: (x + y) ** 2 / 4 + 10 * (x - y) ** 2), PLANE)
    for mode in (fp.spectrum(problem, 2).right[1], fp.poincare_constant(problem).witness):
        assert abs(mode(1.0, 1.0)) == pytest.approx(np.sqrt(2), rel=1e-3)


def test_ripples_that_do_not_fade_are_refused():
    with pytest.raises(AccuracyError, match="do not settle"):
        fp.log_sobolev_constant(
            Problem(Langevin(lambda x, y: x**2 / 2 + 2 * (y - np.sin(x)) ** 2), PLANE)
        )
