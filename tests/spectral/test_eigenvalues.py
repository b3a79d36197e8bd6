"""Reversible spectra against closed forms and independent high-precision values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy import exp, inf, pi
from scipy import integrate, optimize, special, stats

import fokkerplanck as fp
from fokkerplanck import SDE, Absorbing, AccuracyError, Box, Grid, Langevin, Problem, Robin
from fokkerplanck.spectral import search

LINE, PLANE, HALF, UNIT = Box.space(1), Box.space(2), Box(x=(0, inf)), Box(x=(0, 1))
CIRCLE = Box(x=(0, 2 * pi), periodic="x")
DEEP_GAP = 3.0305875260265823e-16  # of 40 (x² − 1)², by shooting in multiple precision


def well(height, domain=LINE):
    return Problem(Langevin(lambda x: height * (x**2 - 1) ** 2), domain)


def muller_brown(x, y):
    return 0.05 * (
        -100 * exp(-(x**2) - 10 * (y - 0.5) ** 2)
        - 200 * exp(-10 * y**2 - (x - 1) ** 2)
        + 15 * exp(0.6 * (x + 1) * (y - 1) + 0.7 * (x + 1) ** 2 + 0.7 * (y - 1) ** 2)
        - 170 * exp(-6.5 * (x + 0.5) ** 2 + 11 * (x + 0.5) * (y - 1.5) - 6.5 * (y - 1.5) ** 2)
    )


def three_holes(x, y):
    return 1.67 * (
        (x**4 + (y - 1 / 3) ** 4) / 5
        - 3 * exp(-(x**2) - (y - 5 / 3) ** 2)
        + 3 * exp(-(x**2) - (y - 1 / 3) ** 2)
        - 5 * exp(-(y**2) - (x - 1) ** 2)
        - 5 * exp(-(y**2) - (x + 1) ** 2)
    )


def genetic(x):
    return np.sqrt(x * (1 - x))


SPECTRA = {
    "bistable": (
        Problem(SDE(lambda x: x - x**3, diffusion=0.1), LINE),
        [
            0.03354528730800061,
            0.927372102607586,
            1.6802637673883345,
            2.5958205757004493,
            3.7339849567345462,
        ],
    ),
    "quartic": (
        Problem(Langevin(lambda x: x**4 / 4), LINE),
        [1.3685925209772207, 4.453709163214733, 8.259693724355113, 12.758069532962926],
    ),
    "tilted": (
        Problem(Langevin(lambda x: 2 * (x**2 - 1) ** 2 + x / 2), LINE),
        [0.49093082963242485, 8.227181578854818, 15.270130853313562],
    ),
    "barrier 1": (well(1), [0.7486816723483941, 6.0041136708509075]),
    "barrier 3": (well(3), [0.24185958257230464, 10.484716513681084]),
    "barrier 5": (well(5), [0.05552281273145451, 16.444942490014697]),
    "barrier 20": (well(20), [7.277211399450412e-08, 76.71782671024941]),
    "barrier 40": (well(40), [DEEP_GAP, 156.87572309072664]),
    "circle 1": (
        Problem(SDE(lambda x: -np.sin(x), diffusion=1), CIRCLE),
        np.repeat([1.1654965304646558, 4.133752753904779], 2),
    ),
    "circle 5": (
        Problem(Langevin(lambda x: -5 * np.cos(x)), CIRCLE),
        np.repeat([4.3550325187849666, 7.662864926115487], 2),
    ),
    "Cox–Ingersoll–Ross": (Problem(SDE(lambda x: 3 - 2 * x, noise=np.sqrt), HALF), [2, 4, 6, 8]),
    "reaches 0": (Problem(SDE(lambda x: 0.2 - x, noise=np.sqrt), HALF), [1, 2, 3]),
    "Wright–Fisher": (Problem(SDE(lambda x: 1 - 2.5 * x, noise=genetic), UNIT), [2.5, 6, 10.5, 16]),
    "fixation": (Problem(SDE(lambda x: 0 * x, noise=genetic), UNIT, Absorbing()), [1, 3, 6, 10]),
    "Robin": (
        Problem(SDE(0, diffusion=1), UNIT, {"x+": Robin(2)}),
        [1.1596575823950748, 13.275800318470402, 43.27447469907262],
    ),
    "weighted Cauchy": (Problem(SDE(lambda x: -4 * x, diffusion=lambda x: 1 + x**2), LINE), [4, 6]),
    "far from 0": (Problem(SDE(lambda x: 1e3 - x, noise=1), LINE), np.arange(1, 21)),
    "bead in SI units": (
        Problem(Langevin(lambda x: 5e-7 * x**2, temperature=4.1e-21, mobility=1 / 1.9e-8), LINE),
        [1e-6 / 1.9e-8],
    ),
    "killed": (Problem(SDE(lambda x: 0 * x, diffusion=1), LINE, killing=np.square), [1, 3, 5]),
    "three holes": (
        Problem(Langevin(three_holes), PLANE),
        [0.13593537126911626, 1.2603630452483334, 6.544726313299878],
    ),
    "multiple": (Problem(Langevin(lambda x, y: (x**2 + y**2) / 2), PLANE), [1, 1, 2, 2, 2]),
    "nearly multiple": (
        Problem(
            Langevin(lambda x, y: (x**2 + y**2) / 2 + 1e-5 * x * y), Box(x=(-inf, inf), y=(-6.5, 8))
        ),
        [1 - 1e-5, 1 + 1e-5],
    ),
    "narrow and oblique": (
        Problem(Langevin(lambda x, y: (x + y) ** 2 / 4 + 25 * (x - y) ** 2), PLANE),
        [1],
    ),
    "deep and oblique": (
        Problem(Langevin(lambda x, y: 40 * ((x + y) ** 2 / 2 - 1) ** 2 + 40 * (x - y) ** 2), PLANE),
        [DEEP_GAP],
    ),
    "3D": (Problem(Langevin(lambda x, y, z: (x**2 + 2 * y**2 + 3 * z**2) / 2), Box.space(3)), [1]),
}


@pytest.mark.parametrize(("problem", "truth"), SPECTRA.values(), ids=SPECTRA)
def test_the_true_error_is_within_the_claim_and_that_within_the_aim(problem, truth):
    truth = np.append([] if problem.loses_mass else [0], truth)
    found = fp.spectrum(problem, len(truth))
    assert found.reversible
    assert fp.is_reversible(problem)
    assert (np.abs(found.eigenvalues - truth) <= found.errors).all()
    assert (found.errors <= truth * (1e-6 if problem.box.dimension < 3 else 1e-4)).all()


def test_muller_brown_to_the_six_digits_that_are_known():
    found = fp.spectrum(Problem(Langevin(muller_brown), PLANE), 4, tol=1e-4)
    truth = np.array([0, 0.22577273461472325, 2.3978041659942515, 4.96578326285834])
    assert (np.abs(found.eigenvalues - truth) <= found.errors + 1e-6 * truth).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    shape=some.floats(0.3, 20),
    rate=some.floats(-6, 6),
    scale=some.floats(-6, 6),
    tol=some.sampled_from([1e-3, 1e-6, 1e-9]),
    family=some.sampled_from(["Hermite", "Laguerre", "Jacobi", "sine"]),
)
def test_errors_are_honest_in_any_units(shape, rate, scale, tol, family):
    rate, scale, n = 10.0**rate, 10.0**scale, np.arange(4)
    drift, spread, bounds, truth = {
        "Hermite": (lambda u: shape - u, lambda u: 1.0, (-inf, inf), n),
        "Laguerre": (lambda u: shape - u, lambda u: u, (0, inf), n),
        "Jacobi": (
            lambda u: shape - (shape + 2) * u,
            lambda u: u - u * u,
            (0, 1),
            n * (n + shape + 1),
        ),
        "sine": (
            lambda u: shape + 0 * u,
            lambda u: 1.0,
            (0, 1),
            (n > 0) * shape**2 / 4 + (n * pi) ** 2,
        ),
    }[family]
    model = SDE(
        lambda x: rate * scale * drift(x / scale),
        diffusion=lambda x: rate * scale**2 * spread(x / scale),
    )
    found = fp.spectrum(Problem(model, Box(x=scale * np.array(bounds))), 4, tol=tol)
    assert (np.abs(found.eigenvalues - rate * truth) <= found.errors).all()
    assert (found.errors <= tol * found.eigenvalues).all()


def test_a_gap_of_1e_minus_31_in_one_and_two_dimensions():
    def potential(x):
        return 75 * (x**2 - 1) ** 2

    # Two states, each of weight m, joined by a resistance r: exact but for terms of order the gap.
    mass = integrate.quad(lambda x: exp(-potential(x)), 0, 2, points=[1], epsrel=1e-12)[0]
    resistance = integrate.quad(lambda x: exp(potential(x)), 0, 1, epsrel=1e-12)[0]
    plane = Problem(Langevin(lambda x, y: potential(x) + 50 * y**2), PLANE)
    for problem in (well(75), plane):
        gap = fp.spectral_gap(problem)
        assert abs(gap - 1 / (mass * resistance)) <= gap.error <= 1e-6 * gap


def test_the_work_for_a_gap_in_two_dimensions(monkeypatch):
    sizes, solve = [], search.reversible_modes
    monkeypatch.setattr(
        search,
        "reversible_modes",
        lambda chain, *rest: sizes.append(chain.size) or solve(chain, *rest),
    )
    model = Langevin(lambda x, y: (x**2 - 1) ** 2 + 1.5 * (y - x / 2) ** 2, temperature=0.5)
    gap = fp.spectral_gap(Problem(model, Box(x=(-2.5, 2.5), y=(-3.5, 3.5))), tol=1e-5)
    assert abs(gap - 0.19360560502) <= gap.error <= 1e-5 * gap
    assert len(sizes) <= 6
    assert sum(sizes) < 20_000


def test_a_far_light_well_sets_the_gap():
    potential = Langevin(lambda x: x**2 / 2 - 30 * exp(-((x - 15) ** 2)))
    drift = SDE(lambda x: -x - 60 * (x - 15) * exp(-((x - 15) ** 2)), diffusion=1)
    uniform = fp.spectral_gap(Problem(potential, Grid(x=(-8, 22, 30_000))))
    assert uniform < 0.01
    for model in (potential, drift):
        assert fp.spectral_gap(Problem(model, LINE)) == pytest.approx(uniform, rel=1e-4)


def test_the_continuous_spectrum():
    laplace = Problem(Langevin(np.abs), LINE)
    assert fp.spectral_gap(laplace) == pytest.approx(0.25, rel=1e-8)
    with pytest.raises(AccuracyError, match=r"continuous spectrum, which begins at 0\.25"):
        fp.spectrum(laplace, 3)
    # So nearly Gaussian that on any cut round its mass the gap is near 1.
    assert fp.spectral_gap(Problem(Langevin(lambda x: 15 * np.log1p(x**2 / 30)), LINE)) == 0


def test_the_modes_are_hermite_polynomials():
    found, x = fp.spectrum(Problem(SDE(lambda x: -x, diffusion=1), LINE), 4), np.linspace(-4, 4, 17)
    for n, (right, left) in enumerate(zip(found.right, found.left, strict=True)):
        mode = special.eval_hermitenorm(n, x) / np.sqrt(special.factorial(n))
        for field, truth in ((right, mode), (left, mode * stats.norm.pdf(x))):
            assert np.abs(field(x) - truth).max() <= field.error * np.abs(truth).max()
            assert field.error < 1e-5


def test_the_modes_of_a_multiple_eigenvalue_are_orthonormal():
    problem = Problem(SDE(0, diffusion=1), Box(x=(0, 1), y=(0, 1)))
    found, line = fp.spectrum(problem, 4), (np.arange(50) + 0.5) / 50
    values = np.array([mode(line[:, None], line).ravel() for mode in found.right])
    np.testing.assert_allclose(values @ values.T / 50**2, np.eye(4), atol=1e-6)
    span = np.array([np.cos(pi * x).ravel() for x in np.meshgrid(line, line)])
    assert np.linalg.lstsq(span.T, values[1:3].T)[1].max() < 1e-9


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (40, 1), (20, 20), (14, 14, 14)])
def test_a_grid_gives_the_eigenvalues_of_its_own_cells(shape):
    grid = Grid(dict(zip("xyz", [(0, n, n) for n in shape], strict=False)))
    lines = np.ix_(*(4 * np.sin(np.arange(n) * pi / (2 * n)) ** 2 for n in shape))
    truth = np.sort(sum(lines).ravel())[:5]
    found = fp.spectrum(Problem(SDE(0, diffusion=1), grid), len(truth))
    np.testing.assert_allclose(found.eigenvalues, truth, rtol=1e-9)
    assert found.errors is None


def test_the_error_of_a_grid_when_asked_for():
    gap = fp.spectral_gap(well(1, Grid(x=(-3, 3, 100))), estimate_error=True)
    assert 0.99 * gap.error < abs(gap - 0.7486816723483941) <= gap.error


def test_the_same_cells_give_a_smooth_derivative():
    cells = fp.spectral_gap(well(1)).resolution
    near, far = (
        (
            fp.spectral_gap(well(1 + h), resolution=cells)
            - fp.spectral_gap(well(1 - h), resolution=cells)
        )
        / h
        for h in (1e-7, 1e-3)
    )
    assert near == pytest.approx(far, rel=1e-5)


def test_a_tolerance_out_of_reach_keeps_the_best_answer():
    with pytest.raises(AccuracyError, match="out of reach") as failure:
        fp.spectral_gap(well(1), tol=1e-15)
    assert abs(failure.value.best - 0.7486816723483941) <= failure.value.best.error < 1e-10


@pytest.mark.parametrize(
    ("problem", "rate", "shape", "end"),
    [
        (
            Problem(SDE(20, diffusion=1), UNIT, Absorbing()),
            100 + pi**2,
            lambda x: exp(10 * x) * np.sin(pi * x),
            1,
        ),
        (
            Problem(SDE(lambda x: -x, diffusion=1), HALF, Absorbing()),
            1,
            lambda x: x * exp(-x * x / 2),
            9,
        ),
    ],
)
def test_survivors(problem, rate, shape, end):
    found, law = fp.decay_rate(problem), fp.quasi_stationary(problem)
    assert abs(found - rate) <= found.error <= 1e-6 * rate
    x = np.linspace(0, end, 4001)
    truth = shape(x) / integrate.quad(shape, 0, end, epsrel=1e-12)[0]
    assert integrate.simpson(np.abs(law.pdf(x) - truth), x=x) <= law.error <= 1e-6


def test_a_tiny_decay_rate():
    problem = Problem(Langevin(lambda x: x**2 / 2), Box(x=(-7, 7)), Absorbing())
    # The even solution of f'' − xf' = −λf is Kummer's function.
    truth = optimize.brentq(
        lambda rate: special.hyp1f1(-rate / 2, 0.5, 24.5), 1e-12, 1e-8, xtol=1e-24
    )
    assert fp.decay_rate(problem) == pytest.approx(truth, rel=1e-6)
    assert fp.decay_rate(Problem(Langevin(lambda x: x), HALF, Absorbing())) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fp.spectrum(well(1), 0), ValueError, "k must"),
        (lambda: fp.spectrum(well(1), 2.5), ValueError, "k must"),
        (lambda: fp.spectrum(well(1, Grid(x=(0, 1, 4))), 5), ValueError, "1 to 4"),
        (lambda: fp.spectral_gap(well(1), tol=-1), ValueError, "tol"),
        (lambda: fp.spectral_gap(well(1).model), TypeError, "Problem"),
        (lambda: fp.spectral_gap(well(1).replace(killing=1)), ValueError, "decay_rate"),
        (lambda: fp.decay_rate(well(1)), ValueError, "spectral_gap"),
        (lambda: fp.quasi_stationary(well(1)), ValueError, "stationary"),
        (lambda: fp.spectral_gap(well(-1)), ValueError, "no stationary law"),
        (lambda: fp.spectral_gap(Problem(SDE(lambda t: t, noise=1), UNIT)), ValueError, "time"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
