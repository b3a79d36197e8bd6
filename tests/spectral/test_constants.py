"""Poincaré and log-Sobolev constants against closed forms and independent computations."""

import pickle

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as some
from numpy import exp, inf, pi
from scipy import integrate, special, stats

import fokkerplanck as fp
from fokkerplanck import SDE, AccuracyError, Box, Density, Grid, Langevin, Problem

LINE, PLANE, HALF = Box.space(1), Box.space(2), Box(x=(0, inf))
STRIP = Box(x=(0, inf), y=(0, 1))
TILTED = 2.165870756917889  # C_LSI, by Newton's method on the Euler–Lagrange equation


def gibbs(potential, domain=LINE, **options):
    return Problem(Langevin(potential, **options), domain)


def tilted(x):
    return 2 * (x**2 - 1) ** 2 + x / 2


def jacobi(a, b):
    return Problem(SDE(lambda x: a - (a + b) * x, diffusion=lambda x: x * (1 - x)), Box(x=(0, 1)))


def laguerre(a):
    return Problem(SDE(lambda x: a - x, diffusion=lambda x: x), HALF)


def check(found, truth, tol=1e-6):
    assert found == truth or abs(found - truth) <= found.error <= tol * truth
    assert found.lower <= truth <= found.upper


POINCARE = {
    "uniform": (stats.uniform(-1, 2), None, 4 / pi**2),
    "normal on ±1": (stats.norm(), (-1, 1), 1 / 3),
    "normal on ±2": (stats.truncnorm(-2, 2), None, 0.8045098370829649),
    "normal on ±3": (stats.norm(), (-3, 3), 0.9766137143832703),
    "normal above −1.87": (stats.norm(), (-1.87, inf), 0.8924279671365878),
    "half-normal": (stats.halfnorm(), None, 0.5),
    "exponential to 5": (stats.expon(), (0, 5), 1.5509065469566057),
    "Laplace on ±3": (stats.laplace(), (-3, 3), 1.2895833369993697),
    "Laplace on ±10": (stats.laplace(), (-10, 10), 3.120911203449582),
    "Laplace on ±20": (stats.laplace(), (-20, 20), 3.6970125598210077),
    "Laplace on ±40": (stats.laplace(), (-40, 40), 3.9123792738075065),
    "triangular": (stats.triang(0.5, -1, 2), None, 0.17291506903064494),
    "logistic on ±10": (stats.logistic(), (-10, 10), 3.6406793505851014),
    "logistic on ±20": (stats.logistic(), (-20, 20), 3.903680543322933),
    "logistic on ±40": (stats.logistic(), (-40, 40), 3.975477257601218),
    "logistic": (stats.logistic(), None, 4),
    "Laplace": (stats.laplace(), None, 4),
    "Gumbel": (stats.gumbel_r(1e3, 2), None, 16),
    "|x|^1.5": (stats.gennorm(1.5), None, 0.7749131168179896),
    "gamma with a pole": (stats.gamma(0.5), None, 4),
    "gamma barely bound": (stats.gamma(1.2), None, 2.2**2 / 1.2),
    "Cauchy": (stats.cauchy(), None, inf),
    "log-normal": (stats.lognorm(0.3), None, inf),
    "weighted Cauchy": (
        Problem(SDE(lambda x: -4 * x, diffusion=lambda x: 1 + x**2), LINE),
        None,
        0.25,
    ),
    "correlated normal": (stats.multivariate_normal([1, 2], [[2, 1], [1, 2]]), None, 3),
    "a product at the edge": ([stats.logistic(), stats.norm()], None, 4),
    "a truncated product": ([stats.norm(), stats.expon()], [(-1, 1), (0, 5)], 1.5509065469566057),
    "heavy along a half strip": (gibbs(lambda x, y: 20 * np.log1p(x) + 0 * y, STRIP), None, inf),
    "3D": (stats.multivariate_normal([1, 2, 3], [[2, 1, 0], [1, 2, 0], [0, 0, 1]]), None, 3),
    "one heavy axis": ([stats.t(30), stats.norm()], None, inf),
}


@pytest.mark.parametrize(("law", "support", "truth"), POINCARE.values(), ids=POINCARE)
def test_poincare(law, support, truth):
    check(
        fp.poincare_constant(law, support=support),
        truth,
        1e-4 if getattr(law, "dim", 1) > 2 else 1e-6,
    )


LOG_SOBOLEV = {
    "barrier 1": (gibbs(lambda x: (x**2 - 1) ** 2), 1.3356811538651576, "gap"),
    "barrier 3": (gibbs(lambda x: 3 * (x**2 - 1) ** 2), 4.134630471798848, "gap"),
    "barrier 40": (gibbs(lambda x: 40 * (x**2 - 1) ** 2), 1 / 3.0305875260265823e-16, "gap"),
    "Legendre": (jacobi(1, 1), 0.5, "gap"),
    "Gegenbauer": (jacobi(2, 2), 0.25, "gap"),
    "Chebyshev": (jacobi(0.5, 0.5), 1, "gap"),
    "Jacobi": (jacobi(2, 3), 0.2020792403372969, "extremal"),
    "uniform": (stats.uniform(), 1 / pi**2, "gap"),
    "circle": (Problem(SDE(0, diffusion=1), Box(x=(0, 2 * pi), periodic="x")), 1, "gap"),
    "quartic": (gibbs(lambda x: x**4 / 4), 0.7306776740866351, "gap"),
    "normal": (stats.norm(), 1, "gap"),
    "half-normal": (gibbs(lambda x: x**2 / 2, HALF), 1, "tail"),
    "kinked normal": (gibbs(lambda x: x**2 / 2 + abs(x)), 1, "tail"),
    "Laguerre ½": (laguerre(0.5), 2, "tail"),
    "Laguerre 2": (laguerre(2), 2, "tail"),
    "Laplace": (gibbs(np.abs), inf, "tail"),
    "logistic": (gibbs(lambda x: 2 * np.log(np.cosh(x / 2))), inf, "tail"),
    "almost normal": (stats.gennorm(1.95), inf, "tail"),
    "tilted": (gibbs(tilted), TILTED, "extremal"),
    "outer wells": (
        gibbs(lambda x: 4 * (x**2 - 0.4) ** 2 * (x**2 - 2.5) ** 2 + 2 * x**2),
        2.221027154456725,
        "extremal",
    ),
    "product": (gibbs(lambda x, y: tilted(x) + y**2 / (2 * 1.45**2), PLANE), TILTED, "extremal"),
    "half strip": (gibbs(lambda x, y: x**2 / 2 + 0 * y, STRIP), 1, "tail"),
    "correlated noise": (
        gibbs(lambda x, y: x * x + y * y, PLANE, mobility=[[2, 1], [1, 2]]),
        0.5,
        "gap",
    ),
    "a formula that underflows": (
        Density(lambda x, y: exp(-((x + y) ** 2) / 4 - 25 * (x - y) ** 2), PLANE),
        1,
        "gap",
    ),
    "banana": (gibbs(lambda x, y: x**2 / 2 + (y - x**2 / 2) ** 2, PLANE), inf, "tail"),
    "anisotropic": (gibbs(lambda x, y: x**2 / 2 + y**2 / 8, PLANE), 4, "gap"),
}


@pytest.mark.parametrize(("law", "truth", "candidate"), LOG_SOBOLEV.values(), ids=LOG_SOBOLEV)
def test_log_sobolev(law, truth, candidate):
    found = fp.log_sobolev_constant(law)
    check(found, truth)
    assert found.candidate == candidate
    assert found.attained == (candidate == "extremal")


def test_deep_unequal_wells_are_a_two_point_space():
    def potential(x):
        return 30 * (x**2 - 1) ** 2 + 3 * x

    halves = [
        integrate.quad(lambda x: exp(-potential(x)), a, a + 2, epsrel=1e-12)[0] for a in (-2, 0)
    ]
    p, q = np.array(halves) / sum(halves)
    ratio = fp.log_sobolev_constant(gibbs(potential)) / fp.poincare_constant(gibbs(potential))
    assert ratio == pytest.approx(np.log(p / q) / (2 * (p - q)), rel=1e-6)


def test_scaling_and_rotation():
    scaled = gibbs(lambda x: 1e-20 * tilted(x / 1e-7 - 40), temperature=1e-20, mobility=1e9)
    check(fp.log_sobolev_constant(scaled), TILTED * 1e-14 / 1e-11)
    turned = gibbs(lambda x, y: tilted(0.8 * x + 0.6 * y) + (0.6 * x - 0.8 * y) ** 2, PLANE)
    check(fp.log_sobolev_constant(turned, tol=1e-3), TILTED, 1e-3)


@pytest.mark.parametrize(
    ("problem", "truth"),
    [
        (jacobi(2, 3), 0.2),
        (laguerre(2), 1),
        (gibbs(lambda x: 4 * (x**2 - 0.4) ** 2 * (x**2 - 2.5) ** 2 + 2 * x**2), 1.914431743354985),
        (gibbs(lambda x, y: tilted(x) + y**2 / (2 * 1.45**2), PLANE), 2.1025),
    ],
)
def test_poincare_constants_that_the_log_sobolev_constant_exceeds(problem, truth):
    check(fp.poincare_constant(problem), truth)


@settings(max_examples=8, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    quartic=some.floats(0, 2),
    bump=some.floats(-2, 2),
    centre=some.floats(-2, 2),
    temperature=some.floats(-9, 9),
    mobility=some.floats(-9, 9),
)
def test_order_and_scaling(quartic, bump, centre, temperature, mobility):
    def potential(x):
        return x**2 / 2 + round(quartic, 2) * x**4 + bump * np.logaddexp(x - centre, centre - x)

    problem, temperature, mobility = gibbs(potential), 10**temperature, 10**mobility
    poincare, sobolev = fp.poincare_constant(problem), fp.log_sobolev_constant(problem)
    assert poincare.lower <= sobolev + sobolev.error
    assert sobolev.lower * fp.curvature(problem) <= 1 + 1e-6
    assert poincare in fp.muckenhoupt(problem)
    assert sobolev in fp.barthe_roberto(problem)
    scaled = gibbs(lambda x: temperature * potential(x), temperature=temperature, mobility=mobility)
    assert fp.log_sobolev_constant(scaled) * temperature * mobility == pytest.approx(sobolev, 2e-6)


@settings(max_examples=3, derandomize=True, deadline=None, phases=[Phase.generate])
@given(angle=some.floats(0.1, 3), width=some.floats(0.7, 2))
def test_tensorisation_in_rotated_coordinates(angle, width):
    cosine, sine = np.cos(angle), np.sin(angle)
    law = gibbs(
        lambda x, y: tilted(cosine * x + sine * y) + ((sine * x - cosine * y) / width) ** 2 / 2,
        PLANE,
    )
    check(fp.poincare_constant(law, tol=1e-3), max(2.036946835766518, width**2), 1e-3)
    check(fp.log_sobolev_constant(law, tol=1e-3), max(TILTED, width**2), 1e-3)


@pytest.mark.parametrize("shape", [0.5, 2])
def test_a_pole_or_a_zero_inside_the_domain_is_refused(shape):
    with pytest.raises(AccuracyError, match="pole"):
        fp.poincare_constant(stats.dgamma(shape))


def test_the_upper_bounds():
    # Barthe and Roberto's B, by quadrature, and the curvature of the Jacobi diffusion.
    assert fp.log_sobolev_constant(gibbs(tilted)).upper == pytest.approx(2 * 8.01742, rel=0.03)
    assert fp.log_sobolev_constant(jacobi(2, 2)).upper == pytest.approx(1 / 3, rel=1e-3)


@pytest.mark.parametrize(
    ("potential", "bounds", "closeness"),
    [
        (tilted, (-3, 3), 1e-3),
        (lambda x: x**4 / 4, (-5, 5), 1e-3),
        (lambda x: x**2 / 2, (0, 30), 0.05),
    ],
)
def test_witnesses_come_close_by_quadrature(potential, bounds, closeness):
    problem = gibbs(potential, LINE if bounds[0] else HALF)
    x = np.linspace(*bounds, 40_001)
    law = exp(-potential(x)) / np.trapezoid(exp(-potential(x)), x)

    def mean(values):
        return np.trapezoid(values * law, x)

    poincare, sobolev = fp.poincare_constant(problem), fp.log_sobolev_constant(problem)
    f, g = poincare.witness(x), sobolev.witness(x)
    variance = mean(f**2) - mean(f) ** 2
    assert variance / mean(np.gradient(f, x) ** 2) == pytest.approx(poincare, rel=1e-5)
    g = g / np.sqrt(mean(g**2))
    ratio = mean(special.xlogy(g**2, g**2)) / (2 * mean(np.gradient(g, x) ** 2))
    assert 1 - closeness < ratio / sobolev < 1 + 1e-6


def test_densities():
    check(fp.poincare_constant(Density(lambda x: exp(-abs(x)), LINE)), 4)
    check(fp.log_sobolev_constant(Density(lambda x: exp(-x * x / 8), LINE)), 4)
    # A law's own constant has D = I, whatever problem it came from.
    check(fp.poincare_constant(fp.stationary(laguerre(3))), 16 / 3)
    on_cells = fp.poincare_constant(Density(stats.norm(), Grid(x=(-7, 7, 400))))
    assert on_cells.error is None
    assert on_cells == pytest.approx(1, rel=1e-3)
    spread = fp.evolve(Problem(SDE(0, diffusion=1), LINE), fp.Point(0), 0.5)[0]
    with pytest.raises(AccuracyError, match="support="):
        fp.poincare_constant(spread)
    check(fp.poincare_constant(spread, support=(-1, 1)), 1 / 3, 1e-3)


def test_a_grid():
    problem = gibbs(tilted, Grid(x=(-2.5, 2.5, 100)))
    assert fp.log_sobolev_constant(problem).error is None
    check(fp.log_sobolev_constant(problem, estimate_error=True), TILTED, 1e-2)


def test_a_constant_says_its_form_and_pickles():
    constant = pickle.loads(pickle.dumps(fp.poincare_constant(stats.norm())))
    assert repr(constant).startswith("C_PI = 1 ± ")
    assert "|∇f|²" in repr(constant)
    assert "∇f·D∇f" in repr(fp.poincare_constant(gibbs(tilted)))


@pytest.mark.parametrize("call", [fp.poincare_constant, fp.log_sobolev_constant])
@pytest.mark.parametrize(
    ("law", "support", "error", "message"),
    [
        (np.exp, None, TypeError, "Density"),
        (stats.poisson(3), None, TypeError, "scipy|discrete"),
        (stats.expon(), (-2, -1), ValueError, "holds none"),
        (stats.norm(), (0, 1, 2), ValueError, "lower, upper"),
        (gibbs(tilted), (0, 1), TypeError, "own domain"),
        (gibbs(tilted).replace(killing=1), None, ValueError, "mass is lost"),
    ],
)
def test_refusals(call, law, support, error, message):
    with pytest.raises(error, match=message):
        call(law, support=support)
