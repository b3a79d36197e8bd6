"""Transitions from one set to another: committors, their current, and their rates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import WIDTHS, Scheme
from fokkerplanck.escape.cells import Cells, fit_cells
from fokkerplanck.escape.fields import solve_field
from fokkerplanck.escape.paths import Goal, Paths
from fokkerplanck.escape.reversal import Equilibrium
from fokkerplanck.problem import Problem
from fokkerplanck.questions.bounded import Boundaries, BoundedField, BoundedVectorField
from fokkerplanck.questions.crossings import Moves
from fokkerplanck.questions.stationary import explaining_escape
from fokkerplanck.questions.within import LargestWithin
from fokkerplanck.refinement.ladder import Refined, Resolution, Rung, refine
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import Field, VectorField
from grids import Array, Box, Grid, Mesh
from grids.regions import eroded, smoothly_continued

_FORWARD = Goal.chance("the committor", "b")
_BACKWARD = Goal.chance("the backward committor", "a")


@dataclass(frozen=True, repr=False)
class Rate:
    """How often a stationary process passes between two sets. Each number is an `Estimate`.

    Attributes
    ----------
    flux
        Transitions from `a` to `b` in unit time. As many go back.
    forward, backward
        The flux over the share of the time at which the last set visited is `a`, or is `b`.
    """

    forward: Estimate
    backward: Estimate
    flux: Estimate

    @property
    def error(self) -> float | None:
        """The largest of the relative errors."""
        numbers = (self.forward, self.backward, self.flux)
        return max((x.error / (x or 1) for x in numbers if x.error is not None), default=None)

    @property
    def resolution(self) -> Resolution | None:
        return self.flux.resolution

    def __repr__(self) -> str:
        return f"Rate(forward={self.forward!r}, backward={self.backward!r}, flux={self.flux!r})"


def committor(
    problem: Problem,
    a: Any,
    b: Any,
    *,
    backward: bool = False,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Field:
    """The field of the chance to reach `b` before `a`: Lq = 0, with q = 0 on `a` and 1 on `b`.

    A path that is absorbed or killed first counts as not reaching `b`.

    Parameters
    ----------
    a, b
        Functions of the coordinates that are positive inside each set.
    backward
        Give instead the chance that the stationary process last came from `a`, which is 1 on `a`.
    tol
        The largest error allowed in the field's `.region`.
    resolution, estimate_error
        As for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2), fp.Box.space(1))
    >>> fp.committor(problem, lambda x: -1 - x, lambda x: x - 1)([-2, 0, 2]).round(6)
    array([0. , 0.5, 1. ])
    """
    paths = Paths("committor", problem, {"a": a, "b": b}, tol, resolution)
    if not backward:
        return solve_field(paths, _FORWARD, estimate_error)
    law = Equilibrium(problem, paths, "backward=True")
    goal = replace(_BACKWARD, reverse=law.reversed_rates, masses=law.masses)
    return solve_field(paths, goal, estimate_error)


def rate(
    problem: Problem,
    a: Any,
    b: Any,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Rate:
    """The rates of transitions between two sets, as transition path theory defines them.

    With q⁺ and q⁻ the committors, the flux is ν = ∫ ∇q⁺·D∇q⁺ dπ and the forward rate ν / ∫ q⁻ dπ.
    `tol` is the relative error allowed; the other arguments are as for `committor`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.Langevin(lambda x: 5 * (x**2 - 1) ** 2), fp.Box.space(1))
    >>> round(1 / fp.rate(problem, lambda x: -1 - x, lambda x: x - 1).forward, 3)
    36.484
    """
    paths = Paths("rate", problem, {"a": a, "b": b}, tol, resolution)
    equilibrium, solver = Equilibrium(problem, paths, "rate"), paths.solver
    if solver.grid:
        numbers = _rates(equilibrium, paths.generator(solver.grid), solver.grid_tol).numbers
        if not estimate_error:
            return Rate(*map(Estimate, numbers))
        pairs = zip(numbers, vars(rate(solver.on_box(), a, b)).values(), strict=True)
        return Rate(*(Estimate(x, abs(x - truth) + truth.error) for x, truth in pairs))
    cells = _cells(equilibrium)

    def finish(result: Refined) -> Rate:
        pairs = zip(result.value.numbers, result.errors, strict=True)
        return Rate(*(Estimate(*pair, cells.resolution(result)) for pair in pairs))

    return refine(
        lambda grid: _rates(equilibrium, paths.generator(grid, cells.scheme), cells.tol),
        finish,
        cells.layout,
        cells.accuracy,
        powers=cells.scheme.powers,
        shared=lambda value: cells.leak * np.abs(value.numbers),
        levels=solver.levels,
    )


def reactive_current(
    problem: Problem,
    a: Any,
    b: Any,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
) -> VectorField:
    """The current of the paths on their way from `a` to `b`: q⁻q⁺J + πq⁻D∇q⁺ − πq⁺D∇q⁻.

    J is the stationary current. The flow through any surface that parts the sets is the `flux` of
    `rate`. `tol` is the largest error allowed, over the largest value.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, 4)))
    >>> fp.reactive_current(problem, lambda x: 1 - x, lambda x: x - 3)(2).round(6)
    array([0.125])
    """
    paths = Paths("reactive_current", problem, {"a": a, "b": b}, tol, resolution)
    equilibrium, solver = Equilibrium(problem, paths, "reactive_current"), paths.solver
    if isinstance(solver.grid, Mesh):
        raise ValueError("reactive_current needs cells that line up along the axes: use a Box")

    def vector(grid: Grid, values: Array, error: float | None, **more: Any) -> VectorField:
        edges = Boundaries(problem, grid.box, paths.sets, dict.fromkeys(("a", "b", "edge"), 0.0))
        return BoundedVectorField(
            tuple(
                BoundedField.of(grid, part, edges, error, f"reactive current along {name}", **more)
                for name, part in zip(grid.names, values, strict=True)
            )
        )

    if grid := solver.grid:
        values = _current(equilibrium, grid, solver.scheme(grid), solver.grid_tol)[0]
        return vector(grid, values, None, scale=float(np.abs(values).max()))
    cells = _cells(equilibrium)
    whole = Box({g.name: (g.lower, g.upper) for g in cells.layout.gradings})
    edges, accuracy = Boundaries(problem, whole, paths.sets), cells.accuracy
    norm = LargestWithin(0.0, joint=True, boundaries=edges, settle=accuracy.settle, rough=True)

    def solve(grid: Grid) -> Rung:
        values, error = _current(equilibrium, grid, cells.scheme, accuracy.time / 30)
        return Rung(grid, values, unseen=10 * error * float(norm.sizes(values, grid)[0]))

    def finish(result: Refined) -> VectorField:
        value = result.value
        assert value.fields is not None
        scale = float(norm.scales(value, result.errors, accuracy)[0])
        return vector(
            value.grid,
            value.fields,
            float(norm.counted(value, result.errors).max()) / scale,
            scale=scale,
            resolution=cells.resolution(result),
            doubtful=norm.doubtful(result),
            beyond=lambda x: np.zeros(len(x[0])),
        )

    return refine(
        solve,
        finish,
        cells.layout,
        accuracy,
        powers=sorted({2, 3, *cells.scheme.powers})[: len(cells.scheme.powers)],
        norm=norm,
        shared=lambda value: 5 * cells.leak * norm.largest(value)[0],
        levels=solver.levels,
    )


def _cells(equilibrium: Equilibrium) -> Cells:
    paths = equilibrium.paths
    with explaining_escape():
        return fit_cells(paths, replace(_FORWARD, masses=equilibrium.masses), paths.region)


def _rates(equilibrium: Equilibrium, generator: Generator, tol: float) -> Rung:
    """The forward and backward rates and the flux, on one grid.

    A path that has left a set belongs to it until it stops: so time reversal is not needed.
    """
    stopped, masses = equilibrium.paths.stopped(generator, _FORWARD), equilibrium.masses(generator)
    green, error = stopped.green(tol)
    times = green(np.ones(stopped.rates.shape[0]))
    entering = {name: stopped.entering(generator, masses, name) for name in "ab"}
    direct = (masses * stopped.within["a"]) @ generator.chain.rates() @ stopped.within["b"]
    flux = entering["a"] @ _FORWARD.solve(stopped, green) + direct
    shares = [masses @ stopped.within[name] + entering[name] @ times for name in "ab"]
    with np.errstate(all="ignore"):
        numbers = flux / np.array([*shares, 1])
    # Paths that graze a set leave an erratic error, which two grids may share by chance.
    erratic = equilibrium.paths.noiseless.any() / generator.grid.size / 10
    unseen = (4 * (error + equilibrium.error) + erratic) * np.abs(numbers)
    return Rung(generator.grid, None, numbers, unseen)


def _current(
    equilibrium: Equilibrium, grid: Grid, scheme: Scheme, tol: float
) -> tuple[Array, float]:
    """(d, *shape): half the reactive flow of each jump, times its length, over the volume."""
    paths = equilibrium.paths
    generator = paths.generator(grid, scheme)
    ahead, error, stopped = paths.values(generator, _FORWARD, tol)
    behind = paths.values(generator, replace(_BACKWARD, reverse=equilibrium.reversed_rates), tol)[0]
    moves, masses = Moves.of(generator), equilibrium.masses(generator) * behind.ravel()
    flows = masses[moves.origins] * moves.rates * ahead.ravel()[moves.targets]
    tally = partial(np.bincount, minlength=grid.size)
    values = []
    for a, width in enumerate(grid.widths):
        carried = flows * moves.steps(a) / 2
        total = tally(moves.origins, carried) + tally(moves.targets, carried)
        values.append(total.reshape(grid.shape) * width / np.where(grid.volumes, grid.volumes, 1))
    # Beside a boundary some jumps are missing or bent, so the current is continued from inside.
    depths = [WIDTHS.get(flux, 1) for flux in scheme.fluxes]
    known = eroded(grid, stopped.free | stopped.trapped, depths)
    return smoothly_continued(np.array(values), grid, known), 2 * error + equilibrium.error
