"""The cross-check passes what is right, fails what is wrong, and owns up to the rest."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from fokkerplanck import SDE, Absorbing, AccuracyError, Box, Grid, Langevin, Point, Problem
from fokkerplanck.checks import comparison, cross_check, gaps
from fokkerplanck.results.estimate import Estimate

LINE = Box.space(1)
OU = Problem(SDE(lambda x: -x, noise=1), LINE)


def well(temperature):
    return Problem(Langevin(lambda x: (x**2 - 1) ** 2, temperature=temperature), LINE)


def rows(report, name):
    return [row for row in report.rows if row.name == name]


def statuses(report, name=None):
    return {row.status for row in (rows(report, name) if name else report.rows)}


def test_the_double_well_passes_every_row():
    report = cross_check(well(0.5), Point(-1), [1, 5], seed=0)
    assert report.passed
    assert statuses(report) == {"passed"}
    (gap,) = rows(report, "gap")
    assert gap.statistical_error < 0.03 * gap.grid
    assert repr(report) == "CrossCheck(passed: 10 passed, 0 failed, 0 not checked)"


@pytest.mark.parametrize("temperature", [0.45, 0.55])
def test_a_temperature_ten_percent_off_fails(temperature):
    report = cross_check(well(0.5), Point(-1), [1, 5], seed=0, against=well(temperature))
    assert not report.passed
    assert statuses(report, "law") == statuses(report, "gap") == {"failed"}
    assert "FAILED" in str(report)


def test_planted_faults():
    def check(problem, against):
        return cross_check(problem, Point(1), 1, particles=30_000, seed=0, against=against)

    ito = Problem(SDE(lambda x: -x, noise=lambda x: x / 2), Box(x=(0.2, 3)))
    other = SDE(lambda x: -x, noise=lambda x: x / 2, convention="stratonovich")
    assert check(ito, None).passed
    assert not check(ito, ito.replace(model=other)).passed
    assert statuses(check(ito, ito.replace(walls=Absorbing())), "survival") == {"failed"}
    push = Problem(SDE(2, noise=1), Box(x=(-5, 10)))
    assert not check(push, push.replace(model=SDE(2.1, noise=1))).passed


def test_the_law_sees_what_marginals_and_moments_cannot():
    # Both have the same marginals, by symmetry, and no covariance.
    def problem(sign):
        model = Langevin(lambda x, y: sign * np.cos(2 * np.pi * x) * np.cos(2 * np.pi * y) / 4)
        return Problem(model, Box(x=(0, 1), y=(0, 1)))

    report = cross_check(
        problem(1), Point(0.5, 0.5), 0.2, particles=20_000, seed=0, against=problem(-1)
    )
    assert statuses(report, "law") == {"failed"}
    assert statuses(report, "covariance of x, y") == {"passed"}


def test_the_false_alarm_rate(monkeypatch):
    """A rate of 1e-3 takes too many runs to see, so the same test is run at 0.2."""
    monkeypatch.setattr(comparison, "FALSE_ALARM_RATE", 0.2)
    problem = Problem(OU.model, Box(x=(-1, 2)), {"x-": Absorbing()})
    run = comparison.evolve(problem, Point(0), [0.3, 1])
    monkeypatch.setattr(comparison, "evolve", lambda *arguments, **options: run)
    reports = [cross_check(problem, Point(0), [0.3, 1], particles=3000, seed=k) for k in range(100)]
    assert sum(not report.passed for report in reports) <= 20
    for name in ("survival", "mean of x", "variance of x"):
        found = [row for report in reports for row in rows(report, name)]
        scores = [(row.particles - row.grid) / row.statistical_error for row in found]
        assert stats.kstest(scores, stats.norm.cdf).pvalue > 1e-3


def test_a_complex_gap():
    # On a circle, the eigenvalues are Dk² ± ivk.
    problem = Problem(SDE(3, diffusion=1), Box(x=(0, 2 * np.pi), periodic="x"))
    report = cross_check(problem, Point(1), 1, particles=10_000, seed=0)
    assert statuses(report) == {"passed"}
    assert rows(report, "gap")[0].grid == pytest.approx(1, abs=1e-3)


def test_a_gap_that_is_really_the_second_eigenvalue_fails(monkeypatch):
    modes = gaps.spectrum(OU, 3).right
    monkeypatch.setattr(gaps, "spectral_gap", lambda problem, tol: Estimate(2, 1e-6))
    monkeypatch.setattr(gaps, "spectrum", lambda problem, k, tol: SimpleNamespace(right=modes[::2]))
    report = cross_check(OU, Point(0), 1, particles=20_000, seed=0)
    assert statuses(report, "gap") == {"passed"}
    assert statuses(report, "no slower mode") == {"failed"}


def test_a_start_that_has_lost_mass_and_keeps_its_time():
    problem = Problem(OU.model, Box(x=(-1, 1)), Absorbing())
    start = comparison.evolve(problem, Point(0), 1)[0]
    report = cross_check(problem, start, [1, 1.5], particles=20_000, seed=0)
    assert report.passed
    assert [row.status for row in rows(report, "law")] == ["not checked", "passed"]
    assert rows(report, "survival")[0].grid < start.mass < 0.9
    assert "mass is lost" in rows(report, "gap")[0].reason


def test_the_error_of_a_coarse_grid_is_allowed_for():
    problem = OU.replace(domain=Grid(x=(-4, 4, 48)))
    report = cross_check(problem, stats.norm(1, 0.5), 1, seed=0)
    assert statuses(report) == {"passed"}
    assert rows(report, "law")[0].grid_error > 1e-4


def test_the_gap_of_a_deep_well_is_out_of_reach():
    report = cross_check(well(0.05), Point(-1), 0.5, particles=5000, seed=0)
    assert report.passed
    assert "budget" in rows(report, "gap")[0].reason


def test_a_moment_that_does_not_exist():
    problem = Problem(Langevin(lambda x: np.log1p(x**2)), Box(x=(-1e6, 1e6)))
    report = cross_check(problem, stats.cauchy(), 0.1, particles=20_000, seed=0)
    assert statuses(report, "law") == {"passed"}
    assert statuses(report, "variance of x") == {"not checked"}


def test_when_either_side_has_no_answer(monkeypatch):
    def refuse(*arguments, **options):
        raise AccuracyError("too fine")

    monkeypatch.setattr(comparison, "evolve", refuse)
    report = cross_check(OU.replace(killing=1), Point(0), 1)
    assert not report.passed
    assert statuses(report) == {"not checked"}
    assert "too fine" in str(report)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"against": OU.model}, TypeError, "against"),
        ({"against": OU.replace(domain=Box(y=(0, 1)))}, ValueError, "axes"),
        ({"particles": 0}, ValueError, "particles"),
        ({"times": []}, ValueError, "times"),
        ({"start": Point(0, 0)}, ValueError, None),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        cross_check(**{"problem": OU, "start": Point(0), "times": 1, **changes})


def test_plot():
    problem = Problem(SDE(0, noise=1), Box({"$x^$": (-1, 1)}), Absorbing())
    report = cross_check(problem, Point(0), [0.5, 1], particles=2000, seed=0)
    ax = report.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.get_yticklabels()) == len(report.rows)


def test_both_constants_from_the_particles_side():
    tilted = Problem(Langevin(lambda x: (x**2 - 1) ** 2 + 0.4 * x, temperature=0.5), LINE)
    report = cross_check(tilted, Point(0), 0.1, seed=0)
    (poincare,), (sobolev,) = (rows(report, f"{n} constant") for n in ("Poincaré", "log-Sobolev"))
    assert statuses(report) == {"passed"}
    assert sobolev.particles - poincare.particles > 4 * sobolev.statistical_error
    assert "<td>Poincaré constant</td>" in report._repr_html_()
    # The same law, but another Dirichlet form.
    slower = tilted.replace(model=replace(tilted.model, mobility=0.85))
    wrong = cross_check(tilted, Point(0), 0.1, seed=0, against=slower)
    for name in ("Poincaré constant", "log-Sobolev constant"):
        assert statuses(wrong, name) == {"failed"}


def test_a_restoring_drift_five_percent_off_fails():
    stiffer = OU.replace(model=SDE(lambda x: -1.05 * x, noise=1))
    assert not cross_check(OU, Point(1), [0.5, 2], seed=0, against=stiffer).passed


def collapsing(rate):
    bounds = (lambda t: -0.8 * np.exp(-rate * t), lambda t: 0.8 * np.exp(-rate * t))
    return Problem(SDE(lambda x: 1.2 - 10 * x, noise=1), Box(x=bounds), Absorbing())


def test_walls_that_collapse():
    arguments = collapsing(0.8), Point(0), [0.5, 1, 4]
    assert cross_check(*arguments, particles=20_000, seed=0).passed
    assert not cross_check(*arguments, particles=20_000, seed=0, against=collapsing(0.9)).passed


TRIANGLE = Problem(
    SDE(lambda x, y: [-0.75 * x, -0.75 * y], noise=1),
    Box(
        x=(-2.5, 2.5),
        y=(-1.5, 3),
        inside=lambda x, y: np.minimum(y + 2.5 / 3**0.5, 5 / 3**0.5 - y - 3**0.5 * abs(x)),
    ),
    Absorbing(),
)
GENES = Problem(
    SDE(
        lambda x, y: [
            (0.01 + x * x) / ((1 + x * x) * (1 + y)) - 0.1 * x,
            (0.1 - y / (1 + 100 * x * x)) / 5,
        ],
        diffusion=0.001,
    ),
    Box(x=(0, 10), y=(0, 5)),
)


@pytest.mark.parametrize(
    ("problem", "start"),
    [
        (TRIANGLE, lambda x, y: 1),
        (GENES, [stats.norm(2, 0.2), stats.norm(1, 0.2)]),
        (Problem(OU.model, Box(x=(-1, 2)), Absorbing(), source=lambda x: np.exp(-x * x)), None),
        (
            Problem(Langevin(lambda x: 1.0 * (x > 0.3)), Box(x=(-1, 1)), breaks={"x": [0.3]}),
            Point(0),
        ),
    ],
    ids=["triangle", "genes", "source", "jump"],
)
def test_harder_problems(problem, start, monkeypatch):
    monkeypatch.setattr(comparison, "gap", lambda *arguments: [])
    report = cross_check(problem, start, 1, particles=20_000, seed=0)
    assert statuses(report) == {"passed"}
