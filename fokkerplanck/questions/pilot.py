"""Choosing the cells for a run, and answering for what they cut off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.discretisation.transport import unrippled
from fokkerplanck.problem import Problem
from fokkerplanck.questions.covering import probes_of, spans_for_run
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Course, Solver
from fokkerplanck.refinement.spans import Span, spans_like
from fokkerplanck.refinement.survey import Survey, Trial, first_grid, fitted, read_leaks
from fokkerplanck.refinement.tracking import widened
from grids import BASE_LEVEL, Array, Grid, Layout

_WIDENINGS = 4
_GLIMPSES = 24  # times at which a trial looks where travelling mass has got to
# Jumps from the fastest cell, in 1D and above, beyond which a run is too long to be tracked.
_LONG = 1e7, 2e4


class LeakError(Exception):
    """Cuts that were only guessed let mass out."""


class _SwiftError(Exception):
    """A survey is given up in favour of tracking."""


class Pilot:
    """Trial runs from `t0` over rising, positive `durations`.

    In a trial the cuts absorb, and what they take bounds the error that they cause. That bound
    comes from a coarse trial with non-negative rates or, if mass was tracked, from each rung.
    """

    def __init__(self, solver: Solver, seed: Seed | None, t0: float, durations: Array) -> None:
        self.solver, self.seed, self.t0, self.durations = solver, seed, t0, durations
        self.scale = seed.mass if seed else 0.0  # the most mass that there is
        self.leak = math.inf
        self.tracked = False
        self.brief = True  # whether ripples alone leak little enough for the cuts to absorb
        self.history: list[Array] = []  # the leaks of each rung
        self.widenings = 0
        self.last: tuple[Grid, Scheme, Course] | None = None

    @property
    def cut_error(self) -> float:
        return 4 * self.leak * self.scale

    def guess(self) -> Survey:
        """Cells that `rung` may yet find too narrow."""
        solver, spans = self.solver, self.spans
        if solver.resolution and solver.swift:
            self._weigh_length(solver.resolution.layout.grid(BASE_LEVEL))
            self.tracked = True
            return Survey(solver.resolution.layout, 0.0, solver.resolution.clear, [])
        safe = None
        if not solver.resolution and solver.needs_tracking(spans):
            solver.swift = tuple(range(len(spans)))
        else:
            with suppress(_SwiftError):
                safe = self._survey(impatient=True)
            if safe and not self._finds_swift():
                return safe
        self._weigh_length(first_grid(fitted(spans), solver.accuracy))
        if safe and not self.brief:
            return safe
        origins = [float(np.mean(pair)) for pair in self.seeds[0].hull]
        found = solver.track(spans, self._glimpse, probes_of(solver.problem, solver.times), origins)
        self.tracked = bool(found)
        return solver.finished(found, spans) if found else safe or self._survey()

    def widen(self) -> Survey:
        """Wider cells, after a `LeakError`."""
        leaks, self.history, self.widenings = self.history[-1], [], self.widenings + 1
        return self.solver.finished(widened(self.spans, leaks, self.solver.accuracy), self.spans)

    def rung(self, grid: Grid, scheme: Scheme) -> Course:
        """The solution on one grid of the ladder."""
        solver, accuracy = self.solver, self.solver.accuracy
        uncut = grid.box.bounds == solver.problem.box.bounds and not any(scheme.noiseless)
        if uncut and self.last and self.last[:2] == (grid, scheme):
            return self.last[2]
        start, opened = self._start(grid, scheme), self.tracked and self.brief
        course = solver.integrate(
            grid, scheme, start, self.t0, self.durations, accuracy.time, open_cuts=opened
        )
        if self.tracked:
            trial = self._read(course, np.zeros(1, np.intp), opened)
            leaks = read_leaks(trial, spans_like(Layout.of(grid), solver.problem.box))[1]
            self.history, self.leak = [*self.history, leaks], float(leaks.sum())
            # Ripples die away from one grid to the next; mass does not.
            if len(self.history) > 3 and self.leak > max(
                accuracy.aim / 20, self.history[-2].sum() / 2
            ):
                solver.refuse_noiseless_walls(grid, leaks)
                if self.widenings < _WIDENINGS and not solver.resolution:
                    raise LeakError
        return course

    def _finds_swift(self) -> bool:
        """Whether, in the last trial, mass travelled faster than it spread."""
        solver = self.solver
        assert self.last
        if not (solver.resolution or solver.problem.scheme or solver.problem.inside):
            solver.swift = solver.swift_axes(self.last[0], self.last[2].cells / self.scale)
        return bool(solver.swift)

    def _survey(self, impatient: bool = False) -> Survey:
        solver, grids = self.solver, []

        def attempt(grid: Grid) -> Trial:
            # Upwinding heats a swift rotation, and each wider trial would heat it more.
            grids.append(grid)
            if impatient and len(grids) == 3 and self.last and not self.last[1].reversible:
                self._weigh_length(self.last[0])
                if self.brief and self._finds_swift():
                    raise _SwiftError
            return self.trial(grid, solver.trial_scheme(grid), self._start(grid))

        found = solver.survey(lambda: self.spans, attempt, tracking=False)
        self.leak = found.leak
        return found

    def _weigh_length(self, grid: Grid) -> None:
        solver = self.solver
        jumps = solver.generator(grid, solver.trial_scheme(grid)).chain.radius * self.durations[-1]
        solver.tries, self.brief = 1 + jumps / 300, jumps < _LONG[grid.dimension > 1]

    def trial(self, grid: Grid, scheme: Scheme, start: Array) -> Trial:
        solver, accuracy = self.solver, self.solver.accuracy
        uncut = grid.box.bounds == solver.problem.box.bounds and not any(scheme.noiseless)
        tol = accuracy.time if uncut else min(accuracy.time, accuracy.cut / 4)
        course = solver.integrate(grid, scheme, start, self.t0, self.durations, tol, open_cuts=True)
        self.last = grid, scheme, course
        trial = self._read(course, np.arange(len(self.durations)))
        solver.refuse_noiseless_walls(grid, self._leaks(course))
        return trial

    @cached_property
    def seeds(self) -> list[Seed]:
        """Where mass sets out from."""
        solver, seeds = self.solver, [self.seed] if self.seed else []
        if solver.problem.time_dependent:
            solver.examine(self._first_cells(), self.t0, self.durations[-1])
        return [*seeds, solver.source_seed()] if solver.problem.source else seeds

    def _first_cells(self) -> Grid:
        """Round the start or, if later cells will fill the box, over that."""
        box = self.solver.problem.box
        hull = self.seed.hull if self.seed else box.bounds
        if box.dimension == 1 and 6 * np.ptp(hull) > np.ptp(box.bounds):
            return Grid({box.names[0]: (*box.bounds[0], 48)})
        return grid_over(hull, self.solver.problem, 16)

    @cached_property
    def spans(self) -> list[Span]:
        solver, (first, last) = self.solver, self.durations[[0, -1]]
        seeds = self.seeds
        spans = spans_for_run(solver.problem, seeds, solver.times, first, last, solver.depth)
        return solver.with_walls(spans)

    def _glimpse(self, grid: Grid) -> Trial:
        """A trial with the accurate scheme, looked at between the times asked for too."""
        solver, asked = self.solver, self.durations[_some(len(self.durations))]
        open_cuts = self.brief
        # Crowded towards the start, and out of step with any rotation.
        shares = np.linspace(0, 1, _GLIMPSES)[1:] ** 1.7
        times = np.union1d(asked, asked[-1] * shares)
        scheme, tol = solver.scheme(grid, [True] * grid.dimension), 1e-4 if open_cuts else 1e-8
        start = self._start(grid, scheme)
        course = solver.integrate(grid, scheme, start, self.t0, times, tol, open_cuts=open_cuts)
        trial = self._read(course, np.searchsorted(times, asked), open_cuts)
        leaks = (
            self._leaks(course) if open_cuts else solver.pressure(grid, scheme, course.cells[-1])
        )
        solver.refuse_noiseless_walls(grid, leaks)
        return trial

    def _read(self, course: Course, asked: Array, opened: bool = True) -> Trial:
        totals = course.cells.reshape(len(course.cells), -1).sum(axis=1)
        self.scale = max(self.seed.mass if self.seed else 0.0, float(totals.max()), 1e-300)
        masses = course.cells / self.scale
        drained = self.solver.by_side(course.taken, cuts=False) / self.scale
        leaks = self._leaks(course) if opened else None
        return Trial(masses[asked[_some(len(asked))]], leaks, drained, masses)

    def _leaks(self, course: Course) -> Array:
        return self.solver.by_side(course.taken, cuts=True) / self.scale

    def _start(self, grid: Grid, scheme: Scheme | None = None) -> Array:
        if not self.seed:
            return np.zeros(grid.size)
        masses = self.seed.masses(grid)
        return unrippled(masses, grid) if scheme and self.seed.point and scheme.wide else masses


def grid_over(hull: Sequence[tuple[float, float]], problem: Problem, cells: int) -> Grid:
    """A plain grid over `hull`, which may be a point or infinite."""
    ends = np.nan_to_num(hull, posinf=1, neginf=-1)
    ends += 1e-9 * np.where(ends, np.abs(ends), 1) * [-1, 1]
    return Grid({name: (*pair, cells) for name, pair in zip(problem.box.names, ends, strict=True)})


def _some(count: int) -> Array:
    """At most eight of so many times, the early ones most densely."""
    return np.array(sorted({round(count ** (k / 7)) - 1 for k in range(8)}))
