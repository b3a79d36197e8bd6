"""Telling when wells exchange mass so slowly that only non-negative rates can weigh them."""

from __future__ import annotations

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.linalg.resolvent import factorable, resolvent
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.ladder import first_level
from fokkerplanck.refinement.survey import Survey
from grids import Array

SLOW = 3e-3  # of the natural rate


def natural_rate(generator: Generator, masses: Array) -> float:
    """The least Rayleigh quotient of a coordinate: near or above the gap, in any units."""
    grid, rates = generator.grid, []
    weights = masses.reshape(grid.shape) / masses.sum()
    for x, spread in zip(grid.points, generator.landscape.diffusivities, strict=True):
        variance = float((weights * (x - (weights * x).sum()) ** 2).sum())
        pace = float((weights * spread).sum())
        # If all the mass is in one cell, it is as fast as that cell's jumps.
        rates.append(pace and 1 / (variance / pace + 1 / generator.chain.radius))
    return min((rate for rate in rates if rate > 0), default=generator.chain.radius / grid.size)


def scheme_for_long_times(solver: Solver, cells: Survey, duration: float = np.inf) -> Scheme:
    """The accurate scheme or, if a slow mode acts within `duration`, fitted fluxes.

    The flow over a high barrier is far smaller than the ripples of a wide stencil.
    """
    accurate, grid = (
        solver.scheme_for(cells),
        cells.layout.grid(first_level(len(cells.layout.gradings))),
    )
    if set(accurate.fluxes) == {"fitted"} or not solver.problem.dynamics.diagonal:
        return accurate
    fitted = solver.trial_scheme(grid)
    if grid.dimension > 2 or set(fitted.fluxes) != {"fitted"}:
        return accurate
    generator = solver.generator(grid, fitted)
    if not factorable(chain := generator.chain):
        return accurate
    shift = SLOW * natural_rate(generator, np.ones(chain.size))
    if shift * duration < 1:
        return accurate
    solve, vector = resolvent(chain, shift, 1e-3)[0], np.random.default_rng(0).random(chain.size)
    for _ in range(4):
        vector -= vector.mean() * chain.conservative
        vector = shift * solve(vector / np.abs(vector).sum())
    return fitted if np.abs(vector).sum() > 0.2 else accurate
