"""The questions that a Density answers, against closed forms."""

import pickle

import numpy as np
import pytest
from scipy import stats

from fokkerplanck import (
    SDE,
    Absorbing,
    AccuracyError,
    Box,
    Density,
    Grid,
    Point,
    Problem,
    evolve,
    stationary,
)

LINE, PLANE, HALF = Box.space(1), Box.space(2), Box(x=(0, np.inf))
OU = Problem(SDE(lambda x: -x, diffusion=1), LINE)
MEAN, SD = 2 * np.exp(-0.5), np.sqrt(1 - np.exp(-1))
BELL, NORMAL = stats.norm(MEAN, SD), stats.norm()
BELLS = {
    "function": lambda: Density(lambda x: 5 * np.exp(-(((x - MEAN) / SD) ** 2) / 2), LINE),
    "scipy": lambda: Density(BELL, LINE),
    "evolved": lambda: evolve(OU, Point(2), 0.5)[0],
    "evolved twice": lambda: evolve(OU, evolve(OU, Point(2), 0.2)[0], 0.5)[0],
    "survivors": lambda: evolve(OU.replace(killing=3), Point(2), 0.5)[0].normalized(),
    "stationary": lambda: stationary(Problem(SDE(lambda x: MEAN - x, diffusion=SD**2), LINE)),
    "marginal": lambda: Density(
        stats.multivariate_normal([0, MEAN], [[1, 0.3], [0.3, SD**2]]),
        Box(y=LINE.bounds[0], x=LINE.bounds[0]),
    ).marginal("x"),
}


@pytest.fixture(scope="module", params=BELLS)
def bell(request):
    return BELLS[request.param]()


def within(estimate, truth, relative=1e-5):
    return abs(estimate - truth) <= estimate.error <= relative * abs(truth)


def test_the_bulk(bell):
    x = np.linspace(-4, 6, 2001)
    assert np.trapezoid(np.abs(bell.pdf(x) - BELL.pdf(x)), x) <= bell.error < 1e-5
    assert np.abs(bell.cdf(x) - BELL.cdf(x)).max() <= bell.error
    assert bell.mean() == pytest.approx([MEAN], abs=1e-7)
    assert bell.covariance()[0] == pytest.approx([SD**2], abs=1e-7)
    assert stats.kstest(bell.sample(30_000, seed=1)[:, 0], BELL.cdf).pvalue > 0.01
    payoff = bell.expect(lambda x: np.maximum(x - MEAN - SD, 0))
    assert within(payoff, SD * (NORMAL.pdf(1) - NORMAL.sf(1)))


def test_the_tails(bell):
    x, q = MEAN + SD * np.array([-12, 0, 4, 7]), np.array([1e-12, 0.01, 0.5, 1 - 1e-9])
    assert bell.logpdf(x) == pytest.approx(BELL.logpdf(x), abs=1e-4)
    assert bell.ppf(q) == pytest.approx(BELL.ppf(q), abs=1e-5)
    assert within(bell.expect(lambda x: np.exp(5 * x)), np.exp(5 * MEAN + 12.5 * SD**2))
    assert within(bell.expect(lambda x: abs(x - MEAN) > 8 * SD), 2 * NORMAL.sf(8), 1e-3)


def test_windows_between_and_beyond_the_cells():
    for law in Density(NORMAL, LINE), evolve(Problem(SDE(0, noise=1), LINE), Point(0), 1)[0]:
        assert within(law.expect(lambda x: abs(x - 0.3) < 1e-3), np.ptp(NORMAL.sf([0.299, 0.301])))
        assert within(law.expect(lambda x: abs(x - 9) < 0.1), np.ptp(NORMAL.sf([8.9, 9.1])), 1e-3)


def test_a_function_has_a_relatively_accurate_cdf():
    x = np.array([-30, -9, -1])
    assert Density(NORMAL, LINE).cdf(x) == pytest.approx(NORMAL.cdf(x), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "law",
    [
        stats.uniform(1, 2),
        stats.beta(0.5, 0.5),
        stats.gamma(0.3),
        stats.lognorm(2),
        stats.invgamma(3),
        stats.levy(),
        stats.cauchy(3),
        stats.laplace(5),
    ],
    ids=lambda law: law.dist.name,
)
def test_edges_poles_and_heavy_tails(law):
    density, q = Density(law, LINE), np.array([1e-12, 0.01, 0.5, 1 - 1e-9])
    assert density.error < 1e-6
    assert density.ppf(q) == pytest.approx(law.ppf(q), rel=1e-6, abs=0)
    assert density.ppf([0, 1]) == pytest.approx(law.support())
    assert stats.kstest(density.sample(20_000, seed=0)[:, 0], law.cdf).pvalue > 0.01


def test_singular_integrands():
    law = Density(stats.expon(), HALF)
    assert within(law.expect(np.log), -np.euler_gamma)
    assert within(law.expect(lambda x: x**-0.5), np.sqrt(np.pi))
    assert within(law.expect(lambda x: np.exp(0.9 * x)), 10)
    assert Density(stats.t(2.2), LINE).covariance()[0, 0] == pytest.approx(11, rel=1e-6)


def test_moments_that_do_not_exist():
    student = stationary(Problem(SDE(lambda x: -x, noise=lambda x: np.sqrt(1 + x**2)), LINE))
    assert student.covariance()[0, 0] == pytest.approx(1, rel=1e-6)
    for question in (
        Density(stats.cauchy(), LINE).mean,
        Density(stats.t(2), LINE).covariance,
        lambda: student.expect(lambda x: x**4),
        lambda: Density(stats.expon(), HALF).expect(np.exp),
        lambda: Density(stats.expon(), HALF).expect(lambda x: 1 / x),
    ):
        with pytest.raises(ValueError, match="does not exist"):
            question()


def test_a_call_far_out_of_the_money():
    price = evolve(Problem(SDE(lambda x: x / 20, noise=lambda x: x / 5), HALF), Point(100), 1)[0]
    d = (np.log(100 / 300) + 0.07) / 0.2
    truth = 100 * np.exp(0.05) * NORMAL.cdf(d) - 300 * NORMAL.cdf(d - 0.2)
    assert within(price.expect(lambda x: np.maximum(x - 300, 0)), truth, 1e-3)


def test_tails_out_of_reach_are_refused():
    with pytest.raises(AccuracyError, match="1e-280"):
        BELLS["evolved"]().logpdf(100)
    pushed = evolve(Problem(SDE(lambda t: np.cos(t), noise=1), LINE), Point(0), 1)[0]
    with pytest.raises(AccuracyError, match="tails"):
        pushed.logpdf(12)


@pytest.mark.parametrize("t", [1, 20])
def test_lost_mass(t):
    problem = Problem(SDE(0, diffusion=1), Box(x=(0, np.pi)), walls=Absorbing())
    left = evolve(problem, np.sin, t)[0]
    assert left.cdf(np.pi) == pytest.approx(np.exp(-t), abs=left.error)
    assert within(left.expect(lambda x: x), np.exp(-t) * np.pi / 2, 1e-4)
    assert left.covariance()[0, 0] == pytest.approx(np.pi**2 / 4 - 2, rel=1e-6)
    assert left.ppf([1e-6, 0.25]) == pytest.approx(np.arccos([1 - 2e-6, 0.5]), rel=1e-6)
    assert left.normalized().pdf(1) == pytest.approx(np.sin(1) / 2, rel=1e-5)
    assert left.logpdf([0, 1]) == pytest.approx([-np.inf, np.log(np.sin(1) / 2) - t], abs=1e-4)


def test_the_plane():
    law = evolve(Problem(SDE(0, noise=[1, 2]), PLANE), Point(1, 0), 1)[0]
    assert law.covariance() == pytest.approx(np.diag([1, 4]), abs=1e-6)
    assert np.cov(law.sample(50_000, seed=0).T) == pytest.approx(np.diag([1, 4]), abs=0.08)
    assert law.marginal("y", "x").pdf(0.5, 1) == pytest.approx(law.pdf(1, 0.5))
    assert law.marginal("y").cdf(2) == pytest.approx(NORMAL.cdf(1), abs=law.error)
    assert within(law.expect(lambda x, y: x + y > 2), NORMAL.sf(5**-0.5), 1e-3)
    assert law.logpdf(8, 0) == pytest.approx(-24.5 - np.log(4 * np.pi), rel=1e-3)


def test_three_dimensions():
    matrix = np.array([[1, 0.5, 0], [0.5, 2, -0.3], [0, -0.3, 0.5]])
    law = Density(stats.multivariate_normal([5, -40, 0], matrix), Box.space(3))
    assert law.mean() == pytest.approx([5, -40, 0], abs=1e-4)
    assert law.marginal("z", "y").covariance() == pytest.approx(matrix[:0:-1, :0:-1], abs=1e-4)
    assert law.sample(7, seed=0).shape == (7, 3)


def test_a_disc():
    disc = Density(lambda x, y: x**2 + y**2 < 1, PLANE)
    assert abs(np.pi * disc.pdf(0, 0) - 1) <= disc.error < 1e-3
    assert within(disc.expect(lambda x, y: x**2), 0.25, 1e-3)
    side, x = disc.marginal("x"), np.linspace(-1, 1, 4001)
    assert np.trapezoid(np.abs(side.pdf(x) - np.sqrt(1 - x**2) * 2 / np.pi), x) <= side.error


def test_best_is_a_density():
    with pytest.raises(AccuracyError) as caught:
        Density(NORMAL, LINE, tol=1e-18)
    assert caught.value.best.pdf(0) == pytest.approx(NORMAL.pdf(0))


def test_values_are_kept_as_they_are():
    law = Density([1, 3], Grid(x=(0, 1, 2)), time=2)
    assert repr(law) == "Density(Grid(x=(0, 1, 2)), mass=2, time=2)"
    assert (law.error, law.mean()[0], law.cdf(0.5), law.ppf(0.625)) == (None, 0.625, 0.5, 0.75)
    assert law.expect(lambda x, t: x * t) == 2.5
    assert pickle.loads(pickle.dumps(law)).pdf(0.5) == 2


def test_a_measured_grid_error_reaches_expectations():
    problem = OU.replace(domain=Grid(x=(-6, 7, 200)))
    law = evolve(problem, Point(2), 0.5, estimate_error=True)[0]
    assert law.mean() == pytest.approx([MEAN], abs=2e-3)
    assert within(law.expect(lambda x: x > 2), BELL.sf(2), 0.3)


def test_functions_made_in_a_loop_keep_their_meaning():
    laws, settings = [], {"centre": 1}
    for centre in (1, 2):
        laws.append(Density(lambda x: np.exp(-((x - centre) ** 2) / 2), LINE))  # noqa: B023
    assert laws[0].logpdf(21) == pytest.approx(NORMAL.logpdf(20))
    law = Density(lambda x: np.exp(-((x - settings["centre"]) ** 2) / 2), LINE)
    settings["centre"] = 5
    assert law.pdf(1) == pytest.approx(NORMAL.pdf(0), rel=1e-6)
    with pytest.raises(AccuracyError, match="other values"):
        law.logpdf(21)


def test_cloudpickle_keeps_the_tails(bell):
    cloudpickle = pytest.importorskip("cloudpickle")
    copy = pickle.loads(cloudpickle.dumps(bell))
    assert copy.logpdf(MEAN + 7 * SD) == pytest.approx(BELL.logpdf(MEAN + 7 * SD), abs=1e-4)


@pytest.mark.parametrize(
    ("question", "error", "words"),
    [
        (lambda: Density([1, 2], LINE), TypeError, "need the Grid"),
        (lambda: Density([1, -2], Grid(x=(0, 1, 2))), ValueError, "negative"),
        (lambda: Density([1, 2, 3], Grid(x=(0, 1, 2))), ValueError, "shape"),
        (lambda: Density(lambda x: 1 / (1 + abs(x)), LINE), ValueError, "normalised"),
        (lambda: Density(NORMAL, LINE, time=np.nan), ValueError, "time"),
        (lambda: Density(NORMAL, LINE).ppf(1.5), ValueError, "between 0 and 1"),
        (lambda: Density(NORMAL, LINE).marginal("y"), ValueError, "unknown axis"),
        (lambda: Density(NORMAL, LINE).expect(np.log), ValueError, "NaN"),
        (lambda: Density(NORMAL, LINE).sample(1.5), ValueError, "whole number"),
        (lambda: Density([NORMAL, NORMAL], PLANE).cdf(0), ValueError, "marginal"),
    ],
)
def test_bad_input(question, error, words):
    with pytest.raises(error, match=words):
        question()


def test_very_many_quantiles_are_as_good_as_few():
    problem = Problem(SDE(lambda x: 5e3 - x, noise=1e-3), Box.space(1))
    law, exact = stationary(problem), stats.norm(5e3, 1e-3 / 2**0.5)
    shares = np.linspace(1e-3, 1 - 1e-3, 100_000)
    assert np.abs(law.cdf(exact.ppf(shares)) - shares).max() <= law.error
    assert np.abs(exact.cdf(law.ppf(shares)) - shares).max() <= law.error
