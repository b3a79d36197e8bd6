"""The generator as a matrix."""

from __future__ import annotations

from dataclasses import replace

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.problem import Problem, check_problem
from fokkerplanck.questions.solver import Solver
from grids import Grid, real_array


def generator(problem: Problem, t: float = 0.0) -> Generator:
    """L f = μ·∇f + D:∇²f − killing·f at time `t`, on the cells of the problem's `Grid`.

    Returns
    -------
    Generator
        Its `.matrix` is SciPy sparse and acts on functions, with the cells in C order. Rows sum
        to zero where nothing is lost. The transpose acts on cell masses, not on densities.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(0, diffusion=1), fp.Grid(x=(0, 3, 3)))
    >>> fp.generator(problem).matrix.toarray()
    array([[-1.,  1.,  0.],
           [ 1., -2.,  1.],
           [ 0.,  1., -1.]])
    """
    grid = check_problem(problem).domain
    if not isinstance(grid, Grid):
        raise TypeError(
            f"generator needs cells, and {grid} leaves them to each question. Name them, as in "
            "problem.replace(domain=Grid(x=(lower, upper, cells)))."
        )
    when = real_array(t, "t")
    if when.ndim or not abs(when) < float("inf"):
        raise ValueError(f"t must be one finite number, not {t!r}")
    solver = Solver(problem, None, times=[float(when)])
    # A copy, so that what the user does to its matrix stays with them.
    return replace(solver.generator(grid, solver.scheme(grid)))
