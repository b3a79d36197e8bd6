"""The law of the mass that survives for a long time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.eigen import unit_root
from fokkerplanck.linalg.resolvent import factorable, resolvent
from fokkerplanck.problem import Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.ladder import Refined, Resolution, Rung, refine
from fokkerplanck.refinement.survey import Trial
from fokkerplanck.results.density import Density
from fokkerplanck.results.profile import Profile, distance, profiles_of
from fokkerplanck.spectral.circulation import Circulation
from fokkerplanck.spectral.eigenvalues import require_loss, search_for
from fokkerplanck.spectral.search import CUT_ERROR, Level, NearEdgeError, Search
from grids import Array, Grid

_ROUNDS = 300  # of inverse iteration


def quasi_stationary(
    problem: Problem,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Density:
    """The density with L*p = −λp and mass 1, where λ is the `decay_rate`.

    It is the limit of the law given survival, from any start of bounded support. `tol` is the
    L¹ error allowed; the other arguments are as for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> strip = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, np.pi)), fp.Absorbing())
    >>> round(fp.quasi_stationary(strip).pdf(np.pi / 2), 5)
    0.5
    """
    solver = Solver(problem, tol, resolution)
    require_loss(solver, "quasi_stationary", "stationary")
    search, grid = search_for(solver, 1), solver.grid
    if grid is None:
        return _on_box(search)
    masses = np.maximum(_solved(search, search.generator(grid, solver.scheme(grid)))[0], 0)
    values = grid.means(masses.reshape(grid.shape) / masses.sum())
    profile = Profile(grid, values, grid.box, 1.0, None)
    if estimate_error:
        profile = replace(
            profile, error=distance(profile, quasi_stationary(solver.on_box()).profile)
        )
    return Density.of(profile)


def _solved(search: Search, generator: Generator) -> tuple[Array, float]:
    if isinstance(search, Circulation):
        return _masses(search, search.near(generator, 1))
    return _masses(search, search.modes(generator, 1, 1e-18))


def _masses(search: Search, level: Level) -> tuple[Array, float]:
    """The slowest mode of masses, and its L¹ error."""
    chain, vector = level.generator.chain, level.modes.vectors[0]
    if isinstance(search, Circulation):
        masses, error = (vector / vector.sum()).real, 1e-10
    else:
        # Where π is far larger than in the mode's well, it would blow up the noise in √π φ.
        root, noise = unit_root(level.generator.log_masses), 1e-9 * np.abs(vector).max()
        masses = np.abs(vector) * root * (np.abs(vector) > noise)
        error = float(noise * root.sum() / masses.sum())
        masses /= masses.sum()
    if error < search.solver.accuracy.cut or not factorable(chain):
        return masses, error
    solve = resolvent(chain, 1e-3 * float(level.modes.values[0].real), 1e-10)[0]
    change = np.inf
    for _ in range(_ROUNDS):
        image = solve(masses)
        image /= image.sum()
        before, change, masses = change, float(np.abs(image - masses).sum()), image
        if change < 1e-14:
            break
    return masses, min(2 * change / max(1 - change / before, 1e-3), 2.0) + 1e-13


def _on_box(search: Search) -> Density:
    solver = search.solver

    def attempt(grid: Grid) -> Trial:
        trial = search.attempt(grid)
        assert search.reference
        assert trial.reach is not None
        law = _masses(search, search.reference)[0].reshape(1, *grid.shape)
        return Trial(np.concatenate([law, trial.masses]), reach=np.concatenate([law, trial.reach]))

    try:
        cells = search.survey(attempt)
    except NearEdgeError:
        raise AccuracyError(
            "the decay rate is at or near the edge of the continuous spectrum, where the law of "
            "survivors depends on the start's tail. Ask on a finite Box."
        ) from None
    scheme = search.scheme_for(cells)

    def solve(grid: Grid) -> Rung:
        masses, error = _solved(search, search.generator(grid, scheme))
        return Rung(grid, grid.densities(masses.reshape(1, *grid.shape)), unseen=error)

    def finish(result: Refined) -> Density:
        resolution = Resolution(cells.layout, result.levels, cells.clear)
        box = solver.problem.box
        return Density.of(profiles_of(result, np.ones(1), resolution, box, 2 * cells.leak)[0])

    return refine(
        solve,
        finish,
        cells.layout,
        solver.accuracy,
        powers=scheme.powers,
        shared=CUT_ERROR * cells.leak,
        levels=solver.levels,
    )
