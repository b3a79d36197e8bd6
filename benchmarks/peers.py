"""What an expert writes with SciPy. None of it uses the library's numerics."""

import numpy as np
import scipy.sparse
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import eigs, expm_multiply
from scipy.special import exprel

from benchmarks.cases import Case


def fluxes(grid, a: int, ahead, back):
    """The operator on densities of the flux ahead × p(before) − back × p(after) along one axis."""
    numbers = np.arange(grid.size).reshape(grid.shape)
    before, after = np.delete(numbers, -1, a), np.delete(numbers, 0, a)
    ahead, back = (np.broadcast_to(w / grid.axes[a].widths[0], before.shape) for w in (ahead, back))
    entries = np.ravel([ahead, -ahead, back, -back])
    places = np.ravel([after, before, before, after]), np.ravel([before, before, after, after])
    return scipy.sparse.csc_array((entries, places), (grid.size, grid.size))


def forward_matrix(case: Case, grid):
    """Scharfetter–Gummel fluxes in a potential, and central ones otherwise."""
    total = 0
    for a, (axis, spread) in enumerate(zip(grid.axes, case.diffusion, strict=True)):
        conductance = spread / axis.widths[0]
        if case.potential:
            rise = np.diff(case.potential(*grid.points), axis=a) / spread
            ahead, back = conductance / exprel(rise), conductance / exprel(-rise)
        else:
            faces = list(np.ix_(*grid.centres))
            faces[a] = np.delete(faces[a], -1, a) + axis.widths[0] / 2
            speed = case.drift(*faces)[a]
            ahead, back = conductance + speed / 2, conductance - speed / 2
        total = total + fluxes(grid, a, ahead, back)
    return total


def scipy_script(case: Case, cells: int):
    """The densities by BDF with a sparse Jacobian, at a tolerance that adds little error."""
    grid = case.grid(cells)
    matrix = jacobian = forward_matrix(case, grid).tocsr()
    if case.push:
        shove = fluxes(grid, 0, 0.5, -0.5).tocsr()

        def jacobian(t, p):
            return matrix + case.push(t) * shove

    def change(t, p):
        return matrix @ p + case.push(t) * (shove @ p) if case.push else matrix @ p

    # Errors of phase pile up in a flow that rotates.
    start, rtol = case.start(*grid.points).ravel(), case.accuracy / (10 if case.potential else 100)
    options = {"jac": jacobian, "rtol": rtol, "atol": rtol / grid.volumes.sum()}
    run = solve_ivp(change, (0, case.times[-1]), start, "BDF", case.times, **options)
    return run.y.T.reshape(-1, *grid.shape)


def matrix_exponential(case: Case, cells: int):
    grid = case.grid(cells)
    start = case.start(*grid.points)
    start = start.ravel() / (start * grid.volumes).sum()
    matrix = forward_matrix(case, grid).tocsr() * case.times[-1]
    return expm_multiply(matrix, start).reshape(grid.shape)


def shift_invert_gap(case: Case, cells: int) -> float:
    matrix = -forward_matrix(case, case.grid(cells))
    values = eigs(matrix, 2, sigma=-0.01, tol=case.accuracy / 100, return_eigenvectors=False)
    return values.real.max()
