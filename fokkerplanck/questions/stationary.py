"""The law in the long run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.problem.dynamics import KramersDynamics
from fokkerplanck.questions.covering import spans_for_equilibrium
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.tails import StationaryOrigin, stationary_masses
from fokkerplanck.refinement.ladder import Norm, Refined, Resolution, Rung, refine
from fokkerplanck.refinement.spans import Span, joined
from fokkerplanck.refinement.survey import EscapeError, Survey, Trial
from fokkerplanck.results.density import Density
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile, distance, profiles_of
from grids import Array, Grid, lattice


def stationary(
    problem: Problem,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Density:
    """The density with L*p = 0 and mass 1 or, with a source, the steady state that it feeds.

    `tol` is the L¹ error allowed; the other arguments are as for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> law = fp.stationary(fp.Problem(fp.SDE(lambda x: 3 - x, diffusion=4), fp.Box.space(1)))
    >>> print(law.mean().round(5), law.covariance().round(5))
    [3.] [[4.]]
    """
    solver = Solver(problem, tol, resolution)
    require_equilibrium(solver, "stationary", "quasi_stationary", fed=True)
    if solver.grid is None:
        with explaining_escape():
            return Density.of(_on_box(solver))
    grid = solver.grid
    masses, noise = stationary_masses(solver.generator(grid, solver.scheme(grid)), solver.grid_tol)
    mass = float(masses.sum()) if problem.source else 1.0
    masses = np.maximum(masses.reshape(grid.shape), 0)
    values = masses * (mass / masses.sum()) / grid.volumes
    profile = Profile(grid, values, grid.box, mass, None, noise=noise * (noise > 1e-13))
    if estimate_error:
        profile = replace(profile, error=distance(profile, stationary(solver.on_box()).profile))
    return Density.of(profile)


def require_equilibrium(solver: Solver, question: str, instead: str, fed: bool = False) -> None:
    """Refuse a problem that has no stationary state. `fed` allows one kept up by a source."""
    problem = solver.problem
    solver.require_constant(question)
    if problem.source and not problem.loses_mass:
        raise ValueError(
            "there is no stationary law: the source adds mass and nothing removes it, so the "
            "mass grows without end. Add an absorbing wall or killing, or use evolve."
        )
    if problem.loses_mass and not (fed and problem.source):
        raise ValueError(
            f"there is no stationary law, because mass is lost. In place of {question}, use "
            f"{instead} (see decay_rate and quasi_stationary)."
        )


@contextmanager
def explaining_escape() -> Iterator[None]:
    try:
        yield
    except EscapeError as error:
        raise ValueError(
            f"there is no stationary law: {error}. Add a confining drift, or a wall."
        ) from None


def survey_equilibrium(solver: Solver) -> Survey:
    problem = solver.problem

    def guess() -> list[Span]:
        spans = spans_for_equilibrium(problem, solver.depth + 2, every=False)
        if problem.source:
            seed = solver.source_seed()
            for span, pair, needs in zip(spans, seed.hull, seed.needs, strict=True):
                span.cover(*pair, keep=True)
                span.fixed = joined(span.fixed, needs)
        return spans

    def attempt(grid: Grid) -> Trial:
        scheme = solver.trial_scheme(grid)
        masses = stationary_masses(solver.generator(grid, scheme), solver.accuracy.cut)[0]
        masses = masses / masses.sum()
        if any(scheme.noiseless):
            opened = solver.generator(grid, scheme, open_cuts=True)
            rates = dict(zip(opened.sinks, opened.chain.outflow(masses), strict=True))
            typical = float(-opened.chain.bands[0] @ masses)
            solver.refuse_noiseless_walls(grid, solver.by_side(rates, cuts=True) / typical)
        return Trial(masses.reshape(1, *grid.shape))

    return solver.survey(guess, attempt)


def gibbs_law(problem: Problem) -> Law | None:
    """The stationary law as a function, if the model gives it."""
    dynamics, box = problem.dynamics, problem.box
    if not dynamics.has_gibbs_law or problem.open_walls or problem.source or problem.inside:
        return None
    if isinstance(dynamics, KramersDynamics):
        walled = np.isfinite(box.bounds[dynamics.positions :]).any()
        if (
            walled
            or dynamics.varying
            or not dynamics.diffusivities(np.zeros((box.dimension, 1)), 0)[
                dynamics.positions :
            ].all()
        ):
            return None
    elif not dynamics.varying and not dynamics.diffusivities(np.zeros((box.dimension, 1)), 0).all():
        return None
    for a in (a for a, name in enumerate(box.names) if name in box.periodic):
        nodes = [
            np.linspace(*np.nan_to_num(pair, posinf=1, neginf=-1), 9)[1:-1] for pair in box.bounds
        ]
        nodes[a] = np.array(box.bounds[a])
        levels = np.broadcast_to(dynamics.log_gibbs(lattice(nodes), 0.0), tuple(map(len, nodes)))
        if np.abs(np.diff(levels, axis=a)).max() > 1e-11 * (1 + np.abs(levels).max()):
            return None
    potential = dynamics.coefficients["potential"]
    return Law(
        lambda x: dynamics.log_gibbs(x, 0.0, checked=False) + 0 * x[0],
        box,
        box,
        "exp(−V/T)",
        problem.breaks,
        potential,
    )


def _on_box(solver: Solver) -> Profile:
    problem, accuracy = solver.problem, solver.accuracy
    if not solver.resolution and (law := gibbs_law(problem)):
        try:
            profile = law.tabulate(solver.tol)[0]
        except AccuracyError as error:
            raise AccuracyError(str(error), error.best and Density.of(error.best[0])) from None
        solver.problem.dynamics.diffusion(profile.grid.points, 0.0)
        return profile
    found = survey_equilibrium(solver)
    scheme, origin = solver.scheme_for(found), StationaryOrigin(solver, found)

    def solve(grid: Grid) -> Rung:
        masses, error = origin.masses(grid, scheme, accuracy.time)
        values = masses.reshape(1, *grid.shape) / grid.volumes
        return Rung(grid, values, np.array([masses.sum()]), error)

    def finish(result: Refined) -> Density:
        resolution = Resolution(found.layout, result.levels, found.clear)
        mass = result.value.numbers if problem.source else np.ones(1)
        profile = profiles_of(result, mass, resolution, problem.box, 2 * found.leak * mass[0])[0]
        return Density.of(replace(profile, tails=origin, origin=origin))

    return refine(
        solve,
        finish,
        found.layout,
        accuracy,
        powers=scheme.powers,
        norm=_PerMass(),
        shared=lambda value: 4 * found.leak * value.numbers[0],
        levels=solver.levels,
    ).profile


class _PerMass(Norm):
    def score(self, value: Rung, errors: Array) -> float:
        return float(errors.max() / value.numbers[0])
