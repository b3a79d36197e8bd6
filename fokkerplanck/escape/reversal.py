"""The stationary process, and the same run backwards in time."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.escape.paths import Paths
from fokkerplanck.linalg.green import green
from fokkerplanck.problem import Problem
from fokkerplanck.problem.dynamics import KramersDynamics
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import gibbs_law, require_equilibrium
from fokkerplanck.questions.tails import stationary_masses
from grids import Array, Grid


class Equilibrium:
    """The stationary masses of `paths` on any cells. `error` is that of the last ones found."""

    def __init__(self, problem: Problem, paths: Paths, question: str) -> None:
        require_equilibrium(Solver(problem, None), question, "committor or mean_exit_time")
        if problem.open_walls:
            raise ValueError(f"{question} cannot follow a path that a wall re-injects")
        self.paths, self.error = paths, 0.0
        self._inertial = isinstance(problem.dynamics, KramersDynamics) and bool(gibbs_law(problem))
        paths.mirrored = self._inertial
        self._last: tuple[Generator, Array] | None = None

    def masses(self, generator: Generator) -> Array:
        """With relative accuracy, however deep the wells."""
        if self._last is None or self._last[0] is not generator:
            masses = self._unscaled(generator)
            self._last = generator, masses / masses.sum()
        return self._last[1]

    def _unscaled(self, generator: Generator) -> Array:
        grid, chain, tol = generator.grid, generator.chain, self.paths.solver.accuracy.time
        if generator.reversible:
            masses, self.error = stationary_masses(generator, tol)
            return masses
        # To take mass from one cell and put it back there changes nothing.
        alive = chain.paces > 0
        rates, pin = chain.rates().tocsr()[alive][:, alive], np.zeros(alive.sum())
        pin[np.argmin((chain.paces * grid.volumes.ravel() ** (2 / grid.dimension))[alive])] = 1
        solve, self.error = green(rates, pin * chain.radius, grid.dimension, tol, backward=False)
        masses = np.zeros(grid.size)
        masses[alive] = solve(pin * chain.radius)
        return masses

    def reversed_rates(self, generator: Generator) -> Any:
        """The rates between cells of the process run backwards."""
        rates = generator.chain.rates().tocsr()
        if generator.reversible:
            return rates
        if self._inertial and (order := _turned_round(generator.grid)) is not None:
            return rates[order][:, order]
        masses = self.masses(generator)
        masses = np.where(np.abs(masses) > 1e-290, masses, 1e-290)
        return scipy.sparse.diags_array(1 / masses) @ rates.T @ scipy.sparse.diags_array(masses)


def _turned_round(grid: Grid) -> Array | None:
    """For each cell, that of the opposite velocity, if the cells are symmetric."""
    velocities = range(grid.dimension // 2, grid.dimension)
    for edges in (grid.edges[a] for a in velocities):
        if not np.allclose(edges, -edges[::-1], rtol=0, atol=1e-9 * abs(edges[-1])):
            return None
    return np.flip(np.arange(grid.size).reshape(grid.shape), tuple(velocities)).ravel()
