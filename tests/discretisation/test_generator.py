"""The generator on a user's cells is a Markov chain, and converges at second order."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

import fokkerplanck as fp

GRADED = np.sinh(np.linspace(-1.4, 1.5, 14))
GRIDS = {
    "coarse": fp.Grid(x=(-3, 3, 5)),
    "fine": fp.Grid(x=(-3, 3, 400)),
    "graded": fp.Grid(x=GRADED),
    "ring": fp.Grid(x=(-np.pi, np.pi, 12), periodic="x"),
    "graded ring": fp.Grid(x=np.pi * np.sin(np.linspace(-1, 1, 12)) / np.sin(1), periodic="x"),
    "plane": fp.Grid(x=GRADED, y=(-2, 2, 7)),
    "cylinder": fp.Grid(x=(-np.pi, np.pi, 9), y=GRADED, periodic="x"),
    "space": fp.Grid(x=(-np.pi, np.pi, 6), y=(-2, 2, 5), z=GRADED[::2], periodic="x"),
}
every_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)


def potential(*x):
    return 6 * np.cos(2 * x[0]) + np.sin(x[0]) + sum((y - np.sin(x[0])) ** 2 for y in x[1:])


def swirl(*x):
    return [20 * np.sin(x[a - 1]) + 3 for a in range(len(x))]


def spread(*x):
    return 0.2 + np.cos(x[0]) ** 2


@every_grid
def test_rates_are_not_negative_and_rows_sum_to_zero(grid):
    matrix = fp.generator(fp.Problem(fp.SDE(swirl, diffusion=spread), grid)).matrix.toarray()
    assert matrix.shape == (grid.size, grid.size)
    assert (matrix - np.diag(np.diag(matrix))).min() >= 0
    assert np.diag(matrix).max() < 0
    assert np.abs(matrix.sum(axis=1) / np.diag(matrix)).max() < 1e-14


@every_grid
def test_the_gibbs_law_is_in_detailed_balance_at_any_cell_size(grid):
    model = fp.Langevin(potential, temperature=0.7, mobility=spread)
    masses = (np.exp(-potential(*grid.points) / 0.7) * grid.volumes).ravel()
    flows = masses[:, None] * fp.generator(fp.Problem(model, grid)).matrix.toarray()
    np.testing.assert_allclose(flows, flows.T, rtol=1e-12, atol=0)


@every_grid
def test_forward_and_backward_runs_are_the_exponential_of_one_matrix(grid):
    problem = fp.Problem(fp.SDE(swirl, diffusion=spread), grid, killing=lambda *x: x[0] ** 2)
    values = np.random.default_rng(0).uniform(size=grid.shape)
    masses, f = (values * grid.volumes).ravel(), potential(*grid.points).ravel()
    semigroup = expm(0.05 * fp.generator(problem).matrix.toarray())
    forward = fp.evolve(problem, fp.Density(values, grid), [0.05], tol=1e-12)[0]
    backward = fp.expectation(problem, potential, [0.05], tol=1e-12)[0]
    assert np.abs(forward.cell_masses.ravel() - masses @ semigroup).sum() < 1e-11 * masses.sum()
    assert np.abs(backward.values.ravel() - semigroup @ f).max() < 1e-11 * np.abs(f).max()


def test_cells_are_in_c_order_and_the_matrix_acts_on_functions():
    grid = fp.Grid(x=(0, 1, 200), y=(0, 2, 300))
    problem = fp.Problem(fp.SDE(lambda x, y, t: (t * y, -x), diffusion=[1, 2]), grid)
    x, y = grid.points
    found = (fp.generator(problem, t=3).matrix @ (x**2 * y + y**2).ravel()).reshape(grid.shape)
    exact = 3 * y * 2 * x * y - x * (x**2 + 2 * y) + 2 * y + 4
    np.testing.assert_allclose(found[1:-1, 1:-1], exact[1:-1, 1:-1], atol=2e-3)


def test_rows_lose_mass_only_at_an_absorbing_wall_unless_it_is_put_back():
    def row_sums(wall):
        problem = fp.Problem(fp.SDE(0, diffusion=1), fp.Grid(x=(0, 4, 4)), walls={"x+": wall})
        return fp.generator(problem).matrix.sum(axis=1)

    np.testing.assert_allclose(row_sums(fp.Absorbing()), [0, 0, 0, -2], atol=1e-14)
    np.testing.assert_allclose(row_sums(fp.Absorbing(reinject=fp.Point(1))), 0, atol=1e-14)


def test_a_box_and_a_bad_time_are_refused():
    model = fp.SDE(0, noise=1)
    with pytest.raises(TypeError, match=r"domain=Grid\("):
        fp.generator(fp.Problem(model, fp.Box(x=(0, 1))))
    with pytest.raises(ValueError, match="finite"):
        fp.generator(fp.Problem(model, GRIDS["coarse"]), t=np.nan)


def mehler_error(cells, dimension=1, graded=False):
    edges = np.linspace(-1, 1, cells + 1)
    edges = 6 * (np.sinh(1.5 * edges) / np.sinh(1.5) if graded else edges)
    grid = fp.Grid(dict.fromkeys("xyz"[:dimension], edges))
    problem = fp.Problem(fp.SDE(lambda *x: [-y for y in x], diffusion=1), grid)
    found = fp.evolve(problem, lambda *x: np.exp(-sum((y - 1) ** 2 for y in x)), [0.5])[0]
    law, exact = stats.norm(np.exp(-0.5), np.sqrt(1 - np.exp(-1) / 2)), 1
    for x in grid.points:
        exact = exact * law.pdf(x)
    return (np.abs(found.values - exact) * grid.volumes).sum()


def ring_error(cells):
    grid = fp.Grid(x=(0, 2 * np.pi, cells), periodic="x")
    problem = fp.Problem(fp.SDE(2, diffusion=0.5), grid)
    found = fp.evolve(problem, lambda x: 1 + np.cos(x), [1])[0].values
    return np.abs(2 * np.pi * found - 1 - np.exp(-0.5) * np.cos(grid.centres[0] - 2)).max()


def absorbed_error(cells):
    grid = fp.Grid(x=(0, np.pi, cells))
    problem = fp.Problem(fp.SDE(2, diffusion=1), grid, walls=fp.Absorbing())
    mode = np.exp(grid.centres[0]) * np.sin(grid.centres[0])
    found = fp.evolve(problem, fp.Density(mode, grid), [0.5])[0].values
    return np.abs(found - np.exp(-1) * mode).max()


@pytest.mark.parametrize(
    ("error", "cells"),
    [
        (mehler_error, [50, 100, 200, 400]),
        (lambda n: mehler_error(n, graded=True), [50, 100, 200, 400]),
        (lambda n: mehler_error(n, 2), [40, 60, 90]),
        (lambda n: mehler_error(n, 3, graded=True), [24, 32, 44]),
        (ring_error, [32, 64, 128]),
        (absorbed_error, [32, 64, 128]),
    ],
    ids=["1D", "graded", "2D", "3D", "ring", "absorbing"],
)
def test_the_order_of_convergence_is_two(error, cells):
    slope = np.polyfit(np.log(cells), np.log([error(n) for n in cells]), 1)[0]
    assert slope == pytest.approx(-2, abs=0.1)


@pytest.mark.filterwarnings("ignore")
def test_fipy_finds_the_same_density():
    import fipy

    def drift(x, y):
        return x - x**3 - y, x - y

    def start(x, y):
        return np.exp(-4 * ((x + 0.5) ** 2 + y**2))

    def by_fipy(steps):
        mesh = fipy.Grid2D(dx=4 / 40, dy=4 / 36, nx=40, ny=36) + np.array([[-2.0], [-2.0]])
        density = fipy.CellVariable(mesh, value=start(*mesh.cellCenters.value))
        velocity = fipy.FaceVariable(mesh, rank=1, value=drift(*mesh.faceCenters.value))
        flux = fipy.DiffusionTerm(0.5) - fipy.ExponentialConvectionTerm(velocity)
        equation = fipy.TransientTerm() == flux
        for _ in range(steps):
            equation.solve(density, dt=0.25 / steps, solver=fipy.LinearLUSolver(tolerance=1e-12))
        return density.value.reshape(36, 40).T

    grid = fp.Grid(x=(-2, 2, 40), y=(-2, 2, 36))
    problem = fp.Problem(fp.SDE(drift, diffusion=0.5), grid)
    ours = fp.evolve(problem, fp.Density(start(*grid.points), grid), [0.25])[0].values
    # FiPy's implicit Euler steps, extrapolated to third order.
    theirs = (8 * by_fipy(20) - 6 * by_fipy(10) + by_fipy(5)) / 3
    assert np.abs(ours - theirs).sum() < 1e-3 * ours.sum()
