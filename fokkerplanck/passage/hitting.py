"""The time and place of the first hit."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.passage.cells import LineSolver
from fokkerplanck.passage.chances import Chances
from fokkerplanck.passage.histories import quadrature
from fokkerplanck.passage.result import FirstPassage
from fokkerplanck.passage.run import Accounts, Run
from fokkerplanck.problem import Absorbing, Box, Problem, check_problem, read_times
from fokkerplanck.problem.moving import fix_walls
from fokkerplanck.questions.frames import refitted
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.refinement.survey import EscapeError
from fokkerplanck.results.evolution import Outflow
from grids import Array
from grids.panels import Panels


def first_passage(
    problem: Problem,
    start: Any,
    times: Any,
    *,
    t0: float | None = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> FirstPassage:
    """The law of the first time that the process leaves, by each wall or by killing.

    The density at a wall is the flux through it of the forward equation.

    Parameters
    ----------
    problem
        With an `Absorbing` or `Robin` wall, or killing. Nothing is re-injected. In 1D the walls
        may move, and may meet.
    start
        A `Point`, a function, a frozen `scipy.stats` law, or a `Density`.
    times
        Absolute times, in any order. At or before `t0` the density is 0.
    t0
        The time of the start: by default its own if it is a `Density` with one, else 0.
    tol
        The error allowed to the survival, and to the densities in L¹ over the span of `times`.
        On a `Grid` it governs the time integration alone.
    resolution
        An earlier answer's cells, stretched to these walls: a likelihood is then smooth in all
        its parameters. Others are chosen only if they miss `tol`, or 1e-3 without one.
    estimate_error
        On a `Grid`, measure the errors against a refined solution.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(1, noise=1), fp.Box(x=(0, 2)), walls=fp.Absorbing())
    >>> passage = fp.first_passage(problem, fp.Point(0.75), [1.5, 0.5])
    >>> passage.density["x+"].round(5), round(passage.probability["x+"], 5)
    (array([0.18689, 0.79928]), 0.79136)
    """
    problem = _stopped(check_problem(problem, moving=True))
    origin = read_times(np.finfo(float).max, t0, start)[1]
    asked = read_times(times, -np.finfo(float).max)[0]
    exits = [*problem.open_walls, *["killing"] * bool(problem.killing)]
    if not exits:
        raise ValueError("nothing leaves this domain. Give it killing, or walls=Absorbing().")
    fixed, end = problem, max(float(asked.max()), origin)
    if problem.box.moving:
        fixed, frame = fix_walls(problem, origin, end, may_meet=True)
        end = frame.end
    kind = LineSolver if fixed.box.dimension == 1 and isinstance(fixed.domain, Box) else Solver
    solver = kind(fixed, tol, refitted(resolution, fixed), [origin])
    seed = Seed(start, fixed, solver.accuracy)
    _refuse_start_on_wall(fixed, seed, origin)
    later, closed = asked > origin, asked > end
    durations = np.minimum(asked[later], end) - origin

    def finish(found: Accounts) -> FirstPassage:
        values, errors = np.zeros((2, 1 + 2 * len(exits), len(asked)))
        values[0], values[:, later] = seed.mass, np.maximum(found.values.T, 0)
        errors[:, later] = 0 if found.errors is None else found.errors.T
        kept, taken, fluxes = values[0], values[1 : 1 + len(exits)], values[1 + len(exits) :]
        error = found.error
        if error is not None and closed.any():
            # Whatever is left when the walls meet leaves then, by one of them.
            left = float(kept[closed][0])
            error, kept[closed], fluxes[:, closed] = error + left, 0, 0
            errors[0, closed] += left
        # The smaller part keeps its own digits, and the larger takes up the rounding.
        lost = taken.sum(axis=0)
        taken *= np.where(kept < lost, (seed.mass - kept) / np.maximum(lost, 1e-300), 1)
        kept = np.where(kept < lost, kept, seed.mass - lost)
        outflow = Outflow(zip(exits, taken, strict=True))
        chances = Chances(
            first_passage, problem, start, origin, tol, exits, asked, kept, outflow, error
        )
        result = FirstPassage(
            asked, kept, Outflow(zip(exits, fluxes, strict=True)), outflow, chances
        )
        if error is None:
            return result
        doubts = Outflow(zip(exits, errors[1 + len(exits) :], strict=True))
        result = replace(
            result,
            density_error=doubts,
            survival_error=np.minimum(errors[0], error),
            error=error,
            resolution=found.resolution,
        )
        if closed.any() and left > solver.accuracy.settle / 2:
            raise AccuracyError(
                f"the walls meet at t={end:.4g} with a mass of {left:.2g} still between them, "
                "which then leaves all at once. Ask for earlier times.",
                result,
            )
        return result

    if not (later.any() and seed.mass):
        error = None if solver.grid and not estimate_error else seed.error
        return finish(Accounts(np.zeros((len(durations), 1 + 2 * len(exits))), None, error))
    run = Run(solver, seed, exits, origin, durations)
    if solver.grid is None:
        try:
            return run.on_box(finish)
        except AccuracyError:
            if resolution is None:
                raise
            # An optimiser strays far from where it began. New cells serve it better than a stop.
            return first_passage(problem, start, asked, t0=origin, tol=tol)
        except EscapeError as error:
            raise AccuracyError(
                f"{error}: the process runs off in finite time, or sticks at a bound where its "
                "noise vanishes. Give the domain an absorbing wall there."
            ) from None
    history = run.on_grid(solver.grid)
    return finish(
        _measured(run, history, start) if estimate_error else Accounts(history(durations))
    )


def _measured(run: Run, history: Panels, start: Any) -> Accounts:
    """A history on a user's cells, with its distance from a refined one."""
    run.nodes, run.weights = quadrature(history, run.span)
    durations, count = np.concatenate([run.durations, run.nodes]), len(run.durations)
    truth = first_passage(run.solver.on_box(), start, run.t0 + durations, t0=run.t0)
    assert truth.density_error
    values = history(durations)
    rows = [truth.survival, *truth.outflow.values(), *truth.density.values()]
    gaps = 1.05 * np.abs(values - np.transpose(rows))
    own: list[Array | None] = [truth.survival_error] * (1 + len(run.exits))
    errors = gaps + np.transpose(np.array([*own, *truth.density_error.values()]))
    return Accounts(values[:count], errors[:count], run.total(errors[count:]))


def _stopped(problem: Problem) -> Problem:
    """The problem up to the first hit."""
    if problem.source:
        raise ValueError("first_passage follows the mass of the start, so it takes no source")
    walls = {k: Absorbing() if isinstance(w, Absorbing) else w for k, w in problem.walls.items()}
    returning = any(getattr(wall, "reinject", None) is not None for wall in problem.walls.values())
    return problem.replace(walls=walls) if returning else problem


def _refuse_start_on_wall(problem: Problem, seed: Seed, t0: float) -> None:
    box = problem.box
    for a, x in enumerate(seed.point or ()):
        wall = box.names[a] + "-+"[x == box.bounds[a][1]]
        absorbs = x in box.bounds[a] and isinstance(problem.walls.get(wall), Absorbing)
        if absorbs and problem.dynamics.diffusivities(np.array(seed.point)[:, None], t0)[a].any():
            raise ValueError(
                f"the start is on the absorbing wall {wall}, so it leaves at once and the time "
                "has no density. Start inside the domain."
            )
