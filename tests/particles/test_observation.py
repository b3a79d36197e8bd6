"""Statistics without paths, and runs on other processes."""

import multiprocessing
import os
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from fokkerplanck import SDE, Absorbing, AccuracyError, Box, Grid, Point, Problem, Robin
from fokkerplanck.particles import observe, simulate

STRIP = Problem(
    SDE(lambda x, y: [-x, x], noise=1),
    Box(x=(-1, 1), y=(-np.inf, np.inf)),
    {"x-": Absorbing(reinject=[stats.uniform(), stats.norm()]), "x+": Robin(2)},
)
START, TIMES = [stats.norm(0, 0.2), stats.norm(1e6)], [1, 0, *np.arange(1, 90) / 100]
OPTIONS = {"particles": 5000, "dt": 0.01, "seed": 3}
FUNCTIONS = {"y": lambda x, y: y, "$x^$": lambda x, y, t: x * t}
BINS = Grid(x=(-0.5, 1, 6))


def test_statistics_are_those_of_the_same_paths():
    run = simulate(STRIP, START, TIMES, **OPTIONS)
    seen = observe(STRIP, START, TIMES, FUNCTIONS, bins=BINS, **OPTIONS)
    x, y = np.moveaxis(run.positions, -1, 0)
    assert seen.mass == pytest.approx(run.mass)
    for name, values in {"y": y, "$x^$": x * run.times[:, None]}.items():
        assert seen.means[name] == pytest.approx(np.nanmean(values, axis=1), rel=1e-12)
        assert seen.errors[name] == pytest.approx(stats.sem(values, 1, nan_policy="omit"), rel=1e-8)
    counts = np.array([np.histogram(row[~np.isnan(row)], BINS.edges[0])[0] for row in x])
    assert seen.histogram == pytest.approx(counts / 5000 / 0.25)
    seen.plot(Figure().subplots()).figure.draw_without_rendering()
    assert (
        len(observe(STRIP, START, 1, bins=BINS, **OPTIONS).plot(Figure().subplots()).patches) == 1
    )


def test_memory_is_that_of_the_output(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    arguments = Problem(SDE(0, noise=1), Box.space(1)), stats.norm(), 1
    simulate(*arguments, particles=1, dt=1)
    for call, output in [(simulate, 48e6), (observe, 0)]:
        tracemalloc.start()
        call(*arguments, particles=6_000_000, dt=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < output + 25e6


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"observables": np.sin}, TypeError, "map names"),
        ({"observables": {"f": lambda x, y: np.log(x)}}, ValueError, "observable f is nan"),
        ({"bins": 10}, TypeError, "Grid"),
        ({"bins": Grid(z=(0, 1, 2))}, ValueError, "unknown axis"),
        ({"bins": Grid(x=(0, 1, 10**6))}, ValueError, "limit"),
        ({"executor": 4}, TypeError, "get_executor"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        observe(STRIP, START, TIMES, **OPTIONS, **changes)


def assert_same_as_local(executor):
    here, there = (simulate(STRIP, START, TIMES, executor=e, **OPTIONS) for e in (None, executor))
    for name in ("positions", "exit_times", "exit_codes"):
        assert np.array_equal(getattr(here, name), getattr(there, name), equal_nan=True)
    here, there = (
        observe(STRIP, START, TIMES, FUNCTIONS, bins=BINS, executor=e, **OPTIONS)
        for e in (None, executor)
    )
    assert np.array_equal(here.histogram, there.histogram)
    assert np.array_equal(here.errors["y"], there.errors["y"])


def test_on_threads_and_processes(monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        assert_same_as_local(pool)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same_as_local(pool)
        explosive = Problem(SDE(lambda x: x**3, noise=1), Box.space(1))
        with pytest.raises(AccuracyError, match="blew up"):
            simulate(explosive, Point(9), 1, executor=pool, **OPTIONS)
        monkeypatch.setenv("STIFFNESS", "2")  # which the running worker does not see
        stale = SDE(lambda x: -float(os.getenv("STIFFNESS", "1")) * x, noise=1)
        with pytest.raises(ValueError, match="other values on a worker"):
            simulate(explosive.replace(model=stale), Point(0), 1, executor=pool, **OPTIONS)


def test_ensembles_and_sweeps_on_dask():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_same_as_local(client.get_executor())
        problems = [
            STRIP.replace(model=SDE(lambda x, y, k=k: [-k * x, x], noise=1)) for k in (2, 3)
        ]
        futures = [client.submit(simulate, problem, START, 1, **OPTIONS) for problem in problems]
        for problem, there in zip(problems, client.gather(futures), strict=True):
            here = simulate(problem, START, 1, **OPTIONS)
            assert np.array_equal(here.positions, there.positions, equal_nan=True)
