"""Compiled code is the user's function: all of it, and as it is now."""

import numpy as np
import pytest
from scipy import stats

from fokkerplanck import SDE, Box, Langevin, Point, Problem, Tabulated
from fokkerplanck.particles import simulate, stages
from fokkerplanck.particles.symbols import UFUNCS

STIFFNESS = 1.0


def force(potential, *point, dt=1):
    """One short step without noise to speak of, and whether it was compiled."""
    problem = Problem(Langevin(potential, temperature=1e-30), Box.space(len(point)))
    ensemble = simulate(problem, Point(*point), dt, particles=1, dt=dt, seed=0)
    return (ensemble.positions[0, 0] - point) / dt, ensemble.compiled


def every_ufunc(x):
    total = np.where((x > 0) & ~(x > 5) | (x < -3), x**3, np.log(-x)) + np.clip(x, -1, 1) + 2**x
    for k, ufunc in enumerate(UFUNCS):
        total += (k + 1) * ufunc(*[x, 0.2 + x * x][: ufunc.nin])
    return total + (x - np.array([0.1, 0.2])[0]) ** 1.7 * np.ones_like(x) + np.polyval([2, 0, 1], x)


def test_values_and_derivatives_of_every_listed_function():
    with np.errstate(invalid="ignore"):
        value, above, below = every_ufunc(0.6 + np.array([0, 1e-6, -1e-6]))
    pull, compiled = force(every_ufunc, 0.6, dt=1e-6)
    assert compiled
    assert pull == pytest.approx((below - above) / 2e-6, rel=1e-8)
    problem = Problem(SDE(every_ufunc, noise=0), Box.space(1))
    ensemble = simulate(problem, Point(0.6), 1, particles=1, dt=1)
    assert ensemble.compiled
    assert ensemble.positions.item() == pytest.approx(0.6 + value, rel=1e-13)


def test_the_tip_of_a_cone_is_no_division_by_zero():
    pull, compiled = force(lambda x, y: (np.sqrt(x**2 + y**2) - 1) ** 2 + abs(x) ** 1.5, 0, 0)
    assert compiled
    assert pull == pytest.approx(0, abs=1e-12)


def test_changed_globals_and_closures_are_seen_without_compiling_again(monkeypatch):
    centre = [0.0]

    def potential(x):
        return STIFFNESS * (x - centre[0]) ** 2 / 2

    assert force(potential, 1.0)[0] == pytest.approx(-1)
    compilations = stages._compile.cache_info().misses
    for stiffness, centre[0] in [(0, 1.0), (2, 3), (0.37, -1.5), (1, 1)]:
        monkeypatch.setitem(globals(), "STIFFNESS", stiffness)
        assert force(potential, 1.0)[0] == pytest.approx(stiffness * (centre[0] - 1), abs=1e-12)
    assert stages._compile.cache_info().misses == compilations


def test_a_function_that_treats_symbols_differently_is_not_compiled():
    pull, compiled = force(lambda x: x * x if isinstance(x, np.ndarray) else x, 1.0)
    assert not compiled
    assert pull == pytest.approx(-2, rel=1e-4)


def test_numpy_takes_the_same_steps_as_machine_code():
    def paths(read):
        model = Langevin(
            lambda x, y: read(x) ** 4 + x * y + y**2, mobility=lambda x, y: [1 + y * y, 1 + x]
        )
        problem = Problem(model, Box(x=(-0.5, 0.5), y=(-np.inf, np.inf)))
        return simulate(problem, Point(0, 0), 0.2, particles=300, dt=0.01, seed=5)

    fast, slow = paths(lambda x: x), paths(lambda x: np.asarray(x, float))
    assert (fast.compiled, slow.compiled) == (True, False)
    assert slow.positions == pytest.approx(fast.positions, abs=1e-6)


def test_axis_names_are_only_names():
    box = Box({"1 + $x\n": (0, 1), "dt": (-np.inf, np.inf)})
    ensemble = simulate(Problem(SDE([0, 1], noise=[1, 0]), box), Point(0, 0), 1, particles=2, dt=1)
    assert ensemble.compiled
    assert ensemble.positions[0, :, 1].tolist() == [1, 1]


@pytest.mark.parametrize(("function", "reach"), [(np.exp, 340), (np.sin, 1e5), (np.cos, 1e5)])
def test_elementary_functions_over_their_range(function, reach):
    problem = Problem(SDE(lambda x, y: [0, function(x)], noise=0), Box.space(2))
    start = [stats.uniform(-reach, 2 * reach), stats.uniform(0, 1e-320)]
    x, y = simulate(problem, start, 1, particles=100_000, dt=1, seed=0).positions[0].T
    assert np.allclose(y, function(x), rtol=1e-15, atol=0 if function is np.exp else 3e-16)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_tables_are_compiled_with_their_slopes(d):
    nodes = [np.linspace(0, 1, 12) ** 1.5, np.arange(8) / 8, np.array([0, 0.4, 1])][:d]
    points = np.stack(np.meshgrid(*nodes), axis=-1).reshape(-1, d)
    values = np.random.default_rng(0).uniform(1, 2, len(points))
    table = Tabulated(points, values, period=[None, 1, None][:d], positive=d == 2)
    box = Box(dict.fromkeys("xyz"[:d], (0, 1)), periodic="y" if d > 1 else ())
    runs = []
    for potential in (table, lambda *x: table(*x)):
        problem = Problem(Langevin(potential, temperature=1e-6), box)
        start = [stats.uniform(0.1, 0.8)] * d
        runs.append(simulate(problem, start, [0, 1e-4], particles=200, dt=1e-4, seed=0))
    assert [run.compiled for run in runs] == [True, False]
    fast, slow = (np.diff(run.positions, axis=0) for run in runs)
    assert fast == pytest.approx(slow, rel=1e-5, abs=1e-9)
