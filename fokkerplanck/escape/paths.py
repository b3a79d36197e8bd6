"""Paths that run until they stop. Every question about them is −Lu = f, with u given at exits."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.escape.outline import check_masks
from fokkerplanck.escape.prospect import Prospect
from fokkerplanck.escape.stopping import Stopped, stop
from fokkerplanck.linalg.resolvent import Solve
from fokkerplanck.problem import Absorbing, Problem, check_problem
from fokkerplanck.questions.bounded import Boundaries
from fokkerplanck.questions.regions import region_within
from fokkerplanck.questions.sets import Set
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.refinement.spans import Span
from grids import Array, Box, Grid, Region, along, lattice


@dataclass(frozen=True)
class Goal:
    """What is asked: `solve` gives it on the free cells, from Green's operator.

    Attributes
    ----------
    exit
        If it is a chance, the set or sink at which that is 1. Otherwise it is a time.
    reverse
        If the paths run back in time, what gives their rates.
    masses
        If the answer depends on the stationary masses, what gives those.
    """

    label: str
    solve: Callable[[Stopped, Solve], Array]
    exit: str | None = None
    reverse: Callable[[Generator], Any] | None = None
    masses: Callable[[Generator], Array] | None = None

    @classmethod
    def chance(cls, label: str, exit: str) -> Goal:
        def solve(stopped: Stopped, green: Solve) -> Array:
            return green(stopped.exits.get(exit, np.zeros(stopped.rates.shape[0])))

        return cls(label, solve, exit)


class _Stopping(Solver):
    """`free` is what the sets leave, so that trials take no boundary for structure."""

    free: Region | None = None

    def needs_tracking(self, spans: list[Span]) -> bool:
        return False

    def with_walls(self, spans: list[Span]) -> list[Span]:
        for span in spans:
            span.region = self.free
        return spans


class Paths:
    """Paths of `problem` that stop at its open walls, when killed, or in the named `sets`."""

    mirrored = False  # whether the cells of each velocity must be symmetric about 0

    def __init__(
        self,
        question: str,
        problem: Problem,
        sets: dict[str, Any],
        tol: float | None,
        resolution: Resolution | None = None,
    ) -> None:
        walls = check_problem(problem).walls
        walls = {name: Absorbing() if isinstance(w, Absorbing) else w for name, w in walls.items()}
        if problem.source or walls != problem.walls:
            problem = problem.replace(source=None, walls=walls)
        self.question, self.problem, self.given = question, problem, sets
        box = problem.box
        self.sets = self.stops = tuple(Set.read(f, name, box) for name, f in sets.items())
        inside = Set.inside(problem)
        if inside and walls["edge"] == Absorbing() and isinstance(problem.domain, Box):
            # As one more set, the wall gets a higher order, and any kind of noise.
            self.stops += (inside.complement("edge"),)
            plain = Box(dict(zip(box.names, box.bounds, strict=True)), periodic=box.periodic)
            problem = problem.replace(domain=plain, walls={n: walls[n] for n in plain.wall_names})
        self.solver = _Stopping(problem, tol, resolution)
        self.solver.require_constant(question)

    @cached_property
    def prospect(self) -> Prospect:
        return Prospect(self.problem, lambda x: np.zeros(()), 0.0, math.inf, math.inf, self.sets)

    @cached_property
    def region(self) -> Box:
        if self.solver.grid:
            return self.problem.box
        return region_within(self.prospect.region, self.solver.resolution)

    @cached_property
    def noiseless(self) -> Array:
        """Which axes have no noise."""
        points = lattice([np.linspace(*pair, 9)[1:-1] for pair in self.region.bounds])
        spreads = self.problem.dynamics.diffusivities(points, 0.0, checked=False)
        return ~np.array([spread.any() for spread in spreads])

    def on_box(self, tol: float | None = None) -> Paths:
        """The same question with the cells left to the library."""
        return Paths(self.question, self.problem.replace(domain=self.problem.box), self.given, tol)

    def boundaries(self, goal: Goal, region: Box) -> Boundaries:
        problem, box = self.problem, self.problem.box
        names = [name for name, wall in problem.walls.items() if isinstance(wall, Absorbing)]
        # Without noise across a wall, only the paths that head for it stop there.
        names = [name for name in names if name[:-1] not in np.compress(self.noiseless, box.names)]
        names += [part.name for part in self.sets]
        return Boundaries(problem, region, self.sets, {n: float(n == goal.exit) for n in names})

    def scheme(self, grid: Grid) -> Scheme:
        """Fitted fluxes; but beside an axis without noise they would heat the paths."""
        if self.solver.grid or not self.noiseless.any():
            return self.solver.scheme(grid)
        cut = np.not_equal(grid.box.bounds, self.problem.box.bounds).all(axis=1)
        return self.solver.scheme(grid, list(cut & ~self.noiseless))

    def generator(self, grid: Grid, scheme: Scheme | None = None) -> Generator:
        return self.solver.generator(grid, scheme or self.scheme(grid))

    def stopped(self, generator: Generator, goal: Goal, open_cells: Array | None = None) -> Stopped:
        stopped = stop(generator, self.stops, goal.reverse and goal.reverse(generator), open_cells)
        if self.solver.grid:
            check_masks(
                self.sets, list(stopped.within.values()), f"the cells of {self.solver.grid}"
            )
        if goal.exit is None and not stopped.free.any():
            raise ValueError(f"{goal.label} is infinite: no path ever gets out")
        return stopped

    def cut_rates(self, generator: Generator) -> dict[tuple[int, int], Array]:
        """For each end of the cells that is no end of the domain, rates out of its last cells."""
        grid, found = generator.grid, {}
        for a, side in np.ndindex(grid.dimension, 2):
            if (
                not self.solver.grid
                and grid.box.bounds[a][side] != self.problem.box.bounds[a][side]
            ):
                last = along(
                    np.arange(grid.shape[a]) == side * (grid.shape[a] - 1), a, grid.dimension
                )
                found[a, side] = (generator.chain.paces.reshape(grid.shape) * last).ravel()
        return found

    def values(
        self, generator: Generator, goal: Goal, tol: float, opened: bool = False
    ) -> tuple[Array, float, Stopped]:
        """The answer on one grid, zero where no path starts, and its linear algebra's error."""
        out = sum(
            self.cut_rates(generator).values() if opened else (), np.zeros(generator.grid.size)
        )
        stopped = self.stopped(generator, goal, out > 0)
        if not stopped.free.any():
            return np.zeros(generator.grid.shape), 0.0, stopped
        green, error = stopped.green(tol, out[stopped.free])
        return stopped.spread(goal.solve(stopped, green)), error, stopped
