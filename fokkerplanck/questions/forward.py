"""The forward equation on one grid."""

from __future__ import annotations

from dataclasses import dataclass, field

from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.linalg.flow import Flow
from fokkerplanck.linalg.propagation import Habit, propagate
from fokkerplanck.questions.solver import Solver
from grids import Array, Grid


@dataclass(frozen=True, eq=False)
class Masses:
    """For each time: the mass in each cell, in each sink, and from the source; and an L¹ error."""

    cells: Array
    taken: dict[str, Array]
    supplied: Array
    errors: Array


@dataclass(eq=False)
class Forward:
    """Runs from `t0` over rising, positive `durations`."""

    solver: Solver
    t0: float
    durations: Array
    habits: dict[Scheme, Habit] = field(default_factory=dict)

    def run(
        self, grid: Grid, scheme: Scheme, start: Array, tol: float, open_cuts: bool = False
    ) -> Masses:
        generator = self.solver.generator(grid, scheme, open_cuts=open_cuts)
        habit = self.habits.setdefault(scheme, Habit())
        leg = propagate(Flow(generator.chain), start, self.durations, tol, generator.source, habit)
        rate = 0.0 if generator.source is None else generator.source.sum()
        return Masses(
            leg.states.reshape(-1, *grid.shape),
            dict(zip(generator.sinks, leg.taken.T, strict=True)),
            rate * self.durations,
            leg.errors,
        )
