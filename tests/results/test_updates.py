"""Bayes updates, alone and in chains, against conjugate laws and the Kalman filter."""

import numpy as np
import pytest
from scipy import stats

from fokkerplanck import SDE, AccuracyError, Box, Density, Grid, Point, Problem, evolve

LINE, NORMAL = Box.space(1), stats.norm()
FREE = Problem(SDE(0, noise=1), LINE)


def distance(density, law):
    x = law.mean() + law.std() * np.linspace(-9, 9, 1801)
    return np.trapezoid(np.abs(density.pdf(x) - law.pdf(x)), x)


def observe(density, law, y, noise):
    """One update, with the exact posterior and evidence."""
    spread = np.hypot(law.std(), noise)
    gain = law.var() / spread**2
    exact = stats.norm(law.mean() + gain * (y - law.mean()), law.std() * noise / spread)
    constant = np.log(noise * np.sqrt(2 * np.pi))
    density, evidence = density.reweight(lambda x: -(((x - y) / noise) ** 2) / 2 - constant)
    return density, exact, evidence, stats.norm.logpdf(y, law.mean(), spread)


def kalman(domain, steps, surprises=(), noise=0.5):
    problem, rng = Problem(SDE(lambda x: -x, diffusion=1), domain), np.random.default_rng(0)
    density, law, decay = Density(NORMAL, domain), NORMAL, np.exp(-0.1)
    for step in range(steps):
        density = evolve(problem, density, 0.1 * (step + 1))[0]
        law = stats.norm(decay * law.mean(), np.sqrt(decay**2 * (law.var() - 1) + 1))
        y = law.mean() + np.hypot(law.std(), noise) * dict(surprises).get(step, rng.normal())
        density, law, evidence, truth = observe(density, law, y, noise)
        yield density, law, evidence, truth


@pytest.mark.parametrize(("y", "noise"), [(1, 0.3), (0.3, 1e-6), (12, 0.3)])
def test_one_observation(y, noise):
    for prior in Density(NORMAL, LINE), evolve(FREE, Point(0), 1)[0]:
        posterior, exact, evidence, truth = observe(prior, NORMAL, y, noise)
        assert distance(posterior, exact) <= posterior.error < 1e-4
        assert abs(evidence - truth) <= evidence.error < 1e-4
        assert posterior.time == prior.time


def test_errors_add_up_along_a_chain_and_do_not_double():
    for step, (density, law, evidence, truth) in enumerate(kalman(LINE, 120)):
        assert distance(density, law) <= density.error < 4e-6 * (step + 1)
        assert abs(evidence - truth) <= evidence.error
    assert density.profile.tails.depth == 8


@pytest.mark.parametrize("noise", [0.5, 0.01])
def test_outliers_within_a_chain(noise):
    for density, law, evidence, truth in kalman(LINE, 14, {3: 5, 10: -7}, noise):
        assert distance(density, law) <= density.error < 1e-3
        assert abs(evidence - truth) <= evidence.error


def test_a_chain_on_a_grid():
    for density, law, evidence, truth in kalman(Grid(x=(-8, 8, 400)), 200):
        assert density.mean()[0] == pytest.approx(law.mean(), abs=3e-3)
        assert evidence == pytest.approx(truth, abs=1e-2)
    assert (density.error, density.mass) == (None, 1)


def test_many_updates_of_a_fixed_parameter():
    density = Density(law := stats.norm(0, 10), LINE)
    for y in 3 + np.random.default_rng(0).normal(size=60):
        density, law, _, _ = observe(density, law, y, 1)
    assert distance(density, law) <= density.error < 1e-5
    assert density.logpdf(6) == pytest.approx(law.logpdf(6), abs=1e-4)


def test_truncation_and_two_narrow_modes():
    prior = evolve(FREE, Point(0), 1)[0]
    kept, evidence = prior.reweight(lambda x: np.where(x > 1, 0, -np.inf))
    assert abs(evidence - NORMAL.logsf(1)) <= evidence.error < 1e-6
    assert kept.ppf([1e-12, 0.5]) == pytest.approx(stats.truncnorm(1, np.inf).ppf([1e-12, 0.5]))
    assert kept.logpdf(0) == -np.inf
    both, _ = prior.reweight(lambda x: -((x**2 - 2) ** 2) / 2e-6)
    assert both.cdf(0) == pytest.approx(0.5, abs=both.error)


def test_an_update_in_the_plane():
    prior = evolve(Problem(SDE(0, noise=1), Box.space(2)), Point(0, 0), 1)[0]
    posterior, evidence = prior.reweight(lambda x, y: stats.norm.logpdf(1, x + y, 0.5))
    assert posterior.covariance() == pytest.approx(np.eye(2) - 1 / 2.25, abs=1e-5)
    assert abs(evidence - stats.norm.logpdf(1, 0, 1.5)) <= evidence.error < 1e-5


def test_impossible_updates():
    prior = evolve(FREE, Point(0), 1)[0]
    with pytest.raises(AccuracyError, match="1e-280"):
        prior.reweight(lambda x: -((x - 200) ** 2))
    with pytest.raises(ValueError, match="nan"):
        prior.reweight(np.log)
    with pytest.raises(ValueError, match="normalised"):
        Density(NORMAL, LINE).reweight(lambda x: x**2)
    with pytest.raises(AccuracyError) as caught:
        prior.reweight(lambda x: x, tol=1e-17)
    assert caught.value.best[0].mean() == pytest.approx([1], abs=1e-6)
