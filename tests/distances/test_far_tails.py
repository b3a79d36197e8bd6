"""Integrands that die away, and rise again beyond the cells of a solved density."""

import numpy as np
import pytest
from scipy import stats

import fokkerplanck as fp

LINE, PLANE, NORMAL = fp.Box.space(1), fp.Box.space(2), stats.norm()
HARMONIC = fp.Problem(fp.Langevin(lambda x: x**2 / 2), LINE)
SOLVED = fp.Problem(fp.SDE(lambda x: -x, diffusion=1), LINE)


def mixture(weight, mean, variance, t=0.0):
    """N(0.5, 0.5) and a trace of another Gaussian, after a time in the harmonic well."""
    parts = (1, 0.5, 0.5), (weight, mean, variance)
    return [(w, m * np.exp(-t), 1 + (v - 1) * np.exp(-2 * t)) for w, m, v in parts]


def density(parts):
    return lambda x: sum(w * stats.norm.pdf(x, m, v**0.5) for w, m, v in parts)


def chi2_from_normal(parts):
    total = -1.0
    for w, m, v in parts:
        for u, n, z in parts:
            if (a := 1 / v + 1 / z - 1) <= 0:
                return np.inf
            power = ((m / v + n / z) ** 2 / a - m**2 / v - n**2 / z) / 2
            total += np.exp(np.log(w * u) + power) / np.sqrt(v * z * a)
    return total


@pytest.mark.parametrize(
    ("trace", "t"),
    [
        ((1e-20, 0, 9), 0.3),
        ((1e-40, 0, 9), 1),  # its variance is 2.08
        ((1e-40, 0, 9), 1.2),  # and now 1.73
        ((1e-12, 0, 2.03), 0.01),
        ((1e-30, 16, 1), 0.3),
        ((1e-30, 15, 1), 0.3),
        ((1e-20, -20, 0.01), 0.6),
    ],
)
def test_a_trace_of_a_mixture(trace, t):
    run = fp.evolve(HARMONIC, density(mixture(*trace)), [t])[0]
    exact, law = fp.Density(density(mixture(*trace, t)), LINE), fp.stationary(SOLVED)
    truth = chi2_from_normal(mixture(*trace, t))
    for p, q in (run, NORMAL), (run, law), (exact, law), (exact, NORMAL):
        found = fp.chi2(p, q)
        assert found == truth or abs(found - truth) <= found.error < 1e-3 * truth < np.inf


def test_a_second_rise_out_of_reach():
    run = fp.evolve(HARMONIC, density(mixture(1e-40, 10, 2)), [0.2])[0]
    with pytest.raises(fp.AccuracyError, match="rises again") as caught:
        fp.chi2(run, NORMAL)
    best = caught.value.best
    assert best is None or abs(best - chi2_from_normal(mixture(1e-40, 10, 2, 0.2))) <= best.error


def test_a_trace_of_a_heavy_tail_outlasts_runs_and_updates():
    p = fp.evolve(HARMONIC, lambda x: NORMAL.pdf(x - 1) + 1e-20 / (1 + x**2), [0.5])[0]
    for divergence in fp.kl, fp.chi2, fp.fisher_information:
        assert divergence(p, NORMAL) == np.inf
    assert fp.kl(fp.evolve(SOLVED, p, [3])[0], NORMAL) == np.inf
    assert fp.kl(p.reweight(np.tanh)[0], NORMAL) == np.inf
    mean = np.exp(-0.5) / 2
    found = fp.kl(p.reweight(lambda x: -(x**2) / 2)[0], NORMAL)
    assert abs(found - (mean**2 - 0.5 + np.log(2)) / 2) <= found.error < 1e-5


def test_a_drift_that_weakens_far_out():
    capped = fp.Problem(fp.SDE(lambda x: -np.clip(x, -15, 15), diffusion=1), LINE)
    assert fp.chi2(fp.stationary(capped), stats.norm(0, 1.1)) == np.inf
    # Far out the run is a Brownian motion, of variance 2t.
    early, late = fp.evolve(capped, fp.Point(0), [0.3, 3])
    found, variance = fp.chi2(early, NORMAL), -np.expm1(-0.6)
    assert abs(found - ((variance * (2 - variance)) ** -0.5 - 1)) <= found.error < 1e-5
    assert fp.chi2(late, NORMAL) == np.inf


@pytest.mark.parametrize(("power", "finite"), [(2.5, False), (4, True)])
def test_a_power_tail_far_out(power, finite):
    def drift(x):
        return -x / (1 + (x / 20) ** 8) - power * x**9 / (20**10 + x**10)

    law = fp.stationary(fp.Problem(fp.SDE(drift, diffusion=1), LINE))
    for divergence in fp.kl, fp.fisher_information:
        assert np.isfinite(divergence(law, NORMAL)) == finite


def test_a_law_that_is_lighter_far_out():
    gibbs = fp.Problem(fp.Langevin(lambda x: x**2 / 2 + 1e-8 * x**4), LINE)
    solved = fp.Problem(fp.SDE(lambda x: -x - 4e-8 * x**3, diffusion=1), LINE)
    for q in map(fp.stationary, (gibbs, solved)):
        assert fp.chi2(fp.evolve(HARMONIC, fp.Point(1), [1])[0], q) == np.inf
        assert fp.chi2(fp.stationary(SOLVED), q) == np.inf


@pytest.mark.parametrize(
    "model",
    [fp.Kramers(lambda x: x**2 / 2, friction=1), fp.SDE(lambda x, y: (y - x, -x - y), diffusion=1)],
)
def test_in_the_plane(model):
    def start(x, y):
        return np.exp(-((x - 1) ** 2) - y**2) + 1e-25 * np.exp(-(x**2 + y**2) / 40)

    problem = fp.Problem(model, PLANE)
    p = fp.evolve(problem, start, [0.5], tol=1e-3)[0]
    assert fp.chi2(p, fp.stationary(problem, tol=1e-3)) == np.inf


def test_a_drift_that_changes_in_time():
    """The variance of the trace grows from 5 to above 5 e^0.5 = 8.2, which is over 2 × 1.9²."""
    problem = fp.Problem(fp.SDE(lambda x, t: 2 * t * x, diffusion=1), LINE)
    p = fp.evolve(problem, density(mixture(1e-30, 0, 5)), [0.5])[0]
    assert fp.chi2(p, stats.norm(0, 1.9)) == np.inf


def test_the_warm_start_sees_the_trace():
    def warmth(*trace):
        start = fp.evolve(HARMONIC, density(mixture(*trace)), [0.2])[0]
        return fp.convergence(HARMONIC, start, [1], epsilon=None).warmth

    _, mean, variance = mixture(0, 0, 1, 0.2)[0]
    found = warmth(0, 0, 1)
    assert abs(found - np.exp(mean**2 / (1 - variance) / 2) / variance**0.5) <= found.error < 1e-6
    assert warmth(1e-30, 0, 1.5) == np.inf
    assert warmth(1e-30, 12, 0.5) is None  # it is 4e32


def test_a_far_bump_of_the_start_drifts_into_the_tail():
    p, parts = (
        fp.evolve(HARMONIC, density(mixture(1e-20, 25, 0.1)), [1])[0],
        mixture(1e-20, 25, 0.1, 1),
    )
    assert p.logpdf(9) == pytest.approx(np.log(density(parts)(9)), abs=1e-4)
    found = p.expect(lambda x: x > 9)
    assert abs(found - sum(w * stats.norm.sf(9, m, v**0.5) for w, m, v in parts)) <= found.error


def test_two_runs_with_exponential_tails():
    def logs(x, t):
        scale, noise = np.exp(-t), np.sqrt(-np.expm1(-2 * t))
        sides = (-y / scale + NORMAL.logcdf(y / noise - noise / scale) for y in (x, -x))
        return np.logaddexp(*sides) + (noise / scale) ** 2 / 2 - np.log(2 * scale)

    x = np.linspace(-60, 60, 12001)
    found = fp.chi2(*fp.evolve(HARMONIC, stats.laplace(), [0.3, 0.6]))
    assert (
        abs(found + 1 - np.exp(2 * logs(x, 0.3) - logs(x, 0.6)).sum() / 100) <= found.error < 1e-4
    )


def test_what_lightens_a_tail_is_counted():
    """Killing, and a stiffness that comes and goes, leave a wide start narrow."""
    killed = fp.Problem(fp.SDE(0, diffusion=1), LINE, killing=np.square)
    pulsed = fp.Langevin(lambda x, t: (1 + 4 * np.sin(20 * np.pi * t) ** 2) * x**2 / 2)
    for problem in killed, fp.Problem(pulsed, LINE):
        p = fp.evolve(problem, stats.norm(0, 4), [0.6])[0].normalized()
        variance = p.covariance().item()
        assert fp.chi2(p, NORMAL) == pytest.approx(
            (variance * (2 - variance)) ** -0.5 - 1, rel=1e-3
        )


def test_a_zero_of_high_order_is_not_taken_for_a_pole():
    problem = fp.Problem(fp.SDE(lambda x: 8 - x, diffusion=lambda x: x), fp.Box(x=(0, np.inf)))
    try:
        found = fp.chi2(fp.stationary(problem), stats.gamma(8, scale=0.55))
    except fp.AccuracyError:
        return
    assert abs(found + 1 - (0.55**2 / 0.1) ** 8) <= found.error


def test_errors_cover_a_trace_beyond_the_cells_of_a_function():
    p = fp.Density(density([(1, 0, 1), (1e-17, 12, 1)]), LINE)
    x, step = np.linspace(7, 20, 13001, retstep=True)
    excess = 1e-17 * np.exp(12 * x - 72)
    entropy = NORMAL.pdf(x) @ ((1 + excess) * np.log1p(excess) - excess) * step
    moves = x - NORMAL.isf(NORMAL.sf(x) + 1e-17 * NORMAL.sf(x - 12))
    cost = (NORMAL.pdf(x) * (1 + excess)) @ moves**2 * step
    for found, truth in (fp.kl(p, NORMAL), entropy), (fp.wasserstein(p, NORMAL), cost**0.5):
        assert abs(found - truth) <= found.error < 10 * truth


@pytest.mark.parametrize(("trace", "t", "rate"), [((1e-20, 0, 9), 0.3, 4), ((1e-30, 0, 225), 0, 1)])
def test_an_expectation_that_rises_again(trace, t, rate):
    start = density(mixture(*trace))
    p = fp.evolve(HARMONIC, start, [t])[0] if t else fp.Density(start, LINE)
    truth = sum(w * np.exp(rate * m + rate**2 * v / 2) for w, m, v in mixture(*trace, t))
    found = p.expect(lambda x: np.exp(rate * x))
    assert abs(found - truth) <= found.error < 1e-5 * truth
