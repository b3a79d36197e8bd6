"""Choosing the cells for a run, and answering for what they cut off."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.discretisation.transport import unrippled
from fokkerplanck.problem import Problem
from fokkerplanck.questions.covering import probes_of, spans_for_run
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Course, Solver
from fokkerplanck.refinement.spans import Span, joined
from fokkerplanck.refinement.survey import Survey, Trial, first_grid, fitted
from grids import Array, Grid

_GLIMPSES = 24  # times at which a trial looks where travelling mass has got to
# Jumps from the fastest cell, in 1D and above, beyond which a run is too long to be tracked.
_LONG = 1e7, 2e4


class LeakError(Exception):
    """Cuts that were only guessed let mass out."""


class Pilot:
    """Trial runs from `t0` over rising, positive `durations`.

    In a trial the cuts absorb, and what they take bounds the error that they cause. That bound
    comes from a coarse trial with non-negative rates or, if the cuts are a guess, from each rung.
    """

    def __init__(self, solver: Solver, seed: Seed | None, t0: float, durations: Array) -> None:
        self.solver, self.seed, self.t0, self.durations = solver, seed, t0, durations
        self.scale = seed.mass if seed else 0.0  # the most mass that there is
        self.leak, self.checks = math.inf, 0
        self.guessed: Survey | None = None
        self.surveyed: Survey | None = None
        self.last: tuple[Grid, Scheme, Course] | None = None

    @property
    def cut_error(self) -> float:
        return 4 * self.leak * self.scale

    def guess(self) -> Survey:
        """Cells that `rung` may yet find too narrow."""
        solver = self.solver
        if solver.resolution:
            found = self.survey()
            if solver.swift:
                self.guessed, self.leak = found, math.inf
            return found
        grid = first_grid(fitted(self.spans), solver.accuracy)
        scheme = solver.trial_scheme(grid)
        if solver.problem.scheme or solver.problem.inside:
            return self.survey()
        if solver.needs_tracking(self.spans):
            solver.swift = tuple(range(grid.dimension))
        else:
            found = self.survey()
            assert self.last
            grid = self.last[0]
            solver.swift = solver.swift_axes(grid, self.last[2].cells / self.scale)
            if not solver.swift:
                return found
        jumps = solver.generator(grid, scheme).chain.radius * self.durations[-1]
        solver.tries = 1 + jumps / 300
        if jumps < _LONG[grid.dimension > 1]:
            origins = [float(np.mean(pair)) for pair in self.seeds[0].hull]
            spans, probes = list(self.spans), probes_of(solver.problem, solver.times)
            self.guessed = solver.track(spans, self._glimpse, probes, origins)
        if self.guessed is None:
            return self.survey()
        self.guessed, self.leak = solver.with_wall_layers(self.guessed, spans), math.inf
        return self.guessed

    def survey(self) -> Survey:
        """Cells whose cuts are known to hold the mass."""
        solver = self.solver
        if self.guessed and not solver.resolution:
            for span, needs in zip(self.spans, self.guessed.needs, strict=True):
                span.fixed, span.smooth = joined(span.fixed, needs), True
        if self.guessed or not self.surveyed:
            self.surveyed = solver.survey(lambda: self.spans, self._attempt)
        self.guessed, self.leak = None, self.surveyed.leak
        return self.surveyed

    def rung(self, grid: Grid, scheme: Scheme) -> Course:
        """The solution on one grid of the ladder."""
        solver, accuracy = self.solver, self.solver.accuracy
        uncut = grid.box.bounds == solver.problem.box.bounds and not any(scheme.noiseless)
        if uncut and self.last and self.last[:2] == (grid, scheme):
            return self.last[2]
        start, opened = self._start(grid, scheme), bool(self.guessed)
        course = solver.integrate(
            grid, scheme, start, self.t0, self.durations, accuracy.time, open_cuts=opened
        )
        if opened:
            before, self.leak = self.leak, float(self._leaks(course).sum())
            # Ripples die away from one grid to the next; mass does not.
            self.checks += 1
            if self.checks > 3 and self.leak > max(accuracy.aim / 20, before / 3):
                raise LeakError
        return course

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
        seeds = [self.seed] if self.seed else []
        return [*seeds, self.solver.source_seed()] if self.solver.problem.source else seeds

    @cached_property
    def spans(self) -> list[Span]:
        solver, (first, last) = self.solver, self.durations[[0, -1]]
        solver.examine(grid_over(self.seeds[0].hull, solver.problem, 16), self.t0, last)
        spans = spans_for_run(solver.problem, self.seeds, solver.times, first, last, solver.depth)
        return solver.with_walls(spans)

    def _attempt(self, grid: Grid) -> Trial:
        if self.solver.tracking:
            # Over a long run, ripples alone would drain much of the mass through open cuts.
            return replace(self._glimpse(grid, open_cuts=False), leaks=None)
        return self.trial(grid, self.solver.trial_scheme(grid), self._start(grid))

    def _glimpse(self, grid: Grid, open_cuts: bool = True) -> Trial:
        """A trial with the accurate scheme, looked at between the times asked for too."""
        solver, asked = self.solver, self.durations[_some(len(self.durations))]
        # Crowded towards the start, and out of step with any rotation.
        shares = np.linspace(0, 1, _GLIMPSES)[1:] ** 1.7
        times = np.union1d(asked, asked[-1] * shares)
        scheme, tol = solver.scheme(grid, [True] * grid.dimension), 1e-4 if open_cuts else 1e-8
        start = self._start(grid, scheme)
        course = solver.integrate(grid, scheme, start, self.t0, times, tol, open_cuts=open_cuts)
        trial = self._read(course, np.searchsorted(times, asked))
        leaks = (
            self._leaks(course) if open_cuts else solver.pressure(grid, scheme, course.cells[-1])
        )
        solver.refuse_noiseless_walls(grid, leaks)
        return trial

    def _read(self, course: Course, asked: Array) -> Trial:
        totals = course.cells.reshape(len(course.cells), -1).sum(axis=1)
        self.scale = max(self.seed.mass if self.seed else 0.0, float(totals.max()), 1e-300)
        masses = course.cells / self.scale
        drained = self.solver.by_side(course.taken, cuts=False) / self.scale
        return Trial(masses[asked[_some(len(asked))]], self._leaks(course), drained, masses)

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
    return np.unique(np.geomspace(1, count, 8).round().astype(int) - 1)
