"""The reversible generator with the same law and Dirichlet form: (L + L†)/2 in L²(π)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.discretisation.selling import SellingError
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.eigen import chain_of, edges_of
from fokkerplanck.linalg.equilibrium import invariant_masses
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import explaining_escape
from fokkerplanck.refinement.survey import Survey
from fokkerplanck.results.fields import plain, read_points
from fokkerplanck.spectral.outskirts import Outskirts, circulating_outskirts
from fokkerplanck.spectral.rotation import without_rotation
from fokkerplanck.spectral.search import Balanced, Search
from grids import Grid, Mesh

_FAINT = 1e-280
_NEEDS = "without reversibility the constants need local jumps with non-negative rates."


class SymmetricPart(Search):
    """The search for a problem that is not reversible. It needs π with relative accuracy."""

    def __init__(self, solver: Solver, count: int) -> None:
        problem = solver.problem
        if not (problem.dynamics.diagonal or isinstance(solver.grid, Mesh)):
            # Negative rates would leave ripples in the tails of π, which may not change sign.
            solver = Solver(problem.replace(scheme="monotone"), solver.tol, solver.resolution)
        super().__init__(solver, count)

    def scheme_for(self, cells: Survey) -> Scheme:
        return self.solver.trial_scheme(cells.layout.grid(8))

    def generator(self, grid: Grid, scheme: Scheme) -> Generator:
        try:
            whole = self.solver.generator(grid, scheme)
        except SellingError:
            raise AccuracyError(
                f"{_NEEDS} Noise that is correlated has them only in up to three dimensions, and "
                "if D is nowhere singular. Change coordinates so that the noise is independent."
            ) from None
        i, j, ahead, back = edges_of(whole.chain)
        if whole.chain.returns or min(ahead.min(), back.min()) < 0 or any(scheme.noiseless):
            raise AccuracyError(
                f"{_NEEDS} That rules out reinjection, an axis without noise, and a mesh that is "
                "stretched beside the noise."
            )
        masses = invariant_masses(whole.chain, 1e-9, relative=True)[0]
        # Cells in which π underflows or is noise are left out: they would make false wells.
        held = masses > max(_FAINT, -100 * masses.min())
        i, j, ahead, back = (part[held[i] & held[j]] for part in (i, j, ahead, back))
        flows = (masses[i] * ahead + masses[j] * back) / 2
        chain = chain_of(whole.chain, i, j, flows / masses[i], flows / masses[j])
        logs = np.log(masses, out=np.full(len(masses), -np.inf), where=held)
        return Balanced(**vars(replace(whole, chain=chain)), logs=logs)

    @cached_property
    def outskirts(self) -> Outskirts:
        return circulating_outskirts(self.problem, self.first_spans)


def dirichlet_search(solver: Solver) -> Search:
    """The search for the gap of a problem's Dirichlet form."""
    search = Search(solver, 1)
    with explaining_escape():
        if search.reversible:
            return search
        if twin := without_rotation(solver.problem):
            return Search(Solver(twin, solver.tol, solver.resolution), 1)
        return SymmetricPart(solver, 1)


def noiseless_coordinate(solver: Solver) -> Callable[..., Any] | None:
    """A function that varies but has no energy, because no noise acts along its gradient."""
    problem, dynamics = solver.problem, solver.problem.dynamics
    box = problem.box
    if box.dimension == 1:
        return None
    if dynamics.varying:
        with explaining_escape():
            grid = solver.grid or Search(solver, 1).first_grid
        direction = np.array(solver.trial_scheme(grid).noiseless, dtype=float)
    elif dynamics.diagonal:
        direction = 1.0 * (dynamics.diffusion(np.zeros((box.dimension, 1)), 0.0)[:, 0] == 0)
    else:
        tensor = dynamics.diffusion(np.zeros((box.dimension, 1)), 0.0)[..., 0]
        units = np.sqrt(np.where(np.diag(tensor) > 0, np.diag(tensor), 1))
        values, vectors = np.linalg.eigh(tensor / np.outer(units, units))
        direction = vectors[:, 0] / units * (values[0] < 1e-14 and not box.periodic)
    if not direction.any():
        return None

    def witness(*coordinates: Any) -> Any:
        parts = zip(box.names, box.bounds, read_points(coordinates, box), direction, strict=True)
        terms = [
            share * (np.cos(2 * np.pi * x / (high - low)) if name in box.periodic else x)
            for name, (low, high), x, share in parts
        ]
        return plain(np.sum(terms, axis=0))

    return witness
