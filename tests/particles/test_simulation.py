"""The call itself: times, seeds, interruption, refusals and pictures."""

import _thread
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from matplotlib.figure import Figure

from fokkerplanck import (
    SDE,
    Absorbing,
    AccuracyError,
    Box,
    Grid,
    Kramers,
    Langevin,
    Point,
    Problem,
    Robin,
)
from fokkerplanck.particles import simulate

LINE = Box.space(1)
OU = Problem(SDE(lambda x: -x, noise=1), LINE)


@pytest.mark.parametrize("dt", [0.1, None])
def test_times_come_back_as_asked(dt):
    ordered = simulate(OU, Point(1), [2.3, 3], t0=2, particles=50, dt=dt, seed=0)
    mixed = simulate(OU, Point(1), [3, 2, 2.3, 3], t0=2, particles=50, dt=dt, seed=0)
    assert mixed.times.tolist() == [3, 2, 2.3, 3]
    assert (mixed.positions[[2, 0, 3]] == ordered.positions[[0, 1, 1]]).all()
    assert (mixed.positions[1] == 1).all()
    assert (simulate(OU, Point(1), 0, particles=5, dt=dt).positions == 1).all()


def test_the_same_paths_on_any_number_of_threads(monkeypatch):
    walls = {"x-": Absorbing(reinject=Point(0.5)), "x+": Robin(1)}
    problem = Problem(OU.model, Grid(x=(0, 1, 5)), walls)
    runs = []
    for threads, seed in [("1", 4), ("3", 4), ("3", 5)]:
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        runs.append(simulate(problem, Point(0.5), 1, particles=5000, seed=seed))
    assert np.array_equal(runs[0].positions, runs[1].positions, equal_nan=True)
    assert np.array_equal(runs[0].exit_times, runs[1].exit_times)
    assert not np.array_equal(runs[0].exit_times, runs[2].exit_times)


def test_ctrl_c_stops_a_long_run():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    simulate(OU, Point(0), 1, particles=1, dt=1)
    threads, began = threading.active_count(), time.monotonic()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        simulate(OU, Point(0), 1, particles=4000, dt=1e-7)
    timer.join()
    assert time.monotonic() - began < 10
    assert threading.active_count() <= threads


@pytest.mark.parametrize("walls", [None, {"x-": Absorbing()}])
@pytest.mark.parametrize("dt", [0.01, None])
def test_an_explosion_raises(walls, dt):
    problem = Problem(
        SDE(lambda x: x**3, noise=0.1), Box(x=(0 if walls else -np.inf, np.inf)), walls
    )
    with pytest.raises(AccuracyError, match="blew up"):
        simulate(problem, Point(2), 1, particles=10, dt=dt, seed=0)


def test_a_stiff_start_gets_a_stable_step():
    problem = Problem(SDE(lambda x: -(x**3), noise=1), LINE)
    with pytest.raises(AccuracyError, match="smaller dt"):
        simulate(problem, Point(30), 1, particles=100, dt=0.1, seed=0)
    assert np.abs(simulate(problem, Point(30), 1, particles=100, seed=0).positions).max() < 3


def test_an_exception_in_a_users_function_comes_through():
    def drift(x):
        if np.max(x) > 3:
            raise KeyError("off the table")
        return 1

    with pytest.raises(KeyError, match="off the table"):
        simulate(Problem(SDE(drift, noise=0.1), LINE), Point(0), 5, particles=10, dt=0.1)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (Problem(SDE(lambda x: np.log(x + 1), noise=1), LINE), r"drift is nan at \(x=-"),
        (Problem(SDE(0, diffusion=lambda x: 1 - x), LINE), "diffusion is negative"),
        (OU.replace(killing=lambda x: x + 1), "killing is negative"),
        (Problem(Langevin(lambda x: x**2 + 0.1 * (x > 0.3)), LINE), r"jumps at \(x=0.3\)"),
        (Problem(Langevin(0, mobility=lambda x: np.where(x < -1, 1, 2)), LINE), "mobility jumps"),
        (Problem(Langevin(lambda x: np.where(x < 1, 0, np.inf)), LINE), "potential is infinite"),
        (OU.replace(source=np.sin), "source is negative"),
        (Problem(SDE(0, noise=np.sqrt), Box(x=(0, 1)), Robin(1)), "Robin wall 'x-'"),
    ],
)
def test_bad_problems(problem, message):
    with pytest.raises(ValueError, match=message):
        simulate(problem, Point(0), 5, particles=100, dt=0.1, seed=0)


def test_a_mirror_needs_symmetric_velocities():
    problem = Problem(Kramers(0, friction=1), Box(x=(0, 1), v=(-1, 2)))
    with pytest.raises(ValueError, match="symmetric"):
        simulate(problem, Point(0, 0), 1, particles=1)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"particles": 0}, ValueError, "particles"),
        ({"particles": 2.5}, ValueError, "particles"),
        ({"particles": "9"}, TypeError, "particles"),
        ({"particles": 10**12}, ValueError, "limit is 8 GB"),
        ({"dt": 0.3}, ValueError, "multiples of dt"),
        ({"dt": 1e9}, ValueError, "multiples of dt"),
        ({"dt": 0}, ValueError, "dt"),
        ({"dt": np.nan}, ValueError, "dt"),
        ({"dt": 1e-300}, ValueError, "steps"),
        ({"method": "rk4"}, ValueError, "'euler'"),
        ({"seed": -1}, ValueError, "seed"),
        ({"times": -1}, ValueError, "times"),
        ({"times": 1e12}, AccuracyError, "pass dt"),
        ({"problem": OU.model}, TypeError, "Problem"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        simulate(**{"problem": OU, "start": Point(0), "times": 1, "particles": 10, **changes})


@pytest.mark.parametrize("names", [["$x^$"], ["$x^$", "y"]])
def test_plot_and_repr(names):
    d = len(names)
    problem = Problem(SDE([0] * d, noise=1), Box(dict.fromkeys(names, (-1, 1))), Absorbing())
    ensemble = simulate(problem, Point([0] * d), [0, 0.5, 40], particles=200, dt=0.1, seed=0)
    assert repr(ensemble) == f"Ensemble(200 particles in {d}D, 3 times to t=40, dt=0.1, 200 lost)"
    ax = ensemble.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 3


def test_importing_is_light():
    heavy = "numba", "sympy", "matplotlib", "scipy.stats", "tqdm"
    code = (
        "import sys, fokkerplanck.particles, fokkerplanck.checks;"
        f"sys.exit(', '.join(set({heavy}) & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
