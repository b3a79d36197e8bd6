"""Functionals and textbook bounds against closed forms and independent quadrature."""

import numpy as np
import pytest
from numpy import exp, inf, pi
from scipy import integrate, special, stats

import fokkerplanck as fp
from fokkerplanck import SDE, Box, Density, Grid, Langevin, Problem

LINE, PLANE = Box.space(1), Box.space(2)
LAGUERRE = Problem(SDE(lambda x: 3 - x, diffusion=lambda x: x), Box(x=(0, inf)))
BEAD = Problem(Langevin(lambda x: 5e-7 * (x - 1e-6) ** 2, temperature=4e-21, mobility=5e7), LINE)
SPIRAL = Problem(SDE(lambda x, y: [-x - y, x - y], diffusion=1), PLANE)


def gibbs(potential, domain=LINE, **options):
    return Problem(Langevin(potential, **options), domain)


def check(found, truth, tol=1e-5):
    assert found == truth or abs(found - truth) <= found.error <= tol * abs(truth)


FUNCTIONALS = {
    "energy": (fp.dirichlet_form, stats.norm(), [np.sin], (1 + exp(-2)) / 2),
    "two functions": (fp.dirichlet_form, LAGUERRE, [np.square, lambda x: x], 24),
    "singular at a wall": (fp.dirichlet_form, LAGUERRE, [np.log], 1 / 2),
    "kink": (fp.dirichlet_form, stats.norm(), [lambda x: np.maximum(x, 1)], stats.norm.sf(1)),
    "SI units": (fp.dirichlet_form, BEAD, [lambda x: x], 2e-13),
    "heavy tails": (fp.dirichlet_form, stats.cauchy(), [np.arctan], 3 / 8),
    "tensor": (
        fp.dirichlet_form,
        gibbs(lambda x, y: (x * x + y * y) / 2, PLANE, mobility=[[2, 1], [1, 3]]),
        [lambda x, y: x * y, lambda x, y: x * x],
        2,
    ),
    "linear": (fp.dirichlet_form, gibbs(lambda x, y: x * x + y * y, PLANE), [np.subtract], 2),
    "rotation": (fp.dirichlet_form, SPIRAL, [lambda x, y: x * y], 2),
    "variance": (fp.variance, LAGUERRE, [np.log], special.polygamma(1, 3)),
    "variance far from 0": (fp.variance, stats.norm(1e6, 2), [lambda x: x], 4),
    "variance in 3D": (fp.variance, [stats.norm()] * 3, [lambda x, y, z: x * y + z], 2),
    "entropy in the tail": (fp.entropy, stats.norm(), [lambda x: exp(6 * x - 18)], 18),
    "entropy near 0": (fp.entropy, stats.norm(), [lambda x: exp(1e-6 * x)], 5e-13),
    "entropy of a set": (fp.entropy, stats.uniform(), [lambda x: x < 0.25], np.log(4) / 4),
    "correlated": (
        fp.brascamp_lieb,
        gibbs(lambda x, y: (x * x - x * y + y * y) / 3, PLANE),
        [lambda x, y: x * y],
        10,
    ),
    "gamma": (fp.brascamp_lieb, LAGUERRE, [lambda x: x], 6),
    "hyperbolic": (
        fp.brascamp_lieb,
        gibbs(np.cosh, mobility=7),
        [np.sinh],
        special.k1(1) / special.k0(1),
    ),
    "bump": (fp.holley_stroock, stats.norm(0, 2), [lambda x: 3 * exp(-((x - 1) ** 2))], 4 * exp(3)),
    "step": (fp.holley_stroock, stats.norm(), [np.arctan], exp(pi)),
    "ripples": (fp.holley_stroock, SPIRAL, [lambda x, y: np.sin(x) * np.cos(3 * y)], exp(2)),
    "at the walls": (fp.holley_stroock, stats.uniform(), [np.square], exp(1) / pi**2),
    "unbounded": (fp.holley_stroock, stats.norm(), [lambda x: np.log1p(x * x)], inf),
    "slow to level": (fp.holley_stroock, stats.norm(), [lambda x: (1 + x * x) ** -0.02], exp(1)),
    "late to level": (fp.holley_stroock, stats.norm(), [lambda x: np.tanh(x / 1e6)], exp(2)),
    "slow to grow": (fp.holley_stroock, stats.norm(), [lambda x: np.log(np.log(3 + x * x))], inf),
    "KLS uniform": (fp.kls_ratio, stats.uniform(), [], 12 / pi**2),
    "KLS gamma": (fp.kls_ratio, LAGUERRE, [], 16 / 9),
    "KLS product": (fp.kls_ratio, [stats.uniform(), stats.norm(0, 0.3)], [], 1 / (0.3 * pi) ** 2),
    "KLS Student": (fp.kls_ratio, stats.t(9), [], inf),
}


@pytest.mark.parametrize(("call", "law", "rest", "truth"), FUNCTIONALS.values(), ids=FUNCTIONALS)
def test_closed_forms(call, law, rest, truth):
    check(call(law, *rest), truth, 1e-3 if isinstance(law, list) else 1e-4)


def test_the_carre_du_champ_up_to_the_wall():
    gamma, x = fp.carre_du_champ(LAGUERRE, np.sin, np.square), np.array([[0, 0.5], [2, 30]])
    np.testing.assert_allclose(gamma(x), 2 * x * x * np.cos(x), rtol=1e-6, atol=1e-12)


def test_witnesses_attain_their_constants():
    problem = gibbs(lambda x: 2 * (x**2 - 1) ** 2 + x / 2)
    f, g = fp.poincare_constant(problem).witness, fp.log_sobolev_constant(problem).witness
    assert fp.variance(problem, f) / fp.dirichlet_form(problem, f) == pytest.approx(2.0369468358)
    ratio = fp.entropy(problem, lambda x: g(x) ** 2) / (2 * fp.dirichlet_form(problem, g))
    assert ratio == pytest.approx(2.165870757, rel=1e-5)


CRITERIA = {
    "normal": (lambda x: x**2 / 2, [0.4788128950, 0.8527381529, 1.8835186787], 1, 1),
    "quartic": (lambda x: x**4 / 4, [0.4186466954, 0.5504195350, 1.4903855923], 0.7307, 0.7307),
    "low": (lambda x: (x**2 - 1) ** 2, [0.9514539524, 0.9083972581, 2.9879031889], 1.336, 1.336),
    "high": (lambda x: 3 * (x**2 - 1) ** 2, [3.579865196, 2.747767265, 10.29302115], 4.135, 4.135),
    "tilted": (
        lambda x: 2 * (x**2 - 1) ** 2 + x / 2,
        [2.3161182338, 2.6560236917, 8.0174198609],
        2.037,
        2.166,
    ),
    "Laplace": (np.abs, [1, inf, inf], 4, inf),
    "Cauchy": (lambda x: np.log1p(x * x), [inf, inf, inf], inf, inf),
}


@pytest.mark.parametrize(("potential", "truths", "pi", "lsi"), CRITERIA.values(), ids=CRITERIA)
def test_brackets(potential, truths, pi, lsi):
    first, second = fp.muckenhoupt(gibbs(potential)), fp.barthe_roberto(gibbs(potential))
    for found, truth in zip(first.criteria + second.criteria, truths, strict=True):
        check(found, truth, 1e-6)
    assert pi in first
    assert lsi in second


def test_brackets_of_deep_wells_of_a_varying_diffusion_and_on_a_grid():
    assert 1 / 3.0305875260265823e-16 in fp.muckenhoupt(gibbs(lambda x: 40 * (x**2 - 1) ** 2))
    law, x = stats.gamma(3), np.linspace(stats.gamma(3).median(), 30, 100_001)
    resistance = integrate.cumulative_simpson(1 / (x * law.pdf(x)), x=x, initial=0)
    check(fp.muckenhoupt(LAGUERRE).criteria[0], (law.sf(x) * resistance).max())
    flat = fp.muckenhoupt(Density(np.ones(402), Grid(x=(0, 1, 402))))
    assert flat.criteria[0] == pytest.approx(1 / 16, rel=1e-4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fp.entropy(stats.norm(), np.sin), ValueError, "negative"),
        (lambda: fp.variance(stats.cauchy(), lambda x: x), ValueError, "does not exist"),
        (lambda: fp.variance(np.exp, np.exp), TypeError, "Density"),
        (lambda: fp.dirichlet_form(SPIRAL, np.sin), TypeError, "must take"),
        (lambda: fp.dirichlet_form(stats.norm(), lambda x, t: x), ValueError, "depend on t"),
        (lambda: fp.dirichlet_form(stats.norm(), np.sign), (ValueError, fp.AccuracyError), "rough"),
        (lambda: fp.brascamp_lieb(stats.t(5), np.sin), ValueError, "log-concave"),
        (lambda: fp.brascamp_lieb(stats.uniform(), np.sin), ValueError, "strictly"),
        (lambda: fp.holley_stroock(stats.norm(), np.sin, constant="PI"), TypeError, "constant"),
        (
            lambda: fp.holley_stroock(
                stats.norm(), lambda x: np.sin(x) * np.log(np.log(3 + x * x))
            ),
            fp.AccuracyError,
            "unbounded",
        ),
        (lambda: fp.muckenhoupt(SPIRAL), ValueError, "interval"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
