"""Exit times and chances against closed forms, quadrature and particles."""

import numpy as np
import pytest
from scipy.integrate import quad

import fokkerplanck as fp
from fokkerplanck.escape import exit_probability

LINE = fp.Box.space(1)
HALF_LINE = fp.Box(x=(0, np.inf))


def within_its_error(field, points, truth, most=1e-6):
    assert field.error <= most
    assert np.abs(field(*points) - truth).max() <= field.error * field.scale


def passage_time(potential, temperature, start, end):
    def mass(y):
        return quad(lambda z: np.exp(-potential(z) / temperature), -3, y, epsabs=0, points=[-1])[0]

    climb = quad(lambda y: np.exp(potential(y) / temperature) * mass(y), start, end, epsabs=0)
    return climb[0] / temperature


@pytest.mark.parametrize(
    ("potential", "start", "end", "truth"),
    [
        (lambda x: (x**2 - 1) ** 2, -1, 0, 1.435859267008809),
        (lambda x: (x**2 - 1) ** 2, -1, 1, 3.5694341591270127),
        (lambda x: 5 * (x**2 - 1) ** 2, -1, 0, 18.09518797504622),
        (lambda x: 5 * (x**2 - 1) ** 2, -1, 1, 36.48353459711614),
        (lambda x: x**2 / 2, 0, 2, 10.42840939799595),
    ],
)
def test_passage_times_on_the_line(potential, start, end, truth):
    time = fp.mean_exit_time(fp.Problem(fp.Langevin(potential), LINE), lambda x: x - end)
    within_its_error(time, [start], truth)
    assert time(end + 100) == 0


@pytest.mark.parametrize(("dimension", "most"), [(1, 1e-6), (2, 1e-3)])
def test_a_time_of_1e15_keeps_its_digits(dimension, most):
    def potential(x, *rest):
        return (x**2 - 1) ** 2 + sum(y**2 for y in rest)

    problem = fp.Problem(fp.Langevin(potential, temperature=1 / 35), fp.Box.space(dimension))
    time = fp.mean_exit_time(problem, lambda x, *rest: x - 0.3, tol=most)
    truth = passage_time(potential, 1 / 35, -1, 0.3)
    assert truth > 1e15
    within_its_error(time, [-1, 0][:dimension], truth, most)


def test_iteration_in_3d_keeps_the_digits_that_elimination_does():
    # x moves by itself, so the other axes change nothing; but they break detailed balance.
    def drift(x, *rest):
        return [-4 * x * (x**2 - 1), *(x - y for y in rest)]

    def time(**axes):
        problem = fp.Problem(fp.SDE(drift, diffusion=1 / 35), fp.Grid(x=(-1.6, 0.6, 44), **axes))
        return fp.mean_exit_time(problem, lambda x, *rest: x - 0.3)

    truth = time()(-1)
    assert truth > 1e15
    assert time(y=(-2, 1, 12), z=(-2, 1, 12))(-1, 0, 0) == pytest.approx(truth, rel=1e-7)


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-9, 0), (1e9, 7e9)])
def test_two_walls_in_any_units(unit, shift):
    box = fp.Box(x=(shift, shift + 2 * unit))
    problem = fp.Problem(fp.SDE(unit, noise=unit), box, fp.Absorbing())
    x = np.linspace(0, 2, 41)
    upper = np.expm1(-2 * x) / np.expm1(-4)
    within_its_error(exit_probability(problem, "x+"), [shift + unit * x], upper)
    within_its_error(fp.mean_exit_time(problem), [shift + unit * x], 2 * upper - x)


def test_the_variance_is_the_inverse_gaussians_near_and_far():
    time = fp.mean_exit_time(fp.Problem(fp.SDE(-2, noise=1), HALF_LINE, fp.Absorbing()))
    x = np.array([0, 0.3, 4])
    within_its_error(time, [x], x / 2)
    within_its_error(time.variance, [x], x / 8)
    assert time(5000) == pytest.approx(2500, rel=1e-6)


@pytest.mark.parametrize("drift", [1, 0, -1])
def test_paths_that_may_never_come_back(drift):
    problem = fp.Problem(fp.SDE(drift, noise=1), HALF_LINE, fp.Absorbing())
    x = np.array([0.1, 0.9, 3])
    within_its_error(exit_probability(problem, "x-"), [x], np.exp(-2 * max(drift, 0) * x))
    if drift >= 0:
        with pytest.raises((ValueError, fp.AccuracyError), match="infinite"):
            fp.mean_exit_time(problem)


def test_killing_and_robin_walls_end_a_path():
    x = np.linspace(0, 1, 9)
    killed = fp.Problem(fp.SDE(0, diffusion=1), HALF_LINE, fp.Absorbing(), killing=4)
    within_its_error(exit_probability(killed, "killing"), [x], 1 - np.exp(-2 * x))
    leaky = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 1)), {"x+": fp.Robin(2)})
    within_its_error(fp.mean_exit_time(leaky), [x], 1 - x**2 / 2)


def test_a_triangle_with_correlated_noise():
    # In sheared coordinates, an equilateral triangle: T is the product of the three distances.
    def distances(x, y):
        u = x - 0.6 * y
        return np.array([y, (np.sqrt(3) * u - y) / 2, (np.sqrt(3) * (1 - u) - y) / 2])

    box = fp.Box(x=(-0.1, 1.2), y=(-0.1, 1), inside=lambda x, y: distances(x, y).min(axis=0))
    problem = fp.Problem(fp.SDE(0, diffusion=[[1.36, 0.6], [0.6, 1]]), box, fp.Absorbing())
    points = np.array([0.7, 0.3, 0.9]), np.array([0.3, 0.05, 0.6])
    truth = distances(*points).prod(axis=0) * 2 / np.sqrt(3)
    within_its_error(fp.mean_exit_time(problem, tol=1e-2), points, truth, 1e-2)


def test_a_ball_in_space():
    def outside(x, y, z):
        return (x - 1) ** 2 + y**2 + z**2 - 4

    time = fp.mean_exit_time(fp.Problem(fp.SDE(0, diffusion=1), fp.Box.space(3)), outside, tol=1e-3)
    points = np.random.default_rng(0).uniform(-1, 2, (3, 50))
    within_its_error(time, points, np.maximum(-outside(*points), 0) / 6, 1e-3)


def test_a_corner_between_two_exits_is_refused_and_the_rest_is_right():
    square = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 1), y=(0, 1)), fp.Absorbing())
    chance = exit_probability(square, "x+", tol=1e-3)
    x, y, k = np.array([0.5, 0.9, 0.99]), np.array([0.5, 0.2, 0.5]), np.pi * np.arange(1, 2000, 2)
    growth = np.exp(np.outer(x - 1, k)) * np.expm1(-2 * np.outer(x, k)) / np.expm1(-2 * k)
    within_its_error(chance, (x, y), (4 / k * growth * np.sin(np.outer(y, k))).sum(axis=1), 1e-3)
    with pytest.raises(fp.AccuracyError, match="corner"):
        chance(0.9995, 0.9995)


def test_inertia_agrees_with_particles():
    model = fp.Kramers(lambda x: x**2 / 2, friction=1, temperature=0.5)
    walled = fp.Problem(model, fp.Box(x=(-np.inf, 0.7), v=(-np.inf, np.inf)), fp.Absorbing())
    run = fp.simulate(walled, fp.Point(0, 0), [200], particles=20_000, dt=0.004, seed=0)
    whole = fp.Problem(model, fp.Box(x=(-np.inf, np.inf), v=(-np.inf, np.inf)))
    time = fp.mean_exit_time(whole, lambda x, v: x - 0.7, tol=1e-2)
    assert abs(time(0, 0) - run.exit_times.mean()) < 4 * run.exit_times.std() / np.sqrt(20_000)


def test_a_users_cells_converge_at_second_order():
    def time(cells, **options):
        problem = fp.Problem(fp.Langevin(lambda x: x**2 / 2), fp.Grid(x=(-6, 3, cells)))
        return fp.mean_exit_time(problem, lambda x: x > 2, **options)

    coarse, fine = time(100), time(400, estimate_error=True)
    misses = [abs(field(0) - 10.42840939799595) for field in (coarse, fine)]
    assert coarse.error is None
    assert 10 < misses[0] / misses[1] < 25
    assert misses[1] < fine.error * fine.scale < 0.1


def test_a_saved_field_counts_what_its_table_misses(tmp_path):
    time = fp.mean_exit_time(fp.Problem(fp.Langevin(lambda x: x**2 / 2), LINE), lambda x: x - 2)
    time.save(tmp_path / "time.nc")
    within_its_error(fp.load(tmp_path / "time.nc"), [np.array([0, 2.1])], [10.42840939799595, 0])


@pytest.mark.parametrize(
    ("target", "error", "words"),
    [
        (None, ValueError, "no path ever gets out"),
        (2.0, TypeError, "must be a function"),
        (lambda x: -1 - x**2, ValueError, "positive nowhere"),
        (lambda x: 1 + x**2, ValueError, "positive everywhere"),
        (lambda x, t: x - t, ValueError, "may not depend on t"),
    ],
)
def test_bad_targets(target, error, words):
    with pytest.raises(error, match=words):
        fp.mean_exit_time(fp.Problem(fp.Langevin(lambda x: x**2), LINE), target)


def test_the_error_counts_how_closely_a_curved_wall_is_located():
    """The scheme is exact for this quadratic, so nothing else is left."""
    disc = fp.Box(x=(-1.2, 1.2), y=(-1.2, 1.2), inside=lambda x, y: 1 - x**2 - y**2)
    time = fp.mean_exit_time(fp.Problem(fp.SDE(0, diffusion=1), disc, fp.Absorbing()))
    r = np.linspace(0, 0.999, 300)
    assert np.abs(time(0.8 * r, 0.6 * r) - (1 - r**2) / 4).max() <= time.error * time.scale
