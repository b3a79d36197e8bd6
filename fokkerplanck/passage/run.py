"""Solving for the survival and the passage densities, to a tolerance."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.passage.cells import SMOOTH, LineSolver, pilot_for, plain_cells
from fokkerplanck.passage.histories import compiled_history, first_edges, fitted_history, quadrature
from fokkerplanck.questions.pilot import LeakError, Pilot
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Course, Solver
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import (
    Norm,
    Refined,
    Resolution,
    Rung,
    extrapolation_weights,
    refine,
)
from fokkerplanck.refinement.survey import Survey
from grids import Array, Grid
from grids.panels import Panels

Result = TypeVar("Result")
_ENDS = 10
_CHASE = 6  # grids up to which a rare passage is refined for its own relative accuracy


@dataclass(frozen=True, eq=False)
class Accounts:
    """The components of a history at some times, one row for each, with their errors."""

    values: Array
    errors: Array | None = None
    error: float | None = None
    resolution: Resolution | None = None


class _ForSlopes(Accuracy):
    @property
    def time(self) -> float:
        """A density is the slope of what has left, which magnifies its error."""
        return max(self.aim / 2000, 1e-13)


class Run(Norm):
    """A passage from `t0`, looked at after the positive `durations`, and the norm of its error."""

    def __init__(
        self, solver: Solver, seed: Seed, exits: list[str], t0: float, durations: Array
    ) -> None:
        self.solver, self.seed, self.exits = solver, seed, exits
        self.t0, self.durations = t0, durations
        self.accuracy, solver.accuracy = solver.accuracy, _ForSlopes(**vars(solver.accuracy))
        self.span = float(durations.min()) / 2, float(durations.max())
        self.nodes = self.weights = self.edges = np.zeros(0)
        self.passing = 1.0  # the share of the mass that leaves, if it is chased
        self.tol = self.accuracy.time  # of the compiled loop
        self.onset = self.span[0]

    def on_grid(self, grid: Grid) -> Panels:
        solver, start = self.solver, self.seed.plain_masses(grid)
        solver.examine(grid, self.t0, self.span[1])
        scheme, tol = solver.scheme(grid), solver.grid_tol

        def run(durations: Array) -> Course:
            return solver.integrate(grid, scheme, start, self.t0, durations, max(tol / 50, 1e-13))

        if any(scheme.noiseless):
            pilot = Pilot(solver, self.seed, self.t0, np.array(self.span))
            pilot.trial(grid, solver.trial_scheme(grid), start)
        return self._compiled(grid, scheme, start, tol) or self._fitted(grid, run, tol)[0]

    def on_box(self, finish: Callable[[Accounts], Result]) -> Result:
        arguments = self.solver, self.seed, self.t0, self.span
        if found := plain_cells(*arguments):
            return self._refine(found, SMOOTH, None, finish)
        pilot = pilot_for(*arguments)
        self.onset = float(pilot.durations[0])
        if self.solver.resolution and isinstance(self.solver, LineSolver):
            # The compiled loop does not watch the cuts, so a trial must.
            swift, self.solver.swift = self.solver.swift, ()
            found, self.solver.swift = pilot.guess(), swift
        else:
            found = pilot.guess()
        while True:
            try:
                return self._refine(found, self.solver.scheme_for(found), pilot, finish)
            except LeakError:
                found = pilot.widen()

    def _compiled(self, grid: Grid, scheme: Scheme, start: Array, tol: float) -> Panels | None:
        line = self.solver.drive(grid, scheme, self.t0, self.span[1]).line_rates(tol)
        return line and compiled_history(*line, self.exits, start, tol, self.passing)

    def _fitted(self, grid: Grid, run: Callable[[Array], Course], tol: float) -> tuple[Panels, int]:
        if not self.edges.size:
            table = self.solver.clock.table(self.solver.problem, grid, self.t0, self.span[1])
            self.edges = first_edges((self.onset, self.span[1]), table.stops)
        history, work = fitted_history(
            run, self.exits, self.edges, self.span[0], tol * self.seed.mass / 20
        )
        self.edges = history.edges
        return history, work

    def _history(self, grid: Grid, scheme: Scheme, pilot: Pilot | None) -> tuple[Panels, int]:
        start = self.seed.masses(grid) if grid.dimension == 1 else None
        if start is not None and (history := self._compiled(grid, scheme, start, self.tol)):
            return history, 500 * len(history.edges) * grid.size
        pilots = [pilot or Pilot(self.solver, self.seed, self.t0, self.durations)]

        def run(durations: Array) -> Course:
            # Only the first run on a grid covers the whole time, and counts towards its leaks.
            flier = pilots[-1]
            flier.durations, flier.last = durations, None
            course = flier.rung(grid, scheme)
            pilots.append(copy.copy(flier))
            pilots[-1].history = []
            return course

        return self._fitted(grid, run, self.accuracy.time)

    def _refine(
        self,
        found: Survey,
        scheme: Scheme,
        pilot: Pilot | None,
        finish: Callable[[Accounts], Result],
    ) -> Result:
        solver, count = self.solver, len(self.exits)
        histories: list[Panels] = []

        def solve(grid: Grid) -> Rung:
            history, work = self._history(grid, scheme, pilot)
            if not histories:
                self.nodes, self.weights = quadrature(history, self.span)
            histories.append(history)
            values, errors = history(self.nodes), history.misfits[history.locate(self.nodes)]
            passed = float(values[-1, 1 : 1 + count].sum()) / self.seed.mass
            chased = not (self.edges.size or solver.levels) and len(histories) <= _CHASE
            self.passing = min(4 * passed, 1.0) if chased and passed > 1e-100 else 1.0
            # Many steps, as when drift dominates, gather more error than each was allowed.
            excess = self.total(errors) / (self.seed.mass * self.accuracy.time)
            self.tol = max(self.tol / min(max(excess / 1.5, 1), 10), 1e-14)
            return Rung(grid, None, values.ravel(), errors.ravel(), work)

        def conclude(result: Refined) -> Result:
            weights = extrapolation_weights(result.levels, scheme.powers)
            pairs = zip(weights.tolist(), histories, strict=True)
            values = sum(weight * history(self.durations) for weight, history in pairs if weight)
            # An estimate passes through zero where the error need not.
            # And the slope of a fitted polynomial is far worse at its ends than on average.
            errors = result.errors + (_ENDS * result.value.unseen if self.edges.size else 0)
            errors = errors.reshape(len(self.nodes), -1)
            near = np.arange(len(errors)) + np.arange(-3, 3)[:, None]
            errors = errors.take(near, axis=0, mode="clip").max(axis=0)
            errors = errors.take(self.nodes.searchsorted(self.durations), axis=0, mode="clip")
            resolution = Resolution(found.layout, result.levels, found.clear, solver.swift)
            return finish(
                Accounts(np.asarray(values), errors, self.total(result.errors), resolution)
            )

        def shared(value: Rung) -> Array | float:
            return self._shared(value, pilot.cut_error if pilot else 0.0)

        options: dict[str, Any] = {"powers": scheme.powers, "levels": solver.levels}
        return refine(
            solve, conclude, found.layout, self.accuracy, norm=self, shared=shared, **options
        )

    def _shared(self, value: Rung, cut: float) -> Array | float:
        """What is cut off, or wrong with the start, may leave with the rest or at any time."""
        if not cut + self.seed.error:
            return 0.0
        taken, fluxes = self._parts(np.abs(value.numbers))
        passed = max(float(taken[-1, 1:].sum()), 1e-300)
        if value.grid.dimension == 1 and not self.solver.problem.killing:
            # Mass at the cut is the furthest from the exit, and the least likely to leave.
            cut *= min(passed / self.seed.mass, 1.0)
        timing = fluxes / passed + 0.25 / (self.nodes[:, None] + self.span[1] / 100)
        return np.asarray((cut + self.seed.error) * np.hstack([taken**0, timing]).ravel())

    def _parts(self, numbers: Array) -> tuple[Array, Array]:
        """The masses and the fluxes, in one row for each node."""
        table, count = numbers.reshape(len(self.nodes), -1), 1 + len(self.exits)
        return table[:, :count], table[:, count:]

    def total(self, errors: Array) -> float:
        """The L¹ error in time of the densities, or the largest of any mass if that is more."""
        masses, fluxes = self._parts(errors)
        return float(max(masses.max(), (self.weights @ fluxes).sum()))

    def score(self, value: Rung, errors: Array) -> float:
        rare = 0.0
        if self.passing < 1:
            rare = float((self.weights @ self._parts(errors)[1]).sum()) / self.passing
        return max(self.total(errors), rare) / self.seed.mass
