"""Each fast method against its slow, dense twin."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import fokkerplanck as fp
from fokkerplanck.linalg.collocation import Timetable, collocate
from fokkerplanck.linalg.flow import Flow
from fokkerplanck.linalg.propagation import propagate
from fokkerplanck.linalg.resolvent import resolvent

PUT_BACK = {"x-": fp.Absorbing(reinject=fp.Point(0.5, 0.1)), "x+": fp.Robin(1)}
PROBLEMS = {
    "line": fp.Problem(fp.Langevin(lambda x: 3 * x**2), fp.Grid(x=(-1, 2, 90)), fp.Absorbing()),
    "vortex": fp.Problem(
        fp.SDE(lambda x, y: (-5 * y, 5 * x), diffusion=0.05),
        fp.Grid(x=(-1, 1, 14), y=(-1, 1, 12), periodic="y"),
        PUT_BACK,
    ),
    "inertia": fp.Problem(
        fp.Kramers(np.cos, friction=0.2), fp.Grid(x=(0, 2 * np.pi, 14), v=(-4, 4, 14), periodic="x")
    ),
    "cube": fp.Problem(fp.SDE([1, 0, -1], noise=1), fp.Grid(dict.fromkeys("xyz", (0, 1, 6)))),
}


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_exponential(name, backward):
    generator = fp.generator(PROBLEMS[name])
    flow, matrix = Flow(generator.chain, backward), generator.matrix.toarray()
    vector, times = np.random.default_rng(0).random(len(matrix)), np.array([1e-3, 0.4, 30])
    leg = propagate(flow, vector, times, 1e-8)
    exact = [expm(t * (matrix if backward else matrix.T)) @ vector for t in times]
    assert (flow.norm(leg.states - exact) <= leg.errors + 1e-11).all()
    assert leg.errors.max() <= 2e-8 * flow.norm(vector)


@pytest.mark.parametrize("accuracy", [1.0, 0.0], ids=["ordinary", "free of subtraction"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_resolvent(name, accuracy):
    generator = fp.generator(PROBLEMS[name])
    matrix = 0.3 * np.eye(generator.grid.size) - generator.matrix.toarray()
    vector = np.random.default_rng(0).random(len(matrix))
    for backward, dense in ((False, matrix.T), (True, matrix)):
        solve, _ = resolvent(generator.chain, 0.3, accuracy, backward)
        assert solve(vector) == pytest.approx(np.linalg.solve(dense, vector), rel=1e-9)


def test_collocation():
    model = fp.SDE(lambda x, t: 3 * np.sin(5 * t) - x, noise=lambda t: 1 + t)
    problem, times = fp.Problem(model, fp.Grid(x=(-3, 3, 30))), np.array([0.3, 1])
    start, table = np.eye(30)[12], Timetable(*np.zeros((3, 0)), 1e-14)
    leg = collocate(
        lambda t: (Flow(fp.generator(problem, t).chain), None), start, 0, times, 1e-7, table
    )
    exact = solve_ivp(
        lambda t, v: v @ fp.generator(problem, t).matrix,
        (0, 1),
        start,
        "DOP853",
        times,
        rtol=1e-11,
        atol=1e-13,
    )
    assert (np.abs(leg.states - exact.y.T).sum(axis=1) <= leg.errors).all()
    assert leg.errors.max() <= 1e-7
