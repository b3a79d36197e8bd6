"""The forward equation against closed forms."""

import numpy as np
import pytest
from exact import assert_honest, distance, gaussian, mehler
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fokkerplanck as fp
from fokkerplanck.questions import solver
from fokkerplanck.questions.solver import Solver

LINE = fp.Box.space(1)
HALF_LINE = fp.Box(x=(0, np.inf))
PULL = np.array([[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 1.5]])


def linear(pull, **noise):
    pull = np.atleast_2d(pull)
    return fp.Problem(fp.SDE(lambda *x: -pull @ np.array(x), **noise), fp.Box.space(len(pull)))


@pytest.mark.parametrize(("d", "tol"), [(1, None), (1, 1e-10), (2, 1e-5), (3, 1e-3)])
def test_mehler(d, tol):
    start = [1, 0, -1][:d]
    run = fp.evolve(linear(PULL[:d, :d], noise=1), fp.Point(start), [0.5, 2], tol=tol)
    assert_honest(run, mehler(PULL[:d, :d], np.eye(d) / 2, start), tol or 1e-6)
    assert run.mass == pytest.approx(1, abs=1e-12)


def test_the_heat_kernel_over_eleven_decades():
    run = fp.evolve(fp.Problem(fp.SDE(0, noise=1), LINE), fp.Point(0), [1e-3, 1, 1e8])
    assert_honest(run, lambda t: gaussian(0, t), 1e-6)


def test_the_heat_kernel_on_a_circle():
    problem = fp.Problem(fp.SDE(0.7, diffusion=1), fp.Box(x=(0, 5), periodic="x"))
    run = fp.evolve(problem, fp.Point(4.9), [0.05, 2])

    def law(t):
        return lambda x: sum(gaussian(4.9 + 0.7 * t + 5 * k, 2 * t)(x) for k in range(-9, 9))

    assert_honest(run, law, 1e-6)


def test_the_semigroup_law():
    problem = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2 + x / 3, temperature=0.4), LINE)
    half, whole = fp.evolve(problem, fp.Point(1.2), [0.7, 2])
    again = fp.evolve(problem, half, 2)[0]
    assert distance(again, whole.pdf) <= again.error + whole.error < 1e-5


@pytest.mark.parametrize(
    ("model", "box", "t", "x", "value"),
    [
        (fp.SDE(lambda x: -x, noise=1), LINE, 0.5, 0.5, 0.6969923261219182),
        (fp.SDE(lambda x: 2 * (1.5 - x), noise=np.sqrt), HALF_LINE, 0.5, 1.5, 0.6346065006185009),
        (fp.SDE(lambda x: x / 10, noise=lambda x: 0.3 * x), HALF_LINE, 1, 1.2, 1.0127332177257933),
    ],
)
def test_reference_values(model, box, t, x, value):
    density = fp.evolve(fp.Problem(model, box), fp.Point(1), t)[0]
    assert density.pdf(x) == pytest.approx(value, rel=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    length=st.floats(-9, 6),
    duration=st.floats(-6, 6),
    centre=st.floats(-1e3, 1e3),
    offset=st.floats(-12, 12),
    width=st.sampled_from([0, 0.01, 0.4, 3]),
    age=st.floats(-2, 3),
    digits=st.integers(3, 8),
)
def test_the_error_is_honest_in_any_units(length, duration, centre, offset, width, age, digits):
    unit, rate, tol = 10**length, 10**-duration, 10.0**-digits
    centre, mean = centre * unit, (centre + offset) * unit
    problem = fp.Problem(fp.SDE(lambda x: rate * (centre - x), diffusion=rate * unit**2), LINE)
    start = stats.norm(mean, width * unit) if width else fp.Point(mean)
    run = fp.evolve(problem, start, np.array([1, 3]) * 10**age / rate, tol=tol)
    assert_honest(run, mehler(rate, rate * unit**2, mean, (width * unit) ** 2, centre), tol)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    spin=st.floats(-3, 3),
    stiffness=st.floats(0.5, 3),
    correlation=st.floats(-0.8, 0.8),
    quiet=st.sampled_from([0, 0.3, 1]),
    t=st.floats(0.3, 3),
)
def test_the_error_is_honest_in_the_plane(spin, stiffness, correlation, quiet, t):
    pull = [[1, spin + 0.5], [-spin - 0.7, stiffness]]
    diffusion = np.array([[quiet**2, quiet * correlation], [quiet * correlation, 1]])
    start = stats.multivariate_normal([1, -2], 0.3)
    run = fp.evolve(linear(pull, diffusion=diffusion), start, t, tol=1e-3)
    assert_honest(run, mehler(pull, diffusion, [1, -2], 0.3), 1e-3)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    shape=st.floats(0.2, 5),
    begin=st.floats(0.05, 4),
    length=st.floats(-6, 6),
    t=st.floats(0.05, 5),
    digits=st.integers(3, 7),
)
def test_the_error_is_honest_at_a_singular_end(shape, begin, length, t, digits):
    unit, tol, c = 10**length, 10.0**-digits, 2 / -np.expm1(-t)
    model = fp.SDE(lambda x: shape * unit - x, diffusion=lambda x: unit * x)
    run = fp.evolve(fp.Problem(model, HALF_LINE), fp.Point(begin * unit), t, tol=tol)
    law = stats.ncx2(2 * shape, c * begin * np.exp(-t), scale=unit / c)
    assert_honest(run, lambda t: law.pdf, tol)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    push=st.floats(-3, 3), omega=st.floats(0.3, 9), t=st.floats(0.2, 4), digits=st.integers(3, 7)
)
def test_the_error_is_honest_under_a_periodic_push(push, omega, t, digits):
    model, tol = fp.SDE(lambda x, t: push * np.cos(omega * t) - x, diffusion=1), 10.0**-digits
    mean = (push * (np.exp(1j * omega * t) - np.exp(-t)) / (1 + 1j * omega)).real
    run = fp.evolve(fp.Problem(model, LINE), fp.Point(0), t, tol=tol)
    assert_honest(run, lambda t: gaussian(mean, -np.expm1(-2 * t)), tol)


def test_a_circle_graded_round_its_seam():
    problem = fp.Problem(fp.SDE(0.3, diffusion=1), fp.Box(x=(-1, 1), periodic="x"))
    run = fp.evolve(problem, fp.Point(0.999), [1e-6, 0.01])

    def law(t):
        return lambda x: sum(gaussian(0.999 + 0.3 * t - k, 2 * t)(x) for k in (0, 2))

    assert_honest(run, law, 1e-6)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_long_time_costs_about_what_a_short_one_does(d, monkeypatch):
    courses, integrate = [], Solver.integrate

    def counted(*args, **options):
        courses.append(integrate(*args, **options))
        return courses[-1]

    monkeypatch.setattr(Solver, "integrate", counted)
    work = []
    for t in (1, 1e8):
        courses.clear()
        run = fp.evolve(linear(PULL[:d, :d], noise=1), fp.Point([1] * d), t, tol=1e-3)
        assert_honest(run, mehler(PULL[:d, :d], np.eye(d) / 2, [1] * d), 1e-3)
        work.append(sum(course.work for course in courses))
    assert work[1] < 10 * work[0]


def test_drift_into_a_closed_wall_keeps_its_mass():
    run = fp.evolve(fp.Problem(fp.SDE(-3, diffusion=0.2), fp.Box(x=(0, 2))), fp.Point(1.5), [1, 50])
    assert run.mass == pytest.approx(1, abs=1e-12)
    assert_honest(run[1:], lambda t: stats.truncexpon(30, scale=1 / 15).pdf, 1e-6)


def test_a_bead_in_si_units():
    model = fp.Langevin(lambda x: 1e-6 * x**2 / 2, temperature=4.1e-21, mobility=1 / 1.9e-8)
    run = fp.evolve(fp.Problem(model, LINE), fp.Point(2e-7), [1e-3, 1])
    assert_honest(run, mehler(1e-6 / 1.9e-8, 4.1e-21 / 1.9e-8, 2e-7), 1e-6)


def test_a_zero_force_changes_nothing():
    model = fp.Langevin(lambda x: x**2 / 2, force=lambda x: 0 * x)
    assert_honest(fp.evolve(fp.Problem(model, LINE), fp.Point(1), 0.5), mehler(1, 1, 1), 1e-6)


def test_absorbing_walls_and_their_outflow():
    problem = fp.Problem(fp.SDE(1, noise=1), fp.Box(x=(0, 2)), walls=fp.Absorbing())
    run = fp.evolve(problem, fp.Point(0.75), [0.01, 0.5, 40])
    k = np.arange(1, 400)[:, None] * np.pi / 2

    def law(t):
        weights = np.sin(0.75 * k) * np.exp(-(k**2 + 1) * t / 2)
        return lambda x: np.exp(x - 0.75) * (weights * np.sin(k * x)).sum(axis=0)

    assert_honest(run, law, 1e-6)
    assert run.outflow["x+"][-1] == pytest.approx(0.7913641804094284, abs=run.error)
    assert run.mass + run.outflow["x+"] + run.outflow["x-"] == pytest.approx(1, abs=1e-12)


def test_a_robin_wall():
    problem = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 1)), walls={"x+": fp.Robin(2)})
    k = np.sqrt([[1.1596575823950748], [13.275800318470402], [43.27447469907262]])

    def law(t):
        weights = np.cos(k / 4) * np.exp(-(k**2) * t) / (0.5 + np.sin(2 * k) / (4 * k))
        return lambda x: (weights * np.cos(k * x)).sum(axis=0)

    assert_honest(fp.evolve(problem, fp.Point(0.25), [0.4, 1]), law, 1e-6)


@pytest.mark.parametrize("domain", [fp.Box(x=(0, 3)), fp.Grid(x=(0, 3, 50))])
def test_mass_is_accounted_for(domain):
    walls = {"x-": fp.Absorbing(reinject=fp.Point(1)), "x+": fp.Robin(0.5)}
    problem = fp.Problem(fp.SDE(-0.5, noise=1), domain, walls, lambda x: x / 9, source=0.2)
    run = fp.evolve(problem, fp.Point(2), [0.3, 4])
    assert run.mass + sum(run.outflow.values()) - run.inflow == pytest.approx(1, abs=1e-12)
    assert run.inflow - run.outflow["x-"] == pytest.approx(0.6 * run.times)


def test_killing_and_a_source():
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(0, 2)), killing=3, source=6)
    run = fp.evolve(problem, None, [0.2, 5])
    assert_honest(run, lambda t: lambda x: 2 - 2 * np.exp(-3 * t) + 0 * x, 1e-6)


@pytest.mark.parametrize("level", [1.5, 0.2], ids=["Feller holds", "Feller fails"])
def test_the_square_root_process(level):
    run = fp.evolve(
        fp.Problem(fp.SDE(lambda x: level - x, noise=np.sqrt), HALF_LINE), fp.Point(1), [0.5, 3]
    )

    def law(t):
        c = 4 / (1 - np.exp(-t))
        return stats.ncx2(4 * level, c * np.exp(-t), scale=1 / c).pdf

    assert_honest(run, law, 1e-6)


def test_wright_fisher_fixes_with_its_starting_frequency():
    model = fp.SDE(0, noise=lambda x: np.sqrt(x * (1 - x)))
    run = fp.evolve(fp.Problem(model, fp.Box(x=(0, 1)), fp.Absorbing()), fp.Point(0.3), [8, 30])
    assert run.mass[0] == pytest.approx(6 * 0.3 * 0.7 * np.exp(-8), abs=run.error)
    assert run.outflow["x+"][1] == pytest.approx(0.3, abs=run.error)


@pytest.mark.parametrize(("convention", "growth"), [("ito", -0.5), ("stratonovich", 0)])
def test_geometric_brownian_motion(convention, growth):
    model = fp.SDE(0, noise=lambda x: x, convention=convention)
    run = fp.evolve(fp.Problem(model, HALF_LINE), fp.Point(100), [1, 4])
    assert_honest(run, lambda t: stats.lognorm(t**0.5, scale=100 * np.exp(growth * t)).pdf, 1e-6)


def test_a_kink_in_the_potential():
    run = fp.evolve(fp.Problem(fp.Langevin(lambda x: abs(x - 0.3)), LINE), fp.Point(1), 300)
    assert_honest(run, lambda t: stats.laplace(0.3).pdf, 1e-6)


def test_a_kink_across_the_axes():
    model = fp.Langevin(lambda x, y: 2 * abs(0.8 * x + 0.6 * y) + (0.6 * x - 0.8 * y) ** 2)
    run = fp.evolve(fp.Problem(model, fp.Box.space(2)), fp.Point(0, 0), 50)

    def law(x, y):
        return np.exp(-model.potential(x, y)) / np.sqrt(np.pi)

    assert_honest(run, lambda t: law, 1e-3)


def test_a_narrow_start_in_a_wide_box():
    problem = fp.Problem(fp.SDE(0, noise=1), fp.Box(x=(-1e4, 1e4), y=(0, 1e4)))
    run = fp.evolve(problem, stats.multivariate_normal([3, 500]), 1)
    assert_honest(run, lambda t: gaussian([3, 500], 2 * np.eye(2)), 1e-6)


def test_times_come_back_in_the_order_asked():
    run = fp.evolve(linear(1, noise=1), stats.norm(1, 0.5), np.float32([5, 3, 4, 5]), t0=3)
    assert [density.time for density in run] == [5, 3, 4, 5]
    assert_honest(run, lambda t: mehler(1, 0.5, 1, 0.25)(t - 3), 1e-6)


def test_a_grid_keeps_its_mass_and_reports_its_error_on_request():
    problem = linear(1, noise=1).replace(domain=fp.Grid(x=(-5, 5, 80)))
    assert fp.evolve(problem, stats.norm(1, 0.5), 1).error is None
    density = fp.evolve(problem, stats.norm(1, 0.5), 1, estimate_error=True)[0]
    true = distance(density, mehler(1, 0.5, 1, 0.25)(1))
    assert true <= density.error < 1.5 * true
    assert (density.values * density.grid.volumes).sum() == pytest.approx(1, abs=1e-12)


def test_a_resolution_makes_the_answer_smooth_in_a_parameter():
    first = fp.evolve(linear(1, noise=1), fp.Point(1), 1)
    runs = [
        fp.evolve(linear(1 + step, noise=1), fp.Point(1), 1, resolution=first.resolution)
        for step in (-1e-4, 1e-4)
    ]
    assert runs[0][0].grid == first[0].grid
    slope = (runs[1][0].mean() - runs[0][0].mean()) / 2e-4
    assert slope == pytest.approx(-np.exp(-1), rel=1e-4)


def test_a_tolerance_out_of_reach_names_one_within_it():
    with pytest.raises(fp.AccuracyError, match=r"tol=\S+ can be met") as caught:
        fp.evolve(linear(1, noise=1), fp.Point(1), 1, tol=1e-16)
    assert_honest(caught.value.best, mehler(1, 0.5, 1), 1e-9)


def test_a_process_that_runs_off_is_refused():
    with pytest.raises(fp.AccuracyError):
        fp.evolve(fp.Problem(fp.SDE(lambda x: x**3, noise=1), LINE), fp.Point(1), 2)


def test_repeated_steps_on_a_grid_share_their_set_up_until_a_parameter_changes(monkeypatch):
    calls, assemble, pull = [], solver.assemble, [1.0]
    monkeypatch.setattr(solver, "assemble", lambda *a, **k: calls.append(1) or assemble(*a, **k))
    problem = fp.Problem(fp.SDE(lambda x: -pull[0] * x, noise=1), fp.Grid(x=(-6, 6, 600)))
    law = fp.Point(1)
    for t in (1, 2, 3):
        law = fp.evolve(problem, law, t)[0]
    assert len(calls) == 1
    pull[0] = 2.0
    assert fp.evolve(problem, law, 4)[0].mean() == pytest.approx(np.exp(-5), rel=1e-3)
